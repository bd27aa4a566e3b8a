"""What a table promises from one run to the next, and the user's own suites, checked with Great Expectations.

Its results can quote cells, so for a table's rows only whether each expectation held is read from them.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import pandas as pd
import pyarrow as pa

from rowloom.tables import arrow_types
from rowloom.tables.cells import comparable

if TYPE_CHECKING:
    from great_expectations.expectations.expectation import Expectation

NULL_FLOOD = 0.5
"""By how much a column's share of nulls may rise from one good run to the next."""


@dataclass(frozen=True)
class Contract:
    """`types` and `null_shares` are by column, in the table's order."""

    types: dict[str, str]
    null_shares: dict[str, float]
    key: tuple[str, ...]
    rows: int

    @classmethod
    def of(cls, schema: pa.Schema, rows: int, nulls: Mapping[str, int], key: Sequence[str] = ()) -> Self:
        return cls(
            types_of(schema), {name: nulls.get(name, 0) / max(rows, 1) for name in schema.names}, tuple(key), rows
        )


def source_breaches(today: Contract, promised: Contract, frame: pd.DataFrame) -> list[str]:
    """How a source falls short. Growth, new columns and a new order of columns are no breach."""
    import great_expectations.expectations as gxe

    halved = f"it has shrunk from {promised.rows:,} rows to half of that or less"
    size = {halved: gxe.ExpectTableRowCountToBeBetween(min_value=promised.rows // 2 + bool(promised.rows))}
    return _of_columns(today, promised) + _of_rows(size | _unique(promised.key, frame), frame, today.rows)


def output_breaches(schema: pa.Schema, rows: int, promised: Contract, keys: pd.DataFrame) -> list[str]:
    """How an output falls short of the source's types and key, and of the promised number of rows."""
    import great_expectations.expectations as gxe

    size = {f"it does not have {promised.rows:,} rows": gxe.ExpectTableRowCountToEqual(value=promised.rows)}
    order = [] if schema.names == list(promised.types) else ["its columns are not the source's"]
    columns = _of_columns(Contract.of(schema, rows, {}), promised)
    return columns + _of_rows(size | _unique(promised.key, keys), keys, rows) + order


def read_suite(document: Any) -> list["Expectation"]:
    """The expectations of a suite, from the JSON that Great Expectations saves."""
    from great_expectations.expectations.expectation_configuration import ExpectationConfiguration

    return [ExpectationConfiguration(each["type"], each["kwargs"]).to_domain_obj() for each in document["expectations"]]


def suite_breaches(suite: Sequence["Expectation"], frame: pd.DataFrame, rows: int) -> list[str]:
    """Each is named by its number, its type and its column. Its other arguments may be real values."""
    places = (f" on column {each.column!r}" if hasattr(each, "column") else "" for each in suite)
    promises = {
        f"expectation {number}, {each.expectation_type}{place}, is not met": each
        for number, (each, place) in enumerate(zip(suite, places, strict=True), 1)
    }
    return _of_rows(promises, frame, rows)


def _unique(key: Sequence[str], frame: pd.DataFrame) -> dict[str, "Expectation"]:
    import great_expectations.expectations as gxe

    if not key or not set(key) <= set(frame):
        return {}
    if len(key) == 1:
        return {f"its key {list(key)} repeats": gxe.ExpectColumnValuesToBeUnique(column=key[0])}
    return {f"its key {list(key)} repeats": gxe.ExpectCompoundColumnsToBeUnique(column_list=list(key))}


def _of_columns(today: Contract, promised: Contract) -> list[str]:
    """Checked on a row of facts for each column, as the type checks for pandas miss a decimal's scale and a zone."""
    import great_expectations.expectations as gxe

    facts = pd.DataFrame({"was": promised.types}).assign(now=pd.Series(today.types, dtype=object))
    facts["rise"] = (pd.Series(today.null_shares, dtype=float) - pd.Series(promised.null_shares, dtype=float)).round(9)
    promises = {
        "is gone": gxe.ExpectColumnValuesToNotBeNull(column="now"),
        "was {was} and is now {now}": gxe.ExpectColumnPairValuesToBeEqual(
            column_A="was", column_B="now", ignore_row_if="either_value_is_missing"
        ),
        "is flooded with nulls": gxe.ExpectColumnValuesToBeBetween(column="rise", max_value=NULL_FLOOD),
    }
    results = _validate(promises, facts.reset_index(drop=True), "COMPLETE")
    return [
        f"column {facts.index[row]!r} {words.format_map(facts.iloc[row])}"
        for words in promises
        for row in results[words].result["unexpected_index_list"]
    ]


def _of_rows(promises: Mapping[str, "Expectation"], frame: pd.DataFrame, rows: int) -> list[str]:
    """`frame` may be a sample of a table of so many `rows`."""
    counts = {words: each for words, each in promises.items() if "table_row_count" in each.expectation_type}
    results = _validate(counts, pd.DataFrame(index=range(rows)), "BOOLEAN_ONLY")
    results |= _validate({words: promises[words] for words in promises.keys() - counts}, frame, "BOOLEAN_ONLY")
    return [words for words in promises if not (words in results and results[words].success)]


def _validate(promises: Mapping[str, "Expectation"], frame: pd.DataFrame, result_format: Any) -> dict[str, Any]:
    """Expectations and their results, each under the words that say it was not met."""
    import great_expectations as gx
    from great_expectations.data_context.types.base import ProgressBarsConfig

    if not promises:
        return {}
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    # An expectation that crashes counts as unmet.
    columns = {name: comparable(series) for name, series in frame.items()}
    batch = context.data_sources.pandas_default.read_dataframe(pd.DataFrame(columns, frame.index, copy=False))
    expectations = [expectation.copy(update={"meta": {"breach": words}}) for words, expectation in promises.items()]
    results = batch.validate(gx.ExpectationSuite("contract", expectations), result_format=result_format).results
    return {result.expectation_config.meta["breach"]: result for result in results if result.expectation_config}


def types_of(schema: pa.Schema) -> dict[str, str]:
    """Types as a reader sees them, whichever way the writer chose to lay them out."""
    return {field.name: re.sub("large_|_view", "", str(arrow_types.spelt_out(field.type))) for field in schema}
