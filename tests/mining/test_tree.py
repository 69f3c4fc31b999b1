from collections import Counter

import fim
import numpy as np
import pytest

import oracle
from fourfold.mining import tree as search
from fourfold.mining.tree import Branch, Root, Scope, Share, TreeSearch
from tables import dataset_of, pairs_of, random_matrix


def searched(matrix, responses, threshold, shares=None, size=search.BATCH):
    """A list of ((R, E), support), so that a pattern that is found twice shows."""
    dataset = dataset_of(matrix, responses)
    rank = dataset.variables.core_rank
    sides = [dataset.variables.usable(role) for role in ("response", "explanatory")]
    variables = np.concatenate([side[np.argsort(rank[side])] for side in sides])
    scope = Scope(variables, len(sides[0]))
    walker = TreeSearch(Root.of(dataset.blocks.gather(), scope), scope)
    found = []
    for share in shares or [Share()]:
        for seed in range(len(sides[0])):
            for patterns, support, _ in walker.batches(
                Branch(seed, np.arange(seed), threshold), share, size
            ):
                pairs = [
                    tuple(tuple(sorted(variables[s])) for s in pair) for pair in pairs_of(patterns)
                ]
                found += zip(pairs, support.tolist())
    return found


def by_pyfim(matrix, responses, threshold):
    varies = matrix.min(axis=0) == 0
    baskets = [np.flatnonzero(row & varies).tolist() for row in matrix]
    closed = fim.fpgrowth(baskets, target="c", supp=-threshold, report="a")
    sides = [
        (
            (
                tuple(sorted(j for j in s if j < responses)),
                tuple(sorted(j for j in s if j >= responses)),
            ),
            n,
        )
        for s, n in closed
    ]
    return [((r, e), n) for (r, e), n in sides if r and e]


@pytest.fixture(params=["bitsets", "lists"])
def start(request, monkeypatch):
    monkeypatch.setattr(search, "BITS_ADVANTAGE", 1e9 if request.param == "bitsets" else -1e9)


@pytest.mark.parametrize("seed", range(24))
def test_small_tables_match_brute_force(seed, start):
    rng = np.random.default_rng(seed)
    rows, responses = rng.choice([12, 63, 64, 65]), rng.integers(1, 4)
    matrix = random_matrix(seed, rows, 9, rng.uniform(0.2, 0.9, 9), rng.choice([0, 0.1]))
    matrix = np.column_stack([matrix, matrix[:, rng.integers(9)]])
    threshold = rng.integers(1, 5)
    expected = oracle.closed_patterns(matrix, responses, threshold)
    assert Counter(searched(matrix, responses, threshold, size=7)) == Counter(expected.items())


def clustered(seed, rows, variables, density, noise):
    """Noisy copies of a few rows, so that many rows merge and many sets are not closed."""
    rng = np.random.default_rng(seed)
    matrix = random_matrix(seed, 12, variables, density)[rng.integers(12, size=rows)]
    return matrix ^ random_matrix(seed + 1, rows, variables, noise)


@pytest.mark.parametrize(
    ("matrix", "threshold"),
    [
        (random_matrix(1, 40_000, 14, 0.75), 1500),
        (clustered(2, 9000, 40, 0.7, 0.001), 3300),
        (clustered(3, 5000, 400, 0.75, 0), 300),
        (random_matrix(4, 6000, 900, np.r_[0.5, 0.3, 0.6 / np.arange(1, 899)]), 2),
    ],
    ids=["dense", "merging", "merging over several words", "sparse"],
)
def test_large_tables_match_pyfim(matrix, threshold, start):
    expected = by_pyfim(matrix, 2, threshold)
    assert len(expected) > 500
    assert Counter(searched(matrix, 2, threshold)) == Counter(expected)


def test_shares_divide_the_patterns(start):
    matrix = random_matrix(5, 60, 14, 0.6)
    shares = [Share(part, 3) for part in range(3)]
    assert Counter(searched(matrix, 2, 2, shares)) == Counter(
        oracle.closed_patterns(matrix, 2, 2).items()
    )
