"""The charts of a mining run: the forest plot, a finding's matrix, and the volcano plot."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fourfold import text
from fourfold.findings.evidence import OddsRatio
from fourfold.findings.picture import Band
from fourfold.mining.ranking import Ranked
from fourfold.mining.table import is_significant
from fourfold.report import charts, wording
from fourfold.report.charts import INK, LESS, MORE, QUIET, Figure, label
from fourfold.report.wording import Row
from fourfold.stats.measures import Floats, columns, without_zeros

_LABEL = 60  # characters beside a line of the forest plot
_GRID = (130, 70)  # the volcano plot has one point for all the patterns in a square of this grid
_LEAST_WIDTH = 0.06  # of a cell in a picture, as a share of the rows, so that it can be seen


def forest(findings: Sequence[Row]) -> Figure:
    """Odds ratios with their intervals, a line for each finding, under their responses."""
    ticks: list[str] = []
    lines: list[tuple[int, Row]] = []
    for response, group in wording.by_response(findings).items():
        ticks.append(f"<b>{label(response, most=_LABEL)}</b>")
        for row in group:
            lines.append((len(ticks), row))
            ticks.append(f"{_short_side(row['core'])}  <b>{row['number']}</b>")
    ends = [end for _, row in lines for end in row["evidence"].reported]
    x_axis = charts.log_axis("Odds ratio, with its 95% interval", [1, *ends])
    low, high = (10**end for end in x_axis["range"])

    def clipped(ratio: OddsRatio) -> list[float]:
        return np.clip(np.nan_to_num([ratio.finite, *ratio[1:]], nan=1), low, high).tolist()

    traces = []
    for direction, colour in (("more", MORE), ("less", LESS)):
        own = [
            (y, row) for y, row in lines if (wording.direction(row) == "more") == (colour == MORE)
        ]
        spans = [clipped(row["evidence"].reported) for _, row in own]
        spots = [(span[0], y, _hover(row)) for span, (y, row) in zip(spans, own)]
        symbols = [_symbol(row["evidence"].reported) for _, row in own]
        whiskers = {
            "array": [right - x for x, _, right in spans],
            "arrayminus": [x - left for x, left, _ in spans],
        } | {"symmetric": False, "width": 0, "color": colour}
        trace = charts.points(f"{direction} common", spots, color=colour, size=10, symbol=symbols)
        traces.append(trace | {"error_x": whiskers, "customdata": [r["number"] for _, r in own]})
    faded = [
        (clipped(ratio)[0], y, label(f"Odds ratio {text.number(ratio.estimate)} {how}"))
        for y, row in lines
        for how, ratio in row["fading"].items()
    ]
    name = "seen another way, where it mostly goes away"
    traces.append(charts.points(name, faded, color=INK, size=9, symbol="circle-open"))
    y_axis = charts.axis(tickvals=[*range(len(ticks))], ticktext=ticks, showgrid=False)
    return charts.figure(
        traces,
        100 + 25 * len(ticks),
        xaxis=x_axis,
        yaxis=y_axis | {"range": [len(ticks) - 0.4, -0.6], "fixedrange": True},
        shapes=[charts.guide((1, 1), (0, 1), yref="paper"), *(_rule(y) for y, _ in lines)],
        showlegend=True,
    )


def _short_side(names: Sequence[str]) -> str:
    """A side that fits beside the plot. Each name gives way, so that none goes missing."""
    if len(wording.side(names)) > _LABEL:
        names = [text.shorten(name, max(12, _LABEL // len(names) - 3)) for name in names]
    return label(wording.side(names), most=_LABEL)


def _rule(y: int) -> dict[str, Any]:
    return charts.guide((0, 1), (y, y), xref="paper", line={"color": charts.GRID, "width": 1})


def _symbol(ratio: OddsRatio) -> str:
    return {0: "triangle-left", math.inf: "triangle-right"}.get(ratio.estimate, "square")


def _hover(row: Row) -> str:
    on, off = text.rates(row["confidence"], row["baseline"])
    figures = f"odds ratio {text.number(row['odds_ratio'])}, q {text.probability(row['log10_q'])}"
    return label(
        wording.side(row["response"]), wording.by_core(row), f"{on} against {off}", figures
    )


def matrix(bands: Sequence[Band], names: Sequence[str], size: int) -> Figure:
    """A finding's picture, with a line for each variable: its response, its `size` own, others."""
    cells = {cell: sum(band.rows for band in bands if band.cell == cell) for cell in "abcd"}
    widths = {cell: max(rows / sum(cells.values()), _LEAST_WIDTH) for cell, rows in cells.items()}
    borders = [0, *itertools.accumulate(widths.values())]
    edges = itertools.accumulate(
        widths[x.cell] * (x.rows or 1) / (cells[x.cell] or 1) for x in bands
    )
    x = [0, *(round(edge, 4) for edge in edges)]

    def strip(first: int, last: int, colour: str) -> dict[str, Any]:
        return {
            "type": "heatmap",
            "x": x,
            "y": [at - 0.5 for at in range(first, last + 1)],
            "z": [[band.shares and band.shares[i] for band in bands] for i in range(first, last)],
            "text": [[f"{band.rows:,}" for band in bands]] * (last - first),
            "hovertemplate": "1 in about %{z:.0%} of these %{text} rows<extra></extra>",
            "colorscale": [[0, "#f1f3f5"], [1, colour]],
        } | {"zmin": 0, "zmax": 1, "showscale": False, "ygap": 2, "hoverongaps": False}

    parts = [(0, 1, MORE), (1, 1 + size, LESS), (1 + size, len(names), "#6b7580")]
    ticks = [label(name, most=30) for name in names]
    ticks[: 1 + size] = [f"<b>{tick}</b>" for tick in ticks[: 1 + size]]
    still: dict[str, Any] = {"showgrid": False, "fixedrange": True, "tickangle": 0, "ticks": ""}
    x_axis = charts.axis(side="top", range=[0, borders[-1]], **still) | {
        "tickvals": [(left + right) / 2 for left, right in itertools.pairwise(borders)],
        "ticktext": [f"<b>{cell}</b>" for cell in cells],
    }
    y_axis = charts.axis(tickvals=[*range(len(names))], ticktext=ticks, **still)
    wall = {"yref": "paper", "layer": "above", "line": {"color": INK, "width": 1.5}}
    return charts.figure(
        [strip(*part) for part in parts if part[0] < part[1]],
        36 + 20 * len(names),
        xaxis=x_axis,
        yaxis=y_axis | {"range": [len(names) - 0.5, -0.5], "tickfont": {"size": 12}},
        shapes=[charts.guide((at, at), (0, 1), **wall) for at in borders[1:-1]],
        margin={"l": 10, "r": 2, "t": 28, "b": 8},
    )


def volcano(ranked: Ranked, findings: Sequence[Row]) -> Figure:
    """Every pattern's odds ratio against its p-value, thinned to what the eye can tell apart."""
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

    marked = [
        (ratio, -row["log10_p"], _hover(row))
        for row in findings
        if 0 < (ratio := row["evidence"].reported.finite) < math.inf
    ]
    ring = {"color": "white", "width": 1}
    traces = [
        thinned("not significant", ~significant, QUIET),
        thinned("significant: more common", significant & (x >= 0), MORE),
        thinned("significant: less common", significant & (x < 0), LESS),
        charts.points("findings", marked, color=INK, size=10, symbol="diamond", line=ring)
        | {
            "customdata": [row["number"] for row in findings]
            if len(marked) == len(findings)
            else []
        },
    ]
    ends = [*np.exp([x.min(), x.max()]), *(ratio for ratio, _, _ in marked)]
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
