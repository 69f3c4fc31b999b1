"""Learn each column's rule from its profile, with another pass over the rows only where needed."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property, partial

import numpy as np
import pyarrow as pa

from fourfold.config import KINDS, Settings
from fourfold.data.dataset import STRATUM
from fourfold.encoding import kinds
from fourfold.encoding.cells import Cells
from fourfold.encoding.column import stems
from fourfold.encoding.column_profile import (
    Profile,
    Vocabulary,
    count_distinct,
    hashes,
    vocabularies,
)
from fourfold.encoding.kinds import Decimals, Guess
from fourfold.encoding.quantiles import quantiles
from fourfold.encoding.roles import IGNORED, Roles
from fourfold.encoding.rules import Rule
from fourfold.errors import InputError
from fourfold.execution import Partitions

_STRATA_BINS = 4


@dataclass(frozen=True)
class Learner:
    """Combines the columns' profiles with the options: first into kinds, then into rules."""

    cells: Partitions[Cells]
    rows: int
    profiles: Mapping[str, Profile]
    decimals: Decimals
    roles: Roles
    types: Mapping[str, pa.DataType]
    settings: Settings

    def guesses(self) -> dict[str, Guess]:
        """Each column's kind. Distinct values are counted exactly only if that could change it."""
        guesses, undecided = {}, {}
        for name, profile in self.profiles.items():
            least, most = profile.distinct_bounds
            guesses[name] = found = self._kind(name, least)
            if least < most and found != self._kind(name, most):
                undecided[name] = self.decimals.of(profile) if found.numeric else None
        exact = count_distinct(self.cells, partial(_hashes, undecided)) if undecided else {}
        return guesses | {name: self._kind(name, distinct) for name, distinct in exact.items()}

    def rules(self, guesses: Mapping[str, Guess]) -> dict[str, Rule]:
        """A rule for each column that is not left out. Those of numbers have no cuts yet."""
        kept = {name: guess for name, guess in guesses.items() if guess.kind in KINDS}
        long = [
            n for n, g in kept.items() if g.kind == "category" and not self.profiles[n].complete
        ]
        listed = dict(zip(long, vocabularies(self.cells, long))) if long else {}
        rules = {name: self._rule(name, guess, listed.get(name)) for name, guess in kept.items()}
        return rules | {
            name: _as_stratum(rule)
            for name, rule in rules.items()
            if self.roles.of_column[name] == STRATUM
        }

    def with_cuts(self, rules: Iterable[Rule]) -> dict[str, Rule]:
        """The rules of numbers, cut at the quantiles of `bins`, or at quartiles for strata."""
        by_bins: dict[int, list[Rule]] = {}
        for rule in rules:
            if rule.kind == "number":
                bins = _STRATA_BINS if rule.stratum else min(self.settings.bins, self.rows)
                by_bins.setdefault(bins, []).append(rule)
        completed = {}
        for bins, alike in by_bins.items():
            shares = [Fraction(i, bins) for i in range(1, max(2, bins))]
            for rule, cuts in zip(alike, quantiles(self.cells, partial(_numbers, alike), shares)):
                completed[rule.column] = replace(rule, cuts=tuple(sorted(set(cuts))))
        return completed

    def _kind(self, name: str, distinct: int) -> Guess:
        """The kind that the cells suggest, unless the options or the schema say more."""
        profile, roles = self.profiles[name], self.roles
        found = kinds.guess(name, profile, self.decimals.of(profile), distinct)
        if profile.vocabulary and profile.vocabulary.is_empty:
            return Guess("empty")
        if profile.filled and (name in roles.forced or name in roles.lists):
            kind = roles.forced.get(name, "items")
            return Guess(kind, found.numeric, has_invalid=kind in ("binary", "number"))
        if found.kind in ("binary", "category", "empty") or found.has_invalid:
            return found
        is_cut = found.kind in ("number", "identifier") and found.numeric
        if (
            name in self._picked_by_value
            or (is_cut and pa.types.is_dictionary(self.types[name]))  # declared as levels
            or (roles.of_column[name] == STRATUM and (not is_cut or kinds.is_id_name(name)))
            or (found.kind == "constant" and self._blanks_count(profile))
        ):
            return found._replace(kind="category")
        return found._replace(kind="number") if is_cut and name in roles.named else found

    def _blanks_count(self, profile: Profile) -> bool:
        """Whether a column has blanks that `missing` turns into a value."""
        return profile.filled < self.rows and self.settings.missing != "unknown"

    @cached_property
    def _picked_by_value(self) -> set[str]:
        """The columns that an option spells as `column=value`."""
        wanted = (choice for choice in self.roles.choices if choice.role != IGNORED)
        return {p for each in wanted for p in each.parents if each.pattern.startswith(f"{p}=")}

    def _rule(self, name: str, guess: Guess, listed: Vocabulary | None) -> Rule:
        """One column's rule. `listed` holds the levels that were too many for its profile."""
        profile, is_forced = self.profiles[name], name in self.roles.forced
        if guess.kind == "binary":
            decimal = self.decimals.of(profile) if is_forced else None
            return Rule(name, "binary", kinds.binary_levels(profile), decimal=decimal)
        if guess.kind == "number":
            return Rule(name, "number", decimal=self.decimals.of(profile))
        if profile.vocabulary:
            return _terms(name, guess.kind, profile.vocabulary)
        labels = listed.listed()[0].to_pylist() if listed else list(profile.counts)
        return _category(
            name, labels, self.decimals.of(profile) if guess.numeric else None, is_forced
        )


def _category(name: str, labels: list[str], decimal: str | None, forced: bool) -> Rule:
    """Numbers are levels by their value, unless they are codes whose zeros matter, as in 007."""
    if decimal:
        levels = kinds.number_levels(labels, decimal)
        if not forced or {label.removesuffix(".0") for label in labels} == set(levels):
            return Rule(name, "category", tuple(sorted(levels)), decimal=decimal)
    return Rule(name, "category", tuple(sorted(labels)))


def _terms(name: str, kind: str, vocabulary: Vocabulary) -> Rule:
    """The rule of a column of items or text. A stem is shown as its commonest word."""
    labels, counts = vocabulary.listed()
    if kind == "items":
        return Rule(name, kind, tuple(labels.to_pylist()))
    commonest_last = labels.take(np.argsort(-counts, kind="stable")[::-1])
    spelling = dict(zip(stems(commonest_last).to_pylist(), commonest_last.to_pylist()))
    levels = tuple(sorted(spelling))
    return Rule(name, kind, levels, spellings=tuple(spelling[stem] for stem in levels))


def _as_stratum(rule: Rule) -> Rule:
    if rule.kind in ("text", "items"):
        raise InputError(
            f"--strata {rule.column!r} holds {rule.kind}, so a row would be in several strata. "
            "Give a column with one value in each row."
        )
    return replace(rule, stratum=True)


def _numbers(rules: list[Rule], cells: Cells) -> list[np.ndarray]:
    return [cells.column(rule.column).numbers(rule.decimal or ".") for rule in rules]


def _hashes(decimals: Mapping[str, str | None], cells: Cells) -> dict[str, np.ndarray]:
    return {name: hashes(cells.column(name), decimal) for name, decimal in decimals.items()}
