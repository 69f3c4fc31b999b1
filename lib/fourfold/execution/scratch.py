"""The temporary folder of this process."""

import atexit
import functools
import shutil
import tempfile
from pathlib import Path


@functools.cache
def folder() -> Path:
    """A folder that is made on first use, and removed when Python exits."""
    path = tempfile.mkdtemp(prefix="fourfold-")
    atexit.register(shutil.rmtree, path, ignore_errors=True)
    return Path(path)
