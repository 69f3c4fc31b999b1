"""Splitting the lines of a wide table into columns.

Arrow's reader spends 10 µs on each column of each block, which makes it 5 times as slow as this on
50,000 columns. Anything but even lines in standard quoting is left to Arrow.
"""

import numpy as np
from numpy.typing import NDArray

from fourfold.data.types import Octets
from fourfold.execution.jit import lean_kernel

u64 = np.uint64


@lean_kernel
def split_lines(
    text: Octets,
    delimiter: int,
    quote: int,
    cursors: NDArray[np.int64],
    ends: NDArray[np.int64],
    offsets: NDArray[np.int32],
    cells: Octets,
) -> bool:
    """Copy the cells, column by column, into the buffers of an Arrow array of strings.

    Line i runs from `cursors[i]` to `ends[i]`. Returns whether each has just the cells for which
    `offsets` has room.
    """
    size, cell = 0, 0
    while cell < len(offsets) - 1:
        for line in range(len(ends)):
            at, end = cursors[u64(line)], ends[u64(line)]
            if at > end:
                return False
            if at < end and text[u64(at)] == quote:
                while True:  # a doubled quote mark stands for one
                    at += 1
                    if at >= end:
                        return False
                    if text[u64(at)] == quote:
                        at += 1
                        if at == end or text[u64(at)] != quote:
                            break
                    cells[u64(size)] = text[u64(at)]
                    size += 1
            while at < end and text[u64(at)] != delimiter:
                cells[u64(size)] = text[u64(at)]
                size, at = size + 1, at + 1
            cell += 1
            cursors[u64(line)], offsets[u64(cell)] = at + 1, size
    unfinished = 0
    for line in range(len(ends)):
        unfinished += cursors[line] <= ends[line]
    return unfinished == 0
