"""Whole commands as processes, alone and under spark-submit."""

import sys

import pyarrow.parquet as pq
import pytest

from fourfold import api, cli, example, pipeline
from processes import MINE_EXAMPLE, ROOT, SUBMIT, new_python, patterns_in, sandbox_in


@pytest.fixture
def folder(tmp_path, monkeypatch):
    example.write(tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_a_failure_in_a_task_gets_its_cause_and_no_trace(folder, capsys, spark, monkeypatch):
    monkeypatch.setattr(
        pipeline, "run", lambda *_: spark.sparkContext.range(1).foreach(lambda x: 1 / x)
    )
    assert cli.execute(["mine", "example.csv", *MINE_EXAMPLE, "--out", "out"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "ZeroDivisionError: division by zero" in line


def test_an_unwritable_output_is_refused_before_java_is_even_sought(folder):
    with sandbox_in(folder) as sandbox:
        command = ["mine", "example.csv", *MINE_EXAMPLE, "--out", "records.csv/out"]
        _, err = sandbox.run(sys.executable, "-m", "fourfold", *command, status=2, JAVA_HOME=folder)
    assert "Cannot write --out" in err


def test_the_command_finds_what_is_planted_and_leaves_nothing_behind(folder):
    with sandbox_in(folder) as sandbox:
        command = ["mine", "example.csv", *MINE_EXAMPLE, "--out", "out", "--quiet"]
        out, err = sandbox.run(sys.executable, "-m", "fourfold", *command)
        sandbox.assert_nothing_stays()
    assert err == ""
    assert "assay_07" in out

    best = {}
    for row in patterns_in(folder / "out").to_pylist():
        best.setdefault(tuple(row["response"]), row["explanatory"])
    for response, numbers in example.PLANTED.items():
        assert best[response,] == [f"assay_{number:02}" for number in numbers]


def test_spark_submit_from_a_bare_checkout_on_two_executors(folder):
    python = new_python(folder / "env", with_dependencies=True)
    (folder / "events").mkdir()
    submitted = [
        *("--master", "local-cluster[2,1,1024]", "--name", "the user's name"),
        *("--conf", "spark.sql.shuffle.partitions=7", "--conf", "spark.eventLog.enabled=true"),
        *("--conf", f"spark.eventLog.dir={folder}/events"),
        *("--conf", "spark.eventLog.compress=false"),
        *("--conf", "spark.executor.extraJavaOptions=-XX:TieredStopAtLevel=1"),
    ]
    job = [ROOT / "jobs" / "mine.py", "example.csv", *MINE_EXAMPLE, "--broadcast-limit", "0"]
    with sandbox_in(folder) as sandbox:
        sandbox.run(python, "-c", "import fourfold", status=1)
        out, err = sandbox.run(SUBMIT, *submitted, *job, "--out", "o", **sandbox.submitting(python))

    local = api.mine("example.csv", response=["liver", "kidney"], min_support=10, out="local")
    assert patterns_in(folder / "o").equals(patterns_in(folder / "local"))
    for name in ("findings.parquet", "variables.parquet"):
        assert pq.read_table(folder / "o" / name).equals(pq.read_table(folder / "local" / name))
    assert local.summary().splitlines()[0] in out.splitlines()
    assert " INFO " not in out + err
    events = "".join(
        path.read_text() for path in (folder / "events").rglob("[!.]*") if path.is_file()
    )
    assert '"spark.sql.shuffle.partitions":"7"' in events
    assert '"App Name":"the user\'s name"' in events
    assert events.count("SparkListenerExecutorAdded") == 2


@pytest.mark.parametrize("mistake", [["--response", "heart"], ["--max-patterns", "5"]])
def test_under_spark_submit_an_error_is_alone_on_standard_error(folder, mistake):
    job = [ROOT / "jobs" / "mine.py", "example.csv", *MINE_EXAMPLE, *mistake, "--quiet"]
    with sandbox_in(folder) as sandbox:
        out, err = sandbox.run(SUBMIT, *job, "--out", "o", status=2, **sandbox.submitting())
    assert out == ""
    assert [line[:10] for line in err.splitlines() if "WARN" not in line] == ["fourfold: "]


def test_under_spark_submit_the_users_log_settings_are_kept(folder):
    (folder / "log4j2.properties").write_text(
        "rootLogger = info, file\nappender.file.type = File\nappender.file.name = file\n"
        "appender.file.fileName = own.log\n"
    )
    job = [ROOT / "jobs" / "mine.py", "example.csv", *MINE_EXAMPLE, "--max-findings", "0"]
    with sandbox_in(folder) as sandbox:
        sandbox.run(SUBMIT, *job, "--out", "o", SPARK_CONF_DIR=folder, **sandbox.submitting())
    assert "Running Spark version" in (folder / "own.log").read_text()
