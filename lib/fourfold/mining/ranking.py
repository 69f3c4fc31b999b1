"""The last stages of mining: test each pattern, correct for multiplicity, and rank.

Millions of patterns have far fewer distinct tables. Patterns with the same table and the same core
sizes form a group, and the statistics are computed once for each group.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fourfold.config import Settings
from fourfold.data.dataset import EXPLANATORY, RESPONSE, Dataset
from fourfold.data.ordering import Integers, group_rows, rank_sets, sort_sets
from fourfold.data.patterns import Counted
from fourfold.execution import driver_cores, in_threads
from fourfold.mining.schema import PATTERNS
from fourfold.mining.table import is_significant, pattern_batch
from fourfold.mining.thresholds import least_support
from fourfold.stats import corrections, tests
from fourfold.stats.measures import Floats

_BATCH = 2**16  # patterns
_BATCH_NAMES = 2**24  # and at most about this many names, far below Arrow's 32-bit offsets
_GRID = 2.0**-40  # for logarithms, so that equal products of different p and M tie

PermutationQ = Callable[[NDArray[np.int32], Floats], Floats]
"""Gives ln q by permutation, from each entry's one response and its ln p."""


@dataclass(frozen=True)
class Ranked:
    """Tested patterns. `order` lists them best first; `log_p` and `log_q` are by group."""

    counted: Counted
    order: Integers
    group: Integers
    log_p: Floats
    log_q: Floats
    significant: int
    names: list[str]  # of the variables
    rows: int
    alpha: float

    def __len__(self) -> int:
        return len(self.order)

    def batches(self) -> Iterator[pa.RecordBatch]:
        """The patterns in rank order, made a few batches at a time."""
        spans = self._spans(len(self))
        for at in range(0, len(spans), driver_cores()):
            yield from in_threads(self._batch, spans[at : at + driver_cores()])

    def head(self, size: int) -> pa.Table:
        """The best `size` patterns."""
        spans = self._spans(min(size, len(self)))
        return pa.Table.from_batches(in_threads(self._batch, spans), PATTERNS)

    def to_arrow(self) -> pa.Table:
        return self.head(len(self))

    def longest_approximate(self) -> pa.RecordBatch:
        """The significant approximate pattern with the largest core, if there is one."""
        which, approximate = self.order[: self.significant], self.counted.approximate
        sizes = self.counted.core_size[which] * (0 if approximate is None else approximate[which])
        at = int(sizes.argmax()) if sizes.any() else len(self)
        return self._batch(slice(at, at + 1))

    @cached_property
    def _names(self) -> pa.Array:
        return pa.array(self.names, pa.string())

    def _spans(self, size: int) -> list[slice]:
        """Cut the first `size` ranks into batches."""
        mean_length = len(self.counted.in_core) // max(1, len(self)) + 1
        step = max(1, min(_BATCH, _BATCH_NAMES // mean_length))
        return [slice(start, min(start + step, size)) for start in range(0, size, step)]

    def _batch(self, span: slice) -> pa.RecordBatch:
        which = self.order[span]
        group = self.group[which]
        log_p, log_q = self.log_p[group], self.log_q[group]
        counted, rows = self.counted.take(which), self.rows
        return pattern_batch(counted, self._names, rows, log_p, log_q, self.alpha, span.start + 1)


def rank(
    counted: Counted,
    dataset: Dataset,
    settings: Settings,
    permutation_q: PermutationQ | None = None,
) -> Ranked:
    """Test, correct and order the patterns: by q, then p × multiplicity, then a, then names.

    If `counted.log_p` is given, it is used in place of a test of the cells.
    """
    patterns = counted.patterns
    response_size = counted.response_core_size.astype(np.int64)
    response = patterns.responses.items[patterns.responses.starts[:-1]]
    kind_of_side = response.astype(np.int64) if permutation_q else response_size
    tags = (kind_of_side << 32)[patterns.side] | counted.core_size
    keys = counted.cells
    if counted.log_p is not None:
        keys = np.column_stack([keys, counted.log_p.view(np.int64)])
    group, first = group_rows(keys, tags)
    weights, cells, side = (
        np.bincount(group),
        counted.cells.take(first, axis=0),
        patterns.side[first],
    )

    log_p = _test(cells, settings) if counted.log_p is None else counted.log_p[first]
    sizes = np.column_stack([response_size[side], counted.core_size[first]])
    classes, log_m, log_possible = _multiplicities(sizes, len(counted), dataset, settings)
    if permutation_q:
        log_q = permutation_q(response[side], log_p)
    else:
        log_q = corrections.log_q(log_p, weights, classes, log_m, log_possible, settings.correction)

    log_q, log_weighted = np.ceil(log_q / _GRID) * _GRID, np.rint((log_p + log_m[classes]) / _GRID)
    ranks = _dense_ranks(log_q, log_weighted, cells[:, 0])[group]
    order = sort_sets(patterns.explanatory, ranks, rank_sets(patterns.responses)[patterns.side])
    significant = int(weights[is_significant(log_q, settings.alpha)].sum())
    names = dataset.variables.name
    return Ranked(
        counted, order, group, log_p, log_q, significant, names, dataset.rows, settings.alpha
    )


def _test(cells: Integers, settings: Settings) -> Floats:
    """ln p of each table. Equal tables are tested once."""
    table, first = group_rows(cells)
    slices = np.array_split(cells.take(first, axis=0), len(first) // _BATCH + 1)
    tested = in_threads(lambda some: tests.log_p(some, settings.test, settings.alternative), slices)
    return np.concatenate(tested)[table]


def _multiplicities(
    sizes: Integers, reported: int, dataset: Dataset, settings: Settings
) -> tuple[Integers, Floats, Floats]:
    """Each group's class, and ln of each class's multiplicity and number of possible patterns."""
    if settings.family == "mined":
        log_m = np.log([max(1, reported)])
        return np.zeros(len(sizes), np.int64), log_m, log_m
    classes, first = group_rows(sizes)
    log_m, log_possible = np.zeros((2, len(first)))
    limits = {RESPONSE: settings.max_responses, EXPLANATORY: settings.max_explanatory}
    for (role, limit), size in zip(limits.items(), sizes[first].T):
        m = len(dataset.variables.usable(role, least_support(settings, dataset.rows)))
        log_m += corrections.log_multiplicity(size, m, limit)
        log_possible += corrections.log_choose(size, m)
    return classes, log_m, log_possible


def _dense_ranks(log_q: Floats, log_weighted: Floats, a: Integers) -> Integers:
    """Rank the groups by q, then p × multiplicity, then larger a. Ties share a rank."""
    order = np.argsort(log_weighted)
    order = order[np.argsort(log_q[order], kind="stable")]
    keys = _steps(log_q[order], log_weighted[order]) * (a.max(initial=0) + 1) - a[order]
    by_a = np.argsort(keys)
    ranks = np.empty(len(a), np.int64)
    ranks[order[by_a]] = _steps(keys[by_a])
    return ranks


def _steps(*columns: NDArray) -> Integers:
    """How many times the sorted columns have changed, at each position."""
    changed = np.zeros(len(columns[0]), np.bool_)
    for column in columns:
        changed[1:] |= column[1:] != column[:-1]
    return np.cumsum(changed)
