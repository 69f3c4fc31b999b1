"""Running functions on the executors, and bringing their results back."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

from fourfold.cluster import session

if TYPE_CHECKING:
    from pyspark import RDD, Broadcast

T = TypeVar("T")
U = TypeVar("U")


def cores() -> int:
    """How many tasks run at once."""
    return session.context().defaultParallelism


@contextmanager
def shared(value: T) -> "Iterator[Broadcast[T]]":
    """Send a value to every executor, where tasks read it as `.value`, and free it afterwards."""
    broadcast = session.context().broadcast(value)
    try:
        yield broadcast
    finally:
        broadcast.destroy()


def spread(items: Sequence[T]) -> "RDD[T]":
    """An RDD with one task for each item."""
    return session.context().parallelize(items, max(1, len(items)))


def run(function: Callable[[T], U], items: Sequence[T]) -> list[U]:
    """Call `function` on each item in a task of its own: one job, for results that are small."""
    return spread(items).map(function).collect()


def gather(rdd: "RDD[T]") -> list[T]:
    """Collect an RDD of any total size, a few partitions at a time."""
    return list(rdd.toLocalIterator(prefetchPartitions=True))
