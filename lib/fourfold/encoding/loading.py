"""Load any input as a `Dataset`: with rules learnt from it, or with those of an earlier run."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from operator import add
from typing import Any

import numpy as np

from fourfold import progress
from fourfold.config import Settings
from fourfold.data.blocks import Block
from fourfold.data.dataset import EXPLANATORY, RESPONSE, STRATUM, Dataset, Variables
from fourfold.encoding.catalogue import Catalogue
from fourfold.encoding.cells import Cells, Parsing
from fourfold.encoding.encoder import IS_BLANK, NOT, Encoder
from fourfold.encoding.invalid import refuse_unreadable
from fourfold.encoding.profiling import ProfiledTable, parse, profile_table
from fourfold.errors import InputError
from fourfold.execution import Partitions
from fourfold.io.reading import read
from fourfold.io.table import Table, quoted

_MOST_UNKNOWN_BYTES = 2**32


def load(data: Any, settings: Settings) -> Dataset:
    """Read a path, or a Spark, pandas or Arrow table, and turn its columns into variables."""
    profiled = profile_table(data, settings)
    with progress.stage("read", "encoding the table"):
        catalogue = Catalogue.of(profiled, settings)
        names = sorted(catalogue.role)
        if settings.missing != "absent":
            _refuse_too_many_unknowns(profiled, catalogue)
        encoder = Encoder.of(catalogue.rules.values(), names, profiled.parsing.na, settings.missing)
        dataset = _encode(
            profiled.table, profiled.cells, encoder, names, catalogue.column, catalogue.role
        )
        _refuse_useless(dataset.variables, profiled)
        encoding = {
            "na": list(profiled.parsing.na),
            "missing": settings.missing,
            "columns": [rule.as_json() for rule in encoder.rules.values()],
            "responses": [name for name in names if catalogue.role[name] == RESPONSE],
        }
    return replace(dataset, left_out=profiled.left_out, notes=profiled.notes, encoding=encoding)


def load_like(
    data: Any, settings: Settings, encoding: dict[str, Any], names: Sequence[str]
) -> Dataset:
    """Encode new records into the named variables of an earlier `Dataset.encoding`.

    The cuts and the roles are the earlier ones. A category that was not seen then is 0 in each of
    its column's variables. The variables are numbered in name order, as always.
    """
    with progress.stage("read", "reading the table"):
        ordered = sorted(set(names))
        encoder = Encoder.of_json(encoding, ordered)
        table = read(data, settings)
        table.require(encoder.columns, "the earlier result's variables")
        na = Parsing.of((), (*encoding["na"], *settings.na)).na
        cells = parse(table, encoder.columns, replace(encoder.parsing, na=na))
        refuse_unreadable(table, cells, encoder.rules.values())
        column = {
            name: rule.column
            for rule in encoder.rules.values()
            for name in (rule.column + IS_BLANK, *(NOT + each for each in rule.names))
        } | {name: rule.column for rule in encoder.rules.values() for name in rule.names}
        role = {n: STRATUM if encoder.rules[column[n]].stratum else EXPLANATORY for n in ordered}
        role |= dict.fromkeys(encoding["responses"], RESPONSE)
        return _encode(table, cells, encoder, ordered, column, role)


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
    columns = [column[name] for name in names]
    kinds = np.array([encoder.rules[each].kind for each in columns], "U8")
    roles = np.array([role[name] for name in names], "U11")
    variables = Variables(names, columns, kinds, roles, ones, rows - ones - unknown, unknown)
    return Dataset(variables, rows, blocks, nbytes, notes=tuple(table.notes))


def _refuse_too_many_unknowns(profiled: ProfiledTable, catalogue: Catalogue) -> None:
    """Refuse a column whose blanks, stored for each variable, would fill the driver's memory."""
    if not profiled.cells.is_on_driver:
        return
    sizes = Counter(catalogue.column[name] for name in catalogue.role)
    for name, variables in sizes.most_common(1):
        rule, blanks = profiled.rules[name], profiled.rows - profiled.profiles[name].filled
        nbytes = variables * min(profiled.rows // 8, 4 * blanks)
        if nbytes > _MOST_UNKNOWN_BYTES and rule.kind != "items" and not rule.stratum:
            raise InputError(
                f"Column {name!r} gives {variables:,} variables, each unknown in {blanks:,} rows, "
                f"which would take {nbytes / 2**30:.0f} GB. Give --missing absent, or remove the "
                "rows where it is blank."
            )


def _refuse_useless(variables: Variables, profiled: ProfiledTable) -> None:
    """Refuse a table in which nothing could be found, whatever its rows say."""
    source = profiled.table.source
    if not len(variables.usable(RESPONSE)):
        raise InputError(
            f"There is no usable response in {source}: {_why_unusable(variables, profiled)}"
        )
    identifiers = [each.column for each in profiled.left_out if each.why != "constant"]
    if not (variables.role == EXPLANATORY).any() and len(identifiers) == len(profiled.left_out):
        why = f" It has only {quoted(identifiers)}, left out: give --text for free text, or --type."
        raise InputError(
            f"There is nothing in {source} to relate the response to."
            + (why if identifiers else " Check --response, --explanatory and --ignore.")
        )


def _why_unusable(variables: Variables, profiled: ProfiledTable) -> str:
    """Why there is no response with both outcomes, and the remedy."""
    for i in np.flatnonzero(variables.role == RESPONSE)[:1]:
        lacks = 0 if variables.ones[i] else 1
        return f"{variables.name[i]!r} is never {lacks}. Give a --response that has both outcomes."
    for out in profiled.left_out:
        if out.column in profiled.roles.response:
            return (
                f"{out.column!r} is left out ({out.why}). "
                "Give another --response, or set its kind with --type."
            )
    return "--ignore or --strata takes all that --response picks. Narrow them."
