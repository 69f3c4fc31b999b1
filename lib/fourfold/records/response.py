"""The response of `fields` and `fit`: the category that each record belongs to."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from fourfold.config import Settings
from fourfold.data.dataset import RESPONSE
from fourfold.encoding.catalogue import Catalogue
from fourfold.encoding.cells import Cells
from fourfold.encoding.encoder import NOT
from fourfold.encoding.profiling import ProfiledTable
from fourfold.encoding.rules import Indices
from fourfold.errors import InputError
from fourfold.io.table import quoted
from fourfold.records.terms import Field


@dataclass(frozen=True)
class Response:
    """A field whose terms are the categories. Where `has_rest`, category 0 is "none of them"."""

    field: Field
    categories: tuple[str, ...]
    has_rest: bool = False

    @classmethod
    def of(cls, profiled: ProfiledTable, catalogue: Catalogue, settings: Settings) -> "Response":
        """A whole column, or the values that `column=value` picks against all its others."""
        rule = catalogue.rules[_column(profiled, catalogue, settings)]
        is_absent = settings.missing == "absent" and rule.kind != "number"
        field = Field(rule, "absent" if is_absent else "unknown")
        if rule.kind in ("binary", "number"):
            return cls(field, tuple(field.terms))
        picked = field.only([catalogue.role.get(name) == RESPONSE for name in rule.names])
        if field.has_many and len(picked.terms) > 1:
            raise InputError(
                f"A record can hold several of the {len(picked.terms):,} terms of {field.name!r} "
                f"that --response picks. Name one, such as {rule.names[0]!r}."
            )
        is_whole = profiled.roles.of_column[field.name] == RESPONSE
        if not field.has_many and (is_whole or picked == field):
            return cls(replace(picked, missing="unknown"), tuple(picked.terms))
        return cls(picked, (NOT + " or ".join(picked.spellings), *picked.spellings), has_rest=True)

    def codes(self, cells: Cells) -> Indices:
        """Each record's category, or −1."""
        found = self.field.find(cells.column(self.field.name))
        codes = found.known.astype(np.int32) * self.has_rest - 1
        codes[found.rows] = found.terms + self.has_rest
        return codes

    def sizes(self, cells: Cells) -> NDArray[np.int64]:
        return np.bincount(self.codes(cells) + 1, minlength=len(self.categories) + 1)[1:]


def _column(profiled: ProfiledTable, catalogue: Catalogue, settings: Settings) -> str:
    """The one column that --response picks."""
    chosen = (catalogue.column[name] for name, role in catalogue.role.items() if role == RESPONSE)
    columns = list(dict.fromkeys(chosen))
    if len(columns) > 1:
        raise InputError(
            f"--response picks {len(columns):,} columns ({quoted(columns)}), and "
            f"{settings.command} takes one. Name one, or use mine for several."
        )
    if not columns:
        why = [out.why for out in profiled.left_out if out.column in profiled.roles.response]
        raise InputError(
            f"There is no usable response in {profiled.table.source}: "
            f"{quoted(profiled.roles.response)} is left out ({why[0] if why else '--ignore'}). "
            "Give another --response, or set its kind with --type."
        )
    return columns[0]
