"""Grouping the equal rows of a matrix, and sorting millions of sets."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fourfold.data.arrays import pooled
from fourfold.data.hashing import GOLDEN
from fourfold.data.sets import Sets
from fourfold.data.simd import prefetch
from fourfold.data.types import Integers
from fourfold.execution import driver_cores, in_threads
from fourfold.execution.jit import inline, lean_kernel

_AHEAD = 16  # how many rows ahead to prefetch
_TASK_SETS = 2**13  # one task sorts about as many, at least


class Groups(NamedTuple):
    """A partition of rows into groups, numbered in order of appearance."""

    of: Integers  # each row's group
    first: Integers  # each group's first row, ascending


def group_rows(rows: Integers, tags: Integers | None = None) -> Groups:
    """Group the equal rows of a matrix, in linear time. Rows whose `tags` differ are not equal."""
    size = len(rows)
    tags = np.zeros(size, np.int64) if tags is None else tags
    groups = Groups(pooled(size, np.int64), pooled(size, np.int64))
    slots = np.zeros(2 << size.bit_length(), np.uint32)
    found = _group(np.ascontiguousarray(rows), tags, slots, groups)
    return Groups(groups.of, groups.first[:found].copy())


@lean_kernel
def _group(rows: Integers, tags: Integers, slots: NDArray[np.uint32], groups: Groups) -> int:
    """Fill `groups` by open addressing in `slots`, and return the number of groups."""
    mask, found = len(slots) - 1, 0
    for i in range(len(rows)):  # `of` holds each row's slot until it gets the row's group
        mixed = np.uint64(tags[i]) * GOLDEN
        for value in rows[i]:
            mixed = (mixed ^ mixed >> np.uint64(29) ^ np.uint64(value)) * GOLDEN
        groups.of[i] = np.int64(mixed >> np.uint64(31)) & mask
    for i in range(len(rows)):
        prefetch(slots, groups.of[min(i + 2 * _AHEAD, len(rows) - 1)])
        soon = np.int64(slots[np.uint64(groups.of[min(i + _AHEAD, len(rows) - 1)])]) - 1
        prefetch(rows, soon * rows.shape[1])
        prefetch(tags, soon)
        prefetch(groups.of, soon)
        slot = groups.of[i]
        while slots[np.uint64(slot)] and not _same(rows, tags, i, slots[np.uint64(slot)] - 1):
            slot = (slot + 1) & mask
        if slots[np.uint64(slot)]:
            groups.of[i] = groups.of[np.uint64(slots[np.uint64(slot)] - 1)]
        else:
            slots[np.uint64(slot)], groups.of[i], groups.first[found] = i + 1, found, i
            found += 1
    return found


@inline
def _same(rows: Integers, tags: Integers, i: int, j: int) -> bool:
    difference = tags[np.uint64(i)] ^ tags[np.uint64(j)]
    for k in range(rows.shape[1]):
        difference |= rows[np.uint64(i), k] ^ rows[np.uint64(j), k]
    return difference == 0


class _Buckets(NamedTuple):
    """Sets in buckets. Each has a 64-bit prefix key, which decides most comparisons."""

    starts: Integers  # of each bucket in `order`
    order: Integers
    keys: NDArray[np.uint64]


class Placed(NamedTuple):
    """Some consecutive sets, in groups that each have a run of places in the order."""

    span: slice
    group: Integers  # of each of these sets
    starts: Integers  # each group's first place


def sort_sets(
    sets: Sets, parts: Sequence[Placed], starts: Integers, kind: NDArray[np.int32], ranks: Integers
) -> Integers:
    """The order of the sets: by bucket, then by `ranks[kind]`, then lexicographically.

    `starts` has each bucket's first place, and then the end. A group lies within one bucket.
    """
    buckets = _Buckets(starts, pooled(sets.number, np.int64), pooled(sets.number, np.uint64))
    rank_bits, bits = (int(x.max(initial=0) + 1).bit_length() for x in (ranks, sets.items))
    key = _Key(kind, ranks, (64 - rank_bits) // bits, bits)

    def scatter(part: Placed) -> None:
        _scatter(sets, part.span.start, part.group, part.starts.copy(), key, buckets)

    def sort_range(ends: tuple[int, int]) -> None:
        some = starts[ends[0] : ends[1] + 1]
        longest = int(np.diff(some).max(initial=0))
        spare = _Buckets(some, np.empty(longest, np.int64), np.empty(longest, np.uint64))
        _sort_buckets(sets, buckets._replace(starts=some), spare)

    step = max(_TASK_SETS, sets.number // (8 * driver_cores()))
    cuts = np.searchsorted(starts, [*range(0, sets.number, step), sets.number]).tolist()
    in_threads(scatter, parts)
    in_threads(sort_range, list(pairwise(cuts)))
    return buckets.order


class _Key(NamedTuple):
    """A set's prefix key is `ranks[kind]`, and then its first `fit` members in `bits` bits each."""

    kind: NDArray[np.int32]
    ranks: Integers
    fit: int
    bits: int


@lean_kernel
def _scatter(
    sets: Sets, first: int, group: Integers, ends: Integers, layout: _Key, buckets: _Buckets
) -> None:
    """Put each set from `first` on in the next place of its group, with its key."""
    kind, ranks, fit, bits = layout
    for j in range(len(group)):
        soon = ends[np.uint64(group[min(j + _AHEAD, len(group) - 1)])]
        prefetch(buckets.order, soon)
        prefetch(buckets.keys, soon)
        i = np.uint64(first + j)
        start = sets.starts[i]
        key, used = (
            np.uint64(ranks[np.uint32(kind[i])]),
            min(fit, sets.starts[first + j + 1] - start),
        )
        for k in range(used):
            key = key << np.uint64(bits) | np.uint64(sets.items[np.uint64(start + k)] + 1)
        at = np.uint64(ends[np.uint64(group[j])])
        ends[np.uint64(group[j])] += 1
        buckets.order[at], buckets.keys[at] = i, key << np.uint64(bits * (fit - used))


@lean_kernel
def _sort_buckets(sets: Sets, buckets: _Buckets, spare: _Buckets) -> None:
    """Sort each bucket in place, by bottom-up merging."""
    for t in range(len(buckets.starts) - 1):
        start, stop = buckets.starts[t], buckets.starts[t + 1]
        run = 1
        while run < stop - start:
            for low in range(start, stop - run, 2 * run):
                _merge(sets, buckets, spare, low, low + run, min(low + 2 * run, stop))
            run *= 2


@inline
def _merge(
    sets: Sets, buckets: _Buckets, spare: _Buckets, start: int, middle: int, stop: int
) -> None:
    """Merge the sorted runs `start:middle` and `middle:stop`."""
    order, keys = buckets.order, buckets.keys
    for k in range(middle - start):
        spare.order[k], spare.keys[k] = order[np.uint64(start + k)], keys[np.uint64(start + k)]
    left, right, to = np.uint64(0), np.uint64(middle), np.uint64(start)
    while to < right and right < np.uint64(stop):
        i, key, j, other_key = spare.order[left], spare.keys[left], order[right], keys[right]
        take = np.uint64(_before(sets, other_key, j, key, i))
        # By masks, as a branch on the outcome would be mispredicted half the time.
        order[to], keys[to] = i ^ (i ^ j) & -np.int64(take), key ^ (key ^ other_key) & -take
        left, right, to = left + np.uint64(1) - take, right + take, to + np.uint64(1)
    for k in range(right - to):
        order[to + k], keys[to + k] = spare.order[left + k], spare.keys[left + k]


@inline
def _before(sets: Sets, key: int, i: int, other_key: int, j: int) -> bool:
    """Whether set i sorts strictly before set j, given their prefix keys."""
    if key != other_key:
        return key < other_key
    x, y = sets.starts[np.uint64(i)], sets.starts[np.uint64(j)]
    size, other_size = sets.starts[np.uint64(i + 1)] - x, sets.starts[np.uint64(j + 1)] - y
    for k in range(min(size, other_size)):
        if sets.items[np.uint64(x + k)] != sets.items[np.uint64(y + k)]:
            return sets.items[np.uint64(x + k)] < sets.items[np.uint64(y + k)]
    return size < other_size


def rank_sets(sets: Sets) -> Integers:
    """Each set's dense rank in lexicographic order: equal sets share a rank."""
    ranks = np.zeros(sets.number, np.int64)
    starts, kind = np.array([0, sets.number]), ranks.astype(np.int32)
    whole = Placed(slice(0, sets.number), ranks, starts)
    _rank(sets, sort_sets(sets, [whole], starts, kind, ranks), ranks)
    return ranks


@lean_kernel
def _rank(sets: Sets, order: Integers, ranks: Integers) -> None:
    for k in range(1, len(order)):
        ranks[order[k]] = ranks[order[k - 1]] + _before(sets, 0, order[k - 1], 0, order[k])
