"""The output table of patterns, as Arrow, with variable names in place of their numbers."""

import math

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fourfold.data.dataset import Variables
from fourfold.data.patterns import Counted
from fourfold.data.sets import Sets
from fourfold.mining.schema import PATTERNS
from fourfold.stats.measures import Floats, measures


def is_significant(log_q: Floats, alpha: float) -> NDArray[np.bool_]:
    """q ≤ alpha. A q of exactly alpha, as permutations give, must not fail by rounding."""
    return log_q <= math.log(alpha) + 1e-11


def pattern_table(
    counted: Counted, variables: Variables, rows: int, log_p: Floats, log_q: Floats, alpha: float
) -> pa.Table:
    """The patterns in the given order, ranked from 1. The logarithms are natural."""
    names = pa.array(variables.name, pa.string())
    return pa.Table.from_batches([pattern_batch(counted, names, rows, log_p, log_q, alpha, 1)])


def pattern_batch(
    counted: Counted,
    names: pa.Array,
    rows: int,
    log_p: Floats,
    log_q: Floats,
    alpha: float,
    first_rank: int,
) -> pa.RecordBatch:
    """One batch of `pattern_table`."""
    patterns, size = counted.patterns, len(counted)
    cells = np.ascontiguousarray(counted.cells.T)
    # Ranking brings equal tables together, so each run of them is measured once.
    fresh = np.ones(size, np.bool_)
    fresh[1:] = np.any([each[1:] != each[:-1] for each in (*cells, log_p, log_q)], axis=0)
    first, run = np.flatnonzero(fresh), np.cumsum(fresh) - 1
    log10_p, log10_q = log_p[first] / math.log(10), log_q[first] / math.log(10)
    significant = is_significant(log_q, alpha)
    q_value = np.exp(log_q[first])
    by_run = measures(counted.cells[first], rows) | {
        "p_value": np.exp(log_p[first]),
        "log10_p": log10_p,
        "q_value": np.where(significant[first], np.minimum(q_value, alpha), q_value),
        "log10_q": log10_q,
    }
    columns = {name: _floats(values, run) for name, values in by_run.items()}
    if counted.odds_ratio is not None:
        for name, values in zip(["", "_low", "_high"], counted.odds_ratio.T):
            columns["odds_ratio" + name] = _floats(values, np.arange(size))
    approximate = np.zeros(size, np.bool_) if counted.approximate is None else counted.approximate
    columns |= {
        "rank": _array(np.arange(first_rank, first_rank + size)),
        "response": _names(patterns.response_sets(), names),
        "explanatory": _names(patterns.explanatory, names),
        "core": _names(counted.core, names),
        **{cell: _array(values) for cell, values in zip("abcd", cells)},
        "significant": _array(significant),
        "approximate": _array(approximate),
    }
    return pa.RecordBatch.from_arrays([columns[name] for name in PATTERNS.names], schema=PATTERNS)


def _names(sets: Sets, names: pa.Array) -> pa.Array:
    """Sets of variables as lists of dictionary-encoded names."""
    members = pa.DictionaryArray.from_arrays(_array(sets.items), names, safe=False)
    return pa.ListArray.from_arrays(_array(sets.starts.astype(np.int32)), members)


def _floats(values: Floats, at: NDArray[np.int64]) -> pa.Array:
    """`values[at]`, with null for NaN."""
    known = ~np.isnan(values)
    return _array(values.take(at, mode="wrap"), None if known.all() else known[at])


def _array(values: NDArray, valid: NDArray[np.bool_] | None = None) -> pa.Array:
    """Wrap a NumPy array. `pa.array` would do, but it imports pandas, which is slow."""
    data = np.packbits(values, bitorder="little") if values.dtype == np.bool_ else values
    validity = None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
    kind = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), [validity, pa.py_buffer(data)])
