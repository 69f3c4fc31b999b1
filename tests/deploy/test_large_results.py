import pytest

from processes import sandbox_in

pytestmark = pytest.mark.cluster

GATHER = """
import numpy as np
from pyspark.sql import SparkSession
from fourfold.execution import fetching
from fourfold.execution import engine

SparkSession.builder.master("local[2]").config("spark.ui.enabled", "false").getOrCreate()
counts = [125, 5, 125, 60, 60, 125]  # of 4 MB each
rdd = tasks.spread(counts).flatMap(lambda n: (np.full(500_000, i) for i in range(n)))
for found in tasks.stream(rdd), fetching.fetch(rdd, fetching.portion_of(rdd.context)):
    assert [array[-1] for array in found] == [i for n in counts for i in range(n)]
"""


def test_two_gigabytes_reach_the_driver_of_a_default_session(tmp_path):
    with sandbox_in(tmp_path) as sandbox:
        sandbox.python(GATHER, **sandbox.submitting())
