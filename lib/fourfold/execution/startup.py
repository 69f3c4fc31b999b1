"""Starting a Spark session, with defaults for the settings that the user has left alone."""

import functools
import importlib
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, suppress
from itertools import pairwise, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import psutil

from fourfold.errors import InputError
from fourfold.execution import scratch
from fourfold.execution.threads import driver_cores, memory_bytes

if TYPE_CHECKING:
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

_CONNECT_PORT = 15002
_INSTALL_JAVA = (
    "Install Java 17 or later (apt install openjdk-17-jre-headless, brew install "
    "openjdk@17, or conda install -c conda-forge openjdk=17), or set JAVA_HOME to one."
)
# A large metaspace spares the full collections that loading Spark's classes would set off. The
# optimising compiler waits for what is really hot, as it competes with Python for the cores.
_JAVA_OPTIONS = (
    "-XX:MetaspaceSize=256m -XX:-UsePerfData "
    "-XX:Tier4InvocationThreshold=100000 -XX:Tier4MinInvocationThreshold=20000 "
    "-XX:Tier4CompileThreshold=200000 -XX:Tier4BackEdgeThreshold=500000"
)
_FLAGS = {"--master": "spark.master", "--name": "spark.app.name"}
_LONGEST_SOCKET_FOLDER = 60  # a socket's whole path stops at 104 bytes on macOS


def start(master: str | None, submitted: bool, show_log: bool) -> "SparkContext":
    """A new context: in spark-submit's JVM if `submitted`, and otherwise in one of its own.

    A session would take a second longer, and only DataFrames need one.
    """
    from pyspark import SparkConf, SparkContext

    given = _user_settings(submitted) | ({"spark.master": master} if master else {})
    local = given["spark.master"].startswith("local")
    defaults = _defaults(local)
    if not submitted:
        defaults["spark.app.name"] = "fourfold"
    elif not show_log:
        quieten()
    conf = SparkConf().setAll([(k, v) for k, v in defaults.items() if k not in given])
    with ExitStack() as launching:
        if not submitted:
            launching.enter_context(_jvm_environment(local))
            check_java()
            if local and not show_log:
                launching.enter_context(_hidden_log())
        return SparkContext.getOrCreate(conf.setMaster(master) if master else conf)


def submitted_locally() -> bool:
    """Whether spark-submit was given a local master, or none."""
    return _user_settings(submitted=True)["spark.master"].startswith("local")


def connect(url: str) -> "SparkSession":
    """A new session on a Spark Connect server."""
    from pyspark.sql import SparkSession

    try:
        for module in ("grpc", "grpc_status", "pyspark.sql.connect.session"):
            importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            "Spark Connect needs the libraries of its client: pip install 'fourfold[connect]'. "
            f"({str(error).splitlines()[0]})"
        ) from None
    if not url.startswith("sc://"):  # SPARK_REMOTE=local, for which PySpark starts a server
        return SparkSession.builder.remote(url).getOrCreate()
    address = urlsplit(url)  # the rest of the URL may hold a token, and is never shown
    try:
        # PySpark would go on trying for over ten minutes, in silence.
        socket.create_connection((address.hostname, address.port or _CONNECT_PORT), 20).close()
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Spark Connect server answers at {address.netloc.partition(';')[0]} "
            f"({getattr(error, 'strerror', None) or error}). Check the address, and that it runs."
        ) from None
    return SparkSession.builder.remote(url).create()


@functools.cache
def submit_jvm() -> Any:
    """The JVM of spark-submit, which is there before any context."""
    # Python compiles a zipped PySpark on each import. pip's has the same files around the zip.
    unpacked = {os.path.join(path, "pyspark/python/lib/pyspark.zip") for path in sys.path}
    sys.path[:] = [path for path in sys.path if path not in unpacked]
    from pyspark.java_gateway import launch_gateway

    return launch_gateway().jvm


@functools.cache
def quieten() -> None:
    """Turn down spark-submit's log, unless the user has configured Log4j.

    `spark.log.level` would not do: it waits for a context, and misses its first lines.
    """
    jvm = submit_jvm()
    log4j = jvm.org.apache.logging.log4j
    with suppress(Exception):  # which leaves the log as Spark has it
        # Spark would set up its log later, and undo our level. No documented call does it now.
        jvm.org.apache.spark.SparkConf(False).initializeLogIfNecessary(False, True)
        source = log4j.LogManager.getContext(False).getConfiguration().getConfigurationSource()
        if source.getLocation().endswith("log4j2-defaults.properties"):
            # In local mode a failure comes as an exception. On a cluster, warnings explain a wait.
            master = jvm.System.getProperty("spark.master", "local")
            level = log4j.Level.OFF if master.startswith("local") else log4j.Level.WARN
            log4j.core.config.Configurator.setRootLevel(level)


def check_java() -> None:
    """Raise an InputError that says what to install, unless Spark will find a Java it can use."""
    import pyspark

    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=os.path.join(home, "bin") if home else None)
    if java is None:
        where = f"in JAVA_HOME ({home})" if home else "on the PATH"
        raise InputError(f"Spark needs Java, and there is none {where}. {_INSTALL_JAVA}")
    # Unlike -version, this starts no JVM.
    said = subprocess.run([java, "-fullversion"], capture_output=True, text=True).stderr
    version = re.search(r'version "(?:1\.)?(\d+)', said)
    if version is None or int(version[1]) < (8 if pyspark.__version__ < "4" else 17):
        found = f"is Java {version[1]}" if version else "does not run"
        raise InputError(f"Spark needs a newer Java: {java} {found}. {_INSTALL_JAVA}")


def _defaults(local: bool) -> dict[str, str]:
    defaults = {"spark.ui.showConsoleProgress": "false"}
    if local:
        defaults |= {
            "spark.ui.enabled": "false",
            "spark.driver.host": "127.0.0.1",
            "spark.rdd.compress": "false",
            "spark.local.dir": str(scratch.folder()),
            "spark.sql.shuffle.partitions": str(2 * driver_cores()),
        }
    if local and len(bytes(scratch.folder())) <= _LONGEST_SOCKET_FOLDER:
        # Over TCP, each task waits for a delayed acknowledgement.
        defaults["spark.python.unix.domain.socket.enabled"] = "true"
        defaults["spark.python.unix.domain.socket.dir"] = str(scratch.folder())
    return defaults


def _user_settings(submitted: bool) -> dict[str, str]:
    """What spark-submit's arguments and properties file set.

    PySpark shows these only once a context has started, which is too late to fill in the rest.
    """
    words = shlex.split(os.environ.get("PYSPARK_SUBMIT_ARGS", ""))
    if submitted:
        script = os.path.basename(sys.argv[0])
        line = psutil.Process(os.getppid()).cmdline()
        words = list(takewhile(lambda word: os.path.basename(word) != script, line))
    flags = dict(pairwise(x for w in words for x in (w.split("=", 1) if w[:2] == "--" else [w])))
    folder = Path(os.environ.get("SPARK_CONF_DIR") or f"{os.environ.get('SPARK_HOME')}/conf")
    lines = []
    with suppress(OSError):
        file = Path(flags.get("--properties-file", folder / "spark-defaults.conf"))
        lines = file.read_text(errors="replace").splitlines()
    text = "\n".join([*lines, *words])
    unseen = submitted and "org.apache.spark.deploy.SparkSubmit" not in words
    given = {"spark.master": "unknown" if unseen else os.environ.get("MASTER", "local")}
    given.update(re.findall(r"^(?:--conf=|-D| *)(spark\.[^\s=:]+)[ \t=:]*(.*)", text, re.MULTILINE))
    return given | {key: flags[flag] for flag, key in _FLAGS.items() if flag in flags}


@contextmanager
def _jvm_environment(local: bool) -> Iterator[None]:
    """Set the variables that Spark's launcher reads. They yield to the user's own settings."""
    # Most work is done in Python, outside the heap. Over 31 GB, pointers are not compressed.
    heap = min(max(memory_bytes() // 3, 1 << 30), 31 << 30)
    defaults = {"SPARK_DRIVER_MEMORY": f"{heap >> 20}m", "PYSPARK_DRIVER_PYTHON": sys.executable}
    if local:
        defaults["SPARK_LOCAL_IP"] = "127.0.0.1"
    options = f'{_JAVA_OPTIONS} "-Djava.io.tmpdir={scratch.folder()}"'
    changes = {name: os.environ.get(name, value) for name, value in defaults.items()} | {
        "SPARK_SUBMIT_OPTS": f"{options} {os.environ.get('SPARK_SUBMIT_OPTS', '')}",
        # As if this Python's environment were activated, since it may hold the Java.
        "PATH": os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()]),
    }
    before = {name: os.environ[name] for name in changes if name in os.environ}
    os.environ.update(changes)
    try:
        yield
    finally:
        for name in changes:
            del os.environ[name]
        os.environ.update(before)


@contextmanager
def _hidden_log() -> Iterator[None]:
    """Give a JVM that is launched here a temporary file as its standard error.

    No Spark setting silences the JVM's own warnings. Python's messages go on reaching the user.
    """
    with tempfile.TemporaryFile("w+", errors="replace") as log, open(os.dup(2), "w", 1) as real:
        os.dup2(log.fileno(), 2)
        try:
            with redirect_stderr(real if sys.stderr is sys.__stderr__ else sys.stderr):
                yield
        except RuntimeError as error:
            log.seek(0)
            said = " ".join(log.read().splitlines()[:8])
            raise RuntimeError(f"Spark's JVM did not start. {said}") from error
        finally:
            os.dup2(real.fileno(), 2)
