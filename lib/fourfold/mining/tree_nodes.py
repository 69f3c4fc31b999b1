"""Computing a child node: its closure, and the supports of the items that can extend it.

Dense data is faster as bitsets, by intersection, and sparse data as lists of rows, by LCM's
occurrence deliver. A subtree changes from lists to bitsets as soon as that is cheaper.

Starting from lists, a run on 300,000 dense rows takes 2.4 times as long.
"""

import numpy as np

from fourfold.data.blocks import VECTOR
from fourfold.data.set_kernels import sort_distinct
from fourfold.data.simd import any_set, load, popcounts, prefetch, store, total
from fourfold.data.types import Words
from fourfold.execution.jit import inline
from fourfold.mining.tree_state import (
    Lists,
    Record,
    Walk,
    add_item,
    has_room,
    inherit_pattern,
    set_entry,
)

BITS_ADVANTAGE = 2.0
"""How many vectors of a bitset are counted in the time that one item of a row list takes."""

_AHEAD = 4  # how many rows ahead to prefetch


@inline
def close_by_bitsets(walk: Walk, level: Record, taken: int, child: Record) -> bool:
    """Make `child` the closure of entry `taken`. False if it belongs to another branch."""
    words, entries, threshold = walk.words, walk.entries, walk.rules[0].threshold
    width, shifts, rows = level.width, level.shifts, level.words_top
    entry = entries[np.uint64(taken)]
    support, source, column = entry.support, level.rows, entry.at
    for w in range(0, width, VECTOR):
        store(words, rows + w, load(words, source + w) & load(words, column + w))
    head = load(words, rows)
    for i in range(taken - 1, (taken if walk.rules[0].unclosed else level.first) - 1, -1):
        blocked = entries[np.uint64(i)]
        # One test of both, which seldom passes, as neither could be predicted alone.
        may_cover = (blocked.support >= support) & (not any_set(head & ~load(words, blocked.at)))
        if may_cover and covers(words, blocked.at, rows, width):
            return False

    inherit_pattern(walk, level, child)
    add_item(walk, child, entry.item)
    cursor = end = level.end + taken - level.first  # room for the blocked entries comes first
    for i in range(taken + 1, level.end):
        other = entries[np.uint64(i)]
        count = _support(words, other.at, rows, shifts, width)
        set_entry(walk, end, other.item, count, other.at)
        end += (count >= threshold) & (count < support)
        if count == support:
            add_item(walk, child, other.item)
    child.cursor, child.end, child.words_top = cursor, end, rows + width
    child.rows, child.width, child.shifts, child.merged_on = rows, width, shifts, level.merged_on
    return True


@inline
def inherit_blocked(walk: Walk, level: Record, child: Record) -> None:
    """Pass to `child` the blocked entries that may still be frequent in its rows."""
    entries, threshold, first = walk.entries, walk.rules[0].threshold, child.cursor
    rows, shifts, width = child.rows, child.shifts, child.width
    # Counting drops most of them for good, but costs more than a few children's tests would.
    worth_counting = child.stop - child.cursor > min(1 + width // VECTOR, 8)
    for i in range(level.cursor - 2, level.first - 1, -1):
        blocked = entries[np.uint64(i)]
        count = blocked.support
        if worth_counting:
            count = _support(walk.words, blocked.at, rows, shifts, width)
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
def _support(words: Words, column: int, rows: int, shifts: int, width: int) -> int:
    """The support of the intersection of two bitsets. A bit in word w weighs 2^shifts[w] rows."""
    counts = popcounts(load(words, rows) & load(words, column)) << load(words, shifts)
    for w in range(VECTOR, width, VECTOR):
        both = load(words, rows + w) & load(words, column + w)
        counts += popcounts(both) << load(words, shifts + w)
    return total(counts)


@inline
def close_by_lists(walk: Walk, lists: Lists, level: Record, taken: int, child: Record) -> bool:
    """`close_by_bitsets`, for a level whose rows are a list."""
    entry, counts, touched = walk.entries[taken], lists.counts, lists.touched
    support, place = entry.support, lists.place[entry.item]
    frequent = _count_items(walk, lists, level, entry)
    owned = True
    for item in touched[:frequent]:
        owned &= counts[item] < support or lists.place[item] >= place
    owned |= walk.rules[0].unclosed != 0
    if owned:
        inherit_pattern(walk, level, child)
        child.first = child.cursor = child.end = level.end + frequent
        sort_distinct(touched, 0, frequent, lists.marks)
        for item in touched[:frequent]:
            if lists.place[item] < place:
                child.first -= 1
                set_entry(walk, child.first, item, counts[item], 0)
            elif counts[item] == support:
                add_item(walk, child, item)
            else:
                set_entry(walk, child.end, item, counts[item], 0)
                child.end += 1
        child.rows, child.width, child.words_top = entry.at, 0, level.words_top
    for item in touched[:frequent]:
        counts[item] = 0
    return owned


@inline
def _count_items(walk: Walk, lists: Lists, level: Record, entry: Record) -> int:
    """Count the items in an entry's rows. The frequent new ones are left in `touched`."""
    counts, touched, seen = lists.counts, lists.touched, 0
    pattern = walk.ints[level.pattern : level.pattern + level.size]
    for item in pattern:
        counts[item] = 1  # as if seen, which keeps it out of `touched`
    rows = walk.ints[entry.at : entry.at + entry.support]
    for k, row in enumerate(rows):
        prefetch(lists.rows.starts, rows[min(k + 2 * _AHEAD, len(rows) - 1)])
        prefetch(lists.rows.items, lists.rows.starts[rows[min(k + _AHEAD, len(rows) - 1)]])
        for j in range(np.uint64(lists.rows.starts[row]), np.uint64(lists.rows.starts[row + 1])):
            item = np.uint32(lists.rows.items[j])
            touched[np.uint64(seen)] = item
            seen += counts[item] == 0
            counts[item] += 1
    for item in pattern:
        counts[item] = 0
    frequent, threshold = 0, walk.rules[0].threshold
    for k in range(seen):
        item = touched[np.uint64(frequent)] = np.uint32(touched[k])
        enough = counts[item] >= threshold
        frequent += enough
        counts[item] *= enough
    return frequent


@inline
def lay_out(walk: Walk, lists: Lists, level: Record) -> bool:
    """Give each entry its rows, as a bitset or as a list. False if there is no room to."""
    listed = scanned = 0
    for i in range(level.cursor, level.end):
        listed += walk.entries[i].support
    rows = walk.ints[level.rows : level.rows + level.support]
    for row in rows:
        scanned += lists.rows.starts[row + 1] - lists.rows.starts[row]
    vectors, columns = -(-level.support // (64 * VECTOR)), level.end - level.first
    child_by_lists = listed / (level.end - level.cursor) * scanned / level.support
    if columns * vectors < BITS_ADVANTAGE * child_by_lists:
        return _as_bitsets(walk, lists, level, vectors * VECTOR)
    return _as_lists(walk, lists, level, listed)


@inline
def _as_lists(walk: Walk, lists: Lists, level: Record, listed: int) -> bool:
    """Give each open entry its list of rows. `listed` is their total length."""
    if not has_room(walk, 0, level.ints_top + listed, 0):
        return False
    ends, ints, entries = lists.counts, walk.ints, walk.entries[level.cursor : level.end]
    for entry in entries:
        ends[entry.item] = entry.at = level.ints_top
        level.ints_top += entry.support
    for row in ints[level.rows : level.rows + level.support]:
        for j in range(np.uint64(lists.rows.starts[row]), np.uint64(lists.rows.starts[row + 1])):
            item = np.uint32(lists.rows.items[j])
            end = ends[item]
            ints[np.uint32(end)] = row  # an item with no list writes to the spare place 0
            ends[item] = end + (end != 0)
    for entry in entries:
        ends[entry.item] = 0
    return True


@inline
def _as_bitsets(walk: Walk, lists: Lists, level: Record, width: int) -> bool:
    """Turn a level into bitsets: a spare one, its rows, their shifts, and one for each entry."""
    words, columns, entries = walk.words, lists.counts, walk.entries[level.first : level.end]
    base, top = level.words_top, level.words_top + (len(entries) + 3) * width
    if not has_room(walk, top, 0, 0):
        return False
    for w in range(np.uint64(base), np.uint64(top)):
        words[w] = 0
    for i in range(len(entries)):
        columns[entries[i].item], entries[i].at = i + 3, base + (i + 3) * width
    for k in range(level.support):
        row, word = walk.ints[level.rows + k], base + (k >> 6)
        bit = np.uint64(1) << np.uint64(k & 63)
        words[word + width] |= bit
        for j in range(np.uint64(lists.rows.starts[row]), np.uint64(lists.rows.starts[row + 1])):
            words[np.uint64(word + columns[np.uint32(lists.rows.items[j])] * width)] |= bit
    for entry in entries:
        columns[entry.item] = 0
    level.rows, level.shifts = base + width, base + 2 * width
    level.width, level.words_top = width, top
    level.merged_on = walk.rules[0].items
    return True
