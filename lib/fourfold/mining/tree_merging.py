"""Database reduction, as in LCM: rebuild a node's bitsets from its own rows, merging equal ones.

Rows that agree on every open entry stay together in the whole subtree, so they become one row with
a weight. A blocked entry is kept for it only if all of them have that item. Weights are stored in
binary: a row of weight 5 is written among the rows that count once, and again among those that
count four times.

Without it, a run on 300,000 rows of 120 variables takes 7 times as long.
"""

import math
from typing import NamedTuple

import numpy as np

from fourfold.data.blocks import VECTOR
from fourfold.data.hashing import GOLDEN
from fourfold.data.simd import any_set, load, lowest_bit, popcounts, splat, store, total
from fourfold.data.types import Words
from fourfold.execution.jit import inline
from fourfold.mining.tree_state import Record, Walk, has_room

_TILE = 64 * VECTOR  # the words of 64 entries in a vector of rows, or of those rows when transposed
_TABLE_BITS = 16  # a table that stays in the cache; a collision only loses a merge
_LEAST_WIDTH = 3 * VECTOR
_LEAST_NODES = 150  # a smaller subtree does not repay the merging


class _Scratch(NamedTuple):
    """Places in `words`. A record is a row's bit for each entry (open first), and its weight."""

    tiles: int
    table: int
    table_bits: int
    records: int
    length: int  # words of bits in a record


@inline
def merge_if_worthwhile(walk: Walk, level: Record) -> bool:
    """Reduce the level if its subtree is large enough to pay. False if a stack is too small."""
    opened = level.end - level.cursor
    if level.width < _LEAST_WIDTH or opened < 7:
        return True
    counts = splat(0)
    for w in range(0, level.width, VECTOR):
        counts += popcounts(load(walk.words, level.rows + w))
    rows = total(counts)
    shrinks = 3 * rows < 64 * level.width or 4 * opened < 3 * level.merged_on
    if not shrinks or _likely_nodes(walk, level) < _LEAST_NODES:
        return True

    columns = level.end - level.first
    length, table_bits = (columns + 63) // 64, min(_TABLE_BITS, int(math.log2(rows)) + 2)
    widest = (rows // _TILE + 9) * VECTOR  # each of up to 64 weights is padded to a whole word
    tiles = level.words_top + (columns + 2) * widest
    table = tiles + length * _TILE
    scratch = _Scratch(tiles, table, table_bits, table + (1 << table_bits), length)
    if not has_room(walk, scratch.records + (rows + 1) * (length + 1), 0, 0):
        return False
    _write_rows(walk, level, scratch, _merge_rows(walk, level, scratch))
    return True


@inline
def _likely_nodes(walk: Walk, level: Record) -> float:
    """Roughly the size of the subtree, were the open items independent and equally common."""
    opened, share = level.end - level.cursor, 0.0
    for i in range(level.cursor, level.end):
        share += walk.entries[i].support / (level.support * opened)
    nodes, support, depth = float(opened), level.support * share, 1
    while support >= walk.rules[0].threshold and 2 * depth < opened and nodes < _LEAST_NODES:
        nodes, support, depth = nodes * (opened - depth) / (depth + 1), support * share, depth + 1
    return nodes * (0.1 if support < walk.rules[0].threshold else 1.0)


@inline
def _entry(walk: Walk, level: Record, column: int) -> Record:
    """The entry of a record's bit: the open entries come first, then the blocked ones."""
    opened = level.end - level.cursor
    return walk.entries[level.cursor + column if column < opened else level.first + column - opened]


@inline
def _merge_rows(walk: Walk, level: Record, scratch: _Scratch) -> int:
    """Turn the level's rows into records, merging as they come. Returns how many remain."""
    words, columns, opened, kept = walk.words, level.end - level.first, level.end - level.cursor, 0
    _clear(words, scratch.table, scratch.records)
    for w in range(0, level.width, VECTOR):
        if not any_set(load(words, level.rows + w)):
            continue
        for column in range(64 * scratch.length):
            vector = (
                load(words, _entry(walk, level, column).at + w) if column < columns else splat(0)
            )
            store(words, scratch.tiles + column * VECTOR, vector)
        for j in range(scratch.length):
            _transpose(words, scratch.tiles + j * _TILE)
        for k in range(VECTOR):
            rows, weight = words[level.rows + w + k], np.uint64(1) << words[level.shifts + w + k]
            while rows:
                row = scratch.tiles + lowest_bit(rows) * VECTOR + k
                kept += _add_record(words, scratch, row, weight, opened, kept)
                rows &= rows - np.uint64(1)
    return kept


@inline
def _add_record(
    words: Words, scratch: _Scratch, row: int, weight: np.uint64, opened: int, kept: int
) -> bool:
    """Merge a transposed row into an equal record, or else add record `kept` and return True."""
    length, mixed = scratch.length, np.uint64(0)
    for j in range((opened + 63) // 64):
        mixed = (mixed ^ words[np.uint64(row + j * _TILE)] & _low_bits(opened - 64 * j)) * GOLDEN
    slot = np.uint64(scratch.table) + (mixed >> np.uint64(64 - scratch.table_bits))
    like = np.int64(words[slot])
    differs = np.uint64(like == 0)
    for j in range((opened + 63) // 64):
        apart = words[np.uint64(like + j)] ^ words[np.uint64(row + j * _TILE)]
        differs |= apart & _low_bits(opened - 64 * j)
    # Branch-free, as whether a row is new cannot be predicted: a new record starts as all ones.
    fresh = np.uint64(-np.int64(differs != 0))
    record = scratch.records + kept * (length + 1) if differs else int(like)
    for j in range(length):
        old = words[np.uint64(record + j)] | fresh
        words[np.uint64(record + j)] = old & words[np.uint64(row + j * _TILE)]
    words[np.uint64(record + length)] = (words[np.uint64(record + length)] & ~fresh) + weight
    words[slot] = record
    return differs != 0


@inline
def _write_rows(walk: Walk, level: Record, scratch: _Scratch, kept: int) -> None:
    """Turn the records into the level's new bitsets: for each bit of a weight, a run of words."""
    words, length, columns = walk.words, scratch.length, level.end - level.first
    stop, used = scratch.records + kept * (length + 1), np.uint64(0)
    for record in range(scratch.records, stop, length + 1):
        used |= words[np.uint64(record + length)]
    bits = width = 0
    while used >> np.uint64(bits):
        count = 0
        for record in range(scratch.records, stop, length + 1):
            count += bool(words[np.uint64(record + length)] >> np.uint64(bits) & np.uint64(1))
        width, bits = width + (count + 63) // 64, bits + 1
    width = -(-width // VECTOR) * VECTOR

    level.width, level.merged_on = width, level.end - level.cursor
    level.rows, level.shifts = level.words_top, level.words_top + width
    level.words_top += (columns + 2) * width
    _clear(words, level.rows, level.shifts + width)
    for column in range(columns):
        _entry(walk, level, column).at = level.rows + (column + 2) * width
    row = 0
    for bit in range(bits):
        for record in range(scratch.records, stop, length + 1):
            if words[np.uint64(record + length)] >> np.uint64(bit) & np.uint64(1):
                _write_row(walk, level, scratch, record, row, bit)
                row += 1
                if row % _TILE == 0:
                    _flush(walk, level, scratch, row - 1)
        if row % _TILE and (bit == bits - 1 or row % _TILE > _TILE - 64):
            _flush(walk, level, scratch, row - 1)
        row = -(-row // 64) * 64


@inline
def _write_row(
    walk: Walk, level: Record, scratch: _Scratch, record: int, row: int, bit: int
) -> None:
    """Put a record in the tiles as row `row`, with the weight 2^bit."""
    words, word = walk.words, row >> 6
    place = scratch.tiles + (row & 63) * VECTOR + (word & VECTOR - 1)
    for j in range(scratch.length):
        words[np.uint64(place + j * _TILE)] = words[np.uint64(record + j)]
    words[np.uint64(level.rows + word)] |= np.uint64(1) << np.uint64(row & 63)
    words[np.uint64(level.shifts + word)] = bit


@inline
def _flush(walk: Walk, level: Record, scratch: _Scratch, row: int) -> None:
    """Move the tiles to the vector that holds `row`. What they hold past the last row is masked."""
    words, vector = walk.words, level.rows + row // _TILE * VECTOR
    for j in range(scratch.length):
        _transpose(words, scratch.tiles + j * _TILE)
    for column in range(level.end - level.first):
        store(
            words, vector + (column + 2) * level.width, load(words, scratch.tiles + column * VECTOR)
        )


@inline
def _transpose(words: Words, tile: int) -> None:
    """Transpose eight 64×64 bit matrices at once, by swapping ever smaller corners."""
    size, mask = 32, np.uint64(0xFFFFFFFF)
    while size:
        for start in range(0, 64, 2 * size):
            for k in range(start, start + size):
                upper, lower = (
                    load(words, tile + k * VECTOR),
                    load(words, tile + (k + size) * VECTOR),
                )
                swapped = (upper >> splat(size) ^ lower) & splat(mask)
                store(words, tile + k * VECTOR, upper ^ swapped << splat(size))
                store(words, tile + (k + size) * VECTOR, lower ^ swapped)
        size >>= 1
        mask ^= mask << np.uint64(size)


@inline
def _low_bits(count: int) -> np.uint64:
    return ~np.uint64(0) >> np.uint64(max(0, 64 - count))


@inline
def _clear(words: Words, start: int, stop: int) -> None:
    for w in range(np.uint64(start), np.uint64(stop)):
        words[w] = 0
