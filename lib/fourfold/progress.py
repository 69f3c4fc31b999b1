"""Progress on standard error, and the seconds that each stage took."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_PATIENCE = 2.0  # seconds before a stage is announced, so that quick runs stay silent
_LOG_INTERVAL = 15.0  # seconds between lines where standard error is not a terminal


class Clock:
    """Times the stages of one run. A stage's seconds exclude the stages nested in it."""

    def __init__(self, quiet: bool = False) -> None:
        self.quiet = quiet
        self.seconds: dict[str, float] = {}
        self.detail = ""
        self._open: list[tuple[str, str]] = []
        self._since = time.perf_counter()

    @contextmanager
    def running(self) -> Iterator["Clock"]:
        """Make this the clock that `stage` and `detail` report to, and show its progress."""
        token = _current.set(self)
        done = threading.Event()
        ticker = threading.Thread(target=self._show, args=(done,), daemon=True)
        if not self.quiet:
            ticker.start()
        try:
            yield self
        finally:
            done.set()
            if not self.quiet:
                ticker.join()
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

    def move(self, seconds: float, source: str, target: str) -> None:
        """Book part of one stage's time under another, for stages that share their tasks."""
        self._book()
        seconds = min(seconds, self.seconds.get(source, 0.0))
        self.seconds[source] = self.seconds.get(source, 0.0) - seconds
        self.seconds[target] = self.seconds.get(target, 0.0) + seconds

    def _book(self) -> None:
        now = time.perf_counter()
        if self._open:
            name = self._open[-1][0]
            self.seconds[name] = self.seconds.get(name, 0.0) + now - self._since
        self._since = now
        self.detail = ""

    def _show(self, done: threading.Event) -> None:
        """Report progress until `done`: on one line of a terminal, or else as lines of a log."""
        started = time.perf_counter()
        if done.wait(_PATIENCE):
            return

        def lines() -> Iterator[str]:
            while not done.wait(0.25):
                for _, doing in self._open[-1:]:
                    seconds = time.perf_counter() - started
                    yield f"[{seconds:3.0f} s] {doing}{self.detail and ': '}{self.detail}"

        (_show_in_place if sys.stderr.isatty() else _log)(lines())


def _show_in_place(lines: Iterator[str]) -> None:
    from rich.console import Console
    from rich.live import Live

    console = Console(stderr=True, markup=False, highlight=False)
    with Live(
        console=console, transient=True, redirect_stdout=False, redirect_stderr=False
    ) as live:
        for line in lines:
            live.update(line)


def _log(lines: Iterator[str]) -> None:
    """Print a line when its words change, and now and then when only its numbers do."""
    shown, shown_at = "", 0.0
    for line in lines:
        words, now = "".join(filter(str.isalpha, line)), time.perf_counter()
        if now - shown_at >= (_LOG_INTERVAL if words == shown else _PATIENCE):
            print(line, file=sys.stderr, flush=True)
            shown, shown_at = words, now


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
    """Say how far the current stage has come, such as "3 of 8 tasks"."""
    clock().detail = text
