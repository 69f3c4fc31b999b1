"""Sorting the members of many small sets."""

import numpy as np
from numpy.typing import NDArray

from fourfold.kernels.jit import inline, lean_kernel
from fourfold.kernels.lanes import lowest_bit
from fourfold.kernels.sets import Sets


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
    items, moved = np.empty_like(sets.items), np.empty_like(flags)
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
    for i in range(len(sets.starts) - 1):
        start, stop = sets.starts[i], sets.starts[i + 1]
        for j in range(np.uint64(start), np.uint64(stop)):
            items[j] = label = labels[np.uint32(sets.items[j])]
            flag_of[np.uint32(label)] = flags[j]
        sort_distinct(items, start, stop, marks)
        for j in range(np.uint64(start), np.uint64(stop)):
            moved[j] = flag_of[np.uint32(items[j])]
