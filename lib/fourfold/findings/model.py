"""The regression that holds what is already accounted for, and the test of a rule against it."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fourfold.config import Settings
from fourfold.data.dataset import EXPLANATORY, TREATMENT
from fourfold.data.types import Floats
from fourfold.findings.cohort import Cohort
from fourfold.findings.layout import BLANKS
from fourfold.findings.predictors import FEWEST_ROWS, NUMBER
from fourfold.findings.responses import Sample
from fourfold.findings.rules import EQUAL, FIRST, Rule, is_trend, replaced, without
from fourfold.findings.views import Terms, View
from fourfold.stats import score_test as scores
from fourfold.stats import transforms
from fourfold.stats.regression import Regression
from fourfold.stats.score_kernels import Null, score_test

_ALONE = "alone"  # marks the key of a rule's column that is not multiplied by the treatment
_FEWEST_BINS_TO_BEND = 9  # from which a trend may curve
_CACHED_ROWS = 2**22  # over all the rules whose columns a model remembers,
_CACHED_RULES = 16  # though it remembers this many in any case


def is_effect(key: Hashable) -> bool:
    """Whether a term is the treatment's or a rule's own, and not one that comes with a rule."""
    return key == TREATMENT or (isinstance(key, tuple) and isinstance(key[0], int))


def is_main_effect(key: Hashable) -> bool:
    """Whether, under a treatment, a term is one that does not hold the treatment."""
    return isinstance(key, bytes) or (isinstance(key, tuple) and key[0] == _ALONE)


def chance_alone(z: float, angle: float) -> float:
    """A bound on the chance that a normal deviate is below z, given that its neighbour is above.

    The correlation of the two is the cosine of `angle`.
    """
    return math.erf((z + 1 / z) * math.tan(angle / 2) / math.sqrt(2))


class Test(NamedTuple):
    """The outcome of a rule's test. Of two, the lesser is the stronger."""

    log_q: float = math.inf  # may be above 0
    log_p: float = 0.0
    z: float = 0.0


class Deviate(NamedTuple):
    """A rule's score statistic, before any correction for the search."""

    z: float  # standard normal; 0 where the views disagree on its sign
    information: float  # 0 where the model already holds the rule
    null: Null  # the fit without the rule


@dataclass(frozen=True)
class Model:
    """What a response's rules are tested against. A rule must pass in every view, in one direction.

    Under a treatment, what is tested is the rule times the treatment, with the rule in the model.
    """

    sample: Sample
    views: tuple[View, ...]  # the first gives the effects
    given_blanks: View | None  # also adjusted for the count of blanks, where that matters
    treatment: Floats | None  # about its mean
    alternative: str
    log_alpha: float
    log_responses: float
    _terms: dict[Rule, tuple[Terms, Terms]] = field(default_factory=dict, init=False)
    _tests: dict[tuple[Rule, frozenset[Rule]], Test] = field(default_factory=dict, init=False)

    @classmethod
    def of(
        cls, sample: Sample, settings: Settings, responses: int, covariates: Sequence[Rule] = ()
    ) -> "Model":
        """The model of one of the `responses`.

        `covariates` are the rules that set the risk or the treatment, where there is one. A number
        under a treatment has two views: in its own units, and on its ranks.
        """
        regression = sample.regression()
        model = cls.plain(sample, regression, settings.alpha)
        if (arm := sample.cohort.column(TREATMENT)) is not None:
            treatment = arm - np.average(arm, weights=sample.cohort.count)
            columns = [*sample.adjusted, *model.as_covariates(covariates)]
            model = cls.plain(sample, sample.in_own_units(), settings.alpha, columns, treatment)
            views = model.views
            if sample.is_number:
                views += (View(regression, columns, {TREATMENT: treatment}),)
            model = replace(model, views=views, treatment=treatment)
        return replace(model, alternative=settings.alternative, log_responses=math.log(responses))

    @classmethod
    def plain(
        cls,
        sample: Sample,
        regression: Regression,
        alpha: float,
        columns: list[Floats] | None = None,
        arm: Floats | None = None,
    ) -> "Model":
        """A two-sided model of what goes with a response, with any `arm` merely adjusted for."""
        columns = sample.adjusted if columns is None else columns
        fixed: Terms = {} if arm is None else {TREATMENT: arm}
        view, given_blanks = View(regression, columns, fixed), None
        if (blanks := sample.cohort.column(BLANKS)) is not None and np.ptp(blanks):
            z, _ = view.fitted({}).score(blanks, lattice=False)
            if scores.log_p(z, regression) < math.log(0.05):
                curve = transforms.spline(blanks, regression.count)
                given_blanks = View(regression, [*columns, *curve], fixed)
        return cls(sample, (view,), given_blanks, None, "two-sided", math.log(alpha), 0.0)

    @property
    def cohort(self) -> Cohort:
        return self.sample.cohort

    @property
    def strictest(self) -> View:
        """The view that adjusts for the most."""
        return self.given_blanks or self.views[0]

    @property
    def searched_views(self) -> list[View]:
        """Those in which rules are sought and compared. Each has false leads of its own."""
        return [view for view in (self.given_blanks, self.views[0]) if view]

    def views_for(self, rule: Rule) -> tuple[View, ...]:
        """A blank's or a code's own variable is never adjusted for the count of blanks."""
        if self.given_blanks is None or self.cohort.predictors.has_marker(rule):
            return self.views
        return self.given_blanks, *self.views

    def terms(self, rules: Sequence[Rule]) -> Terms:
        """All the columns that the rules bring into the model. A rule's own has it as its key."""
        terms = {key: x for rule in rules for part in self.parts(rule) for key, x in part.items()}
        for rule in filter(self.is_marker, rules):  # it may be the very blanks of another rule
            terms.pop(np.packbits(self.cohort.holds(rule)).tobytes(), None)
        return terms

    def is_marker(self, rule: Rule) -> bool:
        """Whether a rule only says that a column is blank, or holds a code such as ND."""
        return len(rule) == 1 and self.cohort.predictors.has_marker(rule)

    def comparable(self, rule: Rule, given: Sequence[Rule]) -> Sequence[Rule]:
        """The `given` rules that a rule can be tested beside.

        A marker's rows have no value in its column, so they are compared with all that have one.
        """
        if not self.is_marker(rule):
            return given
        columns = self.cohort.predictors.columns
        return [x for x in given if self.is_marker(x) or not columns(x) & columns(rule)]

    def parts(self, rule: Rule) -> tuple[Terms, Terms]:
        """The columns that come with a rule but are not what it claims, and then its own."""
        if (found := self._terms.pop(rule, None)) is None:
            if len(self._terms) > max(_CACHED_RULES, _CACHED_ROWS // len(self.cohort)):
                del self._terms[next(iter(self._terms))]
            blank = self.cohort.blank(rule)
            beside: Terms = (
                {np.packbits(blank).tobytes(): blank.astype(float)} if blank.any() else {}
            )
            own = self._shape(rule)
            if (t := self.treatment) is not None:
                beside |= {(TREATMENT, key): x * t for key, x in beside.items()}
                beside |= {(_ALONE, key): x for key, x in own.items()}
                own = {key: x * t for key, x in own.items()}
            found = beside, own
        self._terms[rule] = found  # as the latest
        return found

    def as_covariates(self, rules: Sequence[Rule]) -> list[Floats]:
        """The columns that adjust for rules: their own, and a spline of each of their numbers."""
        each = [self.cohort.predictors.of_condition(c) for rule in rules for c in rule]
        values, count = self.cohort.columns(EXPLANATORY), self.cohort.count
        numbers = sorted({one.column for one in each if one.kind == NUMBER})
        curves = [x for column in numbers for x in transforms.spline(values[column], count)]
        return [*self.terms(rules).values(), *curves]

    def screen(self, rule: Rule, null: Null, exact: bool = False) -> float:
        """A rule's normal deviate, with its blanks projected out and not fitted."""
        beside, own = self.parts(rule)
        terms = np.array([*beside.values(), own[rule]])
        return score_test(null, terms, not is_trend(rule), exact)[0]

    def deviate(self, rule: Rule, given: Sequence[Rule]) -> Deviate:
        """What a rule adds to the `given` ones, in the view where it is weakest."""
        (beside, own), given = self.parts(rule), self.comparable(rule, given)
        fits = [view.fitted(self.terms(given) | beside) for view in self.views_for(rule)]
        found = [(*each.score(own[rule], not is_trend(rule)), each.null) for each in fits]
        z, information, null = min(found, key=lambda each: abs(each[0]))
        agree = all(other * z > 0 for other, _, _ in found)
        return Deviate(z if agree else 0.0, information, null)

    def test(self, rule: Rule, given: Sequence[Rule]) -> Test:
        """Test what a rule adds to the `given` ones, and correct for every rule of the search."""
        if (key := (rule, frozenset(given))) not in self._tests:
            self._tests[key] = self._test(rule, given)
        return self._tests[key]

    def _test(self, rule: Rule, given: Sequence[Rule]) -> Test:
        z, information, null = self.deviate(rule, given)
        log_p, weight = float(self.log_p(z)), self.cohort.predictors.rule_weight(rule)
        if not (information and weight and self._can_show(rule, z)):
            return Test(math.inf, log_p, z)
        log_q = log_p + self.log_responses - math.log(weight)
        log_q += self._log_overlap(rule, null, abs(z), information)
        if log_q <= self.log_alpha and (
            not self._each_condition_counts(rule, given) or self._only_mends_a_cut(rule, given, z)
        ):
            return Test(math.inf, log_p, z)
        return Test(log_q, log_p, z)

    def is_estimable(self, rule: Rule, given: Sequence[Rule]) -> bool:
        """Whether a rule says anything of these rows that the model and the others do not."""
        (beside, own), given = self.parts(rule), self.comparable(rule, given)
        return self.views[0].fitted(self.terms(given) | beside).score(own[rule], False)[1] > 0

    def _can_show(self, rule: Rule, z: float) -> bool:
        """Whether a rule holds in enough rows, fails in enough, and they can bear out its sign.

        A linear model may expect less than a number's floor, but rows at the floor are not "more".
        """
        if is_trend(rule):
            return True
        count, on, y = self.cohort.count, self.cohort.holds(rule), self.sample.y
        off = ~(on | self.cohort.blank(rule))
        if count @ on < FEWEST_ROWS or count @ off < FEWEST_ROWS:
            return False
        if self.sample.is_number and self.treatment is None:
            return bool(y[on].max() > y.min() if z > 0 else y[on].min() < y.max())
        return True

    def correlation(self, one: Rule, other: Rule) -> float:
        """Between the columns of two rules."""
        x, y = (self.parts(rule)[1][rule] for rule in (one, other))
        share = self.cohort.count / self.cohort.count.sum()
        x, y = x - share @ x, y - share @ y
        return float((share * x) @ y / math.sqrt((share @ x**2) * (share @ y**2) or 1))

    def log_p(self, z: ArrayLike) -> Floats:
        """ln p of normal deviates, under the run's alternative."""
        return scores.log_p(z, self.views[0].regression, self.alternative)

    def price(self, rule: Rule) -> float:
        """The log-likelihood that a rule must add to be worth keeping. A bend costs 1."""
        bends = len(self.parts(rule)[1]) - 1
        return self.cohort.predictors.rule_cost(rule) + self.log_responses - self.log_alpha + bends

    def _shape(self, rule: Rule) -> Terms:
        """A rule's indicator or, for a trend, the normal scores and two Hermite polynomials."""
        if not is_trend(rule):
            return {rule: self.cohort.holds(rule).astype(float)}
        predictor = self.cohort.predictors.parts(rule[0])[0]
        z, codes = self.cohort.bin_scores(predictor), self.cohort.codes(predictor)
        bins = np.count_nonzero(np.bincount(codes)[FIRST:])
        bends = [z * z - 1, z**3 - 3 * z] if bins >= _FEWEST_BINS_TO_BEND else []
        return {rule: z[codes]} | {(rule, i): bend[codes] / 4 for i, bend in enumerate(bends)}

    def _log_overlap(self, rule: Rule, null: Null, z: float, information: float) -> float:
        """ln of the chance that a rule which passes by luck does so while its neighbours do not.

        A neighbour has one cut a quantile lower. If that passes too, the false finding has already
        been paid for there (the improved Bonferroni bound of Hunter 1976 and Worsley 1982).
        """
        predictors, log_chance = self.cohort.predictors, 0.0
        metric = null.metric if self.treatment is None else null.metric * self.treatment**2
        for condition in rule:
            predictor, operator, code = predictors.parts(condition)
            if operator < EQUAL and (ties := predictors.ties(condition)) < math.inf and z > 1:
                between = self.cohort.holds(without(rule, condition))
                between &= self.cohort.codes(predictor) == code
                # Where no row lies between the two cuts, take one average row's worth.
                moved = max(metric @ between, null.metric.mean()) / information
                angle = math.asin(math.sqrt(min(moved, 1.0)))
                log_chance += math.log(min(1.0, ties * chance_alone(z, angle)))
        return log_chance

    def _only_mends_a_cut(self, rule: Rule, given: Sequence[Rule], z: float) -> bool:
        """Whether a rule loses most of its evidence, and fails, beside the given ones' neighbours.

        In a large table a true cut lies between two quantiles, and the rows between those would
        be a finding of their own.
        """
        predictors = self.cohort.predictors
        columns = predictors.columns(rule)
        moved = [
            replaced(other, each, neighbour)
            for other in given
            for each in other
            if predictors.of_condition(each).column in columns
            for neighbour in predictors.neighbours(each)
        ]
        if not moved:
            return False
        left = self.deviate(rule, [*given, *moved]).z
        return left**2 < z**2 / 2 and bool(self.log_p(left) > -self.price(rule))

    def _each_condition_counts(self, rule: Rule, given: Sequence[Rule]) -> bool:
        """Whether each condition does more than pick out the rows in which it was tested."""
        cohort, (beside, own) = self.cohort, self.parts(rule)
        if len(rule) == 1 or self.treatment is not None or not (self.given_blanks or beside):
            return True
        for view, condition in product(self.views_for(rule), rule):
            tested = cohort.holds(without(rule, condition)) & ~cohort.blank((condition,))
            null = view.fitted(self.terms(given) | beside).null
            z, _ = score_test(null, np.array([tested, own[rule]]), True, True)
            if scores.log_p(z, view.regression) > -cohort.predictors.cost[condition]:
                return False
        return True
