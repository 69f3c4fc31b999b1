"""Untidy numbers: a column that is mostly numbers is a number column.

Results past a limit keep their order (`notation`), and blank spellings are blank. Anything else,
such as `ND`, or 999 among ages, is a *code*: the number is unknown there, and the code has a
variable of its own. Only columns whose profile shows a need get the pass that is made here.
"""

import re
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache, partial
from itertools import takewhile
from operator import add
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fourfold.encoding import notation
from fourfold.encoding.cells import Cells
from fourfold.encoding.column_profile import FEW_VALUES, Profile
from fourfold.execution import Partitions
from fourfold.io.column import Column
from fourfold.io.values import number_label

_MOST_CODES = 1000
_ENDS = 10  # how many of the least and of the greatest numbers are counted
_SENTINEL = re.compile(r"-[178]|-?(9+[6-8]?|88+|77+|666+)(\.9+)?")
_LABEL = re.compile(r"[^\W\d_].*\d")  # such as V45 or PC 17599
_SCALED = re.compile(r"(?i)k|m|[mdc]l|h:mm:ss|(s|min|h|d|w|mo|y|j|tag|an)[^/]*")
_DURATION_NAME = re.compile(r"(?i)dur|elapsed|wait|delay|length|dauer|spent")


class Untidy(NamedTuple):
    """A column read as numbers. Counts are of cells."""

    decimal: str
    numbers: int
    span: tuple[float, ...]  # the least and greatest number that is no code
    is_number: bool  # whether this is how the column is best read
    words: dict[str, int]
    sentinels: dict[str, int]  # numbers such as 999 that stand for "not recorded"
    limits: dict[str, int]
    unit: str
    with_unit: int
    flagged: int
    bracketed: int
    conflicts: int  # numbers in another unit, or with the other decimal mark


class _Tally(NamedTuple):
    """What the cells of a column say under one decimal mark. Tallies of batches add up."""

    cells: Counter[str]  # by what they are: number, other mark, flagged, bracketed, with hours
    words: Counter[str]
    units: Counter[str]
    limits: Counter[str]
    ends: Counter[float]

    def merge(self, other: "_Tally") -> "_Tally":
        return _Tally(*map(_ends, map(add, self, other), _KEPT))


_KEPT = (_ENDS, _MOST_CODES, _ENDS, _ENDS, _ENDS)


def examine(
    cells: Partitions[Cells], profiles: Mapping[str, Profile], decimals: Mapping[str, str]
) -> dict[str, Untidy]:
    """Read as numbers the columns of `decimals`, which has the mark of their plain cells."""
    if not decimals:
        return {}
    tallies = cells.reduce(
        lambda batch: [_tallies(batch.column(name), mark) for name, mark in decimals.items()],
        lambda left, right: [list(map(_Tally.merge, *both)) for both in zip(left, right)],
    )
    found = {}
    for (name, mark), (own, other) in zip(decimals.items(), tallies):
        if other.cells["number"] > own.cells["number"]:
            own, mark = other, _other(mark)
        found[name] = _settled(name, profiles[name], mark, own)
    return found


def needs_examining(profile: Profile, decimal: str) -> bool:
    """Whether a column has numbers beside other cells, or ends in a number such as 999."""
    plain = profile.numbers(decimal)
    if plain < profile.filled:
        return max(profile.cells[:2]) + profile.cells.annotated > 0
    return plain > 0 and any(map(is_sentinel, profile.span(decimal)))


@lru_cache(2**10)
def is_sentinel(number: float) -> bool:
    """Whether a number looks like a code: 99, 998, 8888, 999.9, -1, -9 and so on."""
    return _SENTINEL.fullmatch(number_label(number)) is not None


def sentinels(counts: Mapping[float, int]) -> list[float]:
    """Those of a column's least and greatest numbers that are codes.

    They look like codes, and fill 3 cells or more. And they are three times as far from 0 as every
    other number, or are its only negative ones.
    """
    ordered = sorted(counts)
    low = list(takewhile(lambda x: x < 0 and is_sentinel(x), ordered))
    high = list(takewhile(lambda x: x > 0 and is_sentinel(x), reversed(ordered)))
    while True:
        rest = ordered[len(low) : len(ordered) - len(high)]
        reach = 3 * max(map(abs, rest), default=np.inf)
        if high and high[-1] < reach:
            high.pop()
        elif low and not (rest and (rest[0] >= 0 or -low[-1] >= reach)):
            low.pop()
        else:
            return [x for end in (low, high) if any(counts[y] >= 3 for y in end) for x in end]


def _other(decimal: str) -> str:
    return "," if decimal == "." else "."


def _ends(counts: Mapping[Any, int], kept: int) -> Counter[Any]:
    """The first and the last few keys. Unlike the commonest, they are exact after any merging."""
    keys = sorted(counts)
    return Counter({key: counts[key] for key in keys[:kept] + keys[-kept:]})


def _tallies(column: Column, decimal: str) -> list[_Tally]:
    """One batch of a column under the given decimal mark, and under the other."""
    own, other = notation.of_column(column, decimal), notation.read(column.values, _other(decimal))
    tally = partial(_tally, column, column.counts())
    return [tally(own, other.is_number), tally(other, own.is_number)]


def _tally(
    column: Column, counts: NDArray[np.int64], read: notation.Read, by_other: NDArray[np.bool_]
) -> _Tally:
    def summed(keys: NDArray, where: NDArray[np.bool_], kept: int) -> Counter[Any]:
        distinct, place = np.unique(keys[where], return_inverse=True)
        sums = np.bincount(place, counts[where]).astype(np.int64)
        ends = np.r_[:kept, -kept:0] if len(distinct) > 2 * kept else slice(None)
        return Counter(dict(zip(distinct[ends].tolist(), sums[ends].tolist())))

    labels, is_number = column.labels.to_numpy(zero_copy_only=False), read.is_number
    kinds = {
        "number": is_number,
        "other mark": by_other & ~is_number,
        "flagged": read.is_flagged,
        "bracketed": read.is_bracketed,
        "with hours": pc.count_substring(column.labels, ":").to_numpy() > 1,
    }
    return _Tally(
        Counter({kind: int(counts @ where) for kind, where in kinds.items()}),
        summed(labels, ~(is_number | by_other), _MOST_CODES),
        summed(read.units, read.units != "", _ENDS),
        summed(labels, read.side != 0, _ENDS),
        summed(read.numbers, ~np.isnan(read.numbers), _ENDS),
    )


def _settled(name: str, profile: Profile, decimal: str, tally: _Tally) -> Untidy:
    """Decide on a column's unit and codes, and on whether it is a number."""
    numbers = tally.cells["number"]
    unit = min(tally.units, key=lambda each: (-tally.units[each], each), default="")
    # "3 months" among bare numbers may be among years, while "5 mg/L" can only be spelling it out.
    if 2 * tally.units[unit] <= numbers and _SCALED.fullmatch(unit):
        unit = ""
    conflicts = tally.cells["other mark"] + tally.units.total() - tally.units[unit]
    codes = [] if unit == notation.DURATION else sentinels(tally.ends)
    measured = sorted(tally.ends.keys() - codes)
    is_few = profile.distinct_bounds[0] <= 4 * FEW_VALUES
    return Untidy(
        decimal=decimal,
        numbers=numbers,
        span=(measured[0], measured[-1]) if measured else (),
        is_number=len(measured) > FEW_VALUES
        and _is_mostly_numbers(tally, profile.filled)
        and not (is_few and len(tally.units) > 1)
        and not (unit == notation.DURATION and _is_time_of_day(name, tally)),
        words=dict(sorted(tally.words.items())) if len(tally.words) <= _MOST_CODES else {},
        sentinels={number_label(code): tally.ends[code] for code in codes},
        limits=dict(sorted(tally.limits.items())),
        unit=unit,
        with_unit=tally.units[unit],
        flagged=tally.cells["flagged"],
        bracketed=tally.cells["bracketed"],
        conflicts=conflicts,
    )


def _is_mostly_numbers(tally: _Tally, filled: int) -> bool:
    """By its cells or, where a few codes fill most of those, by its distinct values.

    Numbers among many labels such as V45, or before many different words, are labels themselves.
    """
    words, numbers = tally.words, tally.cells["number"] + tally.cells["other mark"]
    labels = sum(_LABEL.match(word) is not None for word in words)
    if len(words) > _MOST_CODES or max(labels, len(tally.units)) > FEW_VALUES:
        return False
    return 2 * numbers > filled or (len(words) <= FEW_VALUES and len(tally.ends) == 2 * _ENDS)


def _is_time_of_day(name: str, tally: _Tally) -> bool:
    """Whether times such as 9:30 are on a clock: none passes 24:00, and some are late."""
    hour = 3600 if tally.cells["with hours"] else 60
    first, last = min(tally.ends) / hour, max(tally.ends) / hour
    return last < 24 and (last >= 12 or first >= 5) and not _DURATION_NAME.search(name)


def limit_value(label: str, untidy: Untidy) -> float:
    """The number that a result past a limit is read as."""
    read = notation.read(pa.array([label]), untidy.decimal)
    return float(notation.placed(read, untidy.span)[0])
