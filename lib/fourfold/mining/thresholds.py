"""Minimum supports: the one that was given, or the lowest that yields at most so many patterns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from operator import add

import numpy as np
from numpy.typing import NDArray

from fourfold.config import Settings
from fourfold.data.blocks import Block
from fourfold.data.dataset import EXPLANATORY, Dataset
from fourfold.data.patterns import Counted, Patterns
from fourfold.execution import in_threads
from fourfold.mining.counting import count_numbered
from fourfold.mining.counting_kernels import Columns
from fourfold.mining.tasks import Planner, Searches, SearchTask
from fourfold.mining.tree import Branch, PatternBatch, Scope, Share
from fourfold.options import support_rows

LEAST_AUTO_SUPPORT = 5

WIDE = 2000
"""A table is wide if its rows have more explanatory 1s than this, on average.

Each pair of a row's 1s is a possible pattern, so the work grows with the square of their number.
"""

_MARGIN = 1.3  # how far past an equal share a task looks, as the shares are never quite equal
_SAMPLE, _LEAST_SAMPLE = 16, 4000  # one part in so many of a task's tree, and its patterns
_MOST_SAMPLINGS = 2  # a sample of a sample; a smaller one is mostly the top of the tree
_KEPT_ITEMS = 2**25
_GROWTH = 16  # the most by which a pass aims to outgrow the one before


def least_support(settings: Settings, rows: int) -> int:
    """The support, in rows, below which no pattern is frequent."""
    if isinstance(settings.min_support, str):
        return LEAST_AUTO_SUPPORT
    return support_rows(settings.min_support, rows)


def narrowed(dataset: Dataset, scope: Scope) -> tuple[Scope, NDArray[np.int64]]:
    """The scope of a search under `auto`, and the lowest support that each response may get.

    In a wide table, that is the lowest at which the variables that are frequent with the response
    have at most WIDE 1s in its average row. The scope keeps those variables.
    """
    variables, floors = dataset.variables, np.full(scope.responses, LEAST_AUTO_SUPPORT)
    if variables.ones[variables.usable(EXPLANATORY)].sum() <= WIDE * dataset.rows:
        return scope, floors
    kept, size = np.arange(len(scope.variables)) < scope.responses, len(variables)

    def beside(response: int, block: Block) -> NDArray[np.int64]:
        return block.ones.counts(size, among=block.ones.bitsets([response])[0])

    for item, response in enumerate(scope.variables[: scope.responses]):
        supports = dataset.blocks.reduce(partial(beside, response), add)[scope.variables]
        distinct, counts = np.unique(supports[scope.responses :], return_counts=True)
        lowest = Histogram(0, distinct, 1.0 * distinct * counts).lowest_within(
            WIDE * supports[item]
        )
        floors[item] = max(floors[item], lowest)
        kept |= supports >= floors[item]
    return scope._replace(variables=scope.variables[kept]), floors


@dataclass(frozen=True)
class Histogram:
    """The number of patterns found at each support. It is complete from `floor` upwards."""

    floor: int
    supports: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    counts: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))
    long: tuple[Patterns, ...] = ()  # those of them whose cores may exceed a limit

    @classmethod
    def of(cls, found: PatternBatch, scope: Scope, is_checked: bool = False) -> "Histogram":
        """The histogram of a batch, which may have been checked against the limits on cores."""
        if scope.unclosed:
            return cls(0, found.support, found.frequent_sets)
        supports, counts = np.unique(found.support, return_counts=True)
        if is_checked or not (scope.max_explanatory or scope.max_responses):
            return cls(0, supports, counts.astype(np.float64))
        patterns = found.patterns
        is_long = patterns.explanatory.sizes > (scope.max_explanatory or np.inf)
        is_long |= (patterns.responses.sizes > (scope.max_responses or np.inf))[patterns.side]
        long = patterns.take(np.flatnonzero(is_long)).compacted()
        return cls(0, supports, counts.astype(np.float64), (long,))

    def merge(self, *others: "Histogram") -> "Histogram":
        """The histogram of disjoint sets of patterns."""
        each = [self, *others]
        supports, at = np.unique_inverse(np.concatenate([x.supports for x in each]))
        counts = np.bincount(at, np.concatenate([x.counts for x in each])).astype(float)
        long = tuple(patterns for x in each for patterns in x.long)
        return Histogram(max(x.floor for x in each), supports, counts, long)

    def from_support(self, support: float) -> float:
        """The number of patterns with at least this support."""
        return float(self.counts[self.supports >= support].sum())

    def lowest_within(self, most: float) -> int:
        """The lowest support that no more than `most` of the patterns seen reach."""
        too_many = np.cumsum(self.counts[::-1])[::-1] > most
        return int(self.supports[too_many].max(initial=0)) + 1


class Kept:
    """The patterns of each task's latest pass, which spare a lone search from being run again.

    Only for tasks that are threads, and that have all the rows.
    """

    def __init__(self) -> None:
        self._passes: dict[Share, list[tuple[Patterns, NDArray[np.int64]]]] = {}
        self._items: dict[Share, int] = {}

    def restart(self, share: Share) -> None:
        self._passes[share], self._items[share] = [], 0

    def add(self, share: Share, found: PatternBatch) -> None:
        self._items[share] += len(found.patterns.explanatory.items)
        if self._items[share] <= _KEPT_ITEMS // share.parts:
            self._passes[share].append((found.patterns.copy(), found.support.copy()))

    def take(self, support: int) -> list[Patterns] | None:
        """Give up those with at least this support, or None if there were too many to keep."""
        passes, self._passes = self._passes, {}
        if any(items > _KEPT_ITEMS // share.parts for share, items in self._items.items()):
            return None
        batches = [batch for share in sorted(passes) for batch in passes[share]]
        frequent = in_threads(lambda x: x[0].take(np.flatnonzero(x[1] >= support)), batches)
        return [patterns for patterns in frequent if len(patterns)]


def lowest_supports(
    planner: Planner,
    searches: Searches,
    most: int,
    dataset: Dataset,
    scope: Scope,
    settings: Settings,
    kept: Kept | None = None,
) -> list[int]:
    """For each search, the lowest support at which its branches have at most `most` patterns.

    No answer is below the lowest threshold of its branches. Only a histogram of supports is kept.
    Each task lowers its threshold until it has its share of `most`. If the merged histogram is then
    not complete down to the answer, the tasks go further.
    """
    answers = [min(branch.threshold for branch in branches) for branches in searches]
    waiting, effort = set(range(len(searches))), 1
    plan = planner(searches, 2 * most)
    while waiting:
        caps = effort * (_MARGIN * most / np.maximum(1, plan.sizes) + 100)
        wanted = {i: (answers[i], caps[i]) for i in waiting}
        by_search = {
            i: [Histogram.of(plan.found[i], scope)] if i in plan.found else [] for i in waiting
        }
        for i, seen in plan.tasks.flat_map(partial(_histograms, wanted, kept)).gather():
            by_search[i].append(seen)
        for i, parts in by_search.items():
            seen = Histogram(int(plan.floors[i])).merge(*parts)
            if seen.long:
                seen = seen.merge(_beyond_limits(seen.long, dataset, scope, settings))
            answers[i] = max(answers[i], seen.lowest_within(most))
            if answers[i] >= seen.floor:
                waiting.remove(i)
        effort *= 4
        if any(answers[i] < plan.floors[i] for i in waiting):
            plan = planner(searches, 2 * most * effort)
    return answers


def _beyond_limits(
    long: Sequence[Patterns], dataset: Dataset, scope: Scope, settings: Settings
) -> Histogram:
    """A count of −1 for each pattern with too large a core. Finding cores takes all the rows."""
    columns, patterns = Columns(scope.variables), Patterns.concatenate(long)
    counted = Counted.concatenate(
        count_numbered(dataset, columns, patterns, "rest", settings.broadcast_limit)
    )
    supports = counted.cells[
        ~counted.has_cores_within(scope.max_responses, scope.max_explanatory), 0
    ]
    return Histogram(0, supports, np.full(len(supports), -1.0))


def _histograms(
    wanted: dict[int, tuple[int, float]], kept: Kept | None, task: SearchTask
) -> list[tuple[int, Histogram]]:
    """A task's histogram for each wanted search, given its lowest support and its cap."""
    return [
        (i, _descend(task, task.branches[i], *wanted[i], kept))
        for i in task.branches
        if i in wanted
    ]


def _descend(
    task: SearchTask,
    branches: Sequence[Branch],
    least: int,
    cap: float,
    kept: Kept | None,
    depth: int = 0,
) -> Histogram:
    """Search at ever lower thresholds, until more than `cap` patterns are seen or none is lower.

    Starting from the lowest would be hopeless: depth-first, the rare patterns come first. Even a
    step too far can triple the work, so a large search stops first where a sample of it did.
    """
    least = likely = max(least, min(branch.threshold for branch in branches))
    if cap >= _SAMPLE * _LEAST_SAMPLE and depth < _MOST_SAMPLINGS:
        sample = task.with_share(Share(task.share.part, task.share.parts * _SAMPLE))
        likely = _descend(sample, branches, least, 1.2 * cap / _SAMPLE, None, depth + 1).floor - 1
    threshold = max(task.tree.support(branch.seed) for branch in branches) // 2
    while True:
        threshold = max(threshold, least)
        seen = _one_pass(task, branches, threshold, cap, kept)
        if seen.floor > threshold or threshold == least:
            return seen
        # The number of patterns is close to a power of the threshold, over a short range.
        now, above = seen.from_support(threshold) + 1, seen.from_support(1.2 * threshold) + 1
        power = max(1.0, math.log(now / above) / math.log(1.2))
        growth = min(1.1 * (cap + 1) / now, max(_GROWTH, cap / now / _GROWTH))
        lower = min(threshold - 1, int(threshold * max(growth ** (-1 / power), 0.4)))
        threshold = max(lower, likely) if likely < threshold else lower


def _one_pass(
    task: SearchTask, branches: Sequence[Branch], threshold: int, cap: float, kept: Kept | None
) -> Histogram:
    """Search from a threshold, and raise it whenever more than `cap` patterns reach it."""
    seen = Histogram(threshold)
    if kept:
        kept.restart(task.share)
    for branch in branches:
        start = branch._replace(threshold=max(branch.threshold, seen.floor))
        for found in task.tree.batches(start, task.share, size=int(cap) // 4 + 64):
            fitting = task.within_limit(found)
            if kept:
                kept.add(task.share, fitting)
            seen = seen.merge(Histogram.of(fitting, task.scope, task.has_all_rows))
            seen = replace(seen, floor=max(seen.floor, seen.lowest_within(cap)))
            task.tree.raise_threshold(max(branch.threshold, seen.floor))
    return seen
