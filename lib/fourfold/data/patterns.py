"""Patterns and their 2×2 tables as flat arrays, the form they have from the search to Parquet."""

import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fourfold.data.arrays import joined, taken
from fourfold.data.ordering import rank_sets
from fourfold.data.set_kernels import flagged, take_members
from fourfold.data.sets import Sets
from fourfold.data.types import Integers
from fourfold.execution import in_threads


@dataclass(frozen=True)
class Patterns:
    """Pattern i is the responses `responses.at(side[i])` with `explanatory.at(i)`.

    Many patterns share a response side, so it is stored apart; two stored sides may be equal. Every
    set holds variable numbers in ascending order, which is the order of their names.
    """

    responses: Sets
    side: NDArray[np.int32]
    explanatory: Sets

    @classmethod
    def of(cls, pairs: Iterable[tuple[Iterable[int], Iterable[int]]]) -> "Patterns":
        """From (responses, explanatory variables) pairs: for a few patterns, not for millions."""
        listed = [(tuple(sorted(r)), sorted(e)) for r, e in pairs]
        sides = {r: i for i, r in enumerate(dict.fromkeys(r for r, _ in listed))}
        side = np.array([sides[r] for r, _ in listed], np.int32)
        return cls(Sets.of(sides), side, Sets.of(e for _, e in listed))

    @classmethod
    def concatenate(cls, parts: Sequence["Patterns"]) -> "Patterns":
        """The patterns of all the parts, in order."""
        offsets = np.cumsum([0] + [part.responses.number for part in parts], dtype=np.int32)
        return cls(
            Sets.concatenate([part.responses for part in parts]),
            joined([part.side + offset for part, offset in zip(parts, offsets)], np.int32),
            Sets.concatenate([part.explanatory for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.side)

    def copy(self) -> "Patterns":
        return Patterns.concatenate([self])

    def take(self, which: NDArray[np.integer]) -> "Patterns":
        """The patterns at the indices `which`."""
        [explanatory] = take_members(self.explanatory, np.ascontiguousarray(which, np.int64))
        return Patterns(self.responses, self.side[which], explanatory)

    def response_sets(self) -> Sets:
        """The responses of each pattern."""
        return take_members(self.responses, self.side.astype(np.int64))[0]

    def compacted(self) -> "Patterns":
        """The same patterns, without the stored response sides that none of them uses."""
        used = np.bincount(self.side, minlength=self.responses.number) > 0
        side = (np.cumsum(used, dtype=np.int32) - 1)[self.side]
        return Patterns(self.responses.take(np.flatnonzero(used)), side, self.explanatory)

    def with_distinct_sides(self) -> tuple["Patterns", Integers]:
        """The same patterns with equal response sides stored once, and which sides those are."""
        ranks = rank_sets(self.responses).astype(np.int32)
        first, side = np.unique(ranks, return_index=True)[1], taken(ranks, self.side)
        return Patterns(self.responses.take(first), side, self.explanatory), first


@dataclass(frozen=True)
class Counted:
    """Patterns with their 2×2 tables and their cores."""

    patterns: Patterns
    cells: NDArray[np.int64]  # [patterns, 4]: a, b, c, d
    in_core: NDArray[np.bool_]  # for each entry of patterns.explanatory.items
    core_size: NDArray[np.int32]  # for each pattern, the size of its explanatory core
    response_core_size: NDArray[np.int32]  # for each stored response side

    # For each pattern, if the run has tolerances or strata.
    approximate: NDArray[np.bool_] | None = None
    log_p: NDArray[np.float64] | None = None  # natural log, in place of the cells' own test
    odds_ratio: NDArray[np.float64] | None = None  # [patterns, 3]: estimate, low, high

    @classmethod
    def concatenate(cls, parts: Sequence["Counted"]) -> "Counted":
        """The patterns of all the parts, in order."""
        extras: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in _EXTRAS
            if parts and getattr(parts[0], name) is not None
        }
        joins: list[Any] = [
            lambda: Patterns.concatenate([part.patterns for part in parts]),
            lambda: joined([part.cells for part in parts], np.int64).reshape(-1, 4),
            lambda: joined([part.in_core for part in parts], np.bool_),
            lambda: joined([part.core_size for part in parts], np.int32),
            lambda: joined([part.response_core_size for part in parts], np.int32),
        ]
        return cls(*in_threads(operator.call, joins, sum(map(len, parts)) > _FEW), **extras)

    def __len__(self) -> int:
        return len(self.patterns)

    @property
    def core(self) -> Sets:
        """The explanatory core of each pattern."""
        return Sets.of_sizes(self.core_size, flagged(self.patterns.explanatory.items, self.in_core))

    def has_cores_within(self, responses: int | None, explanatory: int | None) -> NDArray[np.bool_]:
        """Whether each pattern's two cores have at most so many variables. None is no limit."""
        if not (responses or explanatory):
            return np.ones(len(self), np.bool_)
        fits = self.response_core_size <= (responses or np.inf)
        return (fits.all() or fits[self.patterns.side]) & (
            self.core_size <= (explanatory or np.inf)
        )

    def take(self, which: NDArray[np.integer]) -> "Counted":
        """The patterns at the indices `which`, with all that is known of them."""
        extras = {n: getattr(self, n)[which] for n in _EXTRAS if getattr(self, n) is not None}
        patterns, which = self.patterns, np.ascontiguousarray(which, np.int64)
        explanatory, in_core = take_members(patterns.explanatory, which, self.in_core)
        return Counted(
            Patterns(patterns.responses, patterns.side[which], explanatory),
            self.cells.take(which, axis=0),
            in_core.items.view(np.bool_),
            self.core_size[which],
            self.response_core_size,
            **extras,
        )


_FEW = 2**14  # patterns, which are joined before threads would have started
_EXTRAS = ("approximate", "log_p", "odds_ratio")
