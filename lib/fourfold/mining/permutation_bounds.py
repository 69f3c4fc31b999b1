"""Lower bounds on the p-value of a 2×2 table, which cost far less than the test."""

import math

from fourfold.execution.jit import inline
from fourfold.stats.fisher_kernels import log_probability


@inline
def moments_of(a: int, b: int, on: int, off: int) -> tuple[float, float]:
    """Cell a less its mean, and a lower bound on its variance, given the margins."""
    n, share, ones = float(on + off), on / (on + off), float(a + b)
    return a - share * ones, share * (1 - share) / n * ones * (n - ones)


@inline
def rules_out(excess: float, variance: float, room: float, exact: bool) -> bool:
    """Whether z²/2 · (1 + |excess| / variance) is within `room`.

    Given the margins, a is a sum of independent Bernoulli variables. While |excess| ≤ variance,
    that bounds the large-deviation rate of a, and ½ ln(1 + 24 variance) the rest of −ln P(a).
    """
    size = abs(excess)
    holds = (size <= variance) | (not exact)
    return holds & (size * size * (variance + size) <= 2 * room * variance * variance)


@inline
def least_log_p(a: int, b: int, on: int, off: int, exact: bool) -> float:
    """A lower bound on ln p of a table with `on` = a + c and `off` = b + d."""
    c, d = on - a, off - b
    if a + b == 0 or c + d == 0:
        return 0.0
    if exact:
        return min(log_probability(a, b, c, d) + _log_tail(a, b, c, d), -0.7) - 1e-6
    chi2 = (float(a) * d - float(b) * c) ** 2 * (on + off) / (float(on) * off * (a + b) * (c + d))
    return -chi2 / 2 - math.log(math.sqrt(chi2) + 1) - 1  # below the normal tail, by Mills's ratio


@inline
def _log_tail(a: float, b: float, c: float, d: float) -> float:
    """ln of how many times the table's own probability its tail holds, at least.

    Each table further out is less probable by a ratio that only falls, so the last ratio of half a
    standard deviation's worth of them gives a geometric series below their sum.
    """
    a, b, c, d = float(a), float(b), float(c), float(d)
    if a * d < b * c:
        a, b, c, d = b, a, d, c
    steps = math.floor(0.5 / math.sqrt(1 / (a + 1) + 1 / (b + 1) + 1 / (c + 1) + 1 / (d + 1)))
    if steps < 2:
        return 0.0
    ratio = (b - steps) * (c - steps) / ((a + steps) * (d + steps))
    return math.log((1 - ratio**steps) / (1 - ratio))
