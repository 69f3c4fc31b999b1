"""The findings of `mine`: sought for each response, then named, counted and tabulated."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fourfold import progress
from fourfold.data.blocks import BLOCK_ROWS
from fourfold.data.schema import Row, interval_fields, probability_fields, table_of_rows
from fourfold.execution import on_driver
from fourfold.findings import conditions as named
from fourfold.findings import table as tables
from fourfold.findings.answers import (
    Answer,
    Finding,
    answer,
    confirmed,
    with_overall_effect,
)
from fourfold.findings.binning import largest_value
from fourfold.findings.cohort import Cohort
from fourfold.findings.conditions import Condition, Matrix, Pair
from fourfold.findings.effects import Claim
from fourfold.findings.expected import Claimed, Expectation, compare
from fourfold.findings.patterns import cores_of
from fourfold.findings.predictors import Predictors
from fourfold.findings.replication import REPLICATES, corrected, retest, verdict_of
from fourfold.findings.rules import AT_MOST, EQUAL, FIRST, Rule, is_trend
from fourfold.findings.study import Study
from fourfold.findings.table import Findings
from fourfold.mining.ranking import Ranked

Found = tuple[Answer, Finding]

_SKIPPED_PAIRS = (
    "Every column was tried alone, but the table is too large to try every pair. Combinations were "
    "grown from the best conditions and patterns, so two columns that matter only together may be "
    "missed; --explanatory narrows the search."
)


def find(study: Study, ranked: Ranked, expectations: Sequence[Expectation]) -> Findings:
    """Search for each response's findings. They do not depend on the order or place of the rows."""
    settings, cores, proposing = study.context.settings, cores_of(ranked, study), study.is_proposal
    with progress.stage("findings", "searching for findings"):
        answers = study.by_response(lambda at, y: answer(at, y, cores.get(y.name, ()), proposing))
        answers, notes = _on_all_rows(study, answers)
    if any(own.skipped_pairs for own in answers):
        notes.append(_SKIPPED_PAIRS)
    with progress.stage("findings", "describing the findings"):
        found = [(own, each) for own in answers for each in own.findings]
        found.sort(key=lambda pair: round(pair[1].test.log_q, 6))
        wanted = {c for own in answers for c in own.conditions} | study.covariate_conditions
        names = named.described(wanted, study.predictors, study.dataset)
        rows, columns = _rows(study, found, names), dict(tables.FINDING_COLUMNS)
        if study.held is not None:
            columns |= tables.HOLDOUT_COLUMNS
            rows = [row | more for row, more in zip(rows, _held_out(study, study.held, found))]
        outcomes = None
        if settings.expected is not None:
            columns |= tables.EXPECTATION_COLUMN
            claimed = [Claimed(x.response, y.claim.step, y.estimate.is_more) for x, y in found]
            marks, outcomes = compare(claimed, expectations, study, answers)
            rows = [row | {"expectation": mark} for row, mark in zip(rows, marks)]
    responses = [_response_facts(study, own, names) for own in answers]
    rules = _stored_rules(study, answers, found, names)
    return Findings(table_of_rows(columns, rows), responses, rules, outcomes, notes)


def _on_all_rows(study: Study, answers: list[Answer]) -> tuple[list[Answer], list[str]]:
    """Where only some rows were searched, take what can be from all of them; and notes on that."""
    by_name, notes = {own.response.name: own for own in answers}, []
    sampled = f"a seeded sample of {study.whole.count.sum():,.0f} rows"
    if study.is_proposal:
        context, is_sample = study.on_all_rows({c for own in answers for c in own.conditions})
        answers = study.by_response(lambda at, y: confirmed(at, by_name[y.name]), context)
        tested = "and tested"
        if is_sample:
            tested = f"tested on a sample of {context.cohort.count.sum():,.0f}, and counted"
        notes.append(f"The table is large, so findings were sought in {sampled}, {tested} on all.")
    elif study.is_sample:
        notes.append(f"The table is large, so findings were sought and held out in {sampled}.")
    if study.held is not None and study.dataset.design.treatment:
        context, _ = study.on_all_rows(())
        answers = study.by_response(lambda at, y: with_overall_effect(at, by_name[y.name]), context)
    if study.is_sample and study.dataset.design.has_model:
        notes.append(f"The patterns' p-values come from {sampled}, and their counts from all.")
    return answers, notes


def _rows(study: Study, found: Sequence[Found], names: Mapping[int, Condition]) -> list[Row]:
    """The rows of findings.parquet."""
    pairs = [(own.upper(study.dataset), [names[c] for c in x.claim.step]) for own, x in found]
    contrast = study.context.settings.contrast
    if study.held is None:
        cells, size = named.count_in(study.dataset, pairs, contrast), study.dataset.rows
    else:
        cells = named.plain_tables(pairs, on_driver(_searched(study, found, pairs)), contrast)
        size = int(study.context.cohort.count.sum())
    rows: list[Row] = []
    for (own, each), table, (_, rule) in zip(found, tables.cell_fields(cells, size), pairs):
        explanatory = sorted(x.name for x in rule)
        rows.append(
            {"rank": len(rows) + 1, "response": [own.response.name], **table}
            | {"explanatory": explanatory, "core": explanatory, "effect_kind": own.effect_kind}
            | {"significant": True, "approximate": False, "shape": _shape(each.claim.rule)}
            | probability_fields("p", each.test.log_p)
            | probability_fields("q", each.test.log_q)
            | tables.estimate_fields(each.estimate)
            | dict(zip(("trend_from", "trend_to"), _quartiles(study, each.claim)))
            | {"cut_ranges": [x._asdict() for x in each.cut_ranges]}
            | {"alternatives": [_name_of(study, c) for c in each.alternatives]}
            | {"parent": _parent(study.predictors, own, each, found)}
        )
    return rows


def _shape(rule: Rule) -> str:
    return "trend" if is_trend(rule) else "step"


def _quartiles(study: Study, claim: Claim) -> list[float]:
    """The two values between which a trend's effect is given: the largest of each of its bins."""
    number = study.predictors.of_condition(claim.rule[0])
    ends = [number.cuts[code - FIRST] for code in claim.between or ()]
    return [largest_value(study.dataset, number.column) if x == math.inf else x for x in ends]


def _searched(study: Study, found: Sequence[Found], pairs: Sequence[Pair]) -> Iterator[Matrix]:
    """The conditions of the pairs in the rows that were searched, a block at a time."""
    if not pairs:
        return
    cohort, states = study.context.cohort, {}
    blank = -1 if study.predictors.blank_is_unknown else 0
    for (own, each), (response, rule) in zip(found, pairs):
        y = own.response.values(cohort)
        states[response] = np.where(np.isnan(y), -1, y > (own.median or 0))
        for condition, c in zip(rule, each.claim.step):
            states[condition] = np.where(cohort.blank((c,)), blank, cohort.holds((c,)))
    matrix = np.array([states[each] for each in named.conditions_in(pairs)], np.int8).T
    ends = np.cumsum(cohort.count)
    for start in range(0, int(ends[-1]), BLOCK_ROWS):
        rows = np.arange(start, min(start + BLOCK_ROWS, ends[-1]))
        yield matrix[np.searchsorted(ends, rows, side="right")]


def _name_of(study: Study, condition: int) -> str:
    """A predictor's column or, for a word or an item, its variable."""
    each = study.predictors.of_condition(condition)
    is_whole = each.weight == 1 and not each.is_marker
    return each.column if is_whole else study.dataset.variables.name[each.variables[0]]


def _parent(
    predictors: Predictors, own: Answer, child: Finding, found: Sequence[Found]
) -> int | None:
    """The rank of the longest other finding of the response that holds wherever this one does."""

    def implies(narrow: int, wide: int) -> bool:
        (one, operator, code), (other, side, limit) = map(predictors.parts, (narrow, wide))
        within = code <= limit if side == AT_MOST else code >= limit
        return narrow == wide or ((one, operator) == (other, side) and side < EQUAL and within)

    parents = [
        (len(x.claim.rule), -rank)
        for rank, (answer, x) in enumerate(found, 1)
        if answer is own and x is not child and not is_trend(x.claim.rule)
        if all(any(implies(c, wide) for c in child.claim.rule) for wide in x.claim.rule)
    ]
    return -max(parents)[1] if parents else None


def _held_out(study: Study, held: Cohort, found: Sequence[Found]) -> list[Row]:
    """Each finding's effect in the held-out rows, and whether it replicates, as `check` has it."""
    context = replace(study.context, cohort=held)
    tests = retest(study, context, [(own.response.name, each.claim) for own, each in found])
    rows = []
    for (_, old), new, log_q in zip(found, tests, corrected(tests, "bh")):
        verdict = verdict_of(new, old.estimate.is_more, log_q, context.settings.alpha)
        effect = interval_fields("holdout_effect", new.estimate.effect if new else None)
        rows.append(effect | {"replicates": verdict == REPLICATES})
    return rows


def _response_facts(study: Study, own: Answer, names: Mapping[int, Condition]) -> Row:
    """What run.json says of one response."""

    def spelt(rules: Sequence[Rule]) -> list[list[str]]:
        return [sorted(names[c].name for c in rule) for rule in rules]

    facts: Row = {"name": own.response.name, "findings": len(own.findings)}
    for key in ("rows", "cases", "subjects", "effect_kind", "stopped", "follows_blanks"):
        facts[key] = getattr(own, key)
    facts["only_without_blanks"] = spelt(own.set_aside)
    if not own.findings:
        facts["detectable_effect"] = own.detectable
    if not own.findings and own.nearest_miss and math.isfinite(own.nearest_miss[0].log_q):
        test, rule = own.nearest_miss
        facts["nearest_miss"] = {"explanatory": spelt([rule])[0], "shape": _shape(rule)}
        facts["nearest_miss"] |= probability_fields("q", test.log_q)
    if own.overall:
        other_arm, arm = next(each.levels for each in study.dataset.measured if each.levels)
        allocation = study.allocation[own.response.name]
        risk = [x for x in study.context.covariates[own.response.name] if x not in allocation]
        facts["treatment"] = (
            interval_fields("effect", own.overall[0])
            | {"effect_kind": own.effect_kind, **probability_fields("p", own.overall[1])}
            | {"other_arm": other_arm, "arm": arm}
            | {"sets_the_risk": spelt(risk), "goes_with_treatment": spelt(allocation)}
        )
    return facts


def _stored_rules(
    study: Study,
    answers: Sequence[Answer],
    found: Sequence[Found],
    names: Mapping[int, Condition],
) -> dict[str, Any]:
    """rules.json: each response's definition and covariates, and each finding's conditions."""

    def stored(rule: Rule) -> list[dict[str, Any]]:
        return [names[c].as_json() for c in rule]

    covariates = study.context.covariates
    responses = {
        own.response.name: {
            "upper": own.upper(study.dataset).as_json(),
            "covariates": [stored(rule) for rule in covariates.get(own.response.name, ())],
        }
        for own in answers
        if own.rows
    }
    findings = [
        {"response": own.response.name, "conditions": stored(each.claim.step)}
        for own, each in found
    ]
    return {"responses": responses, "findings": findings}
