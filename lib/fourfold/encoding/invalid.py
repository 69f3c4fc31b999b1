"""Refuse a cell that is invalid for its column's kind, and say where it is."""

import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from fourfold.encoding.cells import Cells
from fourfold.encoding.rules import Rule
from fourfold.errors import InputError
from fourfold.execution import Partitions
from fourfold.io.table import Table, quoted
from fourfold.text import shorten

Mask = NDArray[np.bool_]


def refuse_unreadable(
    table: Table,
    cells: Partitions[Cells],
    rules: Iterable[Rule],
    forced: Mapping[str, str] | None = None,
) -> None:
    """Raise for the first cell that its rule cannot read, if there is one.

    `forced` has the option that set each column's kind. It is None for the rules of an earlier run.
    """
    checked = {rule.column: rule for rule in rules if rule.kind not in ("text", "items")}

    def unreadable(batch: Cells) -> Iterator[tuple[str, Mask]]:
        for name, rule in checked.items():
            if rule.kind != "binary" or batch.spelling(name) not in (("0", "1"), rule.levels):
                yield name, rule.unreadable(batch.column(name))

    if checked and (found := _first_invalid(table, cells, unreadable)):
        name, value, where = found
        raise InputError(f"{where}, {_advice(checked[name], value, forced)}")


def refuse_numbers(
    table: Table,
    cells: Partitions[Cells],
    name: str,
    decimal: str,
    is_valid: Callable[[NDArray[np.float64]], Mask],
    advice: str,
) -> None:
    """Raise for a column's first cell that is neither blank nor a valid number, if there is one."""

    def invalid(batch: Cells) -> Iterator[tuple[str, Mask]]:
        column = batch.column(name)
        is_single = column.sizes is None
        yield name, ~(column.blank | (is_single and is_valid(column.numbers(decimal))))

    if found := _first_invalid(table, cells, invalid):
        _, value, where = found
        raise InputError(f"{where}, {advice}. {_remedy(value)}.")


def _first_invalid(
    table: Table, cells: Partitions[Cells], invalid: Callable[[Cells], Iterable[tuple[str, Mask]]]
) -> tuple[str, str, str] | None:
    """The column and value of the first invalid cell, and a clause that says where it is."""

    def first(batch: Cells) -> tuple[int, tuple | None]:
        """A batch's number of rows, and its first invalid cell."""
        found = [(int(mask.argmax()), name) for name, mask in invalid(batch) if mask.any()]
        if not found:
            return batch.rows, None
        row, name = min(found, key=lambda each: each[0])
        column = batch.column(name)
        value = "a list" if column.sizes is not None else column.texts()[row].as_py()
        return batch.rows, (row, None if batch.origin is None else batch.origin[row], name, value)

    before = 0
    for rows, cell in cells.map(first).gather():
        if cell:
            row, origin, name, value = cell
            where = table.where(int(before + row if origin is None else origin) + 1)
            return (
                name,
                value,
                f"Column {name!r} of {table.source} has {quoted([value])} in {where}",
            )
        before += rows
    return None


def _remedy(value: str) -> str:
    blank = f"--na={shlex.quote(value)}" if value[0] == "-" else f"--na {shlex.quote(value)}"
    return f"Correct the cell, or give {shorten(blank, 70)} if it means blank"


def _advice(rule: Rule, value: str, forced: Mapping[str, str] | None) -> str:
    """The end of the message: what the column should hold, and the remedies."""
    remedy = _remedy(value)
    holds = {"binary": "binary values", "number": "numbers"}.get(rule.kind, "single values")
    if forced is None:
        return f"where the earlier data had {holds}. {remedy}."
    if rule.column in forced:
        also = " or numbers from 0 up" if rule.kind == "binary" else ""
        return f"but {forced[rule.column]} takes only {holds}{also}. {remedy}."

    def as_kind(kind: str) -> str:
        return f"--type {shlex.quote(f'{rule.column}={kind}')}"

    is_dose = rule.kind == "binary" and value[0].isdigit()
    doses = f" With {as_kind('binary')}, any number above 0 is a 1." if is_dose else ""
    return f"among {holds}. {remedy}, or {as_kind('category')} to keep it as a value.{doses}"
