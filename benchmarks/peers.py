"""Other ways to do the job. None of them uses fourfold's code."""

from dataclasses import dataclass

import fim
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse, stats

from measure import timed

SAMPLE = 20_000  # patterns that the hand-written pipeline counts and tests; its time is scaled up


@dataclass
class Matrix:
    """The table's varying columns, as sparse matrices of variables × rows."""

    names: list[str]
    ones: sparse.csr_array
    unknown: sparse.csr_array
    is_response: np.ndarray

    @classmethod
    def of(cls, table: pa.Table, responses: tuple[str, ...]) -> "Matrix":
        if table.num_columns == 1:
            lists = table.column(0).combine_chunks()
            items = lists.flatten().dictionary_encode()
            names, at = items.dictionary.to_pylist(), (items.indices, pc.list_parent_indices(lists))
            ones = sparse.csr_array((np.ones(len(items), bool), at), (len(names), len(table)))
            unknown, is_response = (
                sparse.csr_array(ones.shape, dtype=bool),
                np.isin(names, responses),
            )
        else:
            names = table.column_names
            values = np.array([column.cast(pa.int8()).fill_null(-1) for column in table.columns])
            ones, unknown = sparse.csr_array(values == 1), sparse.csr_array(values < 0)
            is_response = np.array([name.startswith(responses) for name in names])
        counts = np.diff(ones.indptr)
        kept = np.flatnonzero((counts > 0) & (counts + np.diff(unknown.indptr) < len(table)))
        return cls([names[j] for j in kept], ones[kept], unknown[kept], is_response[kept])

    def baskets(self) -> list[list[int]]:
        """The rows that have a response: no other row can support a pattern."""
        rows = self.ones.T.tocsr()[np.unique(self.ones[np.flatnonzero(self.is_response)].indices)]
        return [each.tolist() for each in np.split(rows.indices, rows.indptr[1:-1])]


def pyfim(baskets: list[list[int]], support: int) -> tuple[float, list]:
    """The faster of Borgelt's two closed miners, and the sets."""
    seconds = timed(lambda: fim.eclat(baskets, target="c", supp=-support, report="a"))[0]
    other, closed = timed(lambda: fim.fpgrowth(baskets, target="c", supp=-support, report="a"))
    common = tuple(set(baskets[0]).intersection(*baskets))  # which pyfim omits
    return min(seconds, other), closed + [(common, len(baskets))] * bool(common)


def agrees(matrix: Matrix, closed: list, ours: pa.Table) -> bool:
    """Whether both have the same sets with the same supports, by a hash of each."""
    keys = np.random.default_rng(0).integers(2**63, size=len(matrix.names)).astype(np.uint64)
    sizes = np.fromiter((len(items) for items, _ in closed), int, len(closed))
    items, starts = np.fromiter((i for s, _ in closed for i in s), int), np.cumsum(sizes) - sizes
    responses = np.add.reduceat(matrix.is_response[items].astype(int), starts)
    theirs = np.add.reduceat(keys[items], starts) + np.array([n for _, n in closed], np.uint64)

    hashes, number = ours["a"].to_numpy().astype(np.uint64), pa.array(matrix.names)
    for side in ("response", "explanatory"):
        sums = []
        for lists in ours[side].chunks:
            key_of = keys[pc.index_in(lists.values.dictionary, number).fill_null(0)]
            sums.append(np.add.reduceat(key_of[lists.values.indices], lists.offsets[:-1]))
        hashes += np.concatenate(sums)
    return np.array_equal(np.sort(theirs[(responses > 0) & (responses < sizes)]), np.sort(hashes))


def count_and_test(matrix: Matrix, ours: pa.Table, pure: bool) -> tuple[float, bool]:
    """The seconds that NumPy bitsets and SciPy need after pyfim, and whether the cells agree."""
    sample = ours.take(np.random.default_rng(0).choice(len(ours), SAMPLE))
    number = {name: j for j, name in enumerate(matrix.names)}
    sides = [
        [[number[n] for n in s] for s in sample[c].to_pylist()] for c in ("response", "explanatory")
    ]
    rows = matrix.ones.shape[1]

    def packed(flags: np.ndarray) -> np.ndarray:
        return np.packbits(np.append(flags, np.zeros(-rows % 64, bool))).view(np.uint64)

    used = {j for side in sides for each in side for j in each}
    ones = {j: packed(matrix.ones[[j]].toarray()[0]) for j in used}
    known = {j: packed(~matrix.unknown[[j]].toarray()[0]) for j in used}
    clear = {j: known[j] & ~ones[j] for j in used} if pure else known

    def on_off(side: list[int]) -> tuple[np.ndarray, np.ndarray]:
        on, off = ones[side[0]], clear[side[0]]
        for j in side[1:]:
            on, off = on & ones[j], off & clear[j]
        return on, off if pure else off & ~on

    def cells(response: list[int], explanatory: list[int]) -> list[int]:
        left, right = on_off(response), on_off(explanatory)
        return [np.bitwise_count(x & y).sum() for x in left for y in right]

    counting, tables = timed(lambda: np.array([cells(*pair) for pair in zip(*sides)], np.int64))
    a, b, c, d = tables.T
    testing, _ = timed(lambda: stats.hypergeom.sf(a - 1, a + b + c + d, a + b, a + c))
    distinct = len(ours.group_by(list("abcd")).aggregate([]))
    same = np.array_equal(tables.T, [sample[cell] for cell in "abcd"])
    return (counting * len(ours) + testing * distinct) / SAMPLE, same


def spark_fpgrowth(baskets: list[list[int]], support: int) -> float:
    """Spark ML's mining alone, from a cached DataFrame to the count of frequent sets."""
    from pyspark.ml.fpm import FPGrowth
    from pyspark.sql import SparkSession

    memory = f"{psutil.virtual_memory().total // 2 // 2**20}m"
    options = {"spark.driver.memory": memory, "spark.ui.enabled": False}
    spark = SparkSession.builder.master("local[*]").config(map=options).getOrCreate()
    cores = spark.sparkContext.defaultParallelism
    frame = spark.createDataFrame(pa.table({"items": baskets})).repartition(cores).cache()
    miner = FPGrowth(minSupport=(support - 0.5) / frame.count(), numPartitions=4 * cores)
    seconds, _ = timed(lambda: miner.fit(frame).freqItemsets.count())
    frame.unpersist()
    return seconds
