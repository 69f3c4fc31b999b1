"""The main job: read, mine, count, test, correct and rank."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fourfold import execution, progress
from fourfold.config import Settings
from fourfold.data.dataset import EXPLANATORY, Dataset
from fourfold.encoding.loading import load
from fourfold.errors import InputError
from fourfold.findings.expected import Expectation, read_expected
from fourfold.mining.ranking import Ranked, rank
from fourfold.mining.search import search
from fourfold.mining.thresholds import least_support

if TYPE_CHECKING:
    from fourfold.results.result import Result


def run(settings: Settings, *inputs: Any) -> "Result":
    """Run `settings.command` on its inputs, and write the result if `settings.out` is set."""
    from fourfold.results import store
    from fourfold.results.commands import PIPELINES
    from fourfold.results.result import result_of

    read = [*inputs, settings.join, settings.model, settings.expected]
    engine = execution.choose(settings, read)
    if settings.out is not None:
        store.check_target(settings.out, settings.overwrite, read)
    with progress.Clock(settings.quiet).running(), execution.running(engine):
        result = result_of(PIPELINES[settings.command](settings, *inputs), read)
        if settings.out is not None:
            result.write(settings.out, overwrite=settings.overwrite, csv=settings.csv)
    return result


@dataclass(frozen=True)
class Mined:
    dataset: Dataset
    settings: Settings  # with the contrast resolved
    min_support: NDArray[np.int64]  # of each variable; 0 unless it is a response that was searched
    ranked: Ranked
    expectations: tuple[Expectation, ...] = ()


def mine(data: Any, settings: Settings) -> Mined:
    """The ranked patterns of a file or a table."""
    return mine_dataset(load(data, settings), settings)


def mine_dataset(dataset: Dataset, settings: Settings) -> Mined:
    settings = replace(settings, contrast=_contrast(dataset, settings))
    expectations = read_expected(dataset, settings)
    if settings.correction == "permutation":
        from fourfold.mining.permutation import check_shuffles

        check_shuffles(dataset, settings)

    found = search(
        dataset, replace(settings, max_explanatory=None) if settings.approximate else settings
    )
    counted, strata, shuffled = found.counted, None, None
    if settings.approximate:
        from fourfold.approximate.patterns import approximate

        counted = approximate(counted, dataset, settings, least_support(settings, dataset.rows))
    if settings.strata:
        from fourfold.mining.strata import Strata, retest

        strata = Strata.of(dataset, settings.strata)
        counted = retest(counted, dataset, strata, settings)
    if settings.correction == "permutation":
        from fourfold.mining.permutation import shuffle

        shuffled = shuffle(dataset, counted, strata, settings)
    with progress.stage("test", "testing and ranking"):
        ranked = rank(counted, dataset, settings, shuffled)
    return Mined(dataset, settings, found.min_support, ranked, expectations)


def _contrast(dataset: Dataset, settings: Settings) -> str:
    """`auto` is `rest` where "all 0" means nothing, as for the values of a category."""
    variables = dataset.variables
    explanatory = variables.usable(EXPLANATORY)
    of_levels = explanatory[np.isin(variables.kind[explanatory], ["category", "number"])]
    if settings.contrast != "auto" or not len(of_levels):
        return "pure" if settings.contrast == "auto" else settings.contrast
    if settings.approximate:
        first = of_levels[0]
        raise InputError(
            f"Approximate patterns need contrast pure, but {variables.column[first]!r} is a "
            f"{variables.kind[first]} column, which makes it rest. Leave such columns out with "
            "--ignore, or give --contrast pure."
        )
    return "rest"
