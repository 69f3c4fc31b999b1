"""curves.parquet: the points of each finding's picture, on a grid or in bins and never by row."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fourfold import text
from fourfold.data.schema import Columns, Row
from fourfold.data.types import Floats, Mask
from fourfold.descriptive import DISTRIBUTION, STEPS, SURVIVAL
from fourfold.descriptive.estimators import FEWEST_ROWS, Estimate, Outcome, quantiles
from fourfold.stats import transforms

CURVE_COLUMNS: Columns = {
    "response": (pa.string(), "as in the findings"),
    "rank": (pa.int64(), "of the finding; null for a treatment's overall effect"),
    "within": (pa.string(), "under a treatment: all rows, or those inside or outside the rule"),
    "kind": (pa.string(), "survival, along (a number), conditions or distribution"),
    "group": (pa.string(), "with or without: the rule, its other conditions, or the treatment"),
    "column": (pa.string(), "the number that the response is followed along"),
    "x": (pa.float64(), "a time, a bin's upper end, or how many conditions hold"),
    "rows": (pa.int64(), "at risk then, or in the bin"),
    "value": (pa.float64(), "the survival, the risk, the median, or the bin's share of the group"),
    "low": (pa.float64(), "the low end of its 95% interval; beside a median, the lower quartile"),
    "high": (pa.float64(), "the high end, or the upper quartile"),
}

Groups = Mapping[str, Mask]

_MOST_BINS, _BIN_ROWS = 8, 20  # along a number


def time_ticks(outcome: Outcome) -> list[float]:
    """Round times from 0, up to where about a twentieth of the rows are still followed."""
    assert outcome.time is not None
    share = 1 - max(0.05, min(0.5, FEWEST_ROWS / outcome.count.sum()))
    [end] = quantiles(outcome.time, outcome.count, [share]).tolist()
    return text.round_numbers(0, end or 1, 8)


def horizon(outcome: Outcome, groups: Sequence[Mask]) -> float:
    """The latest round time at which a fifth of each group, and a few rows, are still at risk."""
    if outcome.time is None:
        return math.nan
    ticks = time_ticks(outcome)
    for time in [*ticks[:0:-1], ticks[1] / 2, ticks[1] / 5, ticks[1] / STEPS]:
        left = [(outcome.at_risk(rows, [time])[0], outcome.size(rows)) for rows in groups]
        if all(at_risk >= max(FEWEST_ROWS, size / 5) for at_risk, size in left):
            return time
    return math.nan


def survival(outcome: Outcome, groups: Groups) -> Iterator[Row]:
    """Kaplan-Meier curves on a grid of times. Each ends where too few rows are left."""
    ticks = time_ticks(outcome)
    grid = [float(f"{x:.12g}") for x in np.linspace(0, ticks[-1], STEPS * (len(ticks) - 1) + 1)]
    for group, rows in groups.items():
        at_risk = outcome.at_risk(rows, grid)
        estimates = outcome.survival(rows, grid) if rows.any() else [Estimate()] * len(grid)
        for time, left, before, estimate in zip(grid, at_risk, [at_risk[0], *at_risk], estimates):
            shown = estimate if before >= FEWEST_ROWS else Estimate()
            yield {"kind": SURVIVAL, "group": group, "x": time, "rows": left, **shown._asdict()}


def bin_ends(codes: NDArray[np.uint8], count: Floats, cuts: Sequence[int]) -> list[int]:
    """The last code of each bin but the highest: the given cuts, and quantiles between them."""
    distinct = np.unique(codes).tolist()
    if len(distinct) <= _MOST_BINS:
        return sorted({*cuts, *distinct[:-1]})
    size, ends = max(_BIN_ROWS, count.sum() / _MOST_BINS), set(cuts)
    for low, high in pairwise([0, *sorted(cuts), distinct[-1]]):
        rows = (codes > low) & (codes <= high)
        if (parts := round(float(count @ rows) / size)) > 1:
            shares = np.arange(1, parts) / parts
            ends.update(
                transforms.quantiles(codes[rows].astype(float), count[rows], shares).astype(int)
            )
    return sorted(map(int, ends - {distinct[-1]}))


def by_bin(outcome: Outcome, groups: Groups, bins: NDArray, ends: Sequence[float]) -> Iterator[Row]:
    """The risk, or a number's quartiles, in each bin of each group."""
    for group, rows in groups.items():
        for i, end in enumerate(ends):
            own = rows & (bins == i)
            estimate = outcome.quartiles(own) if outcome.is_number else outcome.level(own)
            yield {"group": group, "x": end, "rows": outcome.size(own), **estimate._asdict()}


def distributions(outcome: Outcome, groups: Groups) -> Iterator[Row]:
    """Histograms of a number in round bins. The first and the last are open, to hide extremes."""
    tail = max(0.02, min(0.25, FEWEST_ROWS / outcome.count.sum()))
    low, high = quantiles(outcome.y, outcome.count, [tail, 1 - tail]).tolist()
    ends = text.round_numbers(low, high, 12) if low < high else [low]
    if not (outcome.y % 1).any():
        ends = sorted({math.floor(end) for end in ends})
    bins = np.searchsorted(ends, outcome.y)
    for group, rows in groups.items():
        counts = np.bincount(bins, outcome.count * rows, len(ends) + 1).astype(int).tolist()
        for end, count in zip([*ends, math.inf], counts):
            share = count / max(1, sum(counts))
            yield {"kind": DISTRIBUTION, "group": group, "x": end, "rows": count, "value": share}
