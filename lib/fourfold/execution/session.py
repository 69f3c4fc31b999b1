"""The Spark session: the caller's if there is one, else spark-submit's, else our own.

A caller's session is used as it is, be it classic or Spark Connect. PySpark is imported only when
a session is asked for.
"""

import os
import re
import shutil
import signal
import sys
import sysconfig
import threading
import weakref
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fourfold import progress
from fourfold.errors import InputError
from fourfold.execution import shipping, startup

if TYPE_CHECKING:
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

_LOCAL = re.compile(r"local(\[(\*|[1-9]\d*)(\s*,\s*\d+)?\])?")
_MASTER = re.compile(rf"{_LOCAL.pattern}|local-cluster\[.+\]|yarn|(spark|k8s|sc)://.+")
_SITE = sysconfig.get_path("purelib")


@dataclass
class _State:
    master: str | None = None  # for a session that is yet to start
    own: "SparkContext | None" = None  # if we started it
    remote: "SparkSession | None" = None  # the Connect session of the latest run
    connected: "dict[str, SparkSession]" = field(default_factory=dict)  # by us, by URL
    # The contexts and Connect sessions whose workers can import fourfold, and the files sent since.
    ready: "weakref.WeakKeyDictionary[Any, set[str]]" = field(
        default_factory=weakref.WeakKeyDictionary
    )
    starting: threading.RLock = field(default_factory=threading.RLock)


_state = _State()


def configure(master: str | None, frames: Sequence[Any] = ()) -> None:
    """Choose the session of a run from --master and its DataFrames, and refuse what cannot work."""
    if master is not None and not _MASTER.fullmatch(master):
        raise InputError(
            f"--master is {master!r}; give local[N], local[*], spark://HOST:PORT, sc://HOST:PORT, "
            "yarn or k8s://URL."
        )
    if master is not None and is_submitted():
        print("--master is not used: spark-submit sets the master.", file=sys.stderr)
        master = None
    sessions = {getattr(x, "sparkSession", None) for x in frames if ".connect." in str(type(x))}
    if len(sessions) > 1:
        raise InputError("The DataFrames belong to different Spark Connect sessions. Use one.")
    _state.master, _state.remote = None, next(iter(sessions), None)
    if master and (_running() if master.startswith("sc://") else is_connect()):
        raise InputError(
            "PySpark cannot use Spark Connect and a classic session in one process, and --master "
            "asks for the other kind. Leave it out, or stop the session and unset SPARK_REMOTE."
        )
    _state.master = master


def is_connect() -> bool:
    """Whether the session is, or will be, one of Spark Connect."""
    return (
        (_state.master or "").startswith("sc://")
        or _is_open(_state.remote)
        or "SPARK_REMOTE" in os.environ
        or ("pyspark.sql.connect.session" in sys.modules and _active_remote() is not None)
    )


def context() -> "SparkContext":
    """The context, started now if need be, with workers that can import fourfold."""
    if (running := _running()) is not None and running in _state.ready:
        return running
    with progress.stage("start", "starting Spark"), _state.starting:
        running = _running() or _start()
        if running not in _state.ready:
            _prepare_workers(running)
            _state.ready[running] = set()
        return running


def start_early() -> None:
    """Start spark-submit's local context while the driver reads. A cluster is not kept waiting."""

    def start() -> None:
        with suppress(Exception):  # `context` meets the same fault, and reports it
            context()

    if is_submitted() and not is_connect() and startup.submitted_locally():
        threading.Thread(target=start, daemon=True).start()


def get() -> "SparkSession":
    """The session, started now if need be."""
    if is_connect():
        return _remote()
    context()
    from pyspark.sql import SparkSession

    return SparkSession.getActiveSession() or SparkSession.builder.getOrCreate()


def is_local() -> bool:
    """Whether tasks run beside the driver, and so see its disk."""
    return not is_connect() and _is_local(context())


def has_remote_executors() -> bool:
    """Whether a session is in use whose tasks may run on other machines."""
    if is_connect():
        return _is_open(_state.remote) and _state.remote in _state.ready
    return (
        (running := _running()) is not None and running in _state.ready and not _is_local(running)
    )


def files_of(spark: "SparkSession") -> set[str]:
    """The names of the files that were sent to a Connect session."""
    return _state.ready.setdefault(spark, set())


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


def stop(completed: bool = False) -> None:
    """Stop the session if we started it. A caller's session is left alone.

    After a `completed` local run, spark-submit does it on exit, half a second sooner than PySpark.
    """
    with _state.starting:
        started = [_state.own, *_state.connected.values()]
    if completed and is_submitted() and _state.own and _is_local(_state.own):
        return
    for own in filter(None, started):
        with suppress(Exception):  # its JVM may be gone, and the run is over
            own.stop()


def shows_detail() -> bool:
    """Whether the user asked for Spark's log and for stack traces."""
    return bool(os.environ.get("FOURFOLD_DEBUG"))


def _is_local(running: "SparkContext") -> bool:
    return _LOCAL.fullmatch(str(running.master)) is not None


def _running() -> "SparkContext | None":
    if "pyspark" in sys.modules:
        from pyspark.sql.utils import get_active_spark_context

        with suppress(RuntimeError, ImportError):  # the Connect client alone has no contexts
            return get_active_spark_context()
    return None


def _remote() -> "SparkSession":
    """The Connect session of the run's DataFrames, else of --master, else the caller's."""
    with _state.starting:
        spark = _state.remote if _is_open(_state.remote) else None
        if spark is None and not _state.master and "pyspark.sql.connect.session" in sys.modules:
            spark = _active_remote()
        with progress.stage("start", "connecting to Spark"):
            if spark is None:
                url = _state.master or os.environ["SPARK_REMOTE"]
                if not _is_open(_state.connected.get(url)):
                    _state.connected[url] = startup.connect(url)
                spark = _state.connected[url]
            if spark not in _state.ready:
                shipping.supply_server(spark)
                _state.ready[spark] = set()
        _state.remote = spark
        return spark


def _active_remote() -> "SparkSession | None":
    from pyspark.errors import PySparkException
    from pyspark.sql.connect.session import SparkSession

    with suppress(PySparkException):
        active: Any = SparkSession.active()
        return active if _is_open(active) else None
    return None


def _is_open(remote: Any) -> bool:
    return remote is not None and not remote.is_stopped


def _start() -> "SparkContext":
    handler = signal.getsignal(signal.SIGINT)
    _state.own = startup.start(_state.master, is_submitted(), shows_detail())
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
    elif running is not _state.own or "PYSPARK_PYTHON" in os.environ:
        shipping.supply_local(running)
    elif (root := str(Path(__file__).parents[2])) != _SITE:
        paths = [running.environment.get("PYTHONPATH"), root]
        running.environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
