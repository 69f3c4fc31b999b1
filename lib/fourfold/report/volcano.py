"""The volcano plot of `mine`: every pattern's odds ratio against its p-value."""

import math

import numpy as np
from numpy.typing import NDArray

from fourfold.charts import LESS, MORE, QUIET, Axis, Chart, Point, Series
from fourfold.data.types import Floats
from fourfold.mining.ranking import Ranked
from fourfold.mining.table import is_significant
from fourfold.stats.measures import columns, without_zeros

_GRID = (130, 70)  # the plot has one point for all the patterns in a square of this grid


def volcano(ranked: Ranked) -> Chart:
    """The patterns, thinned to what the eye can tell apart."""
    member = np.empty(len(ranked.log_p), np.int64)  # one pattern of each group
    member[ranked.group] = np.arange(len(ranked))
    x, y = _log_ratios(ranked, member), -ranked.log_p / math.log(10)
    significant = is_significant(ranked.log_q, ranked.alpha)
    square = _squares(x, _GRID[0]) * _GRID[1] + _squares(y, _GRID[1])

    def thinned(name: str, chosen: NDArray[np.bool_], colour: str) -> Series:
        shown = np.full(math.prod(_GRID), -1)
        shown[square[chosen]] = np.flatnonzero(chosen)
        at = shown[shown >= 0]
        spots = zip(np.exp(x[at]).tolist(), y[at].tolist())
        return Series(name, [Point(*spot) for spot in spots], colour, "cloud")

    series = [
        thinned("not significant", ~significant, QUIET),
        thinned("significant, more often", significant & (x >= 0), MORE),
        thinned("significant, less often", significant & (x < 0), LESS),
    ]
    axes = Axis("Odds ratio", "log", guides=[(1, "")]), Axis("−log10 p", guides=[(0, "")])
    return Chart("The patterns' odds ratios and p-values", *axes, series, wide=True)


@np.errstate(divide="ignore", invalid="ignore")
def _log_ratios(ranked: Ranked, patterns: NDArray[np.int64]) -> Floats:
    """ln of the reported odds ratio, or, where that is not finite, of the one with 0.5 added."""
    a, b, c, d = without_zeros(*columns(ranked.counted.cells.take(patterns, axis=0)))
    crude = np.log(a * d / (b * c))
    if ranked.counted.odds_ratio is None:
        return crude
    estimate, low, high = np.log(ranked.counted.odds_ratio[patterns]).T
    adjusted = np.where(np.isfinite(estimate), estimate, (low + high) / 2)
    return np.where(np.isfinite(adjusted), adjusted, np.where(np.isnan(estimate), 0, crude))


def _squares(values: Floats, number: int) -> NDArray[np.int64]:
    span = np.ptp(values) or 1.0
    return np.rint((values - values.min()) * ((number - 1) / span)).astype(np.int64)
