"""Binomial and multinomial regression with an L2 penalty, for all the folds of a sample at once.

Regression i leaves out the rows of fold i, and the last one leaves out none. They share the sparse
features, so that one pass over those serves them all.
"""

from collections.abc import Callable
from functools import cached_property, reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse
from scipy.optimize import minimize
from scipy.sparse.linalg import LinearOperator

from fourfold.execution import in_threads
from fourfold.stats.measures import Floats

_INTERCEPT_PENALTY = 1e-3  # bounds the intercept of a category that a fold lacks
_MOST_COEFFICIENTS = 2**21  # in one call of the optimiser, which holds some twenty copies of them
_DENSE_WIDTH, _DENSE_ROWS = 400, 3000  # of the cross products that precondition the optimiser


class Examples(NamedTuple):
    """Some rows of the sample."""

    features: sparse.csr_array  # [rows, features], from 0 to 1
    category: NDArray[np.integer]
    fold: NDArray[np.integer]
    mass: Floats  # what each row counts for in the likelihood


class Solution(NamedTuple):
    """The regressions under one choice of penalties. Two categories have one output."""

    coefficients: Floats  # [regressions, covariates + 1, outputs]; the intercept is last
    held_out_loss: float  # the summed log loss of each row under the regression that left it out
    variance: float  # the mean p (1 − p) of the fitted probabilities


class Ridge:
    """Minimises the summed log loss plus half of each penalty times its squared coefficient.

    The covariates are `features @ basis`, which is never formed. The rows come in `parts`, which
    the threads share out.
    """

    def __init__(self, parts: list[Examples], basis: LinearOperator, categories: int, folds: int):
        self.basis, self.regressions = basis, folds + 1
        self.outputs = 1 if categories == 2 else categories
        self.mass = sum(each.mass.sum() for each in parts)
        self.means = sum(each.mass @ each.features for each in parts) / self.mass
        sizes = sum(np.bincount(each.category, each.mass, categories) for each in parts)
        self._shares = (sizes + np.full(categories, 0.1)) / self.mass
        self._parts = parts

    def fit(self, penalties: Floats, start: Solution | None, tolerance: float) -> Solution:
        """With `penalties` [regressions, covariates], until a step gains under `tolerance`."""
        start = start or self._intercepts_only()
        penalties = np.pad(penalties, [(0, 0), (0, 1)], constant_values=_INTERCEPT_PENALTY)
        step = max(1, _MOST_COEFFICIENTS // start.coefficients[0].size)
        groups = np.split(np.arange(self.regressions), range(step, self.regressions, step))
        found = [self._minimise(some, penalties[some], start, tolerance) for some in groups]
        coefficients, losses, variances = zip(*found)
        return Solution(np.concatenate(coefficients), sum(losses), variances[-1])

    def weights(self, coefficients: Floats) -> tuple[Floats, Floats]:
        """The weights [features, regressions × outputs] and the intercepts, for raw features."""
        columns = np.hstack(list(coefficients))
        weights = self.basis @ columns[:-1]
        return weights, columns[-1] - self.means @ weights

    def _intercepts_only(self) -> Solution:
        coefficients = np.zeros((self.regressions, self.basis.shape[1] + 1, self.outputs))
        logs = np.log(self._shares)
        coefficients[:, -1] = logs[1] - logs[0] if self.outputs == 1 else logs - logs.mean()
        return Solution(coefficients, np.inf, float(np.mean(self._shares * (1 - self._shares))))

    def _minimise(
        self, numbers: NDArray[np.intp], penalties: Floats, start: Solution, tolerance: float
    ) -> Solution:
        """Some regressions by L-BFGS, in coordinates where the curvature is about the identity."""
        origin, latest = start.coefficients[numbers], start
        scaled = self._preconditioner(penalties, start.variance)

        def objective(moved: Floats) -> tuple[float, Floats]:
            nonlocal latest
            coefficients = origin + scaled(moved.reshape(origin.shape), False)
            weights, intercepts = self.weights(coefficients)
            sums: list[Any] = in_threads(
                lambda x: _log_loss(x, numbers, weights, intercepts), self._parts
            )
            totals = (reduce(add, each) for each in zip(*sums))
            loss, held_out, variance, of_weights, of_intercepts = totals
            of_weights -= np.outer(self.means, of_intercepts)
            columns = np.vstack([self.basis.rmatmat(of_weights), of_intercepts])
            pull = penalties[..., None] * coefficients
            gradient = np.array(np.hsplit(columns, len(numbers))) + pull
            latest = Solution(coefficients, held_out, variance / self.mass)
            return loss + np.sum(pull * coefficients) / 2, scaled(gradient, True).ravel()

        # SciPy's tolerance is relative to the objective, which is at most about the mass.
        options = {"ftol": tolerance / self.mass, "gtol": 0, "maxcor": 6}
        minimize(objective, np.zeros(origin.size), jac=True, method="L-BFGS-B", options=options)
        return latest

    def _preconditioner(self, penalties: Floats, variance: float) -> Callable[..., Floats]:
        """Multiplies by the inverse Cholesky factor of a rough Hessian, or by its transpose."""
        gram = self._gram * (variance * self.mass)
        if gram.ndim == 1:
            scale = (gram + penalties)[..., None] ** -0.5
            return lambda values, _: values * scale
        keys = [each.tobytes() for each in penalties]
        inverse = {
            key: linalg.lapack.dtrtri(linalg.cholesky(gram + np.diag(each)))[0]
            for key, each in dict(zip(keys, penalties)).items()
        }
        factors = np.array([inverse[key] for key in keys])
        return lambda values, transposed: (factors.mT if transposed else factors) @ values

    @cached_property
    def _gram(self) -> Floats:
        """Roughly, the covariance of the covariates; of many, only their variances. Then a 1."""
        width = self.basis.shape[1]
        if width > _DENSE_WIDTH:
            # The mean square of a few random combinations of the features estimates each variance.
            signs = np.random.default_rng(0).choice([-1.0, 1.0], (self.basis.shape[0], 16))
            spread = np.sqrt(np.abs(self.means * (1 - self.means)))[:, None]
            return np.append(np.mean(self.basis.rmatmat(signs * spread) ** 2, axis=1), 1)
        matrix = self.basis @ np.eye(width)
        step = -(-sum(len(each.fold) for each in self._parts) // _DENSE_ROWS)
        centred: Floats = (
            np.vstack([x.features[::step] @ matrix for x in self._parts]) - self.means @ matrix
        )
        return linalg.block_diag(centred.T @ centred / centred.shape[0], 1)


def _log_loss(
    examples: Examples, numbers: NDArray[np.intp], weights: Floats, intercepts: Floats
) -> tuple[float, float, float, Floats, Floats]:
    """Sums over some rows: the loss of those learnt from and of those left out, the variance under
    the last regression, and the gradients in the weights and in the intercepts."""
    features, category, fold, mass = examples
    scores = features @ weights + intercepts
    learnt = mass[:, None] * (fold[:, None] != numbers)
    if scores.shape[1] == len(numbers):
        scores = scores.clip(-300, 300)
        odds = np.exp(scores)
        p = odds / (1 + odds)
        loss = np.log(1 + odds) - scores * category[:, None]
        residuals, last = (p - category[:, None]) * learnt, p[:, -1:]
    else:
        scores, observed = scores.reshape(*learnt.shape, -1), (np.arange(len(fold)), ..., category)
        scores -= scores.max(axis=2, keepdims=True)
        p = np.exp(scores)
        totals = p.sum(axis=2)
        p /= totals[..., None]
        loss, last = np.log(totals) - scores[observed], p[:, -1].copy()
        p[observed] -= 1
        residuals = (p * learnt[..., None]).reshape(len(fold), -1)
    own, every = np.sum(loss * learnt), np.sum(loss * mass[:, None])
    variance = np.sum(mass[:, None] * last * (1 - last)) / last.shape[1]
    return own, every - own, variance, features.T @ residuals, residuals.sum(axis=0)
