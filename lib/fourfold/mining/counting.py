"""The 2×2 tables and the cores of any patterns, wherever the rows lie."""

import itertools
from collections.abc import Sequence

import numpy as np

from fourfold.config import Settings
from fourfold.data.blocks import Block
from fourfold.data.dataset import Dataset
from fourfold.data.patterns import Counted, Patterns
from fourfold.execution import driver_cores, in_threads
from fourfold.mining import rows
from fourfold.mining.counting_kernels import Columns, Tally, tally_sheets
from fourfold.mining.sheets import sheets_of

_PIECE = 2**17  # patterns


def count(
    dataset: Dataset,
    patterns: Patterns,
    contrast: str,
    broadcast_limit: int = Settings.broadcast_limit,
) -> Counted:
    """Count patterns under contrast `pure` or `rest`, and keep their order."""
    columns = Columns.of(patterns, dataset.variables.core_rank)
    numbered, pure = columns.number(patterns), contrast == "pure"
    slight = rows.is_slight(dataset, len(patterns.explanatory.items))
    pieces = cut(numbered)
    if slight:
        sheets = sheets_of(dataset.blocks.gather(), columns.variables, pure)
        parts = in_threads(
            lambda each: columns.counted(each, tally_sheets(sheets, each, pure)), pieces
        )
    else:
        parts = count_pieces(dataset, columns, pieces, pure, broadcast_limit)
    return Counted.concatenate(parts)


def cut(patterns: Patterns) -> list[Patterns]:
    """Consecutive pieces of the patterns, enough to keep every core busy."""
    size = min(_PIECE, max(1024, -(-len(patterns) // driver_cores())))
    ends = [*range(0, len(patterns), size), len(patterns)]
    return [patterns.take(np.arange(*span)).compacted() for span in itertools.pairwise(ends)]


def count_pieces(
    dataset: Dataset, columns: Columns, pieces: Sequence[Patterns], pure: bool, limit: int
) -> list[Counted]:
    """Count pieces of numbered patterns on the executors."""

    def partial(blocks: Sequence[Block], piece: Patterns) -> Tally:
        return tally_sheets(sheets_of(blocks, columns.variables, pure), piece, pure)

    variables = columns.variables
    return rows.over_rows(dataset, variables, pieces, partial, Tally.merge, columns.counted, limit)
