"""Grouping equal rows of integers, and putting millions of tied sets in order."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fourfold.data.sets import Sets
from fourfold.data.simd import prefetch
from fourfold.execution.jit import inline, lean_kernel

Integers = NDArray[np.int64]

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
"""2^64 over the golden ratio: multiplying by it spreads any bits over the high ones."""

_AHEAD = 16  # rows between asking for a slot and using it
_RUN = 12  # sorted by insertion before merging begins


class Groups(NamedTuple):
    of: Integers  # each row's group
    first: Integers  # each group's first row, ascending


def group_rows(rows: Integers, tags: Integers | None = None) -> Groups:
    """Group the equal rows of a matrix, in linear time. Rows whose `tags` differ are not equal."""
    size = len(rows)
    tags = np.zeros(size, np.int64) if tags is None else tags
    groups = Groups(np.empty(size, np.int64), np.empty(size, np.int64))
    slots = np.zeros(2 << size.bit_length(), np.uint32)
    found = _group(np.ascontiguousarray(rows), tags, slots, groups)
    return Groups(groups.of, groups.first[:found].copy())


@lean_kernel
def _group(rows: Integers, tags: Integers, slots: NDArray[np.uint32], groups: Groups) -> int:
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


class Tiers(NamedTuple):
    """Sets sorted into tiers, with a key each that settles most ties without a look at the set."""

    starts: Integers  # of each tier in `order`
    order: Integers
    keys: NDArray[np.uint64]


def tiers_of(sets: Sets, tier: Integers, lead: Integers) -> Tiers:
    """Sort the sets by `tier`. `settle` then orders each tier by `lead`, and then by members."""
    starts = Sets.of_sizes(np.bincount(tier), []).starts
    tiers = Tiers(starts, np.empty(len(tier), np.int64), np.empty(len(tier), np.uint64))
    lead_bits, item_bits = (
        int(each.max(initial=0) + 1).bit_length() for each in (lead, sets.items)
    )
    _scatter(sets, tier, lead, (64 - lead_bits) // item_bits, item_bits, starts.copy(), tiers)
    return tiers


@lean_kernel
def _scatter(
    sets: Sets, tier: Integers, lead: Integers, fit: int, bits: int, ends: Integers, tiers: Tiers
) -> None:
    for i in range(len(tier)):
        prefetch(ends, tier[min(i + 2 * _AHEAD, len(tier) - 1)])
        soon = ends[np.uint64(tier[min(i + _AHEAD, len(tier) - 1)])]
        prefetch(tiers.order, soon)
        prefetch(tiers.keys, soon)
        start = sets.starts[i]
        key, used = np.uint64(lead[i]), min(fit, sets.starts[i + 1] - start)
        for k in range(used):
            key = key << np.uint64(bits) | np.uint64(sets.items[np.uint64(start + k)] + 1)
        at = np.uint64(ends[np.uint64(tier[i])])
        ends[np.uint64(tier[i])] += 1
        tiers.order[at], tiers.keys[at] = i, key << np.uint64(bits * (fit - used))


def settle(sets: Sets, tiers: Tiers, first: int, last: int) -> None:
    """Sort the tiers from `first` up to `last` in place. Threads may settle different tiers."""
    starts = tiers.starts[first : last + 1]
    longest = int(np.diff(starts).max(initial=0))
    spare = Tiers(starts, np.empty(longest, np.int64), np.empty(longest, np.uint64))
    _settle(sets, tiers._replace(starts=starts), spare)


@lean_kernel
def _settle(sets: Sets, tiers: Tiers, spare: Tiers) -> None:
    for t in range(len(tiers.starts) - 1):
        start, stop = tiers.starts[t], tiers.starts[t + 1]
        for low in range(start, stop, _RUN):
            _insertion_sort(sets, tiers, low, min(low + _RUN, stop))
        run = _RUN
        while run < stop - start:
            for low in range(start, stop - run, 2 * run):
                _merge(sets, tiers, spare, low, low + run, min(low + 2 * run, stop))
            run *= 2


@inline
def _insertion_sort(sets: Sets, tiers: Tiers, start: int, stop: int) -> None:
    order, keys = tiers.order, tiers.keys
    for i in range(start + 1, stop):
        which, key, j = order[np.uint64(i)], keys[np.uint64(i)], i
        while j > start and _before(
            sets, key, which, keys[np.uint64(j - 1)], order[np.uint64(j - 1)]
        ):
            order[np.uint64(j)], keys[np.uint64(j)] = (
                order[np.uint64(j - 1)],
                keys[np.uint64(j - 1)],
            )
            j -= 1
        order[np.uint64(j)], keys[np.uint64(j)] = which, key


@inline
def _merge(sets: Sets, tiers: Tiers, spare: Tiers, start: int, middle: int, stop: int) -> None:
    order, keys = tiers.order, tiers.keys
    for k in range(middle - start):
        spare.order[k], spare.keys[k] = order[np.uint64(start + k)], keys[np.uint64(start + k)]
    left, right, to = np.uint64(0), np.uint64(middle), np.uint64(start)
    while to < right:
        take = right < stop and _before(
            sets, keys[right], order[right], spare.keys[left], spare.order[left]
        )
        if take:
            order[to], keys[to] = order[right], keys[right]
        else:
            order[to], keys[to] = spare.order[left], spare.keys[left]
        left, right, to = left + np.uint64(not take), right + np.uint64(take), to + np.uint64(1)


@inline
def _before(sets: Sets, key: int, i: int, other_key: int, j: int) -> bool:
    if key != other_key:
        return key < other_key
    x, y = sets.starts[np.uint64(i)], sets.starts[np.uint64(j)]
    size, other_size = sets.starts[np.uint64(i + 1)] - x, sets.starts[np.uint64(j + 1)] - y
    for k in range(min(size, other_size)):
        if sets.items[np.uint64(x + k)] != sets.items[np.uint64(y + k)]:
            return sets.items[np.uint64(x + k)] < sets.items[np.uint64(y + k)]
    return size < other_size


def rank_sets(sets: Sets) -> Integers:
    """Each set's place in the order of their members, counting equal sets once."""
    alike = np.zeros(sets.number, np.int64)
    tiers = tiers_of(sets, alike, alike)
    settle(sets, tiers, 0, 1)
    ranks = np.zeros(sets.number, np.int64)
    _rank(sets, tiers, ranks)
    return ranks


@lean_kernel
def _rank(sets: Sets, tiers: Tiers, ranks: Integers) -> None:
    order, keys = tiers.order, tiers.keys
    for k in range(1, len(order)):
        step = _before(sets, keys[k - 1], order[k - 1], keys[k], order[k])
        ranks[order[k]] = ranks[order[k - 1]] + step
