"""Reading and encoding a file: beside Arrow's reader, and as the rows or the columns grow."""

import tempfile
from functools import partial
from pathlib import Path

import pyarrow.csv
import pyarrow.parquet

import tables
from commands import FOURFOLD, peak_of
from fourfold.config import Settings
from fourfold.encoding.loading import load
from fourfold.execution import running
from fourfold.execution.threads import Threads
from measure import best_of, header, row, seed


def _encode(path: Path) -> None:
    with running(Threads()):
        load(str(path), Settings.of("mine", response="died", quiet=True)).blocks.gather()


def against_arrow(_: list[str]) -> None:
    """From a file to the encoded table, beside `pyarrow.csv.read_csv`, which only parses."""
    header("table", "CSV (s)", "pyarrow (s)", "×", "Parquet (s)")
    for label, table in {
        "1,000,000 × 30, mixed": partial(tables.mixed, 1_000_000, 30),
        "100,000 × 200, mixed": partial(tables.mixed, 100_000, 200),
        "300 × 20,000 numbers": partial(tables.numbers, 300, 20_000),
        "2,000 × 50,000 genotypes": partial(tables.genotypes, 2000, 50_000),
    }.items():
        with tempfile.TemporaryDirectory() as folder:
            csv, parquet = tables.write(table(seed()), Path(folder)), Path(folder, "table.parquet")
            pyarrow.parquet.write_table(table(seed()), parquet)
            theirs = best_of(2, partial(pyarrow.csv.read_csv, csv))
            ours, from_parquet = (best_of(2, partial(_encode, each)) for each in (csv, parquet))
            row(label, ours, theirs, ours / theirs, from_parquet)


def growth(_: list[str]) -> None:
    """Reading, and the whole of `mine`, at ten times the rows and at ten times the columns."""
    header("mixed kinds", "reading (s)", "×", "the command (s)", "×", "GB")
    first = None
    for rows, columns in (100_000, 60), (1_000_000, 60), (100_000, 600):
        with tempfile.TemporaryDirectory() as folder:
            path = tables.write(tables.mixed(rows, columns, seed()), Path(folder))
            reading = best_of(2, partial(_encode, path))
            whole, peak = peak_of(*FOURFOLD, path, "--response", "died", "--out", f"{folder}/out")
            first = first or (reading, whole)
            row(f"{rows:,} × {columns}", reading, reading / first[0], whole, whole / first[1], peak)
