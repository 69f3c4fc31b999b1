"""The 2×2 tables and the cores of any patterns, wherever the rows lie."""

from functools import partial

import numpy as np

from fourfold.config import Settings
from fourfold.data.dataset import Dataset
from fourfold.data.patterns import Counted, Patterns
from fourfold.execution import engine
from fourfold.mining.counting_kernels import Columns, Counts, count_indexed
from fourfold.mining.indexing import index_blocks
from fourfold.mining.rows import fits_broadcast, over_rows

_LEAST_BATCH, _BATCH = 2**10, 2**17  # patterns in a task
_TASKS_PER_CORE = 4


def count(
    dataset: Dataset,
    patterns: Patterns,
    contrast: str,
    broadcast_limit: int = Settings.broadcast_limit,
) -> Counted:
    """Count patterns under contrast `pure` or `rest`, and keep their order."""
    columns = Columns.of(patterns, dataset.variables.core_rank)
    parts = count_numbered(dataset, columns, columns.number(patterns), contrast, broadcast_limit)
    return Counted.concatenate(parts)


def count_numbered(
    dataset: Dataset, columns: Columns, numbered: Patterns, contrast: str, limit: int
) -> list[Counted]:
    """Count patterns that are given in column numbers, a batch in each task."""
    pure, variables = contrast == "pure", columns.variables
    least = (
        _LEAST_BATCH if fits_broadcast(dataset, limit) else 16 * _LEAST_BATCH
    )  # for fewer passes
    return over_rows(
        dataset,
        variables,
        in_batches(numbered, least=least),
        partial(count_indexed, pure=pure),
        Counts.merge,
        columns.counted,
        limit,
        prepare=partial(index_blocks, columns=variables, pure=pure),
    )


def in_batches(patterns: Patterns, most: int = _BATCH, least: int = _LEAST_BATCH) -> list[Patterns]:
    """Consecutive batches of at most `most` patterns: a few for each core, unless they are tiny."""
    size = min(most, max(least, -(-len(patterns) // (_TASKS_PER_CORE * engine().cores))))
    spans = (np.arange(i, min(i + size, len(patterns))) for i in range(0, len(patterns), size))
    return [patterns.take(span).compacted() for span in spans]
