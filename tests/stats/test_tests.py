import itertools
import math
from decimal import Decimal

import numpy as np
import pytest
from scipy import stats

from fourfold.stats.tests import log_p

ALTERNATIVES = ["two-sided", "greater", "less"]


def one(*cells, **options):
    return log_p(np.array([cells]), **options)[0]


def exact_log_p(a, b, c, d, alternative):
    """From whole numbers of arrangements."""
    top, bottom, left = a + b, c + d, a + c
    first = max(0, left - bottom)
    ways = {first: math.comb(top, first) * math.comb(bottom, left - first)}
    for k in range(first, min(top, left)):
        ways[k + 1] = ways[k] * (top - k) * (left - k) // ((k + 1) * (bottom - left + k + 1))
    counts = {
        "two-sided": lambda k: ways[k] * 10**7 <= ways[a] * (10**7 + 1),
        "greater": lambda k: k >= a,
        "less": lambda k: k <= a,
    }[alternative]
    return math.log(sum(ways[k] for k in ways if counts(k))) - math.log(sum(ways.values()))


def decimal_log_p(a, b, c, d):
    """Two-sided, in 28 digits, from the mode outwards until nothing is left."""
    top, left, n = a + b, a + c, a + b + c + d
    mode = (top + 1) * (left + 1) // (n + 2)
    ways = {mode: Decimal(1)}

    def ratio(k):
        return Decimal((top - k) * (left - k)) / ((k + 1) * (n - top - left + k + 1))

    for step, end in sorted([(1, min(top, left)), (-1, max(0, top + left - n))])[
        :: 1 if a < mode else -1
    ]:
        k = mode
        while k != end and (a not in ways or ways[k] > ways[a] / 10**18):
            ways[k + step] = ways[k] * ratio(k) if step > 0 else ways[k] / ratio(k - 1)
            k += step
    limit = ways[a] * Decimal("1.0000001")
    return float((sum(w for w in ways.values() if w <= limit) / sum(ways.values())).ln())


def random_tables(seed, count, smallest, largest, spread):
    """Margins of every balance, with a at a distance of about `spread` standard deviations."""
    rng = np.random.default_rng(seed)
    for _ in range(count):
        n = int(np.exp(rng.uniform(np.log(smallest), np.log(largest))))
        top, left = (max(1, int(n * share)) for share in rng.beta(0.5, 0.7, 2))
        deviation = math.sqrt(top * left * (n - top) * (n - left) / n**3)
        a = round(top * left / n + rng.normal() * rng.choice([1, spread]) * (deviation + 0.5))
        a = min(max(a, 0, top + left - n), top, left)
        yield a, top - a, left - a, n - top - left + a


@pytest.mark.parametrize(
    ("cells", "p", "digits"),
    [
        ((5, 0, 0, 5), 0.00793650793651, 11),
        ((107, 88, 112, 94), 0.920486316045, 11),
        ((3, 1, 1, 3), 0.485714285714, 11),
        ((30, 0, 0, 70), 3.40456363393e-26, 11),
        ((3000000, 2990000, 2990000, 3000000), 7.5709e-9, 4),
        ((167, 70, 535, 592), 8.4361e-11, 4),
    ],
)
def test_known_fisher_values(cells, p, digits):
    assert one(*cells) == pytest.approx(math.log(p), abs=10**-digits)


def test_order_survives_underflow():
    assert one(600, 0, 0, 600) / math.log(10) == pytest.approx(-359.2972, abs=1e-4)
    assert one(600, 0, 0, 600) < one(599, 1, 1, 599) < math.log(5e-324)


@pytest.mark.parametrize("alternative", ALTERNATIVES)
def test_fisher_against_exact_integers(alternative):
    tables = [*itertools.product(range(8), repeat=4), *random_tables(1, 400, 10, 3000, 15)]
    tables += random_tables(2, 8, 16_000, 20_000, 40)  # either side of the table of factorials
    wanted = [exact_log_p(*cells, alternative) for cells in tables]
    found = log_p(np.array(tables), alternative=alternative)
    np.testing.assert_allclose(found, wanted, rtol=1e-12, atol=1e-10)
    assert found.max() <= 0


def test_fisher_on_huge_tables():
    tables = [*random_tables(3, 60, 2e4, 1e7, 12), *random_tables(4, 5, 1e8, 1e9, 5)]
    tables += [(1, 0, 0, 10**9), (3, 7, 10**4, 10**9), (0, 40, 10**9, 10**9), (1, 1, 10**9, 10**9)]
    wanted = [decimal_log_p(*cells) for cells in tables]
    np.testing.assert_allclose(log_p(np.array(tables)), wanted, rtol=1e-11, atol=1e-9)


@pytest.mark.parametrize("alternative", ALTERNATIVES)
def test_fisher_against_scipy(alternative):
    tables = list(random_tables(5, 60, 10, 1e6, 4))
    wanted = [stats.fisher_exact(np.reshape(t, (2, 2)), alternative).pvalue for t in tables]
    found = log_p(np.array(tables), alternative=alternative)
    np.testing.assert_allclose(found, np.log(wanted), atol=1e-7)


@pytest.mark.parametrize("test", ["fisher", "chi2"])
def test_mirror_images_are_exactly_equal(test):
    tables = np.array(list(random_tables(6, 2000, 10, 1e8, 30)))
    for image in [(1, 0, 3, 2), (2, 3, 0, 1), (0, 2, 1, 3), (3, 2, 1, 0)]:
        assert (log_p(tables[:, image], test) == log_p(tables, test)).all()


@pytest.mark.parametrize("test", ["fisher", "chi2", "contribution"])
@pytest.mark.parametrize("alternative", ALTERNATIVES)
def test_an_empty_margin_has_p_1(test, alternative):
    tables = np.array([(0, 0, 3, 4), (3, 4, 0, 0), (0, 3, 0, 4), (3, 0, 4, 0), (0, 0, 0, 0)])
    assert log_p(tables, test, alternative).tolist() == [0] * 5
    assert log_p(tables[:0], test, alternative).shape == (0,)


def test_chi2_with_each_alternative():
    p = stats.chi2_contingency([[167, 70], [535, 592]], correction=False).pvalue
    found = [one(167, 70, 535, 592, test="chi2", alternative=each) for each in ALTERNATIVES]
    assert found == pytest.approx([math.log(p), math.log(p / 2), -p / 2], rel=1e-9, abs=0)


def test_chi2_where_p_underflows():
    series = -8000 / 2 - math.log(math.pi * 8000 / 2) / 2 + math.log(1 - 1 / 8000 + 3 / 8000**2)
    assert one(60000, 40000, 40000, 60000, test="chi2") == pytest.approx(series, abs=1e-8)


def test_contribution_takes_one_cell_for_the_statistic():
    mean = 237 * 702 / 1364
    wanted = stats.chi2.logsf((167 - mean) ** 2 / mean, 1)
    assert one(167, 70, 535, 592, test="contribution") == pytest.approx(wanted)
