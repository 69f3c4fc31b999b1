"""A prefix tree of the explanatory sides for each response side."""

from typing import NamedTuple

import numpy as np

from fourfold.data.sets import Sets
from fourfold.data.types import Indices
from fourfold.execution.jit import inline, kernel, lean_kernel


class Trie(NamedTuple):
    """Node s is the root of response side s. Nodes are numbered by depth, then in sorted order."""

    item: Indices  # the last variable of a node's path
    first: Indices  # the children of node n are first[n] to first[n + 1] − 1, by ascending item
    member: Indices  # the set that is the node's path, or −1

    @classmethod
    def of(cls, sets: Sets, side: Indices) -> "Trie":
        """From sorted sets, distinct within each side."""
        per_side = np.bincount(side)
        most = len(per_side) + len(sets.items)  # pages that stay unused cost nothing
        trie = cls(np.zeros(most, np.int32), *np.empty((2, most + 1), np.int32))
        spans = np.empty((most, 2), np.int32)
        spans[: len(per_side), 1] = np.cumsum(per_side)
        spans[: len(per_side), 0] = spans[: len(per_side), 1] - per_side
        order = np.argsort(side, kind="stable").astype(np.int32)
        nodes = _build(trie, sets, order, spans, len(per_side), int(sets.items.max()) + 1)
        return cls(trie.item[:nodes], trie.first[: nodes + 1], trie.member[:nodes])

    def greatest(self, values: Indices) -> Indices:
        """For each node, the greatest of the sets' `values` at or under it, and 0 at the least."""
        found = np.empty(len(self.item), np.int32)
        _greatest(self, values, found)
        return found


@inline
def insert_sorted(items: Indices, start: int, end: int, item: int) -> None:
    """Add to the sorted run `items[start:end]`, which grows by one."""
    while end > start and items[end - 1] > item:
        items[end] = items[end - 1]
        end -= 1
    items[end] = item


@kernel
def _build(
    trie: Trie, sets: Sets, order: Indices, spans: Indices, roots: int, variables: int
) -> int:
    """Radix sort, first item first. The sets at or under node n are `order[slice(*spans[n])]`."""
    owners, keys = np.empty_like(order), np.empty_like(order)
    slot, seen = np.zeros(variables, np.int32), np.empty(variables, np.int32)
    nodes, node, depth, level_end = roots, 0, 0, roots
    while node < nodes:
        if node == level_end:
            depth, level_end = depth + 1, nodes
        trie.first[node], trie.member[node] = nodes, -1
        longer = distinct = 0
        for at in range(spans[node, 0], spans[node, 1]):
            place = sets.starts[order[at]] + depth
            if place == sets.starts[order[at] + 1]:
                trie.member[node] = order[at]
            else:
                owners[longer], keys[longer] = order[at], sets.items[place]
                longer += 1
        for i in range(longer):
            if slot[keys[i]] == 0:
                insert_sorted(seen, 0, distinct, keys[i])
                distinct += 1
            slot[keys[i]] += 1
        at = spans[node, 0]
        for item in seen[:distinct]:
            trie.item[nodes], spans[nodes, 0], spans[nodes, 1] = item, at, at + slot[item]
            slot[item], at, nodes = at, at + slot[item], nodes + 1
        for i in range(longer):
            order[slot[keys[i]]] = owners[i]
            slot[keys[i]] += 1
        for item in seen[:distinct]:
            slot[item] = 0
        node += 1
    trie.first[nodes] = nodes
    return nodes


@lean_kernel
def _greatest(trie: Trie, values: Indices, found: Indices) -> None:
    for node in range(len(found) - 1, -1, -1):
        most = values[trie.member[node]] if trie.member[node] >= 0 else 0
        for child in range(np.uint64(trie.first[node]), np.uint64(trie.first[node + 1])):
            most = max(most, found[child])
        found[node] = most
