"""A counting sort that turns the items of each row into the rows of each term.

Row i has the next `sizes[i]` entries of `codes`, and an entry's term is `terms[code + 1]`. An item
that a row repeats counts once: `latest` has the last row, plus 1, in which each term was met.
"""

import numpy as np
from numpy.typing import NDArray

from fourfold.data.types import Indices
from fourfold.execution.jit import lean_kernel

u64 = np.uint64


@lean_kernel
def count_rows(
    sizes: Indices, codes: Indices, terms: Indices, latest: Indices, counts: Indices
) -> None:
    """Count the rows that have each term."""
    entry = 0
    for row in range(len(sizes)):
        end = entry + sizes[u64(row)]
        while entry < end:
            term = u64(terms[u64(codes[u64(entry)] + 1)])
            counts[term] += latest[term] <= row
            latest[term] = row + 1
            entry += 1


@lean_kernel
def place_rows(
    sizes: Indices,
    codes: Indices,
    terms: Indices,
    latest: Indices,
    places: Indices,
    bits: NDArray[np.uint64],
    lists: Indices,
) -> None:
    """Enter each row in its terms' bitsets or lists.

    `bits` is [words, bitsets + 1], and `lists` starts with a spare element. A term's place is
    minus the column of its bitset, or else the next free element of its list. Each entry is written
    to both, where need be to the spare column 0 or element 0, as a branch would be mispredicted.
    """
    entry = 0
    for row in range(len(sizes)):
        end, word, bit = entry + sizes[u64(row)], u64(row >> 6), u64(1) << u64(row & 63)
        while entry < end:
            term = u64(terms[u64(codes[u64(entry)] + 1)])
            if latest[term] <= row:
                place = np.int64(places[term])
                listed = place & ~(place >> 63)
                bits[word, u64(listed - place)] |= bit
                lists[u64(listed)] = row
                latest[term], places[term] = row + 1, place + (place > 0)
            entry += 1
