"""Long form and joins. Lines meet in buckets by their key, and then go back into their order."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from operator import add
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fourfold.config import Settings
from fourfold.data.sets import Sets
from fourfold.encoding.cells import Parsing
from fourfold.encoding.column import Column, is_list, is_nested
from fourfold.encoding.roles import matching
from fourfold.errors import InputError
from fourfold.execution import Partitions, regrouping
from fourfold.io.header import wanted_among
from fourfold.io.table import Table, quoted
from fourfold.io.values import positions_in
from fourfold.text import count


class _Lines(NamedTuple):
    """Some lines of one batch, with what it takes to put them back."""

    place: regrouping.Place
    at: NDArray[np.intp]  # their positions in that batch
    batch: pa.RecordBatch
    keys: pa.Array  # strings; null for a blank
    is_second: bool = False


class _Bucket(NamedTuple):
    """The rows that a bucket made, and what it found on the way."""

    made: list[_Lines]
    numbers: tuple[int, ...]
    remarks: list[tuple[str, str]]


def long_form(table: Table, key: str, item: str, settings: Settings) -> Table:
    """One row for each key, in the order of their first lines, with its items as a list.

    Another column is kept if all of a key's lines agree on it, blanks aside.
    """
    table.require([key], "--id")
    table.require([item], "--item")
    if key == item:
        raise InputError(f"{key!r} is both --id and --item; give two columns.")
    types = dict(zip(table.names, table.schema.types))
    plain = [name for name, kind in types.items() if not is_list(kind) and not is_nested(kind)]
    if key not in plain or item not in plain:
        raise InputError("--id and --item need one value on each line, not a list.")
    batches, na = table.batches(plain), Parsing.of((), settings.na).na
    size = regrouping.partitions(batches)
    buckets = regrouping.regroup(size, _scattered(batches, key, size, na, False))
    gathered = buckets.map(partial(_gather, item=item, na=na)).cache()
    (lines, rows, keyless), remarks = _totals(gathered, table)
    if keyless:
        raise InputError(
            f"--id {key!r} is blank in {count(keyless, 'line')} of {table.source}. "
            "Fill it in on every line."
        )
    varying = dict(remarks) | {name: "" for name in types if name not in plain}
    for name, example in varying.items():
        if example and wanted_among([name], settings):
            raise InputError(
                f"Column {name!r} of {table.source} differs between the lines of {key} "
                f"{example!r}. Give it one value for each {key}."
            )
    notes = [*table.notes, f"Gathered {count(lines, 'line')} into {count(rows, 'row')} by {key!r}."]
    if varying:
        notes.append(f"Left out, as not one value for each {key!r}: {quoted(list(varying))}.")
    kept = [
        (n, pa.list_(pa.string()) if n == item else pa.string()) for n in plain if n not in varying
    ]
    return Table(
        table.source,
        pa.schema(kept),
        lambda columns: _in_order(gathered, size).map(lambda batch: batch.select(columns)),
        notes,
        table.decimal,
        f" Left out, as they vary within {key!r}: {quoted(list(varying))}." if varying else "",
    )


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
    added = [field for field in second.schema if field.name not in own]
    source = f"{first.source} joined to {second.source}"
    notes: list[str] = []

    def scan(columns: list[str]) -> Partitions[pa.RecordBatch]:
        others = [name for name in columns if name != key]
        left = first.batches([key, *(name for name in others if name in own)])
        right = second.batches([key, *(name for name in others if name not in own)])
        size, na = regrouping.partitions(left, right), Parsing.of((), settings.na).na
        sides = _scattered(left, key, size, na, False), _scattered(right, key, size, na, True)
        matched = regrouping.regroup(size, *sides).map(_match).cache()
        (lefts, rights, both), repeats = _totals(matched, first, second)
        for side, example in repeats[:1]:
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
        return _in_order(matched, size).map(lambda batch: batch.select(columns))

    return Table(source, pa.schema([*first.schema, *added]), scan, notes, first.decimal)


def _scattered(
    batches: Partitions[pa.RecordBatch], key: str, size: int, na: tuple[str, ...], is_second: bool
) -> Partitions[tuple[regrouping.Place, _Lines]]:
    def scatter(placed: tuple[regrouping.Place, pa.RecordBatch]) -> Iterator[tuple]:
        place, batch = placed
        texts = Column.of(batch.column(key), na).texts()
        keys = pc.replace_substring_regex(texts, r"^(-?\d+)\.0$", r"\1")  # as pandas writes ids
        if not size:
            yield (0, 0), _Lines(place, np.arange(len(keys)), batch, keys, is_second)
            return
        for bucket, at in regrouping.buckets(regrouping.hashes(keys.fill_null("")), size):
            yield bucket, _Lines(place, at, batch.take(at), keys.take(at), is_second)

    return regrouping.placed(batches).flat_map(scatter)


def _totals(buckets: Partitions[_Bucket], *tables: Table) -> tuple[tuple[int, ...], list]:
    def merge(left: tuple, right: tuple) -> tuple:
        remarks = dict(sorted(left[1] + right[1], reverse=True))  # the least example of each
        return tuple(map(add, left[0], right[0])), sorted(remarks.items())

    totals = buckets.reduce_or_none(lambda bucket: (bucket.numbers, bucket.remarks), merge)
    if totals is None:
        raise tables[0].no_rows()
    return totals


def _in_order(buckets: Partitions[_Bucket], size: int) -> Partitions[pa.RecordBatch]:
    def restore(parts: list[_Lines]) -> Iterable[pa.RecordBatch]:
        order = np.argsort(np.concatenate([part.at for part in parts]))
        return _stacked([part.batch for part in parts]).take(order).combine_chunks().to_batches()

    back = buckets.flat_map(lambda b: [(part.place, part) for part in b.made if len(part.at)])
    return regrouping.regroup(size, back).flat_map(restore)


def _gather(parts: list[_Lines], item: str, na: tuple[str, ...]) -> _Bucket:
    parts = sorted(parts, key=lambda part: part.place)
    keys = pa.concat_arrays([part.keys for part in parts])
    coded = keys.fill_null("").dictionary_encode()  # which numbers them as they first appear
    owner = coded.indices.to_numpy()
    lines = Sets.of_sizes(np.bincount(owner), np.argsort(owner, kind="stable"))
    columns, varying = {}, []
    for name in parts[0].batch.schema.names:
        texts = pa.concat_arrays([Column.of(part.batch.column(name), na).texts() for part in parts])
        if name == item:
            columns[name] = pa.ListArray.from_arrays(lines.starts, texts.take(lines.items))
            continue
        values = Column.of(texts, ())
        chosen = np.maximum.reduceat(values.codes[lines.items], lines.starts[:-1])
        columns[name] = values.labels.take(pa.array(chosen, mask=chosen < 0))
        odd = np.flatnonzero((values.codes != chosen[owner]) & ~values.blank)
        varying += [(name, keys[line].as_py() or "") for line in odd[:1]]
    rows, firsts = pa.record_batch(columns), lines.items[lines.starts[:-1]]
    ends = np.cumsum([0, *(len(part.at) for part in parts)])
    cuts = np.searchsorted(firsts, ends)
    made = [
        part._replace(
            at=part.at[firsts[low:high] - start], batch=rows.take(np.arange(low, high)), keys=None
        )
        for part, start, low, high in zip(parts, ends, cuts, cuts[1:])
    ]
    return _Bucket(made, (len(keys), lines.number, keys.null_count), varying)


def _match(parts: list[_Lines]) -> _Bucket:
    lefts, rights = ([p for p in parts if p.is_second == wanted] for wanted in (False, True))
    keys = [
        pa.chunked_array([p.keys for p in side], pa.string()).combine_chunks()
        for side in (lefts, rights)
    ]
    repeats = [
        (side, key) for side, each in zip(("first", "second"), keys) for key in _repeats(each)
    ]
    made = []
    if lefts and rights:
        added = _stacked([part.batch for part in rights]).combine_chunks()
        partners = positions_in(keys[0], keys[1])
        ends = np.cumsum([len(part.at) for part in lefts])
        for part, partner in zip(lefts, np.split(partners, ends[:-1])):
            found = np.flatnonzero(partner >= 0)
            more = [each.combine_chunks() for each in added.take(partner[found]).columns[1:]]
            names = part.batch.schema.names + added.column_names[1:]
            batch = pa.record_batch(part.batch.take(found).columns + more, names)
            made.append(part._replace(at=part.at[found], batch=batch, keys=None))
    return _Bucket(made, (len(keys[0]), len(keys[1]), sum(len(p.at) for p in made)), repeats)


def _repeats(keys: pa.Array) -> list[str]:
    """A key that occurs more than once, if any does."""
    counts = keys.drop_null().value_counts()
    return counts.field("values").filter(pc.greater(counts.field("counts"), 1))[:1].to_pylist()


def _stacked(batches: Sequence[pa.RecordBatch]) -> pa.Table:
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
