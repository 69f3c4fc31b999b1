"""What a cell says about a number: `<0.5`, `BLQ`, `5.2 H`, `72 kg`, `($12.00)` or `1:05:30`.

A result past a limit becomes a number just past it, so that it keeps its order: `<0.5` is 0.49 and
`>30` is 30.1. `untidy` decides which columns are read this way.
"""

import math
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fourfold.io.values import mask_of, numbers_of

DURATION = "h:mm:ss"
"""The unit of a duration, whose number is in seconds (or in minutes, for `h:mm`)."""

_BELOW, _ABOVE = "[<＜]|less than|under|below", "[>＞]|(?:more|greater) than|over|above"
_INCLUSIVE = "<=|>=|=<|=>|[≤≥≦≧⩽⩾=~≈]"
_MONEY = r"R\$|US\$|USD|EUR|GBP|CHF|[$€£¥₹]"
_DIGITS = r"[.,]?\d(?:[\d.,'’ ]*\d)?(?:e[+-]?\d+)?"
_FLAG = r"[(\[]?(?:(?-i:HH?|LL?)|high|low|\*+|!+|[↑↓]+)[)\]]?"
# Without a space before it, a unit must be a known one: 12b is a name, and 12kg a weight.
_UNIT = (
    r" (?:[\pL°][\pL./^²³]{0,11}|mm Hg)| ?(?:[x×*] ?10)?[\pL\d^*]*\pL*/\pL[\pL\d./^²³]*"
    r"|[kmµμunp]?g|[kcm]?m|[mdµμu]l|mmhg|lbs?|°[cf]?|bpm|m?s|sec|min|hr?s?|y(?:rs?)?|mo|iu"
)
_CELL = (
    rf"(?i)^(?:(?P<below>{_BELOW})|(?P<above>{_ABOVE})|(?P<inclusive>{_INCLUSIVE}))? ?"
    rf"(?:{_MONEY})? ?(?P<open>\()?(?P<sign>[+\-−–])? ?(?:{_MONEY})? ?(?P<digits>{_DIGITS})"
    rf"(?: ?[%$€£¥])?(?P<end>[)+-])?(?P<unit>{_UNIT})?? ?(?P<flag>{_FLAG})?$"
)
_DURATION = (
    r"^(?:(?P<days>\d+) days?,? )?(?:(?P<hours>\d+):)?(?P<minutes>\d+):"
    r"(?P<seconds>[0-5]\d(?:[.,]\d+)?)$"
)
_LIMIT = r"(the )?(l?l?o[dq]|u?l?o[dq]|[lmu]?[dq]l|rl|min|max|(\pL+ ){0,2}(limit|range)( of \pL+)?)"
_UNDER_LIMIT = rf"(?i)^(({_BELOW}|<=|≤) ?{_LIMIT}|bl?l?o?q|bql|bdl|blo?d|undetectable|< ?(nwg|bg))$"
_OVER_LIMIT = rf"(?i)^(({_ABOVE}|>=|≥) ?{_LIMIT}|alo?q|aql|tntc)$"


class Read(NamedTuple):
    """What each of some values says."""

    numbers: NDArray[np.float64]  # NaN for a word, and for a limit that has no number
    side: NDArray[np.int8]  # −1 below a limit, 1 above one
    units: NDArray[np.object_]  # in lower case and in the singular; "" for none
    is_flagged: NDArray[np.bool_]  # as high or low
    is_bracketed: NDArray[np.bool_]  # or followed by a minus, and so negative

    @property
    def is_number(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.numbers) | (self.side != 0)


def read(values: pa.Array, decimal: str) -> Read:
    """Read distinct, trimmed values. Only those that are not plain numbers cost much."""
    size = len(values)
    numbers, units = np.array(numbers_of(values, decimal)), np.full(size, "", object)
    found = Read(numbers, np.zeros(size, np.int8), units, *np.zeros((2, size), np.bool_))
    rest = np.flatnonzero(np.isnan(numbers))
    if len(rest):
        texts = _single_spaced(values.take(rest))
        _read_annotated(texts, rest, decimal, found)
        _read_durations(texts, rest, found)
        found.side[rest[mask_of(pc.match_substring_regex(texts, _UNDER_LIMIT))]] = -1
        found.side[rest[mask_of(pc.match_substring_regex(texts, _OVER_LIMIT))]] = 1
    return found


def placed(found: Read, span: tuple[float, ...]) -> NDArray[np.float64]:
    """The numbers, with a limit such as `<LOD` just outside the `span` of the column's others."""
    numbers = found.numbers.copy()
    for side, end in zip((-1, 1), span):
        if (unplaced := np.isnan(numbers) & (found.side == side)).any():
            numbers[unplaced] = just_past(end, side)
    return numbers


def has_number(texts: pa.Array) -> NDArray[np.bool_]:
    """Which strings have the shape of a number with a limit, unit or flag, or of a duration."""
    return mask_of(pc.match_substring_regex(_single_spaced(texts), f"{_CELL}|{_DURATION}"))


def just_past(limit: float, side: int) -> float:
    """A short number beside a limit: a step away in its last digit, and no coarser than 0.1.

    The step is at most a tenth of the limit, so that `<0.1` is 0.09 and not 0.
    """
    if not math.isfinite(limit):
        return limit
    exact = Decimal(repr(limit)).normalize()
    exponent = min(-1, int(exact.as_tuple().exponent), exact.adjusted() - 1)
    return float(exact + side * Decimal(1).scaleb(exponent))


def _single_spaced(texts: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(texts, r"\pZ+", " ")


def _matches(texts: pa.Array, pattern: str) -> tuple[NDArray[np.bool_], dict[str, pa.Array]]:
    """Which strings match, and the named groups of those that do."""
    parts = pc.extract_regex(texts, pattern)
    return mask_of(parts.is_valid()), dict(zip(parts.type.names, parts.drop_null().flatten()))


def _read_annotated(texts: pa.Array, at: NDArray[np.intp], decimal: str, found: Read) -> None:
    """Fill in, at the positions `at`, the numbers that have limits, brackets, units or flags."""
    matched, parts = _matches(texts, _CELL)

    def has(group: str, *spellings: str) -> NDArray[np.bool_]:
        part = parts[group]
        return mask_of(pc.is_in(part, pa.array(spellings)) if spellings else pc.not_equal(part, ""))

    is_negative = has("sign", "-", "−", "–") | has("end", ")", "-")
    numbers = numbers_of(parts["digits"], decimal) * np.where(is_negative, -1, 1)
    fits = ~np.isnan(numbers) & (has("open") == has("end", ")"))
    strict = has("above").view(np.int8) - has("below").view(np.int8)
    for i in np.flatnonzero(strict):
        numbers[i] = just_past(float(numbers[i]), int(strict[i]))
    at_most, at_least = has("inclusive", "<=", "=<", *"≤≦⩽"), has("inclusive", ">=", "=>", *"≥≧⩾")
    side = np.select([at_most, at_least | has("end", "+")], [-1, 1], strict)
    units = pc.utf8_lower(pc.replace_substring(parts["unit"], " ", ""))
    units = pc.replace_substring_regex(pc.replace_substring(units, "μ", "µ"), r"(\pL\pL)s$", r"\1")
    own = numbers, side, units.to_numpy(zero_copy_only=False), has("flag"), has("end", ")", "-")
    for whole, part in zip(found, own):
        whole[at[matched][fits]] = part[fits]


def _read_durations(texts: pa.Array, at: NDArray[np.intp], found: Read) -> None:
    matched, parts = _matches(texts, _DURATION)
    parts["seconds"] = pc.replace_substring(parts["seconds"], ",", ".")
    amounts = np.nan_to_num([numbers_of(part) for part in parts.values()])
    found.numbers[at[matched]] = np.dot([86400, 3600, 60, 1], amounts)
    found.units[at[matched]] = DURATION
