"""The best conditions to add to rules, from histograms of the residuals over each rule's rows."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fourfold.data.sets import Sets
from fourfold.data.simd import lowest_bit, popcount, prefetch
from fourfold.data.types import Floats, Integers, Octets, Words
from fourfold.execution.jit import inline, kernel, lean_kernel
from fourfold.findings.rules import BLANK, EQUAL, FIRST, OPERATORS

HALF = 32
"""The bits of a `Sums` integer that hold the variance. The residual is in those above."""

_AHEAD = 8  # rows, that are fetched into the cache before they are needed


class Binned(NamedTuple):
    """The rows as the search reads them. The bins of all predictors lie one after another."""

    codes: Octets  # [rows, predictors that are not items]
    items: Sets
    starts: Integers  # the first bin of each predictor, and then the end
    tiles: Integers  # the first predictor of each run whose bins fit the cache, and then the end
    cost: Floats  # of each condition
    least_cost: Floats  # [predictors, operators]


class Sums(NamedTuple):
    """Residuals and their variances, rounded so that each pair is one integer.

    One addition then sums both, and a sum is exact, so it can be had by subtraction.
    """

    rows: Integers
    bins: Integers  # over all the rows
    total: int
    residual_unit: float
    variance_unit: float

    def unpacked(self, pairs: Any) -> tuple[Any, Any]:
        """The residual and the variance of one integer, or of an array of them."""
        return (pairs >> HALF) * self.residual_unit, (pairs & (1 << HALF) - 1) * self.variance_unit


_unpacked = inline(Sums.unpacked)


class Residuals(NamedTuple):
    """What a model leaves unexplained."""

    sums: Sums
    known: Floats  # for each predictor, the variance over the rows where it is known,
    shift: Floats  # and their residuals per unit of it
    step: float  # by how much a case raises a residual; for a number, its skewness
    rate: float  # by how much a non-case lowers one; 0 unless the response is binary
    sign: float  # 1 or −1 where only that direction counts, else 0


@inline
def _intersect(bitsets: Words, members: Integers, bits: Words) -> int:
    """Set the `bits` that are in all the bitsets `members`, and return their number."""
    found = 0
    for w in range(len(bits)):
        word = ~np.uint64(0)
        for member in members:
            word &= bitsets[np.uint64(member), w]
        bits[w], found = word, found + popcount(word)
    return found


@inline
def _list_rows(bits: Words, are_set: bool, rows: NDArray[np.uint32]) -> int:
    """List the rows whose bits are set, or the others, and count them. `rows` has room for all."""
    found, flip = 0, np.uint64(0) if are_set else ~np.uint64(0)
    for w in range(len(bits)):
        word = bits[w] ^ flip
        while word != 0 and w * 64 + lowest_bit(word) < len(rows):
            rows[np.uint64(found)] = w * 64 + lowest_bit(word)
            word, found = word & (word - np.uint64(1)), found + 1
    return found


@lean_kernel
def histogram(
    table: Binned, tile: int, by_row: Integers, rows: NDArray[np.uint32], bins: Integers
) -> None:
    """Sum `by_row` over some rows, in each bin of a tile. Its first bin is `bins[0]`."""
    first, stop = table.tiles[tile], table.tiles[tile + 1]
    starts, base = table.starts[first:stop], table.starts[first]
    for k in range(table.starts[stop] - base):
        bins[k] = 0
    if first < table.codes.shape[1]:
        for i, row in enumerate(rows):
            ahead = np.int64(rows[min(i + _AHEAD, len(rows) - 1)]) * table.codes.shape[1]
            for j in range(first, stop + 63, 64):  # this halves the time
                prefetch(table.codes, ahead + min(j, stop - 1))
            own, codes = by_row[row], table.codes[row][first:stop]
            for j in range(len(codes)):
                bins[np.uint64(starts[j] - base) + codes[j]] += own
        return
    for row in rows:  # the items are the last tile
        own = by_row[row]
        for item in table.items.items[table.items.starts[row] : table.items.starts[row + 1]]:
            bins[np.uint64(table.starts[np.uint32(item)] - base + FIRST)] += own


@kernel
def best_children(
    table: Binned,
    residuals: Residuals,
    bitsets: Words,
    parents: Integers,
    shifts: Floats,
    conditions: Integers,
    merits: Floats,
    bins: Integers,
) -> None:
    """For each parent, the conditions whose evidence most exceeds their cost, best first.

    A parent lists its `bitsets`, and has the largest of its predictors' `shifts`. Each predictor
    and operator gives one condition at most. `merits` must start at minus infinity, and `bins`
    have room for any tile.
    """
    sums, starts = residuals.sums, table.starts
    bits, room = np.empty(bitsets.shape[1], np.uint64), np.empty(len(sums.rows), np.uint32)
    for p in range(len(parents)):
        is_small = 2 * _intersect(bitsets, parents[p], bits) <= len(room)
        rows, parent = room[: _list_rows(bits, is_small, room)], 0
        for row in rows:
            parent += sums.rows[row]
        if not is_small:  # the other rows are fewer, and are taken from all
            parent = sums.total - parent
        for tile in range(len(table.tiles) - 1):
            first, stop = table.tiles[tile], table.tiles[tile + 1]
            histogram(table, tile, sums.rows, rows, bins)
            if not is_small:
                for k, whole in enumerate(sums.bins[starts[first] : starts[stop]]):
                    bins[k] = whole - bins[k]
            _scan(table, residuals, bins, tile, parent, shifts[p], conditions[p], merits[p])


@inline
def _scan(
    table: Binned,
    residuals: Residuals,
    bins: Integers,
    tile: int,
    parent: int,
    shift: float,
    conditions: Integers,
    merits: Floats,
) -> None:
    """Offer the best code of each of a tile's predictors and operators to a parent's list."""
    first = table.tiles[tile]
    for j in range(np.uint64(first), np.uint64(table.tiles[tile + 1])):
        own = bins[table.starts[j] - table.starts[first] :]
        larger = residuals.shift[j] if abs(residuals.shift[j]) > abs(shift) else shift
        for operator in range(4):
            if table.least_cost[j, operator] < np.inf:
                best = _best_code(table, residuals, own, j, operator, parent, larger, merits[-1])
                _insert(conditions, merits, *best)


@inline
def _best_code(
    table: Binned,
    residuals: Residuals,
    bins: Integers,
    j: int,
    operator: int,
    parent: int,
    shift: float,
    best: float,
) -> tuple[int, float]:
    """The condition of most merit on predictor j, and that merit, if it is above `best`."""
    start, known, where, below = table.starts[j], residuals.known[j], 0, 0
    whole, bar = parent - bins[BLANK], best + table.least_cost[j, operator]
    for k in range(np.uint64(FIRST), np.uint64(table.starts[j + np.uint64(1)] - start)):
        below = below + bins[k] if operator < EQUAL else bins[k]
        part = whole - below if operator & 1 else below
        score, variance = _unpacked(residuals.sums, part)
        score, product = score - shift * variance, variance * (known - variance)
        # The evidence is at most twice the normal one, which spares most cuts the rest.
        if score * score * known <= product * bar or score * residuals.sign < 0:
            continue
        if not (bins[k] and product > 0 and part != whole):
            continue
        condition = (start + np.int64(k)) * OPERATORS + operator
        cost, u = table.cost[np.uint64(condition)], score * known / product
        light = max(0.0, (residuals.rate - residuals.step) * (1 - 2 * variance / known) * u)
        if score * u * (1 + light + u * u / 8) > 2 * (best + cost):
            merit = evidence(residuals, score, variance, known) - cost
            if merit > best:
                best, where = merit, condition
    return where, best


@inline
def evidence(residuals: Residuals, score: float, variance: float, whole: float) -> float:
    """The log-likelihood ratio of a group against the other rows, if all had the same mean.

    For a small group or a rare outcome, score² / 2 variance would be far off.
    """
    found = 0.0
    for own, size in ((score, variance), (-score, whole - variance)):
        found += (1 - residuals.rate) * _bennett(own, size, residuals.step)
        found += residuals.rate * _bennett(-own, size, residuals.rate)
    return found


@inline
def _bennett(score: float, variance: float, step: float) -> float:
    """The exponent of Bennett's inequality, which is exact for a Poisson count times `step`."""
    u = step * score / variance
    if abs(u) < 0.1:
        return score * score / variance * (1 / 2 - u / 6 + u * u / 12)
    return variance / step**2 * ((1 + u) * math.log1p(u) - u if u > -1 else u * u)


@inline
def _insert(conditions: Integers, merits: Floats, condition: int, merit: float) -> None:
    """Put a condition in its place in a list that is sorted by merit, if it belongs there."""
    at = len(merits) - 1
    if merit > merits[at]:
        while at and merits[at - 1] < merit:
            conditions[at], merits[at], at = conditions[at - 1], merits[at - 1], at - 1
        conditions[at], merits[at] = condition, merit


@kernel
def rule_evidence(residuals: Residuals, bitsets: Words, rules: Integers, found: Floats) -> None:
    """The evidence for whole rules, each of which lists its `bitsets`."""
    sums, whole = residuals.sums, _unpacked(residuals.sums, residuals.sums.total)[1]
    bits, room = np.empty(bitsets.shape[1], np.uint64), np.empty(len(sums.rows), np.uint32)
    for i in range(len(rules)):
        total = 0
        _intersect(bitsets, rules[i], bits)
        for row in room[: _list_rows(bits, True, room)]:
            total += sums.rows[row]
        score, variance = _unpacked(sums, total)
        counts = 0 < variance < whole and score * residuals.sign >= 0
        found[i] = evidence(residuals, score, variance, whole) if counts else 0.0


@kernel
def sum_over_rows(bitsets: Words, sets: Sets, union: bool, by_row: Floats, sums: Floats) -> None:
    """For each set, add up `by_row` over the rows that are in all its bitsets, or in any."""
    flip = ~np.uint64(0) if union else np.uint64(0)
    step = 1 + 1024 // by_row.shape[1]  # words, whose rows then stay in the cache for all the sets
    words, room = np.empty(step, np.uint64), np.empty(64 * step, np.uint32)
    for first in range(0, bitsets.shape[1], step):
        bits, block = words[: bitsets.shape[1] - first], by_row[64 * first :]
        for i in range(len(sums)):
            bits[:] = ~np.uint64(0)
            for member in sets.items[sets.starts[i] : sets.starts[i + 1]]:
                own = bitsets[member][first:]
                for w in range(len(bits)):
                    bits[w] &= own[w] ^ flip
            _add_rows(block, room[: _list_rows(bits, not union, room[: len(block)])], sums[i])


@inline
def _add_rows(values: Floats, rows: NDArray[np.uint32], sums: Floats) -> None:
    """Four at a time, as each addition to `sums` must wait for the one before."""
    for i in range(0, len(rows) - 3, 4):
        a, b, c, d = values[rows[i]], values[rows[i + 1]], values[rows[i + 2]], values[rows[i + 3]]
        for k in range(len(sums)):
            sums[k] += (a[k] + b[k]) + (c[k] + d[k])
    for row in rows[len(rows) & ~3 :]:
        for k in range(len(sums)):
            sums[k] += values[row, k]
