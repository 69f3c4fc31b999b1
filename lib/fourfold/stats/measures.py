"""Measures of association for tables with the cells a, b, c, d.

             E on   E off
    R on      a      b
    R off     c      d

0/0 is NaN, which stands for null, and x/0 is infinity.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fourfold.data.types import Floats

MEASURES = {
    "phi": "the correlation of the two sides, from -1 to 1",
    "chi2": "Pearson's chi-squared, n × phi², without Yates's correction",
    "chi2_p": "the p-value of chi2, with one degree of freedom",
    "yule_q": "(ad - bc) / (ad + bc), from -1 to 1",
    "odds_ratio": "ad / bc",
    "odds_ratio_low": "the low end of Woolf's 95% interval, adding 0.5 to each cell if one is 0",
    "odds_ratio_high": "the high end of that interval",
    "likelihood_ratio": "how many times likelier the explanatory side is with the response",
    "confidence": "a / (a + c): how often the response is on with the explanatory side",
    "baseline": "b / (b + d): how often the response is on without it",
    "support": "a as a share of all rows",
    "lift": "confidence over the response's rate in the table",
    "consistency": "(a + d) / n: how often the two sides agree",
}

Z_95 = 1.959963984540054  # the standard normal distribution's 97.5% quantile


@np.errstate(divide="ignore", invalid="ignore")
def measures(cells: NDArray[np.int64], rows: ArrayLike) -> dict[str, Floats]:
    """Every measure of MEASURES for each row of `cells`, from data with `rows` rows in all."""
    from scipy.special import erfc

    a, b, c, d = columns(cells)
    n, ad, bc = a + b + c + d, a * d, b * c
    correlation, confidence = phi(a, b, c, d), a / (a + c)
    chi2 = n * correlation**2
    low, high = _woolf_interval(a, b, c, d)
    return {
        "phi": correlation,
        "chi2": chi2,
        "chi2_p": np.fmin(erfc(np.sqrt(chi2 / 2)), 1.0),  # fmin: an empty margin has p = 1
        "yule_q": (ad - bc) / (ad + bc),
        "odds_ratio": ad / bc,
        "odds_ratio_low": low,
        "odds_ratio_high": high,
        "likelihood_ratio": likelihood_ratio(a, b, c, d),
        "confidence": confidence,
        "baseline": b / (b + d),
        "support": a / np.asarray(rows),
        "lift": a * n / ((a + c) * (a + b)),
        "consistency": (a + d) / n,
    }


def columns(cells: NDArray[np.int64]) -> Floats:
    """a, b, c and d as four contiguous rows of floats, as products of margins overflow int64."""
    return np.asarray(cells).reshape(-1, 4).T.astype(np.float64, order="C")


@np.errstate(invalid="ignore")
def phi(a: Floats, b: Floats, c: Floats, d: Floats) -> Floats:
    """The correlation of the two sides."""
    return (a * d - b * c) / np.sqrt(((a + b) * (c + d)) * ((a + c) * (b + d)))


@np.errstate(divide="ignore", invalid="ignore")
def likelihood_ratio(a: Floats, b: Floats, c: Floats, d: Floats) -> Floats:
    """P(explanatory side on | response on) / P(explanatory side on | response off)."""
    return a * (c + d) / (c * (a + b))


@np.errstate(invalid="ignore")
def expected(a: Floats, b: Floats, c: Floats, d: Floats) -> Floats:
    """The mean of a where the two sides are independent."""
    return (a + b) * (a + c) / (a + b + c + d)


@np.errstate(invalid="ignore")
def contribution(a: Floats, b: Floats, c: Floats, d: Floats) -> Floats:
    """Cell a's part of chi-squared, (O − E)² / E."""
    mean = expected(a, b, c, d)
    return (a - mean) ** 2 / mean


def without_zeros(a: Floats, b: Floats, c: Floats, d: Floats) -> tuple[Floats, ...]:
    """The cells, with 0.5 added to all four of a table in which one is 0 (Haldane)."""
    half = 0.5 * (a * b * c * d == 0)
    return a + half, b + half, c + half, d + half


def _woolf_interval(*cells: Floats) -> tuple[Floats, Floats]:
    """Woolf's 95% interval for the odds ratio."""
    a, b, c, d = without_zeros(*cells)
    ad, bc = a * d, b * c
    ratio, factor = ad / bc, np.exp(Z_95 * np.sqrt((a + d) / ad + (b + c) / bc))
    return ratio / factor, ratio * factor
