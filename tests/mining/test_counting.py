import numpy as np
import pytest

import oracle
from fourfold.data.patterns import Patterns
from fourfold.data.set_kernels import relabel
from fourfold.data.sets import Sets
from fourfold.mining.counting import count
from tables import dataset_of, pairs_of, random_matrix


def counted(matrix, responses, pairs, contrast, block_rows=2000):
    dataset = dataset_of(matrix, responses, block_rows)
    return count(dataset, Patterns.of(pairs), contrast)


@pytest.mark.parametrize("contrast", ["pure", "rest"])
@pytest.mark.parametrize("rows", [1, 63, 64, 65, 511, 513, 4500])
@pytest.mark.parametrize("unknown", [0, 0.002, 0.2])
def test_cells_and_cores_match_the_definitions(contrast, rows, unknown):
    densities = np.array([0.5, 0.7, 0.003, 0, 0.002, 0.01, 0.3, 0.6, 0.9, 0.99, 1])
    matrix = random_matrix(rows, rows, 11, densities, unknown)
    matrix = np.column_stack([matrix, matrix[:, 7], np.maximum(matrix[:, 6], matrix[:, 7])])
    rng = np.random.default_rng(rows)
    pairs = sorted(
        (
            sorted(rng.choice(3, rng.integers(1, 3), replace=False)),
            sorted(3 + rng.choice(10, rng.integers(1, 6), replace=False)),
        )
        for _ in range(80)
    )
    result = counted(matrix, 3, pairs, contrast)
    assert pairs_of(result.patterns) == pairs
    assert [tuple(row) for row in result.cells] == [
        oracle.cells(matrix, r, e, contrast) for r, e in pairs
    ]
    assert [tuple(core) for core in result.core.to_lists()] == [
        oracle.core(matrix, e) for _, e in pairs
    ]
    assert result.response_core_size[result.patterns.side].tolist() == [
        len(oracle.core(matrix, r)) for r, _ in pairs
    ]


@pytest.mark.parametrize("bound", [40, 5000])
def test_relabelled_sets_are_sorted_and_keep_their_flags(bound):
    rng = np.random.default_rng(bound)
    sets = [rng.choice(bound, size, replace=False) for size in range(40)]
    labels = rng.permutation(bound).astype(np.int32)
    flat = Sets.of(sets)
    moved, flags = relabel(flat, labels, labels[flat.items] % 3 == 0)
    assert moved.to_lists() == [sorted(labels[each]) for each in sets]
    assert (flags == (moved.items % 3 == 0)).all()
