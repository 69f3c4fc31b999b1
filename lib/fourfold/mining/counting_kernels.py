"""The 2×2 counter: the cells and the cores of patterns, in one pass over the rows.

A side's variables are taken in core order, and two running intersections (*chains*) follow them:
the rows where all so far are 1, and the rows that none so far excludes from the cells b and d. A
variable that removes a row from the first is in the core. Consecutive patterns share the
intersections of their common prefix.
"""

import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fourfold.data.blocks import BLOCK_ROWS, VECTOR, Block, Words, aligned, words_for
from fourfold.data.patterns import Counted, Patterns
from fourfold.data.set_kernels import relabel
from fourfold.data.sets import Sets
from fourfold.data.simd import any_set, load, popcounts, splat, store, total
from fourfold.execution.jit import inline, lean_kernel
from fourfold.mining.indexing import ABSENT, IndexedBlock, index_blocks


class Counts(NamedTuple):
    """The cells and core flags of some patterns in some rows. Those of disjoint rows add up."""

    cells: NDArray[np.int64]
    in_core: NDArray[np.bool_]  # for each explanatory entry
    in_response_core: NDArray[np.bool_]  # for each entry of the response sides

    def merge(self, other: "Counts") -> "Counts":
        return Counts(*map(operator.add, self, other))  # booleans add as `or`


class Columns(NamedTuple):
    """A renumbering of variables as columns 0, 1, ... in core order, which the kernels need."""

    variables: NDArray[np.int32]  # of each column

    @classmethod
    def of(cls, patterns: Patterns, core_rank: NDArray[np.int32]) -> "Columns":
        """The columns of the variables that occur in `patterns`."""
        used = np.zeros(len(core_rank), np.bool_)
        used[patterns.responses.items] = used[patterns.explanatory.items] = True
        variables = np.flatnonzero(used).astype(np.int32)
        return cls(variables[np.argsort(core_rank[variables])])

    def number(self, patterns: Patterns) -> Patterns:
        """The same patterns, with columns in place of variables."""
        labels = np.zeros(self.variables.max(initial=0) + 1, np.int32)
        labels[self.variables] = np.arange(len(self.variables))
        responses, explanatory = (
            relabel(sets, labels, np.zeros(len(sets.items), np.bool_))[0]
            for sets in (patterns.responses, patterns.explanatory)
        )
        return Patterns(responses, patterns.side, explanatory)

    def counted(self, numbered: Patterns, counts: Counts) -> Counted:
        """Combine numbered patterns with their counts over all rows, in terms of variables."""
        responses, _ = relabel(numbered.responses, self.variables, counts.in_response_core)
        explanatory, in_core = relabel(numbered.explanatory, self.variables, counts.in_core)
        return Counted(
            Patterns(responses, numbered.side, explanatory),
            counts.cells,
            in_core,
            core_sizes(explanatory, in_core),
            core_sizes(numbered.responses, counts.in_response_core),
        )


def count_blocks(
    blocks: Sequence[Block], patterns: Patterns, core_rank: NDArray[np.int32], pure: bool
) -> Counted:
    """Count any patterns in the given blocks, within the calling task."""
    columns = Columns.of(patterns, core_rank)
    numbered, indexed = columns.number(patterns), index_blocks(blocks, columns.variables, pure)
    return columns.counted(numbered, count_indexed(indexed, numbered, pure))


def count_indexed(blocks: Sequence[IndexedBlock], numbered: Patterns, pure: bool) -> Counts:
    """Count patterns whose sets hold the blocks' column numbers, in ascending order."""
    responses, explanatory = numbered.responses, numbered.explanatory
    counts = Counts(
        np.zeros((len(numbered), 4), np.int64),
        np.zeros(len(explanatory.items), np.bool_),
        np.zeros(len(responses.items), np.bool_),
    )
    work = _Work(responses, numbered.side, explanatory, np.zeros(len(numbered) + 1, np.int32), pure)
    longest = _find_prefixes(explanatory, work.shared)
    width = max((len(block.every) for block in blocks), default=words_for(BLOCK_ROWS))
    chains = _chains(int(responses.sizes.max(initial=0)), width), _chains(longest, width)
    for block in blocks:
        _count_block(block, work, *chains, counts)
    _copy_prefixes(explanatory, work.shared, counts.in_core)
    return counts


def core_sizes(sets: Sets, in_core: NDArray[np.bool_]) -> NDArray[np.int32]:
    """How many members of each set are flagged."""
    sizes = np.empty(sets.number, np.int32)
    _core_sizes(sets.starts, in_core, sizes)
    return sizes


class _Work(NamedTuple):
    """The patterns to count, as a kernel takes them."""

    responses: Sets
    side: NDArray[np.int32]
    explanatory: Sets
    shared: NDArray[np.int32]  # each pattern's common prefix with the one before; then a 0
    pure: bool


class _Chains(NamedTuple):
    """`on[k]` and `clear[k]` say where in `words` the bitsets after k variables lie.

    The first four bitsets of `words` are fixed: no rows, all rows, scratch, and a side's off rows.
    A link that changes nothing points at the one before, and an empty one at no rows.
    """

    words: Words
    on: NDArray[np.int64]
    clear: NDArray[np.int64]


_NONE, _EVERY, _SCRATCH, _OFF, _LINKS = range(5)


def _chains(links: int, width: int) -> _Chains:
    places = np.zeros((2, links + 1), np.int64)
    return _Chains(aligned((_LINKS + 2 * links) * width), places[0], places[1])


class _Sides(NamedTuple):
    """Where in `words` the rows with the responses on and off lie."""

    words: Words
    on: int
    off: int
    width: int


@lean_kernel
def _count_block(
    block: IndexedBlock, work: _Work, left: _Chains, right: _Chains, counts: Counts
) -> None:
    """Add one block to the counts. `left` is for the responses, `right` for the other side."""
    sets, side, sides = work.explanatory, -1, _Sides(left.words, 0, 0, 0)
    _reset(left, block)
    _reset(right, block)
    for i in range(len(work.side)):
        if work.side[i] != side:
            side = work.side[i]
            sides = _sides(block, left, work.responses, side, counts.in_response_core)
        start, stop = sets.starts[i], sets.starts[i + 1]
        # Most patterns end in a link that no other shares. It is counted without being written.
        unshared = stop - start > max(work.shared[i], work.shared[i + 1])
        last = np.uint32(sets.items[np.uint64(stop - 1)]) if unshared else np.uint32(0)
        fused = unshared and block.ones[last] >= 0 and block.excluded[last] >= ABSENT
        links = stop - start - fused
        _follow(block, right, sets.items, start, work.shared[i], links, counts.in_core)
        on, clear = right.on[np.uint64(links)], right.clear[np.uint64(links)]
        ones, excluded = (block.ones[last], block.excluded[last]) if fused else (ABSENT, ABSENT)
        a, c, lost = _split(block, right.words, on, ones, 0, sides)
        b, d, _ = _split(block, right.words, clear, excluded, -1, sides)
        if fused:
            counts.in_core[np.uint64(stop - 1)] |= lost
        counts.cells[i, 0] += a
        counts.cells[i, 1] += b if work.pure else b - a
        counts.cells[i, 2] += c
        counts.cells[i, 3] += d if work.pure else d - c


@inline
def _sides(block: IndexedBlock, chains: _Chains, sets: Sets, i: int, in_core: NDArray) -> _Sides:
    """Find the rows where response side i is on and off, and flag its core."""
    links, width, words = sets.starts[i + 1] - sets.starts[i], len(block.every), chains.words
    _follow(block, chains, sets.items, sets.starts[i], 0, links, in_core)
    on, clear = chains.on[links], chains.clear[links]
    for w in range(0, width, VECTOR):
        store(words, _OFF * width + w, load(words, clear + w) & ~load(words, on + w))
    return _Sides(words, on, _OFF * width, width)


@inline
def _reset(chains: _Chains, block: IndexedBlock) -> None:
    """Write the fixed bitsets for a new block."""
    width = len(block.every)
    for w in range(0, width, VECTOR):
        store(chains.words, _NONE * width + w, splat(0))
        store(chains.words, _EVERY * width + w, load(block.every, w))
        store(chains.words, _SCRATCH * width + w, splat(0))
    chains.on[0] = chains.clear[0] = _EVERY * width


@inline
def _follow(
    block: IndexedBlock,
    chains: _Chains,
    items: NDArray[np.int32],
    start: int,
    shared: int,
    links: int,
    in_core: NDArray[np.bool_],
) -> None:
    """Extend both chains from `shared` to `links` links, along the set at `items[start:]`."""
    width = len(block.every)
    on, clear = chains.on[np.uint64(shared)], chains.clear[np.uint64(shared)]
    for k in range(shared, links):
        column = np.uint32(items[np.uint64(start + k)])
        link = (_LINKS + 2 * k) * width
        if on != _NONE:
            before, on = on, _narrow(block, chains.words, on, link, block.ones[column], 0)
            in_core[np.uint64(start + k)] |= on != before
        if clear != _NONE:
            clear = _narrow(block, chains.words, clear, link + width, block.excluded[column], -1)
        chains.on[np.uint64(k + 1)], chains.clear[np.uint64(k + 1)] = on, clear


@inline
def _narrow(
    block: IndexedBlock, words: Words, source: int, target: int, slot: int, flip: int
) -> int:
    """Intersect a non-empty bitset with a column (xor `flip`), and say where the result lies."""
    width = len(block.every)
    if slot >= 0:
        return _intersect(words, source, target, block.bits, slot * width, width, flip)
    if slot == ABSENT:
        return source if flip else _NONE
    first, last = block.lists.starts[-2 - slot], block.lists.starts[-1 - slot]
    for row in block.lists.items[first:last]:
        words[np.uint64(_SCRATCH * width + (row >> 6))] |= np.uint64(1) << np.uint64(row & 63)
    result = _intersect(words, source, target, words, _SCRATCH * width, width, flip)
    for row in block.lists.items[first:last]:
        words[np.uint64(_SCRATCH * width + (row >> 6))] = 0
    return result


@inline
def _intersect(
    words: Words, source: int, target: int, bits: Words, at: int, width: int, flip: int
) -> int:
    """Write source & (column ^ flip) to `target`. Returns `source` if equal, _NONE if empty."""
    lost = kept = splat(0)
    for w in range(0, width, VECTOR):
        rows, column = load(words, source + w), load(bits, at + w) ^ splat(flip)
        store(words, target + w, rows & column)
        kept |= rows & column
        lost |= rows & ~column
    changed = target if any_set(lost) else source
    return changed if any_set(kept) else _NONE


@inline
def _split(
    block: IndexedBlock, words: Words, at: int, slot: int, flip: int, sides: _Sides
) -> tuple[int, int, bool]:
    """Count a bitset's rows with the responses on, and with them off.

    Unless `slot` is ABSENT, only those in its column (xor `flip`), and say if any was left out.
    """
    if at == _NONE:
        return 0, 0, False
    with_on = with_off = lost = splat(0)
    for w in range(0, sides.width, VECTOR):
        rows = load(words, at + w)
        if slot != ABSENT:
            column = load(block.bits, slot * sides.width + w) ^ splat(flip)
            lost, rows = lost | rows & ~column, rows & column
        with_on += popcounts(rows & load(sides.words, sides.on + w))
        with_off += popcounts(rows & load(sides.words, sides.off + w))
    packed = total((with_on << splat(32)) + with_off)  # one sum across the vector serves both
    return packed >> 32, packed & 0xFFFFFFFF, any_set(lost)


@lean_kernel
def _find_prefixes(sets: Sets, shared: NDArray[np.int32]) -> int:
    """Fill `shared`, and return the size of the largest set."""
    longest = before = 0
    for i in range(len(shared) - 1):
        start = sets.starts[i]
        size, k = sets.starts[i + 1] - start, 0
        limit = min(size, before)
        while (
            k < limit
            and sets.items[np.uint64(start + k)] == sets.items[np.uint64(start - before + k)]
        ):
            k += 1
        shared[i], before, longest = k, size, max(longest, size)
    return longest


@lean_kernel
def _copy_prefixes(sets: Sets, shared: NDArray[np.int32], in_core: NDArray[np.bool_]) -> None:
    """Copy the core flags of each shared prefix from the pattern before."""
    for i in range(1, len(shared)):
        for k in range(shared[i]):
            in_core[np.uint64(sets.starts[i] + k)] = in_core[np.uint64(sets.starts[i - 1] + k)]


@lean_kernel
def _core_sizes(starts: NDArray[np.int64], flags: NDArray[np.bool_], sizes: NDArray) -> None:
    for i in range(len(sizes)):
        size = 0
        for j in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            size += flags[j]
        sizes[i] = size
