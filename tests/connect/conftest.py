"""A Spark Connect server from the pip package, whose Python has the libraries but not fourfold."""

import os
import socket
import subprocess
from types import SimpleNamespace

import psutil
import pytest

from processes import SUBMIT, free_port, new_python, sandbox_in, wait_until

SERVER = "org.apache.spark.sql.connect.service.SparkConnectServer"


def listening(process):
    sockets = psutil.Process(process.pid).net_connections("tcp")
    return {(s.laddr.ip.removeprefix("::ffff:"), s.laddr.port) for s in sockets if not s.raddr}


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """Its `url`, and its working `folder`, in which relative paths are the server's alone."""
    folder, port = tmp_path_factory.mktemp("server"), free_port()
    python = new_python(folder / "env", with_dependencies=True)
    settings = {
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": port,
        "spark.driver.host": "127.0.0.1",
        "spark.driver.maxResultSize": "32m",
        "spark.ui.enabled": "false",
    }
    options = [f"--conf={name}={value}" for name, value in settings.items()]
    command = [SUBMIT, "--class", SERVER, "--master", "local[2,2]", *options, "spark-internal"]
    with sandbox_in(folder) as sandbox, open(folder / "log", "w") as log:
        env = sandbox.env | {name: str(x) for name, x in sandbox.submitting(python).items()}
        process = subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log)
        try:
            wait_until(lambda: process.poll() or ("127.0.0.1", port) in listening(process))
            assert process.poll() is None, (folder / "log").read_text()
            assert {address for address, _ in listening(process)} == {"127.0.0.1"}
            yield SimpleNamespace(url=f"sc://127.0.0.1:{port}", folder=folder)
        finally:
            process.kill()
            process.wait()


@pytest.fixture(scope="session")
def remote(server):
    """The caller's session. PySpark allows no classic one in the same process."""
    from pyspark.sql import SparkSession

    spark = SparkSession.builder.remote(server.url).create()
    yield spark
    spark.stop()
    os.environ.pop("SPARK_CONNECT_MODE_ENABLED", None)


@pytest.fixture
def sandbox(tmp_path):
    """For commands that know nothing of this process's session."""
    with sandbox_in(tmp_path) as made:
        made.env.pop("SPARK_CONNECT_MODE_ENABLED", None)
        yield made


@pytest.fixture
def nobody():
    """The URL of a port that is ours, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"sc://127.0.0.1:{held.getsockname()[1]}"
