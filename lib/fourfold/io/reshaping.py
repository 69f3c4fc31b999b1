"""Long form (--id and --item) and joins (--join and --on).

Rows are numbered and shuffled into buckets by a hash of their key. Arrow groups or joins each
bucket, and a second shuffle puts the resulting rows back in the order of their numbers.
"""

from collections.abc import Iterator
from functools import partial
from operator import add
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fourfold.config import Settings
from fourfold.errors import InputError
from fourfold.execution import Partitions
from fourfold.io.column import Column
from fourfold.io.header import wanted_among
from fourfold.io.table import Table, in_blocks, is_list, matching, quoted
from fourfold.io.values import BLANKS
from fourfold.text import count

_KEY, _ROW = "\0key", "\0row"  # the added columns, under names that no header has
_ROW_BITS = 40  # a row's number is its partition, and then its position there in this many bits
_RANGE_BITS = 15  # rows are put back in order in ranges of 2**15 numbers
_FEWEST_BUCKETS = 32  # so that one large partition does not become one large bucket


class _Summary(NamedTuple):
    """The counts of some buckets, and the least offending key of each column or table."""

    counts: tuple[int, ...]
    offending: dict[str, str]

    def merge(self, other: "_Summary") -> "_Summary":
        least = dict(sorted([*self.offending.items(), *other.offending.items()], reverse=True))
        return _Summary(tuple(map(add, self.counts, other.counts)), dict(sorted(least.items())))


_Bucket = tuple[pa.Table | None, _Summary]


def long_form(table: Table, key: str, item: str, settings: Settings) -> Table:
    """One row for each key, in the order of their first lines, with its items as a list.

    Another column is kept if all of a key's lines agree on it, blanks aside.
    """
    table.require([key], "--id")
    table.require([item], "--item")
    if key == item:
        raise InputError(f"{key!r} is both --id and --item; give two columns.")
    plain = [name for name in table.names if name not in table.lists and name not in table.nested]
    if key not in plain or item not in plain:
        raise InputError("--id and --item need one value on each line, not a list.")
    batches, na = table.batches(plain), {name: _blanks(settings, name, table) for name in plain}
    buckets = _by_key(key, na[key], batches).map(partial(_group, item=item, na=na)).cache()
    (lines, rows, keyless), varying = _summary(buckets, table)
    if keyless:
        raise InputError(
            f"--id {key!r} is blank in {count(keyless, 'line')} of {table.source}. "
            "Fill it in on every line."
        )
    for name, example in varying.items():
        if wanted_among([name], settings):
            raise InputError(
                f"Column {name!r} of {table.source} differs between the lines of {key} "
                f"{example!r}. Give it one value for each {key}."
            )
    left_out = [*varying, *(name for name in table.names if name not in plain)]
    notes = [*table.notes, f"Gathered {count(lines, 'line')} into {count(rows, 'row')} by {key!r}."]
    advice = ""
    if left_out:
        notes.append(f"Left out, as not one value for each {key!r}: {quoted(left_out)}.")
        advice = f" Left out, as they vary within {key!r}: {quoted(left_out)}."
    schema = pa.schema(
        each.with_type(pa.list_(pa.string()) if each.name == item else pa.string())
        for each in table.schema
        if each.name in na and each.name not in varying
    )
    return Table(table.source, schema, partial(_in_order, buckets), notes, table.decimal, advice)


def joined(first: Table, second: Table, key: str, settings: Settings) -> Table:
    """The rows of `first` that have a match in `second`, in order, with the columns of both."""
    second.require([key], "--on")
    own = set(first.names)
    shared = [name for name in second.names if name != key and name in own]
    ignored = {name for pattern in settings.ignore for name in matching(pattern, shared)}
    if clashes := [name for name in shared if name not in ignored]:
        raise InputError(
            f"Both {first.source} and {second.source} have {quoted(clashes)}. "
            "Rename them in one, or leave them out with --ignore."
        )
    notes: list[str] = []

    def scan(columns: list[str]) -> Partitions[pa.RecordBatch]:
        others = [name for name in columns if name != key]
        left = first.batches([key, *(name for name in others if name in own)])
        right = second.batches([key, *(name for name in others if name not in own)])
        buckets = (
            _by_key(key, _blanks(settings, key, first, second), left, right).map(_join).cache()
        )
        (lefts, rights, both), repeated = _summary(buckets, first)
        for side, example in repeated.items():
            raise InputError(
                f"--on {key!r} has {example!r} more than once in "
                f"{second.source if side == 'second' else first.source}. Give each key one row."
            )
        if not both:
            raise InputError(
                f"No value of --on {key!r} is in both {first.source} and {second.source}. "
                "Check that they spell their keys alike."
            )
        outcome = (
            f"Joined on {key!r}: {count(both, 'row')} matched. Unmatched, and not used: "
            f"{lefts - both:,} in {first.source} and {rights - both:,} in {second.source}."
        )
        notes[:] = *first.notes, *second.notes, outcome
        return _in_order(buckets, columns)

    schema = pa.schema([*first.schema, *(each for each in second.schema if each.name not in own)])
    source = f"{first.source} joined to {second.source}"
    return Table(source, schema, scan, notes, first.decimal, blanked=second.blanked | first.blanked)


def _group(
    parts: list[tuple[int, pa.RecordBatch]], item: str, na: dict[str, tuple[str, ...]]
) -> _Bucket:
    """One row for each key of a bucket. A column varies if its least and greatest value differ."""
    batches = sorted((batch for _, batch in parts), key=lambda batch: batch[_ROW][0].as_py())
    lines = _stacked(batches)
    names = lines.column_names[:-2]
    texts = {name: Column.of(lines[name].combine_chunks(), na[name]).texts() for name in names}
    others = [name for name in names if name != item]
    grouped = (
        pa.table(texts | {_KEY: lines[_KEY], _ROW: lines[_ROW]})
        .group_by(_KEY, use_threads=False)  # which keeps the items in the order of their lines
        .aggregate([(_ROW, "min"), (item, "list"), *((name, "min_max") for name in others)])
    )
    keys, firsts, items, *ranges = grouped.columns
    columns, varying = {item: items, _ROW: firsts}, {}
    for name, extremes in zip(others, ranges):
        columns[name], greatest = extremes.flatten()
        if example := pc.min(keys.filter(pc.not_equal(columns[name], greatest))).as_py():
            varying[name] = example
    counts = lines.num_rows, grouped.num_rows, lines[_KEY].null_count
    return pa.table(columns), _Summary(counts, varying)


def _join(parts: list[tuple[int, pa.RecordBatch]]) -> _Bucket:
    """The inner join of a bucket. Only keys and positions are joined, as Arrow's takes no lists."""
    sides = [[batch for side, batch in parts if side == wanted] for wanted in (0, 1)]
    keys, repeated = [], {}
    for side, batches in zip(("first", "second"), sides):
        own = pa.chunked_array([batch[_KEY] for batch in batches], pa.string())
        keys.append(pa.table({_KEY: own, side: np.arange(len(own))}))
        values, counts = own.drop_null().value_counts().flatten()
        if example := pc.min(values.filter(pc.greater(counts, 1))).as_py():
            repeated[side] = example
    if repeated or not all(sides):
        return None, _Summary((len(keys[0]), len(keys[1]), 0), repeated)
    pairs = keys[0].join(keys[1], _KEY, join_type="inner", use_threads=False)
    left, right = _stacked(sides[0]).take(pairs["first"]), _stacked(sides[1]).take(pairs["second"])
    names = left.column_names + right.column_names[1:-2]
    rows = pa.table(left.columns + right.columns[1:-2], names)
    return rows, _Summary((len(keys[0]), len(keys[1]), len(pairs)), {})


def _by_key(
    key: str, na: tuple[str, ...], *tables: Partitions[pa.RecordBatch]
) -> Partitions[list[tuple[int, pa.RecordBatch]]]:
    """Buckets of (which table, some rows). The rows end with the columns `_KEY` and `_ROW`."""
    partitions = sum(max(1, table.count) for table in tables)
    buckets = np.uint64(partitions * -(-_FEWEST_BUCKETS // partitions))

    def scatter(side: int, partition: int, batches: Iterator[pa.RecordBatch]) -> Iterator[tuple]:
        from pandas.util import hash_array  # unlike Python's hash, the same in every process

        start = partition << _ROW_BITS
        for batch in batches:
            column = Column.of(batch[key], na)
            labels = column.labels
            if pc.any(pc.ends_with(labels, ".0")).as_py():  # as pandas writes ids
                labels = pc.replace_substring_regex(labels, r"^(-?\d+)\.0$", r"\1")
            keys = labels.take(pa.array(column.codes, mask=column.blank))
            numbers = pa.array(np.arange(start, start := start + len(batch)))
            numbered = batch.append_column(_KEY, keys).append_column(_ROW, numbers)
            hashes = hash_array(labels.to_numpy(zero_copy_only=False), categorize=False)
            of_label = (hashes % buckets).astype(np.min_scalar_type(buckets))
            for bucket, rows in _split(numbered, column.lookup(of_label, 0)):
                yield (bucket % partitions, bucket), (side, rows)

    sides: list[Partitions] = [t.map_partitions(partial(scatter, i)) for i, t in enumerate(tables)]
    return sides[0].regroup(partitions, *sides[1:])


def _in_order(buckets: Partitions[_Bucket], columns: list[str]) -> Partitions[pa.RecordBatch]:
    """The buckets' rows, back in the partitions and the order that they came from."""

    def scatter(bucket: _Bucket) -> Iterator[tuple]:
        if (rows := bucket[0]) is not None:
            for batch in rows.select([*columns, _ROW]).combine_chunks().to_batches():
                for number, part in _split(batch, batch[_ROW].to_numpy() >> _RANGE_BITS):
                    yield (number >> (_ROW_BITS - _RANGE_BITS), number), part

    def restore(_: int, ranges: Iterator[list[pa.RecordBatch]]) -> Iterator[pa.RecordBatch]:
        tables = (_stacked(parts).sort_by(_ROW).select(columns) for parts in ranges)
        return in_blocks(batch for table in tables for batch in table.to_batches())

    return buckets.flat_map(scatter).regroup(buckets.count).map_partitions(restore)


def _summary(buckets: Partitions[_Bucket], table: Table) -> _Summary:
    if (summary := buckets.reduce_or_none(lambda bucket: bucket[1], _Summary.merge)) is None:
        raise table.no_rows()
    return summary


def _split(batch: pa.RecordBatch, labels: NDArray) -> Iterator[tuple[int, pa.RecordBatch]]:
    """Each label with its rows. They are copied, as a slice is pickled with its whole batch."""
    order = np.argsort(labels, kind="stable")
    distinct, starts = np.unique(labels[order], return_index=True)
    return zip(distinct.tolist(), map(batch.take, np.split(order, starts[1:])))


def _blanks(settings: Settings, column: str, *tables: Table) -> tuple[str, ...]:
    """The spellings of a blank in one column."""
    literal = {word for table in tables for word in table.literals.get(column, ())}
    return tuple(each for each in map(str.strip, settings.na or BLANKS) if each not in literal)


def _stacked(batches: list[pa.RecordBatch]) -> pa.Table:
    """Batches with the same names as one table. A column whose type varies becomes text."""
    if all(batch.schema.equals(batches[0].schema) for batch in batches):
        return pa.Table.from_batches(batches)
    columns = []
    for arrays in zip(*(batch.columns for batch in batches)):
        if len({array.type for array in arrays}) > 1:
            is_items = any(is_list(array.type) for array in arrays)
            arrays = tuple(_as_text(Column.of(array, ()), is_items) for array in arrays)
        columns.append(pa.chunked_array(arrays))
    return pa.table(columns, batches[0].schema.names)


def _as_text(column: Column, is_items: bool) -> pa.Array:
    if not is_items:
        return column.texts()
    items = column.as_items(())
    starts = np.searchsorted(items.owners, np.arange(len(items.blank) + 1))
    return pa.ListArray.from_arrays(starts, items.texts())
