"""A fitted Tabula: it draws rows, draws them within conditions, and fills gaps."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from rowloom.errors import InputError
from rowloom.generators.interface import Proposal, Regions
from rowloom.generators.marginal import locate
from rowloom.generators.neural.encoding import shares_not_null, shares_within, values_of
from rowloom.generators.neural.tabula.decoding import decode
from rowloom.generators.neural.tabula.network import Network, Size
from rowloom.generators.neural.tabula.vocabulary import Vocabulary
from rowloom.generators.neural.weights import Weights
from rowloom.tables.arrays import Floats, Ints
from rowloom.tables.storage import stored


@stored("tabula")
@dataclass(frozen=True, eq=False)
class Tabula:
    """`is_permuted` says that it learnt rows in other orders too, so that any columns can be a prompt."""

    vocabulary: Vocabulary
    size: Size
    weights: Weights
    is_permuted: bool

    @cached_property
    def network(self) -> Network:
        return self.weights.into(partial(Network, self.vocabulary, self.size))

    def draw(self, n_rows: int, rng: np.random.Generator) -> Floats:
        return self._within({}, n_rows, rng)[0]

    def steer(self, regions: Regions, rng: np.random.Generator) -> Proposal:
        return partial(self._within, regions)

    def complete(self, values: Floats, missing: np.ndarray, n_draws: int, rng: np.random.Generator) -> Floats:
        if not self.is_permuted:
            raise InputError(
                "This model learnt one order of columns, so it cannot fill gaps. Fit with permuted above 0."
            )
        marginals, is_gap = self.vocabulary.marginals, missing[:, self.vocabulary.slots.column]
        tokens = self.vocabulary.encode(locate(marginals, np.where(missing, 0, values)))
        order, n_known = is_gap.argsort(kind="stable"), (~is_gap).sum(axis=1)
        factors, drawn = self.vocabulary.allowing(shares_not_null(marginals)), np.tile(values, (n_draws, 1, 1))
        for n in np.unique(n_known[missing.any(axis=1)]):
            rows = np.flatnonzero(n_known == n)
            prompts = np.take_along_axis(tokens[rows], order[rows, :n], axis=1)
            written, _ = decode(self.network, order[rows], prompts, factors, n_draws, rng)
            filled = values_of(marginals, self.vocabulary.decode(written), {}, rng)
            drawn[:, rows] = filled.reshape(len(rows), n_draws, -1).swapaxes(0, 1)
        return np.where(missing, drawn, values)

    def _within(self, regions: Regions, n_rows: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """The columns with conditions go first if they can. The weights correct for whatever comes before each."""
        marginals, columns = self.vocabulary.marginals, self.vocabulary.slots.column
        if not marginals:
            return np.empty((n_rows, 0)), np.zeros(n_rows)
        order = np.argsort(~np.isin(columns, list(regions)) & self.is_permuted, kind="stable")
        factors = self.vocabulary.allowing(shares_within(marginals, regions))
        prompts: Ints = np.empty((n_rows, 0), np.int64)
        tokens, log_weights = decode(
            self.network, np.broadcast_to(order, (n_rows, len(order))), prompts, factors, 1, rng
        )
        return values_of(marginals, self.vocabulary.decode(tokens), regions, rng), log_weights
