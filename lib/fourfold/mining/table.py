"""The output table of patterns, as Arrow, with variable names in place of their numbers."""

import math
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fourfold.data.arrays import joined, pooled, taken
from fourfold.data.dataset import Variables
from fourfold.data.patterns import Counted
from fourfold.data.set_kernels import flagged, take_members
from fourfold.data.sets import Sets
from fourfold.data.types import Floats
from fourfold.mining.schema import PATTERNS
from fourfold.stats.measures import measures


class Tested(NamedTuple):
    """Some 2×2 tables, each with the natural logarithms of its p and q."""

    cells: NDArray[np.int64]
    log_p: Floats
    log_q: Floats
    rows: int  # of the data
    alpha: float


def is_significant(log_q: Floats, alpha: float) -> NDArray[np.bool_]:
    """q ≤ alpha. A q of exactly alpha, as permutations give, must not fail by rounding."""
    return log_q <= math.log(alpha) + 1e-11


def pattern_table(
    counted: Counted, variables: Variables, rows: int, log_p: Floats, log_q: Floats, alpha: float
) -> pa.Table:
    """The patterns in the given order, ranked from 1. The logarithms are natural."""
    names, each = pa.array(variables.name, pa.string()), np.arange(len(counted))
    tested = Tested(counted.cells, log_p, log_q, rows, alpha)
    return pa.Table.from_batches([pattern_batch(counted, each, tested, each, names, 1)])


def pattern_batch(
    counted: Counted,
    which: NDArray[np.int64],
    tested: Tested,
    table: NDArray[np.int64],
    names: pa.Array,
    first_rank: int,
) -> pa.RecordBatch:
    """The patterns `which`, of which number i has the table `table[i]` of those tested."""
    patterns, size = counted.patterns, len(which)
    columns = {name: _column(values, table) for name, values in _statistics(tested).items()}
    if counted.odds_ratio is not None:
        for name, values in zip(["", "_low", "_high"], counted.odds_ratio[which].T):
            columns["odds_ratio" + name] = _column(values, np.arange(size))
    [responses] = take_members(patterns.responses, taken(patterns.side, which).astype(np.int64))
    explanatory, in_core = take_members(patterns.explanatory, which, counted.in_core)
    core = flagged(explanatory.items, in_core.items.view(np.bool_))
    is_whole = len(core) == len(explanatory.items)
    core_sets = explanatory if is_whole else Sets.of_sizes(taken(counted.core_size, which), core)
    approximate = counted.approximate
    columns |= {
        "rank": _array(np.add(np.arange(size), first_rank, out=pooled(size, np.int64))),
        "response": _names(responses, names),
        "explanatory": _names(explanatory, names),
        "core": _names(core_sets, names),
        "approximate": _array(np.zeros(size, bool) if approximate is None else approximate[which]),
    }
    return pa.RecordBatch.from_arrays([columns[name] for name in PATTERNS.names], schema=PATTERNS)


def _statistics(tested: Tested) -> dict[str, NDArray]:
    """The columns that depend only on a pattern's table and its test."""
    cells, log_p, log_q, rows, alpha = tested
    significant, q_value = is_significant(log_q, alpha), np.exp(log_q)
    return measures(cells, rows) | {
        **dict(zip("abcd", cells.T)),
        "p_value": np.exp(log_p),
        "log10_p": log_p / math.log(10),
        "q_value": np.where(significant, np.minimum(q_value, alpha), q_value),
        "log10_q": log_q / math.log(10),
        "significant": significant,
    }


def _names(sets: Sets, names: pa.Array) -> pa.Array:
    """Sets of variables as lists of dictionary-encoded names."""
    members = pa.DictionaryArray.from_arrays(_array(sets.items), names, safe=False)
    return pa.ListArray.from_arrays(_array(joined([sets.starts], np.int32)), members)


def _column(values: NDArray, at: NDArray[np.int64]) -> pa.Array:
    """`values[at]`, with null for NaN."""
    has_nan = values.dtype.kind == "f" and np.isnan(values.min(initial=0))
    chosen = taken(values, at)
    return _array(chosen, ~np.isnan(chosen) if has_nan else None)


def _array(values: NDArray, valid: NDArray[np.bool_] | None = None) -> pa.Array:
    """Wrap a NumPy array. `pa.array` would do, but it imports pandas, which is slow."""
    data = np.packbits(values, bitorder="little") if values.dtype == np.bool_ else values
    validity = None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
    kind = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), [validity, pa.py_buffer(data)])
