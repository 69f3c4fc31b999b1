"""What a result holds, by file name: read from its folder, or made when it is first asked for."""

import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from fourfold import progress
from fourfold.errors import InputError
from fourfold.results import store
from fourfold.results.store import Draft, Stored
from fourfold.results.tables import Batches, DriverTable, PiecedTable
from fourfold.version import FORMAT_VERSION, __version__

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

SUMMARY, REPORT = "summary.txt", "report.html"


@dataclass(frozen=True)
class Fresh:
    """The files of a run that has just ended. It reads like a `Stored` folder.

    A maker gives a table for a .parquet file, a JSON value for a .json file, and otherwise text.
    """

    facts: Mapping[str, Any]
    makers: Mapping[str, Callable[[], Any]]
    clock: progress.Clock = field(default_factory=progress.clock)
    _made: dict[str, Any] = field(default_factory=dict)

    @property
    def run(self) -> dict[str, Any]:
        seconds = {name: round(each, 3) for name, each in self.clock.seconds.items()}
        versions = {"format_version": FORMAT_VERSION, "version": __version__}
        return versions | dict(self.facts) | {"seconds": seconds, "files": sorted(self.makers)}

    def read_text(self, name: str) -> str:
        return self._get(name)

    def read_json(self, name: str) -> Any:
        return self._get(name)

    def read_parquet(self, name: str) -> pa.Table:
        return self._get(name).to_arrow()

    def schema(self, name: str) -> pa.Schema:
        return self._get(name).schema

    def batches(self, name: str) -> Batches:
        return self._get(name).batches()

    def frame(self, name: str) -> "DataFrame":
        return self._get(name).frame()

    def write(self, draft: Draft, name: str) -> None:
        made = self._get(name)
        if isinstance(made, DriverTable | PiecedTable):
            made.write(draft, name)
        elif name.endswith(".json"):
            draft.write_json(name, made)
        else:
            draft.write_text(name, made.removesuffix("\n") + "\n")

    @contextmanager
    def timed(self) -> Iterator[None]:
        """Book work that is done after the run on the run's clock, and show its progress."""
        with nullcontext() if progress.clock() is self.clock else self.clock.running():
            yield

    def _get(self, name: str) -> Any:
        if name not in self._made:
            with self.timed():
                made = self.makers[name]()
            self._made[name] = DriverTable.of(made) if isinstance(made, pa.Table) else made
        return self._made[name]


Contents = Fresh | Stored


def opened(source: Any, command: str | None = None) -> Contents:
    """The contents of a result, given as its folder or as an object. It must be of `command`."""
    if isinstance(source, str | os.PathLike):
        contents, called = _whole(store.stored(source)), os.fsdecode(source)
    else:
        contents, called = getattr(source, "contents", source), "This"
    if not isinstance(contents, Contents):
        raise InputError(
            f"A {type(source).__name__} is not a fourfold result. Give the folder that --out "
            f"named, or what fourfold.{command or 'mine'}() returned."
        )
    if command and (actual := contents.run.get("command")) != command:
        raise InputError(f"{called} is a result of {actual}; give one that {command} made.")
    return contents


def write_files(contents: Contents, draft: Draft) -> None:
    """Put every file but run.json into a draft."""
    for name in contents.run["files"]:
        if isinstance(contents, Fresh):
            contents.write(draft, name)
            continue
        with (contents.place / name).fetched() as source, draft.writing(name) as target:
            (shutil.copytree if source.is_dir() else shutil.copyfile)(source, target)


def _whole(stored: Stored) -> Stored:
    present = {each.name for each in stored.place.list()}
    for name in stored.run["files"]:
        if name not in present:
            raise InputError(
                f"{stored.place} is not a whole fourfold result: {name} is missing. "
                "Copy the whole folder, or run the command that wrote it again."
            )
    return stored
