"""Dictionary encoding of many short strings, which are compared as 64-bit words."""

import numpy as np
from numpy.typing import NDArray

from fourfold.data.hashing import GOLDEN
from fourfold.data.types import Indices, Words
from fourfold.execution.jit import inline, lean_kernel

u64 = np.uint64
_LONG = u64(1 << 63)  # marks a key that is only a hash


@inline
def _word(words: Words, start: int, length: int) -> np.uint64:
    """The `length` bytes at `start`, of which there are at most 7, with their number above them."""
    at = min(start, len(words) - 1)
    word = words[u64(at)] >> u64(8 * (start - at) & 63)
    return word & (u64(1) << u64(8 * length)) - u64(1) | u64(length) << u64(56)


@inline
def _hash(words: Words, start: int, length: int) -> np.uint64:
    """The key of a string of 8 bytes or more."""
    key = words[u64(start + length - 8)] + u64(length)
    at = np.int64(start)
    while at < start + length - 8:
        key *= GOLDEN
        key = key ^ key >> u64(29) ^ words[u64(at)]
        at += 8
    return key * GOLDEN >> u64(1) | _LONG


@inline
def _is_same(words: Words, offsets: Indices, i: int, j: int) -> bool:
    """Whether string i, which has 8 bytes or more, equals string j."""
    left, right = np.int64(offsets[u64(i)]), np.int64(offsets[u64(j)])
    length = offsets[u64(i + 1)] - left
    if length != offsets[u64(j + 1)] - right:
        return False
    at = length - 8
    while at > 0 and words[u64(left + at)] == words[u64(right + at)]:
        at -= 8
    return at <= 0 and words[u64(left)] == words[u64(right)]


@lean_kernel
def encode(
    offsets: Indices, words: Words, slots: Indices, keys: Words, firsts: Indices, codes: Indices
) -> int:
    """Number the distinct strings as they first occur, and return how many there are.

    `words[i]` is the 8 bytes from byte i on. `slots` is an empty hash table for each code + 1,
    whose size is a power of two. `keys` and `firsts` get each code's key and its first string.
    """
    count, mask = 0, u64(len(slots) - 1)
    for i in range(len(codes)):
        start = int(offsets[u64(i)])
        length = offsets[u64(i + 1)] - start
        key = _word(words, start, length) if length < 8 else _hash(words, start, length)
        slot = (key ^ key >> u64(29)) * GOLDEN >> u64(32) & mask
        code = slots[slot] - 1
        while code >= 0 and not (
            keys[u64(code)] == key
            and (length < 8 or _is_same(words, offsets, i, firsts[u64(code)]))
        ):
            slot = slot + u64(1) & mask
            code = slots[slot] - 1
        if code < 0:
            code, count = count, count + 1
            slots[slot], keys[u64(code)], firsts[u64(code)] = count, key, i
        codes[u64(i)] = code
    return count


@lean_kernel
def count_codes(codes: Indices, counts: NDArray[np.int64]) -> None:
    """Add each code to `counts[code + 1]`."""
    for i in range(len(codes)):
        counts[u64(codes[u64(i)] + 1)] += 1
