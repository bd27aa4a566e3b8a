"""The generator's network, which gives each masked cell a distribution over the cells of its column's marginal.

A squared-error head would return means. Here one softmax covers a few logistic curves along the column's normal
scores, which place a number, and atoms: the labels, the null and the commonest values.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy.special import ndtri
from torch import Tensor, nn
from torch.nn import functional as F

from rowloom.generators.marginal import Marginal
from rowloom.generators.neural.saint.network import Architecture, Encoder, Heads, alike
from rowloom.generators.neural.saint.reader import Reader
from rowloom.tables.arrays import Floats, Ints

CURVES = 5
NUMBER_ATOMS = 64
LABEL_ATOMS = 1024
WIDEST_CELL = 0.05
"""The most of the axis, as a share of the rows, that one cell takes. Its atom holds the rest."""
NEVER = -1e4
"""A logit of no chance that, unlike minus infinity, leaves gradients finite."""


@dataclass(frozen=True, eq=False)
class Support:
    """`atoms` has each cell's atom or -1, and `edges` its (low, high) on the axis, which are equal if it is off it.

    `prior` has the logits of the curves, then of the atoms, that roughly give the column's own distribution.
    """

    atoms: Ints
    edges: Floats
    prior: Floats

    @classmethod
    def of(cls, marginal: Marginal) -> Self:
        shares, is_null = marginal.counts / marginal.counts.sum(), np.isnan(marginal.low)
        ranked = np.argsort(-(shares + is_null), kind="stable")
        ranked = ranked[~(marginal.low < marginal.high)[ranked]][: LABEL_ATOMS if marginal.is_label else NUMBER_ATOMS]
        atoms = np.full(len(shares), -1)
        atoms[ranked] = np.arange(len(ranked))
        is_off_axis = (atoms >= 0) & (is_null | marginal.is_label)
        widths = np.where(atoms < 0, shares, np.minimum(shares, WIDEST_CELL)) * ~is_off_axis
        edges = ndtri(np.cumsum(np.append(0, widths)).clip(max=widths.sum()) / (widths.sum() or 1)).clip(-8, 8)
        masses = np.append(np.full(CURVES, widths.sum() / CURVES), (shares - 0.9 * widths)[ranked])
        prior = np.log(masses, out=np.full(len(masses), NEVER), where=masses > 0)
        return cls(atoms, np.column_stack([edges[:-1], edges[1:]]).astype(np.float32), prior.astype(np.float32))


class CellHeads(Heads):
    prior: Tensor

    def __init__(self, columns: list[int], supports: list[Support], d_token: int) -> None:
        priors = [torch.from_numpy(supports[column].prior) for column in columns]
        prior = nn.utils.rnn.pad_sequence(priors, batch_first=True, padding_value=NEVER)
        super().__init__(columns, d_token, 2 * CURVES + prior.shape[1])
        self.register_buffer("prior", prior[:, None], persistent=False)

    def mixture(self, tokens: Tensor, part: slice = slice(None)) -> tuple[Tensor, Tensor, Tensor]:
        """The curves' centres and inverse widths, and the log-chances of the curves and atoms."""
        outputs = self(tokens, part).float()
        centres, sharpness, logits = outputs.split([CURVES, CURVES, self.prior.shape[-1]], -1)
        centres = centres + torch.linspace(-1.1, 1.1, CURVES, device=tokens.device)
        return centres, (sharpness + 1).clamp(-1, 6).exp(), (2 * logits + self.prior[part]).log_softmax(-1)

    def surprise(self, tokens: Tensor, atoms: Tensor, edges: Tensor) -> Tensor:
        """(n_columns, batch): minus the log-chance of cells, given by their atoms and their edges."""
        centres, sharpness, log_chances = self.mixture(tokens)
        low, high = edges[..., :1], edges[..., 1:]
        # σ(b) − σ(a) = σ(b) σ(−a) (1 − exp(a − b)), which keeps its precision in the tails.
        within = F.logsigmoid((high - centres) * sharpness) + F.logsigmoid((centres - low) * sharpness)
        within = within + torch.log(1e-30 - torch.expm1((low - high) * sharpness))
        atom = log_chances.gather(-1, CURVES + atoms[..., None]).masked_fill(atoms[..., None] < 0, NEVER)
        return -torch.cat([log_chances[..., :CURVES] + within, atom], -1).logsumexp(-1)


class CellNetwork(nn.Module):
    def __init__(self, marginals: tuple[Marginal, ...], shape: Architecture) -> None:
        super().__init__()
        self.readers, self.supports = [Reader(m) for m in marginals], [Support.of(m) for m in marginals]
        self.encoder = Encoder([reader.view.n_knots for reader in self.readers], shape)
        groups = alike([len(support.prior) - CURVES for support in self.supports])
        self.heads = [CellHeads(columns, self.supports, shape.d_token) for columns in groups]
        self.all_heads = nn.ModuleList(self.heads)
        self.places = {column: (g, i) for g, columns in enumerate(groups) for i, column in enumerate(columns)}

    def surprise(self, inputs: Tensor, atoms: Tensor, edges: Tensor) -> Tensor:
        """(batch, n_columns): minus the log-chance of each cell, which means something where `inputs` are masked."""
        tokens, atoms, edges = self.encoder(self.encoder.embed(inputs)), atoms.T, edges.transpose(0, 1)
        parts = [heads.surprise(tokens, atoms[heads.columns], edges[heads.columns]) for heads in self.heads]
        return torch.cat(parts)[torch.cat([heads.columns for heads in self.heads]).argsort()].T

    def chances(self, inputs: Tensor, column: int) -> Floats:
        """(batch, n_cells): the distribution of one masked column."""
        (group, place), support = self.places[column], self.supports[column]
        tokens = self.encoder(self.encoder.embed(inputs))
        centres, sharpness, log_chances = (x[0] for x in self.heads[group].mixture(tokens, slice(place, place + 1)))
        edges, weights = torch.from_numpy(np.append(support.edges[:, 0], support.edges[-1, 1])), log_chances.exp()
        below = weights[:, None, :CURVES] @ ((edges - centres[..., None]) * sharpness[..., None]).sigmoid_()
        chances = below[:, 0].diff().clamp_(min=0).numpy() * (support.edges[:, 0] < support.edges[:, 1])
        chances[:, support.atoms >= 0] += weights.numpy()[:, CURVES + support.atoms[support.atoms >= 0]]
        return chances
