"""Moving values between pieces, by place or by hash, whichever side the pieces lie on."""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fourfold.cluster import tasks
from fourfold.cluster.pieces import Held, Pieces, Spread

T = TypeVar("T")

_WORTH_A_TASK = 2**20  # rows

_FEWEST_BUCKETS = 32  # so that one large partition does not become one large bucket

Place = tuple[int, ...]
"""A partition, and a position inside it. Places sort as the pieces do."""


def partitions(*pieces: Pieces) -> int:
    """How many partitions a shuffle of all these should have: 0 if they are all on the driver."""
    return sum(max(1, p.rdd().getNumPartitions()) for p in pieces if isinstance(p, Spread))


def placed(pieces: Pieces[T]) -> Pieces[tuple[Place, T]]:
    """Each piece with its place."""

    def number(partition: int, inside: Iterable[T]) -> Iterator[tuple[Place, T]]:
        return (((partition, i), piece) for i, piece in enumerate(inside))

    if isinstance(pieces, Held):
        return Held(number(0, pieces.pieces))
    return Spread(pieces.rdd().mapPartitionsWithIndex(number))


def regroup(count: int, *sources: Pieces[tuple[Place, T]]) -> Pieces[list[T]]:
    """Send values to their places among `count` partitions: one list for each place, in order."""

    def gather(ordered: Iterable[tuple[Place, T]]) -> Iterator[list[T]]:
        return ([value for _, value in group] for _, group in groupby(ordered, itemgetter(0)))

    if all(isinstance(each, Held) for each in sources):
        return Held(gather(sorted((x for s in sources for x in s.collect()), key=itemgetter(0))))
    rdds = [each.rdd() for each in sources]
    ordered = rdds[0].context.union(rdds).repartitionAndSortWithinPartitions(count, itemgetter(0))
    return Spread(ordered.mapPartitions(gather))


def over_all_cores(pieces: Pieces[T], rows_of: Callable[[T], int], rows: int) -> Pieces[T]:
    """The same kept pieces, dealt out again if they are many and lie in few partitions."""
    if isinstance(pieces, Held):
        return pieces
    count = min(tasks.cores(), rows // _WORTH_A_TASK)
    if 2 * partitions(pieces) > count:
        return pieces
    numbered = pieces.with_offsets(rows_of)
    dealt = regroup(count, numbered.map(lambda at: ((at[0] * count // rows, at[0]), at[1])))
    return dealt.flat_map(iter).keep()


def hashes(values: pa.Array | NDArray) -> NDArray[np.uint64]:
    """A 64-bit hash of each string or integer, the same on any machine. Integers never collide."""
    from pandas.util import hash_array

    plain = values.to_numpy(zero_copy_only=False) if isinstance(values, pa.Array) else values
    return hash_array(plain, categorize=False)


def buckets(keys: NDArray[np.uint64], count: int) -> Iterator[tuple[Place, NDArray[np.intp]]]:
    """Deal hashes into buckets among `count` partitions: each one's place, and their positions."""
    count = max(1, count)
    number = count * -(-_FEWEST_BUCKETS // count)
    bucket = (keys % np.uint64(number)).astype(np.min_scalar_type(number))
    order = np.argsort(bucket, kind="stable")
    parts = np.split(order, np.cumsum(np.bincount(bucket, minlength=number))[:-1])
    return (((i % count, i), part) for i, part in enumerate(parts) if len(part))
