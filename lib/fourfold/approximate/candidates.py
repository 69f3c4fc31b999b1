"""Candidates for approximate patterns: the unions of closed sides that are nearly as long.

A closed side C is a member of E if C ⊆ E and |E| − |C| ≤ t(|E|), and E is a candidate if it is the
union of its members. Its owner is its longest member, the first in sorted order among equals. Only
the owner reports it, so tasks share nothing and nothing comes twice.

An owner finds the other possible members in a prefix tree. The variables that one adds to it are an
extension. Its candidates are itself with each union of extensions, except those that contain a
forbidden one, which comes from a better owner. Short candidates come first, as the forbidden
extensions met on the way prune the wider searches.
"""

from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from fourfold.approximate.trie import Trie, insert_sorted
from fourfold.data.sets import Sets
from fourfold.data.types import Indices
from fourfold.execution.jit import inline, lean_kernel

_ITEM, _START, _END, _EARLIER = range(4)

# The three lists of extensions, and a position beyond them all. They are NumPy's integers, as Numba
# would compile a helper anew for each of Python's that it is given.
_FORBIDDEN, _FOUND, _MINIMAL, _ANY = cast("list[int]", np.array([0, 1, 2, 2**31]))


class ClosedSides(NamedTuple):
    """The explanatory sides of the closed patterns. Frequent variables should have low numbers."""

    sets: Sets
    side: Indices
    trie: Trie
    longest: Indices  # for each node, the size of the longest set at or under it
    allowed: Indices  # t for each size, up to twice the longest set's
    variables: int

    @classmethod
    def of(cls, sets: Sets, side: Indices, allowed: Indices) -> "ClosedSides":
        trie = Trie.of(sets, side)
        longest = trie.greatest(sets.sizes.astype(np.int32))
        return cls(sets, side, trie, longest, allowed, int(trie.item.max()) + 1)


class _Work(NamedTuple):
    """One owner's state.

    An extension is a run of entries. Each has a variable, the run's two ends, and the previous
    entry of its list with that variable, or 0. So `latest` leads to all that have a given variable.
    """

    entries: Indices  # [entries, 4]
    first: Indices  # for each list, its first entry,
    used: Indices  # its next free one,
    latest: Indices  # and the last one with each variable
    extras: Indices  # a stack of the variables added to the owner
    added: NDArray[np.bool_]  # whether a variable is on that stack
    stack: NDArray[np.int64]


def count_unions(sides: ClosedSides, owners: Indices, limit: int) -> NDArray[np.int64]:
    """How many candidates each of `owners` has. Counting stops once their sum is over `limit`."""
    counts = np.zeros(len(owners), np.int64)
    _grow(sides, owners, _work_for(sides), Sets.of([]), counts, limit)
    return counts


def unions(sides: ClosedSides, owners: Indices, counts: NDArray[np.int64]) -> tuple[Sets, Indices]:
    """The candidates of `owners`, who have `counts` of them, and the response side of each."""
    number = int(counts.sum())
    sizes = sides.sets.starts[owners + 1] - sides.sets.starts[owners]
    out = Sets(np.zeros(number + 1, np.int64), np.empty(2 * (counts @ sizes), np.int32))
    _grow(sides, owners, _work_for(sides), out, np.empty_like(counts), number)
    return Sets(out.starts, out.items[: out.starts[-1]]), np.repeat(sides.side[owners], counts)


def _work_for(sides: ClosedSides) -> _Work:
    most, depth = sides.sets.number * int(sides.allowed[-1]), len(sides.allowed)
    first = 1 + most * np.arange(3, dtype=np.int32)
    return _Work(
        np.empty((1 + 3 * most, 4), np.int32),  # pages that stay unused cost nothing
        first,
        first.copy(),
        np.zeros((3, sides.variables), np.int32),
        np.empty(depth, np.int32),
        np.zeros(sides.variables, np.bool_),
        np.empty((depth, 4), np.int64),
    )


@lean_kernel
def _grow(
    sides: ClosedSides,
    owners: Indices,
    work: _Work,
    out: Sets,
    counts: NDArray[np.int64],
    limit: int,
) -> None:
    """Count, and store in `out`, the candidates that add 0, 1, 2... variables to each owner."""
    found = 0
    for i, owner in enumerate(owners):
        items = sides.sets.items[sides.sets.starts[owner] : sides.sets.starts[owner + 1]]
        before, room = found, 1
        found = _report(out, found, items, work.extras[:0])
        while found <= limit and room <= sides.allowed[len(items) + room]:
            _find_extensions(sides, owner, room, work)
            _keep_minimal(work, room)
            found = _unite(items, room, work, out, found, limit)
            _clear(work, _FOUND)
            _clear(work, _MINIMAL)
            room += 1
        _clear(work, _FORBIDDEN)
        counts[i] = found - before
        if found > limit:
            return


@inline
def _find_extensions(sides: ClosedSides, owner: int, room: int, work: _Work) -> None:
    """Visit the sets that add up to `room` variables to the owner and could be fellow members."""
    trie, items, stack = sides.trie, sides.sets.items, work.stack
    start, stop = sides.sets.starts[owner], sides.sets.starts[owner + 1]
    size = stop - start
    spare = sides.allowed[size + room]
    least = size + room - spare
    node, end = trie.first[sides.side[owner]], trie.first[sides.side[owner] + 1]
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
        elif sides.longest[node] < least or (new and _completes(work, _FORBIDDEN, item, _ANY)):
            node += 1
        else:
            stack[depth, 0], stack[depth, 1], stack[depth, 2] = node + 1, end, at
            stack[depth, 3] = extra
            work.extras[extra], work.added[item] = item, new
            at, extra, depth = at + (not new), extra + new, depth + 1
            member, node, end = trie.member[node], trie.first[node], trie.first[node + 1]
            passed |= member == owner
            if member >= 0 and extra > 0 and depth >= least:
                forbidden = depth > size or (depth == size and not passed)
                _append(work, _FORBIDDEN if forbidden else _FOUND, extra)
                if forbidden:  # nothing is of use until the last extra has been given up
                    node = end
                    while stack[depth - 1, 3] == extra:
                        depth -= 1


@inline
def _seek(items: Indices, low: int, high: int, item: int) -> int:
    """The first place in the sorted `items[low:high]` that holds `item` or more, or `high`."""
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if items[middle] < item else (low, middle)
    return low


@inline
def _is_within(entries: Indices, added: NDArray[np.bool_], entry: int) -> bool:
    """Whether the other variables of an entry's extension are all among the extras."""
    for other in range(entries[entry, _START], entries[entry, _END]):
        if other != entry and not added[entries[other, _ITEM]]:
            return False
    return True


@inline
def _completes(work: _Work, which: int, item: int, before: int) -> bool:
    """Whether adding `item` to the extras completes an extension listed ahead of `before`."""
    entry = work.latest[which, item]
    while entry and not (entry < before and _is_within(work.entries, work.added, entry)):
        entry = work.entries[entry, _EARLIER]
    return entry > 0


@inline
def _append(work: _Work, which: int, size: int) -> None:
    """List the first `size` extras as an extension."""
    entries, start = work.entries, work.used[which]
    for entry in range(start, start + size):
        item = work.extras[entry - start]
        entries[entry, _ITEM], entries[entry, _EARLIER] = item, work.latest[which, item]
        entries[entry, _START], entries[entry, _END] = start, start + size
        work.latest[which, item] = entry
    work.used[which] += size


@inline
def _clear(work: _Work, which: int) -> None:
    """Empty one list of extensions."""
    for entry in range(work.first[which], work.used[which]):
        work.latest[which, work.entries[entry, _ITEM]] = 0
    work.used[which] = work.first[which]


@inline
def _keep_minimal(work: _Work, room: int) -> None:
    """Keep the extensions that contain no forbidden one and are not unions of others.

    On dense data these are very few, which saves a third of the search.
    """
    for size in range(1, room + 1):
        extension = work.first[_FOUND]
        while extension < work.used[_FOUND]:
            if work.entries[extension, _END] - extension == size:
                forbidden, covered = False, True
                for k in range(size):
                    work.extras[k] = item = work.entries[extension + k, _ITEM]
                    work.added[item] = True
                for item in work.extras[:size]:
                    covered = covered and _completes(work, _MINIMAL, item, _ANY)
                for item in work.extras[: 0 if covered else size]:
                    forbidden = forbidden or _completes(work, _FORBIDDEN, item, _ANY)
                if not (covered or forbidden):
                    _append(work, _MINIMAL, size)
                _retract(work, size, 0)
            extension = work.entries[extension, _END]


@inline
def _unite(owner: Indices, room: int, work: _Work, out: Sets, found: int, limit: int) -> int:
    """Report each union of minimal extensions that has `room` variables and is not forbidden.

    Extensions are taken in order, and one that completes an earlier one is passed over, as that
    union is reached through the earlier one. So each is met once.
    """
    entries, stack = work.entries, work.stack
    extension, extra, depth = work.first[_MINIMAL], 0, 0
    while found <= limit:
        if extension == work.used[_MINIMAL]:
            if depth == 0:
                break
            depth -= 1
            extension, extra = stack[depth, 0], _retract(work, extra, stack[depth, 1])
            continue
        grown = extra
        for entry in range(extension, entries[extension, _END]):
            work.extras[grown] = entries[entry, _ITEM]
            grown += not work.added[entries[entry, _ITEM]]
        if extra < grown <= room:
            fresh = _extend(work, extension, extra, grown)
            if fresh and grown < room:
                stack[depth, 0], stack[depth, 1] = entries[extension, _END], extra
                extra, depth = grown, depth + 1
            else:
                if fresh:
                    found = _report(out, found, owner, work.extras[:room])
                _retract(work, grown, extra)
        extension = entries[extension, _END]
    return found


@inline
def _extend(work: _Work, extension: int, extra: int, grown: int) -> bool:
    """Add the extras up to `grown`. False if they complete a forbidden or earlier extension."""
    for k in range(extra, grown):
        item = work.extras[k]
        if _completes(work, _FORBIDDEN, item, _ANY) or _completes(work, _MINIMAL, item, extension):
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
def _report(out: Sets, found: int, owner: Indices, extras: Indices) -> int:
    """Count a candidate, and store it unless `out` is empty."""
    if len(out.items):
        start = out.starts[found]
        for k in range(len(owner)):
            out.items[start + k] = owner[k]
        for k in range(len(extras)):
            insert_sorted(out.items, start, start + len(owner) + k, extras[k])
        out.starts[found + 1] = start + len(owner) + len(extras)
    return found + 1
