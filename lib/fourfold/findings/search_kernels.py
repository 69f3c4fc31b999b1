"""The best conditions to add to rules, from histograms of the residuals over each rule's rows."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fourfold.data.blocks import Words
from fourfold.data.sets import Sets
from fourfold.data.simd import lowest_bit
from fourfold.execution.jit import inline, kernel, lean_kernel
from fourfold.findings.cohort_kernels import Codes, Floats, Integers
from fourfold.findings.rules import EQUAL, FIRST, OPERATORS

Sums = NDArray[np.complex128]
"""A residual and its variance, as the two parts of a number, so that one addition sums both."""


class Binned(NamedTuple):
    """The rows as the search reads them. The bins of all predictors lie one after another."""

    codes: Codes  # [rows, predictors that are not items]
    items: Sets
    starts: Integers  # the first bin of each predictor, and then the end
    cost: Floats  # of each condition
    least_cost: Floats  # [predictors, operators]


class Residuals(NamedTuple):
    """What a model leaves unexplained."""

    rows: Sums
    known: Floats  # for each predictor, the variance over the rows where it is known,
    shift: Floats  # and their residuals per unit of it
    step: float  # by how much a case raises a residual; for a number, its skewness
    rate: float  # by how much a non-case lowers one; 0 unless the response is binary
    sign: float  # 1 or −1 where only that direction counts, else 0


@inline
def rows_with_all(bitsets: Words, members: NDArray[np.integer], rows: NDArray[np.uint32]) -> int:
    """List the rows that are in all the bitsets `members`, and return their number."""
    found = 0
    for w in range(bitsets.shape[1]):
        word = ~np.uint64(0)
        for member in members:
            word &= bitsets[np.uint64(member), w]
        while word:
            rows[np.uint64(found)] = w * 64 + lowest_bit(word)
            word, found = word & (word - np.uint64(1)), found + 1
    return found


@lean_kernel
def histogram(table: Binned, residuals: Sums, rows: NDArray[np.uint32], bins: Sums) -> complex:
    """Sum the residuals of some rows in each bin, and return their total."""
    total = 0j
    for k in range(len(bins)):
        bins[k] = 0
    for row in rows:
        own, codes = residuals[row], table.codes[row]
        total += own
        for j in range(len(codes)):
            bins[np.uint64(table.starts[j]) + codes[j]] += own
        for k in range(table.items.starts[row], table.items.starts[row + np.uint32(1)]):
            bins[np.uint64(table.starts[np.uint32(table.items.items[k])] + FIRST)] += own
    return total


@kernel
def best_children(
    table: Binned,
    residuals: Residuals,
    bitsets: Words,
    parents: Integers,
    shifts: Floats,
    conditions: Integers,
    merits: Floats,
) -> None:
    """For each parent, the conditions whose evidence most exceeds their cost, best first.

    A parent lists its `bitsets`, and has the largest of its predictors' `shifts`. Each predictor
    and operator gives one condition at most. `merits` must start at minus infinity.
    """
    rows = np.empty(len(table.codes), np.uint32)
    bins = np.empty(table.starts[-1], np.complex128)
    best, where = np.empty(4), np.zeros(4, np.int64)
    for p in range(len(parents)):
        size = rows_with_all(bitsets, parents[p], rows)
        parent = histogram(table, residuals.rows, rows[:size], bins)
        for j in range(len(table.starts) - 1):
            shift = residuals.shift[j] if abs(residuals.shift[j]) > abs(shifts[p]) else shifts[p]
            best[0] = best[1] = best[2] = best[3] = merits[p, -1]
            _scan(table, residuals, bins, j, parent, shift, best, where)
            for operator in range(4):
                _insert(conditions[p], merits[p], where[operator], best[operator])


@inline
def _scan(
    table: Binned,
    residuals: Residuals,
    bins: Sums,
    j: int,
    parent: complex,
    shift: float,
    best: Floats,
    where: Integers,
) -> None:
    """Raise each operator's `best` merit to that of predictor j's best code, if that is higher."""
    start, stop = np.uint64(table.starts[j]), np.uint64(table.starts[j + 1])
    whole, known = parent - bins[start], residuals.known[j]
    for operator in range(4):
        if table.least_cost[j, operator] == np.inf:
            continue
        below, bar = 0j, best[operator] + table.least_cost[j, operator]
        for k in range(start + np.uint64(FIRST), stop):
            below = below + bins[k] if operator < EQUAL else bins[k]
            part = whole - below if operator & 1 else below
            score, product = part.real - shift * part.imag, part.imag * (known - part.imag)
            # The evidence is at most twice the normal one, which spares most cuts the rest.
            if score * score * known <= product * bar or score * residuals.sign < 0:
                continue
            if not (bins[k].imag and product > 0 and 1e-9 < part.imag / whole.imag < 1 - 1e-9):
                continue
            condition = np.int64(k) * OPERATORS + operator
            cost, u = table.cost[np.uint64(condition)], score * known / product
            light = max(0.0, (residuals.rate - residuals.step) * (1 - 2 * part.imag / known) * u)
            if score * u * (1 + light + u * u / 8) > 2 * (best[operator] + cost):
                merit = evidence(residuals, score, part.imag, known) - cost
                if merit > best[operator]:
                    best[operator], where[operator] = merit, condition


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
    rows, variance = np.empty(len(residuals.rows), np.uint32), residuals.known.max()
    for i in range(len(rules)):
        total = 0j
        for row in rows[: rows_with_all(bitsets, rules[i], rows)]:
            total += residuals.rows[row]
        counts = 1e-9 < total.imag / variance < 1 - 1e-9 and total.real * residuals.sign >= 0
        found[i] = evidence(residuals, total.real, total.imag, variance) if counts else 0.0


@lean_kernel
def sum_over_rows(bitsets: Words, sets: Sets, union: bool, by_row: Floats, sums: Floats) -> None:
    """For each set, add up `by_row` over the rows that are in all its bitsets, or in any."""
    flip = ~np.uint64(0) if union else np.uint64(0)
    for i in range(len(sums)):
        members, own = sets.items[sets.starts[i] : sets.starts[i + 1]], sums[i]
        for w in range(bitsets.shape[1]):
            word = ~np.uint64(0)
            for member in members:
                word &= bitsets[np.uint32(member), w] ^ flip
            word ^= flip
            while word:
                row = by_row[np.uint64(w * 64 + lowest_bit(word))]
                for k in range(len(own)):
                    own[k] += row[k]
                word &= word - np.uint64(1)
