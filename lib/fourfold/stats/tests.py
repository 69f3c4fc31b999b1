"""Tests of independence. Every p-value is a natural logarithm, which does not underflow."""

import numpy as np
from numpy.typing import NDArray

from fourfold.stats.measures import Floats, columns, contribution, phi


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
    from fourfold.kernels.fisher import ALTERNATIVES, fill_fisher_log_p

    # One array type, so that the kernel is compiled once.
    tables = np.require(cells, np.int64, "CW").reshape(-1, 4)
    out = np.empty(len(tables))
    fill_fisher_log_p(tables, ALTERNATIVES[alternative], out)
    return out
