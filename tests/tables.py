"""Small tables for tests. A matrix is rows × variables, of 1, 0 and −1 for unknown."""

import numpy as np
import pyarrow as pa

from fourfold.data.blocks import BLOCK_ROWS, Block
from fourfold.data.dataset import EXPLANATORY, RESPONSE, Dataset, Variables
from fourfold.execution import on_driver, session
from fourfold.execution.spark import SparkPartitions


def names_of(matrix, responses):
    """Names that sort as the columns do: the responses, then the explanatory variables."""
    return [f"{'r' if j < responses else 'x'}{j:03}" for j in range(matrix.shape[1])]


def random_matrix(seed, rows, variables, density=0.5, unknown=0.0):
    rng = np.random.default_rng(seed)
    matrix = (rng.random((rows, variables)) < density).astype(np.int8)
    matrix[rng.random(matrix.shape) < unknown] = -1
    return matrix


def arrow_table(matrix, responses=1):
    columns = [pa.array(column, mask=column < 0) for column in matrix.T]
    return pa.table(columns, names=names_of(matrix, responses))


def dataset_of(matrix, responses=1, block_rows=BLOCK_ROWS, partitions=None):
    """Variable j is column j. With `partitions`, the blocks lie on the executors."""
    names = names_of(matrix, responses)
    roles = np.where(np.arange(len(names)) < responses, RESPONSE, EXPLANATORY)
    ones, zeros, unknown = ((matrix == value).sum(axis=0) for value in (1, 0, -1))
    variables = Variables(names, names, np.full(len(names), "binary"), roles, ones, zeros, unknown)
    blocks = [
        Block.of_matrix(matrix[i : i + block_rows]) for i in range(0, len(matrix), block_rows)
    ]
    pieces = (
        SparkPartitions(session.context().parallelize(blocks, partitions))
        if partitions
        else on_driver(blocks)
    )
    return Dataset(variables, len(matrix), pieces, sum(block.nbytes for block in blocks))


def pairs_of(patterns):
    """Each pattern's responses and explanatory variables, as lists."""
    return list(zip(patterns.response_sets().to_lists(), patterns.explanatory.to_lists()))
