"""A folder reads the same by path, by URI and through a glob."""

import gzip

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fourfold.config import Settings
from fourfold.errors import InputError
from fourfold.io import remote
from fourfold.io.reading import read


@pytest.fixture(params=["path", "uri"])
def root(request, tmp_path):
    """`tmp_path`, as a path and as a URI that Hadoop reads."""
    if request.param == "path":
        return str(tmp_path)
    request.getfixturevalue("on_spark")
    return f"file://{tmp_path}"


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, bytes):
        path.write_bytes(content)
    else:
        pq.write_table(pa.table(content), path, row_group_size=5000)


def batches_of(source):
    return read(source, Settings.of("mine", response="y")).batches()


def table_of(source):
    return pa.Table.from_batches(batches_of(source).gather())


@pytest.mark.parametrize("ending", ["", "/*"])
def test_subfolders_cases_and_nanoseconds(root, tmp_path, ending):
    times = pa.array([1, 2, 3, 4], pa.timestamp("ns"))
    whole = pa.table({"x": [1, 2, 3, 4], "X": list("abcd"), "at": times})
    for i, name in enumerate(["a [1],{2}.parquet", "b/50% é*.parquet", "b/c/part", "b-c.parquet"]):
        put(tmp_path / name, whole.slice(i, 1))
    for name in ("z.parquet._COPYING_", ".a=1.crc", "z.crc", "_temporary/0", ".staging/0"):
        put(tmp_path / name, whole)
    assert table_of(root + ending).equals(whole)


@pytest.mark.parametrize("ending", ["", "/*", "/*/*.csv", "/site=*/0.csv"])
def test_a_glob_keeps_the_columns_of_folders_and_skips_hidden_ones(root, tmp_path, ending):
    for i, folder in enumerate(["site=a%20b", "site=c", "_temporary", ".staging"]):
        put(tmp_path / folder / "0.csv", b"y,x\n%d,1\n" % i)
    found = table_of(root + ending).select(["y", "site"]).to_pydict()
    assert found == {"y": ["0", "1"], "site": ["a b", "c"]}


def test_a_column_that_only_some_files_have_is_refused(root, tmp_path):
    put(tmp_path / "a.parquet", {"y": [1]})
    put(tmp_path / "b.parquet", {"y": [1], "x": [2]})
    with pytest.raises(InputError, match=r"b\.parquet differs .* 'x'"):
        table_of(root)


@pytest.mark.parametrize("ending", ["", "/t/*.parquet", "/*/*/*.parquet", "/t/k=1", "/t/k=1/*"])
def test_no_way_leads_into_a_delta_table(root, tmp_path, ending):
    put(tmp_path / "t" / "_delta_log" / "0.json", b"{}")
    put(tmp_path / "t" / "0.parquet", {"y": [1]})
    put(tmp_path / "t" / "k=1" / "0.parquet", {"y": [1]})
    with pytest.raises(InputError, match="/t is a table with a log"):
        table_of(root + ending)


@pytest.mark.parametrize(("ending", "fault"), [("", "is empty"), ("/*.csv", "There is no file")])
def test_no_files(root, tmp_path, ending, fault):
    put(tmp_path / "_SUCCESS", b"")
    with pytest.raises(InputError, match=fault):
        table_of(root + ending)


def test_many_small_files_take_one_job(on_spark, spark, tmp_path):
    for i in range(300):
        put(tmp_path / f"{i:03}.csv", b"y,x\n%d,1\n" % i)
    context = spark.sparkContext
    before = len(context.statusTracker().getJobIdsForGroup())
    batches = batches_of(f"file://{tmp_path}")
    assert pa.Table.from_batches(batches.gather())["y"].to_pylist() == list(map(str, range(300)))
    assert batches.count == 1
    assert len(context.statusTracker().getJobIdsForGroup()) <= before + 1


@pytest.fixture
def streamed(on_spark, spark, monkeypatch):
    """Small files are fetched as large ones are, and each in several blocks."""
    monkeypatch.setattr(remote, "WHOLE_BYTES", 1000)
    spark.conf.set("spark.sql.files.maxPartitionBytes", 700_000)
    yield
    spark.conf.unset("spark.sql.files.maxPartitionBytes")


def test_a_large_parquet_file_is_split_between_tasks(streamed, tmp_path):
    values = np.random.default_rng(0).random(300_000)
    whole = pa.table({"x": values, "X": pa.array(np.arange(len(values)), pa.timestamp("ns"))})
    put(tmp_path / "a [1] 50%.parquet", whole.slice(0, len(whole) - 1))
    put(tmp_path / "b.parquet", whole.slice(len(whole) - 1))
    batches = batches_of(f"file://{tmp_path}")
    assert batches.count > 2
    assert pa.Table.from_batches(batches.gather()).equals(whole)


def test_large_text_files_arrive_byte_for_byte(streamed, tmp_path):
    cells = [f"Größe {i}\r\nund\rmehr" for i in range(30_000)]
    text = "\r\n".join(["y,x", *(f'1,"{cell}"' for cell in cells)])
    put(tmp_path / "a.csv", text.encode("utf-16"))
    put(tmp_path / "b.csv", text.encode("utf-8-sig") + b"\n")
    put(tmp_path / "c.csv.gz", gzip.compress(text.encode()))
    assert table_of(f"file://{tmp_path}")["x"].to_pylist() == 3 * cells


def test_a_file_that_spark_would_skip_is_refused(streamed, tmp_path):
    put(tmp_path / "_a.csv", b"y,x\n" * 1000)
    with pytest.raises(InputError, match="Spark read 0 of the 4,000 bytes"):
        table_of(f"file://{tmp_path}/_a.csv")
