"""A batch of rows, parsed once into the compact form that every later pass reads.

Most columns of a table are flags, have a few values, or are plain numbers. Those are kept many to a
matrix (`matrices`), so that a column costs almost no Python. Each other column becomes a `Column`.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import chain, compress

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fourfold.data.blocks import pack, unpack, words_for
from fourfold.data.types import Words
from fourfold.encoding import matrices
from fourfold.encoding.matrices import MATRIX_CELLS, SPELLINGS, Amounts, Blanked, Flags, Levels
from fourfold.encoding.rules import Rule
from fourfold.execution import in_threads
from fourfold.io.column import Column
from fourfold.io.table import Run
from fourfold.io.values import BLANKS

Parts = tuple[pa.Array, ...]  # of one column

_SAMPLE, _FEW_IN_SAMPLE = 32, 16  # rows, and the distinct cells among them that suggest levels

_DECODED_ROWS = 2**13  # up to here, a categorical column is read faster in a matrix than alone
THREAD_CELLS = 2**20  # of a batch, from which it is worth dividing among threads
_KERNEL_CELLS = 2**23  # of a batch, from which hashing by a kernel repays loading it
_LONG_TEXT = 64  # bytes a cell, from which joining columns costs more than it saves

_TEXTS = {pa.StringArray, pa.LargeStringArray}
_MATRIX_TYPES = {
    *(pa.BooleanArray, pa.FloatArray, pa.DoubleArray, *_TEXTS),
    *(pa.Int8Array, pa.Int16Array, pa.Int32Array, pa.Int64Array),
    *(pa.UInt8Array, pa.UInt16Array, pa.UInt32Array, pa.UInt64Array),
}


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


@dataclass(frozen=True)
class Cells:
    """The columns of one batch. Each is in `flagged`, in `stacked` or in `coded`."""

    rows: int
    flagged: dict[str, int]  # a column's position in `flags`
    flags: Flags
    stacked: dict[str, tuple[int, int]]  # which of the `matrices` holds a column, and where
    matrices: list[Levels | Amounts]
    coded: dict[str, Column]
    origin: NDArray[np.intp] | None = None  # each row's number in the input, where rows have moved
    blanked: Mapping[str, Mapping[str, int]] = field(default_factory=dict)  # by column and spelling

    def select(self, names: Sequence[str]) -> "Cells":
        """Some of the columns."""
        if len(names) == len(self.flagged) + len(self.stacked) + len(self.coded):
            return self
        flagged = [name for name in names if name in self.flagged]
        at = [self.flagged[name] for name in flagged]
        return replace(
            self,
            flagged={name: i for i, name in enumerate(flagged)},
            flags=Flags._make(each[at] for each in self.flags),
            stacked={name: self.stacked[name] for name in names if name in self.stacked},
            coded={name: self.coded[name] for name in names if name in self.coded},
        )

    def take(self, rows: NDArray[np.intp], first_row: int) -> "Cells":
        """Some rows, which may repeat, of a batch that starts at the input's row `first_row`."""
        spelling, ones, blank = self.flags
        ones, blank = (_take_bits(bits, self.rows, rows) for bits in (ones, blank))
        coded = {name: column.take(rows) for name, column in self.coded.items()}
        flags, taken = Flags(spelling, ones, blank), [each.take(rows) for each in self.matrices]
        return Cells(len(rows), self.flagged, flags, self.stacked, taken, coded, first_row + rows)

    def spelling(self, name: str) -> tuple[str, str] | None:
        """The words for 0 and 1 of a column that holds no others."""
        return SPELLINGS[self.flags.spelling[self.flagged[name]]] if name in self.flagged else None

    def column(self, name: str) -> Column:
        """Any column as a `Column`. A flag is unpacked."""
        if name in self.coded:
            return self.coded[name]
        if name in self.stacked:
            matrix, i = self.stacked[name]
            return self.matrices[matrix].column(i)
        return self.flags.column(self.flagged[name], self.rows)

    def numbers(self, rules: Sequence[Rule]) -> NDArray[np.float64]:
        """[rules, rows]: `Rule.numbers` of many columns at once. A column of lists is all NaN."""
        found = np.empty((len(rules), self.rows))
        plain = cache(lambda matrix, decimal: self.matrices[matrix].numbers(decimal))
        for row, rule in zip(found, rules):
            place = None if rule.levels else self.stacked.get(rule.column)
            if (numbers := place and plain(place[0], rule.decimal or ".")(place[1])) is None:
                column = self.column(rule.column)
                row[:] = rule.numbers(column) if column.sizes is None else np.nan
            else:
                row[:] = numbers
        return found


def cells_of(batch: pa.RecordBatch | Run, parsing: Parsing, on_all_cores: bool = False) -> Cells:
    """Parse a batch, which may be in parts: joining them first would double their memory."""
    run = batch if isinstance(batch, list) else [batch]
    arrays = dict(zip(run[0].schema.names, zip(*(each.columns for each in run))))
    rows = sum(map(len, run))
    for name, parts in arrays.items() if rows <= _DECODED_ROWS else ():
        if type(parts[0]) is pa.DictionaryArray:
            arrays[name] = tuple(part.dictionary_decode() for part in parts)
    on_all_cores &= rows * len(arrays) >= THREAD_CELLS
    alike = list(_groups(arrays, parsing, rows))
    groups = in_threads(partial(_Group, arrays, rows, parsing.na), alike, on_all_cores)
    flagged = {name: i for i, name in enumerate(chain.from_iterable(x.flagged for x in groups))}
    named = [pair for group in groups for pair in group.matrices]
    stacked = {name: (m, i) for m, (names, _) in enumerate(named) for i, name in enumerate(names)}
    rest = [name for name in arrays if name not in flagged and name not in stacked]
    columns = in_threads(lambda x: parsing.column(x, _end_to_end(arrays[x])), rest, on_all_cores)
    coded = dict(zip(rest, columns))
    blanked = {name: own for group in groups for name, own in group.blanked.items()}
    blanked |= {name: Counter(column.blanked) for name, column in coded.items() if column.blanked}
    none = np.empty((0, words_for(rows)), np.uint64)
    bitsets = [Flags(np.empty(0, np.uint8), none, none), *(x for g in groups for x in g.flags)]
    flags = Flags(*map(np.concatenate, zip(*bitsets)))
    return Cells(rows, flagged, flags, stacked, [x for _, x in named], coded, None, blanked)


class _Group:
    """Columns of one type, each in the most compact matrix that it fits, if there is one."""

    def __init__(
        self, arrays: Mapping[str, Parts], rows: int, na: tuple[str, ...], names: list[str]
    ) -> None:
        self.arrays, self.rows, self.na = arrays, rows, na
        self.flagged: list[str] = []
        self.flags: list[Flags] = []
        self.matrices: list[tuple[list[str], Levels | Amounts]] = []
        self.blanked = defaultdict[str, Counter[str]](Counter)
        flat = self._joined(names)
        if not pa.types.is_string(flat.type) and not {"0", "1", "true", "false"} & set(na):
            fits = self._add_flags(names, *matrices.number_flags(flat, rows))
            names, flat = self._rest(names, flat, fits)
        if names and not pa.types.is_boolean(flat.type):
            are_few = matrices.distinct_in_sample(flat, rows, _SAMPLE) <= _FEW_IN_SAMPLE
            if are_few.any() and self._add_levels(*self._rest(names, flat, ~are_few)):
                names, flat = self._rest(names, flat, are_few)
            if names:
                self._add_amounts(names, flat)

    def _joined(self, names: list[str]) -> pa.Array:
        flat = pa.concat_arrays([part for name in names for part in self.arrays[name]])
        return flat.cast(pa.string()) if pa.types.is_large_string(flat.type) else flat

    def _rest(self, names: list[str], flat: pa.Array, gone: NDArray) -> tuple[list[str], pa.Array]:
        """The columns that are not `gone`, by name and end to end."""
        rest = list(compress(names, ~gone))
        return rest, self._joined(rest) if 0 < len(rest) < len(names) else flat

    def _add_levels(self, names: list[str], flat: pa.Array) -> bool:
        is_large = self.rows * len(self.arrays) >= _KERNEL_CELLS
        if not (found := matrices.levels_of(flat, self.rows, self.na, is_large)):
            return False
        levels, blanked = found
        self._add_blanks(names, blanked)
        if pa.types.is_string(flat.type):
            fits, flags, levels = levels.split()
            names = list(compress(names, ~self._add_flags(names, fits, flags)))
        self._add_matrix(names, levels)
        return True

    def _add_amounts(self, names: list[str], flat: pa.Array) -> None:
        fits, amounts, blanked = matrices.amounts_of(flat, self.rows, self.na)
        self._add_blanks(names, blanked)
        if not fits.all():
            names, flat = self._rest(names, flat, ~fits)
            amounts = Amounts(
                amounts.values[fits], flat, self.na, amounts.mark[fits], amounts.marks[fits]
            )
        self._add_matrix(names, amounts)

    def _add_flags(self, names: list[str], fits: NDArray, flags: Flags) -> NDArray[np.bool_]:
        self.flagged += compress(names, fits)
        self.flags.append(flags)
        return fits

    def _add_matrix(self, names: list[str], matrix: Levels | Amounts) -> None:
        if names:
            self.matrices.append((names, matrix))

    def _add_blanks(self, names: list[str], blanked: Blanked) -> None:
        for i, spelling, cells in blanked:
            self.blanked[names[i]][spelling] += cells


def _end_to_end(parts: Parts) -> pa.Array:
    return pa.concat_arrays(parts) if parts[1:] else parts[0]


def _take_bits(bits: Words, rows: int, at: NDArray[np.intp]) -> Words:
    """The bits `at` of each bitset. A few are unpacked at a time, as a table may be very wide."""
    taken = np.empty((len(bits), words_for(len(at))), np.uint64)
    step = max(1, MATRIX_CELLS // max(rows, len(at)))
    for i in range(0, len(bits), step):
        taken[i : i + step] = pack(unpack(bits[i : i + step], rows).take(at, axis=1))
    return taken


def _groups(arrays: Mapping[str, Parts], parsing: Parsing, rows: int) -> Iterator[list[str]]:
    """The columns that could go into matrices, in groups of one type."""
    by_type = defaultdict[type, list[str]](list)
    apart = {*parsing.text, *parsing.items, *parsing.ticks, *parsing.literal}
    for name, parts in arrays.items() if rows else ():
        first = parts[0]
        is_long = type(first) in _TEXTS and first.nbytes > _LONG_TEXT * (len(first) + 1)
        if name not in apart and not is_long:
            by_type[type(first)].append(name)
    step = max(1, MATRIX_CELLS // max(rows, _SAMPLE))
    for kind in filter(_MATRIX_TYPES.__contains__, by_type):
        yield from (by_type[kind][i : i + step] for i in range(0, len(by_type[kind]), step))
