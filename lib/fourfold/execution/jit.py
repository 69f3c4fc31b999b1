"""Numba's options, set once, and kernels that are compiled once for all processes."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from fourfold import progress
from fourfold.execution import kernel_cache as cache

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: F) -> F:
    """Compile a function that Python calls, and keep the machine code on disk."""
    return cast(F, _Kernel(function, _OPTIONS))


def lean_kernel(function: F) -> F:
    """A `kernel` that allocates nothing, and so pays for no reference counts in its loops."""
    return cast(F, _Kernel(function, _OPTIONS | {"_nrt": False}))


def inline(function: F) -> F:
    """Compile a small helper into the kernels that call it. It may not allocate."""
    options = _OPTIONS | {"forceinline": True, "no_cpython_wrapper": True, "_nrt": False}
    return cast(F, numba.njit(**options)(function))


class _Kernel(CPUDispatcher):
    """What `numba.njit(cache=True)` gives, but with our cache, and pickled by name."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        super().__init__(function, locals={}, targetoptions=options | {"nopython": True})
        if cache.root():
            self._cache = _Cache(function)

    def __reduce__(self) -> str:
        return self.py_func.__qualname__  # Numba's own pickles compile again in every worker

    def compile(self, sig: Any) -> Any:
        if not isinstance(self._cache, _Cache) or self.is_compiling:
            return super().compile(sig)
        folder = Path(self._cache.cache_path)
        folder.mkdir(parents=True, exist_ok=True)
        # Whoever has to wait finds the kernel in the cache afterwards.
        with global_compiler_lock, cache.turn(folder / f"{self.py_func.__name__}.lock"):
            if self._cache.holds(sig, self.targetctx):
                return super().compile(sig)
            clock = progress.clock()
            before, clock.detail = clock.detail, cache.COMPILING
            try:
                with cache.compiling():
                    return super().compile(sig)
            finally:
                clock.detail = before


class _Locator(caching._CacheLocator):
    """Names a kernel's folder after its sources, wherever those lie."""

    def __init__(self, function: Callable[..., Any], file: str) -> None:
        self._py_file = file
        self._digest = cache.digest(function.__module__.partition(".")[2])

    @classmethod
    def from_function(cls, py_func: Callable[..., Any], py_file: str) -> "_Locator":
        return cls(py_func, py_file)

    def get_cache_path(self) -> str:
        return f"{cache.root()}/{Path(self._py_file).stem}-{self._digest}"

    def get_source_stamp(self) -> str:
        return self._digest

    def get_disambiguator(self) -> str:
        return numba.__version__


class _Cache(caching.FunctionCache):
    class _impl_class(caching.CompileResultCacheImpl):
        _locator_classes = (_Locator,)

    def holds(self, sig: Any, context: Any) -> bool:
        return self._index_key(sig, context.codegen()) in self._cache_file._load_index()
