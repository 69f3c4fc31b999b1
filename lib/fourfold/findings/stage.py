"""The findings of `mine`: sought for each response, then named, counted and tabulated."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from fourfold import progress
from fourfold.data.blocks import BLOCK_ROWS
from fourfold.data.dataset import Design
from fourfold.execution import on_driver
from fourfold.findings import conditions as named
from fourfold.findings import table as tables
from fourfold.findings.answers import Answer, Finding, answer, confirmed, retested
from fourfold.findings.cohort import Cohort
from fourfold.findings.conditions import Condition, Matrix, Pair
from fourfold.findings.expected import Claimed, Expectation, compare
from fourfold.findings.patterns import cores_of
from fourfold.findings.predictors import Predictors
from fourfold.findings.rules import AT_MOST, EQUAL, Rule, is_trend
from fourfold.findings.study import Study
from fourfold.findings.table import Row
from fourfold.mining.ranking import Ranked
from fourfold.mining.table import is_significant
from fourfold.stats import corrections

Found = tuple[Answer, Finding]


@dataclass(frozen=True)
class Findings:
    """The findings of a run, best first."""

    table: pa.Table = field(default_factory=lambda: tables.table_of(tables.FINDING_COLUMNS, []))
    responses: Sequence[Row] = ()  # what run.json says of each
    rules: Mapping[str, Any] = field(default_factory=lambda: {"responses": {}, "findings": []})
    expectations: pa.Table | None = None  # what became of each line of --expected
    notes: Sequence[str] = ()

    def facts(self, design: Design) -> dict[str, Any]:
        """For run.json. Its `treatment` is the overall effect on the first response."""
        overall = next((each["treatment"] for each in self.responses if "treatment" in each), None)
        roles = asdict(design) | {"adjust": list(design.adjust)}
        return {"design": roles, "responses": list(self.responses), "treatment": overall}


def find(study: Study, ranked: Ranked, expectations: Sequence[Expectation]) -> Findings:
    """Search for each response's findings. They do not depend on the order or place of the rows."""
    settings, cores, proposing = study.context.settings, cores_of(ranked, study), study.is_proposal
    with progress.stage("findings", "searching for findings"):
        answers = study.by_response(lambda at, y: answer(at, y, cores.get(y.name, ()), proposing))
        answers, notes = _on_all_rows(study, answers)
    with progress.stage("findings", "describing the findings"):
        found = [(own, each) for own in answers for each in own.findings]
        found.sort(key=lambda pair: round(pair[1].test.log_q, 6))
        wanted = {c for own in answers for c in own.conditions} | _covariates(study)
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
    return Findings(tables.table_of(columns, rows), responses, rules, outcomes, notes)


def _on_all_rows(study: Study, answers: list[Answer]) -> tuple[list[Answer], list[str]]:
    """Where a sample was searched, test its proposals on the whole table, and say so."""
    if not study.is_sample:
        return answers, []
    sampled = f"a seeded sample of {int(study.whole.count.sum()):,} rows"
    if not study.is_proposal:
        return answers, [f"The table is large, so findings were sought and held out in {sampled}."]
    wanted = {c for own in answers for c in own.conditions} | _covariates(study)
    cohort, is_sample = study.narrowed(wanted)
    proposed = {own.response.name: own for own in answers}
    context = replace(study.context, cohort=cohort)
    answers = study.by_response(lambda at, y: confirmed(at, proposed[y.name]), context)
    tested = (
        f"tested on a sample of {int(cohort.count.sum()):,}, and counted"
        if is_sample
        else "and tested"
    )
    return answers, [f"The table is large, so findings were sought in {sampled}, {tested} on all."]


def _covariates(study: Study) -> set[int]:
    return {c for rules in study.context.covariates.values() for rule in rules for c in rule}


def _rows(study: Study, found: Sequence[Found], names: Mapping[int, Condition]) -> list[Row]:
    """The rows of findings.parquet."""
    pairs = [(own.upper(study.dataset), [names[c] for c in x.claim.step]) for own, x in found]
    contrast, predictors = study.context.settings.contrast, study.predictors
    if study.held is None:
        cells, size = named.count_in(study.dataset, pairs, contrast), study.dataset.rows
    else:
        matrices = on_driver(_searched_matrices(study, found, pairs))
        cells, size = (
            named.plain_tables(pairs, matrices, contrast),
            int(study.context.cohort.count.sum()),
        )
    rows: list[Row] = []
    for (own, each), table, (_, rule) in zip(found, tables.cell_fields(cells, size), pairs):
        explanatory, cuts = (
            sorted(x.name for x in rule),
            predictors.of_condition(each.claim.rule[0]),
        )
        quartiles = [cuts.value_of(code) for code in each.claim.between or ()]
        rows.append(
            {"rank": len(rows) + 1, "response": [own.response.name], **table}
            | {"explanatory": explanatory, "core": explanatory, "effect_kind": own.effect_kind}
            | {"significant": True, "approximate": False}
            | {"shape": "trend" if is_trend(each.claim.rule) else "step"}
            | tables.probability_fields("p", each.test.log_p)
            | tables.probability_fields("q", each.test.log_q)
            | tables.estimate_fields(each.estimate)
            | dict(zip(("trend_from", "trend_to"), quartiles))
            | {"cut_ranges": [x._asdict() for x in each.cut_ranges]}
            | {"alternatives": [_name_of(study, c) for c in each.alternatives]}
            | {"parent": _parent(predictors, own, each, found)}
        )
    return rows


def _searched_matrices(
    study: Study, found: Sequence[Found], pairs: Sequence[Pair]
) -> Iterator[Matrix]:
    """The conditions of the pairs in the rows that were searched, a block at a time."""
    cohort, states = study.context.cohort, {}
    for (own, each), (response, rule) in zip(found, pairs):
        y = own.response.values(cohort)
        states[response] = np.where(np.isnan(y), -1, y > (own.median or 0))
        for condition, c in zip(rule, each.claim.step):
            states[condition] = np.where(cohort.blank((c,)), -1, cohort.holds((c,)))
    matrix = np.array([states[each] for each in named.conditions_in(pairs)], np.int8).T
    ends = np.cumsum(cohort.count)
    for start in range(0, int(ends[-1]) if pairs else 0, BLOCK_ROWS):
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
    claims = {y.name: [x.claim for own, x in found if own.response == y] for y in study.responses}
    context = replace(study.context, cohort=held)
    again = study.by_response(lambda at, y: retested(at, y, claims[y.name]), context)
    waiting = {y.name: iter(each) for y, each in zip(study.responses, again)}
    tests = [next(waiting[own.response.name]) for own, _ in found]
    log_q = corrections.log_q_of_all([x.test.log_p if x else 0.0 for x in tests], "bh")
    passes = is_significant(log_q, study.context.settings.alpha).tolist()
    return [
        tables.interval_fields("holdout_effect", new.estimate.effect if new else None)
        | {"replicates": bool(new and passed and new.estimate.is_more == old.estimate.is_more)}
        for (_, old), new, passed in zip(found, tests, passes)
    ]


def _response_facts(study: Study, own: Answer, names: Mapping[int, Condition]) -> Row:
    """What run.json says of one response."""

    def spelt(rules: Sequence[Rule]) -> list[list[str]]:
        return [sorted(names[c].name for c in rule) for rule in rules]

    facts: Row = {"name": own.response.name, "findings": len(own.findings)} | {
        key: getattr(own, key)
        for key in ("rows", "cases", "subjects", "effect_kind", "stopped", "follows_blanks")
    }
    facts["only_without_blanks"] = spelt(own.set_aside)
    if not own.findings:
        facts["detectable_effect"] = own.detectable
    if not own.findings and own.nearest_miss and math.isfinite(own.nearest_miss[0].log_q):
        test, rule = own.nearest_miss
        facts["nearest_miss"] = {
            "explanatory": spelt([rule])[0],
            "shape": "trend" if is_trend(rule) else "step",
        }
        facts["nearest_miss"] |= tables.probability_fields("q", test.log_q)
    if own.overall:
        allocation = study.allocation[own.response.name]
        risk = [x for x in study.context.covariates[own.response.name] if x not in allocation]
        facts["treatment"] = (
            tables.interval_fields("effect", own.overall[0])
            | {"effect_kind": own.effect_kind, **tables.probability_fields("p", own.overall[1])}
            | dict(
                zip(
                    ("other_arm", "arm"), next(x.levels for x in study.dataset.measured if x.levels)
                )
            )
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
