"""Tables whose columns are declared once, each with its type and its meaning."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pyarrow as pa

Columns = Mapping[str, tuple[pa.DataType, str]]
Row = dict[str, Any]

_ENDS = ("", "_low", "_high")


def schema_of(columns: Columns) -> pa.Schema:
    return pa.schema([(name, kind) for name, (kind, _) in columns.items()])


def table_of(columns: Columns, values: Mapping[str, Any]) -> pa.Table:
    """A table from the values of each declared column. NaN becomes null."""
    arrays = [pa.array(values[name], kind, from_pandas=True) for name, (kind, _) in columns.items()]
    return pa.table(arrays, list(columns))


def table_of_rows(columns: Columns, rows: Sequence[Row]) -> pa.Table:
    """The same from rows, in which a missing field is null too."""
    return table_of(columns, {name: [row.get(name) for row in rows] for name in columns})


def with_interval(name: str, meaning: str) -> Columns:
    """The columns of an estimate and its confidence interval."""
    meanings = meaning, "the low end of its 95% interval", "the high end"
    return {name + end: (pa.float64(), each) for end, each in zip(_ENDS, meanings)}


def interval_fields(name: str, interval: Iterable[float] | None) -> Row:
    """As in `effect`, `effect_low` and `effect_high`, or nothing."""
    return {name + end: value for end, value in zip(_ENDS, interval or ())}


def probability_fields(name: str, log: float) -> Row:
    """As in `p_value` and `log10_p`, from a natural logarithm."""
    log = min(log, 0.0)
    return {f"{name}_value": math.exp(log), f"log10_{name}": log / math.log(10)}
