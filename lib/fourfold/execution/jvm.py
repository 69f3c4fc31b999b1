"""Spark's JVM, where no spark-submit has started one for us.

PySpark's own launcher blocks until the JVM is up, and only after PySpark is imported. This one
returns at once, keeps the log out of the terminal, and can end a JVM that is still starting.
"""

import contextlib
import importlib.util
import os
import re
import shlex
import shutil
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from fourfold.errors import InputError
from fourfold.execution import scratch
from fourfold.execution.threads import memory_bytes

_LEAST_JAVA = 17
_INSTALL_JAVA = (
    f"Install Java {_LEAST_JAVA} or later (apt install openjdk-17-jre-headless, brew install "
    "openjdk@17, or conda install -c conda-forge openjdk=17), or set JAVA_HOME to one."
)
# A large metaspace spares the full collections that loading Spark's classes would set off.
_OPTIONS = "-XX:MetaspaceSize=256m -XX:-UsePerfData"
# The optimising compiler takes more time from a short run than it gives back. In a long one it
# should wait for what is really hot, as it competes with the Python workers for the cores.
_SHORT_RUN = "-XX:TieredStopAtLevel=1"
_LONG_RUN = (
    "-XX:Tier4InvocationThreshold=100000 -XX:Tier4MinInvocationThreshold=20000 "
    "-XX:Tier4CompileThreshold=200000 -XX:Tier4BackEdgeThreshold=500000"
)


class Jvm:
    """A JVM that we started. It ends when its standard input does, and so with this process."""

    def __init__(self, master: str | None, short_run: bool, show_log: bool) -> None:
        _check_java()
        local = master is None or master.startswith("local")
        folder = Path(tempfile.mkdtemp(dir=scratch.folder()))
        self._address, self._log = folder / "address", folder / "spark.log"
        arguments = shlex.split(os.environ.get("PYSPARK_SUBMIT_ARGS", "pyspark-shell"))
        environment = _environment(local, short_run)
        environment["_PYSPARK_DRIVER_CONN_INFO_PATH"] = str(self._address)
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [Path(environment["SPARK_HOME"], "bin", "spark-submit"), *arguments],
                env=environment,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log if local and not show_log else None,
                pass_fds=[scratch.lease()],
                start_new_session=True,  # Ctrl-C is for us to handle
            )

    def address(self) -> tuple[int, str]:
        """The port and the secret of the Py4J gateway, once it listens."""
        while not self._address.exists():
            if self._process.poll() is not None:
                said = " ".join(self._log.read_text(errors="replace").splitlines()[:8])
                raise RuntimeError(f"Spark's JVM did not start. {said}")
            time.sleep(0.01)
        written = self._address.read_bytes()
        port, _ = struct.unpack_from("!ii", written)
        return port, written[8:].decode()

    def kill(self) -> None:
        """End the JVM and its Python workers at once."""
        if self._process.poll() is None:
            children = psutil.Process(self._process.pid).children(recursive=True)
            self._process.kill()
            for child in children:
                with contextlib.suppress(psutil.NoSuchProcess):
                    child.kill()
            self._process.wait()


def _environment(local: bool, short_run: bool) -> dict[str, str]:
    """Our defaults go in as variables, since those yield to whatever the user has configured."""
    options = f"{_OPTIONS} {_SHORT_RUN if short_run else _LONG_RUN}"
    defaults = {
        "SPARK_HOME": str(_pyspark_folder()),
        "SPARK_DRIVER_MEMORY": f"{_heap_bytes() >> 20}m",
        "SPARK_LAUNCHER_OPTS": f"{_OPTIONS} {_SHORT_RUN} -XX:+UseSerialGC",
        "SPARK_SUBMIT_OPTS": f'{options} "-Djava.io.tmpdir={scratch.folder().as_posix()}"',
        "PYSPARK_DRIVER_PYTHON": sys.executable,
    }
    if local:
        defaults["SPARK_LOCAL_IP"] = "127.0.0.1"
    return defaults | dict(os.environ) | {"SPARK_CONNECT_MODE": "0", "PATH": _path()}


def _path() -> str:
    """As if our environment were activated, since it may hold the Java."""
    return os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])


def _pyspark_folder() -> Path:
    spec = importlib.util.find_spec("pyspark")
    if spec is None or spec.origin is None:
        raise InputError("PySpark is not installed. Run: pip install 'pyspark>=4,<5'")
    return Path(spec.origin).parent


def _heap_bytes() -> int:
    """A third, as most of the work is done in Python. Over 31 GB, pointers are not compressed."""
    return min(max(memory_bytes() // 3, 1 << 30), 31 << 30)


def _check_java() -> None:
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=os.path.join(home, "bin") if home else _path())
    if java is None:
        where = f"in JAVA_HOME ({home})" if home else "on the PATH"
        raise InputError(f"Spark needs Java, and there is none {where}. {_INSTALL_JAVA}")
    # Unlike -version, this starts no JVM.
    said = subprocess.run([java, "-fullversion"], capture_output=True, text=True).stderr
    version = re.search(r'version "(?:1\.)?(\d+)', said)
    if version is None or int(version[1]) < _LEAST_JAVA:
        found = f"is Java {version[1]}" if version else "does not run"
        raise InputError(f"Spark needs a newer Java: {java} {found}. {_INSTALL_JAVA}")
