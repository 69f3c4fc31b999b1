"""The engine for a cluster: Spark's RDDs and broadcasts."""

import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from operator import itemgetter
from typing import TYPE_CHECKING, TypeVar

from fourfold.execution import choice, fetching, session
from fourfold.execution.partitions import (
    Broadcast,
    Engine,
    Key,
    Partitions,
    grouped,
    in_parts,
    merged,
)
from fourfold.execution.watching import watched
from fourfold.execution.workers import prepare_for_next_task

if TYPE_CHECKING:
    from pyspark import RDD

T = TypeVar("T")
U = TypeVar("U")


class Spark(Engine):
    """Spark starts when the first task is run."""

    @property
    def cores(self) -> int:
        return session.context().defaultParallelism

    def distribute(self, items: Sequence[T]) -> Partitions[T]:
        return _sent([[item] for item in items] or [[]])

    def adopt(self, partitions: Partitions[T]) -> "SparkPartitions[T]":
        if isinstance(partitions, SparkPartitions):
            return partitions
        return _sent(in_parts(partitions.gather(), self.cores))

    @contextmanager
    def broadcast(self, value: T) -> Iterator[Broadcast[T]]:
        sent = session.context().broadcast(value)
        try:
            yield sent
        finally:
            sent.destroy()


class SparkPartitions(Partitions[T]):
    """Partitions on the executors."""

    is_on_driver = False

    def __init__(self, rdd: "RDD[T]") -> None:
        self.rdd = rdd

    @property
    def count(self) -> int:
        return self.rdd.getNumPartitions()

    def map_partitions(self, function: Callable[[int, Iterator[T]], Iterable[U]]) -> Partitions[U]:
        is_cached = self.rdd.is_cached

        def task(partition: int, elements: Iterable[T]) -> Iterator[U]:
            prepare_for_next_task()
            rest = iter(elements)
            try:
                yield from function(partition, rest)
            finally:  # Spark replaces a worker that leaves its input unread, which takes a second
                if is_cached:
                    deque(rest, maxlen=0)

        return SparkPartitions(self.rdd.mapPartitionsWithIndex(task))

    def regroup(
        self: Partitions[tuple[Key, U]], count: int, *others: Partitions[tuple[Key, U]]
    ) -> Partitions[list[U]]:
        pairs = session.context().union([Spark().adopt(each).rdd for each in (self, *others)])
        ordered = pairs.repartitionAndSortWithinPartitions(count, itemgetter(0))
        return SparkPartitions(ordered.mapPartitions(grouped))

    def stream(self) -> Iterator[T]:
        if session.is_local():
            return fetching.fetch_from_disk(self.rdd)
        return fetching.fetch(self.rdd, fetching.portion_of(self.rdd.context.getConf().get))

    def reduce_or_none(self, function: Callable[[T], U], merge: Callable[[U, U], U]) -> U | None:
        """Executors merge as well, or the driver would get an answer from every partition."""
        if session.is_local():
            return super().reduce_or_none(function, merge)

        def join(left: list[U], right: list[U]) -> list[U]:
            return merged(left + right, merge)

        nothing: list[U] = []
        with watched():
            parts = self.rdd.mapPartitions(lambda some: [merged(map(function, some), merge)])
            return next(iter(parts.treeAggregate(nothing, join, join)), None)

    def cache(self) -> Partitions[T]:
        from pyspark import StorageLevel

        # In memory, blocks of a megabyte take twice the heap that Spark books for them.
        self.rdd.persist(StorageLevel.DISK_ONLY)
        choice.at_end_of_run(self.release)
        return self

    def release(self) -> None:
        self.rdd.unpersist()


def _sent(lists: list[list[T]]) -> SparkPartitions[T]:
    """A partition for each list. Any that is too large for a task is shuffled in from several."""
    from pyspark import cloudpickle

    context, pickles = session.context(), [cloudpickle.dumps(each) for each in lists]
    size = fetching.bytes_of(context.getConf().get("spark.rpc.message.maxSize", "128"), "m") // 4
    if max(map(len, pickles)) <= size:
        return SparkPartitions(context.parallelize(pickles, len(lists)).flatMap(pickle.loads))
    pieces = [
        ((partition, start), pickled[start : start + size])
        for partition, pickled in enumerate(pickles)
        for start in range(0, len(pickled), size)
    ]
    sent = context.parallelize(pieces, len(pieces))
    ordered = sent.repartitionAndSortWithinPartitions(len(lists), itemgetter(0)).values()
    return SparkPartitions(ordered.mapPartitions(lambda some: pickle.loads(b"".join(some))))
