"""Where compiled kernels are kept, how processes take turns to compile, and how machines share.

Numba's index of a kernel says for which processor each version was compiled, so a kernel from
another machine is used only where it fits.
"""

import fcntl
import functools
import hashlib
import inspect
import os
import pickle
import re
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import resources, util
from pathlib import Path

import platformdirs

from fourfold import progress

COMPILING = "compiling kernels, on the first run only"
SHIPPED = "fourfold_kernels"  # the package in which executors get the driver's kernels

Kernels = dict[str, dict[str, bytes]]
"""The files of each kernel, by name: its machine code for each signature, and then its index."""

at_first_compilation: list[Callable[[], None]] = []
"""What to call when this process first finds that the cache lacks a kernel."""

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
        _write(copy, _source(module).encode())
    _unpack_shipped(copy)
    return copy


def compiled(modules: Iterable[str]) -> Kernels:
    """The kernels that this machine has compiled for some modules."""
    import numba

    kernels: Kernels = {}
    copies = [copy for name in modules if (copy := source_copy(name, numba.__version__))]
    for copy in copies:
        for index in _machine_code_of(copy).glob("*.nbi"):
            listing = index.read_bytes()
            paths = {path: path.read_bytes() for path in index.parent.glob(f"{index.stem}.*.nbc")}
            if listing == index.read_bytes():  # or else another process is adding to it
                files = {f"{copy.parent.name}/{path.name}": code for path, code in paths.items()}
                name = f"{copy.parent.name}/{index.name}"
                kernels[name] = files | {name: listing}
    return kernels


def merged(one: Kernels, other: Kernels) -> Kernels:
    """Of a kernel that both have, the one that was compiled for more signatures and processors."""
    return one | {
        name: files for name, files in other.items() if len(files) >= len(one.get(name, ()))
    }


def keep(sources: str, kernels: Kernels) -> None:
    """Store the executors' kernels, under a digest of the sources."""
    if folder := root():
        _write(folder / f"executors-{sources[:16]}", pickle.dumps(kernels))


def read(sources: str) -> Kernels:
    """What `keep` stored, if anything."""
    with suppress(FileNotFoundError):
        if folder := root():
            return pickle.loads((folder / f"executors-{sources[:16]}").read_bytes())
    return {}


@contextmanager
def compiling(source: Path | None) -> Iterator[None]:
    """Wait for the turn to compile a source, among all processes that share it, and say so."""
    with _thread_lock, progress.delayed(COMPILING), ExitStack() as held:
        if source:
            with suppress(OSError):  # some file systems have no locks
                held.enter_context(_locked(source.with_suffix(".lock"), fcntl.LOCK_EX))
                held.enter_context(_locked(source.parents[1] / "compiling", fcntl.LOCK_SH))
        yield


def is_compiling() -> bool:
    """Whether any process that shares the cache is compiling, such as a local Spark worker."""
    if folder := root():
        try:
            with _locked(folder / "compiling", fcntl.LOCK_EX | fcntl.LOCK_NB):
                pass
        except OSError as error:
            return isinstance(error, BlockingIOError)
    return False


@contextmanager
def _locked(path: Path, how: int) -> Iterator[None]:
    with path.open("a+") as file:
        fcntl.flock(file, how)
        yield


def _unpack_shipped(copy: Path) -> None:
    """Put the driver's kernels of a module in the cache, but for those that it has already."""
    if (
        not util.find_spec(SHIPPED)
        or not (sent := resources.files(SHIPPED) / copy.parent.name).is_dir()
    ):
        return
    folder = _machine_code_of(copy)
    files = sorted(sent.iterdir(), key=lambda file: file.name.endswith(".nbi"))  # indexes last
    with compiling(copy):
        present = tuple(f"{index.stem}." for index in folder.glob("*.nbi"))
        for file in files:
            if not file.name.startswith(present):
                _write(folder / file.name, file.read_bytes())


def _machine_code_of(copy: Path) -> Path:
    """The folder in which Numba keeps the kernels of a source file."""
    import numba

    def anything() -> None: ...

    anything.__code__ = anything.__code__.replace(co_filename=str(copy))
    return Path(str(numba.njit(cache=True)(anything).stats.cache_path))


def _write(path: Path, content: bytes) -> None:
    """Write a whole file or none. Numba compares a source's date, so all machines give it one."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent)
    with open(descriptor, "wb") as file:
        file.write(content)
    if path.suffix == ".py":
        os.utime(draft, (0, 0))
    os.replace(draft, path)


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
