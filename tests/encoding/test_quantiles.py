import math
from fractions import Fraction

import numpy as np
import pytest

from fourfold.encoding.quantiles import quantiles
from fourfold.execution import on_driver

SHARES = [Fraction(1, 100), Fraction(1, 3), Fraction(1, 2), Fraction(99, 100)]


@pytest.mark.parametrize("rows", [1, 2, 63, 50_001])
@pytest.mark.parametrize("pieces", [1, 5])
def test_equal_to_sorting(rows, pieces):
    rng = np.random.default_rng(rows)
    matrix = np.stack(
        [
            rng.normal(size=rows),
            rng.integers(-3, 3, rows) * 1.0,
            1 + rng.random(rows) * 1e-9 + (np.arange(rows) == 0) * 1e300,
            rng.choice([-np.inf, -0.0, 0.0, 5e-324, np.inf], rows),
            np.where(np.arange(rows) % 3 == 1, np.nan, rng.lognormal(0, 30, rows)),
        ]
    )
    known = [np.sort(series[~np.isnan(series)]) for series in matrix]
    expected = [[series[math.ceil(s * len(series)) - 1] for s in SHARES] for series in known]
    assert quantiles(on_driver(np.array_split(matrix, pieces, axis=1)), list, SHARES) == expected


def test_the_median_is_numpy_s_and_no_numbers_have_none():
    series = [np.array([4.0, 1.0, 3.0, 2.0]), np.array([np.nan])]
    median = np.quantile(series[0], 0.5, method="inverted_cdf")
    assert quantiles(on_driver([series]), list, [Fraction(1, 2)]) == [[median], []]
