"""Files and folders: on the driver's disk through pathlib, and at URIs through Hadoop.

`Local` and `Hadoop` have the same methods, and both raise OSError. Hadoop's FileSystem has no
public Python interface, so this is the one module that calls into the JVM.
"""

import glob
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fourfold.execution import scratch, session


def is_uri(path: str | os.PathLike[str]) -> bool:
    """Whether a path starts with a scheme, as `hdfs://host/x` and `file:/x` do."""
    return isinstance(path, str) and re.match(r"[A-Za-z][A-Za-z0-9+.-]+:/", path) is not None


def at(path: str | os.PathLike[str]) -> "Place":
    """A path with no scheme is on the driver's disk, and is reached without a JVM."""
    if is_uri(path):
        return Hadoop.of(str(path))
    return Local(Path(os.path.realpath(os.path.expanduser(path))))


@dataclass(frozen=True)
class Local:
    """A file or folder on the driver's disk, which need not exist yet."""

    path: Path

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

    def list(self) -> "Places":
        return [Local(path) for path in sorted(self.path.iterdir())]

    def glob(self) -> "Places":
        return [Local(Path(path)) for path in sorted(glob.glob(str(self.path)))]

    def head(self, nbytes: int) -> bytes:
        with self.path.open("rb") as file:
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

    def delete(self) -> None:
        if self.path.is_dir() and not self.path.is_symlink():
            shutil.rmtree(self.path)
        else:
            self.path.unlink(missing_ok=True)


@dataclass(frozen=True)
class Hadoop:
    """A place that the session's JVM reaches, with the session's credentials."""

    text: str
    local = None

    @classmethod
    def of(cls, uri: str) -> "Hadoop":
        place = cls(uri)
        return cls(place._call("makeQualified", place._path()).toString())

    def __str__(self) -> str:
        return self.text

    uri = property(__str__)

    @property
    def name(self) -> str:
        return self.text.rpartition("/")[2]

    @property
    def parent(self) -> "Hadoop":
        parent = self._path().getParent()
        return self if parent is None else Hadoop(parent.toString())

    def __truediv__(self, name: str) -> "Hadoop":
        return Hadoop(f"{self.text.removesuffix('/')}/{name}")

    def exists(self) -> bool:
        return self._call("exists", self._path())

    def is_dir(self) -> bool:
        return self._call("isDirectory", self._path())

    def size(self) -> int:
        return self._call("getFileStatus", self._path()).getLen()

    def list(self) -> "Places":
        return self._places(self._call("listStatus", self._path()))

    def glob(self) -> "Places":
        return self._places(self._call("globStatus", self._path()) or [])

    def head(self, nbytes: int) -> bytes:
        stream = self._call("open", self._path())
        try:
            return bytes(stream.readNBytes(nbytes))
        finally:
            stream.close()

    @contextmanager
    def fetched(self) -> Iterator[Path]:
        with self._copy() as (path, copy):
            self._call("copyToLocalFile", False, self._path(), copy, True)
            yield path

    @contextmanager
    def writing(self) -> Iterator[Path]:
        with self._copy() as (path, copy):
            yield path
            self._call("copyFromLocalFile", False, True, copy, self._path())

    def make_dir(self) -> None:
        if not self._call("mkdirs", self._path()):
            raise OSError(f"{self} could not be made")

    def rename(self, target: "Place") -> None:
        # Hadoop would move a folder into a target that exists.
        if target.exists() or not self._call("rename", self._path(), Hadoop(target.uri)._path()):
            raise OSError(f"{self} could not be renamed to {target}")

    def delete(self) -> None:
        self._call("delete", self._path(), True)

    @contextmanager
    def _copy(self) -> Iterator[tuple[Path, Any]]:
        """A temporary local file for the JVM to copy: Py4J itself is too slow for bulk data."""
        with tempfile.TemporaryDirectory(dir=scratch.folder()) as folder:
            copy = Local(Path(folder, self.name))
            yield copy.path, Hadoop(copy.uri)._path()

    def _path(self) -> Any:
        jvm: Any = session.context()._jvm
        return getattr(jvm, "org.apache.hadoop.fs.Path")(self.text)

    def _call(self, method: str, *arguments: Any) -> Any:
        """Call a method of Hadoop's FileSystem."""
        from py4j.protocol import Py4JJavaError
        from pyspark.errors import PySparkException

        try:
            system = self._path().getFileSystem(session.context()._jsc.hadoopConfiguration())
            if self.text.startswith("file:"):
                system = system.getRawFileSystem()  # which leaves no checksum files
            return getattr(system, method)(*arguments)
        except Py4JJavaError as error:
            raise OSError(error.java_exception.getMessage()) from error
        except PySparkException as error:
            raise OSError(str(error)) from error

    @staticmethod
    def _places(statuses: Any) -> "Places":
        return [Hadoop(text) for text in sorted(each.getPath().toString() for each in statuses)]


Place = Local | Hadoop
Places = list[Place]
