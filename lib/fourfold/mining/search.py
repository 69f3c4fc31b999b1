"""The mining stage: all the closed frequent patterns of a table, with their 2×2 tables."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fourfold import progress
from fourfold.config import Settings
from fourfold.data.dataset import Dataset
from fourfold.data.patterns import Counted
from fourfold.mining.fpgrowth import fpgrowth
from fourfold.mining.growth import grow, too_many
from fourfold.mining.tasks import scope_of
from fourfold.mining.thresholds import least_support, narrowed
from fourfold.mining.tree import Scope

_MINERS = {"growth": grow, "fpgrowth": fpgrowth}
_WIDE_NOTE = (
    "The table is wide, so auto support was raised: patterns were mined among the {:,} variables "
    "that most often occur with a response. --min-support sets another threshold."
)


@dataclass(frozen=True)
class SearchResult:
    """The patterns that were found, and the thresholds that were used."""

    counted: Counted
    min_support: NDArray[np.int64]  # of each variable; 0 unless it is a response that was searched
    notes: tuple[str, ...]


def search(dataset: Dataset, settings: Settings) -> SearchResult:
    """Mine and count. `settings.contrast` must be resolved to `pure` or `rest`."""
    least = least_support(settings, dataset.rows)
    with progress.stage("mine", "mining patterns"):
        scope = scope_of(dataset, least, settings)
        floors = np.full(scope.responses, least)
        if settings.auto_support:
            scope, floors = narrowed(dataset, scope)
        counted, thresholds = Counted.concatenate([]), floors
        if 0 < scope.responses < len(scope.variables):
            alone = settings.correction == "permutation" or dataset.design.has_model
            miner = _each_alone if alone else _MINERS[settings.miner]
            counted, thresholds = miner(dataset, scope, floors, settings)
    # The miners prune by a lower bound on the sizes of cores.
    fits = counted.has_cores_within(settings.max_responses, settings.max_explanatory)
    min_support = np.zeros(len(dataset.variables), np.int64)
    min_support[scope.variables[: scope.responses]] = thresholds
    notes = (_WIDE_NOTE.format(len(scope.variables) - scope.responses),) * bool(any(floors > least))
    return SearchResult(
        counted if fits.all() else counted.take(np.flatnonzero(fits)), min_support, notes
    )


def _each_alone(
    dataset: Dataset, scope: Scope, floors: NDArray[np.int64], settings: Settings
) -> tuple[Counted, NDArray[np.int64]]:
    """Mine each response without the others, as a permutation test does."""
    parts, thresholds = [], []
    for item, response in enumerate(scope.variables[: scope.responses]):
        alone, floor = scope.alone(response), floors[item : item + 1]
        counted, threshold = _MINERS[settings.miner](dataset, alone, floor, settings)
        counted = counted.take(np.flatnonzero(counted.has_cores_within(1, scope.max_explanatory)))
        parts.append(counted)
        thresholds.append(threshold)
        if sum(map(len, parts)) > settings.max_patterns:
            raise too_many(settings, "a higher --min-support")
    return Counted.concatenate(parts), np.concatenate(thresholds)
