"""Draws exactly as many rows as were asked for, through the rules and the critic and within any conditions."""

import math
import warnings

import numpy as np

from rowloom.errors import FewRowsWarning, InputError
from rowloom.generators import selection
from rowloom.generators.balance import Codes
from rowloom.generators.critic import Critic
from rowloom.generators.interface import Regions, Sampler
from rowloom.generators.marginal import Marginal
from rowloom.tables.arrays import Floats
from rowloom.tables.rules.encoded import Ranges
from rowloom.tables.rules.rulebook import Rulebook

CHUNK_ROWS = 2**15
MIN_POOL = 128
PROBE_ROWS = 2048
MAX_POOL = 20
"""Under conditions, the most rows that meet them to draw for each one kept."""
BUDGET = 400
"""And the most rows of any kind, for each one kept, with that of `PROBE_ROWS` as a floor."""
FEW_ROWS = 50
UNRELATED_LIFT = 0.03


class Source:
    """Rows of `sampler` within `regions`. `about` names the conditions in messages.

    The `rules` may move a column that has a condition only if that is one of `ranges`.
    """

    def __init__(
        self,
        sampler: Sampler,
        critic: Critic | None,
        marginals: tuple[Marginal, ...],
        rules: Rulebook,
        regions: Regions,
        ranges: Ranges,
        about: str,
        rng: np.random.Generator,
    ) -> None:
        self.sampler, self.critic, self.about = sampler, critic, about
        self.rules, self.ranges = rules, ranges
        self.known = np.isin(range(len(marginals)), list(regions.keys() - ranges.keys()))
        self.steered = sampler.steer(regions, rng) if regions else None
        self.pool, self.hit_rate = critic.pool if critic else 1.0, 1.0
        if self.steered:
            values, log_weights = self.steered(PROBE_ROWS, rng)
            self._check_support(marginals, regions, log_weights)
            is_met = np.isfinite(log_weights).sum() > MIN_POOL
            values, log_weights, _ = self._weigh(values, log_weights, rng)
            if is_met and not len(values):
                raise InputError(f"The conditions on {about} cannot be met without breaking the table's rules.")
            self.hit_rate = max(len(values), 1) / PROBE_ROWS
            self.pool = selection.pool_factor(log_weights, error=0.03, most=MAX_POOL) if len(values) else 1

    def draw(self, n_rows: int, rng: np.random.Generator) -> Floats:
        if not (self.steered or self.critic or self.rules) or not n_rows:
            return self.sampler.draw(n_rows, rng)
        wanted, budget = max(math.ceil(n_rows * self.pool), MIN_POOL), BUDGET * max(n_rows, PROBE_ROWS)
        parts, found = [], 0
        while found < wanted and budget > 0:
            size = math.ceil((wanted - found) / self.hit_rate)
            size = math.ceil(size / math.ceil(size / CHUNK_ROWS))
            drawn = self.steered(size, rng) if self.steered else (self.sampler.draw(size, rng), np.zeros(size))
            parts.append(self._weigh(drawn[0], drawn[1], rng))
            found, budget = found + len(parts[-1][0]), budget - size
        if found < n_rows and not self.steered:
            raise InputError(f"Under one row in {BUDGET} can obey all of the table's rules at once. Leave some out.")
        if found < n_rows:
            raise InputError(
                f"Under one row in {BUDGET} meets the conditions on {self.about}. "
                "Loosen them, or use the cascade generator, which can steer towards rare rows."
            )
        values, log_weights, bins = (np.concatenate(column) for column in zip(*parts, strict=True))
        return values[selection.thin(log_weights, bins.T, n_rows, rng)]

    def _weigh(self, values: Floats, log_weights: Floats, rng: np.random.Generator) -> tuple[Floats, Floats, Codes]:
        values, holds = self.rules.mend(values, rng, self.known, self.ranges)
        if not (possible := np.isfinite(log_weights) & holds).all():
            values, log_weights = values[possible], log_weights[possible]
        log_odds, bins = self.critic.judge(values) if self.critic else (0, np.empty((0, len(values)), np.uint16))
        return values, log_weights + log_odds, bins.T

    def _check_support(self, marginals: tuple[Marginal, ...], regions: Regions, log_weights: Floats) -> None:
        """The mean weight estimates the share of real rows that meet the conditions."""
        alone = [np.average(r.shares(len(marginals[c])), weights=marginals[c].counts) for c, r in regions.items()]
        share = alone[0] if len(alone) == 1 else np.exp(log_weights).mean()
        support = share * marginals[0].counts.sum()
        # Conditions on many columns are rare by themselves. Impossible ones are far rarer than that explains.
        if support < 2 and share < UNRELATED_LIFT * np.prod(alone) and (share or np.prod(alone) * PROBE_ROWS > 5):
            raise InputError(f"The conditions on {self.about} do not occur together in the table that was learnt.")
        if support < FEW_ROWS:
            message = f"The conditions on {self.about} rest on under {FEW_ROWS} real rows, so the sample is a guess."
            warnings.warn(message, FewRowsWarning, stacklevel=6)
