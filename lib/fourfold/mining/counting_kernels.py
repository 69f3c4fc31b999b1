"""The 2×2 counter: the cells and the cores of patterns, in one pass over the rows.

A side's variables are taken in core order, and two running intersections (*chains*) follow them:
the rows where all so far are 1, and the rows that none so far excludes from the cells b and d. A
variable that removes a row from the first is in the core. Consecutive patterns share the
intersections of their common prefix, and their counts. Vectors of rows that cannot change a count
are skipped, which on sparse data is most of them.
"""

import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fourfold.data.arrays import zeroed
from fourfold.data.blocks import VECTOR, aligned
from fourfold.data.patterns import Counted, Patterns
from fourfold.data.set_kernels import relabel
from fourfold.data.sets import Sets
from fourfold.data.simd import any_set, load, lowest_bit, popcounts, splat, store, total
from fourfold.data.types import Words
from fourfold.execution.jit import inline, lean_kernel
from fourfold.mining.indexing import ABSENT, IndexedBlock
from fourfold.mining.tree_state import Record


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


def count_indexed(blocks: Sequence[IndexedBlock], numbered: Patterns, pure: bool) -> Counts:
    """Count patterns whose sets hold the blocks' column numbers, in ascending order."""
    tally = Tally.of(numbered, pure)
    width = max((len(block.every) for block in blocks), default=0)
    chains = Chains.of(tally.longest, width, len(blocks[0].ones) if blocks else 0)
    for block in blocks:
        count_block(block, tally, 0, len(numbered), chains)
    return tally.finish()


def core_sizes(sets: Sets, in_core: NDArray[np.bool_]) -> NDArray[np.int32]:
    """How many members of each set are flagged."""
    sizes = np.empty(sets.number, np.int32)
    _core_sizes(sets.starts, in_core, sizes)
    return sizes


class Tally(NamedTuple):
    """The patterns to count, as a kernel takes them, and their counts so far."""

    responses: Sets
    side: NDArray[np.int32]
    explanatory: Sets
    shared: NDArray[np.int32]  # each pattern's common prefix with the one before; then a 0
    longest: int  # of all the sides
    pure: bool
    counts: Counts

    @classmethod
    def of(cls, numbered: Patterns, pure: bool) -> "Tally":
        responses, side, explanatory = numbered.responses, numbered.side, numbered.explanatory
        counts = Counts(
            zeroed(4 * len(side), np.int64).reshape(-1, 4),
            zeroed(len(explanatory.items), np.bool_),
            np.zeros(len(responses.items), np.bool_),
        )
        shared = np.zeros(len(side) + 1, np.int32)
        longest = max(
            _find_prefixes(explanatory, side, shared), int(responses.sizes.max(initial=0))
        )
        return cls(responses, side, explanatory, shared, longest, pure, counts)

    def finish(self) -> Counts:
        """The counts, once every block has been added."""
        _copy_prefixes(self.explanatory, self.shared, self.counts.in_core)
        return self.counts


_LINK = np.dtype(
    [
        ("at", np.int64),  # its bitset in `words`
        ("vectors", np.uint64),  # a bit for each vector that has a row; the others are not written
        ("on", np.int64),  # how many of its rows have the responses on
        ("off", np.int64),
        ("stamp", np.int64),  # the same until the first chain loses a row; see `_new_stamp`
    ]
)
_ALONE = np.dtype([(name, np.int64) for name in ("serial", "on", "off", "stamp")])
_DEPTHS = 2**16


class Chains(NamedTuple):
    """`links[k]` has the two intersections after k variables.

    The first bitsets of `words` are fixed: all rows, the responses on, the responses off, and a row
    list as a bitset. A column's `stamp` is that of a link in all of whose rows it is 1.
    """

    words: Words
    links: NDArray[np.void]
    alone: NDArray[np.void]  # each column's own counts, valid if `serial` is that of the last entry

    @classmethod
    def of(cls, longest: int, width: int, columns: int) -> "Chains":
        """Room for sides of up to `longest` variables, in blocks of up to `width` words."""
        words = aligned((_LINKS + 2 * longest + 2) * width)
        return cls(words, np.zeros((longest + 1, 2), _LINK), np.zeros(columns + 1, _ALONE))


_EVERY, _ON, _OFF, _LISTED, _LINKS = range(5)


@lean_kernel
def count_block(block: IndexedBlock, work: Tally, i: int, stop: int, chains: Chains) -> None:
    """Add a block to the counts of the patterns from i, which shares no prefix, up to `stop`.

    It has at most 64 vectors of rows, as BLOCK_ROWS ensures.
    """
    counts = work.counts
    words, width, side, vectors = chains.words, len(block.every), -1, np.uint64(0)
    for w in range(0, width, VECTOR):
        store(words, _EVERY * width + w, load(block.every, w))
        store(words, _LISTED * width + w, splat(0))
        vectors |= np.uint64(any_set(load(block.every, w))) << np.uint64(w // VECTOR)
    for chain in range(2):
        root = chains.links[0, chain]
        root.at, root.vectors = _EVERY * width, vectors
    chains.links[0, 0].stamp = _new_stamp(chains, 0)
    while i < stop:
        # A new response side goes through the chains first, and then its patterns do.
        is_side = work.side[i] != side
        side = work.side[i]
        sets, k = (work.responses, side) if is_side else (work.explanatory, i)
        in_core = counts.in_response_core if is_side else counts.in_core
        start, size = sets.starts[k], sets.starts[k + 1] - sets.starts[k]
        for k in range(work.shared[i], size):
            column = np.uint32(sets.items[np.uint64(start + k)])
            is_kept = is_side or k + 1 < size or size <= work.shared[i + 1]
            in_core[np.uint64(start + k)] |= _extend(block, chains, k, column, is_kept)
        on, clear = chains.links[size, 0], chains.links[size, 1]
        if is_side:
            _set_side(chains, on, clear, width)
            continue
        counts.cells[i, 0] += on.on
        counts.cells[i, 1] += clear.on if work.pure else clear.on - on.on
        counts.cells[i, 2] += on.off
        counts.cells[i, 3] += clear.off if work.pure else clear.off - on.off
        i += 1


@inline
def _set_side(chains: Chains, on: Record, clear: Record, width: int) -> None:
    """Take the rows where the responses are on and off from the ends of their chains."""
    words, with_on, with_off = chains.words, splat(0), splat(0)
    chains.alone[-1].serial += 1
    for v in range(width // VECTOR):
        w, bit = v * VECTOR, np.uint64(1) << np.uint64(v)
        rows = load(words, on.at + w) if on.vectors & bit else splat(0)
        others = load(words, clear.at + w) & ~rows if clear.vectors & bit else splat(0)
        store(words, _ON * width + w, rows)
        store(words, _OFF * width + w, others)
        with_on, with_off = with_on + popcounts(rows), with_off + popcounts(others)
    for chain in range(2):
        chains.links[0, chain].on, chains.links[0, chain].off = total(with_on), total(with_off)


@inline
def _extend(block: IndexedBlock, chains: Chains, k: int, column: np.uint32, is_kept: bool) -> bool:
    """Add a variable to both chains as link k + 1, and say whether the first lost a row.

    Most patterns end in a link that no other shares. It is counted without being written.
    """
    words, width, narrows = chains.words, len(block.every), False
    for chain in range(2):
        source, link = chains.links[np.uint64(k), chain], chains.links[np.uint64(k + 1), chain]
        slot = block.excluded[column] if chain else block.ones[column]
        link.at, link.vectors, link.on, link.off = source.at, source.vectors, source.on, source.off
        link.stamp, alone = source.stamp, chains.alone[column]
        if not source.vectors or (slot == ABSENT if chain else _is_implied(chains, alone, k)):
            continue
        after = chains.links[k + 1, 0]
        divides = chain and slot == block.ones[column] and _divide_the_rows(chains, k)
        if divides and not is_kept and alone.serial == chains.alone[-1].serial:
            link.on, link.off = source.on - alone.on + after.on, source.off - alone.off + after.off
            continue
        bits, at = (block.bits, slot * width) if slot >= 0 else (words, _LISTED * width)
        vectors = source.vectors & _mark(block, words, slot, np.uint64(1))
        on, off, lost = _overlap(words, source.at, bits, at, vectors, width)
        link.on, link.off = (source.on - on, source.off - off) if chain else (on, off)
        if divides:
            alone.serial = chains.alone[-1].serial
            alone.on, alone.off = on + after.on, off + after.off
        narrows |= not chain and (lost or vectors != source.vectors)
        if not (chain or narrows):
            alone.stamp = source.stamp
        if is_kept and (chain or narrows):
            link.stamp = _new_stamp(chains, k + 1)
            link.at = (_LINKS + 2 * k + chain) * width
            _write(words, source, link, bits, at, -chain)
        _mark(block, words, slot, np.uint64(0))
    return narrows


@inline
def _divide_the_rows(chains: Chains, k: int) -> bool:
    """Whether each row is in just one of the links k. They then divide a column's own counts."""
    root, ones, clear = chains.links[0, 0], chains.links[k, 0], chains.links[k, 1]
    return ones.on + clear.on == root.on and ones.off + clear.off == root.off


@inline
def _new_stamp(chains: Chains, depth: int) -> int:
    """A number that no link has had, which ends in the link's depth."""
    last = chains.alone[-1]
    last.stamp += _DEPTHS
    return last.stamp + depth % _DEPTHS


@inline
def _is_implied(chains: Chains, column: Record, k: int) -> bool:
    """Whether a column is known to be 1 throughout link k, as it was in a link that leads to it."""
    depth = column.stamp & _DEPTHS - 1
    return (depth <= k) & (chains.links[np.uint64(min(depth, k)), 0].stamp == column.stamp)


@inline
def _mark(block: IndexedBlock, words: Words, slot: int, bit: np.uint64) -> np.uint64:
    """Set or clear a list's rows in their bitset. Returns the vectors that may have any."""
    vectors, at = np.uint64(-np.int64(slot >= 0)), np.uint64(_LISTED * len(block.every))
    if slot < ABSENT:
        starts = block.lists.starts
        for j in range(np.uint64(starts[-2 - slot]), np.uint64(starts[-1 - slot])):
            row = np.uint64(block.lists.items[j])
            w = at + (row >> np.uint64(6))
            words[w] = words[w] | bit << (row & np.uint64(63)) if bit else bit
            vectors |= np.uint64(1) << row // np.uint64(64 * VECTOR)
    return vectors


@inline
def _overlap(
    words: Words, source: int, bits: Words, at: int, vectors: np.uint64, width: int
) -> tuple[int, int, bool]:
    """Count the rows in both bitsets, with the responses on and off, in the given vectors.

    Also says whether the first has a row that the second lacks.
    """
    with_on = with_off = lost = splat(0)
    while vectors:
        w, vectors = lowest_bit(vectors) * VECTOR, vectors & (vectors - np.uint64(1))
        rows, column = load(words, source + w), load(bits, at + w)
        lost |= rows & ~column
        with_on += popcounts(rows & column & load(words, _ON * width + w))
        with_off += popcounts(rows & column & load(words, _OFF * width + w))
    packed = total((with_on << splat(32)) + with_off)  # one sum across the vector serves both
    return packed >> 32, packed & 0xFFFFFFFF, any_set(lost)


@inline
def _write(words: Words, source: Record, link: Record, bits: Words, at: int, flip: int) -> None:
    """Write the link's bitset: the source's rows that are in the column, xor `flip`."""
    vectors, kept, start, target = source.vectors, np.uint64(0), source.at, link.at
    while vectors:
        v, vectors = lowest_bit(vectors), vectors & (vectors - np.uint64(1))
        rows = load(words, start + v * VECTOR) & (load(bits, at + v * VECTOR) ^ splat(flip))
        store(words, target + v * VECTOR, rows)
        kept |= np.uint64(any_set(rows)) << np.uint64(v)
    link.vectors = kept


@lean_kernel
def _find_prefixes(sets: Sets, side: NDArray[np.int32], shared: NDArray[np.int32]) -> int:
    """Fill `shared`, and return the size of the largest explanatory side."""
    starts, items, longest, before = sets.starts, sets.items, 0, 0
    for i in range(len(side)):
        start = starts[i]
        size, k = starts[i + 1] - start, 0
        limit = min(size, before) if i and side[i] == side[i - 1] else 0
        while k < limit and items[np.uint64(start + k)] == items[np.uint64(start - before + k)]:
            k += 1
        shared[i], before, longest = k, size, max(longest, size)
    return longest


@lean_kernel
def _copy_prefixes(sets: Sets, shared: NDArray[np.int32], in_core: NDArray[np.bool_]) -> None:
    """Copy the core flags of each shared prefix from the pattern before."""
    for i in range(1, len(shared) - 1):
        for k in range(shared[i]):
            in_core[np.uint64(sets.starts[i] + k)] = in_core[np.uint64(sets.starts[i - 1] + k)]


@lean_kernel
def _core_sizes(starts: NDArray[np.int64], flags: NDArray[np.bool_], sizes: NDArray) -> None:
    for i in range(len(sizes)):
        size = 0
        for j in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            size += flags[j]
        sizes[i] = size
