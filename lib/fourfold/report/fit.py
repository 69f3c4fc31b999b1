"""The summary and the report of `fit`: how well the model predicts, and its strongest terms."""

from collections.abc import Sequence
from typing import Any

import pyarrow.compute as pc

from fourfold import text
from fourfold.records.terms import term_name
from fourfold.report import charts, wording
from fourfold.report.charts import PALETTE, Figure, label
from fourfold.report.records import (
    SUMMARY_CATEGORIES,
    SUMMARY_TERMS,
    by_size,
    opening,
    prior_line,
    short_name,
)
from fourfold.report.wording import Row
from fourfold.results.computed import Computed

WEIGHTS = 500  # the most that the report shows


def summary(result: Computed) -> str:
    """The cross-validated figures of both models, and the strongest terms of the kept one."""
    facts, weights, kinds = (
        result.facts,
        result.tables["weights"].to_arrow(),
        result.details["kinds"],
    )
    sizes = facts["categories"]
    head = ["model", "AUC", "accuracy", "Brier", "stated", "calibration error"]
    names = ["auc", "accuracy", "brier", "mean_probability", "calibration_error"]
    rows = [[kind, *(f"{row[n]:.3f}" for n in names)] for kind, row in facts["validation"].items()]
    commonest = by_size(sizes)[0]
    lines = [
        *opening(result),
        "",
        f"On held-out records ({facts['folds']} folds; stated is the mean stated probability):",
        *text.table([head, *rows], "<>>>>>"),
        f"Always saying {commonest} has accuracy {sizes[commonest] / sum(sizes.values()):.3f}.",
        "",
        f"The {facts['model_kind']} model is kept, with {text.count(facts['terms'], 'term')}.",
    ]
    if facts["prior"]:
        lines.append(f"{prior_line(facts['prior'])} The figures above use the sample's shares.")
    for category in by_size(sizes)[:SUMMARY_CATEGORIES]:
        raising = weights.filter((pc.field("category") == category) & (pc.field("factor") > 1))
        shown = raising.slice(0, SUMMARY_TERMS).to_pylist()
        if shown:
            factors = (f"{short_name(row, kinds)} ×{text.number(row['factor'])}" for row in shown)
            lines.append(f"  for {category}: {', '.join(factors)}")
    return text.lines(lines)


def context(result: Computed) -> dict[str, Any]:
    """The values of templates/fit.html."""
    kept, weights = result.settings.model_kind, result.tables["weights"].to_arrow()
    if len(result.facts["categories"]) == 2:  # what raises the odds of one lowers the other's
        weights = weights.filter(pc.field("factor") > 1)
    return {
        "roc": _roc(result.tables["roc"].to_arrow().to_pylist(), kept),
        "calibration": _calibration(result.tables["calibration"].to_arrow().to_pylist(), kept),
        "weights": weights.slice(0, WEIGHTS).to_pylist(),
        "all_weights": len(weights),
        "kinds": result.details["kinds"],
        "term_name": term_name,
    }


def _roc(points: Sequence[Row], kept: str) -> Figure:
    """Both models' curves for two categories; for more, the kept model's for each category."""
    if len({row["category"] for row in points}) > 1:
        curves = wording.grouped((row, row["category"]) for row in points if row["model"] == kept)
    else:
        curves = _by_model(points, kept)

    def spot(row: Row) -> tuple[float, float, str]:
        x, y = row["false_positive_rate"], row["true_positive_rate"]
        return x, y, label(f"finds {y:.0%} of {row['category']}", f"and {x:.0%} of the others")

    traces = [
        charts.points(label(name, most=24), [*map(spot, rows)], color=colour) | {"mode": "lines"}
        for (name, rows), colour in zip(curves.items(), PALETTE)
    ]
    return _square(traces, "False positive rate", "True positive rate")


def _calibration(bins: Sequence[Row], kept: str) -> Figure:
    """Stated probability against accuracy, with a point's area following its records."""
    most = max((row["records"] for row in bins), default=1)

    def spot(row: Row) -> tuple[float, float, str]:
        stated, observed = text.percent(row["stated"]), text.percent(row["observed"])
        records = text.count(row["records"], "record")
        return row["stated"], row["observed"], label(records, f"said {stated}, right in {observed}")

    def sizes(rows: Sequence[Row]) -> list[float]:
        return [round(5 + 15 * (row["records"] / most) ** 0.5, 1) for row in rows]

    filled = _by_model([row for row in bins if row["records"]], kept)
    traces = [
        charts.points(name, [*map(spot, rows)], color=colour, size=sizes(rows))
        | {"mode": "lines+markers", "line": {"width": 1}}
        for (name, rows), colour in zip(filled.items(), PALETTE)
    ]
    return _square(traces, "Stated probability of the prediction", "How often it was right")


def _by_model(rows: Sequence[Row], kept: str) -> dict[str, list[Row]]:
    """Rows under their model, the kept one first, so that it has one colour in every chart."""
    ordered = sorted(rows, key=lambda row: row["model"] != kept)
    return wording.grouped((row, row["model"]) for row in ordered)


def _square(traces: Sequence[dict[str, Any]], x_title: str, y_title: str) -> Figure:
    shares = {"range": [-0.03, 1.04], "tickformat": ".0%"}
    return charts.figure(
        traces,
        420,
        xaxis=charts.axis(x_title, **shares),
        yaxis=charts.axis(y_title, **shares),
        shapes=[charts.guide((0, 1), (0, 1))],
        showlegend=True,
    )
