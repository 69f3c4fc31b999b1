"""Workbooks: xlsx, xls, xlsb and ods."""

import datetime
import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from fourfold.config import Settings
from fourfold.errors import InputError, nearest
from fourfold.io.file import File, Opened, string_batches
from fourfold.io.frames import text_of
from fourfold.io.header import NO_HEADER, SAMPLE_ROWS, Header, wanted_among
from fourfold.io.records import records, without_end
from fourfold.io.table import quoted


class _Sheet(NamedTuple):
    name: str
    cells: list[list[Any]]  # from the first row, in which an error is blank
    errors: list[tuple[int, int, str]]  # the row, the column and the spelling, such as #DIV/0!


def open_excel(file: File, settings: Settings) -> Opened:
    """Read one worksheet, with each cell as the text that a CSV file would hold."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with file.open() as stream:
            content = io.BytesIO(stream.read())
        book = CalamineWorkbook.from_filelike(content)
        (name, cells, errors), header = _choose_sheet(book, _is_plain(content), file, settings)
    except CalamineError as error:
        raise OSError(f"it is no workbook that can be opened ({error})") from None

    def rows() -> Iterator[tuple[int, list[str]]]:
        width, numbers = len(header.names), _Labels()
        for number, row in enumerate(cells[header.end :], header.end + 1):
            texts = _texts(row, numbers)
            if len(texts) != width and not len(without_end(texts)) <= width < len(texts):
                raise InputError(
                    f"Row {number} of {file.name} has {len(without_end(texts))} cells, but there "
                    f"are names for {width}. Give each column one name."
                )
            yield number, texts[:width]

    def batches(_: list[str]) -> Iterator[Any]:
        every = string_batches((row for _, row in rows()), header.names)
        return records(every, header.cells, header.keeps_empty, file, notes)

    others = [other for other in book.sheet_names if other != name and not settings.sheet]
    notes = list(header.notes)
    if others:
        notes.append(f"It also has {quoted(others)}; --sheet picks one.")
    blanked: dict[str, dict[str, int]] = {}
    for row, column, spelling in errors:
        if row >= header.end and column < len(header.names):
            blanked.setdefault(header.names[column], Counter())[spelling] += 1
    return Opened(
        header.schema({}),
        batches,
        f"a workbook, from its sheet {name!r}",
        notes,
        advice="" if settings.columns else NO_HEADER,
        locate=lambda row: f"row {header.positions(rows())(row)} of the sheet",
        blanked=blanked,
        varies=bool(blanked),
    )


def _choose_sheet(
    book: Any, is_plain: bool, file: File, settings: Settings
) -> tuple[_Sheet, Header]:
    """The sheet that was asked for, or the first that names the most of the wanted columns."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    sheets = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    names = [s.name for s in sorted(sheets, key=lambda s: s.visible != SheetVisibleEnum.Visible)]
    if settings.sheet is not None and settings.sheet not in names:
        hint = nearest(settings.sheet, names) or f" It has {quoted(names)}."
        raise InputError(f"There is no sheet {settings.sheet!r} in {file.name}.{hint}")
    best, most, errors = None, -1, []
    for name in names if settings.sheet is None else [settings.sheet]:
        sheet = _sheet(book, name, is_plain)
        cells, numbers = sheet.cells, _Labels()
        start = next(
            (i for i, row in enumerate(cells) if "".join(_texts(row, numbers)).strip()), None
        )
        if start is None:
            continue
        sample = cells[: max(start, settings.header or 0) + SAMPLE_ROWS]
        try:
            rows = {number: _texts(row, numbers) for number, row in enumerate(sample, 1)}
            header = Header.find(rows, settings, file.name)
        except InputError as error:  # --header may suit another sheet
            errors.append(error)
            continue
        if (score := wanted_among(header.names, settings)) > most:
            best, most = (sheet, header), score
    if errors and most < bool(settings.response):
        raise errors[0]
    if best is None:
        raise InputError(f"{file.name} is empty. Give a workbook, or a --sheet, that has rows.")
    return best


def _is_plain(content: io.BytesIO) -> bool:
    """Whether an xlsx file has neither merged cells nor errors. Calamine takes long to tell."""
    if content.getvalue()[:2] != b"PK":
        return False
    with zipfile.ZipFile(content) as archive:
        names = [name for name in archive.namelist() if re.search("worksheets/[^/]+xml$", name)]
        return bool(names) and not any(map(_has_merges_or_errors, map(archive.read, names)))


def _has_merges_or_errors(xml: bytes) -> bool:
    """Merged cells are listed after the data. One byte is found much faster than two."""
    return b"mergeCell" in xml[xml.rfind(b"sheetData") + 1 :] or (b"#" in xml and b">#" in xml)


def _sheet(book: Any, name: str, is_plain: bool) -> _Sheet:
    """A sheet, with each merged cell's value throughout its range."""
    from python_calamine import CellError, MergedCellsNotSupported

    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=not is_plain)
        merged = [] if is_plain else sheet.merged_cell_ranges
    except MergedCellsNotSupported:  # as in ods
        sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
    first_row, first_column = sheet.start or (0, 0)
    cells = [[]] * first_row + sheet.to_python(preserve_errors=not is_plain)
    if is_plain:
        return _Sheet(name, cells, [])
    with_errors = ((i, row) for i, row in enumerate(cells) if CellError in set(map(type, row)))
    errors = [
        (i, j, c.value) for i, r in with_errors for j, c in enumerate(r) if type(c) is CellError
    ]
    for i, j, _ in errors:
        cells[i][j] = ""
    for (top, left), (bottom, right) in merged:
        columns = slice(left - first_column, right - first_column + 1)
        own = cells[top][columns] if top < len(cells) and left >= first_column else []
        # Alone in its row, a cell that spans columns is a title or a footnote.
        if own and (left == right or sum(cell != "" for cell in cells[top]) > 1):
            for row in cells[top : bottom + 1]:
                row[columns] = own[:1] * len(own)
    return _Sheet(name, cells, errors)


class _Labels(dict[float, str]):
    """The numbers that have been spelt so far."""

    def __missing__(self, number: float) -> str:
        return self.setdefault(number, text_of(number))


def _texts(row: list[Any], numbers: _Labels) -> list[str]:
    """A row's cells as text. Nearly all are text or numbers, and then cost no call."""
    return [c if type(c) is str else numbers[c] if type(c) is float else _text(c) for c in row]


def _text(cell: Any) -> str:
    if isinstance(cell, datetime.timedelta) and cell.days >= 0:
        minutes, seconds = divmod(round(cell.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return text_of(cell)
