"""A standalone cluster on 127.0.0.1: a master, and two workers with one core each."""

import contextlib
import json
import socket

import psutil
import pyarrow.parquet as pq
import pytest

from fourfold import api
from processes import ROOT, SPARK_HOME, SUBMIT, new_python, patterns_in, sandbox_in, wait_until
from tables import arrow_table, random_matrix

pytestmark = pytest.mark.cluster

JOB = ["input", "--response", "r000", "--min-support", "300"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """The master's URL. Its machines have Spark and a bare Python, and nothing of ours."""
    folder, port = tmp_path_factory.mktemp("cluster"), free_port()
    url = f"spark://127.0.0.1:{port}"
    options = "-XX:TieredStopAtLevel=1 -Dspark.master.rest.enabled=false"
    daemons = {
        "master": ["master.Master", "--port", port],
        "one": ["worker.Worker", "-c", 1, "-m", "2g", "-d", folder / "one", url],
        "two": ["worker.Worker", "-c", 1, "-m", "2g", "-d", folder / "two", url],
    }
    with sandbox_in(folder) as sandbox:
        for name, (kind, *arguments) in daemons.items():
            sandbox.start(
                *("sh", "-c", f'exec "$@" > {name}.log 2>&1', "sh", SPARK_HOME / "bin/spark-class"),
                *(f"org.apache.spark.deploy.{kind}", "--host", "127.0.0.1", "--webui-port", 0),
                *arguments,
                SPARK_HOME=SPARK_HOME,
                SPARK_DAEMON_JAVA_OPTS=options,
                SPARK_LOCAL_DIRS=sandbox.temp,
            )
        log = folder / "master.log"
        wait_until(lambda: log.exists() and log.read_text().count("Registering worker") >= 2)
        sandbox.url = url
        yield sandbox


@pytest.fixture(scope="module")
def work(tmp_path_factory, spark):
    """A folder with partitioned Parquet as `input`, and local mode's result as `local`."""
    folder = tmp_path_factory.mktemp("work")
    (folder / "input").mkdir()
    for part in range(8):
        table = arrow_table(random_matrix(part, 10_000, 50, density=0.3, unknown=0.01))
        pq.write_table(table, folder / "input" / f"part-{part}.parquet")
    api.mine(folder / "input", response="r000", min_support=300, out=folder / "local")
    assert len(patterns_in(folder / "local")) > 10_000
    return folder


@pytest.fixture
def sandbox(work):
    with sandbox_in(work) as sandbox:
        yield sandbox


def submit(cluster, *options):
    quick = "spark.executor.extraJavaOptions=-XX:TieredStopAtLevel=1"
    return [SUBMIT, "--master", cluster.url, "--conf", quick, *options]


def events_in(folder):
    lines = [
        line for path in folder.glob("*/events*") for line in path.read_text().split("\n")[:-1]
    ]
    return [json.loads(line) for line in lines]


def busy_executor(cluster):
    """An executor whose Python worker is running a task."""
    for process in cluster.processes():
        with contextlib.suppress(psutil.Error):
            if "CoarseGrainedExecutorBackend" in " ".join(process.cmdline()):
                workers = [each for daemon in process.children() for each in daemon.children()]
                if any(worker.status() == psutil.STATUS_RUNNING for worker in workers):
                    return process
    return None


@pytest.mark.parametrize("limit", [2**28, 0], ids=["broadcast", "shuffled"])
def test_the_loss_of_an_executor_changes_nothing(cluster, work, sandbox, tmp_path, limit):
    settings = {"enabled": "true", "dir": tmp_path, "compress": "false"}
    logged = [word for k, v in settings.items() for word in ("--conf", f"spark.eventLog.{k}={v}")]
    python = new_python(tmp_path / "env", with_dependencies=True)
    job = sandbox.start(
        *submit(cluster, *logged, "--conf", "spark.speculation=true", ROOT / "jobs" / "mine.py"),
        *(*JOB, "--broadcast-limit", limit, "--out", f"file://{tmp_path}/out"),
        **sandbox.submitting(python),
    )

    def kill_one_that_holds_rows():
        assert job.poll() is None, job.communicate()
        jobs = [event for event in events_in(tmp_path) if event["Event"] == "SparkListenerJobEnd"]
        victim = len(jobs) >= 4 and busy_executor(cluster)
        if victim:
            victim.kill()
        return victim

    wait_until(kill_one_that_holds_rows, seconds=600)
    said = job.communicate(timeout=900)
    assert job.returncode == 0, said
    assert "SparkListenerExecutorRemoved" in [event["Event"] for event in events_in(tmp_path)]
    assert patterns_in(tmp_path / "out").equals(patterns_in(work / "local"))


def test_make_dist_brings_all_that_a_bare_python_lacks(cluster, work, sandbox, tmp_path):
    python = new_python(tmp_path / "env")
    (work / "dist").symlink_to(ROOT / "dist")
    variables = sandbox.submitting(python)
    job = ["dist/jobs/mine.py", *JOB, "--out", tmp_path / "out"]

    out, _ = sandbox.run(*submit(cluster, *job), status=2, **variables)
    assert "lacks numba, numpy" in out and "make dist" in out

    example = ROOT / "conf" / "spark-standalone.conf"
    sandbox.run(
        *submit(cluster, "--properties-file", example, "--executor-cores", 1, *job), **variables
    )
    assert patterns_in(tmp_path / "out").equals(patterns_in(work / "local"))
