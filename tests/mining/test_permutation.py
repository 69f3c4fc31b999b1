import math

import numpy as np
import pytest
from scipy import stats

import fourfold
import oracle
from fourfold import InputError, execution
from fourfold.config import Settings
from fourfold.data.blocks import Block, unpack
from fourfold.execution.spark import Spark
from fourfold.mining.permutation import Design, best_log_p
from fourfold.mining.permutation_sampling import Groups, draw
from fourfold.mining.tree import Scope, Share
from fourfold.pipeline import mine_dataset
from tables import arrow_table, dataset_of, random_matrix


def seeds(number):
    return np.random.default_rng(0).integers(2**63, size=number).astype(np.uint64)


def test_permutations_keep_each_group_and_are_uniform():
    permutations = draw(
        np.array([0, 75]), Groups(np.array([0, 5, 75]), np.array([2, 30])), seeds(4096), 8
    )
    drawn = unpack(permutations.by_permutation, 75)
    assert (drawn[:, :5].sum(axis=1) == 2).all()
    assert (drawn[:, 5:].sum(axis=1) == 30).all()
    _, counts = np.unique(drawn[:, :5], axis=0, return_counts=True)
    assert len(counts) == 10
    assert stats.chisquare(counts).pvalue > 0.001
    assert stats.chisquare(drawn[:, 5:].sum(axis=0)).pvalue > 0.001


def exact_log_p(tables):
    """Two-sided, from the convolution of the strata's hypergeometric distributions."""
    chances = np.ones(1)
    for a, b, c, d in tables:
        if a + b + c + d:
            chances = np.convolve(
                chances, stats.hypergeom.pmf(range(a + c + 1), a + b + c + d, a + b, a + c)
            )
    return math.log(chances[chances <= chances[sum(t[0] for t in tables)] * (1 + 1e-7)].sum())


def chi2_log_p(tables):
    [(a, b, c, d)] = tables
    margins = (a + b) * (c + d) * (a + c) * (b + d)
    return stats.chi2.logsf((a + b + c + d) * (a * d - b * c) ** 2 / margins, 1) if margins else 0.0


@pytest.mark.parametrize(
    ("rows", "density", "unknown", "contrast", "strata", "limit", "log_p"),
    [
        (40, 0.6, 0.1, "pure", [], None, exact_log_p),
        (70, 0.5, 0, "rest", [], None, exact_log_p),
        (70, 0.5, 0.1, "rest", [], 2, chi2_log_p),
        (90, 0.5, 0.05, "pure", [20, 65], None, exact_log_p),
        (2500, 0.15, 0, "pure", [], None, exact_log_p),
        (2501, 0.15, 0.05, "rest", [], None, exact_log_p),
        (2499, 0.45, 0, "rest", [1000], None, exact_log_p),
    ],
)
def test_each_permutation_gets_the_best_p_of_a_search_of_its_own(
    rows, density, unknown, contrast, strata, limit, log_p
):
    matrix = random_matrix(rows, rows, 6, density, unknown)
    matrix[:, 5] = np.maximum(matrix[:, 4], matrix[:, 5])
    matrix[:, 0], edges = 1, np.array([0, *strata, rows])
    starts = np.union1d(edges, [rows // 3] if unknown else []).astype(int)
    groups = Groups(starts, np.diff(starts) * np.resize([2, 1], len(starts) - 1) // 5)
    matrix[starts[1] :, 1:3] = np.where(rows == 2501, -1, matrix[starts[1] :, 1:3])
    items = 1 + np.argsort((matrix[:, 1:] == 1).sum(axis=0), kind="stable")
    support = 200 if rows == 2499 else 3  # at which sets of few rows are passed over
    scope = Scope(np.append(0, items).astype(np.int32), 1, limit)
    design = Design(
        [Block.of_matrix(matrix)],
        scope,
        edges,
        groups,
        support,
        contrast == "pure",
        log_p is exact_log_p,
    )

    def test(tables):
        return np.array([log_p(each) for each in tables.tolist()])

    found = np.minimum(*(best_log_p(design, seeds(12), Share(i, 2), test) for i in range(2)))
    for best, response in zip(
        found, unpack(draw(edges, groups, seeds(12), 40).by_permutation, rows)
    ):
        matrix[:, 0] = response
        patterns = oracle.within_limits(
            matrix, oracle.closed_patterns(matrix, 1, support), None, limit
        )
        parts = np.split(matrix, strata)
        expected = min(
            log_p([oracle.cells(part, *p, contrast) for part in parts]) for p in patterns
        )
        assert best == pytest.approx(expected, abs=1e-9)


def permuted(matrix, responses=1, *layout, **options):
    options = {"min_support": 8, "permutations": 199} | options
    settings = Settings.of("mine", response="r*", correction="permutation", **options)
    return (
        mine_dataset(dataset_of(matrix, responses, *layout), settings).ranked.to_arrow().to_pylist()
    )


def planted(seed=0, responses=1):
    matrix = random_matrix(seed, 300, responses + 8, 0.5, unknown=0.05)
    matrix[(matrix[:, -2:] == 1).all(axis=1), 0] = 1
    return matrix


def shared_gaps(seed):
    """Coin tosses that are known in 400 of 2,000 rows. The response is 40% there, and else 2%."""
    matrix = random_matrix(seed, 2000, 21, np.r_[0.4, [0.5] * 20])
    matrix[400:, 0], matrix[400:, 1:] = random_matrix(seed + 999, 1600, 1, 0.02)[:, 0], -1
    return matrix


def gaps_by_column(seed):
    """Coin tosses, each known more often where the response is 1. No two rows have like blanks."""
    matrix = random_matrix(seed, 2000, 21, np.r_[0.15, [0.5] * 20])
    known = np.random.default_rng(seed + 999).random((2000, 20)) < 0.3 + 0.15 * matrix[:, :1]
    matrix[:, 1:][~known] = -1
    return matrix


class TestThroughThePipeline:
    def test_each_response_is_mined_alone_and_corrected_for_the_others(self):
        matrix = planted(responses=2)
        patterns = permuted(matrix, 2)
        for response in (0, 1):
            alone = oracle.closed_patterns(np.delete(matrix, 1 - response, axis=1), 1, 8)
            assert sum(row["response"] == [f"r00{response}"] for row in patterns) == len(alone)
        assert patterns[0]["explanatory"] == ["x008", "x009"]
        assert patterns[0]["q_value"] == pytest.approx(2 / 200)
        above_p = [row["q_value"] for row in patterns if row["q_value"] > row["p_value"]]
        assert all(round(q * 100, 6).is_integer() for q in above_p)

    def test_the_result_follows_the_seed_and_not_the_order_or_the_partitioning(self):
        matrix = planted()
        reordered = np.random.default_rng(1).permutation(matrix)
        assert permuted(matrix) == permuted(reordered, 1, 37)
        assert permuted(matrix) != permuted(matrix, seed=1)

    def test_spark_gives_what_threads_give(self, spark):
        expected = permuted(planted())
        with execution.running(Spark()):
            assert permuted(planted(), 1, 37, 3) == expected

    def test_a_response_may_sort_after_the_other_variables(self):
        table = arrow_table(planted())
        table = table.rename_columns(["y", *table.column_names[1:]])
        result = fourfold.mine(table, response="y", min_support=8, correction="permutation")
        assert result.to_arrow()["q_value"][0].as_py() == pytest.approx(1 / 1000)

    def test_shared_gaps_in_testing_are_no_discovery(self):
        matrix = random_matrix(2, 300, 9, 0.5)
        matrix[150:, 0], matrix[150:, 1:] = -1, 0
        assert not any(row["significant"] for row in permuted(matrix))

    @pytest.mark.parametrize("gaps", [shared_gaps, gaps_by_column])
    def test_blanks_that_go_with_the_response_are_no_discovery(self, gaps):
        runs = [permuted(gaps(seed), min_support=60) for seed in range(40)]
        assert sum(map(bool, runs)) > 30
        # At a rate of 1 in 20, more than 7 of 40 has a chance of 0.0007.
        assert sum(any(row["significant"] for row in run) for run in runs) <= 7

    @pytest.mark.parametrize("gaps", [shared_gaps, gaps_by_column])
    def test_an_effect_is_found_despite_such_blanks(self, gaps):
        matrix = gaps(0)
        matrix[(matrix[:, 1] == 1) & (np.arange(len(matrix)) % 2 == 0), 0] = 1
        best = permuted(matrix, min_support=60)[0]
        assert "x001" in best["explanatory"]
        assert best["significant"]

    def test_scattered_blanks_in_more_columns_than_rows_leave_the_power(self):
        matrix = random_matrix(0, 150, 400, 0.3, unknown=0.2)
        matrix[:, 0] = matrix[:, 1] == 1
        assert permuted(matrix, min_support=15)[0]["q_value"] == pytest.approx(1 / 200)

    def test_q_is_never_below_p(self):
        matrix = random_matrix(3, 300, 4, 0.5)
        support = int((matrix[:, 1:] & matrix[:, :1]).sum(axis=0).max())
        patterns = permuted(matrix, min_support=support) + permuted(shared_gaps(0), min_support=60)
        assert all(row["log10_q"] >= row["log10_p"] for row in patterns)

    def test_a_q_of_exactly_alpha_is_significant(self):
        best = permuted(planted(), permutations=19)[0]
        assert best["q_value"] <= 0.05
        assert best["significant"]

    def test_too_few_permutations_for_the_responses_are_refused(self):
        with pytest.raises(InputError, match="at least 59"):
            permuted(planted(responses=3), 3, permutations=50)
