import numpy as np
import pytest
from scipy import stats

from fourfold.data.sets import Sets
from fourfold.records.permutation_kernels import ROUNDS, count_permuted


def categories(ends, permutations):
    """[record, permutation]: where each record goes, seen by giving it a term of its own."""
    keys = np.random.default_rng(0).integers(0, 2**32, (ROUNDS, permutations), np.uint32)
    own = Sets.of([i] for i in range(ends[-1]))
    return len(ends) - 1 - count_permuted(own, 0, np.array(ends), keys, ends[-1]).sum(axis=1)


@pytest.mark.parametrize("records", [2, 40, 49, 50, 101])
def test_each_key_gives_a_bijection(records):
    places = categories(range(1, records + 1), 20)
    assert (np.arange(records) == np.sort(places, axis=0).T).all()


@pytest.mark.parametrize(("records", "step"), [(41, 1), (41, 4), (900, 1), (900, 30)])
def test_records_in_step_fall_into_a_category_as_by_chance(records, step):
    in_first = (categories([records // 2, records], 5000) == 0)[::step][:10].sum(axis=0)
    chance = stats.hypergeom(records, records // 2, 10)
    wanted = np.diff(chance.cdf([-1, 2, 3, 4, 5, 6, 7, 10])) * 5000
    assert stats.chisquare(np.bincount(in_first.clip(2, 8))[2:], wanted).pvalue > 0.001
