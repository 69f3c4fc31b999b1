"""Counting terms by category under many permutations of the records, one batch at a time.

A permutation is a keyed bijection (a Feistel network) from record numbers to positions, and each
category has a consecutive range of positions. So a task can place its own records without seeing
the others, which the faster generator in `mining/permutation_sampling.py` cannot.
"""

import math

import numpy as np
from numpy.typing import NDArray

from fourfold.data.sets import Sets
from fourfold.execution.jit import inline, kernel

ROUNDS = 6
_LOW = 0xFFFFFFFF


@inline
def _round(digit: int, other: int, key: int, base: int) -> int:
    """`digit` plus a hash of `other`, modulo `base`. Products of 32 bits can be vectorised."""
    mixed = ((other ^ key) & _LOW) * 0x7FEB352D & _LOW
    mixed = (mixed ^ mixed >> 15) * 0x2C1B3C6D & _LOW
    digit += mixed * (base & _LOW >> 1) >> 32
    return digit - base if digit >= base else digit


@inline
def _permuted(high: int, low: int, keys: NDArray[np.uint32], permutation: int, base: int) -> int:
    """A Feistel network on the two digits of a number below base²."""
    for turn in range(ROUNDS):
        high, low = low, _round(high, low, keys[turn, permutation], base)
    return high * base + low


@inline
def _place(record: int, records: int, keys: NDArray[np.uint32], places: NDArray[np.int64]) -> None:
    """A record's position under each permutation. One out of range is permuted until it fits."""
    base = math.ceil(math.sqrt(records))
    high, low = divmod(record, base)
    for permutation in range(len(places)):
        places[permutation] = _permuted(high, low, keys, permutation, base)
    for permutation in range(len(places)):
        while places[permutation] >= records:
            high, low = divmod(places[permutation], base)
            places[permutation] = _permuted(high, low, keys, permutation, base)


@kernel
def count_permuted(
    terms: Sets, first: int, ends: NDArray[np.int64], keys: NDArray[np.uint32], size: int
) -> NDArray[np.int32]:
    """Cumulative counts [term, k, permutation] over the categories 0 to k, for all but the last k.

    Set i of `terms` is the record numbered `first + i`, and its terms are below `size`. Category k
    has the positions up to `ends[k]`. `keys` is [ROUNDS, permutations].
    """
    permutations, bounds = keys.shape[1], len(ends) - 1
    counts = np.zeros((size, bounds * permutations), np.int32)
    places, inside = np.empty(permutations, np.int64), np.empty(bounds * permutations, np.int32)
    for i in range(len(terms.starts) - 1):
        _place(first + i, ends[-1], keys, places)
        for k in range(bounds):
            end, marks = ends[k], inside[k * permutations :]
            for permutation in range(permutations):
                marks[permutation] = places[permutation] < end
        for entry in range(terms.starts[i], terms.starts[i + 1]):
            term = np.uint32(terms.items[entry])
            for j in range(len(inside)):
                counts[term, j] += inside[j]
    return counts.reshape(size, bounds, permutations)
