"""The process of a command: it ends at once when it is told to, and leaves nothing behind."""

import io
import logging
import os
import select
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from fourfold.execution import scratch, session

INTERRUPTED = 128 + signal.SIGINT
_GRACE = 2.0  # seconds in which to unwind after a signal; a kernel does not notice one

_ending = threading.Lock()
_unwound = threading.Event()
signalled = threading.Event()
"""Set once a signal has asked the process to end. What fails after that is not worth a message."""


def live(command: Callable[[], int]) -> NoReturn:
    """Run a command as the whole of this process, and exit with its status."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # tasks already use every core
    if not session.shows_detail():
        logging.disable()  # Py4J logs a stack trace for every call that is cut short
    if session.is_submitted():
        sys.stderr = _JvmStderr()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    signals, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup)
    guard = threading.Thread(target=_guard, args=(signals,), daemon=True)
    guard.start()
    with suppress(KeyboardInterrupt):
        status = command()
        if status == 0 or not signalled.is_set():
            _exit(status)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _unwound.set()
    guard.join(_GRACE * 5)
    _exit(INTERRUPTED)


def _guard(signals: int) -> None:
    """End the process after a signal, or when the spark-submit that started it is killed."""
    parent = os.getppid() if session.is_submitted() else None
    while not select.select([signals], [], [], 0.25)[0]:
        if parent not in (None, os.getppid()):
            _exit(1)
    signalled.set()
    number = os.read(signals, 1)[0]
    _unwound.wait(_GRACE)
    print("\nfourfold: interrupted.", file=sys.stderr)
    _exit(128 + number)


def _exit(status: int) -> NoReturn:
    """Exit without waiting for threads or tearing down modules."""
    _ending.acquire()
    threading.excepthook = lambda _: None  # those that wait for Spark are about to fail
    try:
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError):
                stream.flush()
        session.stop()
    finally:
        scratch.sweep()
        os._exit(status)


class _JvmStderr(io.TextIOBase):
    """The standard error of spark-submit, which passes on Python's as standard output."""

    def write(self, text: str) -> int:
        with suppress(Exception):  # spark-submit has gone, and nobody listens
            session.jvm_view().System.err.print(text)
        return len(text)
