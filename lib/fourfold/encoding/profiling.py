"""Read a table once, profile its columns, and decide how each becomes variables."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from fourfold import progress
from fourfold.config import Settings
from fourfold.data.dataset import ADJUSTED, EXPLANATORY, SUBJECT, TREATMENT, Design, LeftOut
from fourfold.encoding.cells import Cells, Parsing
from fourfold.encoding.column_profile import Profile
from fourfold.encoding.design import Candidates, apply_design
from fourfold.encoding.invalid import refuse
from fourfold.encoding.kinds import has_zero, is_multiple_choice
from fourfold.encoding.learning import learn_rules
from fourfold.encoding.measured import Reader, design_readers
from fourfold.encoding.notes import reading_notes, with_blanked
from fourfold.encoding.parsed import ParsedTable, parse
from fourfold.encoding.roles import SINGLE_ROLES, Roles
from fourfold.encoding.rules import Rule
from fourfold.execution import Partitions
from fourfold.io.reading import read
from fourfold.io.table import Table, quoted
from fourfold.io.values import DASHES, TICKS

_PLUS = re.compile(r"\++|\+/?-|±|\(\+\)|\d\+")


@dataclass(frozen=True)
class ProfiledTable:
    """A table with its design applied. Each other column in use has a rule, or is left out."""

    parsed: ParsedTable
    parsing: Parsing
    roles: Roles
    rules: dict[str, Rule]
    left_out: tuple[LeftOut, ...]
    blanks: Mapping[str, Mapping[str, int]]  # the cells that spelt a blank, by column
    troubles: Mapping[
        str, str
    ]  # the columns that need the user's decision, which only `describe` bears
    readers: dict[str, Reader]  # of the time, the treatment and the subject, by role
    design_notes: tuple[str, ...]

    @property
    def table(self) -> Table:
        return self.parsed.table

    @property
    def rows(self) -> int:
        """After weighting."""
        return self.parsed.rows

    @property
    def cells(self) -> Partitions[Cells]:
        """In the order of the rows. A pass over them parses nothing again."""
        return self.parsed.cells

    @property
    def profiles(self) -> dict[str, Profile]:
        return self.parsed.profiles

    @property
    def notes(self) -> tuple[str, ...]:
        """How the table was read."""
        cells = reading_notes(self.parsed, self.rules, self.blanks)
        return (*self.table.notes, *cells, *self.design_notes)

    @property
    def design(self) -> Design:
        adjusted = sorted(name for name in self.rules if self.roles.of_column[name] == ADJUSTED)
        return Design(tuple(adjusted), *map(self.roles.column_of, SINGLE_ROLES))

    @property
    def labels(self) -> dict[str, str]:
        """The variable label of each column that has one, as in an SPSS file."""
        return self.table.labels

    @property
    def subjects(self) -> Reader | None:
        """If there are subjects, a picklable function from a batch to each row's subject code."""
        return self.readers.get(SUBJECT)

    def is_numeric(self, column: str) -> bool:
        """Whether a column is a number, or a category of numbers that have an order."""
        rule = self.rules[column]
        if rule.kind == "category" and rule.decimal:
            is_declared = column in self.roles.categories
            return not (is_declared or self.parsed.level_codes(column))
        return rule.kind == "number"


def profile_table(data: Any, settings: Settings) -> ProfiledTable:
    """Read and parse the columns that the options need, and learn a rule for each."""
    with progress.stage("read", "reading the table"):
        table = read(data, settings)
        roles = Roles.of(table, settings)
        candidates = Candidates.of(table, roles, settings)
        needed = table.names if candidates.weights else [*roles.of_column, *candidates.subjects]
        parsed, parsing = _parsed(table, set(needed), roles, settings)
        choices, roles = parsing.items - roles.lists, replace(roles, lists=parsing.items)
        blanks = with_blanked(table, {name: each.blanks for name, each in parsed.profiles.items()})
        parsed, roles, notes = apply_design(parsed, roles, candidates, settings)
        readers = {reader.measured.role: reader for reader in design_readers(parsed, roles)}
        single = set(map(roles.column_of, SINGLE_ROLES))
        parsed = parsed.examined(c for c in roles.of_column if c not in single)
        rules, reasons, troubles = learn_rules(parsed, roles, settings)
    for name in {*choices, *parsing.ticks, *parsing.literal} & rules.keys():
        rules[name] = replace(parsing.noted_in(rules[name]), qualified=name in choices)
    readers = {role: replace(x, rule=parsing.noted_in(x.rule)) for role, x in readers.items()}
    if treatment := readers.get(TREATMENT):
        others, arm = treatment.measured.levels
        notes.append(f"The treatment is {treatment.rule.column}={arm}, against {others}.")
    left_out = tuple(LeftOut(*each) for each in reasons.items())
    if settings.missing == "unknown":
        troubles |= _blanks_for_zeros(parsed, roles, rules)
    if settings.command != "describe":
        refuse(troubles)
    return ProfiledTable(
        parsed, parsing, roles, rules, left_out, blanks, troubles, readers, tuple(notes)
    )


def _parsed(
    table: Table, needed: set[str], roles: Roles, settings: Settings
) -> tuple[ParsedTable, Parsing]:
    """Parse and profile the columns. They are read again if that shows some to need more."""
    columns = list(filter((needed - table.nested).__contains__, table.names))
    kinds = dict.fromkeys(roles.lists, "items") | roles.forced
    literal = {name: tuple(words) for name, words in table.literals.items()}
    parsing = replace(Parsing.of(kinds.items(), settings.na), literal=literal)
    parsed = ParsedTable.of(table, parse(table, columns, parsing), columns)
    revised = _revised(parsing, parsed, roles, has_usual_blanks=not settings.na)
    if revised == parsing:
        return parsed, parsing
    parsed.cells.release()
    del parsed
    return ParsedTable.of(table, parse(table, columns, revised), columns), revised


def _revised(
    parsing: Parsing, parsed: ParsedTable, roles: Roles, has_usual_blanks: bool
) -> Parsing:
    """With the columns of ticks, of multiple choices, and of + and -, where a dash is a value."""
    ticks, choices, literal = set(), set(), dict(parsing.literal)
    picked = {parent for choice in roles.choices for parent in choice.parents}
    for name, profile in parsed.profiles.items():
        if profile.vocabulary or profile.cells.point == profile.filled:
            continue
        labels, kind = profile.counts if profile.complete else {}, roles.forced.get(name)
        dashes = [dash for dash in DASHES if dash in profile.blanks and has_usual_blanks]
        if (
            dashes
            and any(map(_PLUS.fullmatch, labels))
            and 2 * profile.cells.point < profile.filled
        ):
            literal[name] = (*literal.get(name, ()), *dashes)
        elif name in picked:
            continue
        elif labels and labels.keys() <= set(TICKS) and kind in (None, "binary"):
            is_empty_or_dash = profile.filled < parsed.rows and profile.blanks.keys() <= {
                *DASHES,
                ".",
            }
            ticks |= {name} if is_empty_or_dash else set()
        elif not kind and roles.of_column.get(name) == EXPLANATORY and is_multiple_choice(profile):
            choices |= set() if name in roles.categories else {name}
    return replace(parsing, ticks=frozenset(ticks), items=parsing.items | choices, literal=literal)


def _blanks_for_zeros(parsed: ParsedTable, roles: Roles, rules: dict[str, Rule]) -> dict[str, str]:
    """The trouble with a table, or with one side of it, in which a blank seems to stand for 0."""
    binary = [name for name, rule in rules.items() if rule.kind == "binary"]
    only_ones = {name for name in binary if not has_zero(parsed.profiles[name])}
    for side in (binary, roles.explanatory, roles.response) if only_ones else ():
        used = [name for name in side if name in rules]
        with_blanks = [name for name in used if parsed.profiles[name].filled < parsed.rows]
        if with_blanks and only_ones.issuperset(used):
            return {
                with_blanks[0]: f"In {parsed.table.source}, binary columns hold only 1s and blanks "
                f"({quoted(with_blanks, 3)}), and a blank is unknown. "
                "If it means 0, give --missing absent."
            }
    return {}
