"""Corrections for multiple testing, in natural logarithms."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fourfold.data.arrays import stable_order
from fourfold.data.types import Floats


def log_choose(sizes: ArrayLike, m: int) -> Floats:
    """ln C(m, s) for each size s from 0 to m: how many sides of that size m variables can form."""
    sizes = np.asarray(sizes, np.intp)
    taken = np.arange(sizes.max(initial=0))
    return np.concatenate([[0.0], np.cumsum(np.log((m - taken) / (taken + 1)))])[sizes]


def log_multiplicity(sizes: ArrayLike, m: int, limit: int | None = None) -> Floats:
    """ln of the multiplicity of a core of s out of m variables, C(m, s) · s(s+1) · L/(L+1).

    L is m, or `limit` if that is smaller. The reciprocals over all cores of 1 to L variables sum to
    1, so they can weight a correction (Genovese, Roeder and Wasserman 2006).
    """
    longest = min(m, limit or m)
    s = np.asarray(sizes, np.float64)
    return log_choose(sizes, m) + np.log(s * (s + 1) * longest / (longest + 1))


def log_q(
    log_p: Floats,
    weights: NDArray[np.integer],
    classes: NDArray[np.integer],
    log_m: Floats,
    log_possible: Floats,
    correction: str,
) -> Floats:
    """ln q, at most 0, under `bonferroni`, `bh` or `by`, with ranks taken within each class.

    Entry i stands for `weights[i]` patterns of class `classes[i]` that share one p-value. For each
    class, `log_m` is ln of its multiplicity M and `log_possible` ln of its possible patterns.
    """
    q = log_p + np.asarray(log_m)[classes]
    if correction != "bonferroni":
        # No rank could bring the others below 0, and they come after these.
        low = np.flatnonzero(q < math.log(max(1, weights.sum())))
        for ranked in _ranked_classes(q[low], classes[low]):
            members = low[ranked]
            by_rank = q[members] - np.log(np.cumsum(weights[members]))
            if correction == "by":
                by_rank += _log_harmonic(log_possible[classes[members[0]]])
            q[members] = np.minimum.accumulate(by_rank[::-1])[::-1]
    return np.minimum(q, 0.0, out=q)


def log_q_of_all(log_p: ArrayLike, correction: str) -> Floats:
    """ln q of some tests that were all named beforehand, corrected for their number."""
    once = np.ones(np.size(log_p), np.int64)
    log_m = np.log([max(1, len(once))])
    return log_q(np.asarray(log_p, np.float64), once, 0 * once, log_m, log_m, correction)


def _ranked_classes(log_p: Floats, classes: NDArray[np.integer]) -> list[NDArray[np.intp]]:
    """The entries of each class that has any, from the smallest p to the largest."""
    sizes = np.bincount(classes)
    narrow = classes.astype(np.min_scalar_type(len(sizes)))  # NumPy sorts up to 16 bits by radix
    groups = np.split(np.argsort(narrow, kind="stable"), np.cumsum(sizes)[:-1])
    return [members[stable_order(log_p[members])] for members in groups if len(members)]


def _log_harmonic(log_n: float) -> float:
    """ln(1 + 1/2 + ... + 1/n), for an n that may be beyond the range of a float."""
    from scipy.special import digamma

    return math.log((digamma(math.exp(log_n) + 1) if log_n < 40 else log_n) + np.euler_gamma)
