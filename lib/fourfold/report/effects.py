"""The findings' crude and adjusted effects side by side, in a table and in forest plots."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from fourfold import text
from fourfold.charts import INK, LESS, MORE, QUIET, Axis, Chart, Label, Mark, Point, Series
from fourfold.descriptive import ALL, INSIDE, OUTSIDE
from fourfold.report import wording
from fourfold.report.findings import DIFFERENCE, Phrases, interval, span
from fourfold.report.wording import Row

_FOREST_LINES = 16  # so that one plot fits a printed page


class Line(NamedTuple):
    """The estimates of one effect: a finding's or, under a treatment, that in some rows."""

    response: str
    name: str
    kind: str
    rows: int
    values: Row  # a row of comparisons.parquet or checks.parquet, with `effect` and its interval
    finding: Row | None = None


class Estimate(NamedTuple):
    """A kind of estimate that a forest plot shows on each line."""

    name: str
    column: str
    colour: str
    mark: Mark


CRUDE = Estimate("Crude", "crude_effect", QUIET, "rings")
ADJUSTED = Estimate("Adjusted", "effect", LESS, "squares")
HELD_OUT = Estimate("Held-out rows", "holdout_effect", MORE, "points")
EARLIER = Estimate("Earlier", "earlier_effect", QUIET, "rings")
NEW = Estimate("New rows", "effect", INK, "squares")


def lines(say: Phrases, shown: Mapping[str, Sequence[Row]]) -> Iterator[Line]:
    """A line for each of the `shown` findings. A treatment has one overall, and two for each."""
    table = say.result.tables.get("comparisons")
    rows = table.to_arrow().to_pylist() if table else []
    compared = {(row["response"], row["rank"], row["within"]): row for row in rows}

    def line(response: Row, within: str | None, name: str, own: Row, column: str) -> Line:
        values = compared[response["name"], own.get("rank"), within]
        values = values | {f"effect{end}": own[column + end] for end in ("", "_low", "_high")}
        size = values["rows_with"] + values["rows_without"]
        if within != OUTSIDE:
            values |= {key: value for key, value in own.items() if key.startswith("holdout_")}
        spelt, finding = say.names.condition(response["name"]), own if "rank" in own else None
        return Line(spelt, name, own["effect_kind"], size, values, finding)

    for response in say.listed(shown):
        if overall := response.get("treatment"):
            yield line(response, ALL, "All rows", overall, "effect")
        for row in shown.get(response["name"], ()):
            if overall:
                rule = say.names.rule(row["explanatory"])
                yield line(response, INSIDE, f"{row['rank']}. {rule}", row, "effect")
                yield line(response, OUTSIDE, "Other rows", row, "effect_elsewhere")
            else:
                yield line(response, None, name_of(say, row), row, "effect")


def name_of(say: Phrases, row: Row) -> str:
    """As in "2. smoker = Yes" and "3. age, for 65 against 45"."""
    return ", ".join(filter(None, [f"{row['rank']}. {say.term(row)}", span(row)]))


def forests(all_lines: Sequence[Line], estimates: Sequence[Estimate]) -> dict[str, Chart]:
    """Plots of one kind of effect each. Differences, being in their own units, are kept apart."""
    alike = wording.grouped(
        (x, (x.kind, x.response if x.kind == DIFFERENCE else None)) for x in all_lines
    )
    starts = [(own, at) for own in alike.values() for at in range(0, len(own), _FOREST_LINES)]
    return {
        f"forest {number}" if number > 1 else "forest": _forest(own[at:][:_FOREST_LINES], estimates)
        for number, (own, at) in enumerate(starts, 1)
    }


def _forest(shown: Sequence[Line], estimates: Sequence[Estimate]) -> Chart:
    kind, labels, places = shown[0].kind, list[Label](), []
    responses = list(dict.fromkeys(line.response for line in shown))
    printed = estimates[-2:] if len(estimates) > 2 else estimates
    for response, own in groupby(shown, lambda line: line.response):
        if len(responses) > 1:
            labels.append(Label(response, is_heading=True))
        for line in own:
            places.append(len(labels))
            cells = [
                interval(line.values, x.column, kind) if x.column in line.values else ""
                for x in printed
            ]
            labels.append(Label(line.name, [f"{line.rows:,}", *cells]))

    def series(number: int, each: Estimate) -> Series:
        shift = (number - (len(estimates) - 1) / 2) * 0.66 / len(estimates)
        ends = [[x.values.get(each.column + end) for end in ("", "_low", "_high")] for x in shown]
        points = [
            Point(x, y + shift, low, high)
            for y, (x, low, high) in zip(places, ends)
            if x is not None
        ]
        return Series(each.name, points, each.colour, each.mark)

    title = f"{kind.capitalize()}s for {text.listing(responses, 1)}"
    axis = Axis(f"{kind.capitalize()} (95% interval)", "log", guides=[(1, "")])
    axis = Axis(axis.title, guides=[(0, "")]) if kind == DIFFERENCE else axis
    columns = ["Rows", *(each.name for each in printed)]
    drawn = [series(*each) for each in enumerate(estimates)]
    return Chart(title, axis, Axis(), drawn, labels, columns, wide=True)
