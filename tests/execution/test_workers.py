import os
import socket
import subprocess
import sys

from fourfold.execution import engine

# PySpark's own worker loop, after a task of ours, when Spark closes its socket.
DISMISSED = """
import socket
from pyspark import daemon
from fourfold.execution.workers import prepare_for_next_task

prepare_for_next_task()
own, sparks = socket.socketpair()
sparks.close()
daemon.worker(own, True)
"""


def test_an_idle_worker_that_spark_dismisses_prints_nothing():
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(
        [sys.executable, "-c", DISMISSED], env=environment, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")


def test_a_broken_pipe_in_a_task_is_still_an_exception(on_spark):
    def write(_):
        own, other = socket.socketpair()
        other.close()
        try:
            with own:
                own.send(b"x")
        except BrokenPipeError:
            return "raised"

    assert engine().run(write, [0, 1]) == ["raised", "raised"]
