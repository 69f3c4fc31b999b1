"""Kernels that sort, relabel and gather the members of millions of small sets."""

import numpy as np
from numpy.typing import NDArray

from fourfold.data.arrays import pooled
from fourfold.data.sets import Sets
from fourfold.data.simd import load, lowest_bit, prefetch, store
from fourfold.execution.jit import inline, lean_kernel

_VECTOR_BYTES = 64


def marks_for(bound: int) -> NDArray[np.uint64]:
    """The scratch space that `sort_distinct` needs for values below `bound`."""
    return np.zeros(bound // 64 + 1, np.uint64)


@inline
def sort_distinct(values: NDArray[np.int32], start: int, stop: int, marks: NDArray) -> None:
    """Sort `values[start:stop]`, which are distinct. `marks` is all 0 before and after.

    Marking the values in a bitset and reading it back has no unpredictable branch for each pair, so
    it beats insertion wherever the bitset is not much longer than the set.
    """
    size = stop - start
    if size * size < 4 * len(marks) + 16:
        for i in range(start + 1, stop):
            value, j = values[np.uint64(i)], i
            while j > start and values[np.uint64(j - 1)] > value:
                values[np.uint64(j)] = values[np.uint64(j - 1)]
                j -= 1
            values[np.uint64(j)] = value
        return
    for i in range(start, stop):
        value = values[np.uint64(i)]
        marks[np.uint64(value >> 6)] |= np.uint64(1) << np.uint64(value & 63)
    for w in range(len(marks)):
        word, marks[w] = marks[w], 0
        while word:
            values[np.uint64(start)] = w * 64 + lowest_bit(word)
            word &= word - np.uint64(1)
            start += 1


def relabel(
    sets: Sets, labels: NDArray[np.int32], flags: NDArray[np.bool_]
) -> tuple[Sets, NDArray[np.bool_]]:
    """Replace each member i by `labels[i]` and sort every set. A member's flag moves with it."""
    bound = int(labels.max(initial=0)) + 1
    items, moved = pooled(len(flags), np.int32), pooled(len(flags), np.bool_)
    _relabel(sets, labels, flags, items, moved, marks_for(bound), np.empty(bound, np.bool_))
    return Sets(sets.starts, items), moved


@lean_kernel
def _relabel(
    sets: Sets,
    labels: NDArray[np.int32],
    flags: NDArray[np.bool_],
    items: NDArray[np.int32],
    moved: NDArray[np.bool_],
    marks: NDArray[np.uint64],
    flag_of: NDArray[np.bool_],
) -> None:
    """The loop of `relabel`, which fills `items` and `moved`."""
    for i in range(len(sets.starts) - 1):
        start, stop = sets.starts[i], sets.starts[i + 1]
        for j in range(np.uint64(start), np.uint64(stop)):
            items[j] = label = labels[np.uint32(sets.items[j])]
            flag_of[np.uint32(label)] = flags[j]
        sort_distinct(items, start, stop, marks)
        for j in range(np.uint64(start), np.uint64(stop)):
            moved[j] = flag_of[np.uint32(items[j])]


def take_members(sets: Sets, which: NDArray[np.int64], *beside: NDArray) -> tuple[Sets, ...]:
    """`Sets.take`, compiled, for `sets` and for each array `beside` that is parallel to its items.

    It is 3.6 times as fast as `Sets.take` on a million patterns. That one remains for encoding,
    which should not have to load the compiler.
    """
    first, starts = pooled(len(which), np.int64), pooled(len(which) + 1, np.int64)
    starts[0] = 0
    _locate(sets.starts, which, first, starts)
    return tuple(_copied(source, first, starts) for source in (sets.items, *beside))


def take_ranges(items: NDArray[np.int32], first: NDArray[np.int64], stop: NDArray) -> Sets:
    """The sets `items[first[i]:stop[i]]`."""
    return _copied(items, first, Sets.of_sizes(stop - first, []).starts)


def _copied(source: NDArray, first: NDArray[np.int64], starts: NDArray[np.int64]) -> Sets:
    """The sets with these `starts`, whose members are copied from `first` on."""
    target = pooled(starts[-1] * source.itemsize + _VECTOR_BYTES, np.uint8)
    _copy(source.view(np.uint8), source.itemsize, first, starts, target)
    return Sets(starts, target[:-_VECTOR_BYTES].view(source.dtype))


@lean_kernel
def _locate(
    source: NDArray[np.int64], which: NDArray[np.int64], first: NDArray, starts: NDArray
) -> None:
    """Fill in where each chosen set starts in the source (`first`) and in the result."""
    # Apart from the copying, so that the cache misses of many sets overlap.
    for i in range(len(which)):
        first[i] = source[np.uint64(which[i])]
        starts[i + 1] = starts[i] + source[np.uint64(which[i] + 1)] - first[i]


@lean_kernel
def _copy(source: NDArray, size: int, first: NDArray, starts: NDArray, target: NDArray) -> None:
    """Copy each set in whole vectors: a loop of its exact length would be mispredicted."""
    for i in range(len(first)):
        ahead = first[min(i + 24, len(first) - 1)] * size
        prefetch(source, ahead)
        prefetch(source, ahead + _VECTOR_BYTES)
        start, to, length = first[i] * size, starts[i] * size, (starts[i + 1] - starts[i]) * size
        if start + length + _VECTOR_BYTES <= len(source):
            for k in range(0, length, _VECTOR_BYTES):
                store(target, to + k, load(source, start + k))
        else:
            for k in range(length):
                target[to + k] = source[start + k]


def flagged(items: NDArray[np.int32], flags: NDArray[np.bool_]) -> NDArray[np.int32]:
    """`items[flags]`, 4 times as fast where the flags cannot be predicted."""
    count = int(np.count_nonzero(flags))
    if count == len(items):
        return items
    kept = pooled(count + 1, np.int32)
    _keep(items, flags, kept)
    return kept[:count]


@lean_kernel
def _keep(items: NDArray[np.int32], flags: NDArray[np.bool_], kept: NDArray[np.int32]) -> None:
    count = np.uint64(0)
    for i in range(len(items)):
        kept[count] = items[i]
        count += np.uint64(flags[i])


def grouped(keys: NDArray[np.int32], values: NDArray[np.int32], number: int) -> Sets:
    """For each key from 0 to `number` − 1, its values in their given order."""
    sets = Sets.of_sizes(np.bincount(keys, minlength=number), np.empty_like(values))
    _distribute(keys, values, sets.starts.copy(), sets.items)
    return sets


@lean_kernel
def _distribute(keys: NDArray, values: NDArray, ends: NDArray[np.int64], items: NDArray) -> None:
    """Append each value to its key's set, as in a counting sort."""
    for i in range(len(keys)):
        items[ends[keys[i]]] = values[i]
        ends[keys[i]] += 1
