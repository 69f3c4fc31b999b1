"""Arrow batches as a Spark DataFrame."""

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

import pyarrow as pa

from fourfold.execution import Partitions, session
from fourfold.execution.connect import Connect, ConnectPartitions
from fourfold.execution.spark import Spark, SparkPartitions

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def to_frame(batches: Partitions[pa.RecordBatch], schema: pa.Schema) -> "DataFrame":
    """The batches in order, cast to `schema`. They stay where they are, and never become rows."""
    from pyspark.sql.pandas.types import from_arrow_schema

    if session.is_connect():
        sent = Connect().adopt(batches)
        return sent.to_frame(
            lambda _, some: (x.cast(schema) for x in some), from_arrow_schema(schema)
        )

    def pack(batch: pa.RecordBatch) -> tuple[bytes]:
        return (batch.cast(schema).serialize().to_pybytes(),)

    def unpack(packed: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in packed:
            for cell in batch.column(0):
                yield pa.ipc.read_record_batch(cell.as_buffer(), schema)

    packed = session.get().createDataFrame(Spark().adopt(batches).rdd.map(pack), "batch binary")
    return packed.mapInArrow(unpack, from_arrow_schema(schema))


def to_batches(
    frame: "DataFrame",
    reshape: Callable[[Iterable[pa.RecordBatch]], Iterable[pa.RecordBatch]] = iter,
) -> Partitions[pa.RecordBatch]:
    """The inverse of `to_frame`. `reshape` sees each partition's batches before they are packed."""
    if session.is_connect():
        return ConnectPartitions.of(frame, reshape)

    def pack(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in reshape(batches):
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, batch.schema) as writer:
                writer.write_batch(batch)
            yield pa.record_batch({"batch": [sink.getvalue().to_pybytes()]})

    packed = frame.mapInArrow(pack, "batch binary").rdd
    return SparkPartitions(packed.map(lambda row: pa.ipc.open_stream(row[0]).read_next_batch()))
