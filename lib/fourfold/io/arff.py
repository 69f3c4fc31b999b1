"""Weka's ARFF, dense and sparse."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import NamedTuple

import pyarrow as pa

from fourfold.config import Settings
from fourfold.errors import InputError
from fourfold.io.file import File, Opened, Text, string_batches
from fourfold.io.table import described
from fourfold.io.values import BLANKS
from fourfold.text import count

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_VALUE = re.compile(rf"""\s*({_QUOTED}|(?!['"\s])[^,]*?)\s*(,|$)""")
_ENTRY = re.compile(rf"""\s*(\d+)\s+({_QUOTED}|(?!['"\s])[^,{{}}]+?)\s*(,|$)""")
_ATTRIBUTE = re.compile(rf"(?i)@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\S.*)")
_COMMENT = re.compile(rf"({_QUOTED})|(?:^|\s)%.*")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t"}
_NUMERIC = ("numeric", "real", "integer")
_DATE_FIELDS = {  # Java's, as Python's
    "yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m", "dd": "%d",
    "d": "%d", "HH": "%H", "H": "%H", "hh": "%I", "h": "%I", "mm": "%M", "ss": "%S", "SSS": "%f",
    "a": "%p", "EEE": "%a", "Z": "%z", "z": "%Z",
}  # fmt: skip


class _Attribute(NamedTuple):
    name: str
    unlisted: str  # its value in a sparse row that does not list it
    levels: frozenset[str] | None = None  # of a nominal one
    is_string: bool = False
    date_format: str | None = None

    @property
    def field(self) -> pa.Field:
        """Text is a dictionary, so that digits are no number. A quoted ? is a value."""
        if not (self.levels or self.is_string):
            return pa.field(self.name, pa.string())
        literal = {"?"} if self.levels is None else self.levels & set(BLANKS)
        return described(self.name, pa.dictionary(pa.int32(), pa.string()), literal=literal)


def open_arff(file: File, settings: Settings) -> Opened:
    """Read the attributes."""
    text = Text.of(file, settings.encoding)
    text.sample()
    reader = _Reader(text)
    attributes, header_lines = reader.header()
    schema = pa.schema(attribute.field for attribute in attributes)
    return Opened(
        schema,
        lambda _: string_batches(reader.rows(attributes, header_lines), schema.names),
        f"ARFF, in {text.encoding}",
    )


@dataclass(frozen=True)
class _Reader:
    """Parses ARFF, and names the line of any error. SciPy's reader has no sparse rows."""

    text: Text

    def header(self) -> tuple[list[_Attribute], int]:
        """The attributes, and the number of the line that says @data."""
        attributes: list[_Attribute] = []
        for number, line in self._lines(0):
            if line.lower() == "@data" and attributes:
                return attributes, number
            if declared := _ATTRIBUTE.fullmatch(line):
                attributes.append(self._attribute(_unquoted(declared[1]), declared[2], number))
            elif not line.lower().startswith("@relation"):
                raise self._error(number, "is not @relation, @attribute NAME TYPE, or @data")
        raise InputError(f"{self.text.file.name} has no @data line. Check that it is whole ARFF.")

    def rows(self, attributes: list[_Attribute], skip: int) -> Iterator[list[str]]:
        """The cells of each row after the first `skip` lines, with "" for a missing value."""
        unlisted = [attribute.unlisted for attribute in attributes]
        for number, line in self._lines(skip):
            if re.search(r",\s*\{[\d.\s]+\}$", line):
                raise self._error(number, "has a weight, but every row counts once here")
            if line[0] == "{" and line[-1] == "}":
                cells = self._sparse(line[1:-1].strip(), len(attributes), number)
            else:
                cells = dict(enumerate(self._values(line, number)))
                if len(cells) != len(attributes):
                    found = f"has {count(len(cells), 'value')} for {len(attributes)} attributes"
                    raise self._error(number, found)
            row = unlisted.copy()
            for i, cell in cells.items():
                name, _, levels, _, date_format = attributes[i]
                if cell and levels and cell not in levels:
                    raise self._error(number, f"has {cell!r}, which {name!r} does not declare")
                row[i] = _date(cell, date_format) if date_format else cell
            yield row

    def _lines(self, skip: int) -> Iterator[tuple[int, str]]:
        """The number and text of each line that is not blank once its comment is removed."""
        for number, line in enumerate(islice(self.text.lines(), skip, None), skip + 1):
            if bare := (_COMMENT.sub(r"\1", line) if "%" in line else line).strip():
                yield number, bare

    def _attribute(self, name: str, kind: str, number: int) -> _Attribute:
        if kind[0] == "{" and kind[-1] == "}":
            levels = self._values(kind[1:-1], number)
            return _Attribute(name, levels[0], frozenset(levels))
        word = kind.split()[0].lower()
        if word not in (*_NUMERIC, "string", "date"):
            raise self._error(
                number, f"has the type {kind!r}, not numeric, string, date or {{...}}"
            )
        if word == "date" and (pattern := _unquoted(kind[4:].strip())):
            fields = re.finditer(r"'([^']*)'|(\w)\2*|.", pattern)
            as_python = "".join(f[1] or _DATE_FIELDS.get(f[0], f[0]) for f in fields)
            return _Attribute(name, "", date_format=as_python)
        return _Attribute(name, "0" if word in _NUMERIC else "", is_string=word == "string")

    def _values(self, line: str, number: int) -> list[str]:
        if "'" in line or '"' in line:
            return [_value(found[1]) for found in self._scan(_VALUE, line, number)]
        cells = line.split("," if "," in line or "\t" not in line else "\t")
        return ["" if cell == "?" else cell for cell in map(str.strip, cells)]

    def _sparse(self, line: str, width: int, number: int) -> dict[int, str]:
        entries = list(self._scan(_ENTRY, line, number)) if line else []
        cells = {int(found[1]): _value(found[2]) for found in entries}
        if len(cells) < len(entries) or max(cells, default=0) >= width:
            raise self._error(number, f"repeats an index, or has one above {width - 1}")
        return cells

    def _scan(self, pattern: re.Pattern[str], line: str, number: int) -> Iterator[re.Match[str]]:
        """Matches that cover the line. The last group of each is its comma."""
        at = 0
        while found := pattern.match(line, at):
            yield found
            if not found[pattern.groups]:
                return
            at = found.end()
        raise self._error(number, f"cannot be read from {line[at : at + 30].strip()!r} on")

    def _error(self, number: int, what: str) -> InputError:
        return InputError(f"Line {number} of {self.text.file.name} {what}. Correct the line.")


def _date(cell: str, pattern: str) -> str:
    """A date in ISO form, so that one such as 20240131 is not taken for a number."""
    with suppress(ValueError, re.error):
        return datetime.strptime(cell, pattern).isoformat()
    return cell


def _value(token: str) -> str:
    return "" if token == "?" else _unquoted(token)


def _unquoted(token: str) -> str:
    if not token.startswith(("'", '"')):
        return token
    return re.sub(r"\\(.)", lambda found: _ESCAPED.get(found[1], found[1]), token[1:-1])
