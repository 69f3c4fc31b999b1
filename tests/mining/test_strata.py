from dataclasses import replace

import numpy as np
import pytest

import oracle
from fourfold import execution
from fourfold.config import Settings
from fourfold.data.patterns import Patterns
from fourfold.execution.spark import Spark
from fourfold.mining import strata as module
from fourfold.mining.counting import count
from fourfold.mining.strata import KNOWN, Strata, retest
from strata_oracle import exact_log_p, mantel_haenszel, stratified_dataset
from tables import dataset_of, random_matrix


def levels_of(strata, dataset):
    return np.concatenate([strata.levels(block) for block in dataset.blocks.gather()])


def some_patterns(seed, responses, variables, number):
    rng = np.random.default_rng(seed)
    return [
        (
            sorted(rng.choice(responses, rng.integers(1, responses + 1), replace=False)),
            sorted(
                responses + rng.choice(variables - responses, rng.integers(1, 4), replace=False)
            ),
        )
        for _ in range(number)
    ]


def retested(dataset, pairs, settings):
    counted = count(dataset, Patterns.of(pairs), settings.contrast)
    return retest(counted, dataset, Strata.of(dataset, settings.strata), settings)


def test_strata_are_the_combinations_that_occur_and_a_blank_is_a_value():
    rng = np.random.default_rng(1)
    site, wave = rng.integers(-1, 3, 300), rng.integers(0, 40, 300)
    dataset = stratified_dataset(random_matrix(1, 300, 3), 1, [site, wave], block_rows=70)
    strata = Strata.of(dataset, ["s0", "s1"])
    _, expected, sizes = np.unique(
        np.column_stack([site, wave]), axis=0, return_inverse=True, return_counts=True
    )
    assert levels_of(strata, dataset).tolist() == expected.ravel().tolist()
    assert strata.sizes.tolist() == sizes.tolist()


@pytest.mark.parametrize("rows", [9, 100, 203])
def test_known_is_cut_at_its_quartiles(rows):
    matrix = random_matrix(rows, rows, 30, unknown=0.3)
    matrix[:, 20:] = random_matrix(0, rows, 10, unknown=0.005)
    dataset = dataset_of(matrix, 2, block_rows=64)
    known = (matrix[:, [j for j in oracle.usable(matrix) if j >= 2]] >= 0).sum(axis=1)
    cuts = np.quantile(known, [0.25, 0.5, 0.75], method="inverted_cdf")
    expected = np.unique_inverse((known[:, None] > cuts).sum(axis=1)).inverse_indices
    assert levels_of(Strata.of(dataset, [KNOWN]), dataset).tolist() == expected.tolist()


def test_known_alone_ignores_the_stratum_columns_and_complete_data_is_one_stratum():
    dataset = stratified_dataset(random_matrix(2, 50, 4), 1, [np.arange(50) % 3])
    assert Strata.of(dataset, [KNOWN]).sizes.tolist() == [50]
    assert Strata.of(dataset, []).sizes.tolist() == [50]


@pytest.mark.parametrize(
    ("levels", "contrast", "alternative"),
    [
        (1, "pure", "two-sided"),
        (3, "pure", "greater"),
        (4, "rest", "less"),
        (90, "rest", "two-sided"),
    ],
)
def test_retest_agrees_with_enumeration(levels, contrast, alternative, monkeypatch):
    monkeypatch.setattr(module, "_BATCH_BYTES", 2000)
    monkeypatch.setattr(module, "_TESTED_AT_ONCE", 50)
    monkeypatch.setattr(module, "_FAN_OUT", 3)
    monkeypatch.setattr(module, "VECTOR", 1)
    matrix = random_matrix(levels, 260, 9, 0.55, unknown=0.06)
    matrix[:, 8] = random_matrix(0, 260, 1, 0.02)[:, 0]
    level = np.random.default_rng(levels).integers(0, levels, 260)
    pairs = some_patterns(levels, 2, 9, 25)
    settings = Settings(strata=("s0",), contrast=contrast, alternative=alternative)
    found = retested(stratified_dataset(matrix, 2, [level], block_rows=100), pairs, settings)
    tables = [
        [oracle.cells(matrix[level == each], r, e, contrast) for each in range(levels)]
        for r, e in pairs
    ]
    assert found.cells.tolist() == np.sum(tables, axis=1).tolist()
    assert found.log_p == pytest.approx([exact_log_p(t, alternative) for t in tables], abs=1e-9)
    assert found.odds_ratio[:, 0] == pytest.approx(list(map(mantel_haenszel, tables)), nan_ok=True)


def test_a_stratum_larger_than_a_block(monkeypatch):
    monkeypatch.setattr(module, "BLOCK_ROWS", 64)
    matrix, level = random_matrix(3, 400, 3), np.arange(400) % 2
    dataset = stratified_dataset(matrix, 1, [level], block_rows=50)
    found = retested(dataset, [([0], [1, 2])], Settings(strata=("s0",), contrast="rest"))
    tables = [oracle.cells(matrix[level == each], [0], [1, 2], "rest") for each in (0, 1)]
    assert found.log_p[0] == pytest.approx(exact_log_p(tables))


def test_no_patterns():
    dataset = stratified_dataset(random_matrix(4, 20, 3), 1, [np.arange(20) % 2])
    found = retested(dataset, [], Settings(strata=("s0",), contrast="pure"))
    assert found.log_p.shape == (0,)
    assert found.odds_ratio.shape == (0, 3)


@pytest.mark.parametrize("limit", [0, 2**20])
def test_the_executors_give_the_same_bits(spark, limit, monkeypatch):
    monkeypatch.setattr(module, "_BATCH_BYTES", 800)
    matrix, level = random_matrix(5, 300, 8, unknown=0.1), np.arange(300) % 5
    pairs, settings = some_patterns(5, 2, 8, 30), Settings(strata=("s0", KNOWN), contrast="pure")
    here = retested(stratified_dataset(matrix, 2, [level]), pairs, settings)
    distributed = stratified_dataset(matrix, 2, [level], block_rows=70, partitions=2)
    with execution.running(Spark()):
        there = retested(distributed, pairs, replace(settings, broadcast_limit=limit))
    np.testing.assert_array_equal(there.log_p, here.log_p)
    np.testing.assert_array_equal(there.odds_ratio, here.odds_ratio)
