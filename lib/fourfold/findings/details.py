"""What the data leave open about a rule: where its cuts could lie, and what could stand in."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fourfold.findings.effects import Claim
from fourfold.findings.model import Model
from fourfold.findings.predictors import NUMBER
from fourfold.findings.rules import (
    ABOVE,
    BLANK,
    EQUAL,
    FIRST,
    OPERATORS,
    Rule,
    is_trend,
    replaced,
    without,
)
from fourfold.findings.search import Search, as_matrix, as_rules
from fourfold.stats import transforms

# The 95% point of the log-likelihood ratio of a change point (Hansen 2000).
_ALMOST_AS_WELL = 3.7
_RIVALS = 6  # that are tried for each condition


class CutRange(NamedTuple):
    """The lowest and the highest cut of a column that fit almost as well as the chosen one."""

    column: str
    low: float
    high: float


def claim_of(model: Model, search: Search, rule: Rule, given: Sequence[Rule]) -> Claim:
    """A rule as it is reported. A trend gets its best single cut, and its quartiles."""
    if not is_trend(rule):
        return Claim(rule, rule)
    cohort = model.cohort
    predictor = cohort.predictors.parts(rule[0])[0]
    codes = cohort.codes(predictor)
    known = codes != BLANK
    for shares in ([0.25, 0.75], [0.05, 0.95], [1e-12, 1]):  # wider, where ties hold the middle
        low, high = transforms.quantiles(codes[known].astype(float), cohort.count[known], shares)
        if low < high:
            break
    step = cohort.predictors.condition(predictor, ABOVE, _best_cut(model, search, rule, given))
    return Claim(rule, (step,), (int(low), int(high)))


def _best_cut(model: Model, search: Search, trend: Rule, given: Sequence[Rule]) -> int:
    """The code above which a number's rows differ most from the rest, as the trend goes."""
    predictors = model.cohort.predictors
    predictor = predictors.parts(trend[0])[0]
    at = slice(predictors.starts[predictor] + FIRST, predictors.starts[predictor + 1])
    score, variance = (np.cumsum(each[at]) for each in search.against(model, given).bins)
    share = variance[:-1] / variance[-1]  # at or below each cut
    z = (score[-1] * share - score[:-1]) / np.sqrt(np.maximum(share * (1 - share), 1e-300))
    z *= np.sign(model.screen(trend, model.strictest.fitted(model.terms(given)).null))
    return FIRST + int(np.where((share > 1e-9) & (share < 1 - 1e-9), z, -np.inf).argmax())


def cut_ranges(model: Model, rule: Rule, given: Sequence[Rule]) -> list[CutRange]:
    """For each learnt cut, the lowest and the highest that fit almost as well."""
    predictors, found = model.cohort.predictors, []
    for condition in () if is_trend(rule) else rule:
        each = predictors.of_condition(condition)
        _, operator, code = predictors.parts(condition)
        if each.kind != NUMBER or operator >= EQUAL or not each.ties:
            continue
        best, close = _evidence(model, rule, given), [code]
        for direction, stop in ((-1, FIRST - 1), (1, FIRST + len(each.cuts) - 1)):
            for other in range(code + direction, stop, direction):
                moved = replaced(rule, condition, condition + (other - code) * OPERATORS)
                loss = best - _evidence(model, moved, given)
                if loss > 2 * _ALMOST_AS_WELL:
                    break
                if loss <= _ALMOST_AS_WELL:
                    close.append(other)
        low, high = (each.cuts[end(close) - FIRST] for end in (min, max))
        found.append(CutRange(each.column, low, high))
    return found


def alternatives(model: Model, search: Search, rule: Rule, given: Sequence[Rule]) -> list[int]:
    """A condition for each other predictor that could stand in for one of the rule's."""
    predictors, scan = model.cohort.predictors, search.against(model, given)
    parents = [without(rule, condition) for condition in rule]
    rivals = as_rules(scan.children(as_matrix(parents), _RIVALS)[0])
    if is_trend(rule):
        rivals += scan.trends(_RIVALS)
    best = _evidence(model, rule, given)
    own, found = {predictors.parts(each)[0] for each in rule}, dict[int, int]()
    for rival in rivals:
        new = [each for each in rival if predictors.parts(each)[0] not in own]
        is_alike = new and abs(model.correlation(rule, rival)) > 0.5
        if is_alike and _evidence(model, rival, given) >= min(best - _ALMOST_AS_WELL, 0.95 * best):
            found.setdefault(predictors.parts(new[0])[0], new[0])
    return list(found.values())


def _evidence(model: Model, rule: Rule, given: Sequence[Rule]) -> float:
    """About the log-likelihood that a rule adds to the `given` ones."""
    null = model.views_for(rule)[0].fitted(model.terms(given)).null
    return model.screen(rule, null, exact=True) ** 2 / 2
