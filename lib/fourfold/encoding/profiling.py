"""Read a table once, profile its columns, and decide how each becomes variables."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fourfold import progress
from fourfold.config import KINDS, Settings
from fourfold.data.dataset import LeftOut
from fourfold.encoding.cells import Cells, Parsing, cells_of
from fourfold.encoding.column import is_nested
from fourfold.encoding.column_profile import Profile, profile_columns
from fourfold.encoding.invalid import refuse_unreadable
from fourfold.encoding.kinds import Decimals, has_zero
from fourfold.encoding.learning import Learner
from fourfold.encoding.roles import Roles
from fourfold.encoding.rules import Rule
from fourfold.errors import InputError
from fourfold.execution import Partitions, engine
from fourfold.execution.partitions import Key
from fourfold.io.reading import read
from fourfold.io.table import Table, quoted
from fourfold.text import count, listing

_MANY_LEVELS = 20
_ROWS_PER_TASK = 2**20  # fewer are not worth a shuffle


@dataclass(frozen=True)
class ProfiledTable:
    """A table whose columns have their kinds. Each that was read has a rule or is left out."""

    table: Table
    rows: int
    parsing: Parsing
    cells: Partitions[Cells]  # cached, in the order of the rows
    roles: Roles
    profiles: dict[str, Profile]
    rules: dict[str, Rule]
    left_out: tuple[LeftOut, ...]
    notes: tuple[str, ...]


def profile_table(data: Any, settings: Settings) -> ProfiledTable:
    """Read and parse the columns that the options need, and learn a rule for each."""
    with progress.stage("read", "reading the table"):
        table = read(data, settings)
        roles = Roles.of(table, settings)
        types = dict(zip(table.names, table.schema.types))
        columns = [name for name in roles.of_column if not is_nested(types[name])]
        kinds = dict.fromkeys(roles.lists, "items") | roles.forced
        parsing = Parsing.of(kinds.items(), settings.na)
        cells = parse(table, columns, parsing)
        rows, unordered = profile_columns(cells)
        if not rows:
            raise table.no_rows()
        cells = _over_all_cores(cells, rows)
        profiles = {name: unordered[name] for name in columns}
        decimals = Decimals(profiles.values(), table.decimal)
        learner = Learner(cells, rows, profiles, decimals, roles, types, settings)
        guesses = learner.guesses()
        rules = learner.rules(guesses)
        suspects = [rule for name, rule in rules.items() if guesses[name].has_invalid]
        refuse_unreadable(table, cells, suspects, roles.forced)
        rules |= learner.with_cuts(rules.values())
    left_out = tuple(
        LeftOut(name, guesses[name].kind if name in guesses else "nested")
        for name in roles.of_column
        if name not in rules
    )
    notes = (*table.notes, *_notes(rules, profiles, decimals, rows))
    profiled = ProfiledTable(table, rows, parsing, cells, roles, profiles, rules, left_out, notes)
    if settings.missing == "unknown":
        _refuse_blanks_for_zeros(profiled)
    return profiled


def parse(table: Table, columns: Sequence[str], parsing: Parsing) -> Partitions[Cells]:
    """Parse some columns and cache them, so that later passes need not read the input again."""
    return table.batches(columns).map(lambda batch: cells_of(batch, parsing)).cache()


def _over_all_cores(cells: Partitions[Cells], rows: int) -> Partitions[Cells]:
    """Repartition, in order, a large table that few executors hold, as when it is one file."""
    count = 0 if cells.is_on_driver else min(engine().cores, rows // _ROWS_PER_TASK)
    if 2 * cells.count > count:
        return cells
    numbered = cells.with_offsets(lambda batch: batch.rows)
    keyed: Partitions[tuple[Key, Cells]] = numbered.map(
        lambda each: ((each[0] * count // rows, each[0]), each[1])
    )
    return keyed.regroup(count).flat_map(iter).cache()


def _refuse_blanks_for_zeros(profiled: ProfiledTable) -> None:
    """Refuse a table, or one side of it, in which a blank seems to stand for 0."""
    binary = [name for name, rule in profiled.rules.items() if rule.kind == "binary"]
    only_ones = {name for name in binary if not has_zero(profiled.profiles[name])}
    for side in (binary, profiled.roles.explanatory, profiled.roles.response) if only_ones else ():
        used = [name for name in side if name in profiled.rules]
        with_blanks = [name for name in used if profiled.profiles[name].filled < profiled.rows]
        if with_blanks and only_ones.issuperset(used):
            raise InputError(
                f"In {profiled.table.source}, binary columns hold only 1s and blanks "
                f"({quoted(with_blanks, 3)}), and a blank is unknown. "
                "If it means 0, give --missing absent."
            )


def _notes(
    rules: Mapping[str, Rule], profiles: Mapping[str, Profile], decimals: Decimals, rows: int
) -> list[str]:
    """The kinds in one sentence, and one more for each reading that the user may not expect."""
    by_kind = Counter(rule.kind for rule in rules.values())
    kinds = listing([f"{by_kind[kind]:,} {kind}" for kind in KINDS if by_kind[kind]])
    columns: dict[str, list[str]] = {}
    for name, rule in rules.items():
        for remark in (
            () if rule.kind == "binary" else _remarks(rule, profiles[name], decimals, rows)
        ):
            columns.setdefault(remark, []).append(name)
    remarks = [f"In {quoted(names, 3)}, {remark}." for remark, names in columns.items()]
    return [f"Columns by kind: {kinds}.", *remarks]


def _remarks(rule: Rule, profile: Profile, decimals: Decimals, rows: int) -> Iterator[str]:
    """What a user may not expect about the way in which a column was read."""
    if rule.decimal and decimals.is_guess(profile):
        yield f"a comma is taken to separate {'decimals' if rule.decimal == ',' else 'thousands'}"
    if rule.kind == "items" and profile.filled < rows:
        yield f"a blank is taken as no items ({count(rows - profile.filled, 'row')})"
    if rule.kind != "category" or rule.stratum:
        return
    numbers = max(profile.cells.point, profile.cells.comma)
    if len(rule.levels) > _MANY_LEVELS and profile.filled / 2 < numbers < profile.filled:
        yield "the numbers are categories, as there is text too; --na makes such text blank"
    if len({level.casefold().rstrip(".") for level in rule.levels}) < len(rule.levels):
        yield "values that differ only in case or by a full stop are kept apart"
