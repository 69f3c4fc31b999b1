"""The column rule: the most eligible rows, N, in which no variable has over ⌊tolerance · N⌋ errors.

A size can be feasible where a smaller one is not, so sizes are not bisected. If at most f rows keep
within the cap of size N, no size from f + 1 to N is feasible, and the search steps down to f.
"""

from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fourfold.approximate.covering import Integers, Simplex, begin, fewest
from fourfold.approximate.slips import Kinds, Tally
from fourfold.data.sets import Sets
from fourfold.execution.jit import inline, lean_kernel

# The branches tried for each cap: by every cell, and by those still short of their promise.
_NODES = (40, 2000)


class Share(NamedTuple):
    """A tolerance in whole numbers."""

    top: int
    bottom: int

    @classmethod
    def of(cls, tolerance: Fraction, most: int) -> "Share":
        """The same ⌊tolerance · n⌋ for every n up to `most`, with terms that cannot overflow."""
        near = tolerance.limit_denominator(most)
        if near <= tolerance:
            return cls(near.numerator, near.denominator)
        # Its lower neighbour among the fractions with such denominators.
        bottom = most - (most - pow(near.numerator, -1, near.denominator)) % near.denominator
        return cls(near.numerator * bottom // near.denominator, bottom)

    def cap(self, size: Any) -> Any:
        """The most errors that a variable may have in a cell of each size."""
        return self.top * size // self.bottom


class Bracket(NamedTuple):
    """For each cell, a feasible size and one that no feasible size exceeds."""

    low: Integers
    high: Integers


def bracket(sets: Sets, allowed: NDArray[np.int32], tally: Tally, share: Share) -> Bracket:
    """What each variable's count of errors tells. The two sizes meet wherever t ≤ 1."""
    found = Bracket(*np.empty((2, sets.number), np.int64))
    _bracket(sets, allowed, tally, share, found)
    return found


def trim(kinds: Kinds, eligible: Integers, known: Bracket, share: Share) -> Integers:
    """A feasible size for each cell: mostly the largest, and always within 1% or one row."""
    starts = np.searchsorted(kinds.cell, np.arange(len(eligible) + 1))
    columns = int(kinds.columns.max())
    lp = Simplex.of(int(np.diff(starts).max()), columns, max(_NODES))
    found = Bracket(known.low.copy(), known.high.copy())
    unsettled = np.arange(len(eligible))
    for nodes in _NODES:
        scratch = np.empty(columns + 1, np.int64)
        _narrow(kinds, starts, eligible, unsettled, share, nodes, lp, scratch, found)
        unsettled = np.flatnonzero(found.high - found.low > _slack(found.low))
    for i in unsettled:
        own = slice(starts[i], starts[i + 1])
        sizes = int(eligible[i]), int(found.low[i]), int(found.high[i])
        found.low[i] = _with_cuts(kinds.columns[own], kinds.rows[own], *sizes, share)
    return found.low


def _slack(size: Integers | int) -> Integers:
    return np.maximum(1, size // 100)


_cap = inline(Share.cap)


@lean_kernel
def _bracket(sets: Sets, allowed: NDArray, tally: Tally, share: Share, out: Bracket) -> None:
    for i in range(len(out.low)):
        errors = tally.errors[sets.starts[i] : sets.starts[i + 1]]
        eligible, exact = tally.eligible[i], tally.exact[i]
        at_best = max(1, allowed[len(errors)])
        out.high[i] = _settle(errors, eligible, exact, eligible, at_best, share)
        out.low[i] = _settle(errors, eligible, exact, out.high[i], 1, share)


@inline
def _settle(errors: Integers, eligible: int, exact: int, size: int, each: int, share: Share) -> int:
    """The largest size up to `size`, if every dropped row removed `each` excess errors."""
    while True:
        cap, total, worst = _cap(share, size), 0, 0
        if cap == 0:
            return exact
        for count in errors:
            total, worst = total + max(0, count - cap), max(worst, count - cap)
        kept = max(exact, eligible - max(worst, (total + each - 1) // each))
        if kept >= size:
            return size
        size = kept


@lean_kernel
def _narrow(
    kinds: Kinds,
    starts: Integers,
    eligible: Integers,
    cells: Integers,
    share: Share,
    nodes: int,
    lp: Simplex,
    scratch: Integers,
    sizes: Bracket,
) -> None:
    """Narrow the brackets of `cells`, one cap after another from the highest."""
    for i in cells:
        columns, rows = (
            kinds.columns[starts[i] : starts[i + 1]],
            kinds.rows[starts[i] : starts[i + 1]],
        )
        excess = scratch[: columns[-1, 0] + 1]
        for j in range(len(excess)):
            excess[j] = 0
        for m in range(len(rows)):
            for k in range(columns.shape[1]):
                excess[columns[m, k]] += rows[m]
        begin(lp, rows, len(excess) - 1)
        low, size, doubt, cap = sizes.low[i], sizes.high[i], 0, 0
        while size > low:
            before, cap = cap, _cap(share, size)
            for j in range(len(excess)):
                excess[j] += before - cap
            # The smallest size with this cap that would be a gain.
            least = max(low + 1, (cap * share.bottom + share.top - 1) // share.top)
            dropped, proven = fewest(lp, columns, excess, eligible[i] - least, nodes)
            possible = min(size, eligible[i] - proven)
            if possible >= least:
                doubt = max(doubt, possible)
            if eligible[i] - dropped >= least:
                low = min(size, eligible[i] - dropped)
            size = min(possible, least - 1)
        sizes.low[i], sizes.high[i] = low, max(low, doubt)


def _with_cuts(
    columns: Integers, rows: Integers, eligible: int, low: int, size: int, share: Share
) -> int:
    """Settle a cell with HiGHS, whose cuts see at once the parities that branching cannot."""
    from scipy.optimize import LinearConstraint, milp

    wrong = np.zeros((columns.max() + 1, len(rows)))
    wrong[columns, np.arange(len(rows))[:, None]] = 1
    wrong, ones = wrong[1:], np.ones(len(rows))
    gain = low + int(_slack(low)) + 1  # the least that `low` would be too far from
    while size >= gain:
        cap = share.cap(size)
        least = max(gain, -(-cap * share.bottom // share.top))
        enough = LinearConstraint(wrong, lb=wrong @ rows - cap)
        few = LinearConstraint(ones, ub=eligible - least)
        options = {"mip_rel_gap": 0.005 * least / eligible}
        best = milp(
            ones, integrality=ones, bounds=(0, rows), constraints=[enough, few], options=options
        )
        if best.success:
            return min(size, eligible - round(best.fun))
        size = least - 1
    return low
