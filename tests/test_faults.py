"""Faults that users of similar tools have reported, each with its right value.

The faults of single tables are with the tests of `stats`, and those of files with `io`.
"""

import math

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fourfold
from fourfold.mining.schema import PATTERNS


def patterns(columns, response="y*", **options):
    result = fourfold.mine(pa.table(columns), response=response, **{"min_support": 1} | options)
    return result.to_arrow().to_pylist()


def cells(row):
    return [[row["a"], row["b"]], [row["c"], row["d"]]]


@pytest.mark.parametrize("miner", ["growth", "fpgrowth"])
def test_a_share_is_rounded_up_in_decimal_arithmetic(spark, miner):
    both = [1] * 7 + [0] * 93
    [row] = patterns({"x": both, "y": both}, min_support=0.07, miner=miner)
    assert cells(row) == [[7, 0], [0, 93]]


@pytest.mark.parametrize("miner", ["growth", "fpgrowth"])
def test_forty_twins_are_one_pattern(spark, miner):
    half = [1] * 5 + [0] * 5
    [row] = patterns({f"x{j:02}": half for j in range(40)} | {"y": half}, miner=miner)
    assert (len(row["explanatory"]), row["core"]) == (40, ["x00"])
    assert cells(row) == [[5, 0], [0, 5]]
    assert row["p_value"] == pytest.approx(0.00793650793651, rel=1e-11)


def test_every_subset_can_be_closed():
    matrix = np.vstack([1 - np.eye(18, dtype=int), np.zeros((3, 18), int)])
    table = pa.table({f"x{j}": matrix[:, j] for j in range(18)} | {"y": [1] * 18 + [0] * 3})
    assert fourfold.mine(table, response="y", min_support=1).to_arrow().num_rows == 262_142


@pytest.mark.parametrize(
    ("contrast", "expected"), [("pure", [[2, 0], [0, 2]]), ("rest", [[2, 0], [2, 4]])]
)
def test_a_mixed_side_is_off_only_under_rest(contrast, expected):
    rows = ["111", "111", "110", "101", "010", "001", "000", "000"]
    columns = {name: [int(row[j]) for row in rows] for j, name in enumerate(["x", "y1", "y2"])}
    [row] = [each for each in patterns(columns, contrast=contrast) if len(each["response"]) == 2]
    assert cells(row) == expected


@pytest.mark.parametrize(
    ("missing", "expected"), [("unknown", [[1, 1], [1, 1]]), ("absent", [[1, 2], [1, 1]])]
)
def test_a_blank_is_not_a_zero(missing, expected):
    [row] = patterns({"x": [1, 1, 0, 0, None], "y": [1, 0, 1, 0, 1]}, missing=missing)
    assert cells(row) == expected


def test_cells_are_counted_and_not_rebuilt_from_shares():
    [row] = patterns({"x": [1] + [0] * 48, "y": [1] + [0] * 48})
    assert cells(row) == [[1, 0], [0, 48]]
    assert row["odds_ratio"] == math.inf


def test_a_column_cannot_have_both_roles():
    with pytest.raises(fourfold.InputError, match="'y' is both"):
        patterns({"x": [1, 0], "y": [1, 0]}, response="y", explanatory=["x", "y"])


def test_a_repeated_item_counts_once():
    [row] = patterns({"items": [["x", "x", "y"], ["z"]]}, response="y")
    assert (row["explanatory"], cells(row)) == (["x"], [[1, 0], [0, 1]])


@pytest.mark.parametrize("support", [2, 3])
def test_nothing_frequent_is_a_result(tmp_path, support):
    table = pa.table({"x": [1, 1, 0, 0], "y": [1, 0, 1, 0]})
    fourfold.mine(table, response="y", min_support=support, out=tmp_path / "out")
    written = pq.read_table(tmp_path / "out/patterns.parquet")
    assert (written.num_rows, written.column_names) == (0, PATTERNS.names)
    assert "no pattern" in (tmp_path / "out/report.html").read_text().lower()


def test_underflowing_p_values_keep_their_order():
    y = [1] * 600 + [0] * 600
    first, second, *_ = patterns({"weaker": [0] * 5 + y[5:], "x": y, "y": y})
    assert (first["explanatory"], first["p_value"], second["p_value"]) == (["x"], 0, 0)
    assert first["log10_p"] == pytest.approx(-359.2972, abs=1e-4)


def test_an_empty_margin_spoils_no_other_table():
    found = patterns(
        {"x": [1, 1, 0, 0], "y": [1, 1, 0, 0], "z": [1, 1, 0, None], "w": [1, 0, None, None]}
    )
    [empty] = [row for row in found if "w" in row["explanatory"]]
    assert (empty["p_value"], empty["phi"]) == (1, None)
    assert all(0 < row["q_value"] <= 1 for row in found)


def test_odd_names_are_selected_and_kept():
    names = ["icd.10", "a`b", "zymbal's gland", "dev_[clinical]", "Größe"]
    columns = dict.fromkeys([*names, "dev_c"], (1, 1, 0))
    [row] = patterns(columns, response=names[2:4], explanatory=[*names[:2], names[4]])
    assert row["response"] == ["dev_[clinical]", "zymbal's gland"]
    assert row["explanatory"] == ["Größe", "a`b", "icd.10"]
