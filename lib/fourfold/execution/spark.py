"""The engine for a cluster: Spark's RDDs and broadcasts."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from operator import itemgetter
from typing import TYPE_CHECKING, TypeVar

from fourfold.execution import choice, fetching, session
from fourfold.execution.partitions import Broadcast, Engine, Key, Partitions, grouped, merged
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
        return SparkPartitions(session.context().parallelize(items, max(1, len(items))))

    def adopt(self, partitions: Partitions[T]) -> "SparkPartitions[T]":
        if isinstance(partitions, SparkPartitions):
            return partitions
        elements = partitions.gather()
        count = min(len(elements), self.cores) or 1
        return SparkPartitions(session.context().parallelize(elements, count))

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
        def task(partition: int, elements: Iterable[T]) -> Iterator[U]:
            prepare_for_next_task()
            return iter(function(partition, iter(elements)))

        return SparkPartitions(self.rdd.mapPartitionsWithIndex(task))

    def regroup(
        self: Partitions[tuple[Key, U]], count: int, *others: Partitions[tuple[Key, U]]
    ) -> Partitions[list[U]]:
        pairs = session.context().union([Spark().adopt(each).rdd for each in (self, *others)])
        ordered = pairs.repartitionAndSortWithinPartitions(count, itemgetter(0))
        return SparkPartitions(ordered.mapPartitions(grouped))

    def stream(self) -> Iterator[T]:
        return fetching.fetch(self.rdd, fetching.portion_of(self.rdd.context))

    def reduce_or_none(self, function: Callable[[T], U], merge: Callable[[U, U], U]) -> U | None:
        """Executors merge as well, or the driver would get an answer from every partition."""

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
