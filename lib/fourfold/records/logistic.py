"""The logistic model of `fit`: its covariates, and the choice of its penalties by cross-validation.

A model has a weight for each term, and for a number at each point of its curve. Those weights are
a basis times fewer coefficients, which keeps a curve smooth.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from fourfold.records.terms import Field, Finding, presence, term_starts
from fourfold.records.validation import Sample
from fourfold.stats import transforms
from fourfold.stats.measures import Floats
from fourfold.stats.ridge import Examples, Ridge, Solution

Powers = tuple[int, int]  # of √10: the penalty of terms and trends, and that of bends

LEAST_RECORDS = 3  # of a term that gets a weight

_POINTS = special.ndtr(np.linspace(-3, 3, 21))  # the quantiles at which a curve has weights
_REACH = 2.0  # of a trend in normal scores, which beyond it magnify slight differences
_TREND_SCALE = 0.5  # of each of a number's two trends, which makes it about equal to a flag
_FIRST = (2, 5)  # the penalties that are tried first
_LEAST, _MOST = -4, 10  # and their limits
_GAIN = 0.5  # in summed log loss, that a step must make
_FOUND, _UNUSED = 1.0, 1e12  # the penalties of what a search found, and of another set's findings
_FEWEST_ROWS, _MOST_PARTS = 8192, 16  # of a part of the sample, and of the parts
_ROUGH, _FINE = 0.05, 1e-4  # tolerances of the optimiser


@dataclass(frozen=True)
class Fitted:
    """A regression for each training set: without each fold in turn, and last with them all."""

    fields: Sequence[Field | Finding]
    records: Floats  # of the sample, with each term
    coefficients: list[tuple[Floats, Floats]]  # weights [terms, categories] and intercepts
    powers: Powers
    held_out_loss: float

    @property
    def penalties(self) -> dict[str, float]:
        return {name: 10 ** (power / 2) for name, power in zip(("terms", "bends"), self.powers)}


def with_curves(fields: Sequence[Field], sample: Sample) -> list[Field]:
    """The fields, with points for each number that the options do not cut."""

    def curved(field: Field) -> Field:
        if not field.has_learnt_cuts:
            return field
        values = sample.numbers(field)
        finite = np.isfinite(values)
        if not finite.any():
            return field
        points = transforms.quantiles(values[finite], sample.mass[finite], _POINTS)
        return replace(field, points=tuple(np.unique(points).tolist()))

    return [curved(field) for field in fields]


def fit_logistic(
    fields: Sequence[Field | Finding],
    ordered: Collection[str],
    sample: Sample,
    found: Sequence[Collection[str]] = (),
) -> Fitted:
    """Fit each training set under the penalties with the least loss on the folds held out.

    `ordered` names the categories whose levels are numbers. `found` has, for each training set, the
    names of the fields and findings that its own search found: these are hardly penalised.
    """
    parts = list(_examples(fields, sample))
    records = reduce(add, (each.features.sum(axis=0) for each in parts))
    mass = reduce(add, (each.mass @ each.features for each in parts))
    basis = _Basis.of(fields, ordered, records, mass)
    ridge = Ridge(parts, basis.centred, sample.categories, sample.folds)
    is_found = np.array(
        [[f.name in own for f in fields] for own in found or [()] * ridge.regressions]
    )
    is_unused = (np.array([isinstance(f, Finding) for f in fields]) & ~is_found)[:, basis.field]
    ceiling = np.where(is_found[:, basis.field] & ~basis.is_bend, _FOUND, np.inf)

    def fit(powers: Powers, start: Solution | None, tolerance: float = _ROUGH) -> Solution:
        penalties = np.minimum(10 ** (np.where(basis.is_bend, powers[1], powers[0]) / 2), ceiling)
        return ridge.fit(np.where(is_unused, _UNUSED, penalties), start, tolerance)

    powers, best = _descend(fit, [(1, 1), (0, 1)] if basis.is_bend.any() else [(1, 1)])
    best = fit(powers, best, _FINE)
    best.coefficients[:, :-1][is_unused] = 0
    return Fitted(fields, records, _coefficients(ridge, best), powers, best.held_out_loss)


def _examples(fields: Sequence[Field | Finding], sample: Sample) -> Iterator[Examples]:
    """The sample in equal parts, so that sums over it round alike however its batches lie."""
    rows = len(sample.fold)
    size = max(_FEWEST_ROWS, -(-rows // _MOST_PARTS))
    start, waiting = 0, sparse.csr_array((0, term_starts(fields)[-1]))
    for records, fold in sample.batches:
        present = presence(fields, map(records.find, fields), len(fold))
        waiting = sparse.vstack([waiting, present], format="csr")
        while 0 < (length := min(size, rows - start)) <= waiting.shape[0]:
            own = slice(start, start + length)
            yield Examples(
                waiting[:length], sample.category[own], sample.fold[own], sample.mass[own]
            )
            start, waiting = own.stop, waiting[length:]


def _descend(fit: Callable[..., Solution], directions: list[Powers]) -> tuple[Powers, Solution]:
    """Move the penalties along each direction in turn, for as long as the held-out loss falls."""
    powers, best = _FIRST, fit(_FIRST, None)
    for direction in directions:
        start = powers
        for sign in (-1, 1):
            while True:
                tried = powers[0] + sign * direction[0], powers[1] + sign * direction[1]
                if min(tried) < _LEAST or tried[0] > _MOST:
                    break
                solution = fit(tried, best)
                if solution.held_out_loss > best.held_out_loss - _GAIN:
                    break
                powers, best = tried, solution
            if powers != start:
                break
    return powers, best


def _coefficients(ridge: Ridge, solution: Solution) -> list[tuple[Floats, Floats]]:
    """Two categories share one set of weights, given as the log odds of each."""
    signs = [-1, 1] if ridge.outputs == 1 else 1
    each = (ridge.weights(own[None]) for own in solution.coefficients)
    return [(weights * signs, intercept * signs) for weights, intercept in each]


class _Basis(NamedTuple):
    """The covariates, as combinations of the terms."""

    centred: LinearOperator  # [terms, covariates]
    field: NDArray[np.intp]  # of each covariate
    is_bend: NDArray[np.bool_]  # whether it is a curve's departure from a trend

    @classmethod
    def of(
        cls,
        fields: Sequence[Field | Finding],
        ordered: Collection[str],
        records: Floats,
        mass: Floats,
    ) -> "_Basis":
        """An indicator of each term with enough `records`, and the trends and bends of numbers.

        The weights of a field average 0 over the records where it is known, so that a blank, which
        has no term, stands for the average record. Text and items have no blank apart from "none".
        """
        starts = term_starts(fields)
        owner = np.repeat(np.arange(len(fields)), np.diff(starts))
        points = np.array([len(each.points) for each in fields])
        is_point = np.arange(len(owner)) < (starts[:-1] + points)[owner]
        used = is_point | (records >= LEAST_RECORDS)
        alone = np.flatnonzero(used & ~is_point)
        entries = [(np.ones(len(alone)), alone, np.arange(len(alone)))]
        field, is_bend = owner[alone].tolist(), [False] * len(alone)
        for i, each in enumerate(fields):
            levels = each.rules[0].levels if each.name in ordered else ()
            values = np.array(each.points or levels, np.float64)
            own = starts[i] + np.arange(len(values))
            values, own = values[used[own]], own[used[own]]
            for column, bends in _shapes(values, mass[own], bool(each.points)):
                entries.append((column, own, np.full(len(own), len(field))))
                field.append(i)
                is_bend.append(bends)
        values, *places = map(np.concatenate, zip(*entries))
        matrix = sparse.csr_array((values, places), shape=(len(owner), len(field)))

        terms = np.flatnonzero(used & ~np.array([each.has_many for each in fields])[owner])
        member = sparse.csr_array(
            (np.ones(len(terms)), (terms, owner[terms])), (len(owner), len(fields))
        )
        shares = mass / np.maximum(mass @ member, 1e-9)[owner]
        means = member.multiply(shares[:, None]).T @ matrix
        centred = aslinearoperator(matrix) - aslinearoperator(member) @ aslinearoperator(means)
        return cls(centred, np.array(field, np.intp), np.array(is_bend, np.bool_))


def _shapes(values: Floats, mass: Floats, is_curve: bool) -> list[tuple[Floats, bool]]:
    """A number's covariates at some of its values, and whether each is a bend.

    It has one trend in its own units, and one in its ranks, which suits it if it is skewed. The
    bends are what a restricted cubic spline adds, and the finer ones are scaled down.
    """
    if len(values) < 3 - is_curve:
        return []
    order = np.argsort(values)
    ranks = transforms.normal_scores(mass[order])[np.argsort(order)]
    lines = values / np.abs(values).max(), ranks.clip(-_REACH, _REACH)
    trends = [x for each in lines for x in transforms.orthogonal([each], mass)]
    curve = [ranks, *transforms.spline(ranks, mass)] if is_curve else []
    bends = [x / (1 + i / 2) for i, x in enumerate(transforms.orthogonal(curve, mass)[1:])]
    return [(_TREND_SCALE * x, False) for x in trends] + [(x, True) for x in bends]
