import math

import numpy as np
import pytest
from scipy import stats

from fourfold.stats.corrections import log_multiplicity, log_q


@pytest.mark.parametrize(("m", "limit"), [(1, None), (7, None), (7, 3), (7, 9), (100_000, 200)])
def test_multiplicities_follow_the_definition_and_their_inverses_sum_to_1(m, limit):
    longest = min(m, limit or m)
    sizes = range(1, longest + 1)
    log_counts = np.array([math.log(math.comb(m, s)) for s in sizes])
    wanted = log_counts + [math.log(s * (s + 1) * longest / (longest + 1)) for s in sizes]
    found = log_multiplicity(np.array(sizes), m, limit)
    np.testing.assert_allclose(found, wanted, atol=1e-10, rtol=0)
    assert np.exp(log_counts - found).sum() == pytest.approx(1)


@pytest.mark.parametrize("correction", ["bh", "by"])
def test_classes_and_weights_against_scipy(correction):
    rng = np.random.default_rng(1)
    p = rng.choice(np.append(rng.random(60) ** 12, 1.0), 200)  # with ties
    weights, classes = rng.integers(1, 4, 200), rng.choice([0, 1, 3], 200)
    m = np.array([400, 1000, 1, 5000])
    found = log_q(np.log(p), weights, classes, np.log(m), np.log(m), correction)
    for each in (0, 1, 3):
        inside = classes == each
        seen = np.repeat(p[inside], weights[inside])
        padded = np.append(seen, np.ones(m[each] - len(seen)))  # what was not mined has p = 1
        wanted = stats.false_discovery_control(padded, method=correction)[: len(seen)]
        np.testing.assert_allclose(
            np.repeat(found[inside], weights[inside]), np.log(wanted), atol=1e-10
        )


def test_values_beyond_the_range_of_floats():
    arguments = np.array([-3000.0, 0.0]), np.array([2, 1]), np.array([0, 0]), [1000.0], [900.0]
    assert log_q(*arguments, "bonferroni").tolist() == [-2000, 0]
    assert log_q(*arguments, "bh") == pytest.approx([-2000 - math.log(2), 0])
    assert log_q(*arguments, "by") == pytest.approx([-2000 + math.log(900.5772157 / 2), 0])


def test_nothing_to_correct():
    none = np.empty(0, np.int64)
    assert log_q(np.empty(0), none, none, np.empty(0), np.empty(0), "by").shape == (0,)
    assert log_multiplicity(none, 0, None).shape == (0,)
