"""Workbooks: xlsx, xls, xlsb and ods."""

import io
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from fourfold.config import Settings
from fourfold.errors import InputError, nearest
from fourfold.io.file import File, Opened, string_batches, string_schema
from fourfold.io.frames import text_of
from fourfold.io.header import NO_HEADER, SAMPLE_ROWS, Header, wanted_among, without_end
from fourfold.io.table import quoted

_text = lru_cache(maxsize=4096, typed=True)(text_of)


def open_excel(file: File, settings: Settings) -> Opened:
    """Read one worksheet, with each cell as the text that a CSV file would hold."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with file.open() as stream:
            book = CalamineWorkbook.from_filelike(io.BytesIO(stream.read()))
        name, cells, header = _choose_sheet(book, file, settings)
    except CalamineError as error:
        raise OSError(f"it is no workbook that can be opened ({error})") from None

    def rows() -> Iterator[tuple[int, list[str]]]:
        width = len(header.names)
        for number, row in enumerate(cells[header.first_row :], header.first_row + 1):
            texts = list(map(_text, row))
            if len(texts) < width or without_end(texts[width:]):
                raise InputError(
                    f"Row {number} of {file.name} has {len(without_end(texts))} cells, but there "
                    f"are names for {width}. Give each column one name."
                )
            yield number, texts[:width]

    others = [other for other in book.sheet_names if other != name and not settings.sheet]
    notes = header.notes + [f"It also has {quoted(others)}; --sheet picks one."] * bool(others)
    return Opened(
        string_schema(header.names),
        lambda _: header.records(
            string_batches((row for _, row in rows()), header.names), file.name, notes
        ),
        f"a workbook, from its sheet {name!r}",
        notes,
        advice="" if settings.columns else NO_HEADER,
        locate=lambda row: f"row {header.position(rows(), row)} of the sheet",
    )


def _choose_sheet(book: Any, file: File, settings: Settings) -> tuple[str, list[list[Any]], Header]:
    """The sheet that was asked for, or the first that names the most of the wanted columns."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    sheets = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    names = [s.name for s in sorted(sheets, key=lambda s: s.visible != SheetVisibleEnum.Visible)]
    if settings.sheet is not None and settings.sheet not in names:
        hint = nearest(settings.sheet, names) or f" It has {quoted(names)}."
        raise InputError(f"There is no sheet {settings.sheet!r} in {file.name}.{hint}")
    best, most = None, -1
    for name in names if settings.sheet is None else [settings.sheet]:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        cells = [[]] * (sheet.start or (0, 0))[0] + sheet.to_python()
        start = next((i for i, row in enumerate(cells) if any(_text(c).strip() for c in row)), None)
        if start is not None:
            sample = [list(map(_text, row)) for row in cells[: start + SAMPLE_ROWS]]
            header = Header.find(sample, settings)
            if (score := wanted_among(header.names, settings)) > most:
                best, most = (name, cells, header), score
    if best is None:
        raise InputError(f"{file.name} is empty. Give a workbook, or a --sheet, that has rows.")
    return best
