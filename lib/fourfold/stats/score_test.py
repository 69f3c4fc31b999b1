"""The score test of one more covariate in a fitted regression, with its tail by saddlepoint.

The normal tail is far too lenient for a small group or a rare outcome, and a search visits many of
both (Dey and others 2017, for the logistic model; Bi and others 2020, for resampled residuals).
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from fourfold.data.types import Floats
from fourfold.stats import tests
from fourfold.stats.regression import FEW_SUBJECTS, Fit, Regression
from fourfold.stats.regression_kernels import LINEAR
from fourfold.stats.score_kernels import GRID, Null

_ATOMS = 64  # values by which the distribution of a linear model's residuals is described


def null_of(fit: Fit) -> Null:
    """What the kernels need of a fit, to test any number of covariates against it."""
    model, variance = fit.model, fit.means.variance
    residual = fit.residual / fit.scale
    gram = model.gram(fit.x, variance)
    size = np.sqrt(np.maximum(gram.diagonal(), 1e-12 * (1 + gram.trace())))
    scaling = np.outer(size, size)
    is_linear = model.family == LINEAR
    return Null(
        family=model.family,
        x=np.ascontiguousarray(fit.x),
        inverse=np.linalg.pinv(gram / scaling, rcond=1e-10, hermitian=True) / scaling,
        strata=model.strata,
        copies=model.count,
        weight=np.ones(len(residual)) * model.weight,
        metric=model.mass * variance,
        mean=fit.means.mean,
        variance=variance,
        residual=residual,
        subject=np.empty(0, np.int64) if model.subject is None else model.subject,
        subjects=model.subjects or 0,
        correlation=fit.correlation,
        cumulants=_cumulants(residual, model.count) if is_linear else np.zeros((len(GRID), 3)),
    )


def log_p(z: ArrayLike, model: Regression, alternative: str = "two-sided") -> Floats:
    """ln p of standard normal deviates, referred to Student's t where the subjects are few."""
    z = np.asarray(z, np.float64)
    if freedom := _degrees_of_freedom(model):
        from scipy.special import ndtri, stdtr

        z = -np.sign(z) * ndtri(np.maximum(stdtr(freedom, -np.abs(z)), 1e-300))
    return tests.normal_log_p(z, alternative)


def critical_value(model: Regression) -> float:
    """The standard errors on each side of a 95% interval."""
    from scipy.special import stdtrit

    return float(stdtrit(_degrees_of_freedom(model) or 1e12, 0.975))


def _degrees_of_freedom(model: Regression) -> int | None:
    """Of Student's t, or None where the normal distribution serves."""
    if model.subjects is None or model.subjects >= FEW_SUBJECTS:
        return None
    return max(1, model.subjects - 1)


def _cumulants(residual: Floats, count: Floats) -> Floats:
    """The cumulant generating function of the residuals and its two derivatives, along `GRID`."""
    low, span = residual.min(), max(float(np.ptp(residual)), 1e-9)
    atom = np.minimum((residual - low) * (_ATOMS / span), _ATOMS - 1).astype(np.intp)
    rows = np.bincount(atom, count)
    values = np.bincount(atom, count * residual)[rows > 0] / rows[rows > 0]
    shares = rows[rows > 0] / rows.sum()
    values -= shares @ values
    values /= math.sqrt(shares @ values**2) or 1.0
    exponents = np.outer(GRID, values)
    peak = exponents.max(axis=1)
    tilted = shares * np.exp(exponents - peak[:, None])
    total = tilted.sum(axis=1)
    mean = tilted @ values / total
    variance = np.maximum(tilted @ values**2 / total - mean**2, 0)
    return np.column_stack([peak + np.log(total), mean, variance])
