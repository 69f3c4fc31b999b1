"""More cores, more rows and more patterns."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import pyarrow.parquet as pq

import fourfold
from cases import CASES, generated, keywords, shape
from commands import FOURFOLD, SUBMIT, command
from measure import best_of, header, row
from mining import available, job


def cores(_: list[str]) -> None:
    header("case", "support", "1 core: mine + count (s)", "2 cores (s)", "×")
    for name, support in [
        ("toxcast", 70),
        ("chess", 400),
        ("connect", 12_000),
        ("tall", 800),
        ("tall", 100),
    ]:
        if available([name]):
            alone = [sys.executable, __file__, name, str(support)]
            one, two = (float(subprocess.check_output([*alone, f"local[{n}]"])) for n in (1, 2))
            row(name, support, one, two, one / two)


def _mine_and_count(name: str, support: str, master: str) -> float:
    table = CASES[name].load()
    options = keywords(CASES[name], table) | {"min_support": support, "master": master}
    runs = (fourfold.mine(table, **options).run["seconds"] for _ in range(5))
    return min(seconds["mine"] + seconds["count"] for seconds in runs)


def rows(_: list[str]) -> None:
    header("rows × 120 columns, in memory", "the job (s)", "×")
    first = None
    for size in (500_000, 5_000_000):
        seconds = best_of(
            2, job(shape(lambda size=size: generated(size, 120), size * 8 // 10_000))[1]
        )
        first = first or seconds
        row(size, seconds, seconds / first)


def large(_: list[str]) -> None:
    """Whole commands: partitioned Parquet with a 2 GB driver, and the most patterns allowed."""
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
                report(f"{part + 1} million rows × 60", *submit, folder, "--min-support", "0.1%")
        dense = Path(scratch, "dense.parquet")
        pq.write_table(generated(1000, 69, (0.5, 0.5)), dense)
        report("1,000 rows × 69", *FOURFOLD, dense, "--min-support", 5)


if __name__ == "__main__":
    print(_mine_and_count(*sys.argv[1:]))
