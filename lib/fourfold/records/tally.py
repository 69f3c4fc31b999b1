"""Count the terms of each category on the executors, and test every term against every category."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fourfold.config import Settings
from fourfold.mining.table import is_significant
from fourfold.records.study import Records
from fourfold.records.terms import Field, term_starts
from fourfold.stats import tests
from fourfold.stats.measures import Floats

Counts = NDArray[np.int64]


class Tested(NamedTuple):
    """One entry for each term and category that occur among a field's records."""

    term: NDArray[np.intp]
    category: NDArray[np.intp]
    cells: Counts  # a: category and term; b: category, no term; c and d: other categories
    log_p: Floats
    log_q: Floats  # Bonferroni's, over the field's entries
    significant: NDArray[np.bool_]

    def take(self, which: NDArray[np.intp]) -> "Tested":
        taken: list[Any] = [each[which] for each in self]
        return Tested(*taken)


def count(records: Records, fields: Sequence[Field], categories: int) -> Counts:
    """A batch's part of a `Tally`: a line for each term, then one for each field. Parts add up."""
    slot, slots = (records.category + 1).astype(np.intp), categories + 1  # slot 0: not used
    by_term, by_field = [], []
    for field in fields:
        terms, rows, known = records.find(field)
        keys = slot.take(rows) + terms * slots
        by_term.append(np.bincount(keys, minlength=len(field.terms) * slots))
        by_field.append(np.bincount(slot[known], minlength=slots))
    return np.concatenate(by_term + by_field).reshape(-1, slots)[:, 1:]


@dataclass(frozen=True)
class Tally:
    """The records of each category that have each term, and those that each field counts."""

    fields: list[Field]
    counts: Counts  # as `count` gives them

    @cached_property
    def starts(self) -> Counts:
        return term_starts(self.fields)

    @property
    def of_term(self) -> Counts:
        return self.counts[: self.starts[-1]]

    @property
    def of_field(self) -> Counts:
        return self.counts[self.starts[-1] :]

    @cached_property
    def owner(self) -> NDArray[np.intp]:
        """The field of each term."""
        return np.repeat(np.arange(len(self.fields)), np.diff(self.starts))

    def table(self, field: int) -> Counts:
        """One field's terms × categories."""
        return self.counts[self.starts[field] : self.starts[field + 1]]

    def test(self, settings: Settings) -> Tested:
        with_term = self.of_term.sum(axis=1)
        term, category = np.nonzero((with_term > 0)[:, None] & (self.of_field > 0)[self.owner])
        field = self.owner[term]
        a = self.of_term[term, category]
        b, c = self.of_field[field, category] - a, with_term[term] - a
        cells = np.stack([a, b, c, self.of_field.sum(axis=1)[field] - a - b - c], axis=1)
        log_p = tests.log_p(cells, settings.test)
        log_q = np.minimum(log_p + np.log(np.bincount(field)[field]), 0.0)
        return Tested(term, category, cells, log_p, log_q, is_significant(log_q, settings.alpha))

    def labels(self, term: NDArray[np.intp]) -> dict[str, pa.Array]:
        """The columns `field`, `term` and `spelling` for some terms."""
        names = pa.array([field.name for field in self.fields], pa.string())
        terms = pa.array([each for field in self.fields for each in field.terms], pa.string())
        spellings = pa.array([each for f in self.fields for each in f.spellings], pa.string())
        return {
            "field": names.take(self.owner[term]),
            "term": terms.take(term),
            "spelling": spellings.take(term),
        }
