"""CSV and its relatives.

Arrow reads a file for as long as it is plain. From the first uneven row or line break in a cell,
the slower reader of `quoting` takes over, which bears stray quote marks and knows its lines.
"""

from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, takewhile
from statistics import mode

import pyarrow as pa

from fourfold.config import Settings
from fourfold.errors import InputError
from fourfold.io.file import File, Opened, Text, string_batches, string_schema
from fourfold.io.header import NO_HEADER, Header, without_end
from fourfold.io.quoting import Record, delimiter_name, given_delimiter, records
from fourfold.text import count

_BASKETS = " If each line lists one row's items, give --format baskets."
_MARKS = "\t;|,"  # where several fit equally, the one that text is least likely to hold
_SAMPLED = 200  # rows


def open_csv(file: File, settings: Settings) -> Opened:
    text = Text.of(file, settings.encoding)
    lines = text.sample()
    delimiter = given_delimiter(settings.delimiter) or _guess_delimiter(lines, settings)
    sample = list(islice(records(lines, delimiter), _SAMPLED))
    if not any(cell.strip() for record in sample for cell in record.cells):
        raise file.is_empty()
    header = Header.find([record.cells for record in sample], settings)
    reader = _Reader(text, delimiter, header, sample, bool(settings.columns))
    reader.check_sample()
    notes = header.notes
    return Opened(
        string_schema(header.names),
        lambda _: header.records(reader.batches(), file.name, notes),
        f"text separated by {delimiter_name(delimiter)}, in {text.encoding}",
        notes,
        decimal="," if delimiter == ";" else ".",
        advice="" if settings.columns else NO_HEADER + _BASKETS,
        locate=reader.locate,
    )


def _guess_delimiter(lines: list[str], settings: Settings) -> str:
    """The mark that cuts the most lines into the usual number of cells, or else spaces."""

    def evenness(delimiter: str) -> float:
        sizes = [len(r.cells) for r in islice(records(lines, delimiter), _SAMPLED) if any(r.cells)]
        usual = len(settings.columns) or mode(sizes[len(sizes) // 2 :] or [1])  # below any titles
        return sizes.count(usual) / len(sizes) if usual > 1 and sizes else 0

    scores = {mark: evenness(mark) for mark in _MARKS}
    if max(scores.values()) > 0:
        return max(scores, key=scores.__getitem__)
    return " " if evenness(" ") > 0.9 else max(reversed(_MARKS), key=lines[0].count)


@dataclass(frozen=True)
class _Reader:
    text: Text
    delimiter: str
    header: Header
    sample: list[Record]
    has_given_names: bool

    def check_sample(self) -> None:
        """Refuse an uneven row now. A cell that the sample cuts short looks non-standard."""
        for record in takewhile(lambda each: each.standard, self.sample[self.header.first_row :]):
            self._fitted(record)

    def locate(self, row: int) -> str:
        return f"line {self.header.position(self._rows(), row)}"

    def batches(self) -> Iterator[pa.RecordBatch]:
        done: int | None = 0
        body = self.sample[self.header.first_row :]
        if body and self.delimiter.isascii() and all(record.standard for record in body):
            done = yield from self._plain_batches(body)
        if done is not None:
            rows = (cells for _, cells in islice(self._rows(), done, None))
            yield from string_batches(rows, self.header.names)

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        """The line and the cells of each row after the header."""
        every = records(self.text.lines(), self.delimiter)
        for record in islice(every, self.header.first_row, None):
            if cells := self._fitted(record):
                yield record.line, cells

    def _plain_batches(self, body: list[Record]) -> Generator[pa.RecordBatch, None, int | None]:
        """Yield batches; return None at the end of the file, else how many rows there were."""
        from pyarrow import csv

        names, done = self.header.names, 0
        spare = [f"\0{i}" for i in range(len(names), len(body[0].cells))]  # after a last delimiter
        longest = max(sum(map(len, r.cells)) + len(r.cells) for r in self.sample)
        reading = csv.ReadOptions(
            column_names=names + spare,
            skip_rows=body[0].line - 1,
            encoding=self.text.encoding,
            block_size=min(max(2**22, 2**11 * longest), 2**26),
        )
        parsing = csv.ParseOptions(delimiter=self.delimiter, newlines_in_values=True)
        as_text = csv.ConvertOptions(column_types=string_schema(names + spare))
        with suppress(pa.ArrowInvalid), self.text.file.open() as stream:
            for batch in csv.open_csv(stream, reading, parsing, as_text):
                if _has_line_break(batch) or any(_content(batch[name]) for name in spare):
                    return done
                done += batch.num_rows
                yield batch.drop_columns(spare) if spare else batch
            return None
        return done

    def _fitted(self, record: Record) -> list[str] | None:
        """A record's cells, one for each column; None for an empty line."""
        cells, width = record.cells, len(self.header.names)
        if len(cells) == width and cells != [""]:
            return cells
        if not (filled := without_end(cells)) and len(cells) < max(2, width):
            return None
        if len(filled) <= width < len(cells):
            return cells[:width]
        expected = f"--columns names {width}" if self.has_given_names else f"the header has {width}"
        raise InputError(
            f"Line {record.line} of {self.text.file.name} has {count(len(cells), 'cell')}, but "
            f"{expected}. Correct the line, or give --delimiter if cells are not separated by "
            f"{delimiter_name(self.delimiter)}.{_BASKETS}"
        )


def _has_line_break(batch: pa.RecordBatch) -> bool:
    return any(b"\n" in each or b"\r" in each for each in map(_content, batch.columns))


def _content(strings: pa.Array) -> bytes:
    return strings.buffers()[2].to_pybytes()
