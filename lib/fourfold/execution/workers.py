"""Keeping Spark's Python workers quick from one task to the next."""

import gc
import sys
from zipimport import zipimporter

_modules = 0  # how many were loaded when the garbage collector was last told to skip them


def prepare_for_next_task() -> None:
    """Spare a worker two chores that PySpark repeats for each task, and that cost more than most.

    It searches every loaded module for garbage, and rereads the index of each zip file and jar
    that Python has imported from.
    """
    global _modules
    if len(sys.modules) > _modules:
        _modules = len(sys.modules)
        gc.freeze()
    for path, finder in list(sys.path_importer_cache.items()):
        if isinstance(finder, zipimporter):
            del sys.path_importer_cache[path]
