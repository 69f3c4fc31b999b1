import numpy as np
import pytest
from scipy.stats import fisher_exact

import approximate_oracle
import fourfold
import oracle
from fourfold.approximate.patterns import approximate, recount
from fourfold.config import Settings
from fourfold.data.patterns import Patterns
from fourfold.errors import InputError
from fourfold.mining.counting import count
from fourfold.mining.ranking import rank
from fourfold.pipeline import mine_dataset
from tables import arrow_table, dataset_of, pairs_of, random_matrix


def settings_of(**options):
    return Settings.of("mine", response="r*", **options)


def by_pattern(counted):
    """{(R, E): (cells, approximate, ln p)}."""
    keys = [(tuple(r), tuple(e)) for r, e in pairs_of(counted.patterns)]
    assert len(set(keys)) == len(keys)
    return dict(zip(keys, zip(counted.cells.tolist(), counted.approximate, counted.log_p)))


def from_closed(matrix, responses, min_support, layout=None, **options):
    """Approximate patterns from the oracle's closed ones, each with a response side of its own."""
    closed = oracle.closed_patterns(matrix, responses, min_support)
    patterns = Patterns.concatenate([Patterns.of([pair]) for pair in closed])
    settings = settings_of(min_support=min_support, **options)
    dataset = dataset_of(matrix, responses, **layout or {})
    exact = count(dataset_of(matrix, responses), patterns, "pure")
    return approximate(exact, dataset, settings, min_support)


def planted_block():
    """300 of 1,000 rows have the response and ten variables, but for a tenth of those 1s."""
    rng = np.random.default_rng(0)
    matrix = random_matrix(1, 1000, 31, density=0.1)
    matrix[:300, 0] = 1
    matrix[:300, 1:11] = rng.permutation(np.arange(3000) >= 300).reshape(300, 10)
    return matrix


@pytest.mark.parametrize(
    ("seed", "by_row", "by_column"), [(0, 0.25, 0.25), (1, 0.34, 0.15), (2, 0.45, 0.3)]
)
def test_the_result_is_that_of_the_definition(seed, by_row, by_column):
    matrix = random_matrix(seed, 50, 9, density=0.68, unknown=0.02 * seed)
    matrix[:, 8] = matrix[:, 7]
    closed = oracle.closed_patterns(matrix, 2, 7)
    a = {
        (r, e): approximate_oracle.largest(
            next(approximate_oracle.eligible_errors(matrix, r, e, by_row)), by_column
        )
        for r, e in approximate_oracle.candidates(closed, by_row)
    }
    expected = approximate_oracle.undominated({key: n for key, n in a.items() if n >= 7})

    counted = from_closed(matrix, 2, 7, row_tolerance=by_row, column_tolerance=by_column)
    found = by_pattern(counted)
    assert found.keys() == expected
    assert expected - closed.keys() and closed.keys() - expected
    for (r, e), (cells, changed, log_p) in found.items():
        assert cells == approximate_oracle.cells(matrix, r, e, by_row, by_column)
        assert changed == (tuple(cells) != oracle.cells(matrix, r, e, "pure"))
        eligible = [len(rows) for rows in approximate_oracle.eligible_errors(matrix, r, e, by_row)]
        larger = max(oracle.fisher(*cells), oracle.fisher(*eligible))
        assert log_p == pytest.approx(np.log(float(larger)), abs=1e-6)
    assert counted.core.to_lists() == counted.patterns.explanatory.to_lists()
    assert counted.response_core_size[counted.patterns.side].tolist() == [
        len(oracle.core(matrix, r)) for r, _ in found
    ]


@pytest.mark.parametrize("limit", [0, 10**8])
def test_spark_gives_the_same_in_any_order_with_rows_broadcast_or_not(limit, request):
    matrix, options = random_matrix(3, 300, 11, density=0.7, unknown=0.02), {"row_tolerance": 0.34}
    options["column_tolerance"] = 0.2
    whole = by_pattern(from_closed(matrix, 2, 12, **options))
    shuffled, layout = np.random.default_rng(0).permutation(matrix), {"block_rows": 37}
    request.getfixturevalue("on_spark")
    layout["partitions"], options["broadcast_limit"] = 3, limit
    assert by_pattern(from_closed(shuffled, 2, 12, layout, **options)) == whole


def test_a_planted_block_comes_back_whole_where_exact_mining_gives_fragments():
    matrix = planted_block()
    support = int((matrix[:, :11] == 1).all(axis=1).sum()) + 1
    table, block = arrow_table(matrix), [f"x{j:03}" for j in range(1, 11)]
    exact = fourfold.mine(table, response="r000", min_support=support).to_arrow()
    assert exact.num_rows > 1000 and block not in exact["explanatory"].to_pylist()

    found = fourfold.mine(table, response="r000", min_support=support, row_tolerance=0.2)
    patterns = found.to_pandas()
    assert len(patterns) < 30
    [best] = [row for row in patterns.itertuples() if list(row.explanatory) == block]
    assert best.approximate and best.significant and list(best.core) == block
    cells = approximate_oracle.cells(matrix, [0], range(1, 11), 0.2, 0.2)
    assert [best.a, best.b, best.c, best.d] == cells and best.a > 270
    assert best.log10_p == pytest.approx(np.log10(fisher_exact(np.reshape(cells, (2, 2))).pvalue))
    longest = found.summary().partition("Longest significant approximate pattern:")[2]
    assert f"{best.confidence:.0%} with" in longest and "x001 + x002" in longest


def test_pure_noise_seldom_gives_a_discovery():
    # Each response is closed and corrected without the others, so each is a run of its own.
    runs, rng = 100, np.random.default_rng(0)
    alike = (rng.random((200, 1)) < 0.4) ^ (rng.random((200, 8)) < 0.2)
    matrix = np.column_stack([rng.random((200, runs)) < 0.3, alike]).astype(np.int8)
    alone = [np.column_stack([matrix[:, j], alike]) for j in range(runs)]
    closed = Patterns.of(
        ([j], np.add(e, runs - 1))
        for j in range(runs)
        for _, e in oracle.closed_patterns(alone[j], 1, 8)
    )
    dataset, settings = dataset_of(matrix, runs), settings_of(min_support=8, row_tolerance=0.25)
    found = approximate(count(dataset, closed, "pure"), dataset, settings, 8)
    each = [found.take(np.flatnonzero(found.patterns.side == j)) for j in range(runs)]
    assert found.approximate.mean() > 0.5
    ranked = [rank(own, dataset_of(alone[j]), settings) for j, own in enumerate(each)]
    assert np.mean([run.significant > 0 for run in ranked]) <= 0.05


def test_both_miners_give_the_same(spark):
    table = arrow_table(random_matrix(4, 120, 9, density=0.6), 2)
    options = {"response": "r*", "min_support": 8, "row_tolerance": 0.25}
    growth = fourfold.mine(table, **options).to_arrow().to_pylist()
    assert any(row["approximate"] for row in growth)
    assert fourfold.mine(table, miner="fpgrowth", **options).to_arrow().to_pylist() == growth


def test_tolerances_of_zero_give_the_plain_result():
    table, options = arrow_table(random_matrix(4, 120, 9)), {"response": "r*", "min_support": 5}
    plain = fourfold.mine(table, **options).to_arrow().to_pylist()
    assert fourfold.mine(table, row_tolerance=0, **options).to_arrow().to_pylist() == plain


def test_max_explanatory_limits_whole_sides_after_dominance():
    dataset, options = dataset_of(planted_block()), {"min_support": 150, "row_tolerance": 0.2}
    everything = by_pattern(mine_dataset(dataset, settings_of(**options)).ranked.counted)
    short = mine_dataset(dataset, settings_of(max_explanatory=5, **options)).ranked.counted
    assert 0 < len(short) < len(everything)
    assert by_pattern(short) == {key: row for key, row in everything.items() if len(key[1]) <= 5}


@pytest.mark.parametrize("options", [{"min_support": 6}, {"min_support": 5, "max_explanatory": 2}])
def test_no_pattern_is_a_result(options):
    matrix = np.repeat([[1] * 5, [0] * 5], 5, axis=0)
    matrix[5, 0], matrix[6, 1:] = 1, 1
    result = fourfold.mine(arrow_table(matrix), response="r*", row_tolerance=0.25, **options)
    assert result.to_arrow().num_rows == 0


def test_max_patterns_guards_the_candidates():
    matrix = random_matrix(6, 60, 10)
    closed = oracle.closed_patterns(matrix, 1, 4)
    candidates = len(approximate_oracle.candidates(closed, 0.25))
    assert len(from_closed(matrix, 1, 4, row_tolerance=0.25, max_patterns=candidates))
    with pytest.raises(InputError, match=rf"more than {candidates - 1} .* lower --row-tolerance"):
        from_closed(matrix, 1, 4, row_tolerance=0.25, max_patterns=candidates - 1)


def test_recounting_keeps_every_pattern_in_order():
    matrix = planted_block()
    pairs = [([0], list(range(1, 11))), ([0], list(range(11, 21))), ([0], [1]), ([0], [1])]
    settings = settings_of(min_support=500, row_tolerance=0.2, column_tolerance=0.1)
    counted = recount(dataset_of(matrix), Patterns.of(pairs), settings)
    assert pairs_of(counted.patterns) == pairs
    assert counted.cells.tolist() == [approximate_oracle.cells(matrix, *p, 0.2, 0.1) for p in pairs]
    assert counted.approximate.tolist() == [True, True, False, False]
