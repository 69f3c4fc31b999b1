"""Progress, cancellation and plain errors for Spark jobs."""

import re
import threading
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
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
    context, tag = session.context(), f"fourfold-{uuid.uuid4().hex}"
    group = context.getLocalProperty("spark.jobGroup.id")

    def watch(done: threading.Event) -> None:
        # If Spark is gone, the job itself says so.
        with suppress(Exception), progress.counting(0, progress.TASKS) as count:
            while not done.wait(_INTERVAL):
                if cache.is_compiling():
                    with progress.delayed(cache.COMPILING):
                        while cache.is_compiling() and not done.wait(_INTERVAL):
                            pass
                _update(count, *_tasks_of(context, group))

    watching = nullcontext() if progress.clock().quiet else progress.in_background(watch)
    context.addJobTag(tag)
    try:
        with watching, input_errors(), _interrupts():
            yield
    except KeyboardInterrupt:
        context.cancelJobsWithTag(tag)
        raise
    finally:
        with suppress(Exception):
            context.removeJobTag(tag)


@contextmanager
def watched_on(spark: "SparkSession") -> Iterator[None]:
    """`watched` for the queries of a Spark Connect session."""
    tag, thread = f"fourfold-{uuid.uuid4().hex}", threading.get_ident()

    def show(stages: Any, inflight_tasks: int, **_: Any) -> None:
        if stages and threading.get_ident() == thread:
            finished = sum(stage.num_completed_tasks for stage in stages)
            _update(count, finished, inflight_tasks, sum(stage.num_tasks for stage in stages))

    with progress.counting(0, progress.TASKS) as count, ExitStack() as cleanup, input_errors():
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


@contextmanager
def _interrupts() -> Iterator[None]:
    """Ctrl-C closes Py4J's connections, and PySpark's next call may fail in its place."""
    try:
        yield
    except Exception as error:
        cause = error.__context__
        while isinstance(cause, Exception):
            cause = cause.__context__
        if isinstance(cause, KeyboardInterrupt):
            raise cause from None
        raise


def _update(count: progress.Count, finished: int, active: int, tasks: int) -> None:
    """Take over Spark's figures. Each of its stages has a pace of its own."""
    is_new_stage = count.total and (tasks != count.total or finished < count.done)
    count.total, count.at_once = tasks, max(count.at_once, active)
    count.advance(finished - count.done)
    if is_new_stage:
        count.restart()


def _tasks_of(context: "SparkContext", group: str | None) -> list[int]:
    """How many tasks of a job group's running stages are finished, are active, and there are."""
    tracker = context.statusTracker()
    running = set(tracker.getActiveJobsIds()) & set(tracker.getJobIdsForGroup(group))
    jobs, active = map(tracker.getJobInfo, running), tracker.getActiveStageIds()
    numbers = [number for job in jobs if job for number in job.stageIds if number in active]
    stages = [stage for stage in map(tracker.getStageInfo, numbers) if stage]
    figures = [(x.numCompletedTasks, x.numActiveTasks, x.numTasks) for x in stages]
    return [sum(each) for each in zip((0, 0, 0), *figures)]
