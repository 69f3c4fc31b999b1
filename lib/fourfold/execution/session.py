"""The Spark session: the caller's if there is one, else spark-submit's, else our own.

A caller's session is used as it is. PySpark is imported only when a session is asked for.
"""

import os
import re
import shutil
import signal
import sys
import sysconfig
import threading
import weakref
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from fourfold import progress
from fourfold.errors import InputError
from fourfold.execution import shipping, startup

if TYPE_CHECKING:
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

_LOCAL = re.compile(r"local(\[(\*|[1-9]\d*)(\s*,\s*\d+)?\])?")
_MASTER = re.compile(rf"{_LOCAL.pattern}|local-cluster\[.+\]|yarn|(spark|k8s)://.+")
_SITE = sysconfig.get_path("purelib")


@dataclass
class _State:
    master: str | None = None  # for a session that is yet to start
    own: "SparkContext | None" = None  # if we started it
    ready: "weakref.WeakSet[SparkContext]" = field(default_factory=weakref.WeakSet)
    starting: threading.RLock = field(default_factory=threading.RLock)


_state = _State()


def configure(master: str | None) -> None:
    """Choose the master of a session that is yet to start, and refuse what cannot work."""
    _refuse_connect(master or "")
    if master is not None and not _MASTER.fullmatch(master):
        raise InputError(
            f"--master is {master!r}; give local[N], local[*], spark://HOST:PORT, yarn or "
            "k8s://URL."
        )
    if master is not None and is_submitted():
        print(f"--master {master} is not used: spark-submit sets the master.", file=sys.stderr)
    _state.master = None if is_submitted() else master


def context() -> "SparkContext":
    """The context, started now if need be, with workers that can import fourfold."""
    _refuse_connect()
    with _state.starting:
        running = _running()
        if running is None or running not in _state.ready:
            with progress.stage("start", "starting Spark"):
                running = running or _start()
                _prepare_workers(running)
            _state.ready.add(running)
        return running


def get() -> "SparkSession":
    """The session, started now if need be."""
    context()
    from pyspark.sql import SparkSession

    return SparkSession.getActiveSession() or SparkSession.builder.getOrCreate()


def is_local() -> bool:
    """Whether tasks run beside the driver, and so see its disk."""
    return _is_local(context())


def callers_is_active() -> bool:
    """Whether a context is running, other than a local one that fourfold started.

    Asking for `result.patterns` starts such a one, and must not move later runs off threads.
    """
    running = _running()
    return running is not None and (running is not _state.own or not _is_local(running))


def is_submitted() -> bool:
    """Whether spark-submit started this process."""
    return "PYSPARK_GATEWAY_PORT" in os.environ


def driver_is_in_cluster() -> bool:
    """Whether this is cluster deploy mode, by variables that Spark sets on YARN and Kubernetes."""
    marks = ("SPARK_YARN_STAGING_DIR", "SPARK_DRIVER_BIND_ADDRESS")
    return is_submitted() and any(mark in os.environ for mark in marks)


def stop() -> None:
    """Stop the session if we started it. A caller's session is left alone."""
    if _state.own is not None:
        with suppress(Exception):  # its JVM may be gone, and the run is over
            _state.own.stop()


def shows_detail() -> bool:
    """Whether the user asked for Spark's log and for stack traces."""
    return bool(os.environ.get("FOURFOLD_DEBUG"))


def _is_local(running: "SparkContext") -> bool:
    return _LOCAL.fullmatch(str(running.master)) is not None


def _running() -> "SparkContext | None":
    if "pyspark" in sys.modules:
        from pyspark.sql.utils import get_active_spark_context

        with suppress(RuntimeError):
            return get_active_spark_context()
    return None


def _refuse_connect(master: str = "") -> None:
    asked = "SPARK_REMOTE" in os.environ or "SPARK_CONNECT_MODE_ENABLED" in os.environ
    if asked or master.startswith("sc://"):
        raise InputError(
            "fourfold needs RDDs and broadcasts, which Spark Connect does not have. Use a classic "
            "session or spark-submit, and unset SPARK_REMOTE."
        )


def _start() -> "SparkContext":
    handler = signal.getsignal(signal.SIGINT)
    _state.own = startup.start(_state.master, is_submitted(), shows_detail()).sparkContext
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, handler)  # PySpark's would cancel other threads' jobs too
    return _state.own


def _prepare_workers(running: "SparkContext") -> None:
    """Give the workers this package and, on this machine, the driver's Python."""
    if str(running.master).startswith("local") and "PYSPARK_PYTHON" not in os.environ:
        on_path = shutil.which(running.pythonExec) or ""
        if os.path.dirname(on_path) != os.path.dirname(sys.executable):
            running.pythonExec = sys.executable
    if not _is_local(running):
        shipping.supply_cluster(running)
    elif running is not _state.own:
        shipping.supply_local(running)
    elif (root := str(Path(__file__).parents[2])) != _SITE or "PYSPARK_PYTHON" in os.environ:
        paths = [running.environment.get("PYTHONPATH"), root]
        running.environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
