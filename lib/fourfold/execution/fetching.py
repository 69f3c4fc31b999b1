"""Bringing partitions to the driver, in jobs that are each small enough for its JVM.

Elements travel whole, so a partition that is computed again after an executor's loss still fits
the part of it that has already arrived.
"""

import pickle
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from fourfold.execution import scratch
from fourfold.execution.choice import at_end_of_run
from fourfold.execution.watching import watched
from fourfold.execution.workers import prepare_for_next_task

if TYPE_CHECKING:
    from pyspark import RDD

T = TypeVar("T")

_PORTION = 1 << 30  # bytes; a JVM array stops at 2 GB
_LEAST_TASKS = 4  # in a full portion: a JVM holds several copies of a task's result at once


class Waiting(NamedTuple):
    """An element that stayed on its executor."""

    partition: int
    place: int
    size: int


FirstShare = tuple[list[bytes], list[Waiting]]
"""What the first job brings of a partition: some pickles, and word of the others."""


def portion_of(setting: Callable[[str, str], Any]) -> int:
    """The bytes that one job may bring: a fifth of the heap, and half the limit on results."""
    heap = bytes_of(setting("spark.driver.memory", "1g"), default_unit="m")
    limit = bytes_of(setting("spark.driver.maxResultSize", "1g"), default_unit="b")
    return min(_PORTION, heap // 5, limit // 2 or _PORTION)


def share_of(portion: int, partitions: int) -> int:
    """The bytes that the first job may bring from each partition."""
    return portion // max(_LEAST_TASKS, partitions)


def bytes_of(size: str, default_unit: str) -> int:
    """A size as Spark's settings give it, such as `512m` or `2GB`."""
    number, unit = re.findall(r"(\d+)([a-z]?)", size.lower())[0]
    return int(number) << 10 * "bkmgtp".index(unit or default_unit)


def fetch(rdd: "RDD[T]", portion: int) -> Iterator[T]:
    """The elements in order. One job computes them all, and brings each partition's first share.

    The executors keep the rest on their disks, for later jobs to bring.
    """
    from pyspark import StorageLevel, cloudpickle

    share = share_of(portion, rdd.getNumPartitions())
    pickles = rdd.map(cloudpickle.dumps).persist(StorageLevel.DISK_ONLY)
    at_end_of_run(pickles.unpersist)  # in case the caller stops reading
    try:
        with watched():
            firsts = pickles.mapPartitionsWithIndex(
                lambda partition, some: [_first_share(partition, some, share)]
            ).collect()
        yield from in_order(firsts, partial(_bring, pickles), portion)
    finally:
        pickles.unpersist()


def fetch_from_disk(rdd: "RDD[T]") -> Iterator[T]:
    """`fetch` in local mode. Tasks write to the driver's disk, so no element enters the JVM."""
    folder = tempfile.mkdtemp(dir=scratch.folder())
    try:
        with watched():
            written = rdd.mapPartitions(lambda some: [_write(folder, some)]).collect()
        for path, count in written:
            with path.open("rb") as file:
                yield from (pickle.load(file) for _ in range(count))
            path.unlink()
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def in_order(
    firsts: list[FirstShare], bring: Callable[[list[Waiting]], list[bytes]], portion: int
) -> Iterator[Any]:
    """All the elements. Those that had to wait are brought a portion at a time."""

    def whole(group: list[Waiting]) -> list[bytes]:
        if len(found := bring(group)) != len(group):
            raise RuntimeError("An executor was lost, and its task gave another result next time.")
        return found

    groups = _groups([each for _, rest in firsts for each in rest], portion)
    later = chain.from_iterable(map(whole, groups))
    firsts.reverse()
    while firsts:
        first, rest = firsts.pop()
        yield from map(pickle.loads, chain(first, islice(later, len(rest))))


def _write(folder: str, elements: Iterable[Any]) -> tuple[Path, int]:
    """Pickle the elements into a new file, and return it with their number."""
    from pyspark import cloudpickle

    prepare_for_next_task()
    with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
        return Path(file.name), len([cloudpickle.dump(each, file) for each in elements])


def _first_share(partition: int, pickles: Iterable[bytes], share: int) -> FirstShare:
    prepare_for_next_task()
    first, rest, total = [], [], 0
    for place, pickled in enumerate(pickles):
        total += len(pickled)
        if total <= share:
            first.append(pickled)
        else:
            rest.append(Waiting(partition, place, len(pickled)))
    return first, rest


def _groups(waiting: list[Waiting], portion: int) -> list[list[Waiting]]:
    """Runs of elements that each fit one job, with no more from a partition than fits one task."""
    groups: list[list[Waiting]] = []
    room = 0
    taken: Counter[int] = Counter()
    for each in waiting:
        if each.size > min(room, portion // _LEAST_TASKS - taken[each.partition]):
            groups.append([])
            room, taken = portion, Counter()
        groups[-1].append(each)
        room -= each.size
        taken[each.partition] += each.size
    return groups


def _bring(pickles: "RDD[bytes]", group: list[Waiting]) -> list[bytes]:
    wanted = {(each.partition, each.place) for each in group}
    picked = pickles.mapPartitionsWithIndex(
        lambda partition, some: (x for place, x in enumerate(some) if (partition, place) in wanted)
    )
    with watched():
        return pickles.context.runJob(picked, lambda some: some, sorted({p for p, _ in wanted}))
