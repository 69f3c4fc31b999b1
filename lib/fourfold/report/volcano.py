"""The volcano plot of `mine`: every pattern's odds ratio against its p-value."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fourfold import text
from fourfold.mining.ranking import Ranked
from fourfold.mining.table import is_significant
from fourfold.report import charts
from fourfold.report.charts import LESS, MORE, QUIET, Figure
from fourfold.stats.measures import Floats, columns, without_zeros

_GRID = (130, 70)  # the plot has one point for all the patterns in a square of this grid


def volcano(ranked: Ranked) -> Figure:
    """The patterns, thinned to what the eye can tell apart."""
    member = np.empty(len(ranked.log_p), np.int64)  # one pattern of each group
    member[ranked.group] = np.arange(len(ranked))
    x, y = _log_ratios(ranked, member), -ranked.log_p / math.log(10)
    weights, significant = np.bincount(ranked.group), is_significant(ranked.log_q, ranked.alpha)
    square = _squares(x, _GRID[0]) * _GRID[1] + _squares(y, _GRID[1])

    def thinned(name: str, chosen: NDArray[np.bool_], colour: str) -> dict[str, Any]:
        at = np.flatnonzero(chosen)
        patterns, shown = np.bincount(square[at], weights[at]), np.zeros(math.prod(_GRID), int)
        shown[square[at]] = at
        used = np.flatnonzero(patterns)
        hovers = [text.count(int(each), "pattern") for each in patterns[used]]
        spots = list(zip(np.exp(x[shown[used]]), y[shown[used]], hovers))
        return charts.points(name, spots, color=colour, size=5, opacity=0.55)

    traces = [
        thinned("not significant", ~significant, QUIET),
        thinned("significant: more common", significant & (x >= 0), MORE),
        thinned("significant: less common", significant & (x < 0), LESS),
    ]
    ends = np.exp([x.min(), x.max()]).tolist()
    return charts.figure(
        traces,
        420,
        xaxis=charts.log_axis("Odds ratio", [1, *ends]),
        yaxis=charts.axis("−log<sub>10</sub> p", rangemode="tozero"),
        shapes=[charts.guide((1, 1), (0, 1), yref="paper")],
        showlegend=True,
    )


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
