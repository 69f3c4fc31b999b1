"""Numba's options, set once, and kernels that are compiled once for all processes."""

import functools
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import typeof_impl

from fourfold.execution import kernel_cache as cache

F = TypeVar("F", bound=Callable[..., Any])

# Wrappers for callers that a function never has (C, or Python) would only lengthen compilation.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
# Numba has no public way to turn off reference counts, with which the search takes 3 times as long.
_NO_REFERENCE_COUNTS: dict[str, Any] = {"_nrt": False}


def kernel(function: F) -> F:
    """Compile a function that Python calls, and keep the machine code on disk."""
    return cast(F, _Kernel(function, _OPTIONS))


def lean_kernel(function: F) -> F:
    """A `kernel` that allocates nothing, and so pays for no reference counts in its loops."""
    return cast(F, _Kernel(function, _OPTIONS | _NO_REFERENCE_COUNTS))


def inline(function: F, **more: Any) -> F:
    """Compile a small helper into the kernels that call it. It may not allocate."""
    options: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True, **more}
    return cast(F, numba.njit(**_OPTIONS, **_NO_REFERENCE_COUNTS, **options)(function))


def summing(function: F) -> F:
    """An `inline` helper whose sums may be reordered, which lets them use vector instructions."""
    return inline(function, fastmath={"reassoc"})


class _Kernel:
    """A cached Numba function that is pickled by name, so Spark's workers need not compile it."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        self._source = cache.source_copy(function.__module__, numba.__version__)
        if self._source:
            function.__code__ = function.__code__.replace(co_filename=str(self._source))
        self.dispatcher: Any = numba.njit(cache=bool(self._source), **options)(function)
        self._options = options
        functools.update_wrapper(self, function)

    @functools.cached_property
    def callee(self) -> Any:
        """The copy that other kernels call. It is not cached, as they do not hold its lock."""
        options: dict[str, Any] = self._options | {"no_cpython_wrapper": True}
        return numba.njit(**options)(self.dispatcher.py_func)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        try:
            _thread.loading_only = True
            return self.dispatcher(*arguments, **keywords)
        except _NotCached as missing:
            (signature,) = missing.args
        finally:
            _thread.loading_only = False
        with suppress(IndexError):
            cache.at_first_compilation.pop()()
        with cache.compiling(self._source):  # whoever waits here then finds the kernel in the cache
            self.dispatcher.compile(signature)
        return self.dispatcher(*arguments, **keywords)

    def __reduce__(self) -> str:
        return self.dispatcher.__qualname__


@typeof_impl.register(_Kernel)
def _type_of(called: _Kernel, _: Any) -> Any:
    """Let one kernel call another."""
    return numba.typeof(called.callee)


class _NotCached(Exception):
    """Numba is about to compile a kernel for this signature."""


class _CompileListener(event.Listener):
    """Stops a compilation until it has the lock, as Numba's cache is not safe for two writers."""

    def on_start(self, compilation: event.Event) -> None:
        if getattr(_thread, "loading_only", False):
            raise _NotCached(compilation.data["args"])

    def on_end(self, compilation: event.Event) -> None:
        pass


_thread = threading.local()
event.register("numba:compile", _CompileListener())
