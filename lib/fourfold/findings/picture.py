"""The data matrix of a finding, with its rows sorted into the cells a to d and pooled into bands.

Only sums over bands leave the executors, and no band is thinner than `LEAST_ROWS`, so a picture
holds no single row.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fourfold.data.blocks import Block, Words, count_bits, pack
from fourfold.data.dataset import Dataset

LEAST_ROWS = 5

_SORT_KEYS = 3  # variables by which a cell's rows are sorted, into 2**3 groups
_THINNEST = 0.02  # of the rows in the four cells: a thinner band could not be seen


@dataclass(frozen=True)
class View:
    """The variables of one picture: a finding's, and others that give it context."""

    response: int
    explanatory: Sequence[int]
    context: Sequence[int]

    @property
    def variables(self) -> list[int]:
        return [self.response, *self.explanatory, *self.context]


@dataclass(frozen=True)
class Band:
    """Neighbouring rows of one cell, and the share of them in which each variable is 1."""

    cell: str
    rows: int
    shares: list[float] | None  # in tenths; None for a whole cell of under LEAST_ROWS rows


def pictures(views: Sequence[View], dataset: Dataset, contrast: str) -> list[list[Band]]:
    """The bands of each view, from cell a down to d: one pass over the rows, wherever they lie."""
    if not views:
        return []
    variables = np.unique(np.concatenate([view.variables for view in views]))

    def sums(block: Block) -> list[NDArray[np.int64]]:
        ones = block.ones.bitsets(variables)
        zeros = pack(np.ones(block.rows, np.bool_)) & ~(ones | block.unknown.bitsets(variables))
        places = [np.searchsorted(variables, view.variables) for view in views]
        return [
            _sums(ones[at], zeros[at], len(view.explanatory), contrast == "pure")
            for view, at in zip(views, places)
        ]

    totals = dataset.blocks.reduce(sums, lambda one, other: list(map(np.add, one, other)))
    return [_bands(each) for each in totals]


def _sums(ones: Words, zeros: Words, size: int, pure: bool) -> NDArray[np.int64]:
    """[cell, group, 1 + variables]: the rows of each group, then each variable's 1s in them."""
    side = slice(1, 1 + size)
    on = np.bitwise_and.reduce(ones[side])
    off = np.bitwise_and.reduce(zeros[side] if pure else ones[side] | zeros[side]) & ~on
    groups = np.array([r & e for r in (ones[0], zeros[0]) for e in (on, off)])
    # The side's own variables tell rows apart only where "off" is not all 0.
    keys = ones[1:] if size > 1 and not pure else ones[1 + size :]
    for key in keys[:_SORT_KEYS]:
        groups = np.stack([groups & key, groups & ~key], axis=1).reshape(-1, len(key))
    counts = [count_bits(groups), *(count_bits(groups & each) for each in ones)]
    return np.column_stack(counts).reshape(4, -1, len(counts))


def _bands(sums: NDArray[np.int64]) -> list[Band]:
    least = max(LEAST_ROWS, _THINNEST * sums[..., 0].sum())
    return [
        Band(
            cell,
            int(rows),
            np.round(np.divide(ones, rows), 1).tolist() if rows >= LEAST_ROWS else None,
        )
        for cell, groups in zip("abcd", sums)
        for rows, *ones in _pooled(groups, least)
    ]


def _pooled(groups: NDArray[np.int64], least: float) -> list[NDArray[np.int64]]:
    """Sums of neighbouring groups, each of at least `least` rows unless it is the only one."""
    pooled = [np.zeros_like(groups[0])]
    for i, group in enumerate(groups):
        if pooled[-1][0] >= least and groups[i:, 0].sum() >= least:
            pooled.append(np.zeros_like(group))
        pooled[-1] += group
    return pooled
