"""Approximate patterns: unions of closed ones, counted with tolerances for errors.

Tasks list the candidates and count their cell a. The driver drops those that a longer one
dominates, and only the rest have their other three cells counted.
"""

import functools
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fourfold import progress
from fourfold.approximate.candidates import ClosedSides, count_unions, unions
from fourfold.approximate.cells import Cell, Rules, runs
from fourfold.approximate.dominance import undominated
from fourfold.approximate.row_rule import A, B, C, D
from fourfold.config import Settings
from fourfold.data.blocks import Block, unpack
from fourfold.data.dataset import Dataset
from fourfold.data.patterns import Counted, Patterns
from fourfold.data.set_kernels import relabel
from fourfold.data.sets import Sets
from fourfold.data.types import Integers
from fourfold.errors import InputError
from fourfold.execution import Broadcast, engine
from fourfold.mining.counting import count
from fourfold.mining.counting_kernels import Columns
from fourfold.stats import tests

_BATCH_ENTRIES = 2**18  # at most, counted in explanatory variables
_BATCHES_PER_CORE = 4  # at least, so that the cores end together


def approximate(closed: Counted, dataset: Dataset, settings: Settings, min_support: int) -> Counted:
    """The approximate patterns that all the closed frequent ones give, in no particular order."""
    if not len(closed):
        return closed
    distinct, first = closed.patterns.with_distinct_sides()
    numbered, rules = _prepare(distinct, dataset, settings)
    with progress.stage("approximate", "joining closed patterns"):
        sides = ClosedSides.of(numbered.explanatory, numbered.side, rules.allowed)
        with engine().broadcast(sides) as sent:
            counts = _count_candidates(sent, len(closed), settings.max_patterns)
            progress.detail(f"{counts.sum():,} candidates")
            patterns, a = _frequent(sent, counts, numbered, dataset, rules, min_support)
    with progress.stage("approximate", "dropping patterns that are part of a better one"):
        kept = undominated(patterns.explanatory, patterns.side, a.rows)
        if settings.max_explanatory:
            kept = kept[patterns.explanatory.sizes[kept] <= settings.max_explanatory]
        patterns, a = patterns.take(kept), a.take(kept)
    with progress.stage("approximate", f"counting {len(kept):,} approximate patterns"):
        sizes = closed.response_core_size[first]
        return _count_and_test(patterns, a, sizes, dataset, rules, settings)


def recount(dataset: Dataset, patterns: Patterns, settings: Settings) -> Counted:
    """Count and test any patterns under the tolerances of `settings`, and keep their order."""
    exact = count(dataset, patterns, "pure", settings.broadcast_limit)
    if not len(exact):
        return exact
    numbered, rules = _prepare(exact.patterns, dataset, settings)
    batches = [numbered.take(some) for some in _batches(numbered.explanatory.sizes)]
    parts = rules.count(dataset, [A], batches, lambda some: some, lambda _, __, cells: cells[0])
    a = Cell.concatenate(parts)
    return _count_and_test(numbered, a, exact.response_core_size, dataset, rules, settings)


def _prepare(patterns: Patterns, dataset: Dataset, settings: Settings) -> tuple[Patterns, Rules]:
    """Number the variables from the commonest, which makes the prefix trees narrow at the top."""
    columns = Columns.of(patterns, -dataset.variables.core_rank)
    longest = 2 * int(patterns.explanatory.sizes.max())
    return columns.number(patterns), Rules.of(settings, columns.variables, longest, dataset.rows)


def _count_candidates(sides: Broadcast[ClosedSides], closed: int, limit: int) -> Integers:
    """The number of candidates that each closed pattern owns, found without storing any."""
    tasks = min(closed, engine().cores)

    def count_some(first: int) -> Integers:
        owners = np.arange(first, closed, tasks, dtype=np.int32)
        return count_unions(sides.value, owners, min(limit, 2**62))

    counts = np.zeros(closed, np.int64)
    for first, some in enumerate(engine().run(count_some, range(tasks))):
        counts[first::tasks] = some
    if counts.sum() > limit:
        raise InputError(
            f"The {closed:,} closed patterns join into more than {limit:,} approximate "
            "candidates (--max-patterns). Give a lower --row-tolerance or a higher "
            "--min-support; --max-explanatory does not lower their number."
        )
    return counts


def _frequent(
    sides: Broadcast[ClosedSides],
    counts: Integers,
    closed: Patterns,
    dataset: Dataset,
    rules: Rules,
    min_support: int,
) -> tuple[Patterns, Cell]:
    """The candidates whose cell a reaches the minimum support, and that cell."""
    responses = closed.responses

    def grow(batch: tuple[NDArray[np.int32], Integers]) -> Patterns:
        explanatory, side = unions(sides.value, *batch)
        return Patterns(responses, side, explanatory)

    def keep(_: object, candidates: Patterns, cells: list[Cell]) -> tuple[Sets, NDArray, Cell]:
        kept = np.flatnonzero(cells[0].rows >= min_support)
        frequent = candidates.take(kept)
        return frequent.explanatory, frequent.side, cells[0].take(kept)

    batches = [(owners, counts[owners]) for owners in _batches(counts * closed.explanatory.sizes)]
    # No other row can be in a cell a.
    fewer = _responses_first(dataset, responses, rules, others=False)
    sets, side, cells = zip(*rules.count(fewer, [A], batches, grow, keep, min_support))
    frequent = Patterns(responses, np.concatenate(side), Sets.concatenate(sets))
    return frequent, Cell.concatenate(cells)


def _responses_first(dataset: Dataset, responses: Sets, rules: Rules, others: bool) -> Dataset:
    """In each block, the rows with any of `responses`, and then the `others` if they are wanted.

    A cell's rows then lie together, and counting passes over the rest.
    """
    wanted = rules.variables[np.unique(responses.items)]

    def arrange(block: Block) -> list[Block]:
        has = unpack(block.ones.union(wanted), block.rows)
        at = np.argsort(~has, kind="stable") if others else np.flatnonzero(has)
        return [block.only(rules.variables).take(at)] if len(at) else []

    return replace(dataset, blocks=dataset.blocks.flat_map(arrange))


def _count_and_test(
    numbered: Patterns,
    a: Cell,
    response_core_size: NDArray[np.int32],
    dataset: Dataset,
    rules: Rules,
    settings: Settings,
) -> Counted:
    """Count b, c and d, and test. Every explanatory variable counts, so a side is its own core.

    The column rule takes a different share from each cell, which can make an association out of
    nothing. So p is the larger of the cells' own and that of the four counts of eligible rows.
    """
    test = functools.partial(tests.log_p, test=settings.test, alternative=settings.alternative)

    def finish(
        batch: tuple[Patterns, Cell], _: Patterns, others: list[Cell]
    ) -> tuple[NDArray, ...]:
        cells, eligible, exact = map(np.column_stack, zip(batch[1], *others))
        return cells, (cells != exact).any(axis=1), np.maximum(test(cells), test(eligible))

    sizes = numbered.explanatory.sizes
    batches = [(numbered.take(some).compacted(), a.take(some)) for some in _batches(sizes)]
    arranged = _responses_first(dataset, numbered.responses, rules, others=True)
    done = rules.count(arranged, [B, C, D], batches, lambda batch: batch[0], finish)
    none = np.empty((0, 4), np.int64), np.empty(0, np.bool_), np.empty(0)
    cells, changed, log_p = map(np.concatenate, zip(none, *done))
    (responses, _), (explanatory, in_core) = (
        relabel(sets, rules.variables, np.ones(len(sets.items), np.bool_))
        for sets in (numbered.responses, numbered.explanatory)
    )
    patterns = Patterns(responses, numbered.side, explanatory)
    return Counted(
        patterns, cells, in_core, sizes.astype(np.int32), response_core_size, changed, log_p
    )


def _batches(entries: Integers) -> list[NDArray[np.int32]]:
    """Cut patterns, which have so many explanatory entries each, into batches of work."""
    size = min(_BATCH_ENTRIES, int(entries.sum()) // (_BATCHES_PER_CORE * engine().cores) + 1)
    return [np.arange(some.start, some.stop, dtype=np.int32) for some in runs(entries, size)]
