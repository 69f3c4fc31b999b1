import signal
import threading
from operator import length_hint

import pytest

from fourfold.errors import InputError
from fourfold.execution import driver_cores, engine, in_threads, pipelined
from processes import wait_until


def test_a_stream_runs_only_a_few_partitions_ahead():
    computed, count, threads = [], 100 * driver_cores(), threading.active_count()
    numbers = engine().distribute(range(count)).map(lambda n: computed.append(n) or n)
    stream = numbers.stream()
    assert next(stream) == 0
    del stream
    assert threading.active_count() <= threads
    assert len(computed) <= 2 * driver_cores()
    assert list(numbers.stream()) == list(range(count))


def test_a_pipeline_reads_only_a_few_items_ahead():
    source = iter(range(1000))
    squares = pipelined(lambda n: n * n, source)
    assert next(squares) == 0
    assert 1000 - length_hint(source) <= driver_cores() + 1
    assert list(squares) == [n * n for n in range(1, 1000)]


def test_the_first_error_comes_out_as_itself():
    def refuse(n):
        if n >= 3:
            raise InputError(f"Row {n} is ragged.")

    with pytest.raises(InputError, match="Row 3 is"):
        engine().run(refuse, range(50))


@pytest.mark.parametrize("nested", [False, True])
def test_ctrl_c_stops_the_threads(nested, ctrl_c):
    main, working, first = threading.get_ident(), set(), threading.Lock()

    def endless(_):
        working.add(threading.current_thread())
        threading.Event().wait(0.1)
        if first.acquire(blocking=False):
            signal.pthread_kill(main, signal.SIGINT)
        while True:
            threading.Event().wait(0.01)

    with pytest.raises(KeyboardInterrupt):
        engine().run(lambda n: in_threads(endless, [1, 2]) if nested else endless(n), range(9))
    wait_until(lambda: not any(thread.is_alive() for thread in working), seconds=30)
