"""The loops of the regressions: the means within strata, and sums over risk sets."""

import math

import numpy as np
from numpy.typing import NDArray

from fourfold.data.types import Floats
from fourfold.execution.jit import inline, kernel, lean_kernel, summing

LOGISTIC, LINEAR, COX = range(3)

LARGEST_MATCHED_SET = 32
"""In a larger stratum, estimating its intercept biases a log odds ratio by 3% or less."""


@kernel
def logistic_means(
    odds: Floats,
    y: Floats,
    count: Floats,
    strata: NDArray[np.int64],
    mean: Floats,
    variance: Floats,
    chance: Floats,
) -> None:
    """Fill in each row's mean and variance, and its factor in the likelihood (`chance`)."""
    sums = np.empty((LARGEST_MATCHED_SET + 2, LARGEST_MATCHED_SET + 1))
    for s in range(len(strata) - 1):
        at = slice(strata[s], strata[s + 1])
        rows, cases = _rows_and_cases(y[at], count[at])
        if cases <= 0 or cases >= rows:  # its intercept is infinite, and it says nothing
            for i in range(at.start, at.stop):
                mean[i], variance[i], chance[i] = y[i], 0.0, 1.0
        elif len(strata) > 2 and rows <= LARGEST_MATCHED_SET and _is_whole(count[at]):
            total = _conditional_means(odds[at], count[at], int(rows), int(cases), mean[at], sums)
            _conditional_variances(mean[at], count[at], rows, cases, variance[at])
            for i in range(at.start, at.stop):
                chance[i] = (odds[i] if y[i] else 1.0) * math.exp(-total / rows)
        else:
            base = _baseline_odds(odds[at], count[at], rows, cases)
            for i in range(at.start, at.stop):
                other = 1 / (1 + base * odds[i])
                mean[i] = base * odds[i] * other
                variance[i], chance[i] = mean[i] * other, mean[i] if y[i] else other


@summing
def _rows_and_cases(y: Floats, count: Floats) -> tuple[float, float]:
    cases = others = 0.0
    for i in range(len(y)):
        cases += count[i] * y[i]
        others += count[i] * (1 - y[i])
    return cases + others, cases


@inline
def _is_whole(count: Floats) -> bool:
    whole = True
    for each in count:
        whole &= each == math.floor(each)
    return whole


@summing
def _baseline_odds(odds: Floats, count: Floats, rows: float, cases: float) -> float:
    """The factor on the odds at which the stratum's expected cases equal its observed ones."""
    total = 0.0
    for i in range(len(odds)):
        total += count[i] * odds[i]
    base = cases / (rows - cases) * rows / total
    for _ in range(200):
        expected = slope = 0.0
        for i in range(len(odds)):
            other = 1 / (1 + base * odds[i])
            expected += count[i] * base * odds[i] * other
            slope += count[i] * base * odds[i] * other * other
        # The expected cases are concave in `base`, which starts below the root and stays there.
        step = (cases - expected) / slope
        base *= 1 + max(step, -0.5)
        if abs(step) < 1e-7:
            break
    return base


@inline
def _conditional_means(
    odds: Floats, count: Floats, rows: int, cases: int, mean: Floats, sums: Floats
) -> float:
    """Each row's chance to be a case, given their number. Returns ln of the sum over all ways.

    `sums[i, k]` sums the products of k odds among the first i rows, and its last row does so for
    the rows that follow the current one.
    """
    largest, at, after = 0.0, 0, sums[-1]
    for each in odds:
        largest = max(largest, each)
    for k in range(cases + 1):
        sums[0, k] = after[k] = k == 0
    for i in range(len(odds)):
        ratio = max(odds[i] / largest, 1e-9)
        for _ in range(int(count[i])):
            sums[at + 1, 0], at = 1.0, at + 1
            for k in range(1, cases + 1):
                sums[at, k] = sums[at - 1, k] + ratio * sums[at - 1, k - 1]
    for i in range(len(odds) - 1, -1, -1):
        ratio = max(odds[i] / largest, 1e-9)
        for _ in range(int(count[i])):
            ways, at = 0.0, at - 1
            for k in range(cases):
                ways += sums[at, k] * after[cases - 1 - k]
            mean[i] = min(1.0, ratio * ways / sums[rows, cases])
            for k in range(cases, 0, -1):
                after[k] += ratio * after[k - 1]
    return math.log(sums[rows, cases]) + cases * math.log(largest)


@inline
def _conditional_variances(
    mean: Floats, count: Floats, rows: float, cases: float, variance: Floats
) -> None:
    """Weights v for which the covariance of the rows is diag(v) − vv'/Σv (Hájek 1964).

    That is exact with one case, with one non-case, and where all the odds are equal.
    """
    total = squares = 0.0
    for i in range(len(mean)):
        variance[i] = mean[i] * (1 - mean[i])
        total += count[i] * variance[i]
        squares += count[i] * variance[i] ** 2
    for i in range(len(mean)):
        if cases == 1 or cases == rows - 1:
            variance[i] = mean[i] if cases == 1 else 1 - mean[i]
        elif squares < total**2:
            variance[i] /= max(0.5, 1 - squares / total**2)


@lean_kernel
def accumulate(values: Floats, strata: NDArray[np.int64], backward: bool) -> None:
    """Turn each row of a matrix into its running sums, which begin anew in each stratum."""
    for row in values:
        for s in range(len(strata) - 1):
            total = 0.0
            for i in range(strata[s], strata[s + 1]):
                at = strata[s] + strata[s + 1] - 1 - i if backward else i
                total += row[at]
                row[at] = total
