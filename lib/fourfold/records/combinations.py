"""Findings as further terms of the logistic model, sought within each training set.

The search is that of `mine`, on the fields that have one value in a record. It is costly, so it has
a narrower beam, and runs only if some rule explains what the model without findings leaves over.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fourfold.config import Settings
from fourfold.data.blocks import Block
from fourfold.data.dataset import (
    EXPLANATORY,
    RESPONSE,
    SUBJECT,
    Dataset,
    Design,
    Measured,
    Variables,
)
from fourfold.data.types import Floats
from fourfold.execution import in_threads, on_driver
from fourfold.findings import conditions
from fourfold.findings.model import Model
from fourfold.findings.predictors import Rule, is_trend
from fourfold.findings.responses import Response
from fourfold.findings.search import Search
from fourfold.findings.selection import forward, select
from fourfold.findings.study import Context, prepare
from fourfold.records.covariates import Terms
from fourfold.records.folds import Sample
from fourfold.records.logistic import Fitted
from fourfold.records.terms import Condition, Field, Finding, term_name

SEARCHED_RECORDS = 16_000

_MOST_LEVELS = 100  # of a field that is searched
_MOST_CATEGORIES, _FEWEST_CASES = 5, 10  # of the categories whose findings are sought
_PASSES, _MOST_WORK = 50, 3e8  # over the cells, and cells in all, of one search
_SCREENING_LEVEL = 0.5  # lenient, as the model's effects are fixed and absorb much of a rule's
_FOLD, _SCORE = "fold", "score"  # roles of further values that the search's rows carry


def search_training_sets(
    terms: Terms, sample: Sample, plain: Fitted, settings: Settings
) -> tuple[list[Finding], list[set[str]]]:
    """The findings of all the training sets, and the names of what each set found.

    A trend, or a single condition on a level, is no new term: the name is then its field's.
    """
    fields = [f for f in terms.fields if isinstance(f, Field)]
    searched = [f for f in fields if not f.has_many and len(f.terms) <= _MOST_LEVELS]
    searched = [replace(f, missing="unknown") if f.missing == "flag" else f for f in searched]
    if not searched:
        return [], []
    encoded = _Encoded.of(searched, terms.ordered, sample, _held_out_scores(plain, sample))
    study = prepare(encoded.dataset, settings)
    by_set: list[list[Rule]] = [[] for _ in range(sample.folds + 1)]
    for response in study.responses:
        if _adds_to_the_model(study.context, response):
            for own, found in zip(by_set, _rules(study.context, response, sample.folds)):
                own += found
    rules = sorted({rule for own in by_set for rule in own})
    named = conditions.described({c for x in rules for c in x}, study.predictors, encoded.dataset)
    term = {rule: encoded.term([named[c] for c in rule], is_trend(rule)) for rule in rules}
    findings = {each.name: each for each in term.values() if isinstance(each, Finding)}
    return list(findings.values()), [{term[rule].name for rule in own} for own in by_set]


def _adds_to_the_model(context: Context, response: Response) -> bool:
    """Whether some rule passes a lenient test, given the records' held-out scores."""
    if (rows := context.sample(response)) is None:
        return False
    rows = replace(rows, adjusted=[rows.cohort.columns(_SCORE)[response.name]])
    model = Model.of(rows, replace(context.settings, alpha=_SCREENING_LEVEL), context.responses)
    return bool(forward(model, _narrow_search(model, True), 1))


def _rules(context: Context, response: Response, folds: int) -> list[list[Rule]]:
    """The rules without each fold in turn, and last those of all the records, if they have any.

    A fold seeks no more rules than those, and no longer ones, which spares it half of its work.
    Nor does it restate them for a reader, which takes `select` twice as long or more: they are
    only scored, and predict nearly as well without that.
    """
    whole, most = context.model(response), context.settings.max_findings
    rules = select(whole, _narrow_search(whole, True), most).rules if whole else []
    longest = max(map(len, rules), default=0)

    def without(fold: int) -> list[Rule]:
        kept = np.flatnonzero(context.cohort.column(_FOLD) != fold)
        model = replace(context, cohort=context.cohort.take(kept)).model(response)
        if model is None:
            return []
        return forward(model, _narrow_search(model, False, longest), len(rules))

    return [*in_threads(without, range(folds)), rules] if rules else []


def _narrow_search(model: Model, in_parallel: bool, longest: int | None = None) -> Search:
    work = min(_MOST_WORK, _PASSES * model.cohort.rows.codes.size)
    return Search(model.cohort, longest, work, in_parallel)


def _held_out_scores(plain: Fitted, sample: Sample) -> Floats:
    """Each record's scores [records, categories] under the regression that left it out."""
    present = sample.presence(plain.fields)
    scores = np.empty((len(sample.fold), sample.categories))
    for fold, (weights, intercept) in enumerate(plain.weights[:-1]):
        rows = np.flatnonzero(sample.fold == fold)
        scores[rows] = present[rows] @ weights + intercept
    return scores - scores.mean(axis=1, keepdims=True)


@dataclass(frozen=True)
class _Encoded:
    """A sample as the table that the search reads: a variable for each level, and the numbers."""

    dataset: Dataset
    fields: dict[str, Field]

    @classmethod
    def of(
        cls, fields: Sequence[Field], ordered: Collection[str], sample: Sample, scores: Floats
    ) -> "_Encoded":
        states: dict[tuple[str, str, str, str], np.ndarray] = {}  # by name, column, kind and role
        values = {Measured("", _FOLD): sample.fold.astype(np.float64)}
        sizes = np.bincount(sample.category, minlength=sample.categories)
        largest = np.argsort(-sizes, kind="stable")[:_MOST_CATEGORIES]
        for k in [1] if len(sizes) == 2 else largest[sizes[largest] >= _FEWEST_CASES].tolist():
            name = f"\0{k}"  # which no field has
            states[name, name, "binary", RESPONSE] = sample.category == k
            values[Measured(name, _SCORE)] = scores[:, k]
        numbers = [each for each in fields if each.kind == "number"]
        read = sample.numbers(numbers)
        for field in fields:
            measured = Measured(field.name, EXPLANATORY, field.rule.cuts * field.rule.fixed)
            if field.kind == "number":
                values[measured] = next(read)
                continue
            term = sample.places(field)
            term = np.where((term < 0) | (term >= len(field.terms)), -1, term)  # a flagged blank
            if field.name in ordered:
                values[measured] = np.array([*field.rule.levels, np.nan], np.float64)[term]
            for i, name in enumerate(_names(field)):
                state = np.where(term < 0, np.int8(-1), term == i)
                states[name, field.name, "category", EXPLANATORY] = state
        if (subject := sample.subject) is not None:
            values[Measured("\0", SUBJECT)] = subject
        names, columns, kinds, roles = zip(*sorted(states)) if states else [()] * 4
        matrix = np.array([states[key] for key in sorted(states)], np.int8)
        counts = (np.count_nonzero(matrix == state, axis=1) for state in (1, 0, -1))
        variables = Variables([*names], [*columns], np.array(kinds), np.array(roles), *counts)
        block = replace(Block.of_matrix(matrix.T), values=np.array([*values.values()]))
        dataset = Dataset(variables, block.rows, on_driver([block]), block.nbytes)
        design = Design(subject=None if subject is None else "\0")
        dataset = replace(dataset, measured=tuple(values), design=design)
        return cls(dataset, {field.name: field for field in fields})

    def term(self, rule: list[conditions.Condition], is_a_trend: bool) -> Field | Finding:
        """What stands for a rule in the model."""
        field = self.fields[rule[0].column]
        if len(rule) == 1 and (is_a_trend or not field.points):
            return field
        return Finding(tuple(sorted(map(self._condition, rule), key=lambda each: each.name)))

    def _condition(self, found: conditions.Condition) -> Condition:
        field = self.fields[found.column]
        if found.cut is None:
            holds = [name == found.variable for name in _names(field)]
        elif field.kind == "number":
            field, holds = replace(field.cut_at([found.cut]), points=()), [False, True]
        else:
            holds = [float(level) > found.cut for level in field.rule.levels]
        terms = tuple(i for i, is_on in enumerate(holds) if is_on == found.on)
        return Condition(found.name, field, terms)


def _names(field: Field) -> list[str]:
    return [term_name(field.name, field.kind, term) for term in field.terms]
