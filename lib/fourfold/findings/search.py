"""The search for the rules that best explain what a model leaves over.

It only proposes: its figures are quick approximations, and `Model.test` has the last word. Here
rules are the rows of a matrix, sorted, and padded at the front with `NONE`.
"""

import math
from collections.abc import Sequence
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

from fourfold.data.blocks import pack
from fourfold.data.types import Floats, Integers, Words
from fourfold.execution import in_threads
from fourfold.findings import search_kernels as kernels
from fourfold.findings.cohort import Cohort
from fourfold.findings.model import Model, View
from fourfold.findings.predictors import NUMBER
from fourfold.findings.rules import BLANK, EQUAL, FIRST, OPERATORS, TREND, Rule, is_trend
from fourfold.findings.search_kernels import HALF, Binned, Residuals, Sums
from fourfold.stats.regression import Fit
from fourfold.stats.regression_kernels import LINEAR, LOGISTIC

NONE = -1
DEPTH = 4
"""The most conditions in a rule that is grown, unless `max_explanatory` says otherwise."""

DECISIVE = 30.0
"""A gain in log-likelihood, beyond the price of the rules, that is far past any doubt."""

_WIDTH, _NARROWEST = 60, 8  # of the beam
_MARGIN = 2.0  # in ln p, for the approximations of the test and of the costs
_CHILDREN = 8  # of one rule, that compete for the beam
_CANDIDATES = 24  # that are handed on to be tested
_WORK_FOR_A_THREAD = 4e6  # cells
_TILE = 4096  # bins, which take 32 kB


class Search:
    """The searches of one cohort. `work` is about the cells that one beam may visit."""

    def __init__(self, cohort: Cohort, longest: int | None, work: float, in_parallel: bool) -> None:
        predictors, rows = cohort.predictors, cohort.rows
        self.cohort, self.depth, self.in_parallel = cohort, longest or DEPTH, in_parallel
        codes = np.ascontiguousarray(rows.codes[: predictors.dense].T)
        least = np.minimum.reduceat(predictors.cost.reshape(-1, OPERATORS), predictors.starts[:-1])
        starts, dense = predictors.starts, predictors.dense
        tiles = np.searchsorted(starts, np.arange(0, starts[dense], _TILE))
        tiles = np.union1d(tiles, [dense, len(starts) - 1])
        self.table = Binned(codes, rows.items, starts, tiles, predictors.cost, least)
        self.largest_tile = int(np.diff(starts[tiles]).max(initial=0))
        self.work_of_rule = (codes.size + len(rows.items.items)) / 3 + 3 * predictors.starts[-1] + 1
        self.rules_allowed = work / self.work_of_rule
        self.width = int(np.clip(self.rules_allowed / (2 * self.depth), _NARROWEST, _WIDTH))
        self.sides = predictors.sides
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
        fitted = (view or model.strictest).fitted(model.terms(given))
        null = fitted.null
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
        return Scan(
            self,
            self.sums(score, variance),
            (step, rate, sign),
            given,
            self._depth(model, fitted.fit),
        )

    def _depth(self, model: Model, fit: Fit) -> int:
        """The most conditions in a rule that could pass, were it to predict every row.

        With a handful of cases, no outcome is as improbable as a combination needs (Tarone 1990).
        """
        if fit.model.family != LOGISTIC or fit.model.subjects:
            return self.depth
        sizes = np.arange(1, self.depth + 1)
        least = sizes * self.table.least_cost.min() + _size_costs(self.depth)
        could_pass = least + model.log_responses - model.log_alpha < _MARGIN - fit.log_likelihood
        return int(sizes[could_pass].max(initial=1))

    def bitsets(self, rules: Integers) -> tuple[Words, Integers]:
        """The bitsets of the rules' conditions, and the rules as positions among those."""
        conditions, members = np.unique(rules, return_inverse=True)
        for condition in set(conditions.tolist()) - self._bitsets.keys():
            self._bitsets[condition] = pack(self.cohort.holds((condition,)))
        return np.array([self._bitsets[each] for each in conditions.tolist()]), members

    def cost(self, rules: Integers) -> Floats:
        """Of each rule's conditions."""
        return np.asarray(self.table.cost[rules].sum(1, where=rules != NONE))

    @cached_property
    def halves(self) -> Integers:
        """The conditions from which all pairs are tried: levels, flags, and a number's halves."""
        predictors = self.cohort.predictors
        is_number = np.array([each.kind == NUMBER for each in predictors.each], np.bool_)
        wanted = np.isfinite(predictors.cost).reshape(-1, OPERATORS)
        wanted[:, TREND] = wanted[is_number[predictors.owner]] = False
        middle = (predictors.starts[:-1] + FIRST + predictors.starts[1:] - 2) // 2
        wanted[middle[is_number], :EQUAL] = True
        return np.flatnonzero(wanted)

    @property
    def tries_all_pairs(self) -> bool:
        return len(self.halves) < self.rules_allowed

    @cached_property
    def bin_scores(self) -> Floats:
        """The normal score of every bin of a predictor that may have a trend, and otherwise 0."""
        from scipy.special import ndtri

        predictors, starts = self.cohort.predictors, self.table.starts
        sums = self.sums(self.cohort.count, self.cohort.count)
        rows = sums.unpacked(sums.bins)[1]
        rows[starts[:-1] + BLANK] = 0
        before = np.cumsum(rows) - rows
        known = np.add.reduceat(rows, starts[:-1])[predictors.owner]
        middle = (before - before[starts[predictors.owner]] + rows / 2) / np.maximum(known, 1)
        has_trend = (predictors.weight[starts[:-1] * OPERATORS + TREND] > 0)[predictors.owner]
        return ndtri(np.where(has_trend & (rows > 0), middle, 0.5))

    def sums(self, score: Floats, variance: Floats) -> Sums:
        """Round each row's pair as finely as their totals allow, and sum them in each bin."""
        table, room = self.table, 2 ** (HALF - 1) - len(score) - 1
        units = [float(np.abs(each).sum()) / room or 1.0 for each in (score, variance)]
        by_row = np.rint(score / units[0]).astype(np.int64) << HALF
        by_row += np.ceil(variance / units[1]).astype(np.int64)
        bins, rows = np.empty(table.starts[-1], np.int64), np.arange(len(score), dtype=np.uint32)
        for tile, first in enumerate(table.starts[table.tiles[:-1]].tolist()):
            kernels.histogram(table, tile, by_row, rows, bins[first:])
        return Sums(by_row, bins, int(by_row.sum()), *units)


class Scan:
    """One search against one set of residuals. It remembers the merit of each rule that it meets.

    A rule's merit is its evidence, less the cost of its conditions and of its length.
    """

    def __init__(
        self,
        search: Search,
        sums: Sums,
        shape: tuple[float, float, float],
        given: Sequence[Rule],
        depth: int,
    ) -> None:
        self.search, self.depth = search, depth
        score, known = sums.unpacked(sums.total - sums.bins[search.table.starts[:-1] + BLANK])
        self.residuals = Residuals(sums, known, score / np.maximum(known, 1e-300), *shape)
        predictors = search.cohort.predictors
        self._is_modelled = np.zeros(len(predictors.each), np.bool_)
        self._is_modelled[[predictors.parts(each)[0] for rule in given for each in rule]] = True
        self._seen: list[tuple[Integers, Floats]] = []

    @cached_property
    def bins(self) -> tuple[Floats, Floats]:
        """The residuals and their variances in each bin."""
        return self.residuals.sums.unpacked(self.residuals.sums.bins)

    def everywhere(self, cores: Sequence[Rule]) -> list[Rule]:
        """Candidates from a beam, from all pairs where the work allows, and from mined patterns."""
        search = self.search
        singles, _ = self.children(as_matrix([()]), 4 * search.width)
        halves = search.halves if search.tries_all_pairs else search.halves[:0]
        beam = np.union1d(singles[: 3 * search.width, -1], halves)[:, None]
        for _ in range(self.depth - 1):
            beam = self._distinct(*self.children(beam, _CHILDREN), search.width)
        if cores and self.depth > 1:
            self._weigh(as_matrix(cores))
        return self.near(self.best(15))

    def near(self, rules: Sequence[Rule]) -> list[Rule]:
        """Candidates from choosing each condition of some rules again, given its others.

        That is repeated for the best rules so far, if they still share a predictor with the first.
        """
        tried: set[Rule] = set()
        owner = self.search.cohort.predictors.owner
        first = {owner[each // OPERATORS] for rule in rules for each in rule}
        for _ in range(4):
            steps = [rule for rule in rules if not is_trend(rule)]
            parents = {(), *(rule for rule in steps if len(rule) < self.depth)}
            parents |= {rule[:i] + rule[i + 1 :] for rule in steps for i in range(len(rule))}
            if parents <= tried:
                break
            self.children(as_matrix(sorted(parents - tried)), 6)
            tried |= parents
            rules = [x for x in self.best(6) if any(owner[c // OPERATORS] in first for c in x)]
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
        residuals, mass = self.bins
        score, sums, squares = (np.add.reduceat(z * x, starts) for x in (residuals, mass, z * mass))
        score -= self.residuals.shift * sums
        variance = squares - sums**2 / np.maximum(self.residuals.known, 1e-300)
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
        sides = search.sides
        repeats = (sides[conditions][:, :, None] == sides[parents][:, None]).any(2)
        parent, place = np.nonzero((conditions != NONE) & ~repeats)
        rules = np.sort(np.column_stack([parents[parent], conditions[parent, place]]), axis=1)
        merits = merits[parent, place] - search.cost(parents)[parent] - _size_cost(rules)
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
            bins = np.empty(search.largest_tile, np.int64)
            kernels.best_children(search.table, self.residuals, bitsets, *own, bins)

        step = math.ceil(_WORK_FOR_A_THREAD / search.work_of_rule)
        parts = [slice(at, at + step) for at in range(0, len(parents), step)]
        in_threads(fill, parts, search.in_parallel)

    def _weigh(self, rules: Integers) -> None:
        """Work out the merits of whole rules, and remember them."""
        found = np.empty(len(rules))
        kernels.rule_evidence(self.residuals, *self.search.bitsets(rules), found)
        self._seen.append((rules, found - self.search.cost(rules) - _size_cost(rules)))

    def _distinct(self, rules: Integers, merits: Floats, most: int) -> Integers:
        """The rules of most merit, with one for each set of predictors and sides."""
        order = np.argsort(-merits, kind="stable")[: 40 * most]
        _, first = np.unique(self.search.sides[rules[order]].sum(1), return_index=True)
        best = order[np.sort(first)[:most]]
        if len(best) and merits[best[0]] > DECISIVE:
            best = best[~self._are_outdone(rules[best], merits[best])]
        return rules[best]

    def _are_outdone(self, rules: Integers, merits: Floats) -> NDArray[np.bool_]:
        """Which of some rules, best first, only add conditions to a better and decisive one.

        Every strong rule has dozens of those. But merit understates a condition on a predictor
        that is in the model, so a rule that adds one is never outdone.
        """
        owner = self.search.cohort.predictors.owner
        sides, place = np.unique(self.search.sides[rules], return_inverse=True)
        has, has_modelled = np.zeros((2, len(rules), len(sides)), np.float32)
        rule = np.arange(len(rules))[:, None]
        has[rule, place] = rules != NONE
        has_modelled[rule, place] = self._is_modelled[owner[rules // OPERATORS]] & (rules != NONE)
        decisive = has[merits > DECISIVE]
        holds = decisive @ (1 - has).T + (1 - decisive) @ has_modelled.T == 0  # [better, rule]
        return np.asarray(np.triu(holds, 1).any(0))


def as_matrix(rules: Sequence[Rule]) -> Integers:
    width = max(1, *map(len, rules))
    return np.array([(NONE,) * (width - len(rule)) + rule for rule in rules], np.int64)


def as_rules(matrix: Integers) -> list[Rule]:
    return [tuple(each for each in rule if each != NONE) for rule in matrix.tolist()]


def _padded(rules: Integers, width: int) -> Integers:
    return np.hstack([np.full((len(rules), width - rules.shape[1]), NONE), rules])


def _size_cost(rules: Integers) -> Floats:
    """That of each rule's number of conditions."""
    return _size_costs(rules.shape[1])[np.count_nonzero(rules != NONE, axis=1) - 1]


@cache
def _size_costs(longest: int) -> Floats:
    """ln of s(s + 1) / s! for s from 1."""
    sizes = np.arange(1, longest + 1)
    return np.log(sizes * (sizes + 1)) - np.cumsum(np.log(sizes))
