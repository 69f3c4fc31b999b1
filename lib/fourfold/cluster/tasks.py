"""Running functions on the executors, and bringing their results back."""

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from fourfold.cluster import fetching, handover, scratch, session
from fourfold.cluster.watching import watched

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
    broadcast: Any
    if session.is_local():
        broadcast = handover.SharedFile(handover.write([value], str(scratch.folder())))
    else:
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
    with watched():
        return spread(items).map(function).collect()


def gather(rdd: "RDD[T]") -> list[T]:
    """Collect an RDD of any total size, in order. All its partitions are computed in one job."""
    return list(stream(rdd))


def stream(rdd: "RDD[T]") -> Iterator[T]:
    """As `gather`, but elements wait on disk until they are asked for."""
    if not session.is_local():
        yield from fetching.fetch(rdd, fetching.portion_of(rdd.context))
        return
    # Cancelled tasks may still be writing when the folder is removed.
    with tempfile.TemporaryDirectory(dir=scratch.folder(), ignore_cleanup_errors=True) as folder:
        with watched():
            paths = rdd.mapPartitions(lambda some: [handover.write(some, folder)]).collect()
        for path in paths:
            yield from handover.read(path)
            os.unlink(path)
