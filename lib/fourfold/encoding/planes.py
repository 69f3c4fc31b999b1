"""Assembling the 1s, or the unknowns, of a block from those of its columns."""

from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from fourfold.data.arrays import pooled
from fourfold.data.blocks import LIST_BELOW, Plane, pack, words_for
from fourfold.data.sets import Sets
from fourfold.data.types import Indices, Words
from fourfold.io.column import Column
from fourfold.io.strings import read_only


@dataclass
class PlaneBuilder:
    """Collects a plane's parts, to assemble them all at once. Variable −1 is left out."""

    rows: int
    bitsets: list[tuple[Indices, Words]] = field(default_factory=list)
    pairs: list[tuple[Indices, Indices]] = field(default_factory=list)
    planes: list[Plane] = field(default_factory=list)

    def add(self, variables: Indices, bits: Words) -> None:
        """Add each variable's bitset."""
        is_wanted = variables >= 0
        if is_wanted.any():
            wanted = slice(None) if is_wanted.all() else is_wanted
            self.bitsets.append((variables[wanted], bits[wanted]))

    def add_same(self, variables: Indices, flags: NDArray[np.bool_]) -> None:
        """Set the same rows in each variable."""
        if flags.any():
            wanted = variables[variables >= 0]
            self.add(wanted, np.tile(pack(flags), (len(wanted), 1)))

    def add_entries(self, variables: Indices, terms: Indices, rows: Indices) -> None:
        """Set `variables[terms[i]]` in `rows[i]`."""
        if len(terms) < LIST_BELOW * self.rows * len(variables):
            owners = variables.take(terms)
            self.pairs.append((owners[owners >= 0], rows[owners >= 0]))
            return
        stride = self.rows + 64  # at a power of two, a row's entries would share one cache set
        flags = np.zeros((len(variables), stride), np.bool_)
        flags.ravel()[terms * np.intp(stride) + rows] = True
        self.add(variables, pack(flags[:, : self.rows]))

    def add_items(self, variables: Indices, terms: NDArray, column: Column) -> None:
        """Set `variables[terms[code]]` for each entry of a column of lists, unless that term is −1.

        On many entries this is 3 to 5 times as fast as `add_entries`.
        """
        from fourfold.encoding.plane_kernels import count_rows, place_rows

        assert column.sizes is not None
        variables, words = np.append(np.int32(-1), variables), words_for(self.rows)
        sizes, codes, terms = map(read_only, (column.sizes, column.codes, np.append(-1, terms) + 1))
        counts = np.zeros(len(variables), np.int32)
        count_rows(sizes, codes, terms, np.zeros_like(counts), counts)
        used = np.flatnonzero((counts > 0) & (variables >= 0))
        is_dense = counts[used] >= LIST_BELOW * 64 * words
        dense, sparse = used[is_dense], used[~is_dense]
        starts, places = np.append(0, np.cumsum(counts[sparse])), np.zeros_like(counts)
        places[dense], places[sparse] = -1 - np.arange(len(dense)), 1 + starts[:-1]
        bits = np.zeros((words, 1 + len(dense)), np.uint64)
        rows = pooled(1 + starts[-1], np.int32)
        place_rows(sizes, codes, terms, np.zeros_like(counts), places, bits, rows)
        lists = Sets(starts, rows[1:])
        self.planes.append(Plane(variables[dense], bits.T[1:].copy(), variables[sparse], lists))

    def plane(self) -> Plane:
        planes = list(self.planes)
        if self.bitsets:
            planes.append(Plane.of_bits(*map(np.concatenate, zip(*self.bitsets))))
        if self.pairs:
            variables, rows = map(np.concatenate, zip(*self.pairs))
            planes.append(Plane.of_pairs(variables, rows, self.rows))
        return Plane.stack(planes) if planes[1:] else planes[0] if planes else _empty(self.rows)


_empty = lru_cache(16)(Plane.empty)
