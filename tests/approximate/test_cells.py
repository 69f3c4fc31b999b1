from fractions import Fraction
from itertools import combinations

import numpy as np
import pytest

import approximate_oracle as oracle
from fourfold.approximate import cells as approximate_cells
from fourfold.approximate import column_rule
from fourfold.approximate.cells import Rules
from fourfold.approximate.column_rule import Tolerance
from fourfold.config import Settings
from fourfold.data.patterns import Patterns
from tables import dataset_of


def counted(matrix, pairs, by_row, by_column, cells=range(4), block_rows=10**4):
    """[cell][field][pattern], with no Spark."""
    settings = Settings.of(
        "mine", response="r*", min_support=1, row_tolerance=by_row, column_tolerance=by_column
    )
    variables = np.arange(matrix.shape[1], dtype=np.int32)
    rules = Rules.of(settings, variables, len(variables), len(matrix))
    dataset = dataset_of(matrix, block_rows=block_rows)
    return rules.count(dataset, cells, [pairs], Patterns.of, lambda _, __, found: found)[0]


def cell_a(errors, by_row, by_column, **layout):
    """The cell of rows that have the response, and these errors."""
    matrix = np.column_stack([np.ones(len(errors)), 1 - np.asarray(errors)]).astype(np.int8)
    pattern = [0], range(1, matrix.shape[1])
    return counted(matrix, [pattern], by_row, by_column, [0], **layout)[0].rows[0]


def noisy_blocks(rng, rows, variables, unknown=0.0):
    """Two responses, and variables that follow a hidden one, each with its own rate of errors."""
    flipped = rng.random((rows, variables)) < rng.uniform(0.02, 0.45, variables)
    matrix = np.column_stack([rng.random((rows, 2)) < 0.5, (rng.random((rows, 1)) < 0.5) ^ flipped])
    return np.where(rng.random(matrix.shape) < unknown, -1, matrix).astype(np.int8)


def assert_near_best(size, errors, tolerance):
    best = oracle.largest(errors, tolerance)
    assert best - max(1, best // 100) <= size <= best
    assert size == best or oracle.is_feasible(errors, tolerance, size)


@pytest.mark.parametrize("seed", range(12))
def test_cells_agree_with_integer_programming(seed):
    rng = np.random.default_rng(seed)
    matrix = noisy_blocks(rng, rng.choice([63, 64, 65, 513, 1500]), 14, seed % 2 * 0.02)
    by_row, by_column = rng.choice([0.15, 0.2, 0.25, 0.35, 0.45]), rng.choice([0.1, 0.15, 0.2, 0.3])
    pairs = [
        ([[0], [1], [0, 1]][size % 3], sorted(2 + rng.choice(14, size, replace=False)))
        for size in (1, 4, 6, 7, 10, 13)
    ]
    found = counted(matrix, pairs, by_row, by_column)
    for i, (r, e) in enumerate(pairs):
        for cell, errors in zip(found, oracle.eligible_errors(matrix, r, e, by_row)):
            assert cell.eligible[i] == len(errors)
            assert cell.exact[i] == (errors.sum(axis=1) == 0).sum()
            assert_near_best(cell.rows[i], errors, by_column)
            if oracle.allowed(by_row, len(e)) <= 1:
                assert cell.rows[i] == oracle.largest(errors, by_column)


def test_cells_do_not_depend_on_row_order_blocks_or_batches(monkeypatch):
    rng = np.random.default_rng(0)
    matrix = noisy_blocks(rng, 3000, 16, unknown=0.01)
    pairs = [([0], sorted(2 + rng.choice(16, rng.integers(5, 17), False))) for _ in range(150)]
    whole = np.array(counted(matrix, pairs, 0.3, 0.17))
    assert (whole[:, 0] < whole[:, 1]).mean() > 0.5  # the column rule is at work
    monkeypatch.setattr(approximate_cells, "_MOST_MASKS", 2000)
    shuffled = counted(rng.permutation(matrix), pairs, 0.3, 0.17, block_rows=211)
    assert np.array_equal(shuffled, whole)


def test_a_size_can_be_feasible_where_smaller_ones_are_not():
    assert cell_a(np.eye(5, dtype=int), 0.2, 0.2) == 5
    assert cell_a(np.eye(5, dtype=int)[:4], 0.2, 0.2) == 0


def test_tolerances_are_exact_decimals():
    # In floats, 0.29 × 100 is below 29.
    errors = np.zeros((100, 100), int)
    errors[:29, :29] = 1
    assert cell_a(errors, 0.29, 0.29) == 100
    assert cell_a(errors, 0.28, 0.29) == 71
    assert cell_a(errors, 0.29, 0.28) == 98


def test_a_column_tolerance_of_zero_leaves_the_exact_rows():
    errors = np.random.default_rng(0).random((400, 10)) < 0.1
    assert cell_a(errors, 0.3, 0) == (~errors.any(axis=1)).sum()


def test_more_than_64_variables_can_be_over_the_cap():
    errors = (np.random.default_rng(0).random((45, 150)) < 0.15).astype(int)
    errors[:15] = 0
    assert (errors.sum(axis=0) > 4).sum() > 64
    assert_near_best(cell_a(errors, 0.3, 0.1), errors, 0.1)


@pytest.mark.parametrize("nodes", [1, column_rule._NODES])
def test_a_parity_that_no_fractional_bound_sees(nodes, monkeypatch):
    # Every row has two errors in one of two groups of five. All ten variables must then be at the
    # cap, and a group can be so only if the cap is even: 17 is not, and 16 gives 80 rows.
    pairs = [*combinations(range(5), 2), *combinations(range(5, 10), 2)]
    masks = np.array([np.isin(range(10), pair) for pair in pairs], int)
    errors = np.repeat(masks, [5, 5, 4, 4, 4, 4, 4, 5, 4, 5] * 2, axis=0)
    monkeypatch.setattr(column_rule, "_NODES", nodes)
    assert cell_a(errors, 0.2, 0.2) == oracle.largest(errors, 0.2) == 80


def test_cells_keep_their_promise_when_branching_gives_up(monkeypatch):
    monkeypatch.setattr(column_rule, "_NODES", 0)
    rng = np.random.default_rng(1)
    for rows in (30, 100, 300, 2000):
        errors = (rng.random((rows, 9)) < rng.uniform(0.05, 0.4, 9)).astype(int)
        assert_near_best(cell_a(errors, 0.34, 0.15), errors[errors.sum(axis=1) <= 3], 0.15)


@pytest.mark.parametrize("text", ["0", "0.2", "0.3333333333333333", "0.14285714285714286", "1e-30"])
def test_a_tolerance_rounds_as_its_decimal_does(text):
    for most in (1, 2, 7, 100, 999):
        tolerance = Tolerance.of(Fraction(text), most)
        assert tolerance.denominator <= most
        assert all(tolerance.cap(n) == Fraction(text) * n // 1 for n in range(most + 1))


def test_the_branching_alone_finds_the_optimum(monkeypatch):
    monkeypatch.setattr(column_rule, "_NODES", 10_000)
    monkeypatch.setattr(column_rule, "_by_highs", None)
    rng = np.random.default_rng(2)
    for _ in range(60):
        errors = (rng.random((rng.integers(10, 80), 9)) < rng.uniform(0.1, 0.4, 9)).astype(int)
        assert cell_a(errors, 0.34, 0.2) == oracle.largest(errors[errors.sum(axis=1) <= 3], 0.2)
