"""The folder that `--out` names: checked before any work, and replaced whole or not at all.

A result is written into a hidden draft folder beside `--out`, which `swap` then puts in its place.
"""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from fourfold.errors import InputError
from fourfold.execution import files, scratch, session
from fourfold.execution.files import Place
from fourfold.results import swap
from fourfold.results.stored import RUN, PathLike, Stored, as_input_error, entries, foreign, run_of

_MOST_INDENTED = 10**6  # characters of JSON: indenting takes four times as long
_OTHER_OUT = "Give --out another folder."
# What Spark's own writer says, in the midst of its stack traces.
_FULL = re.compile(r"No space left on device|Disk quota exceeded|The \w+ quota .*?is exceeded")

Stamp = tuple[dict[str, Any], float] | None
"""What tells one result in a folder from the next: its run.json, and when that was written."""


class WriteError(InputError, OSError):
    """The file system failed while a result was being written."""


def check_target(out: PathLike, overwrite: bool, inputs: Iterable[Any] = ()) -> Stamp:
    """Refuse an `out` that cannot be written, or that holds other files or one of the `inputs`."""
    if not os.fspath(out):
        raise InputError("--out is empty; give it a folder's name.")
    with as_input_error(f"Cannot write --out {out}", _OTHER_OUT):
        place = top = files.at(out)
        _check_apart(out, place, inputs)
        _check_local(out, place)
        while top != top.parent and not top.parent.exists():
            top = top.parent
        if not top.parent.is_dir():
            raise InputError(f"Cannot write --out {out}: {top.parent} is a file. {_OTHER_OUT}")
        # Taking the lock also finds what permissions do not show: read-only mounts, long names.
        with swap.locked(swap.new_draft(top), top):
            swap.recover(top)
            _check_replaceable(out, place, overwrite)
            return _stamp_of(place)


def check_unchanged(out: PathLike, earlier: Stamp) -> None:
    """Refuse to go on if another run has written `out` since `check_target` gave `earlier`."""
    with _as_write_error(out):
        now = _stamp_of(files.at(out))
    if now is not None and now != earlier:
        raise InputError(
            f"Another run wrote --out {out} while this one was working. Its result stays, and "
            "this one's was not written. Give each run a folder of its own."
        ) from None


@contextmanager
def staged(out: PathLike, overwrite: bool) -> Iterator["Draft"]:
    """A folder that becomes `out` if the block ends well. Until then `out` is not touched."""
    earlier = check_target(out, overwrite)
    place = files.at(out)
    draft = swap.new_draft(place)
    own = [Path(str(each)) for each in (draft, swap.lock_of(draft))]
    with _as_write_error(out), scratch.removed_if_killed(*own) if place.local else nullcontext():
        try:
            with _unless_overtaken(out, earlier):
                draft.make_dir()
                yield Draft(draft)
            with swap.locked(draft, place):
                swap.recover(place)
                check_unchanged(out, earlier)
                _check_replaceable(out, place, overwrite)  # again, as a run can take hours
                _check_whole(draft)
                swap.publish(draft, place)
        except BaseException:
            with suppress(OSError):  # if the store is gone, the next run clears up
                swap.discard(draft, place)
            raise


@dataclass(frozen=True)
class Draft:
    """A result folder that is being written. `finish` comes last."""

    place: Place

    def write_text(self, name: str, text: str) -> None:
        with (self.place / name).writing() as path:
            path.write_text(text, "utf-8", errors="backslashreplace", newline="")

    def write_json(self, name: str, value: Any) -> None:
        text = json.dumps(value, ensure_ascii=False)
        if len(text) <= _MOST_INDENTED:
            text = json.dumps(value, indent=2, ensure_ascii=False)
        self.write_text(name, text + "\n")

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
    if others := list(foreign(place, [] if run is None else [*run["files"], RUN])):
        raise InputError(
            f"--out {out} already exists and holds {others[0]!r}, which is no part of a fourfold "
            f"result, so not even --overwrite replaces it. {_OTHER_OUT}"
        )
    if run is not None and not overwrite:
        raise InputError(
            f"--out {out} already exists and holds an earlier result. "
            "Add --overwrite to replace it, or give another folder."
        )
    if place.local and not os.access(place.local, os.W_OK):
        raise InputError(f"Cannot write --out {out}: the folder is read-only. {_OTHER_OUT}")


def _check_whole(draft: Place) -> None:
    run = run_of(draft)
    if run is None or {*run["files"], RUN} != {each.name for each in entries(draft)}:
        raise OSError(f"{draft} is not complete, so it does not become the result")


def _stamp_of(place: Place) -> Stamp:
    run = run_of(place)
    return None if run is None else (run, (place / RUN).modified())


@contextmanager
def _unless_overtaken(out: PathLike, earlier: Stamp) -> Iterator[None]:
    """Name the true cause of a failure: another run removed the draft, or the store is gone."""
    try:
        yield
    except Exception:
        check_unchanged(out, earlier)
        raise


@contextmanager
def _as_write_error(out: PathLike) -> Iterator[None]:
    """Turn the failure of a file system into one line that names the folder."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        full = _FULL.search(str(error))
        if not (full or isinstance(error, OSError)):
            raise
        said = str(error) if isinstance(error, OSError) or not full else full[0]
        cause = (getattr(error, "strerror", None) or said).partition("\n")[0].rstrip(".")
        remedy = "Free some space" if full else "Check the file system"
        raise WriteError(
            f"Cannot write --out {out}: {cause}. No result was damaged. {remedy}, and run again."
        ) from error
