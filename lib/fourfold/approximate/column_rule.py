"""The column rule: the most eligible rows, N, in which no variable has over ⌊tolerance · N⌋ errors.

That limit is the *cap* of the size N. A size can be feasible where a smaller one is not, so sizes
are not bisected. If at most f rows keep within the cap of N, no size from f + 1 to N is feasible,
and the search steps down to f.
"""

from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fourfold.approximate.row_rule import ErrorCounts, ErrorMasks
from fourfold.approximate.simplex import fewest_dropped, program
from fourfold.data.sets import Sets
from fourfold.data.types import Integers
from fourfold.execution.jit import inline, kernel, lean_kernel

_NODES = 40  # of branch and bound for each cap, before a cell is left to HiGHS


class Tolerance(NamedTuple):
    """The column tolerance as a fraction that kernels can use."""

    numerator: int
    denominator: int

    @classmethod
    def of(cls, tolerance: Fraction, most: int) -> "Tolerance":
        """The same ⌊tolerance · n⌋ for every n up to `most`, with terms that cannot overflow."""
        near = tolerance.limit_denominator(most)
        if near <= tolerance:
            return cls(near.numerator, near.denominator)
        # Its lower neighbour among the fractions with such denominators.
        below = most - (most - pow(near.numerator, -1, near.denominator)) % near.denominator
        return cls(near.numerator * below // near.denominator, below)

    def cap(self, size: Any) -> Any:
        """The most errors that a variable may have in a cell of each size."""
        return self.numerator * size // self.denominator

    def least_size(self, cap: int) -> int:
        """The smallest size that has this cap."""
        return -(-cap * self.denominator // self.numerator)


_cap, _least_size = inline(Tolerance.cap), inline(Tolerance.least_size)


class Bounds(NamedTuple):
    """For each cell, a feasible size and one that no feasible size exceeds."""

    low: Integers
    high: Integers


def bounds(sets: Sets, allowed: NDArray, counts: ErrorCounts, tolerance: Tolerance) -> Bounds:
    """Bound the cells from each variable's count of errors. The bounds meet wherever t ≤ 1."""
    found = Bounds(*np.empty((2, sets.number), np.int64))
    _bounds(sets, allowed, counts, tolerance, found)
    return found


def solve(masks: ErrorMasks, eligible: Integers, known: Bounds, tolerance: Tolerance) -> Integers:
    """A feasible size for each cell: mostly the largest, and always within 1% or one row of it."""
    starts = np.searchsorted(masks.cell, np.arange(len(eligible) + 1))
    low, high = found = Bounds(known.low.copy(), known.high.copy())
    _narrow(masks, starts, eligible, tolerance, _NODES, found)
    too_far = low + np.maximum(1, low // 100) + 1
    for i in np.flatnonzero(high >= too_far):
        own = slice(starts[i], starts[i + 1])
        sizes = int(eligible[i]), int(too_far[i]), int(high[i])
        low[i] = _by_highs(masks.variables[own], masks.rows[own], *sizes, tolerance) or low[i]
    return low


@lean_kernel
def _bounds(
    sets: Sets, allowed: NDArray, counts: ErrorCounts, tolerance: Tolerance, out: Bounds
) -> None:
    for i in range(len(out.low)):
        errors = counts.errors[sets.starts[i] : sets.starts[i + 1]]
        eligible, exact = counts.eligible[i], counts.exact[i]
        at_best = max(1, allowed[len(errors)])
        out.high[i] = _largest(errors, eligible, exact, eligible, at_best, tolerance)
        out.low[i] = _largest(errors, eligible, exact, out.high[i], 1, tolerance)


@inline
def _largest(
    errors: Integers, eligible: int, exact: int, size: int, each: int, tolerance: Tolerance
) -> int:
    """The largest size up to `size`, if every dropped row removed `each` errors over the cap."""
    while True:
        cap, total, worst = _cap(tolerance, size), 0, 0
        if cap == 0:
            return exact
        for count in errors:
            total, worst = total + max(0, count - cap), max(worst, count - cap)
        kept = max(exact, eligible - max(worst, (total + each - 1) // each))
        if kept >= size:
            return size
        size = kept


@kernel
def _narrow(
    masks: ErrorMasks,
    starts: Integers,
    eligible: Integers,
    tolerance: Tolerance,
    nodes: int,
    sizes: Bounds,
) -> None:
    """Narrow each cell's bounds by solving its program for one cap after another, downwards."""
    for i in range(len(eligible)):
        own = slice(starts[i], starts[i + 1])
        lp = program(masks.variables[own], masks.rows[own], nodes)
        low, size, high = sizes.low[i], sizes.high[i], 0
        while size > low:
            cap = _cap(tolerance, size)
            least = max(low + 1, _least_size(tolerance, cap))
            dropped, proven = fewest_dropped(lp, cap, eligible[i] - least)
            possible = min(size, eligible[i] - proven)
            if possible >= least:
                high = max(high, possible)
            if eligible[i] - dropped >= least:
                low = min(size, eligible[i] - dropped)
            size = min(possible, least - 1)
        sizes.low[i], sizes.high[i] = low, max(low, high)


def _by_highs(
    masks: Integers, rows: Integers, eligible: int, low: int, high: int, tolerance: Tolerance
) -> int | None:
    """The largest feasible size from `low` to `high`, to 0.5%, if there is one.

    HiGHS's cutting planes settle at once the parities that branching alone cannot.
    """
    from scipy.optimize import LinearConstraint, milp

    wrong = np.zeros((masks.max() + 1, len(rows)))
    wrong[masks, np.arange(len(rows))[:, None]] = 1
    wrong, ones = wrong[1:], np.ones(len(rows))
    while high >= low:
        cap = tolerance.cap(high)
        least = max(low, tolerance.least_size(cap))
        enough = LinearConstraint(wrong, lb=wrong @ rows - cap)
        few = LinearConstraint(ones, ub=eligible - least)
        options = {"mip_rel_gap": 0.005 * least / eligible}
        best = milp(
            ones, integrality=ones, bounds=(0, rows), constraints=[enough, few], options=options
        )
        if best.success:
            return min(high, eligible - round(best.fun))
        high = least - 1
    return None
