"""Cross-validation: the performance of models on the records that they did not learn from."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fourfold.data.schema import table_of_rows
from fourfold.data.types import Floats
from fourfold.execution import Partitions
from fourfold.records import schemas
from fourfold.records.folds import Folded
from fourfold.records.model import Model

BANDS = np.array([0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 1])

# Scores are ranked in bins of asinh(log odds), which are finest where most of them lie.
_REACH, _FINEST, _ALL_BINS = 4.4, 2**14, 2**19
_CURVES, _CURVE_STEPS = 8, 199
_LEAST_LOG = -36.0  # of a probability, as a fold's model may give a category none


def cross_validate(
    folds: Partitions[Folded], models: Mapping[str, Sequence[Model]]
) -> dict[str, pa.Table]:
    """The tables validation, roc and calibration.

    Each kind has a model for each fold that was held out, and last one for all the records.
    """
    categories = list(models["logistic"][-1].categories)

    def performance(batch: Folded) -> dict[str, Performance]:
        used = batch.fold >= 0
        truth = batch.records.category[used]
        return {
            kind: Performance.of(_held_out(x, batch)[used], truth) for kind, x in models.items()
        }

    def add(left: dict[str, Performance], right: dict[str, Performance]) -> dict[str, Performance]:
        return {kind: left[kind] + right[kind] for kind in left}

    def table(columns: schemas.Columns, rows_of: Callable[[Performance], list]) -> pa.Table:
        rows = [{"model": kind} | row for kind in totals for row in rows_of(totals[kind])]
        return table_of_rows(columns, rows)

    totals = folds.reduce(performance, add)
    return {
        "validation": table(schemas.VALIDATION_COLUMNS, lambda each: [each.figures()]),
        "roc": table(schemas.ROC_COLUMNS, lambda each: each.roc(categories)),
        "calibration": table(schemas.CALIBRATION_COLUMNS, Performance.calibration),
    }


def _held_out(models: Sequence[Model], batch: Folded) -> Floats:
    """Each record's log probabilities under its fold's model. The models share their fields."""
    *by_fold, whole = models
    present = batch.records.batch.presence(whole.fields, np.float32)
    logs = np.zeros((len(batch.fold), len(whole.categories)))
    for fold, model in enumerate(by_fold):
        rows = np.flatnonzero(batch.fold == fold)
        logs[rows] = model.log_probabilities(present[rows])
    return logs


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
