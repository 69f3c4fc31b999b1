"""The summary and the HTML report of a finished result.

Each command has a module of its name, with `summary(result)`. If it has a report, there are also
`context(result)` for the template of that name, and `charts(result)`, which `Result.plot` draws
too. Nothing here reads the rows or runs a task.
"""

from collections.abc import Callable
from importlib import import_module
from types import ModuleType

from fourfold import progress
from fourfold.results.computed import CHARTS, Computed
from fourfold.results.stored import REPORT, SUMMARY


def renderers(command: str) -> dict[str, Callable[[Computed], str]]:
    """The function that makes each of a command's files for people to read."""
    has_report = command not in ("score", "describe")
    return {SUMMARY: _summary} | ({REPORT: _report, CHARTS: _charts} if has_report else {})


def _module(result: Computed) -> ModuleType:
    return import_module(f"{__name__}.{result.settings.command}")


def _summary(result: Computed) -> str:
    return _module(result).summary(result)


def _report(result: Computed) -> str:
    with progress.stage("report", "making the report"):
        from fourfold.report import page

        return page.render(result, _module(result).context(result), _module(result).charts(result))


def _charts(result: Computed) -> str:
    from fourfold.charts import to_json

    return to_json(_module(result).charts(result))
