"""The last stages of mining: test each pattern, correct for multiplicity, and rank.

Millions of patterns have far fewer distinct tables. Patterns with the same table and the same core
sizes form a group, and the statistics are computed once for each group. Each thread groups its own
span of the patterns, so a few groups may be equal. They then tie, and get the same q.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fourfold.config import Settings
from fourfold.data.arrays import joined, pooled, stable_order, taken
from fourfold.data.dataset import EXPLANATORY, RESPONSE, Dataset
from fourfold.data.ordering import Placed, group_rows, rank_sets, sort_sets
from fourfold.data.patterns import Counted
from fourfold.data.sets import Sets
from fourfold.data.types import Floats, Integers
from fourfold.execution import driver_cores, in_threads, pipelined
from fourfold.mining.schema import PATTERNS
from fourfold.mining.table import Tested, is_significant, pattern_batch
from fourfold.mining.thresholds import least_support
from fourfold.stats import corrections, tests

_BATCH = 2**16  # patterns
_LEAST_SPAN, _SPAN = 2**13, 2**19  # patterns that a thread works on at once
_BATCH_NAMES = 2**24  # and at most about this many names, far below Arrow's 32-bit offsets
_GRID = 2.0**-40  # for logarithms, so that equal products of different p and M tie

PermutationQ = Callable[[NDArray[np.int32], Floats], Floats]
"""Gives ln q by permutation, from each entry's one response and its ln p."""


@dataclass(frozen=True)
class Ranked:
    """Tested patterns. `order` lists them best first, and groups are numbered likewise."""

    counted: Counted
    order: Integers
    group: Integers  # of each pattern
    member: Integers  # of each group, like the next two
    log_p: Floats
    log_q: Floats
    significant: int
    names: list[str]  # of the variables
    rows: int
    alpha: float

    def __len__(self) -> int:
        return len(self.order)

    def batches(self, size: int) -> Iterator[pa.RecordBatch]:
        """The best `size` patterns, made a few batches ahead of their use."""
        return pipelined(self._batch, self._spans(size))

    def head(self, size: int) -> pa.Table:
        """The best `size` patterns."""
        return pa.Table.from_batches(in_threads(self._batch, self._spans(size)), PATTERNS)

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
        """Cut the first `size` ranks into batches: one for each core at least, unless tiny."""
        size, mean_length = min(size, len(self)), len(self.counted.in_core) // max(1, len(self)) + 1
        for_a_core = max(_LEAST_SPAN, -(-size // driver_cores()))
        step = max(1, min(_BATCH, for_a_core, _BATCH_NAMES // mean_length))
        return [slice(start, min(start + step, size)) for start in range(0, size, step)]

    def _batch(self, span: slice) -> pa.RecordBatch:
        which = self.order[span]
        group = taken(self.group, which)
        used = slice(int(group.min(initial=len(self.member))), int(group.max(initial=0)) + 1)
        group -= used.start
        cells = self.counted.cells.take(self.member[used], axis=0)
        tested = Tested(cells, self.log_p[used], self.log_q[used], self.rows, self.alpha)
        return pattern_batch(self.counted, which, tested, group, self._names, span.start + 1)


class _Groups(NamedTuple):
    """Groups of patterns, each with its test."""

    member: Integers
    size: Integers
    kind: Integers  # its class, by the sizes of its two cores
    a: Integers
    log_p: Floats
    weighted: Floats  # ln of p × multiplicity


def rank(
    counted: Counted,
    dataset: Dataset,
    settings: Settings,
    permutation_q: PermutationQ | None = None,
) -> Ranked:
    """Test, correct and order the patterns: by q, then p × multiplicity, then a, then names.

    If `counted.log_p` is given, it is used in place of a test of the cells.
    """
    patterns, spans = counted.patterns, _equal_spans(len(counted))
    kinds, log_m, log_possible = _classes(counted, dataset, settings)
    response = patterns.responses.items[patterns.responses.starts[:-1]]
    apart = response if permutation_q else None
    tested = in_threads(partial(_tested, counted, kinds, apart, log_m, settings), spans)
    own, parts, orders = zip(*tested)
    merged, groups = _merged(parts, orders)
    if permutation_q:
        log_q = permutation_q(response[patterns.side[groups.member]], groups.log_p)
    else:
        weighed = groups.log_p, groups.size, groups.kind
        log_q = corrections.log_q(*weighed, log_m, log_possible, settings.correction)
    log_q = np.ceil(log_q / _GRID) * _GRID
    significant = int(groups.size.sum(where=is_significant(log_q, settings.alpha)))

    best, differs = _best_first(log_q, np.rint(groups.weighted / _GRID), groups.a)
    columns = [merged, groups.member, groups.size, groups.log_p, log_q]
    source, member, sizes, log_p, log_q = _in_order(columns, best)
    number, starts = pooled(len(best), np.int64), Sets.of_sizes(sizes, []).starts
    number[source] = np.arange(len(best))
    numbers = np.split(number, np.cumsum([len(part.size) for part in parts])[:-1])
    group = pooled(len(counted), np.int64)

    def placed(i: int) -> Placed:
        numbers[i].take(own[i], out=group[spans[i]], mode="clip")
        return Placed(spans[i], own[i], taken(starts, numbers[i]))

    places, ties = in_threads(placed, range(len(spans))), starts[np.append(differs, True)]
    sides = rank_sets(patterns.responses)
    order = sort_sets(patterns.explanatory, places, ties, patterns.side, sides)
    names, rows = dataset.variables.name, dataset.rows
    return Ranked(
        counted, order, group, member, log_p, log_q, significant, names, rows, settings.alpha
    )


def _equal_spans(size: int) -> list[slice]:
    """At least one span of patterns, and as many for each core unless they would be tiny."""
    cores = driver_cores()
    count = max(1, min(size // _LEAST_SPAN, -(-size // (cores * _SPAN)) * cores))
    return [slice(*ends) for ends in pairwise(size * i // count for i in range(count + 1))]


def _classes(
    counted: Counted, dataset: Dataset, settings: Settings
) -> tuple[Integers | None, Floats, Floats]:
    """The classes, and ln of each one's multiplicity and number of possible patterns.

    A pattern's class is its side's entry in the first array, plus the size of its core. None stands
    for one class of all the patterns.
    """
    if settings.family == "mined" or not len(counted):
        log_m = np.log([max(1, len(counted))])
        return None, log_m, log_m
    cores = counted.response_core_size, counted.core_size
    limits = {RESPONSE: settings.max_responses, EXPLANATORY: settings.max_explanatory}
    of_m, of_possible = [], []
    for (role, limit), core in zip(limits.items(), cores):
        m = len(dataset.variables.usable(role, least_support(settings, dataset.rows)))
        sizes = np.arange(core.max() + 1).clip(1, m)
        of_m.append(corrections.log_multiplicity(sizes, m, limit))
        of_possible.append(corrections.log_choose(sizes, m))
    kinds = cores[0].astype(np.int64) * len(of_m[1])
    return kinds, np.add.outer(*of_m).ravel(), np.add.outer(*of_possible).ravel()


def _tested(
    counted: Counted,
    kinds: Integers | None,
    apart: NDArray[np.int32] | None,
    log_m: Floats,
    settings: Settings,
    span: slice,
) -> tuple[Integers, _Groups, Integers]:
    """Each pattern's group within a span, those groups, and their order by p × multiplicity.

    Sides that differ in `apart` share no group.
    """
    side, keys, core = counted.patterns.side[span], counted.cells[span], counted.core_size[span]
    by_side = np.zeros(len(counted.response_core_size), np.int64) if kinds is None else kinds
    tags = taken(by_side if apart is None else by_side + apart * np.int64(2**32), side)
    tags += core
    if counted.log_p is not None:
        keys = np.column_stack([keys, counted.log_p[span].view(np.int64)])
    group, first = group_rows(keys, tags)
    kind = taken(tags, first) & (0 if kinds is None else 2**32 - 1)
    member = first + span.start
    cells = counted.cells.take(member, axis=0)
    if counted.log_p is None:
        log_p = tests.log_p(cells, settings.test, settings.alternative)
    else:
        log_p = counted.log_p[member]
    weighted = taken(log_m, kind)
    weighted += log_p
    groups = _Groups(member, np.bincount(group), kind, cells[:, 0], log_p, weighted)
    return group, groups, stable_order(weighted)


def _merged(parts: Sequence[_Groups], orders: Sequence[Integers]) -> tuple[Integers, _Groups]:
    """Where each group came from, and the groups of all the spans by p × multiplicity."""
    offsets = np.cumsum([0, *map(len, orders)])
    runs = joined([order + offset for order, offset in zip(orders, offsets)], np.int64)
    weighted = joined([part.weighted for part in parts], np.float64)
    order = taken(runs, np.argsort(taken(weighted, runs), kind="stable"))  # which merges the runs
    columns = in_threads(
        lambda x: taken(joined(x, x[0].dtype), order), list(zip(*parts)), len(order) > _BATCH
    )
    return order, _Groups(*columns)


def _in_order(columns: Sequence[NDArray], order: Integers) -> list[NDArray]:
    """Each column in the given order: on threads, unless starting them would take longer."""
    return in_threads(partial(taken, at=order), columns, len(order) > _BATCH)


def _best_first(log_q: Floats, weighted: Floats, a: Integers) -> tuple[Integers, NDArray[np.bool_]]:
    """Order groups, which ascend in `weighted`, by q, then by that, then by larger a.

    Also says which of them, in that order, do not tie with the one before.
    """
    order = stable_order(log_q)
    log_q, weighted, a = _in_order([log_q, weighted, a], order)
    keys = np.cumsum(_changes(log_q) | _changes(weighted), out=pooled(len(a), np.int64))
    keys *= a.max(initial=0) + 1
    keys -= a
    by_a = stable_order(keys)
    return taken(order, by_a), _changes(taken(keys, by_a))


def _changes(values: NDArray) -> NDArray[np.bool_]:
    """Whether each value differs from the one before it, as the first does."""
    changed = np.ones(len(values), np.bool_)
    np.not_equal(values[1:], values[:-1], out=changed[1:])
    return changed
