"""The row rule: which rows are eligible for a cell, and in which variables their errors lie.

Both answers add up over blocks of rows. `ErrorCounts` has the errors in each variable, which settle
most cells. For the others, `ErrorMasks` counts the rows by which variables they get wrong.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fourfold.data.blocks import VECTOR, Block, aligned, pack
from fourfold.data.patterns import Patterns
from fourfold.data.sets import Sets
from fourfold.data.simd import any_set, load, lowest_bit, popcounts, splat, store, total
from fourfold.data.types import Integers, Words
from fourfold.execution.jit import inline, lean_kernel

A, B, C, D = range(4)


class Query(NamedTuple):
    """One cell of each of some patterns, whose sets hold positions in `variables`."""

    responses: Sets
    side: NDArray[np.int32]
    explanatory: Sets
    variables: NDArray[np.int32]
    cell: int  # A, B, C or D
    allowed: NDArray[np.int32]  # t for each size

    @classmethod
    def of(cls, patterns: Patterns, variables: NDArray, cell: int, allowed: NDArray) -> "Query":
        """Leaves out the sides and variables that no pattern uses, as each would cost a bitset."""
        patterns, used = patterns.compacted(), np.zeros(len(variables), np.bool_)
        used[patterns.responses.items] = used[patterns.explanatory.items] = True
        position = np.cumsum(used, dtype=np.int32) - 1
        responses, explanatory = (
            Sets(sets.starts, position.take(sets.items))
            for sets in (patterns.responses, patterns.explanatory)
        )
        return cls(responses, patterns.side, explanatory, variables[used], cell, allowed)

    def take(self, which: Integers) -> "Query":
        patterns = Patterns(self.responses, self.side, self.explanatory).take(which)
        return Query.of(patterns, self.variables, self.cell, self.allowed)


class ErrorCounts(NamedTuple):
    """The eligible rows of some cells, and their errors."""

    eligible: Integers  # for each cell, its rows under the row rule
    exact: Integers  # and those with no error
    errors: Integers  # for each explanatory entry, its errors in the eligible rows

    def merge(self, other: "ErrorCounts") -> "ErrorCounts":
        return ErrorCounts(*(mine + theirs for mine, theirs in zip(self, other)))


class ErrorMasks(NamedTuple):
    """Eligible rows, counted by their error mask: the constrained variables that they get wrong.

    A variable is constrained if it may have more errors than the variable rule allows. Empty masks
    are left out, and the rest are sorted within each cell, so that row order leaves no trace.
    """

    cell: Integers
    variables: Integers  # [masks, t]: from 1 among the cell's constrained ones, descending, then 0
    rows: Integers

    def merge(self, *others: "ErrorMasks") -> "ErrorMasks":
        if not others:
            return self
        cell, variables, rows = map(np.concatenate, zip(self, *others))
        order = np.lexsort([*variables.T[::-1], cell])
        cell, variables = cell[order], variables[order]
        differs = np.diff(cell, prepend=-1) | np.diff(variables, axis=0, prepend=-1).any(axis=1)
        first = np.flatnonzero(differs)
        return ErrorMasks(cell[first], variables[first], np.add.reduceat(rows[order], first))


class _Bitsets(NamedTuple):
    """A block of rows as the bitsets that one query needs."""

    wrong: Words  # for each variable, the rows where it is not as the cell wants
    unknown: Words  # likewise, or no bitsets at all if the block has no unknown
    rows: Words  # three bitsets: all rows, those that match the responses, and the eligible
    span: Integers  # the first word and the end of the vectors that have a matching row
    counter: Words  # the high bits of a vector's counts of errors


_EVERY, _MATCHING, _ELIGIBLE = range(3)


def _bitsets(blocks: Sequence[Block], query: Query) -> Iterator[_Bitsets]:
    wants_one = np.full(len(query.variables), query.cell in (A, C))
    wants_one[query.responses.items] = query.cell in (A, B)
    flips = np.where(wants_one, ~np.uint64(0), np.uint64(0))[:, None]
    for block in blocks:
        ones = block.ones.bitsets(query.variables)
        wrong = np.bitwise_xor(ones, flips, out=aligned(ones.size).reshape(ones.shape))
        gaps = len(block.unknown.dense) or len(block.unknown.sparse)
        unknown = block.unknown.bitsets(query.variables) if gaps else wrong[:0]
        rows = aligned(3 * ones.shape[1]).reshape(3, -1)
        rows[_EVERY] = pack(np.ones(block.rows, np.bool_))
        yield _Bitsets(
            wrong, unknown, rows, np.zeros(2, np.int64), np.empty(32 * VECTOR, np.uint64)
        )


def count_errors(blocks: Sequence[Block], query: Query) -> ErrorCounts:
    """Apply the row rule to some blocks of rows."""
    sizes = len(query.side), len(query.side), len(query.explanatory.items)
    found = ErrorCounts(*(np.zeros(size, np.int64) for size in sizes))
    for bits in _bitsets(blocks, query):
        _count_errors(bits, query, found)
    return found


def count_masks(
    blocks: Sequence[Block], query: Query, constrained: NDArray[np.bool_], most: int
) -> ErrorMasks:
    """The cells' masks, known to be `most` or fewer. `constrained` marks explanatory entries."""
    t = int(query.allowed[query.explanatory.sizes.max()])
    parts: list[ErrorMasks] = []
    for block, bits in zip(blocks, _bitsets(blocks, query)):
        # A mask that all its rows have left keeps its place until its cell is done.
        room = most + block.rows * t + 1
        out = ErrorMasks(
            np.empty(room, np.int64), np.empty((room, t), np.int64), np.empty(room, np.int64)
        )
        found = _count_masks(bits, query, constrained, np.empty((2, block.rows), np.int64), out)
        parts.append(ErrorMasks(*(each[:found] for each in out)))
        if sum(len(part.cell) for part in parts) > 4 * most:
            parts = [ErrorMasks.merge(*parts)]
    return ErrorMasks.merge(*parts)


@inline
def _mark_eligible(bits: _Bitsets, query: Query, i: int) -> tuple[int, int]:
    """Fill the bitset of cell i's eligible rows. Returns their number, and that of the exact."""
    if i == 0 or query.side[i] != query.side[i - 1]:
        _mark_matching(bits, query.responses, query.side[i])
    items = query.explanatory.items[query.explanatory.starts[i] : query.explanatory.starts[i + 1]]
    width, t = bits.rows.shape[1], np.int64(query.allowed[len(items)])
    high_bits = 0
    while t >> (2 + high_bits):
        high_bits += 1
    counts = splat(0)
    for w in range(bits.span[0], bits.span[1], VECTOR):
        # Each row's errors are counted in binary from ~t, which overflows at t + 1.
        ones, twos = splat((t & 1) - 1), splat((t >> 1 & 1) - 1)
        for bit in range(high_bits):
            store(bits.counter, bit * VECTOR, splat((t >> (2 + bit) & 1) - 1))
        out, inexact = ~load(bits.rows, _MATCHING * width + w), splat(0)
        for item in items:
            error = load(bits.wrong, item * width + w)
            inexact |= error
            ones, carry = ones ^ error, ones & error
            twos, carry = twos ^ carry, twos & carry
            for bit in range(high_bits):
                digit = load(bits.counter, bit * VECTOR)
                store(bits.counter, bit * VECTOR, digit ^ carry)
                carry &= digit
            out |= carry
            if len(bits.unknown):
                out |= load(bits.unknown, item * width + w)
        store(bits.rows, _ELIGIBLE * width + w, ~out)
        counts += (popcounts(~out) << splat(32)) + popcounts(~(out | inexact))
    both = total(counts)
    return both >> 32, both & 0xFFFFFFFF


@inline
def _mark_matching(bits: _Bitsets, responses: Sets, side: int) -> None:
    """Fill the bitset of the rows whose responses match, and the span of words that they lie in."""
    width = bits.rows.shape[1]
    bits.span[0], bits.span[1] = width, 0
    for w in range(0, width, VECTOR):
        matching = load(bits.rows, _EVERY * width + w)
        for item in responses.items[responses.starts[side] : responses.starts[side + 1]]:
            matching &= ~load(bits.wrong, item * width + w)
            if len(bits.unknown):
                matching &= ~load(bits.unknown, item * width + w)
        store(bits.rows, _MATCHING * width + w, matching)
        if any_set(matching):
            bits.span[0], bits.span[1] = min(bits.span[0], w), w + VECTOR


@lean_kernel
def _count_errors(bits: _Bitsets, query: Query, out: ErrorCounts) -> None:
    width, sets = bits.rows.shape[1], query.explanatory
    for i in range(len(query.side)):
        eligible, exact = _mark_eligible(bits, query, i)
        out.eligible[i] += eligible
        out.exact[i] += exact
        if eligible > exact:
            for entry in range(sets.starts[i], sets.starts[i + 1]):
                errors, at = splat(0), sets.items[entry] * width
                for w in range(bits.span[0], bits.span[1], VECTOR):
                    rows = load(bits.rows, _ELIGIBLE * width + w)
                    errors += popcounts(rows & load(bits.wrong, at + w))
                out.errors[entry] += total(errors)


@lean_kernel
def _count_masks(
    bits: _Bitsets, query: Query, constrained: NDArray, scratch: Integers, out: ErrorMasks
) -> int:
    """Partition refinement: a cell's rows begin as one group, which each variable splits."""
    mask_of, listed, first, sets = scratch[0], scratch[1], 0, query.explanatory
    for i in range(len(query.side)):
        out.rows[first], _ = _mark_eligible(bits, query, i)
        for k in range(out.variables.shape[1]):
            out.variables[first, k] = 0
        for row in range(len(mask_of)):
            mask_of[row] = first
        end, variable = first + 1, 0
        for entry in range(sets.starts[i], sets.starts[i + 1]):
            if constrained[entry]:
                variable += 1
                count = _list_errors(bits, sets.items[entry], listed)
                end = _split(out, first, end, variable, mask_of, listed[:count])
        for mask in range(first + 1, end):
            out.cell[first], out.rows[first] = i, out.rows[mask]
            for k in range(out.variables.shape[1]):
                out.variables[first, k] = out.variables[mask, k]
            first += out.rows[first] > 0
    return first


@inline
def _list_errors(bits: _Bitsets, item: int, listed: Integers) -> int:
    """List the eligible rows that get `item` wrong, and return their number."""
    count = 0
    for w in range(bits.span[0], bits.span[1]):
        word = bits.rows[_ELIGIBLE, w] & bits.wrong[np.uint64(item), w]
        while word:
            listed[np.uint64(count)] = w * 64 + lowest_bit(word)
            word &= word - np.uint64(1)
            count += 1
    return count


@inline
def _split(
    out: ErrorMasks, first: int, end: int, variable: int, mask_of: Integers, moved: Integers
) -> int:
    """Give the rows `moved` new masks, in the order of their old ones, and return the new end."""
    note, grown = out.cell, end  # first how many rows leave a mask, then where they go
    for mask in range(first, end):
        note[np.uint64(mask)] = 0
    for row in moved:
        note[np.uint64(mask_of[np.uint64(row)])] += 1
    for mask in range(np.uint64(first), np.uint64(end)):
        if note[mask]:
            out.rows[mask] -= note[mask]
            out.rows[grown], out.variables[grown, 0] = note[mask], variable
            for k in range(1, out.variables.shape[1]):
                out.variables[grown, k] = out.variables[mask, k - 1]
            note[mask] = grown
            grown += 1
    for row in moved:
        mask_of[np.uint64(row)] = note[np.uint64(mask_of[np.uint64(row)])]
    return grown
