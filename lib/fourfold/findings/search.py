"""The search for the rules that best explain what a model leaves over.

It only proposes: its figures are quick approximations, and `Model.test` has the last word. Here
rules are the rows of a matrix, sorted, and padded at the front with `NONE`.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from fourfold.data.blocks import Words, pack
from fourfold.data.ordering import GOLDEN
from fourfold.findings import search_kernels as kernels
from fourfold.findings.cohort import Cohort
from fourfold.findings.cohort_kernels import Floats, Integers
from fourfold.findings.model import Model, View
from fourfold.findings.predictors import NUMBER
from fourfold.findings.rules import BLANK, EQUAL, FIRST, OPERATORS, TREND, Rule, is_trend
from fourfold.findings.search_kernels import Binned, Residuals
from fourfold.stats.regression_kernels import LINEAR, LOGISTIC

NONE = -1
DEPTH = 4
"""The most conditions in a rule that is grown, unless `max_explanatory` says otherwise."""

_WIDTH, _NARROWEST = 60, 8  # of the beam
_CHILDREN = 8  # of one rule, that compete for the beam
_CANDIDATES = 24  # that are handed on to be tested
_WORK_FOR_A_THREAD = 4e6  # cells

Map = Callable[[Callable, Sequence], list]


class Search:
    """The searches of one cohort. `work` is about the cells that one beam may visit."""

    def __init__(self, cohort: Cohort, longest: int | None, work: float, each: Map) -> None:
        predictors, rows = cohort.predictors, cohort.rows
        self.cohort, self.depth, self.each = cohort, longest or DEPTH, each
        codes = np.ascontiguousarray(rows.codes[: predictors.dense].T)
        least = np.minimum.reduceat(predictors.cost.reshape(-1, OPERATORS), predictors.starts[:-1])
        self.table = Binned(codes, rows.items, predictors.starts, predictors.cost, least)
        self.work_of_rule = (codes.size + len(rows.items.items)) / 3 + 3 * predictors.starts[-1] + 1
        self.rules_allowed = work / self.work_of_rule
        self.width = int(np.clip(self.rules_allowed / (2 * self.depth), _NARROWEST, _WIDTH))
        self.cost = np.append(predictors.cost, 0.0)  # NONE is free
        self._bitsets = {NONE: pack(np.ones(len(cohort), np.bool_))}

    def everywhere(self, model: Model, given: Sequence[Rule], cores: Sequence[Rule]) -> list[Rule]:
        """Candidates to add to the `given` rules, from a whole search in each view."""
        scans = (self.against(model, given, view) for view in model.searched_views)
        return [rule for scan in scans for rule in scan.everywhere(cores)]

    def near(self, model: Model, given: Sequence[Rule], rule: Rule) -> list[Rule]:
        """Candidates to add to them that resemble a rule. The first has the most merit."""
        scans = (self.against(model, given, view) for view in model.searched_views)
        return [each for scan in scans for each in scan.near([rule])]

    def against(self, model: Model, given: Sequence[Rule], view: View | None = None) -> "Scan":
        """Look at what the model leaves over once it holds the `given` rules."""
        null = (view or model.strictest).fitted(model.terms(given)).null
        score, variance = null.copies * null.weight * null.residual, null.metric
        step = rate = 0.0
        if model.treatment is not None:  # whose two arms make the score about symmetric
            score, variance = score * model.treatment, variance * model.treatment**2
        elif null.family == LINEAR:
            step = float(np.average(null.residual**3, weights=null.copies))
        else:
            if null.family == LOGISTIC:
                rate = float(variance @ null.mean / (variance.sum() or 1))
            step = 1 - rate
        sign = {"two-sided": 0.0, "greater": 1.0, "less": -1.0}[model.alternative]
        return Scan(self, score + 1j * variance, (step, rate, sign))

    def bitsets(self, rules: Integers) -> tuple[Words, Integers]:
        """The bitsets of the rules' conditions, and the rules as positions among those."""
        conditions, members = np.unique(rules, return_inverse=True)
        for condition in set(conditions.tolist()) - self._bitsets.keys():
            self._bitsets[condition] = pack(self.cohort.holds((condition,)))
        return np.array([self._bitsets[each] for each in conditions.tolist()]), members

    @cached_property
    def sides(self) -> Words:
        """A hash of each condition but for its cut. Summed, it tells rules of one form."""
        owner = self.cohort.predictors.owner
        place, operator = np.divmod(np.arange(len(owner) * OPERATORS), OPERATORS)
        side = np.where(operator < EQUAL, self.table.starts[owner[place]], place) * OPERATORS
        mixed = (side + operator + 1).astype(np.uint64) * GOLDEN
        return np.append((mixed ^ mixed >> np.uint64(29)) * GOLDEN, np.uint64(0))

    @cached_property
    def halves(self) -> Integers:
        """The conditions from which all pairs are tried: levels, flags, and a number's halves."""
        predictors = self.cohort.predictors
        wanted = np.isfinite(predictors.cost).reshape(-1, OPERATORS)
        wanted[:, TREND] = False
        for start, each in zip(predictors.starts, predictors.each):
            if each.kind == NUMBER:
                wanted[start : start + len(each.shares)] = False
                wanted[start + FIRST + (len(each.cuts) - 2) // 2, :EQUAL] = True
        return np.flatnonzero(wanted)

    @cached_property
    def bin_scores(self) -> Floats:
        """The normal score of every bin of a predictor that may have a trend, and otherwise 0."""
        from scipy.special import ndtri

        predictors, starts = self.cohort.predictors, self.table.starts
        rows = self.totals(self.cohort.count.astype(complex))[0].real
        rows[starts[:-1] + BLANK] = 0
        before = np.cumsum(rows) - rows
        known = np.add.reduceat(rows, starts[:-1])[predictors.owner]
        middle = (before - before[starts[predictors.owner]] + rows / 2) / np.maximum(known, 1)
        has_trend = (predictors.weight[starts[:-1] * OPERATORS + TREND] > 0)[predictors.owner]
        return ndtri(np.where(has_trend & (rows > 0), middle, 0.5))

    def totals(self, by_row: kernels.Sums) -> tuple[kernels.Sums, complex]:
        """The sums over all the rows: in each bin, and in all."""
        bins, rows = np.empty(self.table.starts[-1], complex), np.arange(len(by_row), dtype="u4")
        return bins, kernels.histogram(self.table, by_row, rows, bins)


class Scan:
    """One search against one set of residuals. It remembers the merit of each rule that it meets.

    A rule's merit is its evidence, less the cost of its conditions and of its length.
    """

    def __init__(
        self, search: Search, by_row: kernels.Sums, shape: tuple[float, float, float]
    ) -> None:
        self.search = search
        self.bins, total = search.totals(by_row)
        known = total - self.bins[search.table.starts[:-1] + BLANK]
        shift = known.real / np.maximum(known.imag, 1e-300)
        self.residuals = Residuals(by_row, known.imag.copy(), shift, *shape)
        self._seen: list[tuple[Integers, Floats]] = []

    def everywhere(self, cores: Sequence[Rule]) -> list[Rule]:
        """Candidates from a beam, from all pairs where the work allows, and from mined patterns."""
        search = self.search
        singles, _ = self.children(as_matrix([()]), 4 * search.width)
        halves = search.halves if len(search.halves) < search.rules_allowed else search.halves[:0]
        beam = np.union1d(singles[: 3 * search.width, -1], halves)[:, None]
        for _ in range(search.depth - 1):
            beam = self._distinct(*self.children(beam, _CHILDREN), search.width)
        if cores:
            self._weigh(as_matrix(cores))
        return self.near(self.best(15))

    def near(self, rules: Sequence[Rule]) -> list[Rule]:
        """Candidates from choosing each condition of some rules again, given its others."""
        tried: set[Rule] = set()
        for _ in range(4):
            steps = [rule for rule in rules if not is_trend(rule)]
            parents = {(), *(rule for rule in steps if len(rule) < self.search.depth)}
            parents |= {rule[:i] + rule[i + 1 :] for rule in steps for i in range(len(rule))}
            if parents <= tried:
                break
            self.children(as_matrix(sorted(parents - tried)), 6)
            tried |= parents
            rules = self.best(6)
        return list(dict.fromkeys([*self.best(_CANDIDATES), *self.best(6, 1), *self.trends(3)]))

    def best(self, most: int, longest: int | None = None) -> list[Rule]:
        """Of the rules met so far, those of most merit, with one for each form."""
        width = max(rules.shape[1] for rules, _ in self._seen)
        rules = np.concatenate([_padded(rules, width) for rules, _ in self._seen])
        merits = np.concatenate([merits for _, merits in self._seen])
        self._seen = [(rules, merits)]
        fits = np.count_nonzero(rules != NONE, axis=1) <= (longest or width)
        return as_rules(self._distinct(rules[fits], merits[fits], most))

    def trends(self, most: int) -> list[Rule]:
        """The numbers whose normal scores go best with the residuals."""
        z, starts, sign = self.search.bin_scores, self.search.table.starts[:-1], self.residuals.sign
        sums, squares = (np.add.reduceat(x * self.bins, starts) for x in (z, z * z))
        score = sums.real - self.residuals.shift * sums.imag
        variance = squares.imag - sums.imag**2 / np.maximum(self.residuals.known, 1e-300)
        able = np.flatnonzero((variance > 1e-9) & (score * sign >= 0))
        chosen = able[np.argsort(-(score[able] ** 2) / variance[able], kind="stable")[:most]]
        return [(int(each),) for each in starts[chosen] * OPERATORS + TREND]

    def children(self, parents: Integers, most: int) -> tuple[Integers, Floats]:
        """Each parent with each of its `most` best further conditions, and their merits."""
        search = self.search
        conditions = np.full((len(parents), most), NONE)
        merits = np.full((len(parents), most), -np.inf)
        if len(parents):
            self._fill(parents, conditions, merits)
        repeats = (search.sides[conditions][:, :, None] == search.sides[parents][:, None]).any(2)
        parent, place = np.nonzero((conditions != NONE) & ~repeats)
        rules = np.sort(np.column_stack([parents[parent], conditions[parent, place]]), axis=1)
        merits = merits[parent, place] - search.cost[parents].sum(1)[parent] - _size_cost(rules)
        self._seen.append((rules, merits))
        return rules, merits

    def _fill(self, parents: Integers, conditions: Integers, merits: Floats) -> None:
        """Have the kernel write each parent's best conditions and their merits, on threads."""
        search = self.search
        bitsets, members = search.bitsets(parents)
        owner = search.cohort.predictors.owner[parents // OPERATORS]
        shifts = np.where(parents == NONE, 0.0, self.residuals.shift[owner])
        shift = np.take_along_axis(shifts, np.abs(shifts).argmax(1)[:, None], 1)[:, 0]

        def fill(some: slice) -> None:
            own = members[some], shift[some], conditions[some], merits[some]
            kernels.best_children(search.table, self.residuals, bitsets, *own)

        step = math.ceil(_WORK_FOR_A_THREAD / search.work_of_rule)
        search.each(fill, [slice(at, at + step) for at in range(0, len(parents), step)])

    def _weigh(self, rules: Integers) -> None:
        """Work out the merits of whole rules, and remember them."""
        found = np.empty(len(rules))
        kernels.rule_evidence(self.residuals, *self.search.bitsets(rules), found)
        self._seen.append((rules, found - self.search.cost[rules].sum(1) - _size_cost(rules)))

    def _distinct(self, rules: Integers, merits: Floats, most: int) -> Integers:
        """The rules of most merit, with one for each set of predictors and sides."""
        order = np.argsort(-merits, kind="stable")[: 40 * most]
        _, first = np.unique(self.search.sides[rules[order]].sum(1), return_index=True)
        return rules[order[np.sort(first)[:most]]]


def as_matrix(rules: Sequence[Rule]) -> Integers:
    width = max(1, *map(len, rules))
    return np.array([(NONE,) * (width - len(rule)) + rule for rule in rules], np.int64)


def as_rules(matrix: Integers) -> list[Rule]:
    return [tuple(each for each in rule if each != NONE) for rule in matrix.tolist()]


def _padded(rules: Integers, width: int) -> Integers:
    return np.hstack([np.full((len(rules), width - rules.shape[1]), NONE), rules])


def _size_cost(rules: Integers) -> Floats:
    """ln of s(s + 1) / s! for each rule of s conditions."""
    sizes = np.arange(1, rules.shape[1] + 1)
    costs = np.log(sizes * (sizes + 1)) - np.cumsum(np.log(sizes))
    return costs[np.count_nonzero(rules != NONE, axis=1) - 1]
