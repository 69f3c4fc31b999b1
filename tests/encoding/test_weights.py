"""A row of weight w must give what w equal rows give."""

import itertools

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import fourfold
from fourfold.config import Settings
from fourfold.data.blocks import BLOCK_ROWS
from fourfold.encoding.loading import load, load_like
from fourfold.errors import InputError

COUNTS = {
    "y": [1, 0] * 4,
    "sex": list("ffmm") * 2,
    "dept": list("aaaabbbb"),
    "Freq": [5, 3, 0, 9, 2, 2, 7, 1],
}


def weighted_and_expanded(rows=60):
    """A table of every kind of column, with weights `w`; and the same with its rows repeated."""
    rng = np.random.default_rng(0)
    weights = rng.integers(0, 9, rows)
    x = rng.random(rows) < 0.5
    table = pa.table(
        {
            "y": x ^ (rng.random(rows) < 0.15),
            "x": pa.array(x, mask=rng.random(rows) < 0.1),
            "dose": pa.array(rng.normal(size=rows).round(2), mask=rng.random(rows) < 0.1),
            "serial": np.arange(rows) + 10,
            "colour": np.where(weights > 0, rng.choice(["red", "blue"], rows), "never"),
            "note": [" ".join(rng.choice(["ring", "rings", "ringing", "pain"], 2)) for _ in x],
            "basket": [rng.choice(list("pqr"), rng.integers(3)).tolist() for _ in x],
        }
    )
    written = pa.array(weights, mask=(weights == 0) & x)
    return table.append_column("w", written), table.take(np.repeat(np.arange(rows), weights))


def test_the_encoding_is_that_of_the_expanded_table(loaded, small_blocks, monkeypatch):
    monkeypatch.setattr("fourfold.encoding.parsed.BLOCK_ROWS", 5)
    weighted, expanded = weighted_and_expanded()
    result, expected = loaded(weighted, weight="w", text="note"), loaded(expanded, text="note")
    assert (result.values, result.numbers) == (expected.values, expected.numbers)
    assert result.dataset.encoding["columns"] == expected.dataset.encoding["columns"]
    assert result.kinds["serial"] == "number"
    assert "with a blank in 'w': left out" in result.notes


@pytest.mark.parametrize(
    ("command", "tables", "options"),
    [
        ("mine", ["patterns"], {"min_support": 20, "max_findings": 0}),
        ("fields", ["fields", "terms"], {"permutations": 19}),
        ("fit", ["weights", "validation"], {}),
    ],
)
def test_every_command_gives_the_same(command, tables, options, tmp_path):
    weighted, expanded = weighted_and_expanded()
    options = options | {"response": "y", "text": "note", "cut": "dose=-1,0.25"}
    getattr(fourfold, command)(weighted, weight="w", out=tmp_path / "a", **options)
    getattr(fourfold, command)(expanded, out=tmp_path / "b", **options)
    for name in tables:
        found, expected = (pq.read_table(tmp_path / x / f"{name}.parquet") for x in "ab")
        pd.testing.assert_frame_equal(found.to_pandas(), expected.to_pandas())
    if command == "fields":
        terms = pq.read_table(tmp_path / "a" / "terms.parquet")["term"].to_pylist()
        assert {t for t in terms if "dose" in t} == {"dose<=-1", "-1<dose<=0.25", "dose>0.25"}


def test_heavy_rows_become_blocks_in_several_partitions():
    heavy = COUNTS | {"Freq": [100_000, 1, 0, 1, 1, 50_000, 1, 1]}
    dataset = load(heavy, Settings.of("mine", response="y"))
    sizes = [block.rows for block in dataset.blocks.gather()]
    assert (sum(sizes), dataset.variables.ones[-1]) == (150_005, 100_002)
    assert max(sizes) <= BLOCK_ROWS
    assert dataset.blocks.count > 1


def test_on_executors(loaded, spark, on_spark):
    weighted, _ = weighted_and_expanded()
    weighted = weighted.append_column("days", pa.array([None, *range(59)]))
    weighted = weighted.append_column("id", pa.array(np.arange(60) // 2))
    heavy = pc.multiply(weighted["w"], 300)
    weighted = weighted.drop_columns("w").append_column("w", heavy)
    for weight in ("w", "none"):
        options = {"weight": weight, "text": "note", "time": "days", "treatment": "x"}
        result = loaded(spark.createDataFrame(weighted), **options)
        expected = loaded(weighted, **options)
        assert not result.dataset.blocks.is_on_driver
        assert (result.values, result.numbers) == (expected.values, expected.numbers)
        assert result.design.subject == "id"


@pytest.mark.parametrize("options", [{}, {"ignore": "dept"}, {"explanatory": "sex"}])
def test_a_table_of_counts_is_recognised(loaded, small_blocks, options):
    result = loaded(COUNTS, **options)
    assert (result.design.weight, result.dataset.rows) == ("Freq", 29)
    assert (result.design.has_model, result.left_out) == (False, {})
    assert "--weight none" in result.notes


@pytest.mark.parametrize(
    ("change", "options"),
    [
        ({}, {"weight": "none"}),
        ({}, {"ignore": "Freq"}),
        ({}, {"explanatory": "Freq"}),
        ({}, {"response": "Freq>2"}),
        ({}, {"cut": "Freq=2"}),
        ({"Freq": [5, 3, 0.5, 9, 2, 2, 7, 1]}, {}),
        ({"Freq": [5, 3, -1, 9, 2, 2, 7, 1]}, {}),
        ({"Freq": [1, 0] * 4}, {}),
        ({"dept": list("aaaabbba")}, {}),
        ({"dept": list("aabbccde")}, {}),
        ({"age": [1.5, 2, 3, 4, 5, 6, 7, 8]}, {}),
    ],
)
def test_other_tables_are_not_weighted(loaded, change, options):
    result = loaded(COUNTS | change, **options)
    assert (result.design.weight, result.dataset.rows) == (None, 8)


def test_half_of_the_combinations_suffice(loaded):
    rows = [row for row in itertools.product([0, 1], repeat=3) if sum(row) % 2]
    data = dict(zip(["y", "a", "b"], zip(*rows))) | {"n": [4, 5, 6, 7]}
    assert loaded(data).dataset.rows == 22


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, 1.5] * 4, r"'1.5' in row 2.*never survey weights"),
        ([1, -2] * 4, "'-2' in row 2"),
        (["1", "many"] * 4, "'many' in row 2"),
        ([0] * 8, "Every row.*a weight of 0"),
        ([30_000_000] * 8, "more than 200,000,000 rows"),
        ([1e300] * 8, "more than 200,000,000 rows"),
    ],
)
def test_faults_in_weights(loaded, weights, message):
    with pytest.raises(InputError, match=message):
        loaded(COUNTS | {"Freq": weights}, weight="Freq")


def test_an_invalid_cell_is_located_in_the_rows_as_written(loaded, small_blocks):
    data = COUNTS | {"x": ["1", "2", "weightless", "4", "5", "6", "7", "high"]}
    with pytest.raises(InputError, match="'high' in row 8"):
        loaded(data, weight="Freq", type="x=binary")


def test_new_records_are_weighted_if_they_have_the_column(loaded):
    encoding = loaded(COUNTS).dataset.encoding
    for data, rows, weight in [(COUNTS, 29, "Freq"), ({"y": COUNTS["y"]}, 8, None)]:
        dataset = load_like(data, Settings.of("check"), encoding, ["y"])
        assert (dataset.rows, dataset.design.weight) == (rows, weight)
