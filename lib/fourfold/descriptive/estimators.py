"""Risks, means and Kaplan-Meier estimates of groups of rows, and the differences between groups."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtrit

from fourfold.data.types import Floats, Mask
from fourfold.stats.measures import Z_95

FEWEST_ROWS = 5
"""A smaller group gets no mean, quantile or curve, which would come close to showing its rows."""

_NAN = math.nan


class Estimate(NamedTuple):
    """An estimate and its 95% confidence interval."""

    value: float = _NAN
    low: float = _NAN
    high: float = _NAN


@dataclass(frozen=True)
class Outcome:
    """A response in some rows, each of which stands for `count` equal ones."""

    y: Floats
    count: Floats
    is_number: bool
    time: Floats | None
    subject: NDArray[np.int64] | None  # numbered from 0

    def size(self, rows: Mask) -> int:
        return int(self.count @ rows)

    def events(self, rows: Mask) -> int | None:
        return None if self.is_number else int(self.count @ (self.y * rows))

    def at_risk(self, rows: Mask, times: ArrayLike) -> list[int]:
        """How many of the rows are followed until each of some times, or for longer."""
        assert self.time is not None
        return [self.size(rows & (self.time >= each)) for each in np.asarray(times)]

    def quartiles(self, rows: Mask) -> Estimate:
        """The median, between the lower and the upper quartile."""
        if self.size(rows) < FEWEST_ROWS:
            return Estimate()
        return Estimate(*quantiles(self.y[rows], self.count[rows], [0.5, 0.25, 0.75]).tolist())

    def level(self, rows: Mask, horizon: float = _NAN) -> Estimate:
        """The rows' risk with Wilson's interval, their mean, or their risk by the time `horizon`.

        Those intervals are for independent rows, so there is none where rows belong to subjects.
        """
        value, influence = self._with_influence(rows, horizon)
        if self.subject is not None or math.isnan(value):
            return Estimate(value)
        if self.time is not None:
            free = self.survival(rows, [horizon])[0]
            return Estimate(value, 1 - free.high, 1 - free.low)
        n = self.size(rows)
        if self.is_number:
            return _around(value, float(self.count @ influence**2) * n / (n - 1), n - 1)
        centre, scale = value + Z_95**2 / (2 * n), 1 + Z_95**2 / n
        margin = Z_95 * math.sqrt((value * (1 - value) + Z_95**2 / (4 * n)) / n)
        return Estimate(value, max(0, (centre - margin) / scale), min(1, (centre + margin) / scale))

    def difference(self, one: Mask, other: Mask, horizon: float = _NAN) -> Estimate:
        """`level` in one group less that in another.

        The interval is Newcombe's for risks, Welch's for means, and from Greenwood's variances for
        risks by a time. Where rows belong to subjects, it is from the sandwich variance.
        """
        (x, of_x), (y, of_y) = (self._with_influence(rows, horizon) for rows in (one, other))
        if math.isnan(x - y):
            return Estimate()
        if self.subject is not None:
            n = len(np.unique(self.subject[one | other]))
            sums = np.bincount(self.subject, self.count * (of_x - of_y))
            return _around(x - y, float(sums @ sums) * n / max(1, n - 1), n - 1)
        variances = np.array([self.count @ of_x**2, self.count @ of_y**2])
        if self.time is not None:
            return _around(x - y, variances.sum(), math.inf)
        if self.is_number:
            freedom = np.array([self.size(one), self.size(other)]) - 1
            variances *= (freedom + 1) / freedom
            welch = variances.sum() ** 2 / ((variances**2 / freedom).sum() or 1)
            return _around(x - y, variances.sum(), welch)
        (_, x_low, x_high), (_, y_low, y_high) = self.level(one), self.level(other)
        below, above = math.hypot(x - x_low, y_high - y), math.hypot(x_high - x, y - y_low)
        return Estimate(x - y, x - y - below, x - y + above)

    @np.errstate(divide="ignore", invalid="ignore")
    def survival(self, rows: Mask, times: ArrayLike) -> list[Estimate]:
        """Kaplan and Meier's estimate at some times, with its interval on the log-log scale."""
        distinct, _, free, greenwood = self._life_table(rows)
        at = np.searchsorted(distinct, times, side="right")
        free, greenwood = np.append(1, free)[at], np.append(0, greenwood)[at]
        power = np.exp(-Z_95 * np.sqrt(greenwood) / np.log(free))
        ends = (free**power, free ** (1 / power)) if self.subject is None else ()
        return [Estimate(*map(float, each)) for each in zip(free, *ends)]

    def _life_table(self, rows: Mask) -> tuple[NDArray, ...]:
        """Each distinct time, the rows that outlast it, the survival and Greenwood's sum."""
        assert self.time is not None
        distinct, place = np.unique(self.time[rows], return_inverse=True)
        events = np.bincount(place, (self.count * self.y)[rows])
        at_risk = np.cumsum(np.bincount(place, self.count[rows])[::-1])[::-1]
        left = np.maximum(at_risk - events, 1)  # where none is left, the survival is 0 anyway
        return distinct, left, np.cumprod(1 - events / at_risk), np.cumsum(events / at_risk / left)

    def _with_influence(self, rows: Mask, horizon: float) -> tuple[float, Floats]:
        """A group's level, and its derivative by each row's count: the infinitesimal jackknife."""
        n, influence = self.size(rows), np.zeros(len(rows))
        is_counted = not self.is_number and self.time is None
        if n < (1 if is_counted else FEWEST_ROWS) or (
            self.time is not None and math.isnan(horizon)
        ):
            return _NAN, influence
        if self.time is None:
            mean = float(self.count @ (self.y * rows) / n)
            return mean, (self.y - mean) * rows / n
        distinct, left, free, greenwood = self._life_table(rows)
        time, last = self.time[rows], np.searchsorted(distinct, horizon, side="right")
        own, survival = np.searchsorted(distinct, time), float(np.append(1, free)[last])
        exposure = np.append(0, greenwood)[np.minimum(own + 1, last)]
        influence[rows] = survival * (self.y[rows] * (time <= horizon) / left[own] - exposure)
        return 1 - survival, influence


def quantiles(values: Floats, count: Floats, shares: ArrayLike) -> Floats:
    """Quantiles of counted values, interpolated as R, NumPy and pandas do by default."""
    order = np.argsort(values)
    running = np.cumsum(count[order])
    place = np.multiply(shares, running[-1] - 1)
    ends = np.searchsorted(running, [np.floor(place), np.ceil(place)], side="right")
    below, above = values[order[ends]]
    with np.errstate(invalid="ignore"):  # between two infinite values
        return np.where(below == above, below, below + (above - below) * (place % 1))


def _around(value: float, variance: float, freedom: float) -> Estimate:
    if not variance > 0:  # as where no row has had the event: an interval of no width would mislead
        return Estimate(value)
    margin = (Z_95 if math.isinf(freedom) else float(stdtrit(freedom, 0.975))) * math.sqrt(variance)
    return Estimate(value, value - margin, value + margin)
