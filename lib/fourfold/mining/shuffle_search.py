"""The best p that a search finds under each of many shuffles of one response."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fourfold.data.blocks import Block, Words
from fourfold.mining.bounds import reach
from fourfold.mining.search_kernels import Branch, Scope, Search, Share, stacked
from fourfold.mining.shuffles import SIDE_BY_SIDE, draw
from fourfold.mining.walk import DONE, NEEDS_ROOM
from fourfold.mining.walk_shuffles import Floats, Screen, Suspects, advance_shuffled

_AT_ONCE = 2 * SIDE_BY_SIDE


class Trial(NamedTuple):
    """A response to shuffle. The blocks' first rows are those where it is known, by stratum."""

    blocks: Sequence[Block]  # full but for the last; the response's variable marks those rows
    scope: Scope
    strata: NDArray[np.int64]  # the first row of each, and then the end
    ones: NDArray[np.int64]  # of the response, in each
    threshold: int
    pure: bool
    exact: bool  # whether the test is Fisher's


def best_log_p(
    trial: Trial, seeds: Words, share: Share, test: Callable[[NDArray[np.int64]], Floats]
) -> Floats:
    """For each seed's shuffle, the least of `test` (tables [n, strata, 4] to ln p) over a share."""
    variables = trial.scope.variables
    ones = stacked([block.ones for block in trial.blocks], variables)
    spoils = stacked([block.unknown for block in trial.blocks], variables)
    if trial.pure:
        spoils |= ones
    scope = trial.scope._replace(witnesses=ones if trial.scope.max_explanatory else None)
    search = Search(trial.blocks, scope, as_bitsets=True)
    rounds = [seeds[start : start + _AT_ONCE] for start in range(0, len(seeds), _AT_ONCE)]
    return np.concatenate([_round(search, trial, spoils, some, share, test) for some in rounds])


def _round(
    search: Search, trial: Trial, spoils: Words, seeds: Words, share: Share, test: Callable
) -> Floats:
    shuffles = draw(trial.strata, trial.ones, seeds, spoils.shape[1])
    size, strata = len(shuffles.by_shuffle), len(trial.ones)
    screen = Screen(
        threshold=trial.threshold,
        best=np.where(np.arange(size) < len(seeds), 0.0, -np.inf),
        attainable=_attainable(trial, complete=not trial.pure and not spoils.any()),
        exact=trial.exact,
        spoils=spoils,
        rows=np.zeros((2, spoils.shape[1]), np.uint64),
        sizes=np.zeros((2, strata), np.int64),
        support=np.zeros(size, np.int32),
        b=np.zeros(strata * size, np.int32),
        excess=np.zeros(size),
        variance=np.zeros(size),
        bound_at=np.zeros(trial.strata[-1] + 1),
    )
    room = 2 * size
    suspects = Suspects(
        np.zeros(1, np.int64), np.empty(room, np.int64), np.empty((room, strata, 4), np.int64)
    )
    search.start(Branch(0, np.empty(0, int), _fewest_rows(trial)), share)
    status = NEEDS_ROOM
    while status != DONE:
        status = search.resume(advance_shuffled, shuffles, screen, suspects)
        found, suspects.number[0] = suspects.number[0], 0
        if found:
            np.minimum.at(screen.best, suspects.shuffle[:found], test(suspects.tables[:found]))
    return screen.best[: len(seeds)]


def _fewest_rows(trial: Trial) -> int:
    """The fewest rows among which any shuffle will have enough 1s."""
    rate = float((trial.ones / np.diff(trial.strata)).max())

    def suffice(rows: int) -> bool:
        return rows * rate + reach(rows * rate) >= trial.threshold

    return bisect_left(range(trial.strata[-1] + 1), True, lo=trial.threshold, key=suffice)


def _attainable(trial: Trial, complete: bool) -> Floats:
    """For each x, a lower bound on Fisher's ln p of any table with x rows on, or fewer.

    p is at least one over the ways to choose those rows. Where every row is in a cell of one
    table, it is at least the chance that all x have the rarer value (Tarone 1990).
    """
    rows = int(trial.strata[-1])
    if not trial.exact:
        return np.full(rows + 1, -np.inf)
    taken = np.arange(rows)
    rarer = min(trial.ones[0], rows - trial.ones[0])
    ways = np.maximum(rarer - taken, 0) if complete and len(trial.ones) == 1 else taken + 1
    with np.errstate(divide="ignore"):
        chances = np.cumsum(np.log(ways / (rows - taken)))
    return np.minimum.accumulate(np.append(0.0, chances)) - 1e-6
