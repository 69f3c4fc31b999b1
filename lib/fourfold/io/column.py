"""One column of one batch, dictionary-encoded: its distinct values and a code for each entry.

Costly work, such as parsing numbers or stemming words, is then done once for each distinct value.
"""

import math
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fourfold.data.sets import Sets
from fourfold.io.strings import counts_of, dictionary_encoded
from fourfold.io.table import is_list
from fourfold.io.values import INVISIBLE, TICKS, labels_of, mask_of, number_label, numbers_of, tidy

_BETWEEN_WORDS = r"[^\pL\pN\pM][^\pL\pN]*"  # an accent or vowel sign belongs to its letter


@dataclass(frozen=True)
class Column:
    """A row has one entry or, in a column of items or stems, `sizes[row]` of them."""

    values: pa.Array  # distinct, trimmed and not blank: strings, int64 or float64
    codes: NDArray[np.int32]  # each entry's position in `values`, or −1 for a blank
    blank: NDArray[np.bool_]  # for each row
    sizes: NDArray[np.integer] | None = None
    words: tuple[pa.Array, NDArray[np.int32]] | None = None  # `values` and `codes` before stemming
    blanked: dict[str, int] = field(default_factory=dict)  # cells that spelt a blank, such as NA
    plain: dict[str, NDArray[np.float64]] = field(default_factory=dict)  # `numbers`, where known
    readings: dict[str, Any] = field(default_factory=dict)  # see `notation.of_column`

    @classmethod
    def of(cls, array: pa.Array, na: tuple[str, ...]) -> "Column":
        """From single values or lists of them. An empty string is blank, as is each of `na`."""
        if is_list(array.type):
            entries = cls.of(array.flatten(), na)
            sizes = pc.list_value_length(array).fill_null(0).to_numpy()
            return cls(
                entries.values,
                entries.codes,
                mask_of(array.is_null()),
                sizes,
                None,
                entries.blanked,
            )
        coded = _dictionary_encoded(array)
        written = as_plain(coded.dictionary)
        values, place = tidied(written, na)
        indices = coded.indices.cast(pa.int32())
        codes = (indices.fill_null(-1) if indices.null_count else indices).to_numpy()
        if place is None:
            return cls(values, codes, codes < 0)
        blanked = _spellings(written, codes, np.flatnonzero(place < 0))
        codes = np.append(place, np.int32(-1))[codes]
        return cls(values, codes, codes < 0, blanked=blanked)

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
        return counts_of(self.codes, len(self.values))

    def lookup(self, by_value: NDArray, blank: float) -> NDArray:
        """Map each entry to its value's element of `by_value`, or to `blank`."""
        return np.append(by_value, by_value.dtype.type(blank)).take(self.codes)

    def numbers(self, decimal: str = ".") -> NDArray[np.float64]:
        """Each entry as a number, or NaN."""
        if decimal in self.plain:
            return self.plain[decimal]
        return self.lookup(numbers_of(self.values, decimal), np.nan)

    def texts(self) -> pa.Array:
        """Each entry as a string, or null."""
        return self.labels.take(pa.array(self.codes, mask=self.codes < 0))

    def take(self, rows: NDArray[np.intp]) -> "Column":
        """Some rows, which may repeat. Values that none of them holds are dropped."""
        entries: NDArray[np.integer] = rows
        if self.sizes is not None:
            every = Sets.of_sizes(self.sizes, np.arange(len(self.codes), dtype=np.int32))
            entries = every.take(rows).items
        sizes = None if self.sizes is None else self.sizes[rows]
        words = self.words and _used(self.words[0], self.words[1][entries])
        return Column(*_used(self.values, self.codes[entries]), self.blank[rows], sizes, words)

    def as_stems(self) -> "Column":
        """The same rows, with the stem of each word of their text as an entry."""
        words, by_value = _words(self.labels)
        entries = Sets(np.append(0, by_value.starts), by_value.items).take(self.codes + 1)
        sizes = np.bincount(self.owners, entries.sizes, len(self.blank)).astype(np.int32)
        stemmed = stems(words).dictionary_encode()
        codes = stemmed.indices.to_numpy().take(entries.items)
        unstemmed = words, entries.items
        return Column(stemmed.dictionary, codes, self.blank, sizes, unstemmed, self.blanked)

    def as_items(self, na: tuple[str, ...]) -> "Column":
        """The same rows, with text such as `a, b`, `a|b` or `['a', 'b']` cut into its items."""
        if self.sizes is not None:
            return self
        bare = pc.replace_substring_regex(self.texts(), r"""^\[['"]?(.*?)['"]?\]$""", r"\1")
        items = Column.of(pc.split_pattern_regex(bare, r"""['"], ?['"]|[,;|]"""), na)
        return replace(items, blanked=Counter(items.blanked) + Counter(self.blanked))

    def as_ticks(self) -> "Column":
        """The same rows, with 1 for a tick and 0 for an empty cell. See `TICKS`."""
        if self.sizes is not None:
            return self
        is_tick = pc.is_in(self.texts(), pa.array(TICKS))
        return Column.of(pc.if_else(is_tick, "1", self.texts().fill_null("0")), ())


def _used(values: pa.Array, codes: NDArray[np.int32]) -> tuple[pa.Array, NDArray[np.int32]]:
    """The values that some code points to, and the codes renumbered for them."""
    used = counts_of(codes, len(values)) > 0
    return values.filter(used), np.append(np.cumsum(used) - 1, -1).astype(np.int32)[codes]


def _dictionary_encoded(array: pa.Array) -> pa.DictionaryArray:
    """Dictionary-encode an array of any plain type, with each used value listed once."""
    if pa.types.is_dictionary(array.type):  # its dictionary may hold unused or repeated values
        used = array.indices.dictionary_encode()
        again = _dictionary_encoded(array.dictionary.take(used.dictionary))
        return pa.DictionaryArray.from_arrays(again.indices.take(used.indices), again.dictionary)
    fits = pa.types.is_large_string(array.type) and array.get_total_buffer_size() < 2**31
    if fits or pa.types.is_null(array.type) or pa.types.is_string_view(array.type):
        array = array.cast(pa.string())
    elif pa.types.is_float16(array.type):
        array = array.cast(pa.float32())
    return dictionary_encoded(array)


def as_plain(values: pa.Array) -> pa.Array:
    """Values of any type as strings, int64 or float64."""
    kind = values.type
    if kind in (pa.string(), pa.int64(), pa.float64()):
        return values
    if pa.types.is_integer(kind) and kind != pa.uint64():
        return values.cast(pa.int64())
    if pa.types.is_decimal(kind):  # databases give keys so, with more digits than a float has
        texts = pc.replace_substring_regex(values.cast(pa.string()), r"\.0*$", "")
        if pc.any(pc.match_substring_regex(texts, r"^-?\d{16,}$")).as_py():
            return texts
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return values.cast(pa.string()).cast(pa.float64())  # 0.1 in 32 bits stays 0.1
    try:
        return values.cast(pa.string())
    except pa.ArrowException:  # bytes that are not text, or intervals
        return pa.array(map(repr, values.to_pylist()), pa.string())


def tidied(values: pa.Array, na: tuple[str, ...]) -> tuple[pa.Array, NDArray[np.int32] | None]:
    """Trim the values and drop the blank ones. Also each one's new code, or None if unchanged."""
    is_text = pa.types.is_string(values.type)
    neat = tidy(values) if is_text else values
    if is_text:
        blank = mask_of(pc.is_in(neat, _blank_words(na)))
    else:
        blank = np.isnan(neat.to_numpy(zero_copy_only=False))
    if codes := blank_numbers(na):
        blank |= np.isin(numbers_of(neat.fill_null("" if is_text else 0)), codes)
    if not blank.any() and (neat is values or neat.equals(values)):
        return values, None
    again = pc.if_else(blank, pa.scalar(None, neat.type), neat).dictionary_encode()
    return again.dictionary, again.indices.fill_null(-1).to_numpy()


def spelling_of(blank: str | float | None) -> str:
    """How a blank value was written; "" for an empty cell, a null or NaN."""
    if isinstance(blank, str):
        return blank.strip(INVISIBLE)
    return "" if blank is None or math.isnan(blank) else number_label(blank)


def _spellings(values: pa.Array, codes: NDArray[np.int32], at: NDArray[np.intp]) -> dict[str, int]:
    """How many entries hold each of the blank values `at` that has a spelling."""
    found: Counter[str] = Counter()
    counts = counts_of(codes, len(values))[at].tolist()
    for value, count in zip(values.take(at).to_pylist(), counts):
        found[spelling_of(value)] += count
    del found[""]
    return found


@cache
def _blank_words(na: tuple[str, ...]) -> pa.Array:
    return pa.array((None, "", *na), pa.string())


@cache
def blank_numbers(na: tuple[str, ...]) -> list[float]:
    """The numbers among `na`, such as -999, which are blank however they are spelt."""
    numbers = numbers_of(pa.array(na, pa.string()))
    return numbers[~np.isnan(numbers)].tolist()


def stems(words: pa.Array) -> pa.Array:
    """The Porter stem of each lower-case word. "s", which the algorithm erases, is its own."""
    import Stemmer

    listed = words.to_pylist()
    stemmed = Stemmer.Stemmer("porter", 0).stemWords(listed)  # one each: they are not thread-safe
    return pa.array([stem or word for stem, word in zip(stemmed, listed)], pa.string())


def _words(texts: pa.Array) -> tuple[pa.Array, Sets]:
    """The distinct words (runs of letters or digits, in lower case), and each text's codes."""
    # Cutting at spaces is cheap, and leaves few distinct chunks for the regular expression.
    spaced = pc.ascii_split_whitespace(texts)
    chunks = spaced.flatten().dictionary_encode()
    lowered = pc.utf8_lower(chunks.dictionary)
    parts = pc.split_pattern_regex(pc.binary_join_element_wise("", lowered, " "), _BETWEEN_WORDS)
    is_word = pc.not_equal(parts.flatten(), "")
    words = parts.flatten().filter(is_word).dictionary_encode()
    starts = parts.offsets.to_numpy().astype(np.int64)
    by_chunk = Sets(starts, np.arange(len(is_word), dtype=np.int32)).where(mask_of(is_word))
    in_order = Sets(by_chunk.starts, words.indices.to_numpy()).take(chunks.indices.to_numpy())
    return words.dictionary, Sets(in_order.starts[spaced.offsets.to_numpy()], in_order.items)
