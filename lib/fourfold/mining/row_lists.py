"""The table turned on its side: the items of each row, for data whose rows have few of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fourfold.data.arrays import pooled
from fourfold.data.blocks import Block, Plane, count_bits, pack, unpack
from fourfold.data.set_kernels import grouped
from fourfold.data.sets import Sets
from fourfold.data.simd import lowest_bit
from fourfold.data.types import Words
from fourfold.execution import in_threads
from fourfold.execution.jit import lean_kernel

END = -1


class RowLists(NamedTuple):
    """All the rows end to end. A row has its explanatory items in order, its responses, and END."""

    items: NDArray[np.int32]
    places: Sets  # where in `items` each item occurs


def item_numbers(blocks: Sequence[Block], variables: NDArray[np.int32]) -> NDArray[np.int32]:
    """Each variable's place in `variables`, or −1. It covers all those of the blocks."""
    stored = (ids for block in blocks for ids in (block.ones.dense, block.ones.sparse))
    item_of = np.full(max(ids.max(initial=0) for ids in (variables, *stored)) + 1, -1, np.int32)
    item_of[variables] = np.arange(len(variables))
    return item_of


def items_of_rows(blocks: Sequence[Block], kept: list[Words], item_of: NDArray[np.int32]) -> Sets:
    """The items of each row that is kept, in no order."""

    def of_block(i: int) -> Sets:
        block, items = blocks[i], _stored_items(blocks[i].ones, item_of)
        slots = np.flatnonzero(items >= 0)
        rows = _rows_of(block.ones, slots, kept[i])
        number = np.cumsum(unpack(kept[i], block.rows), dtype=np.int32) - 1
        members = np.repeat(items.take(slots), rows.sizes)
        return grouped(number.take(rows.items), members, int(count_bits(kept[i])))

    return Sets.concatenate(in_threads(of_block, range(len(blocks))))


def row_lists(blocks: Sequence[Block], variables: NDArray[np.int32], responses: int) -> RowLists:
    """The rows of all the blocks. Item i is `variables[i]`, and the responses come first."""
    item_of = item_numbers(blocks, variables)

    def by_item(block: Block) -> tuple[NDArray[np.int32], Sets]:
        items = _stored_items(block.ones, item_of)
        slots = np.flatnonzero(items >= 0)
        turns = (items[slots] - responses) % len(variables)
        slots = np.sort(turns.astype(np.int64) << 32 | slots) & 2**32 - 1
        return items[slots], _rows_of(block.ones, slots, pack(np.ones(block.rows, np.bool_)))

    parts = in_threads(by_item, blocks)
    totals, before = np.zeros(len(variables), np.int64), []
    for items, rows in parts:
        before.append(totals.take(items))
        totals[items] = before[-1] + rows.sizes
    firsts = np.cumsum([0, *(len(x.items) + block.rows for (_, x), block in zip(parts, blocks))])
    places = Sets.of_sizes(totals, pooled(totals.sum(), np.int32))
    table = RowLists(pooled(firsts[-1], np.int32), places)

    def fill(i: int) -> None:
        (items, rows), ends = parts[i], np.zeros(blocks[i].rows, np.int32)
        _fill(table, items, rows, places.starts.take(items) + before[i], int(firsts[i]), ends)

    in_threads(fill, range(len(blocks)))
    return table


def _stored_items(plane: Plane, item_of: NDArray[np.int32]) -> NDArray[np.int32]:
    """The item in each of a plane's slots: its bitsets, and then its lists."""
    return item_of.take(np.concatenate([plane.dense, plane.sparse]))


def _rows_of(plane: Plane, slots: NDArray[np.int64], among: Words) -> Sets:
    """The rows of each slot, `among` some."""
    most = int(count_bits(plane.bits & among).sum()) + len(plane.lists.items)
    rows = Sets(np.zeros(len(slots) + 1, np.int64), pooled(most + 1, np.int32))
    _list_rows(np.ascontiguousarray(plane.bits), plane.lists, slots, among, rows)
    return Sets(rows.starts, rows.items[: rows.starts[-1]])


@lean_kernel
def _list_rows(bits: Words, lists: Sets, slots: NDArray[np.int64], among: Words, out: Sets) -> None:
    end = np.uint64(0)
    for i in range(len(slots)):
        slot = slots[i] - len(bits)
        if slot < 0:
            for w in range(len(among)):
                word = bits[slots[i], w] & among[w]
                while word:
                    out.items[end] = 64 * w + lowest_bit(word)
                    word, end = word & (word - np.uint64(1)), end + np.uint64(1)
        else:
            for j in range(np.uint64(lists.starts[slot]), np.uint64(lists.starts[slot + 1])):
                row = out.items[end] = np.uint64(lists.items[j])
                end += among[row >> np.uint64(6)] >> (row & np.uint64(63)) & np.uint64(1)
        out.starts[i + 1] = end


@lean_kernel
def _fill(
    table: RowLists, items: NDArray, rows: Sets, places: NDArray, first: int, ends: NDArray
) -> None:
    """Write a block's rows from `first` on, and the places of `items[i]` from `places[i]` on."""
    for row in rows.items:
        ends[np.uint32(row)] += 1
    for row in range(len(ends)):
        ends[row], first = first, first + ends[row] + 1
        table.items[np.uint64(first - 1)] = END
    for i in range(len(items)):
        start, item = np.uint64(rows.starts[i]), items[i]
        for j in range(np.uint64(rows.starts[i + 1]) - start):
            row = np.uint32(rows.items[start + j])
            at = table.places.items[np.uint64(places[i]) + j] = ends[row]
            table.items[np.uint32(at)], ends[row] = item, at + 1
