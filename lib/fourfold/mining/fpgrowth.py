"""The reference miner: Spark ML's FPGrowth lists all frequent sets, and a join keeps the closed."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fourfold import progress
from fourfold.config import Settings
from fourfold.data.blocks import Block, Plane, pack
from fourfold.data.dataset import Dataset
from fourfold.data.ordering import group_rows, rank_sets
from fourfold.data.patterns import Counted, Patterns
from fourfold.data.set_kernels import grouped
from fourfold.data.sets import Sets
from fourfold.errors import InputError
from fourfold.execution import Partitions, engine, frames
from fourfold.mining.counting import count
from fourfold.mining.row_lists import item_numbers, items_of_rows
from fourfold.mining.tasks import planning, rows_with
from fourfold.mining.thresholds import lowest_supports
from fourfold.mining.tree import Branch, Scope

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_BASKETS = pa.schema([("items", pa.list_(pa.int32()))])


def fpgrowth(
    dataset: Dataset, scope: Scope, floors: NDArray[np.int64], settings: Settings
) -> tuple[Counted, NDArray[np.int64]]:
    """Every closed frequent pattern, counted, and the minimum support of each response item."""
    threshold, responses = int(floors[0]), scope.variables[: scope.responses]
    blocks = dataset.blocks.flat_map(lambda block: rows_with(block, responses)).cache()
    # k variables that always go together would multiply the frequent sets by 2^k, so the first
    # represents them all. It is a response if any of them is.
    group, first = blocks.reduce(lambda block: _duplicates(block, scope), _common_duplicates)
    representatives = scope.variables[first]
    with progress.stage("support", "checking the number of frequent sets"):
        _refuse_too_many(replace(dataset, blocks=blocks), representatives, threshold, settings)
    frequent = _frequent_sets(blocks, representatives, threshold)
    closed = _collect(_closed(frequent, int(np.searchsorted(first, scope.responses))))
    blocks.release()
    members = grouped(group.astype(np.int32), scope.variables, len(first))
    with progress.stage("count", "counting the cells"):
        patterns = _patterns(closed, members, responses)
        return count(dataset, patterns, settings.contrast, settings.broadcast_limit), floors


def _frequent_sets(
    blocks: Partitions[Block], variables: NDArray[np.int32], threshold: int
) -> "DataFrame":
    """FPGrowth's frequent itemsets. Item i is `variables[i]`."""
    from pyspark.ml.fpm import FPGrowth

    def baskets(block: Block) -> pa.RecordBatch:
        lists = _lists(block, variables)
        return pa.record_batch(
            [pa.ListArray.from_arrays(lists.starts, lists.items)], schema=_BASKETS
        )

    rows = blocks.reduce(lambda block: block.rows, int.__add__)
    # Spark rounds share × rows up in floating point, so aim half a row low.
    miner = FPGrowth(minSupport=(threshold - 0.5) / rows, numPartitions=4 * engine().cores)
    return miner.fit(frames.to_frame(blocks.map(baskets), _BASKETS)).freqItemsets


def _closed(frequent: "DataFrame", responses: int) -> "DataFrame":
    """The sets that have a response, and no superset of one more item with the same support."""
    from pyspark.sql import functions as f

    items = f.col("items")
    sets = frequent.where(f.array_min(items) < responses)
    sets = sets.select(f.sort_array(items).alias("items"), "freq")
    one_short = f.explode(f.transform(items, lambda item: f.array_remove(items, item)))
    absorbed = sets.select(one_short.alias("items"), "freq")
    return sets.join(absorbed, ["items", "freq"], "left_anti").select("items")


def _collect(sets: "DataFrame") -> Sets:
    """Bring a DataFrame's one column of lists to the driver."""

    def flat(batch: pa.RecordBatch) -> Sets:
        return Sets.of_sizes(batch.column(0).value_lengths(), batch.column(0).flatten())

    return Sets.concatenate(frames.to_batches(sets).map(flat).gather())


def _patterns(closed: Sets, members: Sets, responses: NDArray[np.int32]) -> Patterns:
    """Expand each item to the variables that it represents, and split the sets into sides."""
    whole = members.take(closed.items)
    whole = Sets(whole.starts[closed.starts], whole.items)
    is_response = np.isin(whole.items, responses)
    sides = np.arange(whole.number, dtype=np.int32)
    patterns = Patterns(whole.where(is_response), sides, whole.where(~is_response))
    return patterns.take(np.flatnonzero(patterns.explanatory.sizes))


def _lists(block: Block, variables: NDArray[np.int32]) -> Sets:
    """The items of every row of a block."""
    every = pack(np.ones(block.rows, np.bool_))
    return items_of_rows([block], [every], item_numbers([block], variables))


def _duplicates(block: Block, scope: Scope) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Group the items that are 1 in the same rows of a block."""
    lists = _lists(block, scope.variables)
    rows_of = grouped(lists.items, lists.owners.astype(np.int32), len(scope.variables))
    return group_rows(rank_sets(rows_of)[:, None])


def _common_duplicates(one: tuple, other: tuple) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Group the items that are together in both groupings."""
    return group_rows(np.column_stack([one[0], other[0]]))


def _refuse_too_many(
    dataset: Dataset, variables: NDArray[np.int32], threshold: int, settings: Settings
) -> None:
    """Raise if FPGrowth would list too many sets. The default miner's walk counts them quickly."""
    seed = len(dataset.variables)  # a made-up response that every row has

    def with_seed(block: Block) -> Block:
        every = Plane.of_bits([seed], pack(np.ones((1, block.rows), np.bool_)))
        return replace(block, ones=Plane.stack([block.ones, every]))

    ones = np.append(dataset.variables.ones, dataset.rows)
    seeded = replace(
        dataset,
        blocks=dataset.blocks.map(with_seed),
        variables=replace(dataset.variables, ones=ones),
    )
    scope = Scope(np.append(np.int32(seed), variables), responses=1, unclosed=True)
    with planning(seeded, scope, settings) as planner:
        everything = [Branch(0, np.empty(0, int), threshold)]
        [fitting] = lowest_supports(
            planner, [everything], settings.max_patterns, seeded, scope, settings
        )
    if fitting > threshold:
        raise InputError(
            f"FPGrowth would list more than {settings.max_patterns:,} frequent sets "
            f"(--max-patterns). Give --min-support {fitting} or more, or --miner growth, "
            "which lists only the closed ones."
        )
