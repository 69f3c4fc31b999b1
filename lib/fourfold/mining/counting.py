"""The 2×2 tables and the cores of any patterns, wherever the rows lie."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from fourfold.config import Settings
from fourfold.data.blocks import Block, Plane, aligned, pack
from fourfold.data.dataset import Dataset
from fourfold.data.patterns import Counted, Patterns
from fourfold.execution import engine, in_threads
from fourfold.mining.counting_kernels import ABSENT, Columns, Counts, IndexedBlock, count_indexed
from fourfold.mining.rows import over_rows

_BATCH = 2**17  # the most patterns in a task
_TASKS_PER_CORE = 4
_SHORT_LIST = 1 / 256  # above this share of the rows, a list counts faster as a bitset


def count(
    dataset: Dataset,
    patterns: Patterns,
    contrast: str,
    broadcast_limit: int = Settings.broadcast_limit,
) -> Counted:
    """Count patterns under contrast `pure` or `rest`, and keep their order."""
    columns = Columns.of(patterns, dataset.variables.core_rank)
    parts = count_numbered(dataset, columns, columns.number(patterns), contrast, broadcast_limit)
    return Counted.concatenate(parts, in_threads)


def count_numbered(
    dataset: Dataset, columns: Columns, numbered: Patterns, contrast: str, limit: int
) -> list[Counted]:
    """Count patterns that are given in column numbers, a batch in each task."""
    pure, variables = contrast == "pure", columns.variables
    return over_rows(
        dataset,
        variables,
        in_batches(numbered),
        partial(count_indexed, pure=pure),
        Counts.merge,
        columns.counted,
        limit,
        prepare=partial(index_blocks, columns=variables, pure=pure),
    )


def in_batches(patterns: Patterns, most: int = _BATCH) -> list[Patterns]:
    """Consecutive batches of at most `most` patterns: a few for each core, unless they are tiny."""
    size = min(most, max(1024, -(-len(patterns) // (_TASKS_PER_CORE * engine().cores))))
    spans = (np.arange(i, min(i + size, len(patterns))) for i in range(0, len(patterns), size))
    return [patterns.take(span).compacted() for span in spans]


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
    if pure:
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
    bits = aligned(both.bits.size).reshape(both.bits.shape)
    bits[:] = both.bits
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
