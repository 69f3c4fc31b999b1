"""The walk itself: take an entry, close the set, report it, and go down."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fourfold.data.sets import Sets
from fourfold.execution.jit import inline, lean_kernel
from fourfold.mining.walk import BATCH_FULL, DONE, NEEDS_ROOM, Record, Walk
from fourfold.mining.walk_bits import enter_by_bits, inherit_blocked
from fourfold.mining.walk_lists import enter_by_lists, lay_out
from fourfold.mining.walk_merging import merge_if_worthwhile
from fourfold.mining.walk_steps import apply_limits, fits_a_child, is_reported, take_entry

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
        if not fits_a_child(walk, level, 0):
            return NEEDS_ROOM
        if _is_full(batch, items):
            return BATCH_FULL
        taken = take_entry(walk, level, child)
        if taken < 0:
            continue
        if level.width:
            if not enter_by_bits(walk, level, taken, child):
                continue
        elif not enter_by_lists(walk, level, taken, child):
            continue
        apply_limits(walk, level, taken, child)
        if is_reported(walk, child):
            _report(walk, child, batch)
        if child.cursor < child.stop:
            child.first = child.cursor if rules.unclosed else child.first
            if level.width and not rules.unclosed:
                inherit_blocked(walk, level, child)
            child.ready = False
            rules.depth += 1
    return DONE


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
