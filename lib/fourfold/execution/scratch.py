"""Temporary folders that go when the process does, even if it is killed."""

import os
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# Standard input ends when the owner dies. Its workers may write a little longer.
_SWEEPER = """
import sys
sys.stdin.read()
import os, shutil, time
for _ in range(20):
    shutil.rmtree(sys.argv[1], ignore_errors=True)
    time.sleep(0.5)
    if not os.path.exists(sys.argv[1]):
        break
"""

_sweepers: dict[Path, "subprocess.Popen[bytes]"] = {}
_folders: dict[int, Path] = {}  # by process, as a fork must not share its parent's
_lock = threading.Lock()


def folder() -> Path:
    """This process's own temporary folder."""
    with _lock:
        if os.getpid() not in _folders:
            _folders[os.getpid()] = Path(tempfile.mkdtemp(prefix="fourfold-"))
            _stand_by(_folders[os.getpid()])
        return _folders[os.getpid()]


def lease() -> int:
    """A descriptor to hand to a child process: `folder` then stays until that has gone too."""
    pipe = _sweepers[folder()].stdin
    assert pipe is not None
    return pipe.fileno()


@contextmanager
def swept(path: Path) -> Iterator[Path]:
    """Remove a folder afterwards."""
    _stand_by(path)
    try:
        yield path
    finally:
        _remove(path)


def sweep() -> None:
    """Remove every such folder now, as the process is about to exit."""
    for path in list(_sweepers):
        _remove(path)


def _stand_by(path: Path) -> None:
    """Start a small process that removes the folder once this one has gone."""
    _sweepers[path] = subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", _SWEEPER, path],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # out of reach of a signal to the whole process group
    )


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    sweeper = _sweepers.pop(path, None)
    if sweeper is not None:
        sweeper.kill()
        sweeper.communicate()
