"""Cells under the row rule and the column rule, wherever the rows lie.

A first pass counts each variable's errors, which settles most cells. For the others, a second pass
counts the rows of each kind, and a small integer program picks the most that can stay.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from fourfold.approximate import slips
from fourfold.approximate.slips import Integers, Kinds, Query, Tally
from fourfold.approximate.trimming import Bracket, Share, bracket, trim
from fourfold.config import Settings
from fourfold.data.blocks import Block
from fourfold.data.dataset import Dataset
from fourfold.data.patterns import Patterns
from fourfold.execution import engine
from fourfold.mining import rows

Piece = TypeVar("Piece")
Answer = TypeVar("Answer")

Pass = Callable[[Sequence[Any], Callable[..., Any], Callable[..., Any], Callable[..., Any]], list]
"""`rows.over_rows` for given rows: takes the pieces, `partial`, `merge` and `finish`."""

_CLOSE_ENOUGH = 1000  # a cell that is known to one part in this many gets no second pass
_MOST_KINDS = 2**19  # in one piece of the second pass


class Cell(NamedTuple):
    """One of the four cells, for each of some patterns."""

    rows: Integers  # under both rules
    eligible: Integers  # under the row rule alone
    exact: Integers  # with no tolerance


class _Doubt(NamedTuple):
    """Cells that need the second pass."""

    at: Integers  # their places among the cells of the first
    query: Query
    watched: NDArray[np.bool_]  # the entries whose errors may be over the cap
    eligible: Integers
    sizes: Bracket
    most_kinds: int


@dataclass(frozen=True)
class Rules:
    """The tolerances, for patterns whose sets hold positions in `variables`."""

    variables: NDArray[np.int32]
    allowed: NDArray[np.int32]  # t for each size
    share: Share
    broadcast_limit: int

    @classmethod
    def of(cls, settings: Settings, variables: NDArray, longest: int, rows: int) -> "Rules":
        """For sides of up to `longest` variables and cells of up to `rows` rows."""
        by_row = Fraction(settings.row_tolerance or 0)
        allowed = np.array([by_row * size // 1 for size in range(longest + 1)], np.int32)
        share = Share.of(Fraction(settings.column_tolerance or 0), max(1, rows))
        return cls(variables, allowed, share, settings.broadcast_limit)

    def count(
        self,
        dataset: Dataset,
        cells: Sequence[int],
        pieces: Sequence[Piece],
        make: Callable[[Piece], Patterns],
        finish: Callable[[Piece, Patterns, list[Cell]], Answer],
        least: int = 0,
    ) -> list[Answer]:
        """For each piece, `make` its patterns, count their `cells`, and `finish` with those.

        A cell that cannot reach `least` rows may come out smaller than it is.
        """

        def over_rows(*work: Any) -> list:
            return rows.over_rows(dataset, self.variables, *work, self.broadcast_limit)  # type: ignore

        def in_one_task(blocks: Sequence[Block], piece: Piece) -> Answer:
            patterns = make(piece)
            return finish(piece, patterns, self.count_in(blocks, patterns, cells, least))

        if rows.fits_broadcast(dataset, self.broadcast_limit):
            return over_rows(pieces, in_one_task, None, lambda _, answer: answer)
        made = engine().run(make, pieces)
        return list(map(finish, pieces, made, self._passes(over_rows, made, cells, least)))

    def count_in(
        self, blocks: Sequence[Block], patterns: Patterns, cells: Sequence[int], least: int = 0
    ) -> list[Cell]:
        """Count where all the rows are at hand."""

        def here(pieces: Sequence, partial: Callable, _: Callable, finish: Callable) -> list:
            return [finish(piece, partial(blocks, piece)) for piece in pieces]

        return self._passes(here, [patterns], cells, least)[0]

    def _passes(
        self, over: Pass, batches: Sequence[Patterns], cells: Sequence[int], least: int
    ) -> list[list[Cell]]:
        queries = [
            Query.of(patterns, self.variables, cell, self.allowed)
            for patterns in batches
            for cell in cells
        ]
        first = over(queries, slips.tally, Tally.merge, functools.partial(self._bracket, least))
        doubts = [(cell, doubt) for cell, some in first for doubt in some]
        second = over([doubt for _, doubt in doubts], _kinds, Kinds.merge, self._trim)
        for (cell, doubt), sizes in zip(doubts, second):
            cell.rows[doubt.at] = sizes
        counted = [cell for cell, _ in first]
        return [counted[i : i + len(cells)] for i in range(0, len(counted), len(cells))]

    def _bracket(self, least: int, query: Query, tally: Tally) -> tuple[Cell, list[_Doubt]]:
        sets = query.explanatory
        low, high = bracket(sets, self.allowed, tally, self.share)
        unsure = np.flatnonzero((high - low > low // _CLOSE_ENOUGH) & (high >= least))
        cell = Cell(low, tally.eligible, tally.exact)
        if not len(unsure):
            return cell, []
        sizes = sets.sizes[unsure]
        watched = tally.errors[sets.positions(unsure)] > np.repeat(
            self.share.cap(low[unsure]), sizes
        )
        starts = np.append(0, np.cumsum(sizes))
        columns = np.add.reduceat(watched, starts[:-1])
        flawed = (tally.eligible - tally.exact)[unsure]
        most = np.minimum(flawed, _subsets(columns, self.allowed[sizes])).astype(np.int64)

        def doubt(some: slice) -> _Doubt:
            at, own = unsure[some], watched[starts[some.start] : starts[some.stop]]
            known = Bracket(low[at], high[at])
            return _Doubt(at, query.take(at), own, tally.eligible[at], known, int(most[some].sum()))

        return cell, [doubt(some) for some in runs(most, _MOST_KINDS)]

    def _trim(self, doubt: _Doubt, kinds: Kinds) -> Integers:
        return trim(kinds, doubt.eligible, doubt.sizes, self.share)


def runs(weights: Integers, size: int) -> list[slice]:
    """Cut the positions into consecutive runs, whose weights add up to about `size` each."""
    part = (np.cumsum(weights) - weights) // size
    cuts = [*np.flatnonzero(np.diff(part, prepend=-1)).tolist(), len(weights)]
    return [slice(start, stop) for start, stop in itertools.pairwise(cuts)]


def _kinds(blocks: Sequence[Block], doubt: _Doubt) -> Kinds:
    return slips.kinds(blocks, doubt.query, doubt.watched, doubt.most_kinds)


def _subsets(columns: Integers, t: NDArray[np.int32]) -> NDArray[np.float64]:
    """How many ways there are to pick from 1 to t of so many columns, up to any count of rows."""
    ways, total = np.ones(len(t)), np.zeros(len(t))
    for k in range(t.max()):
        ways = np.minimum(ways * (columns - k) / (k + 1), 1e15)
        total += ways * (k < t)
    return total
