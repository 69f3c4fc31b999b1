"""Phrases for patterns and left-out columns, which the summaries and the reports share."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

from fourfold import text
from fourfold.data.dataset import LeftOut
from fourfold.report.names import Names

T = TypeVar("T")
K = TypeVar("K")

Row = Mapping[str, Any]
"""A row of one of the result's tables."""

_MOST_NAMES = 12  # of one side; an approximate pattern can have hundreds


def companions(row: Row) -> str:
    """As in "(always with 4 more)": the variables that a pattern's core implies."""
    more = len(row["explanatory"]) - len(row["core"])
    return f"(always with {more:,} more)" if more else ""


def pattern(row: Row, names: Names) -> str:
    """As in "odor = foul (always with 4 more)"."""
    return f"{names.rule(row['core'])} {companions(row)}".rstrip()


def without(row: Row, contrast: str) -> str:
    """What the rows of cells b and d are."""
    return "with none of them" if contrast == "pure" and len(row["explanatory"]) > 1 else "without"


def two_rates(row: Row, contrast: str) -> str:
    """As in "74% with, 19% without"."""
    on, off = text.rates(row["confidence"], row["baseline"])
    return f"{on} with, {off} {without(row, contrast)}"


def grouped(pairs: Iterable[tuple[T, K]]) -> dict[K, list[T]]:
    """The items of (item, heading) pairs, under their headings."""
    groups: dict[K, list[T]] = {}
    for item, heading in pairs:
        groups.setdefault(heading, []).append(item)
    return groups


def left_out_lines(left_out: Iterable[LeftOut]) -> list[str]:
    """As in "Left out (identifier): Name and Ticket."."""
    groups = grouped((each.column, each.why) for each in left_out)
    return [f"Left out ({why}): {text.listing(names)}." for why, names in groups.items()]


def entry(row: Row, contrast: str) -> list[str]:
    """A pattern's two lines in a summary, with its variables as patterns.parquet names them."""
    ratio, q = text.ratio(row["odds_ratio"]), text.probability(row["log10_q"])
    return [
        f"  {_side(row['response'])} ~ {_side(row['core'])} {companions(row)}",
        f"    {two_rates(row, contrast)}; odds ratio {ratio}, q = {q}",
    ]


def _side(names: Sequence[str]) -> str:
    return " + ".join([*names[:_MOST_NAMES], *text.more(len(names) - _MOST_NAMES)])
