import math
from collections import defaultdict
from fractions import Fraction

import numpy as np
import pytest

import oracle
from fourfold.config import Settings
from fourfold.data.arrays import stable_order
from fourfold.data.ordering import group_rows, rank_sets
from fourfold.data.patterns import Patterns
from fourfold.data.sets import Sets
from fourfold.mining import ranking
from fourfold.mining.counting import count
from tables import dataset_of, random_matrix


def ranked_rows(matrix, found, **options):
    dataset = dataset_of(matrix, 2)
    counted = count(dataset, Patterns.of(found), "pure")
    ranked = ranking.rank(counted, dataset, Settings.of("mine", response="r*", **options))
    rows = [row for batch in ranked.batches(len(ranked)) for row in batch.to_pylist()]
    assert ranked.significant == sum(row["significant"] for row in rows)
    return rows


def exact_q(matrix, found, correction, family, limit):
    """{(R, E): (q, p·M)} as fractions, by the definitions."""
    frequent = [j for j in oracle.usable(matrix) if (matrix[:, j] == 1).sum() >= 3]
    m = sum(j < 2 for j in frequent), sum(j >= 2 for j in frequent)
    classes, result = defaultdict(list), {}
    for r, e in found:
        sizes = (
            (len(oracle.core(matrix, r)), len(oracle.core(matrix, e)))
            if family == "searched"
            else None
        )
        classes[sizes].append((oracle.fisher(*oracle.cells(matrix, r, e, "pure")), (r, e)))
    for sizes, members in classes.items():
        multiplicity = (
            oracle.multiplicity(sizes[0], m[0]) * oracle.multiplicity(sizes[1], m[1], limit)
            if sizes
            else len(found)
        )
        possible = math.prod(map(math.comb, m, sizes)) if sizes else len(found)
        members.sort()
        for i, (p, pattern) in enumerate(members):
            q = min(later * multiplicity / j for j, (later, _) in enumerate(members, 1) if j > i)
            if correction == "by":
                q *= sum(Fraction(1, k) for k in range(1, possible + 1))
            result[pattern] = (
                min(1, p * multiplicity if correction == "bonferroni" else q),
                p * multiplicity,
            )
    return result


@pytest.mark.parametrize("correction", ["bh", "by", "bonferroni"])
@pytest.mark.parametrize(
    ("family", "limit"), [("searched", None), ("searched", 3), ("mined", None)]
)
def test_q_values_and_ranks_follow_the_definitions(correction, family, limit, monkeypatch):
    monkeypatch.setattr(ranking, "_BATCH", 50)
    monkeypatch.setattr(ranking, "_LEAST_SPAN", 20)
    monkeypatch.setattr(ranking, "_SPAN", 40)
    monkeypatch.setattr("fourfold.data.ordering._TASK_SETS", 50)
    matrix = random_matrix(1, 120, 10, np.r_[0.4, 0.4, 0.01, [0.5] * 7], unknown=0.02)
    matrix[matrix[:, 3] == matrix[:, 4], 0] = matrix[matrix[:, 3] == matrix[:, 4], 3]
    found = oracle.within_limits(matrix, oracle.closed_patterns(matrix, 2, 3), None, limit)
    options = {"correction": correction, "family": family, "max_explanatory": limit}
    rows = ranked_rows(matrix, found, min_support=3, **options)
    expected = exact_q(matrix, found, correction, family, limit)
    listed = [
        tuple(tuple(int(n[1:]) for n in row[side]) for side in ("response", "explanatory"))
        for row in rows
    ]
    assert [row["rank"] for row in rows] == list(range(1, len(found) + 1))
    assert [row["log10_q"] for row in rows] == pytest.approx(
        [math.log10(expected[p][0]) for p in listed], abs=1e-9
    )
    assert [row["significant"] for row in rows] == [expected[p][0] <= 0.05 for p in listed]
    assert any(row["significant"] for row in rows)
    assert listed == sorted(found, key=lambda p: (*expected[p], -found[p], p))


def test_long_ties_are_ordered_by_names():
    matrix = np.vstack([1 - np.eye(14, dtype=np.int8), np.zeros((2, 14), np.int8)])
    matrix = np.column_stack([matrix.max(axis=1)] * 2 + [matrix])
    rows = ranked_rows(matrix, oracle.closed_patterns(matrix, 2, 1), min_support=1)
    for a in range(1, 14):
        tied = [row["explanatory"] for row in rows if row["a"] == a]
        assert len(tied) == math.comb(14, a)
        assert tied == sorted(tied)


def test_floats_are_ordered_as_a_stable_sort_does():
    rng = np.random.default_rng(0)
    values = rng.choice([-np.inf, -3.5, -0.0, 0.0, 1e-300, 2.0], 3000)
    values *= 1 + rng.integers(4, size=3000) * 2.0**-50
    assert stable_order(values).tolist() == sorted(range(3000), key=values.__getitem__)


def test_equal_rows_are_grouped():
    rows = np.random.default_rng(0).integers(4, size=(5000, 5)) * 2**40
    groups = group_rows(np.ascontiguousarray(rows[:, :4]), rows[:, 4].copy())
    assert (rows[groups.first][groups.of] == rows).all()
    assert sorted(groups.first) == sorted(np.unique(rows, axis=0, return_index=True)[1])


def test_sets_are_ranked_as_lists_are():
    rng = np.random.default_rng(0)
    sets = [
        sorted(rng.choice([0, 1, 2, 5, 9, 2**20, 2**30], rng.integers(6), replace=False))
        for _ in range(500)
    ]
    distinct = sorted(set(map(tuple, sets)))
    assert rank_sets(Sets.of(sets)).tolist() == [distinct.index(tuple(each)) for each in sets]
