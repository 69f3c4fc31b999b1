"""The summary and the HTML report of a finished result.

Each command has a module of its name, with `summary(result)` and, if it has a report,
`context(result)` for the template of that name. Nothing here reads the rows or runs a task.
"""

from collections.abc import Callable
from importlib import import_module

from fourfold import progress
from fourfold.results.computed import Computed
from fourfold.results.stored import REPORT, SUMMARY


def renderers(command: str) -> dict[str, Callable[[Computed], str]]:
    """The function that makes each of a command's files for people to read."""
    has_report = command in ("mine", "fields", "fit")
    return {SUMMARY: _summary, REPORT: _report} if has_report else {SUMMARY: _summary}


def _summary(result: Computed) -> str:
    return import_module(f"{__name__}.{result.settings.command}").summary(result)


def _report(result: Computed) -> str:
    with progress.stage("report", "making the report"):
        from fourfold.report import page

        context = import_module(f"{__name__}.{result.settings.command}").context(result)
        return page.render(result, context)
