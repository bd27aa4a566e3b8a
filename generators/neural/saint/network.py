"""SAINT's encoder: attention among a row's columns, then among rows.

It departs from the paper in four ways, all but the first for more quality in a CPU second:

- Rows attend to a learnt context, so that a prediction needs neither other rows nor stored ones.
- A number's embedding is piecewise linear with fixed knots. That is the paper's ReLU network, with its kinks given.
- Layers that see a flattened row pass through `d_row` units, so their size is linear in the number of columns.
- Sublayers are x + f(LayerNorm(x)), which stays stable at thirty times the paper's learning rate.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rowloom.tables.storage import stored

Variant = Literal["saint", "saint-s", "saint-i"]
"""Both kinds of attention, that among columns alone, or intersample attention alone."""
D_COLUMN_HEAD = 16
D_ROW_HEAD = 32
D_HIDDEN = 64
CHUNK_TOKENS = 2**13
"""The cells in one pass without gradients. More would leave the processor's cache."""


@stored("saint-architecture")
@dataclass(frozen=True, kw_only=True)
class Architecture:
    variant: Variant = "saint"
    stages: int = 1
    d_token: int = 16
    heads: int = 2
    d_row: int = 128
    context: int = 32
    dropout: float = 0.0


class Embedding(nn.Module):
    """(batch, n_columns, 3) inputs, as `Reader` makes them, to (batch, 1 + n_columns, d_token), with CLS first."""

    starts: Tensor

    def __init__(self, n_knots: Sequence[int], d_token: int) -> None:
        super().__init__()
        # Each column's rows of the table begin with that of a masked cell, whose knot is -1.
        *starts, size = accumulate((n + 1 for n in n_knots), initial=1)
        self.register_buffer("starts", torch.tensor(starts, dtype=torch.int64), persistent=False)
        self.table = nn.Parameter(0.1 * torch.randn(size, d_token))
        self.slopes = nn.Parameter(0.3 * torch.randn(len(n_knots), 2, d_token))
        self.columns = nn.Parameter(0.5 * torch.randn(1 + len(n_knots), d_token))

    def forward(self, inputs: Tensor) -> Tensor:
        knots = inputs[..., 0]
        below = knots.floor().long() + self.starts
        cells = torch.lerp(F.embedding(below, self.table), F.embedding(below + 1, self.table), knots.frac()[..., None])
        cells = cells + inputs[..., 1:2] * self.slopes[:, 0] + inputs[..., 2:3] * self.slopes[:, 1]
        return F.pad(cells, (0, 0, 1, 0)) + self.columns


class FeedForward(nn.Module):
    """GEGLU, added to its input."""

    def __init__(self, width: int, hidden: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.norm, self.dropout = nn.LayerNorm(width), nn.Dropout(dropout)
        self.value, self.gate, self.out = nn.Linear(width, hidden), nn.Linear(width, hidden), nn.Linear(hidden, width)

    def forward(self, x: Tensor) -> Tensor:
        u = self.norm(x)
        return x + self.out(self.dropout(self.value(u) * F.gelu(self.gate(u))))


class _Attention(nn.Module):
    def __init__(self, width: int, heads: int, d_head: int) -> None:
        super().__init__()
        self.norm, self.heads = nn.LayerNorm(width), heads
        self.project, self.out = nn.Linear(width, 3 * heads * d_head, bias=False), nn.Linear(heads * d_head, width)

    def split(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Scaled queries, keys and values, each (..., heads, length, d_head), of (..., length, width)."""
        q, k, v = self.project(self.norm(x)).unflatten(-1, (3, self.heads, -1)).transpose(-2, -4).unbind(-3)
        return q * q.shape[-1] ** -0.5, k, v

    def merge(self, mixed: Tensor) -> Tensor:
        return self.out(mixed.transpose(-2, -3).flatten(-2))


class ColumnHalf(_Attention):
    def __init__(self, shape: Architecture) -> None:
        super().__init__(shape.d_token, shape.heads, D_COLUMN_HEAD)
        self.feed_forward = FeedForward(shape.d_token, 2 * shape.d_token)

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """The new tokens, and the (batch, heads, n_tokens, n_tokens) attention."""
        q, k, v = self.split(tokens)
        weights = (q @ k.mT).softmax(-1)
        return self.feed_forward(tokens + self.merge(weights @ v)), weights


class RowHalf(_Attention):
    """Intersample attention. The context is the keys and values of rows that are learnt, and start as noise."""

    def __init__(self, shape: Architecture, n_tokens: int) -> None:
        super().__init__(n_tokens * shape.d_token, shape.heads, D_ROW_HEAD)
        self.context = nn.Parameter(0.5 * torch.randn(2, shape.heads, shape.context, D_ROW_HEAD))
        self.feed_forward = FeedForward(n_tokens * shape.d_token, shape.d_row, shape.dropout)

    def forward(self, tokens: Tensor, mates: Tensor | None) -> tuple[Tensor, Tensor]:
        """The new tokens, and the (batch, heads, 1 + context) attention: to the row itself, then to the context.

        `mates` is a (batch, batch) mask of the rows that each may attend to, which then take the place of the first.
        """
        rows, (keys, values) = tokens.flatten(1), self.context
        q, k, v = self.split(rows)
        near = (q * k).sum(-1, keepdim=True) if mates is None else (q @ k.mT).masked_fill(~mates, -torch.inf)
        weights = torch.cat([near, q @ keys.mT], -1).softmax(-1)
        to_rows, to_context = weights.split([near.shape[-1], keys.shape[-2]], -1)
        mixed = (to_rows * v if mates is None else to_rows @ v) + to_context @ values
        return self.feed_forward(rows + self.merge(mixed)).view(tokens.shape), weights.transpose(0, 1)


class Encoder(nn.Module):
    def __init__(self, n_knots: Sequence[int], shape: Architecture) -> None:
        super().__init__()
        self.embed, self.halves = Embedding(n_knots, shape.d_token), nn.ModuleList()
        for _ in range(shape.stages):
            if shape.variant != "saint-i":
                self.halves.append(ColumnHalf(shape))
            if shape.variant != "saint-s":
                self.halves.append(RowHalf(shape, 1 + len(n_knots)))

    def forward(self, tokens: Tensor, mates: Tensor | None = None) -> Tensor:
        """Embedded rows to encoded ones, both (batch, 1 + n_columns, d_token)."""
        *_, (_, tokens, _) = self.trace(tokens, mates)
        return tokens

    def trace(self, tokens: Tensor, mates: Tensor | None = None) -> Iterator[tuple[nn.Module, Tensor, Tensor]]:
        """Each half of each stage, with the tokens that leave it and its attention."""
        for half in self.halves:
            tokens, weights = half(tokens, mates) if isinstance(half, RowHalf) else half(tokens)
            yield half, tokens, weights


class Heads(nn.Module):
    """A ReLU network for each of `columns`, from its own token to `width` outputs, as two batched products."""

    columns: Tensor

    def __init__(self, columns: Sequence[int], d_token: int, width: int) -> None:
        super().__init__()
        self.register_buffer("columns", torch.tensor(columns), persistent=False)
        self.first = nn.Parameter(torch.randn(len(columns), d_token, D_HIDDEN) * d_token**-0.5)
        self.first_bias = nn.Parameter(torch.zeros(len(columns), 1, D_HIDDEN))
        self.second = nn.Parameter(0.01 * torch.randn(len(columns), D_HIDDEN, width))
        self.second_bias = nn.Parameter(torch.zeros(len(columns), 1, width))

    def forward(self, tokens: Tensor, part: slice = slice(None)) -> Tensor:
        """(n_columns, batch, width) from the encoder's tokens, for a `part` of the columns."""
        own = tokens.transpose(0, 1).index_select(0, 1 + self.columns[part])
        hidden = torch.baddbmm(self.first_bias[part], own, self.first[part]).relu()
        return torch.baddbmm(self.second_bias[part], hidden, self.second[part])


def alike(widths: Sequence[int]) -> list[list[int]]:
    """The columns in groups whose `widths` are near enough to share one `Heads`, padded to the widest."""
    classes = [max(width - 1, 15).bit_length() // 2 for width in widths]
    return [[column for column, found in enumerate(classes) if found == each] for each in sorted(set(classes))]


def chunk_rows(n_columns: int) -> int:
    return max(1, CHUNK_TOKENS // (1 + n_columns))


def batch_mates(n_rows: int, rng: torch.Generator) -> Tensor:
    """Half of the rows attend to their whole batch, as in the paper. The rest teach the context to stand in for it."""
    sees_batch = torch.rand(n_rows, 1, generator=rng, device=rng.device) < 0.5
    return sees_batch | torch.eye(n_rows, dtype=torch.bool, device=rng.device)
