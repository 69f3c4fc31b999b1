"""Exact quantiles of partitioned numbers, by radix selection in bounded memory.

Floats are compared as 64-bit keys. A pass counts the keys by as many of their leading bits as fit a
histogram; the next pass looks only inside the bin that holds the wanted rank. Few distinct values
take one pass, and millions take two or three.
"""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from fourfold.data.types import Floats, Integers
from fourfold.execution import Partitions

T = TypeVar("T")

_ALL_BINS = 2**22  # shared by the histograms of one pass
_MOST_BINS, _FEWEST_BINS = 2**14, 2**8
_SIGN = 1 << 63


class _Range(NamedTuple):
    """The keys of one series from `low` to `high`, both included."""

    series: int
    low: int
    high: int


class _Histogram(NamedTuple):
    """Counts of keys by their leading bits, in ascending order."""

    shift: int  # how many trailing bits were dropped from each key
    keys: NDArray[np.uint64]
    counts: NDArray[np.int64]


def cut_points(
    batches: Partitions[T],
    series: Callable[[T], Sequence[NDArray[np.float64]]],
    shares: Sequence[Fraction],
) -> list[list[float]]:
    """For each series, its distinct quantiles at the ascending `shares`.

    Where they all equal the maximum, no row would be above them: the cut is then the next value.
    """
    found = quantiles(batches, series, [*shares, Fraction(1)])
    cuts = [sorted(set(each[:-1])) for each in found]
    maxima = {i: each[-1] for i, each in enumerate(found) if each and each[0] == each[-1]}

    def below_maxima(batch: T) -> list[NDArray[np.float64]]:
        numbers = series(batch)
        return [numbers[i][numbers[i] < maximum] for i, maximum in maxima.items()]

    for i, lower in zip(maxima, quantiles(batches, below_maxima, [Fraction(1)]) if maxima else ()):
        cuts[i] = lower or cuts[i]
    return cuts


def cut_points_of(matrix: Floats, shares: Sequence[Fraction]) -> list[list[float]]:
    """`cut_points` for the rows of a matrix in memory, which is sorted in place."""
    ranks, below = sorted_ranks(matrix, shares)
    ranks = np.where((ranks[:, :1] > below) & (below > 0), below, ranks)
    cuts = (np.take_along_axis(matrix, ranks - 1, axis=1) + 0.0).tolist()
    return [[] if math.isnan(own[0]) else sorted(set(own)) for own in cuts]


def sorted_ranks(matrix: Floats, shares: Sequence[Fraction]) -> tuple[Integers, Integers]:
    """Sort each row in place. Returns its quantiles' ranks, and the last rank below its maximum."""
    matrix.sort(axis=1)  # NaN last
    known = np.count_nonzero(~np.isnan(matrix), axis=1)[:, None]
    largest = np.take_along_axis(matrix, known - 1, axis=1)
    numerators, denominators = np.array([share.as_integer_ratio() for share in shares]).T
    below = np.count_nonzero(matrix < largest, axis=1)[:, None]
    return -(-known * numerators // denominators), below


def quantiles(
    batches: Partitions[T],
    series: Callable[[T], Sequence[NDArray[np.float64]]],
    shares: Sequence[Fraction],
    exact: bool = True,
) -> list[list[float]]:
    """For each series and share, the least value that at least that share is not above.

    This is NumPy's `inverted_cdf`. NaN is skipped, and a series without numbers has no quantiles.
    Unless `exact`, one pass gives the top of the histogram's bin that holds each.
    """
    first = _histograms(batches, series, None)
    found: list[list[float]] = [[math.nan] * len(shares) if len(h.keys) else [] for h in first]
    pending = [
        (i, j, histogram, max(1, math.ceil(share * int(histogram.counts.sum()))))
        for i, histogram in enumerate(first)
        for j, share in enumerate(shares)
        if found[i]
    ]
    while True:
        narrowed = []
        for i, j, histogram, rank in pending:
            low, high, rank = _bin_of(histogram, rank)
            if low == high or not exact:
                found[i][j] = _number(high)
            else:
                narrowed.append((j, _Range(i, low, high), rank))
        if not narrowed:
            return found
        finer = _histograms(batches, series, [within for _, within, _ in narrowed])
        pending = [(at.series, j, h, rank) for (j, at, rank), h in zip(narrowed, finer)]


def _histograms(
    batches: Partitions[T],
    series: Callable[[T], Sequence[NDArray[np.float64]]],
    ranges: list[_Range] | None,
) -> list[_Histogram]:
    """One histogram for each range or, without ranges, for each whole series."""

    def count(batch: T) -> list[_Histogram]:
        keys = [_keys(numbers) for numbers in series(batch)]
        if ranges is not None:
            keys = [keys[i][(keys[i] >= low) & (keys[i] <= high)] for i, low, high in ranges]
        return [_binned(np.sort(k), np.ones(len(k), np.int64), 0, len(keys)) for k in keys]

    def merge(left: list[_Histogram], right: list[_Histogram]) -> list[_Histogram]:
        return [_merged(both, len(left)) for both in zip(left, right)]

    return batches.reduce(count, merge)


def _merged(parts: Sequence[_Histogram], histograms: int) -> _Histogram:
    """The sum of some histograms, at the resolution of the coarsest."""
    shift = max(part.shift for part in parts)
    keys = np.concatenate([part.keys >> np.uint64(shift - part.shift) for part in parts])
    order = np.argsort(keys, kind="stable")
    return _binned(keys[order], np.concatenate([p.counts for p in parts])[order], shift, histograms)


def _binned(
    keys: NDArray[np.uint64], counts: NDArray[np.int64], shift: int, histograms: int
) -> _Histogram:
    """Bin sorted keys, dropping the fewest bits that fit one of `histograms` into its budget."""
    if not len(keys):
        return _Histogram(shift, keys, counts)
    bins = min(_MOST_BINS, max(_FEWEST_BINS, _ALL_BINS // histograms))
    differences = keys[1:] ^ keys[:-1]
    drop = int(np.partition(differences, -bins)[-bins]).bit_length() if len(keys) > bins else 0
    firsts = np.append(0, np.flatnonzero(differences >> np.uint64(drop)) + 1)
    return _Histogram(
        shift + drop, keys[firsts] >> np.uint64(drop), np.add.reduceat(counts, firsts)
    )


def _bin_of(histogram: _Histogram, rank: int) -> tuple[int, int, int]:
    """The lowest and highest key of the bin that holds a rank (from 1), and the rank inside it."""
    running = np.cumsum(histogram.counts)
    at = int(np.searchsorted(running, rank))
    low = int(histogram.keys[at]) << histogram.shift
    return low, low + (1 << histogram.shift) - 1, rank - int(running[at] - histogram.counts[at])


def _keys(numbers: NDArray[np.float64]) -> NDArray[np.uint64]:
    """Integers in the same order as the numbers."""
    bits = (numbers[~np.isnan(numbers)] + np.float64(0)).view(np.int64)  # adding 0 turns −0 into 0
    return (bits ^ (bits >> 63 | np.int64(-_SIGN))).view(np.uint64)


def _number(key: int) -> float:
    """The inverse of `_keys`."""
    bits = key ^ _SIGN if key >= _SIGN else key ^ (2**64 - 1)
    return float(np.uint64(bits).view(np.float64))
