import signal
import threading
import time

import numpy as np
import pyarrow as pa
import pytest

from fourfold import progress
from fourfold.errors import InputError
from fourfold.execution import engine, fetching, on_driver, running
from fourfold.execution.frames import to_frame
from fourfold.execution.spark import Spark, SparkPartitions
from processes import wait_until

pytestmark = pytest.mark.usefixtures("on_spark")

SIZES = [[5000, 10, 7000, 7000, 7000], [], [1], [30_000, 2], [400] * 30]


def arrays():
    return (
        engine().distribute(SIZES).flat_map(lambda ns: [np.full(n, n % 251, np.uint8) for n in ns])
    )


def assert_all_in_order(found):
    expected = [[n % 251] * n for sizes in SIZES for n in sizes]
    assert [array.tolist() for array in found] == expected


def jobs_of(spark, work):
    """What some work returns, and the number of jobs that it ran."""
    context, group = spark.sparkContext, f"group-{time.monotonic_ns()}"
    context.setLocalProperty("spark.jobGroup.id", group)
    try:
        answer = work()
    finally:
        context.setLocalProperty("spark.jobGroup.id", None)
    context._jsc.sc().listenerBus().waitUntilEmpty()
    return answer, len(context.statusTracker().getJobIdsForGroup(group))


def test_a_small_result_takes_one_job(spark):
    for gather in (arrays().gather, lambda: list(fetching.fetch(arrays().rdd, 10**6))):
        found, jobs = jobs_of(spark, gather)
        assert_all_in_order(found)
        assert jobs == 1


@pytest.mark.parametrize(("size", "expected"), [("4m", 4 << 20), ("2GB", 2 << 30), ("300", 300)])
def test_sizes_are_read_as_spark_reads_them(size, expected):
    assert fetching.bytes_of(size, "b") == expected


def test_a_large_result_is_computed_once_and_comes_in_portions(spark):
    computed = spark.sparkContext.accumulator(0)
    counted = arrays().map(lambda array: computed.add(1) or array)
    found, jobs = jobs_of(spark, lambda: list(fetching.fetch(counted.rdd, 60_000)))
    assert_all_in_order(found)
    assert jobs >= 4
    assert computed.value == len(found)


def test_a_shared_value_reaches_every_task():
    for number in (1, 2):
        with engine().broadcast({"x": np.full(300_000, number)}) as shared:
            sums = engine().run(lambda i, shared=shared: i * shared.value["x"].sum(), [1, 2, 3])
        assert sums == [300_000 * number * i for i in (1, 2, 3)]


@pytest.mark.parametrize("message", ["Row 7 is ragged; mend it.", "Two rows:\n7 and 9."])
@pytest.mark.parametrize("action", ["gather", "reduce", "regroup", "frame"])
def test_an_input_error_in_a_task_comes_out_as_itself(action, message):
    def refuse(_):
        raise InputError(message)

    refused = engine().distribute([0]).map(refuse)
    actions = {
        "gather": refused.gather,
        "reduce": lambda: refused.reduce(abs, max),
        "regroup": lambda: refused.regroup(1).gather(),
        "frame": lambda: to_frame(refused, pa.schema({"n": pa.int64()})).collect(),
    }
    with pytest.raises(InputError) as raised, running(Spark()):
        actions[action]()
    assert str(raised.value) == message


def test_a_failed_run_releases_its_rdds_and_broadcasts(spark):
    cached = spark.sparkContext._jsc.getPersistentRDDs
    before = set(cached())
    with pytest.raises(ZeroDivisionError), running(Spark()), engine().broadcast(1) as sent:
        numbers = engine().distribute([0, 1]).cache()
        unfinished = fetching.fetch(numbers.rdd, 10**6)
        assert len(set(cached()) - before) == 1
        1 / next(unfinished)
    assert set(cached()) <= before
    assert not sent._jbroadcast.isValid()
    assert numbers.gather() == [0, 1]


def test_progress_counts_tasks_and_ctrl_c_cancels_them(spark, ctrl_c):
    clock, main = progress.Clock(), threading.get_ident()

    def interrupt():
        try:
            wait_until(
                lambda: seen.append(clock.state()) or "1 of 2 tasks" in str(seen), seconds=60
            )
        finally:
            signal.pthread_kill(main, signal.SIGINT)

    seen = []
    threading.Thread(target=interrupt).start()
    with clock.running(), pytest.raises(KeyboardInterrupt):
        engine().run(time.sleep, [0, 600])

    assert "1 of 2 tasks" in str(seen)
    wait_until(lambda: not spark.sparkContext.statusTracker().getActiveJobsIds())
    assert list(spark.sparkContext.getJobTags()) == []
    assert engine().run(abs, [-1]) == [1]


@pytest.mark.parametrize("partitions", [None, 1, 6])
def test_offsets_do_not_depend_on_partitioning(spark, partitions):
    words = ["ab", "", "cde", "f"]
    pieces = (
        SparkPartitions(spark.sparkContext.parallelize(words, partitions))
        if partitions
        else on_driver(words)
    )
    assert pieces.with_offsets(len).gather() == [(0, "ab"), (2, ""), (2, "cde"), (5, "f")]


def test_batches_become_a_frame_in_order():
    schema = pa.schema({"n": pa.int64(), "names": pa.list_(pa.string())})
    coded = pa.list_(pa.dictionary(pa.int32(), pa.string()))
    batches = [pa.record_batch({"n": [n], "names": pa.array([["a"] * n], coded)}) for n in range(3)]
    frame = to_frame(on_driver(batches), schema)
    assert [tuple(row) for row in frame.collect()] == [(0, []), (1, ["a"]), (2, ["a", "a"])]
