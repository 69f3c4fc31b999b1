"""Finding the header of a text file or a worksheet, and skipping its titles and empty rows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import median_high

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fourfold.config import Settings
from fourfold.errors import InputError
from fourfold.io.table import matching
from fourfold.io.values import mask_of, trimmed
from fourfold.text import count

NO_HEADER = " If the file has no header, name its columns with --columns."

SAMPLE_ROWS = 200
"""How many rows the header is found from."""

_MOST_TITLES = 50
_TOTALS = ("total", "totals", "grand total", "sum")


@dataclass(frozen=True)
class Header:
    """The names of the columns, and where the records begin."""

    names: list[str]
    first_row: int  # the number of rows before the records
    titles: int  # how many of those are neither empty nor the header
    keeps_empty_rows: bool

    @classmethod
    def find(cls, rows: Sequence[list[str]], settings: Settings) -> "Header":
        """Find the header among a file's first rows, not all of which are empty."""
        bare = [[cell.strip() for cell in row] for row in rows]
        filled = [i for i, row in enumerate(bare) if any(row)]
        if settings.columns:
            names = list(settings.columns)
            at = next((i for i in filled[:_MOST_TITLES] if len(rows[i]) > len(names) / 2), 0)
            first_row = at + (without_end(bare[at]) == names)
        else:
            at = filled[_header_among([bare[i] for i in filled], settings)]
            first_row = at + 1
            names = _named(bare[at], bare[first_row:])
        # Where a blank is 0 a row of blanks is a record, unless all others have, say, an id.
        body = [bare[i] for i in filled if i >= first_row]
        keeps = settings.missing == "absent" and not any(map(all, zip(*body)))
        return cls(names, first_row, sum(i < at for i in filled), keeps)

    @property
    def notes(self) -> list[str]:
        return [f"Skipped {count(self.titles, 'title row')}."] if self.titles else []

    def position(self, rows: Iterable[tuple[int, list[str]]], record: int) -> int:
        """Where the n-th record is, from the position and the cells of each row of the body."""
        kept = (at for at, cells in rows if self.keeps_empty_rows or without_end(cells))
        return next(islice(kept, record - 1, None), 0)

    def records(
        self, batches: Iterable[pa.RecordBatch], source: str, notes: list[str]
    ) -> Iterator[pa.RecordBatch]:
        """Drop empty rows, and count them in `notes`. A row that repeats the header is refused."""
        before, skipped, last = 0, 0, ""
        named = ["" if name == _unnamed(i) else name for i, name in enumerate(self.names)]
        may_be_values = len(named) < 3 and max(map(len, named)) < 2  # such as "x,y" or "0,1"
        for batch in batches:
            if not self.keeps_empty_rows and len(empty := _rows_like(batch, [""] * len(named))):
                skipped += len(empty)
                batch = batch.take(np.delete(np.arange(batch.num_rows), empty))
            for row in [] if may_be_values else _rows_like(batch, named)[:1]:
                raise InputError(
                    f"{source} repeats its header in row {before + row + 1} of the data. "
                    "Delete that row; tables in separate files can be given as a folder."
                )
            before += batch.num_rows
            last = batch[0][-1].as_py().strip() if batch.num_rows else last
            yield batch
        found = [f"Skipped {count(skipped, 'empty row')}."] if skipped else []
        if last.lower().rstrip(":") in _TOTALS:  # it is kept, as the word may also be a category
            found.append(f"The last row starts with {last!r}. Delete it if it is not a record.")
        notes.extend(note for note in found if note not in notes)


def wanted_among(cells: Iterable[str], settings: Settings) -> int:
    """How many of the columns that the options ask for these cells name."""
    names = dict.fromkeys(cells)
    asked = [*settings.response, *settings.explanatory, *settings.text, *settings.strata]
    asked += filter(None, [settings.id, settings.item, settings.on])
    return sum(any(matching(p, names) for p in (each, each.split("=")[0])) for each in asked)


def without_end(cells: list[str]) -> list[str]:
    """A row without the empty cells at its end."""
    size = len(cells)
    while size and not cells[size - 1].strip():
        size -= 1
    return cells[:size]


def _header_among(rows: Sequence[list[str]], settings: Settings) -> int:
    """The first row that has a name for each column, unless the options point to one above it.

    Nothing below that row is considered, as a record may hold a column's name by chance.
    """
    width = median_high(map(len, rows[len(rows) // 2 :]))
    used = {i for row in rows if len(row) == width for i, cell in enumerate(row) if cell}
    sizes, named, first_full = [], [], 0
    for i, row in enumerate(rows[:_MOST_TITLES]):
        is_named = wanted_among(row, settings) > 0
        if _fills(row, used, width) and (is_named or not _is_remark(row[0])):
            if is_named:
                return i
            first_full = i
            break
        sizes.append(sum(map(bool, row)))
        named += [i] * is_named
    if named:
        return max(named, key=sizes.__getitem__)
    mostly_filled = (i for i, size in enumerate(sizes) if size > max(2, len(used) / 2))
    return next(mostly_filled, first_full)


def _fills(row: list[str], used: set[int], width: int) -> bool:
    """Whether a row has a cell in each used column, but for the first, which may be an index."""
    filled = {i for i, cell in enumerate(row) if cell}
    return len(filled) >= min(2, len(used)) and used - filled <= {min(used)} and max(filled) < width


def _is_remark(first_cell: str) -> bool:
    return first_cell.startswith("#") or first_cell.endswith(":")


def _named(header: list[str], body: Sequence[list[str]]) -> list[str]:
    """A name for each column, up to the last that has a name or a value."""
    size = max(len(without_end(row[: len(header)])) for row in (header, *body))
    return [name or _unnamed(i) for i, name in enumerate(header[:size])]


def _unnamed(position: int) -> str:
    return f"column {position + 1}"


def _rows_like(batch: pa.RecordBatch, cells: list[str]) -> NDArray[np.intp]:
    """The rows that hold exactly `cells`. Mostly the first column or two rule out every row."""
    rows = np.arange(batch.num_rows)
    for i, cell in enumerate(cells):
        column = batch.column(i) if len(rows) == batch.num_rows else batch.column(i).take(rows)
        rows = rows[mask_of(pc.equal(trimmed(column), cell))]
        if not len(rows):
            break
    return rows
