"""Dividing a search into tasks: which rows each one gets, and which patterns it must find.

Only rows with a response can support a pattern. If those fit a broadcast, every task gets them all,
and a share of the search tree. Otherwise each task gets the rows of one prefix (`prefixes.py`).
"""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fourfold.config import Settings
from fourfold.data.blocks import Block, pack, unpack
from fourfold.data.dataset import EXPLANATORY, RESPONSE, Dataset
from fourfold.data.types import Words
from fourfold.execution import Broadcast, Partitions, engine
from fourfold.mining import prefixes, rows
from fourfold.mining.counting_kernels import core_sizes, count_indexed
from fourfold.mining.indexing import IndexedBlock, index_blocks
from fourfold.mining.item_rows import ItemRows
from fourfold.mining.prefixes import chunks_of
from fourfold.mining.tree import Branch, PatternBatch, Root, Scope, Share, TreeSearch

Searches = Sequence[Sequence[Branch]]
"""Searches of the same rows. The branches of one search have no pattern in common."""


@dataclass(frozen=True)
class SearchTask:
    """One task's rows, and its part of each search that it has a part in."""

    blocks: list[Block]
    scope: Scope
    share: Share
    branches: dict[int, Sequence[Branch]]  # by the number of their search
    has_all_rows: bool = False
    root: Root | None = None  # of the blocks, if tasks can share one

    @cached_property
    def tree(self) -> TreeSearch:
        return TreeSearch(self.root or Root.of(self.blocks, self.scope), self.scope)

    def with_share(self, share: Share) -> "SearchTask":
        """Another part of the same searches. It uses this task's tree, so they must take turns."""
        other = copy.copy(self)
        vars(other).update(share=share, tree=self.tree)
        return other

    def within_limit(self, found: PatternBatch) -> PatternBatch:
        """Drop the patterns whose explanatory core exceeds the limit, if the task can tell.

        The walk prunes by a lower bound on that size, and most of what it leaves may be too long.
        """
        limit, patterns = self.scope.max_explanatory, found.patterns
        if limit is None or not self.has_all_rows:
            return found
        in_core = count_indexed(self._indexed, patterns, pure=False).in_core
        fits = np.flatnonzero(core_sizes(patterns.explanatory, in_core) <= limit)
        return PatternBatch(patterns.take(fits), found.support[fits], found.steps[fits])

    @cached_property
    def _indexed(self) -> list[IndexedBlock]:
        return index_blocks(self.blocks, self.scope.variables, pure=False)


class Plan(NamedTuple):
    """The tasks of some searches, and the patterns that were found while planning them."""

    tasks: Partitions[SearchTask]
    sizes: NDArray[np.int64]  # for each search, the number of its tasks
    found: dict[int, PatternBatch]  # by search
    floors: NDArray[np.int64]  # for each search, the support from which the plan is complete
    rows: Broadcast[list[Block]] | None = None  # those that every task gets, if they are the same


Planner = Callable[[Searches, float], Plan]
"""Plans searches. One that needs more than so many prefixes gets a floor."""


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
def planning(dataset: Dataset, scope: Scope, settings: Settings) -> Iterator[Planner]:
    """Put the rows within reach of tasks. Plans are valid within the context."""
    limit, variables = settings.broadcast_limit, scope.variables
    responses, ones = variables[: scope.responses], dataset.variables.ones[variables]
    kept = min(dataset.rows, int(ones[: scope.responses].sum()))  # rows with a response, at most
    fits = rows.fits_broadcast(dataset, limit)
    if fits or dataset.nbytes * kept / dataset.rows <= limit:
        blocks = dataset.blocks
        if not rows.are_shared():
            blocks = blocks.map(lambda block: block.only(variables))
        blocks = blocks if fits else blocks.flat_map(lambda block: rows_with(block, responses))
        with engine().broadcast(blocks.gather()) as sent:
            root = Root.of(sent.value, scope) if rows.are_shared() else None

            def shared(searches: Searches, _: float) -> Plan:
                parts = engine().cores  # no more, as each task walks the top of the tree
                tasks = engine().distribute([Share(part, parts) for part in range(parts)])
                branches, sizes = dict(enumerate(searches)), np.full(len(searches), parts)
                made = tasks.map(
                    lambda share: SearchTask(sent.value, scope, share, branches, fits, root)
                )
                return Plan(made, sizes, {}, 0 * sizes, sent)

            yield shared
        return
    chunks = chunks_of(engine().adopt(dataset.blocks), scope, ones / dataset.rows).cache()
    most_rows = limit * dataset.rows / dataset.nbytes
    yield partial(_shuffled, prefixes.Table(chunks, scope, kept, most_rows))
    chunks.release()


def _shuffled(table: prefixes.Table, searches: Searches, most_prefixes: float) -> Plan:
    """Split the searches by prefix, and send each task its rows."""
    parts, found, floors = prefixes.split(table, searches, most_prefixes)
    scope, tasks = table.scope, engine().distribute(list[SearchTask]())

    def task(received: list[tuple[prefixes.Part, ItemRows]]) -> SearchTask:
        part, block = received[0][0], ItemRows.join([x for _, x in received]).block(scope.variables)
        return SearchTask([block], scope, Share(), {part.search: [part.branch]})

    if parts:
        tasks = prefixes.shuffle(parts, table).map(task)
    sizes = np.bincount([part.search for part in parts], minlength=len(searches))
    return Plan(tasks, sizes, found, floors)


def rows_with(block: Block, variables: NDArray[np.int32]) -> list[Block]:
    """The block's rows that have any of the variables, if there are such rows."""
    at = np.flatnonzero(unpack(block.ones.union(variables), block.rows))
    return [block.take(at)] if len(at) else []


def _distinct_rows(dataset: Dataset, variables: NDArray[np.int32]) -> Words:
    """The variables' bitsets over the distinct rows of their columns, which give the same cores."""

    def distinct(block: Block) -> NDArray[np.uint8]:
        flags = unpack(block.ones.bitsets(variables), block.rows)
        return np.unique(np.packbits(flags.T, axis=1), axis=0)

    ways = dataset.blocks.reduce(distinct, lambda x, y: np.unique(np.vstack([x, y]), axis=0))
    return pack(np.unpackbits(ways, axis=1, count=len(variables)).T.astype(np.bool_))
