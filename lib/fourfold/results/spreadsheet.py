"""Tables as CSV for spreadsheets. No cell can be taken for a formula."""

import codecs
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fourfold.results.tables import Table

TABLES = (
    "findings",
    "patterns",
    "expectations",
    "fields",
    "terms",
    "weights",
    "scores",
    "checks",
    "columns",
)
TOP_PATTERNS = 10_000
MOST_ROWS = 1_000_000  # a spreadsheet drops what lies past row 1,048,576

_FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r\n])"


def write_csv(table: Table, name: str, path: Path) -> dict[str, Any]:
    """Write the top of a table as CSV. Return how many `rows`, and whether it is `complete`."""
    most = TOP_PATTERNS if name == "patterns" else MOST_ROWS
    schema = _cells(pa.RecordBatch.from_pylist([], table.schema)).schema
    seen = 0
    with open(path, "wb") as file:
        file.write(codecs.BOM_UTF8)  # without which Excel takes the text for its own code page
        with pyarrow.csv.CSVWriter(file, schema) as writer:
            for batch in table.head(most + 1):
                writer.write(_cells(batch.slice(0, most - seen)))
                seen += len(batch)
    return {"rows": min(seen, most), "complete": seen <= most}


def _cells(batch: pa.RecordBatch) -> pa.RecordBatch:
    header = _as_text(pa.array(batch.schema.names, pa.string())).to_pylist()
    columns = [_flat(column, name) for name, column in zip(batch.schema.names, batch.columns)]
    return pa.record_batch(columns, names=header)


def _flat(column: pa.Array, name: str) -> pa.Array:
    """One value for each cell. The variables of a side are joined as the summary joins them."""
    kind = column.type
    if pa.types.is_map(kind):
        pairs = [[f"{key}: {value}" for key, value in cell or ()] for cell in column.to_pylist()]
        return _flat(pa.array(pairs, pa.list_(pa.string())), name)
    if pa.types.is_list(kind) and pa.types.is_struct(kind.value_type):
        ranges = [
            ["{column} {low} to {high}".format(**x) for x in cell] for cell in column.to_pylist()
        ]
        return _flat(pa.array(ranges, pa.list_(pa.string())), name)
    if pa.types.is_list(kind):
        between = " + " if name in ("response", "explanatory", "core", "variables") else " | "
        return _as_text(pc.binary_join(column.cast(pa.list_(pa.string())), between))
    numeric = pa.types.is_primitive(kind) or pa.types.is_decimal(kind)
    return column if numeric else _as_text(column.cast(pa.string()))


def _as_text(strings: pa.Array) -> pa.Array:
    """Put an apostrophe before whatever a spreadsheet would take for a formula."""
    return pc.replace_substring_regex(strings, _FORMULA, r"'\1", max_replacements=1)
