"""The one place that decides where a run's work is done."""

import glob
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fourfold.errors import InputError
from fourfold.execution import files, session, shipping
from fourfold.execution.partitions import Engine
from fourfold.execution.threads import Threads, memory_bytes
from fourfold.execution.watching import input_errors

if TYPE_CHECKING:
    from fourfold.config import Settings

_COMPRESSED = {".gz", ".bz2", ".xz", ".zst", ".lz4", ".zip", ".xlsx", ".xlsb", ".ods"}
_COMPRESSION_RATIO = 5  # typical of tables as text
_COPIES = 2  # a table is in memory both as read and as parsed

_run: ContextVar[tuple[Engine, ExitStack] | None] = ContextVar("run", default=None)


def choose(settings: "Settings", inputs: Sequence[Any]) -> Engine:
    """Spark if anything about the run asks for it, and otherwise this machine's threads."""
    frames = [each for each in inputs if _is_sparks(each)]
    session.configure(settings.master, frames)
    if session.is_connect():
        _check_for_connect(settings, inputs)
    needs_spark = (
        session.is_submitted()
        or settings.master is not None
        or session.is_connect()
        or session.callers_is_active()
        or settings.format == "table"
        or settings.miner == "fpgrowth"
        or bool(frames)
        or any(isinstance(each, str) and files.is_uri(each) for each in [*inputs, settings.out])
        or not _fits_in_memory(inputs)
    )
    return on_spark() if needs_spark else Threads()


def on_spark() -> Engine:
    """The engine of the Spark session, of whichever kind it is."""
    if session.is_connect():
        from fourfold.execution.connect import Connect

        return Connect()
    from fourfold.execution.spark import Spark

    return Spark()


@contextmanager
def running(chosen: Engine) -> Iterator[None]:
    """Do the enclosed work on an engine, and then free all that it cached."""
    with input_errors(), ExitStack() as cleanup:
        cleanup.callback(_run.reset, _run.set((chosen, cleanup)))
        yield
        if not isinstance(chosen, Threads) and session.has_remote_executors():
            with suppress(Exception):  # the run is complete, and this only serves the next one
                shipping.keep_kernels(chosen)


def engine() -> Engine:
    """The engine of the current run. Outside a run, threads."""
    run = _run.get()
    return run[0] if run else Threads()


def at_end_of_run(release: Callable[[], object]) -> None:
    """Call `release` when the current run ends, whether or not it succeeds."""
    if run := _run.get():
        run[1].callback(release)


def _fits_in_memory(inputs: Sequence[Any]) -> bool:
    """Whether this machine can hold the local files, folders and globs among `inputs`."""
    paths = [os.fsdecode(each) for each in inputs if isinstance(each, str | os.PathLike)]
    return _COPIES * sum(map(_bytes_when_read, paths)) <= memory_bytes()


def _bytes_when_read(path: str) -> float:
    """The files' size on disk, times the growth of the largest of them when it is read."""
    with suppress(OSError, ValueError):  # the reader says what is wrong with the path or the file
        path = os.path.expanduser(path)
        found = map(Path, [path] if os.path.exists(path) else glob.glob(path))
        inside = (file for each in found for file in (each.rglob("*") if each.is_dir() else [each]))
        sizes = {file: file.stat().st_size for file in inside if file.is_file()}
        return sum(sizes.values()) * _growth(max(sizes, key=sizes.__getitem__))
    return 0


def _growth(file: Path) -> float:
    """The ratio of a file's size in memory to its size on disk."""
    with file.open("rb") as opened:
        if opened.read(4) != b"PAR1":
            return _COMPRESSION_RATIO if file.suffix.lower() in _COMPRESSED else 1
    import pyarrow as pa
    import pyarrow.parquet as pq

    # Parquet's encodings can shrink a column a hundredfold, so count the cells as well.
    footer = pq.read_metadata(file)
    types = footer.schema.to_arrow_schema().types
    row_bits = sum(each.bit_width if pa.types.is_primitive(each) else 64 for each in types)
    pages = sum(footer.row_group(i).total_byte_size for i in range(footer.num_row_groups))
    return max(pages, footer.num_rows * row_bits / 8) / file.stat().st_size


def _is_sparks(source: Any) -> bool:
    return any(kind.__module__.startswith("pyspark.") for kind in type(source).__mro__)


def _check_for_connect(settings: "Settings", inputs: Sequence[Any]) -> None:
    """Refuse what Spark Connect cannot do."""
    if not _fits_in_memory(inputs):
        raise InputError(
            "Over Spark Connect, a local input is read on this machine, and this one is too large "
            "for its memory. Give a URI that the server can read, or a DataFrame."
        )
    if settings.miner == "fpgrowth":
        raise InputError(
            "--miner fpgrowth does not run over Spark Connect. Leave it out: the default miner "
            "finds the same patterns."
        )
    if settings.out is not None and files.is_uri(settings.out):
        raise InputError(
            f"--out {settings.out} is a URI, and Spark Connect cannot rename or delete files, as "
            "writing a whole result takes. Give a folder on this machine, or write a table "
            "through Spark, as in result.patterns.write.parquet(URI)."
        )
