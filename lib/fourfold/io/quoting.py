"""Lines as cells, for files whose quote marks do not all follow the standard."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from fourfold.errors import InputError

_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
_SPELT = {"\\t": "\t", "tab": "\t", "space": " ", "comma": ",", "semicolon": ";"}


class Record(NamedTuple):
    line: int  # where it starts, from 1
    cells: list[str]
    standard: bool = True  # whether any reader of standard CSV would find the same cells


def given_delimiter(option: str | None) -> str | None:
    delimiter = _SPELT.get((option or "").lower(), option)
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise InputError(f"--delimiter is {option!r}; give one character, or 'tab'.")
    return delimiter


def delimiter_name(delimiter: str) -> str:
    return _NAMES.get(delimiter, repr(delimiter))


def records(lines: Iterable[str], delimiter: str) -> Iterator[Record]:
    """Cut lines into cells. A space as the delimiter stands for any run of spaces.

    A quote mark that opens no well-formed cell is text, so that it cannot swallow the next rows.
    """
    csv.field_size_limit(2**31 - 1)
    source, again, number = iter(lines), deque[str](), 1

    def following(taken: list[str]) -> Iterator[str]:
        yield taken[0]
        while line := again.popleft() if again else next(source, ""):
            taken.append(line)
            yield line

    while line := again.popleft() if again else next(source, ""):
        taken = [line]
        if '"' not in line:
            yield Record(number, _split(line, delimiter), delimiter != " ")
        elif (cells := _parse(following(taken), delimiter)) is not None:
            yield Record(number, cells, delimiter != " " and f'{delimiter} "' not in line)
        else:
            again.extendleft(reversed(taken[1:]))
            del taken[1:]
            yield Record(number, _mended(line, delimiter), False)
        number += len(taken)


def _split(line: str, delimiter: str) -> list[str]:
    return line.split() if delimiter == " " else line.rstrip("\r\n").split(delimiter)


def _parse(lines: Iterable[str], delimiter: str, escape: str | None = None) -> list[str] | None:
    reader = csv.reader(
        lines, delimiter=delimiter, skipinitialspace=True, strict=True, escapechar=escape
    )
    try:
        return next(reader)
    except csv.Error:
        return None


def _mended(line: str, delimiter: str) -> list[str]:
    """One line with spaces after a closing mark, marks escaped by backslashes, or stray marks."""
    tight = re.sub(rf'" +(?={re.escape(delimiter)}|\s*$)', '"', line)
    return _parse([tight], delimiter) or _parse([tight], delimiter, "\\") or _split(line, delimiter)
