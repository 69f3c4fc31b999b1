"""Filling the templates. Everything that they print is escaped, except our own static files."""

import math
from functools import cache
from importlib import import_module, util
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from fourfold import text
from fourfold.config import Settings, options_of
from fourfold.options import flag
from fourfold.report import wording
from fourfold.report.charts import Figure
from fourfold.version import __version__

_UNSHOWN = ("out", "overwrite", "csv", "master", "quiet", "broadcast_limit")  # change no figure


def render(command: str, outcome: Any, path: str, source: str | None) -> str:
    """The report on a command's outcome. It calls the input `source` where a note has `path`."""
    context = import_module(f"{__package__}.{command}").context(outcome)
    context |= {"path": path, "source": source, "options": _options(context["settings"])}
    figures: list[Figure] = []

    def chart(figure: Figure) -> int:
        figures.append(figure)
        return len(figures) - 1

    template = _environment().get_template(f"{command}.html")
    return template.render(context, figures=figures, place=chart)


def notebook_view(summary: str) -> str:
    """A result as a notebook shows it: without scripts, and in the notebook's own colours."""
    style = "white-space:pre-wrap;line-height:1.45;padding:.5em 1em;border-left:3px solid #2b6a99"
    return Markup('<pre style="{}">{}</pre>').format(style, summary)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: text.plain(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.globals |= {"wording": wording, "version": __version__, "plotly": _plotly}
    environment.filters |= {
        "counted": text.count,
        "listing": text.listing,
        "percent": text.percent,
        "probability": text.probability,
        "number": lambda value: text.number(value).replace("inf", "∞"),
        "whole": "{:,}".format,
        "sort_key": _sort_key,
    }
    return environment


def _plotly() -> Markup:
    """The chart library, read from its package without importing that."""
    spec = util.find_spec("plotly")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("The report needs plotly: pip install plotly", name="plotly")
    return Markup((Path(spec.origin).parent / "package_data/plotly.min.js").read_text("utf-8"))


def _sort_key(value: float | None) -> str:
    """A number as JavaScript reads it. What has none sorts last."""
    return "" if value is None or math.isnan(value) else f"{value:.12g}".replace("inf", "Infinity")


def _options(settings: Settings) -> list[dict[str, Any]]:
    """The options that shaped the result: those that were set, then the defaults."""
    defaults, declared = Settings(command=settings.command).as_json(), options_of(settings.command)
    shown = [
        {
            "flag": flag(name),
            "value": ", ".join(value) if isinstance(value, list) else str(value),
            "help": declared[name].help,
            "default": value == defaults[name],
        }
        for name, value in settings.as_json().items()
        if name not in _UNSHOWN and value not in (None, [])
    ]
    return sorted(shown, key=lambda option: option["default"])
