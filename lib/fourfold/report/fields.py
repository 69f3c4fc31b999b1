"""What the report of `fields` shows: the fields, observed against expected, and the keywords."""

from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from fourfold import text
from fourfold.report import charts
from fourfold.report.charts import LESS, MORE, QUIET, Figure, label
from fourfold.report.record_summary import keywords, passes, term_name
from fourfold.report.wording import Row

if TYPE_CHECKING:
    from fourfold.records.fields import Related

FIELDS, CATEGORIES, KEYWORDS, TERMS = 500, 24, 12, 500  # the most that are shown

_PLOTTED = 1500
_NO_RECORDS = 0.5  # where a count of 0 stands on a logarithmic axis


def context(related: "Related") -> dict[str, Any]:
    significant = related.terms.filter(pc.is_valid(related.terms["verdict"]))
    largest = sorted(related.categories, key=related.categories.__getitem__, reverse=True)
    top = _best(related.terms, _PLOTTED)
    return {
        "related": related,
        "settings": related.settings,
        "fields": related.fields.slice(0, FIELDS).to_pylist(),
        "significant": len(significant),
        "keywords": {
            (category, verdict): keywords(significant, category, verdict, KEYWORDS)
            for category in largest[:CATEGORIES]
            for verdict in (["typical"] if len(largest) == 2 else ["typical", "atypical"])
        },
        "most_categories": CATEGORIES,
        "kinds": dict(zip(*related.fields.select(["field", "kind"]).to_pydict().values())),
        "term_name": term_name,
        "passes": passes,
        "terms": top[:TERMS],
        "plotted": len(top),
        "observed": _observed_against_expected(top) if top else None,
    }


def _best(terms: pa.Table, most: int) -> list[Row]:
    """The terms with the smallest p, without those that only one or two records have.

    A word that one person wrote is that person's record, and the page is meant to be passed on.
    """
    shared = terms.filter(pc.greater(pc.add(terms["a"], terms["c"]), 2))
    order = [("log10_p", "ascending"), ("a", "descending")]
    return shared.take(pc.select_k_unstable(shared, most, order)).to_pylist() if shared else []


def _observed_against_expected(terms: list[Row]) -> Figure:
    def spot(row: Row) -> tuple[float, float, str]:
        counts = f"{row['a']:,} observed, {text.number(row['expected'])} expected"
        hover = label(f"{row['field']}: {row['spelling']}", f"in {row['category']}", counts)
        return row["expected"], max(row["a"], _NO_RECORDS), hover

    colours = {None: QUIET, "typical": MORE, "atypical": LESS}
    spots = {x: [spot(row) for row in terms if row["verdict"] == x] for x in colours}
    counts = [count for group in spots.values() for x, y, _ in group for count in (x, y)]
    x_axis = charts.log_axis("Expected records, if unrelated", counts)
    ends = [10**end for end in x_axis["range"]]
    return charts.figure(
        [
            charts.points(verdict or "not significant", spots[verdict], color=colour, size=7)
            | {"opacity": 0.7}
            for verdict, colour in colours.items()
        ],
        460,
        xaxis=x_axis,
        yaxis=charts.log_axis("Observed records", counts),
        shapes=[charts.guide(ends, ends)],
        showlegend=True,
    )
