"""Which columns and variables the options pick, and for which role.

A pattern picks columns, or single variables such as `type=p` or an item. The more particular choice
wins: a variable over a column, an exact name over a glob. Among globs, ignoring comes first, then
strata, responses, adjusted columns and explanatory variables.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from fourfold.config import Settings, cuts_of, is_none
from fourfold.data.dataset import (
    ADJUSTED,
    EXPLANATORY,
    RESPONSE,
    STRATUM,
    SUBJECT,
    TIME,
    TREATMENT,
    WEIGHT,
)
from fourfold.encoding.rules import Comparison
from fourfold.errors import InputError
from fourfold.io.table import Table, matching

IGNORED = "ignored"
FLAGS = {
    EXPLANATORY: "--explanatory",
    ADJUSTED: "--adjust",
    RESPONSE: "--response",
    STRATUM: "--strata",
    IGNORED: "--ignore",
    TIME: "--time",
    TREATMENT: "--treatment",
    SUBJECT: "--subject",
    WEIGHT: "--weight",
}
"""Each role's option, from the weakest role to the strongest."""

SINGLE_ROLES = (TIME, TREATMENT, SUBJECT, WEIGHT)
"""The roles that one column has, which then gives no variables."""

WHOLE_ROLES = (ADJUSTED, STRATUM)
"""The roles whose patterns pick whole columns, never single variables."""

_COMPARISON = re.compile(r"(.+?) *(<=|>=|<|>) *([+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,2})?)")


@dataclass(frozen=True)
class Choice:
    """A pattern that is not a column's name, and so may pick variables."""

    pattern: str
    role: str
    columns: frozenset[str]  # those that it picks whole, as a glob
    parents: tuple[str, ...]  # the columns whose variables it may name: `type` for `type=p`
    comparison: Comparison | None = None  # of a pattern such as `bwt<=2500`


@dataclass(frozen=True)
class Roles:
    """Each column's role, as far as the options and the header settle it."""

    of_column: dict[str, str]  # the columns to read, in order; IGNORED if only for some variables
    named: frozenset[str]  # the columns that an option names exactly
    choices: tuple[Choice, ...]
    forced: dict[str, str]  # kinds from --text, --type and --cut
    lists: frozenset[str]  # the columns of items
    cuts: dict[str, tuple[float, ...]]  # from --cut, ascending
    arm: str | None  # the VALUE of --treatment COL=VALUE
    numbers: frozenset[str]  # those that --type declares to be numbers
    categories: frozenset[str]  # those whose values --type or the schema declares to be levels

    @classmethod
    def of(cls, table: Table, settings: Settings) -> "Roles":
        """Match the options against the header, and refuse a pattern that can pick nothing."""
        table.require(filter(None, [settings.id]), "--id")
        single, arm = _single_roles(table, settings)
        forced, lists = _forced_kinds(table, settings, single)
        cuts = _cuts(table, settings, single, lists)
        numbers = frozenset(name for name, kind in forced.items() if kind == "number")
        forced |= dict.fromkeys(cuts, "number")
        exact, choices = _choices(table, settings, single, has_items=bool(lists))
        roles = dict.fromkeys(table.names, IGNORED if settings.explanatory else EXPLANATORY)
        roles |= {key: IGNORED for key in (settings.id, settings.on) if key in roles}
        for choice in choices:
            roles |= dict.fromkeys(choice.columns, choice.role)
        roles |= exact
        wanted = [choice for choice in choices if choice.role != IGNORED]
        for parent in (p for choice in wanted if choice.role == RESPONSE for p in choice.parents):
            has_many = parent in lists or forced.get(parent) == "text"
            if roles[parent] in (EXPLANATORY, ADJUSTED) and not has_many:
                roles[parent] = IGNORED  # the other values of an outcome would explain it fully
        needed = {parent for choice in wanted for parent in choice.parents}
        needed |= lists if any(choice.role != ADJUSTED for choice in wanted) else set()
        read = {name: role for name, role in roles.items() if role != IGNORED or name in needed}
        named = frozenset(name for name, role in exact.items() if role != IGNORED)
        categories = table.categorical | {n for n, kind in forced.items() if kind == "category"}
        return cls(
            read,
            named,
            tuple(choices),
            forced,
            frozenset(lists),
            cuts,
            arm,
            numbers,
            frozenset(categories),
        )

    def column_of(self, role: str) -> str | None:
        """The column that has one of `SINGLE_ROLES`."""
        return self._last_with_role.get(role)

    @cached_property
    def _last_with_role(self) -> dict[str, str]:
        return dict(zip(self.of_column.values(), self.of_column))

    def with_role(self, column: str, role: str) -> "Roles":
        """The roles with one column's changed. If it is now ignored, it is not used at all."""
        others = {name: its for name, its in self.of_column.items() if name != column}
        return replace(self, of_column=others if role == IGNORED else others | {column: role})

    @cached_property
    def compared(self) -> dict[str, list[Comparison]]:
        """By column, the cuts that --response and --explanatory name."""
        found: dict[str, list[Comparison]] = {}
        for each in self.choices:
            if each.comparison and each.role != IGNORED:
                for column in each.parents:
                    found.setdefault(column, []).append(each.comparison)
        return found

    @property
    def response(self) -> list[str]:
        """The columns that are responses, or that hold one picked as `column=value`."""
        parents = {p for each in self.choices if each.role == RESPONSE for p in each.parents}
        return [c for c, role in self.of_column.items() if role == RESPONSE or c in parents]

    @property
    def explanatory(self) -> list[str]:
        return [name for name, role in self.of_column.items() if role == EXPLANATORY]


def two_roles(name: str, roles: Iterable[str]) -> InputError:
    one, other = (FLAGS[role] for role in roles)
    return InputError(f"{name!r} is both {one} and {other}; give it one role.")


def _single_roles(table: Table, settings: Settings) -> tuple[dict[str, str], str | None]:
    """The role of each column that an option of `SINGLE_ROLES` names, and the treatment's arm."""
    treatment, arm = settings.treatment, None
    if treatment and treatment not in table.names and "=" in treatment:
        splits = [
            (treatment[: m.start()], treatment[m.end() :]) for m in re.finditer("=", treatment)
        ]
        treatment, arm = next((each for each in splits if each[0] in table.names), splits[0])
    optional = (None if is_none(each) else each for each in (settings.subject, settings.weight))
    roles: dict[str, str] = {}
    for role, name in zip(SINGLE_ROLES, (settings.time, treatment, *optional)):
        if name is None:
            continue
        table.require([name], FLAGS[role])
        if roles.setdefault(name, role) != role:
            raise two_roles(name, (roles[name], role))
        if name in table.lists or name in table.nested:
            raise InputError(
                f"{FLAGS[role]} {name!r} holds several values in a row. Give a column with one."
            )
    return roles, arm and arm.strip()


def _forced_kinds(
    table: Table, settings: Settings, single: Collection[str]
) -> tuple[dict[str, str], set[str]]:
    """The kind of each column that --text or --type picks, and the columns of items.

    An exact name wins, then the last pattern. A column of `SINGLE_ROLES` has no kind.
    """
    names = dict.fromkeys(table.names)
    asked = [(*each.rsplit("=", 1), "--type") for each in settings.type]
    asked += [(pattern, "text", "--text") for pattern in settings.text]
    kinds: dict[str, str] = {}
    for pattern, kind, flag in sorted(asked, key=lambda each: each[0] in names):
        if not (columns := matching(pattern, names)):
            raise table.no_column(pattern, flag)
        kinds |= {name: kind for name in columns if name not in single}
    lists = table.lists
    for name in [name for name in lists if kinds.get(name, "text") not in ("text", "items")]:
        if f"{name}={kinds.pop(name)}" in settings.type:
            raise InputError(f"Column {name!r} holds lists; its --type is items or text.")
    return kinds, {name for name in lists | kinds.keys() if kinds.get(name, "items") == "items"}


def _cuts(
    table: Table, settings: Settings, single: dict[str, str], lists: Collection[str]
) -> dict[str, tuple[float, ...]]:
    """The cuts of each column that --cut picks. Those of several patterns add up."""
    names = dict.fromkeys(table.names)
    typed = dict(each.rsplit("=", 1) for each in settings.type) | dict.fromkeys(
        settings.text, "text"
    )
    cuts: dict[str, tuple[float, ...]] = {}
    for pattern, values in map(cuts_of, settings.cut):
        if not (columns := matching(pattern, names)):
            raise table.no_column(pattern, "--cut")
        if pattern in single:
            raise InputError(f"{pattern!r} is {FLAGS[single[pattern]]}, which takes no --cut.")
        for name in (name for name in columns if name not in single):
            if (kind := typed.get(name, "items" if name in lists else "number")) != "number":
                raise InputError(f"--cut takes numbers, but {name!r} is read as {kind}.")
            cuts[name] = tuple(sorted({*cuts.get(name, ()), *values}))
    return cuts


def _choices(
    table: Table, settings: Settings, single: dict[str, str], has_items: bool
) -> tuple[dict[str, str], list[Choice]]:
    """The role of each column that is named exactly, and the other patterns, weakest first."""
    names = dict.fromkeys(table.names)
    strata = [pattern for pattern in settings.strata if pattern != "@known"]
    options = (settings.explanatory, settings.adjust, settings.response, strata, settings.ignore)
    exact = dict(single)
    choices = []
    for role, patterns in zip(FLAGS, options):
        for pattern in patterns:
            if pattern in names:
                if exact.setdefault(pattern, role) != role:
                    raise two_roles(pattern, (role, exact[pattern]))
                continue
            choice = _choice(pattern, role, names)
            if not (choice.columns or choice.parents or (has_items and role not in WHOLE_ROLES)):
                raise table.no_column(re.split("[=<>]", pattern)[0] or pattern, FLAGS[role])
            choices.append(choice)
    taken = {name for name, role in exact.items() if role in (ADJUSTED, *SINGLE_ROLES)}
    for choice in choices:
        if choice.role != IGNORED and choice.parents and taken.issuperset(choice.parents):
            raise two_roles(choice.parents[0], (choice.role, exact[choice.parents[0]]))
    return exact, choices


def _choice(pattern: str, role: str, names: Collection[str]) -> Choice:
    """What a pattern that is no column's name may pick."""
    columns = frozenset(matching(pattern, names))
    if columns or role in WHOLE_ROLES:
        return Choice(pattern, role, columns, ())
    if (match := _COMPARISON.fullmatch(pattern)) and (parents := matching(match[1], names)):
        return Choice(pattern, role, columns, tuple(parents), Comparison(match[2], float(match[3])))
    return Choice(pattern, role, columns, tuple(_parents(pattern, names)))


def _parents(pattern: str, names: Collection[str]) -> Sequence[str]:
    """The columns that could have a variable of this name."""
    bare = pattern.removeprefix("not ").removesuffix(" is blank")
    if bare in names:
        return [bare]
    prefixes = [
        text[: joint.start()] for text in (bare, pattern) for joint in re.finditer("<=|[=>:]", text)
    ]
    return next(filter(None, (matching(prefix, names) for prefix in reversed(prefixes))), [])
