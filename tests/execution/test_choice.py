import gzip

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fourfold.config import Settings
from fourfold.execution import choice, choose, session
from fourfold.execution.spark import Spark

MEMORY = 1_000_000


def is_spark(data, **options):
    return isinstance(choose(Settings.of("mine", response="y", **options), [data, None]), Spark)


@pytest.fixture(autouse=True)
def small_machine(monkeypatch, tmp_path):
    monkeypatch.setattr(choice, "memory_bytes", lambda: MEMORY)
    monkeypatch.chdir(tmp_path)
    yield
    session.configure(None)


@pytest.mark.parametrize(
    "options",
    [
        {"master": "local[2]"},
        {"miner": "fpgrowth", "min_support": 5},
        {"format": "table"},
        {"out": "file:///o"},
    ],
)
def test_options_that_ask_for_spark(options):
    assert is_spark("t.csv", **options)


def test_a_uri_and_a_spark_frame_go_to_spark(spark):
    assert is_spark("file:///t.csv")
    assert is_spark(spark.range(1))


def test_a_session_that_fourfold_started_does_not_pull_a_run_off_threads(spark):
    assert not is_spark(pa.table({"y": [1]}))


@pytest.mark.parametrize("path", ["", "none.csv", "none*", "a\0b", ".", "bad.parquet"])
def test_a_bad_path_is_left_to_the_reader(path, tmp_path):
    (tmp_path / "bad.parquet").write_bytes(b"PAR1 and no more")
    assert not is_spark(path)


def test_files_that_fit_alone_but_not_together(tmp_path):
    for month in range(4):
        (tmp_path / f"month={month}").mkdir()
        (tmp_path / f"month={month}" / "t.csv").write_bytes(b"1\n" * (MEMORY // 8))
    assert not is_spark("month=0/t.csv")
    assert is_spark(tmp_path)
    assert is_spark("month=*/t.csv")


def test_compressed_text_counts_for_more_than_its_size(tmp_path):
    digits = np.random.default_rng(0).choice(list(b"01,"), MEMORY).astype(np.uint8)
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(digits.tobytes()))
    assert (tmp_path / "t.csv.gz").stat().st_size < MEMORY / 4
    assert is_spark("t.csv.gz")


@pytest.mark.parametrize(("kind", "too_large"), [(np.int64, True), (bool, False)])
def test_parquet_counts_by_its_cells(kind, too_large):
    pq.write_table(pa.table({"y": np.zeros(MEMORY // 4, kind)}), "t.parquet")
    assert is_spark("t.parquet") == too_large
