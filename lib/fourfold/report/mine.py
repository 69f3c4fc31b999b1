"""The summary and the report of `mine`. Their size is bounded, however many patterns there are."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fourfold import text
from fourfold.charts import Chart
from fourfold.config import Settings
from fourfold.data.dataset import EXPLANATORY, RESPONSE, LeftOut
from fourfold.mining.ranking import Ranked
from fourfold.mining.table import is_significant
from fourfold.report import effects, findings, wording
from fourfold.report.cohort import cohort_tables
from fourfold.report.findings import Phrases, nested
from fourfold.report.pictures import key, pictures
from fourfold.report.volcano import volcano
from fourfold.report.wording import Row
from fourfold.results.computed import Computed
from fourfold.results.variables import NOT_SEARCHED

# The most findings that the report shows: in its answer, in forest plots, and at all.
IN_ANSWER, IN_FOREST, IN_REPORT = 12, 48, 150
PATTERNS, SUMMARY_PATTERNS = 500, 5

_REASONS = {"never 1": "in no row", "never 0": "in every row"}
_MANY = 10  # near misses, below which permutations are not worth their time


class Overview(NamedTuple):
    """What the variables table says of a run."""

    shape: str  # as in "891 rows, 1 response and 7 explanatory columns"
    columns: set[str]  # the explanatory ones
    responses: list[str]
    not_searched: list[str]
    left_out: list[LeftOut]  # the columns and the variables that cannot be in a pattern
    support: str | None  # the minimum support in words, if any response was searched
    advice: str | None


def summary(result: Computed) -> str:
    """The findings, then how the table was read, a line on the patterns, and what to try next."""
    overview, settings = _overview(result), result.settings
    say, left_out = Phrases.of(result, for_report=False), wording.left_out_lines(overview.left_out)
    rest = [f"Analysed {overview.shape}.", *result.notes, *left_out]
    if names := overview.not_searched:
        rest.append(
            f"Too rare for any pattern: {text.listing([*map(say.names.condition, names)])}."
        )
    rest += _pattern_lines(result.details["ranked"], overview.support, settings)
    parts = say.summary(), [*rest, overview.advice or ""]
    return "\n\n".join(filter(None, (text.lines(part).rstrip() for part in parts)))


def context(result: Computed) -> dict[str, Any]:
    """The values of templates/mine.html."""
    say, overview = Phrases.of(result, for_report=True), _overview(result)
    rows, cohort = result.tables["findings"].to_arrow().to_pylist(), result.tables.get("cohort")
    shown, leading = nested(rows[:IN_REPORT]), nested(rows[:IN_ANSWER])
    lines = list(effects.lines(say, shown))
    described = cohort.to_arrow().to_pylist() if cohort else []
    return overview._asdict() | {
        "say": say,
        "not_searched": [*map(say.names.condition, overview.not_searched)],
        "found": len(rows),
        "shown": min(len(rows), IN_REPORT),
        "answered": say.listed(leading),
        "leading": leading,
        "flow": _flow(result, overview),
        "cohorts": cohort_tables(described, say.names, result.details["labels"]),
        "undescribed": len(overview.columns - {row["column"] for row in described}),
        "listed": say.listed(shown),
        "by_response": shown,
        "lines": lines,
        "by_rank": wording.grouped((x, x.finding and x.finding["rank"]) for x in lines),
        "captions": {name: each.caption for name, each in pictures(say).items()},
        "patterns": _patterns(say, rows),
        **{each.__name__: each for each in (key, findings.effect, findings.interval)},
    }


def charts(result: Computed) -> dict[str, Chart]:
    """The charts of the report and of `plot`, by name."""
    say, ranked = Phrases.of(result, for_report=True), result.details["ranked"]
    shown = nested(result.tables["findings"].to_arrow()[:IN_FOREST].to_pylist())
    estimates = [effects.CRUDE, effects.ADJUSTED]
    if result.settings.holdout:
        estimates.append(effects.HELD_OUT)
    return (
        effects.forests(list(effects.lines(say, shown)), estimates)
        | {name: each.chart for name, each in pictures(say).items()}
        | ({"patterns": volcano(ranked)} if len(ranked) else {})
    )


def _flow(result: Computed, overview: Overview) -> list[tuple[str, str]]:
    """The counts of the rows that were read, left out and used, with what each is."""
    rows, responses, design = (result.facts[name] for name in ("rows", "responses", "design"))
    blank = result.details["blank_rows"]
    counts = {f"rows, as {design['weight']} counts them": rows} if design["weight"] else {}
    counts = counts or {"rows read": rows + blank}
    if blank:
        roles = " or ".join(filter(None, map(design.get, ("time", "treatment", "weight"))))
        counts[f"left out for a blank in {roles}"] = blank
    if len(responses) == 1 and (used := responses[0]["rows"]):
        held = " or held out" if result.settings.holdout else ""
        counts[f"left out for a blank response{held}"] = rows - used
        subjects = responses[0]["subjects"]
        counts["rows used" + (f", of {text.count(subjects, 'subject')}" if subjects else "")] = used
    else:
        counts[text.noun(len(overview.responses), "response")] = len(overview.responses)
    counts[f"{text.noun(len(overview.columns), 'column')} searched"] = len(overview.columns)
    return [(f"{count:,}", meaning) for meaning, count in counts.items()]


def _patterns(say: Phrases, found: Sequence[Row]) -> list[Row]:
    """The top patterns. One that restates a finding or a nearest miss says which, for its q."""

    def keys(row: Row, side: str) -> list[tuple]:
        """Its conditions; and its table, whichever way round, with the columns of both sides."""
        names = [*row["response"], *row[side]]
        conditions = (*map(say.names.split if len(names) == 2 else str, names),)
        if "a" not in row:
            return [conditions]
        cells = frozenset({frozenset({row["a"], row["d"]}), frozenset({row["b"], row["c"]})})
        return [conditions, (frozenset(say.names.parts(x)[0] or x for x in names), cells)]

    responses = [each for each in say.responses if each.get("nearest_miss")]
    misses = [each["nearest_miss"] | {"response": [each["name"]]} for each in responses]
    stated = {key: row for row in [*misses, *reversed(found)] for key in keys(row, "explanatory")}
    rows = say.result.details["ranked"].head(PATTERNS).to_pylist()
    own = (map(stated.get, keys(x, "core") + keys(x, "explanatory")) for x in rows)
    return [row | {"same": next(filter(None, each), None)} for row, each in zip(rows, own)]


def _overview(result: Computed) -> Overview:
    table = result.tables["variables"].to_arrow()
    rows = table.select(["name", "column", "role", "min_support", "left_out"]).to_pylist()
    usable = [row for row in rows if row["left_out"] in (None, NOT_SEARCHED)]
    responses = [row["name"] for row in usable if row["role"] == RESPONSE]
    responses = [each["name"] for each in result.facts["responses"]] or responses
    columns = {row["column"] for row in usable if row["role"] == EXPLANATORY}
    supports = [row["min_support"] for row in usable if row["min_support"]]
    sizes = [
        text.count(result.facts["rows"], "row"),
        text.count(len(responses), "response"),
        text.count(len(columns), "explanatory column"),
    ]
    unusable = [row for row in rows if row["left_out"] not in (None, NOT_SEARCHED)]
    return Overview(
        shape=text.listing(sizes),
        columns=columns,
        responses=responses,
        not_searched=[row["name"] for row in usable if row["left_out"]],
        left_out=[LeftOut(x["name"], _REASONS.get(x["left_out"], x["left_out"])) for x in unusable],
        support=_range_of_rows(min(supports), max(supports)) if supports else None,
        advice=_advice(result, len(supports)),
    )


def _range_of_rows(least: int, most: int) -> str:
    return text.count(least, "row") if least == most else f"{least:,} to {most:,} rows"


def _advice(result: Computed, searched: int) -> str | None:
    """What to try next, if anything, after a search for `searched` responses."""
    ranked, settings, design = result.details["ranked"], result.settings, result.facts["design"]
    if not searched:
        return "No response is common enough for a pattern. Lower --min-support, or add rows."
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
    """How many patterns there are. The best few follow where they are what was asked for."""

    def listed(rows: list[Row]) -> list[str]:
        return [line for row in rows for line in wording.entry(row, settings.contrast)]

    if not support:
        return ["No patterns."]
    kind = "closed or approximate" if settings.approximate else "closed"
    lines = [
        f"{text.count(len(ranked), kind + ' pattern')} at a minimum support of {support}, "
        f"{ranked.significant:,} significant (q <= {settings.alpha:g})."
    ]
    if settings.family == "mined" and settings.correction != "permutation":
        lines.append("--family mined does not correct for the search, so noise can be significant.")
    if not settings.max_findings and (top := ranked.head(SUMMARY_PATTERNS).to_pylist()):
        lines.append("Top patterns:" if ranked.significant else "Top patterns, none significant:")
        lines += listed(top)
    if settings.approximate and (longest := ranked.longest_approximate().to_pylist()):
        # The whole of a noisy pattern has a larger multiplicity than its parts, and ranks lower.
        lines += ["Longest significant approximate pattern:", *listed(longest)]
    return lines
