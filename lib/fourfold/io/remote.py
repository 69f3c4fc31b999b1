"""Bringing the files at a URI to the tasks that read them.

Spark only fetches their bytes, with the session's credentials. The readers are those of local
files, so that a table reads the same by path and by URI. Spark takes files in an order of its own,
so the bytes are shuffled to their tasks, where later passes find them without a second fetch.
"""

import os
import re
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, groupby, islice
from operator import iadd, itemgetter
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from fourfold.errors import InputError
from fourfold.execution import Partitions, frames, served, session
from fourfold.execution.files import literal, path_of
from fourfold.execution.partitions import Key
from fourfold.execution.spark import SparkPartitions
from fourfold.io import parquet
from fourfold.io.listing import Part

WHOLE_BYTES = 2**25
"""A file of up to this size is fetched as one array. A larger one is streamed."""

_FILES_PER_RDD = 128  # Spark takes time in the square of the number of files in a task
_UNPACKED = (".gz", ".bz2")  # which Hadoop decompresses as it streams them
_NOT_STREAMED = (".lz4", ".zst", ".snappy", ".deflate")  # it would, but with codecs of its own

Chunk = tuple[str, int, bytes]
"""Some bytes of a file, after its path and their offset."""

Split = tuple[Part, tuple[int, int]]
"""A file, and which of how many splits of it to read."""


def _is_whole(part: Part) -> bool:
    return part.size <= WHOLE_BYTES or part.place.name.endswith(_NOT_STREAMED)


def fetched(runs: list[list[Split]]) -> Partitions[tuple[Split, str | bytes]]:
    """A partition for each run: its splits in order, each with its content or a temporary copy."""
    parts = {path_of(str(part.place)): part for run in runs for part, _ in run}
    footers = {
        part.place: parquet.footer(part.place, part.size)
        for part, (number, _) in chain.from_iterable(runs)
        if number == 1
    }
    routes = defaultdict(list)
    for task, run in enumerate(runs):
        for position, (part, split) in enumerate(run):
            footer = footers.get(part.place)
            ranges = parquet.byte_ranges(footer, part.size, split) if footer else None
            routes[path_of(str(part.place))].append((task, position, ranges))

    def send(chunk: Chunk) -> Iterator[tuple[Key, tuple[int, int, bytes]]]:
        path, offset, data = chunk
        for task, position, ranges in routes[path]:
            if not ranges or any(
                low < offset + len(data) and offset < high for low, high in ranges
            ):
                yield (task, position, offset), (position, offset, data)

    whole = [part for part in parts.values() if _is_whole(part)]
    large = {path: part for path, part in parts.items() if not _is_whole(part)}
    sources = ([_whole(whole)] if whole else []) + ([_streamed(large)] if large else [])
    first, *others = (chunks.flat_map(send) for chunks in sources)
    return first.regroup(len(runs), *others).map_partitions(partial(_assembled, runs))


def _assembled(
    runs: list[list[Split]], task: int, groups: Iterator[list[tuple[int, int, bytes]]]
) -> Iterator[tuple[Split, str | bytes]]:
    """The files of one task. A split's copy has holes where the other splits' row groups are."""
    for position, chunks in groupby(map(itemgetter(0), groups), itemgetter(0)):
        split, firsts = runs[task][position], list(islice(chunks, 2))
        if len(firsts) == 1 and firsts[0][1] == 0:
            yield split, firsts[0][2]
            continue
        folder = os.environ.get("SPARK_LOCAL_DIRS", "").partition(",")[0] or None
        with tempfile.NamedTemporaryFile(dir=folder) as copy:
            for _, offset, data in chain(firsts, chunks):
                copy.seek(offset)
                copy.write(data)
            copy.flush()
            yield split, copy.name


def _whole(parts: list[Part]) -> Partitions[Chunk]:
    if session.is_connect():
        return served.chunks(str(part.place) for part in parts).map(
            lambda x: (path_of(x[0]), *x[1:])
        )
    # Hadoop splits the list at commas outside braces, whether or not either is escaped.
    paths = [re.sub(r"\\?[{},]", "?", _literal(part)) for part in parts]
    lists = (paths[i : i + _FILES_PER_RDD] for i in range(0, len(paths), _FILES_PER_RDD))
    context = session.context()
    files = context.union([context.binaryFiles(",".join(some)) for some in lists])
    return SparkPartitions(files.map(lambda file: (path_of(file[0]), 0, file[1])))


def _streamed(parts: dict[str, Part]) -> Partitions[Chunk]:
    """Spark streams a file only as lines, but it leaves their bytes alone, text or not."""
    reader = session.get().read.options(lineSep="\n", recursiveFileLookup=True)
    lines = reader.text(list(map(_literal, parts.values()))).selectExpr(
        "_metadata.file_path as path", "_metadata.file_block_start", "cast(value as binary)"
    )
    blocks = frames.to_batches(lines, _joined).map(_chunk_of).cache()
    sizes = blocks.reduce_or_none(lambda x: Counter({x[:2]: len(x[2])}), iadd) or Counter()
    starts: dict[tuple[str, int], int] = {}
    ends: Counter[str] = Counter()
    for path, block in sorted(sizes):
        starts[path, block] = ends[path]
        ends[path] += sizes[path, block]
    for path, part in parts.items():
        # A line end may have been added, and a byte order mark removed.
        if not (ends[path] if path.endswith(_UNPACKED) else -3 <= ends[path] - part.size <= 1):
            raise InputError(
                f"Spark read {ends[path]:,} of the {part.size:,} bytes of {part.place}. Check that "
                "nothing is writing to it, and that its name does not start with _ or a dot."
            )

    def placed(_: int, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        for (path, block), some in groupby(chunks, itemgetter(0, 1)):
            offset = starts[path, block]
            for _path, _block, data in some:
                added = offset + len(data) > parts[path].size and not path.endswith(_UNPACKED)
                yield path, offset, data[:-1] if added else data
                offset += len(data)

    return blocks.map_partitions(placed)


def _joined(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """One row for each run of lines that are of the same block of a file."""
    for batch in batches:
        paths, blocks, lines = batch.columns
        changes = pc.or_(pc.not_equal(paths[1:], paths[:-1]), pc.not_equal(blocks[1:], blocks[:-1]))
        firsts = [0, *(i + 1 for i in pc.indices_nonzero(changes).to_pylist())]
        runs = pa.ListArray.from_arrays([*firsts, len(lines)], lines)
        data = pc.binary_join(runs, pa.scalar(b"\n", lines.type))
        for i, first in enumerate(firsts):
            yield batch.slice(first, 1).set_column(2, "data", data.slice(i, 1))


def _chunk_of(row: pa.RecordBatch) -> Chunk:
    """With the start of Spark's block in place of the offset, which is not known yet."""
    path, block, data = (column[0].as_py() for column in row.columns)
    return path_of(unquote(path)), block, data + b"\n"


def _literal(part: Part) -> str:
    """A file's URI for Hadoop, which takes every path for a glob."""
    if ":" in path_of(str(part.place)):
        raise InputError(f"Hadoop cannot open {part.place}, whose path has a colon. Rename it.")
    return literal(str(part.place))
