"""Spark jobs as the user meets them: with progress, open to Ctrl-C, and with plain errors."""

import re
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from fourfold import progress
from fourfold.errors import InputError
from fourfold.execution import kernel_cache as cache
from fourfold.execution import session

if TYPE_CHECKING:
    from pyspark import SparkContext

_INTERVAL = 0.5  # seconds between looks, and before the first
_RAISED = re.compile(rf"^{re.escape(InputError.__module__)}\.InputError: (.+)$", re.MULTILINE)


@contextmanager
def watched() -> Iterator[None]:
    """Show the progress of the enclosed jobs, and cancel them, and no others, on Ctrl-C.

    An InputError that a task raised comes out as that error.
    """
    context, clock, done = session.context(), progress.clock(), threading.Event()
    tag, before = f"fourfold-{uuid.uuid4().hex}", clock.detail

    def watch() -> None:
        with suppress(Exception):  # if Spark is gone, the job itself says so
            while not done.wait(_INTERVAL):
                state = _state_of(context, tag)
                clock.detail = f"{before}, {state}" if before and state else before or state

    watcher = threading.Thread(target=watch, daemon=True)
    context.addJobTag(tag)
    try:
        if not clock.quiet:
            watcher.start()
        yield
    except KeyboardInterrupt:
        context.cancelJobsWithTag(tag)
        raise
    except Exception as error:
        raised = _RAISED.search(str(error))
        if raised:
            raise InputError(raised[1]) from None
        raise
    finally:
        done.set()
        if watcher.is_alive():
            watcher.join()
        clock.detail = before
        with suppress(Exception):
            context.removeJobTag(tag)


def _state_of(context: "SparkContext", tag: str) -> str:
    if cache.is_compiling():
        return cache.COMPILING
    tracker, active = context.statusTracker(), set(context.statusTracker().getActiveStageIds())
    jobs = map(tracker.getJobInfo, context._jsc.sc().statusTracker().getJobIdsForTag(tag))
    numbers = [number for job in jobs if job for number in job.stageIds if number in active]
    stages = [stage for stage in map(tracker.getStageInfo, numbers) if stage]
    finished = sum(stage.numCompletedTasks for stage in stages)
    return f"{finished} of {sum(stage.numTasks for stage in stages)} tasks" if stages else ""
