"""The cuts of numbers: the quantiles that the search tries, and round numbers to show for them."""

import math
from collections.abc import Sequence
from decimal import ROUND_CEILING, Decimal
from fractions import Fraction

import numpy as np

from fourfold.data.blocks import Block
from fourfold.data.dataset import Dataset
from fourfold.data.types import Floats
from fourfold.encoding.quantiles import quantiles, sorted_ranks
from fourfold.execution import in_threads

BINS = 64

_SHARES = [Fraction(i, BINS) for i in range(1, BINS)]
_SORTED_CELLS = 2**25  # up to here the driver sorts the numbers; beyond, histograms stand in
_AT_ONCE = 2**18  # cells


def quantile_cuts(dataset: Dataset, columns: Sequence[str]) -> Floats:
    """The quantiles 1/64 to 63/64 of each column: [columns, 63], NaN for a column with no cut.

    A quantile that is the largest value would cut nothing off, and moves to the value below it.
    """
    at = [dataset.value_row[column] for column in columns]
    if not at:
        return np.empty((0, BINS - 1))
    values = dataset.blocks.map(lambda block: block.numbers[at])
    if dataset.rows * len(at) > _SORTED_CELLS:
        found = quantiles(values, list, _SHARES, exact=False)
        return np.array([each or [math.nan] * len(_SHARES) for each in found])
    parts, step = values.gather(), 1 + _AT_ONCE // max(dataset.rows, 1)

    def of_some(first: int) -> Floats:
        matrix = np.concatenate([part[first : first + step] for part in parts], axis=1)
        ranks = np.minimum(*sorted_ranks(matrix, _SHARES))
        return np.where(ranks > 0, np.take_along_axis(matrix, ranks - 1, axis=1), np.nan)

    return np.concatenate(in_threads(of_some, range(0, len(at), step)))


def largest_value(dataset: Dataset, column: str) -> float:
    row = dataset.value_row[column]
    return dataset.blocks.reduce(lambda block: _largest(block.numbers[row], math.inf), max)


def round_cuts(dataset: Dataset, cuts: Sequence[tuple[str, float]]) -> list[float]:
    """For each (column, cut), the roundest number that has the same rows at or below it."""
    if not cuts:
        return []
    asked = [(dataset.value_row[column], cut) for column, cut in cuts]

    def neighbours(block: Block) -> Floats:
        """The largest value at or below each cut, and minus the least one above it."""
        pairs = ((block.numbers[row], cut) for row, cut in asked)
        return np.array([(_largest(x, cut), _largest(-x[x > cut], math.inf)) for x, cut in pairs])

    found = dataset.blocks.reduce(neighbours, lambda x, y: np.maximum(x, y)).tolist()
    return [
        roundest(low, -high) if math.isfinite(low - high) else cut
        for (low, high), (_, cut) in zip(found, cuts)
    ]


def roundest(low: float, high: float) -> float:
    """The first number in [low, high) that is a multiple of the largest step, 1 or 5 × 10^k."""
    if low <= 0 < high:
        return 0.0
    start = Decimal(repr(low))
    largest = Decimal(repr(max(abs(low), abs(high)))).adjusted() + 1
    for exponent in range(largest, largest - 18, -1):
        for step in (Decimal(1).scaleb(exponent), Decimal(5).scaleb(exponent - 1)):
            candidate = float((start / step).to_integral_value(ROUND_CEILING) * step)
            if candidate < high:
                return candidate
    return low


def _largest(values: Floats, limit: float) -> float:
    """Of the values at or below a limit, or minus infinity."""
    return float(values.max(initial=-math.inf, where=values <= limit))
