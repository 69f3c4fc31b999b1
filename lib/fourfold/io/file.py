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
from typing import IO, NamedTuple

import chardet
import numpy as np
import pyarrow as pa

from fourfold.data.blocks import BLOCK_ROWS
from fourfold.errors import InputError

_BATCH_CELLS = 2**24
_HEAD_BYTES = 2**26  # how much of a file its encoding and its quoting are detected from
_WESTERN, _WESTERN_PRIOR = "Windows-1252", 0.015
_BLOCK_BYTES = 2**18
_CODECS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"\x04\x22\x4d\x18": "lz4"}
_BINARY = ("PK\x03\x04", "PAR1\x15", "%PDF-")
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".lz4", ".zip")
_ENCODINGS = [  # those that spreadsheets and editors save
    *(f"utf-{bits}{order}" for bits in (16, 32) for order in ("", "-le", "-be")),
    *(f"cp{page}" for page in (874, 932, *range(1250, 1257))),
    *("utf-8", "utf-8-sig", "gb18030", "euc-jp", "koi8-r", "mac-roman"),
]
_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException)


class Declared(NamedTuple):
    """The columns of a whole folder, which each of its files must be read to agree with."""

    schema: pa.Schema
    literals: dict[str, list[str]]


@dataclass(frozen=True)
class File:
    """A file on this machine's disk or in memory, which may be compressed."""

    name: str  # as messages call it
    source: str | bytes  # its path, or its content
    split: tuple[int, int] = (0, 1)  # which of how many parts to read, if the format can be split
    declared: "Declared | None" = None  # for a file of a folder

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
    content: bytes | None  # of a small compressed file, so that it is decompressed only once
    unused: frozenset[int]  # quote marks and escapes that the start of the file is known to lack

    @classmethod
    def of(cls, file: File, encoding: str | None) -> "Text":
        """The file in the given encoding, or else in the one that chardet detects."""
        head = file.head(_HEAD_BYTES) if file.is_compressed else None
        unused = frozenset[int]()
        if not encoding:
            with file.open() if head is None else pa.BufferReader(head) as stream:
                encoding, unused = _detect(stream)
        try:
            "".encode(encoding)  # which also refuses codecs that are not for text
        except LookupError:
            raise InputError(
                f"--encoding is {encoding!r}; give a name such as utf-8 or windows-1252."
            ) from None
        name = codecs.lookup(encoding).name
        name = "utf-8" if name in ("ascii", "utf-8-sig") else name
        return cls(file, name, head if head and len(head) < _HEAD_BYTES else None, unused)

    @property
    def nbytes(self) -> int:
        """About how long the content is in UTF-8, or 0 if that cannot be told."""
        if self.file.is_compressed or self.encoding.startswith(("utf-16", "utf-32")):
            return 0
        with self.file.raw() as stream:
            return stream.size()

    def blocks(self, size: int = _BLOCK_BYTES) -> Iterator[bytes]:
        """The content in UTF-8, in blocks of whole lines."""
        with self._utf8() as stream:
            rest = stream.read(3).removeprefix(codecs.BOM_UTF8)
            while more := stream.read(size):
                end = more.rfind(b"\n") + 1 or more.rfind(b"\r", 0, -1) + 1
                if end:
                    yield b"".join([rest, memoryview(more)[:end]])
                rest = more[end:] if end else rest + more
            yield rest

    def holds(self, word: bytes) -> bool:
        """Whether the start of the file holds a word of two bytes or more."""
        if self.unused.intersection(word):
            return False
        with self._utf8() as stream:
            before = b""
            for chunk in _first_chunks(stream):
                if word in before + chunk[: len(word)]:
                    return True
                before = chunk[-len(word) :]
                # One byte, or a pair of them, is ruled out several times faster than a word.
                if word[0] in chunk:
                    octets, at = np.frombuffer(chunk, np.uint8), len(word) // 2
                    pairs = (octets[:-1] == word[at - 1]) & (octets[1:] == word[at])
                    if pairs.any() and word in chunk:
                        return True
        return False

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

    def _utf8(self) -> pa.NativeFile:
        return pa.transcoding_input_stream(pa.input_stream(self._open()), self.encoding, "utf-8")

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
    varies: bool = False  # whether the other files of a folder may add to the schema or `blanked`


def _first_chunks(stream: IO[bytes]) -> Iterator[bytes]:
    return islice(iter(lambda: stream.read(_BLOCK_BYTES), b""), _HEAD_BYTES // _BLOCK_BYTES)


def _detect(stream: IO[bytes]) -> tuple[str, frozenset[int]]:
    """chardet's best guess and, to spare another pass, the marks that a plain file lacks.

    Plain ASCII tells chardet nothing, so it sees only the other lines.
    """
    unused = list(b"\"'\\")
    for sample in _first_chunks(stream):
        if not sample.isascii() or b"\0" in sample:
            break
        unused = [mark for mark in unused if mark not in sample]
    else:
        return "utf-8", frozenset(unused)
    sample += stream.read(_BLOCK_BYTES)
    if b"\0" not in sample:
        sample = b"\n".join(line for line in sample.splitlines() if not line.isascii())
    guesses = chardet.detect_all(sample, ignore_threshold=True, include_encodings=_ENCODINGS)
    # A few accents fit any Latin code page about equally, and the Western one is the commonest.
    best = max(
        guesses, key=lambda g: g["confidence"] + _WESTERN_PRIOR * (g["encoding"] == _WESTERN)
    )
    return best["encoding"] or "utf-8", frozenset()


def batch_rows(columns: int, cells: int = _BATCH_CELLS) -> int:
    """How many rows to read at a time, so that a wide table's batch still fits the memory."""
    return max(256, min(BLOCK_ROWS, cells // max(1, columns)))


def string_schema(names: Iterable[str]) -> pa.Schema:
    return pa.schema([(name, pa.string()) for name in names])


def string_batches(rows: Iterable[list[str]], names: list[str]) -> Iterator[pa.RecordBatch]:
    """Rows with one string for each name, as batches."""
    rest, width, schema = iter(rows), len(names), string_schema(names)
    while flat := list(chain.from_iterable(islice(rest, batch_rows(4 * width)))):
        order = np.arange(len(flat)).reshape(-1, width).T.ravel()
        yield batch_of_columns(pa.array(flat, pa.string()).take(order), schema)


def batch_of_columns(cells: pa.Array, schema: pa.Schema) -> pa.RecordBatch:
    """A batch from its columns end to end."""
    rows = len(cells) // len(schema)
    return pa.record_batch([cells.slice(i, rows) for i in range(0, len(cells), rows)], schema)
