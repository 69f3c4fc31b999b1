"""Minimum supports: the one that was given, or the lowest that yields at most so many patterns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from fourfold.config import Settings
from fourfold.execution import Partitions
from fourfold.mining.tasks import SearchTask
from fourfold.mining.tree import Branch
from fourfold.options import support_rows

LEAST_AUTO_SUPPORT = 5

_MARGIN = 1.3  # how far past an equal share a task looks, as the shares are never quite equal
_GROWTH = 16  # the most by which a pass aims to outgrow the one before


def least_support(settings: Settings, rows: int) -> int:
    """The support, in rows, below which no pattern is frequent."""
    if isinstance(settings.min_support, str):
        return LEAST_AUTO_SUPPORT
    return support_rows(settings.min_support, rows)


@dataclass(frozen=True)
class Histogram:
    """The number of patterns found at each support. It is complete from `floor` upwards."""

    floor: int
    supports: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    counts: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))

    def merge(self, other: "Histogram") -> "Histogram":
        """The histogram of two disjoint sets of patterns."""
        supports, at = np.unique(
            np.concatenate([self.supports, other.supports]), return_inverse=True
        )
        counts = np.bincount(at, np.concatenate([self.counts, other.counts])).astype(float)
        return Histogram(max(self.floor, other.floor), supports, counts)

    def from_support(self, support: float) -> float:
        """The number of patterns with at least this support."""
        return float(self.counts[self.supports >= support].sum())

    def lowest_within(self, most: float) -> int:
        """The lowest support that no more than `most` of the patterns seen reach."""
        too_many = np.cumsum(self.counts[::-1])[::-1] > most
        return int(self.supports[too_many].max(initial=0)) + 1


def lowest_supports(
    tasks: Partitions[SearchTask], searches: Sequence[Sequence[Branch]], most: int
) -> list[int]:
    """For each search, the lowest support at which its branches have at most `most` patterns.

    No answer is below the lowest threshold of its branches. Only a histogram of supports is kept.
    Each task lowers its threshold until it has its share of `most`. If the merged histogram is then
    not complete down to the answer, the tasks go further.
    """
    answers: dict[int, int] = {}
    cap = _MARGIN * most / tasks.count + 100
    while waiting := [i for i in range(len(searches)) if i not in answers]:
        by_task = _histograms(tasks, [searches[i] for i in waiting], min(cap, most))
        for place, i in enumerate(waiting):
            least = Histogram(min(branch.threshold for branch in searches[i]))
            seen = reduce(Histogram.merge, [each[place] for each in by_task], least)
            if (answer := max(least.floor, seen.lowest_within(most))) >= seen.floor:
                answers[i] = answer
        cap *= 4
    return [answers[i] for i in range(len(searches))]


def _histograms(
    tasks: Partitions[SearchTask], searches: Sequence[Sequence[Branch]], cap: float
) -> list[list[Histogram]]:
    """For each task and each search, the histogram of about `cap` most frequent patterns."""
    return tasks.map(lambda task: [_descend(task, each, cap) for each in searches]).gather()


def _descend(task: SearchTask, branches: Sequence[Branch], cap: float) -> Histogram:
    """Search at ever lower thresholds, until more than `cap` patterns are seen or none is lower.

    Starting from the lowest would be hopeless: depth-first, the rare patterns come first.
    """
    least = min(branch.threshold for branch in branches)
    threshold = max(task.search.support(branch.seed) for branch in branches) // 2
    while True:
        threshold = max(threshold, least)
        seen = _one_pass(task, branches, threshold, cap)
        if seen.floor > threshold or threshold == least:
            return seen
        # The number of patterns is close to a power of the threshold, over a short range.
        now, above = seen.from_support(threshold) + 1, seen.from_support(1.2 * threshold) + 1
        power = max(1.0, math.log(now / above) / math.log(1.2))
        growth = min(1.1 * (cap + 1) / now, max(_GROWTH, cap / now / _GROWTH))
        threshold = min(threshold - 1, int(threshold * max(growth ** (-1 / power), 0.4)))


def _one_pass(
    task: SearchTask, branches: Sequence[Branch], threshold: int, cap: float
) -> Histogram:
    """Search from a threshold, and raise it whenever more than `cap` patterns reach it."""
    seen = Histogram(threshold)
    for branch in branches:
        start = branch._replace(threshold=max(branch.threshold, seen.floor))
        for found in task.search.batches(start, task.share, size=int(cap) // 4 + 64):
            if task.scope.unclosed:
                batch = Histogram(0, found.support, found.frequent_sets)
            else:
                supports, counts = np.unique(task.within_limit(found).support, return_counts=True)
                batch = Histogram(0, supports, counts.astype(np.float64))
            seen = seen.merge(batch)
            seen = Histogram(max(seen.floor, seen.lowest_within(cap)), seen.supports, seen.counts)
            task.search.raise_threshold(max(branch.threshold, seen.floor))
    return seen
