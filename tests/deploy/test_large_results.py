import pytest

from processes import sandbox_in

pytestmark = pytest.mark.cluster

GATHER = """
import numpy as np
from pyspark.sql import SparkSession
from fourfold.execution.spark import Spark

SparkSession.builder.master("local[2]").config("spark.ui.enabled", "false").getOrCreate()
counts = [125, 5, 125, 60, 60, 125]  # of 4 MB each
arrays = Spark().distribute(counts).flat_map(lambda n: (np.full(500_000, i) for i in range(n)))
assert [array[-1] for array in arrays.stream()] == [i for n in counts for i in range(n)]
"""


def test_two_gigabytes_reach_the_driver_of_a_default_session(tmp_path):
    with sandbox_in(tmp_path) as sandbox:
        sandbox.python(GATHER, **sandbox.submitting())
