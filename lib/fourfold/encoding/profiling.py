"""Look at a whole table once, and settle how each of its columns becomes variables."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fourfold import progress
from fourfold.config import KINDS, Settings
from fourfold.data.dataset import LeftOut
from fourfold.encoding.cells import Cells, Parsing, cells_of
from fourfold.encoding.column import is_nested
from fourfold.encoding.column_profile import Profile, profile
from fourfold.encoding.invalid import refuse_unreadable
from fourfold.encoding.kinds import Decimals, has_zero
from fourfold.encoding.learning import Learner
from fourfold.encoding.roles import Roles
from fourfold.encoding.rules import Rule
from fourfold.errors import InputError
from fourfold.execution import Partitions, regrouping
from fourfold.io.reading import read
from fourfold.io.table import Table, quoted
from fourfold.text import count, listing

_MANY_LEVELS = 20


@dataclass(frozen=True)
class ProfiledTable:
    """A table whose columns have their kinds. Each that was read has a rule or is left out."""

    table: Table
    rows: int
    parsing: Parsing
    cells: Partitions[Cells]  # kept, in the order of the rows
    roles: Roles
    profiles: dict[str, Profile]
    rules: dict[str, Rule]
    left_out: tuple[LeftOut, ...]
    notes: tuple[str, ...]


def profile_table(data: Any, settings: Settings) -> ProfiledTable:
    with progress.stage("read", "reading the table"):
        table = read(data, settings)
        roles = Roles.of(table, settings)
        types = dict(zip(table.names, table.schema.types))
        columns = [name for name in roles.of_column if not is_nested(types[name])]
        kinds = dict.fromkeys(roles.lists, "items") | roles.forced
        parsing = Parsing.of(kinds.items(), settings.na)
        cells = parse(table, columns, parsing)
        rows, unordered = profile(cells)
        table.check()
        if not rows:
            raise table.no_rows()
        cells = regrouping.over_all_cores(cells, lambda piece: piece.rows, rows)
        profiles = {name: unordered[name] for name in columns}
        decimals = Decimals(profiles.values(), table.decimal)
        learner = Learner(cells, rows, profiles, decimals, roles, types, settings)
        guesses = learner.guesses()
        rules = learner.rules(guesses)
        suspects = [rule for name, rule in rules.items() if guesses[name].strays]
        refuse_unreadable(table, cells, suspects, roles.forced)
        rules |= learner.with_cuts(rules.values())
    left_out = tuple(
        LeftOut(name, guesses[name].kind if name in guesses else "nested")
        for name in roles.of_column
        if name not in rules
    )
    notes = (*table.notes, *_notes(rules, profiles, decimals, rows))
    seen = ProfiledTable(table, rows, parsing, cells, roles, profiles, rules, left_out, notes)
    if settings.missing == "unknown":
        _refuse_ticks(seen)
    return seen


def parse(table: Table, columns: Sequence[str], parsing: Parsing) -> Partitions[Cells]:
    """Some columns of a table, kept so that every later pass sees the same rows, and quickly."""
    return table.batches(columns).map(lambda batch: cells_of(batch, parsing)).cache()


def _refuse_ticks(seen: ProfiledTable) -> None:
    """Refuse a table, or one side of it, in which a blank seems to stand for 0."""
    binary = [name for name, rule in seen.rules.items() if rule.kind == "binary"]
    only_ones = {name for name in binary if not has_zero(seen.profiles[name])}
    for side in (binary, seen.roles.explanatory, seen.roles.response) if only_ones else ():
        used = [name for name in side if name in seen.rules]
        ticked = [name for name in used if seen.profiles[name].filled < seen.rows]
        if ticked and only_ones.issuperset(used):
            raise InputError(
                f"In {seen.table.source}, binary columns hold only 1s and blanks "
                f"({quoted(ticked, 3)}), and a blank is unknown. "
                "If it means 0, give --missing absent."
            )


def _notes(
    rules: Mapping[str, Rule], profiles: Mapping[str, Profile], decimals: Decimals, rows: int
) -> list[str]:
    """The kinds in one sentence, and one more for each reading that the user may not expect."""
    by_kind = Counter(rule.kind for rule in rules.values())
    kinds = listing([f"{by_kind[kind]:,} {kind}" for kind in KINDS if by_kind[kind]])
    doubts: dict[str, list[str]] = {}
    for name, rule in rules.items():
        for doubt in () if rule.kind == "binary" else _doubts(rule, profiles[name], decimals, rows):
            doubts.setdefault(doubt, []).append(name)
    remarks = [f"In {quoted(names, 3)}, {doubt}." for doubt, names in doubts.items()]
    return [f"Columns by kind: {kinds}.", *remarks]


def _doubts(rule: Rule, seen: Profile, decimals: Decimals, rows: int) -> Iterator[str]:
    if rule.decimal and decimals.is_guess(seen):
        yield f"a comma is taken to separate {'decimals' if rule.decimal == ',' else 'thousands'}"
    if rule.kind == "items" and seen.filled < rows:
        yield f"a blank is taken as no items ({count(rows - seen.filled, 'row')})"
    if rule.kind != "category" or rule.stratum:
        return
    numbers = max(seen.tally.point, seen.tally.comma)
    if len(rule.levels) > _MANY_LEVELS and seen.filled / 2 < numbers < seen.filled:
        yield "the numbers are categories, as there is text too; --na makes such text blank"
    if len({level.casefold().rstrip(".") for level in rule.levels}) < len(rule.levels):
        yield "values that differ only in case or by a full stop are kept apart"
