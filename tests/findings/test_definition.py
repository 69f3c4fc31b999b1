"""Findings against a plain reading of their definition, one candidate and one row at a time."""

import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import oracle
from fourfold.config import Settings
from fourfold.data.patterns import Patterns
from fourfold.findings import candidates, kernels, trial
from fourfold.findings import selection as findings
from fourfold.mining.counting import count
from fourfold.mining.ranking import rank
from fourfold.mining.schema import PATTERNS
from strata_oracle import exact_log_p, mantel_haenszel, stratified_dataset
from tables import random_matrix

RESPONSES, VARIABLES, ROWS = 2, 8, 400


class Definition:
    def __init__(self, matrix, level, settings):
        self.matrix, self.level, self.settings = matrix, level, settings
        self.explanatory = range(RESPONSES, VARIABLES)

    def tables(self, r, e, given=(), kept=()):
        rows = (self.matrix[:, list(given)] == 1).all(axis=1)
        marks = [self.level, *((self.matrix[:, list(each)] == 1).all(axis=1) for each in kept)]
        stratum = np.unique(np.column_stack(marks), axis=0, return_inverse=True)[1].ravel()
        return [
            oracle.cells(self.matrix[rows & (stratum == each)], [r], e, self.settings.contrast)
            for each in set(stratum)
        ]

    def log_p(self, *question, **conditions):
        return exact_log_p(self.tables(*question, **conditions), self.settings.alternative)

    def log_q(self, r, e, kept=()):
        def charge(s, m, limit):
            longest = min(m, limit or m)
            return math.comb(m, s) * s * (s + 1) * longest / (longest + 1)

        own = charge(len(e), len(self.explanatory), self.settings.max_explanatory)
        return self.log_p(r, e, kept=kept) + math.log(charge(1, RESPONSES, None) * own)

    def pruned(self, r, e):
        while len(e) > 1:
            log_p, _, weakest = max(
                (
                    round(self.log_p(r, [j], given=set(e) - {j}), 9),
                    (self.matrix[:, j] == 1).sum(),
                    j,
                )
                for j in e
            )
            if log_p <= math.log(self.settings.alpha / len(self.explanatory)):
                break
            e = tuple(j for j in e if j != weakest)
        return e

    def findings(self, ranked_pairs, best):
        def order(pair):
            tables = self.tables(*pair)
            a = sum(each[0] for each in tables)
            return round(self.log_q(*pair), 7), not mantel_haenszel(tables) > 1, -a, pair

        pool = {(r, (j,)) for r in range(RESPONSES) for j in self.explanatory}
        for r in range(RESPONSES):
            sides = [e for responses, e in ranked_pairs if r in responses][:best]
            pool |= {(r, self.pruned(r, oracle.core(self.matrix, e))) for e in sides}
        kept, bar = [], math.log(self.settings.alpha)
        for r, e in sorted(pool, key=order):
            earlier = [side for response, side in kept if response == r]
            if self.log_q(r, e) <= bar and self.log_q(r, e, earlier) <= bar:
                kept.append((r, e))
        return kept


def table_with_effects(seed):
    rng = np.random.default_rng(seed)
    matrix = random_matrix(seed, ROWS, VARIABLES, 0.55)
    for r in range(RESPONSES):
        score = rng.logistic(size=ROWS) - 1.5
        for size, weight in [(1, 2), (2, 3.5), (3, rng.choice([-5, 5]))]:
            score += weight * matrix[:, rng.choice(range(RESPONSES, VARIABLES), size, False)].all(1)
        matrix[:, r] = score > 0
    matrix[rng.random(matrix.shape) < 0.04] = -1
    return matrix


def mined_from(matrix, level, settings, **layout):
    here = stratified_dataset(matrix, RESPONSES, [level])
    pairs = [
        (r, e)
        for r, e in oracle.closed_patterns(matrix, RESPONSES, 10)
        if len(oracle.core(matrix, e)) <= (settings.max_explanatory or VARIABLES)
    ]
    ranked = rank(count(here, Patterns.of(pairs), settings.contrast), here, settings)
    dataset = stratified_dataset(matrix, RESPONSES, [level], **layout)
    return SimpleNamespace(dataset=dataset, settings=settings, ranked=ranked, expectations=())


@pytest.mark.parametrize(
    ("seed", "options"),
    [
        (0, {"contrast": "pure"}),
        (1, {"contrast": "rest"}),
        (2, {"contrast": "rest", "strata": ("s0",)}),
        (3, {"contrast": "pure", "strata": ("s0",), "alternative": "greater"}),
        (4, {"contrast": "rest", "alternative": "less", "alpha": 0.3}),
        (5, {"contrast": "rest", "max_explanatory": 2}),
    ],
)
def test_findings_follow_the_definition(seed, options, monkeypatch):
    monkeypatch.setattr(candidates, "BEST_PATTERNS", 25)
    monkeypatch.setattr(candidates, "_FURTHER_PATTERNS", 0)
    monkeypatch.setattr(trial, "TABLES_AT_ONCE", 40)
    monkeypatch.setattr(candidates, "_SINGLES_AT_ONCE", 6)
    monkeypatch.setattr(findings, "_WINDOW", 2)
    monkeypatch.setattr(kernels, "_WORDS_AT_ONCE", 100)
    matrix, settings = table_with_effects(seed), Settings(**options)
    if settings.alternative == "less":
        matrix[:, 0] = np.array([1, 0, -1])[matrix[:, 0]]
    level = np.arange(ROWS) % (3 if settings.strata else 1)
    mined = mined_from(matrix, level, settings, block_rows=150)
    definition = Definition(matrix, level, settings)
    ranked_pairs = mined.ranked.counted.patterns.take(mined.ranked.order).to_pairs()
    expected = definition.findings(ranked_pairs, 25)

    found = findings.select(**vars(mined))
    assert expected
    assert [(r, tuple(e)) for (r,), e in found.counted.patterns.to_pairs()] == expected
    log10_q = [definition.log_q(*each) / math.log(10) for each in expected]
    assert found.table["log10_q"].to_pylist() == pytest.approx(log10_q, abs=1e-8)
    cells = [list(oracle.cells(matrix, [r], e, settings.contrast)) for r, e in expected]
    assert found.counted.cells.tolist() == cells
    assert found.table["core"].equals(found.table["explanatory"])


def test_leading_patterns_of_each_response_in_part_of_the_order():
    patterns = Patterns.of([([0], [5]), ([0, 1], [6]), ([1], [7]), ([0], [8]), ([2], [9])])
    response, which = kernels.leading(patterns, np.array([3, 1, 0, 2]), 2)
    assert list(zip(response, which)) == [(0, 3), (0, 1), (1, 1), (1, 2)]


def test_pure_noise_seldom_gives_a_finding():
    settings, level = Settings(contrast="pure"), np.zeros(150, int)
    matrices = [random_matrix(seed, 150, VARIABLES) for seed in range(100)]
    tables = [findings.select(**vars(mined_from(each, level, settings))).table for each in matrices]
    assert sum(len(each) > 0 for each in tables) <= 5
    assert all(each.schema == PATTERNS for each in tables)


@pytest.mark.parametrize("limit", [0, 2**20])
def test_rows_on_the_executors_give_the_same_findings(spark, limit):
    matrix, level = table_with_effects(2), np.arange(ROWS) % 2
    settings = Settings(contrast="rest", strata=("s0",), max_explanatory=2, max_findings=2)
    here = findings.select(**vars(mined_from(matrix, level, settings)))
    spread = mined_from(
        matrix, level, replace(settings, broadcast_limit=limit), block_rows=130, partitions=2
    )
    assert len(here.table) > 2
    assert findings.select(**vars(spread)).table.to_pylist() == here.table.to_pylist()
