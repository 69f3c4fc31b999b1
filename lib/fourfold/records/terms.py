"""Fields and their terms: which records of a column have which value, range, item or word stem."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from fourfold.encoding.encoder import IS_BLANK
from fourfold.encoding.rules import Indices, Rule
from fourfold.io.column import Column


class Found(NamedTuple):
    """Term `terms[i]` is in record `rows[i]` of a batch. The rows ascend, and no pair repeats."""

    terms: Indices
    rows: Indices
    known: NDArray[np.bool_]  # for each record, whether the field counts it


@dataclass(frozen=True)
class Field:
    """The terms are a column's values, its ranges between the cuts, its items or its stems.

    A blank leaves the record out (`missing` is unknown), is 0 or no term (absent), or is a last
    term of its own (flag).
    """

    rule: Rule
    missing: str = "unknown"

    @property
    def name(self) -> str:
        return self.rule.column

    @property
    def has_many(self) -> bool:
        """Whether a record can hold several terms."""
        return self.rule.kind in ("text", "items")

    @property
    def has_learnt_cuts(self) -> bool:
        """Whether it is a number that is cut at quantiles, and not where the options say."""
        return self.rule.kind == "number" and not self.rule.fixed

    @cached_property
    def terms(self) -> list[str]:
        return self._flagged(self._ranges() if self.rule.kind == "number" else self.rule.levels)

    @cached_property
    def spellings(self) -> list[str]:
        """The terms as people read them: a stem is its commonest word."""
        return self._flagged(self.rule.spellings) if self.rule.spellings else self.terms

    def only(self, keep: Sequence[bool]) -> "Field":
        """The field with some of its values, items or stems."""
        levels, spellings = (
            tuple(compress(each, keep)) for each in (self.rule.levels, self.rule.spellings)
        )
        return replace(self, rule=replace(self.rule, levels=levels, spellings=spellings))

    def cut_at(self, cuts: Sequence[float]) -> "Field":
        return replace(self, rule=replace(self.rule, cuts=tuple(sorted(set(cuts)))))

    def find(self, column: Column) -> Found:
        """The terms of each record in one batch of the field's column."""
        if self.has_many:
            terms, rows = self.rule.pairs(column)
        else:
            codes = self.rule.codes(column)
            rows = np.flatnonzero(codes >= 0).astype(np.int32)
            terms = codes if len(rows) == len(codes) else codes[rows]
        if self.missing == "unknown" and self.rule.kind != "items":  # no list is an empty one
            return Found(terms, rows, ~column.blank)
        if self.missing == "flag" or self.rule.kind == "binary":
            blank = np.flatnonzero(column.blank).astype(np.int32)
            term = len(self.terms) - 1 if self.missing == "flag" else 0
            at = np.searchsorted(rows, blank)
            terms, rows = np.insert(terms, at, term), np.insert(rows, at, blank)
        return Found(terms, rows, np.ones_like(column.blank))

    def _flagged(self, labels: Sequence[str]) -> list[str]:
        return [*labels, self.name + IS_BLANK] if self.missing == "flag" else list(labels)

    def _ranges(self) -> list[str]:
        # There is no cut if no record that was learnt from has a number.
        return self.rule.ranges if self.rule.cuts else [self.name]


def term_name(field: str, kind: str, spelling: str) -> str:
    """A term with its field, as people read it: `sex=male`, `age>54`, `notes:wax`, or an item."""
    if kind in ("number", "items") or spelling == field + IS_BLANK:
        return spelling
    return f"{field}{':' if kind == 'text' else '='}{spelling}"


def presence(fields: Sequence[Field], found: Iterable[Found], rows: int) -> sparse.csr_array:
    """[records, terms]: 1 where a record has a term, with the terms numbered across fields."""
    starts, none = term_starts(fields).tolist(), np.empty(0, np.int32)
    pairs = [(each.rows, each.terms + start) for each, start in zip(found, starts)]
    owners, terms = map(np.concatenate, zip((none, none), *pairs))
    return sparse.csr_array((np.ones(len(terms)), (owners, terms)), shape=(rows, starts[-1]))


def term_starts(fields: Sequence[Field]) -> NDArray[np.int64]:
    """Where each field's terms begin when all are numbered consecutively, and then their number."""
    return np.cumsum([0, *(len(field.terms) for field in fields)])
