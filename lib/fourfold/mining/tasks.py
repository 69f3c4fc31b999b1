"""Dividing a search into tasks: which rows each one gets, and which patterns it must find.

Only rows with a response can support a pattern. If those fit a broadcast, every task gets them all,
and a share of the search tree. Otherwise the explanatory items are cut into ranges, and each
range's task gets the rows that have one of its items, as in parallel FP-growth (Li et al. 2008).
"""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fourfold.config import Settings
from fourfold.data.blocks import Block, Words, pack, unpack
from fourfold.data.dataset import EXPLANATORY, RESPONSE, Dataset
from fourfold.execution import Partitions, engine
from fourfold.execution.partitions import Key
from fourfold.mining import rows
from fourfold.mining.counting_kernels import core_sizes, count_indexed
from fourfold.mining.indexing import IndexedBlock, index_blocks
from fourfold.mining.tree import PatternBatch, Scope, Share, TreeSearch

_RANGES_PER_CORE = 2  # more would balance the tasks better, but send each row to more of them
_TASK_BYTES = 2**30  # of packed rows that one task is expected to hold


@dataclass(frozen=True)
class SearchTask:
    """One task's rows, and its share of the search tree."""

    blocks: list[Block]
    scope: Scope
    share: Share

    @cached_property
    def search(self) -> TreeSearch:
        return TreeSearch(self.blocks, self.scope)

    @cached_property
    def _indexed(self) -> list[IndexedBlock]:
        return index_blocks(self.blocks, self.scope.variables, pure=False)

    def within_limit(self, found: PatternBatch) -> PatternBatch:
        """Drop the patterns whose explanatory core exceeds the limit. Pruning leaves some in."""
        limit, patterns = self.scope.max_explanatory, found.patterns
        if limit is None:
            return found
        fits = patterns.explanatory.sizes <= limit
        unsure = patterns.take(np.flatnonzero(~fits))
        in_core = count_indexed(self._indexed, unsure, pure=False).in_core
        in_core[unsure.explanatory.starts[:-1]] = True  # the rows without it may be elsewhere
        fits[~fits] = core_sizes(unsure.explanatory, in_core) <= limit
        return PatternBatch(
            patterns.take(np.flatnonzero(fits)), found.support[fits], found.steps[fits]
        )


def scope_of(dataset: Dataset, least: int, settings: Settings) -> Scope:
    """The variables that are frequent enough to be in a pattern, and the limits on cores."""
    variables = dataset.variables
    responses, explanatory = (
        each[np.argsort(variables.core_rank[each])]
        for each in (variables.usable(RESPONSE, least), variables.usable(EXPLANATORY, least))
    )
    limited = settings.max_responses is not None and settings.max_responses < len(responses)
    return Scope(
        np.concatenate([responses, explanatory]),
        len(responses),
        settings.max_explanatory,
        settings.max_responses if limited else None,
        _distinct_rows(dataset, responses) if limited else None,
    )


@contextmanager
def search_tasks(
    dataset: Dataset, scope: Scope, settings: Settings
) -> Iterator[Partitions[SearchTask]]:
    """The tasks of a search, one in each partition. They are valid within the context."""
    limit = settings.broadcast_limit
    variables, responses = scope.variables, scope.variables[: scope.responses]
    fits = rows.fits_broadcast(dataset, limit)
    # Cores are defined on all the rows, so a limit on them needs those without a response too.
    keep_all = fits or scope.max_explanatory is not None
    share_kept = 1 if keep_all else min(1, dataset.variables.ones[responses].sum() / dataset.rows)
    blocks = dataset.blocks.flat_map(
        lambda block: (
            [block.only(variables)] if keep_all else rows_with(block.only(variables), responses)
        )
    )
    if fits or dataset.nbytes * share_kept <= limit:
        with engine().broadcast(blocks.gather()) as sent:
            parts = engine().cores  # no more, as each task builds its own bitsets to search
            shares = engine().distribute([Share(part, parts) for part in range(parts)])
            yield shares.map(lambda share: SearchTask(sent.value, scope, share))
        return

    ranges = _ranges(dataset, scope, dataset.nbytes * share_kept)

    def send(block: Block) -> Iterator[tuple[Key, Block]]:
        for i, items in enumerate(ranges):
            yield from (((i,), x) for x in rows_with(block, variables[items.start : items.stop]))

    def receive(i: int, received: Iterable[list[Block]]) -> list[SearchTask]:
        return [SearchTask(blocks, scope, Share(first_items=ranges[i])) for blocks in received]

    shuffled = engine().adopt(blocks).flat_map(send).regroup(len(ranges))
    yield shuffled.map_partitions(receive)


def rows_with(block: Block, variables: NDArray[np.int32]) -> list[Block]:
    """The block's rows that have any of the variables, if there are such rows."""
    at = np.flatnonzero(unpack(block.ones.union(variables), block.rows))
    return [block.take(at)] if len(at) else []


def _ranges(dataset: Dataset, scope: Scope, nbytes: float) -> list[range]:
    """Ranges of explanatory items with about equal numbers of 1s, each of one item or more."""
    ones = np.cumsum(dataset.variables.ones[scope.variables[scope.responses :]])
    number = _RANGES_PER_CORE * engine().cores
    if nbytes > _TASK_BYTES:  # a row goes to as many ranges as it has items, at the most
        number = max(number, int(nbytes * ones[-1] / dataset.rows / _TASK_BYTES))
    number = min(number, len(ones))
    cuts = np.searchsorted(ones, np.arange(1, number) * (ones[-1] / number), side="right")
    edges = (scope.responses + np.unique([0, *cuts, len(ones)])).tolist()
    return [range(start, stop) for start, stop in itertools.pairwise(edges)]


def _distinct_rows(dataset: Dataset, variables: NDArray[np.int32]) -> Words:
    """The variables' bitsets over the distinct rows of their columns, which give the same cores."""

    def distinct(block: Block) -> NDArray[np.uint8]:
        flags = unpack(block.ones.bitsets(variables), block.rows)
        return np.unique(np.packbits(flags.T, axis=1), axis=0)

    ways = dataset.blocks.reduce(distinct, lambda x, y: np.unique(np.vstack([x, y]), axis=0))
    return pack(np.unpackbits(ways, axis=1, count=len(variables)).T.astype(np.bool_))
