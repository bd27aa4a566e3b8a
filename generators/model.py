"""The model that users hold: any generator, with its codec and its critic."""

import itertools
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import cast, overload

import numpy as np
import pandas as pd

import rowloom.generators.registry  # noqa: F401 (it tells the store where each sampler's classes are)
from rowloom.errors import InputError
from rowloom.generators import arguments, conditions, imputation
from rowloom.generators.arguments import Shares, seed_of, whole_number
from rowloom.generators.conditions import Where
from rowloom.generators.critic import Critic
from rowloom.generators.drawing import Source
from rowloom.generators.interface import Sampler
from rowloom.generators.marginal import Marginal
from rowloom.generators.runner import one_blas_thread
from rowloom.tables import storage
from rowloom.tables.arrays import Ints
from rowloom.tables.codec import TableCodec
from rowloom.tables.schema import TableSchema

BATCH_ROWS = 2**15
storage.LOADERS.update(
    dict.fromkeys(["database", "related-table"], lambda _: import_module("rowloom.generators.related.served"))
)


@storage.stored("model")
@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A learnt table. It holds no real row, but has passed no privacy gate: guard it like the data."""

    generator: str
    effort: str
    codec: TableCodec
    marginals: tuple[Marginal, ...]
    sampler: Sampler
    critic: Critic | None

    def __repr__(self) -> str:
        return f"<rowloom.Model: {self.generator}, {self.effort} effort, {len(self.schema.columns)} columns>"

    @property
    def schema(self) -> TableSchema:
        return self.codec.schema

    @property
    def protected(self) -> bool:
        return self.codec.crowd > 1

    @property
    def parameters(self) -> dict[str, str | float]:
        pool = round(self.critic.pool, 1) if self.critic else 1.0
        return {"generator": self.generator, "effort": self.effort, "critic_pool": pool}

    def sample(
        self,
        n_rows: int,
        seed: int | None = None,
        *,
        where: Where | None = None,
        shares: Shares | None = None,
        threads: int = 1,
        part: tuple[int, int] = (0, 1),
    ) -> pd.DataFrame:
        """Exactly `n_rows` new rows, with the learnt frame's columns and dtypes. A seed repeats on any `threads`.

        `where` gives columns a value, a list of values or a closed range: `{"plan": "gold", "age": (30, 40)}`.
        `shares` rebalances one column: `{"fraud": {True: 0.5, False: 0.5}}`.
        `part=(number, count)` gives one of `count` stretches of those rows, so that a seed's can be drawn anywhere.
        """
        frames = list(self.batches(n_rows, seed, where=where, shares=shares, threads=threads, part=part))
        # Made-up identifiers have other categories in each batch, and pandas joins those as text.
        categories = {name: "category" for name, dtype in frames[0].dtypes.items() if dtype == "category"}
        return pd.concat(frames, ignore_index=True).astype(categories)

    def batches(
        self,
        n_rows: int,
        seed: int | None = None,
        *,
        where: Where | None = None,
        shares: Shares | None = None,
        threads: int = 1,
        part: tuple[int, int] = (0, 1),
    ) -> Iterator[pd.DataFrame]:
        """The rows of `sample` a batch at a time, in memory that does not grow with `n_rows`."""
        arguments.check_part(part, seed)
        n_rows, threads, seed = whole_number("n_rows", n_rows), whole_number("threads", threads, least=1), seed_of(seed)
        wheres, totals = arguments.shared_out(n_rows, arguments.conditions_in(where), shares)
        with one_blas_thread():
            sources = list(map(self._source, wheres, (np.random.default_rng([seed, 0, i]) for i in itertools.count())))

        def batch(first_row: int, counts: Ints) -> pd.DataFrame:
            rng = np.random.default_rng([seed, 1, first_row])
            values = np.vstack([source.draw(count, rng) for source, count in zip(sources, counts, strict=True)])
            return self.codec.decode(rng.permutation(values) if shares else values, seed=seed, first_row=first_row)

        def run() -> Iterator[pd.DataFrame]:
            left, rng, sizes = totals.copy(), np.random.default_rng([seed, 2]), {}
            for start in range(0, max(n_rows, 1), BATCH_ROWS):
                size = min(BATCH_ROWS, n_rows - start)
                sizes[start] = rng.multivariate_hypergeometric(left, size) if shares else np.array([size])
                left -= sizes[start]
            starts = np.array_split(list(sizes), part[1])[part[0]].tolist()
            if not starts:
                yield batch(n_rows, 0 * totals)
            with ThreadPoolExecutor(threads) as pool:
                for group in (starts[i : i + threads] for i in range(0, len(starts), threads)):
                    with one_blas_thread():
                        frames = list(pool.map(batch, group, map(sizes.__getitem__, group)))
                    yield from frames

        return run()

    @overload
    def impute(self, frame: pd.DataFrame, seed: int | None = None, *, draws: None = None) -> pd.DataFrame: ...
    @overload
    def impute(self, frame: pd.DataFrame, seed: int | None = None, *, draws: int) -> list[pd.DataFrame]: ...
    def impute(
        self, frame: pd.DataFrame, seed: int | None = None, *, draws: int | None = None
    ) -> pd.DataFrame | list[pd.DataFrame]:
        """A copy of `frame` with its nulls filled and its known cells unchanged.

        Each gap gets the best guess: the median number or the likeliest label. With `draws`, the result is a list of
        that many frames, each a random draw, for analyses that must carry the uncertainty.
        """
        arguments.check_frame(frame, "impute")
        rng = np.random.default_rng(seed_of(seed))
        n_draws = None if draws is None else whole_number("draws", draws, least=1)
        with one_blas_thread():
            frames = imputation.impute(self.codec, self.sampler, frame, n_draws, rng)
        return frames[0] if draws is None else frames

    def save(self, folder: str | os.PathLike[str]) -> None:
        storage.write(self, Path(folder))

    def _source(self, where: Where, rng: np.random.Generator) -> Source:
        regions, ranges = conditions.read(self.codec, self.marginals, where)
        about = ", ".join(map(repr, where))
        return Source(self.sampler, self.critic, self.marginals, self.codec.rules, regions, ranges, about, rng)


def load(folder: str | os.PathLike[str]) -> Model:
    """The model that `Model.save` wrote to `folder`. That of a related table can only `sample`."""
    model = storage.read(Path(folder))
    if not hasattr(model, "sample"):
        raise InputError(f"{folder} holds no rowloom model.")
    return cast(Model, model)
