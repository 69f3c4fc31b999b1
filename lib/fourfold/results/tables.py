"""The tables of a result that is not stored yet, and their way to Arrow, Spark and Parquet."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from fourfold.execution import (
    Partitions,
    files,
    frames,
    scratch,
    session,
)
from fourfold.execution.spark import Spark
from fourfold.mining.schema import NAMES
from fourfold.results.store import Draft, Stored

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

Batches = Iterator[pa.RecordBatch]

_BATCH_ROWS = 2**16
_SHORT_DICTIONARY = 2**13  # names


@dataclass(frozen=True)
class DriverTable:
    """A table that the driver makes a batch at a time, as often as it is asked."""

    schema: pa.Schema
    batches: Callable[[], Batches]
    to_arrow: Callable[[], pa.Table]

    @classmethod
    def of(cls, table: pa.Table) -> "DriverTable":
        table = table.cast(plain_schema(table.schema))
        return cls(table.schema, lambda: iter(table.to_batches(_BATCH_ROWS)), lambda: table)

    def frame(self) -> "DataFrame":
        """Spark reads the table as Parquet, which is a small share of its size in memory."""
        if session.is_local():
            place = files.at(tempfile.mkdtemp(dir=scratch.folder()))
            self.write(Draft(place), "table.parquet")
            return Stored(place, {}).frame("table.parquet")
        packed = [_pack(batch) for batch in self._encodable()]  # executors do not see our disk
        unpacked = Spark().distribute(packed).flat_map(_unpack)
        return frames.to_frame(unpacked, plain_schema(self.schema))

    def write(self, draft: Draft, name: str) -> None:
        draft.write_parquet(name, self.schema, self._encodable(), **_parquet_options(self.schema))

    def _encodable(self) -> Batches:
        return _ahead(map(_with_own_names, self.batches()))


@dataclass(frozen=True)
class PiecedTable:
    """A table whose batches may lie on the executors, where they stay unless they are asked for."""

    schema: pa.Schema
    pieces: Partitions[pa.RecordBatch]

    def batches(self) -> Batches:
        return self.pieces.stream()

    def to_arrow(self) -> pa.Table:
        return pa.Table.from_batches(self.batches(), self.schema)

    def frame(self) -> "DataFrame":
        return frames.to_frame(self.pieces, self.schema)

    def write(self, draft: Draft, name: str) -> None:
        draft.write_pieces(name, self.schema, self.pieces)


Table = DriverTable | PiecedTable


def plain_schema(schema: pa.Schema) -> pa.Schema:
    """The schema with strings in place of dictionaries, as it reads back from Parquet."""

    def plain(kind: pa.DataType) -> pa.DataType:
        if pa.types.is_list(kind):
            return pa.list_(plain(kind.value_type))
        return kind.value_type if pa.types.is_dictionary(kind) else kind

    return pa.schema([field.with_type(plain(field.type)) for field in schema])


def head(batches: Iterable[pa.RecordBatch], rows: int) -> Batches:
    """The first rows, without making the batches that follow them."""
    for batch in batches:
        yield batch.slice(0, rows)
        rows -= len(batch)
        if rows <= 0:
            return


def _ahead(batches: Batches) -> Batches:
    """The same batches, each made in another thread while the one before it is used."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = pool.submit(next, batches, None)
            yield batch


def _parquet_options(schema: pa.Schema) -> dict[str, Any]:
    """Most of the time would go on dictionaries of floats and on the ranges of lists of names."""
    lists = [field.name for field in schema if pa.types.is_list(field.type)]
    strings = [field.name for field in schema if pa.types.is_string(field.type)]
    return {
        "store_schema": False,  # so that dictionaries read back as strings
        "use_dictionary": [*strings, *(f"{name}.list.element" for name in lists)],
        "write_statistics": [name for name in schema.names if name not in lists],
    }


def _with_own_names(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Cut long dictionaries down to the names in use, as each row group repeats them whole."""

    def cut(column: pa.Array) -> pa.Array:
        if column.type != NAMES or len(column.values.dictionary) <= _SHORT_DICTIONARY:
            return column
        used = column.values.indices.dictionary_encode()
        names = column.values.dictionary.take(used.dictionary)
        members = pa.DictionaryArray.from_arrays(used.indices, names)
        return pa.ListArray.from_arrays(column.offsets, members)

    return pa.record_batch([cut(column) for column in batch.columns], schema=batch.schema)


def _pack(batch: pa.RecordBatch) -> bytes:
    import pyarrow.parquet as pq

    sink = pa.BufferOutputStream()
    pq.write_table(pa.table(batch), sink, **_parquet_options(batch.schema))
    return sink.getvalue().to_pybytes()


def _unpack(packed: bytes) -> Batches:
    import pyarrow.parquet as pq

    return pq.ParquetFile(pa.BufferReader(packed)).iter_batches(_BATCH_ROWS // 4)
