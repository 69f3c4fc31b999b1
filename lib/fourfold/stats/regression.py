"""Logistic, linear and Cox regression, on rows that may be counted, stratified and clustered.

No model has a column for its intercept. Each stratum has its own intercept or baseline hazard,
which is worked out anew for any coefficients, so that thousands of matched sets cost nothing.
Covariates are the rows of a matrix [covariates, rows].
"""

import math
import sys
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np

from fourfold.data.types import Floats, Integers
from fourfold.stats import regression_kernels as kernels

FEW_SUBJECTS = 30
"""With fewer subjects than this, statistics are referred to Student's t."""

_MOST_STEPS = 60
_ROWS_AT_ONCE = 2048
_LARGEST_LOG = 60.0  # of a ratio between two rows' odds or hazards


class Means(NamedTuple):
    """What a model makes of a linear predictor."""

    predictor: Floats
    mean: Floats  # of each row's response; under Cox, its expected number of events
    variance: Floats
    objective: float  # the log-likelihood; for a linear model, minus half the squared error


@dataclass(frozen=True)
class Regression(ABC):
    """A response, and how its rows are related. Rows are sorted by stratum."""

    y: Floats
    count: Floats  # how many equal rows each stands for
    strata: Integers  # the first row of each stratum, and then the end
    subject: Integers | None = None  # numbered from 0
    weight: Floats | float = 1.0  # the working weight of a subject's rows

    family: ClassVar[int]

    @abstractmethod
    def means(self, predictor: Floats) -> Means:
        """The fitted means, with the best intercept for each stratum."""

    @cached_property
    def mass(self) -> Floats:
        """What each row counts for in the likelihood."""
        return self.count * self.weight

    @cached_property
    def subjects(self) -> int | None:
        """How many there are, or None where the rows are independent."""
        return None if self.subject is None else int(self.subject.max()) + 1

    @cached_property
    def unit(self) -> float:
        """The response's standard deviation, to which a linear model's tolerances are relative."""
        return float(self.y.std()) or 1.0

    def fit(
        self, x: Floats, start: Floats | None = None, prior: float = 1.0, tolerance: float = 1e-3
    ) -> "Fit":
        """Maximise the likelihood by Newton's method, to within `tolerance`.

        Each coefficient has a log-F prior with `prior` degrees of freedom (Greenland and Mansournia
        2015). At 1 it weighs as half a case and half a non-case, and bounds a separated estimate.
        The information is the costly part, and is worked out anew only once the coefficients have
        moved by a hundred times the tolerance.
        """
        reach = 100 * tolerance
        if self.family == kernels.LINEAR:
            prior, tolerance, reach = 0.0, tolerance * self.unit**2, sys.float_info.max

        def at(beta: Floats) -> tuple[Means, float]:
            means = self.means(beta @ x)
            return means, means.objective + prior * np.sum(beta / 2 - np.logaddexp(0, beta))

        beta = np.zeros(len(x)) if start is None else start
        means, height = at(beta)
        information, moved = np.empty(0), math.inf  # how far beta is from where that was worked out
        for _ in range(_MOST_STEPS):
            shrinkage = np.tanh(beta / 2) / 2  # minus the slope of the log prior
            if moved > reach:
                information, moved = self.information(x, means), 0.0
                ridge = prior * (0.25 - shrinkage**2) + 1e-11 * (1 + information.trace())
                information[np.diag_indices(len(x))] += ridge
            gradient = x @ (self.mass * (self.y - means.mean)) - prior * shrinkage
            step = np.linalg.solve(information, gradient)
            if gradient @ step <= 2 * tolerance:
                break
            if self.family != kernels.LINEAR:
                step /= max(1.0, np.abs(step).max() / 4)
            while (tried := at(beta + step))[1] < height and np.abs(step).max() > 1e-9:
                step /= 2
            if tried[1] <= height:
                break
            beta, (means, height) = beta + step, tried
            moved += float(np.abs(step).max())
        return Fit(self, x, beta, means, information)

    def gram(self, x: Floats, variance: Floats) -> Floats:
        """The cross products of the covariates about their strata's means."""
        mass = self.mass * variance
        first = self.strata[:-1]
        sums = np.add.reduceat(x * mass, first, axis=1) if len(first) > 1 else x @ mass[:, None]
        totals = np.add.reduceat(mass, first)
        return _cross_products(x, mass) - (sums / np.maximum(totals, 1e-300)) @ sums.T

    def information(self, x: Floats, means: Means) -> Floats:
        """Minus the Hessian of the log-likelihood, with the intercepts profiled out."""
        return self.gram(x, means.variance)

    def scores(self, fit: "Fit") -> Floats:
        """Each row's term in the score equations, for the sandwich estimate."""
        mass = self.mass * fit.means.variance
        sums = np.add.reduceat(fit.x * mass, self.strata[:-1], axis=1)
        centres = sums / np.maximum(np.add.reduceat(mass, self.strata[:-1]), 1e-300)
        return (fit.x - np.repeat(centres, np.diff(self.strata), axis=1)) * fit.residual

    def with_working_weights(self, x: Floats) -> Self:
        """Weight a subject's n rows by 1 / (1 + (n − 1) ρ), as an exchangeable GEE does."""
        if self.subject is None:
            return self
        rows = np.bincount(self.subject, self.count)[self.subject]
        return replace(self, weight=1 / (1 + (rows - 1) * self.fit(x).correlation))


class Logistic(Regression):
    """Logistic regression. Small strata, such as matched sets, use the conditional likelihood."""

    family = kernels.LOGISTIC

    def means(self, predictor: Floats) -> Means:
        mean, variance, chance = np.empty((3, len(self.y)))
        odds = _ratios(predictor)
        kernels.logistic_means(odds, self.y, self.mass, self.strata, mean, variance, chance)
        return Means(predictor, mean, variance, float(self.mass @ np.log(chance)))

    def with_working_weights(self, x: Floats) -> Self:
        sizes = np.add.reduceat(self.count, self.strata[:-1])
        # A conditional likelihood counts whole rows. The robust variance still holds.
        matched = len(sizes) > 1 and sizes.min() <= kernels.LARGEST_MATCHED_SET
        return self if matched else super().with_working_weights(x)


class Linear(Regression):
    """Least squares. Its intervals are robust to unequal variances."""

    family = kernels.LINEAR

    def means(self, predictor: Floats) -> Means:
        first = self.strata[:-1]
        rest = self.y - predictor
        intercepts = np.add.reduceat(self.mass * rest, first) / np.add.reduceat(self.mass, first)
        rest -= np.repeat(intercepts, np.diff(self.strata))
        error = float(self.mass @ rest**2)
        return Means(predictor, self.y - rest, np.ones(len(rest)), -error / 2)


@dataclass(frozen=True, kw_only=True)
class Cox(Regression):
    """Proportional hazards, with Breslow's ties. Within a stratum, rows are sorted by time."""

    time: Floats

    family = kernels.COX

    def means(self, predictor: Floats) -> Means:
        risk = _ratios(predictor)
        hazard = self._events / self._at_risk(risk[None])[0]
        mean = risk * self._accumulated(hazard[None])[0]
        met = self._events > 0
        partial = self.mass @ (self.y * np.log(risk)) + self._events[met] @ np.log(hazard[met])
        return Means(predictor, mean, mean, float(partial))

    def information(self, x: Floats, means: Means) -> Floats:
        centres, _ = self._risk_set_means(x, means)
        return _cross_products(x, self.mass * means.mean) - _cross_products(centres, self._events)

    def scores(self, fit: "Fit") -> Floats:
        """The score residuals of Lin and Wei (1989)."""
        centres, risk = self._risk_set_means(fit.x, fit.means)
        hazard = self._events / self._at_risk(risk[None])[0]
        own = np.repeat(centres, np.diff(self._ties), axis=1)
        return fit.x * fit.residual - self.y * own + risk * self._accumulated(centres * hazard)

    @cached_property
    def _ties(self) -> Integers:
        """The first row of each run of one stratum and one time, and then the end."""
        return np.union1d(self.strata, np.flatnonzero(self.time[1:] != self.time[:-1]) + 1)

    @cached_property
    def _events(self) -> Floats:
        """The events at each time."""
        return np.add.reduceat(self.mass * self.y, self._ties[:-1])

    def _at_risk(self, values: Floats) -> Floats:
        """For each time, the sums over the rows that are still followed."""
        sums = np.add.reduceat(values * self.mass, self._ties[:-1], axis=1)
        kernels.accumulate(sums, np.searchsorted(self._ties, self.strata), True)
        return sums

    def _accumulated(self, by_time: Floats) -> Floats:
        """For each row, the sums over the times up to its own."""
        sums = by_time.copy()
        kernels.accumulate(sums, np.searchsorted(self._ties, self.strata), False)
        return np.repeat(sums, np.diff(self._ties), axis=1)

    def _risk_set_means(self, x: Floats, means: Means) -> tuple[Floats, Floats]:
        """The covariates' means over each risk set, weighted by hazard; and each row's hazard."""
        risk = _ratios(means.predictor)
        return self._at_risk(x * risk) / self._at_risk(risk[None]), risk


@dataclass(frozen=True)
class Fit:
    """A fitted regression."""

    model: Regression
    x: Floats
    beta: Floats
    means: Means
    information: Floats

    @cached_property
    def residual(self) -> Floats:
        return self.model.y - self.means.mean

    @cached_property
    def scale(self) -> float:
        """The residual standard deviation of a linear model, and otherwise 1."""
        if self.model.family != kernels.LINEAR:
            return 1.0
        return max(math.sqrt(-2 * self.means.objective / self._freedom), 1e-6 * self.model.unit)

    @property
    def log_likelihood(self) -> float:
        """Up to a constant, which is the same for any covariates."""
        if self.model.family == kernels.LINEAR:
            return -self._freedom * math.log(self.scale)
        return self.means.objective

    @cached_property
    def correlation(self) -> float:
        """The correlation between the Pearson residuals of two rows of one subject."""
        subject, count = self.model.subject, self.model.count
        if subject is None:
            return 0.0
        pearson = self.residual / self.scale / np.sqrt(self.means.variance + 1e-9)
        sums, squares = (np.bincount(subject, count * pearson**power) for power in (1, 2))
        pairs = (np.bincount(subject, count) - 1) @ squares
        return float(np.clip(np.sum(sums**2 - squares) / max(pairs, 1e-9), 0, 1))

    @cached_property
    def inverse(self) -> Floats:
        """Of the information."""
        return np.asarray(np.linalg.inv(self.information), np.float64)

    def covariance(self) -> Floats:
        """Of the coefficients: the sandwich for subjects and for a linear model."""
        model, inverse = self.model, self.inverse
        if model.subject is None and model.family != kernels.LINEAR:
            return inverse
        scores = model.scores(self)
        if model.subject is None:
            rows = model.count.sum()
            meat = (scores * model.count) @ scores.T * rows / max(self._freedom - len(self.x), 1)
        else:
            sums = np.array([np.bincount(model.subject, each * model.mass) for each in scores])
            meat = sums @ sums.T * sums.shape[1] / max(sums.shape[1] - 1, 1)
        return inverse @ meat @ inverse

    @property
    def _freedom(self) -> float:
        """The rows, less one for each stratum's intercept."""
        rows, strata = self.model.count.sum(), len(self.model.strata) - 1
        return float(self.model.mass.sum() * max(rows - strata, 1) / rows)


def _cross_products(x: Floats, weights: Floats) -> Floats:
    """x diag(weights) x', summed over a few rows at a time, so that those stay in the cache."""
    roots, total = np.sqrt(weights), np.zeros((len(x), len(x)))
    for start in range(0, len(roots), _ROWS_AT_ONCE):
        part = x[:, start : start + _ROWS_AT_ONCE] * roots[start : start + _ROWS_AT_ONCE]
        total += part @ part.T
    return total


def _ratios(predictor: Floats) -> Floats:
    """Each row's odds or hazard, as a ratio to the largest."""
    return np.exp(np.maximum(predictor - predictor.max(), -_LARGEST_LOG))
