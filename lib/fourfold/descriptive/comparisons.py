"""comparisons.parquet: each finding on its own, with nothing adjusted for.

A comparison is of the rows with a rule against the other rows where it is known or, under a
treatment, of the two arms. It rests on the same rows as the effect that it stands beside.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from fourfold.data.dataset import ADJUSTED, RESPONSE, SUBJECT, TIME, TREATMENT
from fourfold.data.schema import Columns, Row, interval_fields, table_of_rows, with_interval
from fourfold.data.types import Mask
from fourfold.descriptive import (
    ALL,
    ALONG,
    CONDITIONS,
    INSIDE,
    OUTSIDE,
    PICTURED,
    WITH,
    WITHOUT,
    curves,
)
from fourfold.descriptive.estimators import Outcome
from fourfold.findings.cohort import Cohort
from fourfold.findings.conditions import Condition
from fourfold.findings.effects import Claim, estimate, overall_effect
from fourfold.findings.predictors import NUMBER
from fourfold.findings.responses import Response, Sample
from fourfold.findings.rules import AT_MOST, BLANK, EQUAL, FIRST, TREND, Rule
from fourfold.findings.study import Context, Study
from fourfold.findings.table import Findings


def _of_group(group: str) -> Columns:
    return {
        f"rows_{group}": (pa.int64(), f"the rows {group} the rule, or {group} the treatment"),
        f"events_{group}": (pa.int64(), "those of them with the response; null for a number"),
        f"median_{group}": (pa.float64(), "of a number"),
        **with_interval(f"level_{group}", "their risk, their risk by `horizon`, or their mean"),
    }


COMPARISON_COLUMNS: Columns = {
    **{name: curves.CURVE_COLUMNS[name] for name in ("response", "rank", "within")},
    **_of_group(WITH),
    **_of_group(WITHOUT),
    "horizon": (pa.float64(), "under a time: the one at which the risks are compared"),
    **with_interval("difference", "the risk difference, or the difference of the means"),
    **with_interval("crude_effect", "the finding's kind of effect, with nothing adjusted for"),
}


@dataclass(frozen=True)
class _Plan:
    """A finding in the terms of the search, with any number that its picture runs along."""

    rank: int
    claim: Claim
    along: int | None = None  # a predictor
    ends: Sequence[int] = ()  # the last code of each of its bins but the highest


_Plans = Mapping[str, Sequence[_Plan | None]]
"""What to describe of each response. None stands for the treatment's overall effect."""


def compare(study: Study, findings: Findings) -> dict[str, pa.Table]:
    """The tables `comparisons` and `curves`."""
    plans, predictors = defaultdict[str, list[_Plan]](list), study.predictors
    for row, stored in zip(findings.table.to_pylist(), findings.rules["findings"]):
        plans[stored["response"]].append(_plan(study, row, stored["conditions"]))
    found, settings = [], replace(study.context.settings, strata=())

    def describe(cohort: Cohort, wanted: _Plans) -> list[tuple[list[Row], list[Row]]]:
        context = Context(_unadjusted(cohort), settings, 1)
        return study.by_response(partial(_of_response, wanted), context)

    if study.dataset.design.treatment:
        overall = {response.name: [None] for response in study.responses}
        found += describe(study.on_all_rows(())[0].cohort, overall)
    if every := [plan for own in plans.values() for plan in own]:
        used = {c for plan in every for c in (*plan.claim.rule, *plan.claim.step)}
        used |= {predictors.condition(x.along or 0, AT_MOST, c) for x in every for c in x.ends}
        context = study.on_all_rows(used)[0] if study.is_proposal else study.context
        found += describe(context.cohort, dict(plans))
    return {
        "comparisons": table_of_rows(COMPARISON_COLUMNS, [row for own, _ in found for row in own]),
        "curves": table_of_rows(curves.CURVE_COLUMNS, [row for _, own in found for row in own]),
    }


def _plan(study: Study, row: Row, stored: Sequence[Row]) -> _Plan:
    predictors, cohort = study.predictors, study.context.cohort
    found = (Condition.of_json(each).among(predictors, study.dataset) for each in stored)
    step = tuple(sorted(each for each in found if each is not None))
    cuts = [parts for parts in map(predictors.parts, step) if parts[1] < EQUAL]
    claim = Claim(step, step)
    if not cuts:
        return _Plan(row["rank"], claim)
    along = min(cuts, key=lambda parts: predictors.each[parts[0]].kind != NUMBER)[0]
    if row["shape"] == "trend":
        quartiles = row["trend_from"], row["trend_to"]
        low, high = (FIRST + np.searchsorted(predictors.each[along].cuts, quartiles)).tolist()
        claim = Claim((predictors.condition(along, TREND),), step, (low, high))
    codes, number = cohort.codes(along), predictors.each[along]
    if number.kind != NUMBER:  # a few distinct numbers, each of which is a bin
        return _Plan(row["rank"], claim, along, range(FIRST, FIRST + len(number.cuts) - 1))
    rows = cohort.holds(_others(cohort, step, along)) & (codes != BLANK)
    own = [code for predictor, _, code in cuts if predictor == along]
    return _Plan(row["rank"], claim, along, curves.bin_ends(codes[rows], cohort.count[rows], own))


def _others(cohort: Cohort, rule: Rule, predictor: int) -> Rule:
    """A rule without its conditions on one predictor."""
    return tuple(each for each in rule if cohort.predictors.parts(each)[0] != predictor)


def _unadjusted(cohort: Cohort) -> Cohort:
    """The same rows, without anything that a model would adjust for."""
    roles = (RESPONSE, TIME, SUBJECT, TREATMENT)
    values = {role: places for role, places in cohort.values.items() if role in roles}
    return replace(cohort, values=values, variables=cohort.variables | {ADJUSTED: {}})


def _of_response(
    plans: _Plans, context: Context, response: Response
) -> tuple[list[Row], list[Row]]:
    """The rows of both tables for one response."""
    sample = context.sample(response) if response.name in plans else None
    if sample is None:
        return [], []
    context, outcome = replace(context, cohort=sample.cohort), _outcome(sample)
    comparisons, points = [], []
    for plan in plans[response.name]:
        pairs = _groups(sample.cohort, plan)
        horizon = curves.horizon(outcome, [x for pair in pairs.values() for x in pair.values()])
        for within, groups in pairs.items():
            head = {"response": response.name, "rank": plan and plan.rank, "within": within}
            own = None if within else plan
            crude = _crude_effect(context, response, groups[WITH] | groups[WITHOUT], own)
            compared = _compared(outcome, groups, horizon) | interval_fields("crude_effect", crude)
            comparisons.append(head | compared)
            if plan is None or plan.rank <= PICTURED:
                points += [head | each for each in _picture(outcome, sample.cohort, groups, own)]
    return comparisons, points


def _outcome(sample: Sample) -> Outcome:
    regression = sample.in_own_units()
    time = sample.cohort.column(TIME)
    return Outcome(regression.y, regression.count, sample.is_number, time, regression.subject)


def _groups(cohort: Cohort, plan: _Plan | None) -> dict[str | None, curves.Groups]:
    """The two groups of each of a finding's comparisons, by the rows that they lie within."""
    arm, step = cohort.column(TREATMENT), plan.claim.step if plan else ()
    inside = cohort.holds(step)
    outside = ~inside & ~cohort.blank(step)
    if arm is None:
        return {None: {WITH: inside, WITHOUT: outside}}
    parts = {INSIDE: inside, OUTSIDE: outside} if plan else {ALL: inside}
    return {name: {WITH: x & (arm == 1), WITHOUT: x & (arm == 0)} for name, x in parts.items()}


def _crude_effect(
    context: Context, response: Response, rows: Mask, plan: _Plan | None
) -> Sequence[float]:
    """A finding's effect in some rows or, without a `plan`, the treatment's."""
    if not rows.all():
        context = replace(context, cohort=context.cohort.take(np.flatnonzero(rows)))
    model = context.model(response) if rows.any() else None
    if model is None:
        return ()
    return estimate(model, plan.claim, []).effect if plan else overall_effect(model)[0]


def _compared(outcome: Outcome, groups: curves.Groups, horizon: float) -> Row:
    one, other = groups.values()
    row = {"horizon": horizon} | interval_fields(
        "difference", outcome.difference(one, other, horizon)
    )
    for group, rows in groups.items():
        row |= {f"rows_{group}": outcome.size(rows), f"events_{group}": outcome.events(rows)}
        row |= {f"median_{group}": outcome.quartiles(rows).value} if outcome.is_number else {}
        row |= interval_fields(f"level_{group}", outcome.level(rows, horizon))
    return row


def _picture(
    outcome: Outcome, cohort: Cohort, groups: curves.Groups, plan: _Plan | None
) -> list[Row]:
    """The points of the picture that suits a comparison. That of two arms needs none but curves."""
    if outcome.time is not None:
        return list(curves.survival(outcome, groups))
    if plan is None:
        return []
    step, known = plan.claim.step, groups[WITH] | groups[WITHOUT]
    if plan.along is not None:
        number, others = cohort.predictors.each[plan.along], _others(cohort, step, plan.along)
        rest = {WITHOUT: known & ~cohort.holds(others)} if others else {}
        bins = np.searchsorted(plan.ends, cohort.codes(plan.along))
        ends = [*(number.cuts[code - FIRST] for code in plan.ends), number.cuts[-1]]
        points = curves.by_bin(outcome, {WITH: known & cohort.holds(others)} | rest, bins, ends)
        return [{"kind": ALONG, "column": number.column} | each for each in points]
    if outcome.is_number:
        return list(curves.distributions(outcome, groups))
    met = np.sum([cohort.holds((condition,)) for condition in step], axis=0)
    points = curves.by_bin(outcome, {WITH: known}, met, range(len(step) + 1))
    return [{"kind": CONDITIONS} | each for each in points]
