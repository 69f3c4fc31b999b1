"""Formatting of numbers, names and tables, for the summaries and the report."""

import math
import unicodedata
from collections.abc import Iterable, Sequence

NOTHING = "n/a"

# Control characters, and the marks that break a line or reverse the direction of what follows.
_UNSAFE = [*range(0x20), *range(0x7F, 0xA0), *range(0x2028, 0x202F), *range(0x2066, 0x206A)]
_INVALID = [*range(0xD800, 0xE000), 0xFFFE, 0xFFFF]  # in UTF-8 or in XML
_ESCAPES = {code: ascii(chr(code))[1:-1] for code in [*_UNSAFE, *_INVALID]}


def plain(text: object) -> str:
    r"""Text that is safe to print on one line: control characters are escaped, as `\x1b`."""
    return str(text).translate(_ESCAPES)


def lines(parts: Iterable[str]) -> str:
    """Join lines into a summary, escaping the control characters of each."""
    return "\n".join(plain(line).rstrip() for line in parts)


def noun(number: int, singular: str, plural: str | None = None) -> str:
    """The form of a noun that goes with a number."""
    return singular if number == 1 else plural or singular + "s"


def count(number: int, singular: str, plural: str | None = None) -> str:
    """A number with its noun, as in "1 row" and "2,048 rows"."""
    return f"{number:,} {noun(number, singular, plural)}"


def percent(share: float | None) -> str:
    """A proportion, as in "74%", "0.31%" and ">99.9%". It is never rounded to 0% or to 100%."""
    if share is None or math.isnan(share):
        return NOTHING
    gap = 100 * min(share, 1 - share)
    if gap <= 0 or gap >= (9.5 if share < 0.5 else 1):
        return f"{share:.0%}"
    if share > 0.5:
        return ">99.9%" if share > 0.999 else f"{share:.1%}"
    return "<0.001%" if gap < 0.001 else f"{gap:.2g}%"


def rates(one: float | None, other: float | None) -> tuple[str, str]:
    """Two shares as percentages, with up to three decimals if that tells them apart."""
    shown = percent(one), percent(other)
    if one is None or other is None or shown[0] != shown[1]:
        return shown
    finer = ((f"{one:.{decimals}%}", f"{other:.{decimals}%}") for decimals in (1, 2, 3))
    return next(
        (pair for pair in finer if pair[0] != pair[1] and "00.0" not in "".join(pair)), shown
    )


def risk(share: float | None) -> str:
    """A share or a difference of shares for a table: "74.2%", "-3.0%", "0.042%"."""
    if share is None or math.isnan(share):
        return NOTHING
    return f"{100 * share:.2g}%" if 1e-6 <= abs(share) < 0.001 else f"{share:z.1%}"


def ratio(value: float | None) -> str:
    """An odds or hazard ratio: "0.041", "1.50", "12.3", "1,204", ">1,000,000"."""
    if value is None or math.isnan(value):
        return NOTHING
    if value > 1e6:
        return "infinite" if math.isinf(value) else ">1,000,000"
    if value < 1e-6:
        return "<0.000001" if value else "0"
    if value < 0.0995:
        return f"{value:.{1 - math.floor(math.log10(value))}f}"
    return f"{value:,.{2 if value < 9.995 else 1 if value < 99.95 else 0}f}"


def measure(value: float | None, digits: int = 3) -> str:
    """A value in the data's units, whole or to some digits: "0.645", "27.3", "1985", "12,500"."""
    if value is None or math.isnan(value):
        return NOTHING
    if 10**digits - 0.5 <= abs(value) < 1e15:
        return f"{value:,.0f}" if abs(value) >= 1e4 else f"{value:.0f}"
    return f"{value:z.{digits}g}"


def alike(values: Sequence[float | None]) -> list[str]:
    """An estimate and the ends of its interval, with as many decimals as suit their distance."""
    finite = [each for each in values if each is not None and math.isfinite(each)]
    scale = max(finite, default=0) - min(finite, default=0)
    if len(finite) < len(values) or not 1e-5 < scale < 1e15:
        return [*map(measure, values)]
    decimals = max(0, 1 - math.floor(math.log10(scale / 3)))
    comma = "," if max(map(abs, finite)) >= 1e4 else ""
    return [f"{each:z{comma}.{decimals}f}" for each in finite]


def number(value: float | None) -> str:
    """A ratio or a statistic to three digits: "0.0412", "12.3", "1,204", "inf"."""
    if value is None or math.isnan(value):
        return NOTHING
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e9 else f"{value:.3g}"


def probability(log10: float | None) -> str:
    """A p- or q-value from its base-10 logarithm, even below the range of a float: "5.0e-360"."""
    if log10 is None or math.isnan(log10):
        return NOTHING
    if log10 >= -3 or math.isinf(log10):
        return f"{10**log10:.2g}"
    exponent = math.floor(log10)
    digits, carry = f"{10 ** (log10 - exponent):.1e}".split("e")
    return f"{digits}e{exponent + int(carry)}"


def round_numbers(low: float, high: float, most: int = 6) -> list[float]:
    """The multiples from `low` to `high` of the least round step that takes `most` or fewer."""
    power = 10.0 ** math.floor(math.log10((high - low) / most))
    step = next(x * power for x in (1, 2, 5, 10) if (high - low) / (x * power) <= most + 1e-9)
    steps = range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
    return [float(f"{each * step:.12g}") for each in steps]


def listing(names: Sequence[str], most: int = 5) -> str:
    """Names in a sentence, as in "a, b and c" or "a, b, c, d, e and 12 more"."""
    shown = (
        list(names) if len(names) <= most + 1 else [*names[:most], f"{len(names) - most:,} more"]
    )
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def more(hidden: int, words: str = "{} more") -> list[str]:
    """The end of a list that was cut short, as in ["12 more"], or nothing if none is `hidden`."""
    return [words.format(f"{hidden:,}")] if hidden > 0 else []


def shorten(text: str, most: int) -> str:
    """Cut the middle out of text longer than `most`: names often differ only at their ends."""
    if len(text) <= most:
        return text
    tail = (most - 3) // 2
    return text[: most - 3 - tail] + "..." + text[len(text) - tail :]


def table(rows: Iterable[Sequence[object]], align: str, indent: int = 2) -> list[str]:
    """The lines of an aligned table. `align` has a `<` or a `>` for each column."""
    cells = [[plain(cell) for cell in row] for row in rows]
    widths = [max(map(width, column)) for column in zip(*cells)]

    def padded(cell: str, room: int, side: str) -> str:
        space = " " * (room - width(cell))
        return cell + space if side == "<" else space + cell

    return [(" " * indent + "  ".join(map(padded, row, widths, align))).rstrip() for row in cells]


def width(text: str) -> int:
    """The columns that text takes in a terminal."""
    spacing = (char for char in text if not unicodedata.combining(char))
    return sum(1 + (unicodedata.east_asian_width(char) in "WF") for char in spacing)
