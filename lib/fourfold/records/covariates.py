"""The covariates of the logistic model: indicators, and the trends and bends of numbers.

A model has a weight for each term, and for a number at each point of its curve. Those weights are
a basis times fewer coefficients, which keeps a curve smooth.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from operator import ne
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special

from fourfold.data.types import Floats
from fourfold.records.folds import Sample
from fourfold.records.study import Study
from fourfold.records.terms import Field, Finding, term_starts
from fourfold.stats import transforms
from fourfold.stats.ridge import Basis

_LEAST_RECORDS = 3  # of a term that gets a weight
_POINTS = special.ndtr(np.linspace(-3, 3, 21))  # the quantiles at which a curve has weights
_SHARES = np.diff([0, *(_POINTS[1:] + _POINTS[:-1]) / 2, 1])  # of the records nearest to each
_REACH = 2.0  # of a trend in normal scores, which beyond it magnify slight differences
_TREND_SCALE = 0.5  # of each of a number's two trends, which makes it about equal to a flag
_STRAIGHT = np.empty((0, 0))  # the bends of a field that is no curve


class Terms(NamedTuple):
    """The fields and findings of a model, and what is known of their shapes."""

    fields: Sequence[Field | Finding]  # the findings last
    ordered: Collection[str]  # the categories whose levels are numbers
    bends: Mapping[str, Floats]  # [bends, points] of each curve

    @classmethod
    def of(cls, study: Study, sample: Sample) -> "Terms":
        """With a curve for each number that the options do not cut."""
        numbers, curves, bends = [each for each in study.fields if each.has_learnt_cuts], {}, {}
        for field, values in zip(numbers, sample.numbers(numbers)):
            finite = np.isfinite(values)
            if len(mass := sample.mass[finite]):
                points = transforms.quantiles(values[finite], mass, _POINTS).tolist()
                curves[field.name] = replace(field, points=tuple(dict.fromkeys(points)))
                is_new = tuple(map(ne, points[1:], points))
                bends[field.name] = _bends(is_new, max(1, round(mass.sum())))
        return cls([curves.get(each.name, each) for each in study.fields], study.ordered, bends)

    def with_findings(self, findings: Sequence[Finding]) -> "Terms":
        return self._replace(fields=[*self.fields, *findings])


@lru_cache(1024)
def _bends(is_new: tuple[bool, ...], records: int) -> Floats:
    """What a restricted cubic spline in the ranks adds to a trend. The finer ones are scaled down.

    They depend only on which quantiles differ from the one before, so most numbers share theirs.
    """
    mass = records * np.add.reduceat(_SHARES, np.flatnonzero([True, *is_new]))
    ranks = transforms.normal_scores(mass)
    bends = transforms.orthogonal([ranks, *transforms.spline(ranks, mass)], mass)[1:]
    return bends / (1 + np.arange(len(bends))[:, None] / 2)


class Covariates(NamedTuple):
    """The covariates, as combinations of the terms."""

    basis: Basis
    field: NDArray[np.intp]  # of each covariate
    is_bend: NDArray[np.bool_]

    @classmethod
    def of(cls, terms: Terms, records: Floats, mass: Floats) -> "Covariates":
        """An indicator of each term with enough `records`, and the trends and bends of numbers.

        The weights of a field average 0 over the records where it is known, so that a blank, which
        has no term, stands for the average record. Text and items have no blank apart from "none".
        """
        fields, ordered, bends = terms
        starts = term_starts(fields)
        owner = np.repeat(np.arange(len(fields)), np.diff(starts))
        values, is_point = np.full(len(owner), np.nan), np.zeros(len(owner), np.bool_)
        for each, start in zip(fields, starts.tolist()):
            own = each.points or (each.rules[0].levels if each.name in ordered else ())
            values[start : start + len(own)] = own
            is_point[start : start + len(each.points)] = True
        used = is_point | (records >= _LEAST_RECORDS)
        values[~used] = np.nan
        alone = np.flatnonzero(used & ~is_point)
        indicators = sparse.eye_array(len(owner), format="csc")[:, alone]
        blocks = [
            _bend_columns([bends[x.name] if x.points else _STRAIGHT for x in fields], starts),
            *_trend_columns(values, is_point, mass, owner),
            indicators,
        ]
        columns = sparse.hstack(blocks, format="csc")
        field = owner[columns.indices[columns.indptr[:-1]]]

        centred = np.flatnonzero(used & ~np.array([each.has_many for each in fields])[owner])
        members = sparse.csr_array(
            (np.ones(len(centred)), (centred, owner[centred])), (len(owner), len(fields))
        )
        shares = mass / np.maximum(mass @ members, 1e-9)[owner]
        is_bend = np.arange(len(field)) < blocks[0].shape[1]
        return cls(Basis(columns.tocsr(), members, shares), field, is_bend)


def _bend_columns(bends: Sequence[Floats], starts: NDArray[np.int64]) -> sparse.csc_array:
    """[terms, bends], from those of each field, whose points are its first terms."""
    number, points = np.array([each.shape for each in bends]).T
    sizes = np.repeat(points, number)
    ends = np.cumsum(sizes)
    point = np.arange(sizes.sum()) - np.repeat(ends - sizes, sizes)
    terms = np.repeat(starts[:-1], number * points) + point
    values = np.concatenate(bends, axis=None)
    return sparse.csc_array((values, terms, np.append(0, ends)), (starts[-1], len(sizes)))


def _trend_columns(
    values: Floats, is_point: NDArray[np.bool_], mass: Floats, owner: NDArray[np.intp]
) -> list[sparse.csc_array]:
    """Two trends [terms, numbers] in the terms that have `values`, each with mean 0.

    One is in a number's own units. The other is in its ranks, which suits it if it is skewed.
    """
    has_value = ~np.isnan(values)
    enough = np.bincount(owner, has_value)[owner] >= 3 - is_point  # two levels have indicators
    terms = np.flatnonzero(has_value & enough)
    terms = terms[np.lexsort((values[terms], owner[terms]))]
    is_first = np.diff(owner[terms], prepend=-1) != 0
    firsts, number = np.flatnonzero(is_first), np.cumsum(is_first) - 1
    values, mass = values[terms], mass[terms]

    def summed(each: Floats) -> Floats:
        return np.bincount(number, each)[number]

    def standardised(line: Floats) -> sparse.csc_array:
        line = line - summed(mass * line) / total
        line *= _TREND_SCALE / np.sqrt(np.maximum(summed(mass * line**2) / total, 1e-300))
        return sparse.csc_array((line, terms, [*firsts, len(terms)]), (len(owner), len(firsts)))

    total, before = summed(mass), np.cumsum(mass) - mass
    middle = before - before[firsts][number] + mass / 2
    ranks = special.ndtri((middle / total).clip(0, 1)).clip(-_REACH, _REACH)
    largest = np.maximum.reduceat(np.abs(values), firsts)[number]
    return [standardised(values / largest), standardised(ranks)]
