"""The default miner: a parallel search that lists only the closed patterns."""

import copy
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from fourfold import progress
from fourfold.config import Settings
from fourfold.data.dataset import Dataset
from fourfold.data.patterns import Counted, Patterns
from fourfold.errors import InputError
from fourfold.execution import Partitions, engine, in_threads, memory_bytes
from fourfold.mining.counting import count_numbered
from fourfold.mining.counting_kernels import Columns, count_indexed
from fourfold.mining.indexing import index_blocks
from fourfold.mining.rows import blocks_on_driver, fits_broadcast
from fourfold.mining.tasks import Planner, SearchTask, planning
from fourfold.mining.thresholds import lowest_supports
from fourfold.mining.tree import Branch, Scope

_UNCHECKED_ITEMS = 2**26  # that a task may store before the number of patterns has been checked
_BYTES_PER_ITEM = 8  # on the driver, in the batches and in their concatenation


def grow(
    dataset: Dataset, scope: Scope, floors: NDArray[np.int64], settings: Settings
) -> tuple[Counted, NDArray[np.int64]]:
    """Every closed frequent pattern, counted, and the minimum support of each response item.

    That is its `floors` entry, or higher under `auto`.
    """
    with planning(dataset, scope, settings) as planner:
        lowest = partial(lowest_supports, planner, dataset=dataset, scope=scope, settings=settings)
        thresholds = floors
        if settings.auto_support:
            with progress.stage("support", "choosing each response's minimum support"):
                alone = [[Branch(seed, np.empty(0, int), x)] for seed, x in enumerate(floors)]
                thresholds = np.array(lowest(alone, settings.auto_patterns // len(alone)))
        # A pattern belongs to the first of its responses, which must have its lowest threshold.
        order = np.argsort(thresholds, kind="stable")
        branches = [Branch(seed, order[:i], thresholds[seed]) for i, seed in enumerate(order)]
        batches, planned = _mine(planner, branches, lowest, settings)
        with progress.stage("count", "counting the cells"):
            counted = _count(batches, planned, dataset, Columns(scope.variables), settings)
        batches.release()
    del batches  # on threads, this frees them before the concatenation copies the result
    return Counted.concatenate(counted, in_threads), thresholds


def _mine(
    planner: Planner, branches: Sequence[Branch], lowest: Callable, settings: Settings
) -> tuple[Partitions, list[Patterns]]:
    """The tasks' patterns, in cached batches, and the planner's. An InputError if too many.

    Checking their number first would double the time of every search. So it is checked only if a
    task finds more than its share of `max_patterns`, and the search is then run again.
    """
    room = memory_bytes() / _BYTES_PER_ITEM

    def attempt(most_patterns: float, most_items: float) -> tuple[Partitions, list] | None:
        plan = planner([branches], most_patterns)
        planned = [each.patterns for each in plan.found.values()]
        if plan.floors[0] > branches[0].threshold:
            return None
        share = (most_patterns - sum(map(len, planned))) / max(1, plan.sizes[0])
        found = plan.tasks.flat_map(lambda task: _batches(task, share, most_items)).cache()
        items = found.map(lambda x: np.inf if x is None else len(x.explanatory.items)).gather()
        if sum(items) <= room:
            return found, planned
        found.release()
        return None

    if found := attempt(settings.max_patterns, min(room / 2, _UNCHECKED_ITEMS)):
        return found
    with progress.stage("support", "checking the number of patterns"):
        [fitting] = lowest([branches], settings.max_patterns)
    if fitting > branches[0].threshold:
        higher = f"--min-support {fitting} or more"
        raise too_many(settings, "a lower --auto-patterns" if settings.auto_support else higher)
    if found := attempt(np.inf, room / 2):
        return found
    raise InputError(
        "The patterns have too many variables to fit the driver's memory. Give a higher "
        "--min-support, or leave out columns that repeat each other."
    )


def _batches(
    task: SearchTask, most_patterns: float, most_items: float
) -> Iterator[Patterns | None]:
    """A task's patterns. If they pass either limit, the last element is None."""
    patterns = items = 0
    for branch in task.branches[0]:
        for found in task.tree.batches(branch, task.share):
            batch = copy.deepcopy(found.patterns)
            patterns, items = patterns + len(batch), items + len(batch.explanatory.items)
            if patterns > most_patterns or items > most_items:
                yield None
                return
            yield batch


def _count(
    batches: Partitions[Patterns],
    planned: list[Patterns],
    dataset: Dataset,
    columns: Columns,
    settings: Settings,
) -> list[Counted]:
    """Count the batches where they were mined, if the rows can be sent there."""
    limit, pure = settings.broadcast_limit, settings.contrast == "pure"
    if not fits_broadcast(dataset, limit):
        patterns = Patterns.concatenate(planned + batches.gather())
        return count_numbered(dataset, columns, patterns, settings.contrast, limit)
    blocks = index_blocks(blocks_on_driver(dataset, columns.variables), columns.variables, pure)
    with engine().broadcast(blocks) as sent:
        return batches.map(
            lambda x: columns.counted(x, count_indexed(sent.value, x, pure))
        ).gather()


def too_many(settings: Settings, remedy: str) -> InputError:
    """The error for a search with more than `max_patterns` patterns."""
    # Approximate patterns are unions of all the closed ones, so no limit shortens that search.
    shorter = "" if settings.approximate else ", or shorten the patterns with --max-explanatory"
    return InputError(
        f"The search would give more than {settings.max_patterns:,} patterns (--max-patterns). "
        f"Give {remedy}{shorter}."
    )
