"""The Python functions, and `run`, the entry that they share with the command line.

Every option of a command is a keyword of its function, with `_` for `-`, and `config=` names a TOML
file of them. `data` is a path, a Spark or pandas DataFrame, or an Arrow table.
"""

import os
from typing import TYPE_CHECKING, Any, cast

from fourfold import execution, progress
from fourfold.config import Settings
from fourfold.results import store

if TYPE_CHECKING:
    from fourfold.results.result import (
        CheckResult,
        FieldsResult,
        FitResult,
        MineResult,
        Result,
        ScoreResult,
    )


def mine(data: Any, **options: Any) -> "MineResult":
    """Find every closed pattern that links `response=` to the other columns, and test each.

    >>> result = fourfold.mine("assays.csv", response="chr_*", min_support=20)
    >>> result.findings       # the few distinct things that the patterns say
    >>> result.patterns       # all of them, as a Spark DataFrame
    >>> result.write("out")   # Parquet files and report.html

    `data` is a path, a Spark or pandas DataFrame, or an Arrow table. The keywords are the options
    of `fourfold mine --help`, with `_` for `-`. A fault in either raises `InputError`.
    """
    return cast("MineResult", run(Settings.of("mine", **options), data))


def fields(data: Any, **options: Any) -> "FieldsResult":
    """Test the column `response=` against each other column, and against each of their terms.

    The keywords are the options of `fourfold fields --help`, with `_` for `-`.
    """
    return cast("FieldsResult", run(Settings.of("fields", **options), data))


def fit(data: Any, **options: Any) -> "FitResult":
    """Fit and cross-validate a model that predicts the column `response=`, and gives its reasons.

    The keywords are the options of `fourfold fit --help`, with `_` for `-`.
    """
    return cast("FitResult", run(Settings.of("fit", **options), data))


def score(data: Any, model: Any = None, **options: Any) -> "ScoreResult":
    """Apply a model to new records. `model` is what `fit` returned, or the folder that it wrote.

    The keywords are the options of `fourfold score --help`, with `_` for `-`.
    """
    return cast("ScoreResult", run(Settings.of("score", model=model, **options), data))


def check(result: Any, data: Any, **options: Any) -> "CheckResult":
    """Retest findings on new data. `result` is what `mine` returned, or the folder that it wrote.

    The keywords are the options of `fourfold check --help`, with `_` for `-`.
    """
    return cast("CheckResult", run(Settings.of("check", **options), result, data))


def load(path: str | os.PathLike[str]) -> Any:
    """Reopen a stored result or model, as the kind of `Result` that its command returns."""
    from fourfold.results.contents import opened
    from fourfold.results.result import result_of

    return result_of(opened(path))


def run(settings: Settings, *inputs: Any) -> "Result":
    """Run `settings.command` on its inputs, and write the result if `settings.out` is set."""
    read = [*inputs, settings.join, settings.model, settings.expected]
    engine = execution.choose(settings, read)
    if settings.out is not None:
        store.check_target(settings.out, settings.overwrite, read)

    from fourfold.results.commands import PIPELINES
    from fourfold.results.result import result_of

    with progress.Clock(settings.quiet).running(), execution.running(engine):
        result = result_of(PIPELINES[settings.command](settings, *inputs), read)
        if settings.out is not None:
            result.write(settings.out, overwrite=settings.overwrite, csv=settings.csv)
    return result
