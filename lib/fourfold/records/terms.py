"""Fields and their terms: which records of a column have which value, range, item or word stem."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy import sparse

from fourfold.encoding.cells import Cells
from fourfold.encoding.encoder import IS_BLANK, NOT
from fourfold.encoding.rules import Indices, Rule
from fourfold.io.column import Column
from fourfold.io.values import number_label
from fourfold.stats.measures import Floats


class Found(NamedTuple):
    """Term `terms[i]` is in record `rows[i]` of a batch. The rows ascend, and no pair repeats."""

    terms: Indices
    rows: Indices
    known: NDArray[np.bool_]  # for each record, whether the field counts it
    shares: Floats | None = None  # of each term in its record, where that is not 1

    def only(self, kept: NDArray[np.bool_]) -> "Found":
        """Of the same batch with only some of its records."""
        entries, row = kept[self.rows], np.cumsum(kept, dtype=np.int32) - 1
        return Found(self.terms[entries], row[self.rows[entries]], self.known[kept])

    def single(self) -> Indices:
        """Each record's one term, or −1."""
        term = np.full(len(self.known), -1, np.int32)
        term[self.rows] = self.terms
        return term


@dataclass(frozen=True)
class Field:
    """The terms are a column's values, its ranges between the cuts, its items or its stems.

    A blank leaves the record out (`missing` is unknown), is 0 or no term (absent), or is a last
    term of its own (flag). A number's codes, such as `crp=ND`, are terms too. A number with
    `points` is a curve: a record has a share of the two points around its value, or all of the
    nearer end.
    """

    rule: Rule
    missing: str = "unknown"
    points: tuple[float, ...] = ()  # ascending

    @classmethod
    def of_json(cls, stored: Mapping[str, Any]) -> "Field":
        return cls(Rule.of_json(stored["rule"]), stored["missing"], tuple(stored.get("points", ())))

    def as_json(self) -> dict[str, Any]:
        points = {"points": list(self.points)} if self.points else {}
        return {"rule": self.rule.as_json(), "missing": self.missing, **points}

    @property
    def kind(self) -> str:
        return self.rule.kind

    @property
    def rules(self) -> list[Rule]:
        """Those of the columns that it reads."""
        return [self.rule]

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

    def numbers(self, cells: Cells) -> Floats:
        """Each record's number, or NaN."""
        return self.rule.numbers(cells.column(self.name))

    def find(self, cells: Cells) -> Found:
        """The terms of each record of a batch."""
        column, shares = cells.column(self.name), None
        if self.has_many:
            terms, rows = self.rule.pairs(column)
        elif self.points:
            terms, rows, shares = self._on_curve(column)
        else:
            codes = self.rule.codes(column)
            rows = np.flatnonzero(codes >= 0).astype(np.int32)
            terms = codes if len(rows) == len(codes) else codes[rows]
        if self.missing == "unknown" and self.rule.kind != "items":  # no list is an empty one
            return Found(terms, rows, ~column.blank, shares)
        if self.missing == "flag" or self.rule.kind == "binary":
            blank = np.flatnonzero(column.blank).astype(np.int32)
            term = len(self.terms) - 1 if self.missing == "flag" else 0
            at = np.searchsorted(rows, blank)
            terms, rows = np.insert(terms, at, term), np.insert(rows, at, blank)
            shares = None if shares is None else np.insert(shares, at, 1)
        return Found(terms, rows, np.ones_like(column.blank), shares)

    def _on_curve(self, column: Column) -> tuple[Indices, Indices, Floats]:
        """The points on either side of each number, or its code; their rows; and their shares."""
        numbers, points = self.rule.numbers(column), len(self.points)
        place = np.where(np.isnan(numbers), -1, np.interp(numbers, self.points, np.arange(points)))
        if self.rule.levels:
            code = self.rule.codes(column) - len(self.rule.cuts) - 1
            place = np.where(code < 0, place, points + code)
        rows = np.flatnonzero(place >= 0).astype(np.int32)
        place = place[rows]
        below = place.astype(np.int32)
        terms = np.column_stack([below, below + 1]).ravel()
        shares = (
            np.column_stack([below + 1 - place, place - below])
            .ravel()
            .astype(np.float64, copy=False)
        )
        kept = np.flatnonzero(shares)
        return terms[kept], rows[kept // 2], shares[kept]

    def _flagged(self, labels: Sequence[str]) -> list[str]:
        return [*labels, self.name + IS_BLANK] if self.missing == "flag" else list(labels)

    def _ranges(self) -> list[str]:
        if self.rule.cuts and not self.points:
            return self.rule.ranges
        # There is neither a cut nor a point if no record that was learnt from has a number.
        points = [f"{self.name} {number_label(point)}" for point in self.points]
        return [*(points or [self.name]), *self.rule.code_names]


class Condition(NamedTuple):
    """That a record has one of some terms of a field, such as `age>54` or `site!=A`."""

    name: str
    field: Field
    terms: tuple[int, ...]


@dataclass(frozen=True)
class Finding:
    """Conditions that a model takes together, as a field with two terms: not all hold, or all do.

    It is unknown in a record where none is false and one is unknown.
    """

    conditions: tuple[Condition, ...]

    kind, has_many, points = "finding", False, ()

    @classmethod
    def of_json(cls, stored: Mapping[str, Any]) -> "Finding":
        each = stored["conditions"]
        return cls(tuple(Condition(x["name"], Field.of_json(x), tuple(x["terms"])) for x in each))

    def as_json(self) -> dict[str, Any]:
        each = [{"name": x.name, "terms": [*x.terms]} | x.field.as_json() for x in self.conditions]
        return {"conditions": each}

    @property
    def name(self) -> str:
        return " + ".join(each.name for each in self.conditions)

    @property
    def rules(self) -> list[Rule]:
        return [each.field.rule for each in self.conditions]

    @property
    def terms(self) -> list[str]:
        return [f"{NOT}({self.name})", self.name]

    spellings = terms

    def find(self, cells: Cells) -> Found:
        """The term of each record of a batch."""
        fails, unknown = np.zeros((2, cells.rows), np.bool_)
        for _, field, terms in self.conditions:
            term = field.find(cells).single()
            fails |= (term >= 0) & ~np.isin(term, terms)
            unknown |= term < 0
        rows = np.flatnonzero(known := fails | ~unknown).astype(np.int32)
        return Found((~fails[rows]).astype(np.int32), rows, known)


def term_name(field: str, kind: str, spelling: str) -> str:
    """A term with its field, as people read it: `sex=male`, `age>54`, `notes:wax`, or an item."""
    if kind in ("number", "items", "finding") or spelling == field + IS_BLANK:
        return spelling
    return f"{field}{':' if kind == 'text' else '='}{spelling}"


def labels(fields: Sequence[Field | Finding], term: NDArray[np.intp]) -> dict[str, pa.Array]:
    """The columns `field`, `term` and `spelling` for some terms, numbered across fields."""
    every = {
        "field": [field.name for field in fields for _ in field.terms],
        "term": [each for field in fields for each in field.terms],
        "spelling": [each for field in fields for each in field.spellings],
    }
    return {name: pa.array(values, pa.string()).take(term) for name, values in every.items()}


def presence(
    fields: Sequence[Field | Finding], found: Iterable[Found], rows: int
) -> sparse.csr_array:
    """[records, terms]: each term's share in each record, with the terms numbered across fields."""
    starts, none = term_starts(fields).tolist(), np.empty(0, np.int32)
    entries = [
        (np.ones(len(x.rows)) if x.shares is None else x.shares, x.rows, x.terms + start)
        for x, start in zip(found, starts)
    ]
    shares, *places = map(np.concatenate, zip((np.empty(0), none, none), *entries))
    return sparse.csr_array((shares, places), shape=(rows, starts[-1]))


def term_starts(fields: Sequence[Field | Finding]) -> NDArray[np.int64]:
    """Where each field's terms begin when all are numbered consecutively, and then their number."""
    return np.cumsum([0, *(len(field.terms) for field in fields)])
