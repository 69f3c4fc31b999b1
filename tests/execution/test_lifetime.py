"""A run that is stopped at its worst moment: its tasks are in a kernel that never returns."""

import os
import signal
import sys

import psutil
import pytest

from fourfold.results import store
from processes import SUBMIT, sandbox_in, wait_until

STUCK = """
import pathlib, sys, threading
from fourfold import execution
from fourfold.execution import lifetime, session
from fourfold.execution.spark import Spark
from fourfold.results import store

def spin(mark):
    import numba
    loop = numba.njit("f8(f8)", nogil=True)(_loop)
    pathlib.Path(mark).touch()
    loop(0.5)

def _loop(x):
    while x < 2:
        x = 3.9 * x * (1 - x)
    return x

def command():
    with store.staged("out", True) as draft:
        draft.write_text("a.txt", "new")
        engine = execution.engine() if sys.argv[1] == "threads" else Spark()
        engine.run(spin, ["ready"])

lifetime.live(command)
"""


@pytest.fixture
def sandbox(tmp_path):
    """It holds the script, and an earlier result that must be whole in the end."""
    (tmp_path / "stuck.py").write_text(STUCK)
    with store.staged(tmp_path / "out", False) as draft:
        draft.write_text("a.txt", "earlier")
        draft.finish({"format_version": 1, "version": "0"})
    with sandbox_in(tmp_path) as sandbox:
        yield sandbox
        wait_until(lambda: not sandbox.processes())
    assert (tmp_path / "out" / "a.txt").read_text() == "earlier"


def stop(sandbox, process, send, number):
    wait_until(lambda: (sandbox.cwd / "ready").exists() or process.poll() is not None)
    send(process.pid, number)
    return process.communicate(timeout=120)


def assert_no_leftovers(sandbox):
    sandbox.assert_nothing_stays()
    assert {path.name for path in sandbox.cwd.iterdir()} - {"ready"} == {"stuck.py", "out"}


@pytest.mark.parametrize(
    ("engine", "number", "status"),
    [
        ("threads", signal.SIGINT, 130),
        ("threads", signal.SIGTERM, 143),
        ("spark", signal.SIGINT, 130),
    ],
)
def test_a_signal_ends_the_command(sandbox, engine, number, status):
    process = sandbox.start(sys.executable, "stuck.py", engine)
    said = stop(sandbox, process, os.killpg, number)
    assert (process.returncode, *said) == (status, "", "\nfourfold: interrupted.\n")
    assert_no_leftovers(sandbox)


def test_ctrl_c_while_spark_starts(sandbox):
    process = sandbox.start(sys.executable, "stuck.py", "spark")
    wait_until(lambda: len(psutil.Process(process.pid).children(recursive=True)) > 1)
    os.killpg(process.pid, signal.SIGINT)
    assert process.communicate(timeout=120) == ("", "\nfourfold: interrupted.\n")
    assert process.returncode == 130
    assert_no_leftovers(sandbox)


def test_after_a_kill_no_process_stays_and_the_next_run_removes_the_draft(sandbox):
    process = sandbox.start(sys.executable, "stuck.py", "spark")
    stop(sandbox, process, os.kill, signal.SIGKILL)
    assert (sandbox.cwd / "out" / "a.txt").read_text() == "earlier"
    with store.staged(sandbox.cwd / "out", True) as draft:
        draft.write_text("a.txt", "earlier")
        draft.finish({"format_version": 1, "version": "0"})
    assert {path.name for path in sandbox.cwd.iterdir()} == {"stuck.py", "out", "ready"}


@pytest.mark.cluster
def test_kill_of_spark_submit(sandbox, tmp_path_factory):
    own = tmp_path_factory.mktemp("jvm")  # a killed JVM leaves its own temporary files
    variables = sandbox.submitting() | {"SPARK_SUBMIT_OPTS": f"-Djava.io.tmpdir={own}"}
    process = sandbox.start(SUBMIT, "stuck.py", "spark", **variables)
    stop(sandbox, process, os.kill, signal.SIGKILL)
    assert_no_leftovers(sandbox)
