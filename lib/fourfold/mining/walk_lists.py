"""Steps of the walk on lists of rows, which win where the data is sparse."""

import numpy as np

from fourfold.data.blocks import VECTOR
from fourfold.data.set_kernels import sort_distinct
from fourfold.execution.jit import inline
from fourfold.mining.walk import Record, Walk, add_item, has_room, inherit_pattern, set_entry

BITS_ADVANTAGE = 2.0
"""How many vectors of a bitset are counted in the time that one item of a row takes."""


@inline
def enter_by_lists(walk: Walk, level: Record, taken: int, child: Record) -> bool:
    """Make `child` the closed set that entry `taken` leads to, unless another branch owns it."""
    entry, counts, touched = walk.entries[taken], walk.counts, walk.touched
    support, place = entry.support, walk.place[entry.item]
    frequent = _count_items(walk, level, entry)
    owned = True
    for item in touched[:frequent]:
        owned &= counts[item] < support or walk.place[item] >= place
    owned |= walk.rules[0].unclosed != 0
    if owned:
        inherit_pattern(walk, level, child)
        child.first = child.cursor = child.end = level.end + frequent
        sort_distinct(touched, 0, frequent, walk.marks)
        for item in touched[:frequent]:
            if walk.place[item] < place:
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
def _count_items(walk: Walk, level: Record, entry: Record) -> int:
    """Count the items in an entry's rows. The frequent new ones are left in `touched`."""
    counts, touched, seen = walk.counts, walk.touched, 0
    pattern = walk.ints[level.pattern : level.pattern + level.size]
    for item in pattern:
        counts[item] = 1  # as if seen, which keeps it out of `touched`
    for row in walk.ints[entry.at : entry.at + entry.support]:
        for j in range(np.uint64(walk.rows.starts[row]), np.uint64(walk.rows.starts[row + 1])):
            item = np.uint32(walk.rows.items[j])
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
def lay_out(walk: Walk, level: Record) -> bool:
    """Give each entry its rows, as a bitset or as a list. False if there is no room to."""
    listed = scanned = 0
    for i in range(level.cursor, level.end):
        listed += walk.entries[i].support
    rows = walk.ints[level.rows : level.rows + level.support]
    for row in rows:
        scanned += walk.rows.starts[row + 1] - walk.rows.starts[row]
    vectors, columns = -(-level.support // (64 * VECTOR)), level.end - level.first
    child_by_lists = listed / (level.end - level.cursor) * scanned / level.support
    if columns * vectors < BITS_ADVANTAGE * child_by_lists:
        return _as_bitsets(walk, level, vectors * VECTOR)
    return _as_lists(walk, level, listed)


@inline
def _as_lists(walk: Walk, level: Record, listed: int) -> bool:
    if not has_room(walk, 0, level.ints_top + listed, 0):
        return False
    ends, ints, entries = walk.counts, walk.ints, walk.entries[level.cursor : level.end]
    for entry in entries:
        ends[entry.item] = entry.at = level.ints_top
        level.ints_top += entry.support
    for row in ints[level.rows : level.rows + level.support]:
        for j in range(np.uint64(walk.rows.starts[row]), np.uint64(walk.rows.starts[row + 1])):
            item = np.uint32(walk.rows.items[j])
            end = ends[item]
            ints[np.uint32(end)] = row  # an item with no list writes to the spare place 0
            ends[item] = end + (end != 0)
    for entry in entries:
        ends[entry.item] = 0
    return True


@inline
def _as_bitsets(walk: Walk, level: Record, width: int) -> bool:
    """The layout is: spare, the level's rows, their shifts, and a bitset for each entry."""
    words, columns, entries = walk.words, walk.counts, walk.entries[level.first : level.end]
    base, top = level.words_top, level.words_top + (len(entries) + 3) * width
    if not has_room(walk, top, 0, 0):
        return False
    for w in range(np.uint64(base), np.uint64(top)):
        words[w] = 0
    for i in range(len(entries)):
        columns[entries[i].item], entries[i].at = i + 3, base + (i + 3) * width
    for k in range(level.support):
        row, word, bit = (
            walk.ints[level.rows + k],
            base + (k >> 6),
            np.uint64(1) << np.uint64(k & 63),
        )
        words[word + width] |= bit
        for j in range(np.uint64(walk.rows.starts[row]), np.uint64(walk.rows.starts[row + 1])):
            words[np.uint64(word + columns[np.uint32(walk.rows.items[j])] * width)] |= bit
    for entry in entries:
        columns[entry.item] = 0
    level.rows, level.shifts, level.width, level.words_top = (
        base + width,
        base + 2 * width,
        width,
        top,
    )
    level.merged_on = len(walk.counts)
    return True
