"""Dividing a search by prefix, where the rows are too many to broadcast.

The top of the tree of closed sets is grown a level at a time, by counting every item in each node's
rows where those lie (count distribution: Agrawal and Shafer 1996). A node that has few enough rows
becomes a task, with its small siblings, and its rows are shuffled to it (as in parallel FP-growth:
Li et al. 2008). So no task holds many rows, however dense the table is.
"""

import heapq
from collections.abc import Iterator, Sequence
from operator import add
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fourfold import progress
from fourfold.data.blocks import BLOCK_ROWS, LIST_BELOW, Block
from fourfold.data.patterns import Patterns
from fourfold.data.sets import Sets
from fourfold.execution import Partitions, engine
from fourfold.execution.partitions import Key
from fourfold.mining.item_rows import ItemRows, add_supports, choose
from fourfold.mining.rows import in_chunks
from fourfold.mining.tree import Branch, PatternBatch, Prefix, Scope

_TASKS_PER_CORE = 2  # more would balance them better, but send each row to more of them
_COUNTS_AT_ONCE = 2**22  # nodes × items in one pass over the rows
_CHUNKS_AT_ONCE = 32  # from which a task's rows are taken in one message

IN_PLACE = 1000
"""Counting a row costs about this many times less than sending it.

So where every pattern has more than this fraction of the rows, and the items are no more than this
many, the whole tree is counted in place.
"""

_NODE = np.dtype(
    [
        *((name, np.int32) for name in ("branch", "search")),
        ("parent", np.int64),  # its place among the closed sets
        ("item", np.int32),  # which it adds to its parent
        ("first", np.int32),  # the first item that may still be added
        ("support", np.int64),
        ("steps", np.int32, 2),  # the responses and the explanatory items that were added
        ("run", np.int64),  # the same for siblings with no large one between them
    ]
)
Nodes = NDArray[np.void]


class Table(NamedTuple):
    """The rows that have a response."""

    chunks: Partitions[ItemRows]
    scope: Scope
    rows: int  # at most
    most_rows: float  # that one task may hold


class Part(NamedTuple):
    """A task. It needs the rows that have its prefix and any of `items`."""

    search: int
    branch: Branch
    items: NDArray[np.int32]
    rows: int  # at most


def chunks_of(blocks: Partitions[Block], scope: Scope, shares: NDArray) -> Partitions[ItemRows]:
    """The rows that have a response, a block's worth at a time. `shares` is each item's density."""
    variables, dense = scope.variables, np.flatnonzero(shares >= LIST_BELOW).astype(np.int32)

    def chunks(_: int, partition: Iterator[Block]) -> Iterator[ItemRows]:
        parts = []
        for block in partition:
            if (wanted := block.ones.union(variables[: scope.responses])).any():
                parts.append(ItemRows.of(block.ones, variables, dense).take(wanted))
            if 64 * sum(len(each.bits) for each in parts) >= BLOCK_ROWS:
                yield ItemRows.join(parts)
                parts = []
        if parts:
            yield ItemRows.join(parts)

    return blocks.map_partitions(chunks)


def split(
    table: Table, searches: Sequence[Sequence[Branch]], most: float
) -> tuple[list[Part], dict[int, PatternBatch], NDArray[np.int64]]:
    """The tasks, each search's patterns that are in none, and the support from which that is all.

    A search that has more than `most` nodes keeps those with the highest supports.
    """
    branches, items = [branch for each in searches for branch in each], len(table.scope.variables)
    floors, nodes = np.zeros(len(searches), np.int64), np.zeros(len(branches), _NODE)
    nodes["branch"], nodes["item"] = range(len(branches)), [each.seed for each in branches]
    nodes["search"] = np.repeat(np.arange(len(searches)), [len(each) for each in searches])
    shares = np.array([each.threshold for each in branches]) / table.rows
    in_place = (shares * IN_PLACE >= 1) & (items <= IN_PLACE)
    closed, sets = np.zeros(1, _NODE), Sets.of([[]])  # first, the parent of every seed
    small, limit = nodes[:0], table.most_rows
    while len(nodes):
        progress.detail(f"counting {len(nodes):,} prefixes")
        step, level = max(1, _COUNTS_AT_ONCE // items), []
        for some in (nodes[start : start + step] for start in range(0, len(nodes), step)):
            kept, closures, children = _expand(table, some, sets.take(some["parent"]), branches)
            children["parent"] += len(closed)
            closed, sets = np.append(closed, kept), Sets.concatenate([sets, closures])
            level.append(children[children["support"] >= floors[children["search"]]])
        nodes = np.concatenate(level)
        floors = np.maximum(floors, _floors([closed[1:], small, nodes], len(searches), most))
        small, nodes = (x[x["support"] >= floors[x["search"]]] for x in (small, nodes))
        sent = small["support"].sum() + nodes["support"].sum()
        limit = max(1, min(table.most_rows / 2, sent / _TASKS_PER_CORE / engine().cores))
        is_large = (nodes["support"] > limit) | in_place[nodes["branch"]]
        nodes["run"] = np.cumsum(is_large)
        small, nodes = np.append(small, nodes[~is_large]), nodes[is_large]
    parts = list(_parts(small, closed, sets, branches, floors, limit))
    return parts, _patterns(closed, sets, table.scope.responses), floors


def _expand(
    table: Table, nodes: Nodes, parents: Sets, branches: Sequence[Branch]
) -> tuple[Nodes, Sets, Nodes]:
    """The nodes that pass LCM's test, their closed sets, and their frequent children."""
    scope, supports = table.scope, _supports(table, nodes, parents)
    nodes["support"] = supports[np.arange(len(nodes)), nodes["item"]]  # a seed's is new
    is_open = np.arange(len(table.scope.variables)) >= nodes["first"][:, None]
    thresholds = np.zeros(len(nodes), np.int64)
    for branch in np.unique(nodes["branch"]):
        own = nodes["branch"] == branch
        is_open[np.ix_(own, branches[branch].without)] = False
        thresholds[own] = branches[branch].threshold
    covers = supports == nodes["support"][:, None]
    has = covers & is_open
    has[parents.owners, parents.items] = has[np.arange(len(nodes)), nodes["item"]] = True
    kept = (scope.unclosed | ~(covers & ~has).any(axis=1)) & (nodes["support"] >= thresholds)

    is_open &= ~covers & (supports >= thresholds[:, None])
    is_open[nodes["steps"][:, 0] >= (scope.max_responses or np.inf), : scope.responses] = False
    is_open[nodes["steps"][:, 1] >= (scope.max_explanatory or np.inf), scope.responses :] = False
    parent, item = np.nonzero(is_open[kept])
    children = nodes[kept][parent]
    children["parent"], children["item"], children["first"] = parent, item, item + 1
    children["support"] = supports[kept][parent, item]
    children["steps"] += np.column_stack([item < scope.responses, item >= scope.responses])
    return nodes[kept], Sets.of_sizes(has[kept].sum(axis=1), np.nonzero(has[kept])[1]), children


def _supports(table: Table, nodes: Nodes, parents: Sets) -> NDArray[np.int64]:
    """[nodes, items]: `add_supports` over all the rows."""
    shape = len(nodes), len(table.scope.variables)

    def count(_: int, chunks: Iterator[ItemRows]) -> list[NDArray[np.int64]]:
        supports, (sets, last, first) = np.zeros(shape, np.int64), sent.value
        for chunk in chunks:
            add_supports(chunk.by_item(shape[1]), sets, last, first, supports)
        return [supports]

    with engine().broadcast((parents, nodes["item"].copy(), nodes["first"].copy())) as sent:
        return table.chunks.map_partitions(count).reduce(np.asarray, add)


def _floors(parts: list[Nodes], searches: int, most: float) -> NDArray[np.int64]:
    """For each search, the lowest support that no more than `most` of its nodes reach."""
    search, support = (np.concatenate([x[name] for x in parts]) for name in ("search", "support"))
    floors = np.zeros(searches, np.int64)
    for i in np.flatnonzero(np.bincount(search) > most):
        floors[i] = np.sort(support[search == i])[-int(most) - 1] + 1
    return floors


def _parts(
    small: Nodes,
    closed: Nodes,
    sets: Sets,
    branches: Sequence[Branch],
    floors: NDArray,
    limit: float,
) -> Iterator[Part]:
    """Join neighbouring siblings into tasks of about `limit` rows, and fewer than twice as many."""
    keys = np.array([small["parent"], small["run"], np.cumsum(small["support"]) // limit])
    for some in np.split(small, np.flatnonzero(np.diff(keys).any(axis=0)) + 1)[: len(small)]:
        node, branch = some[0], branches[some[0]["branch"]]
        steps = (node if len(some) == 1 else closed[node["parent"]])["steps"][1]
        prefix = Prefix(sets.at(node["parent"]), range(node["item"], some[-1]["first"]), steps)
        threshold = max(branch.threshold, floors[node["search"]])
        branch = branch._replace(threshold=threshold, prefix=prefix)
        yield Part(int(node["search"]), branch, some["item"].copy(), int(some["support"].sum()))


def _patterns(closed: Nodes, sets: Sets, responses: int) -> dict[int, PatternBatch]:
    """The closed sets that have an explanatory item, by search."""
    left, right = sets.where(sets.items < responses), sets.where(sets.items >= responses)
    found = {}
    for search in np.unique(closed["search"]).tolist():
        at = np.flatnonzero((closed["search"] == search) & (right.sizes > 0))
        side = np.arange(len(at), dtype=np.int32)
        patterns, _ = Patterns(left.take(at), side, right.take(at)).with_distinct_sides()
        found[search] = PatternBatch(patterns, closed["support"][at], closed["steps"][at, 1])
    return found


def shuffle(parts: Sequence[Part], table: Table) -> Partitions[list[tuple[Part, ItemRows]]]:
    """Each part's rows, in partitions of about equal numbers of rows."""
    items, count = len(table.scope.variables), min(len(parts), _TASKS_PER_CORE * engine().cores)
    loads, placed = [(0, partition) for partition in range(count)], []
    for i, part in enumerate(sorted(parts, key=lambda part: -part.rows)):
        load, partition = loads[0]
        heapq.heapreplace(loads, (load + part.rows, partition))
        placed.append(((partition, i), part))

    def send(_: int, chunks: Iterator[ItemRows]) -> Iterator[tuple[Key, tuple[Part, ItemRows]]]:
        for rows in map(ItemRows.join, in_chunks(chunks, _CHUNKS_AT_ONCE)):
            index = rows.by_item(items)
            for key, part in placed:
                if choose(index, part.branch.prefix.common, part.items):
                    yield key, (part, rows.take(index.chosen))

    return table.chunks.map_partitions(send).regroup(count)
