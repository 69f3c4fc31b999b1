"""A run that is stopped at its worst moment: the driver and a worker are both deep in a kernel."""

import os
import signal
import sys

import pytest

from fourfold.results import store
from processes import SUBMIT, sandbox_in, wait_until

STUCK = """
import pathlib, sys, threading
from fourfold.execution import lifetime
from fourfold.execution import session
from fourfold.execution import engine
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
    session.expect_short_run()
    with store.staged("out", True) as draft:
        draft.write_text("a.txt", "new")
        if sys.argv[1] == "starting":
            session.warm_up()
        elif sys.argv[1] == "waiting":
            engine().run(spin, ["ready"])
        else:
            threading.Thread(target=tasks.run, args=(spin, ["worker"]), daemon=True).start()
            while not pathlib.Path("worker").exists():
                threading.Event().wait(0.05)
        spin("ready")

lifetime.live(command)
"""


@pytest.fixture
def sandbox(tmp_path):
    """It holds the script and an earlier result, which must be all that is left in the end."""
    (tmp_path / "stuck.py").write_text(STUCK)
    with store.staged(tmp_path / "out", False) as draft:
        draft.write_text("a.txt", "earlier")
        draft.finish({"format_version": 1, "version": "0"})
    with sandbox_in(tmp_path) as sandbox:
        yield sandbox
        sandbox.assert_nothing_stays()
    assert (tmp_path / "out" / "a.txt").read_text() == "earlier"
    assert {path.name for path in tmp_path.iterdir()} - {"worker"} == {"stuck.py", "out", "ready"}


def stop(sandbox, process, send, number):
    wait_until(lambda: (sandbox.cwd / "ready").exists() or process.poll() is not None)
    send(process.pid, number)
    return process.communicate(timeout=120)


@pytest.mark.parametrize("driver", ["waiting", "spinning"])
def test_ctrl_c(sandbox, driver):
    process = sandbox.start(sys.executable, "stuck.py", driver)
    said = stop(sandbox, process, os.killpg, signal.SIGINT)
    assert (process.returncode, *said) == (130, "", "\nfourfold: interrupted.\n")


@pytest.mark.parametrize("driver", ["starting", "waiting"])
def test_kill(sandbox, driver):
    process = sandbox.start(sys.executable, "stuck.py", driver)
    stop(sandbox, process, os.kill, signal.SIGKILL)
    assert process.returncode == -signal.SIGKILL


@pytest.mark.cluster
def test_kill_of_spark_submit(sandbox, tmp_path_factory):
    own = tmp_path_factory.mktemp("jvm")  # what spark-submit makes before we start is its affair
    variables = sandbox.submitting() | {"SPARK_SUBMIT_OPTS": f"-Djava.io.tmpdir={own}"}
    process = sandbox.start(SUBMIT, "stuck.py", "spinning", **variables)
    stop(sandbox, process, os.kill, signal.SIGKILL)
    assert process.returncode == -signal.SIGKILL
