"""Bringing the input faults that tasks meet back to the driver."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from fourfold.errors import InputError
from fourfold.execution import session

T = TypeVar("T")
U = TypeVar("U")


class Faults:
    """Input faults that tasks meet. They come back as data, so no task fails or is tried again."""

    def __init__(self) -> None:
        self._sinks: list[Any] = []

    def catching(self, task: Callable[[T], Iterable[U]]) -> Callable[[T], Iterator[U]]:
        """The same task, ending quietly at an InputError, which `check` then raises."""
        rule: Any = _FirstMessage()  # no AccumulatorParam, as that would import Spark with this
        sink = session.context().accumulator("", rule)
        self._sinks.append(sink)

        def caught(work: T) -> Iterator[U]:
            try:
                yield from task(work)
            except InputError as fault:
                sink.add(str(fault))

        return caught

    def check(self) -> None:
        for sink in self._sinks:
            if sink.value:
                raise InputError(sink.value)


class _FirstMessage:
    """An accumulator's rule: the least message, so that it does not depend on the tasks' order."""

    def zero(self, _: str) -> str:
        return ""

    def addInPlace(self, one: str, other: str) -> str:
        return min(one, other) if one and other else one or other
