"""pandas columns as Arrow arrays and back, which is how a model remembers types and labels without pickle."""

from typing import Any

import pandas as pd
import pyarrow as pa


def cell_dtype(series: pd.Series) -> Any:
    """The dtype of `series`, or of its categories. Unlike a category dtype, it holds no real value."""
    return series.cat.categories.dtype if isinstance(series.dtype, pd.CategoricalDtype) else series.dtype


def backing(series: pd.Series) -> str:
    """What `restore` needs, beside the Arrow type, to rebuild the dtype of `series` or of its categories."""
    dtype = cell_dtype(series)
    if isinstance(dtype, pd.ArrowDtype):
        return "arrow"
    return "native" if dtype.kind in "mM" else str(dtype)


def to_arrow(series: pd.Series) -> pa.Array:
    values = pa.array(series, from_pandas=True)
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def restore(values: pa.Array, backing: str) -> pd.Series:
    if backing == "object":
        return pd.Series(values.to_pylist(), dtype=object)
    if backing == "arrow":
        return pd.Series(pd.arrays.ArrowExtensionArray(values))
    if isinstance(values.type, pa.ExtensionType):  # intervals and periods
        return pd.Series(values.type.to_pandas_dtype().__from_arrow__(values))
    dtype = None if backing == "native" else pd.api.types.pandas_dtype(backing)
    # A copy, because a column that shares Arrow's memory is read-only.
    return values.to_pandas(types_mapper=lambda _: dtype if hasattr(dtype, "__from_arrow__") else None).copy()


def to_bytes(series: pd.Series) -> bytes:
    """The values and exact dtype of `series`, without its name or index."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        # In two parts, because an Arrow dictionary forgets that its values are intervals or periods.
        codes = "ordered" if series.cat.ordered else "codes"
        parts = {backing(series): to_arrow(series.cat.categories.to_series()), codes: to_arrow(series.cat.codes)}
    else:
        parts = {backing(series): to_arrow(series)}
    batch = pa.record_batch({name: pa.ListArray.from_arrays([0, len(part)], part) for name, part in parts.items()})
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return bytes(sink.getvalue())


def from_bytes(data: bytes) -> pd.Series:
    batch = pa.ipc.open_stream(data).read_next_batch()
    values, *codes = (column.values for column in batch.columns)
    series = restore(values, batch.schema.names[0])
    if not codes:
        return series
    categories, ordered = pd.Index(series, dtype=series.dtype), "ordered" in batch.schema.names
    return pd.Series(pd.Categorical.from_codes(codes[0].to_numpy(), categories, ordered=ordered))
