"""The associations that the user expects before the search, and how the findings bear on them."""

import math
import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fourfold.config import Settings
from fourfold.data.dataset import EXPLANATORY, RESPONSE, Dataset
from fourfold.data.schema import Columns, table_of_rows
from fourfold.encoding.encoder import NOT
from fourfold.encoding.rules import Comparison
from fourfold.errors import InputError, nearest
from fourfold.findings import table as tables
from fourfold.findings.answers import Answer
from fourfold.findings.conditions import Condition, count_in, of_variable
from fourfold.findings.responses import Response
from fourfold.findings.rules import EQUAL, OPERATORS, Rule, opposite
from fourfold.findings.study import Context, Study
from fourfold.io.frames import text_of
from fourfold.io.reading import read
from fourfold.io.table import quoted
from fourfold.mining.schema import PATTERN_COLUMNS

_COLUMNS = ("response", "variables", "direction")
_MORE = ("more", "positive", "higher", "up", "increase", "greater", "+", "+1", "1")
_LESS = ("less", "negative", "lower", "down", "decrease", "fewer", "-", "-1")
_JOINTS = (r"\s\+\s", r"\+", ";", ",", "&", r"\|", r"\sand\s", r"\s+")
_CUT = re.compile(r"(.+?)\s*(<=|>=|<|>)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)")

_Test = tuple[float, float]  # a normal deviate, and its ln p
_UNTESTED = 0.0, 0.0

_OWN_TABLE = ("a", "b", "c", "d", "odds_ratio", "confidence", "baseline")
EXPECTATION_COLUMNS: Columns = {
    "response": (pa.string(), "as the file names it"),
    "variables": (pa.list_(pa.string()), "its conditions, sorted"),
    "direction": (pa.string(), "more or less"),
    "outcome": (pa.string(), "found, contradicted or not found"),
    **{name: PATTERN_COLUMNS[name] for name in _OWN_TABLE},
    "p_value": (pa.float64(), "of the score test, given only the adjusted columns; not corrected"),
}


class Expectation(NamedTuple):
    """The response is more common or higher, or less, where all the conditions hold."""

    response: Condition  # a variable, or a whole number
    conditions: tuple[Condition, ...]  # a whole number stands for its higher values
    more: bool


class Claimed(NamedTuple):
    """A finding or an expectation, in the terms of the search."""

    response: Response
    rule: Rule
    more: bool


def read_expected(dataset: Dataset, settings: Settings) -> tuple[Expectation, ...]:
    """The lines of --expected, checked against the table."""
    if settings.expected is None:
        return ()
    table = read(settings.expected, Settings())
    header = {name.strip().casefold(): name for name in table.names}
    if lacking := [name for name in _COLUMNS if name not in header]:
        raise InputError(
            f"--expected {table.source} has no column {lacking[0]!r}. "
            f"Give it the header {','.join(_COLUMNS)}; it has {quoted(table.names)}."
        )
    batches = table.batches([header[name] for name in _COLUMNS]).gather()
    lines = [list(line.values()) for batch in batches for line in batch.to_pylist()]
    return tuple(
        _Line(dataset, f"Row {row} of --expected {table.source}").parse(*line)
        for row, line in enumerate(lines, 1)
        if any(text_of(cell).strip() for cell in line)
    )


def compare(
    findings: Sequence[Claimed],
    expectations: Sequence[Expectation],
    study: Study,
    answers: Sequence[Answer],
) -> tuple[list[str], pa.Table]:
    """Mark each finding as expected, contradicting or new, and tell each expectation's outcome.

    The two meet if they have the same response, and the conditions of one are among those of the
    other. A cut counts by its column and its side alone.
    """
    believed = [_claimed(each, study) for each in expectations]
    known = [each for each in believed if each]
    marks = [_mark(each, _meeting(each, known, study), study) for each in findings]
    by_name = {own.response.name: own for own in answers}
    pairs = [
        _pair(x, claim and by_name[claim.response.name], study)
        for x, claim in zip(expectations, believed)
    ]
    cells = count_in(study.dataset, pairs, study.context.settings.contrast)
    rows, tests = tables.cell_fields(cells, study.dataset.rows), _own_tests(known, study)
    for row, each, claim in zip(rows, expectations, believed):
        z, log_p = tests.get((claim.response.name, claim.rule), _UNTESTED) if claim else _UNTESTED
        row["outcome"] = "not found"
        if claim and any(more == (z > 0) for _, more in _meeting(claim, findings, study)):
            row["outcome"] = "found" if (z > 0) == claim.more else "contradicted"
        row["response"], row["direction"] = each.response.name, "more" if each.more else "less"
        row["variables"], row["p_value"] = sorted(x.name for x in each.conditions), math.exp(log_p)
    return marks, table_of_rows(EXPECTATION_COLUMNS, rows)


def _claimed(expectation: Expectation, study: Study) -> Claimed | None:
    """None for an expectation of a response or a variable that does not vary."""
    predictors, dataset, asked = study.predictors, study.dataset, expectation.response
    variable = dataset.variables.number.get(asked.variable or "")
    if variable is None:
        own = [y for y in study.responses if y.name == asked.name]
    else:
        own = [y for y in study.responses if variable in y.signs]
    rule = [_halved(each, study).among(predictors, dataset) for each in expectation.conditions]
    if not own or None in rule:
        return None
    sign = 1 if variable is None else own[0].signs[variable]
    conditions = tuple(sorted({each for each in rule if each is not None}))
    return Claimed(own[0], conditions, expectation.more == (sign > 0))


def _halved(condition: Condition, study: Study) -> Condition:
    """A whole number as its upper half."""
    predictor = study.predictors.of_number.get(condition.column)
    if condition.variable or condition.cut is not None or predictor is None:
        return condition
    cuts = study.predictors.each[predictor].cuts
    return Condition.of_cut(condition.column, cuts[(len(cuts) - 2) // 2], above=True)


def _pair(each: Expectation, own: Answer | None, study: Study) -> tuple[Condition, list[Condition]]:
    """The two sides of an expectation's own table. A constant number is above no cut."""
    response = own.upper(study.dataset) if own and not each.response.variable else each.response
    sides = [_halved(condition, study) for condition in (response, *each.conditions)]
    response, *rule = (
        x if x.variable or x.cut is not None else Condition.of_cut(x.column, np.inf, True)
        for x in sides
    )
    return response, rule


def _own_tests(claims: Sequence[Claimed], study: Study) -> dict[tuple[str, Rule], _Test]:
    """The deviate and ln p of each claim in all the rows, in the model without any finding."""

    def test(context: Context, response: Response) -> dict[tuple[str, Rule], _Test]:
        rules = [each.rule for each in claims if each.response == response]
        if not rules or not (model := context.model(response)):
            return {}
        deviates = {rule: model.deviate(rule, ()).z for rule in rules}
        return {(response.name, x): (z, float(model.log_p(z))) for x, z in deviates.items()}

    context, _ = study.on_all_rows({c for each in claims for c in each.rule})
    return {key: value for some in study.by_response(test, context) for key, value in some.items()}


def _sides(rule: Rule, study: Study) -> frozenset[Hashable]:
    """A rule's conditions, each cut by only its predictor and its side."""
    parts = study.predictors.parts
    return frozenset(parts(each)[:2] if each % OPERATORS < EQUAL else each for each in rule)


def _meeting(
    claim: Claimed, others: Sequence[Claimed], study: Study
) -> list[tuple[frozenset, bool]]:
    """The sides and direction of the others that meet a claim. One with the same sides decides."""

    def forms(other: Claimed) -> Iterator[tuple[frozenset, bool]]:
        yield _sides(other.rule, study), other.more
        if len(other.rule) == 1:  # the same, said of its opposite
            yield _sides((opposite(other.rule[0]),), study), not other.more

    own = _sides(claim.rule, study)
    alike = [form for other in others if other.response == claim.response for form in forms(other)]
    same = [form for form in alike if form[0] == own]
    return same or [form for form in alike if form[0] < own or form[0] > own]


def _mark(finding: Claimed, met: list[tuple[frozenset, bool]], study: Study) -> str:
    """A finding is expected only if the expectations that agree with it name all its conditions."""
    agreeing = {side for sides, more in met if more == finding.more for side in sides}
    if _sides(finding.rule, study) <= agreeing:
        return "expected"
    return "contradicting" if any(more != finding.more for _, more in met) else "new"


@dataclass(frozen=True)
class _Line:
    """Reads one line of the file."""

    dataset: Dataset
    where: str

    def parse(self, response: Any, variables: Any, direction: Any) -> Expectation:
        """From the line's three cells."""
        outcome = self._condition(text_of(response).strip(), RESPONSE)
        conditions = {self._condition(name, EXPLANATORY) for name in self._names(variables)}
        word = text_of(direction).strip()
        if word.casefold() not in _MORE + _LESS:
            raise InputError(f"{self.where} has the direction {word!r}. Give more or less.")
        return Expectation(outcome, tuple(sorted(conditions, key=str)), word.casefold() in _MORE)

    def _names(self, cell: Any) -> list[str]:
        """A list, or names joined by a sign. Names may hold such signs, so known ones decide."""
        if isinstance(cell, list):
            return [text_of(name).strip() for name in cell] or [""]
        whole = text_of(cell).strip()
        splits = [[name.strip() for name in re.split(joint, whole)] for joint in _JOINTS]
        ways = [[whole], *splits]
        fitting = [way for way in ways if all(self._known(name, EXPLANATORY) for name in way)]
        return (fitting or [way for way in splits[:-1] if len(way) > 1] or ways)[0]

    def _known(self, name: str, role: str) -> Condition | None:
        """A variable or a number; for an explanatory one, also `not x`, `g!=a` or any cut."""
        variables = self.dataset.variables
        numbers = {each.column for each in self.dataset.measured if each.role == role}
        numbers |= self.dataset.ordered if role == EXPLANATORY else set()
        if role == EXPLANATORY and (cut := _CUT.fullmatch(name)) and cut[1] in numbers:
            value = Comparison(cut[2], float(cut[3])).cut
            return Condition(name, cut[1], None, value, cut[2].startswith(">"))
        spellings = [
            (name, True),
            (name.removeprefix(NOT), False),
            (name.replace("!=", "=", 1), False),
        ]
        for spelling, on in spellings if role == EXPLANATORY else spellings[:1]:
            if spelling in variables.number and variables.role[variables.number[spelling]] == role:
                return of_variable(variables.number[spelling], self.dataset, on)
        return Condition(name, name) if name in numbers else None

    def _condition(self, name: str, role: str) -> Condition:
        """What a name means in a role, or an error that says what it might have been."""
        if condition := self._known(name, role):
            return condition
        what = "a response" if role == RESPONSE else "an explanatory variable"
        if not name:
            raise InputError(f"{self.where} has a blank for {what}. Give its name.")
        raise InputError(
            f"{self.where} names {name!r}, which is not {what}.{self._hint(name, role)}"
        )

    def _hint(self, name: str, role: str) -> str:
        """A sentence on why a name is unknown, with the remedy."""
        variables = self.dataset.variables
        if name in variables.number:
            return f" Its role is {variables.role[variables.number[name]]}; correct the row."
        column = re.split("<=|[=>]", name)[0].strip()
        for out in self.dataset.left_out:
            if out.column == column:
                return f" {column!r} is left out ({out.why}); remove the row, or give --type."
        able = np.flatnonzero(variables.role == role)
        names = [variables.name[i] for i in able]
        own = [variables.name[i] for i in able if variables.column[i] == column]
        if own and name == column:
            return f" That column gives {quoted(own)}; name one of them."
        return nearest(name, own) or nearest(name, names) or f" There are {quoted(own or names)}."
