"""A response's regression, and its fits with the columns of one or another list of rules."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fourfold.data.types import Floats
from fourfold.stats import score_test as scores
from fourfold.stats import transforms
from fourfold.stats.regression import Fit, Regression
from fourfold.stats.score_kernels import Null, score_test

Terms = dict[Hashable, Floats]
"""Columns of a regression, each under a key that is the same whenever the column is."""

_CACHED_ROWS = 2**20  # over all the fits that a view remembers


@dataclass
class Fitted:
    """A fit, and the key of each coefficient that follows those of the view's own columns."""

    fit: Fit
    keys: list[Hashable]

    @cached_property
    def null(self) -> Null:
        return scores.null_of(self.fit)

    def place(self, key: Hashable) -> int:
        """Of a term among the coefficients."""
        return len(self.fit.beta) - len(self.keys) + self.keys.index(key)

    def coefficient(self, key: Hashable) -> float:
        return float(self.fit.beta[self.place(key)])

    def score(self, column: Floats, lattice: bool) -> tuple[float, float]:
        """The deviate and the information of one more column. One of 0s and 1s is a `lattice`."""
        return score_test(self.null, column[None].copy(), lattice, True)


class View:
    """One way to look at a response: a regression, and the columns that are always in it."""

    def __init__(self, regression: Regression, columns: list[Floats], fixed: Terms) -> None:
        # Halved, each column has the variance of an even flag, for which the prior is meant.
        self.base, self.fixed = transforms.orthogonal(columns, regression.count) / 2, fixed
        self.regression = regression.with_working_weights(self.matrix({}))
        self._fits: dict[frozenset[Hashable], Fitted] = {}
        self._latest: dict[Hashable, float] = {}  # coefficients, from which the next fit starts

    def matrix(self, terms: Terms) -> Floats:
        """The covariates of a fit with further terms."""
        return np.vstack([self.base, *self.fixed.values(), *terms.values()])

    def fitted(self, terms: Terms) -> Fitted:
        """The fit with further terms. The latest ones are remembered."""
        found = self._fits.pop(frozenset(terms), None)
        if found is None:
            keys = [*self.fixed, *terms]
            every = [*range(len(self.base)), *keys]
            start = np.array([self._latest.get(key, 0.0) for key in every])
            found = Fitted(self.regression.fit(self.matrix(terms), start), keys)
            self._latest |= zip(every, found.fit.beta.tolist())
        self._fits[frozenset(terms)] = found
        if len(self._fits) > max(4, _CACHED_ROWS // len(self.regression.y)):
            del self._fits[next(iter(self._fits))]
        return found
