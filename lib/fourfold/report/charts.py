"""What every chart shares. A chart is a Plotly figure as plain JSON, which the page draws."""

import html
import math
from collections.abc import Iterable, Sequence
from typing import Any

from fourfold import text

Figure = dict[str, Any]

MORE, LESS, QUIET, INK, GRID = "#b8431a", "#1f6699", "#9aa3ad", "#1d2630", "#e8ebee"
PALETTE = (LESS, MORE, "#1b8268", "#8a4fa3", "#b07d00", "#c2407f", "#4aa3c7", "#5b6570")


def label(*parts: str, most: int = 90) -> str:
    """Lines of users' text. Plotly reads tags in any label, so every name passes through here."""
    shown = (text.shorten(text.plain(part), most) for part in parts)
    return "<br>".join(html.escape(part, quote=False) for part in shown)


def figure(traces: Sequence[dict[str, Any]], height: int, **layout: Any) -> Figure:
    """A figure in the report's style, without its empty traces."""
    base = {
        "height": height,
        "margin": {"l": 10, "r": 16, "t": 30, "b": 10},
        "font": {"family": "system-ui, Helvetica, Arial, sans-serif", "size": 13, "color": INK},
        "hovermode": "closest",
        "hoverlabel": {"bgcolor": "white", "bordercolor": QUIET, "font": {"color": INK}},
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
    }
    return {"data": [trace for trace in traces if len(trace["x"])], "layout": base | layout}


def axis(title: str = "", **more: Any) -> dict[str, Any]:
    heading = {"text": title, "font": {"size": 13}, "standoff": 10}
    style = {"automargin": True, "gridcolor": GRID, "zeroline": False, "ticklabelstandoff": 6}
    return {"title": heading} | style | more


def log_axis(title: str, values: Iterable[float]) -> dict[str, Any]:
    """A logarithmic axis that spans the values, with its ticks as plain numbers."""
    logs = [math.log10(value) for value in values if 0 < value < math.inf]
    room = 0.05 * max(1, max(logs) - min(logs))
    low, high = min(logs) - room, max(logs) + room
    steps = (1, 2, 5) if high - low < 3 else (1,)
    every = math.ceil((high - low) / 9)
    powers = [power for power in range(math.floor(low), math.ceil(high) + 1) if power % every == 0]
    ticks = [step * 10.0**power for power in powers for step in steps]
    labels = [text.number(tick) for tick in ticks]
    return axis(title, type="log", range=[low, high], tickvals=ticks, ticktext=labels)


def points(name: str, spots: Sequence[tuple[float, float, str]], **marker: Any) -> dict[str, Any]:
    """A scatter trace from (x, y, the text to show on hovering). Texts come from `label`."""
    return {
        "type": "scatter",
        "mode": "markers",
        "name": name,
        "x": [float(f"{x:.5g}") for x, _, _ in spots],
        "y": [float(f"{y:.5g}") for _, y, _ in spots],
        "hovertext": [hover for _, _, hover in spots],
        "hoverinfo": "text",
        "marker": marker,
    }


def guide(x: Sequence[float], y: Sequence[float], **more: Any) -> dict[str, Any]:
    """A dotted line of reference, such as an odds ratio of 1."""
    ends = {"x0": x[0], "x1": x[1], "y0": y[0], "y1": y[1]}
    line = {"color": "#6b7580", "width": 1, "dash": "dot"}
    return {"type": "line", "layer": "between", "line": line} | ends | more
