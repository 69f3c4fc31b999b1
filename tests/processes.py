"""Commands in processes of their own, and what they leave behind."""

import contextlib
import os
import random
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
import venv
from pathlib import Path

import psutil
import pyarrow.parquet as pq

ROOT = Path(__file__).resolve().parents[1]
SPARK_HOME = Path(sysconfig.get_path("purelib"), "pyspark")
SUBMIT = SPARK_HOME / "bin" / "spark-submit"
MINE_EXAMPLE = ["--response", "liver", "--response", "kidney", "--min-support", "10"]


class Sandbox:
    """Starts commands with a temporary folder of their own, which also marks their descendants."""

    def __init__(self, cwd, temp):
        self.cwd, self.temp = cwd, Path(temp)
        kept = {k: v for k, v in os.environ.items() if not k.startswith(("PYSPARK", "PYTHONPATH"))}
        self.env = kept | {"TMPDIR": temp, "SPARK_LOCAL_IP": "127.0.0.1"}

    def start(self, *command, **env):
        if sys.executable in (command[0], env.get("PYSPARK_PYTHON")):
            env = {"PYTHONPATH": ROOT / "lib"} | env  # this checkout, whichever is installed
        return subprocess.Popen(
            [str(each) for each in command],
            cwd=self.cwd,
            env=self.env | {name: str(value) for name, value in env.items()},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def run(self, *command, status=0, **env):
        """A command's standard output and error, once it has ended with `status`."""
        process = self.start(*command, **env)
        out, err = process.communicate(timeout=900)
        assert process.returncode == status, out + err
        return out, err

    def python(self, code, *arguments, **options):
        return self.run(sys.executable, "-c", code, *arguments, **options)

    def submitting(self, python=sys.executable):
        """The variables with which spark-submit runs this Python, and starts quickly."""
        quick = f"-XX:TieredStopAtLevel=1 -Djava.io.tmpdir={self.temp}"
        return {"SPARK_HOME": SPARK_HOME, "PYSPARK_PYTHON": python, "SPARK_SUBMIT_OPTS": quick}

    def processes(self):
        """Those that were started from here and still run."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get("TMPDIR") == str(self.temp):
                    found.append(process)
        return found

    def assert_nothing_stays(self):
        wait_until(lambda: not self.processes(), lambda: [p.cmdline() for p in self.processes()])
        assert list(self.temp.iterdir()) == []


@contextlib.contextmanager
def sandbox_in(cwd):
    with tempfile.TemporaryDirectory() as temp:  # short enough for sockets, unlike pytest's
        sandbox = Sandbox(cwd, temp)
        try:
            yield sandbox
        finally:
            for process in sandbox.processes():
                with contextlib.suppress(psutil.Error):
                    process.kill()


def wait_until(condition, explain=lambda: "", seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, explain()
        time.sleep(0.05)


def free_port():
    """A port below those that the system hands out, one of which could be taken at any moment."""
    while True:
        port = random.SystemRandom().randrange(10_000, 30_000)
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def as_options(settings):
    """Spark's settings as arguments of spark-submit."""
    return [word for key, value in settings.items() for word in ("--conf", f"{key}={value}")]


def new_python(folder, with_dependencies=False):
    """A Python that has nothing, or that has what this one has but for fourfold itself."""
    venv.create(folder, symlinks=True)
    if with_dependencies:  # a folder that a .pth file names is not searched for more of them
        site = Path(sysconfig.get_path("purelib", vars={"base": str(folder)}))
        (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "bin" / "python"


def patterns_in(folder):
    return pq.read_table(folder / "patterns.parquet")
