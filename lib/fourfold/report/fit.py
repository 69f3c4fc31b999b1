"""What the report of `fit` shows: how good the model is, and what moves it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pyarrow.compute as pc

from fourfold import text
from fourfold.report import charts, wording
from fourfold.report.charts import PALETTE, Figure, label
from fourfold.report.record_summary import term_name
from fourfold.report.wording import Row

if TYPE_CHECKING:
    from fourfold.records.fitting import Fitted

WEIGHTS = 500  # the most that are shown


def context(fitted: "Fitted") -> dict[str, Any]:
    kept, weights = fitted.settings.model_kind, fitted.weights
    if len(fitted.categories) == 2:  # what raises the odds of one lowers those of the other
        weights = weights.filter(pc.field("factor") > 1)
    return {
        "fitted": fitted,
        "settings": fitted.settings,
        "validation": {row["model"]: row for row in fitted.validation.to_pylist()},
        "roc": _roc(fitted.roc.to_pylist(), kept),
        "calibration": _calibration(fitted.calibration.to_pylist(), kept),
        "weights": weights.slice(0, WEIGHTS).to_pylist(),
        "all_weights": len(weights),
        "kinds": {field.name: field.rule.kind for field in fitted.model.fields},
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
