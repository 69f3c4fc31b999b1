"""The regressions, against statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit
from statsmodels.discrete.conditional_models import ConditionalLogit
from statsmodels.duration.hazard_regression import PHReg

from fourfold.stats.regression import Cox, Linear, Logistic

ROWS = 360
ONES, WHOLE = np.ones(ROWS), np.array([0, ROWS])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def x(rng):
    return np.array([rng.normal(size=ROWS), rng.random(ROWS) < 0.3])


def toss(rng, logit):
    return (rng.random(len(logit)) < expit(logit)).astype(float)


def unpenalised(model, x):
    return model.fit(x, prior=0, tolerance=1e-13)


def assert_same(fit, other, rel=1e-5, factor=1.0):
    """The last coefficients of the other program's fit, and their covariance."""
    last = slice(-len(fit.beta), None)
    assert fit.beta == pytest.approx(np.asarray(other.params)[last], rel=rel)
    expected = factor * np.asarray(other.cov_params())[last, last]
    assert fit.covariance().diagonal() == pytest.approx(expected.diagonal(), rel=rel)


@pytest.mark.parametrize("strata", [1, 3])
def test_logistic_with_counts_and_large_strata(rng, x, strata):
    level, count = np.arange(ROWS) * strata // ROWS, rng.integers(1, 4, ROWS).astype(float)
    y = toss(rng, x[0] - x[1] + level - 1)
    fit = unpenalised(Logistic(y, count, np.arange(0, ROWS + 1, ROWS // strata)), x)
    design = np.column_stack([np.eye(strata)[level], *x])
    glm = sm.GLM(y, design, sm.families.Binomial(), freq_weights=count).fit(tol=1e-12)
    assert_same(fit, glm)
    assert fit.log_likelihood == pytest.approx(glm.llf)


@pytest.mark.parametrize(("size", "cases", "rel"), [(2, 1, 1e-3), (4, 1, 1e-3), (6, 3, 0.05)])
def test_matched_sets_use_the_conditional_likelihood(rng, x, size, cases, rel):
    """The information is exact for one case in a set, and Hájek's approximation for several."""
    liability = (x[0] - x[1] + rng.gumbel(size=ROWS)).reshape(-1, size)
    y = (liability.argsort().argsort() >= size - cases).ravel().astype(float)
    fit = unpenalised(Logistic(y, ONES, np.arange(0, ROWS + 1, size)), x)
    other = ConditionalLogit(y, x.T, groups=np.arange(ROWS) // size).fit(method="newton", disp=0)
    assert fit.beta == pytest.approx(other.params, rel=1e-4)
    assert fit.log_likelihood == pytest.approx(other.llf)
    assert_same(fit, other, rel)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_linear_with_robust_errors_in_any_unit(rng, x, unit):
    y = unit * (x[0] + x[1] + rng.normal(size=ROWS) * (1 + 2 * x[1]))
    fit = Linear(y, ONES, WHOLE).fit(x)
    other = sm.OLS(y / unit, sm.add_constant(x.T)).fit(cov_type="HC1")
    assert fit.beta / unit == pytest.approx(other.params[1:])
    assert np.sqrt(fit.covariance().diagonal()) / unit == pytest.approx(other.bse[1:])


@pytest.mark.parametrize("strata", [1, 3])
@pytest.mark.parametrize("clustered", [False, True])
def test_cox_with_heavy_ties(rng, x, strata, clustered):
    level = np.arange(ROWS) * strata // ROWS
    time = np.ceil(4 * rng.exponential(np.exp(x[1] - x[0] / 2 + level / 2)))
    order = np.lexsort([time, level])
    time, x, event = time[order], x[:, order], (rng.random(ROWS) < 0.7).astype(float)
    subject = rng.permutation(ROWS) // 3 if clustered else None
    edges = np.arange(0, ROWS + 1, ROWS // strata)
    fit = unpenalised(Cox(event, ONES, edges, subject, time=time), x)
    model = PHReg(time, x.T, event, strata=level, ties="breslow")
    other = model.fit()
    assert fit.beta == pytest.approx(other.params)
    if not clustered:
        assert_same(fit, other)
        return

    # Each subject's influence, by the jackknife.
    def score_without(one):
        kept = subject != one
        return PHReg(time[kept], x.T[kept], event[kept], strata=level[kept]).score(other.params)

    influence = np.array([score_without(one) for one in range(ROWS // 3)]) @ other.cov_params()
    assert fit.covariance().diagonal() == pytest.approx((influence**2).sum(axis=0), rel=0.1)


@pytest.mark.parametrize("is_binary", [False, True])
def test_subjects_as_in_gee(rng, is_binary):
    """For covariates of whole subjects, the working weights give an exchangeable GEE."""
    subject = np.repeat(np.arange(150), rng.integers(1, 9, 150))
    x = np.array([rng.normal(size=150), rng.random(150) < 0.4])[:, subject]
    liability = x[0] / 2 + x[1] + 1.5 * rng.normal(size=150)[subject]
    y = toss(rng, liability) if is_binary else liability + rng.normal(size=len(subject))
    kind, family = (Logistic, sm.families.Binomial()) if is_binary else (Linear, None)
    model = kind(y, np.ones(len(y)), np.array([0, len(y)]), subject)
    design, correction = sm.add_constant(x.T), 150 / 149
    independent = sm.GEE(y, design, subject, family=family).fit()
    assert_same(unpenalised(model, x), independent, 1e-4, correction)
    exchangeable = sm.GEE(
        y, design, subject, family=family, cov_struct=sm.cov_struct.Exchangeable()
    )
    assert_same(unpenalised(model.with_working_weights(x), x), exchangeable.fit(), 0.02, correction)


def test_the_prior_is_half_a_case_and_half_a_non_case_and_bounds_a_separated_estimate():
    flag = np.arange(20) < 6
    fit = Logistic(flag * 1.0, np.ones(20), np.array([0, 20])).fit(
        flag[None] * 1.0, tolerance=1e-13
    )
    design = np.vstack([sm.add_constant(flag * 1.0), [0, 1]])
    augmented = sm.GLM(np.append(flag, 0.5), design, sm.families.Binomial()).fit()
    assert fit.beta[0] == pytest.approx(augmented.params[1], rel=1e-5)
