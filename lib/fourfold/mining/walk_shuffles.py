"""One walk for many shuffles, which finds the tables that may beat a shuffle's best p.

A pattern that is closed among a shuffle's 1s is closed among all the rows too, so the walk is over
those, and goes on while some shuffle has enough 1s left. Cheap lower bounds on p rule out nearly
every pair of node and shuffle. The tables that remain go to the caller, who tests them properly.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fourfold.data.blocks import VECTOR, Words
from fourfold.data.simd import load, popcounts, splat, store, total
from fourfold.execution.jit import inline, lean_kernel
from fourfold.mining.bounds import least_log_p, reach, rules_out
from fourfold.mining.shuffles import Shuffles, add_rows, rows_in
from fourfold.mining.walk import BATCH_FULL, DONE, NEEDS_ROOM, Record, Walk
from fourfold.mining.walk_bits import covers, enter_by_bits, inherit_blocked
from fourfold.mining.walk_steps import (
    apply_limits,
    core_fits,
    fits_a_child,
    is_reported,
    take_entry,
)

Floats = NDArray[np.float64]


class Screen(NamedTuple):
    """What a table must beat, and scratch space for the node at hand."""

    threshold: int  # the minimum support
    best: Floats  # each shuffle's best ln p so far
    attainable: Floats  # by support: no table with that many rows on, or fewer, has a lower ln p
    exact: bool  # whether p is at least the probability of the observed table, as Fisher's is
    spoils: Words  # [items, words]: the rows that an item keeps out of b and d
    rows: Words  # [2, words]: the node's off rows, and scratch
    sizes: NDArray[np.int64]  # [2, strata]: its rows on and off
    support: NDArray[np.int32]  # a, over all strata
    b: NDArray[np.int32]  # [strata × shuffles]
    excess: Floats  # of a over its mean
    variance: Floats
    bound_at: Floats  # by a, where b has not been counted; NaN if not known yet


class Suspects(NamedTuple):
    number: NDArray[np.int64]  # of them, in an array of one
    shuffle: NDArray[np.int64]
    tables: NDArray[np.int64]  # [room, strata, 4]


@lean_kernel
def advance_shuffled(walk: Walk, shuffles: Shuffles, screen: Screen, suspects: Suspects) -> int:
    """As `advance`. Each level keeps its cell a, by stratum and shuffle, after its pattern."""
    rules, size = walk.rules[0], len(screen.b)
    while rules.depth >= 0:
        level, child = walk.levels[rules.depth], walk.levels[rules.depth + 1]
        if level.cursor >= level.stop:
            rules.depth -= 1
            continue
        if not fits_a_child(walk, level, size):
            return NEEDS_ROOM
        if suspects.number[0] + len(screen.best) > len(suspects.shuffle):
            return BATCH_FULL
        taken = take_entry(walk, level, child)
        if taken < 0 or not enter_by_bits(walk, level, taken, child):
            continue
        apply_limits(walk, level, taken, child)
        a = walk.ints[child.ints_top : child.ints_top + size]
        child.ints_top += size
        _count_a(walk, shuffles, screen, level, child, a)
        if _any_alive(screen, child, a):
            inherit_blocked(walk, level, child)
            if is_reported(walk, child):
                _screen(walk, shuffles, screen, child, a, suspects)
            rules.depth += 1
    return DONE


@inline
def _count_a(
    walk: Walk, shuffles: Shuffles, screen: Screen, level: Record, child: Record, a: NDArray
) -> None:
    """From the parent's counts, if fewer rows were lost than kept."""
    from_parent = 2 * child.support > level.support > 0
    inherited, rows = walk.ints[level.ints_top - len(a) :], screen.rows[1]
    for j in range(len(a)):
        a[j] = inherited[j] if from_parent else 0
    for w in range(0, child.width, VECTOR):
        kept = load(walk.words, child.rows + w)
        store(rows, w, kept ^ load(walk.words, level.rows + w) if from_parent else kept)
    add_rows(shuffles, rows, a, -1 if from_parent else 1)


@inline
def _any_alive(screen: Screen, child: Record, a: NDArray[np.int32]) -> bool:
    support, best, size = screen.support, screen.best, len(screen.best)
    for j in range(size):
        support[j] = a[j]
    for start in range(size, len(a), size):
        stratum = a[start:]
        for j in range(size):
            support[j] += stratum[j]
    threshold, attainable, alive = screen.threshold, screen.attainable[child.support], False
    for j in range(size):
        alive |= (support[j] >= threshold) & (attainable < best[j])
    return alive


@inline
def _screen(
    walk: Walk, shuffles: Shuffles, screen: Screen, child: Record, a: NDArray, suspects: Suspects
) -> None:
    on, off = child.support, _find_off(walk, shuffles, screen, child)
    neither = shuffles.strata[-1] - on - off
    if not off:  # an empty margin
        return
    # Counting b for every shuffle would dwarf all else where many rows are off and many are not.
    lazy = len(shuffles.ones) == 1 and (not neither or min(off, neither) > 4 * on + 256)
    if lazy:
        for value in screen.support:
            screen.bound_at[value] = np.nan
    else:
        _count_b(walk, shuffles, screen, child, a, neither < off)
        _moments(screen, a)
    threshold, slack, fits = screen.threshold, 0.5 * math.log(1 + 6 * on), False
    for j in range(len(screen.best)):
        best = screen.best[j]
        if screen.support[j] < threshold:
            continue
        if lazy:
            if _lazy_bound(shuffles, screen, a[j], on, off) >= best:
                continue
            screen.b[j] = (
                _ones_among(shuffles, screen.rows[0], j) if neither else shuffles.ones[0] - a[j]
            )
        elif rules_out(screen.excess[j], screen.variance[j], -best - slack, screen.exact):
            continue
        if (
            len(shuffles.ones) == 1
            and least_log_p(a[j], screen.b[j], on, off, screen.exact) >= best
        ):
            continue
        fits = fits or core_fits(
            walk, child.pattern + 1, child.size - 1, walk.rules[0].max_explanatory
        )
        if not fits:
            return
        if _is_closed(walk, child, shuffles.by_shuffle[j]):
            _add_suspect(screen, a, j, suspects)


@inline
def _find_off(walk: Walk, shuffles: Shuffles, screen: Screen, child: Record) -> int:
    off, known = screen.rows[0], walk.levels[1].rows
    for w in range(0, child.width, VECTOR):
        rows = load(walk.words, known + w) & ~load(walk.words, child.rows + w)
        for item in walk.ints[child.pattern + 1 : child.pattern + child.size]:
            rows &= ~load(screen.spoils, item * child.width + w)
        store(off, w, rows)
    count = 0
    for k in range(len(shuffles.ones)):
        screen.sizes[0, k] = rows_in(shuffles, walk.words[child.rows :], k)
        screen.sizes[1, k] = rows_in(shuffles, off, k)
        count += screen.sizes[1, k]
    return count


@inline
def _count_b(
    walk: Walk, shuffles: Shuffles, screen: Screen, child: Record, a: NDArray, by_the_rest: bool
) -> None:
    """Count the off rows, or else take a and the rows in no cell from all the 1s."""
    rows, size, known = screen.rows[1], len(screen.best), walk.levels[1].rows
    for k in range(len(shuffles.ones)):
        ones, stratum_a, stratum_b = shuffles.ones[k], a[k * size :], screen.b[k * size :]
        for j in range(size):
            stratum_b[j] = ones - stratum_a[j] if by_the_rest else 0
    for w in range(0, child.width, VECTOR):
        not_on = load(walk.words, known + w) & ~load(walk.words, child.rows + w)
        store(rows, w, load(screen.rows, w) ^ not_on if by_the_rest else load(screen.rows, w))
    add_rows(shuffles, rows, screen.b, -1 if by_the_rest else 1)


@inline
def _moments(screen: Screen, a: NDArray[np.int32]) -> None:
    """Each shuffle's a less its mean, and (a shade under) its variance, given the margins."""
    excess, variance, size = screen.excess, screen.variance, len(screen.best)
    for j in range(size):
        excess[j] = variance[j] = 0.0
    for k in range(screen.sizes.shape[1]):
        on, off = screen.sizes[0, k], screen.sizes[1, k]
        if on and off:
            n, share = float(on + off), on / (on + off)
            spread, stratum_a, stratum_b = (
                share * (1 - share) / n,
                a[k * size :],
                screen.b[k * size :],
            )
            for j in range(size):
                ones = float(stratum_a[j] + stratum_b[j])
                excess[j] += stratum_a[j] - share * ones
                variance[j] += spread * ones * (n - ones)


@inline
def _lazy_bound(shuffles: Shuffles, screen: Screen, a: int, on: int, off: int) -> float:
    """The bound for a, at whichever end of b's range is the more extreme."""
    if math.isnan(screen.bound_at[a]):
        rows, ones = shuffles.strata[-1] - on, shuffles.ones[0] - a
        mean = off * ones / rows
        far = reach(mean * (1 - ones / rows) * (rows - off) / max(1, rows - 1))
        low, high = max(0, off - (rows - ones), int(mean - far)), min(off, ones, int(mean + far))
        screen.bound_at[a] = min(
            least_log_p(a, low, on, off, screen.exact), least_log_p(a, high, on, off, screen.exact)
        )
    return screen.bound_at[a]


@inline
def _ones_among(shuffles: Shuffles, rows: Words, j: int) -> int:
    counts = splat(0)
    for w in range(0, len(rows), VECTOR):
        counts += popcounts(load(rows, w) & load(shuffles.by_shuffle, j * len(rows) + w))
    return total(counts)


@inline
def _is_closed(walk: Walk, child: Record, ones: Words) -> bool:
    """Whether no further item is in all of the node's rows that a shuffle makes 1."""
    words, rows, closed = walk.words, child.words_top, True
    for w in range(0, child.width, VECTOR):
        store(words, rows + w, load(words, child.rows + w) & load(ones, w))
    for entry in walk.entries[child.first : child.end]:
        closed = closed and not covers(words, entry.at, rows, child.width)
    return closed


@inline
def _add_suspect(screen: Screen, a: NDArray[np.int32], j: int, suspects: Suspects) -> None:
    table = suspects.tables[suspects.number[0]]
    for k in range(len(table)):
        table[k, 0], table[k, 1] = a[k * len(screen.best) + j], screen.b[k * len(screen.best) + j]
        table[k, 2], table[k, 3] = (
            screen.sizes[0, k] - table[k, 0],
            screen.sizes[1, k] - table[k, 1],
        )
    suspects.shuffle[suspects.number[0]] = j
    suspects.number[0] += 1
