"""The mining stage: all the closed frequent patterns of a table, with their 2×2 tables."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fourfold import progress
from fourfold.config import Settings
from fourfold.data.blocks import Block
from fourfold.data.dataset import Dataset
from fourfold.data.patterns import Counted, Patterns
from fourfold.errors import InputError
from fourfold.execution import Broadcast, Partitions, engine, memory_bytes
from fourfold.execution.threads import on_driver
from fourfold.mining.counting import count_numbered
from fourfold.mining.counting_kernels import Columns, count_indexed
from fourfold.mining.fpgrowth import fpgrowth
from fourfold.mining.indexing import IndexedBlock, index_blocks
from fourfold.mining.projection import count_projected, is_quicker
from fourfold.mining.rows import are_shared, fits_broadcast
from fourfold.mining.tasks import Planner, SearchTask, planning, scope_of
from fourfold.mining.thresholds import Kept, least_support, lowest_supports, narrowed
from fourfold.mining.tree import Branch, Scope

# What any task may store before the number of patterns has been checked: at least, and at most.
_UNCHECKED_PATTERNS, _UNCHECKED_ITEMS = 2**17, 2**26
_BYTES_PER_ITEM = 8  # on the driver, in the batches and in their concatenation
_WIDE_NOTE = (
    "The table is wide, so auto support was raised: patterns were mined among the {:,} variables "
    "that most often occur with a response. --min-support sets another threshold."
)


@dataclass(frozen=True)
class SearchResult:
    """The patterns that were found, and the thresholds that were used."""

    counted: Counted
    min_support: NDArray[np.int64]  # of each variable; 0 unless it is a response that was searched
    notes: tuple[str, ...]


def search(dataset: Dataset, settings: Settings) -> SearchResult:
    """Mine and count. `settings.contrast` must be resolved to `pure` or `rest`."""
    least = least_support(settings, dataset.rows)
    with progress.stage("mine", "mining patterns"):
        scope = scope_of(dataset, least, settings)
        floors = np.full(scope.responses, least)
        if settings.auto_support:
            scope, floors = narrowed(dataset, scope)
        if is_wide := bool(any(floors > least)):  # its commonest patterns are long, and say little
            settings = replace(settings, auto_patterns=-(-settings.auto_patterns // 10))
        counted, thresholds = Counted.concatenate([]), floors
        if 0 < scope.responses < len(scope.variables):
            alone = settings.correction == "permutation" or dataset.design.has_model
            miner = _each_alone if alone else _miner(settings)
            counted, thresholds = miner(dataset, scope, floors, settings)
    # The miners prune by a lower bound on the sizes of cores.
    fits = counted.has_cores_within(settings.max_responses, settings.max_explanatory)
    min_support = np.zeros(len(dataset.variables), np.int64)
    min_support[scope.variables[: scope.responses]] = thresholds
    notes = (_WIDE_NOTE.format(len(scope.variables) - scope.responses),) if is_wide else ()
    return SearchResult(
        counted if fits.all() else counted.take(np.flatnonzero(fits)), min_support, notes
    )


def _miner(settings: Settings) -> Callable[..., tuple[Counted, NDArray[np.int64]]]:
    return fpgrowth if settings.miner == "fpgrowth" else grow


def _each_alone(
    dataset: Dataset, scope: Scope, floors: NDArray[np.int64], settings: Settings
) -> tuple[Counted, NDArray[np.int64]]:
    """Mine each response without the others, as a permutation test does."""
    parts, thresholds = [], []
    for item, response in enumerate(scope.variables[: scope.responses]):
        alone, floor = scope.alone(response), floors[item : item + 1]
        counted, threshold = _miner(settings)(dataset, alone, floor, settings)
        counted = counted.take(np.flatnonzero(counted.has_cores_within(1, scope.max_explanatory)))
        parts.append(counted)
        thresholds.append(threshold)
        if sum(map(len, parts)) > settings.max_patterns:
            raise _too_many(settings, "a higher --min-support")
    return Counted.concatenate(parts), np.concatenate(thresholds)


class _Mined(NamedTuple):
    """Patterns that have yet to be counted."""

    batches: Partitions  # those of the tasks, cached where they were found
    planned: Sequence[Patterns] = ()  # those that were found in planning the tasks
    rows: Broadcast[list[Block]] | None = None  # as in the plan


def grow(
    dataset: Dataset, scope: Scope, floors: NDArray[np.int64], settings: Settings
) -> tuple[Counted, NDArray[np.int64]]:
    """The default miner: every closed frequent pattern, counted, and each response's support.

    That is its `floors` entry, or higher under `auto`.
    """
    with planning(dataset, scope, settings) as planner:
        lowest = partial(lowest_supports, planner, dataset=dataset, scope=scope, settings=settings)
        thresholds, seen = floors, None
        if settings.auto_support:
            is_lone = len(floors) == 1 and settings.auto_patterns <= settings.max_patterns
            is_here = are_shared() and fits_broadcast(dataset, settings.broadcast_limit)
            kept = Kept() if is_lone and is_here else None
            with progress.stage("support", "choosing each response's minimum support"):
                alone = [[Branch(seed, np.empty(0, int), x)] for seed, x in enumerate(floors)]
                share = settings.auto_patterns // len(alone)
                thresholds = np.array(lowest(alone, share, kept=kept))
            seen = kept.take(thresholds[0]) if kept else None
        # A pattern belongs to the first of its responses, which must have its lowest threshold.
        order = np.argsort(thresholds, kind="stable")
        branches = [Branch(seed, order[:i], thresholds[seed]) for i, seed in enumerate(order)]
        mined = (
            _mine(planner, branches, lowest, settings) if seen is None else _Mined(on_driver(seen))
        )
        with progress.stage("count", "counting the cells"):
            counted = _count(mined, dataset, scope, settings)
        mined.batches.release()
    del mined, seen  # on threads, this frees them before the concatenation copies the result
    return Counted.concatenate(counted), thresholds


def _mine(
    planner: Planner, branches: Sequence[Branch], lowest: Callable, settings: Settings
) -> _Mined:
    """The patterns of some branches, or an InputError if they are too many.

    Checking their number first would double the time of every search. So it is checked only if a
    task finds more than its share of `max_patterns`, and the search is then run again.
    """
    room = memory_bytes() / _BYTES_PER_ITEM

    def attempt(most_patterns: float, most_items: float) -> _Mined | None:
        plan = planner([branches], most_patterns)
        planned = [each.patterns for each in plan.found.values()]
        if plan.floors[0] > branches[0].threshold:
            return None
        left = most_patterns - sum(map(len, planned))
        share = max(left / max(1, plan.sizes[0]), min(left, _UNCHECKED_PATTERNS))
        found = plan.tasks.flat_map(lambda task: _batches(task, share, most_items)).cache()
        sizes = found.map(
            lambda x: (np.inf,) * 2 if x is None else (len(x), x.explanatory.items.size)
        )
        if all(np.sum([(0, 0), *sizes.gather()], axis=0) <= (left, room)):
            return _Mined(found, planned, plan.rows)
        found.release()
        return None

    if found := attempt(settings.max_patterns, min(room / 2, _UNCHECKED_ITEMS)):
        return found
    with progress.stage("support", "checking the number of patterns"):
        [fitting] = lowest([branches], settings.max_patterns)
    if fitting > branches[0].threshold:
        higher = f"--min-support {fitting} or more"
        raise _too_many(settings, "a lower --auto-patterns" if settings.auto_support else higher)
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
            batch = task.within_limit(found).patterns.copy()
            patterns, items = patterns + len(batch), items + len(batch.explanatory.items)
            if patterns > most_patterns or items > most_items:
                yield None
                return
            yield batch


def _count(mined: _Mined, dataset: Dataset, scope: Scope, settings: Settings) -> list[Counted]:
    """Count the batches where they were mined, if all the rows are there."""
    limit, pure = settings.broadcast_limit, settings.contrast == "pure"
    columns, (batches, planned, rows) = Columns(scope.variables), mined
    if not fits_broadcast(dataset, limit):
        patterns = Patterns.concatenate([*planned, *batches.gather()])
        return count_numbered(dataset, columns, patterns, settings.contrast, limit)
    if is_quicker(dataset, scope, batches, limit):
        patterns = Patterns.concatenate(batches.gather())
        ones = dataset.variables.ones[scope.variables]
        return count_projected(dataset.blocks.gather(), scope, ones, patterns, pure)
    index = partial(index_blocks, columns=columns.variables, pure=pure)

    def counted(blocks: list[IndexedBlock], batch: Patterns) -> Counted:
        return columns.counted(batch, count_indexed(blocks, batch, pure))

    if rows is None or are_shared():  # then the batches can be shared out anew, and evenly
        blocks = dataset.blocks.flat_map(lambda block: index([block])).gather()
        return engine().run(partial(counted, blocks), batches.gather())
    return batches.map_partitions(lambda _, x: map(partial(counted, index(rows.value)), x)).gather()


def _too_many(settings: Settings, remedy: str) -> InputError:
    """The error for a search with more than `max_patterns` patterns."""
    # Approximate patterns are unions of all the closed ones, so no limit shortens that search.
    shorter = "" if settings.approximate else ", or shorten the patterns with --max-explanatory"
    return InputError(
        f"The search would give more than {settings.max_patterns:,} patterns (--max-patterns). "
        f"Give {remedy}{shorter}."
    )
