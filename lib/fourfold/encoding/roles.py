"""Which columns and variables the options pick, and for which role.

A pattern picks columns, or single variables such as `type=p` or an item. The more particular choice
wins: a variable over a column, an exact name over a glob. Among globs, ignoring comes first, then
strata, responses and explanatory variables.
"""

import fnmatch
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from fourfold.config import Settings
from fourfold.data.dataset import EXPLANATORY, RESPONSE, STRATUM
from fourfold.encoding.column import is_list
from fourfold.errors import InputError
from fourfold.io.table import Table

IGNORED = "ignored"
FLAGS = {
    EXPLANATORY: "--explanatory",
    RESPONSE: "--response",
    STRATUM: "--strata",
    IGNORED: "--ignore",
}
"""Each role's option, from the weakest role to the strongest."""


@dataclass(frozen=True)
class Choice:
    """A pattern that is not a column's name, and so may pick variables."""

    pattern: str
    role: str
    columns: frozenset[str]  # those that it picks whole, as a glob
    parents: tuple[str, ...]  # the columns whose variables it may name: `type` for `type=p`


@dataclass(frozen=True)
class Roles:
    """Each column's role, as far as the options and the header settle it."""

    of_column: dict[str, str]  # the columns to read, in order; IGNORED if only for some variables
    named: frozenset[str]  # the columns that an option names exactly
    choices: tuple[Choice, ...]
    forced: dict[str, str]  # kinds from --text and --type
    lists: frozenset[str]  # the columns of items

    @classmethod
    def of(cls, table: Table, settings: Settings) -> "Roles":
        """Match the options against the header, and refuse a pattern that can pick nothing."""
        forced = _forced_kinds(table, settings)
        lists = {name for name, kind in zip(table.names, table.schema.types) if is_list(kind)}
        for name in [name for name in lists if forced.get(name, "text") not in ("text", "items")]:
            if f"{name}={forced.pop(name)}" in settings.type:
                raise InputError(f"Column {name!r} holds lists; its --type is items or text.")
        table.require(filter(None, [settings.id]), "--id")
        lists = {name for name in lists | forced.keys() if forced.get(name, "items") == "items"}
        exact, choices = _choices(table, settings, has_items=bool(lists))
        roles = dict.fromkeys(table.names, IGNORED if settings.explanatory else EXPLANATORY)
        roles |= {key: IGNORED for key in (settings.id, settings.on) if key in roles}
        for choice in choices:
            roles |= dict.fromkeys(choice.columns, choice.role)
        roles |= exact
        wanted = [choice for choice in choices if choice.role != IGNORED]
        for choice in wanted:
            if choice.role == RESPONSE:  # the other values of an outcome would explain it fully
                outcomes = (p for p in choice.parents if p not in lists and forced.get(p) != "text")
                roles |= {parent: IGNORED for parent in outcomes if roles[parent] == EXPLANATORY}
        needed = {parent for choice in wanted for parent in choice.parents} | (
            lists if wanted else set()
        )
        read = {name: role for name, role in roles.items() if role != IGNORED or name in needed}
        named = frozenset(name for name, role in exact.items() if role != IGNORED)
        return cls(read, named, tuple(choices), forced, frozenset(lists))

    @property
    def response(self) -> list[str]:
        """The columns that are responses, or that hold one picked as `column=value`."""
        parents = {
            parent for each in self.choices if each.role == RESPONSE for parent in each.parents
        }
        return [
            name for name, role in self.of_column.items() if role == RESPONSE or name in parents
        ]

    @property
    def explanatory(self) -> list[str]:
        return [name for name, role in self.of_column.items() if role == EXPLANATORY]


def matching(pattern: str, names: Collection[str]) -> list[str]:
    """The name that is `pattern` or, failing that, those that match it as a glob."""
    if pattern in names:
        return [pattern]
    if not re.search(r"[*?\[]", pattern):
        return []
    literal = pattern.replace("[", "[[]")  # so that 'dev_[clinical]*' works too
    glob = re.compile("|".join(map(fnmatch.translate, {pattern, literal})))
    return list(filter(glob.match, names))


def _forced_kinds(table: Table, settings: Settings) -> dict[str, str]:
    """The kind of each column that --text or --type picks. An exact name wins, then the last."""
    names = dict.fromkeys(table.names)
    asked = [(*each.rsplit("=", 1), "--type") for each in settings.type]
    asked += [(pattern, "text", "--text") for pattern in settings.text]
    kinds: dict[str, str] = {}
    for pattern, kind, flag in sorted(asked, key=lambda each: each[0] in names):
        if not (columns := matching(pattern, names)):
            raise table.no_column(pattern, flag)
        kinds |= dict.fromkeys(columns, kind)
    return kinds


def two_roles(name: str, roles: Iterable[str]) -> InputError:
    one, other = (FLAGS[role] for role in roles)
    return InputError(f"{name!r} is both {one} and {other}; give it one role.")


def _choices(
    table: Table, settings: Settings, has_items: bool
) -> tuple[dict[str, str], list[Choice]]:
    """The role of each column that is named exactly, and the other patterns, weakest first."""
    names = dict.fromkeys(table.names)
    strata = [pattern for pattern in settings.strata if pattern != "@known"]
    exact: dict[str, str] = {}
    choices = []
    for role, patterns in zip(
        FLAGS, (settings.explanatory, settings.response, strata, settings.ignore)
    ):
        for pattern in patterns:
            if pattern in names:
                if exact.setdefault(pattern, role) != role:
                    raise two_roles(pattern, (role, exact[pattern]))
                continue
            columns = frozenset(matching(pattern, names))
            parents = () if columns or role == STRATUM else tuple(_parents(pattern, names))
            if not (columns or parents or (has_items and role != STRATUM)):
                raise table.no_column(pattern.split("=")[0] or pattern, FLAGS[role])
            choices.append(Choice(pattern, role, columns, parents))
    return exact, choices


def _parents(pattern: str, names: Collection[str]) -> Sequence[str]:
    """The columns that could have a variable of this name."""
    bare = pattern.removeprefix("not ").removesuffix(" is blank")
    if bare in names:
        return [bare]
    prefixes = [
        text[: joint.start()] for text in (bare, pattern) for joint in re.finditer("<=|[=>:]", text)
    ]
    return next(filter(None, (matching(prefix, names) for prefix in reversed(prefixes))), [])
