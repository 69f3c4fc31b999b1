"""Approximate patterns: unions of closed ones, counted with tolerances for errors.

The executors grow the candidates and count their cell a. The driver drops those that a longer one
dominates, and only the rest have their other three cells counted.
"""

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fourfold import progress
from fourfold.approximate.cells import Cell, Rules, runs
from fourfold.approximate.dominance import undominated
from fourfold.approximate.slips import A, B, C, D, Integers
from fourfold.approximate.unions import Family, count_unions, unions
from fourfold.config import Settings
from fourfold.data.blocks import Block, unpack
from fourfold.data.dataset import Dataset
from fourfold.data.ordering import rank_sets
from fourfold.data.patterns import Counted, Patterns
from fourfold.data.set_kernels import relabel
from fourfold.data.sets import Sets
from fourfold.errors import InputError
from fourfold.execution import Broadcast, engine, in_threads
from fourfold.mining.counting import count
from fourfold.mining.counting_kernels import Columns
from fourfold.stats import tests

_PIECE = 2**18  # explanatory entries
_PIECES_PER_CORE = 4  # at least, so that the cores end together


def approximate(closed: Counted, dataset: Dataset, settings: Settings, min_support: int) -> Counted:
    """The approximate patterns that all the closed frequent ones give, in no particular order."""
    if not len(closed):
        return closed
    closed = _with_distinct_sides(closed)
    numbered, rules = _prepare(closed.patterns, dataset, settings)
    with progress.stage("approximate", "joining closed patterns"):
        family = Family.of(numbered.explanatory, numbered.side, rules.allowed)
        with engine().broadcast(family) as sent:
            counts = _count_candidates(sent, len(closed), settings.max_patterns)
            progress.detail(f"{counts.sum():,} candidates")
            patterns, a = _frequent(sent, counts, numbered, dataset, rules, min_support)
    with progress.stage("approximate", "dropping patterns that are part of a better one"):
        kept = undominated(patterns.explanatory, patterns.side, a.rows, in_threads)
        if settings.max_explanatory:
            kept = kept[patterns.explanatory.sizes[kept] <= settings.max_explanatory]
        patterns, a = patterns.take(kept), Cell(*(each[kept] for each in a))
    with progress.stage("approximate", f"counting {len(kept):,} approximate patterns"):
        return _tables(patterns, a, closed.response_core_size, dataset, rules, settings)


def recount(dataset: Dataset, patterns: Patterns, settings: Settings) -> Counted:
    """Count and test any patterns under the tolerances of `settings`, and keep their order."""
    exact = count(dataset, patterns, "pure", settings.broadcast_limit)
    if not len(exact):
        return exact
    numbered, rules = _prepare(exact.patterns, dataset, settings)
    pieces = [numbered.take(some) for some in _cut(numbered.explanatory.sizes)]
    a = _joined(rules.count(dataset, [A], pieces, lambda some: some, lambda *done: done[-1][0]))
    return _tables(numbered, a, exact.response_core_size, dataset, rules, settings)


def _with_distinct_sides(closed: Counted) -> Counted:
    """The same patterns, with each response side stored once."""
    patterns = closed.patterns
    _, first, side = np.unique(
        rank_sets(patterns.responses), return_index=True, return_inverse=True
    )
    return replace(
        closed,
        patterns=Patterns(
            patterns.responses.take(first),
            side.astype(np.int32)[patterns.side],
            patterns.explanatory,
        ),
        response_core_size=closed.response_core_size[first],
    )


def _prepare(patterns: Patterns, dataset: Dataset, settings: Settings) -> tuple[Patterns, Rules]:
    """Number the variables from the commonest, which makes the prefix trees narrow at the top."""
    columns = Columns.of(patterns, -dataset.variables.core_rank)
    longest = 2 * int(patterns.explanatory.sizes.max())
    return columns.number(patterns), Rules.of(settings, columns.variables, longest, dataset.rows)


def _count_candidates(family: Broadcast[Family], closed: int, limit: int) -> Integers:
    """The number of candidates that each closed pattern owns, found without storing any."""
    hands = min(closed, engine().cores)

    def count_hand(quota: int, first: int) -> Integers:
        return count_unions(family.value, np.arange(first, closed, hands, dtype=np.int32), quota)

    counts = np.zeros(closed, np.int64)
    for quota in (limit // hands, limit):  # equal shares of the limit mostly settle it
        dealt = engine().run(functools.partial(count_hand, min(quota, 2**62)), range(hands))
        for first, hand in enumerate(dealt):
            counts[first::hands] = hand
        if counts.sum() > limit:
            raise InputError(
                f"The {closed:,} closed patterns join into more than {limit:,} approximate "
                "candidates (--max-patterns). Give a lower --row-tolerance or a higher "
                "--min-support; --max-explanatory does not lower their number."
            )
        if all(hand.sum() <= quota for hand in dealt):
            break
    return counts


def _frequent(
    family: Broadcast[Family],
    counts: Integers,
    closed: Patterns,
    dataset: Dataset,
    rules: Rules,
    min_support: int,
) -> tuple[Patterns, Cell]:
    """The candidates whose cell a reaches the minimum support, and that cell."""
    responses = closed.responses

    def grow(piece: tuple[NDArray[np.int32], Integers]) -> Patterns:
        explanatory, side = unions(family.value, *piece)
        return Patterns(responses, side, explanatory)

    def keep(_: object, candidates: Patterns, cells: list[Cell]) -> tuple[Sets, NDArray, Cell]:
        kept = np.flatnonzero(cells[0].rows >= min_support)
        a = Cell(*(each[kept] for each in cells[0]))
        return candidates.explanatory.take(kept), candidates.side[kept], a

    pieces = [(owners, counts[owners]) for owners in _cut(counts * closed.explanatory.sizes)]
    fewer = _arranged(dataset, responses, rules, others=False)  # no other row can be in a cell a
    sets, sides, cells = zip(*rules.count(fewer, [A], pieces, grow, keep, min_support))
    return Patterns(responses, np.concatenate(sides), Sets.concatenate(sets)), _joined(cells)


def _arranged(dataset: Dataset, responses: Sets, rules: Rules, others: bool) -> Dataset:
    """In each block, the rows with any of `responses`, and then the `others` if they are wanted.

    A cell's rows then lie together, and counting passes over the rest.
    """
    wanted = rules.variables[np.unique(responses.items)]

    def arrange(block: Block) -> list[Block]:
        has = unpack(block.ones.union(wanted), block.rows)
        at = np.argsort(~has, kind="stable") if others else np.flatnonzero(has)
        return [block.only(rules.variables).take(at)] if len(at) else []

    return replace(dataset, blocks=dataset.blocks.flat_map(arrange))


def _tables(
    numbered: Patterns,
    a: Cell,
    response_core_size: NDArray[np.int32],
    dataset: Dataset,
    rules: Rules,
    settings: Settings,
) -> Counted:
    """Count b, c and d, and test. Every explanatory variable counts, so a side is its own core."""
    test = functools.partial(tests.log_p, test=settings.test, alternative=settings.alternative)

    def finish(
        piece: tuple[Patterns, Cell], _: Patterns, others: list[Cell]
    ) -> tuple[NDArray, ...]:
        cells, eligible, exact = map(np.column_stack, zip(piece[1], *others))
        return cells, (cells != exact).any(axis=1), np.maximum(test(cells), test(eligible))

    sizes = numbered.explanatory.sizes
    pieces = [
        (numbered.take(some).compacted(), Cell(*(each[some] for each in a))) for some in _cut(sizes)
    ]
    arranged = _arranged(dataset, numbered.responses, rules, others=True)
    done = rules.count(arranged, [B, C, D], pieces, lambda piece: piece[0], finish)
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


def _cut(entries: Integers) -> list[NDArray[np.int32]]:
    """Deal patterns with so many entries each into pieces of work."""
    size = min(_PIECE, int(entries.sum()) // (_PIECES_PER_CORE * engine().cores) + 1)
    return [np.arange(some.start, some.stop, dtype=np.int32) for some in runs(entries, size)]


def _joined(cells: Sequence[Cell]) -> Cell:
    return Cell(*map(np.concatenate, zip(*cells)))
