"""Groups of rows within which a response may be permuted, when variables have blanks.

A pattern is tested on the rows where its variables are known. If the response is more common
there than elsewhere, a permutation of all the rows leaves too few 1s in them, and finds too
little. So rows are exchanged only if their blanks predict the same rate of the response.

Rows with identical blanks are exactly exchangeable, but where blanks are scattered no two rows
have the same, and nothing could be permuted. Such rows are split in two, again and again, for as
long as their blanks predict the response. Only the blanks and the response decide the groups.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from fourfold.data.blocks import Block, unpack
from fourfold.data.ordering import group_rows
from fourfold.data.types import Floats, Integers

_FEW_PATTERNS = 16  # each pattern of blanks is a group if there are at most so many,
_ROWS_PER_PATTERN = 10  # with at least so many rows on average
_GLOBAL_Z = 1.0  # lenient, as a needless split costs little power, and a missed one validity
_COLUMN_ALPHA = 0.1  # for all the single columns together
_CELLS_AT_ONCE = 2**20


class _Blanks(NamedTuple):
    """Distinct patterns of blanks, with the rows and the response's 1s that have each."""

    bits: NDArray[np.uint8]  # [patterns, bytes]: a bit for each column
    rows: Floats
    ones: Floats

    def chunks(self) -> Iterator[tuple[slice, Floats]]:
        """The patterns as 0/1 matrices of a bounded size."""
        step = max(1, _CELLS_AT_ONCE // (8 * self.bits.shape[1]))
        for span in (slice(start, start + step) for start in range(0, len(self.bits), step)):
            yield span, np.unpackbits(self.bits[span], axis=1).astype(np.float64)


def blanks_by_row(blocks: Sequence[Block], variables: NDArray[np.int32]) -> Integers:
    """[rows, words]: for each row, a bit for each distinct set of rows that a variable lacks."""
    stored = np.concatenate([x for b in blocks for x in (b.unknown.dense, b.unknown.sparse)])
    gapped = np.intersect1d(variables, stored)
    bitsets = np.hstack([block.unknown.bitsets(gapped) for block in blocks])
    distinct = gapped[group_rows(bitsets.view(np.int64)).first]
    flags = (unpack(block.unknown.bitsets(distinct), block.rows) for block in blocks)
    parts = [np.packbits(np.ascontiguousarray(each.T), axis=1) for each in flags]
    octets = np.zeros((sum(map(len, parts)), 8 * (len(distinct) // 64 + 1)), np.uint8)
    octets[:, : parts[0].shape[1]] = np.vstack(parts)
    return octets.view(np.int64)


def exchangeable_groups(blanks: Integers, strata: Integers, response: NDArray) -> Integers:
    """Each row's group, for rows sorted by stratum. Groups subdivide the strata, in their order."""
    pattern, first = group_rows(blanks, strata)
    bits, rows = blanks[first].view(np.uint8), np.bincount(pattern).astype(np.float64)
    ones = np.bincount(pattern, response).astype(np.float64)
    pending = np.split(np.arange(len(first)), np.flatnonzero(np.diff(strata[first])) + 1)[::-1]
    group, groups = np.empty(len(first), np.int64), 0
    while pending:
        members = pending.pop()
        if len(members) <= min(_FEW_PATTERNS, rows[members].sum() / _ROWS_PER_PATTERN):
            group[members], groups = groups + np.arange(len(members)), groups + len(members)
            continue
        upper = _split(_Blanks(bits[members], rows[members], ones[members]))
        if upper.any() and not upper.all():
            pending += [members[upper], members[~upper]]
        else:
            group[members], groups = groups, groups + 1
    return group[pattern]


def _split(blanks: _Blanks) -> NDArray[np.bool_]:
    """Divide the patterns by a predictor of the response. All False if the blanks offer none.

    The first predictor is a score over all the columns, each weighted by its covariance with the
    response. A row's own response is left out of its score, or enough columns would predict
    anything. The second predictor is the best single column.
    """
    bits, rows, ones = blanks
    total, rate = rows.sum(), ones.sum() / rows.sum()
    variance, residual = rate * (1 - rate), ones - rate * rows
    sums = sum(np.stack([rows[span], residual[span]]) @ x for span, x in blanks.chunks())
    mean, covariance = np.asarray(sums) / [[total], [1]]
    varies = (mean > 0) & (mean < 1)
    if not variance or not varies.any():
        return np.zeros(len(rows), np.bool_)

    weights = np.column_stack([covariance, 1 - 2 * mean])
    products = np.vstack([x @ weights for _, x in blanks.chunks()])
    score, leverage = products[:, 0] - mean @ covariance, products[:, 1] + mean @ mean
    if_one, if_zero = score - leverage * (1 - rate), score + leverage * rate
    statistic = (1 - rate) * ones @ if_one - rate * (rows - ones) @ if_zero
    squares = ones @ if_one**2 + (rows - ones) @ if_zero**2
    if statistic > _GLOBAL_Z * np.sqrt(2 * variance * squares):  # 2: each pair of rows counts twice
        return score - leverage * residual / rows > 0

    z = np.zeros(len(mean))
    z[varies] = np.abs(covariance[varies]) / np.sqrt(total * variance * (mean - mean**2)[varies])
    if z.max() > -ndtri(_COLUMN_ALPHA / 2 / varies.sum()):
        byte, bit = divmod(int(z.argmax()), 8)
        return np.unpackbits(bits[:, byte, None], axis=1)[:, bit] == 1
    return np.zeros(len(rows), np.bool_)
