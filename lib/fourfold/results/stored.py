"""Reading a result folder.

`run.json` is written last and lists the other files. It marks a folder as complete, and tells an
earlier result, which may be replaced, from anything else, which may not.
"""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.parquet as pq

from fourfold.errors import InputError
from fourfold.execution import files
from fourfold.execution.files import Place
from fourfold.results.tables import Batches, Table, executors_reach, read_on_spark
from fourfold.version import FORMAT_VERSION

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

RUN, SUMMARY, REPORT = "run.json", "summary.txt", "report.html"

_SYSTEM_FILES = re.compile(r"\.DS_Store|Thumbs\.db|\..*\.crc")  # of file managers, and of Hadoop
_PART = re.compile(r"part-\d+-.*\.parquet|_SUCCESS")

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Stored:
    """The contents of a result folder. Its files are read when they are asked for."""

    place: Place
    run: dict[str, Any]

    @classmethod
    def open(cls, path: PathLike) -> "Stored":
        """Open a folder that has all its tables and JSON files. The others may have been moved."""
        remedy = "Give the folder that --out named."
        with as_input_error(f"Cannot read {path}", remedy):
            place = files.at(path)
            run = run_of(place)
            if run is None and (run := run_of(backup_of(place))):
                place = backup_of(place)
            if not place.exists():
                raise InputError(f"{path} does not exist. {remedy}")
        incomplete = f"{path} is not a whole fourfold result"
        if run is None:
            raise InputError(f"{incomplete}: it has no valid {RUN}. {remedy}")
        if run["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{path} was written by fourfold {run['version']}, in format "
                f"{run['format_version']}; this one reads format {FORMAT_VERSION}. "
                "Upgrade fourfold."
            )
        present = {each.name for each in place.list()}
        for name in run["files"]:
            if name not in present and name.endswith((".parquet", ".json")):
                raise InputError(
                    f"{incomplete}: {name} is missing. "
                    "Copy the whole folder, or run the command that wrote it again."
                )
        return cls(place, run | {"files": [name for name in run["files"] if name in present]})

    def table(self, name: str) -> Table:
        return ParquetTable(self.place / f"{name}.parquet")

    def read_json(self, name: str) -> Any:
        with _reading(self.place / name) as path:
            return json.loads(path.read_bytes())

    def read_text(self, name: str) -> str:
        with _reading(self.place / name) as path:
            return path.read_text("utf-8")


@dataclass(frozen=True)
class ParquetTable(Table):
    """A Parquet file, or a folder of parts that the executors wrote."""

    place: Place

    @property
    def schema(self) -> pa.Schema:
        with _reading(self.place) as path:
            return pq.read_schema(_parts(path)[0])

    def batches(self) -> Batches:
        with _reading(self.place) as path:
            for part in _parts(path):
                with pq.ParquetFile(part) as file:
                    yield from file.iter_batches()

    def to_arrow(self) -> pa.Table:
        with _reading(self.place) as path:
            return pa.concat_tables(pq.ParquetFile(part).read() for part in _parts(path))

    def to_spark(self) -> "DataFrame":
        return read_on_spark(self.place) if executors_reach(self.place) else super().to_spark()


@contextmanager
def as_input_error(what: str, remedy: str) -> Iterator[None]:
    """Turn the error of a file system, or of a damaged file, into an InputError."""
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition("\n")[0].rstrip(".")
        raise InputError(f"{what}: {cause}. {remedy}") from None


def entries(folder: Place) -> list[Place]:
    """What a folder holds, apart from the hidden files of other programs."""
    return [each for each in folder.list() if not _SYSTEM_FILES.fullmatch(each.name)]


def foreign(folder: Place, own: list[str]) -> Iterator[str]:
    """The names in a folder that are not a result's `own` files, or their parts."""
    for each in entries(folder):
        if each.name not in own:
            yield each.name
        elif each.is_dir():
            yield from (f"{each.name}/{x.name}" for x in entries(each) if not _PART.match(x.name))


def run_of(folder: Place) -> dict[str, Any] | None:
    """A folder's run.json, if it is fourfold's."""
    if not folder.is_dir() or not (folder / RUN).exists():
        return None
    with (folder / RUN).fetched() as path:
        try:
            run = json.loads(path.read_bytes())
        except ValueError:
            return None
    keys = {"format_version": int, "version": str, "files": list}
    ours = isinstance(run, dict) and all(isinstance(run.get(k), t) for k, t in keys.items())
    return run if ours else None


def backup_of(place: Place) -> Place:
    """Where an earlier result is kept while a new one takes its place."""
    return place.parent / f".{place.name}.fourfold-earlier"


@contextmanager
def _reading(place: Place) -> Iterator[Path]:
    remedy = "Run the command that wrote it again."
    with as_input_error(f"Cannot read {place}", remedy), place.fetched() as path:
        yield path


def _parts(path: Path) -> list[Path]:
    """The files of a table, in order."""
    if not path.is_dir():
        return [path]
    return sorted(path.glob("part-*"), key=lambda part: (int(part.name.split("-")[1]), part.name))
