"""Progress, on a clock that the tests move."""

import threading
from types import SimpleNamespace

import pytest

from fourfold import execution, progress


@pytest.fixture
def now(monkeypatch):
    time = SimpleNamespace(seconds=0.0)
    monkeypatch.setattr(progress, "perf_counter", lambda: time.seconds)
    return time


@pytest.fixture
def clock(now):
    with progress.Clock(quiet=True).running() as running:
        yield running


def test_a_loop_shows_the_time_left_at_its_pace(clock, now):
    seen = []
    for _ in progress.each(range(4), "folds"):
        seen.append(clock.state())
        now.seconds += 60
    assert seen == [
        "",
        "1 of 4 folds (about 3 min left)",
        "2 of 4 folds (about 2 min left)",
        "3 of 4 folds (about 60 s left)",
    ]
    assert clock.state() == ""


def test_an_estimate_counts_down_and_is_withdrawn_when_it_has_passed(clock, now):
    with progress.counting(200) as count:
        now.seconds = 10
        count.advance(50)
        now.seconds = 15
        assert clock.state() == "25% (about 25 s left)"
        now.seconds = 41
        assert clock.state() == "25%"


def test_an_inner_count_is_shown_until_the_outer_has_a_pace(clock, now):
    with progress.counting(3, "responses") as outer, progress.counting(10, "tasks") as inner:
        now.seconds = 4
        inner.advance(2)
        assert clock.state() == "0 of 3 responses, 2 of 10 tasks (about 16 s left for these)"
        outer.advance()
        assert clock.state() == "1 of 3 responses (about 8 s left)"


def test_a_running_total_belongs_to_its_stage(clock):
    with progress.stage("mine", "mining"):
        progress.saw(900, "patterns")
        progress.saw(300, "patterns")
        assert clock.state() == "1,200 patterns seen"
    assert clock.state() == ""


def test_a_delay_is_left_out_of_the_estimate(clock, now):
    with progress.counting(4, "tasks") as count:
        with progress.delayed("compiling"):
            now.seconds = 100
            assert clock.state() == "compiling, 0 of 4 tasks"
        now.seconds = 102
        count.advance()
        assert clock.state() == "1 of 4 tasks (about 6 s left for these)"


def test_tasks_that_all_run_at_once_have_no_pace(clock, now):
    with progress.counting(2, "tasks") as count:
        count.at_once, now.seconds = 2, 10
        count.advance()
        assert clock.state() == "1 of 2 tasks"


def test_threads_count_their_tasks(clock):
    totals, lock = set(), threading.Lock()

    def task(_):
        with lock:
            totals.add(clock.counts[0])

    execution.in_threads(task, range(5))
    assert [str(count) for count in totals] == ["5 of 5 tasks"]
    assert clock.counts == []


def test_a_log_gets_a_line_for_each_stage_and_few_more(now, capsys):
    def an_hour():
        for second in range(3600):
            now.seconds = second
            doing = "reading" if second < 10 else "mining"
            yield doing, f"{second} {doing}" + " (about 1 s left)" * (second > 12 and second % 2)

    progress._log(an_hour())
    lines = capsys.readouterr().err.splitlines()
    assert lines[:4] == ["0 reading", "10 mining", "13 mining (about 1 s left)", "28 mining"]
    assert len(lines) < 50
