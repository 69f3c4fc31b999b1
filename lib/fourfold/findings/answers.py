"""Each response's answer: its findings with their tests and effects, or why it has none."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from fourfold.data.dataset import Dataset
from fourfold.findings import details
from fourfold.findings.conditions import Condition, of_variable
from fourfold.findings.details import CutRange
from fourfold.findings.effects import (
    EFFECT_KINDS,
    Claim,
    Estimate,
    Interval,
    detectable_effect,
    estimate,
    overall_effect,
)
from fourfold.findings.model import Model, Test
from fourfold.findings.responses import Response
from fourfold.findings.rules import Rule, others
from fourfold.findings.selection import passing_without_blanks, pruned, select
from fourfold.findings.study import Context
from fourfold.stats import transforms

_MOST_SET_ASIDE = 3  # rules that are listed as passing only without the count of blanks
_LENIENCE = 5.0  # in ln q, for rules that a sample proposes and all the rows then test


@dataclass(frozen=True)
class Finding:
    """A rule that passed, with its test and its effect given the other findings."""

    claim: Claim
    test: Test
    estimate: Estimate
    cut_ranges: list[CutRange] = field(default_factory=list)
    alternatives: list[int] = field(default_factory=list)  # conditions


@dataclass(frozen=True)
class Answer:
    """What was learnt of one response. One that does not vary has no rows."""

    response: Response
    rows: int = 0
    cases: int | None = None  # the rows with the response, or the events
    median: float | None = None  # of a number: the cut that sets off its upper half
    subjects: int | None = None
    effect_kind: str | None = None
    findings: list[Finding] = field(default_factory=list)
    stopped: bool = False  # at `max_findings`
    skipped_pairs: bool = False  # whether there were too many to try them all
    nearest_miss: tuple[Test, Rule] | None = None
    detectable: float | None = None
    follows_blanks: bool = False  # whether the response goes with a row's count of blanks
    set_aside: list[Rule] = field(default_factory=list)  # rules that pass only without that count
    overall: tuple[Interval, float] | None = None  # the treatment's effect, and its ln p

    def upper(self, dataset: Dataset) -> Condition:
        """The response as a 2×2 table has it: itself or, for a number, its upper half."""
        if self.response.variable is None:
            return Condition.of_cut(self.response.name, self.median or 0.0, above=True)
        return of_variable(self.response.variable, dataset)

    @property
    def conditions(self) -> set[int]:
        """Every condition that the answer names."""
        rules = [rule for each in self.findings for rule in (each.claim.rule, each.claim.step)]
        rules += self.set_aside
        if self.nearest_miss:
            rules.append(self.nearest_miss[1])
        return {condition for rule in rules for condition in rule}


def answer(context: Context, response: Response, cores: Sequence[Rule], proposing: bool) -> Answer:
    """Search for one response's findings. If a sample is `proposing`, they need not quite pass."""
    model = context.model(response)
    if model is None:
        return Answer(response)
    about = _about(model, response)
    if not context.settings.max_findings or not model.cohort.predictors.weight.any():
        return about
    search = context.search(model.sample)
    lenient = replace(model, log_alpha=model.log_alpha + _LENIENCE) if proposing else model
    chosen, findings, aside = select(lenient, search, context.settings.max_findings, cores), [], []
    for rule in chosen.rules:
        given = others(chosen.rules, rule)
        claim = details.claim_of(model, search, rule, given)
        ranges = details.cut_ranges(model, rule, given)
        rivals = details.alternatives(model, search, rule, given)
        findings.append(
            Finding(claim, model.test(rule, given), estimate(model, claim, given), ranges, rivals)
        )
    if model.given_blanks:
        aside = passing_without_blanks(model, search, chosen.rules, _MOST_SET_ASIDE)
    return replace(
        about,
        findings=findings,
        stopped=chosen.stopped,
        skipped_pairs=search.depth > 1 and not search.tries_all_pairs,
        nearest_miss=chosen.nearest_miss,
        set_aside=aside,
    )


def confirmed(context: Context, proposed: Answer) -> Answer:
    """A sample's answer, with the findings that pass on all the rows, and their figures there."""
    model = context.model(proposed.response)
    if model is None:
        return proposed
    by_rule = {each.claim.rule: each for each in proposed.findings}
    kept, findings = pruned(model, list(by_rule)), []
    for rule in kept:
        own, given = by_rule[rule], others(kept, rule)
        findings.append(
            replace(own, test=model.test(rule, given), estimate=estimate(model, own.claim, given))
        )
    missed = [(model.test(rule, kept), rule) for rule in by_rule if rule not in kept]
    about = _about(model, proposed.response)
    stopped = proposed.stopped and not missed
    return replace(
        about,
        findings=findings,
        stopped=stopped,
        skipped_pairs=proposed.skipped_pairs,
        nearest_miss=min(missed, default=None),
        set_aside=proposed.set_aside,
    )


def with_overall_effect(context: Context, own: Answer) -> Answer:
    """With the treatment's overall effect taken from other rows, such as all of them."""
    model = context.model(own.response)
    return replace(own, overall=overall_effect(model)) if model else own


def retested(context: Context, response: Response, claims: Sequence[Claim]) -> list[Finding | None]:
    """Each claim on other rows, given the others. None where those rows cannot test it."""
    model = context.model(response) if claims else None
    if model is None:
        return [None] * len(claims)
    rules: list[Rule] = []
    for claim in claims:
        if model.is_estimable(claim.rule, rules):
            rules.append(claim.rule)

    def retest(claim: Claim) -> Finding | None:
        given = others(rules, claim.rule)
        if claim.rule not in rules or not model.is_estimable(claim.step, given):
            return None
        if claim.between and not claim.span(model.cohort):  # no row lies between its quartiles
            return None
        return Finding(claim, model.test(claim.rule, given), estimate(model, claim, given))

    return list(map(retest, claims))


def _about(model: Model, response: Response) -> Answer:
    """What can be said of a response before any search."""
    sample, regression = model.sample, model.views[0].regression
    count, median = sample.cohort.count, None
    if sample.is_number:
        [middle] = transforms.quantiles(sample.y, count, [0.5])
        median = float(min(middle, sample.y[sample.y < sample.y.max()].max()))
    return Answer(
        response,
        rows=int(count.sum()),
        cases=None if sample.is_number else int(count @ sample.y),
        median=median,
        subjects=regression.subjects,
        effect_kind=EFFECT_KINDS[regression.family],
        detectable=detectable_effect(model),
        follows_blanks=model.given_blanks is not None,
        overall=None if model.treatment is None else overall_effect(model),
    )
