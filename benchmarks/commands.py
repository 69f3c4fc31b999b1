"""Whole commands, from the shell's point of view."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path

import psutil
import pyarrow.csv

import fourfold
import tables
from cases import DATA, ENDPOINTS, generated, sparse
from measure import header, row, seed, timed

BIN, ROOT = Path(sys.executable).parent, Path(__file__).resolve().parents[1]
FOURFOLD = [BIN / "fourfold", "mine"]
SUBMIT = [BIN / "spark-submit", ROOT / "jobs/mine.py"]
LAUNCHERS = {"fourfold": FOURFOLD, "spark-submit": SUBMIT}
_PYTHONS = ("python", "fourfold")  # how the name of the driver's process starts

EMPTY_JOB = """
from pyspark.sql import SparkSession
spark = SparkSession.builder.master("local[*]").config("spark.ui.enabled", False).getOrCreate()
spark.sparkContext.parallelize([0, 1], 2).map(abs).collect()
spark.stop()
"""


def command(*words: object, memory: bool = False, status: int = 0, **variables: str) -> tuple:
    """Seconds; with `memory`, also the peak GB of the driver's Python and of all processes."""
    start, largest, together = time.perf_counter(), 0, 0
    environment = os.environ | {"SPARK_LOCAL_IP": "127.0.0.1"} | variables
    with tempfile.TemporaryFile("w+") as log:
        process = psutil.Popen(
            [str(word) for word in words], stdout=log, stderr=log, env=environment
        )
        while memory and process.poll() is None:
            try:
                family = [process, *process.children(recursive=True)]
                used = {each: each.memory_full_info().pss for each in family}
                driver = next(each for each in family if each.name().startswith(_PYTHONS))
            except (psutil.Error, StopIteration):
                continue
            largest, together = max(largest, used[driver]), max(together, sum(used.values()))
            time.sleep(0.2)
        if process.wait() != status:
            log.seek(0)
            raise subprocess.SubprocessError(f"{words} failed:\n{log.read()}")
    seconds = time.perf_counter() - start
    return (seconds, largest / 1e9, together / 1e9) if memory else (seconds,)


def peak_of(*words: object) -> tuple[float, float]:
    """The seconds and the peak GB of a command that is one process."""
    measure = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True, "
    measure += "capture_output=True); print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    # A child of this process would start with its peak, so a small one stands between them.
    ask = partial(subprocess.check_output, [sys.executable, "-c", measure, *map(str, words)])
    seconds, peak = timed(ask)
    return seconds, int(peak) / (1e9 if sys.platform == "darwin" else 1e6)


def _empty_jobs(folder: Path) -> tuple[float, float]:
    """The seconds of a PySpark job that does nothing, run by Python and by spark-submit."""
    (folder / "empty.py").write_text(EMPTY_JOB)
    launchers = sys.executable, SUBMIT[0]
    return tuple(min(command(x, folder / "empty.py")[0] for _ in range(3)) for x in launchers)


def _calls(path: Path, options: dict, everything: bool) -> Iterator[tuple[str, list, dict]]:
    """`mine` on a file and, with `everything`, each other command: its name, inputs and options."""

    def out(name: str) -> dict:
        return {"out": path.parent / name, "overwrite": True}

    yield "mine", [path], options | out("mine")
    if everything:
        yield "check", [path.parent / "mine", path], out("check")
        yield "describe", [path], options
        yield "fields", [path], options | out("fields")
        yield "fit", [path], options | out("fit")
        yield "score", [path], {"model": path.parent / "fit"} | out("score")


def _words(inputs: list, options: dict) -> list:
    flags = ([f"--{key}"] + [value] * (value is not True) for key, value in options.items())
    return [*inputs, *(word for flag in flags for word in flag)]


def _three_ways(cases: dict, runs: int, folder: Path) -> None:
    """Each case by the command, by spark-submit and in a running Python; the best of `runs`."""
    floors = _empty_jobs(folder)
    by_command = ("command (s)", "× empty job", "GB")
    header("table", "run", *by_command, "spark-submit (s)", "× empty job", "Python (s)")
    row("", "an empty PySpark job", floors[0], None, None, floors[1], None, None)
    for label, (make, options, everything) in cases.items():
        path = tables.write(make(), folder)
        for name, inputs, given in _calls(path, options, everything):
            words, call = _words(inputs, given), partial(getattr(fourfold, name), *inputs, **given)
            job = SUBMIT[0], ROOT / f"jobs/{name}.py"
            in_python = min(timed(partial(call, quiet=True))[0] for _ in range(2))
            own, peak = min(peak_of(FOURFOLD[0], name, *words) for _ in range(runs))
            submitted = min(command(*job, *words)[0] for _ in range(runs))
            figures = own, own / floors[0], peak, submitted, submitted / floors[1], in_python
            row(label * (name == "mine"), name, *figures)


def _mixed_cases(rows: int, columns: int) -> dict:
    """A table of mixed kinds for each kind of response."""
    return {
        f"{rows:,} × {columns}, {outcome}": (
            partial(tables.mixed, rows, columns, seed(), outcome),
            options,
            outcome == "binary",
        )
        for outcome, options in tables.OUTCOMES.items()
    }


def small(_: list[str]) -> None:
    """Each command on a small file, beside a PySpark job that does nothing."""
    with tempfile.TemporaryDirectory() as scratch:
        here = Path(scratch)
        _three_ways(_mixed_cases(1000, 20), 2, here)
        words = [tables.write(tables.mixed(1000, 20, seed()), here), "--response", "died"]
        words += ["--out", here / "first"]
        [first] = command(*FOURFOLD, *words, NUMBA_CACHE_DIR=str(here / "kernels"))
        row("", "mine, compiling its kernels", first, first / _empty_jobs(here)[0], *[None] * 4)


def shapes(names: list[str]) -> None:
    """The same on tall, wide, sparse and text tables. Arguments choose them by a word."""
    died, drawn = tables.OUTCOMES["binary"], seed()
    cases = _mixed_cases(100_000, 200) | {
        "300 × 20,000 numbers": (partial(tables.numbers, 300, 20_000, drawn), died, True),
        "2,000 × 50,000 genotypes": (partial(tables.genotypes, 2000, 50_000, drawn), died, False),
        "200,000 baskets": (partial(sparse, 200_000, seed=drawn), {"response": "y"}, False),
        "100,000 notes": (partial(tables.notes, 100_000, drawn), died | {"text": "note"}, True),
    }
    chosen = {k: v for k, v in cases.items() if not names or set(names) & set(k.split())}
    with tempfile.TemporaryDirectory() as scratch:
        _three_ways(chosen, 1, Path(scratch))


def heavy(_: list[str]) -> None:
    """Millions of patterns, and searches that are refused, on threads and under spark-submit."""
    header("case", "run by", "seconds", "driver's Python (GB)", "all processes (GB)")
    with tempfile.TemporaryDirectory() as scratch:
        out = ["--out", Path(scratch, "out"), "--overwrite"]
        roles = [word for prefix in ENDPOINTS for word in ("--response", f"{prefix}*")]
        toxcast = [DATA / "toxcast/joined.csv.gz", "--ignore", "ID", "--ignore", "chemical_*"]
        supports = (70, "auto") if DATA.is_dir() else ()
        for support, launcher in product(supports, LAUNCHERS):
            words = [*toxcast, *roles, "--min-support", support, *out]
            took = command(*LAUNCHERS[launcher], *words, memory=True)
            row(f"ToxCast, support {support}", launcher, *took)
        dense = Path(scratch, "dense.csv")
        pyarrow.csv.write_csv(generated(400, 120, (0.8, 0.8)), dense)
        for miner, launcher in [*product(["growth"], LAUNCHERS), ("fpgrowth", "spark-submit")]:
            words = [dense, "--response", "x0", "--min-support", 2, "--miner", miner, *out]
            took = command(*LAUNCHERS[launcher], *words, memory=True, status=2)
            row(f"refusing 400 × 120 of density 0.8 at support 2, {miner}", launcher, *took)
