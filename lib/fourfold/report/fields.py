"""The summary and the report of `fields`: the fields by strength, and each category's terms."""

import math
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from fourfold import text
from fourfold.charts import LESS, MORE, QUIET, Axis, Chart, Point, Series
from fourfold.records.fields import passes
from fourfold.records.terms import term_name
from fourfold.report.records import (
    NAME_WIDTH,
    SUMMARY_CATEGORIES,
    SUMMARY_TERMS,
    by_size,
    opening,
    short_name,
)
from fourfold.report.wording import Row
from fourfold.results.computed import Computed

FIELDS, CATEGORIES, KEYWORDS, TERMS = 500, 24, 12, 500  # the most that the report shows

_SUMMARY_FIELDS = 15
_PLOTTED = 1500
_NO_RECORDS = 0.5  # where a count of 0 stands on a logarithmic axis


def summary(result: Computed) -> str:
    """The test of each field, and the typical and atypical terms of the largest categories."""
    rows, terms = result.tables["fields"].to_arrow().to_pylist(), result.tables["terms"].to_arrow()
    sizes, alpha = result.facts["categories"], result.settings.alpha
    kinds = {row["field"]: row["kind"] for row in rows}
    passed = terms.filter(terms["verdict"].is_valid())
    with_terms = set(passed["category"].unique().to_pylist())
    categories = [name for name in by_size(sizes) if name in with_terms]
    lines = [*opening(result), "", *_field_lines(rows, alpha), ""]
    if not categories:
        return text.lines([*lines, f"No term is typical or atypical at q <= {alpha:g}."])
    lines.append(f"Terms at q <= {alpha:g}, with how often the category comes with and without:")
    is_pair = len(sizes) == len(categories) == 2  # then one's atypical are the other's typical
    for category in categories[:SUMMARY_CATEGORIES]:
        lines += ["", f"{category} ({text.count(sizes[category], 'record')})"]
        verdicts = ["typical"] if is_pair else ["typical", "atypical"]
        lines += _term_lines(passed, category, verdicts, kinds)
        if is_pair and (shown := _keywords(passed, category, "atypical")[:SUMMARY_TERMS]):
            names = (short_name(row, kinds) for row in shown.to_pylist())
            lines.append(f"  atypical: {', '.join(names)}")
    if hidden := categories[SUMMARY_CATEGORIES:]:
        lines += ["", f"terms.parquet also has terms for {text.listing(hidden)}."]
    return text.lines(lines)


def context(result: Computed) -> dict[str, Any]:
    """The values of templates/fields.html."""
    fields, terms = (result.tables[name].to_arrow() for name in ("fields", "terms"))
    significant = terms.filter(terms["verdict"].is_valid())
    largest, top = by_size(result.facts["categories"]), _best(terms, _PLOTTED)
    return {
        "fields": fields.slice(0, FIELDS).to_pylist(),
        "keywords": {
            (category, verdict): _keywords(significant, category, verdict)[:KEYWORDS].to_pylist()
            for category in largest[:CATEGORIES]
            for verdict in (["typical"] if len(largest) == 2 else ["typical", "atypical"])
        },
        "most_categories": CATEGORIES,
        "kinds": dict(zip(fields["field"].to_pylist(), fields["kind"].to_pylist())),
        "term_name": term_name,
        "passes": passes,
        "terms": top[:TERMS],
        "plotted": len(top),
    }


def charts(result: Computed) -> dict[str, Chart]:
    """The charts of the report and of `plot`, by name."""
    top = _best(result.tables["terms"].to_arrow(), _PLOTTED)
    return {"terms": _observed_against_expected(top)} if top else {}


def _keywords(terms: pa.Table, category: str, verdict: str) -> pa.Table:
    """A category's typical or atypical terms, smallest p first."""
    wanted = (pc.field("category") == category) & (pc.field("verdict") == verdict)
    return terms.filter(wanted).sort_by("log10_p")


def _field_q(field: Row) -> str:
    """Below 1 / (1 + permutations), p is an extrapolation whose digits mean little."""
    least = -math.log10(1 + field["shuffles"]) if field["shuffles"] else -math.inf
    q = text.probability(field["log10_q"])
    return f"~{q}" if field["log10_p"] < least - 1e-9 else q


def _field_lines(rows: list[Row], alpha: float) -> list[str]:
    """The summary's table of fields."""
    tested = [row for row in rows if row["df"]]
    lines = _tested_lines(tested, alpha) if tested else []
    if untested := [row["field"] for row in rows if not row["df"]]:
        lines.append(f"Too sparse to test as a whole, so only by term: {text.listing(untested)}.")
    return lines


def _tested_lines(tested: list[Row], alpha: float) -> list[str]:
    head = ["field", "kind", "records", "chi2", "df", "q", "V", ""]
    cells = [
        [
            text.shorten(row["field"], NAME_WIDTH),
            row["kind"],
            f"{row['records']:,}",
            text.number(row["chi2"]),
            f"{row['df']:,}",
            _field_q(row),
            f"{row['cramers_v']:.2f}",
            "" if passes(row, alpha) else "not significant",
        ]
        for row in tested[:_SUMMARY_FIELDS]
    ]
    significant = sum(passes(row, alpha) for row in tested)
    return [
        f"{significant:,} of {text.count(len(tested), 'field')} at q <= {alpha:g}, "
        "by strength (Cramer's V):",
        *text.table([head, *cells], "<<>>>>><"),
        *text.more(len(tested) - _SUMMARY_FIELDS, "  and {} more"),
    ]


def _term_lines(
    passed: pa.Table, category: str, verdicts: list[str], kinds: Mapping[str, str]
) -> list[str]:
    """The summary's table of one category's significant terms."""
    head = ["", "term", "observed", "expected", "with", "without", "Yule's Q", "LR", "evidence"]
    cells = []
    for verdict in verdicts:
        keywords = _keywords(passed, category, verdict)
        for i, row in enumerate(keywords[:SUMMARY_TERMS].to_pylist()):
            counts = f"{row['a']:,}", f"{row['expected']:,.1f}"
            rates = text.rates(row["confidence"], row["baseline"])
            strength = f"{row['yule_q']:.2f}", text.number(row["likelihood_ratio"]), row["evidence"]
            cells.append(["" if i else verdict, short_name(row, kinds), *counts, *rates, *strength])
        if (more := len(keywords) - SUMMARY_TERMS) > 0:
            cells.append(["", f"and {more:,} more", *[""] * 7])
    return text.table([head, *cells], "<<>>>>>><") if cells else []


def _best(terms: pa.Table, most: int) -> list[Row]:
    """The terms with the smallest p, without those that only one or two records have.

    A word that one person wrote is that person's record, and the page is meant to be passed on.
    """
    shared = terms.filter(pc.greater(pc.add(terms["a"], terms["c"]), 2))
    order = [("log10_p", "ascending"), ("a", "descending")]
    return shared.take(pc.select_k_unstable(shared, most, order)).to_pylist() if shared else []


def _observed_against_expected(terms: list[Row]) -> Chart:
    """A scatter plot of each term's count in a category against its expected count."""

    def point(row: Row) -> Point:
        counts = f"{row['a']:,} observed, {text.number(row['expected'])} expected"
        note = f"{row['field']}: {row['spelling']}, in {row['category']}: {counts}"
        return Point(row["expected"], max(row["a"], _NO_RECORDS), note=note)

    series = [
        Series(name, [point(row) for row in terms if row["verdict"] == verdict], colour, "cloud")
        for verdict, colour in {None: QUIET, "typical": MORE, "atypical": LESS}.items()
        for name in [verdict or "not significant"]
    ]
    x, y = Axis("Expected records, if unrelated", "log"), Axis("Observed records", "log")
    return Chart("Observed against expected records", x, y, series, diagonal=True, wide=True)
