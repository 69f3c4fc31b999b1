"""The exact distribution of a sum of hypergeometric counts, accurate far into the tails.

Exponential tilting weights each value s by exp(θs), with θ chosen so that the value of interest is
typical. The tilted sum is one of independent Bernoulli variables, so its characteristic function is
below exp(−σ²(1 − cos t)), and about fifty Fourier coefficients describe it at any size.
"""

import cmath
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fourfold.data.types import Floats
from fourfold.execution.jit import inline, kernel
from fourfold.stats.fisher_kernels import log_probability

Margins = NDArray[np.int64]
"""A row (a + b, a + c, n, how many strata have these margins) for each kind of stratum."""

_NEGLIGIBLE = 1e-17
_ACCURATE = 1e-3  # a tilted probability this far below the peak still has ten digits


class Tilted(NamedTuple):
    """P(s) is the tilted probability of s, times exp(log_scale − theta · (s − origin))."""

    theta: float
    log_scale: float
    origin: int
    mean: float
    variance: float
    period: int  # the odd length of the Fourier transform
    roots: NDArray[np.complex128]  # exp(2πik / period), for k from 1
    spectrum: NDArray[np.complex128]  # the characteristic function of s − origin at these roots


@inline
def _extremes(margins: Margins) -> tuple[int, int]:
    """The smallest and the largest sum that the margins allow."""
    lowest = highest = 0
    for i in range(len(margins)):
        top, left, n, times = margins[i, 0], margins[i, 1], margins[i, 2], margins[i, 3]
        lowest, highest = lowest + times * max(0, top + left - n), highest + times * min(top, left)
    return lowest, highest


@inline
def extreme(margins: Margins, way: int) -> int:
    """The largest sum that the margins allow if `way` is 1, and the smallest if it is −1."""
    lowest, highest = _extremes(margins)
    return highest if way > 0 else lowest


@inline
def room_for(rows: int) -> int:
    """The scratch space for strata of up to so many rows. Their variance is at most rows / 8."""
    return 2 * int(4 * math.sqrt(rows) + 32)


@inline
def _mode(top: int, left: int, n: int, odds: float) -> int:
    """Where Fisher's noncentral distribution peaks: a quadratic's root, without cancellation."""
    t, s, gap = top + 1.0, left + 1.0, float(n - top - left)
    half = odds * (t + s) + gap
    root = math.sqrt((odds * (t - s)) ** 2 + 2 * odds * (t * (gap + s) + s * (gap + t)) + gap**2)
    mode = 2 * odds * t * s / (half + root) if half > 0 else (half - root) / (2 * (odds - 1))
    return max(0, top + left - n, min(top, left, int(mode)))


@inline
def _fill_weights(
    top: int, left: int, n: int, odds: float, weights: Floats
) -> tuple[int, int, int]:
    """Lay out one stratum's tilted weights, with 1 for its mode in the middle of `weights`.

    Returns the mode, and the first and last places that hold a weight.
    """
    mode = _mode(top, left, n, odds)
    first = last = middle = len(weights) // 2
    a, b, c, d = float(mode), float(top - mode), float(left - mode), float(n - top - left + mode)
    weights[middle] = weight = 1.0
    for k in range(min(top - mode, left - mode, middle - 1)):
        weight *= odds * (b - k) * (c - k) / ((a + k + 1) * (d + k + 1))
        if weight < _NEGLIGIBLE:
            break
        last += 1
        weights[last] = weight
    weight = 1.0
    for k in range(min(mode, int(d), middle)):
        weight *= (a - k) * (d - k) / (odds * (b + k + 1) * (c + k + 1))
        if weight < _NEGLIGIBLE:
            break
        first -= 1
        weights[first] = weight
    return mode, first, last


@kernel
def _moments(margins: Margins, theta: float, weights: Floats) -> tuple[float, float]:
    """The mean and the variance of the sum, tilted by `theta`."""
    mean = variance = 0.0
    odds, middle = math.exp(theta), len(weights) // 2
    for i in range(len(margins)):
        mode, first, last = _fill_weights(
            margins[i, 0], margins[i, 1], margins[i, 2], odds, weights
        )
        total = shift = square = 0.0
        for j in range(first, last + 1):
            weight = weights[np.uint64(j)]
            total += weight
            shift += weight * (j - middle)
            square += weight * (j - middle) ** 2
        mean += margins[i, 3] * (mode + shift / total)
        variance += margins[i, 3] * (square / total - (shift / total) ** 2)
    return mean, variance


@kernel
def tilt(margins: Margins, target: int, way: int, guess: float, weights: Floats) -> Tilted:
    """Tilt until `target` is typical. It lies on the side `way` (1 or −1) of the untilted mean.

    Newton's method finds the size of θ from `guess`, inside a bracket that it narrows.
    """
    size, low, high = guess, 0.0, math.inf
    while True:
        mean, variance = _moments(margins, way * size, weights)
        short = way * (target - mean)
        if abs(short) <= 0.3 + math.sqrt(variance) or (short < 0 and size == 0):
            return _transform(margins, way * size, mean, variance, weights)
        low, high = (size, high) if short > 0 else (low, size)
        size += min(short / variance, 4.0)
        if not low < size < high:
            size = (low + high) / 2


@kernel
def _transform(
    margins: Margins, theta: float, mean: float, variance: float, weights: Floats
) -> Tilted:
    """The Fourier coefficients of the tilted sum: the product of those of its strata."""
    lowest, highest = _extremes(margins)
    period = min(highest - lowest + 1, 2 * int(9 * math.sqrt(variance) + 12)) | 1
    reach = math.acos(max(-1.0, 1 - 33 / variance))  # beyond it the spectrum is below e^−33
    size = min(period // 2, int(reach * period / math.tau) + 1)
    roots, spectrum = np.empty(size, np.complex128), np.ones(size, np.complex128)
    parts = np.empty((4, size))  # real and imaginary parts apart, so that the loops vectorise
    for k in range(size):
        roots[k] = cmath.rect(1.0, math.tau * (k + 1) / period)
        parts[0, k], parts[1, k] = roots[k].real, roots[k].imag
    log_scale, origin, odds = 0.0, 0, math.exp(theta)
    for i in range(len(margins)):
        top, left, n, times = margins[i, 0], margins[i, 1], margins[i, 2], margins[i, 3]
        mode, first, last = _fill_weights(top, left, n, odds, weights)
        total = _horner(weights, first, last, parts)
        for k in range(size):
            spectrum[k] *= _power(complex(parts[2, k] / total, parts[3, k] / total), times)
        below = len(weights) // 2 - first
        at_mode = log_probability(mode, top - mode, left - mode, n - top - left + mode)
        log_scale += times * (at_mode + math.log(total) + theta * below)
        origin += times * (mode - below)
    return Tilted(theta, log_scale, origin, mean, variance, period, roots, spectrum)


@inline
def _horner(weights: Floats, first: int, last: int, parts: Floats) -> float:
    """Evaluate a polynomial at the points `parts[:2]` into `parts[2:]`, and return it at 1."""
    x, y, real, imaginary = parts[0], parts[1], parts[2], parts[3]
    total = 0.0
    for k in range(len(x)):
        real[k] = imaginary[k] = 0.0
    for j in range(last, first - 1, -1):
        weight = weights[j]
        total += weight
        for k in range(len(x)):
            u, v = real[k], imaginary[k]
            real[k], imaginary[k] = u * x[k] - v * y[k] + weight, u * y[k] + v * x[k]
    return total


@inline
def _power(base: complex, exponent: int) -> complex:
    """A positive integer power, by repeated squaring."""
    result, exponent = base, exponent - 1
    while exponent:
        if exponent & 1:
            result *= base
        base, exponent = base * base, exponent >> 1
    return result


@inline
def _invert(tilted: Tilted, coefficients: NDArray[np.complex128], s: int) -> float:
    """The inverse transform at s, of coefficients from k = 1 and their conjugates."""
    turn = cmath.rect(1.0, -math.tau * ((s - tilted.origin) % tilted.period) / tilted.period)
    total = 0j
    for k in range(len(coefficients) - 1, -1, -1):
        total = (total + coefficients[k]) * turn
    return 2 * total.real / tilted.period


@inline
def _untilted(tilted: Tilted, s: int, weight: float) -> float:
    """ln of the probability whose tilted value at s is `weight`."""
    return math.log(weight) + tilted.log_scale - tilted.theta * (s - tilted.origin)


@kernel
def log_point(tilted: Tilted, s: int) -> float:
    """ln P(sum = s), or NaN if s is too far from typical under this tilt to tell."""
    scale = 1 + math.sqrt(tilted.variance)
    weight = 1 / tilted.period + _invert(tilted, tilted.spectrum, s)
    near = abs(s - tilted.mean) <= 3 * scale and weight * scale > _ACCURATE
    return _untilted(tilted, s, weight) if near else math.nan


@kernel
def log_tail(tilted: Tilted, s: int, way: int, end: int) -> float:
    """ln P(sum is from s to `end`, the extreme in direction `way`). θ must not have the other sign.

    Undoing the tilt makes each Fourier term a geometric series, which is summed in closed form.
    """
    last = min(way * end, int(way * tilted.mean + 9 * math.sqrt(tilted.variance) + 10))
    terms, decay = last - way * s + 1, abs(tilted.theta)
    ratio, series = math.exp(-decay), np.empty_like(tilted.spectrum)
    for k in range(len(series)):
        gap = 1 - ratio * complex(tilted.roots[k].real, way * tilted.roots[k].imag)
        series[k] = tilted.spectrum[k] * gap * (1 / (gap.real**2 + gap.imag**2))
    constant = math.expm1(-decay * terms) / math.expm1(-decay) if decay else terms
    beyond = math.exp(-decay * terms) * _invert(tilted, series, s + way * terms)
    return _untilted(tilted, s, constant / tilted.period + _invert(tilted, series, s) - beyond)
