"""HDFS and S3A from a local session: the results of threads, and a whole one after any fault."""

import shlex
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fourfold
from fourfold import InputError, example
from fourfold.execution import files
from fourfold.io import remote
from fourfold.results import store, swap
from fourfold.results.stored import Stored
from processes import sandbox_in
from servers import QUICK_JVM, assert_same_result, upload

pytestmark = pytest.mark.services

NAMES = ["a.txt", "t.parquet/part-0-a.parquet", "t.parquet/part-1-a.parquet"]


@pytest.fixture(params=["hdfs", "s3"])
def service(request, spark):
    running = request.getfixturevalue(request.param)
    yield running
    running.come_back()


@pytest.fixture
def folder(service, tmp_path):
    """The URI of a folder that no other test uses."""
    return f"{service.uri}/{tmp_path.name}"


def write(out, text, before_swap=lambda: None):
    with store.staged(out, True) as draft:
        for name in NAMES:
            draft.write_text(name, text)
        draft.finish({"format_version": 1, "version": "0", "text": text})
        before_swap()


def whole_result_in(out):
    """The text of `write`, once all that `load` finds is seen to be of one run."""
    found = Stored.open(out)
    assert {found.read_text(name) for name in NAMES} == {found.run["text"]}
    return found.run["text"]


def assert_the_next_run_clears_up(folder, monkeypatch):
    monkeypatch.setattr(swap, "LEASE", 3)
    write(f"{folder}/out", "next")
    assert whole_result_in(f"{folder}/out") == "next"
    assert [each.name for each in files.at(folder).list()] == ["out"]


def test_mine_gives_what_threads_give(work, folder, monkeypatch):
    source, options = upload(work / "input", f"{folder}/input"), {"response": ["liver", "kidney"]}
    fourfold.mine(source, out=f"{folder}/out", **options)
    assert_same_result(f"{folder}/out", work / "threads")

    monkeypatch.setattr(remote, "WHOLE_BYTES", 1000)  # as if the files were large
    fourfold.mine(f"{source}/site=*/*", out=f"{folder}/out", overwrite=True, csv=True, **options)
    assert_same_result(f"{folder}/out", work / "threads")


def test_the_executors_write_scores(folder, tmp_path):
    records = pa.table(example.records(400))
    (tmp_path / "records").mkdir()
    for i in range(2):
        pq.write_table(records.slice(200 * i, 200), tmp_path / "records" / f"{i}.parquet")
    model = fourfold.fit(records, response="aid", text="notes", folds=2)
    model.write(f"{folder}/model")
    fourfold.score(tmp_path / "records", model=model, out=tmp_path / "threads")

    source = upload(tmp_path / "records", f"{folder}/records")
    fourfold.score(source, model=f"{folder}/model", out=f"{folder}/out")
    assert files.at(f"{folder}/out/scores.parquet").is_dir()
    assert_same_result(f"{folder}/out", tmp_path / "threads")
    assert fourfold.load(f"{folder}/out").to_spark().count() == 400


def test_of_two_runs_that_finish_at_once_one_wins(folder):
    write(f"{folder}/out", "earlier")
    both = threading.Barrier(2, timeout=300)
    with ThreadPoolExecutor(2) as pool:
        runs = {name: pool.submit(write, f"{folder}/out", name, both.wait) for name in "ab"}
    [winner] = [name for name, run in runs.items() if not run.exception()]
    assert sum("Another run wrote" in str(run.exception()) for run in runs.values()) == 1
    assert whole_result_in(f"{folder}/out") == winner


def test_s3_has_one_whole_result_after_every_request(s3, spark, tmp_path, monkeypatch):
    write(f"{s3.uri}/steps/out", "earlier")
    states = []
    monkeypatch.setattr(s3, "after_change", lambda: states.append(s3.objects()))
    write(f"{s3.uri}/steps/out", "new")

    found = []
    for i, objects in enumerate(states):
        for name in (name for name in objects if name.startswith("steps/")):
            (tmp_path / str(i) / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / str(i) / name).write_bytes(objects[name])
        found.append(whole_result_in(tmp_path / str(i) / "steps" / "out"))
    assert found == sorted(found) and set(found) == {"earlier", "new"}


@pytest.mark.parametrize("moment", ["writing", "swapping"])
def test_the_store_goes_away(service, folder, work, monkeypatch, moment):
    method = {"writing": "writing", "swapping": "rename"}[moment]
    real, calls = getattr(files.Hadoop, method), []

    def failing(place, *arguments):
        calls.append(place.name)
        if place.name == "patterns.parquet" or (method == "rename" and len(calls) == 2):
            service.go_away()
        return real(place, *arguments)

    write(f"{folder}/out", "earlier")
    with monkeypatch.context() as patch, pytest.raises(InputError) as raised:
        patch.setattr(files.Hadoop, method, failing)
        fourfold.load(work / "threads").write(f"{folder}/out", overwrite=True)
    assert str(raised.value).startswith(f"Cannot write --out {folder}/out: ")
    assert "\n" not in str(raised.value)

    service.come_back()
    assert whole_result_in(f"{folder}/out") == "earlier"
    assert_the_next_run_clears_up(folder, monkeypatch)


KILLED = """
import os, signal, sys
import fourfold
from fourfold.execution.files import Hadoop

def rename(place, target, real=Hadoop.rename):
    real(place, target)
    os.killpg(0, signal.SIGKILL)  # the JVM too

Hadoop.rename = rename
fourfold.load(sys.argv[1]).write(sys.argv[2], overwrite=True)
"""


def test_the_driver_is_killed_while_it_overwrites(s3, folder, work, tmp_path, monkeypatch):
    write(f"{folder}/out", "earlier")
    with sandbox_in(tmp_path) as sandbox:
        sandbox.run(
            *(sys.executable, "-c", KILLED, work / "threads", f"{folder}/out"),
            status=-signal.SIGKILL,
            SPARK_SUBMIT_OPTS=QUICK_JVM,
            PYSPARK_SUBMIT_ARGS=shlex.join([*s3.options, "pyspark-shell"]),
        )
        sandbox.assert_nothing_stays()
    assert not files.at(f"{folder}/out/run.json").exists()
    assert whole_result_in(f"{folder}/out") == "earlier"
    assert_the_next_run_clears_up(folder, monkeypatch)
