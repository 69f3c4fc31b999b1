"""Why a record got its prediction: the terms that moved the odds, by how much, and in words."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from fourfold import text
from fourfold.data.sets import Sets
from fourfold.data.types import Floats
from fourfold.encoding.cells import Cells
from fourfold.records.terms import Field, Finding, term_name, term_starts
from fourfold.stats.verbal import STRENGTHS, grades

MOST_REASONS = 10  # of a record; the last stands for all the weaker terms together

_WORDS = [f"{strength} evidence {side})" for side in ("for", "against") for strength in STRENGTHS]
_LARGEST = 700.0  # the logarithm of a factor that is still a float
_ENTRIES_AT_ONCE = 2**16  # few enough to stay in the cache


class Reasons:
    """The reasons that a model can give. Each is a term, or a curve under its first point."""

    def __init__(self, fields: Sequence[Field | Finding], weights: Floats) -> None:
        self._weights, self._reason = weights, np.arange(len(weights), dtype=np.int32)
        self._curves: dict[int, str] = {}
        names: list[str | None] = []
        for field, start in zip(fields, term_starts(fields).tolist()):
            if points := len(field.points):
                self._reason[start : start + points], self._curves[start] = start, field.name
            names += [None] * points
            names += (term_name(field.name, field.kind, x) for x in field.spellings[points:])
        self._names = pa.array(names, pa.string())

    def of(
        self,
        cells: Cells,
        present: sparse.csr_array,
        best: NDArray[np.intp],
        rival: NDArray[np.intp] | None,
    ) -> tuple[pa.Array, pa.Array]:
        """Each record's reasons and their factors, strongest first.

        A factor multiplies the odds of the `best` category against the `rival`, or else the rest.
        """
        step = max(1, _ENTRIES_AT_ONCE * cells.rows // max(1, present.nnz))
        parts = []
        for some in (slice(at, at + step) for at in range(0, max(1, cells.rows), step)):
            effects = self._effects(
                present[some], best[some], None if rival is None else rival[some]
            )
            parts.append(_strongest(effects))
        reasons = Sets.concatenate([own for own, _ in parts])
        factors = np.exp(np.concatenate([own for _, own in parts]).clip(-_LARGEST, _LARGEST))
        lists = _in_words(self._named(reasons, cells), factors), pa.array(factors)
        offsets = reasons.starts.astype(np.int32)
        words, numbers = (pa.ListArray.from_arrays(offsets, each) for each in lists)
        return words, numbers

    def _effects(
        self, present: sparse.csr_array, best: NDArray[np.intp], rival: NDArray[np.intp] | None
    ) -> sparse.csr_array:
        """[records, reasons]: the logarithms of the factors."""
        lines, sizes = present.indices * np.intp(self._weights.shape[1]), np.diff(present.indptr)
        logs = self._weights.take(lines + np.repeat(best, sizes))
        if rival is not None:
            logs -= self._weights.take(lines + np.repeat(rival, sizes))
        effects = sparse.csr_array(
            (logs * present.data, self._reason.take(present.indices), present.indptr), present.shape
        )
        effects.sum_duplicates()
        effects.eliminate_zeros()
        return effects

    def _named(self, reasons: Sets, cells: Cells) -> pa.Array:
        """What each is called. A curve goes by the record's value, as in "age 54:"."""
        name, rows = reasons.items.copy(), reasons.owners
        weak, which = np.unique(name[name < 0], return_inverse=True)
        names = [self._names, pa.array([f"{-n:,} weaker terms" for n in weak], pa.string())]
        name[name < 0] = len(self._names) + which
        at = np.flatnonzero(np.isin(name, np.fromiter(self._curves, np.int32)))
        at = at[np.argsort(name[at])]
        ends = np.flatnonzero(np.diff(name[at], prepend=-1, append=-1))
        for own in (at[start:stop] for start, stop in pairwise(ends)):
            field = self._curves[name[own[0]]]
            values = cells.column(field).texts().take(rows[own])
            names.append(pc.binary_join_element_wise(f"{field} ", values, ":", ""))
        name[at] = len(self._names) + len(weak) + np.arange(len(at))
        return pa.concat_arrays(names).take(name)


def _strongest(effects: sparse.csr_array) -> tuple[Sets, Floats]:
    """Each record's reasons and log factors, by size. Reason −n stands for n weaker ones."""
    every = Sets(effects.indptr.astype(np.int64), effects.indices)
    size = np.abs(effects.data).astype(np.float32).view(np.int32)  # which sorts as the float does
    order = np.argsort((every.owners << 31) - size, kind="stable")
    shown = np.minimum(every.sizes, MOST_REASONS)
    firsts = np.repeat(every.starts[:-1] - (np.cumsum(shown) - shown), shown)
    firsts += np.arange(len(firsts))
    merged = np.diff(firsts, append=len(order))
    reasons = np.where(merged > 1, -merged, every.items[order[firsts]])
    return Sets.of_sizes(shown, reasons), np.add.reduceat(effects.data[order], firsts)


def _in_words(names: pa.Array, factors: Floats) -> pa.Array:
    """As in "notes:wax ×12.5 (moderate evidence for)". Each distinct factor is worded once."""
    # Those of numbers and of sums nearly all differ, until they are cut to the digits shown.
    unit = 10 ** (np.floor(np.log10(factors)) - 2)
    rounded = np.where(factors < 999, np.round(factors / unit) * unit, factors)
    shown = pa.array(rounded).dictionary_encode()
    sizes = [f" ×{text.number(size)} (" for size in shown.dictionary.to_pylist()]
    size = pa.array(sizes, pa.string()).take(shown.indices)
    strength = pa.array(_WORDS).take(grades(factors))
    return pc.binary_join_element_wise(names, size, strength, "")
