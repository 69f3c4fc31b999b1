"""Whole commands, from the shell's point of view."""

import os
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import psutil
import pyarrow.csv

from cases import DATA, ENDPOINTS, generated
from measure import header, row

BIN, ROOT = Path(sys.executable).parent, Path(__file__).resolve().parents[1]
FOURFOLD = [BIN / "fourfold", "mine"]
SUBMIT = [BIN / "spark-submit", ROOT / "jobs/mine.py"]
LAUNCHERS = {"fourfold": FOURFOLD, "spark-submit": SUBMIT}

EMPTY_JOB = """
from pyspark.sql import SparkSession
spark = SparkSession.builder.master("local[*]").config("spark.ui.enabled", False).getOrCreate()
spark.sparkContext.parallelize([0, 1], 2).map(abs).collect()
spark.stop()
"""


def command(*words: object, memory: bool = False, status: int = 0, **variables: str) -> tuple:
    """Seconds; with `memory`, also the peak GB of the largest Python process and of them all."""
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
                driver = next(each for each in family if "java" not in each.name())
            except (psutil.Error, StopIteration):
                continue
            largest, together = max(largest, used[driver]), max(together, sum(used.values()))
            time.sleep(0.2)
        if process.wait() != status:
            log.seek(0)
            raise subprocess.SubprocessError(f"{words} failed:\n{log.read()}")
    seconds = time.perf_counter() - start
    return (seconds, largest / 1e9, together / 1e9) if memory else (seconds,)


def _fastest(*words: object) -> float:
    return min(command(*words)[0] for _ in range(3))


def small(_: list[str]) -> None:
    """Each command on the example data, beside a PySpark job that does nothing."""
    header("a small file", "fourfold (s)", "× empty job", "spark-submit (s)", "× empty job")
    with tempfile.TemporaryDirectory() as scratch:
        here, empty = Path(scratch), Path(scratch, "empty.py")
        empty.write_text(EMPTY_JOB)
        command(sys.executable, "-m", "fourfold.example", here)
        floors = _fastest(sys.executable, empty), _fastest(SUBMIT[0], empty)
        row("an empty PySpark job", floors[0], None, floors[1], None)
        runs = {
            "mine": [here / "example.csv", "--response", "liver"],
            "check": [here / "mine", here / "example.csv"],
            "fields": [here / "records.csv", "--response", "aid", "--text", "notes"],
            "fit": [here / "records.csv", "--response", "aid", "--text", "notes"],
            "score": [here / "records.csv", "--model", here / "fit"],
        }
        for name, words in runs.items():
            words = [*words, "--out", here / name, "--overwrite"]
            own = _fastest(FOURFOLD[0], name, *words)
            submitted = _fastest(SUBMIT[0], ROOT / f"jobs/{name}.py", *words)
            row(name, own, own / floors[0], submitted, submitted / floors[1])
        words = [*runs["mine"], "--out", here / "first"]
        [first] = command(*FOURFOLD, *words, NUMBA_CACHE_DIR=str(here / "kernels"))
        row("mine, compiling its kernels", first, first / floors[0], None, None)


def heavy(_: list[str]) -> None:
    """Millions of patterns, and searches that are refused, on threads and under spark-submit."""
    header("case", "run by", "seconds", "driver's Python (GB)", "all processes (GB)")
    with tempfile.TemporaryDirectory() as scratch:
        out = ["--out", Path(scratch, "out"), "--overwrite"]
        roles = [word for prefix in ENDPOINTS for word in ("--response", f"{prefix}*")]
        toxcast = [DATA / "toxcast/joined.csv.gz", "--ignore", "ID", "--ignore", "chemical_*"]
        supports = (100, 70, "auto") if DATA.is_dir() else ()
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
