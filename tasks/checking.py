"""The gate and the fidelity scores on files that any tool made."""

import pandas as pd
import pyarrow as pa

from rowloom.errors import InputError
from rowloom.expectations.fidelity.scores import measure
from rowloom.expectations.privacy.gate import gate
from rowloom.expectations.privacy.verdict import Verdict
from rowloom.tables import arrow_types
from rowloom.tables.codec import TableCodec
from rowloom.tables.inference import infer_schema
from rowloom.tables.people import person_ids
from rowloom.tasks import judging, sources


def check(
    synthetic: str,
    training: str,
    control: str,
    *,
    person: tuple[str, ...] = (),
    accepted: bool = False,
    full: bool = False,
    target: str | None = None,
    judge: bool = False,
) -> tuple[Verdict, dict[str, float]]:
    """The same files always get the same verdict and scores."""
    second = judging.saint() if judge else None
    made, trained, held_out = map(_only_table, (synthetic, training, control))
    real = sources.to_frame(trained.rows)
    schema = infer_schema(real, made.name, key=trained.key or None, person=person or None, read_text=False)
    codec = TableCodec.fit(real, schema, person_ids(real, schema))
    learnt = [str(column.name) for column in codec.learnt]
    unseen = _like(held_out.rows, trained.rows, control, needed=trained.rows.column_names)
    fake = _like(made.rows, trained.rows, synthetic, needed=learnt)
    scores = measure(codec, real, unseen, fake, full=full, target=target, judge=second).scores
    return gate(codec, real, unseen, fake, secret=b"", accepted=accepted), scores


def _only_table(path: str) -> sources.SourceTable:
    table, *others = sources.read(path).tables.values()
    if others:
        raise InputError(f"{path} holds several tables. Give the file of one.")
    return table


def _like(rows: pa.Table, model: pa.Table, path: str, needed: list[str]) -> pd.DataFrame:
    """`rows` in the types of `model`. A copy must not pass for new because a CSV file made the text "1" a number."""
    if missing := [name for name in needed if name not in rows.column_names]:
        raise InputError(f"{path} lacks the column {missing[0]!r} of the training rows.")
    for name in set(model.column_names) & set(rows.column_names):
        wanted, held = model[name].type, rows[name].type
        try:
            rows = rows.set_column(rows.column_names.index(name), name, rows[name].cast(arrow_types.spelt_out(wanted)))
        except pa.ArrowException:
            if not any(is_sort(wanted) and is_sort(held) for is_sort in (arrow_types.is_number, pa.types.is_temporal)):
                raise InputError(
                    f"{path}: column {name!r} holds {held}, and the training rows hold {wanted}."
                ) from None
    return sources.to_frame(rows)
