"""The summary and the report of `check`."""

from collections.abc import Iterator
from typing import Any

import pyarrow.compute as pc

from fourfold import text
from fourfold.charts import Chart
from fourfold.findings.replication import NOT_SIGNIFICANT, REPLICATES, REVERSED, UNTESTABLE
from fourfold.report import effects, findings, wording
from fourfold.report.effects import Line
from fourfold.report.findings import ODDS, Phrases
from fourfold.report.wording import Row
from fourfold.results.computed import Computed

IN_SUMMARY, IN_FOREST, IN_REPORT = 10, 64, 500  # the first is of each verdict

_HEADINGS = {
    REPLICATES: "Replicated",
    REVERSED: "Significant in the other direction",
    NOT_SIGNIFICANT: "Not significant in the new data",
    UNTESTABLE: "Could not be tested",
}


def summary(result: Computed) -> str:
    """How many replicate, and the first few of each verdict."""
    say, checks = Phrases.of(result, for_report=False), result.tables["checks"].to_arrow()
    lines = [_answer(say)]
    for verdict, heading in _HEADINGS.items():
        which = pc.indices_nonzero(pc.equal(checks["verdict"], verdict))
        if len(which):
            shown = checks.take(which[:IN_SUMMARY]).to_pylist()
            lines += ["", f"{heading} ({len(which):,}):"]
            lines += [line for row in shown for line in _described(say, row)]
        lines += text.more(len(which) - IN_SUMMARY, "  and {} more, in checks.parquet")
    return text.lines([*lines, "", *result.notes]).rstrip()


def context(result: Computed) -> dict[str, Any]:
    """The values of templates/check.html."""
    say = Phrases.of(result, for_report=True)
    verdicts = result.tables["checks"].to_arrow()["verdict"]
    counts = {each["values"]: each["counts"] for each in pc.value_counts(verdicts).to_pylist()}
    return {
        "say": say,
        "answer": _answer(say),
        "verdicts": [
            (f"{counts.get(x, 0):,}", heading.lower()) for x, heading in _HEADINGS.items()
        ],
        "lines": _lines(say, IN_REPORT),
        "claim": lambda row: _claim(say, row),
        "figures": lambda row: _figures(say, row),
        "interval": findings.interval,
    }


def charts(result: Computed) -> dict[str, Chart]:
    """The charts of the report and of `plot`, by name."""
    lines = _lines(Phrases.of(result, for_report=True), IN_FOREST)
    by_response = wording.grouped((line, line.response) for line in lines)
    in_order = [line for own in by_response.values() for line in own]
    return effects.forests(in_order, [effects.EARLIER, effects.NEW])


def _answer(say: Phrases) -> str:
    facts = say.result.facts
    noun = "finding" if facts["recheck"] == "findings" else "significant pattern"
    rows = text.count(facts["rows"], "new row")
    if not facts["checked"]:
        return f"The earlier result has no {noun} to check on the {rows}."
    terms = [f"q <= {facts['alpha']:g} in the same direction", *say.allowances()]
    checked = text.count(facts["checked"], noun)
    return f"{facts['replicated']:,} of {checked} replicated on {rows} ({'; '.join(terms)})."


def _lines(say: Phrases, most: int) -> list[Line]:
    lines = []
    for number, row in enumerate(say.result.tables["checks"].to_arrow()[:most].to_pylist(), 1):
        is_pattern, row = "effect" not in row, _with_effect(row)
        name = (
            f"{number}. {wording.pattern(row, say.names)}"
            if is_pattern
            else effects.name_of(say, row)
        )
        response, rows = say.names.rule(row["response"]), sum(row[cell] for cell in "abcd")
        lines.append(Line(response, name, row["effect_kind"], rows, row))
    return lines


def _with_effect(row: Row) -> Row:
    """A pattern's row with its odds ratio as its effect. A finding's has one already."""
    if "effect" in row:
        return row
    ratios = {f"effect{end}": row[f"odds_ratio{end}"] for end in ("", "_low", "_high")}
    return {**row, **ratios, "effect_kind": ODDS, "earlier_effect": row["earlier_odds_ratio"]}


def _described(say: Phrases, row: Row) -> Iterator[str]:
    yield f"  {say.names.rule(row['response'])}: {_claim(say, row)}"
    yield f"    {_figures(say, row)}"
    if row["verdict"] != UNTESTABLE:
        row, q = _with_effect(row), text.probability(row["log10_q"])
        earlier = findings.interval(row, "earlier_effect", row["effect_kind"])
        yield f"    {findings.effect(row)}, q = {q}; earlier {earlier}"


def _claim(say: Phrases, row: Row) -> str:
    """What the earlier result said."""
    if "shape" in row:
        return say.claim({**row, "direction": row["earlier_direction"]})
    often = "more" if (row["earlier_odds_ratio"] or 0) > 1 else "less"
    return f"{often} often with {wording.pattern(row, say.names)}"


def _figures(say: Phrases, row: Row) -> str:
    """What the new rows show, or why they cannot test it."""
    contrast = say.result.facts["contrast"]
    if row["verdict"] != UNTESTABLE:
        if "shape" in row:
            return say.figures(row)
        return f"{text.count(row['a'] + row['c'], 'row')}: {wording.two_rates(row, contrast)}"
    a, b, c, d = (row[cell] for cell in "abcd")
    reasons = {
        "no row falls in any cell of its table": a + b + c + d,
        "no row with a known response has it": a + c,
        f"there is no row {wording.without(row, contrast)}, to compare with": b + d,
        "no row in its table has the response": a + b,
        "every row in its table has the response": c + d,
        "nothing is left to compare within the strata and the other terms": 0,
    }
    return next(reason for reason, rows in reasons.items() if not rows)
