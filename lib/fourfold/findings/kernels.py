"""The loops behind findings: each response's best patterns, and tables under conditions.

The strata here change with every finding and differ between responses, so the rows stay where they
are, and each word of a bitset is cut into segments, one for each stratum that has a row in it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fourfold.data.blocks import Block, Words, pack
from fourfold.data.patterns import Patterns
from fourfold.data.sets import Sets
from fourfold.data.simd import popcount
from fourfold.execution.jit import inline, lean_kernel

Integers = NDArray[np.int64]

_WORDS_AT_ONCE = 2**22  # of the bitsets that are laid out together


def leading(patterns: Patterns, order: Integers, most: int) -> tuple[Integers, Integers]:
    """The (response, pattern) pairs of each response's first `most` patterns in `order`."""
    sides = patterns.responses
    uses = np.repeat(np.bincount(patterns.side[order], minlength=sides.number), sides.sizes)
    quota = np.minimum(np.bincount(sides.items, uses), most).astype(np.int64)
    responses, which = np.empty((2, quota.sum()), np.int64)
    _lead(sides, patterns.side, order, quota, responses, which)
    return responses, which


@lean_kernel
def _lead(
    sides: Sets,
    side: NDArray,
    order: Integers,
    quota: Integers,
    responses: Integers,
    which: Integers,
) -> None:
    taken = 0
    for i in order:
        if taken == len(which):
            return
        for response in sides.items[sides.starts[side[i]] : sides.starts[side[i] + 1]]:
            if quota[response]:
                quota[response] -= 1
                responses[taken], which[taken] = response, i
                taken += 1


class Candidates(NamedTuple):
    """Candidate i is the one response `response[i]` with the variables `explanatory.at(i)`."""

    response: NDArray[np.int32]
    explanatory: Sets

    def take(self, which: Integers) -> "Candidates":
        return Candidates(self.response[which], self.explanatory.take(which))

    def pieces(self, size: int) -> Iterator["Candidates"]:
        for first in range(0, len(self.response), size):
            yield self.take(np.arange(first, min(first + size, len(self.response))))


class _Segments(NamedTuple):
    word: Integers
    level: Integers
    mask: Words


class _Layout(NamedTuple):
    """Candidates whose variables are numbered as the rows of `ones` and `zeros`."""

    candidates: Candidates
    ones: Words
    zeros: Words
    scratch: Words  # three bitsets


def own_tables(
    block: Block, levels: Integers, number: int, candidates: Candidates, pure: bool
) -> Integers:
    """Each candidate's table in each of `number` strata, given the stratum of every row."""
    tables, segments = (
        np.zeros((len(candidates.response), number, 4), np.int64),
        _cut(levels, number),
    )
    for first, layout in _layouts(block, candidates):
        _count_own(layout, segments, pure, tables[first:])
    return tables


def variable_tables(
    block: Block, levels: Integers, number: int, candidates: Candidates
) -> Integers:
    """Likewise for each variable of each candidate, among the rows where its others are on."""
    sets, segments = candidates.explanatory, _cut(levels, number)
    tables = np.zeros((len(sets.items), number, 4), np.int64)
    for first, layout in _layouts(block, candidates):
        _count_variables(layout, segments, tables[sets.starts[first] :])
    return tables


def _layouts(block: Block, candidates: Candidates) -> Iterator[tuple[int, _Layout]]:
    every, sets = pack(np.ones(block.rows, np.bool_)), candidates.explanatory
    step = max(1, _WORDS_AT_ONCE // len(every) // (int(sets.sizes.max(initial=0)) + 1))
    for i, (response, some) in enumerate(candidates.pieces(step)):
        used = np.bincount(np.concatenate([response, some.items])) > 0
        place, variables = np.cumsum(used, dtype=np.int32) - 1, np.flatnonzero(used)
        ones = block.ones.bitsets(variables)
        zeros = every & ~(ones | block.unknown.bitsets(variables))
        numbered = Candidates(place[response], Sets(some.starts, place[some.items]))
        yield i * step, _Layout(numbered, ones, zeros, np.empty((3, len(every)), np.uint64))


def _cut(levels: Integers, number: int) -> _Segments:
    word, level = np.empty((2, len(levels)), np.int64)
    segments = _Segments(word, level, np.empty(len(levels), np.uint64))
    size = _fill_segments(levels, np.full(number, -1), segments)
    return _Segments(word[:size], level[:size], segments.mask[:size])


@lean_kernel
def _fill_segments(levels: Integers, latest: Integers, segments: _Segments) -> int:
    """Return how many segments there are. `latest` follows each stratum's last one."""
    size = first = 0
    for row in range(len(levels)):
        level = levels[row]
        if row & 63 == 0:
            first = size
        if latest[level] < first:
            segments.word[size], segments.level[size], segments.mask[size] = row >> 6, level, 0
            latest[level] = size
            size += 1
        segments.mask[latest[level]] |= np.uint64(1) << np.uint64(row & 63)
    return size


@lean_kernel
def _count_own(layout: _Layout, segments: _Segments, pure: bool, tables: Integers) -> None:
    (response, sets), on, off = layout.candidates, layout.scratch[0], layout.scratch[1]
    for i in range(len(response)):
        for w in range(len(on)):
            on[w] = off[w] = ~np.uint64(0)
        for variable in sets.items[sets.starts[i] : sets.starts[i + 1]]:
            ones, zeros = layout.ones[variable], layout.zeros[variable]
            for w in range(len(on)):
                on[w] &= ones[w]
                off[w] &= zeros[w] if pure else zeros[w] | ones[w]
        for w in range(len(on)):
            off[w] &= ~on[w]
        _add(segments, layout.ones[response[i]], layout.zeros[response[i]], on, off, tables[i])


@lean_kernel
def _count_variables(layout: _Layout, segments: _Segments, tables: Integers) -> None:
    response, sets = layout.candidates
    on, but_one, off = layout.scratch[0], layout.scratch[1], layout.scratch[2]
    for i in range(len(response)):
        for w in range(len(on)):
            on[w], but_one[w] = ~np.uint64(0), 0
        for variable in sets.items[sets.starts[i] : sets.starts[i + 1]]:
            ones = layout.ones[variable]
            for w in range(len(on)):
                but_one[w] = but_one[w] & ones[w] | on[w] & ~ones[w]
                on[w] &= ones[w]
        for j in range(sets.starts[i], sets.starts[i + 1]):
            zeros = layout.zeros[sets.items[j]]
            for w in range(len(on)):
                off[w] = but_one[w] & zeros[w]
            _add(segments, layout.ones[response[i]], layout.zeros[response[i]], on, off, tables[j])


@inline
def _add(
    segments: _Segments, top: Words, bottom: Words, left: Words, right: Words, table: Integers
) -> None:
    if len(table) == 1:  # the usual case, in a loop that vectorises
        a = b = c = d = 0
        for w in range(len(top)):
            a, b = a + popcount(top[w] & left[w]), b + popcount(top[w] & right[w])
            c, d = c + popcount(bottom[w] & left[w]), d + popcount(bottom[w] & right[w])
        table[0, 0], table[0, 1], table[0, 2], table[0, 3] = a, b, c, d
        return
    for s in range(len(segments.word)):
        at, level, mask = (
            np.uint64(segments.word[s]),
            np.uint64(segments.level[s]),
            segments.mask[s],
        )
        upper, lower, on, off = top[at] & mask, bottom[at] & mask, left[at], right[at]
        table[level, 0] += popcount(upper & on)
        table[level, 1] += popcount(upper & off)
        table[level, 2] += popcount(lower & on)
        table[level, 3] += popcount(lower & off)
