"""Counting each pattern in only the rows of its rarest variable, for a table with no unknowns.

Cells a and c lie within those rows. Under `rest`, b and d follow from the margins. Under `pure`,
they count the rows where all the variables are 0: those where all but the rarest are, less those of
them that have the rarest. So each distinct suffix of a pattern is counted too, in the rows of its
own first variable, and the counts are subtracted in turn.

Counting in all the rows takes 3 times as long on a million baskets.
"""

import operator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fourfold.data.blocks import BLOCK_ROWS, VECTOR, Block
from fourfold.data.dataset import Dataset
from fourfold.data.patterns import Counted, Patterns
from fourfold.data.set_kernels import grouped
from fourfold.data.sets import Sets
from fourfold.data.types import Integers
from fourfold.execution import Partitions, engine, in_threads
from fourfold.mining.counting_kernels import Columns, Counts, count_indexed
from fourfold.mining.indexing import index_blocks
from fourfold.mining.projection_kernels import count_in_first, first_items
from fourfold.mining.row_lists import row_lists
from fourfold.mining.suffixes import Suffixes, subtract_in_turn, suffixes_of
from fourfold.mining.tree import Scope

_LEAST_WORK = 4e6  # patterns × vectors of rows; with less, it is not worth compiling
_MOST_SQUARES = 2**29  # which keeps the suffixes within a gigabyte
_TASKS_PER_CORE = 4
_BATCH = 2**17  # patterns in a task, roughly


class Size(NamedTuple):
    """What it takes to count some patterns by projection."""

    patterns: int = 0
    rows: int = 0  # of their first items, in all
    squares: int = 0  # of their sizes: the suffixes have at most half as many items

    @classmethod
    def of(cls, patterns: Patterns, ones: Integers) -> "Size":
        """`ones` has each item's number of rows."""
        sizes, rows = patterns.explanatory.sizes, ones.take(first_items(patterns)).sum()
        return cls(len(patterns), int(rows), int(sizes @ sizes))


def is_quicker(dataset: Dataset, scope: Scope, batches: Partitions[Patterns], limit: int) -> bool:
    """Whether projection applies, fits in `limit` bytes, and pays. Costs are in nanoseconds."""
    ones, vectors = dataset.variables.ones[scope.variables], dataset.rows / (64 * VECTOR)
    entries, is_complete = ones.sum(), not dataset.variables.unknown[scope.variables].any()
    if not is_complete or 8 * entries + 4 * dataset.rows > min(limit, 2**32):
        return False
    sizes = batches.map(partial(Size.of, ones=ones)).gather()
    patterns, rows, squares = np.sum([Size(), *sizes], axis=0)
    if patterns * vectors < _LEAST_WORK or squares > _MOST_SQUARES:
        return False
    in_all_rows = patterns * (vectors + 40 * dataset.rows / BLOCK_ROWS)
    turning = entries * (6 + entries / dataset.rows / 3)
    return bool(turning + 40 * patterns + 2 * squares + 2 * rows / (64 * VECTOR) < in_all_rows)


class _Plan(NamedTuple):
    """The suffixes of some patterns, and each task's share: those with some first items."""

    suffixes: Suffixes
    rest: NDArray[np.int32]  # the suffix that follows each pattern's first item
    own: list[NDArray[np.int32]]  # each task's patterns
    others: list[NDArray[np.int32]]  # and its suffixes


def count_projected(
    blocks: list[Block], scope: Scope, ones: Integers, patterns: Patterns, pure: bool
) -> list[Counted]:
    """Count patterns that are given in items, and return them in another order.

    `ones` has each item's number of rows.
    """
    columns, patterns = Columns(scope.variables), patterns.with_distinct_sides()[0]
    jobs: list = [
        partial(row_lists, blocks, scope.variables, scope.responses),
        partial(_plan, patterns, ones, pure),
        partial(_margins, blocks, scope, patterns.responses, pure),
    ]
    table, plan, margins = in_threads(operator.call, jobs)

    def task(i: int) -> tuple[Patterns, Patterns]:
        return patterns.take(plan.own[i]), plan.suffixes.as_patterns(patterns, plan.others[i])

    def counted(task: tuple[Patterns, Patterns]) -> tuple[Counted, Integers]:
        own, others = count_in_first(sent.value, task, pure)
        own = own._replace(in_response_core=in_response_core)
        return columns.counted(task[0], own), others.cells[:, 1::2]

    in_response_core = margins.in_response_core
    with engine().broadcast(table) as sent:
        parts, within = zip(*engine().run(counted, in_threads(task, range(len(plan.own)))))
    clear = np.empty((len(plan.suffixes.rest), 2), np.int64)  # the rows where a suffix is all 0
    clear[: len(margins.cells)] = margins.cells[:, ::2]
    for which, counts in zip(plan.others, within):
        clear[which] = counts
    subtract_in_turn(plan.suffixes.rest, clear, len(margins.cells))

    def finish(i: int) -> Counted:
        outer, cells = clear.take(plan.rest.take(plan.own[i]), axis=0), parts[i].cells
        for k in range(2):
            np.subtract(outer[:, k], cells[:, 2 * k + pure], out=cells[:, 2 * k + 1])
        return parts[i]

    return in_threads(finish, range(len(parts)))


def _margins(blocks: list[Block], scope: Scope, sides: Sets, pure: bool) -> Counts:
    """The counts of each response side with no explanatory variable, which is on in every row."""
    empty = Sets.of_sizes(np.zeros(sides.number, np.int64), [])
    indexed = index_blocks(blocks, scope.variables[: scope.responses], pure)
    return count_indexed(
        indexed, Patterns(sides, np.arange(sides.number, dtype=np.int32), empty), pure
    )


def _plan(patterns: Patterns, ones: Integers, pure: bool) -> _Plan:
    """Find the suffixes, and cut the first items into runs of about equal cost."""
    sides, items = patterns.responses.number, len(ones)
    rest, suffixes = suffixes_of(patterns) if pure else (patterns.side, Suffixes.empty(sides))
    by_item = [
        grouped(first, np.arange(skip, len(first) + skip, dtype=np.int32), items)
        for first, skip in [(first_items(patterns), 0), (suffixes.item[sides:], sides)]
    ]
    terms = by_item[0].sizes + by_item[1].sizes
    before = np.append(0, np.cumsum(terms * (60 + ones // 256) + (terms > 0) * 12 * ones))
    count = max(_TASKS_PER_CORE * engine().cores, terms.sum() // _BATCH)
    cuts = np.unique(np.searchsorted(before, np.linspace(0, before[-1], count + 1)))
    own, others = ([x.items[x.starts[i] : x.starts[j]] for i, j in pairwise(cuts)] for x in by_item)
    return _Plan(suffixes, rest, own, others)
