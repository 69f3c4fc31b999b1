import json
import os
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fourfold.errors import InputError
from fourfold.execution import (
    files,
    on_driver,
    session,
)
from fourfold.execution.spark import SparkPartitions
from fourfold.results import store
from fourfold.results.stored import Stored
from fourfold.results.tables import PartitionedTable
from processes import sandbox_in

RUN = {"format_version": 1, "version": "0.1.0"}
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
        if next(steps) == int(sys.argv[1]):
            os.kill(os.getpid(), 9)
        return answer
    return step

with store.staged("out", True) as draft:
    draft.write_text("a.txt", "new")
    draft.write_text("z.txt", "new")
    draft.finish({"format_version": 1, "version": "0"})
    Local.rename = fatal(Local.rename)
"""


@pytest.mark.parametrize(("step", "left"), [(1, "earlier"), (2, "new")])
def test_a_kill_during_the_swap_leaves_one_whole_result(tmp_path, step, left):
    write(tmp_path / "out", "earlier")
    with sandbox_in(tmp_path) as sandbox:
        sandbox.python(KILLED, step, status=-9)
        sandbox.assert_nothing_stays()

    found = Stored.open(tmp_path / "out")
    assert found.read_text("a.txt") == found.read_text("z.txt") == left
    with pytest.raises(InputError, match="holds an earlier result"):
        store.check_target(tmp_path / "out", False)
    write(tmp_path / "out", "next", overwrite=True)
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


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
        json.dumps({"format_version": 2, "version": "9.0", "files": []})
    )
    with pytest.raises(InputError, match="Upgrade fourfold"):
        Stored.open(tmp_path / "out")
