"""Where compiled kernels are kept, and the lock by which processes take turns to compile them."""

import fcntl
import functools
import hashlib
import inspect
import os
import re
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import platformdirs

from fourfold import progress

COMPILING = "compiling kernels, on the first run only"

_IMPORT = re.compile(r"^(?:from|import) (fourfold[\w.]*)(?: import (\([^)]*|.*))?", re.MULTILINE)
_thread_lock = threading.Lock()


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
def source_copy(module: str, compiler: str) -> Path | None:
    """A copy of a module's source, in a folder named after a hash of it and all that it imports.

    Numba keeps a kernel beside its source file, and notices changes only in that file. Given the
    copy as the source, it never loads old code of a helper from another module, and a read-only,
    moved or zipped package shares the one cache. `compiler` is Numba's version.
    """
    if (folder := root()) is None:
        return None
    sources = map(_source, sorted(_with_imports(module, set())))
    digest = hashlib.sha256("".join([compiler, *sources]).encode()).hexdigest()[:16]
    copy = folder / f"{module}-{digest}" / f"{module.rpartition('.')[2]}.py"
    if not copy.exists():
        copy.parent.mkdir(exist_ok=True)
        descriptor, draft = tempfile.mkstemp(dir=copy.parent)
        with open(descriptor, "w", encoding="utf-8") as file:
            file.write(_source(module))
        os.replace(draft, copy)
    return copy


@contextmanager
def compiling() -> Iterator[None]:
    """Wait for the turn to compile, among all processes that share the cache, and say so."""
    clock = progress.clock()
    with ExitStack() as cleanup:
        cleanup.enter_context(_thread_lock)
        cleanup.callback(setattr, clock, "detail", clock.detail)
        clock.detail = COMPILING
        if folder := root():
            with suppress(OSError):  # some file systems have no locks
                file = cleanup.enter_context((folder / "compiling").open("a"))
                fcntl.flock(file, fcntl.LOCK_EX)
        yield


def is_compiling() -> bool:
    """Whether any process that shares the cache is compiling, such as a local Spark worker."""
    if folder := root():
        try:
            with (folder / "compiling").open("a") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
    return False


@functools.cache
def _source(module: str) -> str:
    return inspect.getsource(sys.modules[module])


def _with_imports(module: str, found: set[str]) -> set[str]:
    """Add a module to `found`, and those of ours that it imports, directly or not."""
    found.add(module)
    if module.startswith("fourfold.execution"):  # only Numba's options reach a kernel from there
        return found
    for parent, names in _IMPORT.findall(_source(module)):
        for name in [parent, *(f"{parent}.{each}" for each in re.findall(r"\w+", names))]:
            if name in sys.modules and name not in found:
                _with_imports(name, found)
    return found


def _writable(folder: Path) -> bool:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(folder, os.W_OK)
