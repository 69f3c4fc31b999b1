"""Infer a column's kind, and its decimal mark, from its profile."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import pyarrow as pa

from fourfold.encoding.column_profile import Profile
from fourfold.io.values import PLAIN_PAIRS, binary_word, number_labels

FEW_VALUES = 5  # numbers with no more distinct values than this are categories

_NEARLY_ALL = 0.9
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|key|no|nr|num|number|index|row)\.?$|^id[\W_])|[a-z]I[Dd]$")
_DIGITS = {"0", "1"}


class Guess(NamedTuple):
    """A column's kind, or why the column is left out: empty, constant, date or identifier."""

    kind: str
    numeric: bool = False  # whether its cells are numbers
    has_invalid: bool = False  # whether a few cells do not fit the kind


def guess(name: str, profile: Profile, decimal: str, distinct: int) -> Guess:
    """The kind of a column of single values, of which `distinct` are different."""
    filled, cells = profile.filled, profile.cells
    if not filled:
        return Guess("empty")
    if profile.complete and profile.counts.keys() <= _DIGITS:
        return Guess("binary")
    numbers = cells.point if decimal == "." else cells.comma
    zeros, ones, (_, word) = _binary_cells(profile)
    invalid = filled - zeros - ones
    # Without both bits, a lone 2 among 1s or "t" among "n"s is more likely a rare category.
    has_errors = _few(invalid, filled) and ((zeros and ones) or len(word) > 1)
    if not invalid or (has_errors and not _is_genotype(profile, decimal)):
        return Guess("binary", has_invalid=invalid > 0)
    if numbers == filled:
        fractions = cells.point_fractions if decimal == "." else cells.comma_fractions
        return Guess(_kind_of_numbers(name, profile, decimal, distinct, fractions), numeric=True)
    if _few(filled - numbers, filled):
        return Guess("number", numeric=True, has_invalid=True)
    if distinct == 1:
        return Guess("constant")
    if cells.dates >= _NEARLY_ALL * filled:
        return Guess("date")
    mostly_distinct = distinct > max(FEW_VALUES, filled / 2) or distinct == filled > 3
    return Guess("identifier" if mostly_distinct else "category")


def has_rare_third_level(profile: Profile, decimal: str) -> bool:
    """Whether a column of 0s and 1s has so few 2s that any other value would have been refused."""
    zeros, ones, _ = _binary_cells(profile)
    return _few(profile.filled - zeros - ones, profile.filled) and _is_genotype(profile, decimal)


def has_zero(profile: Profile) -> bool:
    """Whether a binary column is 0 anywhere."""
    return "0" in profile.counts or _binary_cells(profile)[0] > 0


def is_id_name(name: str) -> bool:
    """Whether a name is like `id`, `set_id`, `PatientID` or `row`."""
    return _ID_NAME.search(name) is not None


def binary_levels(profile: Profile) -> tuple[str, str]:
    """How a binary column spells 0 and 1, most of the time."""
    if profile.counts.keys() <= _DIGITS:
        return "0", "1"
    pair = _binary_cells(profile)[2]
    commonest_last = sorted(profile.counts, key=lambda label: (profile.counts[label], label))
    as_written = {label.lower(): label for label in commonest_last}
    return as_written.get(pair[0], pair[0]), as_written.get(pair[1], pair[1])


def number_levels(labels: Iterable[str], decimal: str) -> list[str]:
    """The distinct numbers among some labels, each in its shortest spelling."""
    return list(dict.fromkeys(number_labels(pa.array(labels, pa.string()), decimal)))


class Decimals:
    """Chooses each column's decimal mark: the one under which more of its cells are numbers.

    "1,234" is a number under both. Then the other columns decide, and failing them the format.
    """

    def __init__(self, profiles: Iterable[Profile], suggested: str) -> None:
        self.suggested = suggested
        self.certain = {
            "." if p.cells.point > p.cells.comma else ","
            for p in profiles
            if p.cells.point != p.cells.comma and p.filled in p.cells[:2]
        }

    def of(self, profile: Profile) -> str:
        """A column's decimal mark."""
        cells = profile.cells
        if cells.point != cells.comma:
            return "." if cells.point > cells.comma else ","
        if len(self.certain) == 1:
            return next(iter(self.certain))
        return self.suggested if cells.with_comma else "."

    def is_guess(self, profile: Profile) -> bool:
        """Whether a column holds commas whose meaning no cell of the table settles."""
        cells = profile.cells
        return cells.with_comma > 0 and cells.point == cells.comma and len(self.certain) != 1


def _is_genotype(profile: Profile, decimal: str) -> bool:
    """Whether a column's values are 0, 1 and 2: three levels, however rare the 2 is."""
    is_short = profile.complete and len(profile.counts) <= 4 * FEW_VALUES
    return is_short and sorted(number_levels(profile.counts, decimal)) == ["0", "1", "2"]


def _few(invalid: int, filled: int) -> bool:
    """Whether so few cells misfit a kind that they are more likely errors: one, or under 1%."""
    return (invalid == 1 and filled > 2) or invalid * 100 < filled


def _binary_cells(profile: Profile) -> tuple[int, int, tuple[str, str]]:
    """The numbers of 0s and 1s, and their commonest pair of words.

    Plain pairs may be mixed. Of the other pairs, only the commonest counts.
    """
    by_pair: Counter[tuple[str, str]] = Counter()
    meanings = []
    for label, count in profile.counts.items():
        if meaning := binary_word(label):
            by_pair[meaning[0]] += count
            meanings.append((*meaning, count))
    ranked = sorted(by_pair, key=lambda pair: (-by_pair[pair], pair))
    allowed = [*PLAIN_PAIRS, *[pair for pair in ranked if pair not in PLAIN_PAIRS][:1]]
    zeros, ones = (
        sum(count for pair, bit, count in meanings if bit == wanted and pair in allowed)
        for wanted in (0, 1)
    )
    return zeros, ones, ranked[0] if ranked else PLAIN_PAIRS[0]


def _kind_of_numbers(
    name: str, profile: Profile, decimal: str, distinct: int, fractions: int
) -> str:
    """Whether a column of numbers is constant, a category, an identifier or a number."""
    if profile.complete and distinct <= 4 * FEW_VALUES:
        distinct = len(number_levels(profile.counts, decimal))  # 2 and 2.0 are one value
    if distinct <= FEW_VALUES:
        return "category" if distinct > 1 else "constant"
    enough = _NEARLY_ALL * profile.filled if is_id_name(name) else profile.filled
    return "identifier" if not fractions and distinct >= enough else "number"
