"""Putting chosen patterns to the test, as the settings of a run ask for it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import add

import numpy as np
from numpy.typing import NDArray

from fourfold.config import Settings
from fourfold.data.blocks import Block
from fourfold.data.dataset import EXPLANATORY, RESPONSE, Dataset
from fourfold.data.patterns import Counted, Patterns
from fourfold.data.sets import Sets
from fourfold.execution import Partitions, driver_cores, in_threads, on_driver
from fourfold.findings.kernels import Candidates, own_tables
from fourfold.mining import rows
from fourfold.mining.counting import count
from fourfold.mining.strata import Leveled, Strata, log_p_of, retest, tests_of
from fourfold.mining.table import is_significant
from fourfold.stats.corrections import log_multiplicity
from fourfold.stats.measures import Floats
from fourfold.stats.strata import Tables

TABLES_AT_ONCE = 2**21
"""The most 2×2 tables, over all strata, that one pass over the rows fills."""


@dataclass(frozen=True)
class Trial:
    """The rows, the strata and the settings under which patterns are put to the test."""

    dataset: Dataset
    strata: Strata
    settings: Settings

    @classmethod
    def of(cls, dataset: Dataset, settings: Settings) -> "Trial":
        """Rows that would fit a broadcast come to the driver, as many short passes follow."""
        spread = not dataset.blocks.is_on_driver
        if spread and rows.fits_broadcast(dataset, settings.broadcast_limit):
            dataset = replace(dataset, blocks=on_driver(dataset.blocks.gather()))
        return cls(dataset, Strata.of(dataset, settings.strata), settings)

    @cached_property
    def leveled(self) -> Partitions[Leveled]:
        """The blocks with each row's stratum, sorted by it so that few strata share a word."""
        strata = self.strata

        def by_stratum(block: Block) -> Leveled:
            levels = strata.levels(block)
            if strata.number == 1:
                return block, levels
            order = np.argsort(levels, kind="stable")
            return block.take(order), levels[order]

        return self.dataset.blocks.map(by_stratum)

    def tested(self, patterns: Patterns) -> Counted:
        """The patterns with their own tables, and with `log_p` set."""
        dataset, settings = self.dataset, self.settings
        counted = count(dataset, patterns, settings.contrast, settings.broadcast_limit)
        if settings.strata:
            return retest(counted, dataset, self.strata, settings)
        return replace(counted, log_p=log_p_of(counted.cells[:, None], settings))

    def tested_singly(self, candidates: Candidates) -> Counted:
        """As `tested`, but in the rows as they lie: regrouping them pays only for far more."""
        responses, side = np.unique_inverse(candidates.response)
        sides = Sets.of_sizes(np.ones(len(responses), np.int64), responses)
        patterns = Patterns(sides, side.astype(np.int32), candidates.explanatory)
        if self.strata.number == 1:
            return self.tested(patterns)
        dataset, settings = self.dataset, self.settings
        counted = count(dataset, patterns, settings.contrast, settings.broadcast_limit)
        tabulate = partial(own_tables, pure=settings.contrast == "pure")
        log_p, odds_ratio = self.within_strata(tabulate, candidates, 1)
        return replace(counted, log_p=log_p, odds_ratio=odds_ratio)

    def within_strata(
        self, tabulate: Callable[..., Tables], candidates: Candidates, each: int
    ) -> tuple[Floats, Floats]:
        """ln p and the odds ratios of the tables from `tabulate`, `each` for every candidate."""
        number = self.strata.number

        def tested(some: Candidates) -> list[tuple[Floats, Floats]]:
            tables = self.leveled.reduce(lambda leveled: tabulate(*leveled, number, some), add)
            shares = np.array_split(tables, 1 if tables.size < 2**14 else 4 * driver_cores())
            return in_threads(lambda share: tests_of(share, self.settings), shares)

        pieces = candidates.pieces(max(1, TABLES_AT_ONCE // (number * each)))
        parts = [part for some in pieces for part in tested(some)]
        log_p, odds_ratio = map(np.concatenate, zip((np.empty(0), np.empty((0, 3))), *parts))
        return log_p, odds_ratio

    def log_charged(self, log_p: Floats, sizes: NDArray[np.integer]) -> Floats:
        """ln(p · M) for one response with so many variables, out of all the usable ones."""
        responses, explanatory = self.usable
        charge = log_multiplicity([1], len(responses), self.settings.max_responses)
        return (
            log_p
            + charge
            + log_multiplicity(sizes, len(explanatory), self.settings.max_explanatory)
        )

    def passes(self, log_p: Floats, sizes: NDArray[np.integer]) -> NDArray[np.bool_]:
        return is_significant(self.log_charged(log_p, sizes), self.settings.alpha)

    @cached_property
    def usable(self) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        return self.dataset.variables.usable(RESPONSE), self.dataset.variables.usable(EXPLANATORY)


def log_p_in(counted: Counted) -> Floats:
    """The ln p of patterns that `Trial.tested` has given one, or of none at all."""
    return np.empty(0) if counted.log_p is None else counted.log_p


def is_positive(counted: Counted) -> NDArray[np.bool_]:
    """Whether the odds ratio, within the strata if there are any, is above 1."""
    if counted.odds_ratio is not None:
        return counted.odds_ratio[:, 0] > 1
    a, b, c, d = counted.cells.T.astype(np.float64)
    return a * d > b * c
