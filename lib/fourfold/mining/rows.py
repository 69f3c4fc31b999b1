"""Running tasks that need every row: the rows are broadcast if they fit, and else the tasks."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from fourfold.config import Settings
from fourfold.data.blocks import Block
from fourfold.data.dataset import Dataset
from fourfold.execution import engine
from fourfold.execution.partitions import Key
from fourfold.execution.threads import Threads

Batch = TypeVar("Batch")
Part = TypeVar("Part")
Answer = TypeVar("Answer")

_BLOCKS_AT_ONCE = 32  # that a task holds while it streams its partition
_BATCHES_AT_ONCE = 16  # that are broadcast to the rows in one job


def are_shared() -> bool:
    """Whether tasks use the driver's own memory, so that a broadcast costs nothing."""
    return isinstance(engine(), Threads)


def fits_broadcast(dataset: Dataset, limit: int) -> bool:
    """Whether every task gets all the rows. Threads share them, so only a lowered limit binds."""
    is_free = are_shared() and limit >= Settings.broadcast_limit
    return is_free or dataset.nbytes <= limit


def blocks_on_driver(dataset: Dataset, variables: NDArray[np.int32]) -> list[Block]:
    """The packed rows of some variables. Only for a table that `fits_broadcast`."""
    return dataset.blocks.map(lambda block: block.only(variables)).gather()


def over_rows(
    dataset: Dataset,
    variables: NDArray[np.int32],
    batches: Sequence[Batch],
    partial: Callable[[Any, Batch], Part],
    merge: Callable[[Part, Part], Part],
    finish: Callable[[Batch, Part], Answer],
    limit: int,
    prepare: Callable[[list[Block]], Any] = list,
) -> list[Answer]:
    """Map and reduce each batch of work over all the rows, and return an answer for each.

    `partial` computes a batch on some blocks, which hold only `variables` and have been through
    `prepare` once for all batches. `merge` adds up its results, and `finish` gets their total.
    """
    if not batches:
        return []
    if fits_broadcast(dataset, limit):
        with engine().broadcast(prepare(blocks_on_driver(dataset, variables))) as rows:
            return engine().run(lambda batch: finish(batch, partial(rows.value, batch)), batches)

    def at_the_rows(some: list[Batch]) -> list[Answer]:
        def parts(_: int, partition: Iterable[Block]) -> list[tuple[Key, tuple[int, Part]]]:
            totals: dict[int, Part] = {}
            for chunk in in_chunks(partition, _BLOCKS_AT_ONCE):
                blocks = prepare([block.only(variables) for block in chunk])
                for i, batch in enumerate(sent.value):
                    part = partial(blocks, batch)
                    totals[i] = merge(totals[i], part) if i in totals else part
            return [((i,), (i, part)) for i, part in totals.items()]

        def whole(group: list[tuple[int, Part]]) -> Answer:
            total = functools.reduce(merge, (part for _, part in group))
            return finish(sent.value[group[0][0]], total)

        with engine().broadcast(some) as sent:
            by_batch = engine().adopt(dataset.blocks).map_partitions(parts).regroup(len(some))
            return by_batch.map(whole).gather()

    return [answer for some in in_chunks(batches, _BATCHES_AT_ONCE) for answer in at_the_rows(some)]


def in_chunks(items: Iterable[Batch], size: int) -> Iterator[list[Batch]]:
    """Consecutive lists of up to `size` items."""
    stream = iter(items)
    while chunk := list(itertools.islice(stream, size)):
        yield chunk
