"""Every command gives the same result on threads and on Spark, and threads need no Java."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fourfold
from engines import MINE, assert_same_tables, run_all, run_on_threads
from fourfold import example
from processes import MINE_EXAMPLE, ROOT, SUBMIT, sandbox_in

COMMANDS = [
    ["mine", "example.csv", *MINE_EXAMPLE, "--out", "mine"],
    ["check", "mine", "example.csv", "--out", "check"],
    ["fields", "records.csv", "--response", "aid", "--text", "notes", "--out", "fields"],
    ["fit", "records.csv", "--response", "aid", "--text", "notes", "--out", "fit"],
    ["score", "records.csv", "--model", "fit", "--out", "score"],
]


def in_partitions(spark, columns):
    table = pa.table(columns)
    rows = list(zip(*table.to_pydict().values()))
    return spark.createDataFrame(spark.sparkContext.parallelize(rows, 3), table.column_names)


def cached_rdds(spark):
    return set(spark.sparkContext._jsc.getPersistentRDDs())


@pytest.fixture(scope="module")
def on_threads(tmp_path_factory):
    return run_on_threads(tmp_path_factory.mktemp("threads"))


@pytest.fixture(scope="module")
def from_frames(tmp_path_factory, spark):
    before = cached_rdds(spark)
    folder = run_all(tmp_path_factory.mktemp("spark"), lambda x: in_partitions(spark, x))
    assert cached_rdds(spark) <= before
    return folder


@pytest.mark.parametrize("command", [words[0] for words in COMMANDS])
def test_a_command_gives_the_same_on_threads_and_on_spark(on_threads, from_frames, command):
    assert_same_tables(on_threads / command, from_frames / command)


def test_scores_are_usable_after_the_run_has_released_its_rdds(on_threads, spark):
    before = cached_rdds(spark)
    result = fourfold.score(in_partitions(spark, example.records()), on_threads / "fit")
    assert cached_rdds(spark) <= before
    expected = pq.read_table(on_threads / "score" / "scores.parquet")
    assert result.to_arrow().to_pydict() == expected.to_pydict()
    assert result.scores.count() == len(expected)
    assert cached_rdds(spark) <= before


def test_a_refused_run_releases_its_rdds(spark):
    before = cached_rdds(spark)
    with pytest.raises(fourfold.InputError, match="--max-patterns"):
        fourfold.mine(in_partitions(spark, example.subjects()), **MINE, max_patterns=5)
    assert cached_rdds(spark) <= before


@pytest.mark.parametrize("limit", [2**28, 0], ids=["broadcast", "shuffle"])
def test_the_default_miner_meets_a_broadcast_and_a_shuffle(
    on_threads, spark, tmp_path, monkeypatch, limit
):
    context, sent = spark.sparkContext, []
    broadcast, tracker = context.broadcast, context.statusTracker()
    monkeypatch.setattr(context, "broadcast", lambda x: sent.append(broadcast(x)) or sent[-1])
    frame = in_partitions(spark, example.subjects())
    context.setLocalProperty("spark.jobGroup.id", str(tmp_path))
    try:
        fourfold.mine(frame, **MINE, broadcast_limit=limit, out=tmp_path / "out")
    finally:
        context.setLocalProperty("spark.jobGroup.id", None)

    assert_same_tables(on_threads / "mine", tmp_path / "out")
    assert not any(each._jbroadcast.isValid() for each in sent)
    jobs = map(tracker.getJobInfo, tracker.getJobIdsForGroup(str(tmp_path)))
    stages = [tracker.getStageInfo(number) for job in jobs for number in job.stageIds]
    shuffles = [stage for stage in stages if stage and stage.name.startswith("repartitionAndSort")]
    assert shuffles if limit == 0 else sent


WITHOUT_SPARK = """
import json, shutil, sys
from fourfold import cli

assert shutil.which("java") is None
for words in json.loads(sys.argv[1]):
    assert cli.execute(words) == 0
assert not {"pyspark", "py4j"} & set(sys.modules)
"""


@pytest.fixture(scope="module")
def without_java(tmp_path_factory):
    """A folder in which every command has run, in a process that can find no Java."""
    folder = tmp_path_factory.mktemp("plain")
    example.write(folder)
    with sandbox_in(folder) as sandbox:
        sandbox.python(WITHOUT_SPARK, json.dumps(COMMANDS), PATH=folder, JAVA_HOME=folder)
        sandbox.assert_nothing_stays()
    return folder


def test_every_command_runs_without_java_or_pyspark(without_java):
    assert all((without_java / words[-1] / "run.json").exists() for words in COMMANDS)


@pytest.mark.parametrize("words", [COMMANDS[1], COMMANDS[2], COMMANDS[4]], ids=lambda w: w[0])
def test_spark_submit_starts_no_context_where_the_driver_does_it_all(without_java, tmp_path, words):
    events = ["--conf", "spark.eventLog.enabled=true", "--conf", f"spark.eventLog.dir={tmp_path}"]
    job = [ROOT / "jobs" / f"{words[0]}.py", *words[1:-1], tmp_path / "out"]
    with sandbox_in(without_java) as sandbox:
        sandbox.run(SUBMIT, *events, *job, **sandbox.submitting())
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert_same_tables(without_java / words[0], tmp_path / "out")
