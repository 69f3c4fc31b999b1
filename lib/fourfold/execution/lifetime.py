"""The process of a command: it ends promptly on a signal, and leaves nothing running."""

import gc
import io
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

import psutil

from fourfold.execution import session, startup

signalled = threading.Event()
"""Set once a signal has asked the process to end. What fails after that is not worth a message."""

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_GARBAGE_THRESHOLD = 100_000  # new objects; at Python's 700, a tenth of a small run is collecting


def live(command: Callable[[], int]) -> NoReturn:
    """Run a command as the whole of this process, and exit with its status.

    SIGINT and SIGTERM unwind it as a KeyboardInterrupt. The status is then 130 or 143.
    """
    received = []

    def interrupt(number: int, _: object) -> NoReturn:
        received.append(number)
        signalled.set()
        raise KeyboardInterrupt

    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # tasks already use every core
    gc.set_threshold(_GARBAGE_THRESHOLD)
    if not session.shows_detail():
        logging.disable()  # Py4J logs a stack trace for every call that is cut short
    if session.is_submitted():
        end_with(os.getppid())
        with suppress(Exception):  # the variable may be all that is left of a spark-submit
            sys.stderr = _JvmStderr(startup.submit_jvm().System.err)
            if not session.shows_detail():
                startup.quieten()
    status = 128 + signal.SIGINT
    try:
        with suppress(KeyboardInterrupt):
            for number in _SIGNALS:
                signal.signal(number, interrupt)
            status = command()
    finally:
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        _stop_children(completed=status == 0)
    if received and status:
        print("\nfourfold: interrupted.", file=sys.stderr)
        status = 128 + received[0]
    gc.freeze()  # or Python's exit would search every loaded module for garbage
    sys.exit(status)


class _JvmStderr(io.TextIOBase):
    """The standard error of spark-submit, which passes Python's own on as standard output."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        with suppress(Exception):  # spark-submit has gone, and nobody listens
            self._stream.print(text)
        return len(text)


def end_with(parent: int) -> None:
    """Stop if our parent, such as spark-submit, is killed, which would leave us running."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.25)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()


def _stop_children(completed: bool) -> None:
    """Stop our session, and then all our children: a JVM may be only half started."""
    session.stop(completed)
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            child.kill()
