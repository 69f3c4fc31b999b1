"""The CSV dialect of a file: its delimiter, and how its cells are quoted.

CSV readers accept malformed quoting silently, and an unclosed quote mark then swallows the rows
after it. So any cell that departs from RFC 4180 is rewritten to follow it before a reader sees it.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, pairwise
from statistics import mode

import numpy as np
import pyarrow as pa

from fourfold.errors import InputError
from fourfold.io.file import Text

DELIMITERS = "\t;|,"
"""Where several fit equally the first is taken, as text is least likely to hold it."""

_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
_SPELT = {"\\t": "\t", "tab": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_LONGEST_CELL = 2**24  # a quote mark that is still open after this many characters is text


@dataclass(frozen=True)
class Dialect:
    """How one file separates and quotes its cells. A space stands for any run of spaces."""

    delimiter: str
    quote: str = '"'
    escapes: bool = False  # whether a backslash in a quoted cell escapes a quote mark or itself
    seen: dict[str, str] = field(default_factory=dict)  # the first "unclosed" and "multiline" cell

    @classmethod
    def guess(cls, lines: Sequence[str], delimiter: str | None, columns: int) -> "Dialect":
        """The dialect that gives the most lines `columns` cells or, if that is 0, the usual number.

        A first line such as `sep=;`, which Excel reads, settles the delimiter.
        """
        sample = "".join(lines[:200])
        if declared := re.match(r'(?i)"?sep=([^"\r\n])"?[,;\t]*[\r\n]', sample):
            delimiter = delimiter or declared[1]
        if delimiter:
            return cls._with_quote(delimiter, sample)
        found = [cls._with_quote(mark, sample) for mark in DELIMITERS if mark in sample]
        scores = [each._evenness(sample, columns) for each in found]
        if any(scores):
            return found[scores.index(max(scores))]
        if (spaces := cls._with_quote(" ", sample))._evenness(sample, columns) > 0.9:
            return spaces
        return cls._with_quote(max(reversed(DELIMITERS), key=lines[0].count), sample)

    def with_escapes(self, text: Text) -> "Dialect":
        """The dialect, with escapes if they explain quote marks that are otherwise malformed."""
        escaped = f"\\{self.quote}".encode()
        for block in text.blocks() if text.holds(escaped) else ():
            if escaped in block and not self._is_strict(block, multiline=True):
                bare = re.sub(rb"\\.", b"_", block)
                return replace(self, escapes=self._is_strict(bare, multiline=True))
        return self

    @property
    def is_simple(self) -> bool:
        """Whether one byte separates the cells."""
        return self.delimiter != " " and self.delimiter.isascii()

    def standard(self, blocks: Iterable[bytes]) -> Iterator[bytes]:
        """Blocks of whole lines as blocks of whole rows in standard quoting, on the same lines."""
        rest = b""
        for block, following in pairwise(chain(blocks, [None])):
            block, rest = rest + (block or b""), b""
            if self.quote.encode() in block and (self.escapes or not self._is_strict(block)):
                whole, unfinished = self._rewritten(block.decode(), is_last=following is None)
                block, rest = whole.encode(), unfinished.encode()
            if block:
                yield block

    def rows(self, blocks: Iterable[bytes]) -> Iterator[tuple[range, list[str]]]:
        """The line numbers and cells of each row of standard blocks. Rows may be uneven."""
        csv.field_size_limit(2**31 - 1)
        lines: Iterable[str] = chain.from_iterable(
            io.TextIOWrapper(io.BytesIO(block), "utf-8", newline="") for block in blocks
        )
        if is_spaced := self.delimiter == " ":
            lines = (line.strip().expandtabs(1) + "\n" for line in lines)
        reader = csv.reader(
            lines, delimiter=self.delimiter, quotechar=self.quote, skipinitialspace=is_spaced
        )
        first = 1
        for cells in reader:
            yield range(first, first := reader.line_num + 1), cells

    def by_column(self, block: bytes, width: int) -> pa.Array | None:
        """The cells of a standard block, column by column, if each line has `width` of them."""
        from fourfold.io.delimited_kernels import split_lines

        if not self.is_simple:
            return None
        lines = list(_lines(block))
        starts, ends = (np.array(each, np.int64) for each in zip(*lines))
        if (ends - starts < width - 1).any() or any(block.find(b"\r", *x) >= 0 for x in lines):
            return None
        offsets, cells = np.zeros(len(lines) * width + 1, np.int32), np.empty(len(block), np.uint8)
        marks = ord(self.delimiter), ord(self.quote)
        if not split_lines(np.frombuffer(block, np.uint8), *marks, starts, ends, offsets, cells):
            return None
        buffers = pa.py_buffer(offsets), pa.py_buffer(cells[: offsets[-1]])
        return pa.StringArray.from_buffers(len(offsets) - 1, *buffers)

    def split(self, text: str) -> list[list[str]]:
        """The cells of each row of a short text."""
        whole = self._rewritten(text, is_last=True)[0] if self.quote in text else text
        return [cells for _, cells in self.rows([whole.encode()])]

    @classmethod
    def _with_quote(cls, delimiter: str, sample: str) -> "Dialect":
        """Apostrophes are the quote marks if they enclose a delimiter, or a cell on most lines."""
        double, single = cls(delimiter), cls(delimiter, "'")
        if "'" not in sample:
            return double
        cells = list(single._quoted_cell.finditer(sample))
        closed = [cell[0] for cell in cells if cell.lastgroup in ("doubled", "escaped")]
        if len(closed) < 0.9 * len(cells) or len(closed) <= sample.count('"') / 8:
            return double
        is_usual = len(closed) >= len(sample.splitlines()) / 2
        is_needed = '"' not in sample and single._evenness(sample) > double._evenness(sample)
        return single if is_usual or is_needed else double

    def _evenness(self, sample: str, columns: int = 0) -> float:
        """The share of rows that have the usual number of cells, if that is at least 2."""
        # Past the last quote mark cells need only be counted, which matters in a wide table.
        plain = sample.find("\n", sample.rfind(self.quote) + 1) + 1 if self.is_simple else 0
        quoted, rest = (sample[:plain], sample[plain:]) if plain else (sample, "")
        sizes = [len(cells) for cells in self.split(quoted) if any(cells)]
        lines = rest.replace("\r", "\n").split("\n")
        sizes += [x.count(self.delimiter) + 1 for x in lines if x.lstrip(self.delimiter)]
        usual = columns or mode(sizes[len(sizes) // 3 :] or [1])  # below any titles
        if self.delimiter == " " and sizes[2:] and sizes[0] == usual - 1 > 1:
            sizes[0] = usual  # R writes no name above its row names
        return sizes.count(usual) / len(sizes) if usual > 1 and sizes else 0

    @cached_property
    def _quoted_cell(self) -> re.Pattern[str]:
        """Matches a cell that starts with a quote mark. The last group tells how it is written."""
        q, is_spaced = self.quote, self.delimiter == " "
        ends, pad = (r" \t\r\n", "") if is_spaced else (re.escape(self.delimiter) + r"\r\n", " *+")
        forms = [
            # A cell that reaches the end of the block may be closed in the next one.
            rf"(?P<{name}>{inside})(?:{q}{pad}(?![^{ends}])|(?P<{name}_open>\Z))"
            for name, inside in [
                ("doubled", rf"(?:[^{q}]++|{q}{q})*+"),
                ("escaped", rf"(?:[^{q}\\]++|\\.|{q}{q})*+"),
            ]
        ]
        first, second = reversed(forms) if self.escapes else forms
        return re.compile(rf"(?s)(?<![^{ends}]){pad}{q}(?:{first}|{second}|[^{ends}]*)")

    def _rewritten(self, text: str, is_last: bool) -> tuple[str, str]:
        """The whole rows of a text in standard quoting, and what is left of it."""
        cells, end = self._quoted_cells(text, is_last)
        q, parts, at = self.quote, list[str](), 0
        for cell in cells:
            if cell.lastgroup == "doubled":
                inside = cell["doubled"]
            elif cell.lastgroup == "escaped":
                inside = re.sub(rf"\\(\\)|\\({q})", r"\1\2\2", cell["escaped"])
            else:
                self.seen.setdefault("unclosed", cell[0].strip())
                inside = cell[0].replace(q, q + q)
            if "\n" in inside or "\r" in inside:
                self.seen.setdefault("multiline", inside)
            parts += text[at : cell.start()], q, inside, q
            at = cell.end()
        return "".join([*parts, text[at:end]]), text[end:]

    def _quoted_cells(self, text: str, is_last: bool) -> tuple[list[re.Match[str]], int]:
        """The quoted cells of a text's whole rows, and where those rows end."""
        cells = list(self._quoted_cell.finditer(text))
        if cells and (cells[-1].lastgroup or "").endswith("_open"):
            start = cells.pop().start()
            if is_last or len(text) - start > _LONGEST_CELL:
                # Another quote mark and a letter after the end close no cell, and leave none open.
                closed = self._quoted_cell.finditer(f"{text}\n_{self.quote}_", start)
                return [*cells, *closed], len(text)
            while True:
                end = max(text.rfind("\n", 0, start), text.rfind("\r", 0, start)) + 1
                if not cells or cells[-1].end() <= end:
                    return cells, end
                start = cells.pop().start()
        return cells, len(text)

    def _is_strict(self, block: bytes, multiline: bool = False) -> bool:
        """Whether quote marks only enclose whole cells, or are doubled inside them.

        This common case is decided on bitmaps, many times faster than by the regular expression.
        A byte is inside quotes if the marks up to it are odd in number.
        """
        octets, words = np.frombuffer(block, np.uint8), len(block) // 64 + 1

        def bitmap(character: str) -> np.ndarray:
            bits = np.zeros(8 * words, np.uint8)
            if character.isascii() and character.encode() in block:
                packed = np.packbits(octets == ord(character), bitorder="little")
                bits[: len(packed)] = packed
            return bits.view("<u8")

        quote, line_end = bitmap(self.quote), bitmap("\n") | bitmap("\r")
        line_end[-1] |= np.uint64(1 << len(block) % 64)
        inside = quote.copy()
        for shift in (1, 2, 4, 8, 16, 32):
            inside ^= inside << shift
        inside[1:] ^= -np.bitwise_xor.accumulate(inside[:-1] >> 63)
        text = ~(quote | line_end | bitmap(self.delimiter))
        after_text, before_text = text << 1, text >> 1
        after_text[1:] |= text[:-1] >> 63
        before_text[:-1] |= text[1:] << 63
        wrong = quote & (inside & after_text | ~inside & before_text)
        return not (wrong.any() or (not multiline and (inside & line_end).any()))


def _lines(block: bytes) -> Iterator[tuple[int, int]]:
    """Where each line starts, and where it ends before LF or CR LF."""
    start = 0
    while start < len(block):
        end = block.find(b"\n", start) % (len(block) + 1)
        yield start, end - block.endswith(b"\r", start, end)
        start = end + 1


def given_delimiter(option: str | None) -> str | None:
    """The character that --delimiter gives or names."""
    delimiter = _SPELT.get((option or "").lower(), option)
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise InputError(f"--delimiter is {option!r}; give one character, or 'tab'.")
    return delimiter


def delimiter_name(delimiter: str) -> str:
    return _NAMES.get(delimiter, repr(delimiter))
