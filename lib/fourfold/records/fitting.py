"""The two models of `fit`: a logistic regression, and a product of likelihood ratios.

Lists here run over the training sets: one for each held-out fold, and last the whole sample.
"""

from collections.abc import Sequence
from operator import add
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy import special
from threadpoolctl import threadpool_limits

from fourfold import text
from fourfold.config import Settings
from fourfold.data.schema import table_of
from fourfold.data.types import Floats, Integers
from fourfold.execution import Partitions
from fourfold.records import schemas
from fourfold.records.combinations import SEARCHED_RECORDS, search_training_sets
from fourfold.records.counts import TermCounts, count
from fourfold.records.covariates import Terms
from fourfold.records.folds import Folded, Sample
from fourfold.records.logistic import fit_logistic
from fourfold.records.model import Model
from fourfold.records.study import Records, Study
from fourfold.records.terms import Field, Finding, labels, term_starts
from fourfold.stats import measures

_MOST_ENTRIES = 2**25  # terms of all the records that the logistic model learns from
_FEWEST_RECORDS = 2000  # that it learns from, however wide they are


class Fits(NamedTuple):
    """One kind of model, fitted to each training set."""

    models: list[Model]
    records: Floats  # with each term of the last model
    penalty: dict[str, float] | None = None
    notes: tuple[str, ...] = ()


def fit_evidence(folds: Partitions[Folded], study: Study, settings: Settings) -> Fits:
    """The product of the likelihood ratios of the significant terms."""
    counts = _count_training_sets(folds, study, settings)
    models = [_model("evidence", study, x.fields, _evidence(x, settings), settings) for x in counts]
    return Fits(models, counts[-1].of_term.sum(axis=1))


def fit_regression(folds: Partitions[Folded], study: Study, settings: Settings) -> Fits:
    """The logistic model, with findings if those lower its loss on the folds held out."""
    most = _most_records(study)
    sample = Sample.of(folds, study, most, settings)
    with threadpool_limits(1, "blas"):  # whose idle threads would spin, and slow ours
        terms = Terms.of(study, sample)
        fitted = fit_logistic(terms, sample)
        if settings.max_findings:
            few = sample
            if min(most, study.used) > SEARCHED_RECORDS:
                few = Sample.of(folds, study, SEARCHED_RECORDS, settings)
            findings, found = search_training_sets(terms, few, fitted, settings)
            if any(found):
                richer = fit_logistic(terms.with_findings(findings), sample, found, fitted.powers)
                fitted = min(fitted, richer, key=lambda each: each.held_out_loss)
    models = [_model("logistic", study, fitted.fields, x, settings) for x in fitted.weights]
    note = (
        f"The table is large, so the logistic model learnt from a seeded sample of "
        f"{len(sample.fold):,} records that favours the rarer categories, and was validated on all."
    )
    return Fits(models, fitted.records, fitted.penalties, (note,) if most < study.used else ())


def _most_records(study: Study) -> int:
    """How many records the driver may hold, for the terms and categories that each brings."""

    def words(records: Records) -> int:
        return sum(len(each.rows) for each in records.batch.many.values())

    entries = study.records.reduce(words, add) / study.rows
    entries += sum(1 + field.has_learnt_cuts for field in study.fields)
    return max(_FEWEST_RECORDS, int(_MOST_ENTRIES / (entries + 4 * len(study.categories))))


def _model(
    kind: str,
    study: Study,
    fields: Sequence[Field | Finding],
    coefficients: tuple[Floats, Floats],
    settings: Settings,
) -> Model:
    shared: dict[str, Any] = {"is_flag": study.is_flag, "na": study.na, "id": settings.id}
    return Model(kind, study.response, study.categories, fields, *coefficients, **shared)


def _count_training_sets(
    folds: Partitions[Folded], study: Study, settings: Settings
) -> list[TermCounts]:
    """Count each fold's terms, and take them from those of all the folds."""
    fields, number, categories = study.fields, settings.folds, len(study.categories)

    def by_fold(batch: Folded) -> Integers:
        records, fold = batch
        group = np.where(fold < 0, -1, fold * categories + records.category)
        return count(records.batch, fields, group, number * categories)

    held_out = np.hsplit(folds.reduce(by_fold, add), number)
    whole = np.sum(held_out, axis=0)
    return [TermCounts(fields, whole - own) for own in (*held_out, 0)]


def weight_table(model: Model, records: Floats) -> pa.Table:
    """The factor of each term and category that has a weight, strongest first."""
    term, category = np.nonzero(model.weights)
    weights = model.weights[term, category]
    order = np.lexsort((-np.sign(weights), -np.abs(weights).round(5)))
    values = np.full(len(records), np.nan)
    for field, start in zip(model.fields, term_starts(model.fields)):
        values[start : start + len(field.points)] = field.points
    columns = labels(model.fields, term[order]) | {
        "value": values[term[order]],
        "category": pa.array(list(model.categories)).take(category[order]),
        "records": records.round()[term[order]],
        "factor": np.exp(weights[order]),
    }
    return table_of(schemas.WEIGHT_COLUMNS, columns)


def fit_facts(model: Model, validation: pa.Table, settings: Settings) -> dict[str, Any]:
    """What run.json says of a fit. A curve or a finding counts as one term."""
    fields = model.pruned().fields
    curves = [field for field in fields if field.points]
    findings = [field.name for field in fields if isinstance(field, Finding)]
    terms = int(model.weights.any(axis=1).sum())
    return {
        "model_kind": model.kind,
        "terms": terms - sum(len(each.points) - 1 for each in curves) - len(findings),
        "curves": [field.name for field in curves],
        "findings": findings,
        "prior": model.prior,
        "folds": settings.folds,
        "validation": {row.pop("model"): row for row in validation.to_pylist()},
    }


def rare_categories(study: Study, folds: int) -> list[str]:
    """A note on the categories that some fold lacks, if there are any."""
    rare = [name for name, records in study.categories.items() if records < folds]
    note = f"Fewer than {folds} records, too few to learn much from: {text.listing(rare)}."
    return [note] if rare else []


def _evidence(counts: TermCounts, settings: Settings) -> tuple[Floats, Floats]:
    """The log likelihood ratio of each significant term, and the sample's log odds."""
    tested, sizes = counts.test(settings), counts.of_category
    ratios = measures.likelihood_ratio(*measures.without_zeros(*measures.columns(tested.cells)))
    used = tested.significant
    if len(sizes) == 2:  # a contribution can pass for one category alone, yet it moves both
        used = np.isin(tested.term, tested.term[used])
    weights = np.zeros(counts.of_term.shape)
    weights[tested.term[used], tested.category[used]] = np.log(ratios[used])
    return weights, special.logit(sizes / sizes.sum())
