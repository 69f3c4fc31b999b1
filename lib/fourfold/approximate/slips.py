"""The row rule: which rows are eligible for a cell, and in which variables their errors lie.

Both answers add up over blocks: a `Tally` of the errors in each variable, which settles most cells,
and for the others the `Kinds` of rows, by the set of variables that they get wrong.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fourfold.data.blocks import VECTOR, Block, Words, aligned, pack
from fourfold.data.patterns import Patterns
from fourfold.data.sets import Sets
from fourfold.data.simd import any_set, load, lowest_bit, popcounts, splat, store, total
from fourfold.execution.jit import inline, lean_kernel

Integers = NDArray[np.int64]

A, B, C, D = range(4)


class Query(NamedTuple):
    """One cell of each of some patterns, whose sets hold positions in `variables`."""

    responses: Sets
    side: NDArray[np.int32]
    explanatory: Sets
    variables: NDArray[np.int32]
    wants_one: NDArray[np.bool_]  # for each of `variables`
    allowed: NDArray[np.int32]  # t for each size

    @classmethod
    def of(cls, patterns: Patterns, variables: NDArray, cell: int, allowed: NDArray) -> "Query":
        wants_one = np.full(len(variables), cell in (A, C))
        wants_one[patterns.responses.items] = cell in (A, B)
        whole = cls(
            patterns.responses, patterns.side, patterns.explanatory, variables, wants_one, allowed
        )
        return whole._compacted()

    def take(self, which: Integers) -> "Query":
        return self._replace(
            side=self.side[which], explanatory=self.explanatory.take(which)
        )._compacted()

    def _compacted(self) -> "Query":
        """Without the sides and variables that no pattern uses: each would be laid out in vain."""
        patterns = Patterns(self.responses, self.side, self.explanatory).compacted()
        used = np.zeros(len(self.variables), np.bool_)
        used[patterns.responses.items] = used[patterns.explanatory.items] = True
        place = np.cumsum(used, dtype=np.int32) - 1
        responses, explanatory = (
            Sets(sets.starts, place[sets.items])
            for sets in (patterns.responses, patterns.explanatory)
        )
        variables, wants_one = self.variables[used], self.wants_one[used]
        return Query(responses, patterns.side, explanatory, variables, wants_one, self.allowed)


class Tally(NamedTuple):
    eligible: Integers  # for each cell, its rows under the row rule
    exact: Integers  # and those with no error
    errors: Integers  # for each explanatory entry, its errors in the eligible rows

    def merge(self, other: "Tally") -> "Tally":
        return Tally(*(mine + theirs for mine, theirs in zip(self, other)))


class Kinds(NamedTuple):
    """Eligible rows that have an error in a watched variable, counted by where their errors lie.

    Sorted by cell and then by columns, so that the order of the rows leaves no trace.
    """

    cell: Integers
    columns: Integers  # [kinds, t]: places among the cell's watched variables from 1, descending
    rows: Integers

    def merge(self, *others: "Kinds") -> "Kinds":
        if not others:
            return self
        cell, columns, rows = map(np.concatenate, zip(self, *others))
        order = np.lexsort([*columns.T[::-1], cell])
        cell, columns = cell[order], columns[order]
        differs = np.diff(cell, prepend=-1) | np.diff(columns, axis=0, prepend=-1).any(axis=1)
        first = np.flatnonzero(differs)
        return Kinds(cell[first], columns[first], np.add.reduceat(rows[order], first))


class _Sheet(NamedTuple):
    """A block laid out for a query."""

    wrong: Words  # for each variable, the rows where it is not as the cell wants
    unknown: Words  # likewise, or no bitsets at all if the block has no unknown
    rows: Words  # three bitsets: all rows, those that match the responses, and the eligible
    span: Integers  # the first word and the end of the vectors that have a matching row
    counter: Words  # the high bits of a vector's counts of errors


_EVERY, _MATCHING, _ELIGIBLE = range(3)


def _sheets(blocks: Sequence[Block], query: Query) -> Iterator[_Sheet]:
    flips = np.where(query.wants_one, ~np.uint64(0), np.uint64(0))[:, None]
    for block in blocks:
        ones = block.ones.bitsets(query.variables)
        wrong = np.bitwise_xor(ones, flips, out=aligned(ones.size).reshape(ones.shape))
        gaps = len(block.unknown.dense) or len(block.unknown.sparse)
        unknown = block.unknown.bitsets(query.variables) if gaps else wrong[:0]
        rows = aligned(3 * ones.shape[1]).reshape(3, -1)
        rows[_EVERY] = pack(np.ones(block.rows, np.bool_))
        yield _Sheet(wrong, unknown, rows, np.zeros(2, np.int64), np.empty(32 * VECTOR, np.uint64))


def tally(blocks: Sequence[Block], query: Query) -> Tally:
    sizes = len(query.side), len(query.side), len(query.explanatory.items)
    found = Tally(*(np.zeros(size, np.int64) for size in sizes))
    for sheet in _sheets(blocks, query):
        _tally(sheet, query, found)
    return found


def kinds(blocks: Sequence[Block], query: Query, watched: NDArray[np.bool_], most: int) -> Kinds:
    """`watched` marks explanatory entries. The cells have `most` kinds or fewer between them."""
    t = int(query.allowed[query.explanatory.sizes.max()])
    parts: list[Kinds] = []
    for block, sheet in zip(blocks, _sheets(blocks, query)):
        # A kind that all its rows have left keeps its place until its cell is done.
        room = most + block.rows * t + 1
        out = Kinds(
            np.empty(room, np.int64), np.empty((room, t), np.int64), np.empty(room, np.int64)
        )
        found = _kinds(sheet, query, watched, np.empty((2, block.rows), np.int64), out)
        parts.append(Kinds(*(each[:found] for each in out)))
        if sum(len(part.cell) for part in parts) > 4 * most:
            parts = [Kinds.merge(*parts)]
    return Kinds.merge(*parts)


@inline
def _mark_eligible(sheet: _Sheet, query: Query, i: int) -> tuple[int, int]:
    """Fill the bitset of cell i's eligible rows. Returns their number, and that of the exact."""
    if i == 0 or query.side[i] != query.side[i - 1]:
        _mark_matching(sheet, query.responses, query.side[i])
    items = query.explanatory.items[query.explanatory.starts[i] : query.explanatory.starts[i + 1]]
    width, t = sheet.rows.shape[1], np.int64(query.allowed[len(items)])
    high_bits = 0
    while t >> (2 + high_bits):
        high_bits += 1
    counts = splat(0)
    for w in range(sheet.span[0], sheet.span[1], VECTOR):
        # Each row's errors are counted in binary from ~t, which overflows at t + 1.
        ones, twos = splat((t & 1) - 1), splat((t >> 1 & 1) - 1)
        for bit in range(high_bits):
            store(sheet.counter, bit * VECTOR, splat((t >> (2 + bit) & 1) - 1))
        out, flawed = ~load(sheet.rows, _MATCHING * width + w), splat(0)
        for item in items:
            error = load(sheet.wrong, item * width + w)
            flawed |= error
            ones, carry = ones ^ error, ones & error
            twos, carry = twos ^ carry, twos & carry
            for bit in range(high_bits):
                digit = load(sheet.counter, bit * VECTOR)
                store(sheet.counter, bit * VECTOR, digit ^ carry)
                carry &= digit
            out |= carry
            if len(sheet.unknown):
                out |= load(sheet.unknown, item * width + w)
        store(sheet.rows, _ELIGIBLE * width + w, ~out)
        counts += (popcounts(~out) << splat(32)) + popcounts(~(out | flawed))
    both = total(counts)
    return both >> 32, both & 0xFFFFFFFF


@inline
def _mark_matching(sheet: _Sheet, responses: Sets, side: int) -> None:
    width = sheet.rows.shape[1]
    sheet.span[0], sheet.span[1] = width, 0
    for w in range(0, width, VECTOR):
        matching = load(sheet.rows, _EVERY * width + w)
        for item in responses.items[responses.starts[side] : responses.starts[side + 1]]:
            matching &= ~load(sheet.wrong, item * width + w)
            if len(sheet.unknown):
                matching &= ~load(sheet.unknown, item * width + w)
        store(sheet.rows, _MATCHING * width + w, matching)
        if any_set(matching):
            sheet.span[0], sheet.span[1] = min(sheet.span[0], w), w + VECTOR


@lean_kernel
def _tally(sheet: _Sheet, query: Query, out: Tally) -> None:
    width, sets = sheet.rows.shape[1], query.explanatory
    for i in range(len(query.side)):
        eligible, exact = _mark_eligible(sheet, query, i)
        out.eligible[i] += eligible
        out.exact[i] += exact
        if eligible > exact:
            for entry in range(sets.starts[i], sets.starts[i + 1]):
                errors, at = splat(0), sets.items[entry] * width
                for w in range(sheet.span[0], sheet.span[1], VECTOR):
                    rows = load(sheet.rows, _ELIGIBLE * width + w)
                    errors += popcounts(rows & load(sheet.wrong, at + w))
                out.errors[entry] += total(errors)


@lean_kernel
def _kinds(sheet: _Sheet, query: Query, watched: NDArray, scratch: Integers, out: Kinds) -> int:
    """All of a cell's rows begin as one kind, which each watched variable splits further."""
    kind_of, listed, first, sets = scratch[0], scratch[1], 0, query.explanatory
    for i in range(len(query.side)):
        out.rows[first], _ = _mark_eligible(sheet, query, i)
        for k in range(out.columns.shape[1]):
            out.columns[first, k] = 0
        for row in range(len(kind_of)):
            kind_of[row] = first
        end, column = first + 1, 0
        for entry in range(sets.starts[i], sets.starts[i + 1]):
            if watched[entry]:
                column += 1
                count = _list_errors(sheet, sets.items[entry], listed)
                end = _split(out, first, end, column, kind_of, listed[:count])
        for kind in range(first + 1, end):
            out.cell[first], out.rows[first] = i, out.rows[kind]
            for k in range(out.columns.shape[1]):
                out.columns[first, k] = out.columns[kind, k]
            first += out.rows[first] > 0
    return first


@inline
def _list_errors(sheet: _Sheet, item: int, listed: Integers) -> int:
    count = 0
    for w in range(sheet.span[0], sheet.span[1]):
        word = sheet.rows[_ELIGIBLE, w] & sheet.wrong[np.uint64(item), w]
        while word:
            listed[np.uint64(count)] = w * 64 + lowest_bit(word)
            word &= word - np.uint64(1)
            count += 1
    return count


@inline
def _split(
    out: Kinds, first: int, end: int, column: int, kind_of: Integers, moved: Integers
) -> int:
    """Give the rows `moved` new kinds, in the order of their old ones, and return the new end."""
    note, grown = out.cell, end  # first how many rows leave a kind, then where they go
    for kind in range(first, end):
        note[np.uint64(kind)] = 0
    for row in moved:
        note[np.uint64(kind_of[np.uint64(row)])] += 1
    for kind in range(np.uint64(first), np.uint64(end)):
        if note[kind]:
            out.rows[kind] -= note[kind]
            out.rows[grown], out.columns[grown, 0] = note[kind], column
            for k in range(1, out.columns.shape[1]):
                out.columns[grown, k] = out.columns[kind, k - 1]
            note[kind] = grown
            grown += 1
    for row in moved:
        kind_of[np.uint64(row)] = note[np.uint64(kind_of[np.uint64(row)])]
    return grown
