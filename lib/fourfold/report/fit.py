"""The summary and the report of `fit`: how well the model predicts, and its strongest terms."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fourfold import text
from fourfold.charts import PALETTE, Axis, Chart, Point, Series
from fourfold.records.terms import term_name
from fourfold.report import wording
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

WEIGHTS, CURVES = 500, 12  # the most that the report shows

_USUAL, _DRAWN = 0.05, 0.01  # the share of the records beyond the points that are listed, and drawn


def summary(result: Computed) -> str:
    """The cross-validated figures of both models, and the strongest terms of the kept one."""
    facts, weights, kinds = result.facts, _listed(result), result.details["kinds"]
    sizes = facts["categories"]
    head = ["model", "AUC", "accuracy", "Brier", "log loss", "stated", "calibration error"]
    names = ["auc", "accuracy", "brier", "log_loss", "mean_probability", "calibration_error"]
    rows = [[kind, *(f"{row[n]:.3f}" for n in names)] for kind, row in facts["validation"].items()]
    commonest = by_size(sizes)[0]
    lines = [
        *opening(result),
        "",
        f"On held-out records ({facts['folds']} folds; stated is the mean stated probability):",
        *text.table([head, *rows], "<>>>>>>"),
        f"Always saying {commonest} has accuracy {sizes[commonest] / sum(sizes.values()):.3f}.",
        *_warnings(facts),
        "",
        f"The {facts['model_kind']} model is kept, with {text.count(facts['terms'], 'term')}.",
    ]
    if facts["findings"]:
        lines.append(f"Findings among them: {'; '.join(facts['findings'])}.")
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
    weights = _listed(result)
    if len(result.facts["categories"]) == 2:  # what raises the odds of one lowers the other's
        weights = weights.filter(pc.field("factor") > 1)
    return {
        "weights": weights.slice(0, WEIGHTS).to_pylist(),
        "all_weights": len(weights),
        "warnings": _warnings(result.facts),
        "kinds": result.details["kinds"],
        "term_name": term_name,
    }


def charts(result: Computed) -> dict[str, Chart]:
    """The charts of the report and of `plot`, by name."""
    quality = {
        name: draw(result.tables[name].to_arrow().to_pylist(), result.settings.model_kind)
        for name, draw in {"roc": _roc, "calibration": _calibration}.items()
    }
    sizes, weights = result.facts["categories"], result.tables["weights"].to_arrow()
    shown = list(sizes)[1:] if len(sizes) == 2 else by_size(sizes)[:SUMMARY_CATEGORIES]
    strongest = _listed(result).filter(pc.field("value").is_valid())["field"].unique()[:CURVES]
    drawn, _ = _points(weights.filter(pc.field("field").isin(strongest)), _DRAWN)
    points = wording.grouped((row, (row["field"], row["category"])) for row in drawn.to_pylist())
    return quality | {
        f"curve-{i}": _curve(field, {k: points.get((field, k), []) for k in shown})
        for i, field in enumerate(strongest.to_pylist(), 1)
    }


def _warnings(facts: Mapping[str, Any]) -> list[str]:
    """A sentence for each model that is worse than one that ignores the fields."""
    shares = np.array([*facts["categories"].values()]) / sum(facts["categories"].values())
    brier = (1 - shares @ shares) / (2 if len(shares) == 2 else 1)
    sentences = []
    for kind, own in facts["validation"].items():
        faults = ["it is right less often"] if own["accuracy"] < shares.max() - 1e-9 else []
        if own["brier"] > brier + 5e-4:
            faults.append(f"its Brier score is above {brier:.3f}")
        if faults:
            sentences.append(
                f"The {kind} model is worse than always guessing: {' and '.join(faults)}."
            )
    return sentences


def _points(weights: pa.Table, beyond: float) -> tuple[pa.Table, NDArray[np.int64]]:
    """Each curve's points in order, but for a share of the records at each end, and its number."""
    keys = ["field", "category"]
    points = weights.filter(pc.field("value").is_valid())
    points = points.sort_by([(key, "ascending") for key in (*keys, "value")])
    is_first = np.zeros(len(points), np.bool_)
    for key in keys:
        codes = points[key].combine_chunks().dictionary_encode().indices.to_numpy()
        is_first |= np.diff(codes, prepend=-1) != 0
    curve, records = np.cumsum(is_first) - 1, points["records"].to_numpy()
    before = np.cumsum(records) - records
    before -= before[is_first][curve]
    total = np.bincount(curve, records)[curve]
    usual = (before + records >= beyond * total) & (before < (1 - beyond) * total)
    return points.filter(usual), curve[usual]


def _listed(result: Computed) -> pa.Table:
    """The weights, strongest first. A curve has only its highest factor among the usual values."""
    weights = result.tables["weights"].to_arrow()
    points, curve = _points(weights, _USUAL)
    order = np.lexsort((-points["factor"].to_numpy(), curve))
    peaks = points.take(order[np.diff(curve, prepend=-1) != 0])
    listed = pa.concat_tables([weights.filter(pc.field("value").is_null()), peaks])
    return listed.take(np.argsort(-np.abs(np.log(listed["factor"].to_numpy())), kind="stable"))


def _curve(field: str, points: Mapping[str, Sequence[Row]]) -> Chart:
    """What a number multiplies the odds of each category by."""
    series = [
        Series(category, [Point(row["value"], row["factor"]) for row in rows], colour, "line")
        for (category, rows), colour in zip(points.items(), PALETTE)
    ]
    y = Axis("Factor on the odds", "log", guides=[(1, "")])
    return Chart(f"The odds along {field}", Axis(field), y, series)


def _roc(rows: Sequence[Row], kept: str) -> Chart:
    """Both models' curves for two categories; for more, the kept model's for each category."""
    if len({row["category"] for row in rows}) > 1:
        curves = wording.grouped((row, row["category"]) for row in rows if row["model"] == kept)
    else:
        curves = _by_model(rows, kept)

    def point(row: Row) -> Point:
        return Point(row["false_positive_rate"], row["true_positive_rate"])

    series = [
        Series(name, [*map(point, own)], colour, "line")
        for (name, own), colour in zip(curves.items(), PALETTE)
    ]
    return _square("ROC curve", "False positive rate", "True positive rate", series)


def _calibration(bins: Sequence[Row], kept: str) -> Chart:
    """Stated probability against accuracy, with a point's area following its records."""
    most = max((row["records"] for row in bins), default=1)

    def point(row: Row) -> Point:
        stated, observed = text.percent(row["stated"]), text.percent(row["observed"])
        note = f"{text.count(row['records'], 'record')}: said {stated}, right in {observed}"
        size = 4 + 12 * (row["records"] / most) ** 0.5
        return Point(row["stated"], row["observed"], size=size, note=note)

    filled = _by_model([row for row in bins if row["records"]], kept)
    series = [
        Series(name, [*map(point, rows)], colour, "linked")
        for (name, rows), colour in zip(filled.items(), PALETTE)
    ]
    titles = "Stated probability of the prediction", "How often it was right"
    return _square("Calibration", *titles, series)


def _by_model(rows: Sequence[Row], kept: str) -> dict[str, list[Row]]:
    """Rows under their model, the kept one first, so that it has one colour in every chart."""
    ordered = sorted(rows, key=lambda row: row["model"] != kept)
    return wording.grouped((row, row["model"]) for row in ordered)


def _square(title: str, x_title: str, y_title: str, series: Sequence[Series]) -> Chart:
    x, y = (Axis(each, "percent", (0, 1)) for each in (x_title, y_title))
    return Chart(title, x, y, series, diagonal=True)
