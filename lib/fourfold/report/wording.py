"""Phrases for patterns and left-out columns, which the summaries and the reports share."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

from fourfold import text
from fourfold.data.dataset import LeftOut

T = TypeVar("T")

Row = Mapping[str, Any]
"""A row of patterns.parquet or findings.parquet."""

_MOST_NAMES = 12  # of one side; an approximate pattern can have hundreds
_ALIGNED = 50  # characters of a label, beyond which it takes a line of its own


def side(names: Sequence[str]) -> str:
    """As in "a + b + c"."""
    if len(names) > _MOST_NAMES + 1:
        names = [*names[:_MOST_NAMES], f"{len(names) - _MOST_NAMES:,} more"]
    return " + ".join(names)


def implied(row: Row) -> str:
    """As in "(+4 implied)": the variables that come with the core, and share its cells."""
    more = len(row["explanatory"]) - len(row["core"])
    return f"(+{more:,} implied)" if more else ""


def by_core(row: Row) -> str:
    """As in "odor=foul (+4 implied)"."""
    return f"{side(row['core'])} {implied(row)}".rstrip()


def direction(row: Row) -> str:
    """Whether the response is "more" or "less" common with the side, or the "same".

    It follows the odds ratio, which under strata can point the other way than the summed cells.
    """
    ratio = row["odds_ratio"]
    return "more" if ratio and ratio > 1 else "less" if ratio is not None and ratio < 1 else "same"


def without(row: Row, contrast: str) -> str:
    """What the rows of cells b and d are."""
    return "with none of them" if contrast == "pure" and len(row["explanatory"]) > 1 else "without"


def two_rates(row: Row, contrast: str) -> str:
    """As in "74% with, 19% without"."""
    on, off = text.rates(row["confidence"], row["baseline"])
    return f"{on} with, {off} {without(row, contrast)}"


def grouped(pairs: Iterable[tuple[T, str]]) -> dict[str, list[T]]:
    """The items of (item, heading) pairs, under their headings."""
    groups: dict[str, list[T]] = {}
    for item, heading in pairs:
        groups.setdefault(heading, []).append(item)
    return groups


def left_out_lines(left_out: Iterable[LeftOut]) -> list[str]:
    """As in "Left out (identifier): Name and Ticket."."""
    groups = grouped((each.column, each.why) for each in left_out)
    return [f"Left out ({why}): {text.listing(names)}." for why, names in groups.items()]


def entries(labelled: Sequence[tuple[str, Row]], contrast: str, indent: int) -> list[list[str]]:
    """For each row, its label and its figures: on one line, or on two if the label is long."""
    cells = [
        (
            label if len(label) <= _ALIGNED else "  ",
            two_rates(row, contrast),
            f"odds ratio {text.number(row['odds_ratio'])}",
            f"q {text.probability(row['log10_q'])}",
        )
        for label, row in labelled
    ]
    return [
        [line] if len(label) <= _ALIGNED else [" " * indent + label, line]
        for (label, _), line in zip(labelled, text.table(cells, "<<<<", indent))
    ]
