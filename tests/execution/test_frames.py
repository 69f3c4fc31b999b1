"""DataFrames with awkward columns."""

from decimal import Decimal

import pyarrow as pa
import pytest

import fourfold
from fourfold.io import frames


@pytest.mark.parametrize("kind", ["decimal(38,0)", "decimal(38,10)"])
def test_long_decimal_keys_stay_distinct(spark, kind):
    keys = [10**20 + i for i in range(200)]
    rows = [(Decimal(key), key % 2) for key in keys]
    left = spark.createDataFrame(rows, f"key {kind}, y int")
    right = pa.table({"key": list(map(str, keys)), "x": [key % 2 for key in keys]})
    result = fourfold.mine(left, response="y", join=right, on="key", max_findings=0)
    [pattern] = result.to_arrow().select(["explanatory", "a", "b", "c", "d"]).to_pylist()
    assert pattern == {"explanatory": ["x"], "a": 100, "b": 0, "c": 0, "d": 100}


def test_the_batches_of_a_wide_frame_are_sized_in_bytes(spark):
    wide = spark.range(0, 9000, 1, 1).selectExpr(*(f"id + {i} as c{i}" for i in range(1500)))
    batches = frames.spark_table(wide, "the table").batches()
    seen = batches.map(lambda x: (x.nbytes, x["c1499"].to_pylist())).gather()
    assert max(size for size, _ in seen) <= 2**26 < 9000 * 1500 * 8
    assert [value for _, some in seen for value in some] == list(range(1499, 10499))
