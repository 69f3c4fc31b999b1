"""A batch of rows, parsed once into the compact form that every later pass reads.

Most columns of a wide table hold only 0, 1 and blanks. These *flags* are packed into bitsets many
at a time, so that a column costs almost no Python. Each other column becomes a `Column`.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fourfold.data.blocks import Words, pack, unpack, words_for
from fourfold.encoding.rules import Rule
from fourfold.io.column import Column
from fourfold.io.values import BLANKS, PAIRS, bits_of, mask_of

SPELLINGS = tuple(
    dict.fromkeys(
        [(case(no), case(yes)) for no, yes in PAIRS for case in (str, str.title, str.upper)]
        + [("0.0", "1.0")]
    )
)
"""The exact spellings of (0, 1) that are packed at once. Others take the general path."""

_MATRIX_CELLS = 2**19  # few enough to stay in the cache
_BLANK, _OTHER = 254, 255


@dataclass(frozen=True)
class Parsing:
    """The options that parsing needs: what is blank, and which columns are split."""

    na: tuple[str, ...] = BLANKS
    text: frozenset[str] = frozenset()  # the columns to cut into words
    items: frozenset[str] = frozenset()  # the columns to cut into items
    ticks: frozenset[str] = frozenset()  # the columns that hold a tick or nothing
    literal: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # exceptions to `na`

    @classmethod
    def of(cls, kinds: Iterable[tuple[str, str]], na: Sequence[str] = ()) -> "Parsing":
        """From (column, kind) pairs, and the option `na`."""
        listed = [(name, kind) for name, kind in kinds if kind in ("text", "items")]
        text = frozenset(name for name, kind in listed if kind == "text")
        items = frozenset(name for name, kind in listed if kind == "items")
        return cls(tuple(each.strip() for each in na) or BLANKS, text, items)

    @classmethod
    def of_rules(cls, rules: Iterable[Rule], na: Sequence[str]) -> "Parsing":
        """To parse new rows as those were parsed that the rules were learnt from."""
        listed = list(rules)
        return replace(
            cls.of(((rule.column, rule.kind) for rule in listed), na),
            ticks=frozenset(rule.column for rule in listed if rule.ticks),
            literal={rule.column: rule.literal for rule in listed if rule.literal},
        )

    def noted_in(self, rule: Rule) -> Rule:
        """The rule with what `of_rules` needs to know of its column."""
        name = rule.column
        return replace(rule, ticks=name in self.ticks, literal=self.literal.get(name, ()))

    def column(self, name: str, array: pa.Array) -> Column:
        """Parse one column of a batch."""
        literal = self.literal.get(name)
        na = tuple(each for each in self.na if each not in literal) if literal else self.na
        column = Column.of(array, na)
        if name in self.text:
            return column.as_stems()
        if name in self.ticks:
            return column.as_ticks()
        return column.as_items(na) if name in self.items else column


class Flags(NamedTuple):
    """Columns that hold only blanks and one pair of `SPELLINGS`, as bitsets."""

    spelling: NDArray[np.uint8]
    ones: Words
    blank: Words


@dataclass(frozen=True)
class Cells:
    """The columns of one batch. Each is in `flagged` or in `coded`."""

    rows: int
    flagged: dict[str, int]  # a column's position in `flags`
    flags: Flags
    coded: dict[str, Column]
    origin: NDArray[np.intp] | None = None  # each row's number in the input, where rows have moved
    blanked: Mapping[str, Mapping[str, int]] = field(default_factory=dict)  # by column and spelling

    def select(self, names: Sequence[str]) -> "Cells":
        """Some of the columns."""
        if len(names) == len(self.flagged) + len(self.coded):
            return self
        flagged = [name for name in names if name in self.flagged]
        at = [self.flagged[name] for name in flagged]
        return replace(
            self,
            flagged={name: i for i, name in enumerate(flagged)},
            flags=Flags._make(each[at] for each in self.flags),
            coded={name: self.coded[name] for name in names if name in self.coded},
        )

    def take(self, rows: NDArray[np.intp], first_row: int) -> "Cells":
        """Some rows, which may repeat, of a batch that starts at the input's row `first_row`."""
        spelling, ones, blank = self.flags
        ones, blank = (_take_bits(bits, self.rows, rows) for bits in (ones, blank))
        coded = {name: column.take(rows) for name, column in self.coded.items()}
        return Cells(len(rows), self.flagged, Flags(spelling, ones, blank), coded, first_row + rows)

    def spelling(self, name: str) -> tuple[str, str] | None:
        """The words for 0 and 1 of a column that holds no others."""
        return SPELLINGS[self.flags.spelling[self.flagged[name]]] if name in self.flagged else None

    def column(self, name: str) -> Column:
        """Any column as a `Column`. A flag is unpacked."""
        if name in self.coded:
            return self.coded[name]
        spelling, ones, blank = (each[self.flagged[name]] for each in self.flags)
        is_blank = unpack(blank, self.rows)
        bits = pa.array(unpack(ones, self.rows).view(np.int8), mask=is_blank).dictionary_encode()
        values = pa.array(SPELLINGS[spelling]).take(bits.dictionary)
        return Column(values, bits.indices.fill_null(-1).to_numpy(), is_blank)


def cells_of(batch: pa.RecordBatch, parsing: Parsing) -> Cells:
    """Parse a batch."""
    names, arrays, rows = batch.schema.names, batch.columns, batch.num_rows
    flagged: list[str] = []
    blanked: dict[str, dict[str, int]] = {}
    none = np.empty((0, words_for(rows)), np.uint64)
    parts = [Flags(np.empty(0, np.uint8), none, none)]
    for group in _groups(names, arrays, parsing, rows):
        alike = [arrays[i] for i in group]
        is_text = alike[0].type in (pa.string(), pa.large_string())
        fits, flags, spelt = (
            _string_flags(alike, parsing.na) if is_text else (*_number_flags(alike), [])
        )
        for i, spelling, count in spelt:
            blanked.setdefault(names[group[i]], {})[spelling] = count
        flagged += [names[i] for i, fit in zip(group, fits.tolist()) if fit]
        parts.append(flags)
    place = {name: i for i, name in enumerate(flagged)}
    coded = {
        name: parsing.column(name, array) for name, array in zip(names, arrays) if name not in place
    }
    blanked |= {name: column.blanked for name, column in coded.items() if column.blanked}
    return Cells(rows, place, Flags(*map(np.concatenate, zip(*parts))), coded, None, blanked)


def _take_bits(bits: Words, rows: int, at: NDArray[np.intp]) -> Words:
    """The bits `at` of each bitset. A few are unpacked at a time, as a table may be very wide."""
    taken = np.empty((len(bits), words_for(len(at))), np.uint64)
    step = max(1, _MATRIX_CELLS // max(rows, len(at)))
    for i in range(0, len(bits), step):
        taken[i : i + step] = pack(unpack(bits[i : i + step], rows).take(at, axis=1))
    return taken


_FLAG_TYPES = {
    pa.type_for_alias(alias).id
    for alias in ["bool", "float", "double", "string", "large_string"]
    + [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
}


def _groups(
    names: list[str], arrays: list[pa.Array], parsing: Parsing, rows: int
) -> Iterator[list[int]]:
    """The positions of the columns that could be flags, in groups of one type."""
    if not rows or {"0", "1", "true", "false"} & set(parsing.na):
        return
    by_type, apart = (
        defaultdict(list),
        {*parsing.text, *parsing.items, *parsing.ticks, *parsing.literal},
    )
    for i, (name, array) in enumerate(zip(names, arrays)):
        if name not in apart:
            by_type[array.type.id].append(i)
    step = max(1, _MATRIX_CELLS // rows)
    for kind in by_type.keys() & _FLAG_TYPES:
        yield from (by_type[kind][i : i + step] for i in range(0, len(by_type[kind]), step))


def _number_flags(arrays: list[pa.Array]) -> tuple[NDArray[np.bool_], Flags]:
    """Which of some boolean or numeric columns of one type are flags, and their bitsets."""
    flat, shape = pa.concat_arrays(arrays), (len(arrays), len(arrays[0]))
    other = blank = np.zeros((shape[0], words_for(shape[1])), np.uint64)
    if flat.null_count:
        blank = pack(~bits_of(flat, flat.buffers()[0]).reshape(shape))
    if pa.types.is_boolean(flat.type):
        ones, pair = pack(mask_of(flat).reshape(shape)), ("false", "true")
    else:
        dtype = flat.type.to_pandas_dtype()
        numbers = np.frombuffer(flat.buffers()[1], dtype, len(flat)).reshape(shape)
        ones, pair = pack(numbers == 1), ("0", "1")
        other = pack(numbers != 0) & ~ones
        if pa.types.is_floating(flat.type):
            blank = blank | pack(np.isnan(numbers))
    fits = ~np.any(other & ~blank, axis=1)
    spelling = np.full(fits.sum(), SPELLINGS.index(pair), np.uint8)
    return fits, Flags(spelling, (ones & ~blank)[fits], blank[fits])


def _string_flags(
    arrays: list[pa.Array], na: tuple[str, ...]
) -> tuple[NDArray[np.bool_], Flags, list]:
    """Which of some string columns hold only blanks and one pair of words, and their bitsets."""
    known, codes = _word_codes(na)
    found = pc.index_in(pa.chunked_array(arrays), known.cast(arrays[0].type)).combine_chunks()
    at = found.fill_null(len(known)).to_numpy().reshape(len(arrays), -1)
    codes = codes.take(at)
    blank, pair = codes == _BLANK, codes.min(axis=1) >> 1
    fits = np.all((codes >> 1 == pair[:, None]) | blank, axis=1) & (codes.max(axis=1) < _OTHER)
    spelling = np.where(pair < len(SPELLINGS), pair, 0).astype(np.uint8)
    keys = np.nonzero(blank)[0] * len(known) + at[blank]
    words = known.to_pylist()
    counted = zip(*(each.tolist() for each in np.unique(keys, return_counts=True)))
    spelt = [
        (key // len(words), word, n) for key, n in counted if (word := words[key % len(words)])
    ]
    ones = pack((codes & 1).view(np.bool_))
    return fits, Flags(spelling[fits], ones[fits], pack(blank)[fits]), spelt


@cache
def _word_codes(na: tuple[str, ...]) -> tuple[pa.Array, NDArray[np.uint8]]:
    """Known words, and their codes: 2 × pair of `SPELLINGS` + bit, or `_BLANK`. Last, `_OTHER`."""
    codes: dict[str | None, int] = {
        word: 2 * i + bit for i, pair in enumerate(SPELLINGS) for bit, word in enumerate(pair)
    }
    codes |= dict.fromkeys([None, "", *na], _BLANK)
    return pa.array(list(codes), pa.string()), np.array([*codes.values(), _OTHER], np.uint8)
