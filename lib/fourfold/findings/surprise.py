"""Findings beside the expected associations: which were foreseen, and which are a surprise."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from fourfold.data.patterns import Counted, Patterns
from fourfold.findings.expected import Expectation
from fourfold.findings.mirrors import mirrors
from fourfold.findings.trial import Trial, is_positive, log_p_in
from fourfold.mining.table import pattern_table

_OWN_TABLE = ["a", "b", "c", "d", "odds_ratio", "confidence", "baseline", "p_value"]


def compare(
    findings: Counted, expectations: Sequence[Expectation], trial: Trial
) -> tuple[pa.Array, pa.Table]:
    """Mark each finding as expected, contradicting or new, and tell each expectation's outcome.

    An expectation and a finding meet if they have the same response and the variables of one are
    among those of the other, allowing for mirror images. One with just the same variables decides.
    """
    claims = [
        Expectation(response[0], frozenset(side), bool(more))
        for (response, side), more in zip(findings.patterns.to_pairs(), is_positive(findings))
    ]
    named = [i for each in (*claims, *expectations) for i in (each.response, *each.variables)]
    mirror = mirrors(trial.dataset, named, trial.settings)
    believed, found = _by_response(expectations, mirror), _by_response(claims, mirror)
    marks = [_mark(claim, _meeting(claim, believed)) for claim in claims]
    own = trial.tested(Patterns.of(([each.response], each.variables) for each in expectations))
    outcomes = [
        _outcome(each, more, _meeting(each, found))
        for each, more in zip(expectations, is_positive(own))
    ]
    return pa.array(marks, pa.string()), _outcome_table(expectations, own, outcomes, trial)


def _by_response(
    claims: Sequence[Expectation], mirror: dict[int, int]
) -> dict[int, list[Expectation]]:
    forms: dict[int, list[Expectation]] = {}
    for claim in claims:
        for form in _forms(claim, mirror):
            forms.setdefault(form.response, []).append(form)
    return forms


def _forms(claim: Expectation, mirror: dict[int, int]) -> Iterator[Expectation]:
    """The claim, and the same said of the mirror image of its response or its one variable."""
    response, variables, more = claim
    sides = [(variables, more)]
    if len(variables) == 1 and min(variables) in mirror:
        sides.append((frozenset([mirror[min(variables)]]), not more))
    for side, sign in sides:
        yield Expectation(response, side, sign)
        if response in mirror:
            yield Expectation(mirror[response], side, not sign)


def _meeting(claim: Expectation, others: dict[int, list[Expectation]]) -> list[Expectation]:
    own, alike = claim.variables, others.get(claim.response, [])
    same = [other for other in alike if other.variables == own]
    return same or [other for other in alike if other.variables < own or other.variables > own]


def _mark(finding: Expectation, met: list[Expectation]) -> str:
    """A finding is expected only if the expectations that agree with it name all its variables."""
    named = {i for each in met if each.more == finding.more for i in each.variables}
    if finding.variables <= named:
        return "expected"
    return "contradicting" if any(each.more != finding.more for each in met) else "new"


def _outcome(expectation: Expectation, more: bool, met: list[Expectation]) -> str:
    """A finding bears on an expectation only if it points where the latter's own table does."""
    if not any(each.more == more for each in met):
        return "not found"
    return "found" if more == expectation.more else "contradicted"


def _outcome_table(
    expectations: Sequence[Expectation], counted: Counted, outcomes: list[str], trial: Trial
) -> pa.Table:
    """Each expectation with its own table, as one that is no finding may still hold."""
    dataset, name = trial.dataset, trial.dataset.variables.name
    log_p = log_p_in(counted)
    own = pattern_table(
        counted, dataset.variables, dataset.rows, log_p, log_p, trial.settings.alpha
    )
    sides = [[name[i] for i in sorted(each.variables)] for each in expectations]
    said = {
        "response": pa.array([name[each.response] for each in expectations], pa.string()),
        "variables": pa.array(sides, pa.list_(pa.string())),
        "direction": pa.array(["more" if e.more else "less" for e in expectations], pa.string()),
        "outcome": pa.array(outcomes, pa.string()),
    }
    return pa.table(said | {column: own[column] for column in _OWN_TABLE})
