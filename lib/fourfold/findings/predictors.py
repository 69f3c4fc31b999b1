"""The explanatory columns as the search sees them: binned once, with a weight for each condition.

The weights of all possible rules sum to at most 1, so a rule's p-value over its weight is a
Bonferroni-corrected p-value, whichever rules the search visits.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

from fourfold.config import Settings
from fourfold.data.dataset import EXPLANATORY, Dataset
from fourfold.data.hashing import GOLDEN
from fourfold.data.types import Floats, Words
from fourfold.encoding.encoder import IS_BLANK, NOT
from fourfold.errors import InputError
from fourfold.findings.binning import BINS, quantile_cuts
from fourfold.findings.rules import (
    ABOVE,
    AT_MOST,
    EQUAL,
    FIRST,
    OPERATORS,
    TREND,
    UNEQUAL,
    Rule,
    is_trend,
    opposite,
)

FLAG, ITEM, CATEGORY, ORDINAL, NUMBER = "flag", "item", "category", "ordinal", "number"

FEWEST_ROWS = 3
"""That a rule must hold in, and must leave out."""

_COMMON = 0.2  # the share of 1s from which `not x` is a condition too
_MOST_LEVELS = 250  # that one byte codes; a category with more is searched as items are


@dataclass(frozen=True)
class Predictor:
    """A binary variable, an item or word, a category, a few distinct numbers, or a number."""

    column: str
    kind: str
    shares: Floats  # [codes, operators]: of its weight, for each condition
    variables: tuple[int, ...] = ()  # of its levels
    cuts: tuple[float, ...] = ()  # the largest value of each level or bin
    ties: tuple[float, ...] = ()  # how many of the quantiles each cut of a number stands for
    weight: float = 1.0  # as a share of one column's
    opposite: int | None = None  # of a flag: the variable that is 1 where it is 0
    is_two_levels: bool = False  # of a flag: that variable is the other level of a category
    is_marker: bool = False  # it marks a blank or a code in its column


class Predictors:
    """All the predictors of a table. Those with a code in every row come before the items."""

    def __init__(
        self, predictors: Sequence[Predictor], one_sided: bool, blank_is_unknown: bool
    ) -> None:
        self.each = sorted(predictors, key=lambda each: each.kind == ITEM)
        self.dense = sum(each.kind != ITEM for each in self.each)
        self.one_sided, self.blank_is_unknown = one_sided, blank_is_unknown
        sizes = [len(each.shares) for each in self.each]
        self.starts = np.cumsum([0, *sizes])
        self.owner = np.repeat(np.arange(len(sizes)), sizes)
        weights = np.array([0.0 if x.shares is _UNSEARCHED else x.weight for x in self.each])
        shares = np.concatenate([np.empty((0, OPERATORS)), *(each.shares for each in self.each)])
        shares *= (weights / max(weights.sum(), 1))[self.owner, None]
        self.weight = shares.ravel()

    @classmethod
    def of(
        cls, dataset: Dataset, settings: Settings, cuts: Mapping[str, set[float]] | None = None
    ) -> "Predictors":
        """For a search or, given the `cuts` of earlier findings, to check those."""
        one_sided = settings.alternative != "two-sided"
        maker = _Maker(dataset, one_sided, cuts)
        return cls(list(maker.predictors()), one_sided, dataset.encoding.get("missing") != "absent")

    def condition(self, predictor: int, operator: int, code: int = 0) -> int:
        """The integer that stands for a comparison of a predictor's code with `code`."""
        return int(self.starts[predictor] + code) * OPERATORS + operator

    def parts(self, condition: int) -> tuple[int, int, int]:
        """The predictor, the operator and the code of a condition."""
        place, operator = divmod(condition, OPERATORS)
        predictor = int(self.owner[place])
        return predictor, operator, place - int(self.starts[predictor])

    def of_condition(self, condition: int) -> Predictor:
        return self.each[self.owner[condition // OPERATORS]]

    def columns(self, rule: Rule) -> set[str]:
        return {self.of_condition(each).column for each in rule}

    def has_marker(self, rule: Rule) -> bool:
        """Whether a rule names a blank or a code, as in `crp=ND`."""
        return any(self.of_condition(each).is_marker for each in rule)

    def trend_for(self, condition: int) -> Rule:
        """The trend of a cut's number, if it may have one, or else the condition alone."""
        predictor, operator, _ = self.parts(condition)
        trend = self.condition(predictor, TREND)
        return (trend if operator in (AT_MOST, ABOVE) and self.weight[trend] else condition,)

    def rule_weight(self, rule: Rule) -> float:
        """s! × the product of the weights of its s conditions, over s(s + 1)."""
        weight, size = math.prod(self.weight[each] for each in rule), len(rule)
        first = self.of_condition(rule[0])
        if size > 1:
            if first.kind == CATEGORY and all(self.of_condition(x) is first for x in rule):
                return 0.0  # the levels of one category read better singly
            cuts = [(j, side) for j, side, _ in map(self.parts, rule) if side < EQUAL]
            if len(set(cuts)) < len(cuts):
                return 0.0  # of two cuts on one side, one says nothing
            return weight * math.factorial(size) / (size * (size + 1))
        if not is_trend(rule) and not self.one_sided:  # a condition and its opposite are one test
            weight += self.weight[opposite(rule[0])]
        has_trend = first.shares[0, TREND] > 0  # which takes half of the single conditions' weight
        return weight / (4 if has_trend else 2)

    def ties(self, condition: int) -> float:
        """How many quantiles a cut stands for. Infinite for a condition with no neighbour below."""
        predictor, operator, code = self.parts(condition)
        ties = self.each[predictor].ties
        return ties[code - FIRST] if ties and operator != TREND and code > FIRST else math.inf

    def neighbours(self, condition: int) -> list[int]:
        """The same condition with a learnt cut just one quantile lower, and just one higher."""
        lower, higher = condition - OPERATORS, condition + OPERATORS
        if not self.of_condition(condition).ties or condition % OPERATORS == TREND:
            return []
        found = [lower] if self.ties(condition) == 1 else []
        if self.weight[higher] > 0 and self.ties(higher) == 1:  # the last bin has no cut
            found.append(higher)
        return found

    @cached_property
    def cost(self) -> Floats:
        """What the search takes from the evidence for each condition: about −ln of its weight.

        Neighbouring cuts are nearly one test, which about halves what a single quantile costs.
        """
        cost = np.full(len(self.weight), -math.inf)
        np.log(self.weight, out=cost, where=self.weight > 0)
        lone = [_lone_cuts(each.ties, len(each.shares)) for each in self.each]
        cost.reshape(-1, OPERATORS)[:, :EQUAL] += math.log(2) * np.concatenate([[], *lone])[:, None]
        return np.negative(cost, out=cost)

    @cached_property
    def sides(self) -> Words:
        """A hash of each condition but for its cut, then a 0. Summed, it tells a rule's form."""
        sides = np.arange(1, len(self.weight) + 1, dtype=np.uint64).reshape(-1, OPERATORS)
        sides[:, :EQUAL] = sides[self.starts[self.owner], :EQUAL]
        mixed = np.append(sides, np.uint64(0)) * GOLDEN
        return np.asarray((mixed ^ mixed >> np.uint64(29)) * GOLDEN)

    def rule_cost(self, rule: Rule) -> float:
        """−ln of a rule's weight, with the same allowance for neighbouring cuts."""
        weight = self.rule_weight(rule)
        lone_cuts = sum(self.ties(each) == 1 for each in rule)
        return -math.log(weight * 2**lone_cuts) if weight else math.inf

    @cached_property
    def of_variable(self) -> dict[int, int]:
        """The condition that holds where a variable is 1."""
        found = {}
        for j, each in enumerate(self.each):
            for code, variable in enumerate(each.variables, FIRST):
                found[variable] = self.condition(j, EQUAL, code)
            if each.kind == ORDINAL:  # its end levels are cuts
                found[each.variables[0]] = self.condition(j, AT_MOST, FIRST)
                found[each.variables[-1]] = self.condition(j, ABOVE, len(each.variables))
            if each.opposite is not None:
                found[each.opposite] = self.condition(j, UNEQUAL, FIRST)
        return found

    @cached_property
    def of_number(self) -> dict[str, int]:
        """The predictor of each column that has cuts."""
        return {each.column: j for j, each in enumerate(self.each) if each.cuts}

    def at_cut(self, column: str, cut: float, above: bool) -> int:
        """The condition on a number whose cut is the nearest at or below the given one."""
        j = self.of_number[column]
        below = max(0, int(np.searchsorted(self.each[j].cuts, cut, side="right")) - 1)
        return self.condition(j, ABOVE if above else AT_MOST, FIRST + below)


@cache
def _lone_cuts(ties: tuple[float, ...], codes: int) -> NDArray[np.bool_]:
    """Which of a predictor's codes have a learnt cut that stands for only one quantile."""
    return np.pad(np.equal(ties, 1), (FIRST, codes - FIRST - len(ties)))


@cache
def _level_shares(levels: int, unequal: float) -> Floats:
    """Equal shares for the levels, of which `unequal` goes to `g!=a` and the rest to `g=a`."""
    shares = np.zeros((FIRST + levels, OPERATORS))
    shares[FIRST:, EQUAL], shares[FIRST:, UNEQUAL] = (1 - unequal) / levels, unequal / levels
    return shares


@cache
def _cut_shares(ties: tuple[float, ...], trend: bool) -> Floats:
    """Half for each side, and an equal share for each quantile. Tied quantiles pool theirs."""
    shares = np.zeros((FIRST + len(ties) + 1, OPERATORS))
    shares[FIRST:-1, AT_MOST] = shares[FIRST:-1, ABOVE] = np.divide(ties, 2 * sum(ties))
    shares[0, TREND] = trend
    return shares


@cache
def _ordinal_shares(levels: int, unequal: float) -> Floats:
    """Half as a category and half as a number. The two end levels are cuts too, and pool both."""
    shares = (_level_shares(levels, unequal) + _cut_shares((1,) * (levels - 1), False)) / 2
    shares[FIRST, [AT_MOST, ABOVE]] += shares[FIRST, [EQUAL, UNEQUAL]]
    shares[-2, [ABOVE, AT_MOST]] += shares[-1, [EQUAL, UNEQUAL]]
    shares[[FIRST, -1], EQUAL:TREND] = 0
    shares[0, TREND] = 1
    return shares


_UNSEARCHED = np.zeros((FIRST + 1, OPERATORS))
"""The shares of a flag that the cohort must hold, but that is in no rule."""


class _Maker:
    """Sorts a table's explanatory variables and numbers into predictors."""

    def __init__(
        self, dataset: Dataset, one_sided: bool, cuts: Mapping[str, set[float]] | None
    ) -> None:
        self.dataset, self.variables, self.one_sided = dataset, dataset.variables, one_sided
        self.is_check, self.given_cuts = cuts is not None, cuts or {}
        self.measured = {x.column: x for x in dataset.measured if x.role == EXPLANATORY}

    def predictors(self) -> Iterator[Predictor]:
        """Those made of variables, in the order of their columns' names, and then the numbers."""
        variables, by_column = self.variables, defaultdict[str, list[int]](list)
        explanatory = np.flatnonzero(variables.role == EXPLANATORY)
        for i in (explanatory if self.is_check else variables.usable(EXPLANATORY)).tolist():
            by_column[variables.column[i]].append(i)
        levelled = {c for c, own in by_column.items() if variables.kind[own[0]] == "category"}
        numbers = [c for c in self.measured if self.is_check or c not in levelled]
        for column in sorted(by_column):
            yield from self._of_column(column, by_column[column])
        for column, cuts in zip(numbers, quantile_cuts(self.dataset, numbers).tolist()):
            yield from self._number(column, cuts)

    def _of_column(self, column: str, own: list[int]) -> Iterator[Predictor]:
        """The predictors that a column's variables give. Its number's cuts are not among them."""
        names, kind = self.variables.name, self.variables.kind[own[0]]
        named = {names[i]: i for i in own}
        negation = {named[name]: named[NOT + name] for name in named if NOT + name in named}
        is_code = kind == "number" and column in self.measured
        markers = [
            i
            for name, i in named.items()
            if name == column + IS_BLANK or (is_code and name.startswith(f"{column}="))
        ]
        plain = sorted(set(own) - {*markers, *negation.values()})
        yield from (replace(self._flag(i, negation), is_marker=True) for i in markers)
        if kind in ("text", "items") or len(plain) > _MOST_LEVELS:
            yield from self._items(plain, negation)
        elif kind == "category" and len(plain) > 1:
            yield self._category(column, plain, bool(negation))
        elif not is_code:
            yield from (replace(self._flag(i, negation), weight=1 / len(plain)) for i in plain)
        elif self.dataset.design.has_model:  # the patterns' own cuts, for the test of those
            yield from (Predictor(column, FLAG, _UNSEARCHED, (i,)) for i in plain)

    def _flag(self, variable: int, negation: Mapping[int, int], kind: str = FLAG) -> Predictor:
        """A binary variable. `negation` has the variable `not x` of each x under --negate."""
        ones, zeros = self.variables.ones[variable], self.variables.zeros[variable]
        is_common = ones >= _COMMON * (ones + zeros) and not self.one_sided
        shares = _level_shares(1, 0.5 if is_common or variable in negation else 0.0)
        column = self.variables.column[variable]
        return Predictor(column, kind, shares, (variable,), opposite=negation.get(variable))

    def _items(self, items: list[int], negation: Mapping[int, int]) -> Iterator[Predictor]:
        """Items share their column's weight. One unsearched flag holds the column's blanks."""
        kept = [i for i in items if self.is_check or self.variables.ones[i] >= FEWEST_ROWS]
        if items and self.variables.unknown[items[0]]:
            yield replace(self._flag(items[0], {}), shares=_UNSEARCHED)
        if self.dataset.design.has_model:  # a pattern may hold the rarest items too
            for i in sorted(set(items) - set(kept)):
                yield replace(self._flag(i, negation, ITEM), shares=_UNSEARCHED)
        yield from (replace(self._flag(i, negation, ITEM), weight=1 / len(kept)) for i in kept)

    def _category(self, column: str, levels: list[int], negated: bool) -> Predictor:
        """A flag if it has two levels, an ordinal if they are numbers, and else a category."""
        variables = self.variables
        is_whole = variables.ones[levels[1:]].sum() == variables.zeros[levels[0]]
        if is_whole and len(levels) == 2:
            pair = Predictor(column, FLAG, _level_shares(1, 0.5), (levels[0],))
            return replace(pair, opposite=levels[1], is_two_levels=True)
        unequal = 0.25 if negated or not self.one_sided else 0.0
        is_ordered = column in self.dataset.ordered or column in self.measured
        if not is_whole or not is_ordered or self.is_check:
            return Predictor(column, CATEGORY, _level_shares(len(levels), unequal), tuple(levels))
        by_value = sorted((float(variables.name[i].rpartition("=")[2]), i) for i in levels)
        values, ordered = zip(*by_value)
        return Predictor(column, ORDINAL, _ordinal_shares(len(levels), unequal), ordered, values)

    def _number(self, column: str, quantiles: list[float]) -> Iterator[Predictor]:
        """A number, cut at its quantiles or where --cut says. A constant one gives nothing."""
        fixed = self.measured[column].cuts
        wanted = [*(fixed or quantiles), *self.given_cuts.get(column, ())]
        cuts = Counter(sorted(filter(math.inf.__gt__, wanted)))
        if len(cuts) > _MOST_LEVELS:
            raise InputError(f"--cut gives {column!r} {len(cuts)} cuts; give up to {_MOST_LEVELS}.")
        if len(cuts):
            ties = tuple(cuts.values())
            is_learnt = not fixed and len(cuts) < BINS
            yield Predictor(
                column,
                NUMBER,
                _cut_shares(ties, trend=not fixed and len(cuts) > 1),
                cuts=(*cuts, math.inf),
                ties=ties if is_learnt else (),
            )
