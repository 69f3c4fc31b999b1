"""The distinct suffixes of some patterns, as a tree that grows from their last items."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fourfold.data.arrays import pooled, zeroed
from fourfold.data.hashing import GOLDEN
from fourfold.data.patterns import Patterns
from fourfold.data.set_kernels import take_ranges
from fourfold.data.sets import Sets
from fourfold.data.types import Integers
from fourfold.execution.jit import inline, lean_kernel


class Suffixes(NamedTuple):
    """Proper suffixes, each under one response side, and each after its own `rest`.

    The first ones are empty: one for each side, with nothing stored.
    """

    rest: NDArray[np.int32]  # the suffix that follows its first item
    item: NDArray[np.int32]  # its first
    pattern: NDArray[np.int32]  # one that ends with it
    start: Integers  # its place in that pattern's items

    @classmethod
    def empty(cls, room: int) -> "Suffixes":
        rest, item, pattern = (pooled(room, np.int32) for _ in range(3))
        return cls(rest, item, pattern, pooled(room, np.int64))

    def as_patterns(self, whole: Patterns, which: NDArray[np.int32]) -> Patterns:
        """Some of the suffixes of the patterns `whole`."""
        owners, (starts, items) = self.pattern.take(which), whole.explanatory
        ends = take_ranges(items, self.start.take(which), starts.take(owners + 1))
        return Patterns(whole.responses, whole.side.take(owners), ends)


def suffixes_of(patterns: Patterns) -> tuple[NDArray[np.int32], Suffixes]:
    """The suffix that follows each pattern's first item, and all the suffixes."""
    rest, sides = pooled(len(patterns), np.int32), patterns.responses.number
    room, found = len(patterns) + sides, -1
    while found < 0:
        suffixes, slots = Suffixes.empty(room), zeroed(1 << (2 * room).bit_length(), np.int32)
        found = _find_suffixes(patterns.explanatory, patterns.side, sides, slots, suffixes, rest)
        room *= 4
    return rest, Suffixes._make(each[:found] for each in suffixes)


@lean_kernel
def _find_suffixes(
    sets: Sets, side: NDArray, found: int, slots: NDArray, suffixes: Suffixes, rest: NDArray
) -> int:
    """Fill `suffixes` and `rest`, by open addressing. Returns their number, or −1 for no room."""
    mask = np.uint64(len(slots) - 1)
    for i in range(len(side)):
        suffix = np.int64(side[i])
        for j in range(sets.starts[i + 1] - 1, sets.starts[i], -1):
            item = sets.items[np.uint64(j)]
            slot = np.uint64(suffix << 32 | item) * GOLDEN >> np.uint64(32) & mask
            while slots[slot] and not _is(suffixes, np.uint32(slots[slot]), item, suffix):
                slot = (slot + np.uint64(1)) & mask
            if not slots[slot]:
                if found == len(suffixes.rest):
                    return -1
                suffixes.rest[found], suffixes.item[found] = suffix, item
                suffixes.pattern[found], suffixes.start[found] = i, j
                slots[slot], found = found, found + 1
            suffix = np.int64(slots[slot])
        rest[i] = suffix
    return found


@inline
def _is(suffixes: Suffixes, i: np.uint32, item: int, rest: np.int64) -> bool:
    return (suffixes.item[i] == item) & (suffixes.rest[i] == rest)


@lean_kernel
def subtract_in_turn(rest: NDArray[np.int32], clear: Integers, sides: int) -> None:
    """Turn the rows where only a suffix's first item is 1 into those where none is."""
    for i in range(sides, len(rest)):
        for k in range(2):
            clear[i, k] = clear[rest[i], k] - clear[i, k]
