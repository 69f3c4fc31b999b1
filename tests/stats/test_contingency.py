import math

import numpy as np
import pytest
from scipy import integrate, stats

from fourfold.stats.contingency import pool
from fourfold.stats.tests import chi2_log_p, permutation_log_p
from fourfold.stats.verbal import SCALE, grades


def pooled(table):
    table = np.array(table)
    found = pool(table, table.sum(axis=0))
    return found and found.table.tolist()


@pytest.mark.parametrize(
    ("table", "wanted"),
    [
        ([[5, 5], [15, 15]], [[5, 5], [15, 15]]),  # exactly 20 records, exactly 5 expected
        ([[50, 50], [3, 3], [2, 3]], [[50, 50], [5, 6]]),
        ([[50, 40], [40, 50], [3, 3]], [[50, 40], [40, 50]]),
        ([[30, 30, 9, 1], [30, 30, 2, 8]], [[30, 30, 10], [30, 30, 10]]),
        ([[30, 20, 1], [20, 30, 0]], [[30, 20], [20, 30]]),  # one record must not undo the test
        ([[10, 9], [9, 10]], None),
        ([[50, 50], [1, 2]], None),
        ([[50, 50]], None),
        ([[0, 0], [0, 0]], None),
    ],
)
def test_pooling(table, wanted):
    assert pooled(table) == wanted


def test_a_category_whose_records_have_no_words_is_left_out():
    found = pool(np.array([[30, 0, 10], [10, 0, 30]]), np.array([40, 25, 40]))
    assert found.table.tolist() == [[30, 10], [10, 30]]
    assert found.column.tolist() == [0, -1, 1]


def test_statistics_against_scipy():
    table = np.random.default_rng(0).integers(20, 90, (7, 3))
    found, wanted = pool(table, table.sum(axis=0)), stats.chi2_contingency(table)
    assert (found.chi2, found.df) == pytest.approx((wanted.statistic, wanted.dof))
    assert found.cramers_v == pytest.approx(stats.contingency.association(table))
    assert chi2_log_p(found.chi2, found.df) == pytest.approx(math.log(wanted.pvalue))


@pytest.mark.parametrize(("chi2", "df"), [(1400, 1), (8000, 2.5), (18_821, 510), (1.06e6, 1e6)])
def test_the_tail_where_p_underflows(chi2, df):
    here = stats.chi2.logpdf(chi2, df)
    rest, _ = integrate.quad(lambda x: math.exp(stats.chi2.logpdf(chi2 + x, df) - here), 0, 2000)
    assert chi2_log_p(chi2, df) == pytest.approx(here + math.log(rest), abs=1e-6)


def test_p_from_shuffles():
    shuffled = 3 * np.random.default_rng(0).chisquare(20, 9999)
    assert permutation_log_p(np.sort(shuffled)[-4], shuffled) == pytest.approx(math.log(5 / 10_000))
    assert permutation_log_p(300, shuffled) == pytest.approx(stats.chi2.logsf(100, 20), rel=0.1)
    assert permutation_log_p(300, shuffled[:19]) == pytest.approx(math.log(1 / 20))
    assert permutation_log_p(0, np.zeros(99)) == 0


def test_the_verbal_scale():
    wanted = {
        1: "limited",
        10: "limited",
        10.01: "moderate",
        1000: "moderately strong",
        10_000: "strong",
        math.inf: "very strong",
        0.1: "limited against",
        0.03: "moderate against",
        0: "very strong against",
    }
    assert [SCALE[grade] for grade in grades(list(wanted))] == list(wanted.values())
