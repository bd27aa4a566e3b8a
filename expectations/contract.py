"""What a table promises from one run to the next, checked with Great Expectations.

Its results can quote cells, so only whether each expectation held is read from them.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import pandas as pd
import pyarrow as pa

from rowloom.expectations.arrays import Mask
from rowloom.tables.rules.language import Rule

if TYPE_CHECKING:
    from great_expectations.expectations.expectation import Expectation

NULL_FLOOD = 0.5
"""By how much a column's share of nulls may rise from one good run to the next."""

Promises = Mapping[str, "Expectation"]
"""Expectations, each under the words that say it was not met."""


@dataclass(frozen=True)
class Contract:
    """`types` and `null_shares` are by column, in the table's order."""

    types: dict[str, str]
    null_shares: dict[str, float]
    key: tuple[str, ...]
    rows: int

    @classmethod
    def of(cls, frame: pd.DataFrame, schema: pa.Schema, key: Sequence[str] = ()) -> Self:
        null_shares = {name: float(frame[name].isna().sum() / max(len(frame), 1)) for name in schema.names}
        return cls(_types(schema), null_shares, tuple(key), len(frame))


def source_breaches(frame: pd.DataFrame, schema: pa.Schema, contract: Contract) -> list[str]:
    """How a source falls short of the contract. Growth, new columns and a new order of columns are no breach."""
    import great_expectations.expectations as gxe

    halved = f"it has shrunk from {contract.rows:,} rows to half of that or less"
    promises = {halved: gxe.ExpectTableRowCountToBeBetween(min_value=contract.rows // 2 + bool(contract.rows))} | {
        f"column {name!r} is flooded with nulls": gxe.ExpectColumnValuesToNotBeNull(column=name, mostly=present)
        for name, share in contract.null_shares.items()
        if name in frame and (present := 1 - share - NULL_FLOOD) > 0
    }
    return _breaches(frame, schema, contract, promises)


def output_breaches(
    frame: pd.DataFrame, schema: pa.Schema, contract: Contract, n_rows: int, broken: Mapping[Rule, Mask]
) -> list[str]:
    """How an output that should have `n_rows` falls short. `broken` has the rows that break each rule."""
    import great_expectations.expectations as gxe

    promises = {
        f"it does not have {n_rows:,} rows": gxe.ExpectTableRowCountToEqual(value=n_rows),
        "its columns are not the source's": gxe.ExpectTableColumnsToMatchOrderedList(column_list=list(contract.types)),
    }
    unmet = [f"it breaks the rule '{rule}'" for rule, rows in broken.items() if rows.any()]
    return _breaches(frame, schema, contract, promises) + unmet


def _breaches(frame: pd.DataFrame, schema: pa.Schema, contract: Contract, promises: Promises) -> list[str]:
    import great_expectations.expectations as gxe

    # Its type checks for pandas miss a decimal's scale and a time's zone, so types are checked on a row of their names.
    types, on_types = _types(schema), dict[str, "Expectation"]()
    for name, promised in contract.types.items():
        on_types[f"column {name!r} is gone"] = gxe.ExpectColumnToExist(column=name)
        if name in types:
            retyped = f"column {name!r} was {promised} and is now {types[name]}"
            on_types[retyped] = gxe.ExpectColumnValuesToBeInSet(column=name, value_set=[promised])
    on_rows, key = dict(promises), list(contract.key)
    if key and set(key) <= set(types):
        on_rows[f"its key {key} repeats"] = (
            gxe.ExpectCompoundColumnsToBeUnique(column_list=key)
            if len(key) > 1
            else gxe.ExpectColumnValuesToBeUnique(column=key[0])
        )
    return _unmet(pd.DataFrame([types]), on_types) + _unmet(frame, on_rows)


def _unmet(frame: pd.DataFrame, promises: Promises) -> list[str]:
    import great_expectations as gx
    from great_expectations.data_context.types.base import ProgressBarsConfig

    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    batch = context.data_sources.pandas_default.read_dataframe(frame)
    expectations = [expectation.copy(update={"meta": {"breach": words}}) for words, expectation in promises.items()]
    results = batch.validate(gx.ExpectationSuite("contract", expectations), result_format="BOOLEAN_ONLY").results
    met = {
        result.expectation_config.meta["breach"] for result in results if result.success and result.expectation_config
    }
    return [words for words in promises if words not in met]


def _types(schema: pa.Schema) -> dict[str, str]:
    """Types as a reader sees them, whichever way the writer chose to lay them out."""
    held = (field.type.value_type if pa.types.is_dictionary(field.type) else field.type for field in schema)
    return {name: re.sub("large_|_view", "", str(kind)) for name, kind in zip(schema.names, held, strict=True)}
