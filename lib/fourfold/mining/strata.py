"""Stratified analysis: assigning rows to strata, and testing patterns within them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from operator import add

import numpy as np
from numpy.typing import NDArray

from fourfold import progress
from fourfold.config import Settings
from fourfold.data.blocks import BLOCK_ROWS, VECTOR, Block, gather_rows, pack, unpack
from fourfold.data.dataset import EXPLANATORY, STRATUM, Dataset
from fourfold.data.ordering import group_rows
from fourfold.data.patterns import Counted, Patterns
from fourfold.data.types import Floats, Integers
from fourfold.mining.counting import in_batches
from fourfold.mining.counting_kernels import Columns, count_indexed
from fourfold.mining.indexing import IndexedBlock, index_blocks
from fourfold.mining.rows import over_rows
from fourfold.stats import strata as within

KNOWN = "@known"
"""The name of a row's count of known explanatory variables, as a stratum."""

_BATCH, _BATCH_BYTES = 2**16, 2**25  # the most patterns in a task, and for their tables
_TESTED_AT_ONCE = 2**18  # 2×2 tables
_FAN_OUT = 16  # groups of strata that rows are split into at once; each costs a pass
_UNPACKED = 1024  # bitsets at a time


@dataclass(frozen=True)
class _Column:
    """A stratum column. Its variables are disjoint, and the rows with none have level 0."""

    variables: NDArray[np.int32]

    @property
    def number(self) -> int:
        return len(self.variables) + 1

    def levels(self, block: Block) -> Integers:
        variable, row = block.ones.only(self.variables).pairs()
        levels = np.zeros(block.rows, np.int64)
        levels[row] = np.searchsorted(self.variables, variable) + 1
        return levels


@dataclass(frozen=True)
class _Known:
    """The stratum factor `@known`: a row's count of known variables, cut at its quartiles."""

    variables: NDArray[np.int32]  # those with an unknown; the others add the same to every row
    cuts: Integers
    number = 4

    @classmethod
    def of(cls, dataset: Dataset) -> "_Known":
        usable = dataset.variables.usable(EXPLANATORY)
        gapped = usable[dataset.variables.unknown[usable] > 0]
        size = len(gapped) + 1
        counts = dataset.blocks.reduce(lambda b: np.bincount(_known(b, gapped), None, size), add)
        quartiles = -(-dataset.rows * np.arange(1, 4) // 4)
        return cls(gapped, np.searchsorted(np.cumsum(counts), quartiles))

    def levels(self, block: Block) -> Integers:
        return np.searchsorted(self.cuts, _known(block, self.variables))


def _known(block: Block, variables: NDArray[np.int32]) -> Integers:
    """How many of `variables` are known in each row."""
    plane = block.unknown.only(variables)
    known = len(variables) - np.bincount(plane.lists.items, minlength=block.rows)
    for start in range(0, len(plane.bits), _UNPACKED):
        known -= unpack(plane.bits[start : start + _UNPACKED], block.rows).sum(0, np.int16)
    return known


@dataclass(frozen=True)
class Strata:
    """The combinations of the stratum columns' values that occur, numbered from 0.

    The numbers follow the values, so they are the same however the rows are partitioned.
    """

    sizes: Integers  # the rows of each stratum
    _factors: tuple[_Column | _Known, ...] = ()
    _seen: tuple[Integers, ...] = ()  # for each factor, the codes that occur up to and with it

    @classmethod
    def of(cls, dataset: Dataset, names: Sequence[str]) -> "Strata":
        """From `@known` and, for any other name, the variables whose role is STRATUM."""
        variables, by_column = dataset.variables, dict[str, list[int]]()
        if set(names) - {KNOWN}:
            for each in np.flatnonzero(variables.role == STRATUM).tolist():
                by_column.setdefault(variables.column[each], []).append(each)
        strata = cls(np.array([dataset.rows]))
        for members in by_column.values():
            strata = strata._crossed(_Column(np.array(members, np.int32)), dataset)
        return strata._crossed(_Known.of(dataset), dataset) if KNOWN in names else strata

    @property
    def number(self) -> int:
        return len(self.sizes)

    @property
    def variables(self) -> NDArray[np.int32]:
        """The variables that `levels` reads."""
        return np.concatenate([np.empty(0, np.int32), *(each.variables for each in self._factors)])

    def levels(self, block: Block) -> Integers:
        """The stratum of each row."""
        levels = np.zeros(block.rows, np.int64)
        for factor, seen in zip(self._factors, self._seen):
            levels = np.searchsorted(seen, levels * factor.number + factor.levels(block))
        return levels

    def _crossed(self, factor: _Column | _Known, dataset: Dataset) -> "Strata":
        """These strata, subdivided by one more factor."""

        def occurring(block: Block) -> tuple[Integers, Integers]:
            codes = self.levels(block) * factor.number + factor.levels(block)
            return np.unique(codes, return_counts=True)

        def merge(*both: tuple[Integers, Integers]) -> tuple[Integers, Integers]:
            codes, sizes = np.hstack(both)
            seen, at = np.unique_inverse(codes)
            return seen, np.bincount(at, sizes).astype(np.int64)

        seen, sizes = dataset.blocks.reduce(occurring, merge)
        return Strata(sizes, (*self._factors, factor), (*self._seen, seen))


def retest(counted: Counted, dataset: Dataset, strata: Strata, settings: Settings) -> Counted:
    """Add the stratified p-value and the Mantel-Haenszel odds ratio to counted patterns."""
    with progress.stage("test", "testing within strata"):
        if strata.number == 1 or not len(counted):
            tested = [tests_of(counted.cells[:, None], settings)]
        else:
            tested = _count_and_test(counted, dataset, strata, settings)
    log_p, odds_ratio = map(np.concatenate, zip(*tested))
    return replace(counted, log_p=log_p, odds_ratio=odds_ratio)


def tests_of(tables: NDArray, settings: Settings) -> tuple[Floats, Floats]:
    """ln p and the odds ratio with its interval, for tables of [patterns, strata, 4]."""
    size, strata, _ = tables.shape
    log_p, odds_ratio = np.empty(size), np.empty((size, 3))
    step = max(1, _TESTED_AT_ONCE // strata)
    for span in (slice(start, start + step) for start in range(0, size, step)):
        some = np.ascontiguousarray(tables[span], np.int64)
        group, first = group_rows(some.reshape(len(some), -1))
        distinct = some if len(first) == len(some) else some.take(first, axis=0)
        log_p[span] = within.log_p(distinct, settings.test, settings.alternative)[group]
        odds_ratio[span] = within.odds_ratio(distinct)[group]
    return log_p, odds_ratio


def _count_and_test(
    counted: Counted, dataset: Dataset, strata: Strata, settings: Settings
) -> list[tuple[Floats, Floats]]:
    """Count the patterns in each stratum, and return `tests_of` each batch of them."""
    columns = Columns.of(counted.patterns, dataset.variables.core_rank)
    pure, cell = settings.contrast == "pure", np.min_scalar_type(strata.sizes.max())

    def tabulate(blocks: list[tuple[int, IndexedBlock]], batch: Patterns) -> NDArray:
        numbered, tables = columns.number(batch), np.zeros((strata.number, len(batch), 4), cell)
        for level, block in blocks:
            tables[level] += count_indexed([block], numbered, pure).cells.astype(cell)
        return tables

    most = max(1, min(_BATCH, _BATCH_BYTES // (4 * strata.number * cell.itemsize)))
    return over_rows(
        dataset,
        np.union1d(columns.variables, strata.variables),
        in_batches(counted.patterns, most),
        tabulate,
        add,
        lambda _, tables: tests_of(tables.swapaxes(0, 1), settings),
        settings.broadcast_limit,
        prepare=lambda blocks: _index_by_stratum(blocks, strata, columns, pure),
    )


def _index_by_stratum(
    blocks: Sequence[Block], strata: Strata, columns: Columns, pure: bool
) -> list[tuple[int, IndexedBlock]]:
    """The rows as (stratum, indexed block) pairs. Small strata are masks on a shared block."""
    leveled = [(block.only(columns.variables), strata.levels(block)) for block in blocks]
    present = np.unique(np.concatenate([levels for _, levels in leveled]))
    # A stratum of one row has an empty margin, whatever the pattern.
    parts = list(_regroup(leveled, present[strata.sizes[present] > 1]))
    indexed = index_blocks([block for block, _ in parts], columns.variables, pure)
    return [
        (level, block._replace(every=pack(levels == level)))
        for (_, levels), block in zip(parts, indexed)
        for level in np.unique(levels)
    ]


Leveled = tuple[Block, Integers]
"""A block, and the stratum of each of its rows."""


def _regroup(leveled: Sequence[Leveled], wanted: Integers) -> Iterator[Leveled]:
    """The rows of the `wanted` strata, in blocks that hold one stratum or fit in one vector."""
    for part in np.array_split(wanted, _FAN_OUT)[: len(wanted)]:
        gathered = list(_gather(leveled, part))
        done = len(part) == 1 or sum(block.rows for block, _ in gathered) <= 64 * VECTOR
        yield from gathered if done else _regroup(gathered, part)


def _gather(leveled: Sequence[Leveled], wanted: Integers) -> Iterator[Leveled]:
    """The rows of the `wanted` strata, packed into as few blocks as keep their order."""
    runs: list[list[tuple[Block, Integers, Integers]]] = []
    room = 0
    for block, levels in leveled:
        at = np.flatnonzero(np.isin(levels, wanted))
        if len(at) > room:
            runs.append([])
            room = BLOCK_ROWS
        if len(at):
            runs[-1].append((block, at, levels[at]))
            room -= len(at)
    for run in runs:
        blocks, places, kept = zip(*run)
        yield gather_rows(blocks, places), np.concatenate(kept)
