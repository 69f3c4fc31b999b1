"""The score test against statsmodels, and its tail against exact enumeration."""

import math

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.special import expit
from statsmodels.duration.survfunc import survdiff

from fourfold.stats.regression import Cox, Linear, Logistic
from fourfold.stats.score_kernels import score_test
from fourfold.stats.score_test import critical_value, log_p, null_of


def whole(kind, y, subject=None, **more):
    return kind(np.asarray(y, float), np.ones(len(y)), np.array([0, len(y)]), subject, **more)


def deviate(model, column, given=(), lattice=True):
    x = np.array(given, float).reshape(-1, len(column))
    null = null_of(model.fit(x, prior=0, tolerance=1e-13))
    return score_test(null, np.array([column], float), lattice, True)[0]


@pytest.mark.parametrize("seed", range(4))
def test_the_deviate_is_raos_in_a_large_sample(seed):
    rng = np.random.default_rng(seed)
    age, noise = rng.normal(size=(2, 3000))
    tested = age + noise
    y = rng.random(3000) < expit(age + 0.03 * seed * tested)
    null = sm.GLM(y * 1.0, sm.add_constant(age), sm.families.Binomial()).fit()
    [statistic] = null.score_test(exog_extra=tested[:, None])[0]
    z = deviate(whole(Logistic, y), tested, [age], lattice=False)
    assert abs(z) == pytest.approx(math.sqrt(statistic), rel=0.005)


@pytest.mark.parametrize(
    ("rows", "cases", "group", "hits"),
    [(2000, 40, 5, 3), (2000, 40, 10, 6), (500, 100, 8, 7), (500, 250, 12, 11), (60, 20, 15, 12)],
)
def test_a_small_group_has_the_hypergeometric_tail(rows, cases, group, hits):
    at = np.arange(rows)
    y = (at < hits) | (at >= rows - (cases - hits))
    exact = stats.hypergeom.logsf(hits - 1, rows, cases, group)
    # The saddlepoint does not condition on the number of cases, which makes its tail the heavier.
    assert exact - 0.1 < stats.norm.logsf(deviate(whole(Logistic, y), at < group)) < exact + 1
    assert deviate(whole(Logistic, ~y), at < group) == pytest.approx(
        -deviate(whole(Logistic, y), at < group), rel=1e-3
    )


@pytest.mark.parametrize(("group", "rate"), [(3, 0.01), (6, 0.1), (12, 0.3), (30, 0.6)])
def test_a_group_of_cases_alone_is_never_much_too_significant(group, rate):
    at = np.arange(3000)
    exact = stats.hypergeom.logsf(group - 1, 3000, round(3000 * rate), group)
    found = stats.norm.logsf(deviate(whole(Logistic, at < 3000 * rate), at < group))
    assert exact - 0.5 < found < exact + 1.5


def test_unequal_risks_within_strata_by_enumeration():
    sizes, cases, members, hits = [400, 300, 200], [8, 30, 80], [4, 3, 3], [2, 2, 3]
    chances = [1.0]
    for each in zip(sizes, cases, members):
        chances = np.convolve(chances, stats.hypergeom.pmf(np.arange(each[2] + 1), *each))
    at = [np.arange(size) for size in sizes]
    y = np.concatenate([(i < h) | (i >= len(i) - c + h) for i, c, h in zip(at, cases, hits)])
    model = Logistic(y * 1.0, np.ones(len(y)), np.cumsum([0, *sizes]))
    z = deviate(model, np.concatenate([i < m for i, m in zip(at, members)]))
    exact = math.log(chances[sum(hits) :].sum())
    assert exact < stats.norm.logsf(z) < exact + 0.7


@pytest.mark.parametrize(("for_it", "against"), [(15, 3), (40, 12), (9, 0)])
def test_matched_pairs_have_the_tail_of_mcnemars_exact_test(for_it, against):
    exposed = np.ravel([(1, 0)] * for_it + [(0, 1)] * against + [(1, 1), (0, 0)] * 10)
    rows = len(exposed)
    model = Logistic(np.resize([1.0, 0.0], rows), np.ones(rows), np.arange(0, rows + 1, 2))
    exact = stats.binom.logsf(for_it - 1, for_it + against, 0.5)
    assert exact - 0.1 < stats.norm.logsf(deviate(model, exposed)) < exact + 1.2


def test_the_cox_score_is_the_log_rank_test():
    rng = np.random.default_rng(1)
    group = rng.random(1500) < 0.5
    time = rng.exponential(np.exp(-0.25 * group))
    time, group, event = np.sort(time), group[np.argsort(time)], rng.random(1500) < 0.6
    statistic, _ = survdiff(time, event, group)
    z = deviate(whole(Cox, event, time=time), group)
    assert z == pytest.approx(math.sqrt(statistic), rel=0.03)


def test_a_small_group_with_a_wide_spread_gets_welchs_test():
    rng = np.random.default_rng(2)
    group = np.arange(1000) < 25
    y = rng.normal(size=1000) * np.where(group, 4, 1) + 3 * group
    welch = stats.ttest_ind(y[group], y[~group], equal_var=False).pvalue
    model = whole(Linear, y)
    assert log_p(deviate(model, group), model) == pytest.approx(math.log(welch), rel=0.1)


def test_copies_of_a_subjects_row_add_no_evidence():
    rng = np.random.default_rng(3)
    flag = rng.random(400) < 0.5
    y, subject = rng.random(400) < 0.3 + 0.15 * flag, np.repeat(np.arange(400), 6)
    once = deviate(whole(Logistic, y), flag, lattice=False)
    copied = deviate(whole(Logistic, y[subject], subject), flag[subject], lattice=False)
    assert copied == pytest.approx(once, rel=0.03)


def test_few_subjects_are_referred_to_students_t():
    few, many = (whole(Linear, np.arange(60), np.arange(60) % k) for k in (12, 30))
    assert log_p(-3, few) == pytest.approx(math.log(2 * stats.t.sf(3, 11)))
    assert log_p(3, many, "greater") == pytest.approx(stats.norm.logsf(3))
    assert critical_value(few) == pytest.approx(stats.t.ppf(0.975, 11))
    assert critical_value(many) == pytest.approx(stats.norm.ppf(0.975))


def test_a_column_that_the_model_holds_adds_nothing():
    flag = np.arange(50) % 2
    assert deviate(whole(Logistic, np.arange(50) % 3 == 0), 1 - flag, [flag]) == 0
