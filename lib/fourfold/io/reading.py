"""The entry to this package: `read` turns a path or a table in memory into a `Table`."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from fourfold.config import Settings
from fourfold.errors import InputError, nearest
from fourfold.execution import files, on_driver, session
from fourfold.io import folders, listing, remote
from fourfold.io.file import File
from fourfold.io.formats import batches_of, open_file
from fourfold.io.frames import arrow_of, library_of, spark_read, spark_table
from fourfold.io.reshaping import joined, long_form
from fourfold.io.table import Table, in_blocks

DRIVER_BYTES = 2**30
"""A single local file of up to this size is read on the driver."""

_EXPANSION = 8  # what a compressed file is taken to grow by


def read(data: Any, settings: Settings, numbers: Iterable[str] = ()) -> Table:
    """The input, after --id and --item have gathered its lines and --join has been matched.

    `numbers` are the columns that an earlier result took as such, whatever their value labels.
    """
    settings = replace(settings, type=(*settings.type, *(f"{name}=number" for name in numbers)))
    table = _read_one(data, settings, "the table")
    if settings.id and settings.item:
        table = long_form(table, settings.id, settings.item, settings)
    if settings.join is None or settings.on is None:
        return table
    table.require([settings.on], "--on")
    # The options of the format describe the first input only.
    plain = replace(
        settings, format=None, columns=(), header=None, sheet=None, delimiter=None, encoding=None
    )
    if settings.format == "table" and isinstance(settings.join, str):
        is_path = files.is_uri(settings.join) or os.path.exists(settings.join)
        plain = plain if is_path else replace(plain, format="table")
    return joined(table, _read_one(settings.join, plain, "the --join table"), settings.on, settings)


def _read_one(data: Any, settings: Settings, called: str) -> Table:
    if isinstance(data, Table):
        return data
    if isinstance(data, str | os.PathLike):
        return _read_path(os.fsdecode(data), settings)
    if "pyspark" in library_of(data):
        return spark_table(data.to_spark() if "to_spark" in dir(type(data)) else data, called)
    return Table.of_arrow(arrow_of(data), called)


def _read_path(path: str, settings: Settings) -> Table:
    """A file, a folder, a glob, a URI or the name of a catalog table."""
    if not path or "\0" in path:
        raise InputError(f"The input's path is {path!r}. Give a file or a folder.")
    if settings.format == "table":
        return spark_read(lambda spark: spark.table(path), path)
    try:
        local = None if files.is_uri(path) else Path(path).expanduser()
        if local and local.exists() and not local.is_dir():
            if not local.is_file():  # a pipe can be read only once
                return _read_on_driver(File(path, local.read_bytes()), settings)
            file = File(path, str(local))
            size = local.stat().st_size * (_EXPANSION if file.is_compressed else 1)
            if size <= DRIVER_BYTES:
                return _read_on_driver(file, settings)
        place = files.at(path)
        parts = listing.parts_of(place)
        if parts is None and path.startswith("/") and session.is_connect():
            local, place = None, files.on_server(path)
            parts = listing.parts_of(place)
        if parts and not local and parts[0].place == place and parts[0].size <= remote.WHOLE_BYTES:
            with place.fetched() as copy:
                return _read_on_driver(File(path, copy.read_bytes()), settings)
        if parts:
            return folders.read_parts(parts, path, settings)
    except OSError as error:
        reason = (error.strerror or str(error)).partition("\n")[0].rstrip(".")
        raise InputError(f"Cannot read {path}: {reason}. Check the path and its rights.") from None
    if parts is not None:
        raise InputError(f"{path} is empty. Give a file or a folder that has rows.")
    beside = [str(each) for each in local.parent.glob("*")] if local else []
    raise InputError(f"There is no file {path}.{nearest(path, beside) or ' Check the path.'}")


def _read_on_driver(file: File, settings: Settings) -> Table:
    """One file, read into the driver's memory whichever engine the run has."""
    opened = open_file(file, settings)
    notes = [f"Read {file.name} as {opened.described}.", *opened.notes]

    def stream(columns: list[str]) -> Iterator[pa.RecordBatch]:
        yield from batches_of(file, opened, columns, {})
        notes.extend([note for note in opened.notes if note not in notes])

    return Table(
        file.name,
        opened.schema,
        lambda columns: on_driver(in_blocks(stream(columns))),
        notes,
        opened.decimal,
        opened.advice,
        opened.locate,
        opened.blanked,
        stream,
    )
