"""The file formats, and the reader of each.

A reader is a function from a `File` and the settings to an `Opened`, with an entry in `_READERS`.
"""

from collections.abc import Callable, Iterator

import pyarrow as pa

from fourfold.config import Settings
from fourfold.io.arff import open_arff
from fourfold.io.baskets import open_baskets
from fourfold.io.delimited import is_table, open_csv
from fourfold.io.excel import open_excel
from fourfold.io.file import File, Opened
from fourfold.io.jsonl import open_jsonl
from fourfold.io.packages import open_sas, open_spss, open_stata
from fourfold.io.parquet import open_parquet

_READERS: dict[str, tuple[Callable[[File, Settings], Opened], str]] = {
    "csv": (open_csv, ".csv .tsv"),
    "parquet": (open_parquet, ".parquet .parq .pq"),
    "excel": (open_excel, ".xlsx .xls .xlsm .xlsb .ods"),
    "jsonl": (open_jsonl, ".jsonl .ndjson .json"),
    "arff": (open_arff, ".arff"),
    "spss": (open_spss, ".sav .zsav .por"),
    "stata": (open_stata, ".dta"),
    "sas": (open_sas, ".sas7bdat .xpt"),
    "baskets": (open_baskets, ".dat .basket .baskets"),
}


def format_of(file: File, settings: Settings) -> str:
    """The option, else the extension's format, else CSV.

    Parquet parts often have no extension, and `.dat` is used for tables as well as for baskets.
    """
    if settings.format:
        return settings.format
    known = (name for name, (_, suffixes) in _READERS.items() if file.suffix in suffixes.split())
    with file.reading():
        if file.suffix == ".dat" and is_table(file, settings):
            return "csv"
        return next(known, None) or ("parquet" if file.head(4) == b"PAR1" else "csv")


def open_file(file: File, settings: Settings) -> Opened:
    """Open a file with the reader of its format."""
    with file.reading():
        if not file.head(1):
            raise file.is_empty()
        return _READERS[format_of(file, settings)][0](file, settings)


def batches_of(
    file: File, opened: Opened, columns: list[str], constants: dict[str, str | None]
) -> Iterator[pa.RecordBatch]:
    """Exactly these columns. One that a batch lacks has its value in `constants`, or is blank."""
    own = set(opened.schema.names)
    # With no column at all, a batch would not know its number of rows.
    stored = [name for name in columns if name in own] or opened.schema.names[:1]
    with file.reading():
        for batch in opened.batches(stored):
            if batch.schema.names != columns:
                found = dict(zip(batch.schema.names, batch.columns))
                arrays = [
                    found[name] if name in found else _repeated(constants.get(name), batch.num_rows)
                    for name in columns
                ]
                batch = pa.record_batch(arrays, columns) if columns else batch.select([])
            yield batch


def _repeated(value: str | None, rows: int) -> pa.Array:
    return pa.repeat(pa.scalar(value, pa.string()), rows)
