"""The state of a depth-first walk over closed itemsets, kept in arrays so that it can pause.

The algorithm is LCM (Uno, Kiyomi and Arimura 2004). Each node on the current path is a *level*. A
level lists *entries*: the items that are frequent in its rows but not in all of them. Taking an
entry leads to a child. The entries before it are then *blocked*: if one is in all the child's rows,
the closed set belongs to another branch (the prefix-preserving test). The entries after it stay
*open*.

A level holds its rows either as a bitset or, if its width is 0, as a list of row numbers.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fourfold.data.sets import Sets
from fourfold.data.types import Words
from fourfold.execution.jit import inline

Record = Any
"""One element of a structured array, which kernels change in place."""


def _record(*names: str) -> np.dtype:
    return np.dtype([(name, np.int64) for name in names], align=True)


ENTRY = _record(
    "item",
    "support",  # among the level's rows; for a blocked entry, perhaps an upper bound
    "at",  # its bitset in `words`, or its rows in `ints`
)

LEVEL = _record(
    *("first", "cursor", "stop", "end"),  # entries; those from cursor to stop are yet to be taken
    *("support", "rows", "width"),  # rows: where in `words` or `ints`; width: words in a bitset
    "shifts",  # where in `words`: a row in word w stands for 2^shifts[w] merged rows
    "merged_on",  # how many entries were open when its rows were last merged
    *("pattern", "size", "responses"),  # its sorted items in `ints`; the responses come first
    "side",  # a serial number of its response side, or 0 if that side's core is too large
    *("response_steps", "explanatory_steps"),  # entries taken on the way here, the seed apart
    *("path", "budget"),  # a hash of those entries; every task walks a level with budget left
    *("words_top", "ints_top"),  # where the free space begins
    "ready",  # whether its rows are laid out for visiting its children
)

RULES = _record(
    "threshold",  # the minimum support; the caller may raise it at any pause
    *("items", "responses"),  # how many there are; the responses come first
    *("max_responses", "max_explanatory"),
    *("common", "next_below"),  # wanted are patterns with over `common` items below `next_below`
    "unclosed",  # block nothing: each pattern then stands for frequent sets, closed or not
    *("part", "parts"),  # which share of the tree this walk reports
    *("response_cost", "explanatory_cost"),  # what a step takes from a level's budget
    *("depth", "sides"),  # the current level, and the response sides met so far
    *("words_needed", "ints_needed", "entries_needed"),  # stack sizes, at NEEDS_ROOM
)

DONE, BATCH_FULL, NEEDS_ROOM, AT_NODE = range(4)
"""Why a walk has returned."""


class Walk(NamedTuple):
    """All the memory of a walk. Kernels allocate nothing, and return when a stack must grow."""

    rules: NDArray[np.void]  # one record
    levels: NDArray[np.void]
    entries: NDArray[np.void]  # these three are stacks, with a part for each level
    words: Words
    ints: NDArray[np.int32]
    core_bits: Words  # some items' bitsets over all the table's rows, then scratch: for cores


class Lists(NamedTuple):
    """What a walk needs besides, if it starts from lists.

    Kernels take None in its place otherwise, so that the code for lists is not compiled.
    """

    rows: Sets  # the items of each row
    place: NDArray[np.int32]  # each item's position among the root's entries
    counts: NDArray[np.int32]  # scratch for each item, all 0 between steps
    touched: NDArray[np.int32]  # scratch
    marks: Words  # scratch for sorting


@inline
def has_room(walk: Walk, words: int, ints: int, entries: int) -> bool:
    """Whether the stacks have these sizes. If not, the sizes are left in the rules."""
    if words <= len(walk.words) and ints <= len(walk.ints) and entries <= len(walk.entries):
        return True
    rules = walk.rules[0]
    rules.words_needed, rules.ints_needed, rules.entries_needed = words, ints, entries
    return False


@inline
def inherit_pattern(walk: Walk, level: Record, child: Record) -> None:
    """Start the child's pattern as a copy of its parent's."""
    ints, source, target = walk.ints, np.uint64(level.pattern), np.uint64(level.ints_top)
    for k in range(np.uint64(level.size)):
        ints[target + k] = ints[source + k]
    child.pattern, child.size, child.responses = level.ints_top, level.size, level.responses


@inline
def add_item(walk: Walk, child: Record, item: int) -> None:
    """Put an item in its sorted place in the child's pattern."""
    ints, start = walk.ints, child.pattern
    k = start + child.size
    while k > start and ints[np.uint64(k - 1)] > item:
        ints[np.uint64(k)] = ints[np.uint64(k - 1)]
        k -= 1
    ints[np.uint64(k)] = item
    child.size += 1
    child.responses += item < walk.rules[0].responses


@inline
def set_entry(walk: Walk, at: int, item: int, support: int, rows: int) -> None:
    entry = walk.entries[np.uint64(at)]
    entry.item, entry.support, entry.at = item, support, rows
