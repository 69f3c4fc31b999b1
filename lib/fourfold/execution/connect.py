"""The engine for Spark Connect, which has DataFrames but no RDDs, broadcasts or accumulators.

Elements are pickled into the rows of a DataFrame, and functions run in `mapInArrow`. Each row
carries the number of its partition, so no result depends on how Spark arranges its tasks.
"""

import functools
import hashlib
import pickle
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from itertools import groupby, islice
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import pyarrow as pa

from fourfold.execution import choice, fetching, scratch, session, shipping
from fourfold.execution.partitions import Broadcast, Engine, Key, Partitions, grouped, in_parts
from fourfold.execution.watching import watched_on
from fourfold.execution.workers import prepare_for_next_task

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

T = TypeVar("T")
U = TypeVar("U")

Batches = Iterable[pa.RecordBatch]
Step = Callable[[int, Iterator[Any]], Iterable[Any]]

_IN_PLAN_BYTES = 4 << 20  # more goes as a file, since a plan is sent again with each query
_ROW_BYTES = 1 << 15  # Spark 3.5 puts 10,000 rows in a batch, whatever their size
_BATCH_BYTES = 4 << 20
# The rows of one element are adjacent. A row without `data` keeps an empty partition in existence.
_COLUMNS = {
    "part": ("int", pa.int32()),
    "key": ("array<bigint>", pa.list_(pa.int64())),  # in a shuffle
    "source": ("int", pa.int32()),  # the partition that made the element,
    "place": ("bigint", pa.int64()),  # and its position there
    "total": ("bigint", pa.int64()),  # the bytes of that partition, up to this element's end
    "rest": ("bigint", pa.int64()),  # the bytes of this element in the rows that follow
    "data": ("binary", pa.binary()),
}
_SCHEMA = pa.schema({name: arrow for name, (_, arrow) in _COLUMNS.items()})
_DDL = ", ".join(f"{name} {sql}" for name, (sql, _) in _COLUMNS.items())

_lost: "weakref.WeakSet[SparkSession]" = weakref.WeakSet()


class Connect(Engine):
    """The server is first contacted when a task is run."""

    @functools.cached_property
    def cores(self) -> int:
        return shipping.cores_of(session.get())

    def distribute(self, items: Sequence[T]) -> Partitions[T]:
        return _sent([[item] for item in items] or [[]])

    def adopt(self, partitions: Partitions[T]) -> "ConnectPartitions[T]":
        if isinstance(partitions, ConnectPartitions):
            return partitions
        return _sent(in_parts(partitions.gather(), self.cores))

    def broadcast(self, value: T) -> AbstractContextManager[Broadcast[T]]:
        return nullcontext(_send(session.get(), [value])[0])


class ConnectPartitions(Partitions[T]):
    """Partitions on the server: the rows of `frame`, after a step that has yet to be applied."""

    is_on_driver = False

    def __init__(self, frame: "DataFrame", count: int, step: Step | None = None) -> None:
        self._frame, self._count, self._step = frame, count, step

    @classmethod
    def of(cls, frame: "DataFrame", read: Callable[[Batches], Iterable[T]]) -> Partitions[T]:
        """What `read` makes of each partition of a DataFrame.

        It is cached, as another query could partition or order the DataFrame differently.
        """
        spark = frame.sparkSession
        rows = frame.mapInArrow(lambda batches: _packed(_rows(0, read(batches))), _DDL)
        numbered = rows.selectExpr("spark_partition_id() as part", *_SCHEMA.names[1:])
        cached = _persisted(numbered)
        with watched_on(spark):
            found = {row[0] for row in cached.where("data is null").select("part").collect()}
        count = max(found, default=0) + 1
        if absent := set(range(count)) - found:  # Spark calls no function on an empty partition
            empty = _empty_partitions(spark, count, 1)
            cached = cached.union(empty.where(f"part in ({', '.join(map(str, absent))})"))
        return cls(cached, count)

    @property
    def count(self) -> int:
        return self._count

    def map_partitions(self, function: Step) -> "ConnectPartitions[Any]":
        before = self._step or _unchanged
        return ConnectPartitions(
            self._frame, self._count, lambda part, some: function(part, iter(before(part, some)))
        )

    def regroup(
        self: Partitions[tuple[Key, U]], count: int, *others: Partitions[tuple[Key, U]]
    ) -> Partitions[list[U]]:
        sides, first = [], 0
        for side in map(Connect().adopt, (self, *others)):
            sides.append(side._keyed(first))
            first += side.count
        spark = sides[0].sparkSession
        rows = functools.reduce(type(sides[0]).union, sides, _empty_partitions(spark, count, 1))
        routed = rows.selectExpr("*", f"array({_routes(spark, count)})[part] as route")
        ordered = routed.repartition(count, "route").sortWithinPartitions(
            "part", "key", "source", "place", -routed["rest"]
        )
        return ConnectPartitions(ordered.drop("route"), count, lambda _, pairs: grouped(pairs))

    def stream(self) -> Iterator[T]:
        """One query computes all the elements, and brings each partition's first share of them."""
        spark = self._frame.sparkSession
        portion = fetching.portion_of(spark.conf.get)
        share = fetching.share_of(portion, self._count)
        # A step, even if there is none to apply, so that the rows are not those of another cache.
        rows = _persisted(self.map_partitions(_unchanged)._computed())

        def collect(frame: "DataFrame") -> list[Any]:
            with watched_on(spark):
                return sorted(frame.collect(), key=itemgetter(0))

        def bring(group: list[fetching.Waiting]) -> list[bytes]:
            first, last = ((each.partition << 32) + each.place for each in (group[0], group[-1]))
            inside = f"shiftleft(bigint(part), 32) + place between {first} and {last}"
            wanted = rows.where(f"total > {share} and {inside}").select("part", "rest", "data")
            return list(_joined(collect(wanted)))

        try:
            brought = rows.where(f"total <= {share} or rest = 0").selectExpr(
                "part", "rest", f"if(total <= {share}, data, null)", "place", "total"
            )
            firsts = [_first_share(list(x)) for _, x in groupby(collect(brought), itemgetter(0))]
            yield from fetching.in_order(firsts, bring, portion)
        finally:
            _unpersist(rows)

    def cache(self) -> Partitions[T]:
        if self._step is None:  # the rows are cached already
            return self
        return ConnectPartitions(_persisted(self._computed()), self._count)

    def release(self) -> None:
        _unpersist(self._frame)

    def to_frame(self, write: Callable[[int, Iterable[T]], Batches], schema: Any) -> "DataFrame":
        """The DataFrame of the batches that `write` makes of each partition."""
        [step] = _send(self._frame.sparkSession, [self._step or _unchanged])

        def task(batches: Batches) -> Iterator[pa.RecordBatch]:
            prepare_for_next_task()
            for part, rows in groupby(_unpacked(batches), itemgetter(0)):
                yield from write(part, step.value(part, map(pickle.loads, _joined(rows))))

        return self._frame.select("part", "rest", "data").mapInArrow(task, schema)

    def _computed(self) -> "DataFrame":
        return self.to_frame(lambda part, some: _packed(_rows(part, some)), _DDL)

    def _keyed(self, first: int) -> "DataFrame":
        """The rows of (key, value) pairs, with this side's partitions numbered from `first`."""
        return self.to_frame(lambda part, some: _packed(_rows(first + part, some, True)), _DDL)


@dataclass(frozen=True)
class _Sent(Generic[T]):
    """A value for the tasks: its pickle, or the name of the session's file that holds it."""

    content: bytes | str

    @functools.cached_property
    def value(self) -> T:
        return (
            pickle.loads(self.content) if isinstance(self.content, bytes) else _load(self.content)
        )


@functools.lru_cache(maxsize=2)  # a task's function and its rows, for the worker's next task
def _load(name: str) -> Any:
    from pyspark import SparkFiles

    with open(SparkFiles.get(name), "rb") as file:
        return pickle.load(file)


def _send(spark: "SparkSession", values: Sequence[T]) -> list[_Sent[T]]:
    """Connect cannot remove a file from a session, so equal values share one."""
    from pyspark import cloudpickle

    pickles = [cloudpickle.dumps(value) for value in values]
    if sum(map(len, pickles)) <= _IN_PLAN_BYTES:
        return [_Sent(each) for each in pickles]
    names = [f"fourfold-{hashlib.sha256(each).hexdigest()[:32]}" for each in pickles]
    for name, pickled in zip(names, pickles):
        if name not in session.files_of(spark):
            path = Path(scratch.folder(), name)
            path.write_bytes(pickled)
            spark.addArtifacts(str(path), file=True)
            path.unlink()
            session.files_of(spark).add(name)
    return [_Sent(name) for name in names]


def _sent(lists: list[list[T]]) -> ConnectPartitions[T]:
    """A partition for each list."""
    spark = session.get()
    sent, frame = _send(spark, lists), _empty_partitions(spark, len(lists), len(lists))
    return ConnectPartitions(frame, len(lists), lambda part, _: sent[part].value)


def _empty_partitions(spark: "SparkSession", count: int, tasks: int) -> "DataFrame":
    nulls = [f"cast(null as {sql}) as {name}" for name, (sql, _) in _COLUMNS.items()]
    return spark.range(0, count, 1, tasks).selectExpr("int(id) as part", *nulls[1:])


def _routes(spark: "SparkSession", count: int) -> str:
    """For each partition, a number that Spark's hash sends to the task of the same position."""
    numbers = spark.range(0, 40 * count, 1, 1).selectExpr("id", f"pmod(hash(int(id)), {count})")
    route = {task: number for number, task in numbers.collect()}
    return ", ".join(str(route.get(task, 0)) for task in range(count))


def _persisted(frame: "DataFrame") -> "DataFrame":
    from pyspark import StorageLevel

    frame.persist(StorageLevel.DISK_ONLY)
    _lost.discard(frame.sparkSession)
    choice.at_end_of_run(functools.partial(_unpersist, frame))
    return frame


def _unpersist(frame: "DataFrame") -> None:
    """If the session is gone, so is its cache; and PySpark retries each request for minutes."""
    try:
        if frame.sparkSession not in _lost:
            frame.unpersist()
    except Exception:
        _lost.add(frame.sparkSession)


def _unchanged(_: int, elements: Iterator[T]) -> Iterator[T]:
    return elements


def _rows(source: int, elements: Iterable[Any], keyed: bool = False) -> Iterator[tuple]:
    """A partition's elements as rows of `_COLUMNS`."""
    from pyspark import cloudpickle

    if not keyed:
        yield source, None, None, None, None, None, None
    total = 0
    for place, element in enumerate(elements):
        pickled = cloudpickle.dumps(element)
        total += len(pickled)
        part, key = (element[0][0], element[0]) if keyed else (source, None)
        for start in range(0, len(pickled), _ROW_BYTES):
            data = pickled[start : start + _ROW_BYTES]
            yield part, key, source, place, total, len(pickled) - start - len(data), data


def _packed(rows: Iterator[tuple]) -> Iterator[pa.RecordBatch]:
    while some := list(islice(rows, _BATCH_BYTES // _ROW_BYTES)):
        yield pa.record_batch(list(map(list, zip(*some))), schema=_SCHEMA)


def _unpacked(batches: Batches) -> Iterator[tuple]:
    for batch in batches:
        yield from zip(*(column.to_pylist() for column in batch.columns))


def _joined(rows: Iterable[Sequence[Any]]) -> Iterator[bytes]:
    """The pickles in rows that begin with `part`, `rest` and `data`."""
    pieces = []
    for _, rest, data, *_ in rows:
        if data is not None:
            pieces.append(data)
            if not rest:
                yield b"".join(pieces)
                pieces = []


def _first_share(rows: list[Any]) -> fetching.FirstShare:
    """The pickles that came from a partition, and those that had to wait."""
    waiting, before = [], 0
    for partition, _, data, place, total in rows:
        if data is None:
            waiting.append(fetching.Waiting(partition, place, total - before))
        before = total
    return list(_joined(rows)), waiting
