"""CSV and other delimited text. Every cell is read as a string, in one dialect for the file."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import pyarrow as pa
from pyarrow import csv

from fourfold.config import Settings
from fourfold.errors import InputError
from fourfold.io.dialect import Dialect, delimiter_name, given_delimiter, guess_delimiter, unquoted
from fourfold.io.file import File, Opened, Text, string_batches, string_schema
from fourfold.io.header import NO_HEADER, SAMPLE_ROWS, Header, without_end
from fourfold.text import count

_BASKETS = " If each line lists one row's items, give --format baskets."
_BLOCK_BYTES = 2**22


def open_csv(file: File, settings: Settings) -> Opened:
    """Find the dialect and the header, and refuse an uneven row among the first."""
    text = Text.of(file, settings.encoding)
    lines = text.sample()
    delimiter = given_delimiter(settings.delimiter) or guess_delimiter(lines, len(settings.columns))
    dialect = Dialect.of(text, delimiter)
    rows = (row for row in dialect.rows(text.lines()) if row[1])
    sample = list(islice(rows, min(SAMPLE_ROWS, len(lines))))
    cells = [c if dialect.quoted else unquoted(pa.array(c)).to_pylist() for _, c in sample]
    if not any(map(without_end, cells)):
        raise file.is_empty()
    header = Header.find(cells, settings)
    body = sample[header.first_row :]
    reader = _Reader(text, dialect, header.names, body, bool(settings.columns))
    for numbers, row in body:
        reader.is_row(numbers.start, row)
    notes = header.notes + dialect.notes(text)
    return Opened(
        string_schema(header.names),
        lambda _: header.records(reader.batches(), file.name, notes),
        f"text separated by {delimiter_name(delimiter)}, in {text.encoding}",
        notes,
        decimal="," if delimiter == ";" else ".",
        advice="" if settings.columns else NO_HEADER + _BASKETS,
        locate=lambda row: f"line {header.position(reader.rows(), row)}",
    )


@dataclass
class _Reader:
    """Reads the rows below the header."""

    text: Text
    dialect: Dialect
    names: list[str]
    sample: list[tuple[range, list[str]]]  # the first of those rows, with their line numbers
    has_given_names: bool

    def __post_init__(self) -> None:
        # Some programs end each row with a delimiter, which adds a cell that is always empty.
        first = next((cells for _, cells in self.sample if without_end(cells)), [])
        self.width = max(len(first), len(self.names))

    def batches(self) -> Iterator[pa.RecordBatch]:
        """All the rows. Arrow cannot skip spaces, nor split at a character beyond ASCII."""
        if not self.sample:
            return
        if self.dialect.padded or not self.dialect.delimiter.isascii():
            batches = string_batches((cells for _, cells in self.rows()), self.names)
        else:
            batches = self._arrow_batches()
        for batch in batches:
            if not self.dialect.quoted:
                batch = pa.record_batch(list(map(unquoted, batch.columns)), self.names)
            yield batch

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """The line and the cells of each row. Arrow is faster, but does not count lines."""
        for lines, cells in self.dialect.rows(self.text.lines()):
            if lines.start >= self.sample[0][0].start and self.is_row(lines.start, cells):
                yield lines.start, cells[: len(self.names)]

    def is_row(self, line: int, cells: list[str]) -> bool:
        """True for a full row and False for a blank line. Any other line is refused."""
        named = len(self.names)
        if len(cells) == self.width and not without_end(cells[named:]):
            return True
        if not without_end(cells):
            return False
        expected = f"--columns names {named}" if self.has_given_names else f"the header has {named}"
        if self.width > named and len(without_end(cells)) <= named:
            expected = f"the rows above it have {self.width}"
        stray = "" if self.dialect.quoted else " ".join(["", *self.dialect.notes(self.text)])
        raise InputError(
            f"Line {line} of {self.text.file.name} has {count(len(cells), 'cell')}, but "
            f"{expected}.{stray} Correct the line, or give --delimiter if cells are not separated "
            f"by {delimiter_name(self.dialect.delimiter)}.{_BASKETS}"
        )

    def _arrow_batches(self) -> Iterator[pa.RecordBatch]:
        dialect = self.dialect
        unnamed = [f"\0{i}" for i in range(len(self.names), self.width)]
        longest = max(sum(map(len, cells)) + len(cells) for _, cells in self.sample)
        reading = csv.ReadOptions(
            column_names=self.names + unnamed,
            skip_rows=self.sample[0][0].start - 1,
            block_size=min(max(_BLOCK_BYTES, _BLOCK_BYTES // 2**11 * longest), 2**26),
        )
        parsing = csv.ParseOptions(
            delimiter=dialect.delimiter,
            quote_char=dialect.quoted and '"',
            escape_char=dialect.escape or False,
            newlines_in_values=dialect.multiline,
            invalid_row_handler=lambda row: (
                "error" if row.text.replace(dialect.delimiter, "").strip('" \t') else "skip"
            ),
        )
        as_text = csv.ConvertOptions(column_types=string_schema(reading.column_names))
        try:
            with self.text.utf8() as stream:
                for batch in csv.open_csv(stream, reading, parsing, as_text):
                    if any(without_end(batch[name].unique().to_pylist()) for name in unnamed):
                        raise pa.ArrowInvalid("a cell is in no column")
                    yield batch.drop_columns(unnamed) if unnamed else batch
        except pa.ArrowInvalid:
            for _ in self.rows():  # which refuses the row at fault, with its line
                pass
            raise
