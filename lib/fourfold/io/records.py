"""Telling the records of a text file or a worksheet from the rows around them.

Rows of units or of questions may lie above the records, and totals or footnotes below. Each is
recognised by how it differs from the records, and the notes say what was skipped.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fourfold.errors import InputError
from fourfold.io.file import File
from fourfold.io.table import quoted
from fourfold.io.values import binary_word, mask_of, numbers_of, trimmed
from fourfold.text import count

IMPORT_ID = '{"ImportId":'
"""How each cell starts in the third header row that Qualtrics writes."""

_FOOTER_ROWS = 30
_TAIL_ROWS, _TAIL_COLUMNS = 100, 40  # how much of a table's end its footer is judged from
_NUMBER = re.compile(r"(?i)[<>≤≥=$€£(+\-− ]*[.,]?\d[\d.,'’\s]*(e[+-]?\d+)?[%€)]?")
_REMARK = re.compile(
    r"#+ |#[a-z]|[*†‡©]+ ?\w|-- |https?://|\(?\d+ (rows?|records?)\b|[^\W\d][\w .]*(: |:$|：)"
)
_NO_RESULT = re.compile(
    r"(?i)[^\w%°$€£¥₹]*|#(?-i:[A-Z/0]+[!?]?)|\.[a-z]|<?n\.?/?[ad]\.?>?|k\.? ?a\.?|nan|null"
    r"|none|missing|unknown|refused|pending|not .*|ha?emoly[sz]ed"
)
_UNIT = re.compile(
    r"(?i)[(\[].+[)\]]|.*[%°µμ].*|\S+/\S+|[kmnc]?[glms]|mm ?hg|bpm|min|(year|yr|month|week|day)s?"
    r"|\w{0,2}[$€£¥₹]|usd|eur|gbp|chf"
)
_TOTAL = re.compile(
    r"(?i)\W*((grand |overall |sub-?)?tota(l|ls|le|li|les|ux|al)( g[eé]n[eé]ral)?|sum|summe|somme"
    r"|suma|soma|summa|(ins)?gesamt(summe|ergebnis)?|razem|celkem|yhteensä|toplam|итого|всего"
    r"|合计|总计|合計|総計|합계|mean|average|mittelwert|moyenne|promedio)\W*(\(.*\)|n ?= ?\d+)?"
)
_STATISTIC = re.compile(r"(?i)(median|min|max|sd|se|sem|n|count|st(an)?d.*|%)(imum)?\W*")

Row = Sequence[str]


def without_end(cells: list[str]) -> list[str]:
    """A row without the empty cells at its end."""
    size = len(cells)
    while size and not cells[size - 1].strip():
        size -= 1
    return cells[:size]


def is_number(cell: str) -> bool:
    """Whether a cell looks like a number in any notation, or a result past a limit."""
    return _NUMBER.fullmatch(cell) is not None


def is_remark(cell: str) -> bool:
    """Whether a cell starts as comments and footnotes do: `# ...`, `* ...`, `Source: ...`."""
    return _REMARK.match(cell) is not None


def is_unit(cell: str) -> bool:
    return _UNIT.fullmatch(cell) is not None


def unlike_records(row: Row, below: Sequence[Row]) -> tuple[list[str], list[str]]:
    """A row's words above columns of numbers or dates, and those above columns of categories.

    Both are empty if any of its cells could be a record's: a number, or a value found below.
    """
    if any(is_number(cell) or binary_word(cell) for cell in row if cell[1:] or cell.isdigit()):
        return [], []
    over_numbers, over_categories = [], []
    for cell, column in zip(row, zip_longest(*below, fillvalue="")):
        if _NO_RESULT.fullmatch(cell):
            continue
        values = _results(column)
        if cell in values or ("9" in _shape(cell) and _shape(cell) in map(_shape, values)):
            return [], []
        if sum(is_number(re.sub("[-/:T]", "", v)) for v in values) >= max(3, 0.7 * len(values)):
            over_numbers.append(cell)
        elif 2 * len(set(values)) <= len(values) > 5:
            over_categories.append(cell)
    return over_numbers, over_categories


def describes_columns(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row under the header holds units, questions or a survey tool's own fields."""
    if len(row) < 2:
        return False
    if not "".join(row).strip("-=–—"):  # a rule, or a dash for each column that has no unit
        return True
    if row[0].startswith(IMPORT_ID) or "Open-Ended Response" in row or row.count("Response") > 1:
        return not any(is_tool_field(cell) for other in below for cell in other)
    over_numbers, over_categories = unlike_records(row, below)
    words = {*over_numbers, *over_categories}
    if over_numbers:
        return len(words) > 1 or is_unit(over_numbers[0]) or words == {*row} - {""}
    questions = sum(cell.endswith("?") or len(cell.split()) > 2 for cell in words)
    return questions > max(1, len(row) / 3) or (len(words) == len(row) > 2 and len(below) >= 20)


def is_tool_field(cell: str) -> bool:
    """Whether a cell is one that Qualtrics or SurveyMonkey writes under a column's name."""
    return cell.startswith(IMPORT_ID) or cell in ("Response", "Open-Ended Response")


def records(
    batches: Iterable[pa.RecordBatch], header: Row, keeps_empty: bool, file: File, notes: list[str]
) -> Iterator[pa.RecordBatch]:
    """The rows without the footer and the empty ones. A row that repeats the header is refused."""
    before, skipped, found = 0, 0, list[str]()
    may_be_values = len(header) < 3 and max(map(len, header)) < 2  # such as "x,y" or "0,1"
    firsts = pa.array(["", header[0]])
    for batch in _without_footer(batches, found):
        is_plain = not pc.any(pc.is_in(trimmed(batch.column(0)), firsts)).as_py()
        if not (is_plain or keeps_empty) and len(empty := _rows_like(batch, [""] * len(header))):
            skipped += len(empty)
            batch = batch.take(np.delete(np.arange(batch.num_rows), empty))
        for row in [] if is_plain or may_be_values else _rows_like(batch, header)[:1]:
            raise InputError(
                f"{file.name} repeats its header in row {before + row + 1} of the data. "
                "Delete that row; tables in separate files can be given as a folder."
            )
        before += batch.num_rows
        yield batch
    found += [f"Skipped {count(skipped, 'empty row')}."] if skipped else []
    notes.extend(note for note in found if note not in notes)


def _without_footer(
    batches: Iterable[pa.RecordBatch], notes: list[str]
) -> Iterator[pa.RecordBatch]:
    """The same rows, up to the totals and footnotes that end them."""
    held: list[pa.RecordBatch] = []  # a batch, and the short ones after it
    for batch in batches:
        if batch.num_rows >= _TAIL_ROWS:
            yield from held
            held = []
        held.append(batch)
    if not held:
        return
    width = held[0].num_columns
    judged = sorted({*range(min(width, _TAIL_COLUMNS)), width - 1})
    footer = _Footer(pa.concat_batches([batch.select(judged) for batch in held]))
    size = footer.size()
    firsts = [next(filter(None, row)) for row in footer.rows[-size or -1 :] if any(row)]
    if size:
        notes.append(
            f"Skipped {count(len(firsts), 'row')} of totals or notes at the end: "
            f"{quoted(firsts, 3)}."
        )
    elif firsts and _TOTAL.fullmatch(firsts[0]):
        notes.append(f"The last row starts with {firsts[0]!r}. Delete it if it is no record.")
    left = footer.batch.num_rows - size
    for batch in held:
        if left > 0:
            yield batch if left >= batch.num_rows else batch.slice(0, left)
        left -= batch.num_rows


class _Footer:
    """Finds the footer in a table's last batch, where a row that was too short ends in nulls."""

    def __init__(self, batch: pa.RecordBatch) -> None:
        self.batch, self.width = batch, batch.num_columns
        self.offset = max(0, batch.num_rows - _TAIL_ROWS)
        shown = range(min(self.width, _TAIL_COLUMNS))
        columns = [batch.column(i)[self.offset :].to_pylist() for i in shown]
        self.rows = [[(cell or "").strip() for cell in row] for row in zip(*columns)]
        self.is_short = batch.column(self.width - 1)[self.offset :].is_null().to_pylist()

    def size(self) -> int:
        """How many of the last rows are a total or a footnote and what follows it."""
        start = end = len(self.rows)
        for i in range(end - 1, max(1, end - 1 - _FOOTER_ROWS), -1) if self.width > 1 else ():
            if not any(self.rows[i]):
                start -= start == i + 1 < end
                continue
            at, first = next((j, cell) for j, cell in enumerate(self.rows[i]) if cell)
            is_split_remark = is_remark(first) and self._misfits(i) > max(1, len(self.rows[i]) / 2)
            is_text = (self._is_sparse(i) or is_split_remark) and not is_number(first)
            if self._is_total(i, at) or (is_text and self._is_footnote(i, at)):
                start = i
            elif not (is_text or _TOTAL.fullmatch(first) or _STATISTIC.fullmatch(first)):
                break
        return end - start

    def _is_sparse(self, i: int) -> bool:
        row = self.rows[i]
        return self.is_short[i] or sum(map(bool, row)) <= len(row) / 2 or row[0].endswith(":")

    def _is_set_off(self, i: int) -> bool:
        """Whether the only gap among the rows lies just above this one."""
        is_filled = "".join("x" if any(row) else " " for row in self.rows[:i])
        return is_filled.endswith(" ") and " " not in is_filled.strip()

    def _above(self, i: int, column: int) -> list[str]:
        """A column's values in the rows above, but for those that may belong to the footer too."""
        full = [row for j, row in enumerate(self.rows[:i]) if not self._is_sparse(j)]
        return _results(row[column] for row in (full if full[1:] else self.rows[:i]))

    def _misfits(self, i: int) -> int:
        """How many cells of a row are of a kind that their column does not hold."""
        cells = ((j, cell) for j, cell in enumerate(self.rows[i]) if _results([cell]))
        return sum(_kind(cell) not in map(_kind, self._above(i, j)) for j, cell in cells)

    def _is_footnote(self, i: int, at: int) -> bool:
        """Whether a mostly empty row starts with text of a kind that its column does not hold."""
        cell = self.rows[i][at]
        kind, kinds = _kind(cell), set(map(_kind, self._above(i, at)))
        is_end_mark = re.fullmatch(r"(?i)[-=_`*]{3,}|\x1a|\W*(end|eof)\W*", cell) is not None
        if is_end_mark and self.is_short[i]:
            return True
        if kind == "number" or _NO_RESULT.fullmatch(cell):
            return False
        if self._is_set_off(i):
            return self.is_short[i] or kind not in kinds
        if kind in kinds:
            return False
        is_alone = self.is_short[i] or sum(map(bool, self.rows[i])) == 1
        is_prose = kind == "sentence" or (kinds == {"number"} and " " in cell)
        return kind == "remark" or (at == 0 and is_alone and is_prose)

    def _is_total(self, i: int, at: int) -> bool:
        """Whether a row adds up its columns, or is named a total and is unlike the records."""
        row = self.rows[i]
        numbers = [j for j, cell in enumerate(row) if is_number(cell)]
        words = [j for j, cell in enumerate(row) if j not in numbers and _results([cell])]
        if words[1:] or any(len(_rows_like(self.batch.select([j]), [row[j]])) > 1 for j in words):
            return False
        if words and _TOTAL.fullmatch(row[words[0]]):
            others = [j for j in range(len(row)) if j != words[0]]
            return (
                self._is_set_off(i)
                or self._misfits(i) > 0
                or any(not _results([row[j]]) and len(self._above(i, j)) >= i for j in others)
                or any(self._summarises(i, j, exactly=False) for j in numbers)
            )
        # A total repeats none of its terms, which spares most tables the sums.
        large = [j for j in numbers if row[j] not in (above[j] for above in self.rows[:i])]
        if i < 5 or len(large) < max(1, len(numbers) / 2):
            return False
        sums = sum(self._summarises(i, j, exactly=True) for j in large[:8])
        return sums > 1 or (sums == len(numbers) == 1 and i >= 20)

    def _summarises(self, i: int, column: int, exactly: bool) -> bool:
        """Whether a cell is the sum of those above it or, if not `exactly`, their mean or more."""
        end = self.offset + i + 1
        cells = trimmed(self.batch.column(column)[max(0, end - 2**16) : end].fill_null(""))
        decimal = "," if re.search(r",\d\d?\D*$", self.rows[i][column]) else "."
        values = numbers_of(cells, decimal)
        value, above = values[-1], values[:-1][np.isfinite(values[:-1])]
        if np.count_nonzero(above) < (3 if exactly else 2):
            return False
        digits = len(self.rows[i][column].partition(decimal)[2])
        rounding = 0.51 * 10.0**-digits + 1e-9 * abs(value)
        if abs(value - above.sum()) <= rounding:
            return not exactly or abs(value) > abs(above).max() or above.min() < 0
        is_mean = digits > 0 and abs(value - above.mean()) <= rounding
        return not exactly and (is_mean or value > max(above.sum(), 2 * above.max()))


def _results(cells: Iterable[str]) -> list[str]:
    return [cell for cell in cells if not _NO_RESULT.fullmatch(cell)]


def _shape(cell: str) -> str:
    """A cell with each run of digits as 9, so that identifiers and dates look alike."""
    return re.sub(r"\d+", "9", cell)


def _kind(cell: str) -> str:
    if is_remark(cell):
        return "remark"
    if not any(map(str.isalpha, cell)):
        return "number"
    return "sentence" if len(cell.split()) > 2 else "word"


def _rows_like(batch: pa.RecordBatch, cells: Row) -> NDArray[np.intp]:
    """The rows that hold exactly `cells`. Mostly the first column or two rule out every row."""
    rows = np.arange(batch.num_rows)
    for i, cell in enumerate(cells):
        column = batch.column(i) if len(rows) == batch.num_rows else batch.column(i).take(rows)
        rows = rows[mask_of(pc.equal(trimmed(column), cell).fill_null(False))]
        if not len(rows):
            break
    return rows
