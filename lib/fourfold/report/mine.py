"""The summary and the report of `mine`. Their size is bounded, however many patterns there are."""

import math
from typing import Any, NamedTuple

import numpy as np

from fourfold import text
from fourfold.charts import Chart
from fourfold.config import Settings
from fourfold.data.dataset import EXPLANATORY, RESPONSE, LeftOut
from fourfold.mining.ranking import Ranked
from fourfold.mining.table import is_significant
from fourfold.report import findings, wording
from fourfold.report.volcano import volcano
from fourfold.report.wording import Row
from fourfold.results.computed import Computed
from fourfold.results.variables import NOT_SEARCHED

PATTERNS, SUMMARY_PATTERNS = 500, 5  # the most that are shown

_MANY = 10  # near misses, below which permutations are not worth their time


class Overview(NamedTuple):
    """What the variables table says of a run."""

    shape: str  # as in "891 rows, 1 response and 24 explanatory variables"
    responses: list[str]
    not_searched: list[str]
    left_out: list[LeftOut]  # the columns and the variables that cannot be in a pattern
    support: str | None  # the minimum support in words, if any response was searched
    advice: str | None


def summary(result: Computed) -> str:
    """How the table was read, the findings, the top patterns, and what to try next."""
    overview, settings = _overview(result), result.settings
    reading = [*result.notes, f"{overview.shape}.", *wording.left_out_lines(overview.left_out)]
    if names := overview.not_searched:
        responses = text.count(len(names), "response")
        reading.append(f"Not searched ({responses} with too few 1s): {text.listing(names)}.")
    parts = [
        reading,
        findings.summary_lines(result),
        _pattern_lines(result.details["ranked"], overview.support, settings),
        [overview.advice or ""],
    ]
    return "\n\n".join(text.lines(part) for part in parts if any(part))


def context(result: Computed) -> dict[str, Any]:
    """The values of templates/mine.html."""
    ranked, found = result.details["ranked"], findings.context(result)
    return {
        **_overview(result)._asdict(),
        **found,
        "patterns": ranked.head(PATTERNS).to_pylist(),
    }


def charts(result: Computed) -> dict[str, Chart]:
    """The charts of the report and of `plot`, by name."""
    ranked = result.details["ranked"]
    return {"patterns": volcano(ranked)} if len(ranked) else {}


def _overview(result: Computed) -> Overview:
    table = result.tables["variables"].to_arrow()
    rows = table.select(["name", "role", "min_support", "left_out"]).to_pylist()
    usable = [row for row in rows if row["left_out"] in (None, NOT_SEARCHED)]
    responses = [row["name"] for row in usable if row["role"] == RESPONSE]
    responses = [each["name"] for each in result.facts["responses"]] or responses
    supports = [row["min_support"] for row in usable if row["min_support"]]
    sizes = [
        text.count(result.facts["rows"], "row"),
        text.count(len(responses), "response"),
        text.count(sum(row["role"] == EXPLANATORY for row in usable), "explanatory variable"),
    ]
    unusable = [row for row in rows if row["left_out"] not in (None, NOT_SEARCHED)]
    return Overview(
        shape=text.listing(sizes),
        responses=responses,
        not_searched=[row["name"] for row in usable if row["left_out"]],
        left_out=[LeftOut(row["name"], row["left_out"]) for row in unusable],
        support=_range_of_rows(min(supports), max(supports)) if supports else None,
        advice=_advice(result, len(supports)),
    )


def _range_of_rows(least: int, most: int) -> str:
    return text.count(least, "row") if least == most else f"{least:,} to {most:,} rows"


def _advice(result: Computed, searched: int) -> str | None:
    """What to try next, if anything, after a search for `searched` responses."""
    ranked, settings, design = result.details["ranked"], result.settings, result.facts["design"]
    if not searched:
        return "No response has enough 1s to be searched. Lower --min-support, or add rows."
    if not len(ranked):
        return "No pattern reaches the minimum support. A lower --min-support may find some."
    # Where a response goes with how widely a row was tested, that is what permutations would find.
    uneven = any(each["follows_blanks"] for each in result.facts["responses"])
    has_model = any(design[role] for role in ("adjust", "time", "treatment", "subject"))
    if settings.correction == "permutation" or settings.approximate or uneven or has_model:
        return None
    # A near miss is not significant, but would pass Bonferroni over the mined patterns.
    small = ranked.log_p <= math.log(settings.alpha / len(ranked))
    near = np.count_nonzero((small & ~is_significant(ranked.log_q, settings.alpha))[ranked.group])
    if near < max(_MANY, ranked.significant):
        return None
    needs = ["a fixed --min-support"] if settings.auto_support else []
    if searched > 1:
        needs.append("few responses")
    return (
        f"{near:,} patterns have a small p and fall short only by the correction for the search. "
        "If the variables are correlated, --correction permutation may find more"
        + (f"; give it {text.listing(needs)}." if needs else ".")
    )


def _pattern_lines(ranked: Ranked, support: str | None, settings: Settings) -> list[str]:
    """How many patterns there are, and the best few."""

    def listed(rows: list[Row]) -> list[str]:
        labelled = [(f"{wording.side(x['response'])} ~ {wording.by_core(x)}", x) for x in rows]
        return [line for entry in wording.entries(labelled, settings.contrast, 2) for line in entry]

    if not support:
        return ["No patterns."]
    kind = "closed or approximate" if settings.approximate else "closed"
    lines = [
        f"{text.count(len(ranked), kind + ' pattern')} at a minimum support of {support}; "
        f"{ranked.significant:,} significant "
        f"(q <= {settings.alpha:g}, {settings.correction}, contrast {settings.contrast})."
    ]
    if settings.family == "mined" and settings.correction != "permutation":
        lines.append("--family mined does not correct for the search, so noise can be significant.")
    if top := ranked.head(SUMMARY_PATTERNS).to_pylist():
        lines.append("Top patterns:" if ranked.significant else "Top patterns, none significant:")
        lines += listed(top)
    if settings.approximate and (longest := ranked.longest_approximate().to_pylist()):
        # The whole of a noisy pattern has a larger multiplicity than its parts, and ranks lower.
        lines += ["Longest significant approximate pattern:", *listed(longest)]
    return lines
