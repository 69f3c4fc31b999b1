"""What each rule pays for the search."""

import math
from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from cohorts import WORDS, findings, patients, planted, study_of
from fourfold.findings.conditions import described
from fourfold.findings.model import chance_alone
from fourfold.findings.rules import is_trend, opposite


def every_kind(rows=400):
    rng = np.random.default_rng(0)
    table = patients(rng, rows).drop(columns=["age", "insured"])
    return table.assign(
        y=rng.integers(0, 2, rows),
        crp=table.crp.round().clip(upper=14).mask(rng.random(rows) < 0.1),
        rare=(rng.random(rows) < 0.05).astype(int),
        sex=rng.choice(["f", "m"], rows),
        notes=[" ".join(rng.choice(WORDS[:4], 2)) for _ in range(rows)],
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"alternative": "less"},
        {"negate": ["rare", "site"]},
        {"missing": "flag"},
        {"cut": "crp=3,8", "adjust": "sex"},
    ],
)
def test_the_weights_of_all_rules_sum_to_at_most_1(options):
    """Rules of s conditions have 1 / (s(s + 1)) between them, and those shares sum to 1."""
    with study_of(every_kind(), response="y", text="notes", **options) as study:
        predictors = study.predictors
    conditions = np.flatnonzero(predictors.weight).tolist()
    steps = [each for each in conditions if not is_trend((each,))]
    assert predictors.weight[steps].sum() == pytest.approx(1)
    singles = set(conditions)
    if "alternative" not in options:  # a condition and its opposite are one test
        singles -= {each for each in steps if opposite(each) < each and opposite(each) in steps}
    assert sum(predictors.rule_weight((each,)) for each in singles) == pytest.approx(1 / 2)
    for size in (2, 3):
        total = sum(map(predictors.rule_weight, combinations(steps, size)))
        assert 0.7 < total * size * (size + 1) <= 1


def test_each_kind_of_column_shares_its_weight_as_documented():
    with study_of(every_kind(), response="y", text="notes") as study:
        weight = study.predictors.weight
        names = described(np.flatnonzero(weight).tolist(), study.predictors, study.dataset)
    share = {name.name: 7 * weight[condition] for condition, name in names.items()}
    expected = {"smoker": 1 / 2, "not smoker": 1 / 2, "rare": 1, "sex=f": 1 / 2, "sex=m": 1 / 2}
    expected |= {"site=a": 0.75 / 4, "site!=a": 0.25 / 4, "notes:rash": 1 / 8}
    expected |= {"stage=2": 0.75 / 8, "stage>2": 1 / 12, "stage=4": 0.75 / 8 + 1 / 12}
    assert {name: share[name] for name in expected} == pytest.approx(expected)
    assert "not rare" not in share


@pytest.mark.parametrize(("z", "angle"), [(2, 0.1), (3, 0.25), (4, 0.2), (4, 0.6)])
def test_the_chance_to_pass_without_the_neighbouring_cut(z, angle):
    rng = np.random.default_rng(0)
    own = stats.norm.isf(rng.random(200_000) * stats.norm.sf(z))
    neighbour = own * math.cos(angle) + rng.normal(size=200_000) * math.sin(angle)
    simulated = np.mean(neighbour < z)
    assert simulated < chance_alone(z, angle) < 1.25 * simulated


def test_the_allowance_for_neighbouring_cuts_keeps_the_level_of_a_whole_scan():
    """The 63 cuts of one number are a Brownian bridge, and each has 1/63 of the level."""
    level, shares = 0.01, np.arange(1, 64) / 64
    steps = np.random.default_rng(0).normal(size=(100_000, 64)) / 8
    z = (steps.cumsum(1)[:, :-1] - shares * steps.sum(1)[:, None]) / np.sqrt(shares * (1 - shares))
    grid, bars = np.linspace(2, 5, 301), []
    for share in shares:
        angle = math.sqrt(1 / 64 / (share * (1 - share)))
        alone = [chance_alone(each, angle) if share > 1 / 64 else 1 for each in grid]
        bars.append(grid[np.argmax(2 * stats.norm.sf(grid) * alone * 63 <= level)])
    assert level / 2 < (np.abs(z) > bars).any(axis=1).mean() <= level


@pytest.mark.parametrize("kind", ["cut", "number", "survival", "treatment", "subject"])
def test_noise_seldom_gives_a_finding(kind):
    tables = (planted(kind, seed, rows=300, size=0) for seed in range(20))
    assert sum(bool(findings(table, **options)) for table, options in tables) <= 2


def test_chi2_on_sparse_noise_gives_no_findings():
    def sparse(seed):
        matrix = (np.random.default_rng(seed).random((400, 31)) < 0.02).astype(int)
        return {f"x{j}": column for j, column in enumerate(matrix.T)}

    assert sum(bool(findings(sparse(seed), response="x0", test="chi2")) for seed in range(20)) <= 1
