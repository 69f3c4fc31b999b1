"""The engine for one machine: a thread for each core. Kernels and Arrow release the GIL."""

import contextvars
import ctypes
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from itertools import chain, islice
from operator import itemgetter, length_hint
from pathlib import Path
from queue import SimpleQueue
from types import SimpleNamespace
from typing import TypeVar

import psutil

from fourfold import progress
from fourfold.execution.partitions import Broadcast, Engine, Key, Partitions, grouped, in_parts

T = TypeVar("T")
U = TypeVar("U")

_PARTITIONS_PER_CORE = 4
_AHEAD_PER_CORE = 2  # partitions that `stream` computes before they are asked for
_MOST_PER_READER = 8  # threads that one reader can keep busy
_GRACE = 1.0  # seconds for which threads are awaited, once their answers are not wanted


class Threads(Engine):
    """Tasks share the memory of this process, so nothing is copied."""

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
        for pair in chain.from_iterable(each.gather() for each in (self, *others)):
            received[pair[0][0]].append(pair)
        return LocalPartitions.of(list(grouped(sorted(x, key=itemgetter(0)))) for x in received)

    def stream(self) -> Iterator[T]:
        ahead = _AHEAD_PER_CORE * driver_cores()
        return chain.from_iterable(_in_order(_listed, self._sources, ahead))

    def gather(self) -> list[T]:
        return list(chain.from_iterable(self._computed()))

    def cache(self) -> Partitions[T]:
        return LocalPartitions.of(self._computed())

    def release(self) -> None:
        """Python frees the elements with their last reference."""

    def _computed(self) -> list[list[T]]:
        return list(_in_order(_listed, self._sources, self.count))


def on_driver(elements: Iterable[T]) -> Partitions[T]:
    """Elements in the driver's memory, in a few partitions for each of its cores."""
    return LocalPartitions.of(in_parts(list(elements), _PARTITIONS_PER_CORE * driver_cores()))


def driver_cores() -> int:
    """The number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def memory_bytes() -> int:
    """The memory of the machine or container."""
    memory = psutil.virtual_memory().total
    with suppress(OSError, ValueError):
        memory = min(memory, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return memory


def in_threads(function: Callable[[T], U], items: Sequence[T], when: bool = True) -> list[U]:
    """`map` for work that releases the GIL: on every core of the driver, `when` that is wanted."""
    if not when or len(items) < 2:
        return [function(item) for item in items]
    return list(_in_order(function, items, len(items)))


def pipelined(function: Callable[[T], U], items: Iterable[T]) -> Iterator[U]:
    """`map` on threads that work while the next items are read, and that hold only a few."""
    return _in_order(function, items, min(driver_cores(), _MOST_PER_READER) + 1)


def _listed(source: Callable[[], Iterable[T]]) -> list[T]:
    return list(source())


def _in_order(function: Callable[[T], U], items: Iterable[T], ahead: int) -> Iterator[U]:
    """Yield `function` of each item, computed by threads at most `ahead` items in advance.

    ThreadPoolExecutor will not do: Python waits for its threads at exit, and so would Ctrl-C.
    """
    queue: SimpleQueue[tuple[Future[U], T] | None] = SimpleQueue()
    caller = contextvars.copy_context()  # so that tasks see the caller's engine and clock

    def work() -> None:
        for future, item in iter(queue.get, None):
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(caller.copy().run(function, item))
                    finished.advance()
                except BaseException as error:
                    future.set_exception(error)

    def submit(item: T) -> Future[U]:
        future: Future[U] = Future()
        queue.put((future, item))
        return future

    submitted, pending = map(submit, items), deque[Future[U]]()
    count = min(length_hint(items, ahead), ahead, driver_cores())
    threads = [threading.Thread(target=work, daemon=True) for _ in range(count)]
    with progress.counting(length_hint(items), progress.TASKS) as finished, _running(threads):
        finished.at_once = count
        try:
            pending.extend(islice(submitted, ahead))
            while pending:
                while not wait([pending[0]], 0.1).done:  # a waiting thread cannot be interrupted
                    pass
                yield pending.popleft().result()
                pending.extend(islice(submitted, 1))
        finally:
            for future in pending:
                future.cancel()
            for _ in threads:
                queue.put(None)


@contextmanager
def _running(threads: list[threading.Thread]) -> Iterator[None]:
    """Start the threads. Wait for them after an error, and stop them after an interrupt."""
    try:
        try:
            for thread in threads:
                thread.start()
            yield
        except Exception:
            for thread in filter(threading.Thread.is_alive, threads):
                thread.join()
            raise
        except GeneratorExit:  # the caller stopped reading, and Python must not exit under them
            for thread in set(threads) - {threading.current_thread()}:
                thread.join(_GRACE)
            raise
    except (KeyboardInterrupt, SystemExit):
        alive = [thread for thread in threads if thread.is_alive()]
        for thread in alive:  # it is raised there as soon as the current kernel returns
            ident = ctypes.c_ulong(thread.ident or 0)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ident, ctypes.py_object(SystemExit))
        for thread in alive:
            thread.join(_GRACE / len(alive))
        raise
