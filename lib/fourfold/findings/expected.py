"""The file of --expected: associations that the user has in mind before the search."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fourfold.config import Settings
from fourfold.data.dataset import EXPLANATORY, RESPONSE, Dataset
from fourfold.errors import InputError, nearest
from fourfold.io.frames import text_of
from fourfold.io.reading import read
from fourfold.io.table import quoted

_COLUMNS = ("response", "variables", "direction")
_MORE = ("more", "positive", "higher", "up", "increase", "greater", "+", "+1", "1")
_LESS = ("less", "negative", "lower", "down", "decrease", "fewer", "-", "-1")
_JOINTS = (r"\s\+\s", r"\+", ";", ",", "&", r"\|", r"\sand\s", r"\s+")


class Expectation(NamedTuple):
    """The response is more common, or less, where all the variables are on."""

    response: int
    variables: frozenset[int]
    more: bool


def read_expected(dataset: Dataset, settings: Settings) -> tuple[Expectation, ...]:
    """The lines of --expected, checked against the variables."""
    if settings.expected is None:
        return ()
    table = read(settings.expected, Settings())
    header = {name.strip().casefold(): name for name in table.names}
    if lacking := [name for name in _COLUMNS if name not in header]:
        raise InputError(
            f"--expected {table.source} has no column {lacking[0]!r}. "
            f"Give it the header {','.join(_COLUMNS)}; it has {quoted(table.names)}."
        )
    batches = table.batches([header[name] for name in _COLUMNS]).gather()
    lines = [list(line.values()) for batch in batches for line in batch.to_pylist()]
    return tuple(
        _Line(dataset, f"Row {row} of --expected {table.source}").parse(*line)
        for row, line in enumerate(lines, 1)
        if any(text_of(cell).strip() for cell in line)
    )


@dataclass(frozen=True)
class _Line:
    dataset: Dataset
    where: str

    def parse(self, response: Any, variables: Any, direction: Any) -> Expectation:
        outcome = self._number(text_of(response).strip(), RESPONSE)
        members = frozenset(self._number(name, EXPLANATORY) for name in self._names(variables))
        word = text_of(direction).strip()
        if word.casefold() not in _MORE + _LESS:
            raise InputError(f"{self.where} has the direction {word!r}. Give more or less.")
        return Expectation(outcome, members, word.casefold() in _MORE)

    def _names(self, cell: Any) -> list[str]:
        """A list, or names joined by a sign. Names may hold such signs, so known ones decide."""
        if isinstance(cell, list):
            return [text_of(name).strip() for name in cell] or [""]
        whole = text_of(cell).strip()
        splits = [[name.strip() for name in re.split(joint, whole)] for joint in _JOINTS]
        known = self.dataset.variables.number
        ways = [[whole], *splits]
        fitting = [way for way in ways if all(name in known for name in way)]
        return (fitting or [way for way in splits[:-1] if len(way) > 1] or ways)[0]

    def _number(self, name: str, role: str) -> int:
        variables = self.dataset.variables
        if name in variables.number and variables.role[variables.number[name]] == role:
            return variables.number[name]
        what = "a response" if role == RESPONSE else "an explanatory variable"
        if not name:
            raise InputError(f"{self.where} has a blank for {what}. Give its name.")
        raise InputError(
            f"{self.where} names {name!r}, which is not {what}.{self._hint(name, role)}"
        )

    def _hint(self, name: str, role: str) -> str:
        variables = self.dataset.variables
        if name in variables.number:
            return f" Its role is {variables.role[variables.number[name]]}; correct the row."
        column = re.split("<=|[=>]", name)[0].strip()
        for out in self.dataset.left_out:
            if out.column == column:
                return f" {column!r} is left out ({out.why}); remove the row, or give --type."
        able = np.flatnonzero(variables.role == role)
        names = [variables.name[i] for i in able]
        own = [variables.name[i] for i in able if variables.column[i] == column]
        if own and name == column:
            return f" That column gives {quoted(own)}; name one of them."
        return nearest(name, own) or nearest(name, names) or f" There are {quoted(own or names)}."
