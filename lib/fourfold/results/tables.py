"""The tables of a result, wherever their rows lie, as Arrow, as Spark DataFrames and as Parquet."""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.parquet as pq

from fourfold.execution import Partitions, files, frames, scratch, session
from fourfold.execution.choice import on_spark
from fourfold.execution.files import Place
from fourfold.mining.schema import NAMES, PATTERNS

if TYPE_CHECKING:
    import pandas as pd
    from pyspark.sql import DataFrame

    from fourfold.mining.ranking import Ranked

Batches = Iterator[pa.RecordBatch]

_BATCH_ROWS = 2**16
_SHORT_DICTIONARY = 2**13  # names


class Table(ABC):
    """A table that the driver can read in batches, as often as it is asked."""

    @property
    @abstractmethod
    def schema(self) -> pa.Schema: ...

    @abstractmethod
    def batches(self) -> Batches:
        """The rows in order. Names may be dictionary-encoded."""

    def head(self, rows: int) -> Batches:
        """The first rows, without making the batches that follow them."""
        for batch in self.batches():
            yield batch.slice(0, rows)
            rows -= len(batch)
            if rows <= 0:
                return

    def to_pandas(self, rows: int | None = None) -> "pd.DataFrame":
        """The first `rows` rows, or all of them, with names as plain strings."""
        schema = _plain_schema(self.schema)
        wanted = self.batches() if rows is None else self.head(rows)
        return pa.Table.from_batches((batch.cast(schema) for batch in wanted), schema).to_pandas()

    def to_arrow(self) -> pa.Table:
        return pa.Table.from_batches(self.batches(), self.schema)

    def to_spark(self) -> "DataFrame":
        """The table reaches Spark as Parquet, which is far smaller than it is in memory."""
        if session.is_local():
            place = files.at(tempfile.mkdtemp(dir=scratch.folder())) / "table.parquet"
            self.write(place)
            return read_on_spark(place)
        # A cluster's executors do not see the driver's disk, so Python tasks must decode it.
        parts = on_spark().distribute(list(map(_to_parquet, self.batches())))
        return frames.to_frame(parts.flat_map(_from_parquet), _plain_schema(self.schema))

    def write(self, place: Place) -> None:
        """Write one Parquet file, a batch at a time."""
        schema = self.schema
        with place.writing() as path, pq.ParquetWriter(path, schema, **_options(schema)) as writer:
            for batch in self.batches():
                writer.write(_without_unused_names(batch))


class ArrowTable(Table):
    """A table in the driver's memory."""

    def __init__(self, table: pa.Table) -> None:
        schema = _plain_schema(table.schema)
        self._table = pa.Table.from_batches((x.cast(schema) for x in table.to_batches()), schema)

    @property
    def schema(self) -> pa.Schema:
        return self._table.schema

    def batches(self) -> Batches:
        return iter(self._table.to_batches(_BATCH_ROWS))


class PatternTable(Table):
    """Ranked patterns. As Arrow they are several times larger, so batches are made on demand."""

    def __init__(self, ranked: "Ranked") -> None:
        self._ranked = ranked

    @property
    def schema(self) -> pa.Schema:
        return PATTERNS

    def batches(self) -> Batches:
        return self.head(len(self._ranked))

    def head(self, rows: int) -> Batches:
        return self._ranked.batches(rows)

    def to_arrow(self) -> pa.Table:
        return self._ranked.to_arrow()


class PartitionedTable(Table):
    """A table whose batches may lie on the executors, where they stay until they are asked for."""

    def __init__(self, schema: pa.Schema, partitions: Partitions[pa.RecordBatch]) -> None:
        self._schema, self._partitions = schema, partitions

    @property
    def schema(self) -> pa.Schema:
        return self._schema

    def batches(self) -> Batches:
        return self._partitions.stream()

    def to_spark(self) -> "DataFrame":
        return frames.to_frame(self._partitions, self._schema)

    def write(self, place: Place) -> None:
        """The executors write a folder of parts, if they have the rows and can reach `place`."""
        if self._partitions.is_on_driver or not executors_reach(place):
            super().write(place)
        else:
            self.to_spark().write.parquet(place.uri)


def executors_reach(place: Place) -> bool:
    """Whether Spark's tasks see a place. Those of a cluster do not see the driver's disk."""
    return not place.local or session.is_local()


def read_on_spark(place: Place) -> "DataFrame":
    """A Parquet file or folder as a DataFrame."""
    return session.get().read.parquet(files.literal(place.uri))


def _plain_schema(schema: pa.Schema) -> pa.Schema:
    """The schema with strings in place of dictionaries, as it reads back from Parquet."""

    def plain(kind: pa.DataType) -> pa.DataType:
        if pa.types.is_list(kind):
            return pa.list_(plain(kind.value_type))
        return kind.value_type if pa.types.is_dictionary(kind) else kind

    return pa.schema([field.with_type(plain(field.type)) for field in schema])


def _options(schema: pa.Schema) -> dict[str, Any]:
    """By default most of Parquet's time goes on dictionaries of floats and statistics of lists."""
    lists = [field.name for field in schema if pa.types.is_list(field.type)]
    strings = [field.name for field in schema if pa.types.is_string(field.type)]
    return {
        "store_schema": False,  # so that dictionaries read back as strings
        "use_dictionary": [*strings, *(f"{name}.list.element" for name in lists)],
        "write_statistics": [name for name in schema.names if name not in lists],
    }


def _without_unused_names(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Cut long dictionaries down to the names in use, as each row group repeats them whole."""

    def cut(column: pa.Array) -> pa.Array:
        if column.type != NAMES or len(column.values.dictionary) <= _SHORT_DICTIONARY:
            return column
        used = column.values.indices.dictionary_encode()
        names = column.values.dictionary.take(used.dictionary)
        members = pa.DictionaryArray.from_arrays(used.indices, names)
        return pa.ListArray.from_arrays(column.offsets, members)

    return pa.record_batch([cut(column) for column in batch.columns], schema=batch.schema)


def _to_parquet(batch: pa.RecordBatch) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table(_without_unused_names(batch)), sink, **_options(batch.schema))
    return sink.getvalue().to_pybytes()


def _from_parquet(file: bytes) -> Batches:
    return pq.ParquetFile(pa.BufferReader(file)).iter_batches(_BATCH_ROWS // 4)
