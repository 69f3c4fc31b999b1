"""The engine for one machine: a thread for each core. Kernels and Arrow release the GIL."""

import contextvars
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from itertools import chain, pairwise
from operator import itemgetter
from pathlib import Path
from types import SimpleNamespace
from typing import TypeVar

import psutil

from fourfold.execution.partitions import Broadcast, Engine, Key, Partitions, grouped

T = TypeVar("T")
U = TypeVar("U")

_PARTITIONS_PER_CORE = 4


class Threads(Engine):
    @property
    def cores(self) -> int:
        return driver_cores()

    def distribute(self, items: Sequence[T]) -> Partitions[T]:
        return LocalPartitions.of([[item] for item in items])

    def adopt(self, partitions: Partitions[T]) -> Partitions[T]:
        return partitions

    def broadcast(self, value: T) -> AbstractContextManager[Broadcast[T]]:
        return nullcontext(SimpleNamespace(value=value))


class LocalPartitions(Partitions[T]):
    """Partitions in this process. Each is a function that computes its elements."""

    is_on_driver = True

    def __init__(self, sources: Iterable[Callable[[], Iterable[T]]]) -> None:
        self._sources = list(sources)

    @classmethod
    def of(cls, lists: Iterable[list[T]]) -> "LocalPartitions[T]":
        return cls(each.__iter__ for each in lists)

    @property
    def count(self) -> int:
        return len(self._sources)

    def map_partitions(self, function: Callable[[int, Iterator[T]], Iterable[U]]) -> Partitions[U]:
        def compute(partition: int, source: Callable[[], Iterable[T]]) -> Iterable[U]:
            return function(partition, iter(source()))

        return LocalPartitions(partial(compute, *each) for each in enumerate(self._sources))

    def regroup(
        self: Partitions[tuple[Key, U]], count: int, *others: Partitions[tuple[Key, U]]
    ) -> Partitions[list[U]]:
        for other in others:
            if not other.is_on_driver:
                return other.regroup(count, self, *(each for each in others if each is not other))
        received: list[list[tuple[Key, U]]] = [[] for _ in range(count)]
        for pair in chain.from_iterable(each.stream() for each in (self, *others)):
            received[pair[0][0]].append(pair)
        return LocalPartitions.of(list(grouped(sorted(x, key=itemgetter(0)))) for x in received)

    def stream(self) -> Iterator[T]:
        return chain.from_iterable(self._computed())

    def cache(self) -> Partitions[T]:
        return LocalPartitions.of(self._computed())

    def release(self) -> None:
        """Python frees the elements with their last reference."""

    def _computed(self) -> list[list[T]]:
        return in_threads(lambda source: list(source()), self._sources)


def on_driver(elements: Iterable[T]) -> Partitions[T]:
    """Elements in the driver's memory, in a few partitions for each of its cores."""
    listed = list(elements)
    count = min(len(listed), _PARTITIONS_PER_CORE * driver_cores()) or 1
    ends = [len(listed) * i // count for i in range(count + 1)]
    return LocalPartitions.of(listed[start:stop] for start, stop in pairwise(ends))


def driver_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def memory_bytes() -> int:
    """The memory of the machine or container."""
    memory = psutil.virtual_memory().total
    with suppress(OSError, ValueError):
        memory = min(memory, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return memory


def in_threads(function: Callable[[T], U], items: Sequence[T]) -> list[U]:
    """`map` on every core of the driver, for work that releases the GIL."""
    if len(items) < 2:
        return [function(item) for item in items]
    with ThreadPoolExecutor(driver_cores()) as pool:
        caller = contextvars.copy_context()  # so that the threads report to the caller's clock
        return list(pool.map(lambda item: caller.copy().run(function, item), items))
