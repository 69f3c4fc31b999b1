"""Values passed between the driver and local workers as files, which both map into memory.

It is many times quicker than the way through the JVM, takes none of its heap, and lets all the
workers share one copy of the arrays.
"""

import mmap
import os
import pickle
import resource
import struct
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import psutil

T = TypeVar("T")

_ALIGNMENT = 64
_LEAST_MAPPED = 1 << 20  # a smaller file is as quickly read
_HEADER = struct.Struct("QQ")  # the pickle's size, and the number of buffers that follow it


def write(values: Iterable[Any], folder: str) -> str:
    """Write values to a new file, with their arrays as they lie in memory, and return its path."""
    from pyspark import cloudpickle

    descriptor, path = tempfile.mkstemp(dir=folder)
    with open(descriptor, "wb") as file:
        for value in values:
            buffers: list[pickle.PickleBuffer] = []
            pickled = cloudpickle.dumps(value, protocol=5, buffer_callback=buffers.append)
            arrays = [buffer.raw() for buffer in buffers]
            file.write(_HEADER.pack(len(pickled), len(arrays)))
            file.write(struct.pack(f"{len(arrays)}Q", *map(len, arrays)))
            file.write(pickled)
            for array in arrays:
                file.write(bytes(-file.tell() % _ALIGNMENT))
                file.write(array)
    return path


def read(path: str) -> list[Any]:
    """The values in a file, which may then be removed. Changes to them stay in this process."""
    content, at, values = _content(path), 0, []
    while at < len(content):
        pickle_size, number = _HEADER.unpack_from(content, at)
        sizes = struct.unpack_from(f"{number}Q", content, at + _HEADER.size)
        at += _HEADER.size + 8 * number + pickle_size
        pickled, arrays = content[at - pickle_size : at], []
        for size in sizes:
            at += -at % _ALIGNMENT + size
            arrays.append(content[at - size : at])
        values.append(pickle.loads(pickled, buffers=arrays))
    return values


def _content(path: str) -> memoryview:
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        if size >= _LEAST_MAPPED and _has_descriptors_to_spare():
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
        content = bytearray(size)
        file.readinto(content)
        return memoryview(content)


def _has_descriptors_to_spare() -> bool:
    """A mapping keeps one open for as long as its arrays live."""
    return psutil.Process().num_fds() < resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2


@dataclass(frozen=True)
class SharedFile(Generic[T]):
    """Stands in for a Broadcast. A worker reads the file once, however many tasks ask for it."""

    path: str

    @property
    def value(self) -> T:
        if self.path not in _loaded:
            for path in [path for path in _loaded if not os.path.exists(path)]:
                del _loaded[path]
            (_loaded[self.path],) = read(self.path)
        return _loaded[self.path]

    def destroy(self) -> None:
        _loaded.pop(self.path, None)
        os.unlink(self.path)


_loaded: dict[str, Any] = {}
