"""Arrow strings as bytes, and their dictionary encoding."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fourfold.data.arrays import pooled, zeroed
from fourfold.data.types import Indices

KERNELS_FROM = 100_000
"""The entries from which kernels are used. A small table is not worth loading or compiling them."""

LONG_VOCABULARY = 10_000
"""The distinct values that show a table not to be small."""

_DIGITS_AS_ONES = bytes.maketrans(b"0123456789", b"1" * 10)


class Bytes(NamedTuple):
    """The characters of strings, for tests that are cheaper than a regular expression."""

    offsets: Indices
    data: NDArray[np.uint8]

    @classmethod
    def of(cls, strings: pa.Array) -> "Bytes":
        _, offsets, data = strings.buffers()
        starts = np.frombuffer(offsets, np.int32, len(strings) + 1, 4 * strings.offset)
        return cls(starts, np.frombuffer(data or b"\0", np.uint8))

    def at(self, position: int) -> NDArray[np.uint8]:
        """Each string's byte at a position, counted from the end if negative. It may be beyond."""
        starts = self.offsets[:-1] if position >= 0 else self.offsets[1:]
        return self.data.take(starts + position, mode="clip")

    def occurrences(self, character: str, rows: int) -> NDArray[np.int64]:
        """How often a character occurs in each run of `rows` strings."""
        found, bounds = self.data == ord(character), self.offsets[::rows].tolist()
        return np.array([np.count_nonzero(found[a:b]) for a, b in pairwise(bounds)])

    def is_visible_ascii(self) -> bool:
        """Whether the strings hold no spaces, no control characters and nothing beyond ASCII."""
        used = self.data[self.offsets[0] : self.offsets[-1]]
        return bool(used.view(np.int8).min(initial=127) > ord(" "))


def shapes_of(strings: pa.Array) -> pa.DictionaryArray:
    """The strings with each digit as 1, so that serial numbers and dates have few values."""
    offsets, data = Bytes.of(strings)
    ones = data[: offsets[-1]].tobytes().translate(_DIGITS_AS_ONES)
    buffers = pa.py_buffer(offsets), pa.py_buffer(ones)
    return pa.StringArray.from_buffers(len(strings), *buffers).dictionary_encode()


def dictionary_encoded(array: pa.Array, least: int | None = None) -> pa.DictionaryArray:
    """As Arrow's `dictionary_encode`, which takes 2 to 3 times as long on many short strings.

    They are many from `least` on, which is by default `KERNELS_FROM`.
    """
    if len(array) < (least or KERNELS_FROM) or not _suits_kernel(array):
        return array.dictionary_encode()
    codes, firsts = _encoded(array)
    return pa.DictionaryArray.from_arrays(pa.array(codes), array.take(firsts), safe=False)


def positions_in(values: pa.Array, known: pa.Array) -> Indices:
    """The index of each value in `known`; −1 for a null or a value that is not there."""
    is_long = len(known) >= LONG_VOCABULARY and values.type == known.type
    if is_long and _suits_kernel(both := pa.concat_arrays([known, values])):
        codes, firsts = _encoded(both)
        firsts[firsts >= len(known)] = -1
        return firsts.take(codes[len(known) :])
    return pc.index_in(values, known, skip_nulls=True).fill_null(-1).to_numpy()


def counts_of(codes: Indices, size: int) -> NDArray[np.int64]:
    """How often each code below `size` occurs. −1 is not counted."""
    if len(codes) < KERNELS_FROM:
        return np.bincount(codes + 1, minlength=size + 1)[1:]
    from fourfold.io.string_kernels import count_codes  # 4 times as fast

    counts = np.zeros(size + 1, np.int64)
    count_codes(read_only(codes), counts)
    return counts[1:]


def read_only(indices: NDArray[np.integer]) -> Indices:
    """Indices as kernels take them: Numba would compile again for writable ones."""
    view = np.ascontiguousarray(indices, np.int32).view()
    view.flags.writeable = False
    return view


def _suits_kernel(array: pa.Array) -> bool:
    is_text = pa.types.is_string(array.type)
    return is_text and not array.null_count and len(Bytes.of(array).data) >= 8


def _encoded(strings: pa.Array) -> tuple[Indices, Indices]:
    """Each string's code, and the first string that has each code."""
    from fourfold.io.string_kernels import encode

    offsets, data = Bytes.of(strings)
    words = np.ndarray(len(data) - 7, np.uint64, data, strides=(1,))
    words.flags.writeable = False
    slots = zeroed(1 << (3 * len(strings) // 2).bit_length(), np.int32)
    keys, firsts, codes = (pooled(len(strings), each) for each in (np.uint64, np.int32, np.int32))
    count = encode(read_only(offsets), words, slots, keys, firsts, codes)
    return codes, firsts[:count]
