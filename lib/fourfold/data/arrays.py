"""Allocating and sorting arrays of millions of numbers, faster than NumPy does by default."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray


def pooled(size: int, dtype: DTypeLike) -> NDArray[Any]:
    """`np.empty`, from Arrow's memory pool.

    NumPy gets new pages from the system for each large array, so filling one takes up to 10 times
    as long.
    """
    return np.frombuffer(pa.allocate_buffer(int(size) * np.dtype(dtype).itemsize), dtype)


def zeroed(size: int, dtype: DTypeLike) -> NDArray[Any]:
    """`np.zeros`, in pooled memory."""
    array = pooled(size, dtype)
    array.fill(0)
    return array


def taken(values: NDArray[Any], at: NDArray[np.integer]) -> NDArray[Any]:
    """`values[at]` of a vector, in pooled memory. The indices are not checked."""
    return values.take(at, out=pooled(len(at), values.dtype), mode="clip")


def joined(arrays: Sequence[NDArray[Any]], dtype: DTypeLike) -> NDArray[Any]:
    """The arrays end to end, as one vector in pooled memory."""
    out = pooled(sum(each.size for each in arrays), dtype)
    return np.concatenate(arrays, axis=None, out=out, casting="unsafe") if arrays else out


def stable_order(values: NDArray[np.float64] | NDArray[np.int64]) -> NDArray[np.int64]:
    """A stable `argsort` of floats that are not NaN, or of integers that are not negative.

    NumPy sorts integers several times as fast as it orders floats. So each value's leading bits are
    sorted with its index in place of the rest, which leaves few values out of order.
    """
    if (values[1:] >= values[:-1]).all():
        return np.arange(len(values))
    if values.dtype == np.int64:
        order = np.left_shift(values, 63 - int(values.max()).bit_length())
    else:
        order = (values + 0.0).view(np.int64)  # without −0
        order ^= order >> 63 & np.iinfo(np.int64).max
    index = (1 << len(values).bit_length()) - 1
    order &= ~index
    order |= np.arange(len(values))
    order.sort()
    order &= index
    return taken(order, np.argsort(taken(values, order), kind="stable"))
