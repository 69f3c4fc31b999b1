"""A chart as a matplotlib figure. Only `Result.plot` imports this."""

import textwrap

import numpy as np
from matplotlib import pyplot as plt
from matplotlib import ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fourfold import text
from fourfold.charts import GRID, INK, Axis, Chart, Series

_DOTTED = {"color": INK, "linestyle": ":", "linewidth": 1}
_LINES = ("line", "linked", "steps")


def draw(chart: Chart) -> Figure:
    """A pyplot figure with one pair of axes."""
    full = chart.completed()
    counted = [each for each in full.series if each.counts]
    height = 1.7 + 0.42 * len(chart.rows) if chart.rows else 4.4 + 0.25 * len(counted)
    with plt.rc_context({"figure.max_open_warning": 0}):
        figure, axes = plt.subplots(
            figsize=(10 if chart.wide else 6.8, height), layout="constrained"
        )
    figure.suptitle(_literal(textwrap.fill(chart.title, 66)), fontsize="medium", weight="bold")
    handles = {id(each): _marks(axes, each, bool(chart.rows)) for each in full.series}
    _axis(axes, "x", full.x, bool(chart.x.ticks))
    _axis(axes, "y", full.y, bool(chart.y.ticks))
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_axisbelow(True)
    axes.grid(axis="x" if chart.rows else "both", color=GRID)
    if chart.diagonal:
        axes.axline((0.5, 0.5), (1, 1), **_DOTTED)  # type: ignore[arg-type]
    if chart.rows:
        _rows(axes, chart)
    if counted:
        _counts(axes, full, counted)
    if legend := full.legend:
        names = [_literal(text.shorten(each.name, 60)) for each in legend]
        shown = [handles[id(each)] for each in legend]
        columns = 3 if sum(map(len, names)) < 60 else 1
        figure.legend(shown, names, loc="outside lower center", ncols=columns, frameon=False)
    return figure


def _marks(axes: Axes, series: Series, across: bool) -> Artist:
    """Draw a series, and return what stands for it in the legend."""
    x, y, low, high, size = np.array([each[:5] for each in series.points], float).reshape(-1, 5).T
    mark, colour = series.mark, series.colour
    if mark in ("line", "steps"):
        step = "post" if mark == "steps" else None
        axes.fill_between(x, low, high, step=step, color=colour, alpha=0.13, lw=0)  # type: ignore[arg-type]
    elif across:
        axes.hlines(y, low, high, color=colour)
    else:
        axes.vlines(x, low, high, color=colour)
    if mark == "bars":
        if across:
            return axes.barh(y, x, 0.55, color=colour, alpha=0.55)[0]
        return axes.bar(x, y, np.nan_to_num(size, nan=0.8), color=colour, alpha=0.8)[0]
    if mark not in ("line", "steps"):
        face = "white" if mark == "rings" else colour
        area, shape = (0.8 * np.nan_to_num(size, nan=7)) ** 2, "s" if mark == "squares" else "o"
        alpha = 0.6 if mark == "cloud" else 1
        dots = axes.scatter(
            x, y, area, face, marker=shape, edgecolors=colour, alpha=alpha, zorder=3
        )
        if mark not in _LINES:
            return dots
    style = "steps-post" if mark == "steps" else "default"
    return axes.plot(x, y, "--" if series.dashed else "-", color=colour, drawstyle=style)[0]


def _axis(axes: Axes, name: str, axis: Axis, has_own_ticks: bool) -> None:
    scale = "log" if axis.scale == "log" else "linear"
    axes.set(**{f"{name}scale": scale, f"{name}label": _literal(axis.title)})
    own = axes.xaxis if name == "x" else axes.yaxis
    if has_own_ticks or axis.scale == "log":
        own.set_ticks([at for at, _ in axis.ticks], [_literal(label) for _, label in axis.ticks])
        own.set_minor_locator(ticker.NullLocator())
    elif axis.scale == "percent":
        own.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    axes.set(**{f"{name}lim": axis.limits})
    for at, label in axis.guides:
        (axes.axvline if name == "x" else axes.axhline)(at, **_DOTTED)  # type: ignore[arg-type]
        place, units = ((at, 1.0), ("data", "axes fraction"))
        if name == "y":
            place, units = place[::-1], units[::-1]
        axes.annotate(_literal(label), place, xycoords=units, ha="center", va="bottom")


def _rows(axes: Axes, chart: Chart) -> None:
    """The name before each row, and the cells after it under their headings."""
    names = [_literal(textwrap.fill(text.plain(x.name), 40, max_lines=2)) for x in chart.rows]
    axes.set_yticks(range(len(names)), names)
    for row, label in zip(chart.rows, axes.get_yticklabels()):
        label.set_fontweight("bold" if row.is_heading else "normal")
    lines = [(float(i), row.cells) for i, row in enumerate(chart.rows) if row.cells]
    if chart.columns:
        lines.append((-0.8, chart.columns))
    ends = np.cumsum([12 + 5.6 * max(map(len, x)) for x in zip(*(cells for _, cells in lines))])
    for y, cells in lines:
        for end, cell in zip(ends, cells):
            _note(axes, cell, (1, y), ("axes fraction", "data"), (end, 0), ha="right")


def _counts(axes: Axes, chart: Chart, counted: list[Series]) -> None:
    """The table under the x axis."""
    _note(axes, chart.counts_title, (0, 0), "axes fraction", (-40, -42), weight="bold")
    for i, series in enumerate(counted, 1):
        for at, count in series.counts:
            units, style = ("data", "axes fraction"), {"ha": "center", "color": series.colour}
            _note(axes, count, (at, 0), units, (0, -42 - 13 * i), **style)


def _note(axes: Axes, words: str, place: tuple, units: object, offset: tuple, **style: str) -> None:
    """Text outside the axes, at an offset in points from a place on their edge."""
    outside = {"textcoords": "offset points", "annotation_clip": False, "va": "center"}
    axes.annotate(_literal(words), place, offset, units, fontsize=9, **outside, **style)  # type: ignore[arg-type]


def _literal(words: str) -> str:
    """Text that matplotlib shows as it is. It would read a formula between dollar signs."""
    return "\n".join(map(text.plain, words.split("\n"))).replace("$", r"\$")
