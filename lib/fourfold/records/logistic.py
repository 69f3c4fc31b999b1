"""L2-penalised logistic regressions, fitted by SciPy's L-BFGS-B on sums over partitions.

Each step of the optimiser is a pass over the examples, so the regressions of all folds are fitted
as one. Each has its own rows and its own features, which makes the joint loss the sum of theirs,
and its minimum the minimum of each.
"""

import operator
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from fourfold.execution import Partitions, on_driver
from fourfold.stats.measures import Floats

_DRIVER_ENTRIES = 2**25  # examples with no more nonzero features than this (400 MB) are gathered
_TOLERANCE = 1e-12  # the relative fall in the loss at which the optimiser stops
_CURVATURE = 0.02  # a typical p (1 − p) of the fitted probabilities


class Examples(NamedTuple):
    """Some records of one regression."""

    regression: int
    features: sparse.csr_array  # [records, features], of 0 and 1
    category: NDArray[np.integer]


def regressions(
    examples: Partitions[Examples], means: Sequence[Floats], categories: int, records: int
) -> list[tuple[Floats, Floats]]:
    """The weights [features, categories] and intercepts of each regression, with `records` in all.

    They minimise the summed log loss plus half the squared weights. Two categories share one set of
    weights, given as the log odds of each; more have a multinomial model. `means` has the mean of
    each regression's features.
    """
    examples = examples.map(lambda some: some._replace(features=some.features.astype(np.float64)))
    if not examples.is_on_driver and records * max(map(np.sum, means)) <= _DRIVER_ENTRIES:
        examples = on_driver(examples.stream())  # or each step would be a Spark job
    examples = examples.cache()
    parts = _minimise(examples, means, 1 if categories == 2 else categories, records)
    examples.release()
    signs = [-1, 1] if categories == 2 else 1
    return [
        (own[:-1] * signs, (own[-1] - mean @ own[:-1]) * signs) for own, mean in zip(parts, means)
    ]


def _minimise(
    examples: Partitions[Examples], means: Sequence[Floats], outputs: int, records: int
) -> list[Floats]:
    """Each regression's coefficients [features + 1, outputs] for centred features, intercept last.

    Centring moves only the intercept. With scaling by the loss's curvature, it saves most steps.
    """
    from scipy.optimize import minimize

    starts = np.cumsum([0, *(len(mean) + 1 for mean in means)])
    penalised = np.concatenate([np.append(np.ones(len(mean)), 0) for mean in means])[:, None]
    variances = np.concatenate([np.append(mean * (1 - mean), 1) for mean in means])[:, None]
    scale = (1 + _CURVATURE * variances * records / len(means)) ** -0.5

    def objective(scaled: Floats) -> tuple[float, Floats]:
        coefficients = scaled.reshape(-1, outputs) * scale

        def of_partition(_: int, some: Iterator[Examples]) -> list[Floats]:
            sums = np.zeros((len(coefficients) + 1, outputs))  # the gradient, and then the loss
            for each in some:
                own = slice(starts[each.regression], starts[each.regression + 1])
                loss, gradient = _log_loss(each, means[each.regression], coefficients[own])
                sums[own] += gradient
                sums[-1] += loss
            return [sums]

        sums = examples.map_partitions(of_partition).reduce(lambda part: part, operator.add)
        weights = coefficients * penalised
        return sums[-1, 0] + (weights**2).sum() / 2, ((sums[:-1] + weights) * scale).ravel()

    start = np.zeros(starts[-1] * outputs)
    best = minimize(objective, start, jac=True, method="L-BFGS-B", options={"ftol": _TOLERANCE})
    return np.split(best.x.reshape(-1, outputs) * scale, starts[1:-1])


def _log_loss(examples: Examples, means: Floats, coefficients: Floats) -> tuple[float, Floats]:
    """The summed log loss of some records, and its gradient in the coefficients."""
    _, features, category = examples
    weights, intercept = coefficients[:-1], coefficients[-1]
    scores = (features @ weights + (intercept - means @ weights)).T
    outputs, observed = len(scores), (category, np.arange(len(category)))
    if outputs == 1:
        scores = np.vstack([np.zeros_like(scores), scores])
    scores = np.subtract(scores, scores.max(axis=0), order="C")
    odds = np.exp(scores)
    totals = odds.sum(axis=0)
    residuals = odds / totals
    residuals[observed] -= 1
    residuals = residuals[-outputs:]
    of_intercept = residuals.sum(axis=1)
    of_weights = features.T @ residuals.T - np.outer(means, of_intercept)
    return np.log(totals).sum() - scores[observed].sum(), np.vstack([of_weights, of_intercept])
