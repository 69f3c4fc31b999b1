"""`fit`: learn both models, judge them on held-out records, and keep the one that was asked for."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse, special

from fourfold import progress, text
from fourfold.config import Settings
from fourfold.data.dataset import LeftOut
from fourfold.errors import InputError
from fourfold.execution import Partitions
from fourfold.records import schemas
from fourfold.records.folds import Folded, folded
from fourfold.records.logistic import Examples, regressions
from fourfold.records.model import Model, presence
from fourfold.records.priors import prior_of
from fourfold.records.study import Records, Study, recut, study
from fourfold.records.tally import Tally, count
from fourfold.records.terms import Field
from fourfold.records.validation import Performance
from fourfold.report import record_summary
from fourfold.stats import measures
from fourfold.stats.measures import Floats

Learnt = tuple[Floats, Floats]  # weights [terms, categories] and intercepts

LEAST_RECORDS = 3  # of a term in the logistic model
_MOST_WEIGHTS = 2**21  # in one call of Spark's optimiser, which holds some thirty copies of them


@dataclass(frozen=True)
class Fitted:
    """The model that is kept, and how both kinds did on held-out records."""

    settings: Settings
    rows: int
    model: Model
    weights: pa.Table
    validation: pa.Table
    roc: pa.Table
    calibration: pa.Table
    notes: tuple[str, ...]
    left_out: tuple[LeftOut, ...]

    @property
    def response(self) -> str:
        return self.model.response

    @property
    def categories(self) -> dict[str, int]:
        return self.model.categories

    @property
    def facts(self) -> dict[str, Any]:
        return {
            "rows": self.rows,
            "response": self.response,
            "categories": self.categories,
            "model_kind": self.model.kind,
            "terms": int(self.model.weights.any(axis=1).sum()),
            "prior": self.model.prior,
            "folds": self.settings.folds,
            "validation": {row.pop("model"): row for row in self.validation.to_pylist()},
        }

    def summary(self) -> str:
        opening = record_summary.opening(self.facts, self.notes, self.left_out)
        kinds = {field.name: field.rule.kind for field in self.model.fields}
        return record_summary.of_fit(opening, self.facts, self.validation, self.weights, kinds)


def fit(data: Any, settings: Settings) -> Fitted:
    """Lists run over the training sets: one for each held-out fold, and last the whole sample."""
    seen = study(data, settings)
    _check(seen, settings)
    with progress.stage("count", "counting the terms of each fold"):
        pieces = folded(seen, settings)
        sizes, tallies = _tallies(pieces, seen, settings)
    with progress.stage("fit", "fitting the models"):
        learnt = {
            "logistic": _logistic(pieces, tallies, sizes),
            "evidence": [_evidence(*each, settings) for each in zip(tallies, sizes)],
        }
        models = {kind: _models(kind, seen, tallies, each) for kind, each in learnt.items()}
    with progress.stage("test", "scoring the held-out records"):
        performances = pieces.reduce(lambda piece: _held_out(piece, models), _added)
        seen.records.release()
    kept = replace(models[settings.model_kind][-1], id=settings.id)
    return Fitted(
        settings,
        seen.rows,
        kept.pruned().with_prior(settings.prior),
        _weight_table(kept, tallies[-1]),
        *_performance_tables(performances, list(seen.categories)),
        (*seen.notes, *_rare_categories(seen, settings.folds)),
        seen.left_out,
    )


def _check(seen: Study, settings: Settings) -> None:
    if settings.prior:
        prior_of(settings.prior, seen.categories, seen.is_flag)
    if seen.used < settings.folds:
        raise InputError(
            f"{text.count(seen.used, 'record')} cannot fill {settings.folds:,} folds. "
            "Give more records, or fewer --folds."
        )


def _tallies(
    pieces: Partitions[Folded], seen: Study, settings: Settings
) -> tuple[np.ndarray, list[Tally]]:
    """Each training set's records by category, and its terms, with its own cuts of numbers."""
    sets, categories = range(settings.folds + 1), len(seen.categories)

    def training(piece: Folded) -> list[Records]:
        return [piece.training(i) for i in sets]

    def count_all(piece: Folded) -> dict[Any, np.ndarray]:
        chosen = training(piece)
        sizes = np.array([some.sizes(categories) for some in chosen])
        return {"sizes": sizes} | {i: count(chosen[i], fields[i], categories) for i in sets}

    fields = recut(seen.fields, pieces, training, len(sets), settings.bins)
    counts = pieces.reduce(count_all, _added)
    return counts["sizes"], [Tally(fields[i], counts[i]) for i in sets]


def _evidence(tally: Tally, sizes: np.ndarray, settings: Settings) -> Learnt:
    """The log likelihood ratio of each significant term, and the sample's log odds."""
    tested = tally.test(settings)
    ratios = measures.likelihood_ratio(*measures.without_zeros(*measures.columns(tested.cells)))
    used = tested.significant
    if len(sizes) == 2:  # a contribution can pass for one category alone, yet it moves both
        used = np.isin(tested.term, tested.term[used])
    weights = np.zeros(tally.of_term.shape)
    weights[tested.term[used], tested.category[used]] = np.log(ratios[used])
    return weights, special.logit(sizes / sizes.sum())


def _logistic(pieces: Partitions[Folded], tallies: list[Tally], sizes: np.ndarray) -> list[Learnt]:
    fields, categories = [tally.fields for tally in tallies], sizes.shape[1]
    with_term = [tally.of_term.sum(axis=1) for tally in tallies]
    used = [np.flatnonzero(records >= LEAST_RECORDS) for records in with_term]

    def fit_together(sets: range) -> list[Learnt]:
        def examples(piece: Folded) -> Iterator[Examples]:
            for number, i in enumerate(sets):
                records = piece.training(i)
                rows = np.flatnonzero(records.category >= 0)
                features = _present(records, fields[i])[rows][:, used[i]]
                yield Examples(number, features, records.category[rows])

        means = [with_term[i][used[i]] / sizes[i].sum() for i in sets]
        return regressions(pieces.flat_map(examples), means, categories, int(sizes[sets].sum()))

    sets, step = range(len(tallies)), max(1, _MOST_WEIGHTS // (1 + len(used[-1]) * categories))
    found = [each for first in sets[::step] for each in fit_together(sets[first : first + step])]
    learnt = []
    for tally, terms, (own, intercept) in zip(tallies, used, found):
        weights = np.zeros(tally.of_term.shape)
        weights[terms] = own
        learnt.append((weights, intercept))
    return learnt


def _models(kind: str, seen: Study, tallies: list[Tally], learnt: list[Learnt]) -> list[Model]:
    return [
        Model(kind, seen.response, seen.categories, tally.fields, *own, seen.is_flag, na=seen.na)
        for tally, own in zip(tallies, learnt)
    ]


def _present(records: Records, fields: list[Field]) -> sparse.csr_array:
    return presence(fields, map(records.find, fields), len(records.category))


def _held_out(piece: Folded, models: dict[str, list[Model]]) -> dict[str, Performance]:
    """How each kind of model does on the records of the fold that it did not learn from."""

    def of_fold(fold: int) -> dict[str, Performance]:
        rows = np.flatnonzero(piece.fold == fold)
        present = _present(piece.records, models["logistic"][fold].fields)[rows]
        return {
            kind: Performance.of(
                each[fold].log_probabilities(present), piece.records.category[rows]
            )
            for kind, each in models.items()
        }

    return reduce(_added, map(of_fold, range(len(models["logistic"]) - 1)))


def _added(left: dict[Any, Any], right: dict[Any, Any]) -> dict[Any, Any]:
    return {key: value + right[key] for key, value in left.items()}


def _weight_table(model: Model, tally: Tally) -> pa.Table:
    term, category = np.nonzero(model.weights)
    weights = model.weights[term, category]
    order = np.lexsort((-weights, -np.abs(weights)))
    columns = tally.labels(term[order]) | {
        "category": pa.array(list(model.categories)).take(category[order]),
        "records": tally.of_term.sum(axis=1)[term[order]],
        "factor": np.exp(weights[order]),
    }
    return schemas.table_of(schemas.WEIGHT_COLUMNS, columns)


def _performance_tables(
    performances: dict[str, Performance], categories: list[str]
) -> tuple[pa.Table, pa.Table, pa.Table]:
    def table(columns: schemas.Columns, rows_of: Any) -> pa.Table:
        rows = [{"model": k} | row for k, each in performances.items() for row in rows_of(each)]
        return schemas.table_of_rows(columns, rows)

    return (
        table(schemas.VALIDATION_COLUMNS, lambda each: [each.figures()]),
        table(schemas.ROC_COLUMNS, lambda each: each.roc(categories)),
        table(schemas.CALIBRATION_COLUMNS, Performance.calibration),
    )


def _rare_categories(seen: Study, folds: int) -> list[str]:
    rare = [name for name, records in seen.categories.items() if records < folds]
    note = f"Fewer than {folds} records, too few to learn much from: {text.listing(rare)}."
    return [note] if rare else []
