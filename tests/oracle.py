"""The method by brute force, straight from its definitions. It shares no code with the package."""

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
