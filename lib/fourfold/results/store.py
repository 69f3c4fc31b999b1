"""The folder that `--out` names: checked before any work, and replaced whole or not at all.

A result is written into a hidden draft folder beside `--out`, which is then renamed.
"""

import json
import os
import re
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from fourfold.errors import InputError
from fourfold.execution import files, session
from fourfold.execution.files import Place
from fourfold.results.stored import (
    RUN,
    PathLike,
    Stored,
    as_input_error,
    backup_of,
    entries,
    run_of,
)

_PART = re.compile(r"part-\d+-.*\.parquet|_SUCCESS")
_OTHER_OUT = "Give --out another folder."


def check_target(out: PathLike, overwrite: bool, inputs: Iterable[Any] = ()) -> None:
    """Refuse an `out` that cannot be written, or that holds other files or one of the `inputs`."""
    if not os.fspath(out):
        raise InputError("--out is empty; give it a folder's name.")
    with as_input_error(f"Cannot write --out {out}", _OTHER_OUT):
        place = files.at(out)
        _check_apart(out, place, inputs)
        _check_local(out, place)
        _restore(place)
        _check_replaceable(out, place, overwrite)
        _check_writable(out, place)


@contextmanager
def staged(out: PathLike, overwrite: bool) -> Iterator["Draft"]:
    """A folder that becomes `out` if the block ends well. Until then `out` is not touched."""
    check_target(out, overwrite)
    place = files.at(out)
    draft = _draft_of(place)
    try:
        draft.make_dir()
        yield Draft(draft)
        _check_whole(draft)
        _check_replaceable(out, place, overwrite)  # again, as a run can take hours
        _publish(draft, place)
    finally:
        draft.delete()
    _remove_leftovers(place)


@dataclass(frozen=True)
class Draft:
    """A result folder that is being written. `finish` comes last."""

    place: Place

    def write_text(self, name: str, text: str) -> None:
        with (self.place / name).writing() as path:
            path.write_text(text, "utf-8", errors="backslashreplace", newline="")

    def write_json(self, name: str, value: Any) -> None:
        self.write_text(name, json.dumps(value, indent=2, ensure_ascii=False) + "\n")

    def finish(self, run: dict[str, Any]) -> None:
        """Write run.json, with the list of the files that were written."""
        self.write_json(RUN, run | {"files": [each.name for each in entries(self.place)]})


def _check_apart(out: PathLike, place: Place, inputs: Iterable[Any]) -> None:
    """Refuse a target that holds an input, or lies inside one."""
    target = _comparable(place.uri)
    for given in inputs:
        for path in _paths_of(given):
            source = _comparable(path)
            if source.startswith(target):
                raise InputError(f"--out {out} would replace the input {path}. {_OTHER_OUT}")
            if target.startswith(source):
                raise InputError(f"--out {out} lies inside the input {path}. {_OTHER_OUT}")


def _paths_of(given: Any) -> list[str]:
    """The files and folders from which an input is read."""
    if isinstance(given, str | os.PathLike):
        path = os.fsdecode(given)
        matches = files.at(path).glob() if set(path) & set("*?[") else []
        return [path, *map(str, matches)] if path else []
    if hasattr(type(given), "inputFiles"):  # a Spark DataFrame
        return [unquote(uri) for uri in given.inputFiles()]
    contents = getattr(given, "contents", None)
    if isinstance(contents, Stored):  # a result that was loaded
        return [str(contents.place)]
    return []


def _comparable(path: str) -> str:
    """A path or URI in normal form, which is a prefix of every path inside it."""
    if not files.is_uri(path) or urlsplit(path).scheme == "file":
        return os.path.join(str(files.at(re.sub(r"^file:(//[^/]*)?", "", path))), "")
    return files.at(path).uri.removesuffix("/") + "/"


def _check_local(out: PathLike, place: Place) -> None:
    """Refuse a folder on the driver's disk that would be lost, or cannot be renamed."""
    if not place.local:
        return
    if session.driver_is_in_cluster():
        raise InputError(
            f"--out {out} is on the driver's own disk, which is lost in cluster deploy mode. "
            "Give a URI, such as hdfs:///results/run, or file:///mnt/run for a shared mount."
        )
    if os.path.ismount(place.local) or place.local == Path.cwd():
        raise InputError(
            f"--out {out} is the current folder or a mount point, which cannot be replaced. "
            f"Give a folder inside it, such as {os.path.join(out, 'result')}."
        )


def _check_replaceable(out: PathLike, place: Place, overwrite: bool) -> None:
    """Only an empty folder is replaced or, with `overwrite`, an earlier result."""
    if not place.exists():
        return
    if not place.is_dir():
        raise InputError(f"--out {out} is a file, and a result is a folder. {_OTHER_OUT}")
    run = run_of(place)
    foreign = list(_foreign(place, [] if run is None else [*run["files"], RUN]))
    if foreign:
        raise InputError(
            f"--out {out} already exists and holds {foreign[0]!r}, which is no part of a fourfold "
            f"result, so not even --overwrite replaces it. {_OTHER_OUT}"
        )
    if run is not None and not overwrite:
        raise InputError(
            f"--out {out} already exists and holds an earlier result. "
            "Add --overwrite to replace it, or give another folder."
        )


def _foreign(folder: Place, own: list[str]) -> Iterator[str]:
    """The names in a folder that are not a result's `own` files, or their parts."""
    for each in entries(folder):
        if each.name not in own:
            yield each.name
        elif each.is_dir():
            yield from (f"{each.name}/{x.name}" for x in entries(each) if not _PART.match(x.name))


def _check_writable(out: PathLike, place: Place) -> None:
    """Make a folder, as permissions say nothing of read-only mounts, quotas or long names."""
    while not place.parent.exists():
        place = place.parent
    if not place.parent.is_dir():
        raise InputError(f"Cannot write --out {out}: {place.parent} is a file. {_OTHER_OUT}")
    if place.local and place.exists() and not os.access(place.local, os.W_OK):
        raise InputError(f"Cannot write --out {out}: the folder is read-only. {_OTHER_OUT}")
    probe = _draft_of(place)
    probe.make_dir()
    probe.delete()


def _check_whole(draft: Place) -> None:
    run = run_of(draft)
    if run is None or {*run["files"], RUN} != {each.name for each in entries(draft)}:
        raise OSError(f"{draft} is not complete, so it does not become the result")


def _draft_of(place: Place) -> Place:
    return place.parent / f".{place.name}.fourfold-{secrets.token_hex(4)}"


def _restore(place: Place) -> None:
    """Undo a swap that was stopped between its steps."""
    if not place.exists() and backup_of(place).exists():
        backup_of(place).rename(place)


def _publish(draft: Place, place: Place) -> None:
    """Swap the draft in. Between the two renames, `Stored.open` finds the earlier result."""
    try:
        if place.exists():
            backup_of(place).delete()
            place.rename(backup_of(place))
        if draft.local:
            draft.rename(place)
        else:  # an object store renames file by file, and run.json must be the last to arrive
            (draft / RUN).rename(draft / f"_{RUN}")
            draft.rename(place)
            (place / f"_{RUN}").rename(place / RUN)
    finally:
        _restore(place)


def _remove_leftovers(place: Place) -> None:
    """Remove the earlier result, and any draft that a run left when it was killed."""
    ours = re.compile(re.escape(f".{place.name}.fourfold-") + "([0-9a-f]{8}|earlier)")
    for each in place.parent.list():
        if ours.fullmatch(each.name):
            each.delete()
