"""The log loss of several regressions on the same sparse features, and its gradient.

The columns of the weights are the outputs of each regression in turn. They are worked on in runs of
`RUN`, whose sums stay in registers. A pass is 1.5 times as fast as with SciPy's products.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fourfold.data.types import Floats
from fourfold.execution.jit import inline, lean_kernel

RUN = 6  # the regressions of 5 folds


class Lines(NamedTuple):
    """A sparse matrix, compressed by row or by column. Each entry has a place along its line."""

    starts: NDArray[np.int64]
    places: NDArray[np.uint32]
    values: NDArray[np.float32]


class Part(NamedTuple):
    """Some rows of a sample."""

    features: Lines
    by_column: bool
    category: NDArray[np.int32]
    fold: NDArray[np.int32]
    mass: Floats


class Regressions(NamedTuple):
    """Regression i leaves out the rows of the fold `left_out[i]`."""

    left_out: NDArray[np.intp]
    outputs: int  # of each
    weights: Floats  # [features + 1, a multiple of RUN]; the intercepts are last


class Sums(NamedTuple):
    """What a pass over some rows gives."""

    losses: Floats  # [of the rows learnt from or of those left out, regression]
    gradient: Floats  # of the former, in the weights
    variances: Floats  # each row's mean p(1 − p) under the last regression


@inline
def _gather(matrix: Lines, by_place: Floats, by_line: Floats) -> None:
    """Add `matrix @ by_place` to `by_line`."""
    for line in range(len(matrix.starts) - 1):
        for run in range(0, by_line.shape[1], RUN):
            own = by_place[:, run:]
            a = b = c = d = e = f = 0.0
            for at in range(np.uint64(matrix.starts[line]), np.uint64(matrix.starts[line + 1])):
                x, value = own[matrix.places[at]], matrix.values[at]
                a, b, c = a + value * x[0], b + value * x[1], c + value * x[2]
                d, e, f = d + value * x[3], e + value * x[4], f + value * x[5]
            for i, total in enumerate((a, b, c, d, e, f)):
                by_line[line, run + i] += total


@inline
def _scatter(matrix: Lines, by_line: Floats, by_place: Floats) -> None:
    """Add `matrix.T @ by_line` to `by_place`."""
    for line in range(len(matrix.starts) - 1):
        for run in range(0, by_line.shape[1], RUN):
            own, x = by_place[:, run:], by_line[line, run:]
            six = x[0], x[1], x[2], x[3], x[4], x[5]
            for at in range(np.uint64(matrix.starts[line]), np.uint64(matrix.starts[line + 1])):
                sums, value = own[matrix.places[at]], matrix.values[at]
                for i in range(RUN):
                    sums[i] += value * six[i]


@inline
def _residuals(scores: Floats, category: int, mass: float) -> tuple[float, float]:
    """Turn one regression's scores into residuals times `mass`. Give its loss and mean p(1 − p)."""
    if len(scores) == 1:
        sign = 1 - 2 * category
        against = min(sign * scores[0], 300.0)
        odds = math.exp(against)
        wrong = odds / (1 + odds)
        scores[0] = sign * wrong * mass
        return math.log(1 + odds), wrong * (1 - wrong)
    largest = scores[0]
    for score in scores:
        largest = max(largest, score)
    observed, total, variance = scores[category] - largest, 0.0, 0.0
    for k in range(len(scores)):
        scores[k] = math.exp(scores[k] - largest)
        total += scores[k]
    for k in range(len(scores)):
        p = scores[k] / total
        variance += p * (1 - p)
        scores[k] = (p - (k == category)) * mass
    return math.log(total) - observed, variance / len(scores)


@lean_kernel
def add_log_loss(part: Part, models: Regressions, sums: Sums, scores: Floats) -> None:
    """Add a part to the `sums`. `scores` [rows, width of the weights] is room that holds zeros."""
    weights, outputs, last = models.weights, models.outputs, len(models.weights) - 1
    if part.by_column:
        _scatter(part.features, weights, scores)
    else:
        _gather(part.features, weights, scores)
    for row in range(len(scores)):
        line, category, mass = scores[row], part.category[row], part.mass[row]
        for column in range(len(line)):
            line[column] += weights[last, column]
        for i, fold in enumerate(models.left_out):
            is_left_out = np.int64(fold == part.fold[row])
            own = line[i * outputs : (i + 1) * outputs]
            loss, sums.variances[row] = _residuals(own, category, mass * (1 - is_left_out))
            sums.losses[is_left_out, i] += mass * loss
        for column in range(len(line)):
            sums.gradient[last, column] += line[column]
    if part.by_column:
        _gather(part.features, scores, sums.gradient)
    else:
        _scatter(part.features, scores, sums.gradient)
