"""Progress on standard error, and the seconds that each stage took.

The engines count their tasks here. A long loop in Python counts its steps with `each`, or with
`counting` if they differ in size. A thread of its own draws, so counting costs next to nothing.
"""

import sys
import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from time import perf_counter
from typing import TypeVar

T = TypeVar("T")

TASKS = "tasks"
"""The unit in which the engines count."""

_PATIENCE = 2.0  # seconds before a stage is announced, so that quick runs stay silent
_SETTLING = 1.0  # seconds before a count is shown, or its pace is trusted
_LOG_INTERVAL = 15.0  # least seconds between a stage's lines where standard error is not a terminal


class Count:
    """How much of some work is done. Without a `unit`, it is shown as a percentage."""

    def __init__(self, total: float, unit: str = "") -> None:
        self.total, self.unit, self.done = total, unit, 0.0
        self.at_once = 0  # of tasks: until that many are done, the others' work is unseen
        self.opened = perf_counter()
        self._lock = threading.Lock()
        self.restart()

    def restart(self) -> None:
        """Measure the pace from now on."""
        self._done_before = self.done
        self._started = self._advanced = perf_counter()

    def advance(self, amount: float = 1) -> None:
        """Add to what is done, from any thread."""
        if amount:
            with self._lock:
                self.done += amount
                self._advanced = perf_counter()

    def seconds_left(self) -> float | None:
        """The time left at the pace so far, unless that is unknown or has proved wrong."""
        done, spent = self.done - self._done_before, self._advanced - self._started
        if done <= 0 or self.done < self.at_once or spent < _SETTLING:
            return None
        left = (self.total - self.done) * spent / done - (perf_counter() - self._advanced)
        return left if left > 0 else None

    def __str__(self) -> str:
        if self.unit:
            return f"{int(self.done):,} of {int(self.total):,} {self.unit}"
        return f"{min(100, int(100 * self.done / self.total))}%"


class Clock:
    """Times the stages of one run. A stage's seconds exclude the stages nested in it."""

    def __init__(self, quiet: bool = False) -> None:
        self.quiet = quiet
        self.seconds: dict[str, float] = {}
        self.detail = ""
        self.seen: Counter[str] = Counter()  # in this stage, by unit
        self.counts: list[Count] = []  # the outermost first
        self._open: list[tuple[str, str]] = []
        self._since = perf_counter()

    @contextmanager
    def running(self) -> Iterator["Clock"]:
        """Make this the clock that this module's functions report to, and show its progress."""
        token = _current.set(self)
        try:
            with nullcontext() if self.quiet else in_background(self._show):
                yield self
        finally:
            _current.reset(token)

    @contextmanager
    def stage(self, name: str, doing: str) -> Iterator[None]:
        """Book the enclosed time under `name`."""
        self._book()
        self._open.append((name, doing))
        try:
            yield
        finally:
            self._book()
            self._open.pop()

    def state(self) -> str:
        """How far the current stage has come: its counts, down to the first with a time left."""
        parts = [self.detail] if self.detail else []
        parts += [f"{number:,} {unit} seen" for unit, number in list(self.seen.items())]
        settled = perf_counter() - _SETTLING
        for count in [x for x in self.counts[:] if x.total > 1 and x.opened < settled][:2]:
            if left := count.seconds_left():
                scope = " for these" if count.unit == TASKS else ""  # a stage may have more
                return ", ".join([*parts, f"{count} (about {_duration(left)} left{scope})"])
            parts.append(str(count))
        return ", ".join(parts)

    def _book(self) -> None:
        now = perf_counter()
        if self._open:
            name = self._open[-1][0]
            self.seconds[name] = self.seconds.get(name, 0.0) + now - self._since
        self._since = now
        self.detail, self.seen = "", Counter()

    def _show(self, done: threading.Event) -> None:
        """Report progress until `done`: on one line of a terminal, or else as lines of a log."""
        started = perf_counter()
        if done.wait(_PATIENCE):
            return

        def lines() -> Iterator[tuple[str, str]]:
            while not done.wait(0.25):
                for _, doing in self._open[-1:]:
                    seconds, state = perf_counter() - started, self.state()
                    yield doing, f"[{seconds:3.0f} s] {doing}{state and ': '}{state}"

        (_show_in_place if sys.stderr.isatty() else _log)(lines())


@contextmanager
def in_background(function: Callable[[threading.Event], None]) -> Iterator[None]:
    """Call `function` in a thread, with an event that tells it when the block has ended."""
    done = threading.Event()
    thread = threading.Thread(target=copy_context().run, args=(function, done), daemon=True)
    try:
        thread.start()
        yield
    finally:
        done.set()
        if thread.is_alive():
            thread.join()


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(1, round(seconds))} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def _show_in_place(lines: Iterator[tuple[str, str]]) -> None:
    from rich.console import Console
    from rich.live import Live

    console = Console(stderr=True, markup=False, highlight=False)
    with Live(
        console=console, transient=True, redirect_stdout=False, redirect_stderr=False
    ) as live:
        for _, line in lines:
            live.update(line)


def _log(lines: Iterator[tuple[str, str]]) -> None:
    """Print a line for each stage and its first estimate, and then ever more rarely."""
    started = perf_counter()
    shown, shown_at, estimated = "", -_PATIENCE, False
    for doing, line in lines:
        now, has_estimate = perf_counter() - started, "(about " in line
        is_news = doing != shown or (has_estimate and not estimated)
        if now - shown_at >= (_PATIENCE if is_news else max(_LOG_INTERVAL, now / 10)):
            print(line, file=sys.stderr, flush=True)
            estimated = has_estimate or (estimated and doing == shown)
            shown, shown_at = doing, now


_current: ContextVar[Clock | None] = ContextVar("clock", default=None)


def clock() -> Clock:
    """The running clock, or a silent one that nobody reads."""
    return _current.get() or Clock(quiet=True)


@contextmanager
def stage(name: str, doing: str) -> Iterator[None]:
    """Book the enclosed time under `name`, and tell a waiting user that we are `doing` it."""
    with clock().stage(name, doing):
        yield


def detail(text: str) -> None:
    """Say more of the current stage, such as "3 findings so far"."""
    clock().detail = text


def saw(number: int, unit: str) -> None:
    """Add to a running total, for a search whose size is not known until it ends."""
    clock().seen[unit] += number


@contextmanager
def counting(total: float, unit: str = "") -> Iterator[Count]:
    """Show how much of the enclosed work is done, which calls `advance`, and the time left."""
    counts, count = clock().counts, Count(total, unit)
    counts.append(count)
    try:
        yield count
    finally:
        counts.remove(count)


def each(steps: Collection[T], unit: str = "") -> Iterator[T]:
    """The steps of a long loop, counted: `for fold in each(folds, "folds")`."""
    with counting(len(steps), unit) as count:
        for step in steps:
            yield step
            count.advance()


@contextmanager
def delayed(reason: str) -> Iterator[None]:
    """Say why the work is held up, and leave that time out of the estimates."""
    running = clock()
    before, running.detail = running.detail, reason
    try:
        yield
    finally:
        running.detail = before
        for count in running.counts[:]:
            count.restart()
