"""Parquet. A large file is split between its row groups."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from fourfold import progress
from fourfold.config import Settings
from fourfold.execution.files import Place
from fourfold.io.file import File, Opened, batch_rows
from fourfold.io.table import unnamed_index

_BATCH_CELLS = 2**27  # large, as each column of each batch costs Arrow as much as 2,000 cells
_OPEN_COLUMNS = 1000


def open_parquet(file: File, settings: Settings) -> Opened:
    """Read the schema. Only the columns that are asked for are read later."""
    from pyarrow import parquet

    stored = parquet.ParquetFile(file.raw(), pre_buffer=False, buffer_size=2**16)
    groups = _row_groups(stored.num_row_groups, file.split)

    def batches(columns: list[str]) -> Iterator[pa.RecordBatch]:
        # Arrow's own types for nested columns fail across row groups, so each is read alone.
        total = sum(stored.metadata.row_group(group).num_rows for group in groups)
        with progress.counting(total, "rows") as done:
            for group in groups:
                for batch in _batches_of(stored, group, columns):
                    yield batch
                    done.advance(batch.num_rows)

    schema = stored.schema_arrow
    for name in unnamed_index(schema.names):
        schema = schema.remove(schema.get_field_index(name))
    return Opened(schema, batches, "Parquet")


def footer(place: Place, size: int) -> File:
    """The end of a file, which opens as the whole would but has none of its rows."""
    length = int.from_bytes(place.read(size - 8, 4), "little") + 12
    return File(str(place), place.read(size - length if length <= size else size - 8, length))


def byte_ranges(footer: File, size: int, split: tuple[int, int]) -> list[tuple[int, int]]:
    """The bytes that a split of a file needs: those of its row groups, and the footer."""
    from pyarrow import parquet

    with footer.reading():
        metadata = parquet.read_metadata(footer.raw())
    ranges = [(size - len(footer.source), size)]
    for group in map(metadata.row_group, _row_groups(metadata.num_row_groups, split)):
        columns = list(map(group.column, range(group.num_columns)))
        starts = [each.dictionary_page_offset or each.data_page_offset for each in columns]
        ends = [start + each.total_compressed_size for start, each in zip(starts, columns)]
        ranges.append((min(starts), max(ends)))
    return ranges


def _batches_of(stored: Any, group: int, columns: list[str]) -> Iterable[pa.RecordBatch]:
    """A row group. A wide one that makes one batch is read a few columns at a time.

    On 50,000 columns, Arrow's readers would take 300 MB more if they were all open at once.
    """
    rows = batch_rows(len(columns), _BATCH_CELLS)
    if len(columns) <= _OPEN_COLUMNS or stored.metadata.row_group(group).num_rows > rows:
        return stored.iter_batches(rows, [group], columns)
    found: dict[str, pa.ChunkedArray] = {}
    for i in range(0, len(columns), _OPEN_COLUMNS):
        some = stored.read_row_group(group, columns[i : i + _OPEN_COLUMNS])
        found.update(zip(some.schema.names, some.columns))
    return pa.table(found).to_batches()


def _row_groups(count: int, split: tuple[int, int]) -> range:
    number, splits = split
    return range(count * number // splits, count * (number + 1) // splits)
