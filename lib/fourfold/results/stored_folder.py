"""A result folder, read back.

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

from fourfold.errors import InputError
from fourfold.execution import files, session
from fourfold.execution.files import Place
from fourfold.version import FORMAT_VERSION

if TYPE_CHECKING:
    import pyarrow as pa
    from pyspark.sql import DataFrame

RUN = "run.json"

_LITTER = re.compile(r"\.DS_Store|Thumbs\.db|\..*\.crc")  # of file managers, and of Hadoop

PathLike = str | os.PathLike[str]
_Faults = tuple[type[Exception], ...]


def stored(path: PathLike) -> "Stored":
    """Open a result folder, to read only."""
    remedy = "Give the folder that --out named."
    with refusing(f"Cannot read {path}", remedy):
        place = files.at(path)
        if not place.exists():
            place = aside(place)
        if not place.exists():
            raise InputError(f"{path} does not exist. {remedy}")
        run = run_of(place)
    if run is None:
        raise InputError(f"{path} is not a whole fourfold result: it has no valid {RUN}. {remedy}")
    if run["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} was written by fourfold {run['version']}, in format {run['format_version']}; "
            f"this one reads format {FORMAT_VERSION}. Upgrade fourfold."
        )
    return Stored(place, run)


@dataclass(frozen=True)
class Stored:
    """A complete result folder, and its run.json."""

    place: Place
    run: dict[str, Any]

    def has(self, name: str) -> bool:
        return (self.place / name).exists()

    def read_text(self, name: str) -> str:
        with self._reading(name) as path:
            return path.read_text("utf-8")

    def read_json(self, name: str) -> Any:
        with self._reading(name) as path:
            return json.loads(path.read_bytes())

    def read_parquet(self, name: str) -> "pa.Table":
        import pyarrow as pa
        import pyarrow.parquet as pq

        with self._reading(name) as path:
            return pa.concat_tables(pq.ParquetFile(part).read() for part in _parts(path))

    def schema(self, name: str) -> "pa.Schema":
        import pyarrow.parquet as pq

        with self._reading(name) as path:
            return pq.read_schema(_parts(path)[0])

    def batches(self, name: str) -> "Iterator[pa.RecordBatch]":
        """A table in its order, a batch at a time."""
        import pyarrow.parquet as pq

        with self._reading(name) as path:
            for part in _parts(path):
                with pq.ParquetFile(part) as file:
                    yield from file.iter_batches()

    def frame(self, name: str) -> "DataFrame":
        from fourfold.execution import on_driver
        from fourfold.execution.frames import to_frame

        if self.place.local and not session.is_local():  # they may not see the driver's disk
            table = self.read_parquet(name)
            return to_frame(on_driver(table.to_batches()), table.schema)
        literal = re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", (self.place / name).uri)  # not a glob
        return session.get().read.parquet(literal)

    @contextmanager
    def _reading(self, name: str) -> Iterator[Path]:
        place, remedy = self.place / name, "Run the command that wrote it again."
        damage = (OSError, ValueError)
        with refusing(f"Cannot read {place}", remedy, damage), place.fetched() as path:
            yield path


def _parts(path: Path) -> list[Path]:
    """The files of a table, in order."""
    if not path.is_dir():
        return [path]
    return sorted(path.glob("part-*"), key=lambda part: (int(part.name.split("-")[1]), part.name))


@contextmanager
def refusing(what: str, remedy: str, faults: _Faults = (OSError,)) -> Iterator[None]:
    """Report what a file system refuses as a fault in the options."""
    try:
        yield
    except InputError:
        raise
    except faults as error:
        cause = str(getattr(error, "strerror", None) or error).rstrip(".")
        raise InputError(f"{what}: {cause}. {remedy}") from None


def entries(folder: Place) -> list[Place]:
    """What a folder holds, but for the litter of other programs."""
    return [each for each in folder.list() if not _LITTER.fullmatch(each.name)]


def run_of(folder: Place) -> dict[str, Any] | None:
    """A folder's run.json, if it is fourfold's."""
    if not folder.is_dir() or not (folder / RUN).exists():
        return None
    with (folder / RUN).fetched() as path:
        try:
            run = json.loads(path.read_bytes())
        except ValueError:
            return None
    marks = {"format_version": int, "version": str, "files": list}
    ours = isinstance(run, dict) and all(isinstance(run.get(k), t) for k, t in marks.items())
    return run if ours else None


def aside(place: Place) -> Place:
    """Where the earlier result waits during a swap that takes two steps."""
    return place.parent / f".{place.name}.fourfold-earlier"
