"""Bringing work and rows together: whichever is smaller is broadcast to the other."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from fourfold.data.blocks import Block
from fourfold.data.dataset import Dataset
from fourfold.execution import engine

Piece = TypeVar("Piece")
Part = TypeVar("Part")
Answer = TypeVar("Answer")

_BLOCKS_AT_ONCE = 32  # that a task holds while it streams its partition
_PIECES_AT_ONCE = 16  # that are broadcast to the rows in one job


def fits_broadcast(dataset: Dataset, limit: int) -> bool:
    return dataset.nbytes <= limit


def blocks_on_driver(dataset: Dataset, variables: NDArray[np.int32]) -> list[Block]:
    """The packed rows of some variables. Only for a table that `fits_broadcast`."""
    return dataset.blocks.map(lambda block: block.only(variables)).gather()


def over_rows(
    dataset: Dataset,
    variables: NDArray[np.int32],
    pieces: Sequence[Piece],
    partial: Callable[[Sequence[Block], Piece], Part],
    merge: Callable[[Part, Part], Part],
    finish: Callable[[Piece, Part], Answer],
    limit: int,
) -> list[Answer]:
    """For each piece of work, `finish` the merged `partial` answers of all the rows.

    `partial` sees some blocks, with only `variables` in them. Rows of up to `limit` bytes go to the
    pieces, a task for each core; otherwise the pieces go to the rows, and the parts are shuffled.
    """
    if not pieces:
        return []
    if fits_broadcast(dataset, limit):
        with engine().broadcast(blocks_on_driver(dataset, variables)) as blocks:
            # Dealt in turn, as neighbouring pieces tend to be equally heavy.
            hands = min(len(pieces), engine().cores)
            dealt = engine().distribute([list(enumerate(pieces))[i::hands] for i in range(hands)])
            answers = dealt.flat_map(
                lambda hand: ((i, finish(each, partial(blocks.value, each))) for i, each in hand)
            ).gather()
    else:
        answers = []
        for wave in _chunks(enumerate(pieces), _PIECES_AT_ONCE):
            answers += _at_the_rows(dataset, variables, dict(wave), partial, merge, finish)
    return [answer for _, answer in sorted(answers, key=lambda numbered: numbered[0])]


def _at_the_rows(
    dataset: Dataset,
    variables: NDArray[np.int32],
    pieces: dict[int, Piece],
    partial: Callable[[Sequence[Block], Piece], Part],
    merge: Callable[[Part, Part], Part],
    finish: Callable[[Piece, Part], Answer],
) -> list[tuple[int, Answer]]:
    with engine().broadcast(pieces) as sent:
        reducers = min(len(pieces), engine().cores)

        def parts(_: int, partition: Iterable[Block]) -> Iterable[tuple[tuple, tuple[int, Part]]]:
            merged: dict[int, Part] = {}
            for chunk in _chunks(partition, _BLOCKS_AT_ONCE):
                blocks = [block.only(variables) for block in chunk]
                for i, piece in sent.value.items():
                    part = partial(blocks, piece)
                    merged[i] = merge(merged[i], part) if i in merged else part
            return [((i % reducers, i), (i, part)) for i, part in merged.items()]

        def whole(group: list[tuple[int, Part]]) -> tuple[int, Answer]:
            i = group[0][0]
            return i, finish(sent.value[i], functools.reduce(merge, (part for _, part in group)))

        rows = engine().adopt(dataset.blocks)
        return rows.map_partitions(parts).regroup(reducers).map(whole).gather()


def is_slight(dataset: Dataset, bitset_passes: int) -> bool:
    """Whether so many passes over a column are done on the driver before a Spark job would be."""
    return dataset.blocks.is_on_driver and bitset_passes * (dataset.rows + 4096) < 2e11


def _chunks(items: Iterable[Piece], size: int) -> Iterator[list[Piece]]:
    stream = iter(items)
    while chunk := list(itertools.islice(stream, size)):
        yield chunk
