"""How one column becomes variables. Rules are stored, to encode new records the same way."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fourfold.data.types import Indices
from fourfold.encoding import notation
from fourfold.io.column import Column
from fourfold.io.strings import positions_in
from fourfold.io.values import (
    PAIRS,
    PLAIN_PAIRS,
    binary_word,
    number_label,
    number_labels,
    numbers_of,
)


class Comparison(NamedTuple):
    """A condition on a number, as an option spells it: `<`, `<=`, `>` or `>=`, and a value."""

    operator: str
    value: float

    @property
    def is_strict(self) -> bool:
        """Whether the value itself lies above the cut."""
        return self.operator in ("<", ">=")

    @property
    def cut(self) -> float:
        """The greatest number on the lower side."""
        return math.nextafter(self.value, -math.inf) if self.is_strict else self.value


@dataclass(unsafe_hash=True)  # never changed, but a frozen one takes four times as long to make
class Rule:
    """A column's kind, with its levels or cuts. Its *terms* are its variables, numbered from 0."""

    column: str
    kind: str  # binary, category, number, text or items
    levels: tuple[str, ...] = ()  # categories, stems, items, codes, or the words for 0 and 1
    cuts: tuple[float, ...] = ()  # ascending; a number equal to a cut is on its lower side
    decimal: str | None = None  # the decimal mark, where cells are read as numbers
    spellings: tuple[str, ...] = ()  # the commonest word for each stem
    qualified: bool = False  # items are named `column=item`, as their own names are taken
    stratum: bool = False  # there is a term for each code, so that the terms are disjoint
    fixed: bool = False  # the options gave the cuts, so they are never learnt again
    strict: tuple[float, ...] = ()  # each c whose cut, the float before it, reads `<c` and `>=c`
    version: int = 1  # of the format. In 1, numbers are plain and yes and no are in English
    span: tuple[float, ...] = ()  # a number's least and greatest value, to place `<LOD` beyond
    unit: str = ""  # that a number's cells may carry
    declared: bool = False  # as a number by --type, so any unit and either decimal mark is taken
    literal: tuple[str, ...] = ()  # spellings of a blank that are values in this column
    ticks: bool = False  # an empty cell is 0, and a tick is 1

    @classmethod
    def of_json(cls, stored: dict[str, Any]) -> "Rule":
        fields: dict[str, Any] = {k: tuple(v) if type(v) is list else v for k, v in stored.items()}
        fields |= {key: tuple(map(float, stored.get(key, ()))) for key in ("cuts", "span")}
        return cls(**fields)

    def as_json(self) -> dict[str, Any]:
        """The fields that differ from their defaults, as JSON values."""
        stored: dict[str, Any] = {"column": self.column}
        for key, value in filter(itemgetter(1), vars(self).items()):
            if key in ("cuts", "span"):
                stored[key] = list(map(number_label, value))  # JSON has no infinity
            elif key[0] != "_":
                stored[key] = list(value) if type(value) is tuple else value
        return stored

    @property
    def names(self) -> list[str]:
        """The name of each term."""
        return [self.column] if self.kind == "binary" and not self.stratum else self._names

    @cached_property
    def _names(self) -> list[str]:
        name = self.column
        if self.kind == "number":
            if self.stratum:
                return self.ranges
            sides = [name + side + cut for *sides, cut in self._spelt_cuts() for side in sides]
            return sides + self.code_names
        if self.kind == "items" and not self.qualified:
            return list(self.levels)
        joint = ":" if self.kind == "text" else "="
        return [f"{name}{joint}{level}" for level in self.levels]

    @property
    def code_names(self) -> list[str]:
        """The variables of a number's codes, such as `crp=ND`. They are its last terms."""
        return [f"{self.column}={code}" for code in self.levels] if self.kind == "number" else []

    @property
    def ranges(self) -> list[str]:
        """The ranges between a number's cuts, such as `30<age<=50`, in order; then its codes."""
        name, cuts = self.column, self._spelt_cuts()
        between = (
            f"{low}{above.replace('>', '<')}{name}{below}{high}"
            for (_, above, low), (below, _, high) in pairwise(cuts)
        )
        first, last = name + cuts[0][0] + cuts[0][2], name + cuts[-1][1] + cuts[-1][2]
        return [first, *between, last, *self.code_names]

    def numbers(self, column: Column) -> NDArray[np.float64]:
        """Each row's number, or NaN for a blank or a code. Only this turns cells into numbers."""
        if self.decimal in column.plain and not self.levels:
            return column.plain[self.decimal]
        return column.lookup(self._read(column)[0], np.nan)

    def codes(self, column: Column) -> Indices:
        """For each entry its level, its bit, or its place in `ranges`; −1 where it has none."""
        if self.kind == "number" and self.decimal in column.plain and not self.levels:
            above = np.searchsorted(self.cuts, self.numbers(column)).astype(np.int32)
            return np.where(column.blank, np.int32(-1), above)
        return column.lookup(self.codes_of_values(column).astype(np.int32, copy=False), -1)

    def is_code(self, value: str) -> bool:
        """Whether a cell is one of a number's codes."""
        return bool(self._read(Column.of(pa.array([value]), ()))[1][0] >= 0)

    def pairs(self, column: Column) -> tuple[Indices, Indices]:
        """The (term, row) of each 1, once. Blanks and values that were never seen give none."""
        terms, rows = self.entries(column)
        if column.sizes is None:
            return terms, rows
        keys = np.sort(rows.astype(np.int64) << 32 | terms)
        keys = keys[np.diff(keys, prepend=-1) != 0]
        return keys.astype(np.int32), (keys >> 32).astype(np.int32)

    def entries(self, column: Column) -> tuple[Indices, Indices]:
        """As `pairs`, but a word or item that a row repeats is repeated."""
        codes, rows = self.codes(column), column.owners
        least = int(self.kind == "binary" and not self.stratum)
        if codes.min(initial=least) < least:
            codes, rows = codes[codes >= least], rows[codes >= least]
        if self.kind != "number" or self.stratum:
            return (codes - least if least else codes), rows
        cuts = np.arange(len(self.cuts), dtype=np.int32)[:, None]
        is_code = codes > len(cuts)
        sides = (2 * cuts + (codes[~is_code] > cuts)).ravel()
        terms = np.append(sides, codes[is_code] + (len(cuts) - 1))
        return terms, np.append(np.tile(rows[~is_code], len(cuts)), rows[is_code])

    def unreadable(self, column: Column) -> NDArray[np.bool_]:
        """The rows that hold what a binary or number column cannot, such as a word."""
        if self.kind in ("text", "items"):
            return np.zeros_like(column.blank)
        if column.sizes is not None:
            return column.sizes > 0
        if self.kind == "category":
            return np.zeros_like(column.blank)
        return (self.codes(column) < 0) & ~column.blank

    def _spelt_cuts(self) -> list[tuple[str, str, str]]:
        """For each cut, the operators of its lower and upper sides, and its number."""
        strict = {Comparison("<", c).cut: ("<", ">=", number_label(c)) for c in self.strict}
        return [strict.get(cut, ("<=", ">", number_label(cut))) for cut in self.cuts]

    def codes_of_values(self, column: Column) -> NDArray[np.integer]:
        """As `codes`, for each distinct value."""
        if self.kind == "binary":
            return self._bits(column)
        if self.decimal is None:
            return positions_in(column.labels, self._known)
        if self.kind == "category":
            labels = number_labels(column.values, self.decimal)
            return positions_in(pa.array(labels, pa.string()), self._known)
        numbers, codes = self._read(column)
        others = np.where(codes < 0, -1, codes + len(self.cuts) + 1)
        return np.where(np.isnan(numbers), others, np.searchsorted(self.cuts, numbers))

    def _read(self, column: Column) -> tuple[NDArray[np.float64], Indices]:
        """For each distinct value of a number: the number or NaN, and which code it is or −1."""
        decimal, codes = self.decimal or ".", np.full(len(column.values), -1, np.int32)
        if self.version == 1 or self.kind != "number":
            return numbers_of(column.values, decimal), codes
        read = notation.of_column(column, decimal)
        numbers = notation.placed(read, self.span)
        if self.declared:
            other = notation.of_column(column, "," if decimal == "." else ".")
            numbers = np.where(np.isnan(numbers), other.numbers, numbers)
        else:
            numbers[(read.units != "") & (read.units != self.unit)] = np.nan
        if self.levels:
            codes = np.where(np.isnan(numbers), positions_in(column.labels, self._known), -1)
            for code, number in enumerate(numbers_of(self._known)):
                codes[numbers == number] = code
        return np.where(codes < 0, numbers, np.nan), codes

    def _bits(self, column: Column) -> NDArray[np.integer]:
        """A word's bit or, where the rule reads numbers, 1 for any that is above 0."""
        bits = np.full(len(column.values), -1)
        if self.decimal:
            numbers = numbers_of(column.values, self.decimal)
            bits = np.where(numbers >= 0, numbers > 0, -1)
        rest = np.flatnonzero(bits < 0)
        if len(rest):
            bits[rest] = list(map(self._bit_of_word, column.labels.take(rest).to_pylist()))
        return bits

    def _bit_of_word(self, word: str) -> int:
        """The bit that a word stands for in this column, or −1."""
        meaning = binary_word(word)
        if meaning is None or (self.version == 1 and meaning[0] not in PAIRS):
            return -1
        pairs = {meaning[0], *(own[0] for own in map(binary_word, self.levels) if own)}
        mixed = pairs - set(PLAIN_PAIRS)  # "f" among "y" and "n" may mean anything
        return meaning[1] if self.decimal or len(mixed) < 2 else -1

    @cached_property
    def _known(self) -> pa.Array:
        return pa.array(self.levels, pa.string())
