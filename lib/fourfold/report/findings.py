"""The findings in the summary and in the report of `mine`: their wording and their charts."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fourfold import text
from fourfold.config import Settings
from fourfold.findings.evidence import Evidence, OddsRatio
from fourfold.findings.picture import LEAST_ROWS
from fourfold.findings.stage import Detail, Findings
from fourfold.report import charts, wording
from fourfold.report.charts import INK, LESS, MORE, Figure, label
from fourfold.report.wording import Row

_IN_SUMMARY = 30  # findings
_FOREST_LINES = 24  # findings in one forest plot, which then fits a printed page
_LABEL = 60  # characters beside a line of the forest plot
_LEAST_WIDTH = 0.06  # of a cell in a data matrix, as a share of the rows, so that it can be seen


def summary_lines(findings: Findings, settings: Settings) -> list[str]:
    """The first findings under their responses, and the expectations that were not met."""
    if not settings.max_findings:
        return ["No findings were sought, as --max-findings is 0."]
    found = len(findings.table)
    within = f", within strata of {text.listing(settings.strata)}" if settings.strata else ""
    lines = [f"{text.count(found, 'finding')}{within}:" if found else f"No findings{within}."]
    shown = _by_response(findings.table[:_IN_SUMMARY].to_pylist())
    claims = [(_claim(row), row) for group in shown.values() for row in group]
    entries = iter(wording.entries(claims, settings.contrast, 4))
    for response, group in shown.items():
        lines.append(f"  {response}")
        lines += [line for _ in group for line in next(entries)]
    if found > _IN_SUMMARY:
        lines.append(f"  ... and {found - _IN_SUMMARY:,} more, in findings.parquet.")
    lines += findings.notes
    if missed := [row["claim"] for row in _missed(findings)]:
        lines.append(f"Expected, but not found: {text.listing(missed)}.")
    return lines


def context(findings: Findings) -> dict[str, Any]:
    """The values of templates/findings.html. Findings are numbered by response, then by rank."""
    rows = [
        row
        | {"evidence": each.evidence, "fading": _fading(each.evidence)}
        | {"matrix": _matrix(each, len(row["explanatory"])) if each.bands else None}
        for row, each in zip(findings.table[: len(findings.details)].to_pylist(), findings.details)
    ]
    in_order = [row for group in _by_response(rows).values() for row in group]
    shown = [{**row, "number": number} for number, row in enumerate(in_order, 1)]
    starts = range(0, len(shown), _FOREST_LINES)
    return {
        "found": len(findings.table),
        "findings": shown,
        "by_response": _by_response(shown),
        "forests": [_forest(shown[start : start + _FOREST_LINES]) for start in starts],
        "finding_notes": findings.notes,
        "missed": _missed(findings),
        "least_rows": LEAST_ROWS,
    }


def volcano_points(findings: Sequence[Row]) -> dict[str, Any]:
    """The trace that marks the findings of `context` on the volcano plot."""
    shown = [row for row in findings if 0 < row["evidence"].reported.finite < math.inf]
    spots = [(row["evidence"].reported.finite, -row["log10_p"], _hover(row)) for row in shown]
    ring = {"color": "white", "width": 1}
    trace = charts.points("findings", spots, color=INK, size=10, symbol="diamond", line=ring)
    return trace | {"customdata": [row["number"] for row in shown]}


def _by_response(findings: Sequence[Row]) -> dict[str, list[Row]]:
    return wording.grouped((row, wording.side(row["response"])) for row in findings)


def _claim(row: Row) -> str:
    mark = f" [{row['expectation']}]" if "expectation" in row else ""
    return f"{wording.direction(row)} often with {wording.by_core(row)}{mark}"


def _missed(findings: Findings) -> list[Row]:
    """The lines of --expected that no finding bears out or contradicts."""
    rows = [] if findings.expectations is None else findings.expectations.to_pylist()
    claim = "{response} {direction} often with {side}"
    return [
        row | {"claim": claim.format(side=wording.side(row["variables"]), **row)}
        for row in rows
        if row["outcome"] == "not found"
    ]


def _fading(seen: Evidence) -> dict[str, OddsRatio]:
    """The ways of looking under which an effect mostly goes away, with the odds ratio of each."""
    fading = {"against all other rows": seen.rest} if seen.fades_under_rest else {}
    if seen.known and seen.fades_with_known:
        fading["among rows that were tested alike"] = seen.known
    return fading


def _forest(findings: Sequence[Row]) -> Figure:
    """Odds ratios with their intervals, a line for each finding, under their responses."""
    ticks: list[str] = []
    lines: list[tuple[int, Row]] = []
    for response, group in _by_response(findings).items():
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
        own = [(y, row) for y, row in lines if _colour(row) == colour]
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


def _colour(row: Row) -> str:
    return MORE if wording.direction(row) == "more" else LESS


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


def _matrix(detail: Detail, size: int) -> Figure:
    """A heat map of the rows, with lines for the response, its `size` variables, and others."""
    bands, names = detail.bands, detail.variables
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
