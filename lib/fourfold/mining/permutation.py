"""Westfall and Young's correction: how often a search of shuffled data does as well."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fourfold import progress
from fourfold.config import Settings
from fourfold.data.blocks import BLOCK_ROWS, Block, Plane, gather_rows
from fourfold.data.dataset import RESPONSE, Dataset
from fourfold.data.patterns import Counted
from fourfold.errors import InputError
from fourfold.execution import engine
from fourfold.mining.ranking import Shuffled
from fourfold.mining.rows import blocks_on_driver
from fourfold.mining.search_kernels import Scope, Share
from fourfold.mining.shuffle_search import Trial, best_log_p
from fourfold.mining.sites import scope_of
from fourfold.mining.strata import Strata, log_p_of
from fourfold.mining.thresholds import least_support
from fourfold.stats import tests
from fourfold.stats.measures import Floats

MOST_BITS = 2**33
"""A task holds a bit for each row and frequent variable, and 2,048 more for the shuffles."""

MOST_STRATA = 4096

_TIE = 1e-7  # in ln p: tables that are equally probable count as ties, however they round


def check_shuffles(dataset: Dataset, settings: Settings) -> None:
    """Refuse, before any mining, what cannot succeed."""
    least = least_support(settings, dataset.rows)
    responses = len(dataset.variables.usable(RESPONSE, least))
    if responses / (1 + settings.permutations) > settings.alpha * (1 + 1e-12):
        raise InputError(
            f"With {responses} responses and --permutations {settings.permutations}, no q-value "
            f"can reach --alpha {settings.alpha}. Give at least "
            f"{math.ceil(responses / settings.alpha) - 1}, or fewer responses."
        )
    frequent = np.count_nonzero(dataset.variables.ones >= least)
    if dataset.rows * (frequent + 2048) > MOST_BITS:
        raise InputError(
            f"--correction permutation holds the table in each task, and {dataset.rows:,} rows of "
            f"{frequent:,} frequent variables are too many (rows × (variables + 2,048) may be "
            f"{MOST_BITS:,}). Give another --correction, or a higher --min-support."
        )


def shuffle(
    dataset: Dataset, counted: Counted, strata: Strata | None, settings: Settings
) -> Shuffled:
    """Repeat the search on shuffles of each response that has patterns, and give their verdict."""
    if strata and strata.number > MOST_STRATA:
        raise InputError(
            f"--correction permutation takes up to {MOST_STRATA:,} strata, and --strata gives "
            f"{strata.number:,}. Give another --correction, or coarser strata."
        )
    scope = scope_of(
        dataset, least_support(settings, dataset.rows), replace(settings, max_responses=None)
    )
    best: dict[int, Floats] = {}
    with progress.stage("shuffle", "searching shuffled data"):
        responses = np.unique(counted.patterns.responses.items)
        if len(responses):
            blocks = blocks_on_driver(
                dataset, np.append(scope.variables, strata.variables if strata else [])
            )
            levels = np.concatenate(
                [strata.levels(b) if strata else np.zeros(b.rows, int) for b in blocks]
            )
            order = np.lexsort([_fingerprints(blocks, scope.variables[scope.responses :]), levels])
        for response in responses:
            trial = _trial(blocks, order, levels, scope.alone(response), dataset, settings)
            best[response] = np.sort(_best(trial, settings))

    def log_q(response: NDArray[np.int32], log_p: Floats) -> Floats:
        as_good = np.zeros(len(log_p))
        for each, shuffled in best.items():
            own = response == each
            as_good[own] = np.searchsorted(shuffled, log_p[own] + _TIE, side="right")
        return np.log(np.minimum(1, scope.responses * (1 + as_good) / (1 + settings.permutations)))

    return log_q


def _best(trial: Trial, settings: Settings) -> Floats:
    """Each task takes a share of the search, under all the shuffles."""
    seeds: NDArray = np.random.SeedSequence(settings.seed).generate_state(
        settings.permutations, np.uint64
    )
    testing = Settings(test=settings.test, alternative=settings.alternative)

    def test(tables: NDArray[np.int64]) -> Floats:
        if stratified:
            return log_p_of(tables, testing)
        return tests.log_p(tables[:, 0], testing.test, testing.alternative)

    stratified, parts = bool(settings.strata), engine().cores
    with engine().broadcast(trial) as sent:
        shares = [Share(part, parts) for part in range(parts)]
        return np.min(
            engine().run(lambda share: best_log_p(sent.value, seeds, share, test), shares), axis=0
        )


def _fingerprints(blocks: Sequence[Block], variables: NDArray[np.int32]) -> NDArray[np.uint64]:
    """A hash of each row. Sorted by it, rows meet the same shuffles in whatever order they came."""
    keys = np.zeros((2, variables.max() + 1), np.uint64)
    keys[:, variables] = (
        np.random.SeedSequence(0).generate_state(2 * len(variables), np.uint64).reshape(2, -1)
    )
    prints = [np.zeros(block.rows, np.uint64) for block in blocks]
    for block, of_rows in zip(blocks, prints):
        for plane, key in zip([block.ones, block.unknown], keys):
            variable, row = plane.only(variables).pairs()
            np.add.at(of_rows, row, key[variable])
    return np.concatenate(prints)


def _trial(
    blocks: Sequence[Block],
    order: NDArray[np.int64],
    levels: NDArray[np.int64],
    scope: Scope,
    dataset: Dataset,
    settings: Settings,
) -> Trial:
    """Put the rows where the response is known first, and make its variable mark them."""
    response = scope.variables[:1]
    values = np.concatenate([block.to_matrix(response)[:, 0] for block in blocks])
    known = order[values[order] >= 0]
    _, firsts = np.unique(levels[known], return_index=True)
    ones = np.add.reduceat(values[known], firsts, dtype=np.int64)
    # The other rows matter only as witnesses of cores.
    wanted = np.append(known, order[values[order] < 0]) if scope.max_explanatory else known
    explanatory = [block.only(scope.variables[1:]) for block in blocks]
    arranged = []
    for start in range(0, len(wanted), BLOCK_ROWS):
        block = _rows_at(explanatory, wanted[start : start + BLOCK_ROWS])
        marked = np.arange(min(block.rows, len(known) - start))
        mark = Plane.of_pairs(np.repeat(response, len(marked)), marked, block.rows)
        arranged.append(replace(block, ones=Plane.stack([block.ones, mark])))
    threshold, pure = least_support(settings, dataset.rows), settings.contrast == "pure"
    strata = np.append(firsts, len(known))
    return Trial(arranged, scope, strata, ones, threshold, pure, settings.test == "fisher")


def _rows_at(blocks: Sequence[Block], rows: NDArray[np.int64]) -> Block:
    """The given rows of the whole table, in that order."""
    offsets, ascending = np.cumsum([0] + [block.rows for block in blocks]), np.sort(rows)
    parts = np.split(ascending, np.searchsorted(ascending, offsets[1:-1]))
    gathered = gather_rows(blocks, [part - offset for part, offset in zip(parts, offsets)])
    return gathered.take(np.searchsorted(ascending, rows))
