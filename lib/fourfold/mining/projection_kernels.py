"""Making a block of the rows that have one item, and counting the patterns that begin with it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fourfold.data.arrays import taken
from fourfold.data.blocks import BLOCK_ROWS, VECTOR, aligned
from fourfold.data.patterns import Patterns
from fourfold.data.sets import Sets
from fourfold.data.simd import prefetch
from fourfold.data.types import Integers
from fourfold.execution.jit import inline, lean_kernel
from fourfold.mining.counting_kernels import Chains, Counts, Tally, count_block
from fourfold.mining.indexing import ABSENT, IndexedBlock
from fourfold.mining.row_lists import END, RowLists

_AHEAD = 12  # how many rows ahead to prefetch


def first_items(patterns: Patterns) -> NDArray[np.int32]:
    return taken(patterns.explanatory.items, patterns.explanatory.starts[:-1])


class _Scratch(NamedTuple):
    """The rows of one item as a block, and what it takes to make that."""

    block: IndexedBlock
    columns: NDArray[np.int32]  # the item in each of its bitsets
    recent: NDArray[np.uint64]  # each item's bits in the last 64 rows


def count_in_first(table: RowLists, task: tuple[Patterns, Patterns], pure: bool) -> list[Counts]:
    """Count two batches, which ascend in their first items, each pattern in that item's rows.

    Under `pure`, cells b and d have the rows where all its other items are 0.
    """
    tallies = Tally.of(task[0], pure), Tally.of(task[1], pure)
    items, firsts = table.places.number, [first_items(each) for each in task]
    used = np.flatnonzero(np.bincount(np.concatenate(firsts)))
    starts = np.array([np.searchsorted(first, np.append(used, items)) for first in firsts])
    members = sum(np.diff(each.explanatory.starts[at]) for each, at in zip(task, starts))
    widths = -(-np.minimum(table.places.sizes[used], BLOCK_ROWS) // (64 * VECTOR)) * VECTOR
    responses = task[0].responses.items.max() + 1
    bits = aligned(((np.minimum(members, items - used) + responses) * widths).max())
    ones, excluded = np.full((2, items), ABSENT, np.int32)
    block = IndexedBlock(aligned(widths.max()), bits, Sets.of([]), ones, excluded)
    scratch = _Scratch(block, np.empty(items, np.int32), np.zeros(items, np.uint64))
    chains = Chains.of(max(each.longest for each in tallies), widths.max(), items)
    _count_by_item(table, used, starts, tallies, chains, scratch)
    for tally in tallies:
        tally.counts.in_core[tally.explanatory.starts[:-1]] = True  # as it is 0 in some row
    return [tally.finish() for tally in tallies]


@lean_kernel
def _count_by_item(
    table: RowLists,
    used: Integers,
    starts: Integers,
    tallies: tuple[Tally, Tally],
    chains: Chains,
    scratch: _Scratch,
) -> None:
    """Count the patterns from `starts[t, g]` of each tally t in the rows of the item `used[g]`."""
    block, columns, places = scratch.block, scratch.columns, table.places
    for g in range(len(used)):
        count, item = 0, used[g]
        for t in range(2):
            count = _enter_columns(tallies[t], starts[t, g], starts[t, g + 1], count, scratch)
        for column in columns[: count * tallies[0].pure]:
            block.excluded[column] = block.ones[column]
        block.excluded[item] = ABSENT
        for start in range(places.starts[item], places.starts[item + 1], BLOCK_ROWS):
            stop = min(start + BLOCK_ROWS, places.starts[item + 1])
            width = _project(table, start, stop, count, scratch)
            rows = IndexedBlock(
                block.every[:width], block.bits, block.lists, block.ones, block.excluded
            )
            for t in range(2):
                count_block(rows, tallies[t], starts[t, g], starts[t, g + 1], chains)
        for column in columns[:count]:
            block.ones[column] = block.excluded[column] = ABSENT


@inline
def _enter_columns(tally: Tally, start: int, stop: int, count: int, scratch: _Scratch) -> int:
    """Give a bitset to each item of some patterns that has none. Returns the new `count`."""
    for i in range(start, stop):
        if i == start or tally.side[i] != tally.side[i - 1]:
            count = _enter(tally.responses, tally.side[i], tally.side[i] + 1, count, scratch)
    return _enter(tally.explanatory, start, stop, count, scratch)


@inline
def _enter(sets: Sets, start: int, stop: int, count: int, scratch: _Scratch) -> int:
    for j in range(np.uint64(sets.starts[start]), np.uint64(sets.starts[stop])):
        item = np.uint32(sets.items[j])
        if scratch.block.ones[item] == ABSENT:
            scratch.columns[count], scratch.block.ones[item], count = item, count, count + 1
    return count


@inline
def _project(table: RowLists, start: int, stop: int, count: int, scratch: _Scratch) -> int:
    """Make the bitsets of `count` columns in the rows of some places. Returns their width."""
    items, places, recent, columns = (
        table.items,
        table.places.items,
        scratch.recent,
        scratch.columns,
    )
    width = -(-(stop - start) // (64 * VECTOR)) * VECTOR
    for column in columns[:count]:
        recent[np.uint32(column)] = 0
    for w in range(width):
        every, bit = np.uint64(0), np.uint64(1)
        for k in range(start + 64 * w, min(start + 64 * w + 64, stop)):
            ahead = places[np.uint64(min(k + _AHEAD, len(places) - 1))]
            prefetch(items, ahead)
            prefetch(items, ahead + 12)
            at = np.uint64(places[np.uint64(k)])
            while items[at] != END:
                recent[np.uint32(items[at])] |= bit
                at += np.uint64(1)
            every, bit = every | bit, bit << np.uint64(1)
        scratch.block.every[w] = every
        for slot in range(count):
            column = np.uint32(columns[slot])
            scratch.block.bits[np.uint64(slot * width + w)], recent[column] = recent[column], 0
    return width
