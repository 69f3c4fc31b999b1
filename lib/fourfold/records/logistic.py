"""The logistic model of `fit`, and the choice of its penalties by cross-validation."""

import math
from collections.abc import Callable, Collection, Sequence
from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fourfold import progress
from fourfold.data.types import Floats
from fourfold.records.covariates import Covariates, Terms
from fourfold.records.folds import Sample
from fourfold.records.terms import Field, Finding
from fourfold.stats.ridge import Ridge, Solution

Powers = tuple[int, int]  # of √10: the penalty of terms and trends, and that of bends

_FIRST, _FIRST_BENDS = 2, 3  # the least power that is tried first, and what the bends add to it
_LEAST, _MOST = -4, 10  # the limits of the powers
_GAIN = 0.5  # in summed log loss, that a step must make
_FOUND, _UNUSED = 1.0, 1e12  # the penalties of what a search found, and of another set's findings
_ROWS_AT_ONCE = 2**14
_ROUGH, _FINE = 0.05, 1e-4  # tolerances of the optimiser


class Fitted(NamedTuple):
    """A regression for each training set: without each fold in turn, and last with them all."""

    fields: Sequence[Field | Finding]
    records: Floats  # of the sample, with each term
    weights: list[tuple[Floats, Floats]]  # [terms, categories], and the intercepts
    powers: Powers
    held_out_loss: float

    @property
    def penalties(self) -> dict[str, float]:
        return {name: 10 ** (power / 2) for name, power in zip(("terms", "bends"), self.powers)}


def fit_logistic(
    terms: Terms, sample: Sample, found: Sequence[Collection[str]] = (), first: Powers | None = None
) -> Fitted:
    """Fit each training set under the penalties with the least loss on the folds held out.

    `found` has, for each training set, the names of the fields and findings that its own search
    found: these are hardly penalised. The penalties are sought from `first`, if it is given.
    """
    fields, matrix = terms.fields, sample.presence(terms.fields)
    records, mass = _column_sums(matrix, np.array([np.ones(len(sample.fold)), sample.mass]))
    basis, field, is_bend = Covariates.of(terms, records, mass)
    shape = sample.folds, sample.categories
    ridge = Ridge(matrix, basis, sample.category, sample.fold, sample.mass, shape)
    names = [each.name for each in fields]
    is_found = np.array([[x in own for x in names] for own in found or [()] * ridge.regressions])
    is_unused = (np.array([isinstance(f, Finding) for f in fields]) & ~is_found)[:, field]
    ceiling = np.where(is_found[:, field] & ~is_bend, _FOUND, np.inf)

    def fit(powers: Powers, path: list[Solution], tolerance: float = _ROUGH) -> Solution:
        progress.detail(f"penalty {10 ** (powers[0] / 2):.3g}")
        penalties = np.minimum(10 ** (np.where(is_bend, powers[1], powers[0]) / 2), ceiling)
        return ridge.fit(np.where(is_unused, _UNUSED, penalties), path, tolerance)

    directions = [(1, 1), (0, 1)] if is_bend.any() else [(1, 1)]
    first = first or _first_powers(matrix.nnz / matrix.shape[0])
    powers, path = _descend(fit, first, ridge.at(ridge.intercepts_only()), directions)
    best = fit(powers, path, _FINE)
    best.coefficients[..., :-1] *= ~is_unused[:, None]
    return Fitted(fields, records, _weights(ridge, best.coefficients), powers, best.held_out_loss)


def _first_powers(terms: float) -> Powers:
    """The more `terms` a record has, the less each can weigh. A weak penalty is slow to fit."""
    power = min(_MOST, max(_FIRST, int(2 * math.log10(1 + terms / 4))))
    return power, power + _FIRST_BENDS


def _column_sums(matrix: sparse.csr_array, by_row: Floats) -> Floats:
    """`by_row @ matrix`, in parts, as SciPy copies the matrix to double precision."""
    parts = (slice(at, at + _ROWS_AT_ONCE) for at in range(0, matrix.shape[0], _ROWS_AT_ONCE))
    return reduce(add, (by_row[:, some] @ matrix[some] for some in parts))


def _descend(
    fit: Callable[..., Solution], powers: Powers, origin: Solution, directions: list[Powers]
) -> tuple[Powers, list[Solution]]:
    """Move the penalties along each direction in turn, for as long as the held-out loss falls.

    That gives the penalties, and the last two solutions on the way to them.
    """
    path = [fit(powers, [origin])]
    for direction in directions:
        start = powers
        for sign in (1, -1) if powers[0] > _FIRST else (-1, 1):
            while True:
                tried = powers[0] + sign * direction[0], powers[1] + sign * direction[1]
                if min(tried) < _LEAST or tried[0] > _MOST:
                    break
                solution = fit(tried, path)
                if solution.held_out_loss > path[-1].held_out_loss - _GAIN:
                    break
                powers, path = tried, [path[-1], solution]
            if powers != start:
                break
    return powers, path


def _weights(ridge: Ridge, coefficients: Floats) -> list[tuple[Floats, Floats]]:
    """Two categories share one set of weights, given as the log odds of each."""
    signs = [-1, 1] if ridge.outputs == 1 else 1
    each = map(ridge.weights, coefficients)
    return [(weights * signs, intercept * signs) for weights, intercept in each]
