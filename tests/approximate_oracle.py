"""Approximate patterns by brute force and integer programming. No code of the package is used."""

from fractions import Fraction
from itertools import combinations

import numpy as np
from scipy.optimize import LinearConstraint, milp


def allowed(tolerance, size):
    return Fraction(str(tolerance)) * size // 1


def candidates(closed, tolerance):
    """The (R, E) that are unions of nearly as long closed sides: every E is tried."""
    found = set()
    for r in {r for r, _ in closed}:
        sides = [set(e) for other, e in closed if other == r]
        variables = sorted(set().union(*sides))
        for size in range(1, len(variables) + 1):
            long_enough = [c for c in sides if size - len(c) <= allowed(tolerance, size)]
            for e in combinations(variables, size):
                if set().union(*(c for c in long_enough if c.issubset(e))) == set(e):
                    found.add((r, e))
    return found


def undominated(a):
    """Of {(R, E): a}, the keys with no proper superset of at least their a."""
    return {
        (r, e)
        for (r, e), own in a.items()
        if not any(s == r and set(f) > set(e) and other >= own for (s, f), other in a.items())
    }


def eligible_errors(matrix, r, e, tolerance):
    """For the cells a to d, the errors of the eligible rows: a 0/1 matrix of rows × variables."""
    known = matrix[(matrix[:, [*r, *e]] >= 0).all(axis=1)]
    for response in (1, 0):
        matching = known[(known[:, list(r)] == response).all(axis=1)]
        for wanted in (1, 0):
            errors = (matching[:, list(e)] != wanted).astype(int)
            yield errors[errors.sum(axis=1) <= allowed(tolerance, len(e))]


def largest(errors, tolerance):
    """The most rows among which no variable's share of errors is over the tolerance."""
    if errors.sum(axis=0).max() <= allowed(tolerance, len(errors)):
        return len(errors)
    share, (masks, counts) = Fraction(str(tolerance)), np.unique(errors, axis=0, return_counts=True)
    # The last unknown is the cap: a whole number, at least every count and at most its share.
    under_cap = np.column_stack([masks.T, np.full(masks.shape[1], -1)])
    cap_in_share = [*[-share.numerator] * len(masks), share.denominator]
    best = milp(
        [*[-1] * len(masks), 0],
        integrality=1,
        bounds=(0, [*counts, len(errors)]),
        constraints=LinearConstraint([*under_cap, cap_in_share], ub=0),
        options={"mip_rel_gap": 0},
    )
    return round(-best.fun)


def is_feasible(errors, tolerance, size):
    """Whether exactly `size` rows can meet the column rule."""
    if size == 0:
        return True
    masks, counts = np.unique(errors, axis=0, return_counts=True)
    rules = [
        LinearConstraint(masks.T, ub=allowed(tolerance, size)),
        LinearConstraint(np.ones(len(masks)), size, size),
    ]
    return milp(np.zeros(len(masks)), integrality=1, bounds=(0, counts), constraints=rules).success


def cells(matrix, r, e, row_tolerance, column_tolerance):
    errors = eligible_errors(matrix, r, e, row_tolerance)
    return [largest(each, column_tolerance) for each in errors]
