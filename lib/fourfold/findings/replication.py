"""Retesting findings in new rows, each in the model that holds the others, as it was found."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from fourfold import progress
from fourfold.config import Settings
from fourfold.data.dataset import Dataset
from fourfold.data.schema import Columns, Row, probability_fields, table_of_rows
from fourfold.findings import table as tables
from fourfold.findings.answers import Finding, retested
from fourfold.findings.conditions import Condition, count_in
from fourfold.findings.effects import Claim
from fourfold.findings.responses import Response
from fourfold.findings.rules import Rule
from fourfold.findings.study import Context, Study, prepare_check
from fourfold.mining.table import is_significant
from fourfold.stats import corrections

REPLICATES, NOT_SIGNIFICANT = "replicates", "not significant"
REVERSED, UNTESTABLE = "reversed", "untestable"

VERDICT_COLUMNS: Columns = {
    "rank": (pa.int64(), "in the earlier result"),
    "q_value": (pa.float64(), "p after the correction for only those that were checked"),
    "earlier_odds_ratio": (pa.float64(), "in the earlier result"),
    "earlier_q_value": (pa.float64(), "in the earlier result"),
    "replicates": (pa.bool_(), "whether it is significant again, in the same direction"),
    "verdict": (pa.string(), "replicates, not significant, reversed or untestable"),
}

CHECKED_FINDING_COLUMNS: Columns = {
    **tables.RULE_COLUMNS,
    **VERDICT_COLUMNS,
    "earlier_direction": (pa.string(), "in the earlier result"),
    "earlier_effect": (pa.float64(), "in the earlier result"),
}

_KEPT = ("rank", "response", "explanatory", "core", "approximate", "shape", "effect_kind")
_QUARTILES = ("trend_from", "trend_to")
_EARLIER = ("odds_ratio", "q_value", "direction", "effect")


@dataclass(frozen=True)
class StoredRules:
    """What rules.json and findings.parquet say of the findings that are to be checked."""

    upper: dict[str, Condition]  # each response or, for a number, its upper half
    covariates: dict[str, list[list[Condition]]]
    findings: list[tuple[Row, list[Condition]]]

    @classmethod
    def of(cls, rules: Mapping[str, Any], rows: Sequence[Row], wanted: set[str]) -> "StoredRules":
        """Of the responses `wanted`."""

        def read(rule: Sequence[Mapping[str, Any]]) -> list[Condition]:
            return [Condition.of_json(each) for each in rule]

        responses = {name: x for name, x in rules["responses"].items() if name in wanted}
        return cls(
            {name: Condition.of_json(each["upper"]) for name, each in responses.items()},
            {name: list(map(read, each["covariates"])) for name, each in responses.items()},
            [(row, read(each["conditions"])) for row, each in zip(rows, rules["findings"])],
        )

    @property
    def conditions(self) -> list[Condition]:
        """All that the new rows must be able to say: the responses, covariates and findings."""
        found = list(self.upper.values())
        found += [each for own in self.covariates.values() for rule in own for each in rule]
        for row, rule in self.findings:
            found += rule
            if row["shape"] == "trend":
                found.append(Condition(rule[0].column, rule[0].column))
        return found

    def study(self, dataset: Dataset, settings: Settings) -> Study:
        """The new rows, binned so that every earlier cut and quartile is the edge of a bin."""
        cuts = defaultdict[str, set[float]](set)
        for each in self.conditions:
            if each.cut is not None:
                cuts[each.column].add(each.cut)
        for row, rule in self.findings:
            cuts[rule[0].column].update(row[end] for end in _QUARTILES if row[end] is not None)
        study = prepare_check(dataset, settings, cuts, list(self.upper))
        covariates = {y: [_rule(x, study) for x in own] for y, own in self.covariates.items()}
        return replace(study, context=replace(study.context, covariates=covariates))


def replicate(stored: StoredRules, study: Study) -> pa.Table:
    """The rows of checks.parquet, in the order of the earlier findings."""
    dataset, settings = study.dataset, study.context.settings
    claims = [(row["response"][0], _claim(row, rule, study)) for row, rule in stored.findings]
    with progress.stage("test", "testing in the new rows"):
        tests = retest(study, study.context, claims)
        pairs = [(stored.upper[row["response"][0]], rule) for row, rule in stored.findings]
        cells = tables.cell_fields(count_in(dataset, pairs, settings.contrast), dataset.rows)
    log_q = corrected(tests, settings.correction)
    rows = [
        own | _checked(earlier, new, q, settings.alpha)
        for own, (earlier, _), new, q in zip(cells, stored.findings, tests, log_q)
    ]
    return table_of_rows(CHECKED_FINDING_COLUMNS, rows)


def retest(
    study: Study, context: Context, claims: Sequence[tuple[str, Claim]]
) -> list[Finding | None]:
    """Each claim about a named response, in the rows of `context`. None where it is untestable."""

    def of_response(context: Context, response: Response) -> list[Finding | None]:
        return retested(context, response, [x for name, x in claims if name == response.name])

    done = study.by_response(of_response, context, is_light=True)
    waiting = {response.name: iter(each) for response, each in zip(study.responses, done)}
    return [next(waiting[name]) for name, _ in claims]


def corrected(tests: Sequence[Finding | None], correction: str) -> list[float]:
    """ln q of retested findings, corrected for their number alone."""
    log_p = [each.test.log_p if each else 0.0 for each in tests]
    return corrections.log_q_of_all(log_p, correction).tolist()


def verdict_of(new: Finding | None, was_more: bool, log_q: float, alpha: float) -> str:
    """The verdict on one retested finding."""
    same_direction = new is not None and new.estimate.is_more == was_more
    return str(verdicts(new is not None, is_significant(np.array(log_q), alpha), same_direction))


def verdicts(testable: Any, significant: Any, same_direction: Any) -> np.ndarray:
    """The verdict on each of some findings or patterns."""
    cases = [np.logical_not(testable), np.logical_and(significant, same_direction), significant]
    return np.select(cases, [UNTESTABLE, REPLICATES, REVERSED], NOT_SIGNIFICANT)


def _rule(conditions: Sequence[Condition], study: Study) -> Rule:
    """Stored conditions, as a rule of the new rows' predictors."""
    found = (each.among(study.predictors, study.dataset) for each in conditions)
    return tuple(sorted({each for each in found if each is not None}))


def _claim(row: Row, conditions: list[Condition], study: Study) -> Claim:
    """A stored finding, in the same terms. A trend keeps its earlier quartiles."""
    step, column = _rule(conditions, study), conditions[0].column
    if row["shape"] != "trend":
        return Claim(step, step)
    edges = (study.predictors.at_cut(column, row[end], False) for end in _QUARTILES)
    low, high = (study.predictors.parts(edge)[2] for edge in edges)
    return Claim(_rule([Condition(column, column)], study), step, (low, high))


def _checked(earlier: Row, new: Finding | None, log_q: float, alpha: float) -> Row:
    """A row of checks.parquet, but for its 2×2 table."""
    verdict = verdict_of(new, earlier["direction"] == "more", log_q, alpha)
    row = {name: earlier[name] for name in (*_KEPT, *_QUARTILES)}
    row |= {f"earlier_{name}": earlier[name] for name in _EARLIER}
    row |= probability_fields("p", new.test.log_p if new else 0.0)
    row |= probability_fields("q", log_q)
    if new:
        row |= tables.estimate_fields(new.estimate)
    row["significant"] = verdict in (REPLICATES, REVERSED)
    return row | {"verdict": verdict, "replicates": verdict == REPLICATES}
