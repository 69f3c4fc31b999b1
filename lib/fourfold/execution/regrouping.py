"""Moving values between pieces, by place or by hash, whichever side the pieces lie on."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fourfold.execution import Partitions, engine

T = TypeVar("T")

_WORTH_A_TASK = 2**20  # rows

_FEWEST_BUCKETS = 32  # so that one large partition does not become one large bucket

Place = tuple[int, ...]
"""A partition, and a position inside it. Places sort as the pieces do."""


def partitions(*pieces: Partitions) -> int:
    """How many partitions a shuffle of all these should have."""
    return sum(max(1, each.count) for each in pieces)


def placed(pieces: Partitions[T]) -> Partitions[tuple[Place, T]]:
    """Each piece with its place."""
    return pieces.map_partitions(lambda at, some: (((at, i), x) for i, x in enumerate(some)))


def regroup(count: int, first: Partitions, *others: Partitions) -> Partitions[list]:
    return first.regroup(count, *others)


def over_all_cores(pieces: Partitions[T], rows_of: Callable[[T], int], rows: int) -> Partitions[T]:
    """The same kept pieces, dealt out again if they are many and lie in few partitions."""
    if pieces.is_on_driver:
        return pieces
    count = min(engine().cores, rows // _WORTH_A_TASK)
    if 2 * partitions(pieces) > count:
        return pieces
    numbered = pieces.with_offsets(rows_of)
    dealt = regroup(count, numbered.map(lambda at: ((at[0] * count // rows, at[0]), at[1])))
    return dealt.flat_map(iter).cache()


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
