"""Read a table once, profile its columns, and decide how each becomes variables."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from fourfold import progress
from fourfold.config import KINDS, Settings
from fourfold.data.dataset import ADJUSTED, SUBJECT, TREATMENT, Design, LeftOut
from fourfold.encoding.cells import Cells, Parsing
from fourfold.encoding.column_profile import Profile
from fourfold.encoding.design import Candidates, apply_design
from fourfold.encoding.kinds import has_rare_third_level, has_zero
from fourfold.encoding.learning import is_declared_category, learn_rules
from fourfold.encoding.measured import Reader, design_readers
from fourfold.encoding.parsed import ParsedTable, parse
from fourfold.encoding.roles import SINGLE_ROLES, Roles
from fourfold.encoding.rules import Rule
from fourfold.errors import InputError
from fourfold.execution import Partitions
from fourfold.io.column import is_nested
from fourfold.io.reading import read
from fourfold.io.table import Table, quoted
from fourfold.text import count, listing

_MANY_LEVELS = 20


@dataclass(frozen=True)
class ProfiledTable:
    """A table with its design applied. Each other column in use has a rule, or is left out."""

    table: Table
    rows: int  # after weighting
    parsing: Parsing
    cells: Partitions[Cells]  # in the order of the rows; a pass over them parses nothing again
    roles: Roles
    profiles: dict[str, Profile]
    rules: dict[str, Rule]
    left_out: tuple[LeftOut, ...]
    notes: tuple[str, ...]
    readers: dict[str, Reader]  # of the time, the treatment and the subject, by role

    @property
    def design(self) -> Design:
        adjusted = sorted(name for name in self.rules if self.roles.of_column[name] == ADJUSTED)
        return Design(tuple(adjusted), *map(self.roles.column_of, SINGLE_ROLES))

    @property
    def labels(self) -> dict[str, str]:
        """The variable label of each column that has one, as in an SPSS file."""
        return column_labels(self.table)

    @property
    def subjects(self) -> Reader | None:
        """If there are subjects, a picklable function from a batch to each row's subject code."""
        return self.readers.get(SUBJECT)

    def is_numeric(self, column: str) -> bool:
        """Whether a column is a number, or a category of numbers that nothing declares as one."""
        rule = self.rules[column]
        if rule.kind == "category" and rule.decimal:
            return not is_declared_category(self.table, self.roles, column)
        return rule.kind == "number"


def profile_table(data: Any, settings: Settings) -> ProfiledTable:
    """Read and parse the columns that the options need, and learn a rule for each."""
    with progress.stage("read", "reading the table"):
        table = read(data, settings)
        roles = Roles.of(table, settings)
        candidates = Candidates.of(table, roles, settings)
        needed = set(
            table.names if candidates.weights else [*roles.of_column, *candidates.subjects]
        )
        types = zip(table.names, table.schema.types)
        columns = [name for name, kind in types if name in needed and not is_nested(kind)]
        kinds = dict.fromkeys(roles.lists, "items") | roles.forced
        parsing = Parsing.of(kinds.items(), settings.na)
        parsed = ParsedTable.of(table, parse(table, columns, parsing), columns)
        parsed, roles, design_notes = apply_design(parsed, roles, candidates, settings)
        readers = {reader.measured.role: reader for reader in design_readers(parsed, roles)}
        rules, reasons = learn_rules(parsed, roles, settings)
    if treatment := readers.get(TREATMENT):
        others, arm = treatment.measured.levels
        design_notes.append(f"The treatment is {treatment.rule.column}={arm}, against {others}.")
    profiled = ProfiledTable(
        table=table,
        rows=parsed.rows,
        parsing=parsing,
        cells=parsed.cells,
        roles=roles,
        profiles=parsed.profiles,
        rules=rules,
        left_out=tuple(LeftOut(*each) for each in reasons.items()),
        notes=(*table.notes, *_notes(parsed, rules), *design_notes),
        readers=readers,
    )
    if settings.missing == "unknown":
        _refuse_blanks_for_zeros(profiled)
    return profiled


def column_labels(table: Table) -> dict[str, str]:
    """The variable labels that the reader found, by column."""
    labels = ((each.name, (each.metadata or {}).get(b"label")) for each in table.schema)
    return {name: label.decode(errors="replace") for name, label in labels if label}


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


def _notes(parsed: ParsedTable, rules: Mapping[str, Rule]) -> list[str]:
    """The kinds in one sentence, and one more for each reading that the user may not expect."""
    by_kind = Counter(rule.kind for rule in rules.values())
    kinds = listing([f"{by_kind[kind]:,} {kind}" for kind in KINDS if by_kind[kind]])
    columns: dict[str, list[str]] = {}
    for name, rule in rules.items():
        for remark in () if rule.kind == "binary" else _remarks(parsed, rule):
            columns.setdefault(remark, []).append(name)
    remarks = [f"In {quoted(names, 3)}, {remark}." for remark, names in columns.items()]
    return [f"Columns by kind: {kinds}.", *remarks]


def _remarks(parsed: ParsedTable, rule: Rule) -> Iterator[str]:
    """What a user may not expect about the way in which a column was read."""
    profile, rows = parsed.profiles[rule.column], parsed.rows
    if rule.decimal and parsed.decimals.is_guess(profile):
        yield f"a comma is taken to separate {'decimals' if rule.decimal == ',' else 'thousands'}"
    if rule.kind == "items" and profile.filled < rows:
        yield f"a blank is taken as no items ({count(rows - profile.filled, 'row')})"
    if rule.kind != "category" or rule.stratum:
        return
    if rule.decimal and len(rule.levels) == 3 and has_rare_third_level(profile, rule.decimal):
        yield "a rare 2 among 0s and 1s is taken as a third level"
    numbers = max(profile.cells.point, profile.cells.comma)
    if len(rule.levels) > _MANY_LEVELS and profile.filled / 2 < numbers < profile.filled:
        yield "the numbers are categories, as there is text too; --na makes such text blank"
    if len({level.casefold().rstrip(".") for level in rule.levels}) < len(rule.levels):
        yield "values that differ only in case or by a full stop are kept apart"
