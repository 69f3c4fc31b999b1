"""A standalone cluster on 127.0.0.1: a master, and two workers with one core each."""

from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from engines import assert_same_tables
from fourfold import api, example
from processes import (
    ROOT,
    SPARK_HOME,
    SUBMIT,
    free_port,
    new_python,
    sandbox_in,
    wait_until,
)

pytestmark = pytest.mark.cluster

JOB = ["input", "--response", "liver", "--min-support", "40"]
PERMUTED = ["--correction", "permutation", "--permutations", "100"]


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
        wait_until(
            lambda: log.exists() and log.read_text().count("Registering worker") >= 2, seconds=600
        )
        sandbox.url = url
        yield sandbox


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    """A folder with partitioned Parquet as `input`, and the results on threads beside it."""
    folder = tmp_path_factory.mktemp("work")
    (folder / "input").mkdir()
    table = pa.table(example.subjects(8000))
    for part in range(4):
        pq.write_table(table.slice(2000 * part, 2000), folder / "input" / f"part-{part}.parquet")
    mine = partial(api.mine, folder / "input", response="liver", min_support=40)
    assert len(mine(out=folder / "threads").to_arrow("findings"))
    both = ["liver", "kidney"]  # as the findings of one response need no executor
    mine(out=folder / "permuted", response=both, correction="permutation", permutations=100)
    return folder


@pytest.fixture
def sandbox(work):
    with sandbox_in(work) as sandbox:
        yield sandbox


def submit(cluster, *options):
    quick = "spark.executor.extraJavaOptions=-XX:TieredStopAtLevel=1"
    return [SUBMIT, "--master", cluster.url, "--conf", quick, *options]


@pytest.fixture
def run_killing(cluster, sandbox, tmp_path):
    """Runs a command, into `tmp_path / "out"`, that loses an executor in each of some stages."""

    def run(stages, *command):
        (tmp_path / "killed").mkdir()
        script = [ROOT / "tests" / "deploy" / "killing.py", tmp_path, "|".join(stages)]
        sandbox.run(
            *submit(cluster, "--conf", "spark.speculation=true", *script, *command),
            *("--out", f"file://{tmp_path}/out"),
            PYTHONPATH=ROOT / "lib",
            **sandbox.submitting(new_python(tmp_path / "env", with_dependencies=True)),
        )
        assert {path.name for path in (tmp_path / "killed").iterdir()} == set(stages)

    return run


def test_an_executor_is_killed_in_each_stage_of_mine(run_killing, work, tmp_path):
    stages = ["reading", "encoding", "binning", "mining", "permuted", "searching for", "describing"]
    run_killing(stages, "mine", f"file://{work}/input", *JOB[1:], "--response", "kidney", *PERMUTED)
    assert_same_tables(tmp_path / "out", work / "permuted")


def test_an_executor_is_killed_in_the_shuffled_search(run_killing, work, tmp_path):
    run_killing(["mining"], "mine", *JOB, "--broadcast-limit", 0)
    assert_same_tables(tmp_path / "out", work / "threads")


def test_an_executor_is_killed_while_it_writes_scores(run_killing, tmp_path):
    records, model = pa.table(example.records(400)), tmp_path / "model"
    pq.write_to_dataset(records, tmp_path / "records")
    api.fit(records, response="aid", text="notes", folds=2, out=model)
    api.score(records, model, out=tmp_path / "threads")
    run_killing(["scoring", "writing"], "score", tmp_path / "records", "--model", model)
    assert_same_tables(tmp_path / "out", tmp_path / "threads")


def test_make_dist_brings_all_that_a_bare_python_lacks(cluster, work, sandbox, tmp_path):
    python = new_python(tmp_path / "env")
    (work / "dist").symlink_to(ROOT / "dist")
    variables = sandbox.submitting(python)
    job = ["dist/jobs/mine.py", *JOB, "--out", tmp_path / "out"]

    said = "".join(sandbox.run(*submit(cluster, *job), status=2, **variables))
    assert "numba, numpy" in said and "make dist" in said

    conf = ROOT / "conf" / "spark-standalone.conf"
    sandbox.run(
        *submit(cluster, "--properties-file", conf, "--executor-cores", 1, *job), **variables
    )
    assert_same_tables(tmp_path / "out", work / "threads")
