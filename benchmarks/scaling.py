"""More cores, more rows and more patterns."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow.parquet as pq

from cases import CASES, generated
from commands import FOURFOLD, SUBMIT, command
from fourfold.config import Settings
from fourfold.encoding.loading import load
from fourfold.execution import driver_cores, running
from fourfold.execution.threads import Threads
from fourfold.mining import prefixes
from fourfold.mining import search as stage
from fourfold.mining.search import search
from measure import best_of, header, row, timed
from mining import available, job

CORE_CASES = [("toxcast", 70), ("chess", 400), ("connect", 12_000), ("tall", 800), ("tall", 250)]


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


def large(_: list[str]) -> None:
    """Whole commands: partitioned Parquet, on threads and with a 2 GB driver; many patterns."""
    header("input", "patterns", "the command (s)", "driver's Python (GB)", "all processes (GB)")
    with tempfile.TemporaryDirectory() as scratch:
        folder, out = Path(scratch, "table"), Path(scratch, "out")
        folder.mkdir()

        def report(label: str, *words: object) -> None:
            took = command(*words, "--response", "y0", "--out", out, "--overwrite", memory=True)
            row(label, json.loads((out / "run.json").read_text())["patterns"], *took)

        for part in range(20):
            pq.write_table(generated(1_000_000, 60, seed=part), folder / f"{part:02}.parquet")
            if part + 1 in (2, 20):
                submit = [SUBMIT[0], "--driver-memory", "2g", *SUBMIT[1:]]
                label, words = f"{part + 1} million rows × 60", [folder, "--min-support", "0.1%"]
                report(label, *FOURFOLD, *words)
                report(f"{label}, spark-submit", *submit, *words)
        dense = Path(scratch, "dense.parquet")
        pq.write_table(generated(1000, 69, (0.5, 0.5)), dense)
        report("1,000 rows × 69", *FOURFOLD, dense, "--min-support", 5)


class Cluster(Threads):
    """This machine's threads, given the tasks of a large cluster."""

    cores = 1000


def shuffled(words: list[str]) -> None:
    """Mining and counting with the rows partitioned, in tasks for 1,000 cores, against broadcast.

    The argument is the millions of rows. Both run on this machine's threads, so no time is spent on
    a network: the bytes that would cross it are listed instead.
    """
    millions = int(words[0]) if words else 50
    settings = Settings.of("mine", response="y0", contrast="pure", quiet=True)
    with tempfile.TemporaryDirectory() as folder, running(Threads()):
        for part in range(millions):
            pq.write_table(generated(1_000_000, 60, seed=part), Path(folder, f"{part:03}.parquet"))
        dataset = load(folder, settings)
        dataset = replace(dataset, blocks=dataset.blocks.cache())
    print(f"\n{dataset.rows:,} rows × 60, {dataset.nbytes / 1e6:,.0f} MB, {driver_cores()} cores")
    times = ("broadcast (s)", "shuffled (s)", "×", "prefixes counted in place", "tasks")
    tasks = ("MB shuffled", "largest task (rows)", "longest task (ms)", "mean task (ms)")
    header("support", "patterns", *times, *tasks)
    for share in (0.001, 0.00015):
        given = replace(settings, min_support=round(share * dataset.rows))
        with running(Threads()):
            expected = search(dataset, given).counted
            broadcast = best_of(1, partial(search, dataset, given))
        # A tenth of the table, so that the rows with a response are too many as well.
        given = replace(given, broadcast_limit=min(dataset.nbytes // 10, Settings.broadcast_limit))
        seconds, found, *work = _on_a_cluster(partial(search, dataset, given))
        if not np.array_equal(*(np.sort(x.cells, axis=0) for x in (expected, found.counted))):
            raise SystemExit("the two searches disagree")
        row(f"{share:.3%}", len(expected), broadcast, seconds, seconds / broadcast, *work)


def _on_a_cluster(run) -> tuple:
    """The seconds and result of a search, and the figures of its prefixes and tasks."""
    counted, tasks, supports, batches = [], [], prefixes._supports, stage._batches

    def counting(table, nodes, parents):
        counted.append(len(nodes))
        return supports(table, nodes, parents)

    def searching(task, *limits):
        start, [block] = time.thread_time(), task.blocks
        yield from batches(task, *limits)
        tasks.append((block.nbytes / 1e6, block.rows, 1000 * (time.thread_time() - start)))

    with running(Cluster()):
        run()  # loads the kernels
        with (
            mock.patch.object(prefixes, "_supports", counting),
            mock.patch.object(stage, "_batches", searching),
        ):
            seconds, found = timed(run)
    megabytes, rows, times = np.array(tasks or [(0.0, 0, 0)]).T
    sizes = megabytes.sum(), int(rows.max()), times.max(), times.mean()
    return seconds, found, sum(counted), len(tasks), *sizes


if __name__ == "__main__":
    print(best_of(3, job(CASES[sys.argv[1]], min_support=sys.argv[2])[1]))
