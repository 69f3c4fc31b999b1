"""Fisher's exact test of the table [[a, b], [c, d]], in log space.

With the margins fixed, a is hypergeometric. Its probabilities are log-concave, and neighbours
differ by a ratio of the cells, so a tail is one log-probability and a short run of products.
"""

import math

import numpy as np
from numpy.typing import NDArray

from fourfold.execution.jit import inline, lean_kernel

TWO_SIDED, GREATER, LESS = 0, 1, 2
ALTERNATIVES = {"two-sided": TWO_SIDED, "greater": GREATER, "less": LESS}

TIE = 1e-7  # probabilities this close, relatively, are equal
_NEGLIGIBLE = 1e-13  # by log-concavity, what follows such a term is no larger a share of the tail

# ln k! in fixed point: the nine terms of a probability then cancel without rounding.
_TABLED = 1 << 14
_UNIT = 2.0**-44
_LOG_FACTORIAL = np.cumsum(np.rint(np.log(np.arange(_TABLED).clip(1)) / _UNIT).astype(np.int64))
_STIRLING = np.array(
    [
        _LOG_FACTORIAL[k] * _UNIT - (k + 0.5) * math.log(max(k, 1)) + k - math.log(math.tau) / 2
        for k in range(32)
    ]
)


@inline
def _stirling(k: int) -> float:
    """ln k! − (k ln k − k) − ln √(2π max(k, 1))."""
    if k >= len(_STIRLING):
        x = 1.0 / k
        return x * (1 / 12 - x * x * (1 / 360 - x * x / 1260))
    return _STIRLING[k]


@inline
def _cell_cost(observed: int, expected: float, excess: float) -> float:
    """O ln(O/E) − (O − E) and Stirling's remainder, given `excess` = O − E without cancellation."""
    if observed == 0:
        return expected + _stirling(0)
    near = abs(excess) < 0.5 * expected
    log_ratio = math.log1p(excess / expected) if near else math.log(observed / expected)
    return observed * log_ratio - excess + _stirling(observed)


@lean_kernel
def _log_probability_of_large(a: int, b: int, c: int, d: int) -> float:
    """The saddle-point form (Loader 2000), whose terms stay small where ln n! is huge."""
    n, top, bottom, left, right = a + b + c + d, a + b, c + d, a + c, b + d
    excess = (float(a) * d - float(b) * c) / n
    cost = (
        _cell_cost(a, top / n * left, excess)
        + _cell_cost(b, top / n * right, -excess)
        + _cell_cost(c, bottom / n * left, -excess)
        + _cell_cost(d, bottom / n * right, excess)
    )
    margins = _stirling(top) + _stirling(bottom) + _stirling(left) + _stirling(right) - _stirling(n)
    cells = float(max(a, 1)) * max(b, 1) * max(c, 1) * max(d, 1)
    return (
        margins - cost + math.log(float(top) * bottom * left * right / (math.tau * n * cells)) / 2
    )


@inline
def log_probability(a: int, b: int, c: int, d: int) -> float:
    """ln of the probability of this very table, given its margins, none of which is empty."""
    n, f = a + b + c + d, _LOG_FACTORIAL
    if n >= _TABLED:
        return _log_probability_of_large(a, b, c, d)
    margins = f[a + b] + f[c + d] + f[a + c] + f[b + d]
    return (margins - f[n] - f[a] - f[b] - f[c] - f[d]) * _UNIT


@inline
def _upper_tail(a: float, b: float, c: float, d: float, term: float) -> float:
    """The sum over this table, which weighs `term`, and those with a larger a. Needs a ≥ mode."""
    total = term
    while term > _NEGLIGIBLE:
        a, d = a + 1, d + 1
        term *= b * c / (a * d)
        total += term
        b, c = b - 1, c - 1
    return total


@inline
def _likelier(a: float, b: float, c: float, d: float) -> float:
    """The sum over the tables more probable than this one, which weighs 1. Needs a ≥ mode."""
    term, total = 1.0, 0.0
    while True:
        b, c = b + 1, c + 1
        ratio = a * d / (b * c)
        term *= ratio
        if term > 1 + TIE:
            total += term
        elif ratio <= 1:
            return total
        a, d = a - 1, d - 1


@inline
def _other_tail(a: int, b: int, c: int, d: int, log_observed: float, excess: float) -> float:
    """The sum over the tables below the mode that are no more probable than this one, of weight 1.

    Newton's method finds where they begin, as a shift of a ≤ d, from the reflection about the mean.
    By log-concavity each step lands inside the tail, and the last one at its edge.
    """
    shift = min(a, int(2 * excess) + 2)
    while True:
        w, x, y, z = a - shift, b + shift, c + shift, d - shift
        gap = log_probability(w, x, y, z) - log_observed
        if gap > TIE and w == 0:
            return 0.0
        slope = math.log(float(x) * y / (float(w + 1) * (z + 1)))
        step = math.ceil(min(float(w), (gap - TIE) / slope))
        if step == 0:
            return _upper_tail(float(x), float(w), float(z), float(y), math.exp(gap))
        shift += step


@inline
def _two_sided(a: int, b: int, c: int, d: int) -> float:
    """The two-sided ln p of a table with no empty margin."""
    # A table's eight symmetric forms are reduced to one, so that their p-values are identical.
    if float(a) * d < float(b) * c:
        a, b, c, d = b, a, d, c
    a, b, c, d = min(a, d), min(b, c), max(b, c), max(a, d)
    n = float(a + b + c + d)
    cross = float(a) * d - float(b) * c
    log_observed = log_probability(a, b, c, d)
    if cross * cross * (n - 1) <= 4 * float(a + b) * (c + d) * (a + c) * (b + d):
        # Within two standard deviations, the middle is shorter than the tails.
        middle = _likelier(float(a), float(b), float(c), float(d))
        return math.log1p(0.0 - middle * math.exp(log_observed))
    tails = _upper_tail(float(a), float(b), float(c), float(d), 1.0)
    return log_observed + math.log(tails + _other_tail(a, b, c, d, log_observed, cross / n))


@inline
def _greater(a: int, b: int, c: int, d: int) -> float:
    """ln P(a or more) for a table with no empty margin."""
    if a == 0 or d == 0:
        return 0.0
    above_mean = float(a) * d > float(b) * c
    if not above_mean:  # the complement, P(a − 1 or less), is the upper tail of b
        a, b, c, d = b + 1, a - 1, d - 1, c + 1
    a, b, c, d = min(a, d), min(b, c), max(b, c), max(a, d)
    tail = _upper_tail(float(a), float(b), float(c), float(d), 1.0)
    log_tail = log_probability(a, b, c, d) + math.log(tail)
    return log_tail if above_mean else math.log1p(-math.exp(log_tail))


@lean_kernel
def fisher_log_p(a: int, b: int, c: int, d: int, alternative: int) -> float:
    """ln p of one table of int64 cells, never above 0. A table with an empty margin has p = 1.

    The two-sided p is the probability of all tables no more probable than the observed one.
    """
    if a + b == 0 or c + d == 0 or a + c == 0 or b + d == 0:
        return 0.0
    if alternative == LESS:
        a, b, c, d = b, a, d, c
    return min(0.0, _two_sided(a, b, c, d) if alternative == TWO_SIDED else _greater(a, b, c, d))


@lean_kernel
def fill_fisher_log_p(cells: NDArray[np.int64], alternative: int, out: NDArray[np.float64]) -> None:
    """Write `fisher_log_p` of each row of `cells` to `out`."""
    for i in range(len(cells)):
        out[i] = fisher_log_p(cells[i, 0], cells[i, 1], cells[i, 2], cells[i, 3], alternative)
