"""The loops that turn packed blocks into the codes of a cohort."""

import numpy as np

from fourfold.data.blocks import Plane
from fourfold.data.hashing import GOLDEN, mixed
from fourfold.data.sets import Sets
from fourfold.data.simd import lowest_bit
from fourfold.data.types import Floats, Integers, Octets, Words
from fourfold.execution.jit import lean_kernel
from fourfold.findings.rules import FIRST


@lean_kernel
def write_codes(plane: Plane, place: Integers, code: Octets, codes: Octets) -> None:
    """Wherever variable v is set, write `code[v]` in `codes[place[v]]`, unless its place is −1."""
    for k, variable in enumerate(plane.dense):
        if place[variable] >= 0:
            target = codes[place[variable]]
            for w, word in enumerate(plane.bits[k]):
                while word:
                    target[np.uint64(w * 64 + lowest_bit(word))] = code[variable]
                    word &= word - np.uint64(1)
    for k, variable in enumerate(plane.sparse):
        if place[variable] >= 0:
            for row in plane.lists.items[plane.lists.starts[k] : plane.lists.starts[k + 1]]:
                codes[place[variable], row] = code[variable]


@lean_kernel
def write_bins(
    values: Floats, rows: Integers, cuts: Floats, place: Integers, codes: Octets
) -> None:
    """Bin `values[rows[k]]` by `cuts[k]`, whose length is a power of 2 and whose last is inf."""
    for k in range(len(rows)):
        own, target = cuts[k], codes[place[k]]
        for i, value in enumerate(values[rows[k]]):
            below, step = 0, len(own) >> 1
            while step:
                below += step * (own[np.uint64(below + step - 1)] < value)
                step >>= 1
            target[i] = (FIRST + below) * (value == value)


@lean_kernel
def add_hashes(codes: Octets, values: Words, items: Sets, hashes: Words) -> None:
    """Mix each row's codes, the bits of its values and its items into its hash."""
    key = np.uint64(0)
    for own in codes:
        key += GOLDEN
        factor = mixed(key)
        for i in range(len(hashes)):
            hashes[i] += factor * np.uint64(own[i])
    for bits in values:
        key += GOLDEN
        for i in range(len(hashes)):
            hashes[i] += mixed(mixed(bits[i]) + key)
    for i in range(len(items.starts) - 1):
        for item in items.items[items.starts[i] : items.starts[i + 1]]:
            hashes[i] += mixed(key + GOLDEN * np.uint64(item + 1))
    for i in range(len(hashes)):
        hashes[i] = mixed(hashes[i] + key)


@lean_kernel
def find_skipped(
    blanks: Words, sizes: Integers, levels: Words, rows: Integers, found: Octets
) -> None:
    """Mark each set of blanks that holds a whole level, of at least half its size.

    `rows` has the sizes of the levels, which ascend.
    """
    for b in range(len(blanks)):
        first = last = len(rows)
        for k in range(len(rows) - 1, -1, -1):
            first -= 2 * rows[k] >= sizes[b]
            last -= rows[k] > sizes[b]
        for k in range(first, last):
            w = 0
            while w < blanks.shape[1] and not levels[k, w] & ~blanks[b, w]:
                w += 1
            if w == blanks.shape[1]:
                found[b] = 1
                break
