"""Summaries of each column's values, merged over the batches in bounded memory."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import add
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fourfold.encoding.cells import Cells
from fourfold.execution import Partitions
from fourfold.io.column import Column
from fourfold.io.strings import LONG_VOCABULARY, dictionary_encoded
from fourfold.io.values import binary_word, labels_of, numbers_of

T = TypeVar("T")

FEW_VALUES = 5  # numbers with no more distinct values than this are categories

MOST_LABELS = 1000  # a column with more values has them listed only if it turns out a category
_MOST_UNSUMMED = 2**20  # repeated entries that a vocabulary may hold before it is summed
_FEWEST_BUCKETS = 32  # of hashes, so that one large partition does not become one large bucket


class Vocabulary(NamedTuple):
    """Values with their counts, in parts that are summed only once that saves much room."""

    parts: tuple[tuple[pa.Array, NDArray[np.int64]], ...]

    @classmethod
    def of(cls, column: Column) -> "Vocabulary":
        """The values of a column or, of text, its words before stemming."""
        if column.words:
            column = Column(*column.words, column.blank)
        return cls(((column.values, column.counts()),))

    @property
    def is_empty(self) -> bool:
        return not any(len(values) for values, _ in self.parts)

    def merge(self, other: "Vocabulary") -> "Vocabulary":
        both = Vocabulary(self.parts + other.parts)
        sizes = [len(values) for values, _ in both.parts]
        is_wasteful = sum(sizes) > 2 * max(sizes) + _MOST_UNSUMMED
        return Vocabulary((both._summed(),)) if is_wasteful else both

    def listed(self) -> tuple[pa.Array, NDArray[np.int64]]:
        """The distinct labels in sorted order, and their counts."""
        values, counts = self._summed()
        labels = labels_of(values)
        order = pc.array_sort_indices(labels)
        return labels.take(order), counts[order.to_numpy()]

    def _summed(self) -> tuple[pa.Array, NDArray[np.int64]]:
        if len(self.parts) == 1:
            return self.parts[0]
        arrays, counts = zip(*self.parts)
        alike = len({array.type for array in arrays}) == 1
        every = pa.concat_arrays(arrays if alike else map(labels_of, arrays))
        coded = dictionary_encoded(every, LONG_VOCABULARY)
        codes, sums = coded.indices.to_numpy(), np.zeros(len(coded.dictionary), np.int64)
        for own in counts:
            np.add.at(sums, codes[: len(own)], own)
            codes = codes[len(own) :]
        return coded.dictionary, sums


class CellCounts(NamedTuple):
    """How many of a column's cells read as numbers, under each decimal mark, or as dates."""

    point: int = 0  # numbers, if the decimal mark is a point
    comma: int = 0  # numbers, if it is a comma
    point_fractions: int = 0  # those of `point` that are not whole
    comma_fractions: int = 0
    with_comma: int = 0  # numbers, by either reading, that hold a comma
    dates: int = 0
    annotated: int = 0  # numbers with a limit, a unit or the like, which `point` and `comma` omit
    padded: int = 0  # three digits or more that start with 0
    choices: int = 0  # small whole numbers, or lists of them such as 2,4,5


class Profile(NamedTuple):
    """A summary of one column. Merging profiles in any order gives the same kind."""

    filled: int  # the rows that are not blank
    counts: dict[str, int]  # of each label or, if not `complete`, of the binary words only
    cells: CellCounts
    complete: bool = True  # whether `counts` lists every label
    distinct: tuple[int, int] = (0, 2)  # the most in one batch, and their sum over the batches
    vocabulary: Vocabulary | None = None  # of a column of items or words
    spans: tuple[float, ...] = (math.inf,) * 4  # see `span`
    blanks: Mapping[str, int] = {}  # the cells that spelt a blank

    def numbers(self, decimal: str) -> int:
        """The cells that are plain numbers under a decimal mark."""
        return self.cells.point if decimal == "." else self.cells.comma

    def fractions(self, decimal: str) -> int:
        """Those of `numbers` that are not whole."""
        return self.cells.point_fractions if decimal == "." else self.cells.comma_fractions

    def span(self, decimal: str) -> tuple[float, float]:
        """The least and the greatest of `numbers`. The greatest is kept negated, to merge alike."""
        least, negated = self.spans[:2] if decimal == "." else self.spans[2:]
        return least, -negated

    @property
    def is_bits(self) -> bool:
        """Whether there are cells, and each is `0` or `1`."""
        return self.counts.get("0", 0) + self.counts.get("1", 0) == self.filled > 0

    @property
    def listing(self) -> Vocabulary:
        """The items or words, or else the labels in `counts`."""
        counts = np.array([*self.counts.values()], np.int64)
        return self.vocabulary or Vocabulary(((pa.array(self.counts, pa.string()), counts),))

    @property
    def distinct_bounds(self) -> tuple[int, int]:
        """The fewest and the most distinct labels that the column can have."""
        if self.complete:
            return len(self.counts), len(self.counts)
        return self.distinct

    def merge(self, other: "Profile") -> "Profile":
        """The profile of the rows of both."""
        counts = self.counts | other.counts
        for label in self.counts.keys() & other.counts.keys():
            counts[label] += self.counts[label]
        both = self.complete and other.complete
        complete = both and len(counts) <= MOST_LABELS
        vocabulary = self.vocabulary or other.vocabulary
        if self.vocabulary and other.vocabulary:
            vocabulary = self.vocabulary.merge(other.vocabulary)
        return Profile(
            self.filled + other.filled,
            counts if complete else {k: n for k, n in counts.items() if binary_word(k)},
            CellCounts(*map(add, self.cells, other.cells)),
            complete,
            (
                max(self.distinct[0], other.distinct[0], len(counts) * both),
                self.distinct[1] + other.distinct[1],
            ),
            vocabulary,
            tuple(map(min, self.spans, other.spans)),
            Counter(self.blanks) + Counter(other.blanks) if other.blanks else self.blanks,
        )


def vocabularies(cells: Partitions[Cells], columns: Sequence[str]) -> list[Vocabulary]:
    """Every value of each column, however many there are."""
    return cells.reduce(
        lambda batch: [Vocabulary.of(batch.column(name)) for name in columns],
        lambda left, right: list(map(Vocabulary.merge, left, right)),
    )


def count_distinct(
    batches: Partitions[T], keys_of: Callable[[T], Mapping[str, NDArray[np.uint64]]]
) -> Counter[str]:
    """Count each named series' distinct hashes, by a shuffle, so that no machine holds them all."""
    count = max(1, batches.count)
    buckets = max(count, _FEWEST_BUCKETS)
    edges = np.arange(1, buckets, dtype=np.uint64) * np.uint64(2**64 // buckets)

    def scatter(batch: T) -> Iterator[tuple[tuple[int, ...], tuple[str, NDArray]]]:
        for i, (name, keys) in enumerate(keys_of(batch).items()):
            ordered = np.sort(keys)
            for bucket, part in enumerate(np.split(ordered, np.searchsorted(ordered, edges))):
                if len(part):
                    yield (bucket % count, bucket, i), (name, part)

    def distinct(group: list[tuple[str, NDArray]]) -> Counter[str]:
        keys = np.sort(np.concatenate([keys for _, keys in group]))
        return Counter({group[0][0]: 1 + int(np.count_nonzero(keys[1:] != keys[:-1]))})

    return batches.flat_map(scatter).regroup(count).reduce(distinct, add)


def hashes(column: Column, decimal: str | None = None) -> NDArray[np.uint64]:
    """A hash of each value, the same on any machine: of its text, or of its whole number."""
    from pandas.util import hash_array

    if decimal is None:
        return hash_array(column.labels.to_numpy(zero_copy_only=False), categorize=False)
    if decimal in column.plain:  # which spares finding the distinct values
        numbers = column.plain[decimal][~column.blank]
        if np.abs(numbers).max(initial=0) < 2**53:
            return hash_array(numbers.astype(np.int64))
    try:
        return hash_array(column.values.cast(pa.int64()).to_numpy())  # floats would merge long ids
    except pa.ArrowInvalid:
        numbers = numbers_of(column.values, decimal)
        fits = np.abs(numbers) < 2**63
        whole = hash_array(np.where(fits, numbers, 0).astype(np.int64))
        return np.where(fits, whole, hashes(column))
