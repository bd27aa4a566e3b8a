"""A pandas column as Arrow bytes and back, which is how a model remembers types and labels without pickle."""

import pandas as pd
import pyarrow as pa


def to_bytes(series: pd.Series) -> bytes:
    """The values and exact dtype of `series`, without its name or index."""
    table = pa.Table.from_pandas(series.to_frame("values"), preserve_index=False)
    # Arrow's own record of the dtype loses these: it reads objects as text, and knows no Arrow type's parameters.
    held = series.cat.categories if isinstance(series.dtype, pd.CategoricalDtype) else series
    backing = "arrow" if isinstance(held.dtype, pd.ArrowDtype) else str(held.dtype)
    table = table.replace_schema_metadata(table.schema.metadata | {b"backing": backing.encode()})
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_batch(pa.record_batch([table.column(0).combine_chunks()], schema=table.schema))
    return bytes(sink.getvalue())


def from_bytes(data: bytes) -> pd.Series:
    table = pa.ipc.open_stream(data).read_all()
    backing = table.schema.metadata[b"backing"].decode()
    values = table.column(0).chunk(0)
    if table.schema.pandas_metadata["columns"][0]["pandas_type"] == "categorical":
        categories = pd.Index(_restore(values.dictionary, backing))
        codes = values.indices.fill_null(-1).to_numpy()
        return pd.Series(pd.Categorical.from_codes(codes, categories, ordered=values.type.ordered))
    return _restore(values, backing)


def _restore(values: pa.Array, backing: str) -> pd.Series:
    if backing == "object":
        return pd.Series(values.to_pylist(), dtype=object)
    if backing == "arrow":
        return pd.Series(pd.arrays.ArrowExtensionArray(values))
    dtype = pd.api.types.pandas_dtype(backing) if not pa.types.is_temporal(values.type) else None
    if hasattr(dtype, "__from_arrow__"):
        return values.to_pandas(types_mapper=lambda _: dtype)
    return values.to_pandas()
