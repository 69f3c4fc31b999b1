"""The terms of a batch of records: field by field, or as one sparse matrix."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

from fourfold.data.types import Floats
from fourfold.encoding.cells import Cells
from fourfold.records.terms import UNKNOWN, Field, Finding, Found, Places, term_starts

_NUMBERS_AT_ONCE = 2**20
_ENTRIES_AT_ONCE = 2**15  # few enough to stay in the cache


@dataclass(frozen=True)
class Batch:
    """The cells of some records, and the terms that have been found in them, by field."""

    cells: Cells
    many: dict[str, Found] = field(default_factory=dict)
    single: dict[str, Places] = field(default_factory=dict)

    @classmethod
    def of(cls, cells: Cells, fields: Sequence[Field]) -> "Batch":
        """For several passes. Numbers are left as they are, since their cuts or points may move."""
        many = {f.name: f.find(cells) for f in fields if f.has_many}
        single = {f.name: f.places(cells) for f in fields if not f.has_many and f.kind != "number"}
        coded = {name: column for name, column in cells.coded.items() if name not in many}
        return cls(replace(cells, coded=coded), many, single)

    def take(self, kept: NDArray[np.bool_]) -> "Batch":
        """Some of the records."""
        many = {name: found.take(kept) for name, found in self.many.items()}
        single = {name: places[kept] for name, places in self.single.items()}
        return Batch(self.cells.take(np.flatnonzero(kept), 0), many, single)

    def numbers(self, fields: Sequence[Field]) -> Iterator[Floats]:
        """For each field, each record's number or NaN."""
        step = max(1, _NUMBERS_AT_ONCE // max(1, self.cells.rows))
        for start in range(0, len(fields), step):
            yield from self.cells.numbers([each.rule for each in fields[start : start + step]])

    def terms(self, fields: Sequence[Field | Finding]) -> Iterator[Found | Places]:
        """For each field, the terms of the records: `Found` if it `has_many`."""
        numbers = self.numbers([f for f in fields if isinstance(f, Field) and f.kind == "number"])
        for each in fields:
            if isinstance(each, Finding):
                yield each.places(self.cells)
            elif each.kind == "number":
                yield each.places_of_numbers(next(numbers), self.cells)
            elif each.has_many:
                yield self.many.get(each.name) or each.find(self.cells)
            else:
                yield self.single[each.name] if self.single else each.places(self.cells)

    def known(self, fields: Sequence[Field]) -> NDArray[np.bool_]:
        """[records, fields]: whether the field counts the record."""
        each = (x.known if isinstance(x, Found) else x != UNKNOWN for x in self.terms(fields))
        return np.transpose(list(each))

    def presence(
        self, fields: Sequence[Field | Finding], dtype: DTypeLike = np.float64
    ) -> sparse.csr_array:
        """[records, terms]: each term's share in each record. Terms are numbered across fields."""
        starts = term_starts(fields).astype(np.int32)
        shape = self.cells.rows, int(starts[-1])
        single = [i for i, each in enumerate(fields) if not each.has_many]
        places, parts = np.empty((len(single), shape[0]), dtype), []
        rows_of_places = iter(places)
        for start, found in zip(starts, self.terms(fields)):
            if isinstance(found, Found):
                ends = np.bincount(found.rows + 1, minlength=shape[0] + 1).cumsum()
                parts.append(_csr(np.ones(ends[-1], dtype), found.terms + start, ends, shape))
            else:
                next(rows_of_places)[:] = found
        if single or not parts:
            is_curve = np.array([bool(fields[i].points) for i in single], np.bool_)
            parts.append(_presence_of_places(places, is_curve, starts[single], shape))
        return sum(parts[1:], parts[0])


def _presence_of_places(
    places: Floats, is_curve: NDArray[np.bool_], starts: NDArray[np.int32], shape: tuple[int, int]
) -> sparse.csr_array:
    """From `places` [fields, records]. A curve has two entries in a record, and others have one."""
    owner = np.repeat(np.arange(len(places)), 1 + is_curve)
    is_upper = np.diff(owner, prepend=-1) == 0
    upper, first = is_upper.astype(places.dtype), starts[owner] + is_upper
    terms = np.empty((shape[0], len(owner)), np.int32)
    shares = np.empty(terms.shape, places.dtype)
    step = max(8, _ENTRIES_AT_ONCE // max(1, len(owner)))
    for at in range(0, shape[0], step):
        place = np.ascontiguousarray(places[owner, at : at + step].T)
        below = np.floor(place)
        shares[at : at + step] = np.abs(below + (1 - upper) - place) * (place >= 0)
        terms[at : at + step] = below.astype(np.int32) + first
    terms.clip(0, max(0, shape[1] - 1), out=terms)  # which moves only those with no share
    matrix = _csr(shares.ravel(), terms.ravel(), np.arange(shape[0] + 1) * len(owner), shape)
    matrix.eliminate_zeros()
    return matrix


def _csr(
    shares: Floats, terms: NDArray[np.int32], ends: NDArray[np.int64], shape: tuple[int, int]
) -> sparse.csr_array:
    """SciPy would widen the terms to the type of the `ends` of the rows."""
    return sparse.csr_array(
        (shares, terms, ends.astype(np.int32) if ends[-1] < 2**31 else ends), shape
    )
