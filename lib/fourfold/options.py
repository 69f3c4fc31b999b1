"""The parsers that turn a flag, a TOML value or a Python keyword into an option's value.

A parser also accepts its own results. Its ValueError says what was expected, and the annotation of
its `value` is the type that `help()` and editors show for the keyword.

Validation libraries were tried, and each needs as much code around it: pydantic refuses "1e6" and
reads True as 1, msgspec refuses NumPy's integers and lists no choices, and click reads 2.5 as 2.
"""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from typing import Any

Parser = Callable[[Any], Any]


class Heading(str):
    """The title, in --help and the manual, of the options that are declared after it."""


@dataclass(frozen=True)
class Option:
    """The declaration of an option. A switch has no `metavar`."""

    default: Any
    parse: Parser
    commands: tuple[str, ...]
    metavar: str | None
    help: str

    @property
    def repeatable(self) -> bool:
        return self.parse in (strings, pairs)

    @property
    def annotation(self) -> str:
        """The type of the keyword, as source code."""
        return self.parse.__annotations__["value"]

    @property
    def shown_default(self) -> str:
        """The default as it is typed, or "" if it is off or empty."""
        return "" if self.default is False or self.default in (None, ()) else str(self.default)


def option(default: Any, parse: Parser, commands: str, metavar: str | None, help: str) -> Any:
    """Declare a field of `Settings` as an option of the space-separated `commands`."""
    declared = Option(default, parse, tuple(commands.split()), metavar, help)
    return field(default=default, metadata={"option": declared})


def flag(name: str) -> str:
    """The command line's spelling of an option: `--min-support` for `min_support`."""
    return "--" + name.replace("_", "-")


def anything(value: Any) -> Any:
    """A path or an object in memory, which the stage that reads it checks."""
    return value


def string(value: str) -> str:
    """Text. A whole number is taken too, as TOML and pandas give one for a name such as 2024."""
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise ValueError("text")
    return str(value)


def path(value: str | os.PathLike[str]) -> str:
    return os.fsdecode(value) if isinstance(value, os.PathLike) else string(value)


def strings(value: str | Sequence[str]) -> tuple[str, ...]:
    """One string, or several."""
    single = isinstance(value, str) or not hasattr(value, "__iter__")
    several: Any = [value] if single else value
    return tuple(map(string, several))


def comma_list(value: str | Sequence[str]) -> tuple[str, ...]:
    """Names in a list, or in one string with commas between them."""
    names = value.split(",") if isinstance(value, str) else strings(value)
    return tuple(name.strip() for name in names)


def pairs(value: str | Sequence[str] | Mapping[str, Any]) -> tuple[str, ...]:
    """`KEY=VALUE` strings, also given as a mapping. A list of values is joined by commas."""
    if isinstance(value, Mapping):
        lists = {
            k: [v] if isinstance(v, str) or not hasattr(v, "__iter__") else v
            for k, v in value.items()
        }
        return tuple(f"{key}={','.join(map(str, each))}" for key, each in lists.items())
    return strings(str(value) if isinstance(value, float) else value)


def switch(value: bool) -> bool:
    if not isinstance(value, bool):
        raise ValueError("true or false")
    return value


def choice(*allowed: str) -> Parser:
    """A parser of one of the `allowed` words, in upper or lower case."""

    def parse(value: str) -> str:
        if not isinstance(value, str) or value.lower() not in allowed:
            raise ValueError("one of " + ", ".join(allowed))
        return value.lower()

    parse.__annotations__["value"] = f"Literal{list(allowed)}"
    return parse


def _decimal(value: Any, expected: str) -> Decimal:
    """The number as it was written: 0.07 is seven hundredths, not the nearest float."""
    text = str(value).strip()
    try:
        number = Decimal(text[:-1]).scaleb(-2) if text.endswith("%") else Decimal(text)
    except InvalidOperation:
        raise ValueError(expected) from None
    if not number.is_finite() or abs(number.adjusted()) > 400:
        raise ValueError(expected)
    return number


def whole(least: int) -> Parser:
    """A parser of whole numbers from `least` up, however they are written: 1000, 1000.0, "1e3"."""
    expected = f"a whole number, {least} or more"

    def parse(value: int) -> int:
        number = _decimal(value, expected)
        if number != number.to_integral_value() or not least <= number < 2**63:
            raise ValueError(expected)
        return int(number)

    return parse


def probability(value: float | str) -> float:
    expected = "a number above 0 and below 1"
    number = float(_decimal(value, expected))
    if not 0 < number < 1:
        raise ValueError(expected)
    return number


def tolerance(value: float | str) -> Decimal:
    expected = "a share from 0 up to, but not including, 0.5"
    number = _decimal(value, expected)
    if not 0 <= number < Decimal("0.5"):
        raise ValueError(expected + " (at a half, a row could be both on and off)")
    return number


def support(value: int | float | str) -> int | Decimal | str:
    """`auto`, a whole number of rows (an int), or a share of all rows (a Decimal)."""
    expected = "auto, a number of rows such as 20, or a share such as 0.07 or 7%"
    if isinstance(value, str) and value.strip().lower() == "auto":
        return "auto"
    number = _decimal(value, expected)
    is_share = number < 1 or isinstance(value, Decimal) or str(value).strip().endswith("%")
    if is_share and 0 < number <= 1:
        return number
    if number == 1 and "." in str(value):
        raise ValueError("1 for one row, or 100% for every row")
    if is_share or number != number.to_integral_value() or number >= 2**62:
        raise ValueError(expected)
    return int(number)


def support_rows(value: int | Decimal, rows: int) -> int:
    """A minimum support in rows. A share is rounded up exactly: 0.07 of 100 rows is 7."""
    return value if isinstance(value, int) else max(1, math.ceil(Fraction(value) * rows))
