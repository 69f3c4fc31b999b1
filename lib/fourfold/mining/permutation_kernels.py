"""One walk of the pattern tree for many permutations, to find the smallest p-value of each.

A pattern that is closed among a permutation's 1s is closed among all the rows too, so the walk is
over all the rows, and descends while some permutation has enough support. Lower bounds on p rule
out nearly every pair of node and permutation. The caller tests the tables that remain.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fourfold.data.blocks import VECTOR
from fourfold.data.simd import load, popcounts, splat, store, total
from fourfold.data.types import Floats, Words
from fourfold.execution.jit import inline, lean_kernel
from fourfold.mining.permutation_bounds import least_log_p, moments_of, rules_out
from fourfold.mining.permutation_sampling import Permutations, add_rows, rows_in
from fourfold.mining.tree_kernels import core_fits, descend, is_reported, next_node
from fourfold.mining.tree_nodes import covers
from fourfold.mining.tree_state import AT_NODE, BATCH_FULL, Record, Walk, set_entry


class Workspace(NamedTuple):
    """The smallest p-values so far, and scratch space for the current node."""

    threshold: int  # the minimum support
    doubtful: int  # with fewer rows than this, it is unlikely that any permutation reaches it
    best: Floats  # each permutation's best ln p so far
    worst: float  # the largest of those
    attainable: Floats  # by support: no table with that many rows on, or fewer, has a lower ln p
    exact: bool  # whether p is at least the probability of the observed table, as Fisher's is
    excluded: Words  # [items, words]: the rows that an item keeps out of b and d
    rows: Words  # [2, words]: the node's off rows, and scratch
    sizes: NDArray[np.int64]  # [2, strata]: its rows on and off
    support: NDArray[np.int32]  # a, over all strata
    b: NDArray[np.int32]  # [strata × permutations]
    excess: Floats  # of a over its mean
    variance: Floats
    bound_at: Floats  # a lower bound on ln p by a, where b has not been counted


class Candidates(NamedTuple):
    """Tables that may lower their permutation's smallest p-value."""

    number: NDArray[np.int64]  # of them, in an array of one
    permutation: NDArray[np.int64]
    tables: NDArray[np.int64]  # [room, strata, 4]


@lean_kernel
def advance_permuted(
    walk: Walk, permutations: Permutations, work: Workspace, candidates: Candidates
) -> int:
    """Collect candidate tables until DONE, BATCH_FULL or NEEDS_ROOM. Call again to resume.

    Each level stores its cell a, by stratum and permutation, after its pattern. Rows are not
    merged, as each has its own permuted responses.
    """
    rules, size = walk.rules[0], len(work.b)
    while candidates.number[0] + len(work.best) <= len(candidates.permutation):
        status = next_node(walk, None, None, size)
        if status != AT_NODE:
            return status
        level, child = walk.levels[rules.depth], walk.levels[rules.depth + 1]
        a = walk.ints[child.ints_top : child.ints_top + size]
        child.ints_top += size
        _count_a(walk, permutations, work, level, child, a)
        if _can_improve(work, child.support, a):
            descend(walk)
            if is_reported(walk, child):
                _find_candidates(walk, permutations, work, child, a, candidates)
            if child.stop == child.end:
                _drop_hopeless(walk, permutations, work, child)
    return BATCH_FULL


@inline
def _drop_hopeless(walk: Walk, permutations: Permutations, work: Workspace, node: Record) -> None:
    """Remove the rare open entries that no permutation makes frequent, as most nodes would be."""
    words, entries, rows, end = walk.words, walk.entries, work.rows[1], node.cursor
    for i in range(node.cursor, node.end):
        item, support, at = entries[i].item, entries[i].support, entries[i].at
        if support < work.doubtful:
            for w in range(0, node.width, VECTOR):
                store(rows, w, load(words, node.rows + w) & load(words, at + w))
            for j in range(len(work.b)):
                work.b[j] = 0
            add_rows(permutations, rows, work.b, 1)
            if not _is_frequent(work, work.b):
                continue
        set_entry(walk, end, item, support, at)
        end += 1
    node.stop = node.end = end


@inline
def _count_a(
    walk: Walk,
    permutations: Permutations,
    work: Workspace,
    level: Record,
    child: Record,
    a: NDArray,
) -> None:
    """Count cell a for every permutation: by subtraction, if the node kept most rows."""
    from_parent = 2 * child.support > level.support > 0
    inherited, rows = walk.ints[level.ints_top - len(a) :], work.rows[1]
    for j in range(len(a)):
        a[j] = inherited[j] if from_parent else 0
    for w in range(0, child.width, VECTOR):
        kept = load(walk.words, child.rows + w)
        store(rows, w, kept ^ load(walk.words, level.rows + w) if from_parent else kept)
    add_rows(permutations, rows, a, -1 if from_parent else 1)


@inline
def _is_frequent(work: Workspace, a: NDArray[np.int32]) -> bool:
    """Sum cell a over the strata into `support`, and say whether any permutation has enough."""
    support, size, most = work.support, len(work.best), np.int32(0)
    for j in range(size):
        support[j] = a[j]
    for start in range(size, len(a), size):
        stratum = a[start:]
        for j in range(size):
            support[j] += stratum[j]
    for j in range(size):
        most = max(most, support[j])
    return bool(most >= work.threshold)


@inline
def _can_improve(work: Workspace, rows: int, a: NDArray[np.int32]) -> bool:
    """Whether a node of so many rows, or a descendant, could lower some smallest p-value."""
    support, best, alive = work.support, work.best, False
    threshold, attainable = work.threshold, work.attainable[rows]
    for j in range(len(best) if _is_frequent(work, a) else 0):
        alive |= (support[j] >= threshold) & (attainable < best[j])
    return alive


@inline
def _find_candidates(
    walk: Walk,
    permutations: Permutations,
    work: Workspace,
    child: Record,
    a: NDArray,
    candidates: Candidates,
) -> None:
    """Add the node's table under each permutation for which no bound rules it out."""
    on, off = child.support, _find_off(walk, permutations, work, child)
    neither = permutations.strata[-1] - on - off
    if not off:  # an empty margin
        return
    # Counting b for all permutations would dominate where many rows are off and many are not.
    is_plain = len(permutations.ones) == 1
    lazy = is_plain and (not neither or min(off, neither) > 4 * on + 256)
    if lazy:
        if not _bound_by_a(permutations, work, on, off):
            return
    else:
        _count_b(walk, permutations, work, child, a, neither < off)
        _moments(work, a)
    threshold, slack, fits = work.threshold, 0.5 * math.log(1 + 6 * on), False
    limit = walk.rules[0].max_explanatory
    for j in range(len(work.best)):
        best = work.best[j]
        if lazy:
            if work.bound_at[np.uint32(a[j])] >= best:
                continue
            work.b[j] = permutations.ones[0] - a[j]
            if neither:
                work.b[j] = _ones_among(permutations, work.rows[0], j)
            excess, variance = moments_of(a[j], work.b[j], on, off)
        else:
            excess, variance = work.excess[j], work.variance[j]
        if (work.support[j] < threshold) | rules_out(excess, variance, -best - slack, work.exact):
            continue
        if is_plain and least_log_p(a[j], work.b[j], on, off, work.exact) >= best:
            continue
        fits = fits or core_fits(walk, child.pattern + 1, child.size - 1, limit)
        if not fits:
            return
        if _is_closed(walk, child, permutations.by_permutation[j]):
            _add_candidate(work, a, j, candidates)


@inline
def _find_off(walk: Walk, permutations: Permutations, work: Workspace, child: Record) -> int:
    """Find the rows where the explanatory side is off, fill `sizes`, and return their number."""
    off, known = work.rows[0], walk.levels[1].rows
    for w in range(0, child.width, VECTOR):
        rows = load(walk.words, known + w) & ~load(walk.words, child.rows + w)
        for item in walk.ints[child.pattern + 1 : child.pattern + child.size]:
            rows &= ~load(work.excluded, item * child.width + w)
        store(off, w, rows)
    count = 0
    for k in range(len(permutations.ones)):
        work.sizes[0, k] = rows_in(permutations.strata, walk.words[child.rows :], k)
        work.sizes[1, k] = rows_in(permutations.strata, off, k)
        count += work.sizes[1, k]
    return count


@inline
def _count_b(
    walk: Walk,
    permutations: Permutations,
    work: Workspace,
    child: Record,
    a: NDArray,
    by_the_rest: bool,
) -> None:
    """Count cell b for every permutation: directly, or from the rows that are in no cell."""
    rows, size, known = work.rows[1], len(work.best), walk.levels[1].rows
    for k in range(len(permutations.ones)):
        ones, stratum_a, stratum_b = permutations.ones[k], a[k * size :], work.b[k * size :]
        for j in range(size):
            stratum_b[j] = ones - stratum_a[j] if by_the_rest else 0
    for w in range(0, child.width, VECTOR):
        not_on = load(walk.words, known + w) & ~load(walk.words, child.rows + w)
        store(rows, w, load(work.rows, w) ^ not_on if by_the_rest else load(work.rows, w))
    add_rows(permutations, rows, work.b, -1 if by_the_rest else 1)


@inline
def _moments(work: Workspace, a: NDArray[np.int32]) -> None:
    """Each permutation's a less its mean, and a lower bound on its variance, given the margins."""
    excess, variance, size = work.excess, work.variance, len(work.best)
    for j in range(size):
        excess[j] = variance[j] = 0.0
    for k in range(work.sizes.shape[1]):
        on, off = work.sizes[0, k], work.sizes[1, k]
        if on and off:
            stratum_a, stratum_b = a[k * size :], work.b[k * size :]
            for j in range(size):
                own = moments_of(stratum_a[j], stratum_b[j], on, off)
                excess[j] += own[0]
                variance[j] += own[1]


@inline
def _likely_b(permutations: Permutations, off: Words) -> tuple[int, int]:
    """The range of cell b, a sum of hypergeometric counts, but for a negligible chance."""
    starts, ones = permutations.groups
    mean = variance = 0.0
    for k in range(len(ones)):
        size, taken = starts[k + 1] - starts[k], rows_in(starts, off, k)
        rate = ones[k] / size
        mean += taken * rate
        variance += taken * rate * (1 - rate) * (size - taken) / max(1, size - 1)
    reach = 8 * math.sqrt(variance) + 22  # exceeded with a chance below 1e-13 (Bernstein)
    return int(mean - reach), int(mean + reach)


@inline
def _bound_by_a(permutations: Permutations, work: Workspace, on: int, off: int) -> bool:
    """Fill `bound_at` for each a that occurs, and say whether any could lower a smallest p-value.

    p only falls towards the extremes of a, so the bounds are needed from each of those until one
    rules out every permutation.
    """
    least, most = np.int32(on), np.int32(0)
    for j in range(len(work.support)):
        least, most = min(least, work.support[j]), max(most, work.support[j])
    for a in range(least, most + 1):
        work.bound_at[a] = 0.0
    low, high = _likely_b(permutations, work.rows[0])
    bottom, top, promising = max(int(least), work.threshold), int(most), False
    for step in (-1, 1):
        for a in range(top if step < 0 else bottom, bottom - 1 if step < 0 else top + 1, step):
            bound = _lazy_bound(permutations, work, a, on, off, low, high)
            if bound >= work.worst or work.bound_at[a]:
                break
            work.bound_at[a], promising = bound, True
    return promising


@inline
def _lazy_bound(
    permutations: Permutations, work: Workspace, a: int, on: int, off: int, low: int, high: int
) -> float:
    """A lower bound on ln p from a alone, taking b at the worse end of `low` to `high`."""
    rows, ones = permutations.strata[-1] - on, permutations.ones[0] - a
    least, most = max(0, off - (rows - ones)), min(off, ones)
    return min(
        least_log_p(a, min(max(low, least), most), on, off, work.exact),
        least_log_p(a, min(max(high, least), most), on, off, work.exact),
    )


@inline
def _ones_among(permutations: Permutations, rows: Words, j: int) -> int:
    """How many of `rows` are 1 under permutation j."""
    counts = splat(0)
    for w in range(0, len(rows), VECTOR):
        counts += popcounts(load(rows, w) & load(permutations.by_permutation, j * len(rows) + w))
    return total(counts)


@inline
def _is_closed(walk: Walk, child: Record, ones: Words) -> bool:
    """Whether no further item is in all of the node's rows that a permutation makes 1."""
    words, rows, closed = walk.words, child.words_top, True
    for w in range(0, child.width, VECTOR):
        store(words, rows + w, load(words, child.rows + w) & load(ones, w))
    for entry in walk.entries[child.first : child.end]:
        closed = closed and not covers(words, entry.at, rows, child.width)
    return closed


@inline
def _add_candidate(work: Workspace, a: NDArray[np.int32], j: int, candidates: Candidates) -> None:
    """Append the node's table, by stratum, under permutation j."""
    table = candidates.tables[candidates.number[0]]
    for k in range(len(table)):
        table[k, 0], table[k, 1] = a[k * len(work.best) + j], work.b[k * len(work.best) + j]
        table[k, 2], table[k, 3] = (
            work.sizes[0, k] - table[k, 0],
            work.sizes[1, k] - table[k, 1],
        )
    candidates.permutation[candidates.number[0]] = j
    candidates.number[0] += 1
