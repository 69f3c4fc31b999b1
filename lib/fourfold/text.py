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


def count(number: int, noun: str, plural: str | None = None) -> str:
    """A number with its noun, as in "1 row" and "2,048 rows"."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def percent(share: float | None) -> str:
    """A proportion, as in "74%" and "0.31%". It is never rounded to 0% or to 100%."""
    if share is None or math.isnan(share):
        return NOTHING
    gap = 100 * min(share, 1 - share)
    if gap <= 0 or gap >= (9.5 if share < 0.5 else 1):
        return f"{share:.0%}"
    return f"{100 * share:.{1 - math.floor(math.log10(gap))}f}".rstrip("0").rstrip(".") + "%"


def rates(one: float | None, other: float | None) -> tuple[str, str]:
    """Two shares as percentages, with more decimals if they differ and would read alike."""
    shown = percent(one), percent(other)
    if one is None or other is None or shown[0] != shown[1] or not abs(one - other) > 0:
        return shown
    decimals = max(1, math.ceil(-math.log10(100 * abs(one - other))))
    return f"{one:.{decimals}%}", f"{other:.{decimals}%}"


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
