"""Fields and their terms: which records of a column have which value, range, item or word stem."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fourfold.data.types import Floats, Indices
from fourfold.encoding.cells import Cells
from fourfold.encoding.encoder import IS_BLANK, NOT
from fourfold.encoding.rules import Rule
from fourfold.io.values import number_label

Places = NDArray[Any]
"""Each record's one term of a field, or `NO_TERM` or `UNKNOWN`.

On a curve, 2.25 is three quarters of term 2 and a quarter of term 3.
"""

NO_TERM, UNKNOWN = -1, -2  # the field counts a record with no term, but not one that is unknown


class Found(NamedTuple):
    """The words or items of a batch: record `rows[i]` has term `terms[i]`, in ascending order."""

    terms: Indices
    rows: Indices
    known: NDArray[np.bool_]  # for each record, whether the field counts it

    def take(self, kept: NDArray[np.bool_]) -> "Found":
        """Of the same batch with only some of its records."""
        entries, row = kept[self.rows], np.cumsum(kept, dtype=np.int32) - 1
        return Found(self.terms[entries], row[self.rows[entries]], self.known[kept])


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
        return self.kind in ("text", "items")

    @property
    def has_learnt_cuts(self) -> bool:
        """Whether it is a number that is cut at quantiles, and not where the options say."""
        return self.kind == "number" and not self.rule.fixed

    @cached_property
    def terms(self) -> list[str]:
        return self._flagged(self._ranges() if self.kind == "number" else self.rule.levels)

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

    def find(self, cells: Cells) -> Found:
        """The terms of each record of a batch, where a record can hold several."""
        column = cells.column(self.name)
        terms, rows = self.rule.pairs(column)
        if self.missing == "unknown" and self.kind == "text":  # a blank among items is no items
            return Found(terms, rows, ~column.blank)
        if self.missing == "flag":
            blank = np.flatnonzero(column.blank).astype(np.int32)
            at = np.searchsorted(rows, blank)
            terms, rows = np.insert(terms, at, self._place_of_blank), np.insert(rows, at, blank)
        return Found(terms, rows, np.ones_like(column.blank))

    def places(self, cells: Cells) -> Places:
        """The term of each record of a batch, where a record has one at most."""
        if self.kind == "number":
            return self.places_of_numbers(cells.numbers([self.rule])[0], cells)
        column = cells.column(self.name)
        places = self.rule.codes(column).astype(np.min_scalar_type(UNKNOWN - len(self.terms)))
        places[column.blank] = self._place_of_blank
        return places

    def places_of_numbers(self, numbers: Floats, cells: Cells) -> Places:
        """`places`, given the field's numbers. Those of many fields are quicker read together."""
        points, cuts = self.points, self.rule.cuts
        places: Places
        if points:
            places = np.interp(numbers, points, np.arange(len(points)))
        else:
            places = np.searchsorted(cuts, numbers)
        places[np.isnan(numbers)] = self._place_of_blank
        if not self.rule.levels:
            return places
        code = self.rule.codes(cells.column(self.name)) - (len(cuts) + 1)
        return np.where(code < 0, places, (len(points) or len(cuts) + 1) + code)

    @property
    def _place_of_blank(self) -> int:
        if self.missing == "absent":
            return 0 if self.kind == "binary" else NO_TERM
        return len(self.terms) - 1 if self.missing == "flag" else UNKNOWN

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

    def places(self, cells: Cells) -> Places:
        """The term of each record of a batch."""
        fails, unknown = np.zeros((2, cells.rows), np.bool_)
        for _, field, terms in self.conditions:
            term = field.places(cells)
            fails |= (term >= 0) & ~np.isin(term, terms)
            unknown |= term < 0
        return np.where(fails, 0, np.where(unknown, UNKNOWN, 1))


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


def term_starts(fields: Sequence[Field | Finding]) -> NDArray[np.int64]:
    """Where each field's terms begin when all are numbered consecutively, and then their number."""
    return np.cumsum([0, *(len(field.terms) for field in fields)])
