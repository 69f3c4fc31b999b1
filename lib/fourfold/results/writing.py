"""Writing a result's files: first the tables, then what is made from them for people to read."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from fourfold import progress
from fourfold.execution.files import Local
from fourfold.results import spreadsheet, store
from fourfold.results.computed import Computed
from fourfold.results.stored import REPORT, PathLike, Stored


class ReportError(RuntimeError):
    """The tables of a result were written, but its report, summary or CSV could not be made."""


def write(contents: Computed | Stored, out: PathLike, overwrite: bool, csv: bool) -> list[str]:
    """Write a result's folder, and return the lines that say so."""
    failures: dict[str, Exception] = {}
    clock = contents.clock if isinstance(contents, Computed) else progress.clock()
    timed = nullcontext() if clock is progress.clock() else clock.running()
    with timed, store.staged(out, overwrite) as draft:
        with progress.stage("write", "writing the result"):
            if isinstance(contents, Computed):
                _write_computed(contents, draft, failures)
            else:
                _copy(contents, draft)
            exported = _write_csv(contents, draft, failures) if csv else {}
        draft.finish(contents.run | ({"csv": exported} if csv else {}))
    folder = os.fsdecode(out)
    for error in failures.values():
        raise ReportError(
            f"The tables were written to {folder}, but {' and '.join(failures)} could not be made "
            f"({error!r})."
        ) from error
    has_report = REPORT in contents.run["files"]
    hint = f" Open {os.path.join(folder, REPORT)} in a browser." if has_report else ""
    return [f"Written to {folder}.{hint}"] + [
        f"{name} holds only the top {file['rows']:,} rows; the Parquet file holds them all."
        for name, file in exported.items()
        if not file["complete"]
    ]


def _write_computed(computed: Computed, draft: store.Draft, failures: dict[str, Exception]) -> None:
    for name, table in computed.tables.items():
        table.write(draft.place / f"{name}.parquet")
    for name, value in computed.json.items():
        draft.write_json(name, value)
    for name in computed.renderers:
        with _optional(name, draft, failures):
            draft.write_text(name, computed.read_text(name).removesuffix("\n") + "\n")


def _copy(stored: Stored, draft: store.Draft) -> None:
    for name in stored.run["files"]:
        with (stored.place / name).fetched() as source, (draft.place / name).writing() as target:
            Local(source).copy(Local(target))


def _write_csv(
    contents: Computed | Stored, draft: store.Draft, failures: dict[str, Exception]
) -> dict[str, Any]:
    """Export the main tables, and return what run.json says of each file."""
    exported = {}
    for table in spreadsheet.TABLES:
        if f"{table}.parquet" in contents.run["files"]:
            name = f"{table}.csv"
            with _optional(name, draft, failures), (draft.place / name).writing() as path:
                exported[name] = spreadsheet.write_csv(contents.table(table), table, path)
    return exported


@contextmanager
def _optional(name: str, draft: store.Draft, failures: dict[str, Exception]) -> Iterator[None]:
    """Leave out a file that fails, and note why: the tables may have taken hours to compute."""
    try:
        yield
    except OSError:  # a full disk is no reason to replace a whole result with part of one
        raise
    except Exception as error:
        failures[name] = error
        (draft.place / name).delete()
