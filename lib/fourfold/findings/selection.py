"""Choosing a response's rules: add the strongest, try other statements of each, and repeat."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from fourfold import progress, text
from fourfold.data.dataset import TREATMENT
from fourfold.findings.model import Model, Test
from fourfold.findings.rules import (
    EQUAL,
    FIRST,
    UNEQUAL,
    Rule,
    is_trend,
    opposite,
    others,
    replaced,
    without,
)
from fourfold.findings.search import DECISIVE, Search
from fourfold.findings.worth import Worth

_MOST_TESTED = 12  # candidates that get the exact test, once one has passed
_LEAST_GAIN = 0.05  # in worth, for which one statement gives way to another
_RELATED = 0.25  # the correlation from which a new rule may call for restating an earlier one


@dataclass(frozen=True)
class Selection:
    """The rules that were kept, each of which passes given the others."""

    rules: list[Rule]
    nearest_miss: tuple[Test, Rule] | None = None  # the best rule that was not kept
    stopped: bool = False  # whether more rules passed than the list may hold


def select(model: Model, search: Search, most: int, cores: Sequence[Rule] = ()) -> Selection:
    """Search until no further rule passes. `cores` are rules to try besides those that it grows."""
    if not model.cohort.predictors.weight.any():
        return Selection([])
    rules: list[Rule] = []
    visited, worth = {frozenset(rules)}, Worth(model)
    is_settled = True  # whether every rule has been restated since the last was added
    while True:
        candidates = search.everywhere(model, rules, cores)
        test, rule = strongest(model, [*candidates, *_markers(model)], rules)
        if test.log_q <= model.log_alpha and len(rules) < most:
            stale = [other for other in rules if _are_related(model, rule, other)]
            tried = _restated(worth, search, [*rules, rule], [rule, *stale], most)
            is_settled = len(stale) == len(rules)
        elif is_settled:
            break
        else:
            tried, is_settled = _restated(worth, search, rules, rules, most), True
        if frozenset(tried) in visited:
            break
        rules = tried
        visited.add(frozenset(rules))
        if not model.log_responses:  # with more responses, their tasks are counted
            progress.detail(f"{text.count(min(len(rules), most), 'finding')} so far")
    stopped = len(rules) + (test.log_q <= model.log_alpha) > most
    miss = (test, _oriented(model, [*rules, rule])[-1]) if rule else None
    # Parts may have taken the place of a rule. Were the list cut any earlier, the effects that it
    # lost would come back as combinations.
    if len(rules) > most:
        rules = sorted(rules, key=lambda x: model.test(x, others(rules, x)))[:most]
    return Selection(pruned(model, _oriented(model, rules)), miss, stopped)


def forward(model: Model, search: Search, most: int, given: Sequence[Rule] = ()) -> list[Rule]:
    """Add up to `most` rules to the `given` ones, the strongest first, while one passes."""
    rules = list(given)
    while len(rules) < len(given) + most and model.cohort.predictors.weight.any():
        test, rule = strongest(model, search.everywhere(model, rules, ()), rules)
        if test.log_q > model.log_alpha:
            break
        rules.append(rule)
    return rules


def passing_without_blanks(model: Model, search: Search, kept: list[Rule], most: int) -> list[Rule]:
    """Further rules that pass only if the count of blanks is left out of the model."""
    lenient = replace(model, given_blanks=None)
    return _oriented(lenient, forward(lenient, search, most, kept))[len(kept) :]


def strongest(model: Model, candidates: Sequence[Rule], given: Sequence[Rule]) -> tuple[Test, Rule]:
    """The candidate with the least q. A quick ln q, which errs low, spares most the exact test."""
    rules = [rule for rule in dict.fromkeys(candidates) if rule not in given]
    terms = model.terms(given)

    def screened(rule: Rule) -> float:
        held = model.terms(model.comparable(rule, given)) if model.is_marker(rule) else terms
        nulls = (view.fitted(held).null for view in model.views_for(rule))
        return min((model.screen(rule, null) for null in nulls), key=abs)

    costs = [model.cohort.predictors.rule_cost(rule) + model.log_responses for rule in rules]
    quick_log_q = model.log_p([screened(rule) for rule in rules]) + costs
    best: tuple[Test, Rule] = Test(), ()
    for tested, (quick, rule) in enumerate(sorted(zip(quick_log_q, rules))):
        passed = best[0].log_q <= model.log_alpha
        if quick > best[0].log_q + 1 or (tested >= _MOST_TESTED and passed):
            break
        if quick > model.log_alpha + 2 and tested >= 3:  # three are tested for the nearest miss
            break
        best = min(best, (model.test(rule, given), rule))
    return best


def pruned(model: Model, rules: Sequence[Rule]) -> list[Rule]:
    """Drop the weakest rule for as long as it fails, given the others."""
    kept = list(rules)
    while kept:
        log_q, weakest = max((model.test(rule, others(kept, rule)).log_q, rule) for rule in kept)
        if log_q <= model.log_alpha:
            break
        kept.remove(weakest)
    return kept


def _markers(model: Model) -> list[Rule]:
    """The variables of blanks and codes, which are hidden from a search that adjusts for blanks."""
    predictors = model.cohort.predictors
    marking = (j for j, each in enumerate(predictors.each) if each.is_marker)
    return [(predictors.condition(j, EQUAL, FIRST),) for j in marking]


def _is_exempt(model: Model, rule: Rule) -> bool:
    """Whether a rule's worth cannot be told, as the blanks in the model account for it."""
    has_marker = model.cohort.predictors.has_marker(rule)
    return has_marker and (len(rule) == 1 or model.given_blanks is not None)


def _are_related(model: Model, one: Rule, other: Rule) -> bool:
    """Whether two rules share a column, or hold in much the same rows."""
    if model.cohort.predictors.columns(one) & model.cohort.predictors.columns(other):
        return True
    return abs(model.correlation(one, other)) > _RELATED


def _restated(
    worth: Worth, search: Search, rules: list[Rule], stale: list[Rule], most: int
) -> list[Rule]:
    """The list of most worth, after trying other statements in the place of each `stale` rule.

    Once there are over `most`, no rule grows, or every further effect would come in that way.
    """
    model, waiting, passes = worth.model, list(stale), False
    while waiting := [rule for rule in waiting if rule in rules]:
        rule = waiting.pop(0)
        if _is_exempt(model, rule):
            continue
        now, may_grow = worth(rules), len(rules) <= most
        options = list(_statements(worth, search, rules, rule, may_grow))
        if max(map(worth, options), default=now) < now + DECISIVE:
            options += _regroupings(worth, search, rules, rule)  # which take most of the time
        distinct = {frozenset(each): each for each in options}.values()
        ranked = sorted(((worth(each), each) for each in distinct), reverse=True)
        for option in (each for own, each in ranked if own > now + _LEAST_GAIN):
            option = pruned(model, option)
            # Worth is stricter than the test, which alone may say that there is no finding.
            if option and worth(option) > now + _LEAST_GAIN:
                waiting += [each for each in option if each not in rules]
                rules, passes = option, True
                break
    return rules if passes else pruned(model, rules)


def _statements(
    worth: Worth, search: Search, rules: list[Rule], rule: Rule, may_grow: bool
) -> Iterator[list[Rule]]:
    """Other lists, in which a rule gives way to a better one, or to its parts."""
    model, predictors, rest = worth.model, worth.model.cohort.predictors, others(rules, rule)
    nearby = [x for x in search.near(model, rest, rule) if may_grow or len(x) <= len(rule)]
    rivals = [strongest(model, nearby, rest)[1], *nearby[:1]]
    if len(rule) == 1:  # a step and a trend of one number
        column = predictors.columns(rule)
        rivals += [each for each in nearby if len(each) == 1 and predictors.columns(each) == column]
        rivals.append(predictors.trend_for(rule[0]))
    yield from (_thinned(worth, [*rest, each]) for each in rivals if each)
    if len(rule) == 1:
        return
    for condition in rule:
        yield _thinned(worth, [*rest, (condition,), without(rule, condition)])
    yield _thinned(worth, [*rest, *((each,) for each in rule)])
    yield _thinned(worth, [*rest, *map(predictors.trend_for, rule)])


def _regroupings(
    worth: Worth, search: Search, rules: list[Rule], rule: Rule
) -> Iterator[list[Rule]]:
    """Other lists, in which a combination and the rules about its columns give way to fewer."""
    model, predictors, rest = worth.model, worth.model.cohort.predictors, others(rules, rule)
    unrelated = [x for x in rest if not predictors.columns(x) & predictors.columns(rule)]
    if len(rule) == 1 or len(unrelated) == len(rest):
        return
    for turned in (rule, *(replaced(rule, each, opposite(each)) for each in rule)):
        again = [*unrelated, turned]
        if predictors.rule_weight(turned):
            yield _thinned(worth, [*rest, turned])
            yield _thinned(worth, again)
            better = strongest(model, search.near(model, unrelated, turned), unrelated)[1]
            yield _thinned(worth, [*unrelated, better or turned])
            partner = strongest(model, search.near(model, again, turned), again)[1]
            yield _thinned(worth, [*again, partner] if partner else again)


def _thinned(worth: Worth, rules: list[Rule]) -> list[Rule]:
    """The distinct rules, without those that are plainly not worth their price."""
    model, predictors = worth.model, worth.model.cohort.predictors
    kept = [rule for rule in dict.fromkeys(rules) if predictors.rule_weight(rule)]
    while len(kept) > 1:
        fitted = model.strictest.fitted(model.terms(kept))
        variances = fitted.fit.inverse.diagonal() * fitted.fit.scale**2
        wald = fitted.fit.beta**2 / (2 * variances)  # about the log-likelihood that each adds
        able = [rule for rule in kept if not _is_exempt(model, rule)]
        gains = [(wald[fitted.place(rule)] - model.price(rule), rule) for rule in able]
        gain, weakest = min(gains, default=(math.inf, ()))
        if gain > 0 or worth(others(kept, weakest)) < worth(kept):
            break
        kept.remove(weakest)
    return kept


def _oriented(model: Model, rules: list[Rule]) -> list[Rule]:
    """The same model, with each condition that could be its opposite put the more natural way.

    That is `x` and not `not x`, `g=a` and not `g!=a`, and otherwise the side that says "more".
    Under a treatment, it is the side on which the treatment does more.
    """
    predictors, rules = model.cohort.predictors, list(rules)
    if predictors.one_sided:
        return rules
    for at in sorted(range(len(rules)), key=lambda at: -len(rules[at])):
        for condition in rules[at]:
            rule, rest = rules[at], without(rules[at], condition)
            turned = replaced(rule, condition, opposite(condition))
            is_part = any(set(rule) < set(other) for other in rules)
            if is_trend(rule) or (rest and rest not in rules) or not predictors.rule_weight(turned):
                continue
            each, operator = predictors.of_condition(condition), predictors.parts(condition)[1]
            if operator >= EQUAL and not each.is_two_levels:
                rules[at] = turned if operator == UNEQUAL else rule
            elif not is_part:
                fitted = model.views[0].fitted(model.terms(rules))
                own = fitted.coefficient(rule)
                # The treatment's effect midway between the sides, as on one of them it may be 0.
                usual = 1 if model.treatment is None else fitted.coefficient(TREATMENT) + own / 2
                rules[at] = turned if own * usual < 0 else rule
    return rules
