"""Keeping Spark's Python workers quick from one task to the next, and quiet after the last."""

import gc
import os
import signal
import sys
import threading
from functools import cache
from zipimport import zipimporter

_modules = 0  # how many were loaded when the garbage collector was last told to skip them


def prepare_for_next_task() -> None:
    """Spare a worker two chores that PySpark repeats for each task, and that cost more than most.

    It searches every loaded module for garbage, and rereads the index of each zip file and jar
    that Python has imported from.
    """
    global _modules
    _exit_quietly_when_dismissed()
    if len(sys.modules) > _modules:
        _modules = len(sys.modules)
        gc.freeze()
    for path, finder in list(sys.path_importer_cache.items()):
        if isinstance(finder, zipimporter):
            del sys.path_importer_cache[path]


@cache
def _exit_quietly_when_dismissed() -> None:
    """Spark dismisses an idle worker by closing its socket.

    PySpark answers with a write, which fails on a Unix socket and prints a stack trace. During a
    task, a broken pipe is still an exception.
    """
    from pyspark import TaskContext

    def exit_if_idle(*_: object) -> None:
        if TaskContext.get() is None:
            os._exit(0)

    if hasattr(signal, "SIGPIPE") and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGPIPE, exit_if_idle)
