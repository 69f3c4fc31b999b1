"""The encoded table as bit matrices: the one form in which rows are stored, sent and counted.

Row i of a bitset is bit i % 64 of word i // 64. A bitset is padded with 0s to a whole number of
SIMD vectors. This module uses only NumPy, so encoding a table does not load the compiler.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fourfold.data.sets import Sets
from fourfold.data.types import Words

VECTOR = 8
"""Words in a vector, the unit in which kernels walk a bitset."""

BLOCK_ROWS = 32_768
"""The most rows in a block: 4 KB a bitset, so that the ones in use stay in the cache."""

LIST_BELOW = 1 / 64  # the share of set bits under which a list is half a bitset's size or less


def words_for(rows: int) -> int:
    """The length in words of a bitset of `rows` rows, padding included."""
    return -(-rows // (64 * VECTOR)) * VECTOR


def pack(flags: NDArray[np.bool_]) -> Words:
    """Bitsets from booleans whose last axis is the rows."""
    packed = np.zeros((*flags.shape[:-1], words_for(flags.shape[-1]) * 8), np.uint8)
    packed[..., : -(-flags.shape[-1] // 8)] = np.packbits(flags, axis=-1, bitorder="little")
    return packed.view(np.uint64)


def unpack(bits: Words, rows: int) -> NDArray[np.bool_]:
    """The inverse of `pack`."""
    octets = np.ascontiguousarray(bits).view(np.uint8)
    return np.unpackbits(octets, axis=-1, count=rows, bitorder="little").view(np.bool_)


def aligned(words: int) -> Words:
    """Zeroed words that start on a cache line, so that no vector straddles two."""
    spare = np.zeros(words + 8, np.uint64)
    skip = -spare.ctypes.data % 64 // 8
    return spare[skip : skip + words]


def count_bits(bits: Words) -> NDArray[np.int64]:
    """The number of set bits in each bitset."""
    return np.bitwise_count(bits).sum(axis=-1, dtype=np.int64)


class Plane(NamedTuple):
    """A sparse-or-dense bit matrix of variables × rows.

    A common variable is stored as a bitset, a rare one as a list of rows, and one with no set bit
    is not stored.
    """

    dense: NDArray[np.int32]  # the variables kept as bitsets
    bits: Words  # their bitsets, [len(dense), words]
    sparse: NDArray[np.int32]  # the variables kept as lists
    lists: Sets  # their rows, ascending

    @classmethod
    def of_bits(cls, variables: ArrayLike, bits: Words) -> "Plane":
        """From a bitset for each of the distinct `variables`."""
        ids, counts = np.asarray(variables, np.int32), count_bits(bits)
        dense = counts >= LIST_BELOW * 64 * bits.shape[1]
        sparse = ~dense & (counts > 0)
        lists = Sets.of_sizes(counts[sparse], _set_bits(bits[sparse])[1])
        return cls(ids[dense], bits[dense], ids[sparse], lists)

    @classmethod
    def of_pairs(cls, variables: ArrayLike, at: ArrayLike, rows: int) -> "Plane":
        """From the (variable, row) of each set bit, in any order. A repeated pair counts once."""
        keys = np.sort(np.asarray(variables, np.int64) << 32 | np.asarray(at, np.int64))
        keys = keys[np.diff(keys, prepend=-1) != 0]
        firsts = np.flatnonzero(np.diff(keys >> 32, prepend=-1))
        ids = (keys[firsts] >> 32).astype(np.int32)
        lists = Sets(np.append(firsts, len(keys)), keys.astype(np.int32))
        dense = lists.sizes >= LIST_BELOW * 64 * words_for(rows)
        bits = _scatter(lists.take(np.flatnonzero(dense)), words_for(rows))
        return cls(ids[dense], bits, ids[~dense], lists.take(np.flatnonzero(~dense)))

    @classmethod
    def empty(cls, rows: int) -> "Plane":
        return cls.of_pairs([], [], rows)

    @classmethod
    def stack(cls, planes: Sequence["Plane"]) -> "Plane":
        """One plane from several that hold different variables of the same rows."""
        *arrays, lists = zip(*planes)
        dense, bits, sparse = map(np.concatenate, arrays)
        return cls(dense, bits, sparse, Sets.concatenate(lists))

    @property
    def nbytes(self) -> int:
        return sum(each.nbytes for each in (self.dense, self.bits, self.sparse, *self.lists))

    def counts(self, variables: int, among: Words | None = None) -> NDArray[np.int64]:
        """The set bits of each variable below `variables`, in all rows or `among` some."""
        counts, lists = np.zeros(variables, np.int64), self.lists
        counts[self.dense] = count_bits(self.bits if among is None else self.bits & among)
        if among is not None:
            lists = lists.where(unpack(among, 64 * len(among))[lists.items])
        counts[self.sparse] = lists.sizes
        return counts

    def bitsets(self, variables: ArrayLike) -> Words:
        """A bitset for each of `variables`, in their order."""
        ids = np.asarray(variables, np.int32)
        bits = np.zeros((len(ids), self.bits.shape[1]), np.uint64)
        asked, stored = _match(ids, self.dense)
        bits[asked] = self.bits[stored]
        asked, stored = _match(ids, self.sparse)
        bits[asked] = _scatter(self.lists.take(stored), bits.shape[1])
        return bits

    def union(self, variables: ArrayLike) -> Words:
        """The bitset of the rows that have any of `variables`."""
        part = self.only(variables)
        listed = _scatter(
            Sets.of_sizes([len(part.lists.items)], part.lists.items), part.bits.shape[1]
        )
        return np.bitwise_or.reduce(part.bits, axis=0) | listed[0]

    def pairs(self) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """The (variable, row) of every set bit."""
        which, at = _set_bits(self.bits)
        variables = np.concatenate([self.dense[which], np.repeat(self.sparse, self.lists.sizes)])
        return variables, np.concatenate([at.astype(np.int32), self.lists.items])

    def only(self, variables: ArrayLike) -> "Plane":
        """The plane without the variables that are not among `variables`."""
        dense = np.isin(self.dense, variables)
        sparse = np.flatnonzero(np.isin(self.sparse, variables))
        if dense.all() and len(sparse) == len(self.sparse):
            return self
        return Plane(
            self.dense[dense], self.bits[dense], self.sparse[sparse], self.lists.take(sparse)
        )


@dataclass(frozen=True)
class Block:
    """Up to `BLOCK_ROWS` consecutive rows of the table. A value that is in neither plane is 0.

    `values` are for regressions, not for counting: `nbytes` leaves them out, and `only`, `take` and
    `gather_rows` drop them.
    """

    rows: int
    ones: Plane
    unknown: Plane
    values: NDArray[np.float64] | None = None  # [len(Dataset.measured), rows]; NaN is blank

    @classmethod
    def of_matrix(cls, values: NDArray[np.integer]) -> "Block":
        """From a matrix of rows × variables that holds 1, 0, and −1 for unknown."""
        ids = np.arange(values.shape[1])
        ones, unknown = (Plane.of_bits(ids, pack(np.equal(values.T, mark))) for mark in (1, -1))
        return cls(len(values), ones, unknown)

    @property
    def numbers(self) -> NDArray[np.float64]:
        """`values`, or a matrix of no rows if there are none."""
        return np.empty((0, self.rows)) if self.values is None else self.values

    @property
    def nbytes(self) -> int:
        return self.ones.nbytes + self.unknown.nbytes

    def to_matrix(self, variables: ArrayLike) -> NDArray[np.int8]:
        """The inverse of `of_matrix`, for the given variables."""
        ones, unknown = (
            unpack(plane.bitsets(variables), self.rows).view(np.int8)
            for plane in (self.ones, self.unknown)
        )
        return (ones - unknown).T

    def only(self, variables: ArrayLike) -> "Block":
        """The same rows, restricted to `variables`."""
        return Block(self.rows, self.ones.only(variables), self.unknown.only(variables))

    def take(self, at: NDArray[np.integer]) -> "Block":
        """The distinct rows `at`, in that order."""
        return gather_rows([self], [at])


def gather_rows(blocks: Sequence[Block], at: Sequence[NDArray[np.integer]]) -> Block:
    """One block from the distinct rows `at[i]` of each `blocks[i]`, in that order."""
    offsets = np.cumsum([0, *map(len, at)])
    rows = int(offsets[-1])

    def gather(planes: list[Plane]) -> Plane:
        dense = np.unique(np.concatenate([plane.dense for plane in planes]))
        flags = np.empty((len(dense), rows), np.bool_)
        variables, places = [], []
        for block, plane, chosen, offset in zip(blocks, planes, at, offsets):
            flags[:, offset : offset + len(chosen)] = np.take(
                unpack(plane.bitsets(dense), block.rows), chosen, axis=1
            )
            place = np.full(block.rows, -1)
            place[chosen] = offset + np.arange(len(chosen))
            place, variable = place[plane.lists.items], np.repeat(plane.sparse, plane.lists.sizes)
            listed = (place >= 0) & np.repeat(~np.isin(plane.sparse, dense), plane.lists.sizes)
            variables.append(variable[listed])
            places.append(place[listed])
        rest = Plane.of_pairs(np.concatenate(variables), np.concatenate(places), rows)
        return Plane.stack([Plane.of_bits(dense, pack(flags)), rest])

    return Block(rows, gather([b.ones for b in blocks]), gather([b.unknown for b in blocks]))


def _match(asked: NDArray[np.int32], stored: NDArray[np.int32]) -> tuple[NDArray, NDArray]:
    """The positions in `asked` of the values that `stored` has, and their positions there."""
    found, order = np.flatnonzero(np.isin(asked, stored)), np.argsort(stored)
    return found, order[np.searchsorted(stored, asked[found], sorter=order)]


def _set_bits(bits: Words) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The (bitset, row) of every set bit, in ascending order."""
    octets = np.ascontiguousarray(bits).view(np.uint8).ravel()
    used = np.flatnonzero(octets)
    within = np.flatnonzero(np.unpackbits(octets[used], bitorder="little").view(np.bool_))
    return np.divmod(used[within >> 3] << 3 | within & 7, max(1, bits.shape[1] * 64))


def _scatter(lists: Sets, words: int) -> Words:
    """A bitset of `words` words for each list of rows."""
    bits = np.zeros((lists.number, words), np.uint64)
    masks = np.uint64(1) << (lists.items & 63).astype(np.uint64)
    np.bitwise_or.at(bits.ravel(), lists.owners * words + (lists.items >> 6), masks)
    return bits
