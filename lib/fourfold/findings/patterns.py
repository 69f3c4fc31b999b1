"""Patterns and the model: their p-values under it, and their cores as candidates for findings."""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import chain, combinations, pairwise
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fourfold import progress
from fourfold.data.blocks import pack
from fourfold.data.ordering import rank_sets
from fourfold.data.patterns import Counted
from fourfold.data.sets import Sets
from fourfold.data.types import Floats, Integers, Mask, Words
from fourfold.encoding.encoder import NOT
from fourfold.execution import in_threads
from fourfold.findings.cohort import Cohort
from fourfold.findings.model import Model
from fourfold.findings.responses import Response
from fourfold.findings.rules import OPERATORS, Rule, opposite
from fourfold.findings.search_kernels import sum_over_rows
from fourfold.findings.study import Context, Study
from fourfold.findings.views import View
from fourfold.stats import corrections
from fourfold.stats.regression_kernels import COX, LINEAR

if TYPE_CHECKING:  # so that `check` does not load the miner
    from fourfold.mining.ranking import Ranked

_BEST_PATTERNS, _MOST_CORES = 5000, 300  # that are looked at in all, and kept for a response
_LONGEST_CORE = 16
_EXACT_WORK, _TEST_WORK = 2e7, 5000  # for all the exact tests, and for one besides its rows
_AT_ONCE, _FOR_A_THREAD = 2**16, 2**11  # patterns
_FEW_ROWS = 2000


def cores_of(ranked: "Ranked", study: Study) -> dict[str, list[Rule]]:
    """For each response, the cores of its best patterns, but for those that hold a better one."""
    settings, predictors = study.context.settings, study.predictors
    if settings.holdout or not settings.max_findings:  # patterns have seen the held-out rows
        return {}
    best = ranked.counted.take(ranked.order[:_BEST_PATTERNS])
    cores = _as_conditions(study, best.core, exactly=False)
    responses = best.patterns.response_sets()
    found = {}
    for response in study.responses:
        own = np.unique(responses.owners[np.isin(responses.items, list(response.signs))])
        kept = _without_supersets(cores.take(own))
        found[response.name] = [rule for rule in kept if predictors.rule_weight(rule)]
    return found


def _without_supersets(cores: Sets) -> list[Rule]:
    """The first combinations that do not just add one or two conditions to an earlier one."""
    kept: dict[Rule, None] = {}
    items = cores.items.tolist()
    for start, stop in pairwise(cores.starts.tolist()):
        rule = tuple(sorted(set(items[start:stop])))
        if 1 < len(rule) <= _LONGEST_CORE and rule[0] >= 0:
            parts = chain(combinations(rule, len(rule) - 1), combinations(rule, len(rule) - 2))
            if kept.keys().isdisjoint(parts):
                kept[rule] = None
                if len(kept) == _MOST_CORES:
                    break
    return list(kept)


def affordable(patterns: int, study: Study) -> int:
    """How many patterns `auto` support aims at under a model, where each costs a sum over rows."""
    return math.ceil(patterns * min(max(_FEW_ROWS / len(study.whole), 0.01), 1))


def tested_by_model(counted: Counted, study: Study, is_search: bool = True) -> Counted:
    """The same patterns, each of one response, with the p-value of the score test in its model.

    Every pattern gets an upper bound on p. Those that may be significant then get the test itself,
    the shortest first, for a fixed amount of work.
    """
    patterns = counted.patterns
    response = patterns.responses.items[patterns.responses.starts[:-1]][patterns.side]
    rules = _as_conditions(study, patterns.explanatory, exactly=True)
    reach = np.full(len(counted), math.log(study.context.settings.alpha * max(1, len(counted))))
    if is_search:
        used = int(np.count_nonzero(np.bincount(patterns.explanatory.items)))
        reach -= corrections.log_multiplicity(counted.core_size, max(1, used))

    with (
        progress.stage("test", "testing the patterns in the model"),
        study.engine.broadcast((response, rules, counted.core_size, reach)) as sent,
    ):

        def test(context: Context, own: Response) -> tuple[Integers, Floats]:
            variable, every, size, reach = sent.value
            at = np.flatnonzero(np.isin(variable, list(own.signs)))
            model = context.model(own) if len(at) else None
            if model is None:
                return at, np.zeros(len(at))
            more = [i for i, sign in own.signs.items() if sign > 0]
            sign = np.where(np.isin(variable[at], more), 1, -1)
            return at, _log_p(context, model, every.take(at), sign, size[at], reach[at])

        done = study.by_response(test, replace(study.context, cohort=study.whole))
    log_p = np.zeros(len(counted))
    for at, found in done:
        log_p[at] = found
    return replace(counted, log_p=log_p)


def _as_conditions(study: Study, sets: Sets, exactly: bool) -> Sets:
    """Each variable as its condition, or −1. Unless `exactly`, a number's is its nearest cut."""
    predictors, known = study.predictors, study.dataset.variables
    found = np.zeros(len(known), np.int32)
    for i in np.flatnonzero(np.bincount(sets.items)).tolist():
        name, column = known.name[i], known.column[i]
        sides = f"{column}>", f"{column}<="
        if not exactly and column in predictors.of_number and name.startswith(sides):
            cut = float(name[len(column) :].lstrip("<=>"))
            found[i] = predictors.at_cut(column, cut, name.startswith(sides[0]))
        elif i in predictors.of_variable:
            found[i] = predictors.of_variable[i]
        else:
            negated = predictors.of_variable.get(known.number.get(name.removeprefix(NOT), -1))
            found[i] = -1 if negated is None else opposite(negated)
    return Sets(sets.starts, found[sets.items])


def _log_p(
    context: Context,
    model: Model,
    rules: Sets,
    sign: Integers,
    size: NDArray[np.int32],
    reach: Floats,
) -> Floats:
    """ln p of each rule, or a bound on it.

    `sign` is −1 for a response that means less, and `reach` the ln p from which a rule may be
    significant.
    """
    model, count = replace(model, given_blanks=None), rules.number
    quick, bound = np.full(count, np.inf), np.full(count, np.inf)
    for start in progress.each(range(0, count, _AT_ONCE)):
        some = np.arange(start, min(start + _AT_ONCE, count))
        for view in model.views:
            z, bounded = _quick_deviates(context, model, view, rules.take(some))
            quick[some] = np.where(np.abs(z) < np.abs(quick[some]), z, quick[some])
            bound[some] = np.minimum(bound[some], bounded)
    quick_log_p = model.log_p(1.2 * sign * quick)  # the exact tail may be lighter than normal
    if model.alternative != "two-sided":  # where the other side has only the bound 1
        bound[quick_log_p > math.log(0.5)] = 0
    sides = math.log(2 if model.alternative == "two-sided" else 1)
    log_p = np.maximum(sides - bound**2 / 2, model.log_p(sign * np.copysign(bound, quick)))
    promising = np.flatnonzero((quick_log_p <= reach) | (size == 1))
    work = _EXACT_WORK / min(context.responses, 8)
    # Each fit starts from the one before, so their order must not depend on the miner's.
    keys = rank_sets(rules.take(promising)), quick_log_p[promising].round(6), size[promising]
    for i in promising[np.lexsort(keys)].tolist():
        rule = tuple(sorted(set(rules.at(i).tolist())))
        log_p[i] = model.log_p(sign[i] * model.deviate(rule, ()).z)
        work -= (_TEST_WORK + len(model.cohort)) * (4 if model.parts(rule)[0] else 1)
        if work < 0:
            break
    return np.minimum(log_p, 0.0)


def _quick_deviates(
    context: Context, model: Model, view: View, rules: Sets
) -> tuple[Floats, Floats]:
    """Each rule's normal deviate, and a smaller one whose tail exp(−z²/2) is above the exact p.

    Both come from sums over only the rule's rows and its blanks. The second is Bernstein's.
    """
    null, cohort = view.fitted({}).null, model.cohort
    arm = np.ones(len(cohort)) if model.treatment is None else model.treatment
    factors = [np.ones(len(cohort)), arm] if model.treatment is not None else [arm]
    x = np.vstack([np.ones(len(cohort)), null.x])
    values, vectors = np.linalg.eigh((x * null.metric) @ x.T)
    kept = values > 1e-10 * values[-1]
    basis = (vectors[:, kept] / np.sqrt(values[kept])).T @ x
    score = null.copies * null.weight * null.residual
    score = score - null.metric * ((basis @ score) @ basis)
    by_row = [x for f in factors for x in (score * f, *(null.metric * f * basis))]
    by_row += [null.metric * f * g for f in factors for g in factors]
    by_row += [score * arm * null.residual * arm]
    on, blank = _sums(context, cohort, rules, np.ascontiguousarray(np.transpose(by_row)))
    sums, variance = _last_given_others(blank, on, len(factors), len(basis))
    z = sums / np.sqrt(variance)
    # Where the known rows differ from the blank ones, the model's variance can be too small.
    known = np.sum(by_row[-2:], axis=1) - blank[:, -2:]
    inflation = np.maximum(1.0, known[:, 1] / np.maximum(known[:, 0], 1e-300))
    variance = variance * np.where(blank[:, -2] > 0, inflation, 1.0)
    if null.family == LINEAR:
        variance = np.maximum(variance, on[:, -1])
    largest = np.abs(null.residual).max() if null.family in (LINEAR, COX) else 1.0
    if null.subjects:  # whose empirical variance holds the effect too
        largest *= 6 * np.bincount(null.subject, null.copies * null.weight).max()
    excess = np.maximum(np.abs(sums) - 0.5, 0)
    return z, excess / np.sqrt(variance + largest * np.abs(arm).max() * excess / 3)


def _sums(context: Context, cohort: Cohort, rules: Sets, by_row: Floats) -> tuple[Floats, Floats]:
    """The columns of `by_row` summed over each rule's rows, and over its blanks."""
    conditions, members = np.unique(rules.items, return_inverse=True)
    sets = Sets(rules.starts, members.astype(np.int32))

    def bitsets(rows_of: Callable[[Rule], Mask]) -> Words:
        return np.array([pack(rows_of((each,))) for each in conditions.tolist()])

    def summed(bits: Words, own: Sets, union: bool) -> Floats:
        sums = np.zeros((own.number, by_row.shape[1]))

        def add(at: int) -> None:
            some = Sets(own.starts[at : at + _FOR_A_THREAD + 1], own.items)
            sum_over_rows(bits, some, union, by_row, sums[at : at + _FOR_A_THREAD])

        in_threads(add, range(0, own.number, _FOR_A_THREAD), context.in_parallel)
        return sums

    # Rules have the same blanks if they have the same columns with any, which a hash tells.
    blanks = bitsets(cohort.blank)
    column = cohort.predictors.owner[conditions // OPERATORS]
    hashes = np.random.default_rng(0).integers(2**63, size=column.max() + 1, dtype=np.uint64)
    keys = np.add.reduceat((hashes[column] * blanks.any(axis=1))[members], rules.starts[:-1])
    _, first, same = np.unique(keys, return_index=True, return_inverse=True)
    return summed(bitsets(cohort.holds), sets, False), summed(blanks, sets.take(first), True)[same]


def _last_given_others(blank: Floats, on: Floats, factors: int, size: int) -> tuple[Floats, Floats]:
    """The score and the variance of the last term, with the model and the others projected out.

    The terms are the blanks and then the rule, each times each factor.
    """
    groups = [blank, on] if blank.any() else [on]
    parts = [each[:, : factors * (size + 1)].reshape(-1, factors, size + 1) for each in groups]
    score, cross = np.split(np.concatenate(parts, axis=1), [1], axis=2)
    gram = -cross @ cross.transpose(0, 2, 1)
    for k, each in enumerate(groups):  # which share no row
        own = slice(k * factors, (k + 1) * factors)
        gram[:, own, own] += each[:, factors * (size + 1) : -1].reshape(-1, factors, factors)
    both, floor = np.concatenate([gram, score], axis=2), 1e-7 * on[:, -2] + 1e-12
    for k in range(both.shape[1] - 1):
        pivot = np.where(both[:, k, k] > floor, both[:, k, k], np.inf)
        both -= both[:, :, k, None] * both[:, None, k] / pivot[:, None, None]
    variance = both[:, -1, -2]
    return np.where(variance > floor, both[:, -1, -1], 0.0), np.maximum(variance, floor)
