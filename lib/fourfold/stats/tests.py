"""Tests of independence. Every p-value is a natural logarithm, which does not underflow."""

import math

import numpy as np
from numpy.typing import NDArray

from fourfold.data.types import Floats
from fourfold.stats.measures import columns, contribution, phi

_FEWEST_TO_FIT = 50  # permutations


def log_p(cells: NDArray[np.int64], test: str = "fisher", alternative: str = "two-sided") -> Floats:
    """ln p for each row (a, b, c, d) of `cells`. A table with an empty margin has p = 1.

    `test` is fisher, chi2, or contribution, which takes cell a's part of chi-squared for the whole.
    The alternative `greater` is that a exceeds its expected count.
    """
    if test == "fisher":
        return _fisher(cells, alternative)
    a, b, c, d = columns(cells)
    z = np.sqrt(a + b + c + d) * phi(a, b, c, d)
    if test == "contribution":
        z = np.sign(z) * np.sqrt(contribution(a, b, c, d))
    return normal_log_p(z, alternative)


def normal_log_p(z: Floats, alternative: str = "two-sided") -> Floats:
    """ln p of standard normal deviates, the signed roots of chi-squared. NaN has p = 1."""
    from scipy.special import log_ndtr

    if alternative == "two-sided":
        return np.fmin(np.log(2) + log_ndtr(-np.abs(z)), 0.0)
    return np.fmin(log_ndtr(-z if alternative == "greater" else z), 0.0)


def _fisher(cells: NDArray[np.int64], alternative: str) -> Floats:
    """ln p of Fisher's exact test for each table."""
    from fourfold.stats.fisher_kernels import ALTERNATIVES, fill_fisher_log_p

    # One array type, so that the kernel is compiled once.
    tables = np.require(cells, np.int64, ["C", "W"]).reshape(-1, 4)
    out = np.empty(len(tables))
    fill_fisher_log_p(tables, ALTERNATIVES[alternative], out)
    return out


def chi2_log_p(chi2: float, df: float) -> float:
    """ln of the chi-squared distribution's upper tail, for any positive degrees of freedom."""
    from scipy.special import gammaincc

    shape, x = df / 2, max(chi2, 0.0) / 2
    if (p := gammaincc(shape, x)) > 1e-280:
        return math.log(p)
    fraction = 0.0  # Legendre's continued fraction, which this far out needs few terms
    for i in range(20, 0, -1):
        fraction = i * (shape - i) / (x + 2 * i + 1 - shape + fraction)
    return shape * math.log(x) - x - math.lgamma(shape) - math.log(x + 1 - shape + fraction)


def permutation_log_p(observed: float, permuted: Floats) -> float:
    """ln of the permutation p-value, (1 + permutations that reach `observed`) / (1 + all).

    If none reaches it, p is the tail of a shifted and scaled chi-squared distribution with their
    mean, variance and skewness, where that is smaller. The fit is never less skewed than an
    unshifted one.
    """
    reached = np.count_nonzero(permuted >= observed * (1 - 1e-9) - 1e-9)
    counted = math.log((1 + reached) / (1 + len(permuted)))
    if reached or len(permuted) < _FEWEST_TO_FIT or not permuted.std() > 1e-6:
        return counted
    mean, deviation = permuted.mean(), permuted.std(ddof=1)
    skew = max(np.mean(((permuted - mean) / deviation) ** 3), 2 * deviation / mean)
    df = 8 / skew**2
    return min(counted, chi2_log_p(df + (observed - mean) / deviation * math.sqrt(2 * df), df))
