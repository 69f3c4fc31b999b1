"""Sums over the strata of 2×2 tables, and the exact test of their summed a.

`tables[i, j]` holds the cells a, b, c, d of entry i in stratum j. A stratum with an empty margin
says nothing about an association, and is passed over.
"""

import math

import numpy as np
from numpy.typing import NDArray

from fourfold.data.types import Floats
from fourfold.execution.jit import inline, kernel, lean_kernel
from fourfold.stats.convolution_kernels import (
    Margins,
    Tilted,
    extreme,
    log_point,
    log_tail,
    room_for,
    tilt,
)
from fourfold.stats.fisher_kernels import GREATER, TIE, TWO_SIDED, fisher_log_p

Tables = NDArray[np.int64]


@inline
def _informative(a: int, b: int, c: int, d: int) -> bool:
    return min(a + b, c + d, a + c, b + d) > 0


@inline
def _excess_and_variance(strata: Tables) -> tuple[float, float]:
    """The summed a less its mean, and its variance, for one entry."""
    excess = variance = 0.0
    for j in range(len(strata)):
        a, b, c, d = strata[j, 0], strata[j, 1], strata[j, 2], strata[j, 3]
        if _informative(a, b, c, d):
            n = float(a + b + c + d)
            excess += (float(a) * d - float(b) * c) / n
            variance += float(a + b) * (c + d) * (a + c) * (b + d) / (n * n * (n - 1))
    return excess, variance


@lean_kernel
def fill_moments(tables: Tables, excess: Floats, variance: Floats) -> None:
    """The summed a less its mean, and its variance, given every stratum's margins."""
    for i in range(len(tables)):
        excess[i], variance[i] = _excess_and_variance(tables[i])


@inline
def _odds_ratio(strata: Tables, added: float) -> tuple[float, float, int]:
    """Mantel and Haenszel's estimate, the variance of its logarithm, and the strata that count."""
    above = below = agree = cross = differ = 0.0
    used = 0
    for j in range(len(strata)):
        if _informative(strata[j, 0], strata[j, 1], strata[j, 2], strata[j, 3]):
            a, b = strata[j, 0] + added, strata[j, 1] + added
            c, d = strata[j, 2] + added, strata[j, 3] + added
            share = 1 / (a + b + c + d)
            r, s, p, q = a * d * share, b * c * share, (a + d) * share, (b + c) * share
            above, below, used = above + r, below + s, used + 1
            agree, cross, differ = agree + p * r, cross + p * s + q * r, differ + q * s
    variance = (agree / above**2 + cross / (above * below) + differ / below**2) / 2
    return above / below, variance, used


@lean_kernel
def fill_odds_ratios(tables: Tables, z: float, out: Floats) -> None:
    """Each entry's odds ratio, and the ends of an interval of `z` standard errors about it."""
    for i in range(len(tables)):
        centre, variance, used = _odds_ratio(tables[i], 0.0)
        out[i, 0] = centre
        if used and not 0 < centre < math.inf:
            centre, variance, _ = _odds_ratio(tables[i], 0.5 / used)
        factor = math.exp(z * math.sqrt(variance))
        out[i, 1], out[i, 2] = centre / factor, centre * factor


@kernel
def exact_log_p(tables: Tables, alternative: int) -> Floats:
    """ln p of each entry's summed a, given every stratum's margins."""
    out, most = np.zeros(len(tables)), tables.shape[1]
    margins, slots = np.empty((most, 4), np.int64), np.empty(2 * most + 1, np.int64)
    weights = np.empty(0)
    for i in range(len(tables)):
        kinds, observed, largest = _collect(tables[i], margins, slots)
        if kinds == 1 and margins[0, 3] == 1:
            a, top, left, n = observed, margins[0, 0], margins[0, 1], margins[0, 2]
            out[i] = fisher_log_p(a, top - a, left - a, n - top - left + a, alternative)
        elif kinds:
            if len(weights) < room_for(largest):
                weights = np.empty(room_for(largest))
            excess, variance = _excess_and_variance(tables[i])
            guess = _guess(excess, variance)
            out[i] = min(0.0, _test(margins[:kinds], observed, excess, guess, alternative, weights))
    return out


@inline
def _collect(strata: Tables, margins: Margins, slots: NDArray[np.int64]) -> tuple[int, int, int]:
    """Fill `margins` with the distinct margins. Returns their number, the summed a and the largest
    n.

    Thousands of small strata have few distinct margins. `slots` is a hash table of those seen so
    far.
    """
    kinds = observed = largest = 0
    for j in range(len(slots)):
        slots[j] = -1
    for j in range(len(strata)):
        a, b, c, d = strata[j, 0], strata[j, 1], strata[j, 2], strata[j, 3]
        if not _informative(a, b, c, d):
            continue
        top, left, n = a + b, a + c, a + b + c + d
        slot = ((top * 8191 + left) * 8191 + n) % len(slots)
        while slots[slot] >= 0 and not _is_kind(margins[slots[slot]], top, left, n):
            slot = (slot + 1) % len(slots)
        if slots[slot] < 0:
            slots[slot], kind, kinds = kinds, margins[kinds], kinds + 1
            kind[0], kind[1], kind[2], kind[3] = top, left, n, 0
        margins[slots[slot], 3] += 1
        observed, largest = observed + a, max(largest, n)
    return kinds, observed, largest


@inline
def _is_kind(kind: Margins, top: int, left: int, n: int) -> bool:
    return kind[0] == top and kind[1] == left and kind[2] == n


@inline
def _guess(excess: float, variance: float) -> float:
    """A starting value for |θ|: what would move a Poisson mean by `excess`, or 0 near the mean."""
    return math.log1p(abs(excess) / variance) if excess**2 > variance else 0.0


@kernel
def _test(
    margins: Margins, observed: int, excess: float, guess: float, alternative: int, weights: Floats
) -> float:
    """The exact ln p of the sum `observed`, which is `excess` above its mean."""
    way = 1 if excess > 0 else -1
    wanted = way if alternative == TWO_SIDED else 1 if alternative == GREATER else -1
    end = extreme(margins, way)
    if wanted != way:  # a tail that holds the mean is the complement of one that does not
        if observed == end:
            return 0.0
        beyond = tilt(margins, observed + way, way, guess, weights)
        return math.log1p(-math.exp(log_tail(beyond, observed + way, way, end)))
    tilted = tilt(margins, observed, way, guess, weights)
    near = log_tail(tilted, observed, way, end)
    if alternative != TWO_SIDED:
        return near
    far = _other_tail(margins, tilted, observed, observed - excess, -way, weights)
    return np.logaddexp(near, far)


@kernel
def _other_tail(
    margins: Margins, tilted: Tilted, observed: int, mean: float, way: int, weights: Floats
) -> float:
    """ln P of the sums beyond the mean, on the side `way`, that are no likelier than `observed`.

    Probabilities fall steadily outwards from the mean. Newton's method closes a bracket on where
    they pass the observed one, in distances along `way`.
    """
    limit, end = log_point(tilted, observed) + TIE, extreme(margins, way)
    inside, outside = max(math.ceil(way * mean) - 1, way * observed), way * end + 1
    at = round(way * (2 * mean - observed))
    while outside - inside > 1:
        at = max(inside + 1, min(outside - 1, at))
        if not _is_accurate(tilted, way * at, way):
            tilted = tilt(margins, way * at, way, abs(tilted.theta), weights)
        gap = log_point(tilted, way * at) - limit
        inside, outside = (at, outside) if gap > 0 else (inside, at)
        fall = abs(tilted.theta) + (at - way * tilted.mean) / (tilted.variance + 1)
        at += math.ceil(gap / max(fall, 0.5 / (tilted.variance + 1)))
    if outside > way * end:
        return -math.inf
    if not _is_accurate(tilted, way * outside, way):
        tilted = tilt(margins, way * outside, way, abs(tilted.theta), weights)
    return log_tail(tilted, way * outside, way, end)


@inline
def _is_accurate(tilted: Tilted, s: int, way: int) -> bool:
    """Whether a tilt gives the probability of s, and of the tail beyond it, accurately."""
    return way * tilted.theta >= 0 and not math.isnan(log_point(tilted, s))
