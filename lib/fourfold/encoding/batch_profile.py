"""Profile the columns of each batch, a whole matrix at a time, and merge the profiles."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fourfold.data.blocks import count_bits, pack
from fourfold.data.types import Mask
from fourfold.encoding import notation
from fourfold.encoding.cells import THREAD_CELLS, Cells
from fourfold.encoding.column_profile import (
    FEW_VALUES,
    MOST_LABELS,
    CellCounts,
    Profile,
    Vocabulary,
)
from fourfold.encoding.matrices import SPELLINGS, Amounts, Levels, is_digit
from fourfold.execution import Partitions, driver_cores, in_threads
from fourfold.io.column import Column
from fourfold.io.strings import Bytes, shapes_of
from fourfold.io.values import binary_word, dates_among, labels_of, matches, numbers_of

Test = Callable[[pa.Array], Mask]

_LONGEST_BINARY_WORD = 12


def profile_columns(cells: Partitions[Cells]) -> tuple[int, dict[str, Profile]]:
    """The number of rows, and each column's profile."""

    def merge(left: tuple[int, dict], right: tuple[int, dict]) -> tuple[int, dict]:
        return left[0] + right[0], {name: p.merge(right[1][name]) for name, p in left[1].items()}

    are_few = cells.is_on_driver and cells.count <= 2 * driver_cores()
    return cells.reduce_or_none(partial(_profiles, are_few), merge) or (0, {})


def _profiles(on_all_cores: bool, batch: Cells) -> tuple[int, dict[str, Profile]]:
    """A batch's number of rows, and its profiles."""
    profiles = {name: _of_column(column) for name, column in batch.coded.items()}
    profiles.update(zip(batch.flagged, _of_flags(batch)))
    by_matrix = defaultdict[int, dict[str, int]](dict)
    for name, (matrix, i) in batch.stacked.items():
        by_matrix[matrix][name] = i

    def of_matrix(matrix: int) -> dict[str, Profile]:
        own, places = batch.matrices[matrix], by_matrix[matrix]
        found = _of_counts(own.values, own.counts) if isinstance(own, Levels) else _of_amounts(own)
        return {name: found[i] or _of_column(own.column(i)) for name, i in places.items()}

    is_large = batch.rows * len(batch.stacked) >= THREAD_CELLS
    for some in in_threads(of_matrix, list(by_matrix), on_all_cores and is_large):
        profiles |= some
    for name in batch.blanked.keys() & profiles.keys():
        profiles[name] = profiles[name]._replace(blanks=batch.blanked[name])
    return batch.rows, profiles


def _of_flags(batch: Cells) -> Iterator[Profile]:
    """The profiles of flags, from their bit counts."""
    spellings, ones, blank = batch.flags
    known = batch.rows - count_bits(blank)
    return map(_of_flag, *(x.tolist() for x in (spellings, known, count_bits(ones))))


@lru_cache(2**12)  # the columns of a wide table have few distinct counts
def _of_flag(spelling: int, filled: int, yeses: int) -> Profile:
    no, yes = SPELLINGS[spelling]
    counts = {word: n for word, n in ((no, filled - yeses), (yes, yeses)) if n}
    if not filled or no[0] != "0":
        return Profile(filled, counts, CellCounts())
    cells = CellCounts(filled, filled, choices=filled if no == "0" else 0)
    return Profile(filled, counts, cells, spans=(float(filled == yeses), -float(yeses > 0)) * 2)


def _of_column(column: Column) -> Profile:
    if column.sizes is None:
        return _of_counts(column.values, column.counts()[None])[0]
    filled = int(np.count_nonzero(~column.blank))
    return Profile(filled, {}, CellCounts(), vocabulary=Vocabulary.of(column))


def _of_counts(values: pa.Array, counts: NDArray[np.int64]) -> list[Profile]:
    """The profiles of columns that hold the distinct `values`, as often as their `counts` say."""
    tests, used = _Tests(values), counts > 0
    point, comma = tests.numbers("."), tests.numbers(",")
    cells = zip(*((counts @ kind).tolist() for kind in _kinds_of(tests, point, comma)))
    ends = [x for each in (point, comma) for x in (each, -each)]
    least = [
        np.fmin.reduce(np.where(used, x, math.inf), 1, initial=math.inf).tolist() for x in ends
    ]
    distinct = np.count_nonzero(used, axis=1)
    if (distinct > MOST_LABELS).any():
        used &= (distinct <= MOST_LABELS)[:, None] | _are_binary_words(tests, point)
    column, value = np.nonzero(used)
    wanted, value_at = np.unique(value, return_inverse=True)
    labels = np.array(labels_of(values.take(wanted)).to_pylist(), object)[value_at].tolist()
    listed: list[dict[str, int]] = [{} for _ in counts]
    for i, label, count in zip(column.tolist(), labels, counts[column, value].tolist()):
        listed[i][label] = count
    parts = zip(counts.sum(axis=1).tolist(), listed, cells, distinct.tolist(), zip(*least))
    return [
        Profile(filled, own, CellCounts(*kinds), n <= MOST_LABELS, (n, n), None, spans)
        for filled, own, kinds, n, spans in parts
    ]


class _Tests:
    """Tests of distinct values, which pass over those whose shape fails.

    A number or a date stays one if each digit becomes 1. So a column of identifiers or of times is
    tested on a few shapes, which is 5 times as fast.
    """

    def __init__(self, values: pa.Array) -> None:
        self.values, self.is_text = values, pa.types.is_string(values.type)
        are_many = self.is_text and len(values) > MOST_LABELS
        are_alike = are_many and len(shapes_of(values[:100]).dictionary) < 50
        self.shapes = shapes_of(values) if are_alike else None

    def where(self, test: Test, among: Mask, of_shape: Test | None = None) -> Mask:
        """Which values, `among` some, pass a test. Their shapes must pass it or `of_shape`."""
        found = self._possible(of_shape or test) & among
        if found.any():
            found[found] = test(self.values if found.all() else self.values.filter(found))
        return found

    def numbers(self, decimal: str) -> NDArray[np.float64]:
        """Each value as a number, or NaN."""
        if self._possible(lambda shapes: ~np.isnan(numbers_of(shapes, decimal))).any():
            return numbers_of(self.values, decimal)
        return np.full(len(self.values), np.nan)

    def _possible(self, test: Test) -> Mask:
        if self.shapes is None:
            return np.ones(len(self.values), np.bool_)
        passed = test(self.shapes.dictionary)
        return passed.take(self.shapes.indices.to_numpy())


def _are_binary_words(tests: _Tests, point: NDArray[np.float64]) -> Mask:
    values, maybe = tests.values, (point == 0) | (point == 1)
    if tests.is_text:
        short = pc.binary_length(values).to_numpy() <= _LONGEST_BINARY_WORD
        maybe |= tests.where(partial(matches, pattern=r"^(\pL+|[01],\d\d?)$"), short)
    maybe[maybe] = [bool(binary_word(x)) for x in labels_of(values.filter(maybe)).to_pylist()]
    return maybe


def _kinds_of(tests: _Tests, point: NDArray, comma: NDArray) -> list[Mask]:
    """For each field of `CellCounts`, the distinct values that it counts."""
    plain = [~np.isnan(point), ~np.isnan(comma), np.floor(point) < point, np.floor(comma) < comma]
    numeric, none = plain[0] | plain[1], np.zeros(len(point), np.bool_)
    if not tests.is_text:
        return [*plain, none, none, none, none, _is_choice(point)]
    with_comma = tests.where(partial(matches, pattern=","), numeric)
    dates = tests.where(dates_among, ~numeric)
    annotated = tests.where(notation.has_number, ~numeric, notation.may_have_number)
    padded = matches(tests.values, r"^0\d\d+$") if numeric.any() else none
    choices = tests.where(partial(matches, pattern=r"^\d\d?([,;|] ?\d\d?)*[,;]?$"), ~none)
    return [*plain, with_comma, dates, annotated, padded, choices]


def _is_choice(numbers: NDArray[np.float64]) -> Mask:
    return (numbers >= 0) & (numbers < 100) & (np.floor(numbers) == numbers)


def _of_amounts(amounts: Amounts) -> list[Profile | None]:
    """The profiles of plain numbers, whose values are not listed.

    There is none where the spellings matter: for a few values, long integers and leading zeros.
    """
    numbers, rows = amounts.values, amounts.values.shape[1]
    ordered, filled = np.sort(numbers, axis=1), rows - _count(np.isnan(numbers))
    distinct = 1 + _count(ordered[:, 1:] > ordered[:, :-1])
    low, high = ordered[:, 0], ordered[np.arange(len(ordered)), filled - 1]
    fits = (distinct > max(FEW_VALUES, min(4 * FEW_VALUES, rows // 2))) & (
        np.maximum(-low, high) < 2**53
    )
    fractions, none = _count(np.floor(numbers) < numbers), np.zeros_like(filled)
    own, choices = np.array([filled, fractions, low, -high]), _count(_is_choice(numbers))
    other, marks = own, amounts.marks
    if pa.types.is_string(amounts.written.type):
        text = Bytes.of(amounts.written)
        zeros = np.flatnonzero(text.at(0) == ord("0"))
        starts, ends = text.offsets[zeros], text.offsets[zeros + 1]
        is_padded = is_digit(text.data.take(starts + 1, mode="clip")) & (ends - starts > 2)
        fits[zeros[is_padded] // rows] = False
        other = _under_other_mark(amounts, text, own)
        choices = np.where(amounts.mark == ".", 0, choices + marks)
    is_comma = amounts.mark == ","
    point, comma = np.where(is_comma, other, own), np.where(is_comma, own, other)
    kinds = [point[0], comma[0], point[1], comma[1], marks * is_comma, none, none, none, choices]
    cells = map(CellCounts._make, np.array(kinds, np.int64).T.tolist())
    spans = zip(*(x.tolist() for x in (*point[2:], *comma[2:])))
    counts = zip(
        *(x.tolist() for x in (fits, filled, distinct, _count(numbers == 0), _count(numbers == 1)))
    )
    return [
        Profile(n, {x: k for x, k in zip("01", bits) if k}, kind, False, (d, d), None, span)
        if fit
        else None
        for (fit, n, d, *bits), kind, span in zip(counts, cells, spans)
    ]


def _under_other_mark(amounts: Amounts, text: Bytes, own: NDArray) -> NDArray:
    """What the cells, fractions and span in `own` would be under the other decimal mark.

    Under that, only a cell without a mark is a number, or one such as 1.234, which is then 1234.
    """
    numbers, marks = amounts.values, amounts.marks
    is_fourth = (text.at(-4) | 2 == ord(".")) & (np.diff(text.offsets) > 4)  # a point or a comma
    is_grouped = (
        is_fourth.reshape(numbers.shape) & (np.abs(numbers) >= 1) & (np.abs(numbers) < 1000)
    )
    other = own.copy()
    other[0] += _count(is_grouped) - marks
    other[1] *= marks == 0
    at = np.flatnonzero((marks > 0) & (other[0] == own[0]))
    scaled = np.where(is_grouped[at], np.rint(numbers[at] * 1000), numbers[at])
    other[2:, at] = np.fmin.reduce(scaled, axis=1), np.fmin.reduce(-scaled, axis=1)
    return other


def _count(flags: Mask) -> NDArray[np.int64]:
    """The true flags in each row."""
    return count_bits(pack(flags))
