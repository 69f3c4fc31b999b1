"""The walk itself: take an entry, close the set, report it, and go down."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fourfold.kernels.jit import inline, lean_kernel
from fourfold.kernels.ordering import GOLDEN
from fourfold.kernels.sets import Sets
from fourfold.kernels.walk import BATCH_FULL, DONE, NEEDS_ROOM, Record, Walk, has_room
from fourfold.kernels.walk_bits import enter_by_bits, inherit_blocked
from fourfold.kernels.walk_lists import enter_by_lists, lay_out
from fourfold.kernels.walk_merging import merge_if_worthwhile

FILL = np.dtype([(name, np.int64) for name in ("patterns", "sides", "last_side", "limit")])


class Batch(NamedTuple):
    """Room for the patterns that the walk finds, and (one FILL record) how much of it is used."""

    fill: NDArray[np.void]
    responses: Sets
    side: NDArray[np.int32]
    explanatory: Sets
    support: NDArray[np.int64]
    steps: NDArray[np.int32]  # how many of its explanatory items were taken, and not implied


@lean_kernel
def advance(walk: Walk, batch: Batch) -> int:
    """Walk on until DONE, BATCH_FULL or NEEDS_ROOM. Nothing is left half done at a pause."""
    rules, items = walk.rules[0], len(walk.place)
    while rules.depth >= 0:
        level, child = walk.levels[np.uint64(rules.depth)], walk.levels[np.uint64(rules.depth + 1)]
        if level.cursor >= level.stop:
            rules.depth -= 1
            continue
        if not level.ready:
            if not (merge_if_worthwhile(walk, level) if level.width else lay_out(walk, level)):
                return NEEDS_ROOM
            level.ready = True
        if not has_room(
            walk, level.words_top + level.width, level.ints_top + items, level.end + 2 * items + 1
        ):
            return NEEDS_ROOM
        if _is_full(batch, items):
            return BATCH_FULL
        taken = level.cursor
        level.cursor += 1
        entry = walk.entries[np.uint64(taken)]
        barred = entry.item < rules.responses and level.response_steps >= rules.max_responses
        if barred or entry.support < rules.threshold or not _is_ours(walk, level, entry, child):
            continue
        if level.width:
            if not enter_by_bits(walk, level, taken, child):
                continue
        elif not enter_by_lists(walk, level, taken, child):
            continue
        child.support, child.ints_top = entry.support, child.pattern + child.size
        _apply_limits(walk, level, entry.item, child)
        if _is_reported(walk, child):
            _report(walk, child, batch)
        if child.cursor < child.stop:
            child.first = child.cursor if rules.unclosed else child.first
            if level.width and not rules.unclosed:
                inherit_blocked(walk, level, child)
            child.ready = False
            rules.depth += 1
    return DONE


@inline
def _is_ours(walk: Walk, level: Record, entry: Record, child: Record) -> bool:
    """Whether this task goes down an entry.

    Every task walks the top of the tree, where subtrees are large and unequal. Below it, the many
    small subtrees are dealt out by a hash of their paths. Neither depends on the threshold, so tasks
    with different thresholds still agree.
    """
    rules = walk.rules[0]
    child.budget, child.path = 0, level.path
    if level.budget <= 0:
        return True
    mixed = (np.uint64(level.path) ^ np.uint64(entry.item + 1)) * GOLDEN
    child.path = np.int64((mixed ^ mixed >> np.uint64(32)) * GOLDEN >> np.uint64(16))
    if rules.depth == 0:
        child.budget = level.budget
    elif 8 * entry.support >= walk.levels[1].support:
        is_response = entry.item < rules.responses
        child.budget = level.budget - (
            rules.response_cost if is_response else rules.explanatory_cost
        )
    return child.budget > 0 or child.path % rules.parts == rules.part


@inline
def _apply_limits(walk: Walk, level: Record, item: int, child: Record) -> None:
    """Set the child's side and steps, and which of its entries the limits allow it to take.

    Items are in core order, so every entry taken but the seed is in a core, and steps bound its size.
    """
    rules, is_response = walk.rules[0], item < walk.rules[0].responses
    child.response_steps = level.response_steps + (is_response and rules.depth > 0)
    child.explanatory_steps = level.explanatory_steps + (not is_response)
    child.side = level.side
    if is_response:
        rules.sides += 1
        fits = child.responses <= rules.max_responses or _response_core_fits(walk, child)
        child.side = rules.sides if fits else 0
    child.stop = child.end
    if not child.side or child.explanatory_steps >= rules.max_explanatory:
        child.stop = _first_entry_from(walk, child, rules.responses)
    elif not _starts_early(walk, child):
        child.stop = _first_entry_from(walk, child, rules.first_below)


@inline
def _first_entry_from(walk: Walk, child: Record, item: int) -> int:
    i = child.cursor
    while i < child.end and walk.entries[np.uint64(i)].item < item:
        i += 1
    return i


@inline
def _starts_early(walk: Walk, child: Record) -> bool:
    """Whether the pattern has an explanatory item below `first_below`."""
    if child.size == child.responses:
        return False
    return walk.ints[np.uint64(child.pattern + child.responses)] < walk.rules[0].first_below


@inline
def _response_core_fits(walk: Walk, child: Record) -> bool:
    on, size = walk.witnesses[-1], 0
    for w in range(len(on)):
        on[w] = ~np.uint64(0)
    for item in walk.ints[child.pattern : child.pattern + child.responses]:
        lost = np.uint64(0)
        for w in range(len(on)):
            lost |= on[w] & ~walk.witnesses[item, w]
            on[w] &= walk.witnesses[item, w]
        size += lost != 0
    return size <= walk.rules[0].max_responses


@inline
def _is_reported(walk: Walk, child: Record) -> bool:
    rules = walk.rules[0]
    ours = child.budget <= 0 or child.path % rules.parts == rules.part
    return ours and child.side != 0 and _starts_early(walk, child)


@inline
def _is_full(batch: Batch, items: int) -> bool:
    fill = batch.fill[0]
    responses = batch.responses.starts[np.uint64(fill.sides)]
    explanatory = batch.explanatory.starts[np.uint64(fill.patterns)]
    return fill.patterns == fill.limit or max(responses, explanatory) + items > len(
        batch.explanatory.items
    )


@inline
def _report(walk: Walk, child: Record, batch: Batch) -> None:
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
    end = sets.starts[np.uint64(i)]
    for k in range(np.uint64(stop - start)):
        sets.items[np.uint64(end) + k] = ints[np.uint64(start) + k]
    sets.starts[np.uint64(i + 1)] = end + stop - start
