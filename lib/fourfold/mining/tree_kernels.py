"""The walk over the tree of closed itemsets, for mining and for permutation tests alike."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fourfold.data.hashing import GOLDEN
from fourfold.data.sets import Sets
from fourfold.execution.jit import inline, lean_kernel
from fourfold.mining.tree_merging import merge_if_worthwhile
from fourfold.mining.tree_nodes import close_by_bitsets, close_by_lists, inherit_blocked, lay_out
from fourfold.mining.tree_state import (
    AT_NODE,
    BATCH_FULL,
    DONE,
    NEEDS_ROOM,
    Lists,
    Record,
    Walk,
    has_room,
)

FILL = np.dtype([(name, np.int64) for name in ("patterns", "sides", "last_side", "limit")])


class Output(NamedTuple):
    """Buffers for the patterns found. `fill`, one FILL record, says how full they are."""

    fill: NDArray[np.void]
    responses: Sets
    side: NDArray[np.int32]
    explanatory: Sets
    support: NDArray[np.int64]
    steps: NDArray[np.int32]  # how many of its explanatory items were taken, and not implied


@lean_kernel
def advance(walk: Walk, lists: Lists | None, merging: bool | None, batch: Output) -> int:
    """Write patterns to `batch` until DONE, BATCH_FULL or NEEDS_ROOM. Call again to resume."""
    rules = walk.rules[0]
    while not _is_full(batch, rules.items):
        status = next_node(walk, lists, merging, 0)
        if status != AT_NODE:
            return status
        child = walk.levels[np.uint64(rules.depth + 1)]
        if is_reported(walk, child):
            _report(walk, child, batch)
        if child.cursor < child.stop:
            descend(walk)
    return BATCH_FULL


@inline
def next_node(walk: Walk, lists: Lists | None, merging: bool | None, extra_ints: int) -> int:
    """Find the next closed set in depth-first order, and return AT_NODE, DONE or NEEDS_ROOM.

    The node is `levels[depth + 1]`, with `extra_ints` free after its pattern. Its subtree is
    skipped unless the caller calls `descend`. If `merging` is None, no rows are merged.
    """
    rules, items = walk.rules[0], walk.rules[0].items
    while rules.depth >= 0:
        level, child = walk.levels[np.uint64(rules.depth)], walk.levels[np.uint64(rules.depth + 1)]
        if level.cursor >= level.stop:
            rules.depth -= 1
            continue
        if not level.ready:
            if lists is not None and not level.width:
                if not lay_out(walk, lists, level):
                    return NEEDS_ROOM
            elif merging is not None and not merge_if_worthwhile(walk, level):
                return NEEDS_ROOM
            level.ready = True
        words, ints = level.words_top + 2 * level.width, level.ints_top + items + extra_ints
        if not has_room(walk, words, ints, level.end + 2 * items + 1):
            return NEEDS_ROOM
        taken = _take_entry(walk, level, child)
        if taken < 0:
            continue
        if lists is not None and not level.width:
            is_new = close_by_lists(walk, lists, level, taken, child)
        else:
            is_new = close_by_bitsets(walk, level, taken, child)
        if is_new:
            _apply_limits(walk, level, taken, child)
            return AT_NODE
    return DONE


@inline
def descend(walk: Walk) -> None:
    """Go down into the node that `next_node` found."""
    rules = walk.rules[0]
    level, child = walk.levels[np.uint64(rules.depth)], walk.levels[np.uint64(rules.depth + 1)]
    if rules.unclosed:
        child.first = child.cursor
    elif level.width:
        inherit_blocked(walk, level, child)
    child.ready = False
    rules.depth += 1


@inline
def _take_entry(walk: Walk, level: Record, child: Record) -> int:
    """Move past the level's next entry. Returns its index, or −1 if this task skips it."""
    rules, taken = walk.rules[0], level.cursor
    level.cursor += 1
    entry = walk.entries[np.uint64(taken)]
    barred = entry.item < rules.responses and level.response_steps >= rules.max_responses
    if barred or entry.support < rules.threshold or not _is_ours(walk, level, entry, child):
        return -1
    return taken


@inline
def _is_ours(walk: Walk, level: Record, entry: Record, child: Record) -> bool:
    """Whether this task visits the subtree of an entry.

    Every task walks the top of the tree, where subtrees are large and unequal. Below it, the many
    small subtrees are assigned by a hash of their paths. Neither depends on the threshold, so tasks
    with different thresholds still agree.
    """
    rules = walk.rules[0]
    child.budget, child.path = 0, level.path
    if level.budget <= 0:
        return True
    # Neighbouring items have subtrees of like sizes, so siblings take turns from a random start.
    mixed = np.uint64(level.path) * GOLDEN
    child.path = np.int64((mixed ^ mixed >> np.uint64(32)) * GOLDEN >> np.uint64(16)) + entry.item
    if rules.depth == 0:
        child.budget = level.budget
    elif 3 * entry.support >= walk.levels[1].support:
        is_response = entry.item < rules.responses
        child.budget = level.budget - (
            rules.response_cost if is_response else rules.explanatory_cost
        )
    return child.budget > 0 or child.path % rules.parts == rules.part


@inline
def _apply_limits(walk: Walk, level: Record, taken: int, child: Record) -> None:
    """Apply the limits on cores: set the child's steps, and which entries it may take.

    Items are in core order, so every entry taken but the seed is in a core. The number of steps is
    therefore a lower bound on the core's size.
    """
    rules, entry = walk.rules[0], walk.entries[np.uint64(taken)]
    is_response = entry.item < rules.responses
    child.support, child.ints_top = entry.support, child.pattern + child.size
    child.response_steps = level.response_steps + (is_response and rules.depth > 0)
    child.explanatory_steps = level.explanatory_steps + (not is_response)
    child.side = level.side
    if is_response:
        rules.sides += 1
        fits = core_fits(walk, child.pattern, child.responses, rules.max_responses)
        child.side = rules.sides if fits else 0
    child.stop = child.end
    if not child.side or child.explanatory_steps >= rules.max_explanatory:
        child.stop = _first_entry_from(walk, child, rules.responses)
    elif not _starts_early(walk, child):
        child.stop = _first_entry_from(walk, child, rules.next_below)


@inline
def _first_entry_from(walk: Walk, child: Record, item: int) -> int:
    """The index of the child's first open entry whose item is `item` or later."""
    i = child.cursor
    while i < child.end and walk.entries[np.uint64(i)].item < item:
        i += 1
    return i


@inline
def _starts_early(walk: Walk, child: Record) -> bool:
    """Whether the pattern has an item below `next_below`, apart from those of all the rows."""
    rules = walk.rules[0]
    if child.size <= rules.common:
        return False
    return walk.ints[np.uint64(child.pattern + rules.common)] < rules.next_below


@inline
def core_fits(walk: Walk, start: int, items: int, limit: int) -> bool:
    """Whether the side `ints[start : start + items]` has a core of at most `limit` items."""
    if items <= limit:
        return True
    on, size = walk.core_bits[-1], 0
    for w in range(len(on)):
        on[w] = ~np.uint64(0)
    for item in walk.ints[start : start + items]:
        lost = np.uint64(0)
        for w in range(len(on)):
            lost |= on[w] & ~walk.core_bits[item, w]
            on[w] &= walk.core_bits[item, w]
        size += lost != 0
    return size <= limit


@inline
def is_reported(walk: Walk, child: Record) -> bool:
    """Whether a node is a pattern, with both sides, that this task is responsible for."""
    rules = walk.rules[0]
    ours = child.budget <= 0 or child.path % rules.parts == rules.part
    return ours and child.side != 0 and child.size > child.responses and _starts_early(walk, child)


@inline
def _is_full(batch: Output, items: int) -> bool:
    """Whether one more pattern of up to `items` items might not fit."""
    fill = batch.fill[0]
    responses = batch.responses.starts[np.uint64(fill.sides)]
    explanatory = batch.explanatory.starts[np.uint64(fill.patterns)]
    return fill.patterns == fill.limit or max(responses, explanatory) + items > len(
        batch.explanatory.items
    )


@inline
def _report(walk: Walk, child: Record, batch: Output) -> None:
    """Append a node's pattern to the output."""
    fill, middle = batch.fill[0], child.pattern + child.responses
    if child.side != fill.last_side:
        _append(batch.responses, fill.sides, walk.ints, child.pattern, middle)
        fill.sides, fill.last_side = fill.sides + 1, child.side
    i = np.uint64(fill.patterns)
    _append(batch.explanatory, fill.patterns, walk.ints, middle, child.pattern + child.size)
    batch.side[i], batch.support[i] = fill.sides - 1, child.support
    batch.steps[i] = child.explanatory_steps
    fill.patterns += 1


@inline
def _append(sets: Sets, i: int, ints: NDArray[np.int32], start: int, stop: int) -> None:
    """Write `ints[start:stop]` as set i, the last one."""
    end = sets.starts[np.uint64(i)]
    for k in range(np.uint64(stop - start)):
        sets.items[np.uint64(end) + k] = ints[np.uint64(start) + k]
    sets.starts[np.uint64(i + 1)] = end + stop - start
