"""Where compiled kernels are kept, and the locks by which processes take turns to compile them."""

import fcntl
import functools
import hashlib
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from importlib import resources
from pathlib import Path
from typing import IO

import platformdirs

COMPILING = "compiling kernels, on the first run only"


@functools.cache
def root() -> Path | None:
    """The first usable folder for the cache. With none, every process compiles for itself."""
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    if chosen and _writable(Path(chosen, "kernels")):
        return Path(chosen, "kernels")
    with suppress(RuntimeError):  # a container's user may have no home
        personal = platformdirs.user_cache_path("fourfold") / "kernels"
        if personal.is_absolute() and _writable(personal):
            return personal
    # The cache holds code to run, so in a shared place it must be ours alone.
    shared = Path(tempfile.gettempdir(), f"fourfold-kernels-{os.getuid()}")
    if _writable(shared) and shared.lstat().st_uid == os.getuid() and not shared.is_symlink():
        return shared
    return None


@functools.cache
def digest(module: str) -> str:
    """A hash of a kernel module's source and of the kernel modules that it imports.

    Numba notices a change only in a kernel's own file, and would go on running the old code of a
    helper from another. This also lets a zipped or a moved copy of the package share the cache.
    """
    source = (
        resources.files("fourfold").joinpath(module.replace(".", "/") + ".py").read_text("utf-8")
    )
    if not re.search(r"^from (numba|fourfold\.execution\.jit) import", source, re.MULTILINE):
        return ""
    imported = re.findall(r"^from fourfold\.(\w+\.\w+) import", source, re.MULTILINE)
    return hashlib.sha256("".join([source, *map(digest, imported)]).encode()).hexdigest()[:16]


@contextmanager
def turn(path: Path) -> Iterator[None]:
    """Wait until no other process is compiling the kernel that this lock file stands for."""
    with path.open("a") as file:
        with suppress(OSError):  # without locks, the only loss is that two compile at once
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


@contextmanager
def compiling() -> Iterator[None]:
    """Make `is_compiling` true, in every process that shares the cache."""
    with _flag() as file:
        if file:
            with suppress(OSError):
                fcntl.flock(file, fcntl.LOCK_SH)
        yield


def is_compiling() -> bool:
    with _flag() as file:
        try:
            if file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
    return False


def _flag() -> AbstractContextManager[IO[str] | None]:
    folder = root()
    return (folder / "compiling").open("a") if folder and _writable(folder) else nullcontext()


def _writable(folder: Path) -> bool:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(folder, os.W_OK)
