"""spark-submit killing.py FOLDER STAGES COMMAND...: a command that loses an executor in each stage.

STAGES is a regular expression for words of the progress line. The first task to finish its work
under each such word kills its executor, and leaves a file of that name in FOLDER/killed.
"""

import contextlib
import os
import re
import sys
from pathlib import Path

import psutil
from pyspark import RDD

from fourfold import cli, progress

FOLDER, STAGES = Path(sys.argv[1]), sys.argv[2]
stage, map_partitions = progress.Clock.stage, RDD.mapPartitionsWithIndex


@contextlib.contextmanager
def announced(clock, name, doing):
    """Tell the tasks which stage is running."""
    now = FOLDER / "now"
    before = now.read_text() if now.exists() else ""
    now.write_text(doing)
    with stage(clock, name, doing):
        yield
    now.write_text(before)


def kill_if_first():
    if word := re.search(STAGES, (FOLDER / "now").read_text()):
        with contextlib.suppress(FileExistsError):
            (FOLDER / "killed" / word[0]).touch(exist_ok=False)
            next(each for each in psutil.Process().parents() if each.name() == "java").kill()
            os._exit(1)


def deadly(rdd, function, preservesPartitioning=False):
    def task(partition, elements):
        yield from function(partition, elements)
        kill_if_first()

    return map_partitions(rdd, task, preservesPartitioning)


progress.Clock.stage, RDD.mapPartitionsWithIndex = announced, deadly
cli.main(sys.argv[3:])
