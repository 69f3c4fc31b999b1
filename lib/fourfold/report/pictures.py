"""The picture that suits each finding, from curves.parquet and comparisons.parquet."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fourfold import descriptive, text
from fourfold.charts import LESS, MORE, QUIET, Axis, Chart, Label, Point, Series
from fourfold.descriptive import INSIDE, OUTSIDE, PICTURED, STEPS, WITH, WITHOUT
from fourfold.report import wording
from fourfold.report.findings import DIFFERENCE, IN_SUMMARY, Phrases
from fourfold.report.wording import Row


class Picture(NamedTuple):
    chart: Chart
    caption: str


def pictures(say: Phrases) -> dict[str, Picture]:
    """A picture for each of the strongest findings, and for a treatment's overall effects."""
    tables, responses = say.result.tables, say.responses
    if "comparisons" not in tables:
        return {}
    points, compared = (
        wording.grouped(
            (x, key(x["response"], x["rank"])) for x in tables[name].to_arrow().to_pylist()
        )
        for name in ("curves", "comparisons")
    )
    by_name, stored = {each["name"]: each for each in responses}, say.result.json["rules.json"]
    wanted: list[tuple[str, int | None, list[Row]]]
    wanted = [(x["name"], None, []) for x in responses[:IN_SUMMARY] if "treatment" in x]
    wanted += [
        (x["response"], i, x["conditions"])
        for i, x in enumerate(stored["findings"], 1)
        if i <= PICTURED
    ]
    found = {}
    for response, rank, conditions in wanted:
        name = key(response, rank)
        painter = _Painter(say, by_name[response], conditions)
        found[name] = painter.picture(points.get(name, []), compared[name])
    return found


def key(response: str, rank: int | None) -> str:
    """The name of a finding's chart or, without a `rank`, of the treatment's on a response."""
    return f"finding {rank}" if rank else f"treatment {response}"


@dataclass(frozen=True)
class _Painter:
    """Draws one finding, or with no `conditions` a treatment's overall effect."""

    say: Phrases
    response: Row
    conditions: Sequence[Row]

    @property
    def outcome(self) -> str:
        return self.say.names.condition(self.response["name"])

    @property
    def rule(self) -> str:
        return self.say.names.rule(sorted(each["name"] for each in self.conditions))

    @property
    def is_number(self) -> bool:
        return self.response["effect_kind"] == DIFFERENCE

    def picture(self, points: Sequence[Row], compared: Sequence[Row]) -> Picture:
        if not points:
            return self._arms(compared)
        kinds = {
            descriptive.SURVIVAL: self._survival,
            descriptive.ALONG: self._along,
            descriptive.DISTRIBUTION: self._distributions,
            descriptive.CONDITIONS: self._conditions,
        }
        return kinds[points[0]["kind"]](points)

    def _axis(self, centre: str) -> Axis:
        if self.is_number:
            return Axis(f"{centre} {self.outcome}")
        return Axis(f"Rows with {self.outcome}", "percent")

    def _intervals(self, drawn_as: str) -> str:
        """There are none where rows belong to subjects."""
        return "" if self.say.design["subject"] else f" {drawn_as} are 95% intervals."

    def _survival(self, points: Sequence[Row]) -> Picture:
        groups = wording.grouped((x, f"{x['within']} {x['group']}") for x in points)
        ticks = [x["x"] for x in next(iter(groups.values()))[::STEPS]]
        series = []
        for own in groups.values():
            name, colour, dashed = self._style(own[0]["within"], own[0]["group"])
            spots = [Point(x["x"], x["value"], x["low"], x["high"]) for x in own]
            if len(groups) > 2:  # four bands would hide the curves
                spots = [Point(each.x, each.y) for each in spots]
            counts = [(x["x"], f"{x['rows']:,}") for x in own[::STEPS]]
            series.append(Series(name, spots, colour, "steps", dashed, counts))
        least = min((x["low"] or x["value"] for x in points if x["value"] is not None), default=0)
        floor = max(x for x in (0, 0.5, 0.8, 0.9, 0.98) if x <= least)
        time = self.say.names.column(self.say.design["time"])
        x = Axis(time, limits=(0, ticks[-1]), ticks=[(each, f"{each:,.10g}") for each in ticks])
        y = Axis(f"Event-free ({self.outcome})", "percent", (floor, 1))
        chart = Chart("Kaplan-Meier curves", x, y, series, counts_title="Number at risk")
        caption = "Not adjusted." + (self._intervals("Bands") if len(groups) == 2 else "")
        return Picture(chart, caption)

    def _style(self, within: str | None, group: str) -> tuple[str, str, bool]:
        """The name and the colour of a group's curve, and whether it is dashed."""
        if within is None:
            return (self.rule, MORE, False) if group == WITH else ("Other rows", LESS, False)
        arm = self.say.arms(self.response)[group == WITHOUT]
        if within not in (INSIDE, OUTSIDE):
            return arm, MORE if group == WITH else LESS, False
        rows, colour = (self.rule, MORE) if within == INSIDE else ("Other rows", LESS)
        return f"{rows}: {arm}", colour, group == WITHOUT

    def _along(self, points: Sequence[Row]) -> Picture:
        """The response in bins of a number, which are drawn equally wide."""
        names, column = self.say.names, points[0]["column"]
        groups = wording.grouped((x, x["group"]) for x in points)
        ends = [x["x"] for x in groups[WITH]]
        own = [x for x in self.conditions if x["column"] == column and x["cut"] is not None]
        cuts = {sum(end <= float(x["cut"]) for end in ends) - 0.5: x["cut"] for x in own}
        ticks: dict[float, str] = dict(enumerate(map(text.measure, ends)))
        if is_binned := math.isinf(ends[-1]):
            ticks = {i + 0.5: text.measure(end) for i, end in enumerate(ends[:-1])} | cuts
        others = names.rule(sorted(x["name"] for x in self.conditions if x["column"] != column))
        styles = {WITH: (others, MORE, 0.06), WITHOUT: ("Other rows", LESS, -0.06)}
        series = []
        for group, rows in groups.items():
            name, colour, shift = styles[group]
            spots = [
                Point(i + shift if others else i, x["value"], x["low"], x["high"])
                for i, x in enumerate(rows)
            ]
            counts = [(i, f"{x['rows']:,}") for i, x in enumerate(rows)]
            series.append(Series(name, spots, colour, "linked", counts=counts))
        guides = [(at, f"cut at {cut}") for at, cut in cuts.items()]
        limits = -0.5, len(ends) - 0.5
        x = Axis(names.column(column), limits=limits, ticks=sorted(ticks.items()), guides=guides)
        title = f"{self.outcome} along {names.column(column)}"
        caption = "Not adjusted."
        if is_binned:
            caption += " Each point is the rows between two ticks."
        caption += " Lines span the quartiles." if self.is_number else self._intervals("Lines")
        return Picture(Chart(title, x, self._axis("Median"), series, counts_title="Rows"), caption)

    def _distributions(self, points: Sequence[Row]) -> Picture:
        series, ends = [], [x["x"] for x in points if x["group"] == WITH]
        for group, rows in wording.grouped((x, x["group"]) for x in points).items():
            name, colour, _ = self._style(None, group)
            shift = -0.21 if group == WITH else 0.21
            bars = [
                Point(i + shift, x["value"], size=0.42, note=_rows(x)) for i, x in enumerate(rows)
            ]
            series.append(Series(name, bars, colour, "bars"))
        ticks = [(i + 0.5, f"{end:,.10g}") for i, end in enumerate(ends[:-1])]
        x = Axis(self.outcome, limits=(-0.5, len(ends) - 0.5), ticks=ticks)
        chart = Chart(
            f"Distribution of {self.outcome}", x, Axis("Share of the group", "percent"), series
        )
        return Picture(
            chart, "Not adjusted. A bar includes its upper end; the outer bars are open."
        )

    def _conditions(self, points: Sequence[Row]) -> Picture:
        """The risk by how many of a rule's conditions hold."""
        most, rows = len(points) - 1, points[::-1]
        names = [f"{most - i} of the {most}" for i in range(1, most)]
        names = [self.rule, *names, "Other rows" if most == 1 else "None of them"]
        labels = [
            Label(name, [f"{x['rows']:,}", text.risk(x["value"])]) for name, x in zip(names, rows)
        ]
        bars = [Point(x["value"], i, x["low"], x["high"]) for i, x in enumerate(rows)]
        series = [Series("", bars[:1], MORE, "bars"), Series("", bars[1:], LESS, "bars")]
        title = f"{self.outcome} by " + ("group" if most == 1 else "the conditions that hold")
        chart = Chart(title, self._axis(""), Axis(), series, labels, ["Rows", "Risk"])
        return Picture(chart, "Not adjusted." + self._intervals("Lines"))

    def _arms(self, compared: Sequence[Row]) -> Picture:
        """The risk or the mean in each arm: overall, or inside and outside a rule."""
        labels, bars = list[Label](), {WITH: list[Point](), WITHOUT: list[Point]()}
        spell = text.measure if self.is_number else text.risk
        for row in compared:
            if self.conditions:
                heading = self.rule if row["within"] == INSIDE else "Other rows"
                labels.append(Label(heading, is_heading=True))
            for group, arm in zip(bars, self.say.arms(self.response)):
                level, low, high = (row[f"level_{group}{end}"] for end in ("", "_low", "_high"))
                bars[group].append(Point(level, len(labels), low, high))
                labels.append(Label(arm, [f"{row[f'rows_{group}']:,}", spell(level)]))
        series = [
            Series("", own, colour, "squares" if self.is_number else "bars")
            for own, colour in zip(bars.values(), (MORE, QUIET))
        ]
        columns = ["Rows", "Mean" if self.is_number else "Risk"]
        chart = Chart(f"{self.outcome} by arm", self._axis("Mean"), Axis(), series, labels, columns)
        return Picture(chart, "Not adjusted." + self._intervals("Lines"))


def _rows(point: Row) -> str:
    return text.count(point["rows"], "row")
