"""Learn each column's rule from its profile, with another pass over the rows only where needed."""

import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fourfold.config import KINDS, Settings
from fourfold.data.dataset import ADJUSTED, STRATUM
from fourfold.encoding import kinds
from fourfold.encoding.column_profile import Profile, Vocabulary
from fourfold.encoding.invalid import troubles
from fourfold.encoding.kinds import Guess
from fourfold.encoding.matrices import MATRIX_CELLS
from fourfold.encoding.parsed import ParsedTable
from fourfold.encoding.quantiles import cut_points, cut_points_of
from fourfold.encoding.roles import IGNORED, SINGLE_ROLES, Roles
from fourfold.encoding.rules import Rule
from fourfold.errors import InputError
from fourfold.execution import on_driver
from fourfold.io.column import stems
from fourfold.io.values import number_levels
from fourfold.version import FORMAT_VERSION

_STRATA_BINS = 4
_MOST_SORTED = 2**27  # cells of a table


class Learnt(NamedTuple):
    """By column: its rule, or why it gives no variables; and what needs the user's decision."""

    rules: dict[str, Rule]
    reasons: dict[str, str]
    troubles: dict[str, str]


def learn_rules(parsed: ParsedTable, roles: Roles, settings: Settings) -> Learnt:
    """Decide what becomes of each column in use."""
    learner = _Learner(parsed, roles, settings)
    columns = [name for name, role in roles.of_column.items() if role not in SINGLE_ROLES]
    plain = learner.plain_rules(columns)
    others = [name for name in columns if name not in plain]
    guesses = learner.guesses([name for name in others if name in parsed.profiles])
    reasons = {
        name: guesses[name].kind if name in guesses else "nested"
        for name in others
        if name not in guesses or guesses[name].kind not in KINDS
    }
    for name, why in reasons.items():
        is_asked = name in roles.named and roles.of_column[name] == ADJUSTED
        if is_asked and why not in ("constant", "empty"):
            remedy = "" if why == "nested" else f", or --type {shlex.quote(f'{name}=category')}"
            raise InputError(
                f"--adjust {name!r} is neither numbers nor categories ({why}). "
                f"Give a column that is{remedy}."
            )
    rules = learner.rules({name: guess for name, guess in guesses.items() if name not in reasons})
    options = {c: "--cut" if c in roles.cuts else f"--type {k}" for c, k in roles.forced.items()}
    suspects = [rule for name, rule in rules.items() if guesses[name].has_invalid]
    found = troubles(parsed.table, parsed.cells, suspects, learner.responses, options)
    rules |= learner.with_cuts(rules.values()) | plain
    return Learnt({name: rules[name] for name in columns if name in rules}, reasons, found)


@dataclass(frozen=True)
class _Learner:
    """Combines the columns' profiles with the options: first into kinds, then into rules."""

    parsed: ParsedTable
    roles: Roles
    settings: Settings

    @cached_property
    def responses(self) -> set[str]:
        return set(self.roles.response)

    def plain_rules(self, columns: Iterable[str]) -> dict[str, Rule]:
        """The rules of the columns of 0 and 1 that no option changes, at a third of the cost."""
        profiles, roles = self.parsed.profiles, self.roles
        special = {*roles.forced, *roles.lists, *roles.compared}
        return {
            name: Rule(name, "binary", ("0", "1"), version=FORMAT_VERSION)
            for name in columns
            if name in profiles
            and profiles[name].is_bits
            and name not in special
            and roles.of_column[name] != STRATUM
        }

    def guesses(self, columns: Iterable[str]) -> dict[str, Guess]:
        """Each column's kind. Distinct values are counted exactly only if that could change it."""
        guesses, undecided = {}, []
        for name in columns:
            least, most = self.parsed.profiles[name].distinct_bounds
            guesses[name] = self._kind(name, least)
            if least < most and guesses[name] != self._kind(name, most):
                undecided.append(name)
        exact = self.parsed.with_distinct_counts(undecided).profiles
        return guesses | {name: self._kind(name, exact[name].distinct[0]) for name in undecided}

    def rules(self, guesses: Mapping[str, Guess]) -> dict[str, Rule]:
        """A rule for each column. Those of numbers have only the cuts that the options give."""
        profiles = self.parsed.profiles
        long = [n for n, g in guesses.items() if g.kind == "category" and not profiles[n].complete]
        listed = {
            name: labels.to_pylist() for name, (labels, _) in self.parsed.listed(long).items()
        }
        rules = {name: self._rule(name, guess, listed.get(name)) for name, guess in guesses.items()}
        strata = [name for name in rules if self.roles.of_column[name] == STRATUM]
        return rules | {name: _as_stratum(rules[name]) for name in strata}

    def with_cuts(self, rules: Iterable[Rule]) -> dict[str, Rule]:
        """The rules of numbers, cut at the quantiles of `bins`, or at quartiles for strata."""
        by_bins: dict[int, list[Rule]] = {}
        for rule in rules:
            if rule.kind == "number" and not rule.fixed:
                bins = _STRATA_BINS if rule.stratum else min(self.settings.bins, self.parsed.rows)
                by_bins.setdefault(bins, []).append(rule)
        completed = {}
        for bins, alike in by_bins.items():
            shares = [Fraction(i, bins) for i in range(1, max(2, bins))]
            found = _cut_points(self.parsed, alike, shares)
            for rule, cuts in zip(alike, found):
                completed[rule.column] = replace(rule, cuts=tuple(sorted({*cuts, *rule.cuts})))
        return completed

    def _kind(self, name: str, distinct: int) -> Guess:
        """The kind that the cells suggest, unless the options or the schema say more."""
        profile, roles = self.parsed.profiles[name], self.roles
        is_response, untidy = name in self.responses, self.parsed.untidy.get(name)
        found, role = self.parsed.guess(name, distinct, is_response), roles.of_column[name]
        if profile.vocabulary and profile.vocabulary.is_empty:
            return Guess("empty")
        if profile.filled and (name in roles.forced or name in roles.lists):
            kind = roles.forced.get(name, "items")
            may_misfit = kind == "binary" or (
                kind == "number" and bool(untidy or not found.numeric)
            )
            return Guess(kind, found.numeric, may_misfit)
        numbers = untidy.numbers if untidy else max(profile.cells[:2])
        if name in roles.compared and 2 * numbers > profile.filled:
            return Guess("number", found.numeric, has_invalid=untidy is not None)
        is_cut = found.kind == "number" or (found.kind == "identifier" and found.numeric)
        if is_cut and name in roles.categories:
            return Guess("category", found.numeric)
        if found.kind in ("binary", "category", "empty") or (
            found.has_invalid and not found.numeric
        ):
            return found
        if (
            name in self._picked_by_value
            or (role == STRATUM and (not is_cut or kinds.is_id_name(name)))
            or (role == ADJUSTED and found.kind == "number" and kinds.is_id_name(name))
            or (found.kind == "constant" and self._blanks_count(profile, role))
        ):
            return Guess("category", found.numeric)
        is_wanted = name in roles.named or (role == ADJUSTED and not kinds.is_id_name(name))
        return found._replace(kind="number") if is_cut and is_wanted else found

    def _blanks_count(self, profile: Profile, role: str) -> bool:
        """Whether a column has blanks that its role or `missing` turns into a value."""
        is_value = role == ADJUSTED or self.settings.missing != "unknown"
        return is_value and profile.filled < self.parsed.rows

    @cached_property
    def _picked_by_value(self) -> set[str]:
        """The columns that an option spells as `column=value`."""
        wanted = (choice for choice in self.roles.choices if choice.role != IGNORED)
        return {p for each in wanted for p in each.parents if each.pattern.startswith(f"{p}=")}

    def _rule(self, name: str, guess: Guess, listed: list[str] | None) -> Rule:
        """One column's rule. `listed` holds the levels that were too many for its profile."""
        profile, is_forced = self.parsed.profiles[name], name in self.roles.forced
        if guess.kind == "binary":
            decimal = self.parsed.decimal(name) if is_forced else None
            return Rule(
                name,
                "binary",
                kinds.binary_levels(profile),
                decimal=decimal,
                version=FORMAT_VERSION,
            )
        if guess.kind == "number":
            return self._number(name)
        if profile.vocabulary:
            return _terms(name, guess.kind, profile.vocabulary)
        labels = listed or list(profile.counts)
        decimal = self.parsed.decimal(name) if guess.numeric else None
        return _category(name, labels, decimal, is_forced)

    def _number(self, name: str) -> Rule:
        """A number's rule, with the cuts that the options give. An adjusted one is not cut."""
        role, rule = self.roles.of_column[name], self._uncut(name)
        if role == ADJUSTED:
            return replace(rule, fixed=True)
        given, named = self.roles.cuts.get(name, ()), self.roles.compared.get(name, ())
        if not (given or named):
            return rule
        return replace(
            rule,
            cuts=tuple(sorted({*given, *(each.cut for each in named)})),
            fixed=bool(given or role == IGNORED),
            strict=tuple(sorted({each.value for each in named if each.is_strict})),
        )

    def _uncut(self, name: str) -> Rule:
        """How a number's cells are read. Words are codes only if the column is mostly numbers."""
        profile, decimal = self.parsed.profiles[name], self.parsed.decimal(name)
        untidy, declared = self.parsed.untidy.get(name), name in self.roles.numbers
        fields: dict[str, Any] = {"decimal": decimal, "span": profile.span(decimal)}
        if untidy:
            is_mostly = untidy.is_number or 2 * untidy.numbers > profile.filled
            codes = [*(untidy.words if is_mostly else ()), *(() if declared else untidy.sentinels)]
            fields = {"decimal": untidy.decimal, "span": untidy.span, "unit": untidy.unit}
            fields["levels"] = tuple(codes)
        return Rule(name, "number", version=FORMAT_VERSION, declared=declared, **fields)


def _category(name: str, labels: list[str], decimal: str | None, forced: bool) -> Rule:
    """Numbers are levels by their value, unless they are codes whose zeros matter, as in 007."""
    if decimal:
        levels = number_levels(tuple(labels), decimal)
        if not forced or {label.removesuffix(".0") for label in labels} == set(levels):
            return Rule(name, "category", levels, decimal=decimal)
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


def _cut_points(
    parsed: ParsedTable, rules: list[Rule], shares: list[Fraction]
) -> list[list[float]]:
    """The cuts of each number. Sorting whole columns is quickest, where the driver has the room."""
    if not parsed.cells.is_on_driver or parsed.rows * len(parsed.profiles) > _MOST_SORTED:
        return cut_points(parsed.cells, lambda batch: list(batch.numbers(rules)), shares)
    batches, step = parsed.cells.gather(), max(1, MATRIX_CELLS // parsed.rows)

    def of_some(start: int) -> list[list[float]]:
        parts = [batch.numbers(rules[start : start + step]) for batch in batches]
        return cut_points_of(np.concatenate(parts, axis=1), shares)

    return on_driver(range(0, len(rules), step)).flat_map(of_some).gather()
