"""Temporary folders, which go when this process does, even if it is killed."""

import atexit
import functools
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

# The pipe ends without a line only if its owner was killed, whose JVM may write a little longer.
_SWEEP = 'exec 3<&0; (read line <&3 || for i in 1 2 3; do rm -rf -- "$@"; sleep 1; done) &'


@functools.cache
def folder() -> Path:
    """A folder that is made on first use, and removed when Python exits."""
    path, cleanup = Path(tempfile.mkdtemp(prefix="fourfold-")), ExitStack()
    cleanup.enter_context(removed_if_killed(path))
    cleanup.callback(shutil.rmtree, path, ignore_errors=True)
    atexit.register(cleanup.close)
    return path


@contextmanager
def removed_if_killed(*paths: Path) -> Iterator[None]:
    """Have a shell remove some paths if this process dies within the block."""
    theirs, ours = os.pipe()
    with open(theirs, "rb") as waiting, open(ours, "wb") as done:
        command, nothing = ["/bin/sh", "-c", _SWEEP, "sh", *map(str, paths)], subprocess.DEVNULL
        subprocess.run(
            command, stdin=waiting, stdout=nothing, stderr=nothing, start_new_session=True
        )
        try:
            yield
        finally:
            done.write(b"\n")
