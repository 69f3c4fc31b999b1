"""The summary of `describe`: a line for each column, or for a sample of many."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence

from fourfold import text
from fourfold.encoding.notes import counted
from fourfold.io.values import number_label
from fourfold.report.wording import Row, grouped
from fourfold.results.computed import Computed

_MOST_COLUMNS = 60  # that are all shown
_SAMPLE = 20  # columns that are shown of a wider table
_WIDTH = 100
_REMEDIES = {
    "identifier": "--type or --text uses it",
    "date": "--type COL=category uses it",
    "subject": "--subject none uses it",
    "weight": "--weight none uses it",
}


def summary(result: Computed) -> str:
    """The table's size and kinds, its columns, and last what other commands would refuse."""
    every, rows = result.tables["columns"].to_arrow().to_pylist(), result.facts["rows"]
    used = [row for row in every if row["left_out"] != "ignored"]
    shown = used if len(used) <= _MOST_COLUMNS else _sample(used)
    lines = [
        *result.notes,
        f"{text.count(rows, 'row')} and {text.count(len(every), 'column')}:",
        *text.table(_by_kind(every), "><<"),
        "",
        *_columns(shown, rows),
    ]
    rest = "  and {} more. --explanatory GLOB shows some, and --out DIR --csv writes them all."
    lines += text.more(len(used) - len(shown), rest)
    if troubles := [row["trouble"] for row in every if row["trouble"]]:
        lines += ["", f"Before a search, decide on {text.count(len(troubles), 'column')}:"]
        lines += [f"  {trouble}" for trouble in troubles[:_SAMPLE]]
        lines += text.more(len(troubles) - _SAMPLE, "  and {} more.")
    return text.lines(lines)


def _kind(row: Row) -> str:
    return row["kind"] or f"left out ({row['left_out']})"


def _by_kind(every: Sequence[Row]) -> list[list[str]]:
    """How many columns there are of each kind. A wide table's are named, as they have no lines."""
    used_first = sorted(every, key=lambda row: not row["kind"])
    names = grouped((text.shorten(row["column"], 24), _kind(row)) for row in used_first)
    is_wide = len(every) > _MOST_COLUMNS
    return [
        [f"{len(own):,}", kind, text.listing(own, 3) if is_wide else ""]
        for kind, own in names.items()
    ]


def _sample(every: Sequence[Row]) -> list[Row]:
    """The troubled columns and then the first of each sort, in their order."""
    seen: Counter[tuple] = Counter()
    ranks = []
    for row in every:
        sort = _kind(row), *(bool(row[key]) for key in ("codes", "remarks", "blank_spellings"))
        seen[sort] += 1
        ranks.append((not row["trouble"], seen[sort]))
    return [every[i] for i in sorted(sorted(range(len(every)), key=ranks.__getitem__)[:_SAMPLE])]


def _columns(shown: Sequence[Row], rows: int) -> Iterator[str]:
    """An aligned line for each column, with its details below its values."""
    cells = [["column", "kind", "blank", "values"]]
    for row in shown:
        blanks = text.percent(row["blanks"] / rows) if row["blanks"] else ""
        wrapped = [x for each in _details(row) for x in textwrap.wrap(each, _WIDTH - 20)]
        first, *details = wrapped or [""]
        kind = (row["kind"] or "left out") + (" (!)" if row["trouble"] else "")
        cells.append([text.shorten(row["column"], 32), kind, blanks, first])
        cells += [["", "", "", each] for each in details]
    yield from text.table(cells, "<<><")


def _details(row: Row) -> Iterator[str]:
    """A column's range or levels, and then each thing that was decided about it."""
    if why := row["left_out"]:
        yield "; ".join(filter(None, [why, _REMEDIES.get(why)]))
    if row["minimum"] is not None:
        low, high, *cuts = map(_short, (row["minimum"], row["maximum"], *row["cuts"]))
        yield f"{low} to {high}, cut at {text.listing(cuts)}"
    if levels := row["levels"]:
        first = [f"{text.shorten(label, 24)} ({cells:,})" for label, cells in levels[:5]]
        more = max(len(levels), row["variables"]) - len(first)
        yield ", ".join(first) + (f" and {more:,} more" if more > 0 else "")
    if row["label"]:
        yield f"label: {row['label']}"
    if row["codes"]:
        yield f"codes, each a variable: {counted(dict(row['codes']))}"
    if row["blank_spellings"]:
        yield f"read as blank: {counted(dict(row['blank_spellings']))}"
    yield from row["remarks"] or ()


def _short(number: float) -> str:
    """A number as it was written or, if that is long, to six digits."""
    return label if len(label := number_label(number)) <= 12 else f"{number:.6g}"
