"""The min-p permutation correction (Westfall and Young 1993).

The search is repeated on permutations of the response. A pattern's q-value is the share of them
whose smallest p-value is at most its own, times the number of responses, and never less than p.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtrc

from fourfold import progress
from fourfold.config import Settings
from fourfold.data.blocks import BLOCK_ROWS, Block, Plane, gather_rows, unpack
from fourfold.data.dataset import RESPONSE, Dataset
from fourfold.data.patterns import Counted
from fourfold.data.types import Floats, Words
from fourfold.errors import InputError
from fourfold.execution import engine
from fourfold.mining.exchangeable import blanks_by_row, exchangeable_groups
from fourfold.mining.permutation_kernels import (
    Candidates,
    Workspace,
    advance_permuted,
)
from fourfold.mining.permutation_sampling import PER_VECTOR, Groups, draw
from fourfold.mining.ranking import PermutationQ
from fourfold.mining.rows import blocks_on_driver
from fourfold.mining.strata import Strata
from fourfold.mining.tasks import scope_of
from fourfold.mining.thresholds import least_support
from fourfold.mining.tree import Branch, Root, Scope, Share, TreeSearch, bit_matrix
from fourfold.mining.tree_state import DONE, NEEDS_ROOM
from fourfold.stats.strata import log_p

MOST_BITS = 2**33
"""A task holds a bit for each row and frequent variable, and 2,048 more for the permutations."""

MOST_STRATA = 4096

_AT_ONCE = 2 * PER_VECTOR  # permutations in one walk
_TIE = 1e-7  # in ln p: tables that are equally probable count as ties, however they round


class Design(NamedTuple):
    """A response to permute. The rows where it is known come first, by stratum and group."""

    blocks: Sequence[Block]  # full but for the last; the response's variable marks those rows
    scope: Scope
    strata: NDArray[np.int64]  # the first row of each, and then the end
    groups: Groups
    threshold: int
    pure: bool
    exact: bool  # whether the test is Fisher's


def check_permutations(dataset: Dataset, settings: Settings) -> None:
    """Refuse, before any mining, too few permutations or too large a table."""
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


def permute(
    dataset: Dataset, counted: Counted, strata: Strata | None, settings: Settings
) -> PermutationQ:
    """Search permutations of each response that has patterns. Returns the function for ln q."""
    if strata and strata.number > MOST_STRATA:
        raise InputError(
            f"--correction permutation takes up to {MOST_STRATA:,} strata, and --strata gives "
            f"{strata.number:,}. Give another --correction, or coarser strata."
        )
    scope = scope_of(
        dataset, least_support(settings, dataset.rows), replace(settings, max_responses=None)
    )
    best: dict[int, Floats] = {}
    with progress.stage("permute", "searching permuted data"):
        responses = np.unique(counted.patterns.responses.items)
        if len(responses):
            blocks = blocks_on_driver(
                dataset, np.append(scope.variables, strata.variables if strata else [])
            )
            levels = np.concatenate(
                [strata.levels(b) if strata else np.zeros(b.rows, int) for b in blocks]
            )
            order = np.lexsort([_row_hashes(blocks, scope.variables[scope.responses :]), levels])
            blanks = blanks_by_row(blocks, scope.variables[scope.responses :])
        for response in progress.each(responses, "responses"):
            design = _design(
                blocks, order, levels, blanks, scope.alone(response), dataset, settings
            )
            best[response] = np.sort(_best(design, settings))

    def log_q(response: NDArray[np.int32], observed: Floats) -> Floats:
        as_good = np.zeros(len(observed))
        for each, smallest in best.items():
            own = response == each
            as_good[own] = np.searchsorted(smallest, observed[own] + _TIE, side="right")
        q = scope.responses * (1 + as_good) / (1 + settings.permutations)
        return np.clip(np.log(q), observed, 0)

    return log_q


def _best(design: Design, settings: Settings) -> Floats:
    """The smallest ln p under each permutation. Each task searches a share of the tree."""
    seeds: NDArray = np.random.SeedSequence(settings.seed).generate_state(
        settings.permutations, np.uint64
    )
    test = partial(log_p, test=settings.test, alternative=settings.alternative)
    parts = engine().cores
    with engine().broadcast(design) as sent:
        shares = [Share(part, parts) for part in range(parts)]
        return np.min(
            engine().run(lambda share: best_log_p(sent.value, seeds, share, test), shares), axis=0
        )


def _row_hashes(blocks: Sequence[Block], variables: NDArray[np.int32]) -> NDArray[np.uint64]:
    """A hash of each row. Sorting by it makes the permutations independent of the rows' order."""
    keys = np.zeros((2, variables.max() + 1), np.uint64)
    keys[:, variables] = (
        np.random.SeedSequence(0).generate_state(2 * len(variables), np.uint64).reshape(2, -1)
    )
    hashes = [np.zeros(block.rows, np.uint64) for block in blocks]
    for block, of_rows in zip(blocks, hashes):
        for plane, key in zip([block.ones, block.unknown], keys):
            dense, bits, sparse, lists = plane.only(variables)
            of_rows += np.einsum("i,ij->j", key[dense], unpack(bits, block.rows))
            np.add.at(of_rows, lists.items, np.repeat(key[sparse], lists.sizes))
    return np.concatenate(hashes)


def _design(
    blocks: Sequence[Block],
    order: NDArray[np.int64],
    levels: NDArray[np.int64],
    blanks: NDArray[np.int64],
    scope: Scope,
    dataset: Dataset,
    settings: Settings,
) -> Design:
    """Put the rows where the response is known first, and make its variable mark them."""
    response = scope.variables[:1]
    values = np.concatenate([block.to_matrix(response)[:, 0] for block in blocks])
    known = order[values[order] >= 0]
    _, firsts = np.unique(levels[known], return_index=True)
    group = exchangeable_groups(blanks[known], levels[known], values[known])
    starts = np.append(0, np.cumsum(np.bincount(group)))
    groups = Groups(starts, np.bincount(group, values[known]).astype(np.int64))
    known = known[np.argsort(group, kind="stable")]
    # The other rows matter only to the sizes of cores.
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
    return Design(arranged, scope, strata, groups, threshold, pure, settings.test == "fisher")


def _rows_at(blocks: Sequence[Block], rows: NDArray[np.int64]) -> Block:
    """The given rows of the whole table, in that order."""
    offsets, ascending = np.cumsum([0] + [block.rows for block in blocks]), np.sort(rows)
    parts = np.split(ascending, np.searchsorted(ascending, offsets[1:-1]))
    gathered = gather_rows(blocks, [part - offset for part, offset in zip(parts, offsets)])
    return gathered.take(np.searchsorted(ascending, rows))


def best_log_p(
    design: Design, seeds: Words, share: Share, test: Callable[[NDArray[np.int64]], Floats]
) -> Floats:
    """For each seed's permutation, the smallest ln p in a share of the tree.

    `test` gives ln p for tables of [n, strata, 4].
    """
    variables = design.scope.variables
    ones = bit_matrix([block.ones for block in design.blocks], variables)
    excluded = bit_matrix([block.unknown for block in design.blocks], variables)
    if design.pure:
        excluded |= ones
    scope = design.scope._replace(core_bits=ones if design.scope.max_explanatory else None)
    search = TreeSearch(Root.of(design.blocks, scope, as_bitsets=True), scope)
    rounds = [seeds[start : start + _AT_ONCE] for start in range(0, len(seeds), _AT_ONCE)]
    return np.concatenate(
        [_one_walk(search, design, excluded, some, share, test) for some in rounds]
    )


def _one_walk(
    search: TreeSearch, design: Design, excluded: Words, seeds: Words, share: Share, test: Callable
) -> Floats:
    """`best_log_p` for as many permutations as one walk serves."""
    permutations = draw(design.strata, design.groups, seeds, excluded.shape[1])
    size, strata = len(permutations.by_permutation), len(design.strata) - 1
    work = Workspace(
        threshold=design.threshold,
        doubtful=_fewest_rows(design, 0.5 / len(seeds)),
        worst=0.0,
        best=np.where(np.arange(size) < len(seeds), 0.0, -np.inf),
        attainable=_attainable(design, complete=not design.pure and not excluded.any()),
        exact=design.exact,
        excluded=excluded,
        rows=np.zeros((2, excluded.shape[1]), np.uint64),
        sizes=np.zeros((2, strata), np.int64),
        support=np.zeros(size, np.int32),
        b=np.zeros(strata * size, np.int32),
        excess=np.zeros(size),
        variance=np.zeros(size),
        bound_at=np.zeros(design.strata[-1] + 1),
    )
    room = 2 * size
    candidates = Candidates(
        np.zeros(1, np.int64), np.empty(room, np.int64), np.empty((room, strata, 4), np.int64)
    )
    search.start(Branch(0, np.empty(0, int), _fewest_rows(design, 1e-13)), share)
    status = NEEDS_ROOM
    while status != DONE:
        status = search.resume(advance_permuted, permutations, work, candidates)
        found, candidates.number[0] = candidates.number[0], 0
        if found:
            np.minimum.at(
                work.best, candidates.permutation[:found], test(candidates.tables[:found])
            )
            work = work._replace(worst=float(work.best.max()))
    return work.best[: len(seeds)]


def _fewest_rows(design: Design, chance: float) -> int:
    """The fewest rows among which a permutation reaches the minimum support with some chance.

    At worst they are the rows with the highest rates. Above its mean, their count of 1s has a
    lighter tail than the binomial with the same mean (Hoeffding 1956).
    """
    sizes = np.diff(design.groups.starts)
    means = np.cumsum(np.sort(np.repeat(design.groups.ones / sizes, sizes))[::-1])

    def suffice(rows: int) -> bool:
        return bdtrc(design.threshold - 1, rows, min(1, means[rows - 1] / rows)) > chance

    return bisect_left(range(design.strata[-1] + 1), True, lo=design.threshold, key=suffice)


def _attainable(design: Design, complete: bool) -> Floats:
    """For each x, a lower bound on Fisher's ln p of any table with x rows on, or fewer.

    p is at least one over the ways to choose those rows. Where every row is in a cell of one
    table, it is at least the chance that all x have the rarer value (Tarone 1990).
    """
    rows = int(design.strata[-1])
    if not design.exact:
        return np.full(rows + 1, -np.inf)
    taken = np.arange(rows)
    rarer = min(design.groups.ones.sum(), rows - design.groups.ones.sum())
    ways = np.maximum(rarer - taken, 0) if complete and len(design.strata) == 2 else taken + 1
    with np.errstate(divide="ignore"):
        chances = np.cumsum(np.log(ways / (rows - taken)))
    return np.minimum.accumulate(np.append(0.0, chances)) - 1e-6
