"""Binomial and multinomial regression with an L2 penalty, for all the folds of a sample at once.

Regression i leaves out the rows of fold i, and the last one leaves out none. They share the sparse
features, so that one pass over those serves them all.
"""

from collections import deque
from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from itertools import pairwise, starmap
from operator import add, iadd
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse

from fourfold.data.types import Floats
from fourfold.execution import in_threads
from fourfold.stats.ridge_kernels import RUN, Lines, Part, Regressions, Sums, add_log_loss

_INTERCEPT_PENALTY = 1e-3  # bounds the intercept of a category that a fold lacks
_MOST_COEFFICIENTS = 2**21  # that are optimised together, with some twenty copies of them
_DENSE_WIDTH, _DENSE_ROWS = 400, 3000  # of the cross products that precondition the optimiser
_STALE = 0.1  # the change in the curvature for which they are made again
_LEAST_WORK, _MOST_PARTS = 2**18, 16  # entries of a part of the rows, and the parts for threads
_WIDE = 8  # features for each row, from which the features are stored by column
_MEMORY, _MOST_STEPS = 5, 1000  # of L-BFGS
_FLAT = 1e-100  # a curvature that tells nothing, as of a regression that has not moved


class Basis:
    """Coefficients give the weights `columns @ coefficients`, each less the mean of its group."""

    def __init__(
        self, columns: sparse.csr_array, members: sparse.csr_array, shares: Floats
    ) -> None:
        """`members` is [features, groups], and `shares` is each feature's part in its group."""
        self.columns, self.width = columns, columns.shape[1]
        means = members.multiply(shares[:, None]).T @ columns
        # Their product is dense in a group of many features, so it is never formed.
        self._factors = (
            sparse.hstack([columns, -members], format="csr"),
            sparse.vstack([sparse.eye_array(self.width), means], format="csr"),
        )
        self._transposed = [each.T for each in self._factors]

    def weights(self, coefficients: Floats) -> Floats:
        return self._factors[0] @ (self._factors[1] @ coefficients)

    def gradient(self, of_weights: Floats) -> Floats:
        """The gradient in the coefficients, from that in the weights."""
        return self._transposed[1] @ (self._transposed[0] @ of_weights)


class Solution(NamedTuple):
    """Regressions, and their loss without the penalty. Two categories have one output."""

    coefficients: Floats  # [regressions, outputs, covariates + 1]; the intercept is last
    gradient: Floats
    losses: Floats  # [regressions, of the rows learnt from or of those left out]
    variances: Floats  # each row's mean p(1 − p) under the last regression

    @property
    def held_out_loss(self) -> float:
        """The summed log loss of each row under the regression that left it out."""
        return float(self.losses[:, 1].sum())

    def take(self, some: NDArray[np.intp]) -> "Solution":
        """Some of the regressions."""
        coefficients, gradient, losses, variances = self
        return Solution(coefficients[some], gradient[some], losses[some], variances)


class Ridge:
    """Minimises the summed log loss plus half of each penalty times its squared coefficient.

    The covariates are the `features` [rows, features], which are from 0 to 1, times the basis.
    Each row counts for its `mass` in the likelihood.
    """

    def __init__(
        self,
        features: sparse.csr_array,
        basis: Basis,
        category: NDArray[np.integer],
        fold: NDArray[np.integer],
        mass: Floats,
        shape: tuple[int, int],
    ) -> None:
        """`shape` is the number of folds, and that of categories."""
        folds, categories = shape
        self.features, self.basis, self.regressions = features, basis, folds + 1
        self.outputs = 1 if categories == 2 else categories
        self._means = mass.astype(features.dtype) @ features / mass.sum()
        self._shares = (np.bincount(category, mass, categories) + 0.1) / mass.sum()
        self._mass, self._parts = mass, _parts(features, category, fold, mass)
        self._hessian: Floats = np.zeros(1)  # whose last entry is the sum of the curvature

    def intercepts_only(self) -> Floats:
        """Coefficients to start from."""
        coefficients = np.zeros((self.regressions, self.outputs, self.basis.width + 1))
        logs = np.log(self._shares)
        coefficients[..., -1] = logs[1] - logs[0] if self.outputs == 1 else logs - logs.mean()
        return coefficients

    def at(self, coefficients: Floats) -> Solution:
        """The loss of all the regressions with the given coefficients."""
        return _joined([self._evaluate(some, coefficients[some]) for some in self._groups])

    def fit(self, penalties: Floats, path: Sequence[Solution], tolerance: float) -> Solution:
        """With `penalties` [regressions, covariates], until about `tolerance` is left to gain.

        It starts from the last solution of the `path`, and learns the curvature from that before.
        """
        penalties = np.pad(penalties, [(0, 0), (0, 1)], constant_values=_INTERCEPT_PENALTY)
        curvature, found = path[-1].variances * self._mass, []
        if abs(curvature.sum() - self._hessian.flat[-1]) >= _STALE * curvature.sum():
            self._hessian = self._rough_hessian(curvature)
        for some in self._groups:
            own = [each.take(some) for each in path[-2:]]
            solve = _solver(self._hessian, self._scales, penalties[some])
            found.append(self._minimise(some, penalties[some, None], own, solve, tolerance))
        return _joined(found)

    def weights(self, coefficients: Floats) -> tuple[Floats, Floats]:
        """The weights [features, regressions × outputs] and the intercepts, for raw features."""
        columns = coefficients.reshape(-1, coefficients.shape[-1]).T
        weights = self.basis.weights(columns[:-1])
        return weights, columns[-1] - self._means @ weights

    @property
    def _groups(self) -> list[NDArray[np.intp]]:
        step = max(1, _MOST_COEFFICIENTS // (self.outputs * (self.basis.width + 1)))
        return np.split(np.arange(self.regressions), range(step, self.regressions, step))

    def _evaluate(self, numbers: NDArray[np.intp], coefficients: Floats) -> Solution:
        """The loss of some of the regressions."""
        width = len(numbers) * self.outputs
        weights = np.zeros((len(self._means) + 1, width + -width % RUN))
        weights[:-1, :width], weights[-1, :width] = self.weights(coefficients)
        models = Regressions(numbers, self.outputs, weights)

        def of_part(part: Part) -> Sums:
            rows = len(part.fold)
            sums = Sums(np.zeros((2, len(numbers))), np.zeros(weights.shape), np.empty(rows))
            add_log_loss(part, models, sums, np.zeros((rows, weights.shape[1])))
            return sums

        losses, gradients, variances = zip(*in_threads(of_part, self._parts))
        of_weights = reduce(iadd, gradients)[:, :width]
        gradient = np.empty((width, self.basis.width + 1))
        gradient[:, -1] = of_weights[-1]
        gradient[:, :-1] = self.basis.gradient(of_weights[:-1]).T
        gradient[:, :-1] -= np.outer(of_weights[-1], self._covariate_means)
        gradient, loss = gradient.reshape(coefficients.shape), reduce(add, losses)
        return Solution(coefficients, gradient, loss.T, np.concatenate(variances))

    def _minimise(
        self,
        numbers: NDArray[np.intp],
        penalties: Floats,
        path: Sequence[Solution],
        solve: Callable[[Floats], Floats],
        tolerance: float,
    ) -> Solution:
        """L-BFGS (Nocedal and Wright, Numerical Optimization, 7.2), for each regression apart.

        SciPy's would join them in one problem, and takes twice as many passes over the rows.
        """

        def pair(old: Solution, new: Solution) -> tuple[Floats, Floats]:
            step = new.coefficients - old.coefficients
            return step, new.gradient - old.gradient + penalties * step

        pairs = deque(starmap(pair, pairwise(path)), _MEMORY)
        at, length = path[-1], np.ones((len(numbers), 1, 1))
        for _ in range(_MOST_STEPS):
            gradient = at.gradient + penalties * at.coefficients
            step = -_inverse_hessian_times(gradient, pairs, solve)
            if -_dot(gradient, step).sum() / 2 < tolerance:
                break
            step *= length
            tried = self._evaluate(numbers, at.coefficients + step)
            pairs.append(pair(at, tried))
            change = (tried.losses - at.losses)[:, :1, None]
            change += _dot(penalties * step, at.coefficients + step / 2)
            is_worse = ~(change <= 1e-4 * _dot(gradient, step) + 1e-12 * at.losses[:, :1, None])
            for new, old in zip(tried[:3], at[:3]):
                new[is_worse.ravel()] = old[is_worse.ravel()]
            at, length = tried, np.where(is_worse, length / 2, 1.0)
        return at

    def _rough_hessian(self, curvature: Floats) -> Floats:
        """Roughly, that of the loss in one output's coefficients; of many, only its diagonal."""
        total = curvature.sum()
        if self.basis.width > _DENSE_WIDTH:
            means = self._means
            sums = curvature.astype(self.features.dtype) @ self.features
            squares = np.abs(sums * (1 - 2 * means) + total * means**2)
            return np.append(squares @ self.basis.columns.power(2), total)
        step, covariates = self._some_covariates
        scaled = covariates * np.sqrt(curvature[::step, None]).astype(np.float32)
        return (scaled.T @ scaled).astype(np.float64) * (total / curvature[::step].sum())

    @cached_property
    def _scales(self) -> Floats:
        """Each output's curvature as a multiple of their mean, to the nearest power of 2."""
        variances = np.abs(self._shares * (1 - self._shares))[: self.outputs]
        return 2.0 ** np.round(np.log2(variances / variances.mean() + 1e-9))

    @cached_property
    def _covariate_means(self) -> Floats:
        return self.basis.gradient(self._means)

    @cached_property
    def _some_covariates(self) -> tuple[int, NDArray[np.float32]]:
        """A step, and the centred covariates of every such row, followed by a 1."""
        step = -(-self.features.shape[0] // _DENSE_ROWS)
        matrix = self.basis.weights(np.eye(self.basis.width, self.basis.width + 1))
        covariates = self.features[::step] @ matrix.astype(np.float32)
        return step, covariates - np.append(self._covariate_means, -1).astype(np.float32)


def _parts(
    features: sparse.csr_array,
    category: NDArray[np.integer],
    fold: NDArray[np.integer],
    mass: Floats,
) -> list[Part]:
    """The rows in parts for the threads. They are the same on any machine, so sums round alike."""
    rows, width = features.shape
    worth = (features.nnz + 32 * rows) // max(_LEAST_WORK, 12 * width)
    number = min(_MOST_PARTS, 2 ** max(0, worth.bit_length() - 1))
    # By row, every row would fetch weights that do not fit the cache: on 300 rows of 20,000
    # numbers, that takes 7 times as long.
    by_column = width > _WIDE * rows
    category, fold = category.astype(np.int32), fold.astype(np.int32)

    def part(own: slice) -> Part:
        matrix = features[own].tocsc() if by_column else features
        starts = matrix.indptr if by_column else matrix.indptr[own.start : own.stop + 1]
        places = matrix.indices.astype(np.int32, copy=False).view(np.uint32)
        lines = Lines(starts.astype(np.int64), places, matrix.data.astype(np.float32, copy=False))
        return Part(lines, by_column, category[own], fold[own], mass[own])

    return [part(slice(rows * i // number, rows * (i + 1) // number)) for i in range(number)]


def _joined(groups: Sequence[Solution]) -> Solution:
    coefficients, gradient, losses = (np.concatenate(x) for x in zip(*(x[:3] for x in groups)))
    return Solution(coefficients, gradient, losses, groups[-1].variances)


def _solver(hessian: Floats, scales: Floats, penalties: Floats) -> Callable[[Floats], Floats]:
    """What divides [regressions, outputs, covariates] by the Hessian with its penalties.

    Each output has the `hessian` times its scale.
    """
    if hessian.ndim == 1:
        inverse = 1 / (scales[:, None] * hessian + penalties[:, None])
        return lambda values: _centred(values * inverse)
    # Single precision may have left the Hessian slightly short of positive definite.
    hessian = hessian + 1e-4 * np.diag(hessian.diagonal())
    blocks = []
    for penalty in {each.tobytes(): each for each in penalties}.values():
        for scale in np.unique(scales):
            at = np.ix_((penalties == penalty).all(axis=1), scales == scale)
            blocks.append((at, linalg.cholesky(scale * hessian + np.diag(penalty))))

    def solve(values: Floats) -> Floats:
        solved = np.empty_like(values)
        for at, factor in blocks:
            own = values[at]
            columns, _ = linalg.lapack.dpotrs(factor, own.reshape(-1, len(factor)).T)
            solved[at] = columns.T.reshape(own.shape)
        return _centred(solved)

    return solve


def _centred(values: Floats) -> Floats:
    """A multinomial loss is the same for any mean over the outputs, so the penalty makes it 0."""
    return values - values.mean(axis=1, keepdims=True) if values.shape[1] > 1 else values


def _inverse_hessian_times(
    gradient: Floats, pairs: Sequence[tuple[Floats, Floats]], solve: Callable[[Floats], Floats]
) -> Floats:
    """The two-loop recursion, from `pairs` of a step and the change in the gradient over it."""
    rest, terms = gradient.copy(), []
    for step, change in reversed(pairs):
        curvature = _dot(step, change)
        weight = 1 / np.where(curvature > _FLAT, curvature, np.inf)
        along = weight * _dot(step, rest)
        rest -= along * change
        terms.append((weight, along))
    product = solve(rest)
    if pairs:  # the latest step tells by what factor `solve` is out
        step, change = pairs[-1]
        wanted, rough = _dot(step, change), _dot(change, solve(change))
        product *= np.divide(wanted, rough, out=np.ones_like(rough), where=wanted > _FLAT)
    for (step, change), (weight, along) in zip(pairs, reversed(terms)):
        product += (along - weight * _dot(change, product)) * step
    return product


def _dot(left: Floats, right: Floats) -> Floats:
    """The inner product within each regression, as [regressions, 1, 1]."""
    return np.vecdot(left.reshape(len(left), -1), right.reshape(len(left), -1))[:, None, None]
