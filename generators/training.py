"""From a typed table to a model: the codec, a generator, then the critic."""

import dataclasses
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from rowloom.errors import InputError
from rowloom.generators.arguments import check_frame, whole_number
from rowloom.generators.critic import fit_critic
from rowloom.generators.interface import Generator, Rows
from rowloom.generators.marginal import Marginal
from rowloom.generators.mending import Mended
from rowloom.generators.model import Model
from rowloom.generators.registry import EFFORTS, find
from rowloom.generators.runner import Runner, one_blas_thread
from rowloom.tables.arrays import Floats, Ints
from rowloom.tables.codec import ColumnCodec, TableCodec
from rowloom.tables.inference import infer_schema
from rowloom.tables.labels import LabelCodec
from rowloom.tables.people import person_ids
from rowloom.tables.schema import TableSchema

if TYPE_CHECKING:
    from distributed import Client

MAX_ROWS = {"quick": 30_000, "normal": 150_000, "best": 1_000_000}
"""The generators learn from a random sample of this many rows. Labels, bounds and cells come from all rows."""


def fit(
    frame: pd.DataFrame,
    generator: str = "cascade",
    *,
    seed: int = 0,
    effort: str = "normal",
    threads: int = 1,
    rules: Iterable[str] | None = None,
    find_rules: bool = True,
    client: "Client | None" = None,
    protect: bool = True,
    critic: bool = True,
    settings: Mapping[str, Any] | None = None,
    checkpoints: str | os.PathLike[str] | None = None,
) -> Model:
    """Learn `frame`, which is left unchanged. The same seed gives the same model on any `threads` or Dask `client`.

    Every row obeys `rules`, such as `["paid <= billed"]`, and with `find_rules` those that `frame` always obeys.
    There is no privacy gate here. `protect=False` keeps extremes and rare labels, `critic=False` leaves the
    generator's own rows unfiltered, and `settings` are the generator's own, such as `{"form": "paper"}`.
    A neural fit that is cut short resumes from the folder `checkpoints`.
    """
    check_frame(frame, "fit")
    if frame.empty:
        raise InputError(f"The table has {len(frame)} rows and {frame.shape[1]} columns, so there is nothing to learn.")
    if isinstance(client, str):
        raise InputError("client takes a Dask client, as in distributed.Client(ADDRESS), and not its address.")
    folder = None if checkpoints is None else Path(checkpoints)
    runner = Runner(whole_number("threads", threads, least=1), client, checkpoints=folder)
    options: dict[str, Any] = {"protect": protect, "critic": critic, "settings": settings}
    schema = infer_schema(frame, rules=rules or (), find_rules=find_rules)
    if schema.outer_rules:
        raise InputError(f"The rule '{schema.outer_rules[0]}' needs keys or another table, and fit learns one table.")
    return train(frame, schema, generator=generator, effort=effort, seed=seed, runner=runner, **options)


def train(
    frame: pd.DataFrame,
    schema: TableSchema,
    *,
    generator: str,
    effort: str = "normal",
    seed: int = 0,
    runner: Runner | None = None,
    secret: bytes = b"",
    protect: bool = True,
    critic: bool = True,
    settings: Mapping[str, Any] | None = None,
    codec: TableCodec | None = None,
) -> Model:
    """As `fit`, for a known schema. `secret` keys the thresholds for rare labels, unless a `codec` has set them."""
    method, runner = _generator(generator, settings or {}), runner or Runner()
    if effort not in EFFORTS:
        raise InputError(f"Unknown effort {effort!r}. Choose one of: {', '.join(EFFORTS)}.")
    rng, people = np.random.default_rng(whole_number("seed", seed)), person_ids(frame, schema)
    codec = codec or TableCodec.fit(frame, schema, people, protect=protect, secret=secret)
    values = codec.rules.taught(codec.protect(codec.encode_features(frame), rng), rng)
    marginals = tuple(marginal_of(c, x, people, codec.crowd) for c, x in zip(codec.features, values.T, strict=True))
    rows = lesson(Rows(values, people, marginals, codec.crowd), effort, rng)
    work: dict[str, Any] = {"effort": effort, "seed": int(rng.integers(2**63)), "runner": runner}
    with one_blas_thread():
        sampler = method.fit(rows, **work)
        judge = fit_critic(Mended(sampler, codec.rules), rows, **work) if critic else None
    return Model(generator, effort, codec, marginals, sampler, judge)


def _generator(name: str, settings: Mapping[str, Any]) -> Generator:
    method: Any = find(name)
    try:
        return cast(Generator, dataclasses.replace(method, **settings) if settings else method)
    except TypeError:
        raise InputError(f"Generator {name!r} does not take the settings {list(settings)}.") from None


def marginal_of(codec: ColumnCodec, values: Floats, people: Ints, crowd: int) -> Marginal:
    if isinstance(codec, LabelCodec):
        return Marginal.of_labels(values, codec.labels.isna().to_numpy())
    scale = codec.scale
    return Marginal.of_numbers(values, people, spacing=scale.spacing, phase=scale.phase / scale.per_unit, crowd=crowd)


def lesson(rows: Rows, effort: str, rng: np.random.Generator) -> Rows:
    """Shuffled rows: as many as the effort allows, and one more for each label that those miss, so none is lost."""
    order, most = rng.permutation(len(rows.values)), MAX_ROWS[effort]
    if len(order) > most:
        labels = (x for marginal, x in zip(rows.marginals, rows.values.T, strict=True) if marginal.is_label)
        firsts = [np.unique(x[order], return_index=True)[1] for x in labels]
        order = order[np.unique(np.concatenate([np.arange(most), *firsts]))]
    return dataclasses.replace(
        rows, values=np.asfortranarray(rows.values[order]), people=pd.factorize(rows.people[order])[0]
    )
