"""Many columns of a batch in one matrix, so that a wide table costs few calls.

Each function here takes the columns of one Arrow type end to end, and keeps those that fit its
form: `Flags` for 0 and 1, `Levels` for a few values, and `Amounts` for plain numbers. A form
changes only the speed: `column` gives back what `Column.of` would have.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fourfold.data.blocks import pack, unpack
from fourfold.data.types import Mask, Words
from fourfold.io.column import Column, as_plain, blank_numbers, spelling_of, tidied
from fourfold.io.strings import Bytes, dictionary_encoded, positions_in
from fourfold.io.values import PAIRS, bits_of, mask_of, number_label, numbers_of

Places = NDArray[np.intp]
Blanked = list[tuple[int, str, int]]
"""A column's position, a spelling of a blank, and its number of cells there."""

MATRIX_CELLS = 2**19  # few enough to stay in the cache

SPELLINGS = tuple(
    dict.fromkeys(
        [(case(no), case(yes)) for no, yes in PAIRS for case in (str, str.title, str.upper)]
        + [("0.0", "1.0")]
    )
)
"""The exact spellings of (0, 1) that are kept as bitsets."""

_WORDS = pa.array([word for pair in SPELLINGS for word in pair])


class Flags(NamedTuple):
    """Columns that hold only blanks and one pair of `SPELLINGS`, as bitsets."""

    spelling: NDArray[np.uint8]
    ones: Words
    blank: Words

    def column(self, i: int, rows: int) -> Column:
        is_blank = unpack(self.blank[i], rows)
        bits = pa.array(unpack(self.ones[i], rows).view(np.int8), mask=is_blank).dictionary_encode()
        values = pa.array(SPELLINGS[self.spelling[i]]).take(bits.dictionary)
        return Column(values, bits.indices.fill_null(-1).to_numpy(), is_blank)


class Levels(NamedTuple):
    """Columns that share one dictionary."""

    values: pa.Array  # as in a `Column`
    codes: NDArray[np.unsignedinteger]  # [columns, rows]: 0 for a blank, or a value's position + 1
    counts: NDArray[np.int64]  # [columns, values]

    def column(self, i: int) -> Column:
        used = self.counts[i] > 0
        codes = np.append(-1, np.cumsum(used) - 1).astype(np.int32).take(self.codes[i])
        return Column(self.values.filter(used), codes, self.codes[i] == 0)

    def take(self, rows: Places) -> "Levels":
        codes = self.codes.take(rows, axis=1)
        return Levels(self.values, codes, _counts(codes, len(self.values) + 1)[:, 1:])

    def numbers(self, decimal: str) -> Callable[[int], NDArray[np.float64] | None]:
        """What gives a column's numbers, if it holds only plain ones and blanks."""
        numbers = np.append(np.nan, numbers_of(self.values, decimal))
        fits = self.counts @ np.isnan(numbers[1:]) == 0
        return lambda i: numbers.take(self.codes[i]) if fits[i] else None

    def split(self) -> tuple[Mask, Flags, "Levels"]:
        """Which of these columns of text are flags, their bitsets, and the other columns."""
        word, used = positions_in(self.values, _WORDS), self.counts > 0
        pair = np.where(used, word >> 1, 0).max(axis=1, initial=0)
        fits = ~np.any(used & (word >> 1 != pair[:, None]), axis=1)
        codes = self.codes[fits]
        blank = pack(codes == 0)
        ones = np.zeros_like(blank)
        for value in np.flatnonzero((word & 1 == 1) & used[fits].any(axis=0)).tolist():
            ones |= pack(codes == value + 1)
        rest = Levels(self.values, self.codes[~fits], self.counts[~fits])
        return fits, Flags(pair[fits].astype(np.uint8), ones, blank), rest


class Amounts(NamedTuple):
    """Columns of plain numbers, which need no dictionary."""

    values: NDArray[np.float64]  # [columns, rows]; NaN for a blank
    written: pa.Array  # the cells, end to end, for a column that turns out to be no number
    na: tuple[str, ...]
    mark: NDArray[np.str_]  # the decimal mark of each column; "" if no cell has one
    marks: NDArray[np.int64]  # the cells of each column that have it

    def column(self, i: int) -> Column:
        return _LazyColumn(self, i)

    def take(self, rows: Places) -> "Amounts":
        columns, length = self.values.shape
        written = self.written.take((np.arange(columns)[:, None] * length + rows).ravel())
        return amounts_of(written, len(rows), self.na)[1]

    def numbers(self, decimal: str) -> Callable[[int], NDArray[np.float64] | None]:
        """What gives a column's numbers, if they were read with this decimal mark."""
        fits = (self.mark == decimal) | (self.mark == "")
        return lambda i: self.values[i] if fits[i] else None


class _LazyColumn(Column):
    """A column of `Amounts`, which is dictionary-encoded only if its values are asked for."""

    def __init__(self, amounts: Amounts, i: int) -> None:
        numbers, rows = amounts.values[i], amounts.values.shape[1]
        self.__dict__.update(  # as the class is frozen
            blank=np.isnan(numbers),
            blanked={},
            readings={},
            plain={str(mark): numbers for mark in amounts.mark[i] or ".,"},
            _source=(amounts.written.slice(i * rows, rows), amounts.na),
        )

    @cached_property
    def _encoded(self) -> Column:
        return Column.of(*self.__dict__["_source"])

    values = property(lambda self: self._encoded.values)
    codes = property(lambda self: self._encoded.codes)


def number_flags(flat: pa.Array, rows: int) -> tuple[Mask, Flags]:
    """Which boolean or numeric columns are flags, and their bitsets."""
    shape = (len(flat) // rows, rows)
    blank = pack(~bits_of(flat, flat.buffers()[0]).reshape(shape))
    if pa.types.is_boolean(flat.type):
        ones, pair, other = pack(mask_of(flat).reshape(shape)), ("false", "true"), blank
    else:
        numbers = _numbers_in(flat).reshape(shape)
        ones, pair = pack(numbers == 1), ("0", "1")
        other = pack(numbers != 0) & ~ones
        if pa.types.is_floating(flat.type):
            blank = blank | pack(np.isnan(numbers))
    fits = ~np.any(other & ~blank, axis=1)
    spelling = np.full(fits.sum(), SPELLINGS.index(pair), np.uint8)
    return fits, Flags(spelling, (ones & ~blank)[fits], blank[fits])


def distinct_in_sample(flat: pa.Array, rows: int, size: int) -> NDArray[np.int64]:
    """For each column, its number of distinct cells in `size` evenly spaced rows."""
    at = np.arange(0, len(flat), rows)[:, None] + np.arange(0, rows, -(-rows // size))
    codes = flat.take(at.ravel()).dictionary_encode("encode").indices.to_numpy()
    return 1 + np.count_nonzero(np.diff(np.sort(codes.reshape(at.shape))), axis=1)


def levels_of(
    flat: pa.Array, rows: int, na: tuple[str, ...], by_kernel: bool
) -> tuple[Levels, Blanked] | None:
    """All the columns, unless they have too many values between them."""
    dictionary, indices = _dictionary_encoded(flat, by_kernel)
    size, columns = len(dictionary), len(flat) // rows
    if size >= 2**16 or size * columns > MATRIX_CELLS or size > 100 * columns + 1000:
        return None
    raw = indices.astype(np.min_scalar_type(size), copy=False).reshape(columns, rows)
    written = as_plain(dictionary)
    values, moved = tidied(written, na)
    place = 1 + (np.arange(size) if moved is None else moved)
    counts, merged = _counts(raw, size), np.zeros((len(values) + 1, columns), np.int64)
    np.add.at(merged, place, counts.T)
    blanks = np.flatnonzero(place == 0)
    spelt = zip(map(spelling_of, written.take(blanks).to_pylist()), counts.T[blanks].tolist())
    blanked = [(i, word, n) for word, own in spelt if word for i, n in enumerate(own) if n]
    if size < 256:  # bytes are translated several times faster than NumPy takes them
        table = place.astype(np.uint8).tobytes().ljust(256)
        codes = np.frombuffer(raw.tobytes().translate(table), np.uint8).reshape(raw.shape)
    else:
        codes = place.astype(raw.dtype).take(raw)
    return Levels(values, codes, np.ascontiguousarray(merged[1:].T)), blanked


def amounts_of(flat: pa.Array, rows: int, na: tuple[str, ...]) -> tuple[Mask, Amounts, Blanked]:
    """Which columns hold only plain numbers and blanks, and the matrix of all the columns."""
    columns, blanked = len(flat) // rows, Blanked()
    if pa.types.is_string(flat.type):
        flat = _nulls_as_empty(flat)
        fits, (points, commas), numbers, blanked = _parsed(flat, rows, na)
    else:
        fits, (points, commas) = np.ones(columns, np.bool_), np.zeros((2, columns), np.int64)
        numbers = as_plain(flat).to_numpy(zero_copy_only=False).astype(np.float64, copy=False)
    numbers = numbers.reshape(columns, rows)
    for code in blank_numbers(na):
        counts = np.count_nonzero(numbers == code, axis=1).tolist()
        blanked += [(i, number_label(code), n) for i, n in enumerate(counts) if n]
        numbers = np.where(numbers == code, np.nan, numbers)
    mark = np.select([commas > 0, points > 0], [",", "."], "")
    amounts = Amounts(numbers, flat, na, mark, points + commas)
    return fits, amounts, [each for each in blanked if fits[each[0]]]


def _nulls_as_empty(strings: pa.Array) -> pa.Array:
    """As `fill_null("")`, which has to copy only where a null hides characters."""
    if not strings.null_count:
        return strings
    (valid, *buffers), offsets = strings.buffers(), Bytes.of(strings).offsets
    if (~bits_of(strings, valid) & (offsets[1:] > offsets[:-1])).any():
        return strings.fill_null("")
    return pa.Array.from_buffers(pa.string(), len(strings), [None, *buffers], 0, strings.offset)


def is_digit(octets: NDArray[np.uint8]) -> Mask:
    return octets - np.uint8(ord("0")) < 10


def _dictionary_encoded(flat: pa.Array, by_kernel: bool) -> tuple[pa.Array, NDArray[np.integer]]:
    """A dictionary that has every cell, null included, and each cell's position in it."""
    if pa.types.is_string(flat.type):
        flat = _nulls_as_empty(flat)
    if found := _without_hashing(flat):
        return found
    may_hash = by_kernel and not flat.null_count
    coded = dictionary_encoded(flat) if may_hash else flat.dictionary_encode("encode")
    return coded.dictionary, coded.indices.to_numpy()


def _without_hashing(flat: pa.Array) -> tuple[pa.Array, NDArray[np.uint8]] | None:
    """Digits and small integers are numbered by their value, which is 3 times as fast."""
    if pa.types.is_string(flat.type):
        offsets, data = Bytes.of(flat)
        data, is_filled = data[offsets[0] : offsets[-1]], offsets[1:] > offsets[:-1]
        if len(data) != np.count_nonzero(is_filled) or not is_digit(data).all():
            return None
        numbers = data - np.uint8(ord("0"))
    elif pa.types.is_integer(flat.type):
        is_filled, numbers = bits_of(flat, flat.buffers()[0]), _numbers_in(flat)
        numbers = numbers[is_filled] if flat.null_count else numbers
    else:
        return None
    if not len(numbers) or numbers.min() < 0 or (high := int(numbers.max())) > 9:
        return None
    if len(numbers) == len(flat):
        codes = numbers.astype(np.uint8, copy=False)
    else:
        codes = np.full(len(flat), high + 1, np.uint8)
        codes[is_filled] = numbers
    return pa.array([*range(high + 1), None]).cast(flat.type), codes


def _numbers_in(flat: pa.Array) -> NDArray:
    """The values of integers or floats, with anything in place of a null."""
    dtype = np.dtype(flat.type.to_pandas_dtype())
    return np.frombuffer(flat.buffers()[1], dtype, len(flat), flat.offset * dtype.itemsize)


def _parsed(
    flat: pa.Array, rows: int, na: tuple[str, ...]
) -> tuple[Mask, tuple[NDArray, NDArray], NDArray[np.float64], Blanked]:
    """Which columns of strings are plain numbers, their points and commas, and the numbers."""
    text = Bytes.of(flat)
    is_filled = text.offsets[1:] > text.offsets[:-1]
    first = text.at(0) - np.uint8(ord("+"))  # the signs, the marks and the digits are neighbours
    is_simple = is_filled & (first <= ord("9") - ord("+")) & is_digit(text.at(-1))
    fits, blanked = _blanks_among(flat, np.flatnonzero(is_filled & ~is_simple), rows, na)
    points, commas = text.occurrences(".", rows), text.occurrences(",", rows)
    for i, word, cells in blanked:
        points[i] -= cells * word.count(".")
    fits &= (points == 0) | (commas == 0)
    data = (
        np.where(text.data == ord(","), np.uint8(ord(".")), text.data)
        if commas.any()
        else text.data
    )
    valid = np.packbits(is_simple.reshape(-1, rows) & fits[:, None], bitorder="little")
    buffers = [pa.py_buffer(each) for each in (valid, text.offsets, data)]
    simple = pa.Array.from_buffers(pa.string(), len(flat), buffers)
    numbers = _cast(simple, rows)
    if numbers is None:
        parts = [_cast(simple.slice(start, rows), rows) for start in range(0, len(flat), rows)]
        fits &= [part is not None for part in parts]
        numbers = np.concatenate([np.full(rows, np.nan) if x is None else x for x in parts])
    return fits, (points, commas), numbers, blanked


def _cast(strings: pa.Array, rows: int) -> NDArray[np.float64] | None:
    """The numbers, if all are. A cast goes on after a failure, slowly, so a few are tried first."""
    with suppress(pa.ArrowInvalid):
        strings.take(np.arange(0, len(strings), -(-rows // 4))).cast(pa.float64())
        return strings.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return None


def _blanks_among(
    flat: pa.Array, at: Places, rows: int, na: tuple[str, ...]
) -> tuple[Mask, Blanked]:
    """The columns in which the cells `at` are all exact spellings of a blank, and their counts."""
    word = positions_in(flat.take(at), pa.array(na, pa.string()))
    fits = np.bincount(at[word < 0] // rows, minlength=len(flat) // rows) == 0
    keys, counts = np.unique((at // rows * len(na) + word)[word >= 0], return_counts=True)
    return fits, [
        (k // len(na), na[k % len(na)], n) for k, n in zip(keys.tolist(), counts.tolist())
    ]


def _counts(codes: NDArray[np.integer], size: int) -> NDArray[np.int64]:
    """[columns, size]: how often each code occurs in each column."""
    if size <= 12:  # comparing is then faster than scattering
        return np.stack(
            [np.bitwise_count(pack(codes == x)).sum(1, np.int64) for x in range(size)], 1
        )
    keys = codes + np.arange(len(codes))[:, None] * size
    return np.bincount(keys.ravel(), minlength=len(codes) * size).reshape(-1, size)
