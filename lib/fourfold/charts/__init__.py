"""Charts, described once as plain data: `svg` draws them in the report, `figures` in matplotlib.

All their text is plain text, which each of the two escapes in its own way.
"""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, NamedTuple

from fourfold import text

MORE, LESS, QUIET, INK, GRID = "#b8431a", "#1f6699", "#7d8792", "#1d2630", "#e8ebee"
PALETTE = (LESS, MORE, "#1b8268", "#8a4fa3", "#b07d00", "#c2407f", "#4aa3c7", "#5b6570")

Mark = Literal["points", "cloud", "squares", "rings", "bars", "line", "linked", "steps"]
"""`cloud` is many faint points, and `linked` is points joined by a line."""


class Point(NamedTuple):
    """A point, with any interval: along x in a chart with `rows`, and otherwise along y."""

    x: float
    y: float
    low: float | None = None
    high: float | None = None
    size: float | None = None  # a diameter in pixels, or a bar's width in units of its axis
    note: str = ""  # shown on hovering


@dataclass(frozen=True)
class Series:
    """Points that are drawn alike. The legend lists each name once, and leaves out empty ones."""

    name: str
    points: Sequence[Point]
    colour: str = LESS
    mark: Mark = "points"
    dashed: bool = False
    counts: Sequence[tuple[float, str]] = ()  # printed under the x axis, as numbers at risk are


@dataclass(frozen=True)
class Axis:
    """An axis. By default it spans the points and the guides, with ticks at round numbers."""

    title: str = ""
    scale: Literal["linear", "log", "percent"] = "linear"
    limits: Sequence[float] = ()
    ticks: Sequence[tuple[float, str]] = ()
    guides: Sequence[tuple[float, str]] = ()  # dotted lines across the chart, with their labels

    def spanning(self, values: Sequence[float]) -> "Axis":
        """The axis with its limits and its ticks filled in."""
        values = [*values, *(at for at, _ in self.guides)]
        if self.scale == "log":
            low, high = _padded([math.log10(each) for each in values if each > 0], 0.5)
            low, high = self.limits or (10**low, 10**high)
            ticks = _log_ticks(low, high)
        else:
            low, high = self.limits or _padded(values, 0)
            if not self.limits and self.scale == "percent":
                low = 0
            ticks = text.round_numbers(low, high)
        spell = (lambda x: f"{100 * x:g}%") if self.scale == "percent" else "{:,.10g}".format
        labelled = self.ticks or [(tick, spell(tick)) for tick in ticks]
        return replace(self, limits=(low, high), ticks=labelled)


class Label(NamedTuple):
    """One row of a chart such as a forest plot: its name, and the figures printed at its end."""

    name: str
    cells: Sequence[str] = ()
    is_heading: bool = False


@dataclass(frozen=True)
class Chart:
    """A chart. If it has `rows`, a point's y is the position of its row, counted from the top."""

    title: str
    x: Axis
    y: Axis
    series: Sequence[Series]
    rows: Sequence[Label] = ()
    columns: Sequence[str] = ()  # the headings of the rows' cells
    counts_title: str = ""
    diagonal: bool = False  # a dotted line where y equals x
    wide: bool = False  # whether it takes the whole width of a page

    @property
    def legend(self) -> list[Series]:
        """The first series of each name."""
        first: dict[str, Series] = {}
        for each in self.series:
            first.setdefault(each.name, each)
        return [each for name, each in first.items() if name]

    def completed(self) -> "Chart":
        """The chart without the points that cannot be drawn, and with both axes filled in."""
        series = [replace(each, points=_finite(each.points)) for each in self.series]
        points = [point for each in series for point in each.points]
        xs, ys = [point.x for point in points], [point.y for point in points]
        ends = [end for point in points for end in (point.low, point.high) if end is not None]
        (xs if self.rows else ys).extend(ends)
        y = Axis(limits=(len(self.rows) - 0.5, -0.5)) if self.rows else self.y.spanning(ys)
        drawn = [each for each in series if each.points or each.counts]
        return replace(self, x=self.x.spanning(xs), y=y, series=drawn)


def to_json(charts: Mapping[str, Chart]) -> str:
    """The text of charts.json."""

    def stored(chart: Chart) -> dict[str, Any]:
        series = [vars(each) | {"points": _finite(each.points)} for each in chart.series]
        return vars(chart) | {"x": asdict(chart.x), "y": asdict(chart.y), "series": series}

    return json.dumps({name: stored(chart) for name, chart in charts.items()}, allow_nan=False)


def from_json(stored: str) -> dict[str, Chart]:
    """The inverse of `to_json`."""

    def series(fields: dict[str, Any]) -> Series:
        fields["points"] = [Point(*each) for each in fields["points"]]
        return Series(**fields)

    def chart(fields: dict[str, Any]) -> Chart:
        fields |= {"x": Axis(**fields["x"]), "y": Axis(**fields["y"])}
        fields["series"] = [series(each) for each in fields["series"]]
        fields["rows"] = [Label(*each) for each in fields["rows"]]
        return Chart(**fields)

    return {name: chart(fields) for name, fields in json.loads(stored).items()}


def _finite(points: Sequence[Point]) -> list[Point]:
    """The points that have a place, each without its interval unless both ends are finite."""

    def are_finite(*values: float | None) -> bool:
        return all(each is not None and math.isfinite(each) for each in values)

    return [
        point if are_finite(point.low, point.high) else point._replace(low=None, high=None)
        for point in points
        if are_finite(point.x, point.y)
    ]


def _padded(values: Sequence[float], least: float) -> tuple[float, float]:
    """The range of some values, with a margin. `least` is the smallest span that it allows for."""
    low, high = min(values, default=0), max(values, default=1)
    room = 0.06 * (max(least, high - low) or abs(high) or 1)
    return low - room, high + room


def _log_ticks(low: float, high: float) -> list[float]:
    span = math.log10(high) - math.log10(low)
    steps = (1, 1.2, 1.5, 2, 3, 5, 7) if span < 0.9 else (1, 2, 5) if span < 2.6 else (1,)
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    ticks = (step * 10.0**x for x in powers if x % math.ceil(span / 6) == 0 for step in steps)
    return [tick for tick in ticks if low <= tick <= high]
