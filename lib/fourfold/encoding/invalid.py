"""Cells that do not fit their column's rule: where they are, and what to do about them."""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fourfold.data.types import Mask
from fourfold.encoding import notation
from fourfold.encoding.cells import Cells
from fourfold.encoding.notes import blank_notes, counted, na_option, per_column, with_blanked
from fourfold.encoding.rules import Rule
from fourfold.errors import InputError
from fourfold.execution import Partitions
from fourfold.io.table import Table, quoted
from fourfold.text import shorten

_MOST_EXPLAINED = 20  # columns; any others are only named
_MOST_UNSEEN = 100  # values of one column in one batch


class _Cell(NamedTuple):
    value: str
    sentence: str  # the start of one, which says where the cell is


def troubles(
    table: Table,
    cells: Partitions[Cells],
    rules: Iterable[Rule],
    responses: Collection[str] = (),
    forced: Mapping[str, str] | None = None,
) -> dict[str, str]:
    """For each column with a cell that its rule cannot read, where the first is and the remedies.

    A response can have no codes. `forced` has the option that set each column's kind, and is None
    for the rules of an earlier run.
    """
    checked = {rule.column: rule for rule in rules if rule.kind not in ("text", "items")}

    def unreadable(batch: Cells) -> Iterator[tuple[str, Mask]]:
        for name, rule in checked.items():
            if rule.kind == "number" and name in responses and rule.levels:
                column = batch.column(name)
                yield name, np.isnan(rule.numbers(column)) & ~column.blank
            elif not _fits_as_flag(rule, batch):
                yield name, rule.unreadable(batch.column(name))

    found = _first_invalid(table, cells, unreadable) if checked else {}
    return {
        name: f"{cell.sentence}, {_advice(rule, cell.value, name in responses, forced)}"
        for name, rule in checked.items()
        if (cell := found.get(name))
    }


def refuse(found: Mapping[str, str]) -> None:
    """Raise one error for the troubles of all the columns, if there are any."""
    messages = list(found.values())[:_MOST_EXPLAINED]
    if rest := list(found)[_MOST_EXPLAINED:]:
        messages.append(f"Likewise {quoted(rest, len(rest))}: `fourfold describe` shows each.")
    if len(found) > 1:
        raise InputError("\n  ".join([f"{len(found):,} columns need a decision:", *messages]))
    if found:
        raise InputError(messages[0])


def refuse_unreadable(
    table: Table, cells: Partitions[Cells], rules: Iterable[Rule], responses: Collection[str] = ()
) -> None:
    """Check new rows against earlier rules, and add to the table's notes what they read as unknown.

    A new word among numbers is a code that has no variable. It is refused in a response, under a
    rule of format 1, and where a column that had only numbers is no longer mostly numbers.
    """
    by_column = {rule.column: rule for rule in rules if rule.kind not in ("text", "items")}
    found = cells.reduce_or_none(lambda batch: _unseen(by_column, batch), _Unseen.merge)
    if found is None:
        return
    suspects, codes, levels = [], {}, {}
    for name, values in found.values.items():
        rule = by_column[name]
        if rule.kind == "category" and "" not in values:
            levels[name] = f"{counted(values)}, where the earlier data had {quoted(rule.levels)}"
            if name in responses and _is_respelt(rule, values, found.filled[name]):
                raise InputError(
                    f"The response {name!r} of {table.source} has {levels[name]}. Spell its "
                    "values as they were."
                )
        elif words := _new_codes(rule, values, found.filled[name], name in responses):
            codes[name] = f"{counted(values)}, which the earlier data did not"
            if len(words) < len(values):
                suspects.append(replace(rule, levels=(*rule.levels, *words)))
        else:
            suspects.append(rule)
    suspects += [rule for name, rule in by_column.items() if name in responses and rule.levels]
    refuse(troubles(table, cells, suspects, responses))
    table.notes.extend(blank_notes(with_blanked(table, found.blanks)))
    table.notes.extend(per_column("{} has {}. The number is unknown there.", codes))
    table.notes.extend(per_column("{} has {}.", levels))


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

    for cell in _first_invalid(table, cells, invalid).values():
        raise InputError(f"{cell.sentence}, {advice}. {_remedy(cell.value)}.")


class _Unseen(NamedTuple):
    """By column: the values that its rule does not know, its filled cells, and its blanks."""

    values: dict[str, Counter[str]]
    filled: Counter[str]
    blanks: dict[str, Counter[str]]

    def merge(self, other: "_Unseen") -> "_Unseen":
        def summed(left: Mapping, right: Mapping) -> dict[str, Counter[str]]:
            none: Counter[str] = Counter()
            return {
                name: left.get(name, none) + right.get(name, none) for name in {**left, **right}
            }

        values, blanks = summed(self.values, other.values), summed(self.blanks, other.blanks)
        return _Unseen(values, self.filled + other.filled, blanks)


def _unseen(rules: Mapping[str, Rule], batch: Cells) -> _Unseen:
    """The unknown values of one batch. A list, where a single value belongs, counts as ""."""
    found = _Unseen({}, Counter(), {name: Counter(x) for name, x in batch.blanked.items()})
    for name, rule in rules.items():
        if _fits_as_flag(rule, batch):
            continue
        column = batch.column(name)
        found.filled[name] = int(np.count_nonzero(~column.blank))
        if column.sizes is not None:
            found.values[name] = Counter({"": 1})
        elif (is_new := (rule.codes(column) < 0) & ~column.blank).any():
            at, counts = np.unique(column.codes[is_new], return_counts=True)
            labels = column.labels.take(at[:_MOST_UNSEEN]).to_pylist()
            found.values[name] = Counter(dict(zip(labels, counts.tolist())))
    return found


def _fits_as_flag(rule: Rule, batch: Cells) -> bool:
    return rule.kind == "binary" and batch.spelling(rule.column) in (("0", "1"), rule.levels)


def _is_respelt(rule: Rule, unseen: Counter[str], filled: int) -> bool:
    """Whether no value is an earlier level, or some differ from one only in case or punctuation."""

    def bare(labels: Iterable[str]) -> set[str]:
        return {re.sub(r"[\s._'\"]", "", label).casefold() for label in labels}

    return unseen.total() == filled or bool(not rule.decimal and bare(unseen) & bare(rule.levels))


def _new_codes(rule: Rule, unseen: Counter[str], filled: int, is_response: bool) -> list[str]:
    """The unknown values that can pass as codes. A number in another unit or notation cannot."""
    may_have = rule.kind == "number" and rule.version > 1 and not is_response and "" not in unseen
    if not may_have or len(unseen) >= _MOST_UNSEEN:
        return []
    words = pa.array(list(unseen), pa.string())
    is_mostly_numbers = bool(rule.levels) or 2 * unseen.total() < filled
    return words.filter(~notation.has_number(words) & is_mostly_numbers).to_pylist()


def _first_invalid(
    table: Table, cells: Partitions[Cells], invalid: Callable[[Cells], Iterable[tuple[str, Mask]]]
) -> dict[str, _Cell]:
    """The first invalid cell of each column that has one."""

    def firsts(batch: Cells) -> tuple[int, list[tuple]]:
        """A batch's number of rows, and its first invalid cells."""
        found = []
        for name, row in ((n, int(mask.argmax())) for n, mask in invalid(batch) if mask.any()):
            column = batch.column(name)
            value = "a list" if column.sizes is not None else column.texts()[row].as_py()
            found.append((name, value, row, None if batch.origin is None else batch.origin[row]))
        return batch.rows, found

    before, first = 0, dict[str, _Cell]()
    for rows, found in cells.map(firsts).gather():
        for name, value, row, origin in (each for each in found if each[0] not in first):
            number = int(before + row if origin is None else origin) + 1
            # Finding a row's line means reading the file up to it.
            where = table.where(number) if len(first) < _MOST_EXPLAINED else f"row {number}"
            has = f"Column {name!r} of {table.source} has {quoted([value])} in {where}"
            first[name] = _Cell(value, has)
        before += rows
    return first


def _remedy(value: str) -> str:
    return f"Correct the cell, or give {shorten(na_option(value), 70)} if it means blank"


def _advice(rule: Rule, value: str, is_response: bool, forced: Mapping[str, str] | None) -> str:
    """The end of the message: what the column should hold, and the remedies."""

    def as_kind(kind: str) -> str:
        return f"--type {shlex.quote(f'{rule.column}={kind}')}"

    remedy = _remedy(value)
    holds = {"binary": "binary values", "number": "numbers"}.get(rule.kind, "single values")
    is_number = rule.kind == "number" and notation.has_number(pa.array([value]))[0]
    if is_conflict := is_number and rule.version > 1 and not rule.is_code(value):
        mark = "point" if rule.decimal == "." else "comma"
        holds += f" {f'in {rule.unit}' if rule.unit else 'without a unit'}, with a decimal {mark}"
    if forced is None:
        return f"where the earlier data had {holds}. {remedy}."
    if is_conflict and not rule.declared:
        return (
            f"among {holds}. Write them all alike, or give {as_kind('number')} to take each "
            f"number as it stands, or --ignore {shlex.quote(rule.column)}."
        )
    if rule.column in forced:
        also = " or numbers from 0 up" if rule.kind == "binary" else ""
        return f"but {forced[rule.column]} takes only {holds}{also}. {remedy}."
    if is_response and is_number:
        return f"far from its other numbers. {remedy}, or {as_kind('number')} if it is real."
    is_dose = rule.kind == "binary" and value[0].isdigit()
    doses = f" With {as_kind('binary')}, any number above 0 is a 1." if is_dose else ""
    return f"among {holds}. {remedy}, or {as_kind('category')} to keep it as a value.{doses}"
