"""Parquet. A large file is split between its row groups."""

from collections.abc import Iterator

import pyarrow as pa

from fourfold.config import Settings
from fourfold.io.file import File, Opened, batch_rows
from fourfold.io.table import unnamed_index


def open_parquet(file: File, settings: Settings) -> Opened:
    """Read the schema. Only the columns that are asked for are read later."""
    from pyarrow import parquet

    stored = parquet.ParquetFile(file.raw(), pre_buffer=False, buffer_size=2**16)
    part, parts = file.split
    groups = range(*(stored.num_row_groups * i // parts for i in (part, part + 1)))

    def batches(columns: list[str]) -> Iterator[pa.RecordBatch]:
        # Arrow's own types for nested columns fail across row groups, so each is read alone.
        for group in groups:
            yield from stored.iter_batches(batch_rows(len(columns)), [group], columns)

    schema = stored.schema_arrow
    for name in unnamed_index(schema.names):
        schema = schema.remove(schema.get_field_index(name))
    return Opened(schema, batches, "Parquet")
