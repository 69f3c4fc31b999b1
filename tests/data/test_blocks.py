import numpy as np
import pytest

from fourfold.data.blocks import Block, Plane, gather_rows, unpack
from fourfold.data.sets import Sets
from tables import random_matrix

DENSITIES = np.array([0, 0.002, 0.01, 0.02, 0.5, 1])


@pytest.mark.parametrize("rows", [1, 63, 64, 65, 512, 513, 3000])
def test_a_block_gives_back_its_matrix(rows):
    matrix = random_matrix(rows, rows, 6, DENSITIES, unknown=0.01)
    block = Block.of_matrix(matrix)
    assert (block.to_matrix([5, 1, 1, 0, 3]) == matrix[:, [5, 1, 1, 0, 3]]).all()
    assert (block.ones.counts(6) == (matrix == 1).sum(axis=0)).all()
    assert (unpack(block.ones.union([1, 2, 4]), rows) == (matrix[:, [1, 2, 4]] == 1).any(1)).all()
    assert sorted(zip(*block.ones.pairs())) == sorted(zip(*np.nonzero(matrix.T == 1)))


def test_a_repeated_pair_counts_once():
    plane = Plane.of_pairs([7, 2, 7, 7], [3, 0, 3, 1], rows=5)
    assert unpack(plane.bitsets([7, 2]), 5).astype(int).tolist() == [
        [0, 1, 0, 1, 0],
        [1, 0, 0, 0, 0],
    ]


def test_rows_are_gathered_across_blocks():
    matrices = [
        random_matrix(1, 900, 6, DENSITIES, 0.01),
        random_matrix(2, 700, 6, DENSITIES[::-1]),
    ]
    chosen = [np.random.default_rng(3).permutation(len(each))[:500] for each in matrices]
    block = gather_rows([Block.of_matrix(each) for each in matrices], chosen)
    expected = np.vstack([each[at] for each, at in zip(matrices, chosen)])
    assert (block.to_matrix(range(6)) == expected).all()


def test_sets_are_taken_filtered_and_joined():
    sets = Sets.of([[1, 2], [], [3, 4, 5]])
    assert sets.take(np.array([2, 1, 0])).to_lists() == [[3, 4, 5], [], [1, 2]]
    assert sets.where(sets.items % 2 == 1).to_lists() == [[1], [], [3, 5]]
    assert Sets.concatenate([sets, Sets.of([[9]])]).to_lists() == [[1, 2], [], [3, 4, 5], [9]]
