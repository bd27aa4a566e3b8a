"""More rows from a champion, for operators. It needs neither the source, a server nor the pipeline's lock."""

import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from rowloom.errors import FewRowsWarning, InputError, RowloomError
from rowloom.tasks import sources
from rowloom.tasks.home import Pipeline
from rowloom.tasks.releases.archive import MODELS, Shelf
from rowloom.tasks.releases.conditions import conditions
from rowloom.tasks.step import without_cells


def sample(
    pipeline: Pipeline, table: str, n_rows: int, path: Path, *, where: Sequence[str] = (), seed: int | None = None
) -> list[str]:
    """Write rows in the source's types to `path`. Returns what to tell the user."""
    if path.suffix.lower() not in (".parquet", ".csv"):
        raise InputError(f"{path} must end in .parquet or .csv.")
    if not path.parent.is_dir():
        raise InputError(f"The folder {path.parent} does not exist.")
    with without_cells("Sampling"), warnings.catch_warnings(record=True) as caught:
        _write(_batches(pipeline, table, n_rows, where, seed), path)
    doubts = dict.fromkeys(str(each.message) for each in caught if each.category is FewRowsWarning)
    return [f"Wrote {n_rows:,} rows to {path}. They have not met the privacy gate: keep them from analysts.", *doubts]


def _batches(pipeline: Pipeline, table: str, n_rows: int, where: Sequence[str], seed: int | None) -> Iterator[pa.Table]:
    holders = {name: each for each in pipeline.state.champions for name in each.learnt}
    if table not in holders:
        raise InputError(f"Table {table!r} has no champion. Those that have are {sorted(holders)}.")
    if holders[table].is_retired:
        raise InputError(f"The champion of {table!r} was retired when a person was erased. Run the pipeline again.")
    shelf = Shelf.of(pipeline, holders[table])
    if not shelf.is_whole((MODELS,)) or not (learnt := (dossier := shelf.read().tables[table]).learnt):
        raise RowloomError(f"The champion of {table!r} is damaged. The next run refits it.")
    layout = pq.read_schema(shelf.table(dossier))
    batches = shelf.served(learnt, table).batches(n_rows, seed, where=conditions(where, layout))
    return (sources.to_arrow(frame, layout) for frame in batches)


def _write(batches: Iterator[pa.Table], path: Path) -> None:
    """As Parquet or CSV, by the name. The file appears whole or not at all."""
    draft = path.with_name(f".{path.name}.partial")
    try:
        if path.suffix.lower() == ".csv":
            sources.write_csv(batches, draft)
        else:
            with pq.ParquetWriter(draft, (first := next(batches)).schema) as writer:
                writer.write_table(first)
                for rows in batches:
                    writer.write_table(rows)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
