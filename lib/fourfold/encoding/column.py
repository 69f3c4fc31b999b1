"""One column of one batch, as its distinct values and a code for each entry.

Whatever is costly, such as trimming or parsing, is then done once for each distinct value.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fourfold.data.sets import Sets
from fourfold.encoding.words import stems, words_of
from fourfold.io.values import bits_of, labels_of, mask_of, numbers_of, tidy


@dataclass(frozen=True)
class Column:
    """A row has one entry or, in a column of items or stems, `sizes[row]` of them."""

    values: pa.Array  # distinct, trimmed and not blank: strings, int64 or float64
    codes: NDArray[np.int32]  # each entry's position in `values`, or −1 for a blank
    blank: NDArray[np.bool_]  # for each row
    sizes: NDArray[np.integer] | None = None
    words: tuple[pa.Array, NDArray[np.int64]] | None = None  # behind stems, with their counts

    @classmethod
    def of(cls, array: pa.Array, na: tuple[str, ...]) -> "Column":
        """From single values or lists of them. An empty string is blank, as is each of `na`."""
        if is_list(array.type):
            entries = cls.of(array.flatten(), na)
            sizes = pc.list_value_length(array).fill_null(0).to_numpy()
            return cls(entries.values, entries.codes, ~bits_of(array, _validity(array)), sizes)
        coded = _dictionary_encoded(array)
        values, place = _tidied(_plain(coded.dictionary), na)
        indices = coded.indices.cast(pa.int32())
        codes = (indices.fill_null(-1) if indices.null_count else indices).to_numpy()
        if place is not None:
            codes = np.append(place, np.int32(-1))[codes]
        return cls(values, codes, codes < 0)

    @cached_property
    def labels(self) -> pa.Array:
        return labels_of(self.values)

    @property
    def owners(self) -> NDArray[np.int32]:
        """The row of each entry."""
        rows = np.arange(len(self.blank), dtype=np.int32)
        return rows if self.sizes is None else np.repeat(rows, self.sizes)

    def counts(self) -> NDArray[np.int64]:
        """How many entries hold each value."""
        return np.bincount(self.codes + 1, minlength=len(self.values) + 1)[1:]

    def lookup(self, by_value: NDArray, blank: float) -> NDArray:
        """For each entry, what `by_value` has for its value."""
        return np.append(by_value, by_value.dtype.type(blank)).take(self.codes)

    def numbers(self, decimal: str = ".") -> NDArray[np.float64]:
        """Each entry as a number, or NaN."""
        return self.lookup(numbers_of(self.values, decimal), np.nan)

    def texts(self) -> pa.Array:
        """Each entry as a string, or null."""
        return self.labels.take(pa.array(self.codes, mask=self.codes < 0))

    def as_stems(self) -> "Column":
        """The same rows, with the stem of each word of their text as an entry."""
        words, by_value = words_of(self.labels)
        entries = Sets(np.append(0, by_value.starts), by_value.items).take(self.codes + 1)
        sizes = np.bincount(self.owners, entries.sizes, len(self.blank)).astype(np.int32)
        stemmed = stems(words).dictionary_encode()
        codes = stemmed.indices.to_numpy().take(entries.items)
        counts = np.bincount(entries.items, minlength=len(words))
        return Column(stemmed.dictionary, codes, self.blank, sizes, (words, counts))

    def as_items(self, na: tuple[str, ...]) -> "Column":
        """The same rows, with text such as `a, b`, `a|b` or `['a', 'b']` cut into its items."""
        if self.sizes is not None:
            return self
        bare = pc.replace_substring_regex(self.texts(), r"""^\[['"]?(.*?)['"]?\]$""", r"\1")
        return Column.of(pc.split_pattern_regex(bare, r"""['"], ?['"]|[,;|]"""), na)


def is_list(kind: pa.DataType) -> bool:
    return kind.id in _LISTS


def is_nested(kind: pa.DataType) -> bool:
    """Whether a type holds more than values or plain lists of them, such as structs or maps."""
    if is_list(kind) or isinstance(kind, pa.DictionaryType):
        return is_nested(kind.value_type) or is_list(kind.value_type)
    return kind.num_fields > 0 or isinstance(kind, pa.BaseExtensionType)


_LISTS = {
    make(pa.null()).id for make in (pa.list_, pa.large_list, pa.list_view, pa.large_list_view)
} | {pa.list_(pa.null(), 1).id}


def _validity(array: pa.Array) -> pa.Buffer | None:
    return array.buffers()[0] if array.null_count else None


def _dictionary_encoded(array: pa.Array) -> pa.DictionaryArray:
    if pa.types.is_dictionary(array.type):  # its dictionary may hold unused or repeated values
        used = array.indices.dictionary_encode()
        again = _dictionary_encoded(array.dictionary.take(used.dictionary))
        return pa.DictionaryArray.from_arrays(again.indices.take(used.indices), again.dictionary)
    if pa.types.is_null(array.type) or pa.types.is_string_view(array.type):
        array = array.cast(pa.string())
    elif pa.types.is_float16(array.type):
        array = array.cast(pa.float32())
    return array.dictionary_encode()


def _plain(values: pa.Array) -> pa.Array:
    """Values of any type as strings, int64 or float64."""
    kind = values.type
    if kind in (pa.string(), pa.int64(), pa.float64()):
        return values
    if pa.types.is_integer(kind) and kind != pa.uint64():
        return values.cast(pa.int64())
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return values.cast(pa.string()).cast(pa.float64())  # 0.1 in 32 bits stays 0.1
    try:
        return values.cast(pa.string())
    except pa.ArrowException:  # bytes that are not text, or intervals
        return pa.array(map(repr, values.to_pylist()), pa.string())


def _tidied(values: pa.Array, na: tuple[str, ...]) -> tuple[pa.Array, NDArray[np.int32] | None]:
    """Distinct values, trimmed and without blanks, and where each went (None: nothing moved)."""
    is_text = pa.types.is_string(values.type)
    neat = tidy(values) if is_text else values
    blank = mask_of(pc.is_in(neat, pa.array(("", *na)))) if is_text else np.isnan(neat.to_numpy())
    if codes := _blank_numbers(na):
        blank |= np.isin(numbers_of(neat), codes)
    if not blank.any() and neat.equals(values):
        return values, None
    again = pc.if_else(blank, pa.scalar(None, neat.type), neat).dictionary_encode()
    return again.dictionary, again.indices.fill_null(-1).to_numpy()


@cache
def _blank_numbers(na: tuple[str, ...]) -> list[float]:
    """The codes such as -999, which are blank however they are spelt."""
    numbers = numbers_of(pa.array(na, pa.string()))
    return numbers[~np.isnan(numbers)].tolist()
