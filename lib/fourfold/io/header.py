"""Finding the header of a text file or a worksheet, among its titles and rows of units."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise, zip_longest
from statistics import median_high

import pyarrow as pa

from fourfold.config import Settings
from fourfold.errors import InputError
from fourfold.io.records import (
    IMPORT_ID,
    describes_columns,
    is_number,
    is_tool_field,
    is_unit,
    unlike_records,
    without_end,
)
from fourfold.io.table import described, matching, quoted
from fourfold.text import count

NO_HEADER = (
    " If the file has no header, name its columns with --columns; if the names are on another "
    "line, give --header."
)

SAMPLE_ROWS = 200
"""How many rows the header is found from."""

_MOST_TITLES = 50
_MOST_DESCRIPTIONS = 3
_ROW_NAMES = "row id"
_KEY = re.compile(r"(?i)(.*[\W_])?(id|no|nr|name|key|code|patient|subject|sample)\.?")

Rows = Sequence[list[str]]


@dataclass(frozen=True)
class Header:
    """The names of the columns, and where the records begin."""

    names: list[str]
    cells: list[str]  # the names as they are written
    labels: dict[str, str]  # the units or the questions
    end: int  # the last line above the records, from 1, or 0 if there is none
    keeps_empty: bool  # whether a row of empty cells is a record
    notes: list[str]
    has_row_numbers: bool = False  # in the first column, which is then no part of the table

    @classmethod
    def find(cls, sample: Mapping[int, list[str]], settings: Settings, source: str) -> "Header":
        """Find the header among a file's first rows, by their lines. Not all may be empty."""
        bare = {line: _bare(row) for line, row in sample.items()}
        lines, rows = zip(*((line, row) for line, row in bare.items() if any(row)))
        at = _given_row(lines, rows, settings, source)
        if at is None:
            at = _header_among(rows, settings)
            at += _is_above_names(rows[at:], settings)
        notes = [f"Skipped {count(at, 'title row')}."] if at else []
        cells, groups, body = list(settings.columns or rows[at]), [], rows[at + 1 :]
        if settings.columns and not settings.header and without_end(rows[at]) != cells:
            return cls(cells, cells, {}, lines[at] - 1, _keeps_empty(rows[at:], settings), notes)
        if at and lines[at - 1] == lines[at] - 1 and _has_groups(rows[at - 1]):
            groups = rows[at - 1]
        under = _descriptions(body)
        if under:
            shown = [next(filter(None, row)) for row in under]
            notes.append(
                f"Skipped {count(len(under), 'row')} of units or labels under the header: "
                f"{quoted(shown)}."
            )
        body = body[len(under) :]
        names = cells if settings.columns else _named(cells, groups, body)
        labels = _labels(names, groups, under)
        cells = cells[: len(names)]
        is_numbered = False
        if not settings.columns and _has_row_names(cells, body):
            names, cells, labels = [_ROW_NAMES, *names], ["", *cells], ["", *labels]
            is_numbered = body[0][0].isdecimal() and not wanted_among(names[:1], settings)
            fate = "left out as row numbers" if is_numbered else f"called {_ROW_NAMES!r}"
            notes.append(f"The first column has no name in the header, and is {fate}.")
        elif not settings.columns and all(map(is_number, names)):
            notes.append(f"The names are all numbers.{NO_HEADER}")
        names = _distinct(names, body, settings, source, notes)
        end, keeps = lines[at + len(under)], _keeps_empty(body, settings)
        return cls(names, cells, dict(zip(names, labels)), end, keeps, notes, is_numbered)

    def schema(self, literal: Mapping[str, list[str]]) -> pa.Schema:
        """Columns of strings, with their labels and literal spellings."""
        text, labels, names = pa.string(), self.labels, self.names[self.has_row_numbers :]
        return pa.schema(described(n, text, labels.get(n), literal.get(n, ())) for n in names)

    def positions(self, rows: Iterable[tuple[int, list[str]]]) -> Callable[[int], int]:
        """What tells where the n-th record is, from each row's position and cells.

        The rows are read once, and only as far as they are asked for.
        """
        kept = (at for at, cells in rows if self.keeps_empty or any(map(str.strip, cells)))
        seen: list[int] = []

        def position(record: int) -> int:
            seen.extend(islice(kept, max(0, record - len(seen))))
            return seen[record - 1] if record <= len(seen) else 0

        return position


def wanted_among(cells: Iterable[str], settings: Settings) -> int:
    """How many of the columns that the options ask for these cells name."""
    names = dict.fromkeys(cells)
    return sum(any(matching(p, names) for p in spellings) for spellings in _asked(settings))


def _asked(settings: Settings) -> list[tuple[str, str]]:
    """Each column that an option asks for, with and without a value such as `=a` or `>50`."""
    asked = [*settings.response, *settings.explanatory, *settings.text, *settings.strata]
    asked += filter(None, [settings.id, settings.item, settings.on, *settings.adjust])
    asked += filter(None, [settings.time, settings.treatment, settings.subject, settings.weight])
    return [(each, re.split("[=<>]", each)[0].strip()) for each in asked if each != "none"]


def _bare(row: list[str]) -> list[str]:
    """Cells without the spaces around them, of which some are invisible."""
    cells = list(map(str.strip, row))
    return cells if "".join(cells).isascii() else [c.strip("\u200b\ufeff ") for c in cells]


def _given_row(lines: Sequence[int], rows: Rows, settings: Settings, source: str) -> int | None:
    """The row that --header gives or, under --columns, the first that is wide enough."""
    if settings.header is None:
        wide = (
            i for i, row in enumerate(rows[:_MOST_TITLES]) if len(row) > len(settings.columns) / 2
        )
        return next(wide, 0) if settings.columns else None
    if settings.header not in lines:
        raise InputError(
            f"--header is {settings.header}, but that line of {source} holds no names. "
            "Give the line that does, counting from 1."
        )
    return lines.index(settings.header)


def _header_among(rows: Rows, settings: Settings) -> int:
    """The first row that has a name for each column, unless the options point to one above it.

    Nothing below that row is considered, as a record may hold a column's name by chance.
    """
    width = median_high(map(len, rows[len(rows) // 3 :]))
    used = {i for i, cells in enumerate(zip(*(r for r in rows if len(r) == width))) if any(cells)}
    sizes, named, first_full = [], [], 0
    for i, row in enumerate(rows[:_MOST_TITLES]):
        is_named = wanted_among(row, settings) > 0
        if _fills(row, used, width) and (is_named or not _is_comment(row[0])):
            if is_named:
                return i
            first_full = i
            break
        sizes.append(sum(map(bool, row)))
        if is_named:
            named.append(i)
    if first_full and not any(map(is_number, rows[first_full])) and _has_gaps(rows[first_full - 1]):
        unlike = unlike_records(rows[first_full], rows[first_full + 1 :])
        if not named and any(unlike) and not any(map(is_unit, unlike[0])):
            return first_full  # under group titles, however many
    if named:
        return max(named, key=sizes.__getitem__)
    if first_full > 1 and any(map(is_number, rows[first_full])):
        upper, lower = rows[first_full - 2 : first_full]
        if _has_groups(upper) and _fills(_overlaid(lower, upper), used, width):
            return first_full - 1
    if first_full and _has_row_names(rows[first_full - 1], rows[first_full:]):
        return first_full - 1 if any(map(is_number, rows[first_full])) else first_full
    mostly_filled = (i for i, size in enumerate(sizes) if size > max(2, len(used) / 2))
    return next(mostly_filled, first_full)


def _is_above_names(rows: Rows, settings: Settings) -> bool:
    """Whether the first row holds titles of groups of columns, and the next one the names."""
    if len(rows) < 3:
        return False
    upper, names = without_end(rows[0]), without_end(_overlaid(rows[1], rows[0]))
    repeats = any(left == right != "" for left, right in pairwise(upper))
    if (
        not (repeats or "" in upper[1:] or len(upper) < len(names) <= len(rows[0]))
        or "" in names[1:]
    ):
        return False
    more = wanted_among(names, settings) - wanted_among(upper, settings)
    if more < 0 or (more > 0 and repeats):
        return more > 0
    over_numbers, over_categories = unlike_records(rows[1], rows[2:])
    are_units = sum(map(is_unit, over_numbers)) > len(over_numbers) / 2
    return len(over_numbers + over_categories) > 1 and not are_units


def _fills(row: list[str], used: set[int], width: int) -> bool:
    """Whether a row has a cell in each used column, but for the first, which may be an index."""
    filled = {i for i, cell in enumerate(row) if cell}
    return len(filled) >= min(2, len(used)) and used - filled <= {min(used)} and max(filled) < width


def _is_comment(first_cell: str) -> bool:
    return first_cell.startswith(("#", "sep=")) or first_cell.endswith(":")


def _has_gaps(row: list[str]) -> bool:
    return "" in row[1:]


def _has_groups(row: list[str]) -> bool:
    return len(set(row) - {""}) > 1 and not _is_comment(row[0])


def _overlaid(lower: list[str], upper: list[str]) -> list[str]:
    """A row whose empty cells are taken from the row above it."""
    return [own or above for own, above in zip(lower, [*upper, *[""] * len(lower)])]


def _descriptions(body: Rows) -> Rows:
    """The rows under the header that describe the columns."""
    size = 0
    while size < min(_MOST_DESCRIPTIONS, len(body) - 1):
        below = [row for row in body[size + 1 :] if not row[0].startswith(IMPORT_ID)]
        is_before_ids = size == 0 and body[1][0].startswith(IMPORT_ID)
        if not (is_before_ids or describes_columns(body[size], below)):
            break
        size += 1
    return body[:size]


def _named(cells: list[str], groups: list[str], body: Rows) -> list[str]:
    """A name for each column, up to the last that has a name or a value."""
    size = max(len(without_end(row[: len(cells)])) for row in (cells, *body))
    return [name or f"column {i + 1}" for i, name in enumerate(_overlaid(cells, groups)[:size])]


def _labels(names: list[str], groups: list[str], under: Rows) -> list[str]:
    """Each column's units or question. A name that several groups use gets its group's title."""
    uses, labels = Counter(names), []
    title = ""
    for name, group, *texts in islice(zip_longest(names, groups, *under), len(names)):
        title = group or title
        if uses[name] > 1:
            texts.insert(0, title)
        shown = (t for t in texts if t and t != name and t.strip("-") and not is_tool_field(t))
        labels.append(", ".join(shown))
    return labels


def _has_row_names(cells: list[str], body: Rows) -> bool:
    """Whether each row starts with a name of its own that the header leaves out, as R writes."""
    if len(body) < 3 or not all(cells) or any(len(row) != len(cells) + 1 for row in body):
        return False
    firsts = [row[0] for row in body]
    # After a name such as `id`, it is more likely the last column that lacks one.
    if len(set(firsts)) < len(body) or not any(row[-1] for row in body) or _KEY.fullmatch(cells[0]):
        return False
    if all(map(str.isdecimal, firsts)):
        return len(body) >= 50 or all(int(a) < int(b) for a, b in pairwise(firsts))
    return not any(map(is_number, firsts))


def _distinct(
    names: list[str], body: Rows, settings: Settings, source: str, notes: list[str]
) -> list[str]:
    """The names, with a second `x` as `x (2)`.

    That is refused if an option says `x`, or if `x` is also a value and so hardly a name.
    """
    repeated = [name for name, uses in Counter(names).items() if uses > 1]
    if not repeated:
        return names
    below = {cell for row in body for cell, name in zip(row, names) if cell == name}
    asked = {name for spellings in _asked(settings) for name in spellings}
    for name in (name for name in repeated if name in asked or name in below):
        places = " and ".join([str(i + 1) for i, n in enumerate(names) if n == name][:2])
        raise InputError(
            f"The header of {source} repeats the name {name!r}, in columns {places}. "
            f"Give each column a name of its own.{NO_HEADER if name in below else ''}"
        )
    written, distinct, uses = set(names), [], Counter[str]()
    for name in names:
        uses[name] += 1
        while uses[name] > 1 and f"{name} ({uses[name]})" in written:
            uses[name] += 1
        distinct.append(name if uses[name] == 1 else f"{name} ({uses[name]})")
    renamed = [name for name in distinct if name not in written]
    notes.append(f"The header repeats {quoted(repeated)}, so later columns are {quoted(renamed)}.")
    return distinct


def _keeps_empty(body: Rows, settings: Settings) -> bool:
    """Where a blank is 0 a row of blanks is a record, unless all others have, say, an id."""
    return settings.missing == "absent" and not any(map(all, zip(*body)))
