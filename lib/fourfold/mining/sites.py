"""Where the search runs: which rows each task gets, and which patterns it is to find.

Only rows with a response can support a pattern. While those fit a broadcast, every task gets them
all and a share of the search tree. Beyond that, the explanatory items are cut into ranges, and each
range's task gets the rows that have one of its items, as in parallel FP-growth (Li et al. 2008).
"""

import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from fourfold.config import Settings
from fourfold.data.blocks import Block, Words, pack, unpack
from fourfold.data.dataset import EXPLANATORY, RESPONSE, Dataset
from fourfold.data.patterns import Counted, Patterns
from fourfold.execution import Partitions, engine
from fourfold.mining import rows
from fourfold.mining.counting_kernels import Columns, core_sizes, tally_sheets
from fourfold.mining.search_kernels import Found, Scope, Search, Share
from fourfold.mining.sheets import Sheet, sheets_of

T = TypeVar("T")

_RANGES_PER_CORE = 2  # more would balance the tasks better, but send each row to more of them
_TASK_BYTES = 2**30  # of packed rows that one task is expected to hold


@dataclass(frozen=True)
class Site:
    """One task's rows, and its share of the patterns."""

    blocks: list[Block]
    scope: Scope
    share: Share
    pure: bool

    @cached_property
    def search(self) -> Search:
        return Search(self.blocks, self.scope)

    @cached_property
    def _sheets(self) -> list[Sheet]:
        return sheets_of(self.blocks, self.scope.variables, self.pure)

    def count(self, patterns: Patterns) -> Counted:
        """The tables of patterns of items. Right only where the site has all the rows."""
        tally = tally_sheets(self._sheets, patterns, self.pure)
        return Columns(self.scope.variables).counted(patterns, tally)

    def within_limit(self, found: Found) -> Found:
        """Drop the patterns whose explanatory core is too large, which steps alone do not show."""
        limit, patterns = self.scope.max_explanatory, found.patterns
        if limit is None:
            return found
        fits = patterns.explanatory.sizes <= limit
        unsure = patterns.take(np.flatnonzero(~fits))
        in_core = tally_sheets(self._sheets, unsure, self.pure).in_core
        in_core[unsure.explanatory.starts[:-1]] = True  # its witnesses may be at other sites
        fits[~fits] = core_sizes(unsure.explanatory, in_core) <= limit
        return Found(patterns.take(np.flatnonzero(fits)), found.support[fits], found.steps[fits])


@dataclass(frozen=True)
class Sites:
    """The tasks of a search."""

    sites: Partitions[Site]
    number: int
    have_all_rows: bool

    def run(self, function: Callable[[Site], Iterable[T]]) -> list[T]:
        return self.sites.flat_map(function).gather()


def scope_of(dataset: Dataset, least: int, settings: Settings) -> Scope:
    """The variables that are frequent enough to be in a pattern, and the limits on cores."""
    variables = dataset.variables
    responses, explanatory = (
        each[np.argsort(variables.core_rank[each])]
        for each in (variables.usable(RESPONSE, least), variables.usable(EXPLANATORY, least))
    )
    limited = settings.max_responses is not None and settings.max_responses < len(responses)
    return Scope(
        np.concatenate([responses, explanatory]),
        len(responses),
        settings.max_explanatory,
        settings.max_responses if limited else None,
        _distinct_rows(dataset, responses) if limited else None,
    )


@contextmanager
def sites_of(dataset: Dataset, scope: Scope, settings: Settings) -> Iterator[Sites]:
    pure, limit = settings.contrast == "pure", settings.broadcast_limit
    variables, responses = scope.variables, scope.variables[: scope.responses]
    have_all_rows = rows.fits_broadcast(dataset, limit)
    # A core's witnesses may be rows without a response, so a limit on cores needs them too.
    keep_all = have_all_rows or scope.max_explanatory is not None
    share_kept = 1 if keep_all else min(1, dataset.variables.ones[responses].sum() / dataset.rows)
    blocks = dataset.blocks.flat_map(
        lambda block: (
            [block.only(variables)] if keep_all else rows_with(block.only(variables), responses)
        )
    )
    if dataset.nbytes * share_kept <= limit:
        with engine().broadcast(blocks.gather()) as sent:
            parts = engine().cores
            shares = engine().distribute([Share(part, parts) for part in range(parts)])
            yield Sites(
                shares.map(lambda it: Site(sent.value, scope, it, pure)), parts, have_all_rows
            )
        return

    ranges = _ranges(dataset, scope, dataset.nbytes * share_kept)

    def send(block: Block) -> Iterator[tuple[tuple[int], Block]]:
        for i, items in enumerate(ranges):
            yield from (((i,), x) for x in rows_with(block, variables[items.start : items.stop]))

    def settle(i: int, received: Iterable[list[Block]]) -> list[Site]:
        return [Site(blocks, scope, Share(first_items=ranges[i]), pure) for blocks in received]

    shuffled = engine().adopt(blocks).flat_map(send).regroup(len(ranges))
    yield Sites(shuffled.map_partitions(settle), len(ranges), have_all_rows=False)


def rows_with(block: Block, variables: NDArray[np.int32]) -> list[Block]:
    """The block's rows that have any of the variables, if there are such rows."""
    at = np.flatnonzero(unpack(block.ones.union(variables), block.rows))
    return [block.take(at)] if len(at) else []


def _ranges(dataset: Dataset, scope: Scope, nbytes: float) -> list[range]:
    """Ranges of explanatory items with about equal numbers of 1s, each of one item or more."""
    ones = np.cumsum(dataset.variables.ones[scope.variables[scope.responses :]])
    number = _RANGES_PER_CORE * engine().cores
    if nbytes > _TASK_BYTES:  # a row goes to as many ranges as it has items, at the most
        number = max(number, int(nbytes * ones[-1] / dataset.rows / _TASK_BYTES))
    number = min(number, len(ones))
    cuts = np.searchsorted(ones, np.arange(1, number) * (ones[-1] / number), side="right")
    edges = (scope.responses + np.unique([0, *cuts, len(ones)])).tolist()
    return [range(start, stop) for start, stop in itertools.pairwise(edges)]


def _distinct_rows(dataset: Dataset, variables: NDArray[np.int32]) -> Words:
    """The variables' bitsets over the distinct ways in which a row has them."""

    def distinct(block: Block) -> NDArray[np.uint8]:
        flags = unpack(block.ones.bitsets(variables), block.rows)
        return np.unique(np.packbits(flags.T, axis=1), axis=0)

    ways = dataset.blocks.reduce(distinct, lambda x, y: np.unique(np.vstack([x, y]), axis=0))
    return pack(np.unpackbits(ways, axis=1, count=len(variables)).T.astype(np.bool_))
