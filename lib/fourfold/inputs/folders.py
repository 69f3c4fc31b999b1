"""Files that the executors read: folders, globs, large files, and those on other file systems."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import TYPE_CHECKING
from urllib.parse import unquote

import pyarrow as pa

from fourfold.cluster import session, tasks
from fourfold.cluster.files import Place
from fourfold.cluster.pieces import Spread
from fourfold.errors import InputError
from fourfold.inputs import shuffle
from fourfold.inputs.formats import jsonl
from fourfold.inputs.formats.choice import batches_of, format_of, open_file
from fourfold.inputs.formats.file import File, Opened
from fourfold.inputs.frames import spark_read
from fourfold.inputs.table import Table, in_blocks, quoted
from fourfold.outputs.text import count
from fourfold.settings import Settings

if TYPE_CHECKING:
    from pyspark import RDD

_TASK_BYTES = 2**26
_LARGEST_REMOTE = 2**31 - 2**10  # the JVM hands a file over as one array
_LOGS = ("_delta_log", ".hoodie")


@dataclass(frozen=True)
class Part:
    """A file, and the columns that the folders above it stand for, as in `year=2024/`."""

    place: Place
    size: int
    fixed: dict[str, str | None]

    @property
    def file(self) -> File:
        return File(str(self.place), str(self.place))


def parts_of(places: Iterable[Place], fixed: dict[str, str | None]) -> Iterator[Part]:
    """The files that have content, in name order, but for hidden ones and markers."""
    for place in places:
        if not place.is_dir():
            if size := place.size():
                yield Part(place, size, fixed)
            continue
        inside = place.list()
        if any(each.name in _LOGS for each in inside):
            raise InputError(
                f"{place} is a table with a log, whose files hold old rows too. "
                "Read it with Spark and pass the DataFrame, or give its name with --format table."
            )
        key, is_column, value = map(unquote, place.name.partition("="))
        own = {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value} if is_column else {}
        yield from parts_of(visible(inside), fixed | own)


def visible(places: Iterable[Place]) -> list[Place]:
    return [p for p in places if not p.name.startswith((".", "_", "~$")) or "=" in p.name]


def spread_table(parts: list[Part], source: str, settings: Settings) -> Table:
    """The files' rows, one file after another. They must have the same columns."""
    is_local = parts[0].place.local is not None
    first = parts[0].file if is_local else File(str(parts[0].place), parts[0].place.head(16))
    settings = replace(settings, format=format_of(first, settings))
    if settings.format == "parquet" and not is_local:
        return spark_read(lambda spark: spark.read.parquet(source), source)

    def files() -> "RDD[tuple[File, dict]]":
        return _local_files(parts, settings.format == "parquet") if is_local else _fetched(parts)

    if is_local and settings.format != "jsonl":
        opened = open_file(first, settings)
    else:
        opened = _open_on_executors(
            files() if settings.format == "jsonl" else _fetched(parts[:1]), settings
        )
    settings = replace(settings, delimiter=settings.delimiter or opened.delimiter)
    names, faults = set(opened.schema.names), shuffle.Faults()
    fixed = [key for key in dict.fromkeys(k for p in parts for k in p.fixed) if key not in names]

    def scan(columns: list[str]) -> Spread[pa.RecordBatch]:
        def read(files: Iterable[tuple[File, dict]]) -> Iterator[pa.RecordBatch]:
            for file, values in files:
                own = open_file(file, settings)
                if settings.format != "jsonl" and (odd := names ^ set(own.schema.names)):
                    raise InputError(
                        f"{file.name} and {first_name} differ in the columns {quoted(sorted(odd))}. "
                        "Give files that have the same columns, such as by a glob."
                    )
                yield from batches_of(file, own, columns, values)

        first_name = first.name
        return Spread(files().mapPartitions(faults.catching(lambda each: in_blocks(read(each)))))

    schema = pa.schema([*opened.schema, *(pa.field(key, pa.string()) for key in fixed)])
    notes = [f"Read {source}, {count(len(parts), 'file')}, as {opened.described}.", *opened.notes]
    return Table(source, schema, scan, notes, opened.decimal, opened.advice, faults.check)


def _local_files(parts: list[Part], divisible: bool) -> "RDD[tuple[File, dict]]":
    """Tasks of about equal size: runs of small files, or shares of a large one."""
    total = sum(part.size for part in parts)
    target = max(2**20, min(_TASK_BYTES, total // (2 * tasks.cores())))
    numbered, before = [], 0
    for part in parts:
        shares = -(-part.size // target) if divisible else 1
        for i in range(shares):
            task = (before + part.size * (2 * i + 1) // (2 * shares)) // target
            numbered.append((task, (replace(part.file, share=(i, shares)), part.fixed)))
        before += part.size
    runs = [[each for _, each in run] for _, run in groupby(numbered, lambda pair: pair[0])]
    return tasks.spread(runs).flatMap(iter)


def _fetched(parts: list[Part]) -> "RDD[tuple[File, dict]]":
    """Each file's content, which the executors' JVMs read with the session's credentials."""

    def fetch(part: Part) -> "RDD[tuple[File, dict]]":
        name, fixed = str(part.place), part.fixed
        if part.size > _LARGEST_REMOTE:
            raise InputError(
                f"{name} is over 2 GB, too much for one remote file. Compress or split it, "
                "or read it with Spark and pass the DataFrame."
            )
        literal = "".join(f"\\{c}" if c in "*?[]{}\\" else c for c in name).replace(",", "?")
        return context.binaryFiles(literal).map(lambda pair: (File(name, pair[1]), fixed))

    context = session.context()
    return context.union([fetch(part) for part in parts])


def _open_on_executors(files: "RDD[tuple[File, dict]]", settings: Settings) -> Opened:
    """The first file's header, with the columns of all the others."""

    def headers(inside: Iterable[tuple[File, dict]]) -> Iterator[Opened]:
        return (replace(open_file(file, settings), batches=iter) for file, _ in inside)

    faults = shuffle.Faults()
    found = files.mapPartitions(faults.catching(headers)).collect()
    faults.check()
    return (
        replace(found[0], schema=jsonl.union(each.schema for each in found))
        if found[1:]
        else found[0]
    )
