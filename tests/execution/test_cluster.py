"""What only executors in processes of their own can show. Each test starts a small cluster."""

import pytest

from processes import sandbox_in

START = """
import sys
import numpy as np
from pyspark.sql import SparkSession
import fourfold
from fourfold import example
from fourfold.execution import on_driver
from fourfold.execution.spark import Spark

spark = SparkSession.builder.master("local-cluster[2,1,1024]").config(map={
    "spark.ui.enabled": "false",
    "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1",
    **dict(each.split("=") for each in sys.argv[1:]),
}).getOrCreate()
"""
LARGE = """
large = [np.full(3 * 10**6, n, "u1") for n in (1, 2, 3)]
expected = [3 * 10**6 * n for n in (1, 2, 3)]
assert Spark().run(np.sum, large) == expected
assert Spark().run(lambda i: large[i].sum(), [0, 1, 2]) == expected
assert [each.sum() for each in Spark().adopt(on_driver(large)).gather()] == expected
"""
RETRIED = """
for source in ("parts", __import__("pathlib").Path("parts").resolve().as_uri()):
    try:
        fourfold.mine(source, response="y", quiet=True)
    except fourfold.InputError as error:
        print(error)
"""
MINE = """
print(fourfold.mine(example.subjects(), response="liver", max_findings=0, quiet=True))
"""


@pytest.fixture
def on_cluster(tmp_path):
    with sandbox_in(tmp_path) as sandbox:
        yield lambda code, *settings, **variables: sandbox.python(
            START + code, *settings, **sandbox.submitting(), **variables
        )[0]


def test_large_data_passes_the_limits_on_a_task_and_on_results(on_cluster):
    on_cluster(LARGE, "spark.rpc.message.maxSize=1", "spark.driver.maxResultSize=8m")


def test_bad_input_is_still_an_error_when_its_task_is_retried(on_cluster, tmp_path):
    (tmp_path / "parts").mkdir()
    lines = ["y,x", *(f"{i % 2},{i % 3 % 2}" for i in range(200_000))]
    lines[120_000] = "1,0,1"
    (tmp_path / "parts" / "0.csv").write_text("\n".join(lines))
    by_path, by_uri = on_cluster(RETRIED, "spark.task.maxFailures=3").splitlines()
    assert "0.csv" in by_path and "120" in by_path
    assert "0.csv" in by_uri and "120" in by_uri


@pytest.mark.cluster
def test_executors_with_empty_caches_get_the_kernels_that_others_compiled(on_cluster, tmp_path):
    def compiled_by(executors):
        cache = tmp_path / executors
        printed = on_cluster(
            MINE,
            f"spark.executorEnv.NUMBA_CACHE_DIR={cache}",
            NUMBA_CACHE_DIR=tmp_path / "driver",
        )
        return printed, {path.read_bytes() for path in cache.rglob("*.nbc")}

    first, compiled = compiled_by("first")
    second, used = compiled_by("second")
    drivers = {path.read_bytes() for path in (tmp_path / "driver").rglob("*.nbc")}
    assert first == second
    assert any(str(tmp_path / "first").encode() in code for code in compiled)
    assert compiled - drivers <= used <= compiled | drivers
    # Compiled code holds the path of its source, so none of it was compiled the second time.
    assert not any(str(tmp_path / "second").encode() in code for code in used)
