"""Inputs that are read in parallel tasks: folders, globs, large files and URIs.

Local files are read on the run's engine. A URI needs Spark, whose Hadoop client opens it.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import groupby

import pyarrow as pa

from fourfold.config import Settings
from fourfold.errors import InputError
from fourfold.execution import Partitions, engine, session
from fourfold.execution.threads import Threads
from fourfold.io import jsonl, parquet, remote
from fourfold.io.file import Declared, File, Opened, string_schema
from fourfold.io.formats import batches_of, format_of, open_file
from fourfold.io.listing import Part
from fourfold.io.remote import Split
from fourfold.io.table import Table, described, in_blocks, quoted
from fourfold.text import count

_TASK_BYTES = 2**26
_HEAD_BYTES = 2**16

Constants = dict[str, str | None]
Work = tuple[File, Constants]


def read_parts(parts: list[Part], source: str, settings: Settings) -> Table:
    """The files' rows, one file after another. They must have the same columns."""
    first, is_all = _on_driver(parts[0])
    # The settings go to the executors, where a DataFrame cannot.
    settings = replace(settings, format=format_of(first, settings), join=None, model=None)
    files = cache(partial(_files, settings.format == "parquet", parts))
    if settings.format == "jsonl":
        opened = _open_in_tasks(files(), settings)
    elif is_all:
        opened = open_file(first, settings)
    elif settings.format == "parquet":
        opened = open_file(parquet.footer(parts[0].place, parts[0].size), settings)
    else:
        opened = _open_in_tasks(_files(False, parts[:1]) if parts[1:] else files(), settings)
    declared = None
    if opened.varies and parts[1:]:
        opened, declared = _agreed(files(), settings, source)
    settings = replace(settings, delimiter=settings.delimiter or opened.delimiter)
    names = frozenset(opened.schema.names)

    def scan(columns: list[str]) -> Partitions[pa.RecordBatch]:
        read = partial(_read, columns, names, settings)
        return files().map_partitions(
            lambda _, some: read((replace(f, declared=declared), c) for f, c in some)
        )

    constants = [
        key for key in dict.fromkeys(k for p in parts for k in p.constants) if key not in names
    ]
    schema = pa.schema([*opened.schema, *string_schema(constants)])
    notes = [f"Read {source}, {count(len(parts), 'file')}, as {opened.described}.", *opened.notes]
    if settings.format in ("csv", "excel"):  # the tasks cannot report what they skip
        notes.append("Any rows of totals or notes at the end of a file are skipped.")
    return Table(source, schema, scan, notes, opened.decimal, opened.advice, blanked=opened.blanked)


def _read(
    columns: list[str], expected: frozenset[str], settings: Settings, files: Iterable[Work]
) -> Iterator[pa.RecordBatch]:
    """One task: the batches of some files, each of which must have the expected columns."""

    def batches(file: File, constants: Constants) -> Iterator[pa.RecordBatch]:
        opened = open_file(file, settings)
        if settings.format != "jsonl" and (odd := expected ^ set(opened.schema.names)):
            raise InputError(
                f"{file.name} differs from the first file in the columns {quoted(sorted(odd))}. "
                "Give files that have the same columns, such as by a glob."
            )
        return batches_of(file, opened, columns, constants)

    return in_blocks(batch for file, constants in files for batch in batches(file, constants))


def _on_driver(part: Part) -> tuple[File, bool]:
    """A file, or the start of one that is too large to fetch for its header; and which it is."""
    name = str(part.place)
    if part.place.local:
        return File(name, name), True
    if part.size > remote.WHOLE_BYTES:
        return File(name, part.place.read(0, _HEAD_BYTES)), False
    with part.place.fetched() as path:
        return File(name, path.read_bytes()), True


def _files(can_split: bool, parts: list[Part]) -> Partitions[Work]:
    """The files in order, in the tasks that are to read them."""

    def work(split: Split, source: str | bytes | None = None) -> Work:
        name = str(split[0].place)
        return File(name, source or name, split[1]), split[0].constants

    runs = _runs(can_split, parts)
    if parts[0].place.local:
        reader = Threads() if session.is_connect() else engine()  # a server has a disk of its own
        return reader.distribute(runs).flat_map(partial(map, work))
    return remote.fetched(runs).map(lambda pair: work(*pair))


def _runs(can_split: bool, parts: list[Part]) -> list[list[Split]]:
    """Tasks of about equal size: runs of small files, or splits of a large one."""
    share = max(2**20, sum(part.size for part in parts) // (2 * engine().cores))
    target = min(_TASK_BYTES, share)
    numbered, before = [], 0
    for part in parts:
        # To split a remote file the driver must fetch its footer, so only idle cores justify it.
        largest = target if part.place.local else max(share, remote.WHOLE_BYTES)
        splits = -(-part.size // largest) if can_split else 1
        for i in range(splits):
            middle = before + part.size * (2 * i + 1) // (2 * splits)
            numbered.append((middle // target, (part, (i, splits))))
        before += part.size
    return [[each for _, each in run] for _, run in groupby(numbered, lambda pair: pair[0])]


def _headers(files: Partitions[Work], settings: Settings) -> list[Opened]:
    def header(work: Work) -> Opened:
        return replace(open_file(work[0], settings), batches=lambda _: [], locate=None)

    return files.map(header).gather()


def _open_in_tasks(files: Partitions[Work], settings: Settings) -> Opened:
    """The first file's header, with the columns of all the others."""
    found = _headers(files, settings)
    schema = jsonl.union(each.schema for each in found) if found[1:] else found[0].schema
    return replace(found[0], schema=schema)


def _agreed(files: Partitions[Work], settings: Settings, source: str) -> tuple[Opened, Declared]:
    """The first file's header, with the literal spellings and the blanked cells of all the files.

    Value labels name a column's levels only if they do so in every file.
    """
    found = _headers(files, settings)
    types, literals = dict[str, pa.DataType](), defaultdict[str, set[str]](set)
    blanked = defaultdict[str, Counter[str]](Counter)
    for opened in found:
        table = Table.of_arrow(opened.schema.empty_table(), source)
        types |= {f.name: f.type for f in opened.schema if not pa.types.is_dictionary(f.type)}
        for name, words in table.literals.items():
            literals[name].update(words)
        for name, counts in opened.blanked.items():
            blanked[name].update(counts)
    labels = Table.of_arrow(found[0].schema.empty_table(), source).labels
    schema = pa.schema(
        described(f.name, types.get(f.name, f.type), labels.get(f.name), literals.get(f.name, ()))
        for f in found[0].schema
    )
    declared = Declared(schema, {name: sorted(words) for name, words in literals.items()})
    return replace(found[0], schema=schema, blanked=dict(blanked)), declared
