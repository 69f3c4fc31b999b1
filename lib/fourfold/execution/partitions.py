"""The execution interface: an engine, and the partitioned collections that it works on.

An engine provides the abstract methods and nothing else. None of them exposes an RDD, so any system
that can map over partitions and shuffle by key can stand behind them.
"""

import functools
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, Generic, Protocol, TypeVar, cast

T = TypeVar("T")
U = TypeVar("U")
T_co = TypeVar("T_co", covariant=True)

Key = tuple[int, ...]
"""The key of a shuffle: the partition that a value goes to, and then its position there."""


class Broadcast(Protocol[T_co]):
    """A value that was sent to every task."""

    @property
    def value(self) -> T_co: ...


class Engine(ABC):
    """Runs tasks."""

    @property
    @abstractmethod
    def cores(self) -> int:
        """How many tasks run at once."""

    @abstractmethod
    def distribute(self, items: Sequence[T]) -> "Partitions[T]":
        """A partition, and so a task, for each item."""

    @abstractmethod
    def adopt(self, partitions: "Partitions[T]") -> "Partitions[T]":
        """The same elements where this engine's tasks reach them, moved only if need be."""

    @abstractmethod
    def broadcast(self, value: T) -> AbstractContextManager[Broadcast[T]]:
        """Send a value to every task, and free it afterwards."""

    def run(self, function: Callable[[T], U], items: Sequence[T]) -> list[U]:
        """Call `function` on each item in a task of its own."""
        return self.distribute(items).map(function).gather()


class Partitions(ABC, Generic[T]):
    """An ordered collection in partitions, such as the batches of a table.

    It is lazy: work is done when an answer is asked for, and done again for the next unless the
    collection is cached.
    """

    is_on_driver: bool
    """Whether the elements lie in this process, so that gathering them copies nothing."""

    @property
    @abstractmethod
    def count(self) -> int:
        """The number of partitions."""

    @abstractmethod
    def map_partitions(
        self, function: Callable[[int, Iterator[T]], Iterable[U]]
    ) -> "Partitions[U]":
        """Apply `function` to each partition's number and elements."""

    @abstractmethod
    def regroup(
        self: "Partitions[tuple[Key, U]]", count: int, *others: "Partitions[tuple[Key, U]]"
    ) -> "Partitions[list[U]]":
        """Shuffle (key, value) pairs into `count` partitions: a list for each key, in key order.

        The values of one key come in no particular order.
        """

    @abstractmethod
    def stream(self) -> Iterator[T]:
        """The elements in order, brought to the driver as they are asked for."""

    @abstractmethod
    def cache(self) -> "Partitions[T]":
        """The same elements, computed once. They are kept until the run ends, or `release`."""

    @abstractmethod
    def release(self) -> None:
        """Free the executors' copy. The elements are computed again if they are needed."""

    def gather(self) -> list[T]:
        """Bring all the elements to the driver."""
        return list(self.stream())

    def flat_map(self, function: Callable[[T], Iterable[U]]) -> "Partitions[U]":
        return self.map_partitions(lambda _, some: (y for x in some for y in function(x)))

    def map(self, function: Callable[[T], U]) -> "Partitions[U]":
        return self.map_partitions(lambda _, some: map(function, some))

    def reduce_or_none(self, function: Callable[[T], U], merge: Callable[[U, U], U]) -> U | None:
        """Apply `function` to each element and merge the answers, in any order."""
        parts = self.map_partitions(lambda _, some: merged(map(function, some), merge))
        return next(iter(merged(parts.stream(), merge)), None)

    def reduce(self, function: Callable[[T], U], merge: Callable[[U, U], U]) -> U:
        """`reduce_or_none`, where there is known to be an element."""
        return cast(U, self.reduce_or_none(function, merge))

    def with_offsets(self, size: Callable[[T], Any]) -> "Partitions[tuple[Any, T]]":
        """Each element after the sum of the sizes, numbers or arrays, of all those before it."""
        sums = self.map_partitions(lambda _, some: [sum(map(size, some))]).gather()
        starts = list(itertools.accumulate(sums, initial=0))

        def offset(partition: int, elements: Iterator[T]) -> Iterator[tuple[Any, T]]:
            start = starts[partition]
            for element in elements:
                yield start, element
                start = start + size(element)

        return self.map_partitions(offset)


def merged(values: Iterable[U], merge: Callable[[U, U], U]) -> list[U]:
    """The values merged into one, or nothing if there are none."""
    rest = iter(values)
    return [functools.reduce(merge, rest, first) for first in itertools.islice(rest, 1)]


def grouped(ordered: Iterable[tuple[Key, U]]) -> Iterator[list[U]]:
    """The values of each key, from pairs that are sorted by key."""
    return ([v for _, v in pairs] for _, pairs in itertools.groupby(ordered, lambda pair: pair[0]))


def in_parts(elements: list[T], most: int) -> list[list[T]]:
    """Up to `most` runs of about equal length, and at least one."""
    count = min(len(elements), most) or 1
    ends = [len(elements) * i // count for i in range(count + 1)]
    return [elements[start:stop] for start, stop in itertools.pairwise(ends)]
