"""Many small sets of integers in two flat arrays, the layout of an Arrow list."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fourfold.data.arrays import joined, pooled


class Sets(NamedTuple):
    """Set i is `items[starts[i]:starts[i + 1]]`. A tuple, so that kernels take it whole."""

    starts: NDArray[np.int64]
    items: NDArray[np.int32]

    @classmethod
    def of(cls, sets: Iterable[Sequence[int]]) -> "Sets":
        """From Python sequences."""
        listed = list(sets)
        return cls.of_sizes([len(each) for each in listed], [i for each in listed for i in each])

    @classmethod
    def of_sizes(cls, sizes: ArrayLike, items: ArrayLike) -> "Sets":
        """From the size of each set, and all their members end to end."""
        starts = np.zeros(np.size(sizes) + 1, np.int64)
        np.cumsum(sizes, dtype=np.int64, out=starts[1:])
        return cls(starts, np.ascontiguousarray(items, np.int32))

    @classmethod
    def concatenate(cls, parts: Sequence["Sets"]) -> "Sets":
        """The sets of all the parts, in order."""
        starts = pooled(sum(part.number for part in parts) + 1, np.int64)
        starts[0] = at = 0
        for part in parts:
            np.add(part.starts[1:], starts[at], out=starts[at + 1 : at + 1 + part.number])
            at += part.number
        return cls(starts, joined([part.items for part in parts], np.int32))

    @property
    def number(self) -> int:
        return len(self.starts) - 1

    @property
    def sizes(self) -> NDArray[np.int64]:
        return np.diff(self.starts)

    @property
    def owners(self) -> NDArray[np.int64]:
        """For each entry of `items`, the set that it belongs to."""
        return np.repeat(np.arange(self.number), self.sizes)

    def at(self, i: int) -> NDArray[np.int32]:
        return self.items[self.starts[i] : self.starts[i + 1]]

    def to_lists(self) -> list[list[int]]:
        return [self.at(i).tolist() for i in range(self.number)]

    def positions(self, which: NDArray[np.integer]) -> NDArray[np.int64]:
        """The indices in `items` of the members of the sets `which`, set by set."""
        first = self.starts[which]
        sizes = self.starts[which + 1] - first
        return np.repeat(first - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())

    def take(self, which: NDArray[np.integer]) -> "Sets":
        """The sets at the indices `which`."""
        sizes = self.starts[which + 1] - self.starts[which]
        return Sets.of_sizes(sizes, self.items[self.positions(which)])

    def where(self, keep: NDArray[np.bool_]) -> "Sets":
        """The same sets, with only the entries of `items` that `keep` marks."""
        kept = np.zeros(len(keep) + 1, np.int64)
        np.cumsum(keep, out=kept[1:])
        return Sets(kept[self.starts], self.items[keep])
