"""Look at a whole table once, and settle how each of its columns becomes variables."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from fourfold import progress
from fourfold.cluster.pieces import Pieces
from fourfold.dataset import STRATUM, LeftOut
from fourfold.errors import InputError
from fourfold.inputs import kinds
from fourfold.inputs.cells import Cells, Parsing, cells_of
from fourfold.inputs.column import is_nested
from fourfold.inputs.kinds import Decimals, Guess
from fourfold.inputs.profile import Profile, Vocabulary, count_distinct, profile, vocabularies
from fourfold.inputs.quantiles import quantiles
from fourfold.inputs.reading import read
from fourfold.inputs.roles import IGNORED, Roles
from fourfold.inputs.rules import Rule
from fourfold.inputs.strays import refuse_unreadable
from fourfold.inputs.table import Table, quoted
from fourfold.inputs.words import stems
from fourfold.outputs.text import count, listing
from fourfold.settings import KINDS, Settings

_STRATA_BINS = 4


@dataclass(frozen=True)
class Survey:
    """A table whose columns have their kinds. Each that was read has a rule or is left out."""

    table: Table
    rows: int
    parsing: Parsing
    cells: Pieces[Cells]  # kept, in the order of the rows
    roles: Roles
    profiles: dict[str, Profile]
    rules: dict[str, Rule]
    left_out: tuple[LeftOut, ...]
    notes: tuple[str, ...]


def survey(data: Any, settings: Settings) -> Survey:
    with progress.stage("read", "reading the table"):
        table = read(data, settings)
        roles = Roles.of(table, settings)
        types = dict(zip(table.names, table.schema.types))
        nested = [name for name in roles.of_column if is_nested(types[name])]
        columns = [name for name in roles.of_column if not is_nested(types[name])]
        parsing = Parsing.of(
            (dict.fromkeys(roles.lists, "items") | roles.forced).items(), settings.na
        )
        cells = parse(table, columns, parsing)
        rows, profiles = profile(cells)
        table.check()
        if not rows:
            raise table.no_rows()
        profiles = {name: profiles[name] for name in columns}
        decimals = Decimals(profiles.values(), table.decimal)
        guesses = _guesses(cells, profiles, decimals, roles, rows, settings)
        rules = _rules(cells, profiles, decimals, roles, guesses)
        suspects = [rule for name, rule in rules.items() if guesses[name].strays]
        refuse_unreadable(table, cells, suspects, roles.forced)
        rules |= _with_cuts(cells, rules.values(), settings.bins)
    left_out = [LeftOut(name, each.kind) for name, each in guesses.items() if name not in rules]
    left_out += [LeftOut(name, "nested") for name in nested]
    notes = (*table.notes, *_notes(rules, profiles, decimals, rows))
    return Survey(table, rows, parsing, cells, roles, profiles, rules, tuple(left_out), notes)


def parse(table: Table, columns: Sequence[str], parsing: Parsing) -> Pieces[Cells]:
    """Some columns of a table, kept so that every later pass sees the same rows, and quickly."""
    return table.batches(columns).map(lambda batch: cells_of(batch, parsing)).keep()


def _guesses(
    cells: Pieces[Cells],
    profiles: Mapping[str, Profile],
    decimals: Decimals,
    roles: Roles,
    rows: int,
    settings: Settings,
) -> dict[str, Guess]:
    """Each column's kind. Distinct values are counted exactly only where that could change it."""
    by_value = {
        host
        for choice in roles.choices
        for host in choice.hosts
        if choice.role != IGNORED and choice.pattern.startswith(f"{host}=")
    }

    def judge(name: str, distinct: int) -> Guess:
        seen = profiles[name]
        found = kinds.guess(name, seen, decimals.of(seen), distinct)
        if name in roles.forced or seen.vocabulary:
            kind = roles.forced.get(name, "items")
            unsure = kind in ("binary", "number")
            return Guess(kind, found.numeric, unsure) if seen.filled else found
        if found.kind in ("binary", "category", "empty") or found.strays:
            return found
        is_stratum = roles.of_column[name] == STRATUM
        if name in by_value or (is_stratum and (not found.numeric or kinds.is_id_name(name))):
            return found._replace(kind="category")
        if found.kind == "identifier" and found.numeric and name in roles.named:
            return found._replace(kind="number")
        if found.kind == "constant" and seen.filled < rows and settings.missing != "unknown":
            return found._replace(kind="category")
        return found

    guesses, undecided = {}, {}
    for name, seen in profiles.items():
        least = len(seen.counts) if seen.complete else max(seen.distinct[0], kinds.FEW_VALUES + 1)
        guesses[name] = found = judge(name, least)
        if not seen.complete and found != judge(name, seen.distinct[1]):
            undecided[name] = decimals.of(seen) if found.numeric else None
    if undecided:
        guesses |= {name: judge(name, n) for name, n in count_distinct(cells, undecided).items()}
    return guesses


def _rules(
    cells: Pieces[Cells],
    profiles: Mapping[str, Profile],
    decimals: Decimals,
    roles: Roles,
    guesses: Mapping[str, Guess],
) -> dict[str, Rule]:
    """A rule for each column that is not left out, whole but for the cuts of numbers."""
    long = [n for n, g in guesses.items() if g.kind == "category" and not profiles[n].complete]
    labels = dict(zip(long, vocabularies(cells, long))) if long else {}
    rules = {}
    for name, (kind, numeric, _) in guesses.items():
        seen, forced = profiles[name], name in roles.forced
        if kind == "binary":
            decimal = decimals.of(seen) if forced else None
            rules[name] = Rule(name, kind, kinds.binary_levels(seen), decimal=decimal)
        elif kind == "number":
            rules[name] = Rule(name, kind, decimal=decimals.of(seen))
        elif kind == "category":
            values = labels[name].listed()[0].to_pylist() if name in labels else list(seen.counts)
            rules[name] = _category(name, values, decimals.of(seen) if numeric else None, forced)
        elif kind in KINDS and seen.vocabulary:
            rules[name] = _terms(name, kind, seen.vocabulary)
        if name in rules and roles.of_column[name] == STRATUM:
            if kind in ("text", "items"):
                raise InputError(
                    f"--strata {name!r} holds {kind}, so a row would be in several strata. "
                    "Give a column with one value in each row."
                )
            rules[name] = replace(rules[name], stratum=True)
    return rules


def _category(name: str, labels: list[str], decimal: str | None, forced: bool) -> Rule:
    """Numbers are levels by their value, unless they are codes whose zeros matter, as in 007."""
    if decimal:
        levels = kinds.number_levels(labels, decimal)
        if not forced or {label.removesuffix(".0") for label in labels} == set(levels):
            return Rule(name, "category", tuple(sorted(levels)), decimal=decimal)
    return Rule(name, "category", tuple(sorted(labels)))


def _terms(name: str, kind: str, vocabulary: Vocabulary) -> Rule:
    labels, counts = vocabulary.listed()
    if kind == "items":
        return Rule(name, kind, tuple(labels.to_pylist()))
    commonest_last = labels.take(np.argsort(-counts, kind="stable")[::-1])
    spelling = dict(zip(stems(commonest_last).to_pylist(), commonest_last.to_pylist()))
    levels = tuple(sorted(spelling))
    return Rule(name, kind, levels, spellings=tuple(spelling[stem] for stem in levels))


def _with_cuts(cells: Pieces[Cells], rules: Iterable[Rule], bins: int) -> dict[str, Rule]:
    numbers = [rule for rule in rules if rule.kind == "number"]
    cut = {}
    for parts in {_STRATA_BINS if rule.stratum else bins for rule in numbers}:
        alike = [rule for rule in numbers if parts == (_STRATA_BINS if rule.stratum else bins)]
        found = quantiles(
            cells,
            lambda piece, alike=alike: [piece.column(r.column).numbers(r.decimal) for r in alike],
            [Fraction(i, parts) for i in range(1, parts)],
        )
        cut |= {r.column: replace(r, cuts=tuple(sorted(set(at)))) for r, at in zip(alike, found)}
    return cut


def _notes(
    rules: Mapping[str, Rule], profiles: Mapping[str, Profile], decimals: Decimals, rows: int
) -> list[str]:
    by_kind = Counter(rule.kind for rule in rules.values())
    notes = [f"Columns by kind: {listing([f'{by_kind[k]:,} {k}' for k in KINDS if by_kind[k]])}."]
    for name, seen in profiles.items():
        rule = rules.get(name)
        if rule and rule.kind == "binary":
            continue
        if rule and rule.decimal and decimals.is_guess(seen):
            mark = "a decimal comma" if rule.decimal == "," else "a separator of thousands"
            notes.append(f"The comma in the numbers of {quoted([name])} is taken as {mark}.")
        elif rule and rule.kind == "items" and seen.filled < rows:
            notes.append(
                f"{quoted([name])} is blank in {count(rows - seen.filled, 'row')}: no items."
            )
        elif rule and not rule.decimal and len(rule.levels) > 4 * kinds.FEW_VALUES:
            if seen.filled > max(seen.tally[:2]) > seen.filled / 2:
                notes.append(
                    f"{quoted([name])} is a category, as not all of it is numbers; "
                    "--na makes its other values blank."
                )
    return notes
