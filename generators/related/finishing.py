"""What is done to a drawn table once all tables exist."""

import numpy as np
import pandas as pd
import pyarrow as pa

from rowloom.generators.related.member import Member
from rowloom.generators.related.placeholders import Placeholders
from rowloom.tables import dtypes
from rowloom.tables.cells import as_arrow
from rowloom.tables.numbers import NumberCodec
from rowloom.tables.related.database import Database


def add_up(made: Database, member: Member, rng: np.random.Generator) -> None:
    """Set the table's totals from its children, and solve its own identities again for them."""
    frame, totals = made.frames[member.outline.table], member.outline.totals
    if not totals:
        return
    if isinstance(member.content, Placeholders):
        frame[[total.column for total in totals]] = np.transpose([total.values(made) for total in totals])
        return
    codec = member.content.codec
    values = codec.encode_features(frame)
    numbers = {
        column.name: (place, column) for place, column in enumerate(codec.learnt) if isinstance(column, NumberCodec)
    }
    for total in (total for total in totals if total.column in numbers):
        values[:, numbers[total.column][0]] = total.values(made)
    fixed = {*dict(member.outline.copies), *dict(member.outline.borrowed), *(total.column for total in totals)}
    ruled = {ref.column for check in codec.rules.checks for ref in check.stated.refs}
    free = {n: pair for n, pair in numbers.items() if n in ruled - fixed and not pair[1].scale.is_moment}
    is_known = ~np.isin(range(values.shape[1]), [place for place, _ in free.values()])
    values = codec.rules.mend(values, rng, is_known)[0]
    for name in (*free, *(total.column for total in totals if total.column in numbers)):
        place, column = numbers[name]
        frame[name] = column.decode(values[:, place])


def typed(series: pd.Series, like: pd.Series) -> pd.Series:
    """In the source's type, which a copy or a key need not have had in its parent."""
    if series.dtype in (like.dtype, "category") or like.dtype == object:
        return series
    cells = (
        as_arrow(series).cast(as_arrow(like).type)
        if series.notna().any()
        else pa.nulls(len(series), as_arrow(like).type)
    )
    is_plain = isinstance(like.dtype, np.dtype) and like.dtype.kind in "biu"
    return dtypes.restore(cells, "arrow" if is_plain and cells.null_count else dtypes.backing(like))
