import math

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

from fourfold.stats import strata
from strata_oracle import exact_log_p, mantel_haenszel

ALTERNATIVES = ["two-sided", "greater", "less"]

# The examples of R's mantelhaen.test: penicillin in rabbits, and admissions at Berkeley.
RABBITS = np.array([[[0, 6, 0, 5], [3, 3, 0, 6], [6, 0, 2, 4], [5, 1, 6, 0], [2, 0, 5, 0]]])
BERKELEY = np.array(
    [
        [
            [512, 89, 313, 19],
            [353, 17, 207, 8],
            [120, 202, 205, 391],
            [138, 131, 279, 244],
            [53, 94, 138, 299],
            [22, 24, 351, 317],
        ]
    ]
)


def p_value(tables, *options):
    return math.exp(strata.log_p(tables, *options)[0])


def test_rabbits_as_r_prints_them():
    assert p_value(RABBITS) == pytest.approx(0.03994, abs=5e-6)
    assert p_value(RABBITS, "fisher", "greater") == pytest.approx(0.020, abs=5e-4)
    assert strata.odds_ratio(RABBITS)[0] == pytest.approx([7, 1.026713, 47.725133], abs=5e-7)


def test_chi2_is_r_without_its_continuity_correction():
    # R prints 3.9286 for an excess of 3 less a half.
    expected = stats.chi2.sf(3.9286 * (3 / 2.5) ** 2, 1)
    assert p_value(RABBITS, "chi2") == pytest.approx(expected, rel=1e-4)
    assert p_value(RABBITS, "chi2", "greater") == pytest.approx(expected / 2, rel=1e-4)
    assert p_value(RABBITS, "chi2", "less") == pytest.approx(1 - expected / 2, rel=1e-4)


def test_berkeley_as_r_prints_it():
    assert p_value(BERKELEY) == pytest.approx(0.2323, abs=5e-5)
    expected = [0.9046968, 0.7719074, 1.0603298]
    assert strata.odds_ratio(BERKELEY)[0] == pytest.approx(expected, abs=5e-7)


@pytest.mark.parametrize("alternative", ALTERNATIVES)
def test_the_stand_in_is_close_to_the_exact_test(alternative):
    exact = math.exp(exact_log_p(BERKELEY[0], alternative))
    assert p_value(BERKELEY, "fisher", alternative) == pytest.approx(exact, rel=0.03)


@pytest.mark.parametrize("alternative", ALTERNATIVES)
@pytest.mark.parametrize(("levels", "rows"), [(2, 4), (3, 12), (4, 60), (2, 500), (40, 3), (9, 25)])
def test_agrees_with_enumeration(levels, rows, alternative):
    rng = np.random.default_rng([levels, rows])
    shares = np.concatenate([rng.dirichlet([spread] * 4, 40) for spread in (0.2, 1, 30)])
    sizes = rng.integers(0, rows + 1, (len(shares), levels))
    tables = rng.multinomial(sizes, shares[:, None])
    expected = [exact_log_p(each, alternative) for each in tables]
    assert strata.log_p(tables, "fisher", alternative) == pytest.approx(expected, abs=1e-9)
    ratios = [mantel_haenszel(each.tolist()) for each in tables]
    assert strata.odds_ratio(tables)[:, 0] == pytest.approx(ratios, nan_ok=True)


@pytest.mark.parametrize("alternative", ALTERNATIVES)
@pytest.mark.parametrize(
    "tables",
    [
        [[600, 0, 0, 600], [300, 0, 0, 300]],  # the very end, with a tie at the other
        [[500, 100, 100, 500], [250, 50, 50, 250]],  # a tie far below the smallest float
        [[400, 3, 20, 2000], [1, 90, 700, 5], [200, 10, 10, 900]],
        [[1, 0, 0, 10**6], [0, 1, 1, 10**6], [10**6, 0, 0, 1]],  # hardly any variance
        [[3, 1, 1, 3], [1, 3, 3, 1]],  # exactly the mean
    ],
)
def test_far_tails_and_ties(tables, alternative):
    found = strata.log_p(np.array([tables]), "fisher", alternative)
    assert found[0] == pytest.approx(exact_log_p(tables, alternative), abs=1e-8)


@pytest.mark.parametrize(("more", "fewer"), [(12, 3), (1700, 1300), (5000, 40), (4000, 0)])
def test_matched_pairs_give_the_sign_test(more, fewer):
    pairs = [[1, 0, 0, 1]] * more + [[0, 1, 1, 0]] * fewer + [[1, 0, 1, 0]] * 500
    tail = logsumexp(stats.binom.logpmf(np.arange(fewer + 1), more + fewer, 0.5))
    assert strata.log_p(np.array([pairs]))[0] == pytest.approx(math.log(2) + tail, abs=1e-8)
    assert strata.odds_ratio(np.array([pairs]))[0, 0] == (more / fewer if fewer else math.inf)


def test_large_strata_agree_with_a_convolution_of_logarithms():
    tables = np.array([[2600, 7400, 17400, 72600], [900, 1100, 29100, 68900]])
    first, second = (
        stats.hypergeom.logpmf(np.arange(a + b + 1), a + b + c + d, a + b, a + c)
        for a, b, c, d in tables
    )
    sums = np.full(len(first) + len(second) - 1, -np.inf)
    for at, each in enumerate(second):
        sums[at : at + len(first)] = np.logaddexp(sums[at : at + len(first)], first + each)
    expected = logsumexp(sums[sums <= sums[3500] + 1e-7])
    assert strata.log_p(tables[None])[0] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("alternative", ["two-sided", "greater"])
@pytest.mark.parametrize("a", [82, 94])  # p is near 3e-3, and 1e-5
def test_a_small_p_is_exact_whatever_the_variance(a, alternative):
    tables = np.array([[a, 1300 - a, 1300 - a, 23_400 + a]] * 2)
    single = stats.hypergeom.pmf(np.arange(1301), 26_000, 1300, 1300)
    assert 2 * stats.hypergeom.var(26_000, 1300, 1300) > 100
    sums = np.convolve(single, single)
    tail = sums[2 * a :] if alternative == "greater" else sums[sums <= sums[2 * a] * (1 + 1e-7)]
    assert p_value(tables[None], "fisher", alternative) == pytest.approx(tail.sum(), rel=1e-6)


def test_one_informative_stratum_is_fisher_and_woolf():
    tables = np.array([[[3, 1, 1, 3], [4, 2, 0, 0]], [[5, 0, 0, 5], [0, 0, 0, 0]]])
    assert np.exp(strata.log_p(tables)) == pytest.approx([0.485714285714, 0.00793650793651])
    spread = math.exp(1.959964 * math.sqrt(2 / 5.5 + 2 / 0.5))
    assert strata.odds_ratio(tables)[1] == pytest.approx([math.inf, 121 / spread, 121 * spread])


@pytest.mark.parametrize("test", ["fisher", "chi2"])
def test_no_informative_stratum(test):
    tables = np.array([[[4, 0, 2, 0], [0, 3, 0, 9], [1, 0, 0, 0]]])
    assert strata.log_p(tables, test).tolist() == [0]
    assert np.isnan(strata.odds_ratio(tables)).all()
    assert strata.log_p(tables[:0], test).shape == (0,)
