"""Random permutations of a binary response, packed so that one pass over rows counts them all.

`records/permutation_kernels.py` has a second generator, which can place any one row without the
others. This one needs all the rows in order, and is 6.7 times as fast.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fourfold.data.blocks import VECTOR, aligned
from fourfold.data.hashing import GOLDEN, mixed
from fourfold.data.simd import load, lowest_bit, popcount, prefetch, splat, store
from fourfold.data.types import Words
from fourfold.execution.jit import inline, kernel

PER_VECTOR = 64 * VECTOR
"""Permutations in a vector. Number 64k + i is bit k of byte i, which suits `add_rows`."""

_AT_ONCE = 2  # rows that are taken from a word
_AHEAD = 32  # how many rows ahead to prefetch
_BYTE_FULL = 248  # rows, in eights, that a counter of one byte can take


class Groups(NamedTuple):
    """Runs of rows within which a response is permuted. Each lies within one stratum."""

    starts: NDArray[np.int64]  # the first row of each, and then the end
    ones: NDArray[np.int64]  # of the response, in each


class Permutations(NamedTuple):
    """Permutations of a response within groups, to be counted by stratum."""

    strata: NDArray[np.int64]  # the first row of each, and then the end
    ones: NDArray[np.int64]  # in each
    groups: Groups
    by_row: Words  # [rows and one of 0s, vectors × 8]
    by_permutation: Words  # [permutations, words]: the same bits, as a bitset for each permutation
    pending: NDArray[np.int64]  # scratch: where in `by_row` the rows to be added lie
    sums: Words  # scratch: a byte for each permutation
    octets: NDArray[np.uint8]  # the same memory as `sums`


def draw(strata: NDArray[np.int64], groups: Groups, seeds: Words, width: int) -> Permutations:
    """Draw a permutation for each seed, repeating some to fill the last vector.

    `strata` has the first row of each stratum and then the end, and `width`
    is the length of a bitset in words.
    """
    size = -(-len(seeds) // PER_VECTOR) * PER_VECTOR
    by_row = aligned((strata[-1] + 1) * size // 64).reshape(-1, size // 64)
    by_permutation = aligned(size * width).reshape(size, width)
    sums, pending = aligned(size // 8), np.empty(strata[-1] + 8 + _AHEAD, np.int64)
    ones = np.add.reduceat(groups.ones, np.searchsorted(groups.starts, strata[:-1]))
    _draw(*groups, np.resize(seeds, size), by_row.view(np.uint8), by_permutation)
    return Permutations(
        strata, ones, groups, by_row, by_permutation, pending, sums, sums.view(np.uint8)
    )


@kernel
def _draw(
    starts: NDArray, ones: NDArray, seeds: Words, by_row: NDArray, by_permutation: Words
) -> None:
    """Selection sampling: a row is 1 with the chance (1s left) / (rows left) of its group."""
    left, word = np.zeros(len(seeds)), np.zeros(len(seeds), np.uint64)
    taken = np.zeros(len(seeds), np.uint8)
    for k in range(len(ones)):
        left[:] = ones[k]
        for row in range(starts[k], starts[k + 1]):
            rows_left, bit = float(starts[k + 1] - row), np.uint64(row & 63)
            for j in range(len(seeds)):
                is_one = _uniform(seeds[j] + np.uint64(row) * GOLDEN) * rows_left < left[j]
                left[j] -= is_one
                word[j] |= np.uint64(is_one) << bit
                taken[j] = is_one
            for j in range(0, len(seeds), 64):
                octets, flags = by_row[row, j // PER_VECTOR * 64 :], taken[j:]
                for i in range(64):
                    octets[i] |= flags[i] << (j // 64 % 8)
            if bit == 63 or row == starts[-1] - 1:
                for j in range(len(seeds)):
                    by_permutation[j, row >> 6], word[j] = word[j], 0


@inline
def _uniform(state: np.uint64) -> float:
    """A number from 0 up to 1."""
    return np.int64(mixed(state) >> np.uint64(12)) * 2.0**-52


@inline
def add_rows(permutations: Permutations, rows: Words, counts: NDArray[np.int32], sign: int) -> None:
    """Add `sign` × each permutation's 1s among `rows` to `counts`: [strata × permutations]."""
    size, length, at = len(permutations.octets), permutations.by_row.shape[1], permutations.pending
    for k in range(len(permutations.ones)):
        start, stop, listed = permutations.strata[k], permutations.strata[k + 1], 0
        for w in range(start >> 6, (stop + 63) >> 6):
            word, to = _between(rows, w, start, stop), listed
            listed += popcount(word)
            while True:  # some at a time, even if there are fewer, so that it is predictable
                for i in range(_AT_ONCE):
                    at[np.uint64(to + i)] = (w * 64 + lowest_bit(word)) * length
                    word &= word - np.uint64(1)
                to += _AT_ONCE
                if not word:
                    break
        for i in range(listed, listed + 7):
            at[i] = permutations.by_row.size - length
        for first in range(0, listed, _BYTE_FULL):
            _add_listed(
                permutations, first, min(first + _BYTE_FULL, listed), counts[k * size :], sign
            )


@inline
def _add_listed(
    permutations: Permutations, start: int, stop: int, counts: NDArray, sign: int
) -> None:
    """Add the 1s of some pending rows to `counts`, through a byte-wide counter for each.

    Carry-save adders first reduce each eight rows to one (Harley and Seal's method).
    """
    bits, sums = permutations.by_row, permutations.sums
    for v in range(0, bits.shape[1], VECTOR):
        ones = twos = fours = b3 = b4 = b5 = b6 = b7 = splat(0)  # the bits of each count
        for i in range(start, stop, 8):  # the row of 0s follows the last
            at = permutations.pending[i:]
            for k in range(_AHEAD, _AHEAD + 8):
                prefetch(bits, at[k] + v)
            ones, two = _carry_save(ones, load(bits, at[0] + v), load(bits, at[1] + v))
            ones, other = _carry_save(ones, load(bits, at[2] + v), load(bits, at[3] + v))
            twos, four = _carry_save(twos, two, other)
            ones, two = _carry_save(ones, load(bits, at[4] + v), load(bits, at[5] + v))
            ones, other = _carry_save(ones, load(bits, at[6] + v), load(bits, at[7] + v))
            twos, other = _carry_save(twos, two, other)
            fours, carry = _carry_save(fours, four, other)
            b3, carry = b3 ^ carry, b3 & carry
            b4, carry = b4 ^ carry, b4 & carry
            b5, carry = b5 ^ carry, b5 & carry
            b6, b7 = b6 ^ carry, b7 | b6 & carry
        for k in range(8):
            low = _bit(ones, k, 0) | _bit(twos, k, 1) | _bit(fours, k, 2) | _bit(b3, k, 3)
            high = _bit(b4, k, 4) | _bit(b5, k, 5) | _bit(b6, k, 6) | _bit(b7, k, 7)
            store(sums, (v + k) * VECTOR, low | high)
    for j in range(len(permutations.octets)):
        counts[j] += np.int32(sign) * np.int32(permutations.octets[j])


@inline
def _carry_save(x: Any, y: Any, z: Any) -> tuple[Any, Any]:
    """The low and the high bit of the sum of three vectors of bits."""
    return x ^ y ^ z, x & y | (x ^ y) & z


@inline
def _bit(bits: Any, k: int, place: int) -> Any:
    """Bit k of each byte of a vector, moved to another place in that byte."""
    return (bits >> splat(k) & splat(0x0101010101010101)) << splat(place)


@inline
def rows_in(starts: NDArray[np.int64], rows: Words, k: int) -> int:
    """How many of `rows` are in the stratum or group k."""
    start, stop, count = starts[k], starts[k + 1], 0
    first, last = start >> 6, (stop - 1) >> 6
    for w in range(np.uint64(first + 1), np.uint64(last)):
        count += popcount(rows[w])
    count += popcount(_between(rows, first, start, stop))
    return count + (last > first) * popcount(_between(rows, last, start, stop))


@inline
def _between(rows: Words, w: int, start: int, stop: int) -> np.uint64:
    """Word w of a bitset, with only the rows from `start` up to `stop`."""
    below, above = np.uint64(max(0, start - 64 * w)), np.uint64(max(0, 64 * w + 64 - stop))
    return rows[np.uint64(w)] & ~np.uint64(0) << below & ~np.uint64(0) >> above
