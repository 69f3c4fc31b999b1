"""How large a finding's effect is, given the other findings and the adjusted columns.

Its direction, its observed and expected figures and its effect all come from one model, and agree.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, ndtri

from fourfold.data.dataset import TREATMENT
from fourfold.data.types import Mask
from fourfold.findings.cohort import Cohort
from fourfold.findings.model import Model, is_effect, is_main_effect
from fourfold.findings.responses import Sample
from fourfold.findings.rules import Rule, is_trend
from fourfold.findings.views import Terms, View
from fourfold.stats import score_test as scores
from fourfold.stats import transforms
from fourfold.stats.regression import Fit
from fourfold.stats.regression_kernels import COX, LINEAR, LOGISTIC

EFFECT_KINDS = {LOGISTIC: "odds ratio", COX: "hazard ratio", LINEAR: "difference"}

_SEPARATED = 4.0  # the standard error of a log ratio from which its estimate is taken as infinite


class Interval(NamedTuple):
    """An estimate and its 95% confidence interval."""

    estimate: float
    low: float
    high: float

    def mapped(self, function: Callable[[float], float]) -> "Interval":
        return Interval(*(float(function(each)) for each in self))


@dataclass(frozen=True)
class Claim:
    """A rule as it is reported. A trend is shown by its best cut, and measured between two bins."""

    rule: Rule
    step: Rule
    between: tuple[int, int] | None = None  # the codes of a trend's lower and upper quartile

    def span(self, cohort: Cohort) -> float:
        """By how much a trend's normal score rises from the one quartile to the other."""
        assert self.between
        z = cohort.bin_scores(cohort.predictors.parts(self.rule[0])[0])
        return float(z[self.between[1]] - z[self.between[0]])


@dataclass(frozen=True)
class Estimate:
    """What is shown of a finding: its rows' figure, the model's without it, and its effect."""

    is_more: bool
    rows: int
    observed: float
    expected: float
    effect: Interval
    elsewhere: Interval | None = None  # a treatment's effect in the other rows


def estimate(model: Model, claim: Claim, given: Sequence[Rule]) -> Estimate:
    """The effect of a claim, in the model that also holds the `given` rules."""
    sample, on = model.sample, model.cohort.holds(claim.step)
    given = model.comparable(claim.rule, given)
    final = _Final(model.views[0], model.terms([*given, claim.step]))
    if model.treatment is not None:
        return _of_subgroup(model, claim.step, final, on)
    beta = final.interval({claim.step: 1.0})
    shift = beta.estimate
    if is_trend(claim.rule):
        beta, along_trend = _of_trend(model, claim, given)
        if shift * along_trend <= 0:  # the one cut goes against the trend that was tested
            shift = along_trend
    if not sample.is_number:
        effect = beta.mapped(_ratio)
    elif is_trend(claim.rule):
        effect = _in_units(sample, np.ones_like(on), beta, 0.5)
    else:
        effect = _in_units(sample, on, beta, 0.0)
    figures = _observed_and_expected(sample, final.fit, on, shift)
    return Estimate(beta.estimate > 0, int(model.cohort.count @ on), *figures, effect)


def overall_effect(model: Model) -> tuple[Interval, float]:
    """A treatment's effect on everyone, and its ln p, adjusted only for what the user named."""
    assert model.treatment is not None
    sample = model.sample
    view = View(sample.in_own_units(), sample.adjusted, {})
    final = _Final(view, {TREATMENT: model.treatment})
    beta = final.interval({TREATMENT: 1.0})
    error = (beta.high - beta.estimate) / scores.critical_value(view.regression)
    z, information = view.fitted({}).score(model.treatment, lattice=True)
    if information and not final.is_separated:  # otherwise Wald's test has no power
        z = beta.estimate / error
    effect = beta if sample.is_number else beta.mapped(_ratio)
    return effect, float(scores.log_p(z, view.regression))


def detectable_effect(model: Model) -> float | None:
    """The effect that a flag which is on in half of the rows would show with a power of 80%."""
    fitted, sample = model.views[0].fitted({}), model.sample
    metric = fitted.null.metric
    information = metric.sum() if model.treatment is None else metric @ model.treatment**2
    if not information:
        return None
    columns = max(1, len({each.column for each in model.cohort.predictors.each}))
    level = math.exp(model.log_alpha - model.log_responses) / (2 * columns)
    beta = float(ndtri(0.8) - ndtri(level / 2)) * fitted.fit.scale / math.sqrt(information / 4)
    if not sample.is_number:
        return math.exp(beta) if beta < 10 else None
    if model.treatment is not None:
        return beta
    everyone = np.ones(len(sample.y), np.bool_)
    return _in_units(sample, everyone, Interval(beta, beta, beta), 0.5).estimate


class _Final:
    """A fit by maximum likelihood alone, or with the prior if an effect would be infinite."""

    def __init__(self, view: View, terms: Terms) -> None:
        start = view.fitted(terms)
        self.place, self.keys = start.place, start.keys
        self.fit = view.regression.fit(start.fit.x, start.fit.beta, prior=1e-6, tolerance=1e-11)
        effects = [start.place(key) for key in start.keys if is_effect(key)]
        variances = self.fit.inverse.diagonal()[effects]
        self.is_separated = self.fit.model.family != LINEAR and variances.max() > _SEPARATED**2
        if self.is_separated:
            self.fit = view.regression.fit(start.fit.x, start.fit.beta, tolerance=1e-11)

    def interval(self, contrast: dict[Hashable, float]) -> Interval:
        """Wald's interval of a weighted sum of coefficients."""
        weights = np.zeros(len(self.fit.beta))
        weights[list(map(self.place, contrast))] = list(contrast.values())
        variance = float(weights @ self.fit.covariance() @ weights)
        by_model = float(weights @ self.fit.inverse @ weights) * self.fit.scale**2
        # Equal outcomes, or a term that the model already holds, leave the sandwich no residuals.
        if self.is_separated or variance < 1e-6 * by_model:
            variance = max(variance, by_model)
        value = float(weights @ self.fit.beta)
        margin = scores.critical_value(self.fit.model) * math.sqrt(variance)
        return Interval(value, value - margin, value + margin)


def _of_trend(model: Model, claim: Claim, given: Sequence[Rule]) -> tuple[Interval, float]:
    """A trend's coefficient between its quartiles, and between the two sides of its cut.

    It is fitted without its bends, so that it has the sign of the trend that was tested.
    """
    cohort, (beside, own) = model.cohort, model.parts(claim.rule)
    z = own[claim.rule]
    final = _Final(model.views[0], model.terms(given) | beside | {claim.rule: z})
    on = cohort.holds(claim.step)
    off = ~on & ~cohort.blank(claim.step)
    above, below = (np.average(z[rows], weights=cohort.count[rows]) for rows in (on, off))
    across_cut = final.interval({claim.rule: float(above - below)})
    return final.interval({claim.rule: claim.span(cohort)}), across_cut.estimate


def _of_subgroup(model: Model, rule: Rule, final: _Final, on: Mask) -> Estimate:
    """The treatment's effect inside a rule and outside. The two figures are of its treated rows."""
    assert model.treatment is not None
    t, count = model.treatment, model.cohort.count
    modifiers = {k: final.fit.x[final.place(k)] / t for k in final.keys if not is_main_effect(k)}

    def effect_in(rows: Mask) -> Interval:
        """Each term that holds the treatment, at its mean over the rows."""
        share = count * rows / (count @ rows)
        return final.interval({key: float(share @ x) for key, x in modifiers.items()})

    inside, outside = effect_in(on), effect_in(~on & ~model.cohort.blank(rule))
    treated, gap = on & (t > 0), inside.estimate - outside.estimate
    treated = treated if treated.any() else on
    if model.sample.is_number:
        observed = float(np.average(final.fit.model.y[treated], weights=count[treated]))
        figures = observed, observed - gap
    else:
        figures = _observed_and_expected(model.sample, final.fit, treated, gap)
        inside, outside = inside.mapped(_ratio), outside.mapped(_ratio)
    return Estimate(gap > 0, int(count @ on), *figures, inside, outside)


def _observed_and_expected(
    sample: Sample, fit: Fit, rows: Mask, beta: float
) -> tuple[float, float]:
    """The rows' rate, median or count of events, and the same with `beta` taken out."""
    if sample.is_number:
        shifted = _shifter(sample, rows, -beta)
        return shifted(0.0), shifted(-beta)
    count, fitted = sample.cohort.count[rows], fit.means.mean[rows]
    if fit.model.family == COX:
        observed = float(count @ sample.y[rows])
        return observed, (observed or float(count @ fitted)) * _ratio(-beta)
    observed = float(np.average(sample.y[rows], weights=count))
    fitted = np.clip(fitted, 1e-12, 1 - 1e-12)
    rates = [np.average(each, weights=count) for each in (fitted, expit(logit(fitted) - beta))]
    if 0 < observed < 1:  # working weights and the prior move the fitted rate off the observed one
        return observed, float(expit(logit(observed) - logit(rates[0]) + logit(rates[1])))
    return observed, float(rates[1])


def _in_units(sample: Sample, rows: Mask, beta: Interval, above: float) -> Interval:
    """A shift of the normal scores, as the difference that it makes to the rows' response.

    The share `above` of the shift lies above their own values, and the rest below.
    """
    shifted = _shifter(sample, rows, above * beta.estimate, (above - 1) * beta.estimate)
    return beta.mapped(lambda shift: shifted(above * shift) - shifted((above - 1) * shift))


def _shifter(sample: Sample, rows: Mask, *shifts: float) -> Callable[[float], float]:
    """What gives the rows' median response once their normal scores are shifted.

    Where ties would hold the median at the end of the scale under `shifts`, it gives their mean.
    """
    values, z, place = sample.ranks()
    values = transforms.clipped(values)
    own, count = z[place[rows]], sample.cohort.count[rows]
    half = transforms.quantiles(own, count, [0.5, 0.5 + 0.25 / count.sum()])
    if all(z[0] <= half.mean() + shift <= z[-1] for shift in shifts):
        own, count = half, np.ones(2)
    return lambda shift: float(np.average(np.interp(own + shift, z, values), weights=count))


def _ratio(log: float) -> float:
    """exp, held finite."""
    return math.exp(min(max(log, -700), 700))
