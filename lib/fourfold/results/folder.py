"""Writing a result's folder, and saying what was written."""

import os
from contextlib import nullcontext
from typing import Any

from fourfold import progress
from fourfold.results import store
from fourfold.results.contents import REPORT, Contents, Fresh, write_files
from fourfold.results.store import Draft

_AS_CSV = ("findings", "patterns", "expectations", "fields", "terms", "weights", "scores", "checks")


def write(contents: Contents, out: store.PathLike, overwrite: bool, csv: bool) -> dict[str, Any]:
    """Write every file, and return what run.json says."""
    timed = contents.timed() if isinstance(contents, Fresh) else nullcontext()
    with timed, store.staged(out, overwrite) as draft:
        with progress.stage("write", "writing the result"):
            write_files(contents, draft)
            sheets = _write_sheets(contents, draft) if csv else {}
        run = contents.run | ({"csv": sheets} if csv else {})
        draft.finish(run)
    return run


def written_lines(out: store.PathLike, run: dict[str, Any]) -> list[str]:
    folder = os.fsdecode(out)
    report = f" Open {os.path.join(folder, REPORT)} in a browser." if REPORT in run["files"] else ""
    return [f"Written to {folder}.{report}"] + [
        f"{name} holds only the top {sheet['rows']:,} rows; the Parquet file holds them all."
        for name, sheet in run.get("csv", {}).items()
        if not sheet["complete"]
    ]


def _write_sheets(contents: Contents, draft: Draft) -> dict[str, Any]:
    from fourfold.report.spreadsheet import csv_name, write_csv

    tables = [name for each in _AS_CSV if (name := f"{each}.parquet") in contents.run["files"]]
    return {csv_name(name): write_csv(contents, name, draft) for name in tables}
