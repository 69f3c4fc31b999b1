"""The variables of a surveyed table: their names, and the role that the options give each."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from fourfold.config import Settings
from fourfold.data.dataset import EXPLANATORY, RESPONSE, STRATUM
from fourfold.encoding.encoder import IS_BLANK, NOT
from fourfold.encoding.profiling import ProfiledTable
from fourfold.encoding.roles import FLAGS, IGNORED, Choice, matching, two_roles
from fourfold.encoding.rules import Rule
from fourfold.errors import InputError, nearest
from fourfold.io.table import quoted
from fourfold.io.values import binary_word, number_labels

_MOST_COMPARED = 100_000  # names, in looking for a near one


@dataclass(frozen=True)
class Catalogue:
    """The variables that have a role, by name."""

    rules: dict[str, Rule]  # by column
    column: dict[str, str]
    role: dict[str, str]

    @classmethod
    def of(cls, survey: ProfiledTable, settings: Settings) -> "Catalogue":
        draft = _Draft(survey)
        draft.add_blank_flags(everywhere=settings.missing == "flag")
        negated = draft.add_negations(settings.negate)
        draft.align(negated, draft.choose())
        used = {name: role for name, role in draft.role.items() if role != IGNORED}
        return cls(draft.rules, draft.column, used)


class _Draft:
    """Every variable that the rules give, at first in the role of its column."""

    def __init__(self, survey: ProfiledTable) -> None:
        self.survey, self.rules = survey, _qualified(survey.rules)
        self.column: dict[str, str] = {}
        self.role: dict[str, str] = {}
        for column, rule in self.rules.items():
            self._add(rule.names, column, survey.roles.of_column[column])

    def add_blank_flags(self, everywhere: bool) -> None:
        """Add `column is blank` for strata that have blanks, or for any column that has."""
        survey = self.survey
        for name, rule in self.rules.items():
            if (everywhere or rule.stratum) and survey.profiles[name].filled < survey.rows:
                role = survey.roles.of_column[name]
                self._add([name + IS_BLANK], name, IGNORED if role == RESPONSE else role)

    def add_negations(self, patterns: Sequence[str]) -> set[str]:
        """Add `not x` for each x that a pattern picks, by its column or its name; return the x."""
        rules = [
            r for r in self.rules.values() if patterns and r.kind != "number" and not r.stratum
        ]
        able = {name: rule.column for rule in rules for name in rule.names}
        picked: set[str] = set()
        for pattern in patterns:
            columns = set(matching(pattern, self.survey.table.names))
            named = matching(pattern, able)
            if not named and not columns:
                raise self.survey.table.no_column(pattern, "--negate")
            picked.update(named, (name for name, column in able.items() if column in columns))
        for name in sorted(picked):
            self._add([NOT + name], able[name], self.role[name])
        return picked

    def choose(self) -> set[str]:
        """Give their roles to the variables that are picked one by one, and return them."""
        by_glob: dict[str, str] = {}
        exact: dict[str, str] = {}
        for choice in self.survey.roles.choices:
            if choice.role == STRATUM:
                continue
            names = list(self._spelt(choice))
            for name in names:
                if exact.setdefault(name, choice.role) != choice.role:
                    raise two_roles(name, (choice.role, exact[name]))
            if not names:
                names = matching(choice.pattern, self._within_reach(choice))
                by_glob |= dict.fromkeys(names, choice.role)
            if not (names or choice.columns or self._is_moot(choice)):
                raise self._not_found(choice)
        chosen = {n: role for n, role in (by_glob | exact).items() if self.role[n] != STRATUM}
        self.role |= chosen
        return set(chosen)

    def align(self, negated: set[str], chosen: set[str]) -> None:
        """`not x` follows x unless it was chosen itself, and neither explains the other."""
        for name in negated:
            if NOT + name not in chosen:
                self.role[NOT + name] = self.role[name]
            elif (self.role[NOT + name], self.role[name]) == (RESPONSE, EXPLANATORY):
                self.role[name] = IGNORED

    def _add(self, names: list[str], column: str, role: str) -> None:
        for name in names:
            if name in self.column:
                raise InputError(
                    f"The columns {quoted([self.column[name], column])} of "
                    f"{self.survey.table.source} both give a variable {name!r}. "
                    "Rename one, or leave it out with --ignore."
                )
            self.column[name], self.role[name] = column, role

    def _spelt(self, choice: Choice) -> Iterator[str]:
        """The variables that a pattern names: as they are called, or as `column=value`."""
        if choice.pattern in self.column:
            yield choice.pattern
            return
        for rule in filter(None, map(self.rules.get, choice.hosts)):
            is_own = choice.pattern.startswith(f"{rule.column}=")
            start = len(rule.column) if is_own else choice.pattern.rfind("=")
            value = choice.pattern[start + 1 :].strip()
            if rule.kind == "binary" and (meaning := binary_word(value)):
                name = rule.column if meaning[1] else NOT + rule.column
                if name not in self.column:
                    self._add([name], rule.column, IGNORED)
                yield name
            elif is_own and rule.kind == "category" and rule.decimal:
                name = f"{rule.column}={number_labels(pa.array([value]), '.')[0]}"
                yield from {name} & self.column.keys()
            elif is_own and rule.kind == "items" and self.column.get(value) == rule.column:
                yield value

    def _within_reach(self, choice: Choice) -> list[str]:
        """The variables that a pattern may pick singly."""
        reach = (self.survey.roles.lists | set(choice.hosts)) - choice.columns
        return [name for name, column in self.column.items() if column in reach] if reach else []

    def _is_moot(self, choice: Choice) -> bool:
        """Whether a pattern ignores variables of a column that gives none anyway."""
        columns = set(choice.hosts or self.survey.roles.lists)
        return choice.role == IGNORED and not columns <= self.rules.keys()

    def _not_found(self, choice: Choice) -> InputError:
        survey, near = self.survey, self._within_reach(choice)
        if not choice.hosts:
            near += [name for name in survey.table.names if name not in survey.roles.lists]
        if gone := [out for out in survey.left_out if out.column in choice.hosts]:
            hint = f" {gone[0].column!r} is left out ({gone[0].why}); --type sets its kind."
        else:
            hint = nearest(choice.pattern, near[:_MOST_COMPARED]) or f" It has {quoted(near)}."
        what = "variable" if choice.hosts else "item or column"
        return InputError(
            f"There is no {what} {choice.pattern!r} in {survey.table.source}, "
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
