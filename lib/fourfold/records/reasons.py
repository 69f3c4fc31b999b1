"""Why a record got its prediction: the terms that moved the odds, by how much, and in words."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy import sparse

from fourfold import text
from fourfold.data.sets import Sets
from fourfold.stats.measures import Floats
from fourfold.stats.verbal import STRENGTHS, grades

MOST_REASONS = 10  # of a record; the last stands for all the weaker terms together

_WORDS = [f"{strength} evidence {side}" for side in ("for", "against") for strength in STRENGTHS]
_LARGEST = 700.0  # the logarithm of a factor that is still a float


def reasons(
    present: sparse.csr_array,
    weights: Floats,
    names: Sequence[str],
    best: NDArray[np.intp],
    rival: NDArray[np.intp] | None,
) -> tuple[pa.Array, pa.Array]:
    """Each record's reasons and their factors, strongest first.

    A factor multiplies the odds of the `best` category against the `rival`, or else the rest.
    """
    terms = Sets(present.indptr.astype(np.int64), present.indices)
    owners = terms.owners
    effects = weights[terms.items, best[owners]]
    if rival is not None:
        effects -= weights[terms.items, rival[owners]]
    terms, effects = _strongest_first(terms.where(effects != 0), effects[effects != 0])
    terms, effects = _with_the_weak_together(terms, effects)
    factors = np.exp(effects.clip(-_LARGEST, _LARGEST))
    offsets = terms.starts.astype(np.int32)
    lists = _in_words(terms.items, factors, names), pa.array(factors)
    return pa.ListArray.from_arrays(offsets, lists[0]), pa.ListArray.from_arrays(offsets, lists[1])


def _strongest_first(terms: Sets, effects: Floats) -> tuple[Sets, Floats]:
    """Sort each record's terms by the absolute size of their log factors."""
    size = (
        np.abs(effects).astype(np.float32).view(np.int32)
    )  # positive floats sort as their bits do
    order = np.argsort((terms.owners << 31) - size, kind="stable")
    return Sets(terms.starts, terms.items[order]), effects[order]


def _with_the_weak_together(terms: Sets, effects: Floats) -> tuple[Sets, Floats]:
    """At most MOST_REASONS entries a record. One that stands for n terms has the term −n."""
    kept = np.arange(len(effects)) - terms.starts[terms.owners] < MOST_REASONS
    firsts = np.flatnonzero(kept)
    merged = np.diff(firsts, append=len(effects))
    shown = terms.where(kept)
    shown.items[merged > 1] = -merged[merged > 1]
    return shown, np.add.reduceat(effects, firsts)


def _in_words(terms: NDArray[np.int32], factors: Floats, names: Sequence[str]) -> pa.Array:
    """As in "notes:wax ×12.5 (moderate evidence for)". Each distinct reason is worded once."""
    factor = pa.array(factors).dictionary_encode()
    keys = pa.array(terms.astype(np.int64) << 32 | factor.indices.to_numpy()).dictionary_encode()
    distinct = keys.dictionary.to_numpy()
    sizes = factor.dictionary.to_numpy()[distinct & 0xFFFFFFFF]
    worded = [
        f"{names[term] if term >= 0 else f'{-term:,} weaker terms'} ×{text.number(size)} "
        f"({_WORDS[grade]})"
        for term, size, grade in zip(*(x.tolist() for x in (distinct >> 32, sizes, grades(sizes))))
    ]
    return pa.array(worded, pa.string()).take(keys.indices)
