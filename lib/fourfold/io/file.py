"""An input file as bytes (`File`), as text (`Text`), and as a reader returns it (`Opened`)."""

import bz2
import codecs
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import PurePath
from typing import IO

import chardet
import numpy as np
import pyarrow as pa

from fourfold.data.blocks import BLOCK_ROWS
from fourfold.errors import InputError

_BATCH_CELLS = 2**24
_HEAD_BYTES = 2**26  # how much of a file its encoding is detected from
_SAMPLE_BYTES = 2**16
_BLOCK_BYTES = 2**18
_CODECS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"\x04\x22\x4d\x18": "lz4"}
_BINARY = ("PK\x03\x04", "PAR1\x15", "%PDF-")
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".lz4", ".zip")
_ENCODINGS = [  # those that spreadsheets and editors save
    *(f"utf-{bits}{order}" for bits in (16, 32) for order in ("", "-le", "-be")),
    *(f"cp{page}" for page in (874, 932, *range(1250, 1257))),
    *("ascii", "utf-8", "utf-8-sig", "gb18030", "euc-jp", "koi8-r", "mac-roman"),
]
_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException)


@dataclass(frozen=True)
class File:
    """A file on this machine's disk or in memory, which may be compressed."""

    name: str  # as messages call it
    source: str | bytes  # its path, or its content
    split: tuple[int, int] = (0, 1)  # which of how many parts to read, if the format can be split

    @property
    def suffix(self) -> str:
        """The extension that tells the format: ".csv" for "a.csv.gz"."""
        path = PurePath(self.name.lower())
        return (path.with_suffix("") if self.is_compressed else path).suffix

    @property
    def is_compressed(self) -> bool:
        return self.name.lower().endswith(_COMPRESSED)

    def raw(self) -> pa.NativeFile:
        is_path = isinstance(self.source, str)
        return pa.OSFile(self.source) if is_path else pa.BufferReader(self.source)

    def open(self) -> IO[bytes]:
        """The content, decompressed."""
        stream = self.raw()
        start = stream.read(10)
        stream.seek(0)
        if codec := _CODECS.get(start[:2]) or _CODECS.get(start[:4]):
            return pa.CompressedInputStream(stream, codec)
        if re.match(rb"BZh\d1AY&SY", start):
            return bz2.open(stream)
        if start.startswith(b"\xfd7zXZ\0"):
            return lzma.open(stream)
        return self._only_member(stream) if self.name.lower().endswith(".zip") else stream

    def head(self, nbytes: int) -> bytes:
        with self.open() as stream:
            return stream.read(nbytes)

    def is_empty(self) -> InputError:
        return InputError(f"{self.name} is empty. Give a file that has rows.")

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Turn what the libraries raise for an unreadable file into an InputError."""
        try:
            yield
        except UnicodeError as error:
            raise InputError(
                f"{self.name} is not all {getattr(error, 'encoding', 'in one encoding')}. "
                "Give its --encoding, such as windows-1252, or save it as UTF-8."
            ) from None
        except _ERRORS as error:
            reason = str(error).partition("\n")[0].rstrip(".")
            raise InputError(
                f"Cannot read {self.name}: {reason}. Check that it is whole and readable, "
                "and give --format if it is not what its name says."
            ) from None

    def _only_member(self, stream: pa.NativeFile) -> IO[bytes]:
        archive = zipfile.ZipFile(stream)
        members = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
        if len(members) != 1:
            raise InputError(f"{self.name} holds {len(members)} files. Unpack the one to read.")
        return archive.open(members[0])


@dataclass(frozen=True)
class Text:
    """A file whose encoding is known."""

    file: File
    encoding: str
    content: bytes | None  # of a small file, so that it is decompressed only once

    @classmethod
    def of(cls, file: File, encoding: str | None) -> "Text":
        """The file in the given encoding, or else in the one that chardet detects."""
        head = file.head(_HEAD_BYTES)
        if not encoding:
            # Plain ASCII tells chardet nothing, and it would take as long over it as parsing does.
            starts = range(0, len(head), _SAMPLE_BYTES)
            start = next((at for at in starts if not head[at : at + _SAMPLE_BYTES].isascii()), 0)
            found = chardet.detect(
                head[start : start + 3 * _SAMPLE_BYTES], include_encodings=_ENCODINGS
            )
            encoding = found["encoding"] or "utf-8"
        try:
            "".encode(encoding)  # which also refuses codecs that are not for text
        except LookupError:
            raise InputError(
                f"--encoding is {encoding!r}; give a name such as utf-8 or windows-1252."
            ) from None
        name = codecs.lookup(encoding).name
        name = "utf-8" if name in ("ascii", "utf-8-sig") else name
        return cls(file, name, head if len(head) < _HEAD_BYTES else None)

    def utf8(self) -> pa.NativeFile:
        """The content, in UTF-8."""
        return pa.transcoding_input_stream(pa.input_stream(self._open()), self.encoding, "utf-8")

    def blocks(self) -> Iterator[bytes]:
        """The content in UTF-8, in blocks of whole lines."""
        with self.utf8() as stream:
            rest = stream.read(_BLOCK_BYTES).removeprefix(codecs.BOM_UTF8)
            while more := stream.read(_BLOCK_BYTES):
                end = rest.rfind(b"\n") + 1 or rest.rfind(b"\r") + 1
                yield rest[:end]
                rest = rest[end:] + more
            yield rest

    def lines(self) -> Iterator[str]:
        """Each line with its end, which may be that of any system."""
        with io.TextIOWrapper(self._open(), self.encoding, newline="") as stream:
            if first := stream.readline().lstrip("\ufeff"):
                yield first
            yield from stream

    def sample(self, least_lines: int = 60, characters: int = 2**16) -> list[str]:
        """The first lines. A file that is blank, or is not text, is refused."""
        taken: list[str] = []
        for line in self.lines():
            taken.append(line)
            least_lines, characters = least_lines - bool(line.strip()), characters - len(line)
            if least_lines <= 0 and characters <= 0:
                break
        if not any(line.strip() for line in taken):
            raise self.file.is_empty()
        if sum(line.count("\0") for line in taken) > len(taken) or taken[0].startswith(_BINARY):
            raise InputError(f"{self.file.name} is not text. Give its --format or its --encoding.")
        return taken

    def _open(self) -> IO[bytes]:
        return self.file.open() if self.content is None else pa.BufferReader(self.content)


@dataclass(frozen=True)
class Opened:
    """What a reader returns: a file whose columns are known. See `Table` for the other fields."""

    schema: pa.Schema
    batches: Callable[[list[str]], Iterable[pa.RecordBatch]]  # with at least those columns
    described: str  # such as "CSV with semicolons, in utf-8"
    notes: list[str] = field(default_factory=list)
    decimal: str = "."
    advice: str = ""
    locate: Callable[[int], str] | None = None
    delimiter: str | None = None  # for the other files of a folder, which may be too short to tell
    blanked: dict[str, dict[str, int]] = field(default_factory=dict)


def batch_rows(columns: int) -> int:
    """How many rows to read at a time, so that a wide table's batch still fits the memory."""
    return max(256, min(BLOCK_ROWS, _BATCH_CELLS // max(1, columns)))


def string_schema(names: Iterable[str]) -> pa.Schema:
    return pa.schema([(name, pa.string()) for name in names])


def string_batches(rows: Iterable[list[str]], names: list[str]) -> Iterator[pa.RecordBatch]:
    """Rows with one string for each name, as batches."""
    rest, width, schema = iter(rows), len(names), string_schema(names)
    while flat := list(chain.from_iterable(islice(rest, batch_rows(4 * width)))):
        count = len(flat) // width
        by_column = pa.array(flat, pa.string()).take(
            np.arange(len(flat)).reshape(-1, width).T.ravel()
        )
        yield pa.record_batch([by_column.slice(i * count, count) for i in range(width)], schema)
