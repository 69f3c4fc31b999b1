"""Files and folders: on the driver's disk through pathlib, and at URIs through Hadoop.

`Local` and `Hadoop` have the same methods, and both raise OSError. Hadoop's FileSystem has no
public Python interface, so this is the one module that calls into the JVM.
"""

import ctypes
import glob
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, cast

from fourfold.execution import scratch, session

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2  # from Linux's fcntl.h and fs.h
_ATOMIC_SCHEMES = ("file:", "hdfs:", "webhdfs:", "swebhdfs:")


def is_uri(path: str | os.PathLike[str]) -> bool:
    """Whether a path starts with a scheme, as `hdfs://host/x` and `file:/x` do."""
    return isinstance(path, str) and re.match(r"[A-Za-z][A-Za-z0-9+.-]+:/", path) is not None


def path_of(uri: str) -> str:
    """A URI without its scheme and host, which Spark and Hadoop spell differently."""
    return re.sub(r"^[^:/]+:(//[^/]*)?", "", uri)


def literal(uri: str) -> str:
    """A URI with its wildcards escaped, as Spark's readers take every name for a glob."""
    return re.sub(r"[*?\[\]{}\\]", r"\\\g<0>", uri)


def at(path: str | os.PathLike[str]) -> "Place":
    """A path with no scheme is on the driver's disk, and is reached without a JVM."""
    if is_uri(path):
        return on_server(str(path)) if session.is_connect() else Hadoop.of(str(path))
    return Local(Path(os.path.realpath(os.path.expanduser(path))))


def on_server(path: str) -> "Place":
    """A URI or an absolute path that is read through a Spark Connect server."""
    from fourfold.execution.served import Served

    return cast(Hadoop, Served.of(path))


@dataclass(frozen=True)
class Local:
    """A file or folder on the driver's disk, which need not exist yet."""

    path: Path
    renames_atomically = True

    def __str__(self) -> str:
        return str(self.path)

    @property
    def uri(self) -> str:
        return f"file://{self.path.as_posix()}"  # Hadoop reads no percent escapes

    @property
    def local(self) -> Path:
        return self.path

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def parent(self) -> "Local":
        return Local(self.path.parent)

    def __truediv__(self, name: str) -> "Local":
        return Local(self.path / name)

    def exists(self) -> bool:
        return os.path.lexists(self.path)

    def is_dir(self) -> bool:
        return self.path.is_dir()

    def size(self) -> int:
        return self.path.stat().st_size

    def modified(self) -> float:
        """When a file was last written, in seconds on the file system's own clock."""
        return self.path.stat().st_mtime

    def list(self) -> "Places":
        return [Local(path) for path in sorted(self.path.iterdir())]

    def glob(self) -> "Places":
        return [Local(path) for path in sorted(map(Path, glob.glob(str(self.path))))]

    def read(self, start: int, nbytes: int) -> bytes:
        """A short range of a file's bytes."""
        with self.path.open("rb") as file:
            file.seek(start)
            return file.read(nbytes)

    def fetched(self) -> AbstractContextManager[Path]:
        """A path on the driver's disk from which to read this file or folder."""
        return nullcontext(self.path)

    def writing(self) -> AbstractContextManager[Path]:
        """A path on the driver's disk at which to write this file."""
        return nullcontext(self.path)

    def make_dir(self) -> None:
        self.path.mkdir(parents=True, exist_ok=True)

    def rename(self, target: "Place") -> None:
        self.path.rename(str(target))

    def exchange(self, other: "Place") -> bool:
        """Trade places with `other` in one atomic step, and say whether the system could."""
        rename = getattr(ctypes.CDLL(None), "renameat2", None)
        one, two = os.fsencode(self.path), os.fsencode(str(other))
        return rename is not None and rename(_AT_FDCWD, one, _AT_FDCWD, two, _RENAME_EXCHANGE) == 0

    def copy(self, target: "Place") -> None:
        (shutil.copytree if self.is_dir() else shutil.copyfile)(self.path, str(target))

    def delete(self) -> None:
        if self.path.is_dir() and not self.path.is_symlink():
            shutil.rmtree(self.path)
        else:
            self.path.unlink(missing_ok=True)


class _Status(NamedTuple):
    is_dir: bool
    size: int


@dataclass(frozen=True)
class Hadoop:
    """A place that the session's JVM reaches, with the session's credentials."""

    text: str
    listed: _Status | None = field(default=None, compare=False)  # spares a request for each file
    local = None

    @classmethod
    def of(cls, uri: str) -> "Hadoop":
        place = cls(uri)
        return cls(place._call("makeQualified").toString())

    def __str__(self) -> str:
        return self.text

    uri = property(__str__)

    @property
    def renames_atomically(self) -> bool:
        """Other stores are taken to be like S3, where a rename copies and deletes each file."""
        return self.text.startswith(_ATOMIC_SCHEMES)

    @property
    def name(self) -> str:
        return self.text.rpartition("/")[2]

    @property
    def parent(self) -> "Hadoop":
        [(root, path)] = re.findall(r"(?s)^([^:]+:(?://[^/]*)?)/?(.*)", self.text)
        return Hadoop(f"{root}/{path.rpartition('/')[0]}")

    def __truediv__(self, name: str) -> "Hadoop":
        return Hadoop(f"{self.text.removesuffix('/')}/{name}")

    def exists(self) -> bool:
        return self._call("exists")

    def is_dir(self) -> bool:
        return self.listed.is_dir if self.listed else self._call("isDirectory")

    def size(self) -> int:
        return self.listed.size if self.listed else self._call("getFileStatus").getLen()

    def modified(self) -> float:
        return self._call("getFileStatus").getModificationTime() / 1000

    def list(self) -> "Places":
        return self._places(self._call("listStatus"))

    def glob(self) -> "Places":
        return self._places(self._call("globStatus") or [])

    def read(self, start: int, nbytes: int) -> bytes:
        stream = self._call("open")
        with _as_os_error(), closing(stream):
            stream.seek(start)
            return bytes(stream.readNBytes(nbytes))

    @contextmanager
    def fetched(self) -> Iterator[Path]:
        with self._local_copy() as (path, copy), _as_os_error():
            self._system().copyToLocalFile(False, self._path(), copy, True)
            yield path

    @contextmanager
    def writing(self) -> Iterator[Path]:
        with self._local_copy() as (path, copy), _as_os_error():
            try:
                yield path
            except OSError as error:
                raise OSError(f"{error.strerror or error}, in its local copy {path}") from error
            self._system().copyFromLocalFile(False, True, copy, self._path())

    def make_dir(self) -> None:
        if not self._call("mkdirs"):
            raise OSError(f"{self} could not be made")

    def rename(self, target: "Place") -> None:
        # Hadoop would move a folder into a target that exists.
        if target.exists() or not self._call("rename", Hadoop(target.uri)._path()):
            raise OSError(f"{self} could not be renamed to {target}")

    def exchange(self, other: "Place") -> bool:
        return False

    def copy(self, target: "Place") -> None:
        with _as_os_error():
            system, new = self._system(), Hadoop(target.uri)._path()
            _java("FileUtil").copy(system, self._path(), system, new, False, system.getConf())

    def delete(self) -> None:
        self._call("delete", True)

    @contextmanager
    def _local_copy(self) -> Iterator[tuple[Path, Any]]:
        """A temporary local file for the JVM to copy: Py4J itself is too slow for bulk data."""
        with tempfile.TemporaryDirectory(dir=scratch.folder()) as folder:
            copy = Local(Path(folder, "copy"))  # Hadoop's checksums stumble over a colon in a name
            yield copy.path, Hadoop(copy.uri)._path()

    def _path(self) -> Any:
        return _java("Path")(self.text)

    def _system(self) -> Any:
        system = self._path().getFileSystem(session.context()._jsc.hadoopConfiguration())
        # The raw one leaves no checksum files.
        return system.getRawFileSystem() if self.text.startswith("file:") else system

    def _call(self, method: str, *arguments: Any) -> Any:
        """Call a method of Hadoop's FileSystem on this path."""
        with _as_os_error():
            return getattr(self._system(), method)(self._path(), *arguments)

    @staticmethod
    def _places(statuses: Any) -> "Places":
        found = (
            Hadoop(each.getPath().toString(), _Status(each.isDirectory(), each.getLen()))
            for each in statuses
        )
        return sorted(found, key=lambda place: str(place).split("/"))


def _java(name: str) -> Any:
    return getattr(session.context()._jvm, f"org.apache.hadoop.fs.{name}")


@contextmanager
def _as_os_error() -> Iterator[None]:
    """Raise the JVM's exceptions as OSError, without their stack traces."""
    from py4j.protocol import Py4JJavaError
    from pyspark.errors import PySparkException

    try:
        yield
    except Py4JJavaError as error:
        cause = error.java_exception
        kind = FileNotFoundError if "FileNotFoundException" in cause.toString() else OSError
        raise kind(cause.getMessage() or cause.toString()) from error
    except PySparkException as error:
        raise OSError(str(error)) from error


Place = Local | Hadoop
Places = list[Place]
