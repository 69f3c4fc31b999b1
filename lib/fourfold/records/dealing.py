"""Count terms by category under many shuffles of the records, a piece of the records at a time.

A shuffle is a keyed permutation of the records' numbers, and the categories own consecutive ranges
of places. So any piece can tell where its own records go, and no shuffle is ever stored.
"""

import math

import numpy as np
from numpy.typing import NDArray

from fourfold.data.sets import Sets
from fourfold.execution.jit import inline, kernel

ROUNDS = 6
_LOW = 0xFFFFFFFF


@inline
def _stir(digit: int, other: int, key: int, base: int) -> int:
    """`digit` plus a hash of `other`, modulo `base`. Products of 32 bits can be vectorised."""
    mixed = ((other ^ key) & _LOW) * 0x7FEB352D & _LOW
    mixed = (mixed ^ mixed >> 15) * 0x2C1B3C6D & _LOW
    digit += mixed * (base & _LOW >> 1) >> 32
    return digit - base if digit >= base else digit


@inline
def _permuted(high: int, low: int, keys: NDArray[np.uint32], shuffle: int, base: int) -> int:
    """A Feistel network on the two digits of a number below base²."""
    for turn in range(ROUNDS):
        high, low = low, _stir(high, low, keys[turn, shuffle], base)
    return high * base + low


@inline
def _place(record: int, records: int, keys: NDArray[np.uint32], places: NDArray[np.int64]) -> None:
    """Where each shuffle puts a record. A place beyond the last is permuted again until it fits."""
    base = math.ceil(math.sqrt(records))
    high, low = divmod(record, base)
    for shuffle in range(len(places)):
        places[shuffle] = _permuted(high, low, keys, shuffle, base)
    for shuffle in range(len(places)):
        while places[shuffle] >= records:
            high, low = divmod(places[shuffle], base)
            places[shuffle] = _permuted(high, low, keys, shuffle, base)


@kernel
def deal(
    terms: Sets, first: int, ends: NDArray[np.int64], keys: NDArray[np.uint32], size: int
) -> NDArray[np.int32]:
    """[term, k, shuffle]: how often a term falls in one of the categories 0 to k, but the last.

    Set i of `terms` is the record numbered `first + i`, and its terms are below `size`. Category k
    owns the places up to `ends[k]`. `keys` is [ROUNDS, shuffles].
    """
    shuffles, bounds = keys.shape[1], len(ends) - 1
    counts = np.zeros((size, bounds * shuffles), np.int32)
    places, inside = np.empty(shuffles, np.int64), np.empty(bounds * shuffles, np.int32)
    for i in range(len(terms.starts) - 1):
        _place(first + i, ends[-1], keys, places)
        for k in range(bounds):
            end, marks = ends[k], inside[k * shuffles :]
            for shuffle in range(shuffles):
                marks[shuffle] = places[shuffle] < end
        for entry in range(terms.starts[i], terms.starts[i + 1]):
            term = np.uint32(terms.items[entry])
            for j in range(len(inside)):
                counts[term, j] += inside[j]
    return counts.reshape(size, bounds, shuffles)
