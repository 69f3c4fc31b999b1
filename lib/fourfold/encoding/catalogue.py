"""Name the variables of a profiled table, and give each the role that the options choose."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, repeat

import pyarrow as pa

from fourfold.config import Settings
from fourfold.data.dataset import ADJUSTED, EXPLANATORY, RESPONSE, STRATUM
from fourfold.encoding.encoder import IS_BLANK, NOT
from fourfold.encoding.profiling import ProfiledTable
from fourfold.encoding.roles import FLAGS, IGNORED, WHOLE_ROLES, Choice, two_roles
from fourfold.encoding.rules import Rule
from fourfold.errors import InputError, nearest
from fourfold.io.table import matching, quoted
from fourfold.io.values import binary_word, number_label, number_labels

_MOST_COMPARED = 100_000  # names, in looking for a near one


class Catalogue:
    """The variables of a table, by name. Make one with `Catalogue.of`."""

    def __init__(self, profiled: ProfiledTable) -> None:
        """Every variable that the rules give, in the role of its column."""
        self.profiled = profiled
        self.rules = _qualified(profiled.rules)  # by column
        named = [rule.names for rule in self.rules.values()]
        columns = list(chain.from_iterable(map(repeat, self.rules, map(len, named))))
        self.column = dict(zip(chain.from_iterable(named), columns))
        self.role = dict(zip(self.column, map(profiled.roles.of_column.__getitem__, columns)))
        if len(self.column) < len(columns):  # a name is given twice, which `_add` refuses
            self.column.clear()
            for name, column in zip(chain.from_iterable(named), columns):
                self._add(name, column, IGNORED)

    @classmethod
    def of(cls, profiled: ProfiledTable, settings: Settings) -> "Catalogue":
        """Apply the options. `role` then holds only the variables that are not ignored."""
        self = cls(profiled)
        self._add_blank_flags(everywhere=settings.missing == "flag")
        negated = self._add_negations(settings.negate)
        self._align_negations(negated, self._choose())
        if IGNORED in self.role.values():
            self.role = {name: role for name, role in self.role.items() if role != IGNORED}
        return self

    def _add_blank_flags(self, everywhere: bool) -> None:
        """Add `column is blank` for strata that have blanks, or for any column that has."""
        profiled, roles = self.profiled, self.profiled.roles.of_column
        for name, rule in self.rules.items():
            role = roles[name]
            is_wanted = rule.stratum or (everywhere and role != ADJUSTED)
            if is_wanted and profiled.profiles[name].filled < profiled.rows:
                self._add(name + IS_BLANK, name, IGNORED if role == RESPONSE else role)

    def _add_negations(self, patterns: Sequence[str]) -> set[str]:
        """Add `not x` for each x that a pattern picks, by its column or its name; return the x."""
        negatable = {
            name: column
            for column, rule in (self.rules.items() if patterns else ())
            if rule.kind != "number" and self.profiled.roles.of_column[column] not in WHOLE_ROLES
            for name in rule.names
        }
        picked: set[str] = set()
        for pattern in patterns:
            columns = set(matching(pattern, self.profiled.table.names))
            named = matching(pattern, negatable)
            if not named and not columns:
                raise self.profiled.table.no_column(pattern, "--negate")
            picked.update(named, (name for name, column in negatable.items() if column in columns))
        for name in sorted(picked):
            self._add(NOT + name, negatable[name], self.role[name])
        return picked

    def _choose(self) -> set[str]:
        """Give their roles to the variables that are picked one by one, and return them."""
        by_glob: dict[str, str] = {}
        exact: dict[str, str] = {}
        for choice in self.profiled.roles.choices:
            if choice.role in WHOLE_ROLES:
                continue
            names = list(self._named(choice))
            for name in names:
                if exact.setdefault(name, choice.role) != choice.role:
                    raise two_roles(name, (choice.role, exact[name]))
            if not names:
                names = matching(choice.pattern, self._selectable(choice))
                by_glob |= dict.fromkeys(names, choice.role)
            if not (names or choice.columns or self._is_redundant(choice)):
                raise self._not_found(choice)
        chosen = {n: role for n, role in (by_glob | exact).items() if self.role[n] != STRATUM}
        self.role |= chosen
        return set(chosen)

    def _align_negations(self, negated: set[str], chosen: set[str]) -> None:
        """`not x` follows x unless it was chosen itself, and neither explains the other."""
        for name in negated:
            if NOT + name not in chosen:
                self.role[NOT + name] = self.role[name]
            elif (self.role[NOT + name], self.role[name]) == (RESPONSE, EXPLANATORY):
                self.role[name] = IGNORED

    def _add(self, name: str, column: str, role: str) -> None:
        if name in self.column:
            raise InputError(
                f"The columns {quoted([self.column[name], column])} of "
                f"{self.profiled.table.source} both give a variable {name!r}. "
                "Rename one, or leave it out with --ignore."
            )
        self.column[name], self.role[name] = column, role

    def _named(self, choice: Choice) -> Iterator[str]:
        """The variables that a pattern names: as they are called, by a value, or by a cut."""
        if choice.pattern in self.column:
            yield choice.pattern
            return
        for rule in filter(None, map(self.rules.get, choice.parents)):
            is_own = choice.pattern.startswith(f"{rule.column}=")
            start = len(rule.column) if is_own else choice.pattern.rfind("=")
            value = choice.pattern[start + 1 :].strip()
            if choice.comparison:
                operator, cut = choice.comparison
                yield from {rule.column + operator + number_label(cut)} & self.column.keys()
            elif rule.kind == "binary" and (meaning := binary_word(value)):
                name = rule.column if meaning[1] else NOT + rule.column
                if name not in self.column:
                    self._add(name, rule.column, IGNORED)
                yield name
            elif is_own and rule.kind == "category" and rule.decimal:
                name = f"{rule.column}={number_labels(pa.array([value]), '.')[0]}"
                yield from {name} & self.column.keys()
            elif is_own and rule.kind == "items" and self.column.get(value) == rule.column:
                yield value

    def _selectable(self, choice: Choice) -> list[str]:
        """The variables that a pattern may pick singly."""
        reach = (self.profiled.roles.lists | set(choice.parents)) - choice.columns
        return [name for name, column in self.column.items() if column in reach] if reach else []

    def _is_redundant(self, choice: Choice) -> bool:
        """Whether a pattern ignores variables of a column that gives none anyway."""
        columns = set(choice.parents or self.profiled.roles.lists)
        return choice.role == IGNORED and not columns <= self.rules.keys()

    def _not_found(self, choice: Choice) -> InputError:
        """The error for a pattern that picks nothing, with the nearest name as a hint."""
        profiled, near = self.profiled, self._selectable(choice)
        if not choice.parents:
            near += [name for name in profiled.table.names if name not in profiled.roles.lists]
        if gone := [out for out in profiled.left_out if out.column in choice.parents]:
            hint = f" {gone[0].column!r} is left out ({gone[0].why}); --type sets its kind."
        else:
            hint = nearest(choice.pattern, near[:_MOST_COMPARED]) or f" It has {quoted(near)}."
        what = "variable" if choice.parents else "item or column"
        return InputError(
            f"There is no {what} {choice.pattern!r} in {profiled.table.source}, "
            f"for {FLAGS[choice.role]}.{hint}"
        )


def _qualified(rules: Mapping[str, Rule]) -> dict[str, Rule]:
    """The rules, with items called `column=item` where their bare names would clash."""
    lists = [rule for rule in rules.values() if rule.kind == "items"]
    if not lists or len(rules) == 1:
        return dict(rules)
    uses = Counter(name for rule in rules.values() for name in rule.names)
    clashing = [rule for rule in lists if any(uses[item] > 1 for item in rule.levels)]
    return dict(rules) | {rule.column: replace(rule, qualified=True) for rule in clashing}
