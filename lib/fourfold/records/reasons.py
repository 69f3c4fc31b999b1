"""Why a record got its prediction: the terms that moved the odds, by how much, and in words."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from fourfold import text
from fourfold.data.sets import Sets
from fourfold.stats.measures import Floats
from fourfold.stats.verbal import STRENGTHS, grades

MOST_REASONS = 10  # of a record; the last stands for all the weaker terms together

_WORDS = [f"{strength} evidence {side}" for side in ("for", "against") for strength in STRENGTHS]
_LARGEST = 700.0  # the logarithm of a factor that is still a float


class Labels(NamedTuple):
    """Term t is called `names[first[t]]` or, if `by_row[t]`, `names[first[t] + row]`."""

    names: pa.Array
    first: NDArray[np.intp]
    by_row: NDArray[np.bool_]


def reasons(
    present: sparse.csr_array,
    weights: Floats,
    labels: Labels,
    best: NDArray[np.intp],
    rival: NDArray[np.intp] | None,
) -> tuple[pa.Array, pa.Array]:
    """Each record's reasons and their factors, strongest first.

    A factor multiplies the odds of the `best` category against the `rival`, or else the rest.
    A record's terms with the same label make one reason.
    """
    terms = Sets(present.indptr.astype(np.int64), present.indices)
    owners = terms.owners
    effects = weights[terms.items, best[owners]]
    if rival is not None:
        effects -= weights[terms.items, rival[owners]]
    label = labels.first[terms.items] + labels.by_row[terms.items] * owners
    is_new = np.diff(owners * len(labels.names) + label, prepend=-1) != 0
    effects = np.add.reduceat(effects * present.data, np.flatnonzero(is_new))
    terms = Sets(terms.starts, label.astype(np.int32)).where(is_new)
    terms, effects = _strongest_first(terms.where(effects != 0), effects[effects != 0])
    terms, effects = _with_the_weak_together(terms, effects)
    factors = np.exp(effects.clip(-_LARGEST, _LARGEST))
    offsets = terms.starts.astype(np.int32)
    lists = _in_words(terms.items, factors, labels), pa.array(factors)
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


def _in_words(label: NDArray[np.int32], factors: Floats, labels: Labels) -> pa.Array:
    """As in "notes:wax ×12.5 (moderate evidence for)". Each distinct factor is worded once."""
    weak, place = np.unique(label[label < 0], return_inverse=True)
    together = pa.array([f"{-n:,} weaker terms" for n in weak.tolist()], pa.string())
    label = label.copy()
    label[label < 0] = len(labels.names) + place
    # Those of numbers and of sums nearly all differ, until they are cut to the digits shown.
    unit = 10 ** (np.floor(np.log10(factors)) - 2)
    varies = (label >= len(labels.first)) & (factors < 999)
    shown = pa.array(np.where(varies, np.round(factors / unit) * unit, factors)).dictionary_encode()
    sizes = [f" ×{text.number(size)} (" for size in shown.dictionary.to_pylist()]
    return pc.binary_join_element_wise(
        pa.concat_arrays([labels.names, together]).take(label),
        pa.array(sizes, pa.string()).take(shown.indices),
        pa.array(_WORDS).take(grades(factors)),
        ")",
        "",
    )
