"""The rows that have a response, in a form that is quick to count by prefix and to take from."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fourfold.data.blocks import (
    VECTOR,
    Block,
    Plane,
    aligned,
    count_bits,
    unpack,
    words_for,
)
from fourfold.data.set_kernels import grouped
from fourfold.data.sets import Sets
from fourfold.data.simd import any_set, load, lowest_bit, popcounts, splat, store, total
from fourfold.data.types import Words
from fourfold.execution.jit import inline, lean_kernel


class ItemRows(NamedTuple):
    """Some rows: a bitset for each common item, and a list of the other items for each row.

    The same items are common throughout a table. Rows of 0s fill the last vector, and so may lie
    among the others after a `join`.
    """

    dense: NDArray[np.int32]  # the common items
    bits: Words  # [words, common items and padding]: one word of rows, for a vector of items
    lists: Sets  # no set at all if no row has another item

    @classmethod
    def of(cls, plane: Plane, variables: NDArray[np.int32], dense: NDArray[np.int32]) -> "ItemRows":
        """The rows of a plane, in which item i is `variables[i]`."""
        bits = by_word(plane.bitsets(variables[dense]))
        item_of = np.zeros(variables.max() + 1, np.int32)
        item_of[variables] = np.arange(len(variables))
        variable, row = plane.only(np.delete(variables, dense)).pairs()
        return cls(dense, bits, grouped(row, item_of[variable], 64 * len(bits) if len(row) else 0))

    @classmethod
    def join(cls, parts: Sequence["ItemRows"]) -> "ItemRows":
        """The rows of all the parts, in order."""
        lists = [each.lists for each in parts]
        if any(each.number for each in lists):
            blank = (Sets.of_sizes(np.zeros(64 * len(each.bits), int), []) for each in parts)
            lists = [own if own.number else empty for own, empty in zip(lists, blank)]
        return cls(parts[0].dense, np.vstack([x.bits for x in parts]), Sets.concatenate(lists))

    @property
    def nbytes(self) -> int:
        return self.bits.nbytes + self.lists.starts.nbytes + self.lists.items.nbytes

    def take(self, wanted: Words) -> "ItemRows":
        """The rows of a bitset."""
        bits = compressed(self.bits, wanted)
        if not self.lists.number:
            return ItemRows(self.dense, bits, self.lists)
        lists = self.lists.take(np.flatnonzero(unpack(wanted, self.lists.number)))
        starts = np.pad(lists.starts, (0, 64 * len(bits) - lists.number), "edge")
        return ItemRows(self.dense, bits, Sets(starts, lists.items))

    def by_item(self, items: int) -> "ByItem":
        """The same rows, with an index by item."""
        slot = np.full(items, -1, np.int32)
        slot[self.dense] = np.arange(len(self.dense))
        bits = aligned(len(self.dense) * len(self.bits)).reshape(-1, len(self.bits))
        bits[:] = self.bits[:, : len(self.dense)].T
        rows_of = grouped(self.lists.items, self.lists.owners.astype(np.int32), items)
        scratch = aligned(len(self.bits)), aligned(len(self.bits))
        return ByItem(self.dense, slot, bits, self.lists, rows_of, *scratch)

    def block(self, variables: NDArray[np.int32]) -> Block:
        """The same rows as one block, however many they are."""
        rows, bits = 64 * len(self.bits), self.bits[:, : len(self.dense)].T.copy()
        rare = Plane.of_pairs(variables[self.lists.items], self.lists.owners, rows)
        common = Plane.empty(rows)._replace(dense=variables[self.dense], bits=bits)
        return Block(rows, Plane.stack([common, rare]), Plane.empty(rows))


class ByItem(NamedTuple):
    """`ItemRows`, with the rows of each item at hand."""

    dense: NDArray[np.int32]
    slot: NDArray[np.int32]  # of each item in `bits`, or −1 if it is rare
    bits: Words  # [common items, words]
    items_of: Sets  # the rare items of each row
    rows_of: Sets  # the rows of each rare item
    chosen: Words  # the answer of `choose`
    scratch: Words


def by_word(bitsets: Words) -> Words:
    """Bitsets in the layout of `ItemRows.bits`."""
    bits = np.zeros((bitsets.shape[1], -(-len(bitsets) // VECTOR) * VECTOR), np.uint64)
    bits[:, : len(bitsets)] = bitsets.T
    return bits


def compressed(bits: Words, wanted: Words) -> Words:
    """Only the `wanted` rows of bitsets in that layout."""
    kept = np.zeros((words_for(int(count_bits(wanted))), bits.shape[1]), np.uint64)
    _compress(bits, wanted, kept)
    return kept


@lean_kernel
def _compress(source: Words, wanted: Words, target: Words) -> None:
    """Copy the wanted rows to the start of `target`, a vector of items at a time."""
    columns, kept = source.shape[1], 0
    for w in range(len(wanted)):
        word = wanted[w]
        while word:
            row, to = splat(lowest_bit(word)), splat(kept & 63)
            for k in range(0, columns, VECTOR):
                bits, at = load(source, w * columns + k) >> row, (kept >> 6) * columns + k
                store(target, at, load(target, at) | (bits & splat(1)) << to)
            word, kept = word & (word - np.uint64(1)), kept + 1


@lean_kernel
def choose(rows: ByItem, all_of: NDArray[np.int32], any_of: NDArray[np.int32]) -> int:
    """Set `chosen` to the rows with all of some items and any of others. Returns their number."""
    width, counts = len(rows.chosen), splat(0)
    _unite(rows, any_of, rows.chosen)
    for k in range(len(all_of)):
        at = rows.slot[all_of[k]] * width
        if at < 0:
            _unite(rows, all_of[k : k + 1], rows.scratch)
        for w in range(0, width, VECTOR):
            column = load(rows.scratch, w) if at < 0 else load(rows.bits, at + w)
            store(rows.chosen, w, load(rows.chosen, w) & column)
    for w in range(0, width, VECTOR):
        counts += popcounts(load(rows.chosen, w))
    return total(counts)


@inline
def _unite(rows: ByItem, items: NDArray[np.int32], target: Words) -> None:
    """Set `target` to the rows that have any of the items."""
    width = len(target)
    for w in range(0, width, VECTOR):
        store(target, w, splat(0))
    for item in items:
        at = rows.slot[item] * width
        if at >= 0:
            for w in range(0, width, VECTOR):
                store(target, w, load(target, w) | load(rows.bits, at + w))
        for row in rows.rows_of.items[rows.rows_of.starts[item] : rows.rows_of.starts[item + 1]]:
            target[row >> 6] |= np.uint64(1) << np.uint64(row & 63)


@lean_kernel
def add_supports(
    rows: ByItem, sets: Sets, last: NDArray[np.int32], first: NDArray[np.int32], out: NDArray
) -> None:
    """Add to `out[i]` each item's support among the rows with set i and the item `last[i]`.

    An item before `first[i]` may get too little, unless it is in all those rows.
    """
    width, chosen = len(rows.chosen), rows.chosen
    for i in range(len(last)):
        support = choose(rows, sets.items[sets.starts[i] : sets.starts[i + 1]], last[i : i + 1])
        for k in range(len(rows.dense) if support else 0):
            item, counts, w = rows.dense[k], splat(0), 0
            if item < first[i]:
                while w < width and not any_set(load(chosen, w) & ~load(rows.bits, k * width + w)):
                    w += VECTOR
                out[i, item] += support * (w == width)
                continue
            for w in range(0, width, VECTOR):
                counts += popcounts(load(chosen, w) & load(rows.bits, k * width + w))
            out[i, item] += total(counts)
        for w in range(width if len(rows.items_of.items) else 0):
            word = chosen[w]
            while word:
                row, word = 64 * w + lowest_bit(word), word & (word - np.uint64(1))
                for j in range(rows.items_of.starts[row], rows.items_of.starts[row + 1]):
                    out[i, rows.items_of.items[j]] += 1
