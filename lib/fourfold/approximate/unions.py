"""Candidates for approximate patterns: the unions of closed sides that are nearly as long.

A closed side C is a member of E if C ⊆ E and |E| − |C| ≤ t(|E|), and E is a candidate if it is the
union of its members. Its owner is its longest member, the first in sorted order among equals. Only
the owner reports it, so tasks share nothing and nothing comes twice.

An owner finds its neighbours in a prefix tree, and what a neighbour adds to it is a patch. Its
candidates are itself with each union of patches, save those that hold a rival: the patch of a
better owner. Short candidates come first, as the rivals met on the way prune the wider searches.
"""

from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from fourfold.approximate.trie import Ints, Trie, insert_sorted
from fourfold.data.sets import Sets
from fourfold.execution.jit import inline, lean_kernel

_ITEM, _START, _END, _EARLIER = range(4)

# The three lists of patches, and a place beyond them all. They are NumPy's integers, as Numba would
# compile a helper anew for each of Python's that it is given.
_RIVAL, _MET, _NEEDED, _ANY = cast("list[int]", np.array([0, 1, 2, 2**31]))


class Family(NamedTuple):
    """The explanatory sides of the closed patterns. Frequent variables should have low numbers."""

    sets: Sets
    side: Ints
    trie: Trie
    longest: Ints  # for each node, the size of the longest set at or under it
    allowed: Ints  # t for each size, up to twice the longest set's
    variables: int

    @classmethod
    def of(cls, sets: Sets, side: Ints, allowed: Ints) -> "Family":
        trie = Trie.of(sets, side)
        longest = trie.greatest(sets.sizes.astype(np.int32))
        return cls(sets, side, trie, longest, allowed, int(trie.item.max()) + 1)


class _Work(NamedTuple):
    """One owner's state.

    A patch is a run of entries, each a variable, the run's two ends, and the entry before it in its
    list that has the same variable, or 0. So `latest` leads to every patch with a given variable.
    """

    entries: Ints  # [entries, 4]
    first: Ints  # for each list, its first entry,
    used: Ints  # its next free one,
    latest: Ints  # and the last one with each variable
    extras: Ints  # a stack of the variables added to the owner
    added: NDArray[np.bool_]  # whether a variable is on that stack
    stack: NDArray[np.int64]


def count_unions(family: Family, owners: Ints, limit: int) -> NDArray[np.int64]:
    """How many candidates each of `owners` has. Counting stops once their sum is over `limit`."""
    counts = np.zeros(len(owners), np.int64)
    _grow(family, owners, _work_for(family), Sets.of([]), counts, limit)
    return counts


def unions(family: Family, owners: Ints, counts: NDArray[np.int64]) -> tuple[Sets, Ints]:
    """The candidates of `owners`, who have `counts` of them, and the response side of each."""
    number = int(counts.sum())
    sizes = family.sets.starts[owners + 1] - family.sets.starts[owners]
    out = Sets(np.zeros(number + 1, np.int64), np.empty(2 * (counts @ sizes), np.int32))
    _grow(family, owners, _work_for(family), out, np.empty_like(counts), number)
    return Sets(out.starts, out.items[: out.starts[-1]]), np.repeat(family.side[owners], counts)


def _work_for(family: Family) -> _Work:
    most, depth = family.sets.number * int(family.allowed[-1]), len(family.allowed)
    first = 1 + most * np.arange(3, dtype=np.int32)
    return _Work(
        np.empty((1 + 3 * most, 4), np.int32),  # pages that stay unused cost nothing
        first,
        first.copy(),
        np.zeros((3, family.variables), np.int32),
        np.empty(depth, np.int32),
        np.zeros(family.variables, np.bool_),
        np.empty((depth, 4), np.int64),
    )


@lean_kernel
def _grow(
    family: Family, owners: Ints, work: _Work, out: Sets, counts: NDArray[np.int64], limit: int
) -> None:
    found = 0
    for i, owner in enumerate(owners):
        items = family.sets.items[family.sets.starts[owner] : family.sets.starts[owner + 1]]
        before, room = found, 1
        found = _report(out, found, items, work.extras[:0])
        while found <= limit and room <= family.allowed[len(items) + room]:
            _find_patches(family, owner, room, work)
            _sift(work, room)
            found = _unite(items, room, work, out, found, limit)
            _forget(work, _MET)
            _forget(work, _NEEDED)
            room += 1
        _forget(work, _RIVAL)
        counts[i] = found - before
        if found > limit:
            return


@inline
def _find_patches(family: Family, owner: int, room: int, work: _Work) -> None:
    """Visit the sets that add up to `room` variables to the owner and could be fellow members."""
    trie, items, stack = family.trie, family.sets.items, work.stack
    start, stop = family.sets.starts[owner], family.sets.starts[owner + 1]
    size = stop - start
    spare = family.allowed[size + room]
    least = size + room - spare
    node, end = trie.first[family.side[owner]], trie.first[family.side[owner] + 1]
    at, extra, depth, passed = start, 0, 0, False
    while True:
        while node < end and at < stop and items[at] < trie.item[node]:
            at += 1
        if node == end or (at - start) - (depth - extra) > spare:
            if depth == 0:
                return
            depth -= 1
            node, end, at = stack[depth, 0], stack[depth, 1], stack[depth, 2]
            extra = _retract(work, extra, stack[depth, 3])
            continue
        item = trie.item[node]
        new = at == stop or items[at] != item
        if new and extra == room:
            node = end if at == stop else _seek(trie.item, node + 1, end, items[at])
        elif family.longest[node] < least or (new and _completes(work, _RIVAL, item, _ANY)):
            node += 1
        else:
            stack[depth, 0], stack[depth, 1], stack[depth, 2] = node + 1, end, at
            stack[depth, 3] = extra
            work.extras[extra], work.added[item] = item, new
            at, extra, depth = at + (not new), extra + new, depth + 1
            member, node, end = trie.member[node], trie.first[node], trie.first[node + 1]
            passed |= member == owner
            if member >= 0 and extra > 0 and depth >= least:
                rival = depth > size or (depth == size and not passed)
                _note(work, _RIVAL if rival else _MET, extra)
                if rival:  # nothing is of use until the last extra has been given up
                    node = end
                    while stack[depth - 1, 3] == extra:
                        depth -= 1


@inline
def _seek(items: Ints, low: int, high: int, item: int) -> int:
    """The first place in the sorted `items[low:high]` that holds `item` or more, or `high`."""
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if items[middle] < item else (low, middle)
    return low


@inline
def _is_within(entries: Ints, added: NDArray[np.bool_], entry: int) -> bool:
    """Whether the other variables of an entry's patch are all among the extras."""
    for other in range(entries[entry, _START], entries[entry, _END]):
        if other != entry and not added[entries[other, _ITEM]]:
            return False
    return True


@inline
def _completes(work: _Work, which: int, item: int, before: int) -> bool:
    """Whether `item` and the extras hold a patch with `item` that is listed ahead of `before`."""
    entry = work.latest[which, item]
    while entry and not (entry < before and _is_within(work.entries, work.added, entry)):
        entry = work.entries[entry, _EARLIER]
    return entry > 0


@inline
def _note(work: _Work, which: int, size: int) -> None:
    """List the first `size` extras as a patch."""
    entries, start = work.entries, work.used[which]
    for entry in range(start, start + size):
        item = work.extras[entry - start]
        entries[entry, _ITEM], entries[entry, _EARLIER] = item, work.latest[which, item]
        entries[entry, _START], entries[entry, _END] = start, start + size
        work.latest[which, item] = entry
    work.used[which] += size


@inline
def _forget(work: _Work, which: int) -> None:
    for entry in range(work.first[which], work.used[which]):
        work.latest[which, work.entries[entry, _ITEM]] = 0
    work.used[which] = work.first[which]


@inline
def _sift(work: _Work, room: int) -> None:
    """Keep the patches that hold no rival and are no union of others: on dense data, very few."""
    for size in range(1, room + 1):
        patch = work.first[_MET]
        while patch < work.used[_MET]:
            if work.entries[patch, _END] - patch == size:
                barred, covered = False, True
                for k in range(size):
                    work.extras[k] = item = work.entries[patch + k, _ITEM]
                    work.added[item] = True
                for item in work.extras[:size]:
                    covered = covered and _completes(work, _NEEDED, item, _ANY)
                for item in work.extras[: 0 if covered else size]:
                    barred = barred or _completes(work, _RIVAL, item, _ANY)
                if not (covered or barred):
                    _note(work, _NEEDED, size)
                _retract(work, size, 0)
            patch = work.entries[patch, _END]


@inline
def _unite(owner: Ints, room: int, work: _Work, out: Sets, found: int, limit: int) -> int:
    """Report each union of needed patches that has `room` variables and holds no rival.

    Patches are taken in order, and one that completes an earlier one is passed over: that union is
    reached through the earlier patch. So each is met once.
    """
    entries, stack = work.entries, work.stack
    patch, extra, depth = work.first[_NEEDED], 0, 0
    while found <= limit:
        if patch == work.used[_NEEDED]:
            if depth == 0:
                break
            depth -= 1
            patch, extra = stack[depth, 0], _retract(work, extra, stack[depth, 1])
            continue
        grown = extra
        for entry in range(patch, entries[patch, _END]):
            work.extras[grown] = entries[entry, _ITEM]
            grown += not work.added[entries[entry, _ITEM]]
        if extra < grown <= room:
            fresh = _extend(work, patch, extra, grown)
            if fresh and grown < room:
                stack[depth, 0], stack[depth, 1] = entries[patch, _END], extra
                extra, depth = grown, depth + 1
            else:
                if fresh:
                    found = _report(out, found, owner, work.extras[:room])
                _retract(work, grown, extra)
        patch = entries[patch, _END]
    return found


@inline
def _extend(work: _Work, patch: int, extra: int, grown: int) -> bool:
    """Take in the extras up to `grown`. False if they complete a rival or an earlier patch."""
    for k in range(extra, grown):
        item = work.extras[k]
        if _completes(work, _RIVAL, item, _ANY) or _completes(work, _NEEDED, item, patch):
            return False
        work.added[item] = True
    return True


@inline
def _retract(work: _Work, extra: int, kept: int) -> int:
    """Drop all but the first `kept` extras, and return `kept`."""
    for k in range(kept, extra):
        work.added[work.extras[k]] = False
    return kept


@inline
def _report(out: Sets, found: int, owner: Ints, extras: Ints) -> int:
    """Count a candidate, and store it unless `out` is for none."""
    if len(out.items):
        start = out.starts[found]
        for k in range(len(owner)):
            out.items[start + k] = owner[k]
        for k in range(len(extras)):
            insert_sorted(out.items, start, start + len(owner) + k, extras[k])
        out.starts[found + 1] = start + len(owner) + len(extras)
    return found + 1
