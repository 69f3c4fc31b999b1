"""How an option is declared, and how a flag, a TOML value or a keyword becomes its value."""

import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from typing import Any

Parser = Callable[[Any], Any]
"""Takes what the user gave, or its own earlier result. A ValueError says what was expected."""


@dataclass(frozen=True)
class Option:
    """What the command line, the configuration file, Python and the docs know of one option."""

    parse: Parser
    help: str
    commands: tuple[str, ...]
    metavar: str | None

    @property
    def repeatable(self) -> bool:
        return self.parse in (strings, pairs)

    @property
    def is_switch(self) -> bool:
        return self.parse is switch


def option(default: Any, parse: Parser, commands: str, metavar: str | None, help: str) -> Any:
    """Declare a field of `Settings` as an option of the space-separated `commands`."""
    declared = Option(parse, help, tuple(commands.split()), metavar)
    return field(default=default, metadata={"option": declared})


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def string(value: Any) -> str:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise ValueError("text")
    return str(value)


def strings(value: Any) -> tuple[str, ...]:
    single = isinstance(value, str) or not hasattr(value, "__iter__")
    return tuple(string(each) for each in ([value] if single else value))


def comma_list(value: Any) -> tuple[str, ...]:
    names = value.split(",") if isinstance(value, str) else strings(value)
    return tuple(name.strip() for name in names)


def pairs(value: Any) -> tuple[str, ...]:
    """`KEY=VALUE` strings, also given as a mapping."""
    if isinstance(value, Mapping):
        return tuple(f"{key}={each}" for key, each in value.items())
    return strings(str(value) if isinstance(value, float) else value)


def switch(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError("true or false")
    return value


def choice(*allowed: str) -> Parser:
    def parse(value: Any) -> str:
        if not isinstance(value, str) or value.lower() not in allowed:
            raise ValueError("one of " + ", ".join(allowed))
        return value.lower()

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
    expected = f"a whole number, {least} or more"

    def parse(value: Any) -> int:
        number = _decimal(value, expected)
        if number != number.to_integral_value() or not least <= number < 2**63:
            raise ValueError(expected)
        return int(number)

    return parse


def probability(value: Any) -> float:
    expected = "a number above 0 and below 1"
    number = float(_decimal(value, expected))
    if not 0 < number < 1:
        raise ValueError(expected)
    return number


def tolerance(value: Any) -> Decimal:
    expected = "a share from 0 up to, but not including, 0.5"
    number = _decimal(value, expected)
    if not 0 <= number < Decimal("0.5"):
        raise ValueError(expected + " (at a half, a row could be both on and off)")
    return number


def support(value: Any) -> int | Decimal | str:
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
