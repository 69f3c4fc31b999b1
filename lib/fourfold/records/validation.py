"""Cross-validation: stratified folds, and the performance of models on the records held out."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fourfold import text
from fourfold.config import Settings
from fourfold.errors import InputError
from fourfold.execution import Partitions
from fourfold.records import schemas
from fourfold.records.model import Model
from fourfold.records.study import Records, Study
from fourfold.records.terms import Field, presence
from fourfold.stats.measures import Floats

BANDS = np.array([0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 1])

# Scores are ranked in bins of asinh(log odds), which are finest where most of them lie.
_REACH, _FINEST, _ALL_BINS = 4.4, 2**14, 2**19
_CURVES, _CURVE_STEPS = 8, 199
_LEAST_LOG = -36.0  # of a probability, as a fold's model may give a category none
_BALANCED = 2**14  # subjects
_PERIOD = 2**14  # groups of records after which the same orders of the folds come again


class Folded(NamedTuple):
    """A batch of records, and the fold of each: −1 for a record with no category."""

    records: Records
    fold: NDArray[np.int32]

    def training(self, held_out: int) -> Records:
        """The records of the other folds: all of them, if `held_out` is past the last."""
        return self.records.only(self.fold != held_out)


@dataclass(frozen=True)
class Sample:
    """Records that have a category, on the driver. Its arrays run over all the batches."""

    batches: list[Folded]
    rates: Floats  # the share of each category's records that was drawn
    folds: int

    @classmethod
    def of(cls, folds: Partitions[Folded], study: Study, most: int, settings: Settings) -> "Sample":
        """All the records or else about `most`, drawn from the largest categories first."""
        sizes = np.array([*study.categories.values()])
        caps = np.sort(np.append(0, sizes))
        cap = np.interp(most, np.minimum(caps[:, None], sizes).sum(axis=1), caps)
        rates, seed = np.minimum(1, cap / sizes), settings.seed

        def drawn(batch: tuple[int, Folded]) -> list[Folded]:
            before, (records, fold) = batch
            numbers = before + np.arange(len(fold), dtype=np.float64)
            kept = (fold >= 0) & (draws(numbers, seed) < rates[records.category])
            return [Folded(records.take(kept), fold[kept])] if kept.any() else []

        numbered = folds.with_offsets(lambda batch: len(batch.fold))
        return cls(numbered.flat_map(drawn).gather(), rates, settings.folds)

    @property
    def categories(self) -> int:
        return len(self.rates)

    @cached_property
    def category(self) -> NDArray[np.int32]:
        return self._joined(lambda records: records.category)

    @cached_property
    def fold(self) -> NDArray[np.int32]:
        return np.concatenate([batch.fold for batch in self.batches])

    @cached_property
    def mass(self) -> Floats:
        """Weights that undo the unequal rates, and average 1."""
        inverse = 1 / self.rates[self.category]
        return inverse / inverse.mean()

    @property
    def subject(self) -> Floats | None:
        has_none = self.batches[0].records.subject is None
        return None if has_none else self._joined(lambda records: records.subject)

    def numbers(self, field: Field) -> Floats:
        return self._joined(lambda records: field.numbers(records.cells))

    def terms(self, field: Field) -> NDArray[np.int32]:
        """Each record's one term, or −1."""
        return self._joined(lambda records: records.find(field).single())

    def _joined(self, of_batch: Callable[[Records], Any]) -> NDArray:
        return np.concatenate([of_batch(batch.records) for batch in self.batches])


def assign_folds(study: Study, settings: Settings) -> Partitions[Folded]:
    """Divide each category evenly among the folds, the same way under any partitioning.

    The records are sorted by category, and each group of `folds` gets the folds in a random order.
    """
    if study.subject:
        return _folds_of_subjects(study, settings)
    folds, seed, sizes = settings.folds, settings.seed, np.array(list(study.categories.values()))
    _refuse_too_few(study.used, "record", folds)
    groups = min(_PERIOD, -(-study.used // folds))

    def by_category(records: Records) -> NDArray[np.int64]:
        return records.sizes(len(sizes))

    def assign(batch: tuple[NDArray[np.int64], Records]) -> Folded:
        earlier, records = batch
        here = by_category(records)
        in_order = np.argsort(records.category, kind="stable")[len(records.category) - here.sum() :]
        firsts = np.cumsum(sizes) - sizes + earlier - (np.cumsum(here) - here)
        places = np.repeat(firsts, here) + np.arange(len(in_order))
        orders = np.random.default_rng(seed).random((groups, folds)).argsort(axis=1)
        fold = np.full(len(records.category), -1, np.int32)
        fold[in_order] = orders.take(places % orders.size)
        return Folded(records, fold)

    return study.records.with_offsets(by_category).map(assign).cache()


def draws(keys: Floats, seed: int) -> Floats:
    """For each whole number, a uniform one below 1 that depends only on it and the seed."""
    mixed = keys.astype(np.int64).view(np.uint64)
    for odd in np.random.default_rng(seed).integers(2**64, size=3, dtype=np.uint64) | np.uint64(1):
        mixed = (mixed ^ mixed >> np.uint64(31)) * odd
    return (mixed >> np.uint64(11)) * 2.0**-53


def _folds_of_subjects(study: Study, settings: Settings) -> Partitions[Folded]:
    """Each subject goes whole to a fold: in turn, sorted by their last category and then at random.

    Beyond `_BALANCED` subjects, the driver sees no more, and chance balances the rest.
    """
    folds, seed = settings.folds, settings.seed

    def least(*pairs: Floats) -> Floats:
        """Of some [draws, categories], the least distinct draws with their last categories."""
        draw, category = both = np.hstack(pairs)
        order = np.lexsort((-category, draw))
        return both[:, order[np.unique(draw[order], return_index=True)[1][:_BALANCED]]]

    def drawn(records: Records) -> Floats:
        assert records.subject is not None
        return np.array([draws(records.subject, seed), records.category])

    known, last = study.records.reduce(lambda x: least(drawn(x)[:, x.category >= 0]), least)
    _refuse_too_few(len(known), "subject", folds)
    in_turn = np.argsort(np.argsort(last, kind="stable")) % folds

    def assign(records: Records) -> Folded:
        draw = drawn(records)[0]
        balanced = in_turn.take(np.searchsorted(known, draw), mode="clip")
        fold = np.where(draw <= known[-1], balanced, draw * 2**24 % folds)
        return Folded(records, np.where(records.category < 0, -1, fold).astype(np.int32))

    return study.records.map(assign).cache()


def _refuse_too_few(number: int, noun: str, folds: int) -> None:
    if number < folds:
        raise InputError(
            f"{text.count(number, noun)} cannot fill {folds:,} folds. "
            f"Give more {noun}s, or fewer --folds."
        )


def cross_validate(
    folds: Partitions[Folded], models: Mapping[str, Sequence[Model]]
) -> dict[str, pa.Table]:
    """The tables validation, roc and calibration, from the models that `fit_models` gives."""
    *by_fold, whole = models["logistic"]

    def held_out(batch: Folded, fold: int) -> dict[str, Performance]:
        records, found = batch.records.take(batch.fold == fold), {}
        for kind, each in models.items():
            fields = each[fold].fields
            present = presence(fields, map(records.find, fields), len(records.category))
            found[kind] = Performance.of(each[fold].log_probabilities(present), records.category)
        return found

    def add(left: dict[str, Performance], right: dict[str, Performance]) -> dict[str, Performance]:
        return {kind: left[kind] + right[kind] for kind in left}

    def table(columns: schemas.Columns, rows_of: Callable[[Performance], list]) -> pa.Table:
        rows = [{"model": kind} | row for kind in totals for row in rows_of(totals[kind])]
        return schemas.table_of_rows(columns, rows)

    totals = folds.reduce(lambda x: reduce(add, (held_out(x, i) for i in range(len(by_fold)))), add)
    return {
        "validation": table(schemas.VALIDATION_COLUMNS, lambda each: [each.figures()]),
        "roc": table(schemas.ROC_COLUMNS, lambda each: each.roc(list(whole.categories))),
        "calibration": table(schemas.CALIBRATION_COLUMNS, Performance.calibration),
    }


@dataclass(frozen=True)
class Performance:
    """Sums over predictions, from which all figures follow. Those of two batches add up."""

    ranked: NDArray[np.int64]  # [category, whether it is the record's, bin of its probability]
    bands: Floats  # [records, stated probability, right; band of the prediction's probability]
    squared_error: float
    log_loss: float

    @classmethod
    def of(cls, log_probabilities: Floats, truth: NDArray[np.integer]) -> "Performance":
        categories = np.arange(log_probabilities.shape[1])
        probabilities, is_true = np.exp(log_probabilities), truth[:, None] == categories
        stated, is_right = probabilities.max(axis=1), log_probabilities.argmax(axis=1) == truth
        band = np.searchsorted(BANDS[1:-1], stated, side="right")
        bands = [np.bincount(band, each, len(BANDS) - 1) for each in (None, stated, is_right)]
        bins = max(256, min(_FINEST, _ALL_BINS // len(categories)))
        keys = (2 * categories + is_true) * bins + _bins(log_probabilities, bins)
        ranked = np.bincount(keys.ravel(), minlength=2 * bins * len(categories))
        error = float(np.sum((probabilities - is_true) ** 2))
        loss = -float(log_probabilities[is_true].clip(_LEAST_LOG).sum())
        return cls(ranked.reshape(-1, 2, bins), np.array(bands, np.float64), error, loss)

    def __add__(self, other: "Performance") -> "Performance":
        return Performance(*map(operator.add, vars(self).values(), vars(other).values()))

    def figures(self) -> dict[str, float]:
        """A row of the validation table."""
        records, stated, right = self.bands.sum(axis=1).tolist()
        areas = [np.trapezoid(true, false) for false, true in self._rates()]
        return {
            "auc": float(np.average(areas, weights=self._sizes)),
            "accuracy": right / records,
            "brier": self.squared_error / records / (2 if len(areas) == 2 else 1),
            "mean_probability": stated / records,
            "calibration_error": float(np.abs(self.bands[1] - self.bands[2]).sum() / records),
            "log_loss": self.log_loss / records,
        }

    def calibration(self) -> list[dict[str, Any]]:
        """Stated against observed accuracy, in each band of probability that is not empty."""
        return [
            {"low": low, "high": high, "records": int(n), "stated": p / n, "observed": right / n}
            for low, high, n, p, right in zip(BANDS, BANDS[1:], *self.bands)
            if n
        ]

    def roc(self, categories: list[str]) -> list[dict[str, Any]]:
        """Points at even steps along the curves of the largest categories, or the second of two."""
        drawn = [1] if len(categories) == 2 else np.argsort(-self._sizes, kind="stable")[:_CURVES]
        rates, points = self._rates(), []
        for k in drawn:
            _, steps = np.unique(np.ceil(rates[k].mean(axis=0) * _CURVE_STEPS), return_index=True)
            steps[-1] = -1
            points += [
                {"category": categories[k], "false_positive_rate": x, "true_positive_rate": y}
                for x, y in rates[k][:, steps].T.tolist()
            ]
        return points

    @property
    def _sizes(self) -> NDArray[np.int64]:
        return self.ranked[:, 1].sum(axis=1)

    def _rates(self) -> Floats:
        """[category, false or true positives, threshold], from 0 to 1 as the threshold falls."""
        above = np.pad(self.ranked[..., ::-1].cumsum(axis=2), [(0, 0), (0, 0), (1, 0)])
        return above / above[..., -1:]


@np.errstate(divide="ignore")
def _bins(log_probabilities: Floats, bins: int) -> NDArray[np.intp]:
    log_odds = log_probabilities - np.log(-np.expm1(log_probabilities))
    return ((np.arcsinh(log_odds) / _REACH + 1) * bins / 2).clip(0, bins - 1).astype(np.intp)
