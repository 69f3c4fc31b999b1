"""Progress, cancellation and plain errors for Spark jobs."""

import re
import threading
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any

from fourfold import progress
from fourfold.errors import InputError
from fourfold.execution import kernel_cache as cache
from fourfold.execution import session

if TYPE_CHECKING:
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

_INTERVAL = 0.5  # seconds between looks, and before the first
# The last line of a Python traceback, which Spark follows with a blank line, frames or a code.
_RAISED = re.compile(
    rf"^{re.escape(InputError.__module__)}\.InputError: (.+?)$(?=\n$|\n\s+at |\n SQLSTATE|\Z)",
    re.MULTILINE | re.DOTALL,
)


@contextmanager
def input_errors() -> Iterator[None]:
    """Raise the InputError of a Spark task as itself. Spark passes on only its traceback's text."""
    try:
        yield
    except Exception as error:
        if raised := _RAISED.findall(str(error)):
            raise InputError(raised[-1]) from None
        raise


@contextmanager
def watched() -> Iterator[None]:
    """Show the progress of the enclosed jobs, and cancel them, and no others, on Ctrl-C."""
    context, clock, done = session.context(), progress.clock(), threading.Event()
    tag, before = f"fourfold-{uuid.uuid4().hex}", clock.detail
    group = context.getLocalProperty("spark.jobGroup.id")

    def watch() -> None:
        with suppress(Exception):  # if Spark is gone, the job itself says so
            while not done.wait(_INTERVAL):
                state = _state_of(context, group)
                clock.detail = f"{before}, {state}" if before and state else before or state

    watcher = threading.Thread(target=watch, daemon=True)
    context.addJobTag(tag)
    try:
        if not clock.quiet:
            watcher.start()
        with input_errors():
            yield
    except KeyboardInterrupt:
        context.cancelJobsWithTag(tag)
        raise
    finally:
        done.set()
        if watcher.is_alive():
            watcher.join()
        clock.detail = before
        with suppress(Exception):
            context.removeJobTag(tag)


@contextmanager
def watched_on(spark: "SparkSession") -> Iterator[None]:
    """`watched` for the queries of a Spark Connect session."""
    clock, tag, thread = progress.clock(), f"fourfold-{uuid.uuid4().hex}", threading.get_ident()
    before = clock.detail

    def show(stages: Any, **_: Any) -> None:
        if stages and threading.get_ident() == thread:
            finished = sum(stage.num_completed_tasks for stage in stages)
            state = f"{finished} of {sum(stage.num_tasks for stage in stages)} tasks"
            clock.detail = f"{before}, {state}" if before else state

    with ExitStack() as cleanup, input_errors():
        cleanup.callback(setattr, clock, "detail", before)
        spark.addTag(tag)
        cleanup.callback(spark.removeTag, tag)
        if hasattr(spark, "registerProgressHandler"):  # since Spark 4
            handler: Any = show
            spark.registerProgressHandler(handler)
            cleanup.callback(spark.removeProgressHandler, handler)
        try:
            yield
        except KeyboardInterrupt:
            spark.interruptTag(tag)
            raise


def _state_of(context: "SparkContext", group: str | None) -> str:
    """How far the running stages of a job group have come."""
    if cache.is_compiling():
        return cache.COMPILING
    tracker = context.statusTracker()
    running = set(tracker.getActiveJobsIds()) & set(tracker.getJobIdsForGroup(group))
    jobs, active = map(tracker.getJobInfo, running), tracker.getActiveStageIds()
    numbers = [number for job in jobs if job for number in job.stageIds if number in active]
    stages = [stage for stage in map(tracker.getStageInfo, numbers) if stage]
    finished = sum(stage.numCompletedTasks for stage in stages)
    return f"{finished} of {sum(stage.numTasks for stage in stages)} tasks" if stages else ""
