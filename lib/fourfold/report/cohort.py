"""The rows of cohort.parquet, laid out as a paper's "Table 1"."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from fourfold import text
from fourfold.report import wording
from fourfold.report.names import Names
from fourfold.report.wording import Row


class Line(NamedTuple):
    name: str
    cells: Sequence[str] = ()
    is_level: bool = False  # it stands under its column's name


class CohortTable(NamedTuple):
    by: str
    groups: list[tuple[str, int]]  # each heading, and its rows
    lines: list[Line]


def cohort_tables(
    rows: Sequence[Row], names: Names, labels: Mapping[str, str]
) -> list[CohortTable]:
    """A table for each column that divides the rows."""
    tables = []
    for by, own in wording.grouped((row, row["by"]) for row in rows).items():
        groups = wording.grouped((row, row["group"]) for row in own)
        headings = [(names.condition(x) if x else "All", y[0]["rows"]) for x, y in groups.items()]
        lines = [
            line
            for column, across in groupby(zip(*groups.values()), lambda cells: cells[0]["column"])
            for line in _lines(_titled(column, labels), list(across), names)
        ]
        tables.append(CohortTable(names.column(by), headings, lines))
    return tables


def _titled(column: str, labels: Mapping[str, str]) -> str:
    return f"{labels[column]} ({column})" if labels.get(column, column) != column else column


def _lines(title: str, across: list[Sequence[Row]], names: Names) -> Iterator[Line]:
    """The lines of one column. Each of `across` has a row of the table for each group."""
    first = across[0]
    if first[0]["count"] is None:
        yield Line(title, [*map(_quartiles, first)])
    elif first[0]["variable"] == first[0]["column"]:  # a binary column takes one line
        yield Line(" ".join([title, *names.parts(first[0]["column"])[1:]]), [*map(_share, first)])
    else:
        yield Line(title)
        levels = [Line(_level(x[0]["variable"], names), [*map(_share, x)], True) for x in across]
        yield from sorted(levels, key=lambda line: _order(line.name))
    if first[0]["known"] < first[0]["rows"]:
        yield Line("Blank", [f"{row['rows'] - row['known']:,}" for row in first], True)


_OTHER = "Other values"


def _level(variable: str | None, names: Names) -> str:
    if variable is None:
        return _OTHER
    _, operator, value = names.parts(variable)
    return value if operator in ("=", "") else f"{operator} {value}"


def _order(level: str) -> tuple[int, float]:
    """Numbers by their value, then words as they come, then the rest."""
    try:
        return 0, float(level)
    except ValueError:
        return 1 + (level == _OTHER), 0


def _quartiles(row: Row) -> str:
    median, low, high = (text.measure(row[name]) for name in ("median", "q1", "q3"))
    return median if row["median"] is None else f"{median} ({low}, {high})"


def _share(row: Row) -> str:
    return f"{row['count']:,} ({text.risk(row['count'] / row['known'])})" if row["known"] else "0"
