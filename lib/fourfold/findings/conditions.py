"""Conditions in the table's own terms: as they are shown, stored, and applied to any rows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from operator import add
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fourfold.data.blocks import Block
from fourfold.data.dataset import Dataset
from fourfold.data.patterns import Patterns
from fourfold.encoding.encoder import NOT
from fourfold.execution import Partitions
from fourfold.findings.binning import round_cuts
from fourfold.findings.predictors import NUMBER, ORDINAL, Predictors
from fourfold.findings.rules import ABOVE, AT_MOST, EQUAL, FIRST, TREND, opposite
from fourfold.io.values import number_label
from fourfold.mining.counting_kernels import count_indexed
from fourfold.mining.indexing import index_blocks

Matrix = NDArray[np.int8]
"""[rows, conditions]: 1 where a condition holds, 0 where it does not, and −1 for a blank."""


@dataclass(frozen=True)
class Condition:
    """That a variable is on or off, or a number above a cut or not. With neither, a trend."""

    name: str
    column: str
    variable: str | None = None
    cut: float | None = None
    on: bool = True  # the variable is 1, or the number is above the cut

    @classmethod
    def of_cut(cls, column: str, cut: float, above: bool) -> "Condition":
        return cls(f"{column}{'>' if above else '<='}{number_label(cut)}", column, None, cut, above)

    @classmethod
    def of_json(cls, stored: Mapping[str, Any]) -> "Condition":
        return cls(**{**stored, "cut": None if stored["cut"] is None else float(stored["cut"])})

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"cut": None if self.cut is None else number_label(self.cut)}

    def among(self, predictors: Predictors, dataset: Dataset) -> int | None:
        """The nearest condition of a search, if its column is one that the search sees."""
        if self.variable is not None:
            found = predictors.of_variable.get(dataset.variables.number[self.variable])
            return found if found is None or self.on else opposite(found)
        if self.column not in predictors.of_number:
            return None
        if self.cut is None:
            return predictors.condition(predictors.of_number[self.column], TREND)
        return predictors.at_cut(self.column, self.cut, self.on)


def described(
    conditions: Iterable[int], predictors: Predictors, dataset: Dataset
) -> dict[int, Condition]:
    """Conditions of a search by name. A learnt cut becomes the roundest with the same rows."""
    found, learnt = {}, {}
    for condition in sorted(set(conditions)):
        each, (_, operator, code) = predictors.of_condition(condition), predictors.parts(condition)
        level = code - FIRST
        end_levels = (AT_MOST, 0), (ABOVE, len(each.cuts) - 2)
        if operator == TREND:
            found[condition] = Condition(each.column, each.column)
        elif each.kind == ORDINAL and (operator, level) in end_levels:
            found[condition] = of_variable(each.variables[-1 if operator == ABOVE else 0], dataset)
        elif operator < EQUAL:
            found[condition] = Condition.of_cut(each.column, each.cuts[level], operator == ABOVE)
            if each.kind == NUMBER and each.ties:
                learnt[condition] = each.column, each.cuts[level]
        elif operator == EQUAL or each.opposite is None:
            found[condition] = of_variable(each.variables[level], dataset, operator == EQUAL)
        else:
            found[condition] = of_variable(each.opposite, dataset)
    for condition, cut in zip(learnt, round_cuts(dataset, list(learnt.values()))):
        found[condition] = Condition.of_cut(found[condition].column, cut, found[condition].on)
    return found


def of_variable(variable: int, dataset: Dataset, on: bool = True) -> Condition:
    """As in `x`, `not x`, `g=a` and `g!=a`."""
    variables = dataset.variables
    name, column = variables.name[variable], variables.column[variable]
    is_level = variables.kind[variable] == "category" and name.startswith(f"{column}=")
    negated = f"{column}!{name[len(column) :]}" if is_level else NOT + name
    return Condition(name if on else negated, column, name, None, on)


@dataclass(frozen=True)
class Evaluator:
    """Applies conditions to the blocks of one encoding."""

    conditions: Sequence[Condition]
    places: Sequence[int]  # of each: its variable, or the row of its number among a block's values
    blank_is_unknown: bool

    @classmethod
    def of(cls, conditions: Sequence[Condition], dataset: Dataset) -> "Evaluator":
        unknown = dataset.encoding.get("missing") != "absent"
        return cls.at(conditions, dataset.variables.number, dataset.value_row, unknown)

    @classmethod
    def at(
        cls,
        conditions: Sequence[Condition],
        variables: Mapping[str, int],
        numbers: Mapping[str, int],
        blank_is_unknown: bool,
    ) -> "Evaluator":
        """Given the place of each variable, and the row of each number."""
        places = [variables[x.variable] if x.variable else numbers[x.column] for x in conditions]
        return cls(conditions, places, blank_is_unknown)

    def __call__(self, block: Block) -> Matrix:
        """The state of each condition in each row."""
        variables = [at for each, at in zip(self.conditions, self.places) if each.variable]
        states, matrix = iter(block.to_matrix(variables).T), []
        blank = -1 if self.blank_is_unknown else 0
        for each, at in zip(self.conditions, self.places):
            if each.variable:
                state = next(states)
                matrix.append(np.where(state < 0, -1, state == each.on))
            else:
                values = block.numbers[at]
                holds = values > each.cut if each.on else values <= each.cut
                matrix.append(np.where(np.isnan(values), blank, holds))
        return np.array(matrix, np.int8).reshape(-1, block.rows).T


Pair = tuple[Condition, Sequence[Condition]]
"""A response, and the conditions of a rule."""


def conditions_in(pairs: Sequence[Pair]) -> list[Condition]:
    """The distinct conditions of some pairs, in the order in which they first appear."""
    return list(dict.fromkeys(x for response, rule in pairs for x in (response, *rule)))


def plain_tables(
    pairs: Sequence[Pair], matrices: Partitions[Matrix], contrast: str
) -> NDArray[np.int64]:
    """The cells a, b, c, d of each pair, from matrices of its `conditions_in`."""
    if not pairs:
        return np.empty((0, 4), np.int64)
    place = {each: i for i, each in enumerate(conditions_in(pairs))}
    patterns = Patterns.of(([place[y]], {place[x] for x in rule}) for y, rule in pairs)
    columns, pure = np.arange(len(place), dtype=np.int32), contrast == "pure"

    def cells(matrix: Matrix) -> NDArray[np.int64]:
        blocks = index_blocks([Block.of_matrix(matrix)], columns, pure)
        return count_indexed(blocks, patterns, pure).cells

    return matrices.reduce(cells, add)


def count_in(dataset: Dataset, pairs: Sequence[Pair], contrast: str) -> NDArray[np.int64]:
    """The cells of each pair over all the rows of a table."""
    dataset = dataset.with_numbers(x.column for x in conditions_in(pairs) if not x.variable)
    evaluator = Evaluator.of(conditions_in(pairs), dataset)
    return plain_tables(pairs, dataset.blocks.map(evaluator), contrast)
