"""The findings in words, which the summaries and the reports of `mine` and `check` share."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from fourfold import text
from fourfold.report import wording
from fourfold.report.names import Names
from fourfold.report.wording import Row
from fourfold.results.computed import Computed

ODDS, HAZARD, DIFFERENCE = "odds ratio", "hazard ratio", "difference"

IN_SUMMARY = 30  # findings

_IN_FULL = 5  # with more responses than this, those without a finding are only counted
_STEPS = {ODDS: ("less often", "more often"), HAZARD: ("lower risk", "higher risk")}
_TESTED = "may only reflect how widely a row was tested"

OVERSTATED = (
    "An effect that a search picked out tends to be overstated; --holdout or check gives a fair "
    "estimate."
)


def interval(row: Row, name: str, kind: str) -> str:
    """As in "3.90 (2.71 to 5.70)", from the columns `name`, `name_low` and `name_high`."""
    values = [row.get(name + end) for end in ("", "_low", "_high")]
    value, low, high = text.alike(values) if kind == DIFFERENCE else map(text.ratio, values)
    return value if values[1] is None else f"{value} ({low} to {high})"


def effect(row: Row) -> str:
    """As in "odds ratio 3.90 (2.71 to 5.70)", with what it compares if that is not plain."""
    said = f"{row['effect_kind']} {interval(row, 'effect', row['effect_kind'])}"
    if row.get("effect_elsewhere") is not None:
        return f"{said}, elsewhere {interval(row, 'effect_elsewhere', row['effect_kind'])}"
    return f"{said} {span(row)}".rstrip()


def span(row: Row) -> str:
    """As in "for 140 against 99": the quartiles that a trend's effect compares."""
    if row.get("trend_from") is None:
        return ""
    return f"for {text.measure(row['trend_to'], 4)} against {text.measure(row['trend_from'], 4)}"


def observed_and_expected(row: Row) -> tuple[str, str]:
    """The two figures of a finding's rows: rates, counts of events, or values of a number."""
    observed, expected = row["observed"], row["expected"]
    if row["effect_kind"] == ODDS:
        return text.rates(observed, expected)
    if row["effect_kind"] == HAZARD:
        return text.count(round(observed), "event"), f"{expected:,.{int(expected < 99.5)}f}"
    centre = "median" if row["effect_elsewhere"] is None else "mean"
    return f"{centre} {text.measure(observed)}", text.measure(expected)


def nested(findings: Sequence[Row]) -> dict[str, list[Row]]:
    """The findings of each response by rank, but with each `depth` deep under its parent."""
    parents = {row["rank"]: row["parent"] for row in findings}

    def lineage(rank: int) -> list[int]:
        return [*lineage(parents[rank]), rank] if parents[rank] in parents else [rank]

    children = wording.grouped(parents.items())
    rows = [
        {**row, "depth": len(lineage(row["rank"])) - 1, "children": children.get(row["rank"], [])}
        for row in findings
    ]
    groups = wording.grouped((row, row["response"][0]) for row in rows)
    return {name: sorted(own, key=lambda x: lineage(x["rank"])) for name, own in groups.items()}


@dataclass(frozen=True)
class Phrases:
    """What is said of a result's findings and responses."""

    result: Computed
    names: Names
    design: Row

    @classmethod
    def of(cls, result: Computed, for_report: bool) -> "Phrases":
        encoding = result.details["encoding"]
        labels = result.details["labels"] if for_report else None
        roles = dict.fromkeys(["adjust", "time", "treatment", "subject", "weight"])
        return cls(result, Names(encoding, labels), roles | encoding.get("design", {}))

    @cached_property
    def responses(self) -> list[Row]:
        """What run.json says of each. One with no rows to search has no effect to show either."""
        return [
            each if each["rows"] else {key: x for key, x in each.items() if key != "treatment"}
            for each in self.result.facts["responses"]
        ]

    def claim(self, row: Row) -> str:
        """As in "more often with crp > 8", "higher with sex = male" or "rises with age"."""
        more, is_trend = row["direction"] == "more", row["shape"] == "trend"
        rule = self.term(row)
        if self.design["treatment"]:
            return f"the treatment's effect {'changes' if is_trend else 'differs'} with {rule}"
        if is_trend:
            risk = "" if row["effect_kind"] == DIFFERENCE else "risk "
            return f"{risk}{'rises' if more else 'falls'} with {rule}"
        return f"{_STEPS.get(row['effect_kind'], ('lower', 'higher'))[more]} with {rule}"

    def term(self, row: Row) -> str:
        """A finding's rule or, for a trend, its number."""
        conditions, is_trend = row["explanatory"], row["shape"] == "trend"
        return self.names.column_of(conditions[0]) if is_trend else self.names.rule(conditions)

    def figures(self, row: Row, is_crude: bool = False) -> str:
        """The rows, and their figure beside the expected one or, if `is_crude`, the others'."""
        seen, usual = observed_and_expected(row)
        rows = text.count(row["rows"], "row")
        if row["shape"] == "trend":
            rows += f" with {self.names.rule(row['explanatory'])}"
        rows += ": among the treated, " if self.design["treatment"] else ": "
        if is_crude and row["effect_kind"] == ODDS:
            return f"{rows}{seen} with, {usual} without"
        verb = "were" if row["effect_kind"] == HAZARD else "was"
        return f"{rows}{seen} where {usual} {verb} expected"

    def remarks(self, row: Row) -> Iterator[str]:
        """What else is known of a finding."""
        if row["parent"]:
            yield f"the effect comes on top of finding {row['parent']}, which holds here too"
        if inner := [*map(str, row["children"])]:
            which = f"{text.noun(len(inner), 'finding')} {text.listing(inner)}"
            yield f"the effect is that in its rows outside {which}"
        if others := row["alternatives"]:
            # One that is not a column is a word or an item.
            names = self.names
            spelt = [names.column(x) if names.is_column(x) else names.condition(x) for x in others]
            yield f"could as well be said of {text.listing(spelt, 3)}"
        if row.get("holdout_effect") is not None:
            verdict = "replicates" if row["replicates"] else "does not replicate"
            yield f"held-out rows: {interval(row, 'holdout_effect', row['effect_kind'])}, {verdict}"
        elif "replicates" in row:
            yield "the held-out rows cannot test it"

    def size(self, response: Row) -> str:
        """As in "1,200 rows, 310 with it; adjusted for age"."""
        size = text.count(response["rows"], "row")
        if response["subjects"]:
            size += f" of {text.count(response['subjects'], 'subject')}"
        if time := self.design["time"]:
            size += f", {text.count(response['cases'] or 0, 'event')}"
            size += f"; follow-up in {self.names.column(time)}"
        elif response["cases"] is not None:
            size += f", {response['cases']:,} with it"
        return "; ".join([size, *self.allowances()])

    def allowances(self) -> list[str]:
        """What the options have the model allow for."""
        lists = {
            "adjusted for": self.design["adjust"],
            "within strata of": self.result.settings.strata,
        }
        return [f"{words} {self.names.columns(own)}" for words, own in lists.items() if own]

    def arms(self, response: Row) -> tuple[str, str]:
        """As in ("arm = drug", "arm = placebo")."""
        column, overall = self.names.column(self.design["treatment"]), response["treatment"]
        return f"{column} = {overall['arm']}", f"{column} = {overall['other_arm']}"

    def before(self, response: Row) -> Iterator[str]:
        """What is said of a response ahead of its findings: the treatment's overall effect."""
        if overall := response.get("treatment"):
            arms = f"{self.arms(response)[0]} against {overall['other_arm']}"
            p = text.probability(overall["log10_p"])
            yield f"Overall effect of {arms}: {effect(overall)}, p = {p}."
            if rules := overall["goes_with_treatment"]:
                yield (
                    f"The arms do not look randomised: the treatment goes with "
                    f"{self._rules(rules)}. The overall effect allows for that only if --adjust "
                    "names those columns."
                )

    def after(self, response: Row) -> Iterator[str]:
        """What is said of a response below its findings."""
        most = self.result.settings.max_findings
        if not response["rows"]:
            yield "It does not vary in the rows that could be used."
        elif most and not response["findings"]:
            yield " ".join(self._nothing(response))
        if rules := response["only_without_blanks"]:
            yield f"Not counted, as they {_TESTED}: {self._rules(rules)}."
        if response["stopped"]:
            yield f"Stopped at --max-findings {most}; there are more."

    def miss(self, response: Row) -> str:
        """As in "a trend in age (q = 0.18)": what came nearest to being a response's finding."""
        miss = response["nearest_miss"]
        rule = f"a trend in {self.term(miss)}" if miss["shape"] == "trend" else self.term(miss)
        return f"{rule} (q = {text.probability(miss['log10_q'])})"

    def listed(self, shown: Iterable[str]) -> list[Row]:
        """The responses that get a heading: those with findings, and the rest if they are few."""
        by_name = {each["name"]: each for each in self.responses}
        if self.design["treatment"]:
            are_few = len(by_name) <= IN_SUMMARY
        else:
            are_few = len(by_name) <= _IN_FULL and self.result.settings.max_findings > 0
        return [by_name[name] for name in dict.fromkeys([*shown, *(by_name if are_few else ())])]

    def is_crude(self, response: Row) -> bool:
        """Whether nothing else is in the model of the response's one finding."""
        in_model = self.allowances() or self.design["treatment"] or self.design["subject"]
        return response["findings"] == 1 and not in_model

    def closing(self, listed: Sequence[Row]) -> Iterator[str]:
        """What is said after the `listed` responses: of the others, and of them all."""
        settings, responses = self.result.settings, self.responses
        if not settings.max_findings:
            yield "No findings were sought, as --max-findings is 0."
        else:
            yield from self._unlisted([each for each in responses if each not in listed])
        if missed := self._missed():
            yield f"Expected, but not found: {'; '.join(missed)}."
        if uneven := [self.names.condition(x["name"]) for x in responses if x["follows_blanks"]]:
            yield (
                f"A row's count of blanks goes with {text.listing(uneven, 3)}, so a finding had to "
                "pass both with and without that count in the model."
            )
        if self.design["treatment"]:
            yield "Give only columns that were measured before the treatment began."
        if settings.holdout:
            share, unit = float(settings.holdout), "subjects" if self.design["subject"] else "rows"
            yield f"{text.percent(share)} of the {unit} were held out of the search for findings."
        elif any(each["findings"] for each in responses):
            yield OVERSTATED

    def summary(self) -> list[str]:
        """The lines of the first findings under their responses, and what was done to find them."""
        table = self.result.tables["findings"].to_arrow()
        shown, lines = nested(table[:IN_SUMMARY].to_pylist()), []
        listed = self.listed(shown)
        for response in listed:
            lines.append(f"{self.names.condition(response['name'])} ({self.size(response)})")
            entries = self._entries(shown.get(response["name"], []), self.is_crude(response))
            lines += [f"  {x}" for x in (*self.before(response), *entries, *self.after(response))]
            lines.append("")
        if len(table) > IN_SUMMARY:
            lines += [
                f"... and {len(table) - IN_SUMMARY:,} more findings, in findings.parquet.",
                "",
            ]
        if len(table):
            lines.append(
                'Intervals are 95%. "Expected" is for the same rows without that one finding.'
            )
        return [*lines, *self.closing(listed)]

    def _entries(self, rows: Sequence[Row], is_crude: bool) -> Iterator[str]:
        for row in rows:
            number = f"{'   ' * row['depth']}{row['rank']}. "
            mark = f" [{row['expectation']}]" if "expectation" in row else ""
            q = text.probability(row["log10_q"])
            yield f"{number}{self.claim(row)}{mark}"
            details = [self.figures(row, is_crude), f"{effect(row)}, q = {q}", *self.remarks(row)]
            yield from (" " * len(number) + each for each in details)

    def _nothing(self, response: Row) -> Iterator[str]:
        """That nothing was found, what came nearest, and how much could have been missed."""
        is_trial = "treatment" in response
        yield "No subgroup responds differently." if is_trial else "No findings."
        if response.get("nearest_miss"):
            yield f"The nearest miss is {self.miss(response)}."
        if size := response.get("detectable_effect"):
            kind = response["effect_kind"]
            about = text.measure(float(f"{size:.2g}"))
            if kind != DIFFERENCE and size < 1.1:  # which two digits could show as 1, or no effect
                about = text.measure(1 + float(f"{size - 1:.1g}"), digits=6)
            shown = f"{'An' if kind == ODDS else 'A'} {kind} of about {about}"
            if is_trial:
                fold = "" if kind == DIFFERENCE else "-fold"
                shown = f"Subgroups whose effects lay about {about}{fold} apart"
            yield f"{shown} would likely have shown."

    def _unlisted(self, responses: Sequence[Row]) -> Iterator[str]:
        """What `after` would say of each of many responses, in a sentence for them all."""

        def which(wanted: Callable[[Row], object]) -> str:
            own = [self.names.condition(each["name"]) for each in responses if wanted(each)]
            return f"{text.count(len(own), 'response')}: {text.listing(own, 3)}" if own else ""

        if names := which(lambda each: not each["findings"]):
            yield f"No findings for {names}."
        if near := [each for each in responses if each.get("nearest_miss")]:
            best = min(near, key=lambda each: each["nearest_miss"]["log10_q"])
            name = self.names.condition(best["name"])
            yield f"The nearest miss is {self.miss(best)}, for {name}."
        if names := which(lambda each: each["only_without_blanks"]):
            yield f"Rules that {_TESTED} were not counted for {names}."
        if names := which(lambda each: each["stopped"]):
            yield f"Stopped at --max-findings {self.result.settings.max_findings} for {names}."

    def _rules(self, rules: Sequence[Sequence[str]]) -> str:
        shown = [*map(self.names.rule, rules[:3]), *text.more(len(rules) - 3, "and {} more")]
        return "; ".join(shown)

    def _missed(self) -> list[str]:
        """The first lines of --expected that no finding bears out or contradicts."""
        table = self.result.tables.get("expectations")
        every = table.to_arrow().to_pylist() if table else []
        rows = [x for x in every if x["outcome"] == "not found"]
        claims = [
            f"{x['direction']} {self.names.condition(x['response'])} with "
            f"{self.names.rule(x['variables'])}"
            for x in rows[:_IN_FULL]
        ]
        return claims + text.more(len(rows) - _IN_FULL, "and {} more")
