"""The one place that decides where a run's work is done."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from fourfold.execution import files, session
from fourfold.execution.partitions import Engine
from fourfold.execution.threads import Threads

if TYPE_CHECKING:
    from fourfold.config import Settings

_run: ContextVar[tuple[Engine, ExitStack] | None] = ContextVar("run", default=None)


def choose(settings: "Settings", inputs: Iterable[Any]) -> Engine:
    """Spark if anything about the run asks for it, and otherwise this machine's threads."""
    from fourfold.execution.spark import Spark

    session.configure(settings.master)
    on_spark = (
        session.is_submitted()
        or settings.master is not None
        or session.callers_is_active()
        or settings.format == "table"
        or settings.miner == "fpgrowth"
        or any(map(_needs_spark, [*inputs, settings.out]))
    )
    return Spark() if on_spark else Threads()


@contextmanager
def running(chosen: Engine) -> Iterator[None]:
    """Do the enclosed work on an engine, and then free all that it cached."""
    with ExitStack() as cleanup:
        cleanup.callback(_run.reset, _run.set((chosen, cleanup)))
        yield


def engine() -> Engine:
    """The engine of the current run. Outside a run, threads."""
    run = _run.get()
    return run[0] if run else Threads()


def at_end_of_run(release: Callable[[], None]) -> None:
    if run := _run.get():
        run[1].callback(release)


def _needs_spark(source: Any) -> bool:
    if isinstance(source, str | os.PathLike):
        return files.is_uri(source)
    return any(kind.__module__.startswith("pyspark.") for kind in type(source).__mro__)
