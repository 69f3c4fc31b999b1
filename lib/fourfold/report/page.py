"""Rendering the HTML templates. All that they print is escaped, except our own static files."""

import math
from functools import cache
from typing import Any

import jinja2
from markupsafe import Markup

from fourfold import text
from fourfold.charts import Chart, svg
from fourfold.config import Settings
from fourfold.execution import kernel_cache
from fourfold.options import flag
from fourfold.report import wording
from fourfold.report.references import REFERENCES
from fourfold.results.computed import Computed
from fourfold.version import __version__

_UNSHOWN = ("out", "overwrite", "csv", "master", "quiet", "broadcast_limit")  # change no figure


def render(result: Computed, context: dict[str, Any], charts: dict[str, Chart]) -> str:
    """Fill the template of a result's command with `context`, and with what all pages show."""
    shared = {
        "settings": result.settings,
        "options": _options(result.settings),
        "facts": result.facts,
        "source": result.input_name,
        "left_out": result.left_out,
        # The page is passed on, so it names the input without its folders.
        "notes": [x.replace(result.path or "", result.input_name or "") for x in result.notes],
    }
    references: dict[str, None] = {}

    def cite(*keys: str) -> str:
        """As in "[1, 2]". The page lists the sources in the order of their first citation."""
        references.update(dict.fromkeys(REFERENCES[key] for key in keys))
        return str(sorted(list(references).index(REFERENCES[key]) + 1 for key in keys))

    template = _environment().get_template(f"{result.settings.command}.html")
    return template.render(shared | context, charts=charts, cite=cite, references=references)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        bytecode_cache=_compiled_templates(),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: text.plain(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"wording": wording, "version": __version__, "svg": _svg}
    environment.filters |= {
        "counted": text.count,
        "listing": text.listing,
        "percent": text.percent,
        "probability": text.probability,
        "number": lambda value: text.number(value).replace("inf", "∞"),
        "ratio": text.ratio,
        "measure": text.measure,
        "shares": _shares,
        "sentence": lambda words: words[:1].upper() + words[1:],
        "condition": lambda name, say: say.names.condition(name),
        "whole": "{:,}".format,
        "sort_key": _sort_key,
    }
    return environment


def _compiled_templates() -> jinja2.BytecodeCache | None:
    """Jinja notices a change in a template, and the version stands for one in the options above."""
    folder = kernel_cache.root()
    pattern = f"template-{__version__}-{jinja2.__version__}-%s"
    return jinja2.FileSystemBytecodeCache(str(folder), pattern) if folder else None


def _svg(chart: Chart) -> Markup:
    """A chart's drawing. A wide one is also drawn narrow, and the style sheet shows one of them."""
    widths = (svg.WIDE, svg.NARROW) if chart.wide else (svg.HALF,)
    return Markup("".join(svg.draw(chart, width) for width in widths))


def _shares(row: wording.Row, name: str) -> str:
    """As in "74.2 (69.1 to 78.7)": a share and its interval, in percent."""
    value, low, high = (text.risk(row[name + end]).rstrip("%") for end in ("", "_low", "_high"))
    return value if row[f"{name}_low"] is None else f"{value} ({low} to {high})"


def _sort_key(value: float | None) -> str:
    """A number as JavaScript reads it. What has none sorts last."""
    return "" if value is None or math.isnan(value) else f"{value:.8g}".replace("inf", "Infinity")


def _options(settings: Settings) -> list[dict[str, Any]]:
    """The options that shaped the result: those that were set, then the defaults."""
    defaults = Settings(command=settings.command).as_json()
    shown = [
        {
            "flag": flag(name),
            "value": ", ".join(value) if isinstance(value, list) else str(value),
            "default": value == defaults[name],
        }
        for name, value in settings.as_json().items()
        if name not in _UNSHOWN and value not in (None, [])
    ]
    return sorted(shown, key=lambda option: option["default"])
