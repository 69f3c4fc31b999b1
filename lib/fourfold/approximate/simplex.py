"""The column rule's integer program: drop the fewest rows that leave every variable within a cap.

With y[m] rows of error mask m dropped, and s[j] the errors that this takes from variable j:

    minimise Σ y[m]   where   s[j] = Σ (y[m] for the masks m that have j) ≥ errors[j] − cap

It is solved by branch and bound on the dual simplex method. The unknowns are the y and then the s.
Every solution is checked in integers. Variables count from 1, as 0 pads the masks to one width.

HiGHS is too slow for this. The toxcast benchmark at a tolerance of 0.25 has 2.6 million programs,
which take about 1.5 s here. A greedy solution and a counting bound left 30,000 distinct ones to
HiGHS, at 1.4 ms each; of cells with 3,000 noisy rows they left a third, at 10 ms each.
"""

from typing import NamedTuple

import numpy as np

from fourfold.data.types import Floats, Integers
from fourfold.execution.jit import inline, kernel

_TINY = 1e-7  # a pivot, violation or fraction below this is rounding error
_JITTER = 1e-6  # the most that is added to a cost, as equal costs tie and ties can cycle
_INFEASIBLE = 2**60


class Program(NamedTuple):
    """One cell's program. Any basis is dual feasible, so it is kept between branches and caps."""

    masks: Integers
    rows: Integers  # with each mask
    errors: Integers  # in each variable
    tableau: Floats  # row 0 has the reduced costs, and row j the equation of variable j
    basis: Integers  # the unknown that each row of the tableau is solved for
    work: Floats  # the unknowns' values, and two rows of scratch
    branches: Integers  # a stack of open branches, each the unknowns' lower and upper bounds


@kernel
def program(masks: Integers, rows: Integers, nodes: int) -> Program:
    """The program of some sorted error masks, with room for `nodes` branches."""
    height = masks[-1, 0] + 1
    errors, tableau = np.zeros(height, np.int64), np.zeros((height, len(rows) + height))
    for m in range(len(rows)):
        for k in range(masks.shape[1]):
            errors[masks[m, k]] += rows[m]
            tableau[masks[m, k], m] = -1
        tableau[0, m] = 1 + _JITTER * ((m + 1) * (m + 7) * 40_503 % 65_521) / 65_521
    for j in range(1, height):
        tableau[j, len(rows) + j] = 1
    basis, work = np.arange(len(rows), len(rows) + height), np.empty((3, len(rows) + height))
    branches = np.empty((nodes + 1, 2, len(rows) + height), np.int64)
    return Program(masks, rows, errors, tableau, basis, work, branches)


@inline
def fewest_dropped(lp: Program, cap: int, most: int) -> tuple[int, int]:
    """Search a limited number of branches for a solution that drops `most` rows or fewer.

    Returns the fewest rows found (`most` + 1 if there was no such solution), and a lower bound.
    """
    masks, bounds = len(lp.rows), lp.branches[0]
    for m in range(masks):
        bounds[0, m], bounds[1, m] = 0, lp.rows[m]
    for j in range(len(lp.errors)):
        bounds[0, masks + j], bounds[1, masks + j] = lp.errors[j] - cap, lp.errors[j]
    found, proven, depth = most + 1, 0, 0
    for node in range(len(lp.branches) - 1):
        bounds = lp.branches[depth]
        bound = _relax(lp, bounds)
        proven = proven if node else bound
        if bound < found:
            found = min(found, _round_up(lp, cap))
        if found <= proven:
            break
        if bound < found:
            m = _most_fractional(lp)
            if m < 0:  # rounding error: this branch can be neither closed nor split
                break
            depth += 1
            above = lp.branches[depth]
            for v in range(bounds.shape[1]):
                above[0, v], above[1, v] = bounds[0, v], bounds[1, v]
            bounds[1, m] = int(lp.work[0, m])
            above[0, m] = bounds[1, m] + 1
        elif depth == 0:
            return found, found
        else:
            depth -= 1
    return found, proven


@inline
def _relax(lp: Program, bounds: Integers) -> int:
    """Solve for fractions of rows within `bounds`, and return a lower bound on the rows dropped."""
    tableau, values, gaps, masks = lp.tableau, lp.work[0], lp.work[1], len(lp.rows)
    for _ in range(20 * len(tableau)):
        objective, row, worst = _to_bounds(lp, bounds), 0, 0.0
        for i in range(1, len(tableau)):
            basic = lp.basis[i]
            for j in range(1, len(tableau)):  # these columns are the inverse of the basis
                values[basic] -= tableau[i, masks + j] * gaps[j]
            value = values[basic]
            violation = value - min(max(value, bounds[0, basic]), bounds[1, basic])
            if abs(violation) > max(abs(worst), _TINY + 1e-12 * abs(value)):
                row, worst = i, violation
        if row == 0:
            break
        entering = _ratio_test(lp, bounds, row, worst)
        if entering < 0:
            return _INFEASIBLE
        _pivot(tableau, row, entering)
        lp.basis[row] = entering
    return max(0, int(np.ceil(objective / (1 + _JITTER) - 1e-6)))


@inline
def _to_bounds(lp: Program, bounds: Integers) -> float:
    """Put each unknown at its cheaper bound, note each equation's gap, and return the objective."""
    values, gaps, objective = lp.work[0], lp.work[1], 0.0
    for v in range(len(values) - 1, -1, -1):  # the s first, as each starts a gap
        values[v] = bounds[1, v] if lp.tableau[0, v] < 0 else bounds[0, v]
        objective += lp.tableau[0, v] * values[v]
        if v >= len(lp.rows):
            gaps[v - len(lp.rows)] = values[v]
        elif values[v]:
            for k in range(lp.masks.shape[1]):
                gaps[np.uint64(lp.masks[v, k])] -= values[v]
    return objective


@inline
def _ratio_test(lp: Program, bounds: Integers, row: int, violation: float) -> int:
    """The unknown that repairs `row` once all cheaper ones are at their other bound, or −1."""
    ratios, gains = lp.work[1], lp.work[2]
    for v in range(len(ratios)):
        cost, slope = lp.tableau[0, v], lp.tableau[row, v]
        helps = ((slope > 0) == ((cost >= 0) == (violation > 0))) & (abs(slope) > _TINY)
        ratios[v] = abs(cost / slope) if helps & (v != lp.basis[row]) else np.inf
        gains[v] = abs(slope) * (bounds[1, v] - bounds[0, v])
    entering, too_low, enough = -1, -1.0, np.inf
    for v in range(len(ratios)):
        if too_low < ratios[v] < enough:  # as in quickselect, about log n ratios get this far
            gain = 0.0
            for other in range(len(ratios)):
                gain += gains[other] * (ratios[other] <= ratios[v])
            if gain >= abs(violation) * (1 - 1e-9) - _TINY / 2:
                entering, enough = v, ratios[v]
            else:
                too_low = ratios[v]
    return entering


@inline
def _pivot(tableau: Floats, row: int, entering: int) -> None:
    slope = tableau[row, entering]
    for v in range(tableau.shape[1]):
        tableau[row, v] /= slope
    for i in range(len(tableau)):
        factor = tableau[i, entering]
        if i != row and factor != 0:
            for v in range(tableau.shape[1]):
                tableau[i, v] -= factor * tableau[row, v]


@inline
def _round_up(lp: Program, cap: int) -> int:
    """Round the values up, put back the rows that need not go, and count those that do."""
    chosen, room, dropped = lp.work[1], lp.work[2], 0.0  # whole numbers, and so exact
    for j in range(len(lp.errors)):
        room[j] = cap - lp.errors[j] if j else np.inf
    for m in range(len(lp.rows)):
        chosen[m] = min(max(np.ceil(lp.work[0, m] - _TINY), 0), lp.rows[m])
        for k in range(lp.masks.shape[1]):
            room[lp.masks[m, k]] += chosen[m]
    for m in range(len(lp.rows)):
        back = chosen[m]
        for k in range(lp.masks.shape[1]):
            back = min(back, room[lp.masks[m, k]])
        if back < 0:
            return _INFEASIBLE
        for k in range(lp.masks.shape[1]):
            room[lp.masks[m, k]] -= back
        dropped += chosen[m] - back
    return int(dropped)


@inline
def _most_fractional(lp: Program) -> int:
    """The mask whose value is furthest from a whole number, or −1 if all are whole."""
    furthest, mask = _TINY, -1
    for m in range(len(lp.rows)):
        apart = abs(lp.work[0, m] - np.rint(lp.work[0, m]))
        if apart > furthest:
            furthest, mask = apart, m
    return mask
