"""An ordered collection that lies on the driver or on the executors, behind one interface."""

import contextvars
import functools
import itertools
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

from fourfold.cluster import session, tasks
from fourfold.cluster.watching import watched

if TYPE_CHECKING:
    from pyspark import RDD

T = TypeVar("T")
U = TypeVar("U")


class Pieces(ABC, Generic[T]):
    """Batches or blocks of one table, in order. Code written against this runs on either side."""

    @abstractmethod
    def flat_map(self, function: Callable[[T], Iterable[U]]) -> "Pieces[U]": ...

    @abstractmethod
    def fold_any(self, function: Callable[[T], U], merge: Callable[[U, U], U]) -> U | None:
        """Apply `function` to each piece and merge the answers in any order. None for no piece."""

    @abstractmethod
    def collect(self) -> list[T]:
        """Bring the pieces to the driver: only for what is known to be small."""

    @abstractmethod
    def keep(self) -> "Pieces[T]":
        """The same pieces, computed once however often they are used."""

    @abstractmethod
    def release(self) -> None:
        """Free the executors' copy of kept pieces. They are computed again if they are needed."""

    @abstractmethod
    def with_offsets(self, size: Callable[[T], Any]) -> "Pieces[tuple[Any, T]]":
        """Each piece after the sum of the sizes, numbers or arrays, of all those before it."""

    @abstractmethod
    def rdd(self) -> "RDD[T]": ...

    def map(self, function: Callable[[T], U]) -> "Pieces[U]":
        return self.flat_map(lambda piece: [function(piece)])

    def fold(self, function: Callable[[T], U], merge: Callable[[U, U], U]) -> U:
        """`fold_any`, where there is known to be a piece."""
        return cast(U, self.fold_any(function, merge))


class Held(Pieces[T]):
    """Pieces in the driver's memory. Work on them is done at once, in threads, without Spark."""

    def __init__(self, pieces: Iterable[T]) -> None:
        self.pieces = list(pieces)

    def flat_map(self, function: Callable[[T], Iterable[U]]) -> "Held[U]":
        lists = in_threads(lambda piece: list(function(piece)), self.pieces)
        return Held(each for made in lists for each in made)

    def fold_any(self, function: Callable[[T], U], merge: Callable[[U, U], U]) -> U | None:
        def fold_share(first: int) -> U:
            return functools.reduce(merge, map(function, self.pieces[first :: driver_cores()]))

        shares = range(min(driver_cores(), len(self.pieces)))
        return functools.reduce(merge, in_threads(fold_share, shares)) if shares else None

    def collect(self) -> list[T]:
        return self.pieces

    def keep(self) -> "Held[T]":
        return self

    def release(self) -> None:
        pass

    def with_offsets(self, size: Callable[[T], Any]) -> "Held[tuple[Any, T]]":
        return Held(_offset(self.pieces, size, 0))

    def rdd(self) -> "RDD[T]":
        return session.context().parallelize(self.pieces, min(len(self.pieces), tasks.cores()) or 1)


class Spread(Pieces[T]):
    """Pieces in an RDD. Work on them is done by the executors, when an answer is asked for."""

    def __init__(self, rdd: "RDD[T]") -> None:
        self._rdd = rdd

    def flat_map(self, function: Callable[[T], Iterable[U]]) -> "Spread[U]":
        return Spread(self._rdd.flatMap(function))

    def fold_any(self, function: Callable[[T], U], merge: Callable[[U, U], U]) -> U | None:
        def either(left: U | None, right: U | None) -> U | None:
            return right if left is None else left if right is None else merge(left, right)

        with watched():
            return self._rdd.map(function).treeAggregate(None, either, either)

    def collect(self) -> list[T]:
        return tasks.gather(self._rdd)

    def keep(self) -> "Spread[T]":
        from pyspark import StorageLevel

        # Blocks of about a megabyte take twice the heap that Spark books for them, and overrun it.
        return Spread(self._rdd.persist(StorageLevel.DISK_ONLY))

    def release(self) -> None:
        self._rdd.unpersist()

    def with_offsets(self, size: Callable[[T], Any]) -> "Spread[tuple[Any, T]]":
        sums = tasks.gather(self._rdd.mapPartitions(lambda some: [sum(map(size, some))]))
        starts = list(itertools.accumulate(sums, initial=0))
        return Spread(
            self._rdd.mapPartitionsWithIndex(lambda i, some: _offset(some, size, starts[i]))
        )

    def rdd(self) -> "RDD[T]":
        return self._rdd


def _offset(pieces: Iterable[T], size: Callable[[T], Any], start: Any) -> Iterator[tuple[Any, T]]:
    for piece in pieces:
        yield start, piece
        start = start + size(piece)


def driver_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_threads(function: Callable[[T], U], items: Sequence[T]) -> list[U]:
    """`map` on every core of the driver, for work that releases the interpreter's lock."""
    if len(items) < 2:
        return [function(item) for item in items]
    with ThreadPoolExecutor(driver_cores()) as pool:
        caller = contextvars.copy_context()  # so that the threads report to the caller's clock
        return list(pool.map(lambda item: caller.copy().run(function, item), items))
