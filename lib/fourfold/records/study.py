"""The input of `fields` and `fit`: the response's categories, the other fields, and the records."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from operator import add
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fourfold import progress
from fourfold.config import Settings
from fourfold.data.dataset import EXPLANATORY, RESPONSE, LeftOut
from fourfold.data.types import Floats, Indices
from fourfold.encoding.catalogue import Catalogue
from fourfold.encoding.cells import Cells
from fourfold.encoding.encoder import NOT
from fourfold.encoding.profiling import ProfiledTable, profile_table
from fourfold.encoding.quantiles import cut_points
from fourfold.errors import InputError
from fourfold.execution import Partitions
from fourfold.io.table import quoted
from fourfold.records.batch import Batch
from fourfold.records.terms import UNKNOWN, Field, term_starts
from fourfold.text import count

MOST_TABLES = 20_000_000  # terms × categories


@dataclass(frozen=True)
class Response:
    """A field whose terms are the categories. Where `has_rest`, category 0 is "none of them"."""

    field: Field
    categories: tuple[str, ...]
    has_rest: bool = False
    outcome: int | None = None  # of two categories, the one that means "yes"

    @classmethod
    def of(cls, profiled: ProfiledTable, catalogue: Catalogue, settings: Settings) -> "Response":
        """A whole column, or the values that `column=value` picks against all its others."""
        rule = catalogue.rules[_response_column(profiled, catalogue, settings)]
        is_absent = settings.missing == "absent" and rule.kind != "number"
        field = Field(rule, "absent" if is_absent else "unknown")
        chosen = [catalogue.role.get(name) == RESPONSE for name in rule.names]
        if rule.kind == "binary":
            return cls(field, tuple(field.terms), outcome=int(chosen[0]))
        if rule.kind == "number":
            sides = np.flatnonzero(chosen[: 2 * len(rule.cuts)]).tolist()  # two for each cut
            field = field.cut_at([rule.cuts[side // 2] for side in sides])
            ranges = tuple(field.terms[: len(field.rule.cuts) + 1])  # and not its codes
            return cls(field, ranges, outcome=sides[0] % 2 if len(sides) == 1 else None)
        picked = field.only(chosen)
        if field.has_many and len(picked.terms) > 1:
            raise InputError(
                f"A record can hold several of the {len(picked.terms):,} terms of {field.name!r} "
                f"that --response picks. Name one, such as {rule.names[0]!r}."
            )
        is_whole = profiled.roles.of_column[field.name] == RESPONSE
        if not field.has_many and (is_whole or picked == field):
            return cls(replace(picked, missing="unknown"), tuple(picked.terms))
        categories = (NOT + " or ".join(picked.spellings), *picked.spellings)
        return cls(picked, categories, has_rest=True, outcome=1 if len(categories) == 2 else None)

    def codes(self, cells: Cells) -> Indices:
        """Each record's category, or −1."""
        if self.field.has_many:
            _, rows, known = self.field.find(cells)
            codes = known.astype(np.int32) - 1
            codes[rows] = 1
            return codes
        places = self.field.places(cells).astype(np.int32)
        codes = places + self.has_rest
        return np.where((places == UNKNOWN) | (codes >= len(self.categories)), np.int32(-1), codes)

    def sizes(self, cells: Cells) -> NDArray[np.int64]:
        return np.bincount(self.codes(cells) + 1, minlength=len(self.categories) + 1)[1:]


@dataclass(frozen=True)
class Records:
    """A batch of records, with the category and the subject of each."""

    batch: Batch
    category: Indices  # −1: the record is not used
    subject: Floats | None = None  # a whole number, where subjects have several records

    def sizes(self, categories: int) -> NDArray[np.int64]:
        """The number of records in each category."""
        return np.bincount(self.category + 1, minlength=categories + 1)[1:]

    def take(self, kept: NDArray[np.bool_]) -> "Records":
        """Some of the records."""
        if kept.all():
            return self
        subject = None if self.subject is None else self.subject[kept]
        return Records(self.batch.take(kept), self.category[kept], subject)


@dataclass(frozen=True)
class Study:
    """A table that was read. Numbers are cut at the quantiles of the records that are used."""

    rows: int
    response: str
    categories: dict[str, int]  # the records of each, none empty, in the order of their codes
    is_flag: bool  # whether the second of two categories means "yes"
    subject: str | None  # the column, where subjects have several records
    fields: list[Field]
    ordered: frozenset[str]  # the fields of categories whose levels are numbers
    records: Partitions[Records]  # cached
    na: tuple[str, ...]
    notes: tuple[str, ...]
    left_out: tuple[LeftOut, ...]

    @property
    def used(self) -> int:
        """The number of records that have a category."""
        return sum(self.categories.values())

    @property
    def facts(self) -> dict[str, Any]:
        """What run.json says of the records."""
        outcome = list(self.categories)[1] if self.is_flag else None
        named = ("rows", "response", "categories", "subject")
        return {name: getattr(self, name) for name in named} | {"outcome": outcome}


def read_study(data: Any, settings: Settings) -> Study:
    """Read a table, and find each record's category and terms."""
    profiled = profile_table(data, settings)
    with progress.stage("read", "finding the terms"):
        catalogue = Catalogue.of(profiled, settings)
        response = Response.of(profiled, catalogue, settings)
        sizes = profiled.cells.reduce(response.sizes, add)
        order = np.flatnonzero(sizes)[:: -1 if response.outcome == 0 else 1]  # "yes" comes last
        categories = {response.categories[k]: int(sizes[k]) for k in order}
        fields = _fields(profiled, catalogue, settings, response.field)
        _refuse_useless(profiled, response.field.name, categories, fields)
        code = np.full(len(sizes) + 1, -1, np.int32)
        code[order] = np.arange(len(order))
        records = profiled.cells.map(
            lambda cells: Records(Batch.of(cells, fields), code[response.codes(cells)])
        )
        if profiled.subjects:
            numbered = records.with_offsets(lambda some: len(some.category))
            records = numbered.map(partial(_with_subjects, profiled.subjects))
        records = records.cache()
        unused = profiled.rows - sum(categories.values())
    note = f"{count(unused, 'row')} without a category of the response: not used."
    return Study(
        rows=profiled.rows,
        response=response.field.name,
        categories=categories,
        is_flag=response.outcome is not None,
        subject=profiled.design.subject,
        fields=_cut_again(fields, records, settings.bins) if unused else fields,
        ordered=frozenset(
            f.name for f in fields if f.kind == "category" and profiled.is_numeric(f.name)
        ),
        records=records,
        na=profiled.parsing.na,
        notes=(*profiled.notes, note) if unused else profiled.notes,
        left_out=profiled.left_out,
    )


def _cut_again(fields: list[Field], records: Partitions[Records], bins: int) -> list[Field]:
    """The fields, with numbers cut at the quantiles of only the records that have a category."""
    numbers = [field for field in fields if field.has_learnt_cuts]

    def series(some: Records) -> list[Floats]:
        used = some.category >= 0
        return [values[used] for values in some.batch.numbers(numbers)]

    shares = [Fraction(i, bins) for i in range(1, bins)]
    cuts = iter(cut_points(records, series, shares) if numbers else ())
    return [field.cut_at(next(cuts)) if field.has_learnt_cuts else field for field in fields]


def _response_column(profiled: ProfiledTable, catalogue: Catalogue, settings: Settings) -> str:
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


def _with_subjects(subjects: Callable[[Cells], Floats], batch: tuple[int, Records]) -> Records:
    """A record whose subject is blank is a subject of its own, with a negative code."""
    before, records = batch
    codes = subjects(records.batch.cells)
    own = -1 - before - np.arange(len(codes))
    return replace(records, subject=np.where(np.isnan(codes), own, codes))


def _fields(
    profiled: ProfiledTable, catalogue: Catalogue, settings: Settings, response: Field
) -> list[Field]:
    """The explanatory fields, each with only the terms that the options leave it."""
    fields = []
    without_flag = "unknown" if settings.missing == "flag" else settings.missing
    for name, rule in catalogue.rules.items():
        has_blanks = profiled.profiles[name].filled < profiled.rows
        field = Field(rule, settings.missing if has_blanks else without_flag)
        wanted = [catalogue.role.get(each) == EXPLANATORY for each in rule.names]
        if any(wanted) and (name != response.name or field.has_many):
            is_whole = rule.kind in ("binary", "number") or all(wanted)
            fields.append(field if is_whole else field.only(wanted))
    return fields


def _refuse_useless(
    profiled: ProfiledTable, response: str, categories: dict[str, int], fields: list[Field]
) -> None:
    """Refuse a table that has nothing to compare, or too many terms and categories to test."""
    source = profiled.table.source
    if len(categories) < 2:
        raise InputError(
            f"The response {response!r} of {source} has only the category {quoted([*categories])}. "
            "Give a --response with two or more; for a number, name a value as column=value, or "
            "give --bins."
        )
    if not fields:
        out = [each.column for each in profiled.left_out]
        remedy = f"{quoted(out)} left out: give --text for free text, or --type."
        raise InputError(
            f"There is nothing in {source} to relate the response to. "
            + (f"It has only {remedy}" if out else "Check --explanatory and --ignore.")
        )
    if (terms := int(term_starts(fields)[-1])) * len(categories) > MOST_TABLES:
        raise InputError(
            f"{terms:,} terms × {len(categories):,} categories of {response!r} are more than "
            f"{MOST_TABLES:,} tables. Pick categories with --response '{response}=VALUE', or leave "
            "out fields with --ignore."
        )
