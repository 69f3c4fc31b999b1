"""A table's parsed batches with their profiles, and the rows that weights and blanks make of them.

Weights are applied here and nowhere else: a row of weight w is repeated w times, lazily, so every
later stage sees an ordinary table.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from operator import add

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fourfold.data.blocks import BLOCK_ROWS
from fourfold.encoding.batch_profile import profile_columns
from fourfold.encoding.cells import Cells, Parsing, cells_of
from fourfold.encoding.column_profile import (
    Profile,
    count_distinct,
    hashes,
    vocabularies,
)
from fourfold.encoding.invalid import refuse_numbers
from fourfold.encoding.kinds import Decimals, Guess, guess
from fourfold.encoding.untidy import Untidy, examine, needs_examining
from fourfold.errors import InputError
from fourfold.execution import Partitions, driver_cores, engine
from fourfold.execution.partitions import Key
from fourfold.io.table import Table, quoted
from fourfold.text import count

MOST_WEIGHT = 200_000_000
"""The most rows that the weights of a table may add up to."""

_ROWS_PER_TASK = 2**20  # fewer are not worth a shuffle
_PARTITIONS_PER_CORE = 4

Repeats = Callable[[Cells], NDArray[np.int64]]
"""Gives the number of times that each row of a batch counts."""


@dataclass(frozen=True)
class ParsedTable:
    """Parsed batches in the order of the rows, and the profiles of some of their columns."""

    table: Table
    cells: Partitions[Cells]
    rows: int
    profiles: dict[str, Profile]
    untidy: Mapping[str, Untidy] = field(default_factory=dict)  # see `examined`
    blank_rows: int = 0  # those that `counted_rows` left out for a blank

    @classmethod
    def of(cls, table: Table, cells: Partitions[Cells], columns: Sequence[str]) -> "ParsedTable":
        """Profile the columns. A table without rows is refused."""
        rows, profiles = profile_columns(cells.map(lambda batch: batch.select(columns)))
        if not rows:
            raise table.no_rows()
        return cls(table, _over_all_cores(cells, rows), rows, {c: profiles[c] for c in columns})

    @cached_property
    def decimals(self) -> Decimals:
        return Decimals(self.profiles.values(), self.table.decimal)

    def decimal(self, column: str) -> str:
        """A column's decimal mark."""
        return self.decimals.of(self.profiles[column])

    def examined(self, columns: Iterable[str]) -> "ParsedTable":
        """The same table, with a closer reading of those columns whose numbers may be untidy."""
        profiles = self.profiles
        marks = {c: self.decimal(c) for c in columns if c in profiles and not profiles[c].is_bits}
        needy = {c: mark for c, mark in marks.items() if needs_examining(profiles[c], mark)}
        return replace(self, untidy=examine(self.cells, profiles, needy))

    def guess(self, column: str, distinct: int | None = None, is_response: bool = False) -> Guess:
        """The kind that a column's cells suggest, by default at its fewest distinct values."""
        profile, untidy = self.profiles[column], self.untidy.get(column)
        distinct = distinct or profile.distinct_bounds[0]
        return guess(column, profile, self.decimal(column), distinct, untidy, is_response)

    def listed(self, columns: Sequence[str]) -> dict[str, tuple[pa.Array, NDArray[np.int64]]]:
        """Each column's labels, sorted, with their counts. Those of a long column take a pass."""
        long = [name for name in columns if not self.profiles[name].complete]
        found = dict(zip(long, vocabularies(self.cells, long))) if long else {}
        return {name: (found.get(name) or self.profiles[name].listing).listed() for name in columns}

    def level_codes(self, column: str) -> list[str]:
        """The levels such as 99 among a few numbers. There −1 is the end of a scale."""
        untidy = self.untidy.get(column)
        return [code for code in untidy.sentinels if code != "-1"] if untidy else []

    def is_whole(self, column: str) -> bool:
        """Whether a column holds whole numbers, and is not binary."""
        fractions = self.profiles[column].fractions(self.decimal(column))
        return self.guess(column).numeric and not fractions

    def with_distinct_counts(self, columns: Iterable[str]) -> "ParsedTable":
        """The same table, with exact counts of some columns' distinct values in place of bounds."""
        decimals = {
            name: self.decimal(name) if self.is_whole(name) else None
            for name in columns
            if len(set(self.profiles[name].distinct_bounds)) > 1
        }
        if not decimals:
            return self
        exact = count_distinct(self.cells, partial(_hashes, decimals))
        counted = {name: self.profiles[name]._replace(distinct=(n, n)) for name, n in exact.items()}
        return replace(self, profiles=self.profiles | counted)


def parse(table: Table, columns: Sequence[str], parsing: Parsing) -> Partitions[Cells]:
    """Parse some columns and cache them, so that later passes need not read the input again."""
    cells = table.converted(
        columns, partial(cells_of, parsing=parsing, on_all_cores=bool(table.stream))
    )
    if table.stream:  # later stages allocate through NumPy, and could not reuse Arrow's memory
        pa.default_memory_pool().release_unused()
    return cells


def counted_rows(
    parsed: ParsedTable, weight: str | None, required: Sequence[str]
) -> tuple[ParsedTable, list[str]]:
    """Repeat each row `weight` times, without those that are blank there or in `required`.

    Also returns a note that counts the rows left out, if there are any.
    """
    table, cells = parsed.table, parsed.cells
    blanks = [c for c in (*required, weight) if c and parsed.profiles[c].filled < parsed.rows]
    if not (weight or blanks):
        return parsed, []
    decimal = parsed.decimal(weight) if weight else "."
    if weight:
        advice = "but --weight takes counts: whole numbers from 0 up, never survey weights"
        refuse_numbers(table, cells, weight, decimal, is_count, advice)
    repeats = partial(_repeats, weight, decimal, blanks)
    left_out, total = cells.reduce(
        lambda batch: np.array([_blank_in(blanks, batch).sum(), repeats(batch).sum()]), add
    ).tolist()
    if total > MOST_WEIGHT:
        raise InputError(
            f"The weights in {weight!r} of {table.source} add up to more than {MOST_WEIGHT:,} "
            "rows. Give a table of fewer records, or --weight none if they are not counts."
        )
    if not total:
        why = [f"a blank in {quoted(blanks)}"] if blanks else []
        if weight:
            why.append("a weight of 0")
        raise InputError(f"Every row of {table.source} has {' or '.join(why)}. Check the columns.")
    kept = _repeated(cells, repeats, total) if weight else _filtered(cells, repeats)
    note = f"{count(left_out, 'row')} with a blank in {quoted(blanks)}: left out."
    counted = ParsedTable.of(table, kept, list(parsed.profiles))
    return replace(counted, blank_rows=left_out), [note] if blanks else []


def is_count(numbers: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Which of the numbers are whole and not negative."""
    return np.isfinite(numbers) & (numbers >= 0) & (numbers == np.floor(numbers))


def _blank_in(columns: Sequence[str], batch: Cells) -> NDArray[np.bool_]:
    return np.any([np.zeros(batch.rows, np.bool_), *(batch.column(c).blank for c in columns)], 0)


def _repeats(
    weight: str | None, decimal: str, blanks: Sequence[str], batch: Cells
) -> NDArray[np.int64]:
    """Each row's weight, or 0 where it has a blank. Capped, so that no sum overflows."""
    times = np.minimum(batch.column(weight).numbers(decimal), MOST_WEIGHT + 1) if weight else 1
    return np.where(_blank_in(blanks, batch), 0, times).astype(np.int64)


def _filtered(cells: Partitions[Cells], repeats: Repeats) -> Partitions[Cells]:
    """The rows that count at all, cached."""

    def keep(numbered: tuple[int, Cells]) -> list[Cells]:
        first_row, batch = numbered
        rows = np.flatnonzero(repeats(batch))
        return [batch.take(rows, first_row)] if len(rows) else []

    return cells.with_offsets(lambda batch: batch.rows).flat_map(keep).cache()


def _repeated(cells: Partitions[Cells], repeats: Repeats, total: int) -> Partitions[Cells]:
    """The `total` repeated rows in even partitions. They are made anew in each pass over them.

    A batch is sent to each partition that takes some of its repeats, so that even a table of a few
    heavy rows uses every core.
    """
    cores = driver_cores() if cells.is_on_driver else engine().cores
    partitions = min(max(cells.count, _PARTITIONS_PER_CORE * cores), -(-total // BLOCK_ROWS))
    size = -(-total // partitions)

    def send(numbered: tuple[NDArray | int, Cells]) -> Iterator[tuple[Key, tuple]]:
        before, batch = numbered
        first_row, start = np.broadcast_to(before, 2).tolist()
        end = start + int(repeats(batch).sum())
        for partition in range(start // size, -(-end // size)):
            low, high = max(start, partition * size), min(end, (partition + 1) * size)
            yield (partition, first_row), (batch, first_row, low - start, high - start)

    def expand(group: list[tuple]) -> Iterator[Cells]:
        [(batch, first_row, low, high)] = group
        ends = np.cumsum(repeats(batch))
        for start in range(low, high, BLOCK_ROWS):
            copies = np.arange(start, min(start + BLOCK_ROWS, high))
            yield batch.take(np.searchsorted(ends, copies, side="right"), first_row)

    numbered = cells.with_offsets(lambda batch: np.array([batch.rows, repeats(batch).sum()]))
    return numbered.flat_map(send).regroup(partitions).cache().flat_map(expand)


def _over_all_cores(cells: Partitions[Cells], rows: int) -> Partitions[Cells]:
    """Repartition, in order, a large table that few executors hold, as when it is one file."""
    partitions = 0 if cells.is_on_driver else min(engine().cores, rows // _ROWS_PER_TASK)
    if 2 * cells.count > partitions:
        return cells

    def keyed(numbered: tuple[int, Cells]) -> tuple[Key, Cells]:
        first_row, batch = numbered
        return (first_row * partitions // rows, first_row), batch

    numbered = cells.with_offsets(lambda batch: batch.rows)
    return numbered.map(keyed).regroup(partitions).flat_map(iter).cache()


def _hashes(decimals: Mapping[str, str | None], cells: Cells) -> dict[str, NDArray[np.uint64]]:
    return {name: hashes(cells.column(name), decimal) for name, decimal in decimals.items()}
