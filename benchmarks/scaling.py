"""More cores, more rows and more patterns."""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq

from cases import CASES, generated, shape
from commands import FOURFOLD, SUBMIT, command
from measure import best_of, header, row
from mining import available, job

CORE_CASES = [("toxcast", 70), ("chess", 400), ("connect", 12_000), ("tall", 800), ("tall", 100)]


def cores(_: list[str]) -> None:
    """The job on threads, in a process that may use one core and in one that may use two."""
    header("case", "support", "the job on 1 core (s)", "on 2 cores (s)", "×")
    for name, support in CORE_CASES:
        if available([name]):
            one, two = (_job_on_cores(count, name, support) for count in (1, 2))
            row(name, support, one, two, one / two)


def _job_on_cores(count: int, name: str, support: int) -> float:
    # The limit is set before Python starts, as the libraries size their thread pools on import.
    limit = partial(os.sched_setaffinity, 0, sorted(os.sched_getaffinity(0))[:count])
    words = [sys.executable, __file__, name, str(support)]
    return float(subprocess.check_output(words, preexec_fn=limit))


def rows(_: list[str]) -> None:
    """The job on ten times the rows, at the same relative support."""
    header("rows × 120 columns, in memory", "the job (s)", "×")
    first = None
    for size in (500_000, 5_000_000):
        seconds = best_of(
            2, job(shape(lambda size=size: generated(size, 120), size * 8 // 10_000))[1]
        )
        first = first or seconds
        row(size, seconds, seconds / first)


def large(_: list[str]) -> None:
    """Whole commands: partitioned Parquet, on threads and with a 2 GB driver; many patterns."""
    header("input", "patterns", "the command (s)", "driver's Python (GB)", "all processes (GB)")
    with tempfile.TemporaryDirectory() as scratch:
        folder, out = Path(scratch, "table"), Path(scratch, "out")
        folder.mkdir()

        def report(label: str, *words: object) -> None:
            took = command(*words, "--response", "y0", "--out", out, "--overwrite", memory=True)
            row(label, json.loads((out / "run.json").read_text())["patterns"], *took)

        for part in range(50):
            pq.write_table(generated(1_000_000, 60, seed=part), folder / f"{part:02}.parquet")
            if part + 1 in (5, 50):
                submit = [SUBMIT[0], "--driver-memory", "2g", *SUBMIT[1:]]
                label, words = f"{part + 1} million rows × 60", [folder, "--min-support", "0.1%"]
                report(label, *FOURFOLD, *words)
                report(f"{label}, spark-submit", *submit, *words)
        dense = Path(scratch, "dense.parquet")
        pq.write_table(generated(1000, 69, (0.5, 0.5)), dense)
        report("1,000 rows × 69", *FOURFOLD, dense, "--min-support", 5)


if __name__ == "__main__":
    print(best_of(3, job(CASES[sys.argv[1]], min_support=sys.argv[2])[1]))
