"""The two models of `fit`: a logistic regression, and a product of likelihood ratios.

Lists here run over the training sets: one for each held-out fold, and last the whole sample.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import special

from fourfold import text
from fourfold.config import Settings
from fourfold.execution import Partitions
from fourfold.records import schemas
from fourfold.records.counts import TermCounts, count
from fourfold.records.logistic import Examples, regressions
from fourfold.records.model import Model
from fourfold.records.study import Records, Study, recut
from fourfold.records.terms import presence
from fourfold.records.validation import Folded
from fourfold.stats import measures
from fourfold.stats.measures import Floats

Coefficients = tuple[Floats, Floats]  # weights [terms, categories] and intercepts

LEAST_RECORDS = 3  # of a term in the logistic model
_MOST_WEIGHTS = 2**21  # in one call of the optimiser, which holds some thirty copies of them


def count_training_sets(
    folds: Partitions[Folded], study: Study, settings: Settings
) -> list[TermCounts]:
    """Count each training set's terms, with numbers cut at that set's own quantiles."""
    sets, categories = range(settings.folds + 1), len(study.categories)

    def training(batch: Folded) -> list[Records]:
        return [batch.training(i) for i in sets]

    fields = recut(study.fields, folds, training, len(sets), settings.bins)
    counts = folds.reduce(
        lambda batch: [count(*each, categories) for each in zip(training(batch), fields)],
        lambda left, right: list(map(np.add, left, right)),
    )
    return list(map(TermCounts, fields, counts))


def fit_models(
    folds: Partitions[Folded], counts: list[TermCounts], study: Study, settings: Settings
) -> dict[str, list[Model]]:
    """Both kinds of model, fitted to each training set."""
    fitted = {
        "logistic": _logistic(folds, counts),
        "evidence": [_evidence(each, settings) for each in counts],
    }
    shared: dict[str, Any] = {"is_flag": study.is_flag, "na": study.na, "id": settings.id}
    return {
        kind: [
            Model(kind, study.response, study.categories, counted.fields, *coefficients, **shared)
            for counted, coefficients in zip(counts, fitted[kind])
        ]
        for kind in fitted
    }


def weight_table(model: Model, counts: TermCounts) -> pa.Table:
    """The factor of each term and category that has a weight, strongest first."""
    term, category = np.nonzero(model.weights)
    weights = model.weights[term, category]
    order = np.lexsort((-np.sign(weights), -np.abs(weights).round(5)))
    columns = counts.labels(term[order]) | {
        "category": pa.array(list(model.categories)).take(category[order]),
        "records": counts.of_term.sum(axis=1)[term[order]],
        "factor": np.exp(weights[order]),
    }
    return schemas.table_of(schemas.WEIGHT_COLUMNS, columns)


def fit_facts(model: Model, validation: pa.Table, settings: Settings) -> dict[str, Any]:
    """What run.json says of a fit."""
    return {
        "model_kind": model.kind,
        "terms": int(model.weights.any(axis=1).sum()),
        "prior": model.prior,
        "folds": settings.folds,
        "validation": {row.pop("model"): row for row in validation.to_pylist()},
    }


def rare_categories(study: Study, folds: int) -> list[str]:
    """A note on the categories that some fold lacks, if there are any."""
    rare = [name for name, records in study.categories.items() if records < folds]
    note = f"Fewer than {folds} records, too few to learn much from: {text.listing(rare)}."
    return [note] if rare else []


def _evidence(counts: TermCounts, settings: Settings) -> Coefficients:
    """The log likelihood ratio of each significant term, and the sample's log odds."""
    tested, sizes = counts.test(settings), counts.of_category
    ratios = measures.likelihood_ratio(*measures.without_zeros(*measures.columns(tested.cells)))
    used = tested.significant
    if len(sizes) == 2:  # a contribution can pass for one category alone, yet it moves both
        used = np.isin(tested.term, tested.term[used])
    weights = np.zeros(counts.of_term.shape)
    weights[tested.term[used], tested.category[used]] = np.log(ratios[used])
    return weights, special.logit(sizes / sizes.sum())


def _logistic(folds: Partitions[Folded], counts: list[TermCounts]) -> list[Coefficients]:
    """A regression for each training set, on its terms with at least LEAST_RECORDS records."""
    fields, categories = [each.fields for each in counts], len(counts[0].of_category)
    sizes = np.array([each.of_category.sum() for each in counts])
    with_term = [each.of_term.sum(axis=1) for each in counts]
    used = [np.flatnonzero(records >= LEAST_RECORDS) for records in with_term]

    def fit_together(sets: range) -> list[Coefficients]:
        def examples(batch: Folded) -> Iterator[Examples]:
            for number, i in enumerate(sets):
                records = batch.training(i)
                rows = np.flatnonzero(records.category >= 0)
                present = presence(fields[i], map(records.find, fields[i]), len(batch.fold))
                yield Examples(number, present[rows][:, used[i]], records.category[rows])

        means = [with_term[i][used[i]] / sizes[i] for i in sets]
        return regressions(folds.flat_map(examples), means, categories, int(sizes[sets].sum()))

    sets, step = range(len(counts)), max(1, _MOST_WEIGHTS // (1 + len(used[-1]) * categories))
    found = [each for first in sets[::step] for each in fit_together(sets[first : first + step])]
    fitted = []
    for counted, terms, (own, intercept) in zip(counts, used, found):
        weights = np.zeros(counted.of_term.shape)
        weights[terms] = own
        fitted.append((weights, intercept))
    return fitted
