"""The execution interface over Spark Connect."""

import signal
import threading
import time
import uuid

import numpy as np
import pytest

from fourfold import progress
from fourfold.errors import InputError
from fourfold.execution import engine, on_driver, running
from fourfold.execution.connect import Connect
from fourfold.execution.frames import to_batches
from processes import wait_until

pytestmark = [pytest.mark.connect, pytest.mark.usefixtures("on_connect")]


@pytest.fixture
def on_connect(remote):
    with running(Connect()):
        yield


def numbered(partitions):
    return partitions.map_partitions(lambda i, some: [(i, list(some))]).gather()


def test_the_cores_are_the_servers():
    assert engine().cores == 2


def test_a_shuffle_keeps_empty_partitions_and_orders_the_keys():
    pairs = engine().distribute([[((3, 10), "c"), ((0, 1), "a")], [], [((3, 9), "b" * 10**5)]])
    groups = pairs.flat_map(iter).regroup(5, on_driver([((3, 10), "d")])).map(sorted)
    expected = [[["a"]], [], [], [["b" * 10**5], ["c", "d"]], []]
    assert numbered(groups) == list(enumerate(expected))


def test_a_shuffle_has_a_task_for_each_partition():
    from pyspark import TaskContext

    groups = engine().distribute([((0,), 0)]).regroup(23)
    tasks = groups.map_partitions(lambda *_: [TaskContext.get().partitionId()])
    assert tasks.gather() == list(range(23))


def test_a_frame_keeps_its_order_and_its_empty_partitions(remote):
    frame = remote.range(0, 8, 1, 4).where("id not in (0, 1, 4, 5)")
    numbers = to_batches(frame).flat_map(lambda batch: batch["id"].to_pylist())
    assert numbered(numbers) == [(0, []), (1, [2, 3]), (2, []), (3, [6, 7])]
    assert numbers.with_offsets(int).gather() == [(0, 2), (2, 3), (5, 6), (11, 7)]


def test_what_is_cached_is_computed_once_until_it_is_released():
    names = engine().distribute([0, 1]).map(lambda _: uuid.uuid4()).cache()
    first = names.gather()
    assert names.map(str).gather() == list(map(str, first))
    names.release()
    assert not set(names.gather()) & set(first)


def test_more_than_the_limit_on_results_comes_in_order():
    sizes = [[5, 3 * 10**6, 1, 3 * 10**6] * 4, [], [9 * 10**6, 7], [2 * 10**6] * 5]
    arrays = engine().distribute(sizes).flat_map(lambda ns: map(np.random.default_rng(0).bytes, ns))
    generators = [np.random.default_rng(0) for _ in sizes]
    assert arrays.gather() == [rng.bytes(n) for rng, ns in zip(generators, sizes) for n in ns]


def test_large_values_reach_the_tasks_however_they_are_given():
    large = np.random.default_rng(0).integers(0, 100, 18 * 10**6)  # more than gRPC's 128 MB
    with engine().broadcast(large[: 10**6]) as sent:
        assert engine().run(lambda i: sent.value[i], [5, 10**5]) == [large[5], large[10**5]]
    assert engine().run(lambda i: large[i], [-1]) == [large[-1]]
    halves = [large[: 10**6], large[-(10**6) :]]
    assert engine().run(np.sum, halves) == list(map(np.sum, halves))


@pytest.mark.parametrize("message", ["Row 7 is ragged; mend it.", "Two rows:\n7 and 9."])
def test_an_input_error_in_a_retried_task_comes_out_as_itself(message):
    def refuse(_):
        raise InputError(message)

    with pytest.raises(InputError) as raised:
        engine().distribute([0]).map(refuse).regroup(1).gather()
    assert str(raised.value) == message


def test_progress_counts_tasks_and_ctrl_c_cancels_them(remote, ctrl_c):
    clock, main, seen = progress.Clock(), threading.get_ident(), []

    def interrupt():
        try:
            wait_until(
                lambda: seen.append(clock.state()) or "1 of 2 tasks" in str(seen), seconds=60
            )
        finally:
            signal.pthread_kill(main, signal.SIGINT)

    threading.Thread(target=interrupt).start()
    with clock.running(), pytest.raises(KeyboardInterrupt):
        engine().run(time.sleep, [0, 600])
    assert "1 of 2 tasks" in str(seen)
    assert not remote.getTags()
    assert engine().run(abs, [-1, -2]) == [1, 2]
