"""The columns that a regression needs as numbers, and how their cells become `Block.values`."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fourfold.data.dataset import SUBJECT, TIME, TREATMENT, Measured
from fourfold.encoding.cells import Cells
from fourfold.encoding.column_profile import hashes
from fourfold.encoding.invalid import refuse_numbers
from fourfold.encoding.kinds import binary_levels
from fourfold.encoding.parsed import ParsedTable
from fourfold.encoding.roles import Roles
from fourfold.encoding.rules import Rule
from fourfold.errors import InputError
from fourfold.io.column import Column
from fourfold.io.table import quoted
from fourfold.io.values import number_levels
from fourfold.version import FORMAT_VERSION

_CONTROL = re.compile(
    r"(?i)(placebo|pbo|controls?|ctrl|ctl|sham|vehicle|untreated|none|no[ _-]treatment|0"
    r"|obs|observation|standard|(standard([ _-]of)?|usual)[ _-]care)([ _-](arm|group))?"
)
_MOST_NAMED_ARMS = 3


@dataclass(frozen=True)
class Reader:
    """Reads one measured column. It is stored, to read new records the same way."""

    measured: Measured
    rule: Rule
    arm: int = 0  # of a treatment: the code that `rule` gives to the arm

    @classmethod
    def of_json(cls, stored: Mapping[str, Any]) -> "Reader":
        rule, cuts, levels = Rule.of_json(stored["rule"]), stored["cuts"], stored["levels"]
        measured = Measured(stored["column"], stored["role"], tuple(cuts), tuple(levels))
        return cls(measured, rule, stored["arm"])

    def as_json(self) -> dict[str, Any]:
        fields = {k: list(v) if isinstance(v, tuple) else v for k, v in vars(self.measured).items()}
        return fields | {"rule": self.rule.as_json(), "arm": self.arm}

    def __call__(self, cells: Cells) -> NDArray[np.float64]:
        """The value in each row; NaN where the cell is blank or cannot be read."""
        column = cells.column(self.measured.column)
        if column.sizes is not None:
            return np.full(cells.rows, np.nan)
        if self.measured.role == SUBJECT:
            return column.lookup((hashes(column) >> np.uint64(11)).astype(np.float64), np.nan)
        if self.measured.role == TREATMENT:
            unknown = column.blank | self.rule.unreadable(column)
            return np.where(unknown, np.nan, self.rule.codes(column) == self.arm)
        return self.rule.numbers(column)


def read_all(readers: Sequence[Reader], cells: Cells) -> NDArray[np.float64]:
    """The rows of `Block.values`."""
    coded = {i for i, each in enumerate(readers) if each.rule.kind != "number"}
    numbers = cells.numbers([each.rule for i, each in enumerate(readers) if i not in coded])
    for i in sorted(coded):
        numbers = np.insert(numbers, i, readers[i](cells), axis=0)
    return numbers


def design_readers(parsed: ParsedTable, roles: Roles) -> Iterator[Reader]:
    """The readers of the time, the treatment and the subject, of those that there are."""
    if time := roles.column_of(TIME):
        refuse_invalid_times(parsed, time, parsed.decimal(time))
        yield Reader(Measured(time, TIME), Rule(time, "number", decimal=parsed.decimal(time)))
    if treatment := roles.column_of(TREATMENT):
        yield _treatment(parsed, treatment, roles.arm)
    if subject := roles.column_of(SUBJECT):
        yield Reader(Measured(subject, SUBJECT), Rule(subject, "category"))


def refuse_invalid_times(parsed: ParsedTable, column: str, decimal: str) -> None:
    """Refuse a time that is negative, infinite or not a number."""
    advice = "but --time takes the length of follow-up: a number from 0 up, not a date"
    refuse_numbers(
        parsed.table, parsed.cells, column, decimal, lambda x: np.isfinite(x) & (x >= 0), advice
    )


def _treatment(parsed: ParsedTable, column: str, value: str | None) -> Reader:
    """The reader that is 1 for `value`; by default for yes, or for the arm that is no control."""
    profile, found = parsed.profiles[column], parsed.guess(column)
    if found.kind == "binary" and not found.has_invalid:
        rule = Rule(column, "binary", binary_levels(profile), version=FORMAT_VERSION)
        bit = 1 if value is None else int(rule.codes(Column.of(pa.array([value]), ()))[0])
        if bit < 0:
            raise _no_such_arm(parsed, column, value, list(rule.levels))
        labels = (rule.levels[1 - bit], rule.levels[bit])
        return Reader(Measured(column, TREATMENT, levels=labels), rule, bit)
    decimal = parsed.decimal(column) if found.numeric and not found.has_invalid else None
    levels = sorted(number_levels(tuple(profile.counts), decimal) if decimal else profile.counts)
    if value is None:
        arm = _default_arm(parsed, column, levels)
    else:
        mark = decimal if value in profile.counts else "."
        arm = number_levels((value,), mark)[0] if decimal and mark else value
        if profile.complete and arm not in levels:
            raise _no_such_arm(parsed, column, value, levels)
    others = [level for level in levels if level != arm]
    are_few = profile.complete and len(others) <= _MOST_NAMED_ARMS
    labels = (" or ".join(others) if are_few else f"not {arm}", arm)
    rule = Rule(column, "category", (arm,), decimal=decimal)
    return Reader(Measured(column, TREATMENT, levels=labels), rule)


def _default_arm(parsed: ParsedTable, column: str, levels: list[str]) -> str:
    """The only level or, of two, the one that is not plainly the control."""
    is_listed = parsed.profiles[column].complete
    treated = [level for level in levels if not _CONTROL.fullmatch(level)]
    if is_listed and (len(levels) == 1 or (len(levels), len(treated)) == (2, 1)):
        return (treated or levels)[0]
    holds = f"the values {quoted(levels)}" if is_listed else "many values"
    example = shlex.quote(f"{column}={treated[-1] if is_listed and treated else 'VALUE'}")
    raise InputError(
        f"--treatment {column!r} has {holds} in {parsed.table.source}. Name the arm to compare "
        f"with the others, as in --treatment {example}."
    )


def _no_such_arm(
    parsed: ParsedTable, column: str, value: str | None, levels: list[str]
) -> InputError:
    return InputError(
        f"There is no arm {value!r} in column {column!r} of {parsed.table.source}, for "
        f"--treatment. It has {quoted(levels)}."
    )
