import numba
import numpy as np
import pytest
from scipy import stats

from fourfold.mining.permutation_bounds import least_log_p


@numba.njit
def bound(a, b, c, d, exact):
    return least_log_p(a, b, a + c, b + d, exact)


@pytest.mark.parametrize("scale", [3, 40, 1000, 100_000])
def test_a_bound_is_below_every_p_and_not_far_below(scale):
    rng = np.random.default_rng(scale)
    for _ in range(60):
        means = np.outer(rng.uniform(0.05, 1, 2), rng.uniform(0.05, 1, 2)) * scale
        table = 1 + np.abs(means + 2 * np.sqrt(means) * rng.normal(size=(2, 2))).astype(int)
        tails = [
            stats.fisher_exact(table, side).pvalue for side in ("less", "greater", "two-sided")
        ]
        assert np.log(min(tails)) - 1.5 < bound(*table.ravel(), True) <= np.log(min(tails))
        chi2_p = stats.chi2_contingency(table, correction=False).pvalue
        assert bound(*table.ravel(), False) <= np.log(chi2_p / 2)
