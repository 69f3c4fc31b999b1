"""Quantiles, normal scores and splines of values that each stand for `count` equal rows."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fourfold.data.types import Floats

# Harrell's quantiles for the knots (Regression Modeling Strategies, 2015), by the fewest rows.
_KNOTS = {
    100: (0.05, 0.275, 0.5, 0.725, 0.95),
    50: (0.05, 0.35, 0.65, 0.95),
    20: (0.1, 0.5, 0.9),
    0: (),
}


def quantiles(values: Floats, count: Floats, shares: ArrayLike) -> Floats:
    """For each share, the least value that at least that share of the rows is not above."""
    order = np.argsort(values)
    running = np.cumsum(count[order])
    return values[order[np.searchsorted(running, np.multiply(shares, running[-1]))]]


def normal_scores(count: NDArray[np.number]) -> Floats:
    """The normal quantile of the middle rank of each ordered value, given its number of rows.

    A value with no rows lies between its neighbours, or level with the row at that end.
    """
    from scipy.special import ndtri

    rows = max(count.sum(), 1)
    return ndtri(np.clip(np.cumsum(count) - count / 2, 0.5, rows - 0.5) / rows)


def clipped(values: Floats) -> Floats:
    """With each infinity just beyond the most extreme finite value: by 1% of their range, or 1."""
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if len(finite) else (0.0, 0.0)
    margin = (high - low) / 100 or 1.0
    return np.clip(values, low - margin, high + margin)


def spline(values: Floats, count: Floats) -> list[Floats]:
    """The columns of a restricted cubic spline: 5 knots, or fewer where rows are few.

    Values too few for a curve get an indicator each. A blank (NaN) is a level of its own.
    """
    known = ~np.isnan(values)
    x, rows = clipped(values), count[known]
    shares = next(each for least, each in _KNOTS.items() if rows.sum() >= least)
    distinct = np.unique(x[known])
    if len(distinct) <= max(2, len(shares)):
        return indicators(x)
    knots = np.unique(quantiles(x[known], rows, shares))
    if len(knots) < len(shares):  # ties took some
        knots = np.union1d(knots[:1], np.quantile(distinct, shares[1:]))
    x = np.where(known, x, distinct[len(distinct) // 2])
    scale = distinct[-1] - distinct[0]
    cubes = [np.maximum((x - knot) / scale, 0) ** 3 for knot in knots]
    bends = [(cube - cubes[-1]) * scale / (knots[-1] - k) for cube, k in zip(cubes, knots[:-1])]
    return [(x - distinct[0]) / scale, *(bend - bends[-1] for bend in bends[:-1]), 1.0 - known]


def indicators(values: Floats) -> list[Floats]:
    """A 0/1 column for each distinct value but the first. Blanks are one value."""
    levels, level = np.unique(values, return_inverse=True)
    return [(level == each).astype(np.float64) for each in range(1, len(levels))]


def orthogonal(columns: list[Floats], count: Floats) -> Floats:
    """Uncorrelated columns, each with variance 1, that span the same model as the given ones.

    Constant and duplicated columns disappear, so a regression on the result is never singular.
    """
    share = count / count.sum()
    basis = np.empty((0, len(count)))
    for column in columns:
        rest = column - share @ column
        before = share @ rest**2
        for _ in range(2):  # the second pass removes the rounding of the first
            rest = rest - (basis @ (share * rest)) @ basis
        variance = share @ rest**2
        if variance > 1e-14 * before and np.ptp(column) > 0:
            basis = np.vstack([basis, rest / np.sqrt(variance)])
    return basis
