"""The permutation distribution of chi-squared for text and items, whose terms are dependent."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from fourfold import progress
from fourfold.config import Settings
from fourfold.data.sets import Sets
from fourfold.data.types import Floats, Integers
from fourfold.execution import Partitions
from fourfold.records.study import Records
from fourfold.records.terms import Field
from fourfold.stats.contingency import Pooled, chi2, summed

_FEWEST = 96  # permutations; a multiple of any vector width
_WORK = 2**30  # terms found × categories × permutations, beyond which there are fewer permutations
_AT_ONCE = 2**22  # terms × categories × permutations in one pass


def permuted_chi2(
    records: Partitions[Records], field: Field, pooled: Pooled, sizes: Integers, settings: Settings
) -> Floats:
    """The pooled table's chi-squared under each permutation of its records among the categories.

    `sizes` has the field's records by category. The permutations depend only on the seed and on the
    order of the records.
    """
    from fourfold.records.permutation_kernels import ROUNDS, count_permuted

    table, ends = pooled.table, np.cumsum(summed(sizes, pooled.column))
    affordable = _WORK // (int(table.sum()) * (len(ends) - 1))
    permutations = min(settings.permutations, max(_FEWEST, affordable))
    keys = np.random.default_rng(settings.seed).integers(
        0, 2**32, (permutations, ROUNDS), np.uint32
    )
    numbered = records.with_offsets(lambda some: np.count_nonzero(_used(some, field, pooled)))
    totals = table.sum(axis=1)[:, None, None]
    add = partial(np.add, dtype=np.int32 if totals.max() < 2**31 else np.int64)

    def count(keys: NDArray[np.uint32], batch: tuple[int, Records]) -> NDArray[np.int32]:
        return count_permuted(
            _rows_of_terms(batch[1], field, pooled), int(batch[0]), ends, keys, len(table)
        )

    found = []
    step = max(8, _AT_ONCE // table.size // 8 * 8)
    progress.detail(f"permuting {field.name}")
    for first in progress.each(range(0, permutations, step)):
        running = numbered.reduce(partial(count, keys[first : first + step].T.copy()), add)
        tables = np.concatenate([running, np.broadcast_to(totals, running[:, :1].shape)], axis=1)
        tables[:, 1:] -= running
        found.append(chi2(tables))
    return np.concatenate(found)


def _used(records: Records, field: Field, pooled: Pooled) -> NDArray[np.bool_]:
    """Which records the pooled table counts."""
    return (
        records.batch.many[field.name].known
        & np.append(pooled.column >= 0, False)[records.category]
    )


def _rows_of_terms(records: Records, field: Field, pooled: Pooled) -> Sets:
    """For each record that the table counts, the table's row for each of its terms."""
    terms, owners, _ = records.batch.many[field.name]
    used, rows = _used(records, field, pooled), pooled.row.take(terms)
    if not used.all() or rows.min(initial=0) < 0:
        kept = used[owners] & (rows >= 0)
        owners, rows = owners[kept], rows[kept]
    return Sets.of_sizes(np.bincount(owners, minlength=len(used))[used], rows)
