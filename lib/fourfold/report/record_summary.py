"""The text summaries of fields, fit and score."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from fourfold import text
from fourfold.data.dataset import LeftOut
from fourfold.report.wording import Row, left_out_lines

_FIELDS, _CATEGORIES, _TERMS, _NAME = 15, 6, 5, 40  # the most that are shown


def term_name(field: str, kind: str, spelling: str) -> str:
    """A term beside those of other fields: `sex=male`, `age>54`, `notes:wax`, or an item."""
    if kind in ("number", "items") or spelling == f"{field} is blank":
        return spelling
    return f"{field}{':' if kind == 'text' else '='}{spelling}"


def passes(field: Row, alpha: float) -> bool:
    return field["log10_p"] <= math.log10(alpha) + 1e-12


def keywords(terms: pa.Table, category: str, verdict: str, most: int) -> list[dict[str, Any]]:
    """The rows of a category's typical or atypical terms with the smallest p."""
    return _with_verdict(terms, category, verdict).sort_by("log10_p").slice(0, most).to_pylist()


def opening(facts: Row, notes: Iterable[str], left_out: Iterable[LeftOut]) -> list[str]:
    """What was read, and the response's categories."""
    sizes = [f"{name} ({facts['categories'][name]:,})" for name in _by_size(facts["categories"])]
    return [
        f"Read {text.count(facts['rows'], 'row')}.",
        *notes,
        *left_out_lines(left_out),
        f"Categories of {facts['response']}: {text.listing(sizes)}.",
    ]


def of_fields(
    opened: list[str], fields: pa.Table, terms: pa.Table, sizes: Mapping[str, int], alpha: float
) -> str:
    rows = fields.to_pylist()
    kinds = {row["field"]: row["kind"] for row in rows}
    passed = terms.filter(terms["verdict"].is_valid())
    with_terms = set(passed["category"].unique().to_pylist())
    categories = [name for name in _by_size(sizes) if name in with_terms]
    lines = [*opened, "", *_field_lines(rows, alpha), ""]
    if not categories:
        return text.lines([*lines, f"No term is typical or atypical at q <= {alpha:g}."])
    lines.append(f"Terms at q <= {alpha:g}, with how often the category comes with and without:")
    is_mirrored = len(sizes) == len(categories) == 2  # then one's atypical are the other's typical
    for category in categories[:_CATEGORIES]:
        lines += ["", f"{category} ({text.count(sizes[category], 'record')})"]
        verdicts = ["typical"] if is_mirrored else ["typical", "atypical"]
        lines += _term_lines(passed, category, verdicts, kinds)
        if is_mirrored and (shown := keywords(passed, category, "atypical", _TERMS)):
            names = (_name(row, kinds) for row in shown)
            lines.append(f"  atypical: {', '.join(names)}")
    if hidden := categories[_CATEGORIES:]:
        lines += ["", f"terms.parquet also has terms for {text.listing(hidden)}."]
    return text.lines(lines)


def of_fit(
    opened: list[str], facts: Row, validation: pa.Table, weights: pa.Table, kinds: Mapping[str, str]
) -> str:
    sizes = facts["categories"]
    head = ["model", "AUC", "accuracy", "Brier", "stated", "calibration error"]
    names = ["auc", "accuracy", "brier", "mean_probability", "calibration_error"]
    rows = [[row["model"], *(f"{row[n]:.3f}" for n in names)] for row in validation.to_pylist()]
    commonest = _by_size(sizes)[0]
    lines = [
        *opened,
        "",
        f"On held-out records ({facts['folds']} folds; stated is the mean stated probability):",
        *text.table([head, *rows], "<>>>>>"),
        f"Always saying {commonest} has accuracy {sizes[commonest] / sum(sizes.values()):.3f}.",
        "",
        f"The {facts['model_kind']} model is kept, with {text.count(facts['terms'], 'term')}.",
    ]
    if facts["prior"]:
        lines.append(f"{_prior_line(facts['prior'])} The figures above use the sample's shares.")
    for category in _by_size(sizes)[:_CATEGORIES]:
        raising = weights.filter((pc.field("category") == category) & (pc.field("factor") > 1))
        shown = raising.slice(0, _TERMS).to_pylist()
        if shown:
            factors = (f"{_name(row, kinds)} ×{text.number(row['factor'])}" for row in shown)
            lines.append(f"  for {category}: {', '.join(factors)}")
    return text.lines(lines)


def of_scores(facts: Row, notes: Iterable[str], first: Sequence[Row], key: str) -> str:
    sizes, rows = facts["predictions"], facts["rows"]
    shown = _by_size(sizes)[:_FIELDS]
    lines = [
        *notes,
        f"Scored {text.count(rows, 'record')} with the {facts['model_kind']} model of "
        f"{facts['response']}; the mean probability is {facts['mean_probability']:.3f}.",
        *([_prior_line(facts["prior"])] if facts["prior"] else []),
        *text.table([[n, f"{sizes[n]:,}", text.percent(sizes[n] / rows)] for n in shown], "<>>"),
        *([f"  and {len(sizes) - len(shown):,} more"] if len(sizes) > len(shown) else []),
    ]
    if facts["unseen"]:
        unseen = [f"{name} ({text.count(n, 'record')})" for name, n in facts["unseen"].items()]
        lines.append(f"Values that the model has not seen add no evidence: {text.listing(unseen)}.")
    lines += ["", "The first records:"]
    for row in first:
        lines.append(f"  {key} {row[key]}: {row['prediction']}, {row['probability']:.3f}")
        lines += [f"    {reason}" for reason in row["reasons"][:3]]
    return text.lines(lines)


def _by_size(sizes: Mapping[str, int]) -> list[str]:
    return sorted(sizes, key=lambda name: -sizes[name])


def _prior_line(prior: Mapping[str, float]) -> str:
    return f"Prior: {text.listing([f'{name} {text.percent(p)}' for name, p in prior.items()])}."


def _name(term: Row, kinds: Mapping[str, str]) -> str:
    return text.shorten(term_name(term["field"], kinds[term["field"]], term["spelling"]), _NAME)


def _with_verdict(terms: pa.Table, category: str, verdict: str) -> pa.Table:
    return terms.filter((pc.field("category") == category) & (pc.field("verdict") == verdict))


def _field_p(field: Row) -> str:
    """Beyond the reach of the shuffles, p is an extrapolation whose digits mean little."""
    least = -math.log10(1 + field["shuffles"]) if field["shuffles"] else -math.inf
    is_beyond = field["log10_p"] < least - 1e-9
    return "<" * is_beyond + text.probability(max(least, field["log10_p"]))


def _field_lines(rows: list[Row], alpha: float) -> list[str]:
    tested = [row for row in rows if row["df"]]
    significant = sum(passes(row, alpha) for row in tested)
    lines = []
    if tested:
        cells = [
            [
                text.shorten(row["field"], _NAME),
                row["kind"],
                f"{row['records']:,}",
                text.number(row["chi2"]),
                f"{row['df']:,}",
                _field_p(row),
                f"{row['cramers_v']:.2f}",
                "" if passes(row, alpha) else "not significant",
            ]
            for row in tested[:_FIELDS]
        ]
        lines = [
            f"{significant:,} of {text.count(len(tested), 'field')} at p <= {alpha:g}, "
            "by strength (Cramer's V):",
            *text.table(
                [["field", "kind", "records", "chi2", "df", "p", "V", ""], *cells], "<<>>>>><"
            ),
            *([f"  and {len(tested) - _FIELDS:,} more"] if len(tested) > _FIELDS else []),
        ]
    if untested := [row["field"] for row in rows if not row["df"]]:
        lines.append(f"Too sparse to test as a whole, so only by term: {text.listing(untested)}.")
    return lines


def _term_lines(
    passed: pa.Table, category: str, verdicts: list[str], kinds: Mapping[str, str]
) -> list[str]:
    head = ["", "term", "observed", "expected", "with", "without", "Yule's Q", "LR", "evidence"]
    cells = []
    for verdict in verdicts:
        for i, row in enumerate(keywords(passed, category, verdict, _TERMS)):
            counts = f"{row['a']:,}", f"{row['expected']:,.1f}"
            rates = text.rates(row["confidence"], row["baseline"])
            strength = f"{row['yule_q']:.2f}", text.number(row["likelihood_ratio"]), row["evidence"]
            cells.append(["" if i else verdict, _name(row, kinds), *counts, *rates, *strength])
        if (more := len(_with_verdict(passed, category, verdict)) - _TERMS) > 0:
            cells.append(["", f"and {more:,} more", *[""] * 7])
    return text.table([head, *cells], "<<>>>>>><") if cells else []
