"""Pearson's chi-squared for a table of terms × categories, with the sparse parts pooled."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fourfold.data.types import Floats, Integers

FEWEST_RECORDS = 20  # of a category that stands alone
LEAST_EXPECTED = 5


@dataclass(frozen=True)
class Pooled:
    """A table with at least two rows and two columns, and every expected count large enough."""

    table: Integers
    row: NDArray[np.int32]  # where each term went, or −1 if it is left out
    column: NDArray[np.int32]  # likewise for each category

    @property
    def df(self) -> int:
        return (self.table.shape[0] - 1) * (self.table.shape[1] - 1)

    @cached_property
    def chi2(self) -> float:
        return float(chi2(self.table))

    @property
    def cramers_v(self) -> float:
        return min(
            1.0, float(np.sqrt(self.chi2 / (self.table.sum() * (min(self.table.shape) - 1))))
        )


def pool(table: Integers, records: Integers) -> Pooled | None:
    """Pool the categories of under 20 `records`, then the terms with an expected count below 5.

    A pool of terms that is still below 5 is left out, and so is a pool of categories that is too
    small for any two terms to reach 5. None means that too little is left to test.
    """
    small = records < FEWEST_RECORDS
    pooled = _pool_terms(table, _places(~small, pooled=records > 0))
    return pooled or _pool_terms(table, _places(~small, pooled=False))


@np.errstate(invalid="ignore")
def chi2(tables: NDArray[np.integer]) -> Floats:
    """Σ (O − E)² / E over the first two axes. An empty row or column adds nothing."""
    rows, columns = tables.sum(axis=1, keepdims=True), tables.sum(axis=0, keepdims=True)
    expected = rows * (columns / columns.sum(axis=1, keepdims=True))
    return np.nansum((tables - expected) ** 2 / expected, axis=(0, 1))


def summed(counts: Integers, places: NDArray[np.int32]) -> Integers:
    """Add up the rows of `counts` that have the same place, leaving out those whose place is −1."""
    sums = np.zeros((places.max(initial=-1) + 2, *counts.shape[1:]), np.int64)
    np.add.at(sums, places, counts)
    return sums[:-1]


def _pool_terms(table: Integers, column: NDArray[np.int32]) -> Pooled | None:
    """Pool the categories as `column` says, and then the rare terms. None if no test is left."""
    table = summed(table.T, column).T
    sizes, totals = table.sum(axis=0), table.sum(axis=1)
    if np.count_nonzero(sizes) < 2:
        return None
    if not sizes.all():  # records whose text has no word
        renumbered = np.append(_places(sizes > 0, pooled=False), np.int32(-1))
        table, sizes, column = table[:, sizes > 0], sizes[sizes > 0], renumbered[column]
    needed = -(-LEAST_EXPECTED * int(sizes.sum()) // int(sizes.min()))
    alone = totals >= needed
    row = _places(alone, pooled=totals[~alone].sum() >= needed)
    table = summed(table, row)
    return Pooled(table, row, column) if len(table) > 1 and table.any(axis=0).sum() > 1 else None


def _places(alone: NDArray[np.bool_], pooled: NDArray[np.bool_] | bool) -> NDArray[np.int32]:
    """Number those that stand alone, then give the pooled one shared number, and the rest −1."""
    others = np.where(pooled, np.count_nonzero(alone), -1)
    return np.where(alone, np.cumsum(alone) - 1, others).astype(np.int32)
