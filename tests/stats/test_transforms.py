import numpy as np
import pytest
from scipy import stats
from scipy.interpolate import CubicSpline

from fourfold.stats.transforms import clipped, normal_scores, orthogonal, quantiles, spline


def test_counted_values_act_as_repeated_ones():
    rng = np.random.default_rng(0)
    values, count = np.sort(rng.normal(size=30)), rng.integers(1, 6, 30)
    repeated, shares = np.repeat(values, count), [0.1, 0.25, 0.5, 0.9]
    expected = np.quantile(repeated, shares, method="inverted_cdf")
    assert quantiles(values, count * 1.0, shares).tolist() == expected.tolist()
    scores = stats.norm.ppf((stats.rankdata(repeated) - 0.5) / len(repeated))
    assert np.repeat(normal_scores(count), count) == pytest.approx(scores)


def test_a_value_with_no_rows_keeps_its_place_in_the_order():
    scores = normal_scores(np.array([0, 10, 0, 10, 80, 0]))
    assert scores == pytest.approx(stats.norm.ppf([0.005, 0.05, 0.1, 0.15, 0.6, 0.995]))


def test_the_spline_spans_the_natural_cubic_splines_on_harrells_knots():
    x = np.random.default_rng(1).lognormal(size=500)
    knots = np.quantile(x, [0.05, 0.275, 0.5, 0.725, 0.95], method="inverted_cdf")
    curve, inside = CubicSpline(knots, [0, 2, -1, 3, 1], bc_type="natural"), x.clip(*knots[[0, -1]])
    y = curve(inside) + curve(inside, 1) * (x - inside)  # straight beyond the outer knots
    basis = orthogonal(spline(x, np.ones(500)), np.ones(500))
    assert len(basis) == 4
    assert y.mean() + (basis @ y / 500) @ basis == pytest.approx(y, abs=1e-6)


@pytest.mark.parametrize(
    ("values", "columns"),
    [
        (np.arange(10.0), 1),
        (np.arange(30.0), 2),
        (np.arange(200.0) % 3, 2),
        (np.ones(200), 0),
        (np.full(5, np.nan), 0),
        (np.append(np.arange(200.0), [np.nan, np.inf]), 5),
    ],
)
def test_few_rows_or_values_get_fewer_columns_and_a_blank_gets_its_own(values, columns):
    count = np.ones(len(values))
    assert len(orthogonal(spline(values, count), count)) == columns


def test_constant_and_duplicated_columns_disappear():
    x, count = np.arange(9.0), np.arange(1.0, 10)
    basis = orthogonal([x, np.full(9, 0.1), 3 - 2 * x, x**2], count)
    assert np.cov(basis, fweights=count, ddof=0) == pytest.approx(np.eye(2))


def test_infinities_stay_beyond_every_finite_value():
    assert clipped(np.array([-np.inf, 0, 100, np.inf])).tolist() == [-1, 0, 100, 101]
    assert clipped(np.array([-np.inf, np.inf])).tolist() == [-1, 1]
