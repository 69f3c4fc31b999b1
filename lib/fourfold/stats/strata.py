"""Tests and odds ratios within strata. `tables[i, j]` is entry i's a, b, c, d in stratum j."""

import math

import numpy as np
from numpy.typing import NDArray

from fourfold.data.types import Floats
from fourfold.stats import tests
from fourfold.stats.fisher_kernels import ALTERNATIVES
from fourfold.stats.measures import Z_95
from fourfold.stats.strata_kernels import exact_log_p, fill_moments, fill_odds_ratios

Tables = NDArray[np.int64]

_NORMAL_VARIANCE = 100  # the normal distribution stands in above this variance,
_NORMAL_LOG_P = math.log(0.01)  # and above this p; further out, a skewed sum makes it too small


def log_p(tables: Tables, test: str = "fisher", alternative: str = "two-sided") -> Floats:
    """ln p of the summed a, given every stratum's margins. With no informative stratum, p is 1.

    `fisher` is the exact conditional test (Birch 1964), whose two-sided p covers every sum no more
    probable than the observed one. Where the variance is above 100 and p above 0.01, the test of
    Cochran, Mantel and Haenszel stands in, corrected for continuity. `chi2` is theirs, uncorrected.
    """
    tables = np.require(tables, np.int64, ["C", "W"])
    if tables.shape[1] == 1:
        return tests.log_p(tables[:, 0], test, alternative)
    excess, variance = np.empty((2, len(tables)))
    fill_moments(tables, excess, variance)
    if test == "chi2":
        with np.errstate(invalid="ignore"):
            return tests.normal_log_p(excess / np.sqrt(variance), alternative)
    found, wide = np.full(len(tables), -np.inf), variance > _NORMAL_VARIANCE
    if wide.any():
        found[wide] = _corrected(excess[wide], variance[wide], alternative)
    exact = found <= _NORMAL_LOG_P
    found[exact] = exact_log_p(tables if exact.all() else tables[exact], ALTERNATIVES[alternative])
    return found


def odds_ratio(tables: Tables) -> Floats:
    """Rows of Mantel and Haenszel's odds ratio and the two ends of its 95% interval.

    The interval is that of Robins, Breslow and Greenland (1986), which for one stratum is Woolf's.
    Where the ratio is 0 or infinite, the informative strata share an added 0.5 in each cell for it.
    With no informative stratum, all three are NaN.
    """
    found = np.empty((len(tables), 3))
    fill_odds_ratios(np.require(tables, np.int64, ["C", "W"]), Z_95, found)
    return found


def _corrected(excess: Floats, variance: Floats, alternative: str) -> Floats:
    """ln p of the Cochran-Mantel-Haenszel test with a continuity correction."""
    low, high = {"two-sided": (-0.5, 0.5), "greater": (0.5, 0.5), "less": (-0.5, -0.5)}[alternative]
    half = np.clip(excess, low, high)
    return tests.normal_log_p((excess - half) / np.sqrt(variance), alternative)
