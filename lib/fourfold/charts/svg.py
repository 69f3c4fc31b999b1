"""A chart as SVG, which needs no style sheet or script and so can be saved as a file of its own."""

import html
import math
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from fourfold import text
from fourfold.charts import GRID, INK, QUIET, Axis, Chart, Point, Series

WIDE, HALF, NARROW = 960, 480, 380
"""Widths in pixels: of the page, of half of it, and of a phone."""

_LETTER, _LINE = 6.5, 15  # the mean width of a letter, and the height of a line of text
_DOTTED = f'stroke="{INK}" stroke-dasharray="2 3"'


def draw(chart: Chart, width: int) -> str:
    """The chart as an <svg> element. A wide chart drawn narrow leaves out its rows' cells."""
    if chart.wide and width < WIDE:
        chart = replace(chart, columns=(), rows=[row._replace(cells=()) for row in chart.rows])
    canvas = _Canvas(chart.completed(), width)
    marks = (part for series in canvas.chart.series for part in canvas.marks(series))
    parts = [*canvas.legend, *canvas.axes(), *canvas.rows(), *marks, *canvas.counts()]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{canvas.height}" '
        f'viewBox="0 0 {width} {canvas.height}" role="img" aria-label="{_escaped(chart.title)}" '
        f'font-family="Helvetica, Arial, sans-serif" font-size="12" fill="{INK}">'
        f'<rect width="100%" height="100%" fill="white"/>{"".join(parts)}</svg>'
    )


class _Canvas:
    """A chart's layout in pixels: the plot lies from `left` to `right` and `top` to `bottom`."""

    def __init__(self, chart: Chart, width: int) -> None:
        self.chart, self.width = chart, width
        letters = int((0.28 if width == WIDE else 0.38) * width / _LETTER)
        self.names = [_wrapped(row.name, letters, 3) for row in chart.rows]
        cells = [*filter(None, [chart.columns, *(row.cells for row in chart.rows)])]
        self.cell_widths = [_width(column) + 18 for column in zip(*cells)]
        if chart.rows:
            self.left = _width([line for name in self.names for line in name]) + 20
        else:
            self.left = _width([label for _, label in chart.y.ticks]) + 34
        self.right = width - 22 - sum(self.cell_widths)
        self.legend, self.top = self._legend()
        if chart.columns or any(label for _, label in chart.x.guides):
            self.top += _LINE
        self.step = max(36, 8 + _LINE * max(map(len, self.names), default=0))
        self.bottom = self.top + (self.step * len(chart.rows) or (300 if chart.wide else 220))
        self.counted = [each for each in chart.series if each.counts]
        self.height = self.bottom + 46
        if self.counted:
            self.height += (_LINE + 1) * (len(self.counted) + 1)

    def x(self, value: float) -> float:
        return round(self.left + (self.right - self.left) * _share(self.chart.x, value), 1)

    def y(self, value: float) -> float:
        return round(self.bottom + (self.top - self.bottom) * _share(self.chart.y, value), 1)

    def axes(self) -> Iterator[str]:
        """The grid, the ticks, the titles and the guides."""
        chart, left, right, top, bottom = self.chart, self.left, self.right, self.top, self.bottom
        ticks = chart.x.ticks
        gap = min((self.x(b[0]) - self.x(a[0]) for a, b in pairwise(ticks)), default=math.inf)
        every = math.ceil(_width([label for _, label in ticks]) / max(gap, 1)) or 1
        for i, (at, label) in enumerate(ticks):
            yield _path(f"M{self.x(at)} {top}V{bottom}", f'stroke="{GRID}"')
            if i % every == 0:
                yield _text(self.x(at), bottom + 17, label, "middle")
        for at, label in () if chart.rows else chart.y.ticks:
            yield _path(f"M{left} {self.y(at)}H{right}", f'stroke="{GRID}"')
            yield _text(left - 7, self.y(at) + 4, label, "end")
        yield _path(f"M{left} {bottom}H{right}", f'stroke="{QUIET}"')
        title = text.shorten(chart.x.title, int(self.width / _LETTER))
        middle = min((left + right) / 2, self.width - _width([title]) / 2)
        yield _text(middle, bottom + 37, title, "middle")
        title = text.shorten(chart.y.title, int((bottom - top + 40) / _LETTER))
        yield _text(-(top + bottom) / 2, 13, title, "middle", 'transform="rotate(-90)"')
        for at, label in chart.x.guides:
            yield _path(f"M{self.x(at)} {top}V{bottom}", _DOTTED)
            yield _text(self.x(at), top - 5, label, "middle", 'font-weight="bold"')
        for at, label in chart.y.guides:
            yield _path(f"M{left} {self.y(at)}H{right}", _DOTTED)
            yield _text(right, self.y(at) - 4, label, "end")
        if chart.diagonal:
            limits = chart.x.limits, chart.y.limits
            ends = max(low for low, _ in limits), min(high for _, high in limits)
            yield _path("M" + " ".join(f"{self.x(end)} {self.y(end)}" for end in ends), _DOTTED)

    def rows(self) -> Iterator[str]:
        """The name before each row, and the cells after it under their headings."""
        ends = [
            self.width - 4 - sum(self.cell_widths[i + 1 :]) for i in range(len(self.cell_widths))
        ]
        for end, heading in zip(ends, self.chart.columns):
            yield _text(end, self.top - 5, heading, "end", 'font-weight="bold"')
        for i, (row, lines) in enumerate(zip(self.chart.rows, self.names)):
            first = self.y(i) + 4 - _LINE * (len(lines) - 1) / 2
            style = 'font-weight="bold"' if row.is_heading else ""
            if self.chart.wide:
                yield _path(f"M0 {self.y(i - 0.5)}H{self.width}", f'stroke="{GRID}"')
            for j, line in enumerate(lines):
                yield _text(2, first + _LINE * j, line, "start", style)
            yield from (_text(end, self.y(i) + 4, x, "end") for end, x in zip(ends, row.cells))

    def marks(self, series: Series) -> Iterator[str]:
        """A series: its line, its intervals and its points."""
        points, colour = series.points, series.colour
        yield f'<g fill="{colour}" stroke="{colour}" stroke-width="1.5">'
        if series.mark in ("line", "linked", "steps") and points:
            line = self._line([(each.x, each.y) for each in points], series.mark)
            dashes = ' stroke-dasharray="6 4"' if series.dashed else ""
            yield _path(line, f'stroke-width="2"{dashes}')
        if series.mark in ("line", "steps"):
            yield self._band(series)
        elif series.mark == "cloud" and not any(each.note for each in points):
            dots = "".join(f"M{self.x(each.x)} {self.y(each.y)}h0" for each in points)
            yield _path(dots, 'stroke-width="5" stroke-linecap="round" opacity=".7"')
        else:
            yield from (self._point(each, series.mark) for each in points)
        yield "</g>"

    def counts(self) -> Iterator[str]:
        """The table under the x axis."""
        top = self.bottom + 54
        yield _text(2, top, self.chart.counts_title, "start", 'font-weight="bold"')
        for i, series in enumerate(self.counted, 1):
            y = top + (_LINE + 1) * i
            yield _key(series, 2, y - 4)
            for at, count in series.counts:
                yield _text(self.x(at), y, count, "middle", f'fill="{series.colour}"')

    def _legend(self) -> tuple[list[str], int]:
        """The legend, in as many lines as it needs, and the height that it takes."""
        parts, x, y = [], 2, 14
        for series in self.chart.legend:
            name = text.shorten(series.name, int((self.width - 30) / _LETTER))
            if x > 2 and x + 24 + _width([name]) > self.width:
                x, y = 2, y + _LINE + 2
            parts += [_key(series, x, y - 4), _text(x + 24, y, name)]
            x += 38 + _width([name])
        return parts, y + 14 if parts else 10

    def _line(self, spots: Sequence[tuple[float, float]], mark: str) -> str:
        (x, y), *rest = [(self.x(x), self.y(y)) for x, y in spots]
        joint = "H{}V{}" if mark == "steps" else "L{} {}"
        return f"M{x} {y}" + "".join(joint.format(*spot) for spot in rest)

    def _band(self, series: Series) -> str:
        """The intervals of a line, as one shaded area."""
        spots = [(x, low, high) for x, _, low, high, *_ in series.points if low is not None]
        if series.mark == "steps":
            spots = [(x, *one[1:]) for one, next_ in pairwise(spots) for x in (one[0], next_[0])]
        outline = [(x, low) for x, low, _ in spots] + [(x, high) for x, _, high in spots[::-1]]
        area = self._line(outline, "line") if spots else ""  # type: ignore[arg-type]
        return f'<path d="{area}" stroke="none" opacity=".13"/>' if area else ""

    def _point(self, point: Point, mark: str) -> str:
        x, y, across = self.x(point.x), self.y(point.y), bool(self.chart.rows)
        shape = _symbol(mark, x, y, point.size)
        if mark == "bars" and across:
            shape = f'<path d="M{self.x(0)} {y}H{x}" stroke-width="18" opacity=".55"/>'
        elif mark == "bars":
            thick = round(self.x(point.x + (point.size or 0.8)) - x, 1)
            shape = f'<path d="M{x} {self.y(0)}V{y}" stroke-width="{thick}" opacity=".8"/>'
        if point.low is not None and point.high is not None:
            along = f"M{self.x(point.low)} {y}H{self.x(point.high)}" if across else ""
            shape = _path(along or f"M{x} {self.y(point.low)}V{self.y(point.high)}", "") + shape
        return f"<g><title>{_escaped(point.note)}</title>{shape}</g>" if point.note else shape


def _share(axis: Axis, value: float) -> float:
    """How far along an axis a value lies, from 0 to 1."""
    low, high = axis.limits
    if axis.scale == "log":
        low, high, value = (math.log(max(each, low)) for each in (low, high, value))
    return min(1, max(0, (value - low) / (high - low)))


def _symbol(mark: str, x: float, y: float, size: float | None = None) -> str:
    if mark in ("squares", "bars"):
        return f'<rect x="{x - 4:.1f}" y="{y - 4:.1f}" width="8" height="8"/>'
    style = {"rings": ' fill="white"', "cloud": ' stroke="none" opacity=".7"'}.get(mark, "")
    return f'<circle cx="{x}" cy="{y}" r="{(size or 6.5) / 2:.1f}"{style}/>'


def _key(series: Series, x: float, y: float) -> str:
    """What stands for a series in the legend."""
    shape = _symbol(series.mark, x + 9, y)
    if series.mark in ("line", "linked", "steps"):
        dashes = ' stroke-dasharray="5 2"' if series.dashed else ""
        shape = _path(f"M{x} {y}h19", f'stroke-width="2.5"{dashes}')
    return f'<g fill="{series.colour}" stroke="{series.colour}" stroke-width="1.5">{shape}</g>'


def _path(outline: str, style: str) -> str:
    return f'<path d="{outline}" fill="none" {style}/>'


def _text(x: float, y: float, words: str, anchor: str = "start", style: str = "") -> str:
    place = f'x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"'
    return f"<text {place} {style}>{_escaped(words)}</text>" if words else ""


def _wrapped(words: str, letters: int, lines: int) -> list[str]:
    return textwrap.wrap(text.plain(words), letters, max_lines=lines, placeholder=" …")


def _width(lines: Sequence[str]) -> int:
    """About how many pixels the longest of some lines takes."""
    return round(_LETTER * max(map(text.width, lines), default=0))


def _escaped(words: str) -> str:
    return html.escape(text.plain(words))
