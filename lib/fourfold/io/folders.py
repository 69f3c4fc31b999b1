"""Inputs that are read in parallel tasks: folders, globs, large files and URIs.

Local files are read on the run's engine. A URI needs Spark, whose Hadoop client opens it.
"""

import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import pyarrow as pa

from fourfold.config import Settings
from fourfold.errors import InputError
from fourfold.execution import Partitions, engine, session
from fourfold.execution.files import Place
from fourfold.execution.spark import SparkPartitions
from fourfold.io import jsonl
from fourfold.io.file import File, Opened, string_schema
from fourfold.io.formats import batches_of, format_of, open_file
from fourfold.io.frames import spark_read
from fourfold.io.table import Table, in_blocks, quoted
from fourfold.text import count

if TYPE_CHECKING:
    from pyspark import RDD

_TASK_BYTES = 2**26
_LARGEST_WHOLE = 2**28  # a remote file that the JVM hands over as one array
_TEXT_INPUT = (
    "org.apache.hadoop.mapreduce.lib.input.TextInputFormat",
    "org.apache.hadoop.io.LongWritable",
    "org.apache.hadoop.io.Text",
)
# A split could begin inside a quoted cell.
_ONE_SPLIT = {"mapreduce.input.fileinputformat.split.minsize": str(2**62)}
_LOGS = ("_delta_log", ".hoodie")

Constants = dict[str, str | None]
Work = tuple[File, Constants]
Task = Callable[[Iterable[Work]], Iterable[Any]]


@dataclass(frozen=True)
class Part:
    """A file, and the columns that the folders above it stand for, as in `year=2024/`."""

    place: Place
    size: int
    constants: Constants

    @property
    def file(self) -> File:
        return File(str(self.place), str(self.place))


def parts_of(places: Iterable[Place], constants: Constants) -> Iterator[Part]:
    """The files that have content, in name order, but for hidden ones and markers."""
    for place in places:
        if not place.is_dir():
            if size := place.size():
                yield Part(place, size, constants)
            continue
        inside = place.list()
        if any(each.name in _LOGS for each in inside):
            raise InputError(
                f"{place} is a table with a log, whose files hold old rows too. "
                "Read it with Spark and pass the DataFrame, or give its name with --format table."
            )
        key, is_column, value = map(unquote, place.name.partition("="))
        own = {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value} if is_column else {}
        yield from parts_of(visible(inside), constants | own)


def visible(places: Iterable[Place]) -> list[Place]:
    """All but hidden files, markers such as `_SUCCESS`, and Excel's lock files."""
    return [p for p in places if not p.name.startswith((".", "_", "~$")) or "=" in p.name]


def read_parts(parts: list[Part], source: str, settings: Settings) -> Table:
    """The files' rows, one file after another. They must have the same columns."""
    place = parts[0].place
    first = parts[0].file if place.local else File(str(place), place.head(2**10))
    # The settings go to the executors, where a DataFrame cannot.
    settings = replace(settings, format=format_of(first, settings), join=None, model=None)
    if settings.format == "parquet" and not place.local:
        return spark_read(lambda spark: spark.read.parquet(source), source)
    over = partial(_over_local_files if place.local else _over_remote_files, settings)
    if settings.format == "jsonl":
        opened = _open_in_tasks(partial(over, parts), settings)
    elif place.local:
        opened = open_file(first, settings)
    else:
        opened = _open_in_tasks(partial(over, parts[:1]), settings)
    settings = replace(settings, delimiter=settings.delimiter or opened.delimiter)
    names = frozenset(opened.schema.names)

    def scan(columns: list[str]) -> Partitions[pa.RecordBatch]:
        return over(parts, partial(_read, columns, names, settings))

    constants = [
        key for key in dict.fromkeys(k for p in parts for k in p.constants) if key not in names
    ]
    schema = pa.schema([*opened.schema, *string_schema(constants)])
    notes = [f"Read {source}, {count(len(parts), 'file')}, as {opened.described}.", *opened.notes]
    return Table(source, schema, scan, notes, opened.decimal, opened.advice)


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


def _over_local_files(settings: Settings, parts: list[Part], task: Task) -> Partitions:
    """Tasks of about equal size: runs of small files, or splits of a large one."""
    total = sum(part.size for part in parts)
    target = max(2**20, min(_TASK_BYTES, total // (2 * engine().cores)))
    numbered, before = [], 0
    for part in parts:
        splits = -(-part.size // target) if settings.format == "parquet" else 1
        for i in range(splits):
            middle = before + part.size * (2 * i + 1) // (2 * splits)
            numbered.append(
                (middle // target, (replace(part.file, split=(i, splits)), part.constants))
            )
        before += part.size
    runs = [[each for _, each in run] for _, run in groupby(numbered, lambda pair: pair[0])]
    return engine().distribute(runs).flat_map(task)


def _over_remote_files(_: Settings, parts: list[Part], task: Task) -> Partitions:
    """A task for each file, which the executor's JVM reads with the session's credentials."""

    def read(part: Part) -> "RDD":
        name, constants = str(part.place), part.constants
        literal = re.sub(r"[*?\[\]{}\\,]", r"\\\g<0>", name)
        if part.size <= _LARGEST_WHOLE:
            whole = context.binaryFiles(literal)
            return whole.flatMap(lambda pair: task([(File(name, pair[1]), constants)]))
        lines: Any = context.newAPIHadoopFile(literal, *_TEXT_INPUT, conf=_ONE_SPLIT)
        return lines.mapPartitions(lambda each: task((f, constants) for f in _spooled(name, each)))

    context = session.context()
    return SparkPartitions(context.union([read(part) for part in parts]))


def _spooled(name: str, lines: Iterable[tuple[int, str]]) -> Iterator[File]:
    """A temporary local copy of a text file that is too large to be handed over whole."""
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as copy:
        for _, line in lines:
            if "\ufffd" in line:  # what Hadoop makes of other encodings
                raise InputError(f"{name} is too large for any encoding but UTF-8. Convert it.")
            print(line, file=copy)
        copy.flush()
        yield File(name, copy.name)


def _open_in_tasks(run: Callable[[Task], Partitions], settings: Settings) -> Opened:
    """The first file's header, with the columns of all the others."""

    def headers(inside: Iterable[Work]) -> Iterator[Opened]:
        for file, _ in inside:
            yield replace(open_file(file, settings), batches=lambda _: [], locate=None)

    found = run(headers).gather()
    schema = jsonl.union(each.schema for each in found) if found[1:] else found[0].schema
    return replace(found[0], schema=schema)
