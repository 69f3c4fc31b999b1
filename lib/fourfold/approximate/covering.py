"""A small integer program: drop the fewest rows so that each column loses enough of its errors.

Rows with the same errors are one kind. With y[m] rows of kind m dropped, it is

    minimise Σ y[m]   where   Σ (y[m] for the kinds m with an error in column j) ≥ excess[j]

solved by branch and bound on the dual simplex method with long steps. Floats only steer the search:
a solution is checked in integers, and a bound is worked out afresh from the dual values, which
prove it whether or not they are the best.

Columns count from 1. Column 0 pads the kinds to one width, and has no constraint.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fourfold.execution.jit import inline, lean_kernel

Integers = NDArray[np.int64]
Floats = NDArray[np.float64]

_TINY = 1e-7  # a pivot, violation or fraction below this is rounding
_ENDLESS = 2**60

# The rows of `Simplex.whole` and `Simplex.real`. For each kind, and then each column's surplus:
_LOW, _HIGH, _ROW, _CHOSEN = range(4)  # its bounds, its row in the basis or 0, and scratch
_COST, _VALUE, _SLOPE, _RATIO = range(4)  # its reduced cost, its value, and scratch
# For each column:
_BASIC, _SURPLUS = 4, 5  # the variable of that row of the basis, and scratch
_WORK = 4


class Simplex(NamedTuple):
    """Room for one program at a time. The basis lasts from one `fewest` to the next."""

    whole: Integers
    real: Floats
    inverse: Floats  # of the basis
    trail: Integers  # for each open branch: its kind, the kind's bounds before, and the split

    @classmethod
    def of(cls, kinds: int, columns: int, nodes: int) -> "Simplex":
        size = kinds + columns + 1
        whole, trail = np.zeros((6, size), np.int64), np.zeros((nodes + 1, 4), np.int64)
        return cls(whole, np.zeros((5, size)), np.zeros((columns + 1, columns + 1)), trail)


@inline
def begin(lp: Simplex, counts: Integers, columns: int) -> None:
    """Start from dropping nothing, with every surplus in the basis."""
    whole, kinds = lp.whole, len(counts)
    for m in range(kinds):
        whole[_LOW, m], whole[_HIGH, m], whole[_ROW, m] = 0, counts[m], 0
        # Equal costs would tie at every step, and ties can cycle.
        lp.real[_COST, m] = 1 + 1e-6 * (((m + 1) * (m + 7) * 40_503) % 65_521) / 65_521
    for j in range(columns + 1):
        whole[_LOW, kinds + j], whole[_HIGH, kinds + j], whole[_ROW, kinds + j] = 0, _ENDLESS, j
        whole[_BASIC, j], lp.real[_COST, kinds + j] = kinds + j, 0.0
        for i in range(columns + 1):
            lp.inverse[j, i] = -1.0 if i == j > 0 else 0.0


@lean_kernel
def fewest(
    lp: Simplex, kinds: Integers, excess: Integers, most: int, nodes: int
) -> tuple[int, int]:
    """Look at up to `nodes` branches for a way to drop `most` rows or fewer.

    Returns the fewest rows found (`most` + 1 if no way was), and a number that no way goes below.
    """
    whole, trail = lp.whole, lp.trail
    found, proven, depth = most + 1, 0, 0
    for _ in range(nodes):
        bound = _relax(lp, kinds, excess)
        if depth == 0:
            proven = bound
        if bound < found:
            found = min(found, _round(lp, kinds, excess))
        if found <= proven:
            break
        if bound < found:
            kind = _most_fractional(lp, len(kinds))
            if kind < 0:  # the floats have gone astray, so this branch cannot be closed
                break
            split = np.int64(lp.real[_VALUE, kind])
            trail[depth, 0], trail[depth, 3] = kind, split
            trail[depth, 1], trail[depth, 2] = whole[_LOW, kind], whole[_HIGH, kind]
            whole[_LOW, kind], depth = split + 1, depth + 1
            continue
        while depth > 0 and trail[depth - 1, 3] < 0:
            depth = _undo(lp, depth)
        if depth == 0:
            return found, found
        kind, split = trail[depth - 1, 0], trail[depth - 1, 3]
        whole[_LOW, kind], whole[_HIGH, kind], trail[depth - 1, 3] = trail[depth - 1, 1], split, -1
    while depth > 0:
        depth = _undo(lp, depth)
    return found, proven


@inline
def _undo(lp: Simplex, depth: int) -> int:
    kind = lp.trail[depth - 1, 0]
    lp.whole[_LOW, kind], lp.whole[_HIGH, kind] = lp.trail[depth - 1, 1], lp.trail[depth - 1, 2]
    return depth - 1


@inline
def _most_fractional(lp: Simplex, kinds: int) -> int:
    best, kind = _TINY, -1
    for m in range(kinds):
        value = lp.real[_VALUE, m]
        apart = abs(value - np.rint(value))
        if apart > best and lp.whole[_LOW, m] < value < lp.whole[_HIGH, m]:
            best, kind = apart, m
    return kind


@inline
def _relax(lp: Simplex, kinds: Integers, excess: Integers) -> int:
    """Solve for fractions of rows within the present bounds, and return the bound that proves."""
    if not _covers(lp, kinds, excess, _HIGH):
        return _ENDLESS
    for _ in range(20 * len(excess)):
        row, violation = _evaluate(lp, kinds, excess)
        entering = _entering(lp, kinds, len(excess), row, violation) if row else -1
        if entering < 0:
            break
        _pivot(lp, kinds, len(excess), row, entering)
    prices, bound = lp.real[_WORK], 0.0
    prices[0] = 0.0
    for j in range(1, len(excess)):
        prices[j] = max(0.0, lp.real[_COST, len(kinds) + j])
        bound += prices[j] * excess[j]
    for m in range(len(kinds)):
        cost = 1.0 - _dot(prices, kinds, m)
        bound += cost * lp.whole[_HIGH if cost < 0 else _LOW, m]
    return max(0, int(np.ceil(bound - 1e-6 - 1e-9 * abs(bound))))


@inline
def _dot(weights: Floats, kinds: Integers, m: int) -> float:
    total = 0.0
    for k in range(kinds.shape[1]):
        total += weights[np.uint64(kinds[m, k])]
    return total


@inline
def _covers(lp: Simplex, kinds: Integers, excess: Integers, dropped: int) -> bool:
    """Whether dropping the rows `whole[dropped]` is enough. Leaves each column's surplus."""
    surplus, enough = lp.whole[_SURPLUS], True
    for j in range(len(excess)):
        surplus[j] = -excess[j]
    for m in range(len(kinds)):
        for k in range(kinds.shape[1]):
            surplus[np.uint64(kinds[m, k])] += lp.whole[dropped, m]
    for j in range(1, len(excess)):
        enough &= surplus[j] >= 0
    return enough


@inline
def _evaluate(lp: Simplex, kinds: Integers, excess: Integers) -> tuple[int, float]:
    """Set the values that go with the basis. Returns the row furthest outside its bounds, or 0."""
    whole, real, rest = lp.whole, lp.real, lp.real[_WORK]
    for j in range(len(excess)):
        rest[j] = excess[j]
    for m in range(len(kinds)):
        value = whole[_HIGH if real[_COST, m] < 0 else _LOW, m] * (whole[_ROW, m] == 0)
        real[_VALUE, m] = value
        if value:
            for k in range(kinds.shape[1]):
                rest[np.uint64(kinds[m, k])] -= value
    row, worst = 0, 0.0
    for i in range(1, len(excess)):
        value, basic = 0.0, np.uint64(whole[_BASIC, i])
        for j in range(1, len(excess)):
            value += lp.inverse[i, j] * rest[j]
        real[_VALUE, basic] = value
        violation = value - min(max(value, whole[_LOW, basic]), whole[_HIGH, basic])
        if abs(violation) > max(abs(worst), _TINY + 1e-12 * abs(value)):
            row, worst = i, violation
    return row, worst


@inline
def _entering(lp: Simplex, kinds: Integers, columns: int, row: int, violation: float) -> int:
    """The variable that mends `row` once all the cheaper ones have gone to their other bound."""
    whole, real, chosen, count = lp.whole, lp.real, lp.whole[_CHOSEN], 0
    for m in range(len(kinds)):
        real[_SLOPE, m] = _dot(lp.inverse[row], kinds, m)
    for j in range(columns):
        real[_SLOPE, len(kinds) + j] = -lp.inverse[row, j]
    for v in range(len(kinds) + columns):
        rises = (real[_COST, v] >= 0) | (v >= len(kinds))
        helps = (real[_SLOPE, v] > 0) == (rises == (violation > 0))
        real[_RATIO, v], chosen[count] = abs(real[_COST, v] / real[_SLOPE, v]), v
        count += helps & (abs(real[_SLOPE, v]) > _TINY) & (whole[_ROW, v] == 0)
    return _weighted_select(lp, count, abs(violation) - _TINY / 2)


@inline
def _weighted_select(lp: Simplex, count: int, need: float) -> int:
    """Quickselect: by rising ratio, the chosen variable at which their sum reaches `need`."""
    whole, real, chosen, low, high = lp.whole, lp.real, lp.whole[_CHOSEN], 0, count
    while low < high:
        middle = (low + high) >> 1
        pivot, chosen[middle] = chosen[middle], chosen[high - 1]
        split, weight = low, 0.0
        for i in range(low, high - 1):
            v = np.uint64(chosen[i])
            below = real[_RATIO, v] < real[_RATIO, pivot]
            chosen[i] = chosen[np.uint64(split)]
            chosen[np.uint64(split)] = v
            split += below
            weight += below * abs(real[_SLOPE, v]) * (whole[_HIGH, v] - whole[_LOW, v])
        if weight >= need:
            high = split
            continue
        need -= weight + abs(real[_SLOPE, pivot]) * (whole[_HIGH, pivot] - whole[_LOW, pivot])
        if need <= 0:
            return pivot
        low, high = split, high - 1
    return -1


@inline
def _pivot(lp: Simplex, kinds: Integers, columns: int, row: int, entering: int) -> None:
    whole, real, inverse = lp.whole, lp.real, lp.inverse
    slope = real[_SLOPE, entering]
    step = real[_COST, entering] / slope
    for v in range(len(kinds) + columns):
        real[_COST, v] -= step * real[_SLOPE, v]
    for j in range(1, columns):
        inverse[row, j] /= slope
    for i in range(1, columns):
        if entering < len(kinds):
            factor = _dot(inverse[i], kinds, entering)
        else:
            factor = -inverse[i, entering - len(kinds)]
        if i != row and factor != 0:
            for j in range(1, columns):
                inverse[i, j] -= factor * inverse[row, j]
    whole[_ROW, whole[_BASIC, row]] = 0
    whole[_ROW, entering], whole[_BASIC, row] = row, entering


@inline
def _round(lp: Simplex, kinds: Integers, excess: Integers) -> int:
    """Round the values up, take back the rows that this made needless, and count the dropped."""
    whole, surplus, dropped = lp.whole, lp.whole[_SURPLUS], 0
    for m in range(len(kinds)):
        value = np.int64(np.ceil(lp.real[_VALUE, m] - _TINY))
        whole[_CHOSEN, m] = min(max(value, whole[_LOW, m]), whole[_HIGH, m])
    if not _covers(lp, kinds, excess, _CHOSEN):
        return _ENDLESS
    surplus[0] = _ENDLESS
    for m in range(len(kinds)):
        back = whole[_CHOSEN, m]
        for k in range(kinds.shape[1]):
            back = min(back, surplus[np.uint64(kinds[m, k])])
        for k in range(kinds.shape[1] if back else 0):
            surplus[np.uint64(kinds[m, k])] -= back
        dropped += whole[_CHOSEN, m] - back
    return dropped
