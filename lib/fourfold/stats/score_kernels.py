"""The score statistic of a covariate, and its tail by saddlepoint (Barndorff-Nielsen's r*)."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fourfold.data.types import Floats
from fourfold.execution.jit import inline, kernel, summing
from fourfold.stats.regression_kernels import COX, LINEAR

GRID = np.linspace(-8, 8, 257)
"""Where the cumulant generating function of a linear model's residuals is tabulated."""

_STEP = 1 / 16
_SMALL = 0.3  # below this, four cumulants give the generating function to a part in 2,000


class Null(NamedTuple):
    """A fitted model without the covariate that is tested."""

    family: int
    x: Floats  # [covariates, rows]
    inverse: Floats  # of their cross products under `metric`, about their strata's means
    strata: NDArray[np.int64]
    copies: Floats  # how many equal rows each stands for
    weight: Floats  # the working weight of a subject's rows
    metric: Floats  # copies × weight × variance
    mean: Floats
    variance: Floats
    residual: Floats  # of a linear model, in standard deviations
    subject: NDArray[np.int64]
    subjects: int  # 0 where rows are independent
    correlation: float  # within a subject
    cumulants: Floats  # of a linear model's residuals, along GRID


@kernel
def score_test(null: Null, terms: Floats, lattice: bool, exact: bool) -> tuple[float, float]:
    """Test the last of `terms`, given the others and the model. It overwrites `terms`.

    Returns the signed normal deviate that has the same tail, and the information. A covariate that
    the model already holds has 0 for both. One that is 0 or 1 is a `lattice`, and has a continuity
    correction. Unless `exact`, the deviate is a quick one for screening, which errs high.
    """
    information = _orthogonalise(null, terms)
    if information == 0:
        return 0.0, 0.0
    g = terms[-1]
    score, variance, independent, third = _moments(null, g)
    excess = abs(score) - (0.5 if lattice and null.family != LINEAR else 0.0)
    if excess <= 0:
        return 0.0, information
    sign, z = math.copysign(1.0, score), excess / math.sqrt(variance)
    if z > 1.5 and exact:
        # Matched sets have more variance than independent rows, and are scaled to those.
        z = _saddlepoint(null, g, sign, z * math.sqrt(independent), independent)
    elif z > 1.5:
        z /= math.sqrt(min(max(0.5, 1 + sign * third * z / (2 * independent**1.5)), 1.0))
    if null.subjects:
        robust = _variance_of_subjects(null, g, variance, np.zeros((2, null.subjects)))
        z /= math.sqrt(max(1.0, robust / variance))
    elif null.family == LINEAR:
        z = min(z, _welch(null, g, score, variance))
    return sign * z, information


@summing
def _dot(x: Floats, y: Floats, weights: Floats) -> float:
    total = 0.0
    for i in range(len(x)):
        total += x[i] * y[i] * weights[i]
    return total


@inline
def _subtract(g: Floats, factor: float, x: Floats) -> None:
    for i in range(len(g)):
        g[i] -= factor * x[i]


@summing
def _centre(null: Null, g: Floats) -> None:
    """Take each stratum's mean from its rows."""
    for s in range(len(null.strata) - 1):
        at = slice(null.strata[s], null.strata[s + 1])
        own, metric, total, mass = g[at], null.metric[at], 0.0, 1e-300
        for i in range(len(own)):
            total += metric[i] * own[i]
            mass += metric[i]
        for i in range(len(own)):
            own[i] -= total / mass


@kernel
def _orthogonalise(null: Null, terms: Floats) -> float:
    """Project the model and the earlier terms out of each term. Returns the last one's norm."""
    cross, norms = np.empty(len(null.x)), np.zeros(len(terms))
    for t in range(len(terms)):
        g = terms[t]
        before = _dot(g, g, null.metric)
        _centre(null, g)
        for j in range(len(cross)):
            cross[j] = _dot(null.x[j], g, null.metric)
        for j in range(len(cross)):
            coefficient = 0.0
            for k in range(len(cross)):
                coefficient += null.inverse[j, k] * cross[k]
            _subtract(g, coefficient, null.x[j])
        _centre(null, g)
        for j in range(t):
            if norms[j]:
                _subtract(g, _dot(terms[j], g, null.metric) / norms[j], terms[j])
        after = _dot(g, g, null.metric)
        norms[t] = after if after > 1e-7 * before + 1e-12 else 0.0
    return norms[-1]


@summing
def _moments(null: Null, g: Floats) -> tuple[float, float, float, float]:
    """The score of g, its variance, and its second and third cumulants if rows are independent.

    It multiplies g by the working weights, in place.
    """
    score = variance = second = third = 0.0
    is_linear, is_cox = null.family == LINEAR, null.family == COX
    middle = len(null.cumulants) // 2
    skew = (null.cumulants[middle + 1, 2] - null.cumulants[middle - 1, 2]) / (2 * _STEP)
    for i in range(len(g)):
        g[i] *= null.weight[i]
        mean, square = null.mean[i], null.copies[i] * g[i] * g[i]
        own = 1.0 if is_linear else mean if is_cox else mean * (1 - mean)
        score += null.copies[i] * g[i] * null.residual[i]
        variance += square * null.variance[i]
        second += square * own
        third += square * g[i] * own * (skew if is_linear else 1.0 if is_cox else 1 - 2 * mean)
    return score, variance, second + 1e-300, third


@summing
def _welch(null: Null, g: Floats, score: float, variance: float) -> float:
    """The deviate of Welch's test, which takes the variance from the rows that carry the score."""
    squares = fourth = 0.0
    for i in range(len(g)):
        # The effect itself is taken out of the residuals, or it would pass for variance.
        squares += null.copies[i] * (g[i] * (null.residual[i] - score / variance * g[i])) ** 2
        fourth += null.copies[i] * g[i] ** 4
    freedom = max(variance**2 / fourth - 1, 1.0)
    return math.sqrt((freedom - 0.5) * math.log1p(score**2 / (squares + 1e-300) / (freedom + 1)))


@inline
def _variance_of_subjects(null: Null, g: Floats, independent: float, sums: Floats) -> float:
    """The larger of the variance under an exchangeable correlation, and the empirical one."""
    for i in range(len(g)):
        sums[0, null.subject[i]] += null.copies[i] * g[i] * math.sqrt(null.variance[i])
        sums[1, null.subject[i]] += null.copies[i] * g[i] * null.residual[i]
    together = empirical = 0.0
    for s in range(null.subjects):
        together += sums[0, s] ** 2
        empirical += sums[1, s] ** 2
    return max(empirical, independent + null.correlation * (together - independent))


@inline
def _row_cumulants(null: Null, mean: float, x: float) -> tuple[float, float, float]:
    """The cumulant generating function of one row's residual at x, and its two derivatives."""
    if null.family == LINEAR:
        at = min(max(round(x / _STEP) + len(null.cumulants) // 2, 0), len(null.cumulants) - 1)
        value, slope, curve = null.cumulants[at, 0], null.cumulants[at, 1], null.cumulants[at, 2]
        d = x - (at - len(null.cumulants) // 2) * _STEP
        return value + d * (slope + d * curve / 2), slope + d * curve, curve
    if abs(x) < _SMALL:
        k2 = k3 = k4 = mean
        if null.family != COX:
            k2 = mean * (1 - mean)
            k3, k4 = k2 * (1 - 2 * mean), k2 * (1 - 6 * k2)
        value = x * x * (k2 / 2 + x * (k3 / 6 + x * k4 / 24))
        return value, x * (k2 + x * (k3 / 2 + x * k4 / 6)), k2 + x * (k3 + x * k4 / 2)
    x = min(max(x, -300.0), 300.0)
    tilted = mean * math.exp(x)
    if null.family == COX:
        return tilted - mean * (1 + x), tilted - mean, tilted
    total = 1 - mean + tilted
    return math.log(total) - mean * x, tilted / total - mean, tilted / total * (1 - mean) / total


@inline
def _saddlepoint(null: Null, g: Floats, sign: float, score: float, variance: float) -> float:
    """The normal deviate with the same upper tail as `score` has, for the covariate sign × g."""
    largest = 1e-300
    for i in range(len(g)):
        largest = max(largest, abs(g[i]) * (null.variance[i] > 0))
    t, low, high = math.log1p(score * largest / variance) / largest, 0.0, math.inf
    exponent = wald = 0.0
    for _ in range(40):
        value = slope = curve = 0.0
        for i in range(len(g)):
            own = _row_cumulants(null, null.mean[i], sign * t * g[i])
            value += null.copies[i] * own[0]
            slope += null.copies[i] * own[1] * sign * g[i]
            curve += null.copies[i] * own[2] * g[i] * g[i]
        step = (score - slope) / max(curve, 1e-300)
        exponent, wald = t * score - value, t * math.sqrt(curve)
        if abs(step) < 0.003 * t:
            exponent += step * (score - slope) / 2
            break
        if step > 0 and t * largest > 50:  # at the edge of what the rows could give
            break
        low, high = (t, high) if step > 0 else (low, t)
        t = min(t + step, 2 * t) if low < t + step < high else (low + high) / 2
    w = math.sqrt(max(2 * exponent, 1e-12))
    # Chernoff's bound on the tail limits the correction.
    return max(0.0, w + math.log(max(wald / w, min(1.0, 1 / (2.5 * w)))) / w)
