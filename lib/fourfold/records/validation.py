"""How good held-out predictions are, from sums that each piece of the records adds to."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fourfold.stats.measures import Floats

BANDS = np.array([0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 1])

# Scores are ranked in bins of asinh(log odds), which are finest where most of them lie.
_REACH, _FINEST, _ALL_BINS = 4.4, 2**14, 2**19
_CURVES, _CURVE_STEPS = 8, 199


@dataclass(frozen=True)
class Performance:
    """What is known of some predictions. Two add up to that of all their records."""

    ranked: NDArray[np.int64]  # [category, whether it is the record's, bin of its probability]
    bands: Floats  # [records, stated probability, right; band of the prediction's probability]
    squared_error: float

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
        return cls(ranked.reshape(-1, 2, bins), np.array(bands, np.float64), error)

    def __add__(self, other: "Performance") -> "Performance":
        error = self.squared_error + other.squared_error
        return Performance(self.ranked + other.ranked, self.bands + other.bands, error)

    def figures(self) -> dict[str, float]:
        records, stated, right = self.bands.sum(axis=1).tolist()
        areas = [np.trapezoid(true, false) for false, true in self._rates()]
        return {
            "auc": float(np.average(areas, weights=self._sizes)),
            "accuracy": right / records,
            "brier": self.squared_error / records / (2 if len(areas) == 2 else 1),
            "mean_probability": stated / records,
            "calibration_error": float(np.abs(self.bands[1] - self.bands[2]).sum() / records),
        }

    def calibration(self) -> list[dict[str, Any]]:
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
