"""Collecting an RDD in several jobs, each small enough for the driver's JVM.

Elements travel whole, so a partition that is computed again after an executor's loss still fits
the part of it that has already arrived.
"""

import pickle
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from fourfold.execution.choice import at_end_of_run
from fourfold.execution.watching import watched
from fourfold.execution.workers import prepare_for_next_task

if TYPE_CHECKING:
    from pyspark import RDD, SparkContext

T = TypeVar("T")

_PORTION = 1 << 30  # bytes; a JVM array stops at 2 GB
_LEAST_TASKS = 4  # in a full portion: a JVM holds several copies of a task's result at once


class _Waiting(NamedTuple):
    """An element that stayed on its executor."""

    partition: int
    place: int
    size: int


def portion_of(context: "SparkContext") -> int:
    """The bytes that one job may bring: a fifth of the heap, and half the limit on results."""
    conf = context.getConf()
    heap = _bytes_of(conf.get("spark.driver.memory", "1g"), default_unit="m")
    limit = _bytes_of(conf.get("spark.driver.maxResultSize", "1g"), default_unit="b")
    return min(_PORTION, heap // 5, limit // 2 or _PORTION)


def _bytes_of(size: str, default_unit: str) -> int:
    """A size as Spark's settings give it, such as `512m` or `2GB`."""
    number, unit = re.findall(r"(\d+)([a-z]?)", size.lower())[0]
    return int(number) << 10 * "bkmgtp".index(unit or default_unit)


def fetch(rdd: "RDD[T]", portion: int) -> Iterator[T]:
    """The elements in order. One job computes them all, and brings each partition's first share.

    The executors keep the rest on their disks, for later jobs to bring.
    """
    from pyspark import StorageLevel, cloudpickle

    share = portion // max(_LEAST_TASKS, rdd.getNumPartitions())
    pickles = rdd.map(cloudpickle.dumps).persist(StorageLevel.DISK_ONLY)
    at_end_of_run(pickles.unpersist)  # in case the caller stops reading
    try:
        with watched():
            firsts = pickles.mapPartitionsWithIndex(
                lambda partition, some: [_first_share(partition, some, share)]
            ).collect()
        groups = _groups([each for _, rest in firsts for each in rest], portion)
        later = chain.from_iterable(_bring(pickles, group) for group in groups)
        firsts.reverse()
        while firsts:
            first, rest = firsts.pop()
            yield from map(pickle.loads, chain(first, islice(later, len(rest))))
    finally:
        pickles.unpersist()


def _first_share(
    partition: int, pickles: Iterable[bytes], share: int
) -> tuple[list[bytes], list[_Waiting]]:
    prepare_for_next_task()
    first, rest, total = [], [], 0
    for place, pickled in enumerate(pickles):
        total += len(pickled)
        if total <= share:
            first.append(pickled)
        else:
            rest.append(_Waiting(partition, place, len(pickled)))
    return first, rest


def _groups(waiting: list[_Waiting], portion: int) -> list[list[_Waiting]]:
    """Runs of elements that each fit one job, with no more from a partition than fits one task."""
    groups: list[list[_Waiting]] = []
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


def _bring(pickles: "RDD[bytes]", group: list[_Waiting]) -> list[bytes]:
    wanted = {(each.partition, each.place) for each in group}
    picked = pickles.mapPartitionsWithIndex(
        lambda partition, some: (x for place, x in enumerate(some) if (partition, place) in wanted)
    )
    with watched():
        found = pickles.context.runJob(picked, lambda some: some, sorted({p for p, _ in wanted}))
    if len(found) != len(group):
        raise RuntimeError("An executor was lost, and its task gave another result when repeated.")
    return found
