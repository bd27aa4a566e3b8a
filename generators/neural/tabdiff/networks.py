"""The two networks. Each reads a noisy row, and gives an output for each number and a logit for each label's state."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from rowloom.generators.neural.tabdiff.schedules import FIXED_RHO, power_mean

ABSENT = 1e4
"""The sigma of a number that is hidden from the network. That of a given one is 0."""
PAPER_SIGMAS = (0.002, 80.0)
FREQUENCIES = (1.0, 2.0, 4.0, 8.0, 16.0)
TOKEN = 4


@dataclass(frozen=True, eq=False)
class Noisy:
    """Rows at time `t`, which is (n_rows, 1) or (1, 1). `masked` is 1 where a state is unknown, and 0 elsewhere."""

    t: Tensor
    numbers: Tensor  # (n_rows, n_numbers)
    sigma: Tensor
    states: Tensor  # (n_rows, n_labels)
    masked: Tensor


class States(nn.Module):
    """The states of all labels side by side on one axis, so that nothing loops over columns or pads them."""

    starts: Tensor
    label: Tensor

    def __init__(self, sizes: tuple[int, ...]) -> None:
        super().__init__()
        counts = torch.tensor(sizes, dtype=torch.int64)
        self.register_buffer("starts", counts.cumsum(0) - counts, persistent=False)
        self.register_buffer("label", torch.repeat_interleave(counts), persistent=False)

    def totals(self, x: Tensor) -> Tensor:
        """(n_rows, n_labels): the sum over each label's states."""
        return x.new_zeros(len(x), len(self.starts)).scatter_add(1, self.label.expand_as(x), x)

    def log_softmax(self, logits: Tensor) -> Tensor:
        top = logits.new_zeros(len(logits), len(self.starts))
        top = top.scatter_reduce(1, self.label.expand_as(logits), logits.detach(), "amax", include_self=False)
        shifted = logits - self.spread(top)
        return shifted - self.spread(self.totals(shifted.exp()).log())

    def spread(self, x: Tensor) -> Tensor:
        """(n_rows, n_states): each label's value for each of its states."""
        return x.gather(1, self.label.expand(len(x), -1))

    def draw(self, logits: Tensor, rng: torch.Generator) -> Tensor:
        """(n_rows, n_labels): a state of each label."""
        edges = functional.pad(self.log_softmax(logits).exp().double().cumsum(1), (1, 0))
        ends = torch.cat([edges[:, self.starts], edges[:, -1:]], 1)
        u = torch.rand(len(logits), len(self.starts), generator=rng, device=rng.device)
        return torch.searchsorted(edges, ends[:, :-1] + u * ends.diff(), right=True) - 1 - self.starts


class Compact(nn.Module):
    """A gated residual MLP. The paper's network spends 10 million weights on any table, which takes hours on a CPU.

    Numbers also enter as waves, each faded once the noise drowns it, so that a small network can draw sharp edges.
    For each number it predicts a normal distribution, whose exact denoiser it then corrects. So what the other
    columns say of a number is learnt once, and not again for each level of noise.
    """

    frequencies: Tensor

    def __init__(self, n_numbers: int, sizes: tuple[int, ...], *, width: int, depth: int) -> None:
        super().__init__()
        self.states = States(sizes)
        self.register_buffer("frequencies", torch.tensor(FREQUENCIES)[:, None], persistent=False)
        self.first = nn.Linear(n_numbers * (3 + 2 * len(FREQUENCIES)) + sum(sizes), width)
        self.blocks = nn.ModuleList(_Gated(width) for _ in range(depth))
        self.last = nn.Linear(width, 3 * n_numbers + sum(sizes))
        nn.init.normal_(self.first.weight, std=(4 * n_numbers + len(sizes)) ** -0.5)
        nn.init.zeros_(self.last.weight)

    def forward(self, row: Noisy) -> tuple[Tensor, Tensor]:
        x, sigma = row.numbers, row.sigma
        angles = self.frequencies * x[:, None]  # (n_rows, n_frequencies, n_numbers)
        fade = torch.exp(-(self.frequencies * sigma[:, None]).square().clamp(max=40) / 2)
        scale, level = (sigma.square() + 1).rsqrt(), (sigma + 0.01).log().clamp(max=4) / 3
        known = x.new_zeros(len(x), len(self.states.label)).scatter(1, row.states + self.states.starts, 1 - row.masked)
        waves = [(wave * fade).flatten(1) for wave in (angles.sin(), angles.cos())]
        h = self.first(torch.cat([x * scale, scale, level, *waves, known], 1))
        for block in self.blocks:
            h = block(h)
        out = self.last(functional.layer_norm(h, h.shape[1:]))
        mean, spread, rest, logits = out.float().split([x.shape[1]] * 3 + [len(self.states.label)], 1)
        pull = (mean - x) / (spread.clamp(-4, 2).exp().square() + sigma.square()) + x * scale.square()
        return rest + pull * sigma / scale, logits


class _Gated(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate, self.up, self.down = (nn.Linear(width, width) for _ in range(3))

    def forward(self, h: Tensor) -> Tensor:
        u = functional.layer_norm(h, h.shape[1:])
        return h + self.down(functional.silu(self.gate(u)) * self.up(u))


class Paper(nn.Module):
    """A token for each column, two transformer layers, an MLP that is told the time, two more layers, and heads.

    It adds one thing: a number's token is marked when the number is given or absent.
    """

    def __init__(self, n_numbers: int, sizes: tuple[int, ...], *, width: int, depth: int) -> None:
        super().__init__()
        self.states, self.width = States(sizes), width
        n_columns, n_outputs = n_numbers + len(sizes), n_numbers + sum(sizes)
        self.value, self.given, self.absent = (_vectors(n_numbers) for _ in range(3))
        self.state, self.mask, self.column = _vectors(sum(sizes)), _vectors(len(sizes)), _vectors(n_columns)
        self.encoder, self.decoder = (nn.Sequential(*(_Layer(i > 0) for i in range(depth))) for _ in range(2))
        self.project = nn.Linear(TOKEN * n_columns, width)
        self.time = nn.Sequential(nn.Linear(width, width), nn.SiLU(), nn.Linear(width, width))
        self.mlp = nn.Sequential(
            *(nn.Linear(width, 2 * width), nn.SiLU(), nn.Linear(2 * width, 2 * width), nn.SiLU()),
            *(nn.Linear(2 * width, width), nn.SiLU(), nn.Linear(width, TOKEN * n_columns)),
        )
        self.head, self.head_bias = _vectors(n_outputs), nn.Parameter(torch.zeros(n_outputs))

    def forward(self, row: Noisy) -> tuple[Tensor, Tensor]:
        sigma, masked, n_numbers = row.sigma[..., None], row.masked[..., None], row.numbers.shape[1]
        numbers = row.numbers[..., None] * (sigma.square() + 1).rsqrt() * self.value
        numbers = numbers + (sigma == 0) * self.given + (sigma == ABSENT) * self.absent
        labels = (1 - masked) * functional.embedding(row.states + self.states.starts, self.state) + masked * self.mask
        tokens = self.encoder(torch.cat([numbers, labels], 1) + self.column)  # (n_rows, n_columns, TOKEN)
        frequencies = 1e-4 ** torch.linspace(0, 1, self.width // 2, device=tokens.device)
        angles = power_mean(PAPER_SIGMAS, FIXED_RHO, row.t).log() / 4 * frequencies
        h = self.project(tokens.flatten(1)) + self.time(torch.cat([angles.cos(), angles.sin()], 1))
        tokens = self.decoder(self.mlp(h).view(tokens.shape))
        owners = torch.cat([tokens[:, :n_numbers], tokens.index_select(1, n_numbers + self.states.label)], 1)
        out = (owners * self.head).sum(2) + self.head_bias
        return out[:, :n_numbers], out[:, n_numbers:]


class _Layer(nn.Module):
    def __init__(self, is_normed: bool) -> None:
        super().__init__()
        self.norm, self.qkv = nn.LayerNorm(TOKEN) if is_normed else nn.Identity(), nn.Linear(TOKEN, 3 * TOKEN)
        self.feed = nn.Sequential(nn.LayerNorm(TOKEN), nn.Linear(TOKEN, 128), nn.ReLU(), nn.Linear(128, TOKEN))

    def forward(self, tokens: Tensor) -> Tensor:
        query, key, value = self.qkv(self.norm(tokens)).chunk(3, 2)
        tokens = tokens + functional.scaled_dot_product_attention(query, key, value)
        return tokens + self.feed(tokens)


def _vectors(count: int) -> nn.Parameter:
    return nn.Parameter(torch.empty(count, TOKEN).uniform_(-0.5, 0.5))
