"""The candidates for findings: gathered, pruned, and tested on their own tables."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from fourfold import progress
from fourfold.data.blocks import words_for
from fourfold.data.ordering import Integers, group_rows, rank_sets
from fourfold.data.patterns import Counted
from fourfold.data.sets import Sets
from fourfold.findings.kernels import Candidates, leading, variable_tables
from fourfold.findings.trial import Trial, is_positive, log_p_in
from fourfold.mining.ranking import Ranked

BEST_PATTERNS = 1000
"""How many of its best patterns each response takes candidates from, at least."""

_FURTHER_PATTERNS = 100_000  # shared by the responses
_FURTHER_WORDS = 10**9  # the work allowed for them, in words of a bitset that are counted
_TEST_WORDS, _STRATUM_WORDS = 500, 100  # what one test and one stratum cost, in such words
_STRATIFIED_WORDS = 8  # and how many times slower it all is within strata
_SINGLES_AT_ONCE = 2**20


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
        counted = trial.tested_singly(candidates)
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
    cores = ranked.counted.take(which).core
    pruned = list(_pruned(Candidates(response.astype(np.int32), cores), trial))
    if pruned:
        sides = Sets.concatenate([each.explanatory for each in pruned])
        yield Candidates(np.concatenate([each.response for each in pruned]), sides)


def _best(ranked: Ranked, trial: Trial) -> tuple[Integers, Integers]:
    """The (response, pattern) pairs to prune: the best of each response, and then more.

    A strong rule with any two bystanders outranks a rare rule, and can fill the best thousand with
    its copies. So significant patterns follow in rank order, for a fixed amount of work. The charge
    covers every possible candidate, so that this costs no error rate.
    """
    patterns, strata = ranked.counted.patterns, trial.strata.number
    share = _FURTHER_PATTERNS // len(trial.usable[0])
    response, which = leading(patterns, ranked.order[: ranked.significant], share)
    words = words_for(trial.dataset.rows) + _TEST_WORDS
    if strata > 1:
        words = _STRATIFIED_WORDS * (words + _STRATUM_WORDS * strata)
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
        log_p = trial.within_strata(variable_tables, _of_matrix(response, members), size)[0]
        log_p = log_p.reshape(-1, size)
        largest = log_p.max(axis=1, keepdims=True)
        settled = largest[:, 0] <= weak
        if settled.any():
            yield _of_matrix(response[settled], members[settled])
        # Of equally weak variables the commonest goes, as it does from a core.
        weakest = np.where(log_p >= largest - 1e-9, rank[members], -1).argmax(axis=1)
        stays = (np.arange(size) != weakest[:, None]) & ~settled[:, None]
        response, members = response[~settled], members[stays].reshape(-1, size - 1)


def _of_matrix(response: NDArray[np.integer], members: NDArray[np.integer]) -> Candidates:
    sets = Sets.of_sizes(np.full(len(members), members.shape[1]), members.ravel())
    return Candidates(response.astype(np.int32), sets)
