"""Dominance: drop each set that has a proper superset of at least its value, on its response side.

Sizes are taken from the longest down, and the undominated sets of each size mark their subsets. One
walk down the prefix tree serves 512 of these supersets, with a bit for each that stays set while
the path is a subset of it. A walk for each set was 30 times slower on the toxcast benchmark.
"""

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fourfold.approximate.trie import Trie
from fourfold.data.blocks import VECTOR, aligned
from fourfold.data.sets import Sets
from fourfold.data.simd import any_set, load, lowest_bit, splat, store
from fourfold.data.types import Indices, Words
from fourfold.execution import in_threads
from fourfold.execution.jit import inline, lean_kernel

_RANKS = 64
_AT_ONCE = 64 * VECTOR
_PER_TASK = 16 * _AT_ONCE


class _State(NamedTuple):
    """The sets, with the quantile of each value as a coarse rank that prunes the walk."""

    sets: Sets
    side: Indices
    values: NDArray[np.int64]
    rank: Indices  # from 1, for the highest values
    trie: Trie
    weakest: Indices  # for each node, the greatest rank of a set still to be tested under it, or 0
    kept: NDArray[np.bool_]


class _Walk(NamedTuple):
    """Bitsets over the supersets of one walk, and its stack."""

    having: Words  # for each variable, those that have it
    ranked: Words  # for each rank, those that have it or a better one
    containing: Words  # for each depth, those that contain the path so far
    stack: NDArray[np.int64]


def undominated(sets: Sets, side: Indices, values: NDArray[np.int64]) -> NDArray[np.int64]:
    """The positions of the undominated ones among some sorted, distinct sets."""
    trie, sizes = Trie.of(sets, side), sets.sizes
    cuts = np.quantile(values[:: len(values) // 2**16 + 1], np.arange(1, _RANKS) / _RANKS)
    rank = (_RANKS - np.searchsorted(cuts, values)).astype(np.int32)
    kept, variables = np.ones(len(side), np.bool_), int(trie.item.max()) + 1
    in_order = trie.member[trie.member >= 0]  # by size, then side, then sorted
    for level in np.split(in_order, np.flatnonzero(np.diff(sizes[in_order])) + 1)[:0:-1]:
        supersets = level[kept[level]]
        if len(supersets):
            size = int(sizes[level[0]])
            weakest = trie.greatest(rank * (kept & (sizes < size)))
            state = _State(sets, side, values, rank, trie, weakest, kept)
            tasks = np.array_split(supersets, len(supersets) // _PER_TASK + 1)
            in_threads(functools.partial(_mark_subsets, state, variables, size), tasks)
    return np.flatnonzero(kept)


def _mark_subsets(state: _State, variables: int, size: int, supersets: Indices) -> None:
    having, ranked, containing = (aligned(n * VECTOR) for n in (variables, _RANKS + 1, size + 1))
    _mark_in_groups(
        state, supersets, _Walk(having, ranked, containing, np.empty((size + 1, 2), np.int64))
    )


@lean_kernel
def _mark_in_groups(state: _State, supersets: Indices, walk: _Walk) -> None:
    """Mark the sets that `supersets` dominate, in one walk for each group of them."""
    start = 0
    while start < len(supersets):
        side, stop = state.side[supersets[start]], start + 1
        while stop < min(len(supersets), start + _AT_ONCE) and state.side[supersets[stop]] == side:
            stop += 1
        _fill(state, supersets[start:stop], walk)
        _mark(state, supersets[start:stop], walk)
        for i in supersets[start:stop]:
            for item in state.sets.items[state.sets.starts[i] : state.sets.starts[i + 1]]:
                store(walk.having, item * VECTOR, splat(0))
        start = stop


@inline
def _fill(state: _State, supersets: Indices, walk: _Walk) -> None:
    """Fill the bitsets for one walk."""
    for at in range(0, len(walk.ranked), VECTOR):
        store(walk.ranked, at, splat(0))
    for k, i in enumerate(supersets):
        bit = np.uint64(1) << np.uint64(k & 63)
        walk.ranked[state.rank[i] * VECTOR + (k >> 6)] |= bit
        for item in state.sets.items[state.sets.starts[i] : state.sets.starts[i + 1]]:
            walk.having[item * VECTOR + (k >> 6)] |= bit
    for at in range(VECTOR, len(walk.ranked), VECTOR):
        store(walk.ranked, at, load(walk.ranked, at) | load(walk.ranked, at - VECTOR))
    store(walk.containing, 0, splat(-1))


@inline
def _mark(state: _State, supersets: Indices, walk: _Walk) -> None:
    """Walk the paths that lie within some superset and lead to a set which it may dominate."""
    trie, root, depth = state.trie, state.side[supersets[0]], 0
    node, end = np.uint64(trie.first[root]), np.uint64(trie.first[root + 1])
    while True:
        above = here = load(walk.containing, depth * VECTOR)
        while node < end:
            here = above & load(walk.having, trie.item[node] * VECTOR)
            here &= load(walk.ranked, state.weakest[node] * VECTOR)
            if any_set(here):
                break
            node += np.uint64(1)
        if node == end:
            if depth == 0:
                return
            depth -= 1
            node, end = np.uint64(walk.stack[depth, 0]), np.uint64(walk.stack[depth, 1])
            continue
        walk.stack[depth, 0], walk.stack[depth, 1] = node + np.uint64(1), end
        depth, member = depth + 1, trie.member[node]
        store(walk.containing, depth * VECTOR, here)
        to_test = member >= 0 and state.kept[member]
        if to_test and _is_dominated(state, supersets, walk, depth, member):
            state.kept[member] = False
        node, end = np.uint64(trie.first[node]), np.uint64(trie.first[node + np.uint64(1)])


@inline
def _is_dominated(state: _State, supersets: Indices, walk: _Walk, depth: int, member: int) -> bool:
    """Whether a superset that contains the path has at least the value of the set `member`."""
    for w in range(VECTOR):
        word = walk.containing[depth * VECTOR + w] & walk.ranked[state.rank[member] * VECTOR + w]
        while word:
            if state.values[supersets[w * 64 + lowest_bit(word)]] >= state.values[member]:
                return True
            word &= word - np.uint64(1)
    return False
