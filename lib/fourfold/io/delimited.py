"""CSV and other delimited text. Every cell is read as a string."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from fourfold import progress
from fourfold.config import Settings
from fourfold.errors import InputError
from fourfold.execution import pipelined
from fourfold.io.dialect import Dialect, delimiter_name, given_delimiter
from fourfold.io.file import File, Opened, Text, batch_of_columns, string_batches, string_schema
from fourfold.io.header import NO_HEADER, SAMPLE_ROWS, Header, wanted_among
from fourfold.io.records import is_number, is_remark, records, without_end
from fourfold.io.values import BLANKS
from fourfold.text import count, shorten

_BASKETS = " If each line lists one row's items, give --format baskets."
_BLOCK_BYTES = 2**22
_WIDE, _WIDE_BYTES = 2000, 2**23  # the columns and bytes from which a kernel repays loading it
_ON_NEW_ROWS = ("score", "check")
_TAG = "\ufdd0"  # a noncharacter, which marks a cell as quoted until the row has been split


def open_csv(file: File, settings: Settings) -> Opened:
    """Find the dialect and the header."""
    reader = _Reader.of(file, settings)
    header, text, delimiter = reader.header, reader.text, reader.dialect.delimiter
    literal, blanked = (
        ({}, {}) if settings.na else reader.literals(settings.command in _ON_NEW_ROWS)
    )
    notes = list(header.notes)
    return Opened(
        header.schema(literal),
        lambda _: reader.batches(notes, literal),
        f"text separated by {delimiter_name(delimiter)}, in {text.encoding}",
        notes,
        decimal="," if delimiter == ";" else ".",
        advice="" if settings.columns else NO_HEADER + _BASKETS,
        locate=reader.locate,
        blanked=blanked,
        varies=bool(literal) or (reader.is_like_r and any("NA" in row for row in reader.sample)),
    )


def is_table(file: File, settings: Settings) -> bool:
    """Whether a file that might hold baskets has even rows, under names that are in no row."""
    if len(settings.columns) > 1 or settings.header:
        return True
    if settings.columns or re.fullmatch(rb"[\d\s]*", file.head(2**9)):
        return False
    with suppress(InputError):
        reader = _Reader.of(file, settings)
        names, rows = reader.header.names, [row for row in reader.sample if without_end(row)]
        return (
            min(len(names), len(rows)) > 1
            and sum(not reader.fits(row) for row in rows) <= len(rows) / 10
            and not any(map(is_number, names))
            and all(map(set(names).isdisjoint, rows))
            and (not settings.response or wanted_among(names, settings) > 0)
        )
    return False


@dataclass(frozen=True)
class _Reader:
    """Reads the rows below the header, a block at a time."""

    text: Text
    dialect: Dialect
    header: Header
    sample: list[list[str]]  # the first of those rows
    skip: int  # the number of lines above them
    has_given_names: bool

    @classmethod
    def of(cls, file: File, settings: Settings) -> "_Reader":
        text, above = Text.of(file, settings.encoding), (settings.header or 1) - 1
        lines = text.sample(above + 60)
        delimiter = given_delimiter(settings.delimiter)
        dialect = Dialect.guess(lines[above:] or lines, delimiter, len(settings.columns))
        dialect = dialect.with_escapes(text)
        rows = dialect.rows(dialect.standard(text.blocks(2**16)))
        sample = list(islice(rows, min(above + SAMPLE_ROWS, len(lines))))
        if not any(without_end(cells) for _, cells in sample):
            raise file.is_empty()
        header = Header.find({at.start: cells for at, cells in sample}, settings, file.name)
        skip = next((at[-1] for at, _ in sample if header.end in at), 0)
        body = [cells for at, cells in sample if at.start > skip]
        return cls(text, dialect, header, body, skip, bool(settings.columns))

    @property
    def is_like_r(self) -> bool:
        """Whether the file starts with a quoted name, as when all text is quoted."""
        return self.text.file.head(1) == b'"'

    def fits(self, cells: list[str]) -> bool:
        """Whether a row has a cell for each name. Some programs add a delimiter after the last."""
        width = len(self.header.names)
        return len(cells) == width or len(without_end(cells)) <= width < len(cells)

    def batches(self, notes: list[str], literal: dict[str, list[str]]) -> Iterator[pa.RecordBatch]:
        """The records. In a column with `literal` spellings, the same ones unquoted are null."""
        for batch in self._records(notes, {word for each in literal.values() for word in each}):
            if literal:
                columns = map(_untagged, batch.columns, map(literal.get, self.header.names))
                batch = pa.record_batch(list(columns), batch.schema)
            yield batch
        notes.extend(note for note in self._quoting_notes() if note not in notes)

    def literals(self, is_new: bool) -> tuple[dict[str, list[str]], dict[str, dict[str, int]]]:
        """Where "NA" is quoted in a file that also has it bare, and how often it is bare there.

        An earlier result may take "NA" for a value, so in new rows from R each bare one is marked.
        """
        if self.text.file.declared:
            return self.text.file.declared.literals, {}
        seen = {"NA"}.union(*map(set(BLANKS).intersection, self.sample))
        words = [w for w in sorted(seen) if self.text.holds(self._quoted(w)) and self._is_bare(w)]
        marks_all = is_new and self.is_like_r and self._is_bare("NA")
        words = sorted({*words, "NA"}) if marks_all else words
        found = Counter[tuple[str, str]]()
        spellings = pa.array([*words, *(_TAG + word for word in words)], pa.string())
        for batch in self._records([], words) if words else ():
            for name, column in zip(self.header.names, batch.columns):
                for each in column.filter(pc.is_in(column, spellings)).value_counts().to_pylist():
                    found[name, each["values"]] += each["counts"]
        bare = {word for _, word in found if word in words}
        quoted = {
            n: [w for w in words if w in bare and (marks_all or found[n, _TAG + w])]
            for n, _ in found
        }
        literal = {name: own for name, own in quoted.items() if own}
        blanked = {n: {w: found[n, w] for w in own if found[n, w]} for n, own in literal.items()}
        return literal, {name: counts for name, counts in blanked.items() if counts}

    def locate(self, record: int) -> str:
        return f"line {self._line_of(record)}"

    @cached_property
    def _line_of(self) -> Callable[[int], int]:
        return self.header.positions((at.start, x) for at, x in self._rows() if self.fits(x))

    def _records(self, notes: list[str], tagged: Collection[str]) -> Iterator[pa.RecordBatch]:
        def batches() -> Iterator[pa.RecordBatch]:
            # The files of a folder are tasks, which use the cores already.
            each = map if self.text.file.declared else pipelined
            with progress.counting(self.text.nbytes) as done:
                for size, found in each(partial(self._split, tagged), self._blocks()):
                    yield from found
                    done.advance(size)

        header = self.header
        for batch in records(batches(), header.cells, header.keeps_empty, self.text.file, notes):
            if batch.column(batch.num_columns - 1).null_count:  # a short row that is no footnote
                raise self._uneven()
            yield batch

    def _split(self, tagged: Collection[str], block: bytes) -> tuple[int, Iterable[pa.RecordBatch]]:
        """A block's size and its rows."""
        for word in tagged:
            block = block.replace(self._quoted(word), self._quoted(_TAG + word))
        if not block.isascii():
            block.decode()  # only to refuse what is not UTF-8
        return len(block), self._by_kernel(block) or self._by_arrow(block) or self._by_python(block)

    def _blocks(self) -> Iterator[bytes]:
        """The rows below the header, in standard quoting."""
        longest = max((sum(map(len, cells)) + len(cells) for cells in self.sample[:9]), default=0)
        size = min(max(_BLOCK_BYTES, _BLOCK_BYTES // 2**11 * longest), 2**26)
        skip = self.skip
        for block in self.dialect.standard(self.text.blocks(size)):
            if skip:
                ends = [found.end() for found in islice(re.finditer(rb"\r\n?|\n|\Z", block), skip)]
                block, skip = block[ends[-1] :], skip - len(set(ends))
            if block:
                yield block

    def _rows(self) -> Iterator[tuple[range, list[str]]]:
        """The lines and the cells of each row below the header, for messages."""
        for at, cells in self.dialect.rows(self._blocks()):
            yield range(at.start + self.skip, at.stop + self.skip), cells

    def _by_kernel(self, block: bytes) -> list[pa.RecordBatch] | None:
        """The rows of a large block of a wide table, unless they are uneven."""
        width = len(self.header.names)
        cells = width >= _WIDE and len(block) > _WIDE_BYTES and self.dialect.by_column(block, width)
        return [batch_of_columns(cells, self._schema)] if cells else None

    @cached_property
    def _schema(self) -> pa.Schema:
        return string_schema(self.header.names)

    def _by_arrow(self, block: bytes) -> list[pa.RecordBatch] | None:
        """A block's rows, unless they are uneven or Arrow cannot split at the delimiter."""
        dialect, width = self.dialect, len(self.header.names)
        if not dialect.is_simple:
            return None
        reading, converting = self._arrow_options
        parsing = csv.ParseOptions(
            delimiter=dialect.delimiter,
            quote_char=dialect.quote.encode() in block and dialect.quote,
            newlines_in_values="multiline" in dialect.seen,
            ignore_empty_lines=self.header.keeps_empty,
        )
        try:
            table = csv.read_csv(pa.BufferReader(block), reading, parsing, converting)
        except pa.ArrowInvalid:
            return None
        if any(without_end(table[i].unique().to_pylist()) for i in range(width, table.num_columns)):
            return None
        return (table.select(range(width)) if table.num_columns > width else table).to_batches()

    @cached_property
    def _arrow_options(self) -> tuple[csv.ReadOptions, csv.ConvertOptions]:
        names, first = self.header.names, next(filter(without_end, self.sample), [])
        names = names + [f"\0{i}" for i in range(len(names), len(first))]  # after a last delimiter
        reading = csv.ReadOptions(column_names=names, use_threads=False, block_size=2**31 - 1)
        return reading, csv.ConvertOptions(column_types=string_schema(names), check_utf8=False)

    def _by_python(self, block: bytes) -> Iterator[pa.RecordBatch]:
        """A block's rows. An uneven one, which may yet be a footnote, ends in nulls."""
        width = len(self.header.names)

        def rows() -> Iterator[list]:
            for _, cells in self.dialect.rows([block]):
                if self.fits(cells):
                    yield cells[:width]
                elif not without_end(cells):
                    yield from [] if self.header.keeps_empty else [[""] * width]
                elif len(cells) < width:
                    yield cells + [None] * (width - len(cells))
                elif width > 1 and is_remark(cells[0]):
                    yield [self.dialect.delimiter.join(cells)] + [None] * (width - 1)
                else:
                    raise self._uneven()

        return string_batches(rows(), self.header.names)

    def _uneven(self) -> InputError:
        """The error for the first row that has too few or too many cells."""
        at, cells = next(
            row for row in self._rows() if without_end(row[1]) and not self.fits(row[1])
        )
        expected = "--columns names" if self.has_given_names else "the header has"
        return InputError(
            f"Line {at.start} of {self.text.file.name} has {count(len(cells), 'cell')}, but "
            f"{expected} {len(self.header.names)}. Correct the line, or give --delimiter if cells "
            f"are not separated by {delimiter_name(self.dialect.delimiter)}.{_BASKETS}"
        )

    def _quoting_notes(self) -> Iterator[str]:
        """What the user should know if quote marks may have been taken for what they are not."""
        if cell := self.dialect.seen.get("unclosed"):
            yield f"A quote mark that encloses no cell is text, first in {shorten(cell, 40)!r}."
        if "multiline" in self.dialect.seen:
            for at in islice((at for at, _ in self._rows() if len(at) > 1), 1):
                yield f"Quoted cells hold line breaks, first in lines {at[0]} to {at[-1]}."

    def _is_bare(self, word: str) -> bool:
        """Whether some cell ends with a word and no quote mark."""
        pattern = f"{re.escape(word)}(?![^{re.escape(self.dialect.delimiter)}\r\n])".encode()
        return any(re.search(pattern, block) for block in self.text.blocks())

    def _quoted(self, word: str) -> bytes:
        return f"{self.dialect.quote}{word}{self.dialect.quote}".encode()


def _untagged(column: pa.Array, literal: list[str] | None) -> pa.Array:
    # In this order, as the `if_else` of pyarrow 21 garbles a slice of strings.
    bare = pc.replace_substring(column, _TAG, "")
    return pc.if_else(pc.is_in(column, pa.array(literal)), None, bare) if literal else bare
