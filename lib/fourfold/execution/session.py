"""The Spark session: the caller's if there is one, else spark-submit's, else our own.

A caller's session is used as it is. Otherwise our settings only fill in what nobody has set.
"""

import contextlib
import importlib
import os
import re
import shutil
import sys
import sysconfig
import threading
import weakref
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fourfold import progress
from fourfold.errors import InputError
from fourfold.execution import scratch, shipping

if TYPE_CHECKING:
    from pyspark import SparkConf, SparkContext
    from pyspark.sql import SparkSession

    from fourfold.execution.jvm import Jvm

_LOCAL = re.compile(r"local(\[(\*|[1-9]\d*)(\s*,\s*\d+)?\])?")
_MASTER = re.compile(rf"{_LOCAL.pattern}|local-cluster\[.+\]|yarn|(spark|k8s)://.+")
_LONGEST_SOCKET_FOLDER = 60  # a socket's whole path stops at 104 bytes on macOS


@dataclass
class _State:
    master: str | None = None  # for a session that is yet to start
    short_run: bool = False  # likewise
    jvm: "Jvm | None" = None  # if we started it
    own: "SparkContext | None" = None  # likewise
    signs_off: bool = False  # whether a cluster or an event log should hear of its end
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


def expect_short_run() -> None:
    """Have a JVM that is yet to start favour a quick start over its speed in long work."""
    _state.short_run = True


def warm_up() -> None:
    """Begin to start Spark in the background, as it will be needed. Never raises."""

    def start() -> None:
        with contextlib.suppress(Exception):  # `context` meets the same fault, and reports it
            started = _ready_context()
            if _is_local(started):
                started.parallelize([0], 1).count()  # the workers start with the first task

    if _running() is None and _state.starting.acquire(blocking=False):
        try:
            with contextlib.suppress(Exception):
                _launch()
                # Not in the thread: two threads that import one package can each get half of it.
                importlib.import_module("pyspark")
                threading.Thread(target=start, name="spark-start", daemon=True).start()
        finally:
            _state.starting.release()


def context() -> "SparkContext":
    """The context, started now if need be. It starts sooner than a whole session."""
    running = _running()
    if running is not None and running in _state.ready:
        return running
    with progress.stage("start", "starting Spark"):
        return _ready_context()


def get() -> "SparkSession":
    """The session, started now if need be."""
    from pyspark.sql import SparkSession

    context()
    return SparkSession.getActiveSession() or SparkSession.builder.getOrCreate()


def is_local() -> bool:
    """Whether tasks run beside the driver, and so see its disk."""
    return _is_local(context())


def callers_is_active() -> bool:
    """Whether a context is running that we did not start for a local DataFrame or run."""
    running = _running()
    return running is not None and (running is not _state.own or not _is_local(running))


def is_submitted() -> bool:
    """Whether spark-submit started this process."""
    return "PYSPARK_GATEWAY_PORT" in os.environ and _state.jvm is None


def driver_is_in_cluster() -> bool:
    """Whether this is cluster deploy mode. It starts no JVM."""
    if not is_submitted():
        return False
    submitted = jvm_view().System.getProperty
    return (
        submitted("spark.submit.deployMode") == "cluster"
        or submitted("spark.kubernetes.submitInDriver") == "true"
    )


def jvm_view() -> Any:
    """Py4J's view of the driver's JVM, which may have no context yet."""
    if _spark_context_class() is None or _spark_context_class()._gateway is None:
        _launch()
    from pyspark import SparkContext

    if SparkContext._gateway is None and _state.jvm is not None:
        port, secret = _state.jvm.address()
        address = {"PYSPARK_GATEWAY_PORT": str(port), "PYSPARK_GATEWAY_SECRET": secret}
        os.environ.update(address)
        try:
            SparkContext._ensure_initialized()
        finally:
            for name in address:
                del os.environ[name]
    SparkContext._ensure_initialized()
    return SparkContext._jvm


def stop() -> None:
    """End what we started, as the process is about to exit. A caller's session is left alone."""
    own = _state.own
    if own is not None and (_state.jvm is None or _state.signs_off):
        with contextlib.suppress(Exception):  # its JVM may be gone, and the run is over
            own.stop()
    elif own is not None:  # this server would print a trace when the JVM hangs up
        own._accumulatorServer.handle_error = lambda *_: None  # type: ignore[method-assign]
    if _state.jvm is not None:
        _state.jvm.kill()


def shows_detail() -> bool:
    """Whether the user asked for Spark's log and for stack traces."""
    return bool(os.environ.get("FOURFOLD_DEBUG"))


def _is_local(running: "SparkContext") -> bool:
    return _LOCAL.fullmatch(str(running.master)) is not None


def _spark_context_class() -> Any:
    """PySpark's SparkContext, if anyone has imported it."""
    return getattr(sys.modules.get("pyspark.core.context"), "SparkContext", None)


def _running() -> "SparkContext | None":
    return getattr(_spark_context_class(), "_active_spark_context", None)


def _refuse_connect(master: str = "") -> None:
    connect = getattr(sys.modules.get("pyspark.sql.connect.session"), "SparkSession", None)
    asked = "SPARK_REMOTE" in os.environ or "SPARK_CONNECT_MODE_ENABLED" in os.environ
    if asked or master.startswith("sc://") or getattr(connect, "_default_session", None):
        raise InputError(
            "fourfold needs RDDs and broadcasts, which Spark Connect does not have. Use a classic "
            "session or spark-submit, and unset SPARK_REMOTE."
        )


def _launch() -> None:
    """Start a JVM, unless there is one."""
    with _state.starting:
        if _state.jvm or is_submitted() or getattr(_spark_context_class(), "_gateway", None):
            return
        from fourfold.execution.jvm import Jvm

        _refuse_connect()
        _state.jvm = Jvm(_state.master, _state.short_run, shows_detail())


def _ready_context() -> "SparkContext":
    _refuse_connect()
    with _state.starting:
        running = _running() or _start()
        if running not in _state.ready:
            _choose_python(running)
            if not _is_local(running):
                shipping.supply_cluster(running)
            elif running is not _state.own:
                shipping.supply_local(running)
            _state.ready.add(running)
        return running


def _start() -> "SparkContext":
    jvm = jvm_view()
    from pyspark import SparkConf, SparkContext

    conf = SparkConf()
    if _state.master is not None:
        conf.setMaster(_state.master)
    if conf.get("spark.app.name") == "pyspark-shell":
        conf.setAppName("fourfold")
    for key, value in _defaults(conf).items():
        conf.setIfMissing(key, value)
    if is_submitted() and not shows_detail():
        _quieten(jvm, conf)
    _state.own = own = SparkContext(conf=conf)
    local = _is_local(own)
    _state.signs_off = not local or conf.get("spark.eventLog.enabled") == "true"
    root = str(Path(__file__).parents[2])
    if local and (root != sysconfig.get_path("purelib") or "PYSPARK_PYTHON" in os.environ):
        # The workers' Python may not find the package where the driver did.
        paths = [own.environment.get("PYTHONPATH"), root]
        own.environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    return own


def _defaults(conf: "SparkConf") -> dict[str, str]:
    master = conf.get("spark.master", "local[*]")
    defaults = {"spark.ui.showConsoleProgress": "false"}
    if master.startswith("local"):
        defaults |= {
            "spark.ui.enabled": "false",
            "spark.driver.host": "127.0.0.1",
            "spark.local.dir": str(scratch.folder()),
            "spark.sql.shuffle.partitions": str(2 * (os.cpu_count() or 1)),
        }
    if _LOCAL.fullmatch(master):
        defaults["spark.python.daemon.module"] = "fourfold.execution.daemon"
        if len(bytes(scratch.folder())) <= _LONGEST_SOCKET_FOLDER:
            # Over TCP, each task waits for a delayed acknowledgement.
            defaults |= {
                "spark.python.unix.domain.socket.enabled": "true",
                "spark.python.unix.domain.socket.dir": str(scratch.folder()),
            }
    return defaults


def _quieten(jvm: Any, conf: "SparkConf") -> None:
    """Turn down Spark's log, unless the user has said what it should hold."""
    log4j = jvm.org.apache.logging.log4j
    utilities = getattr(getattr(jvm, "org.apache.spark.util.Utils$"), "MODULE$")
    utilities.initializeLogIfNecessary(False, True)  # now and silently, or it would undo our level
    source = log4j.LogManager.getContext(False).getConfiguration().getConfigurationSource()
    if not (source.getLocation() or "").endswith("log4j2-defaults.properties"):
        return
    # In local mode a fault comes back as an exception. On a cluster, warnings explain a wait.
    level = "OFF" if conf.get("spark.master", "local").startswith("local") else "WARN"
    utilities.setLogLevel(log4j.Level.toLevel(level))


def _choose_python(running: "SparkContext") -> None:
    """On this machine, workers get the driver's Python unless the user has named one."""
    if str(running.master).startswith("local") and "PYSPARK_PYTHON" not in os.environ:
        on_path = shutil.which(running.pythonExec) or ""
        if os.path.dirname(on_path) != os.path.dirname(sys.executable):
            running.pythonExec = sys.executable
