import contextlib
import json
import math
import os
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fourfold
from fourfold import pipeline
from fourfold.errors import InputError
from fourfold.execution import (
    files,
    on_driver,
    session,
)
from fourfold.execution.spark import SparkPartitions
from fourfold.results import store, swap
from fourfold.results.stored import Stored
from fourfold.results.tables import PartitionedTable
from processes import sandbox_in

RUN = {"format_version": 1, "version": "0.1.0"}
SMOKERS = {"ill": [1] * 20 + [0] * 20, "smokes": [1] * 18 + [0] * 22}
SCHEMA = pa.schema({"row": pa.int64(), "reasons": pa.list_(pa.string())})


@pytest.fixture(params=["path", "uri"])
def out(request, tmp_path):
    """`tmp_path / "out"`, as a path and as a URI that Hadoop writes to."""
    if request.param == "path":
        return str(tmp_path / "out")
    request.getfixturevalue("spark")
    return f"file://{tmp_path}/out"


def write(out, text, overwrite=False, run=RUN):
    with store.staged(out, overwrite) as draft:
        draft.write_text("a.txt", text)
        draft.write_text("z.txt", text)
        draft.finish(run)


def tree(folder):
    """Every file and folder, with the contents of the files."""
    return {str(p.relative_to(folder)): p.is_file() and p.read_text() for p in folder.rglob("*")}


def batches(number):
    return [pa.record_batch([[i], [["x"] * i]], schema=SCHEMA) for i in range(number)]


def test_a_result_is_written_and_then_replaced(out, tmp_path):
    write(out, "first")
    with pytest.raises(InputError, match="Add --overwrite"):
        store.check_target(out, False)
    write(out, "Größe", overwrite=True)

    assert set(tree(tmp_path)) == {"out", "out/a.txt", "out/z.txt", "out/run.json"}
    assert Stored.open(out).read_text("a.txt") == "Größe"
    assert Stored.open(out).run == RUN | {"files": ["a.txt", "z.txt"]}


@pytest.mark.parametrize("failure", [ZeroDivisionError, KeyboardInterrupt, None])
def test_a_failed_or_unfinished_run_changes_nothing(out, tmp_path, failure):
    write(out, "earlier")
    before = tree(tmp_path)
    with pytest.raises(failure or OSError), store.staged(out, True) as draft:
        draft.write_text("a.txt", "new")
        if failure:
            raise failure
    assert tree(tmp_path) == before


@pytest.mark.parametrize("name", ["notes.txt", "findings.csv", ".git/config"])
def test_overwrite_spares_a_result_that_holds_anything_else(out, tmp_path, name):
    write(out, "earlier")
    (tmp_path / "out" / name).parent.mkdir(exist_ok=True)
    (tmp_path / "out" / name).write_text("mine")
    with pytest.raises(InputError, match=f"holds '{name.split('/')[0]}'"):
        store.check_target(out, True)


@pytest.mark.parametrize("run", ["{}", "[1]", "not JSON", '{"format_version": 1, "version": "2"}'])
def test_overwrite_spares_the_folder_of_another_program(tmp_path, run):
    (tmp_path / "run.json").write_text(run)
    with pytest.raises(InputError, match="no part of a fourfold result"):
        store.check_target(tmp_path, True)


def test_a_file_that_appears_during_the_run_is_spared(tmp_path):
    write(tmp_path / "out", "earlier")
    with pytest.raises(InputError, match="notes"), store.staged(tmp_path / "out", True) as draft:
        (tmp_path / "out" / "notes").write_text("mine")
        draft.finish(RUN)
    assert (tmp_path / "out" / "notes").read_text() == "mine"


def test_an_empty_folder_a_new_parent_and_a_link_will_do(tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "link").symlink_to("empty")
    store.check_target(tmp_path / "new" / "out", False)
    assert not (tmp_path / "new").exists()

    write(tmp_path / "new" / "out", "one")
    write(tmp_path / "link", "two")
    write(tmp_path / "link", "three", overwrite=True)
    assert (tmp_path / "new" / "out" / "a.txt").read_text() == "one"
    assert (tmp_path / "empty" / "a.txt").read_text() == "three"
    assert (tmp_path / "link").is_symlink()


@pytest.mark.parametrize(
    "given", ["{}/out", "{}/out/a.txt", "{}/*/a.txt", "{}/link", "file://{}/out/a.txt", "{}"]
)
def test_the_input_is_never_at_risk(out, tmp_path, given):
    write(out, "earlier")
    (tmp_path / "link").symlink_to(tmp_path / "out" / "a.txt")
    with pytest.raises(InputError, match="the input"):
        store.check_target(out, True, [None, given.format(tmp_path)])
    store.check_target(out, True, [tmp_path / "out.csv", pa.table({"x": [1]})])


def test_nor_is_a_result_that_was_loaded(tmp_path):
    write(tmp_path / "out", "earlier")
    loaded = SimpleNamespace(contents=Stored.open(tmp_path / "out"))
    with pytest.raises(InputError, match="would replace the input"):
        store.check_target(tmp_path / "out", True, [loaded])


def test_nor_is_the_input_of_a_spark_frame(spark, tmp_path):
    with store.staged(tmp_path / "my [1st] out", False) as draft:
        PartitionedTable(SCHEMA, on_driver(batches(2))).write(draft.place / "t.parquet")
        draft.finish(RUN)
    frame = Stored.open(tmp_path / "my [1st] out").table("t").to_spark()
    assert frame.count() == 2
    with pytest.raises(InputError, match="would replace the input"):
        store.check_target(tmp_path / "my [1st] out", True, [frame])


@pytest.mark.parametrize(
    ("target", "fault"),
    [
        ("file", "is a file"),
        ("file/out", "file is a file"),
        ("x" * 300, "too long"),
        (".", "current folder"),
        ("", "is empty"),
    ],
)
def test_an_unusable_target_is_refused(tmp_path, monkeypatch, target, fault):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").write_text("mine")
    with pytest.raises(InputError, match=fault):
        store.check_target(target, True)
    assert tree(tmp_path) == {"file": "mine"}


@pytest.mark.skipif(os.getuid() == 0, reason="root may write anywhere")
def test_a_read_only_parent_is_refused(tmp_path):
    (tmp_path / "shut").mkdir(0o500)
    with pytest.raises(InputError, match="Permission denied"):
        store.check_target(tmp_path / "shut" / "out", False)


def test_an_unknown_file_system_is_refused(spark):
    with pytest.raises(InputError, match=r"Cannot write --out.*nosuch"):
        store.check_target("nosuch:///out", False)


def test_the_disk_of_a_driver_in_the_cluster_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(session, "driver_is_in_cluster", lambda: True)
    with pytest.raises(InputError, match="cluster deploy mode"):
        store.check_target(tmp_path / "out", False)


KILLED = """
import itertools, os, sys
from fourfold.execution.files import Local
from fourfold.results import store

steps = itertools.count(1)

def fatal(method):
    def step(*arguments):
        answer = method(*arguments)
        if next(steps) == int(sys.argv[2]):
            os.kill(os.getpid(), 9)
        return answer
    return step

with store.staged("out", True) as draft:
    draft.write_text("a.txt", "new")
    draft.write_text("z.txt", "new")
    draft.finish({"format_version": 1, "version": "0"})
    Local.exchange = fatal(Local.exchange) if sys.argv[1] == "exchange" else lambda *_: False
    Local.rename = fatal(Local.rename)
"""


@pytest.mark.parametrize(
    ("way", "step", "left"),
    [("rename", 1, "earlier"), ("rename", 2, "new"), ("exchange", 1, "new")],
)
def test_a_kill_during_the_swap_leaves_one_whole_result(tmp_path, way, step, left):
    if way == "exchange" and sys.platform != "linux":
        pytest.skip("only Linux exchanges folders")
    write(tmp_path / "out", "earlier")
    with sandbox_in(tmp_path) as sandbox:
        sandbox.python(KILLED, way, step, status=-9)
        sandbox.assert_nothing_stays()

    assert way == "rename" or os.listdir(tmp_path) == ["out"]
    found = Stored.open(tmp_path / "out")
    assert found.read_text("a.txt") == found.read_text("z.txt") == left
    with pytest.raises(InputError, match="holds an earlier result"):
        store.check_target(tmp_path / "out", False)
    write(tmp_path / "out", "next", overwrite=True)
    assert os.listdir(tmp_path) == ["out"]


class ObjectStore:
    """Makes the disk work as S3 does, a file at a time, and go away after some `changes`."""

    def __init__(self, monkeypatch):
        self.changes, nothing = math.inf, lambda *_: contextlib.nullcontext()
        monkeypatch.setattr(files.Local, "renames_atomically", False)
        monkeypatch.setattr(swap, "LEASE", 1e-9)  # a dead run's lock is not waited for
        monkeypatch.setattr(swap, "threading", mock.Mock())  # nor is any renewed
        monkeypatch.setattr(store, "scratch", SimpleNamespace(removed_if_killed=nothing))
        for name in ("copy", "delete", "rename"):
            method = getattr(self, name)
            monkeypatch.setattr(files.Local, name, lambda *places, method=method: method(*places))

    def keys(self, place):
        """The files at or under a place, each for one change."""
        for path in [place.path, *sorted(place.path.rglob("*"))]:
            if path.is_file():
                self.changes -= 1
                if self.changes < 0:
                    raise OSError("the connection broke")
                yield path

    def copy(self, source, target):
        for path in self.keys(source):
            copy = target.path / path.relative_to(source.path)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)

    def delete(self, place):
        for path in self.keys(place):
            path.unlink()
        shutil.rmtree(place.path, ignore_errors=True)

    def rename(self, source, target):
        self.copy(source, target)
        self.delete(source)


def write_with_parts(out, text):
    """A result with a folder of parts, and a file that no other result has."""
    with store.staged(out, True) as draft:
        (draft.place / "t.parquet").make_dir()
        for name in (f"{text}.txt", "t.parquet/part-0-a.parquet", "t.parquet/part-1-a.parquet"):
            draft.write_text(name, text)
        draft.finish(RUN)


def whole_result_in(out):
    """The text of `write_with_parts`, once all that `load` finds is seen to be of one run."""
    found = tree(Stored.open(out).place.path)
    del found["run.json"], found["t.parquet"]
    assert len(found) == 3
    [text] = set(found.values())
    return text


@pytest.mark.parametrize("has_earlier", [True, False])
def test_an_object_store_has_one_whole_result_after_any_step(tmp_path, monkeypatch, has_earlier):
    bucket, seen = ObjectStore(monkeypatch), []
    for step in range(32):
        # The next run is stopped too, which may be while it undoes what the first has left.
        for again in (3, 6, 11):
            out, bucket.changes = tmp_path / f"{step}-{again}" / "out", math.inf
            if has_earlier:
                write_with_parts(out, "earlier")
            for text, bucket.changes in [("new", step), ("again", again)]:
                with contextlib.suppress(InputError):
                    write_with_parts(out, text)
                if has_earlier or (out / "run.json").exists():
                    seen.append(whole_result_in(out))
            bucket.changes = math.inf
            write_with_parts(out, "last")
            assert (whole_result_in(out), os.listdir(out.parent)) == ("last", ["out"])
    assert "new" in seen and ("earlier" in seen) == has_earlier


def test_a_half_swapped_folder_that_holds_anything_else_is_spared(tmp_path, monkeypatch):
    ObjectStore(monkeypatch)
    write(tmp_path / "out", "earlier")
    (tmp_path / "out").rename(tmp_path / ".out.fourfold-earlier")
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "notes").write_text("mine")
    with pytest.raises(InputError, match="holds 'notes'"):
        store.check_target(tmp_path / "out", True)


@pytest.mark.parametrize("has_earlier", [True, False])
@pytest.mark.parametrize("has_finished", [True, False])
def test_of_two_runs_the_first_to_finish_wins(out, tmp_path, has_earlier, has_finished):
    if has_earlier:
        write(out, "earlier")
    with pytest.raises(InputError, match="Another run wrote"), store.staged(out, True) as draft:
        draft.write_text("a.txt", "slow")
        if has_finished:
            draft.finish(RUN)
        write(out, "quick", overwrite=True, run=RUN | {"rows": 1})
        if not has_finished:
            draft.finish(RUN)
    assert os.listdir(tmp_path) == ["out"]
    assert Stored.open(out).read_text("a.txt") == Stored.open(out).read_text("z.txt") == "quick"


def test_of_runs_that_finish_at_once_only_one_wins(out, tmp_path):
    write(out, "earlier")
    ready = threading.Barrier(3)

    def run(name):
        with store.staged(out, True) as draft:
            draft.write_text("a.txt", name)
            draft.finish(RUN | {"name": name})
            ready.wait(120)
        return name

    with ThreadPoolExecutor(3) as pool:
        runs = [pool.submit(run, name) for name in "abc"]
    [winner] = [each.result() for each in runs if not each.exception()]
    assert sum("Another run wrote" in str(each.exception()) for each in runs) == 2
    assert Stored.open(out).read_text("a.txt") == Stored.open(out).run["name"] == winner
    assert os.listdir(tmp_path) == ["out"]


def test_a_run_is_told_of_one_that_finished_while_it_was_mining(tmp_path, monkeypatch):
    def mine(*arguments):
        write(tmp_path / "out", "quick")
        return pipeline.mine(*arguments)

    monkeypatch.setitem(pipeline._COMMANDS, "mine", mine)
    with pytest.raises(InputError, match="Another run wrote"):
        fourfold.mine(SMOKERS, response="ill", out=tmp_path / "out", overwrite=True, max_findings=0)
    assert Stored.open(tmp_path / "out").read_text("a.txt") == "quick"


def test_the_lock_of_a_dead_run_is_removed(tmp_path):
    (tmp_path / ".out.fourfold-0123abcd.lock").touch()
    os.utime(tmp_path / ".out.fourfold-0123abcd.lock", (0, 0))
    write(tmp_path / "out", "new")
    assert os.listdir(tmp_path) == ["out"]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="it needs a device that is always full")
@pytest.mark.parametrize("name", ["patterns.parquet", "report.html", "run.json"])
def test_a_full_disk_is_a_plain_error(tmp_path, monkeypatch, name):
    def writing(place):
        if place.name == name:
            place.path.symlink_to("/dev/full")
        return contextlib.nullcontext(place.path)

    write(tmp_path / "out", "earlier")
    before = tree(tmp_path)
    monkeypatch.setattr(files.Local, "writing", writing)
    with pytest.raises(InputError, match=f"--out {tmp_path}/out: .*No space left.*Free some"):
        fourfold.mine(SMOKERS, response="ill", out=tmp_path / "out", overwrite=True, max_findings=0)
    assert tree(tmp_path) == before


def test_a_swap_that_fails_is_undone(spark, tmp_path, monkeypatch):
    def rename(self, target):
        if target.name == "out" and not self.name.endswith("earlier"):
            raise OSError("the connection broke")
        real(self, target)

    write(tmp_path / "out", "earlier")
    before, real = tree(tmp_path), files.Hadoop.rename
    monkeypatch.setattr(files.Hadoop, "rename", rename)
    with pytest.raises(OSError, match="broke"):
        write(f"file://{tmp_path}/out", "new", overwrite=True)
    assert tree(tmp_path) == before


@pytest.mark.parametrize(("number", "partitions"), [(0, None), (4, None), (0, 2), (4, 5)])
def test_partitions_are_stored_in_order(spark, tmp_path, number, partitions):
    some = batches(number)
    pieces = (
        SparkPartitions(spark.sparkContext.parallelize(some, partitions))
        if partitions
        else on_driver(some)
    )
    with store.staged(tmp_path / "out", False) as draft:
        PartitionedTable(SCHEMA, pieces).write(draft.place / "t.parquet")
        draft.finish(RUN)

    expected, found = pa.Table.from_batches(some, SCHEMA), Stored.open(f"file://{tmp_path}/out")
    assert pq.read_table(tmp_path / "out" / "t.parquet").equals(expected)
    assert found.table("t").to_arrow().equals(expected)
    assert found.table("t").schema.equals(SCHEMA)
    assert pa.Table.from_batches(found.table("t").batches(), SCHEMA).equals(expected)
    store.check_target(tmp_path / "out", True)


def test_what_is_not_a_readable_result_is_refused(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        Stored.open(tmp_path / "none")
    with pytest.raises(InputError, match=r"no valid run\.json"):
        Stored.open(tmp_path)
    write(tmp_path / "out", "not Parquet")
    (tmp_path / "out" / "a.txt").rename(tmp_path / "out" / "a.parquet")
    with pytest.raises(InputError, match=r"Cannot read .*a\.parquet"):
        Stored.open(tmp_path / "out").table("a").to_arrow()
    (tmp_path / "out" / "run.json").write_text(
        json.dumps({"format_version": 99, "version": "9.0", "files": []})
    )
    with pytest.raises(InputError, match="Upgrade fourfold"):
        Stored.open(tmp_path / "out")
