"""Load any input as a `Dataset`: with rules learnt from it, or with those of an earlier run."""

import gc
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from operator import add
from typing import Any

import numpy as np

from fourfold import progress
from fourfold.config import Settings
from fourfold.data.blocks import Block
from fourfold.data.dataset import (
    ADJUSTED,
    EXPLANATORY,
    RESPONSE,
    STRATUM,
    Dataset,
    Design,
    Measured,
    Variables,
)
from fourfold.encoding import refusals
from fourfold.encoding.catalogue import Catalogue
from fourfold.encoding.cells import Cells, Parsing
from fourfold.encoding.design import repeating, subject_note, weight_note
from fourfold.encoding.encoder import IS_BLANK, NOT, Encoder
from fourfold.encoding.invalid import refuse_unreadable
from fourfold.encoding.measured import Reader, refuse_invalid_times
from fourfold.encoding.parsed import ParsedTable, counted_rows, parse
from fourfold.encoding.profiling import ProfiledTable, profile_table
from fourfold.encoding.roles import IGNORED
from fourfold.encoding.rules import Rule
from fourfold.execution import Partitions
from fourfold.io.reading import read
from fourfold.io.table import Table, quoted


@contextmanager
def _without_collection() -> Iterator[None]:
    """Pause the garbage collector, which would take a quarter of the time on a wide table."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_collection()
def load(data: Any, settings: Settings) -> Dataset:
    """Read a path, or a Spark, pandas or Arrow table, and turn its columns into variables."""
    profiled = profile_table(data, settings)
    table, design = profiled.table, profiled.design
    with progress.stage("read", "encoding the table"):
        catalogue = Catalogue.of(profiled, settings)
        names = sorted(catalogue.role)
        if settings.missing != "absent":
            refusals.refuse_too_many_unknowns(catalogue)
        if design.time:
            refusals.refuse_non_events(catalogue)
        encoder = Encoder.of(catalogue.rules.values(), names, profiled.parsing.na, settings.missing)
        whole = list(_used_whole(profiled, catalogue))
        if settings.max_findings or settings.expected or design.has_model:
            readers = [_reader(profiled, rule) for rule in whole if rule.kind == "number"]
            readers += profiled.readers.values()
            readers.sort(key=lambda reader: reader.measured.column)
            encoder = replace(encoder, readers=tuple(readers))
        dataset = _encode(table, profiled.cells, encoder, names, catalogue.column, catalogue.role)
        ordered = {rule.column: rule.decimal for rule in whole if rule.kind == "category"}
        left_out = profiled.left_out
        dataset = replace(dataset, design=design, left_out=left_out, ordered=frozenset(ordered))
        refusals.refuse_unfit_for_design(dataset, table.source)
        refusals.refuse_useless(dataset, profiled)
    encoding = {
        "na": list(profiled.parsing.na),
        "missing": settings.missing,
        "columns": [rule.as_json() for rule in encoder.rules.values()],
        "responses": dataset.variables.named(RESPONSE),
        "adjusted": dataset.variables.named(ADJUSTED),
        "design": asdict(design) | {"adjust": list(design.adjust)},
        "measured": [reader.as_json() for reader in encoder.readers],
        "ordered": ordered,
    }
    notes = (*profiled.notes, *_censoring_note(dataset))
    return replace(dataset, notes=notes, encoding=encoding, blank_rows=profiled.parsed.blank_rows)


def load_like(
    data: Any,
    settings: Settings,
    encoding: dict[str, Any],
    names: Sequence[str],
    measured: Collection[str] = (),
) -> Dataset:
    """Encode new records into the named variables and measured columns of a `Dataset.encoding`.

    The cuts, the roles and the design are the earlier ones. The adjusted variables, and the
    measured columns that are neither explanatory nor responses, are included unasked. A category
    that was not seen then is 0 in each of its column's variables. The variables are numbered in
    name order, as always.
    """
    with progress.stage("read", "reading the table"):
        stored_numbers = [
            each["column"] for each in encoding["columns"] if each["kind"] == "number"
        ]
        table = read(data, settings, stored_numbers)
        design = _design_in(table, encoding)
        ordered = sorted({*names, *encoding.get("adjusted", ())})
        stored = encoding.get("measured", ())
        implied = {each["column"] for each in stored if each["role"] not in (EXPLANATORY, RESPONSE)}
        if not design.subject:
            implied.discard(encoding.get("design", {}).get("subject"))
        encoder = Encoder.of_json(encoding, ordered, {*measured, *implied})
        table.require(encoder.columns, "the earlier result's variables")
        na = Parsing.of((), (*encoding["na"], *settings.na)).na
        columns = [*encoder.columns, *filter(None, [design.weight])]
        cells = parse(table, columns, replace(encoder.parsing, na=na))
        parsed, design, encoder, notes = _with_design(table, cells, design, encoder)
        cells = parsed.cells
        column, role = _columns_and_roles(encoder, encoding, ordered)
        readers = [x for x in encoder.readers if x.rule.kind != "category"]
        responses = {column[name] for name in encoding["responses"] if name in column}
        responses |= {x.rule.column for x in readers if x.measured.role == RESPONSE}
        refuse_unreadable(
            table, cells, [*(x.rule for x in readers), *encoder.rules.values()], responses
        )
        dataset = replace(_encode(table, cells, encoder, ordered, column, role), design=design)
        refusals.refuse_unfit_for_design(dataset, table.source)
    every = (*table.notes, *notes, *_censoring_note(dataset))
    return replace(dataset, notes=every, blank_rows=parsed.blank_rows)


def _used_whole(profiled: ProfiledTable, catalogue: Catalogue) -> Iterator[Rule]:
    """The numbers, and the explanatory categories of numbers, of which no part is picked out."""
    for name, rule in catalogue.rules.items():
        if rule.decimal and profiled.is_numeric(name):
            role, names = profiled.roles.of_column[name], rule.names
            is_wanted = role == EXPLANATORY or (role != IGNORED and rule.kind == "number")
            parts = names[: len(names) - len(rule.code_names)]
            if is_wanted and set(map(catalogue.role.get, parts)) <= {role}:
                yield rule


def _reader(profiled: ProfiledTable, rule: Rule) -> Reader:
    name, roles = rule.column, profiled.roles
    return Reader(Measured(name, roles.of_column[name], roles.cuts.get(name, ())), rule)


def _columns_and_roles(
    encoder: Encoder, encoding: Mapping[str, Any], names: Sequence[str]
) -> tuple[dict[str, str], dict[str, str]]:
    """The column and the role of each of an earlier run's variables."""
    column = {
        name: rule.column
        for rule in encoder.rules.values()
        for name in (rule.column + IS_BLANK, *(NOT + each for each in rule.names))
    } | {name: rule.column for rule in encoder.rules.values() for name in rule.names}
    role = {n: STRATUM if encoder.rules[column[n]].stratum else EXPLANATORY for n in names}
    role |= dict.fromkeys(encoding["responses"], RESPONSE)
    role |= dict.fromkeys(encoding.get("adjusted", ()), ADJUSTED)
    return column, role


def _design_in(table: Table, encoding: Mapping[str, Any]) -> Design:
    """An earlier design, without a weight or a subject that the new table lacks."""
    stored = encoding.get("design", {})
    lacking = {key: None for key in ("weight", "subject") if stored.get(key) not in table.names}
    return Design(**stored | lacking | {"adjust": tuple(stored.get("adjust", ()))})


def _with_design(
    table: Table, cells: Partitions[Cells], design: Design, encoder: Encoder
) -> tuple[ParsedTable, Design, Encoder, list[str]]:
    """Apply an earlier design to new rows. A subject whose values do not repeat is dropped."""
    required = [name for name in (design.time, design.treatment) if name]
    if not (columns := [*required, *filter(None, [design.subject, design.weight])]):
        return ParsedTable(table, cells, 0, {}), design, encoder, []  # nothing needs profiling
    written = ParsedTable.of(table, cells, columns)
    parsed, notes = counted_rows(written, design.weight, required)
    if design.weight:
        notes.append(weight_note(design.weight, written.rows, parsed.rows))
    readers = {reader.measured.column: reader for reader in encoder.readers}
    if design.time:
        refuse_invalid_times(parsed, design.time, readers[design.time].rule.decimal or ".")
    if design.subject:
        parsed, subject = repeating(parsed, [design.subject])
        if subject:
            notes.append(subject_note(parsed, subject))
        else:
            del readers[design.subject]
        design = replace(design, subject=subject)
    return parsed, design, replace(encoder, readers=tuple(readers.values())), notes


def _encode(
    table: Table,
    cells: Partitions[Cells],
    encoder: Encoder,
    names: list[str],
    column: Mapping[str, str],
    role: Mapping[str, str],
) -> Dataset:
    """Pack and cache the blocks, and count each variable's 1s and unknowns."""
    size = len(names)

    def totals(block: Block) -> tuple:
        return block.rows, block.nbytes, block.ones.counts(size), block.unknown.counts(size)

    blocks = cells.map(encoder.block).cache()
    summed = blocks.reduce_or_none(totals, lambda left, right: tuple(map(add, left, right)))
    cells.release()
    if summed is None:
        raise table.no_rows()
    rows, nbytes, ones, unknown = summed
    columns = list(map(column.__getitem__, names))
    kinds = np.array([encoder.rules[each].kind for each in columns], "U8")
    roles = np.array(list(map(role.__getitem__, names)), "U11")
    variables = Variables(names, columns, kinds, roles, ones, rows - ones - unknown, unknown)
    return Dataset(variables, rows, blocks, nbytes, measured=encoder.measured, labels=table.labels)


def _censoring_note(dataset: Dataset) -> list[str]:
    """Under a time, say what becomes of the other levels of a category that holds the event."""
    variables = dataset.variables
    levels = np.flatnonzero((variables.role == RESPONSE) & (variables.kind == "category"))
    if not (dataset.design.time and len(levels)):
        return []
    events = quoted([variables.name[i] for i in levels], 3)
    return [f"For {events}, other levels count as censored, so the hazard is cause-specific."]
