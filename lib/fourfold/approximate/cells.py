"""Counting cells under the row rule and the column rule, in up to two passes over the rows.

The first pass counts each variable's errors, which settles most cells. For the others, the second
counts the rows with each error mask, and a small integer program finds the most that can stay.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.special import binom

from fourfold.approximate import column_rule
from fourfold.approximate.column_rule import Bounds, Tolerance
from fourfold.approximate.row_rule import ErrorCounts, ErrorMasks, Query, count_errors, count_masks
from fourfold.config import Settings
from fourfold.data.blocks import Block
from fourfold.data.dataset import Dataset
from fourfold.data.patterns import Patterns
from fourfold.data.types import Integers
from fourfold.execution import engine
from fourfold.mining import rows

Batch = TypeVar("Batch")
Answer = TypeVar("Answer")

_CLOSE_ENOUGH = 1000  # a cell that is known to one part in this many gets no second pass
_MOST_MASKS = 2**19  # in one batch of the second pass


class Cell(NamedTuple):
    """One of the four cells, for each of some patterns."""

    rows: Integers  # under both rules
    eligible: Integers  # under the row rule alone
    exact: Integers  # with no tolerance

    @classmethod
    def concatenate(cls, parts: Sequence["Cell"]) -> "Cell":
        return cls(*map(np.concatenate, zip(*parts)))

    def take(self, which: NDArray[np.integer]) -> "Cell":
        return Cell(*(each[which] for each in self))


class _Unsettled(NamedTuple):
    """A batch of cells that need the second pass."""

    at: Integers  # their positions among the cells of the first
    query: Query
    constrained: NDArray[np.bool_]  # the explanatory entries that may have too many errors
    eligible: Integers
    sizes: Bounds
    most_masks: int


@dataclass(frozen=True)
class Rules:
    """Both tolerances, for patterns whose sets hold positions in `variables`."""

    variables: NDArray[np.int32]
    allowed: NDArray[np.int32]  # the errors t that a row may have, for each size of side
    tolerance: Tolerance
    broadcast_limit: int

    @classmethod
    def of(cls, settings: Settings, variables: NDArray, longest: int, rows: int) -> "Rules":
        """For sides of up to `longest` variables and cells of up to `rows` rows."""
        by_row = Fraction(settings.row_tolerance or 0)
        allowed = np.array([by_row * size // 1 for size in range(longest + 1)], np.int32)
        tolerance = Tolerance.of(Fraction(settings.column_tolerance or 0), max(1, rows))
        return cls(variables, allowed, tolerance, settings.broadcast_limit)

    def count(
        self,
        dataset: Dataset,
        cells: Sequence[int],
        batches: Sequence[Batch],
        make: Callable[[Batch], Patterns],
        finish: Callable[[Batch, Patterns, list[Cell]], Answer],
        least: int = 0,
    ) -> list[Answer]:
        """For each batch, `make` its patterns, count their `cells`, and `finish` with those.

        If the rows can be broadcast, one task does all three, and only its answer reaches the
        driver. A cell that cannot reach `least` rows may come out smaller than it is.
        """
        over_rows: Callable[..., list] = functools.partial(
            rows.over_rows, dataset, self.variables, limit=self.broadcast_limit
        )

        def in_one_task(blocks: Sequence[Block], batch: Batch) -> Answer:
            def over_blocks(work: list, count: Callable, _: Any, then: Callable) -> list:
                return [then(each, count(blocks, each)) for each in work]

            patterns = make(batch)
            return finish(batch, patterns, *self._passes(over_blocks, [patterns], cells, least))

        if rows.fits_broadcast(dataset, self.broadcast_limit):
            return over_rows(batches, in_one_task, None, lambda _, answer: answer)
        made = engine().run(make, batches)
        return list(map(finish, batches, made, self._passes(over_rows, made, cells, least)))

    def _passes(
        self, over_rows: Callable, batches: Sequence[Patterns], cells: Sequence[int], least: int
    ) -> list[list[Cell]]:
        """The `cells` of each batch. `over_rows` is `rows.over_rows`, bound to the rows."""

        def second_pass(blocks: Sequence[Block], some: _Unsettled) -> ErrorMasks:
            return count_masks(blocks, some.query, some.constrained, some.most_masks)

        def solve(some: _Unsettled, masks: ErrorMasks) -> Integers:
            return column_rule.solve(masks, some.eligible, some.sizes, self.tolerance)

        queries = [
            Query.of(patterns, self.variables, cell, self.allowed)
            for patterns in batches
            for cell in cells
        ]
        bound = functools.partial(self._bound, least)
        first = over_rows(queries, count_errors, ErrorCounts.merge, bound)
        unsettled = [(cell, some) for cell, rest in first for some in rest]
        solved = over_rows([some for _, some in unsettled], second_pass, ErrorMasks.merge, solve)
        for (cell, some), sizes in zip(unsettled, solved):
            cell.rows[some.at] = sizes
        counted = [cell for cell, _ in first]
        return [counted[i : i + len(cells)] for i in range(0, len(counted), len(cells))]

    def _bound(
        self, least: int, query: Query, counts: ErrorCounts
    ) -> tuple[Cell, list[_Unsettled]]:
        """A feasible size for each cell, and the cells where it may be too far from the best."""
        sets = query.explanatory
        low, high = column_rule.bounds(sets, self.allowed, counts, self.tolerance)
        unsure = np.flatnonzero((high - low > low // _CLOSE_ENOUGH) & (high >= least))
        sizes = sets.sizes[unsure]
        caps = np.repeat(self.tolerance.cap(low[unsure]), sizes)
        constrained = counts.errors[sets.positions(unsure)] > caps
        starts, t = np.append(0, np.cumsum(sizes)), self.allowed[sizes]
        # n variables have no more than C(n + t, t) subsets of up to t members.
        subsets = np.ceil(binom(np.add.reduceat(constrained, starts[:-1]) + t, t))
        most = np.minimum((counts.eligible - counts.exact)[unsure], subsets).astype(np.int64)

        def batch(some: slice) -> _Unsettled:
            at, own = unsure[some], constrained[starts[some.start] : starts[some.stop]]
            known, masks = Bounds(low[at], high[at]), int(most[some].sum())
            return _Unsettled(at, query.take(at), own, counts.eligible[at], known, masks)

        return Cell(low, counts.eligible, counts.exact), list(map(batch, runs(most, _MOST_MASKS)))


def runs(weights: Integers, size: int) -> list[slice]:
    """Cut the positions into consecutive runs, whose weights add up to about `size` each."""
    part = (np.cumsum(weights) - weights) // size
    cuts = [*np.flatnonzero(np.diff(part, prepend=-1)).tolist(), len(weights)]
    return [slice(start, stop) for start, stop in itertools.pairwise(cuts)]
