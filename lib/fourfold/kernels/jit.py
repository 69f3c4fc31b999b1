"""Numba's options, set once, and the cache of compiled kernels."""

import functools
import hashlib
import re
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: F) -> F:
    """Compile a function that Python calls, and keep the machine code on disk."""
    return _cached(function)


def lean_kernel(function: F) -> F:
    """A `kernel` that allocates nothing, and so pays for no reference counts in its loops."""
    return _cached(function, _nrt=False)


def inline(function: F) -> F:
    """Compile a small helper into the kernels that call it. It may not allocate."""
    options = _OPTIONS | {"forceinline": True, "no_cpython_wrapper": True, "_nrt": False}
    return cast(F, numba.njit(**options)(function))


def _cached(function: F, **options: Any) -> F:
    # Numba notices a change only in a kernel's own file, and would go on running the old code of
    # a helper from another. A folder named after all the sources involved rules that out.
    chosen = numba.config.CACHE_DIR
    base = Path(chosen or platformdirs.user_cache_dir("fourfold"))
    numba.config.CACHE_DIR = str(base / "kernels" / _digest(function.__module__.split(".")[-1]))
    try:
        return cast(F, numba.njit(cache=True, **_OPTIONS, **options)(function))
    except RuntimeError:  # no folder is writable: compile in every process
        return cast(F, numba.njit(**_OPTIONS, **options)(function))
    finally:
        numba.config.CACHE_DIR = chosen


@functools.cache
def _digest(module: str) -> str:
    """A hash of a kernel module's source and of the kernel modules that it imports."""
    source = resources.files("fourfold.kernels").joinpath(f"{module}.py").read_text("utf-8")
    imported = re.findall(r"^from fourfold\.kernels\.(\w+) import", source, re.MULTILINE)
    return hashlib.sha256("".join([source, *map(_digest, imported)]).encode()).hexdigest()[:16]
