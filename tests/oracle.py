"""The method by brute force, straight from its definitions. It shares no code with the package."""

from fractions import Fraction
from math import comb

import numpy as np


def usable(matrix):
    return [j for j in range(matrix.shape[1]) if {0, 1} <= set(matrix[:, j])]


def closed_patterns(matrix, responses, min_support):
    """{(R, E): support}. The closed sets are the intersections of the rows' sets of 1s."""
    kept = usable(matrix)
    rows = [frozenset(j for j in kept if row[j] == 1) for row in matrix]
    closed = set()
    for row in set(rows):
        if any(j < responses for j in row):
            closed |= {row} | {row & other for other in closed}
    found = {}
    for items in closed:
        r = tuple(sorted(j for j in items if j < responses))
        e = tuple(sorted(j for j in items if j >= responses))
        if r and e and (support := sum(items <= row for row in rows)) >= min_support:
            found[r, e] = support
    return found


def cells(matrix, r, e, contrast):
    known = matrix[(matrix[:, [*r, *e]] >= 0).all(axis=1)]

    def on_off(side):
        values = known[:, list(side)]
        off = (values == 0).all(axis=1) if contrast == "pure" else (values == 0).any(axis=1)
        return (values == 1).all(axis=1), off

    return tuple(int((x & y).sum()) for x in on_off(r) for y in on_off(e))


def core(matrix, side):
    kept, on = [], np.ones(len(matrix), bool)
    for j in sorted(side, key=lambda j: ((matrix[:, j] == 1).sum(), j)):
        if (matrix[on, j] != 1).any():
            kept.append(j)
        on &= matrix[:, j] == 1
    return tuple(sorted(kept))


def within_limits(matrix, patterns, max_responses=None, max_explanatory=None):
    return {
        (r, e): support
        for (r, e), support in patterns.items()
        if len(core(matrix, r)) <= (max_responses or len(r))
        and len(core(matrix, e)) <= (max_explanatory or len(e))
    }


def auto_supports(matrix, responses, auto_patterns, **limits):
    """{response: its minimum support}, for the responses that are searched."""
    searched = [j for j in usable(matrix) if j < responses and (matrix[:, j] == 1).sum() >= 5]
    patterns = within_limits(matrix, closed_patterns(matrix, responses, 5), **limits)
    thresholds = {}
    for j in searched:
        supports = [support for (r, _), support in patterns.items() if j in r]
        thresholds[j] = 5
        while sum(s >= thresholds[j] for s in supports) > auto_patterns / len(searched):
            thresholds[j] += 1
    return thresholds


def fisher(a, b, c, d):
    """The two-sided p, as an exact fraction."""
    weights = [comb(a + b, k) * comb(c + d, a + c - k) for k in range(a + c + 1)]
    return Fraction(sum(w for w in weights if w <= weights[a]), sum(weights))


def multiplicity(size, m, limit=None):
    longest = min(m, limit or m)
    return Fraction(comb(m, size) * size * (size + 1) * longest, longest + 1)
