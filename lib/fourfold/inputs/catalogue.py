"""The variables of a surveyed table: their names, and the role that the options give each."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import pyarrow as pa

from fourfold.dataset import EXPLANATORY, RESPONSE, STRATUM
from fourfold.errors import InputError, nearest
from fourfold.inputs.encoder import IS_BLANK, NOT
from fourfold.inputs.roles import FLAGS, IGNORED, Choice, matching, two_roles
from fourfold.inputs.rules import Rule
from fourfold.inputs.survey import Survey
from fourfold.inputs.table import quoted
from fourfold.inputs.values import binary_word, number_labels
from fourfold.settings import Settings


@dataclass(frozen=True)
class Catalogue:
    """The variables that have a role, by name."""

    rules: dict[str, Rule]  # by column
    column: dict[str, str]
    role: dict[str, str]

    @classmethod
    def of(cls, survey: Survey, settings: Settings) -> "Catalogue":
        rules = _qualified(survey.rules)
        column = _unique(
            [(name, rule.column) for rule in rules.values() for name in rule.names], survey
        )
        role = {name: survey.roles.of_column[source] for name, source in column.items()}
        whole = cls(rules, column, role)
        whole._add_blank_flags(survey, settings)
        negated = whole._add_negations(survey, settings)
        chosen = whole._choose(survey)
        for name in negated:  # a negation follows its variable, unless it was chosen itself
            if NOT + name not in chosen:
                role[NOT + name] = role[name]
        for name in chosen:  # "not y" would explain y, and y "not y"
            mirror = name.removeprefix(NOT) if name.removeprefix(NOT) in negated else None
            if mirror and role[name] == RESPONSE and role[mirror] == EXPLANATORY:
                role[mirror] = IGNORED
        return cls(rules, column, {name: each for name, each in role.items() if each != IGNORED})

    def _add(self, name: str, column: str, role: str, survey: Survey) -> None:
        if name in self.column:
            raise _clash(name, [self.column[name], column], survey)
        self.column[name], self.role[name] = column, role

    def _add_blank_flags(self, survey: Survey, settings: Settings) -> None:
        for name, rule in self.rules.items():
            role = survey.roles.of_column[name]
            if (rule.stratum or settings.missing == "flag") and survey.profiles[
                name
            ].filled < survey.rows:
                self._add(name + IS_BLANK, name, IGNORED if role == RESPONSE else role, survey)

    def _add_negations(self, survey: Survey, settings: Settings) -> set[str]:
        """Add `not x` for each x that --negate picks, by its column or its name; return the x."""
        if not settings.negate:
            return set()
        able = {
            name: rule.column
            for rule in self.rules.values()
            if rule.kind != "number" and not rule.stratum
            for name in rule.names
        }
        picked: set[str] = set()
        for pattern in settings.negate:
            columns = set(matching(pattern, survey.table.names))
            found = {name for name, source in able.items() if source in columns}
            found |= set(matching(pattern, able))
            if not found and not columns:
                raise survey.table.no_column(pattern, "--negate")
            picked |= found
        for name in sorted(picked):
            self._add(NOT + name, able[name], self.role[name], survey)
        return picked

    def _choose(self, survey: Survey) -> set[str]:
        """Give their roles to the variables that are picked one by one, and return them."""
        by_glob: dict[str, str] = {}
        exact: dict[str, str] = {}
        for choice in survey.roles.choices:
            if choice.role == STRATUM:
                continue
            names = [*self._spelt(choice, survey)]
            for name in names:
                if exact.setdefault(name, choice.role) != choice.role:
                    raise two_roles(name, (choice.role, exact[name]))
            if not names:
                names = matching(choice.pattern, self._within_reach(choice, survey))
                by_glob |= dict.fromkeys(names, choice.role)
            is_moot = choice.role == IGNORED and self._misses_ignored(choice, survey)
            if not (names or choice.columns or is_moot):
                raise self._not_found(choice, survey)
        chosen = {n: role for n, role in (by_glob | exact).items() if self.role[n] != STRATUM}
        self.role.update(chosen)
        return set(chosen)

    def _spelt(self, choice: Choice, survey: Survey) -> Iterator[str]:
        """The variables that a pattern names: as they are called, or as `column=value`."""
        if choice.pattern in self.column:
            yield choice.pattern
            return
        for rule in filter(None, map(self.rules.get, choice.hosts)):
            own = choice.pattern.startswith(f"{rule.column}=")
            value = choice.pattern[len(rule.column) + 1 :] if own else choice.pattern.split("=")[-1]
            if rule.kind == "binary" and (meaning := binary_word(value.strip())):
                name = rule.column if meaning[1] else NOT + rule.column
                self.column.setdefault(name, rule.column)
                self.role.setdefault(name, IGNORED)
                yield name
            elif own and rule.kind == "category" and rule.decimal:
                name = f"{rule.column}={number_labels(pa.array([value.strip()]), '.')[0]}"
                yield from {name} & self.column.keys()
            elif own and rule.kind == "items" and self.column.get(value) == rule.column:
                yield value

    def _within_reach(self, choice: Choice, survey: Survey) -> list[str]:
        columns = (survey.roles.lists | set(choice.hosts)) - choice.columns
        return (
            [name for name, source in self.column.items() if source in columns] if columns else []
        )

    def _misses_ignored(self, choice: Choice, survey: Survey) -> bool:
        """Whether the pattern's variables would lie in a column that gives none anyway."""
        return not {*(choice.hosts or survey.roles.lists)} <= self.rules.keys()

    def _not_found(self, choice: Choice, survey: Survey) -> InputError:
        near = self._within_reach(choice, survey)
        if not choice.hosts:
            near += [name for name in survey.table.names if name not in survey.roles.lists]
        what = "variable" if choice.hosts else "item or column"
        why = [
            f" {out.column!r} is left out: {out.why}."
            for out in survey.left_out
            if out.column in choice.hosts
        ]
        hint = (
            "".join(why[:1])
            or nearest(choice.pattern, near[:200_000])
            or f" It has {quoted(near)}."
        )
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


def _unique(named: list[tuple[str, str]], survey: Survey) -> dict[str, str]:
    column = dict(named)
    if len(column) < len(named):
        name, source = next((name, source) for name, source in named if column[name] != source)
        raise _clash(name, [source, column[name]], survey)
    return column


def _clash(name: str, columns: list[str], survey: Survey) -> InputError:
    return InputError(
        f"The columns {quoted(columns)} of {survey.table.source} both give a variable {name!r}. "
        "Rename one, or leave it out with --ignore."
    )
