"""The CSV dialect of a file: its delimiter, and how its cells are quoted.

CSV readers accept malformed quoting silently, and an unclosed quote mark then swallows the rows
after it. So the whole file is checked against a dialect before any of it is read with that one.
"""

import csv
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from statistics import mode

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fourfold.errors import InputError
from fourfold.io.file import Text

DELIMITERS = "\t;|,"
"""Where several fit equally the first is taken, as text is least likely to hold it."""

_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
_SPELT = {"\\t": "\t", "tab": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_QUOTED_CELL = r'^ *"((?:[^"]|"")*)" *$'


@dataclass(frozen=True)
class Dialect:
    """How one file separates and quotes its cells. A space stands for any run of spaces."""

    delimiter: str
    quoted: bool = True  # if not, every delimiter ends a cell and every line ends a row
    multiline: bool = False  # a quoted cell may hold line breaks
    padded: bool = False  # spaces may come before an opening quote mark
    escape: str | None = None  # what comes before a quote mark inside a quoted cell

    @classmethod
    def of(cls, text: Text, delimiter: str) -> "Dialect":
        """The strictest dialect in which the whole file is well formed."""
        plain = cls(delimiter, padded=delimiter == " ")
        multiline = replace(plain, multiline=True)
        others = replace(multiline, padded=True), replace(multiline, escape="\\")
        fitting = (each for each in (plain, multiline, *others) if each._fits(text))
        return next(fitting, replace(plain, quoted=False))

    def rows(self, lines: Iterable[str], strict: bool = False) -> Iterator[tuple[range, list[str]]]:
        """The line numbers and cells of each row, by Python's reader, which allows uneven rows."""
        csv.field_size_limit(2**31 - 1)
        if self.delimiter == " ":
            lines = (line.strip().expandtabs(1) + "\n" for line in lines)
        reader = csv.reader(
            lines,
            delimiter=self.delimiter,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            escapechar=self.escape,
            skipinitialspace=self.padded,
            strict=strict,
        )
        first = 1
        for cells in reader:
            yield range(first, first := reader.line_num + 1), cells

    def notes(self, text: Text) -> list[str]:
        """What the user should know if quote marks may have been taken for what they are not."""
        rows = replace(self, quoted=True).rows(text.lines(), strict=not self.quoted)
        line = 1
        try:
            for lines, _ in rows if self.multiline or not self.quoted else ():
                if self.multiline and len(lines) > 1:
                    return [f"Quoted cells hold line breaks, first in lines {line} to {lines[-1]}."]
                line = lines.stop
        except csv.Error:
            return [f"Line {line} has a stray quote mark, so every separator ends a cell."]
        return []

    def _fits(self, text: Text) -> bool:
        """Whether each cell that opens with a quote mark also closes with one."""
        mark, pad = rf"\x{{{ord(self.delimiter):x}}}", " *" if self.padded else ""
        inside = r'[^"]|""' if self.multiline else r'[^"\r\n]|""'
        inside, escape = (r'[^"\\]|""|\\["\\]', r"\\") if self.escape else (inside, "")
        bare = rf' *([^ "{mark}{escape}\r\n][^{mark}{escape}\r\n]*)?'
        opening = rf'{pad}"({inside})*'
        cell = rf'({opening}" *|{bare})'
        before = rf"^({cell}[{mark}\r\n])*"
        is_open = False
        for block in text.blocks():
            if b'"' in block or self.escape:
                if not (is_open or self.escape) and _is_strict(block, self.delimiter):
                    continue
                content = pa.array([b'"' + block if is_open else block]).view(pa.string())
                is_open = not _matches(content, f"{before}{cell}$")
                if is_open and not _matches(content, f"{before}{opening}$"):
                    return False
        return not is_open


def given_delimiter(option: str | None) -> str | None:
    """The character that --delimiter gives or names."""
    delimiter = _SPELT.get((option or "").lower(), option)
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise InputError(f"--delimiter is {option!r}; give one character, or 'tab'.")
    return delimiter


def guess_delimiter(lines: Sequence[str], columns: int) -> str:
    """The delimiter that gives the most rows `columns` cells or, if that is 0, the usual number."""

    def evenness(delimiter: str) -> float:
        rows = islice(Dialect(delimiter, padded=True).rows(lines), 200)
        sizes = [len(cells) for _, cells in rows if any(cells)]
        usual = columns or mode(sizes[len(sizes) // 2 :] or [1])  # below any titles
        return sizes.count(usual) / len(sizes) if usual > 1 and sizes else 0

    scores = {mark: evenness(mark) for mark in DELIMITERS}
    if max(scores.values()) > 0:
        return max(scores, key=scores.__getitem__)
    return " " if evenness(" ") > 0.9 else max(reversed(DELIMITERS), key=lines[0].count)


def delimiter_name(delimiter: str) -> str:
    return _NAMES.get(delimiter, repr(delimiter))


def unquoted(cells: pa.Array) -> pa.Array:
    """Cells that were split without regard to quoting, with the well-formed ones unquoted."""
    inner = pc.replace_substring(pc.replace_substring_regex(cells, _QUOTED_CELL, r"\1"), '""', '"')
    return pc.if_else(pc.match_substring_regex(cells, _QUOTED_CELL), inner, cells)


def _is_strict(block: bytes, delimiter: str) -> bool:
    """Whether quote marks only enclose whole cells of one line, or are doubled inside them.

    This common case is decided on bitmaps, several times faster than by the regular expression.
    A byte is inside quotes if the marks up to it are odd in number.
    """
    octets = np.frombuffer(block + b"\n" * (64 - len(block) % 64), np.uint8)
    quote, mark, lf, cr = (
        np.packbits(octets == ord(each), bitorder="little").view("<u8")
        for each in ('"', delimiter, "\n", "\r")
    )
    inside = quote.copy()
    for shift in (1, 2, 4, 8, 16, 32):
        inside ^= inside << shift
    inside[1:] ^= -np.bitwise_xor.accumulate(inside[:-1] >> 63)
    text = ~(quote | mark | lf | cr)
    after_text, before_text = text << 1, text >> 1
    after_text[1:] |= text[:-1] >> 63
    before_text[:-1] |= text[1:] << 63
    wrong = inside & (lf | cr | quote & after_text) | ~inside & quote & before_text
    return delimiter.isascii() and not wrong.any()


def _matches(content: pa.Array, pattern: str) -> bool:
    return pc.match_substring_regex(content, pattern)[0].as_py()
