"""What a cell says about a number: `<0.5`, `BLQ`, `5.2 H`, `72 kg`, `($12.00)` or `1:05:30`.

A result past a limit becomes a number just past it, so that it keeps its order: `<0.5` is 0.49 and
`>30` is 30.1. `untidy` decides which columns are read this way.
"""

import math
import re
from decimal import Decimal
from functools import lru_cache
from operator import mul
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fourfold.io.column import Column
from fourfold.io.values import matches, numbers_of

DURATION = "h:mm:ss"
"""The unit of a duration, whose number is in seconds (or in minutes, for `h:mm`)."""

_BELOW, _ABOVE = "<|less than|under|below", ">|(?:more|greater) than|over|above"
_AT_MOST, _AT_LEAST = "<=|=<|[≤≦⩽]", ">=|=>|[≥≧⩾]"
_ABOUT = r"[=~≈]|about|approx\.?|ca\.?"
_MONEY = r"R\$|US\$|USD|EUR|GBP|CHF|[$€£¥₹]"
_LETTER = r"[^\W\d_]"
# Without a space before it, a unit must be a known one: 12b is a name, and 12kg a weight.
_UNIT = (
    rf" (?:(?:{_LETTER}|°)(?:{_LETTER}|[./^²³]){{0,11}}|mm Hg)"
    rf"| ?(?:[x×*]? ?10[\^*e]?\d+ ?)?{_LETTER}{{0,6}}/{_LETTER}[\w./^]{{0,12}}"
    r"|[kmµμunp]?g|[kcm]?m|[mdµμu]l|mmhg|lbs?|°[cf]?|bpm|m?s|sec|min|hr?s?|y(?:rs?)?|mo|iu"
)
_CELL = re.compile(
    rf"(?i)(?:(?P<below>{_BELOW})|(?P<above>{_ABOVE})|(?P<most>{_AT_MOST})|(?P<least>{_AT_LEAST})"
    rf"|{_ABOUT})? ?(?:{_MONEY})? ?(?P<open>\()?(?:\+|(?P<minus>[\-−–]))? ?(?:{_MONEY})? ?"
    r"(?P<digits>[.,]?\d(?:[\d.,'’ ]*?\d)??(?:e[+-]?\d+)?)(?: ?[%$€£¥])?"
    rf"(?(open)\)|(?P<end>[+-])?)(?P<unit>{_UNIT})?? ?"
    r"(?P<flag>[(\[]?(?:(?-i:HH?|LL?)|high|low|\*+|!+|[↑↓]+)[)\]]?)?"
)
_DURATION = re.compile(r"(?:(\d+) days?,? )?(?:(\d+):)?(\d+):([0-5]\d(?:[.,]\d+)?)")
_NAMED_LIMIT = re.compile(
    rf"(?i)(?:(?P<below>{_BELOW}|{_AT_MOST})|{_ABOVE}|{_AT_LEAST}) ?(the )?"
    r"([lu]?lo[dq]|[lmu]?[dqr]l|nwg|bg|min|max|(\w+ ){0,3}(limit|range)( of \w+)?)"
    r"|(?P<under>bl?l?o?q|bql|bdl|blo?d|undetectable)|alo?q|aql|tntc"
)
_COULD_START = rf"(?i)^([^a-z]|{_BELOW}|{_ABOVE}|{_ABOUT}|{_MONEY})"
_NARROW = {code + 0xFEE0: code for code in range(0x21, 0x7F)}  # from the full-width forms
_LONGEST = 40  # characters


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
    length = len(values)
    numbers, units = np.array(numbers_of(values, decimal)), np.full(length, "", object)
    found = Read(numbers, np.zeros(length, np.int8), units, *np.zeros((2, length), np.bool_))
    rest = np.flatnonzero(np.isnan(numbers))
    cells = [_cell(text) for text in values.take(rest).to_pylist()] if len(rest) else []
    digits = [cell.digits for cell in cells if cell.digits]
    sizes = iter(numbers_of(pa.array(digits), decimal).tolist() if digits else ())
    for i, cell in zip(rest.tolist(), cells):
        size = next(sizes) if cell.digits else math.nan
        if math.isnan(size) and cell.digits:  # it needs the other decimal mark
            continue
        number = cell.sign * size if cell.digits else cell.seconds
        numbers[i] = just_past(number, cell.side) if cell.is_strict else number
        found.side[i], units[i], found.is_flagged[i], found.is_bracketed[i] = cell[-4:]
    return found


def of_column(column: Column, decimal: str) -> Read:
    """`read` of a column's values. It is kept, as each pass over the rows asks for it."""
    if decimal not in column.readings:
        column.readings[decimal] = read(column.values, decimal)
    return column.readings[decimal]


def placed(found: Read, span: tuple[float, ...]) -> NDArray[np.float64]:
    """The numbers, with a limit such as `<LOD` just outside the `span` of the column's others."""
    numbers = found.numbers.copy()
    for side, end in zip((-1, 1), span):
        if (unplaced := np.isnan(numbers) & (found.side == side)).any():
            numbers[unplaced] = just_past(end, side)
    return numbers


def may_have_number(texts: pa.Array) -> NDArray[np.bool_]:
    """A quick test that `has_number` implies, and that dates fail. It treats all digits alike."""
    return matches(texts, _COULD_START) & ~matches(texts, r"^\d+[-/]\d+[-/]")


def has_number(texts: pa.Array) -> NDArray[np.bool_]:
    """Which strings have the shape of a number with a limit, unit or flag, or of a duration."""
    found = may_have_number(texts)
    cells = map(_cell, texts.filter(found).to_pylist())
    found[found] = [bool(cell.digits or cell.unit) for cell in cells]
    return found


@lru_cache(2**12)
def just_past(limit: float, side: int) -> float:
    """A short number beside a limit: a step away in its last digit, and no coarser than 0.1.

    The step is at most a tenth of the limit, so that `<0.1` is 0.09 and not 0.
    """
    if not math.isfinite(limit):
        return limit
    exact = Decimal(repr(limit)).normalize()
    exponent = min(-1, int(exact.as_tuple().exponent), exact.adjusted() - 1)
    return float(exact + side * Decimal(1).scaleb(exponent))


class _Cell(NamedTuple):
    """The parts of a cell, whichever its decimal mark. A word has none."""

    digits: str = ""
    sign: int = 1
    seconds: float = math.nan  # of a duration
    is_strict: bool = False  # the number is a limit that the result does not reach
    side: int = 0
    unit: str = ""
    is_flagged: bool = False
    is_bracketed: bool = False


@lru_cache(2**16)
def _cell(written: str) -> _Cell:
    """Take a cell apart. Arrow would spend longer compiling these patterns than Python matching."""
    text = " ".join(written.translate(_NARROW).split()) if len(written) <= _LONGEST else ""
    if match := _CELL.fullmatch(text):
        is_bracketed = bool(match["open"]) or match["end"] == "-"
        is_above = match["above"] or match["least"] or match["end"] == "+"
        unit = (match["unit"] or "").replace(" ", "").lower().replace("μ", "µ")
        return _Cell(
            digits=match["digits"],
            sign=-1 if match["minus"] or is_bracketed else 1,
            is_strict=bool(match["below"] or match["above"]),
            side=-1 if match["below"] or match["most"] else int(bool(is_above)),
            unit=unit.removesuffix("s") if unit.isalpha() and len(unit) > 2 else unit,
            is_flagged=bool(match["flag"]),
            is_bracketed=is_bracketed,
        )
    if match := _DURATION.fullmatch(text):
        parts = (float(part.replace(",", ".")) for part in match.groups("0"))
        return _Cell(seconds=sum(map(mul, (86400, 3600, 60, 1), parts)), unit=DURATION)
    if match := _NAMED_LIMIT.fullmatch(text):
        return _Cell(side=-1 if match["below"] or match["under"] else 1)
    return _Cell()
