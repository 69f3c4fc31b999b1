import math
from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

from fourfold.stats.measures import MEASURES, measures


def of(*cells, rows=None):
    return {k: v[0] for k, v in measures(np.array([cells]), rows or sum(cells)).items()}


@pytest.mark.parametrize(
    ("cells", "wanted", "tolerance"),
    [
        ((167, 70, 535, 592), {"chi2": 41.4459, "phi": 0.174315, "yule_q": 0.450533}, 3e-6),
        ((167, 70, 535, 592), {"chi2_p": 1.2118e-10}, 5e-5),
        ((50, 0, 0, 50), {"chi2": 100, "chi2_p": 1.523970605e-23}, 1e-9),
        ((60000, 40000, 40000, 60000), {"phi": 0.2, "chi2": 8000}, 1e-14),
        ((1, 0, 0, 48), {"odds_ratio": math.inf, "likelihood_ratio": math.inf, "yule_q": 1}, 0),
    ],
)
def test_known_values(cells, wanted, tolerance):
    assert {name: of(*cells)[name] for name in wanted} == pytest.approx(wanted, tolerance, 0)


def test_against_fractions_and_scipy():
    for a, b, c, d in np.random.default_rng(0).integers(1, 60, (30, 4)).tolist():
        n, table = a + b + c + d, [[a, b], [c, d]]
        test = stats.chi2_contingency(table, correction=False)
        low, high = stats.contingency.odds_ratio(table, kind="sample").confidence_interval()
        wanted = {
            "phi": np.corrcoef(np.repeat([[1, 1, 0, 0], [1, 0, 1, 0]], [a, b, c, d], 1))[0, 1],
            "chi2": test.statistic,
            "chi2_p": test.pvalue,
            "yule_q": Fraction(a * d - b * c, a * d + b * c),
            "odds_ratio": Fraction(a * d, b * c),
            "odds_ratio_low": low,
            "odds_ratio_high": high,
            "likelihood_ratio": Fraction(a, a + b) / Fraction(c, c + d),
            "confidence": Fraction(a, a + c),
            "baseline": Fraction(b, b + d),
            "support": Fraction(a, 500),
            "lift": Fraction(a, a + c) / Fraction(a + b, n),
            "consistency": Fraction(a + d, n),
        }
        found = of(a, b, c, d, rows=500)
        assert list(found) == list(MEASURES) == list(wanted)
        assert list(found.values()) == pytest.approx([float(x) for x in wanted.values()], 1e-10)


def test_only_the_interval_adds_a_half_to_an_empty_cell():
    found = of(0, 4, 7, 9)
    margin = stats.norm.ppf(0.975) * math.sqrt(1 / 0.5 + 1 / 4.5 + 1 / 7.5 + 1 / 9.5)
    centre = math.log(0.5 * 9.5 / (4.5 * 7.5))
    assert found["odds_ratio"] == 0
    assert found["odds_ratio_low"] == pytest.approx(math.exp(centre - margin))
    assert found["odds_ratio_high"] == pytest.approx(math.exp(centre + margin))


@pytest.mark.filterwarnings("error")
def test_an_empty_margin_has_null_measures_and_p_1():
    found = of(5, 0, 3, 0)
    nulls = {name for name, value in found.items() if math.isnan(value)}
    assert nulls == {"phi", "chi2", "yule_q", "odds_ratio", "baseline"}
    assert found["chi2_p"] == 1


def test_no_tables():
    assert all(each.shape == (0,) for each in measures(np.empty((0, 4), np.int64), 0).values())
