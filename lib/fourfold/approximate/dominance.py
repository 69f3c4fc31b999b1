"""Dropping each set that has a proper superset, on its own response side, of at least its value.

Sizes are taken from the longest down. The sets of a size that still stand then strike out their
subsets, 512 of them at a time: one walk down the prefix tree carries a bit for each, which stays
set while the path is a subset of it. Sets that are neighbours in the tree share most of the walk.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fourfold.approximate.trie import Ints, Trie
from fourfold.data.blocks import VECTOR, Words, aligned
from fourfold.data.sets import Sets
from fourfold.data.simd import any_set, load, lowest_bit, splat, store
from fourfold.execution.jit import inline, lean_kernel

_GRADES = 64
_AT_ONCE = 64 * VECTOR
_SHARE = 16 * _AT_ONCE  # sets in one call


class _Field(NamedTuple):
    """The sets, with their values also graded coarsely: 1 is the highest, and 0 out of play."""

    sets: Sets
    side: Ints
    values: NDArray[np.int64]
    grade: Ints
    trie: Trie
    weakest: Ints  # for each node, the greatest grade in play at or under it
    standing: NDArray[np.bool_]


class _Lanes(NamedTuple):
    """Bit k of each vector speaks of the kth striker."""

    having: Words  # for each variable, those that have it
    graded: Words  # for each grade, those that have it or a better one
    holding: Words  # for each depth, those that hold the path so far
    stack: NDArray[np.int64]


def undominated(
    sets: Sets, side: Ints, values: NDArray[np.int64], each: Callable[..., list]
) -> NDArray[np.int64]:
    """Which of some sorted, distinct sets stand. `each` is a `map` that may use threads."""
    trie, sizes = Trie.of(sets, side), sets.sizes
    cuts = np.quantile(values[:: len(values) // 2**16 + 1], np.arange(1, _GRADES) / _GRADES)
    grade = (_GRADES - np.searchsorted(cuts, values)).astype(np.int32)
    standing, variables = np.ones(len(side), np.bool_), int(trie.item.max()) + 1
    in_order = trie.member[trie.member >= 0]  # by size, then side, then sorted
    for level in np.split(in_order, np.flatnonzero(np.diff(sizes[in_order])) + 1)[:0:-1]:
        strikers = level[standing[level]]
        if len(strikers):
            size = int(sizes[level[0]])
            weakest = trie.greatest(grade * (standing & (sizes < size)))
            field = _Field(sets, side, values, grade, trie, weakest, standing)
            shares = np.array_split(strikers, len(strikers) // _SHARE + 1)
            each(functools.partial(_strike_with, field, variables, size), shares)
    return np.flatnonzero(standing)


def _strike_with(field: _Field, variables: int, size: int, strikers: Ints) -> None:
    having, graded, holding = (aligned(n * VECTOR) for n in (variables, _GRADES + 1, size + 1))
    _strike_all(field, strikers, _Lanes(having, graded, holding, np.empty((size + 1, 2), np.int64)))


@lean_kernel
def _strike_all(field: _Field, strikers: Ints, vectors: _Lanes) -> None:
    start = 0
    while start < len(strikers):
        side, stop = field.side[strikers[start]], start + 1
        while stop < min(len(strikers), start + _AT_ONCE) and field.side[strikers[stop]] == side:
            stop += 1
        _enter(field, strikers[start:stop], vectors)
        _strike(field, strikers[start:stop], vectors)
        for i in strikers[start:stop]:
            for item in field.sets.items[field.sets.starts[i] : field.sets.starts[i + 1]]:
                store(vectors.having, item * VECTOR, splat(0))
        start = stop


@inline
def _enter(field: _Field, strikers: Ints, vectors: _Lanes) -> None:
    for at in range(0, len(vectors.graded), VECTOR):
        store(vectors.graded, at, splat(0))
    for k, i in enumerate(strikers):
        bit = np.uint64(1) << np.uint64(k & 63)
        vectors.graded[field.grade[i] * VECTOR + (k >> 6)] |= bit
        for item in field.sets.items[field.sets.starts[i] : field.sets.starts[i + 1]]:
            vectors.having[item * VECTOR + (k >> 6)] |= bit
    for at in range(VECTOR, len(vectors.graded), VECTOR):
        store(vectors.graded, at, load(vectors.graded, at) | load(vectors.graded, at - VECTOR))
    store(vectors.holding, 0, splat(-1))


@inline
def _strike(field: _Field, strikers: Ints, vectors: _Lanes) -> None:
    """Walk the paths that some striker holds, and that lead to a set which it may beat."""
    trie, root, depth = field.trie, field.side[strikers[0]], 0
    node, end = np.uint64(trie.first[root]), np.uint64(trie.first[root + 1])
    while True:
        above = here = load(vectors.holding, depth * VECTOR)
        while node < end:
            here = above & load(vectors.having, trie.item[node] * VECTOR)
            here &= load(vectors.graded, field.weakest[node] * VECTOR)
            if any_set(here):
                break
            node += np.uint64(1)
        if node == end:
            if depth == 0:
                return
            depth -= 1
            node, end = np.uint64(vectors.stack[depth, 0]), np.uint64(vectors.stack[depth, 1])
            continue
        vectors.stack[depth, 0], vectors.stack[depth, 1] = node + np.uint64(1), end
        depth, member = depth + 1, trie.member[node]
        store(vectors.holding, depth * VECTOR, here)
        in_play = member >= 0 and field.standing[member]
        if in_play and _beats(field, strikers, vectors, depth, member):
            field.standing[member] = False
        node, end = np.uint64(trie.first[node]), np.uint64(trie.first[node + np.uint64(1)])


@inline
def _beats(field: _Field, strikers: Ints, vectors: _Lanes, depth: int, member: int) -> bool:
    """Whether one of the strikers that hold the path is worth as much as its set."""
    for w in range(VECTOR):
        word = (
            vectors.holding[depth * VECTOR + w] & vectors.graded[field.grade[member] * VECTOR + w]
        )
        while word:
            if field.values[strikers[w * 64 + lowest_bit(word)]] >= field.values[member]:
                return True
            word &= word - np.uint64(1)
    return False
