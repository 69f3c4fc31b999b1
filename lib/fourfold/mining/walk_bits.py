"""Steps of the walk on bitsets, which win wherever the data is dense."""

import numpy as np

from fourfold.data.blocks import VECTOR, Words
from fourfold.data.simd import any_set, load, popcounts, store, total
from fourfold.execution.jit import inline
from fourfold.mining.walk import Record, Walk, add_item, inherit_pattern, set_entry


@inline
def enter_by_bits(walk: Walk, level: Record, taken: int, child: Record) -> bool:
    """Make `child` the closed set that entry `taken` leads to, unless another branch owns it."""
    words, entries, threshold = walk.words, walk.entries, walk.rules[0].threshold
    width, shifts, rows = level.width, level.shifts, level.words_top
    entry = entries[np.uint64(taken)]
    support, source, column = entry.support, level.rows, entry.at
    for w in range(0, width, VECTOR):
        store(words, rows + w, load(words, source + w) & load(words, column + w))
    for i in range(taken - 1, (taken if walk.rules[0].unclosed else level.first) - 1, -1):
        blocked = entries[np.uint64(i)]
        if blocked.support >= support and covers(words, blocked.at, rows, width):
            return False

    inherit_pattern(walk, level, child)
    add_item(walk, child, entry.item)
    cursor = end = level.end + taken - level.first  # room for the blocked entries comes first
    for i in range(taken + 1, level.end):
        other = entries[np.uint64(i)]
        count = _weigh(words, other.at, rows, shifts, width)
        set_entry(walk, end, other.item, count, other.at)
        end += (count >= threshold) & (count < support)
        if count == support:
            add_item(walk, child, other.item)
    child.cursor, child.end, child.words_top = cursor, end, rows + width
    child.rows, child.width, child.shifts, child.merged_on = rows, width, shifts, level.merged_on
    return True


@inline
def inherit_blocked(walk: Walk, level: Record, child: Record) -> None:
    """Hand down the entries that were blocked when `child` was entered, and that may yet matter."""
    entries, threshold, first = walk.entries, walk.rules[0].threshold, child.cursor
    rows, shifts, width = child.rows, child.shifts, child.width
    # Counting drops most of them for good, but costs more than a few children's tests would.
    worth_counting = child.stop - child.cursor > min(1 + width // VECTOR, 8)
    for i in range(level.cursor - 2, level.first - 1, -1):
        blocked = entries[np.uint64(i)]
        count = blocked.support
        if worth_counting:
            count = _weigh(walk.words, blocked.at, rows, shifts, width)
        set_entry(walk, first - 1, blocked.item, count, blocked.at)
        first -= count >= threshold
    child.first = first


@inline
def covers(words: Words, column: int, rows: int, width: int) -> bool:
    """Whether the bitset at `column` has every row of the one at `rows`."""
    w = 0
    while w < width and not any_set(load(words, rows + w) & ~load(words, column + w)):
        w += VECTOR
    return w == width


@inline
def _weigh(words: Words, column: int, rows: int, shifts: int, width: int) -> int:
    """How many of the table's rows the set bits common to two bitsets stand for."""
    counts = popcounts(load(words, rows) & load(words, column)) << load(words, shifts)
    for w in range(VECTOR, width, VECTOR):
        both = load(words, rows + w) & load(words, column + w)
        counts += popcounts(both) << load(words, shifts + w)
    return total(counts)
