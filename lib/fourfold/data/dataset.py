"""An encoded table: a description of its variables on the driver, and its packed rows."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fourfold.data.blocks import Block
from fourfold.execution import Partitions

RESPONSE, EXPLANATORY, STRATUM = "response", "explanatory", "stratum"
ADJUSTED, TIME, TREATMENT, SUBJECT, WEIGHT = "adjusted", "time", "treatment", "subject", "weight"


@dataclass(frozen=True)
class Variables:
    """The name, role and counts of each variable. Variables are numbered in name order."""

    name: list[str]
    column: list[str]
    kind: NDArray[np.str_]  # of its column: binary, category, number, text or items
    role: NDArray[np.str_]  # RESPONSE, EXPLANATORY, STRATUM or ADJUSTED
    ones: NDArray[np.int64]
    zeros: NDArray[np.int64]
    unknown: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.name)

    @cached_property
    def number(self) -> dict[str, int]:
        return dict(zip(self.name, range(len(self))))

    @cached_property
    def core_rank(self) -> NDArray[np.int32]:
        """Each variable's rank in the order that defines cores: fewest 1s first, then by name."""
        return np.argsort(np.argsort(self.ones, kind="stable")).astype(np.int32)

    def named(self, role: str) -> list[str]:
        """The names of the variables of a role."""
        return [self.name[i] for i in np.flatnonzero(self.role == role).tolist()]

    def usable(self, role: str, least_ones: int = 1) -> NDArray[np.int32]:
        """The variables of a role that are 0 somewhere, and 1 in at least `least_ones` rows."""
        wanted = (self.role == role) & (self.ones >= least_ones) & (self.zeros > 0)
        return np.flatnonzero(wanted).astype(np.int32)


@dataclass(frozen=True)
class LeftOut:
    """A column that gave no variables, and why: "identifier", "date", "constant", ..."""

    column: str
    why: str


@dataclass(frozen=True)
class Measured:
    """A column that the blocks hold as numbers, in one row of `Block.values`.

    Under the roles EXPLANATORY, RESPONSE, ADJUSTED, STRATUM and TIME, a value is the cell's number.
    Under TREATMENT it is 1 for the arm and 0 for the others. Under SUBJECT it is a whole number
    below 2**53 that depends only on the text of the id.
    """

    column: str
    role: str
    cuts: tuple[float, ...] = ()  # those that the option `cut` fixed, ascending
    levels: tuple[str, ...] = ()  # of a treatment: the label of the others, and that of the arm


@dataclass(frozen=True)
class Design:
    """The columns that describe the study, whether they were given or detected."""

    adjust: tuple[str, ...] = ()  # sorted; without those that are constant or empty
    time: str | None = None
    treatment: str | None = None
    subject: str | None = None
    weight: str | None = None  # already applied: the rows have been repeated

    @property
    def has_model(self) -> bool:
        """Whether a plain 2×2 test would ignore something that the design calls for."""
        return bool(self.adjust or self.time or self.treatment or self.subject)


@dataclass(frozen=True)
class Dataset:
    """An encoded table. The blocks are in the order of the input's rows.

    A stratum column gives disjoint variables with the role STRATUM, one for each of its levels.
    An adjusted column gives variables with the role ADJUSTED or, if it is a number, is `measured`.
    """

    variables: Variables
    rows: int
    blocks: Partitions[Block]
    nbytes: int  # of all the blocks
    left_out: tuple[LeftOut, ...] = ()
    notes: tuple[str, ...] = ()  # a few sentences on how the input was read
    encoding: dict[str, Any] = field(default_factory=dict)  # JSON: how to encode new records alike
    measured: tuple[Measured, ...] = ()  # the rows of each block's `values`, by column name
    design: Design = Design()
    labels: dict[str, str] = field(default_factory=dict)  # of the columns that the file labels
    ordered: frozenset[str] = frozenset()  # explanatory categories whose levels are numbers
    blank_rows: int = 0  # of the input, left out of `rows` for a blank time, treatment or weight

    @cached_property
    def value_row(self) -> dict[str, int]:
        """The row of each measured column in a block's `values`."""
        return {each.column: row for row, each in enumerate(self.measured)}

    def with_numbers(self, columns: Iterable[str]) -> "Dataset":
        """The same table, with those of the columns that are `ordered` measured as well.

        Their values are made from their levels when needed, as genotypes are too many to keep.
        """
        wanted = sorted(self.ordered.intersection(columns) - self.value_row.keys())
        levels = dict[str, dict[int, float]]((column, {}) for column in wanted)
        for i in np.flatnonzero(self.variables.kind == "category").tolist() if wanted else ():
            name, column = self.variables.name[i], self.variables.column[i]
            if column in levels and name.startswith(f"{column}="):
                levels[column][i] = float(name.rpartition("=")[2])

        def extended(block: Block) -> Block:
            values = np.full((len(levels), block.rows), np.nan)
            for row, own in zip(values, levels.values()):
                for is_level, number in zip(block.to_matrix(list(own)).T == 1, own.values()):
                    row[is_level] = number
            return replace(block, values=np.vstack([block.numbers, values]))

        measured = (*self.measured, *(Measured(column, EXPLANATORY) for column in wanted))
        return (
            replace(self, blocks=self.blocks.map(extended), measured=measured) if wanted else self
        )
