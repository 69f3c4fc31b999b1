"""A table reads the same through the server as by path."""

import gzip
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import fourfold
from fourfold import example, execution
from fourfold.config import Settings
from fourfold.io import remote as fetching
from fourfold.io.reading import read

pytestmark = [pytest.mark.connect, pytest.mark.usefixtures("remote")]

SERVERS_OWN = "/proc/self/cwd"  # its working folder to the server, and another one to us


def rows_of(path):
    settings = Settings.of("describe")
    with execution.running(execution.choose(settings, [path])):
        return [row for x in read(path, settings).batches().gather() for row in x.to_pylist()]


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("", [(1, None), (2, "a b"), (3, "c"), (4, None)]),
        ("/k=*/*.csv*", [(2, "a b"), (3, "c")]),
        ("/k=*", [(2, "a b"), (3, "c")]),
        ("/plain/[4] %20.csv", [(4, None)]),
    ],
)
def test_folders_globs_and_files(server, tmp_path, name, expected):
    folder = server.folder / tmp_path.name
    files = {"1.csv": b"x,y\n1,a\n", "k=a%20b/2.csv": b"x,y\n2,a\n", "_SUCCESS": b"x", "e.csv": b""}
    files |= {"k=c/3.csv.gz": gzip.compress(b"x,y\n3,a\n"), "plain/[4] %20.csv": b"x,y\n4,a\n"}
    write(folder, files | {".hidden/5.csv": b"x,y\n5,a\n", "6.csv._COPYING_": b"x,y\n6,a\n"})
    for start in (folder, f"file://{folder}", f"{SERVERS_OWN}/{folder.name}"):
        assert [(int(row["x"]), row.get("k")) for row in rows_of(f"{start}{name}")] == expected


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_file_that_is_too_large_to_fetch_whole(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(fetching, "WHOLE_BYTES", 2**10)
    numbers = np.random.default_rng(0).integers(0, 2**60, 150_000)
    table, path = pa.table({"x": numbers, "y": numbers % 2}), tmp_path / f"large.{suffix}"
    if suffix == "csv":
        pyarrow.csv.write_csv(table, path)
    else:
        pq.write_table(table, path, row_group_size=20_000)
    assert [int(row["x"]) for row in rows_of(path.as_uri())] == numbers.tolist()


@pytest.mark.parametrize("name", ["", "/table", "/table/k=1", "/*/*/*.csv"])
def test_a_table_with_a_log_is_refused(tmp_path, name):
    write(tmp_path, {"table/_delta_log/0.json": b"{}", "table/k=1/0.csv": b"x,y\n1,2\n"})
    with pytest.raises(fourfold.InputError, match="table with a log"):
        rows_of(f"{tmp_path.as_uri()}{name}")


def test_what_is_absent_or_empty_is_named(tmp_path):
    for path in (f"{tmp_path.as_uri()}/absent", f"{tmp_path}/absent", f"{tmp_path.as_uri()}/a*/b"):
        with pytest.raises(fourfold.InputError, match="There is no file"):
            rows_of(path)
    with pytest.raises(fourfold.InputError, match="is empty"):
        rows_of(tmp_path.as_uri())
    with pytest.raises(fourfold.InputError, match=r"Cannot read none:/x: .*No FileSystem"):
        rows_of("none:/x")


def test_a_result_at_a_uri_is_loaded_and_used_but_not_written(remote, tmp_path):
    example.write(tmp_path)
    records = (tmp_path / "records.csv").as_uri()
    model = fourfold.fit(records, response="aid", out=tmp_path / "fit")
    scored = fourfold.score(records, (tmp_path / "fit").as_uri(), out=tmp_path / "score")
    assert scored.to_arrow().equals(fourfold.score(tmp_path / "records.csv", model).to_arrow())

    (tmp_path / "score" / "scores.parquet").unlink()
    scored.scores.write.parquet(str(tmp_path / "score" / "scores.parquet"))
    loaded = fourfold.load((tmp_path / "score").as_uri())
    assert loaded.to_arrow().to_pydict() == scored.to_arrow().to_pydict()
    assert loaded.scores.count() == len(scored.to_arrow())
    assert scored.summary().startswith(loaded.summary())

    with pytest.raises(fourfold.InputError, match="Spark Connect cannot write"):
        model.write((tmp_path / "copy").as_uri())
    shutil.rmtree(tmp_path / "fit")
    with pytest.raises(fourfold.InputError, match="does not exist"):
        fourfold.load((tmp_path / "fit").as_uri())
