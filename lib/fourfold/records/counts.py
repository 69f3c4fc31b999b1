"""Counting terms by category, and testing every term against every category.

A record has exactly one category, so one histogram of terms × categories gives every 2×2 table by
subtraction. On 110,000 short texts that is 3 times as fast as `mining.counting` with 2 categories,
and 14 times with 20.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import add
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from fourfold.config import Settings
from fourfold.data.types import Floats, Integers
from fourfold.mining.table import is_significant
from fourfold.records.batch import Batch
from fourfold.records.study import Study
from fourfold.records.terms import UNKNOWN, Field, Found, term_starts
from fourfold.stats import tests


class TermTests(NamedTuple):
    """The test of each term against each category that occurs among its field's records."""

    term: NDArray[np.intp]
    category: NDArray[np.intp]
    cells: Integers  # a: category and term; b: category, no term; c and d: other categories
    log_p: Floats
    log_q: Floats  # Bonferroni's
    significant: NDArray[np.bool_]

    def take(self, which: NDArray[np.intp]) -> "TermTests":
        taken: list[Any] = [each[which] for each in self]
        return TermTests(*taken)


@dataclass(frozen=True)
class TermCounts:
    """Records by category: those with each term, those that each field uses, and all of them."""

    fields: list[Field]
    counts: Integers  # [terms + fields + 1, categories]

    @cached_property
    def starts(self) -> Integers:
        return term_starts(self.fields)

    @property
    def of_term(self) -> Integers:
        return self.counts[: self.starts[-1]]

    @property
    def of_field(self) -> Integers:
        return self.counts[self.starts[-1] : -1]

    @property
    def of_category(self) -> Integers:
        return self.counts[-1]

    @cached_property
    def owner(self) -> NDArray[np.intp]:
        """The field of each term."""
        return np.repeat(np.arange(len(self.fields)), np.diff(self.starts))

    def table(self, field: int) -> Integers:
        """One field's terms × categories."""
        return self.counts[self.starts[field] : self.starts[field + 1]]

    def test(
        self, settings: Settings, fields: int = 1, design_effect: Floats | None = None
    ) -> TermTests:
        """Test each term's 2×2 table with each category.

        The correction is for the tables of its field, times `fields`. The normal deviate of each
        p-value is divided by the root of its `design_effect` [terms, categories].
        """
        with_term = self.of_term.sum(axis=1)
        term, category = np.nonzero((with_term > 0)[:, None] & (self.of_field > 0)[self.owner])
        field = self.owner[term]
        a = self.of_term[term, category]
        b, c = self.of_field[field, category] - a, with_term[term] - a
        cells = np.stack([a, b, c, self.of_field.sum(axis=1)[field] - a - b - c], axis=1)
        log_p = tests.log_p(cells, settings.test)
        if design_effect is not None:
            z = special.ndtri_exp(log_p - np.log(2)) / np.sqrt(design_effect[term, category])
            log_p = tests.normal_log_p(z)
        log_q = np.minimum(log_p + np.log(fields * np.bincount(field)[field]), 0.0)
        return TermTests(term, category, cells, log_p, log_q, is_significant(log_q, settings.alpha))


def count_terms(study: Study) -> TermCounts:
    """Count all the records of a study."""
    fields, categories = study.fields, len(study.categories)
    counts = study.records.reduce(lambda x: count(x.batch, fields, x.category, categories), add)
    return TermCounts(fields, counts)


def count(
    batch: Batch, fields: Sequence[Field], group: NDArray[np.integer], groups: int
) -> Integers:
    """One batch's part of `TermCounts.counts`, by any grouping. Group −1 is not counted."""
    slot, slots = group.astype(np.intp) + 1, groups + 1
    first_key = slot - UNKNOWN * slots
    by_term, by_field = [], []
    overall = np.bincount(slot, minlength=slots)
    for field, found in zip(fields, batch.terms(fields)):
        size = len(field.terms) * slots
        if isinstance(found, Found):
            by_term.append(np.bincount(slot.take(found.rows) + found.terms * slots, minlength=size))
            by_field.append(np.bincount(slot[found.known], minlength=slots))
        else:  # the unknown records come first, and then those with no term
            keys = np.multiply(found, slots, dtype=np.intp) + first_key
            counts = np.bincount(keys, minlength=2 * slots + size)
            by_term.append(counts[2 * slots :])
            by_field.append(overall - counts[:slots])
    return np.concatenate([*by_term, *by_field, overall]).reshape(-1, slots)[:, 1:]
