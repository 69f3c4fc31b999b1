import itertools
import re
from dataclasses import replace

import numpy as np
import pytest

import oracle
from fourfold import InputError
from fourfold.config import Settings
from fourfold.data.patterns import Patterns
from fourfold.execution.threads import Threads
from fourfold.mining import prefixes, thresholds
from fourfold.mining.counting import count
from fourfold.mining.rows import fits_broadcast
from fourfold.mining.search import search
from tables import dataset_of, pairs_of, random_matrix

PATHS = ["broadcast", "broadcast responses", "shuffle", "in place"]


@pytest.fixture(autouse=True)
def send_rows_where_they_fit(monkeypatch):
    monkeypatch.setattr(prefixes, "IN_PLACE", 0)


def mined(matrix, responses, path="broadcast", contrast="pure", **options):
    """({(R, E): (cells, core, size of R's core)}, each variable's minimum support)."""
    dataset = dataset_of(matrix, responses, *([] if path == "broadcast" else [17]))
    shares = {"broadcast": 1e6, "broadcast responses": 0.999, "shuffle": 0.15, "in place": 0}
    limit = int(shares.get(path, path) * dataset.nbytes)
    settings = Settings.of(
        "mine", response="r*", contrast=contrast, broadcast_limit=limit, **options
    )
    found = search(dataset, settings)
    counted = found.counted
    sizes = counted.response_core_size[counted.patterns.side]
    rows = zip(pairs_of(counted.patterns), counted.cells.tolist(), counted.core.to_lists(), sizes)
    result = {(tuple(r), tuple(e)): (tuple(x), tuple(core), n) for (r, e), x, core, n in rows}
    assert len(result) == len(counted)
    return result, found.min_support


def described(matrix, patterns, contrast="pure"):
    return {
        (r, e): (
            oracle.cells(matrix, r, e, contrast),
            oracle.core(matrix, e),
            len(oracle.core(matrix, r)),
        )
        for r, e in patterns
    }


def awkward(seed, rows=64, responses=3):
    """Unknowns, a pair of twins, a variable that another implies, and two constants."""
    rng = np.random.default_rng(seed)
    densities = np.r_[rng.uniform(0.2, 0.9 / responses + 0.1, responses), rng.uniform(0.4, 0.9, 6)]
    matrix = random_matrix(seed, rows, responses + 6, densities, unknown=0.06 * (seed % 2))
    matrix[:, responses - 1] = (
        np.maximum(matrix[:, 0], matrix[:, responses - 1])
        if seed % 3 == 0
        else matrix[:, responses - 1]
    )
    implied = np.maximum(matrix[:, -1], matrix[:, -2])
    return np.column_stack([matrix, matrix[:, -3], implied, np.ones(rows), np.zeros(rows)]).astype(
        np.int8
    )


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("seed", range(4))
def test_growth_matches_brute_force(path, seed):
    matrix, contrast = awkward(seed, 63 + seed), ["pure", "rest"][seed // 2]
    expected = oracle.closed_patterns(matrix, 3, 1 + seed)
    found, _ = mined(matrix, 3, path, contrast, min_support=1 + seed)
    assert len(expected) > 20
    assert found == described(matrix, expected, contrast)


@pytest.mark.parametrize(
    ("path", "limits"), [("broadcast", {}), ("shuffle", {"max_responses": 1, "max_explanatory": 2})]
)
@pytest.mark.usefixtures("on_spark")
def test_fpgrowth_matches_brute_force(path, limits):
    matrix = awkward(3)
    expected = oracle.within_limits(matrix, oracle.closed_patterns(matrix, 3, 3), **limits)
    found, _ = mined(matrix, 3, path, miner="fpgrowth", min_support=3, **limits)
    assert found == described(matrix, expected)


@pytest.mark.parametrize("path", ["broadcast", "shuffle", "in place"])
@pytest.mark.parametrize(
    ("seed", "most_r", "most_e"), [(0, 1, None), (1, 2, 2), (3, None, 1), (6, 1, 3)]
)
def test_core_limits_keep_exactly_the_short_patterns(path, seed, most_r, most_e):
    matrix, limits = awkward(seed, 80), {"max_responses": most_r, "max_explanatory": most_e}
    expected = oracle.within_limits(matrix, oracle.closed_patterns(matrix, 3, 2), **limits)
    assert mined(matrix, 3, path, min_support=2, **limits)[0] == described(matrix, expected)


@pytest.mark.parametrize("path", ["broadcast", "shuffle", "in place"])
@pytest.mark.parametrize(
    ("seed", "budget", "limits"),
    [
        (0, 60, {}),
        (1, 100, {}),
        (2, 10**6, {}),
        (3, 40, {"max_responses": 1, "max_explanatory": 2}),
    ],
)
def test_auto_gives_each_response_its_own_support(path, seed, budget, limits):
    matrix = awkward(seed, 300)
    matrix[4:, 1] = 0 if seed == 1 else matrix[4:, 1]  # too few 1s to be searched
    supports = oracle.auto_supports(matrix, 3, budget, **limits)
    candidates = oracle.within_limits(matrix, oracle.closed_patterns(matrix, 3, 5), **limits)
    expected = [(r, e) for (r, e), n in candidates.items() if any(n >= supports[j] for j in r)]
    found, min_support = mined(matrix, 3, path, auto_patterns=budget, **limits)
    assert {j: n for j, n in enumerate(min_support) if n} == supports
    assert found == described(matrix, expected)


@pytest.mark.parametrize("path", PATHS)
def test_growth_matches_brute_force_on_spark(path, on_spark):
    matrix = awkward(1)
    expected = oracle.closed_patterns(matrix, 3, 2)
    found, _ = mined(matrix, 3, path, min_support=2, max_patterns=len(expected))
    assert found == described(matrix, expected)


@pytest.mark.parametrize("seed", range(24))
def test_any_division_by_prefix_gives_the_broadcast_patterns(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    densities = np.r_[rng.uniform(0.01, 0.5, 3), rng.uniform(0.3, 0.95, 6), [0.012] * 20]
    matrix = random_matrix(seed, 500, 29, densities, unknown=0.03 * (seed % 2))
    matrix = np.column_stack([matrix, matrix[:, [0, 4, 12]], matrix[:, 5:8].max(axis=1)])
    options = [
        {"min_support": 1},
        {"min_support": 3, "max_explanatory": 2, "max_responses": 2},
        {"auto_patterns": 200},
        {"auto_patterns": 90, "max_explanatory": 2, "max_responses": 1},
    ][seed % 4]
    expected, supports = mined(matrix, 3, **options)
    monkeypatch.setattr(Threads, "cores", int(rng.choice([1, 7, 60])))
    found, min_support = mined(matrix, 3, rng.uniform(0.01, 0.2), **options)
    assert len(expected) > 30
    assert found == expected
    assert min_support.tolist() == supports.tolist()


def test_a_table_of_rare_variables_is_divided_by_prefix():
    matrix = random_matrix(0, 3000, 40, 0.004)
    matrix[:36] = random_matrix(1, 36, 40, 0.3)
    found, _ = mined(matrix, 2, 0.004, min_support=3)
    assert len(found) > 30
    assert found == mined(matrix, 2, min_support=3)[0]


def test_a_large_cluster_gets_a_small_task_for_each_core(monkeypatch):
    matrix, shuffle, sent = random_matrix(0, 3000, 40, 0.2), prefixes.shuffle, []
    monkeypatch.setattr(Threads, "cores", 200)
    monkeypatch.setattr(prefixes, "shuffle", lambda *x: sent.extend(x[0]) or shuffle(*x))
    mined(matrix, 1, 0.1, min_support=5)
    rows = [part.rows for part in sent]
    assert len(rows) >= 200
    assert max(rows) <= sum(rows) / 200


@pytest.mark.parametrize("contrast", ["pure", "rest"])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_counting_in_the_rows_of_the_rarest_variable(contrast, is_sparse, monkeypatch):
    monkeypatch.setattr("fourfold.mining.search.is_quicker", lambda *_: True)
    matrix = awkward(0)
    if is_sparse:  # lists of rows, and a variable with more rows than a block
        matrix = random_matrix(0, 34_000, 6, np.r_[0.3, 0.2, 0.01, 0.01, 0.2, 0.98])
    expected = oracle.closed_patterns(matrix, 3, 2)
    assert mined(matrix, 3, contrast=contrast, min_support=2)[0] == described(
        matrix, expected, contrast
    )


@pytest.mark.usefixtures("on_spark")
def test_projected_rows_reach_the_executors(monkeypatch):
    monkeypatch.setattr("fourfold.mining.search.is_quicker", lambda *_: True)
    monkeypatch.setattr("fourfold.mining.projection._TASKS_PER_CORE", 1)
    matrix = awkward(2)
    expected = described(matrix, oracle.closed_patterns(matrix, 3, 2))
    assert mined(matrix, 3, min_support=2)[0] == expected


@pytest.mark.parametrize("kept_items", [2**25, 10])
def test_a_lone_auto_search_gives_the_patterns_of_its_support(kept_items, monkeypatch):
    monkeypatch.setattr(thresholds, "_KEPT_ITEMS", kept_items)
    monkeypatch.setattr(thresholds, "_LEAST_SAMPLE", 8)
    matrix = random_matrix(0, 150, 10, np.linspace(0.5, 0.8, 10))
    every = oracle.closed_patterns(matrix, 1, 5)
    support = sorted(every.values())[-101] + 1
    found, min_support = mined(matrix, 1, auto_patterns=100)
    assert min_support[0] == support
    assert found == described(matrix, [x for x in every if every[x] >= support])


@pytest.mark.parametrize("path", ["broadcast", "shuffle"])
def test_auto_support_is_raised_on_a_wide_table(path, monkeypatch):
    monkeypatch.setattr(thresholds, "WIDE", 3)
    matrix = random_matrix(0, 200, 12, np.linspace(0.3, 0.9, 12))
    rows = matrix[matrix[:, 0] == 1, 1:]
    beside = rows.sum(axis=0)
    floor = next(t for t in itertools.count(5) if beside[beside >= t].sum() <= 3 * len(rows))
    found, min_support = mined(matrix, 1, path)
    assert min_support[0] == floor > 5
    assert found == described(matrix, oracle.closed_patterns(matrix, 1, floor))


def test_on_threads_only_a_lowered_limit_prevents_a_broadcast():
    huge = replace(dataset_of(awkward(0)), nbytes=2**40)
    assert fits_broadcast(huge, Settings().broadcast_limit)
    assert not fits_broadcast(huge, 2**20)


def suggested_support(matrix, **options):
    with pytest.raises(InputError, match="--max-patterns") as refusal:
        mined(matrix, 1, **options)
    return int(re.search(r"--min-support (\d+)", str(refusal.value))[1])


@pytest.mark.parametrize("path", ["broadcast", "shuffle", "in place"])
def test_too_many_patterns_are_refused_with_the_lowest_support_that_fits(path):
    matrix = random_matrix(1, 120, 12, 0.7)
    supports = sorted(oracle.closed_patterns(matrix, 1, 1).values(), reverse=True)
    assert (
        suggested_support(matrix, path=path, min_support=1, max_patterns=500) == supports[500] + 1
    )
    assert (
        suggested_support(matrix, path=path, min_support=1, max_patterns=len(supports) - 1)
        == supports[-1] + 1
    )
    assert len(mined(matrix, 1, path, min_support=1, max_patterns=len(supports))[0]) == len(
        supports
    )


def test_a_result_of_exactly_max_patterns_is_whole():
    matrix = awkward(1)
    expected = oracle.closed_patterns(matrix, 3, 1)
    assert mined(matrix, 3, min_support=1, max_patterns=len(expected))[0] == described(
        matrix, expected
    )


def test_patterns_too_long_for_the_driver_are_refused(monkeypatch):
    monkeypatch.setattr("fourfold.mining.search.memory_bytes", lambda: 1000)
    matrix = awkward(1)
    with pytest.raises(InputError, match="driver's memory"):
        mined(matrix, 3, min_support=1, max_patterns=len(oracle.closed_patterns(matrix, 3, 1)))


@pytest.mark.usefixtures("on_spark")
def test_fpgrowth_is_refused_by_its_frequent_sets():
    matrix = random_matrix(2, 40, 11, 0.75)
    rows = matrix[matrix[:, 0] == 1]
    subsets = [s for size in range(1, 12) for s in itertools.combinations(range(11), size)]
    supports = sorted((rows[:, s].all(axis=1).sum() for s in subsets), reverse=True)
    assert (
        suggested_support(matrix, miner="fpgrowth", min_support=1, max_patterns=700)
        == supports[700] + 1
    )


@pytest.mark.parametrize("limit", [0, 2**30])
def test_any_patterns_are_counted_on_the_executors(limit, on_spark):
    matrix = awkward(5, 100)
    pairs = [((r,), e) for r in range(3) for e in itertools.combinations(range(3, 9), 2)]
    counted = count(dataset_of(matrix, 3, 30, 3), Patterns.of(pairs), "rest", limit)
    assert [tuple(x) for x in counted.cells] == [oracle.cells(matrix, *p, "rest") for p in pairs]
