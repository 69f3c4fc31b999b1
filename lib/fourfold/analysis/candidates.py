"""The candidates for findings: gathered, pruned, and tested on their own tables."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fourfold import progress
from fourfold.analysis.ranking import Ranked
from fourfold.analysis.strata import TABLES_AT_ONCE, Leveled, Strata, log_p_of, retest
from fourfold.cluster.pieces import Held, Pieces, Spread, driver_cores, in_threads
from fourfold.dataset import EXPLANATORY, RESPONSE, Dataset
from fourfold.kernels.blocks import words_for
from fourfold.kernels.findings import Candidates, leading, variable_tables
from fourfold.kernels.ordering import Integers, group_rows, rank_sets
from fourfold.kernels.patterns import Counted, Patterns
from fourfold.kernels.sets import Sets
from fourfold.mining import rows
from fourfold.mining.counting import count
from fourfold.outputs.patterns import is_significant
from fourfold.settings import Settings
from fourfold.stats.corrections import log_charge
from fourfold.stats.measures import Floats
from fourfold.stats.strata import Tables

BEST_PATTERNS = 1000
"""How many of its best patterns each response takes candidates from, at least."""

_FURTHER_PATTERNS = 100_000  # shared by the responses
_FURTHER_WORDS = 10**9  # the work allowed for them, in words of a bitset that are counted
_TEST_WORDS, _STRATIFIED_TEST_WORDS = 500, 10_000  # what one test costs, in such words
_SINGLES_AT_ONCE = 2**20


@dataclass(frozen=True)
class Trial:
    """The rows, the strata and the settings under which patterns are put to the test."""

    dataset: Dataset
    strata: Strata
    settings: Settings

    @classmethod
    def of(cls, dataset: Dataset, settings: Settings) -> "Trial":
        """Rows that would fit a broadcast come to the driver, as many short passes follow."""
        spread = isinstance(dataset.blocks, Spread)
        if spread and rows.fits_broadcast(dataset, settings.broadcast_limit):
            dataset = replace(dataset, blocks=Held(dataset.blocks.collect()))
        return cls(dataset, Strata.of(dataset, settings.strata), settings)

    @cached_property
    def leveled(self) -> Pieces[Leveled]:
        strata = self.strata
        return self.dataset.blocks.map(lambda block: (block, strata.levels(block)))

    def tested(self, patterns: Patterns) -> Counted:
        """The patterns with their own tables, and with `log_p` set."""
        dataset, settings = self.dataset, self.settings
        counted = count(dataset, patterns, settings.contrast, settings.broadcast_limit)
        if settings.strata:
            return retest(counted, dataset, self.strata, settings)
        return replace(counted, log_p=self.log_p(counted.cells[:, None]))

    def log_p(self, tables: Tables) -> Floats:
        shares = np.array_split(tables, 1 if tables.size < 2**14 else 4 * driver_cores())
        return np.concatenate(in_threads(lambda some: log_p_of(some, self.settings), shares))

    def log_charged(self, log_p: Floats, sizes: NDArray[np.integer]) -> Floats:
        """ln(p · M) for one response with so many variables, out of all the usable ones."""
        responses, explanatory = self.usable
        charge = log_charge([1], len(responses), self.settings.max_responses)
        return log_p + charge + log_charge(sizes, len(explanatory), self.settings.max_explanatory)

    def passes(self, log_p: Floats, sizes: NDArray[np.integer]) -> NDArray[np.bool_]:
        return is_significant(self.log_charged(log_p, sizes), self.settings.alpha)

    @cached_property
    def usable(self) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        return self.dataset.variables.usable(RESPONSE), self.dataset.variables.usable(EXPLANATORY)


def log_p_in(counted: Counted) -> Floats:
    """The ln p of patterns that `Trial.tested` has given one, or of none at all."""
    return np.empty(0) if counted.log_p is None else counted.log_p


def is_positive(counted: Counted) -> NDArray[np.bool_]:
    """Whether the odds ratio, within the strata if there are any, is above 1."""
    if counted.odds_ratio is not None:
        return counted.odds_ratio[:, 0] > 1
    a, b, c, d = counted.cells.T.astype(np.float64)
    return a * d > b * c


def candidates_of(counted: Counted) -> Candidates:
    patterns = counted.patterns
    return Candidates(patterns.responses.items[patterns.side], patterns.explanatory)


def passing(ranked: Ranked, trial: Trial) -> Counted:
    """The candidates whose p · M is at most alpha, best first.

    Ties go to a positive association, so that of two mirror images that one is kept, then to the
    larger a, and then to the names.
    """
    parts = []
    for candidates in _candidates(ranked, trial):
        responses, side = np.unique_inverse(candidates.response)
        sides = Sets.of_sizes(np.ones(len(responses), np.int64), responses)
        counted = trial.tested(Patterns(sides, side.astype(np.int32), candidates.explanatory))
        passed = trial.passes(log_p_in(counted), candidates.explanatory.sizes)
        parts.append(counted.take(np.flatnonzero(passed)))
    counted = Counted.concatenate(parts)
    if not len(counted):
        return counted
    response, sets = candidates_of(counted)
    charged = trial.log_charged(log_p_in(counted), sets.sizes).round(7)
    keys = rank_sets(sets), response, -counted.cells[:, 0], ~is_positive(counted), charged
    return counted.take(np.lexsort(keys))


def _candidates(ranked: Ranked, trial: Trial) -> Iterator[Candidates]:
    """Every response with every single variable, and then with its pruned best patterns."""
    responses, explanatory = trial.usable
    if not len(explanatory):
        return
    step = max(1, _SINGLES_AT_ONCE // len(explanatory))
    for first in range(0, len(responses), step):
        some = responses[first : first + step]
        yield _of_matrix(
            np.repeat(some, len(explanatory)), np.tile(explanatory, len(some))[:, None]
        )
    response, which = _best(ranked, trial)
    # What the core implies has p = 1 among the rows where the core is on, so pruning starts there.
    pruned = list(_pruned(Candidates(response, ranked.counted.take(which).core), trial))
    if pruned:
        responses, sides = zip(*pruned)
        yield Candidates(np.concatenate(responses), Sets.concatenate(sides))


def _best(ranked: Ranked, trial: Trial) -> tuple[Integers, Integers]:
    """The (response, pattern) pairs to prune: the best of each response, and then more.

    A strong rule with any two bystanders outranks a rare rule, and can fill the best thousand with
    its copies. So significant patterns follow in rank order, for a fixed amount of work. The charge
    covers every possible candidate, so that this costs no error rate.
    """
    patterns, strata = ranked.counted.patterns, trial.strata.number
    share = _FURTHER_PATTERNS // len(trial.usable[0])
    response, which = leading(patterns, ranked.order[: ranked.significant], share)
    test = _TEST_WORDS if strata == 1 else _STRATIFIED_TEST_WORDS
    words = min(trial.dataset.rows, words_for(trial.dataset.rows) * strata) + test
    within = np.cumsum(ranked.counted.core_size[which]) <= _FURTHER_WORDS // words
    first = leading(patterns, ranked.order, BEST_PATTERNS)
    return np.append(first[0], response[within]), np.append(first[1], which[within])


def _pruned(candidates: Candidates, trial: Trial) -> Iterator[Candidates]:
    """What is left, if two or more, after dropping the weakest variable while it is weak.

    The longest go first, so that all which shrink to one and the same candidate meet as they do.
    """
    sizes, rank = candidates.explanatory.sizes, trial.dataset.variables.core_rank
    weak = math.log(trial.settings.alpha / len(trial.usable[1]))
    longest = int(sizes.max(initial=0))
    response, members = np.empty(0, np.int32), np.empty((0, longest), np.int64)
    for size in range(longest, 1, -1):
        progress.detail(f"pruning candidates of {size} variables")
        joining = candidates.take(np.flatnonzero(sizes == size))
        response = np.concatenate([response, joining.response])
        members = np.concatenate([members, joining.explanatory.items.reshape(-1, size)])
        distinct = group_rows(members, response.astype(np.int64)).first
        response, members = response[distinct], members[distinct]
        log_p = _log_p_of_variables(_of_matrix(response, members), size, trial)
        largest = log_p.max(axis=1, keepdims=True)
        settled = largest[:, 0] <= weak
        if settled.any():
            yield _of_matrix(response[settled], members[settled])
        # Of equally weak variables the commonest goes, as it does from a core.
        weakest = np.where(log_p >= largest - 1e-9, rank[members], -1).argmax(axis=1)
        stays = (np.arange(size) != weakest[:, None]) & ~settled[:, None]
        response, members = response[~settled], members[stays].reshape(-1, size - 1)


def _log_p_of_variables(candidates: Candidates, size: int, trial: Trial) -> Floats:
    """ln p of each of every candidate's `size` variables, among the rows where the rest are on."""
    number, total = trial.strata.number, len(candidates.response)

    def log_p(which: Integers) -> Floats:
        some = candidates.take(which)
        return trial.log_p(
            trial.leveled.fold(lambda it: variable_tables(*it, number, some), np.add)
        )

    step = max(1, TABLES_AT_ONCE // (number * size))
    parts = [log_p(np.arange(first, min(first + step, total))) for first in range(0, total, step)]
    return np.concatenate([np.empty(0), *parts]).reshape(total, size)


def _of_matrix(response: NDArray[np.integer], members: NDArray[np.integer]) -> Candidates:
    sets = Sets.of_sizes(np.full(len(members), members.shape[1]), members.ravel())
    return Candidates(response.astype(np.int32), sets)
