"""The findings in the summary and in the report of `mine`: their wording and their forest plot."""

from collections.abc import Iterator, Sequence
from typing import Any

from fourfold import text
from fourfold.io.values import number_label
from fourfold.report import wording
from fourfold.report.wording import Row
from fourfold.results.computed import Computed

IN_SUMMARY, IN_REPORT = 30, 500  # findings

_IN_FULL = 5  # with more responses than this, those without a finding are only counted
_FOREST_LINES = 24  # findings in one forest plot, which then fits a printed page
_LABEL = 60  # characters beside a line of the forest plot

OVERSTATED = (
    "An effect that a search picked out tends to be overstated; --holdout or check gives a fair "
    "estimate."
)


def claim(row: Row) -> str:
    """As in "more often with crp>8 + smoker", "higher with male" or "rises with age"."""
    more, rule = row["direction"] == "more", wording.side(row["explanatory"])
    if row["shape"] == "trend":
        rule = rule.rpartition(">")[0] or rule.rpartition("=")[0]
    if row.get("effect_elsewhere") is not None:
        return f"the treatment's {row['effect_kind']} is {'higher' if more else 'lower'} with " + (
            f"higher {rule}" if row["shape"] == "trend" else rule
        )
    if row["shape"] == "trend":
        return f"{'rises' if more else 'falls'} with {rule}"
    words = {"odds ratio": ("less often", "more often"), "hazard ratio": ("later", "sooner")}
    return f"{words.get(row['effect_kind'], ('lower', 'higher'))[more]} with {rule}"


def figures(row: Row, is_crude: bool = False) -> str:
    """The rows' observed figure beside the expected one or, if `is_crude`, that of the other rows."""
    observed, expected, kind = row["observed"], row["expected"], row["effect_kind"]
    if kind == "odds ratio":
        seen, usual = text.rates(observed, expected)
    elif kind == "hazard ratio":
        seen, usual = text.count(round(observed), "event"), text.number(expected)
    else:
        centre = "median" if row["effect_elsewhere"] is None else "mean"
        seen, usual = f"{centre} {text.number(observed)}", text.number(expected)
    if row["effect_elsewhere"] is not None:
        seen = f"treated: {seen}"
    if is_crude and kind == "odds ratio":
        return f"{seen} with, {usual} without"
    return f"{seen} where {usual} {'were' if kind == 'hazard ratio' else 'was'} expected"


def effect(row: Row, name: str = "effect") -> str:
    """As in "odds ratio 3.9 (2.7 to 5.7)"."""
    said = f"{row['effect_kind']} {interval(row, name)}"
    if name == "effect" and row.get("effect_elsewhere") is not None:
        return f"{said}, elsewhere {interval(row, 'effect_elsewhere')}"
    if row.get("trend_from") is not None:
        return f"{said} for {_value(row['trend_to'])} against {_value(row['trend_from'])}"
    return said


def interval(row: Row, name: str) -> str:
    estimate, low, high = (text.number(row[name + end]) for end in ("", "_low", "_high"))
    return f"{estimate} ({low} to {high})"


def remarks(row: Row) -> Iterator[str]:
    """What else is known of a finding."""
    if row["alternatives"]:
        yield f"could as well be said of {text.listing(row['alternatives'], 3)}"
    if row.get("holdout_effect") is not None:
        verdict = "replicates" if row["replicates"] else "does not replicate"
        yield f"held-out rows: {interval(row, 'holdout_effect')}, {verdict}"
    elif "replicates" in row:
        yield "the held-out rows cannot test it"


def heading(response: Row, result: Computed) -> str:
    """As in "relapse (1,200 rows, 310 with it; adjusted for age)"."""
    design, strata = result.facts["design"], result.settings.strata
    size = text.count(response["rows"], "row")
    if response["subjects"]:
        size += f" of {text.count(response['subjects'], 'subject')}"
    if design["time"]:
        size += f", {text.count(response['cases'] or 0, 'event')} over {design['time']}"
    elif response["cases"] is not None:
        size += f", {response['cases']:,} with it"
    parts = [size]
    parts += [f"adjusted for {text.listing(design['adjust'])}"] if design["adjust"] else []
    parts += [f"within strata of {text.listing(strata)}"] if strata else []
    return f"{response['name']} ({'; '.join(parts)})"


def before(response: Row, result: Computed) -> Iterator[str]:
    """What is said of a response ahead of its findings: the treatment's overall effect."""
    if overall := response.get("treatment"):
        arms = f"{result.facts['design']['treatment']}, {overall['arm']} against {overall['other_arm']}"
        yield f"Overall effect of {arms}: {effect(overall)}, p {text.probability(overall['log10_p'])}."
        if rules := overall["goes_with_treatment"]:
            yield (
                f"The arms do not look randomised: the treatment goes with {_rules(rules)}. The "
                "overall effect does not allow for that unless you name the columns with --adjust."
            )


def after(response: Row, result: Computed) -> Iterator[str]:
    """What is said of a response below its findings."""
    if not response["rows"]:
        yield "It does not vary in the rows that could be used."
    elif not response["findings"] and result.settings.max_findings:
        said = ["No subgroup responds differently." if "treatment" in response else "No findings."]
        if miss := response.get("nearest_miss"):
            rule = (
                f"a trend in {miss['explanatory'][0]}"
                if miss["shape"] == "trend"
                else _rules([miss["explanatory"]])
            )
            said.append(f"The nearest miss is {rule} (q {text.probability(miss['log10_q'])}).")
        if size := response.get("detectable_effect"):
            kind = response["effect_kind"] + " between subgroups" * ("treatment" in response)
            said.append(
                f"{'An' if kind[0] == 'o' else 'A'} {kind} of about {size:.2g} would likely have shown."
            )
        yield " ".join(said)
    if rules := response["only_without_blanks"]:
        yield f"Not counted, as they may only reflect how widely a row was tested: {_rules(rules)}."
    if response["stopped"]:
        yield f"Stopped at --max-findings {result.settings.max_findings}; there are more."


def caveats(result: Computed) -> Iterator[str]:
    """What holds for all the responses."""
    responses, found = result.facts["responses"], len(result.tables["findings"].to_arrow())
    if uneven := [each["name"] for each in responses if each["follows_blanks"]]:
        yield (
            f"A row's count of blanks goes with {text.listing(uneven, 3)}, so a finding had to pass "
            "both with and without that count in the model."
        )
    if result.facts["treatment"]:
        yield "Give only columns that were measured before the treatment began."
    if share := result.settings.holdout:
        unit = "subjects" if result.facts["design"]["subject"] else "rows"
        yield f"{text.percent(float(share))} of the {unit} were held out of the search for findings."
    elif found:
        yield OVERSTATED


def summary_lines(result: Computed) -> list[str]:
    """The first findings under their responses, and what was done to find them."""
    table, responses = result.tables["findings"].to_arrow(), result.facts["responses"]
    shown = _by_response(table[:IN_SUMMARY].to_pylist())
    lines = (
        [] if result.settings.max_findings else ["No findings were sought, as --max-findings is 0."]
    )
    listed = (
        _listed(responses, shown)
        if result.settings.max_findings or result.facts["treatment"]
        else []
    )
    for response in listed:
        lines += ["", heading(response, result)][not lines :]
        entries = _entries(shown.get(response["name"], []), _is_crude(response, result))
        lines += [
            f"  {line}" for line in (*before(response, result), *entries, *after(response, result))
        ]
    if len(table) > IN_SUMMARY:
        lines += ["", f"... and {len(table) - IN_SUMMARY:,} more findings, in findings.parquet."]
    if result.settings.max_findings and len(responses) > _IN_FULL:
        without = [each["name"] for each in responses if not each["findings"]]
        said = (
            f"No findings for {text.count(len(without), 'response')}: {text.listing(without, 3)}."
        )
        lines += ["", said][not lines :] if without else []
    if missed := [row["claim"] for row in _missed(result)]:
        lines += ["", f"Expected, but not found: {text.listing(missed)}."]
    notes = list(caveats(result))
    return lines + ["", *notes] * bool(notes)


def context(result: Computed) -> dict[str, Any]:
    """The values of templates/findings.html. Findings are numbered by response, then by rank."""
    table = result.tables["findings"].to_arrow()
    in_order = [
        row for group in _by_response(table[:IN_REPORT].to_pylist()).values() for row in group
    ]
    shown = [{**row, "number": number} for number, row in enumerate(in_order, 1)]
    by_response = _by_response(shown)
    sections = [
        {"heading": heading(each, result), "is_crude": _is_crude(each, result)}
        | {"before": list(before(each, result)), "after": list(after(each, result))}
        | {"findings": by_response.get(each["name"], [])}
        for each in _listed(result.facts["responses"], by_response)
    ]
    return {
        "found": len(table),
        "findings": shown,
        "sections": sections,
        "caveats": list(caveats(result)),
        "missed": _missed(result),
        "say": {each.__name__: each for each in (claim, figures, effect, remarks)},
    }


def _value(number: float) -> str:
    return number_label(float(f"{number:.4g}"))


def _rules(rules: Sequence[Sequence[str]]) -> str:
    return text.listing([wording.side(rule) for rule in rules], 3)


def _listed(responses: Sequence[Row], shown: dict[str, list[Row]]) -> list[Row]:
    """The responses that get a heading: those with findings, best first, and the rest if few."""
    by_name = {each["name"]: each for each in responses}
    rest = [name for name in by_name if name not in shown] if len(responses) <= _IN_FULL else []
    return [by_name[name] for name in (*shown, *rest)]


def _is_crude(response: Row, result: Computed) -> bool:
    """Whether nothing else is in the model of the response's one finding."""
    design = result.facts["design"]
    in_model = (
        design["adjust"] or design["treatment"] or design["subject"] or result.settings.strata
    )
    return response["findings"] == 1 and not in_model


def _by_response(findings: Sequence[Row]) -> dict[str, list[Row]]:
    """The findings of each response by rank, but with each under its parent."""
    parents = {row["rank"]: row["parent"] for row in findings}

    def lineage(rank: int) -> list[int]:
        return [*lineage(parents[rank]), rank] if parents[rank] in parents else [rank]

    nested = [{**row, "depth": len(lineage(row["rank"])) - 1} for row in findings]
    groups = wording.grouped((row, row["response"][0]) for row in nested)
    return {name: sorted(rows, key=lambda x: lineage(x["rank"])) for name, rows in groups.items()}


def _entries(rows: Sequence[Row], is_crude: bool) -> Iterator[str]:
    """Two lines for each finding: what it claims, and its figures."""
    for row in rows:
        indent, mark = (
            "  " * row["depth"],
            f" [{row['expectation']}]" if "expectation" in row else "",
        )
        where = f" with {row['explanatory'][0]}" if row["shape"] == "trend" else ""
        yield f"{indent}{claim(row)}{mark}: {effect(row)}, q {text.probability(row['log10_q'])}"
        details = [
            f"{text.count(row['rows'], 'row')}{where}",
            figures(row, is_crude),
            *remarks(row),
        ]
        yield f"{indent}    {'; '.join(details)}"


def _missed(result: Computed) -> list[Row]:
    """The lines of --expected that no finding bears out or contradicts."""
    table = result.tables.get("expectations")
    return [
        row
        | {"claim": f"{row['direction']} {row['response']} with {wording.side(row['variables'])}"}
        for row in (table.to_arrow().to_pylist() if table else [])
        if row["outcome"] == "not found"
    ]
