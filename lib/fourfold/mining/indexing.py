"""Blocks prepared for counting: the same bitsets and row lists, found by column number.

Longer lists become bitsets here. Without that, a run on the retail baskets takes 1.2 times as long.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fourfold.data.blocks import Block, Plane, aligned, pack
from fourfold.data.sets import Sets
from fourfold.data.types import Words

_SHORT_LIST = 1 / 256  # above this share of the rows, a list counts faster as a bitset

ABSENT = -1
"""The slot of a column with no set bit. A slot s ≥ 0 is bitset s, and s < −1 is list −2 − s."""


class IndexedBlock(NamedTuple):
    """A block's bitsets and row lists, with an index from column to slot.

    A column excludes a row from the cells b and d where it is unknown and, under `pure`, where it
    is 1.
    """

    every: Words  # the bitset of all the rows
    bits: Words  # end to end
    lists: Sets
    ones: NDArray[np.int32]  # slots
    excluded: NDArray[np.int32]


def index_blocks(
    blocks: Sequence[Block], columns: NDArray[np.int32], pure: bool
) -> list[IndexedBlock]:
    """Index the blocks for counting, so that column j is the variable `columns[j]`."""
    column_of = np.zeros(columns.max(initial=0) + 1, np.int32)
    column_of[columns] = np.arange(len(columns))
    return [_indexed(block.only(columns), column_of, len(columns), pure) for block in blocks]


def _indexed(block: Block, column_of: NDArray[np.int32], size: int, pure: bool) -> IndexedBlock:
    """Index one block. `column_of` maps its variables to the `size` columns."""
    ones, excluded = block.ones, block.unknown
    if pure and (len(excluded.dense) or len(excluded.sparse)):
        excluded = _either(ones, excluded, block.rows)
    ones, excluded = _expanded(ones), _expanded(excluded)

    def enter(slots: NDArray[np.int32], plane: Plane, bitsets: int, lists: int) -> None:
        slots[column_of[plane.dense]] = bitsets + np.arange(len(plane.dense))
        slots[column_of[plane.sparse]] = -2 - lists - np.arange(len(plane.sparse))

    one_slots = np.full(size, ABSENT, np.int32)
    enter(one_slots, ones, 0, 0)
    excluded_slots = one_slots.copy() if pure else np.full(size, ABSENT, np.int32)
    enter(excluded_slots, excluded, len(ones.dense), len(ones.sparse))
    both = Plane.stack([ones, excluded])
    bits = aligned(both.bits.size)
    bits[:] = both.bits.ravel()
    return IndexedBlock(
        pack(np.ones(block.rows, np.bool_)), bits, both.lists, one_slots, excluded_slots
    )


def _either(ones: Plane, unknown: Plane, rows: int) -> Plane:
    """Where each variable that has an unknown is 1 or unknown."""
    dense = np.union1d(unknown.dense, np.intersect1d(unknown.sparse, ones.dense))
    sparse = np.setdiff1d(unknown.sparse, dense)
    variables, at = np.hstack([ones.only(sparse).pairs(), unknown.only(sparse).pairs()])
    either = Plane.of_bits(dense, ones.bitsets(dense) | unknown.bitsets(dense))
    return Plane.stack([either, Plane.of_pairs(variables, at, rows)])


def _expanded(plane: Plane) -> Plane:
    """The same plane, with its longer row lists as bitsets."""
    is_long = plane.lists.sizes > _SHORT_LIST * 64 * plane.bits.shape[1]
    grown, kept = plane.sparse[is_long], np.flatnonzero(~is_long)
    return Plane(
        np.concatenate([plane.dense, grown]),
        np.concatenate([plane.bits, plane.bitsets(grown)]),
        plane.sparse[kept],
        plane.lists.take(kept),
    )
