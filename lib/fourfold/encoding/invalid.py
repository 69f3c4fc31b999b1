"""Refuse a cell that is invalid for its column's kind, and say where it is."""

import shlex
from collections.abc import Collection, Iterable

import numpy as np

from fourfold.encoding.cells import Cells
from fourfold.encoding.rules import Rule
from fourfold.errors import InputError
from fourfold.execution import Partitions
from fourfold.io.table import Table, quoted
from fourfold.text import shorten


def refuse_unreadable(
    table: Table,
    cells: Partitions[Cells],
    rules: Iterable[Rule],
    forced: Collection[str] | None = None,
) -> None:
    """Raise for the first cell that its rule cannot read, if there is one.

    `forced` holds the columns whose kind the user gave. It is None for the rules of an earlier run.
    """
    checked = [rule for rule in rules if rule.kind not in ("text", "items")]

    def first(batch: Cells) -> tuple[int, int, str] | None:
        """The row, rule and value of a batch's first unreadable cell."""
        found = []
        for i, rule in enumerate(checked):
            if rule.kind == "binary" and batch.spelling(rule.column) in (("0", "1"), rule.levels):
                continue
            column = batch.column(rule.column)
            for row in np.flatnonzero(rule.unreadable(column))[:1]:
                is_list = column.sizes is not None
                found.append((int(row), i, "a list" if is_list else column.texts()[row].as_py()))
        return min(found, default=None)

    if not checked:
        return
    before = 0
    for rows, invalid in cells.map(lambda batch: (batch.rows, first(batch))).gather():
        if invalid:
            row, i, value = invalid
            raise InputError(
                f"Column {checked[i].column!r} of {table.source} has {quoted([value])} in "
                f"{table.where(before + row + 1)}, {_advice(checked[i], value, forced)}"
            )
        before += rows


def _advice(rule: Rule, value: str, forced: Collection[str] | None) -> str:
    """The end of the message: what the column should hold, and the remedies."""
    blank = f"--na={shlex.quote(value)}" if value[0] == "-" else f"--na {shlex.quote(value)}"
    remedy = f"Correct the cell, or give {shorten(blank, 70)} if it means blank"
    holds = {"binary": "binary values", "number": "numbers"}.get(rule.kind, "single values")
    if forced is None:
        return f"where the earlier data had {holds}. {remedy}."
    if rule.column in forced:
        also = " or numbers from 0 up" if rule.kind == "binary" else ""
        return f"but --type {rule.kind} takes only {holds}{also}. {remedy}."

    def as_kind(kind: str) -> str:
        return f"--type {shlex.quote(f'{rule.column}={kind}')}"

    is_dose = rule.kind == "binary" and value[0].isdigit()
    doses = f" With {as_kind('binary')}, any number above 0 is a 1." if is_dose else ""
    return f"among {holds}. {remedy}, or {as_kind('category')} to keep it as a value.{doses}"
