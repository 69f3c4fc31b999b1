"""Files that only a Spark Connect server reaches. They can be read, and not written.

Connect has no file system calls. Its `binaryFile` source lists all the visible files under a path
and gives their content, and the folders are inferred from that list.
"""

import functools
import posixpath
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import pyarrow as pa

from fourfold.execution import Partitions, frames, scratch, session
from fourfold.execution.files import literal, path_of

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_GLOB = re.compile(r"[*?\[{]")
_LOGS = "{_delta_log,.hoodie}"  # Spark lists hidden folders only when they are named
_LARGEST = 2**31 - 1  # bytes in one value
_CHUNK = 2**24


@dataclass(frozen=True)
class Served:
    """A place with the reading methods of `files.Local`. It is listed once, when first asked."""

    host: str  # with the scheme, as the user spelt them; empty for the server's own file system
    path: str
    listing: "_Listing" = field(compare=False, repr=False)
    local = None

    @classmethod
    def of(cls, uri: str) -> "Served":
        path = path_of(uri)
        host, path = uri.removesuffix(path), posixpath.normpath(path or "/")
        return cls(host, path, _Listing(host, path))

    def __str__(self) -> str:
        return self.host + self.path

    uri = property(__str__)

    def __reduce__(self) -> tuple[Any, ...]:
        return Served.of, (self.uri,)  # tasks need only the name

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def parent(self) -> "Served":
        return Served(self.host, posixpath.dirname(self.path), self.listing)

    def __truediv__(self, name: str) -> "Served":
        path = posixpath.join(self.path, name)
        listing = self.listing if self.listing.covers(path) else _Listing(self.host, path)
        return Served(self.host, path, listing)

    def exists(self) -> bool:
        # The folders above are assumed to exist, as Spark would list all that they hold.
        return self.path in self.listing.tree or _is_inside(self.listing.base, self.path)

    def is_dir(self) -> bool:
        return self.exists() and not isinstance(self.listing.tree.get(self.path), int)

    def size(self) -> int:
        size = self.listing.tree[self.path]
        return size if isinstance(size, int) else 0

    def list(self) -> "Sequence[Served]":
        names = self.listing.tree.get(self.path)
        return [self / name for name in sorted(names)] if isinstance(names, set) else []

    def glob(self) -> "Sequence[Served]":
        matches = (x for x in self.listing.tree if x.count("/") == self.path.count("/"))
        ordered = sorted(matches, key=lambda path: path.split("/"))
        return [Served(self.host, path, self.listing) for path in ordered]

    def read(self, start: int, nbytes: int) -> bytes:
        """A short range of a file's bytes, for which the server has to load them all."""
        if self.size() > _LARGEST:
            raise OSError("over Spark Connect, give a file of more than 2 GB as a DataFrame")
        with _as_os_error():
            part = f"substring(content, {start + 1}, {nbytes})"
            return bytes(_files([literal(self.uri)]).selectExpr(part).collect()[0][0])

    @contextmanager
    def fetched(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=scratch.folder()) as folder:
            copy = Path(folder, "copy")
            with _as_os_error():
                for uri, _, data in chunks([self.uri]).stream():
                    target = copy / posixpath.relpath(path_of(uri), self.path)
                    target.parent.mkdir(parents=True, exist_ok=True)
                    with target.open("ab") as file:
                        file.write(data)
            yield copy

    def _refuse(self, *_: Any) -> NoReturn:
        raise OSError("Spark Connect cannot write a result at a URI")

    writing = make_dir = rename = exchange = copy = delete = modified = _refuse


def chunks(uris: Iterable[str]) -> Partitions[tuple[str, int, bytes]]:
    """The content of some files, as a URI, an offset and bytes. Those of a file come in order."""

    def cut(batch: pa.RecordBatch) -> Iterator[tuple[str, int, bytes]]:
        for uri, content in zip(batch["path"].to_pylist(), batch["content"]):
            data = content.as_buffer()
            yield from ((uri, i, bytes(data[i : i + _CHUNK])) for i in range(0, len(data), _CHUNK))

    return frames.to_batches(_files(map(literal, uris)).select("path", "content")).flat_map(cut)


class _Listing:
    """What lies under one path or, if there is no such path, what matches it as a glob."""

    def __init__(self, host: str, path: str) -> None:
        self._host, self._path = host, path

    @functools.cached_property
    def base(self) -> str:
        """The path if it exists, and otherwise the folder in which it is sought."""
        if self._path in self.tree:
            return self._path
        return posixpath.dirname(_GLOB.split(self._path)[0])

    def covers(self, path: str) -> bool:
        return _is_inside(path, self.base) and (self.base == self._path or path in self.tree)

    @functools.cached_property
    def tree(self) -> dict[str, int | set[str]]:
        """The size of each file, and the names in each folder."""
        pattern = literal(self._path)
        found = self._find(pattern)
        tree: dict[str, Any] = {} if found is None else {self._path: set()}
        if found is None and _GLOB.search(self._path):
            found = self._find(pattern := self._path)
        for path, size in (found or {}).items():
            tree[path] = size
            while path != "/":
                path, name = posixpath.split(path)
                tree.setdefault(path, set()).add(name)
        deepest = max((path.count("/") for path in found or ()), default=0)
        for depth in range(pattern.count("/"), deepest):
            for path in self._find(f"{pattern}{'/*' * (depth - pattern.count('/'))}/{_LOGS}") or ():
                *folder, name = path.split("/")[: depth + 2]
                tree.get("/".join(folder), set()).add(name)
        return tree

    def _find(self, pattern: str) -> dict[str, int] | None:
        from pyspark.errors import AnalysisException

        with _as_os_error():
            try:
                rows = _files([self._host + pattern]).select("path", "length").collect()
            except AnalysisException as error:
                if "PATH_NOT_FOUND" in str(error):
                    return None
                raise
        return {path_of(uri): size for uri, size in rows}


def _files(patterns: Iterable[str]) -> "DataFrame":
    reader = session.get().read.format("binaryFile").option("recursiveFileLookup", True)
    return reader.load(list(patterns))


def _is_inside(path: str, folder: str) -> bool:
    return posixpath.commonpath([path, folder]) == folder


@contextmanager
def _as_os_error() -> Iterator[None]:
    from pyspark.errors import PySparkException

    try:
        yield
    except PySparkException as error:
        raise OSError(str(error).partition("\n")[0]) from error
