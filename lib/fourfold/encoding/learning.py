"""From the columns' profiles to their rules, with another pass over the rows only where needed."""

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
from fourfold.encoding.column_profile import Profile, Vocabulary, count_distinct, vocabularies
from fourfold.encoding.kinds import Decimals, Guess
from fourfold.encoding.quantiles import quantiles
from fourfold.encoding.roles import IGNORED, Roles
from fourfold.encoding.rules import Rule
from fourfold.encoding.words import stems
from fourfold.errors import InputError
from fourfold.execution import Partitions

_STRATA_BINS = 4


@dataclass(frozen=True)
class Learner:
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
        for name, seen in self.profiles.items():
            least, most = seen.distinct_bounds
            guesses[name] = found = self._judge(name, least)
            if least < most and found != self._judge(name, most):
                undecided[name] = self.decimals.of(seen) if found.numeric else None
        exact = count_distinct(self.cells, undecided) if undecided else {}
        return guesses | {name: self._judge(name, distinct) for name, distinct in exact.items()}

    def rules(self, guesses: Mapping[str, Guess]) -> dict[str, Rule]:
        """A rule for each column that is not left out, whole but for the cuts of numbers."""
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
        """The rules of numbers, completed."""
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

    def _judge(self, name: str, distinct: int) -> Guess:
        """The kind that the cells suggest, unless the options or the schema say more."""
        seen, roles = self.profiles[name], self.roles
        found = kinds.guess(name, seen, self.decimals.of(seen), distinct)
        if seen.vocabulary and seen.vocabulary.is_empty:
            return Guess("empty")
        if seen.filled and (name in roles.forced or name in roles.lists):
            kind = roles.forced.get(name, "items")
            return Guess(kind, found.numeric, strays=kind in ("binary", "number"))
        if found.kind in ("binary", "category", "empty") or found.strays:
            return found
        is_cut = found.kind in ("number", "identifier") and found.numeric
        if (
            name in self._picked_by_value
            or (is_cut and pa.types.is_dictionary(self.types[name]))  # declared as levels
            or (roles.of_column[name] == STRATUM and (not is_cut or kinds.is_id_name(name)))
            or (found.kind == "constant" and self._blanks_tell(seen))
        ):
            return found._replace(kind="category")
        return found._replace(kind="number") if is_cut and name in roles.named else found

    def _blanks_tell(self, seen: Profile) -> bool:
        return seen.filled < self.rows and self.settings.missing != "unknown"

    @cached_property
    def _picked_by_value(self) -> set[str]:
        """The columns that an option spells as `column=value`."""
        wanted = (choice for choice in self.roles.choices if choice.role != IGNORED)
        return {h for choice in wanted for h in choice.hosts if choice.pattern.startswith(f"{h}=")}

    def _rule(self, name: str, guess: Guess, listed: Vocabulary | None) -> Rule:
        seen, is_forced = self.profiles[name], name in self.roles.forced
        if guess.kind == "binary":
            decimal = self.decimals.of(seen) if is_forced else None
            return Rule(name, "binary", kinds.binary_levels(seen), decimal=decimal)
        if guess.kind == "number":
            return Rule(name, "number", decimal=self.decimals.of(seen))
        if seen.vocabulary:
            return _terms(name, guess.kind, seen.vocabulary)
        labels = listed.listed()[0].to_pylist() if listed else list(seen.counts)
        return _category(name, labels, self.decimals.of(seen) if guess.numeric else None, is_forced)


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


def _as_stratum(rule: Rule) -> Rule:
    if rule.kind in ("text", "items"):
        raise InputError(
            f"--strata {rule.column!r} holds {rule.kind}, so a row would be in several strata. "
            "Give a column with one value in each row."
        )
    return replace(rule, stratum=True)


def _numbers(rules: list[Rule], cells: Cells) -> list[np.ndarray]:
    return [cells.column(rule.column).numbers(rule.decimal or ".") for rule in rules]
