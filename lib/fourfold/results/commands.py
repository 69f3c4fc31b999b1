"""Each command's pipeline, and the files that its outcome becomes.

The imports are late, so that a command loads only what it runs.
"""

import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from fourfold import progress
from fourfold.config import Settings
from fourfold.results.contents import REPORT, SUMMARY, Fresh, opened
from fourfold.results.tables import DriverTable, PiecedTable

Makers = dict[str, Callable[[], Any]]


def mine(settings: Settings, data: Any) -> Fresh:
    from fourfold import pipeline
    from fourfold.mining.schema import PATTERNS
    from fourfold.report.digest import Digest
    from fourfold.report.summary import mine_summary

    mined = pipeline.mine(data, settings)
    ranked, digest = mined.ranked, Digest(mined)
    makers: Makers = {
        "patterns.parquet": lambda: DriverTable(PATTERNS, ranked.batches, ranked.to_arrow),
        "findings.parquet": lambda: digest.findings.table,
        "variables.parquet": lambda: digest.variables,
        "encoding.json": lambda: mined.dataset.encoding,
        SUMMARY: lambda: mine_summary(digest),
        REPORT: partial(_report, "mine", digest, data),
    }
    if settings.expected:
        makers["expectations.parquet"] = lambda: digest.findings.expectations
    facts = {"rows": mined.dataset.rows, "patterns": len(ranked), "significant": ranked.significant}
    return _fresh(mined.settings, data, facts, makers)


def fields(settings: Settings, data: Any) -> Fresh:
    from fourfold.records.fields import fields

    related = fields(data, settings)
    makers: Makers = {
        **_tables(related, "fields", "terms"),
        SUMMARY: related.summary,
        REPORT: partial(_report, "fields", related, data),
    }
    return _fresh(related.settings, data, related.facts, makers)


def fit(settings: Settings, data: Any) -> Fresh:
    from fourfold.records.fitting import fit

    fitted = fit(data, settings)
    makers: Makers = {
        **_tables(fitted, "weights", "validation", "roc", "calibration"),
        "model.json": fitted.model.as_json,
        SUMMARY: fitted.summary,
        REPORT: partial(_report, "fit", fitted, data),
    }
    return _fresh(fitted.settings, data, fitted.facts, makers)


def score(settings: Settings, data: Any) -> Fresh:
    from fourfold.records.scoring import score

    scored = score(data, settings)
    makers: Makers = {
        "scores.parquet": lambda: PiecedTable(scored.schema, scored.scores),
        SUMMARY: scored.summary,
    }
    return _fresh(scored.settings, data, scored.facts, makers)


def check(settings: Settings, result: Any, data: Any) -> Fresh:
    from fourfold.findings.checking import check

    checked = check(opened(result, "mine"), data, settings)
    makers = _tables(checked, "checks") | {SUMMARY: checked.summary}
    return _fresh(checked.settings, data, checked.facts, makers)


PIPELINES: dict[str, Callable[..., Fresh]] = {
    each.__name__: each for each in (mine, fields, fit, score, check)
}


def _fresh(settings: Settings, data: Any, facts: Mapping[str, Any], makers: Makers) -> Fresh:
    about = {"command": settings.command, "input": _name_of(data)}
    return Fresh(about | dict(facts) | {"settings": settings.as_json()}, makers)


def _tables(outcome: Any, *names: str) -> Makers:
    return {f"{name}.parquet": partial(getattr, outcome, name) for name in names}


def _report(command: str, outcome: Any, data: Any) -> str:
    with progress.stage("report", "making the report"):
        from fourfold.report.page import render

        source = _name_of(data)
        return render(command, outcome, os.fsdecode(data) if source else "", source)


def _name_of(data: Any) -> str | None:
    """An input's file name. Its folders say more about the user than about the result."""
    is_path = isinstance(data, str | os.PathLike)
    return os.path.basename(os.fsdecode(data).rstrip("/")) if is_path else None
