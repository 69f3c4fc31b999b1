"""L2-penalised logistic regressions, fitted by Spark ML.

Each step of Spark's optimiser is a job, so the regressions of all folds are fitted as one. Each has
its own rows and its own features, which makes the joint loss the sum of theirs, and its minimum the
minimum of each.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy import sparse

from fourfold.execution import Partitions
from fourfold.execution.frames import to_frame
from fourfold.stats.measures import Floats

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

# Spark has one intercept, so each regression gets a constant feature for its own. One this large
# needs so small a weight that the penalty does not reach it.
_CONSTANT = 1e6
_TOLERANCE = 1e-6  # of the loss over 20 steps, which leaves probabilities right to about 0.001
_MOST_STEPS = 5000

_VECTOR = pa.struct(
    [
        pa.field("type", pa.int8(), nullable=False),  # 0: sparse
        ("size", pa.int32()),
        ("indices", pa.list_(pa.field("element", pa.int32(), nullable=False))),
        ("values", pa.list_(pa.field("element", pa.float64(), nullable=False))),
    ]
)
_EXAMPLES = pa.schema([("label", pa.float64()), ("features", _VECTOR)])


class Examples(NamedTuple):
    """Some records of one regression."""

    regression: int
    features: sparse.csr_array  # [records, features], of 0 and 1
    category: NDArray[np.integer]


def regressions(
    examples: Partitions[Examples], means: Sequence[Floats], categories: int, records: int
) -> list[tuple[Floats, Floats]]:
    """The weights [features, categories] and intercepts of each regression, with `records` in all.

    They minimise the summed log loss plus half the squared weights. Two categories share one set of
    weights, given as the log odds of each; more have a multinomial model. `means` has the mean of
    each regression's features.
    """
    from pyspark.ml.classification import LogisticRegression

    shifts = [np.append(-_centres(each), _CONSTANT) for each in means]
    starts = np.cumsum([0, *map(len, shifts)])
    frame = _frame(examples.map(lambda some: _batch(some, shifts, starts)), categories)
    fitted = LogisticRegression(
        family="binomial" if categories == 2 else "multinomial",
        regParam=1 / records,  # Spark penalises the mean loss
        standardization=False,
        tol=_TOLERANCE,
        maxIter=_MOST_STEPS,
    ).fit(frame)
    weights, intercept = fitted.coefficientMatrix.toArray().T, fitted.interceptVector.toArray()
    if categories == 2:
        weights, intercept = weights * [-1, 1], intercept * [-1, 1]
    parts = np.split(weights, starts[1:-1])
    return [(own[:-1], intercept + shift @ own) for own, shift in zip(parts, shifts)]


def _centres(means: Floats) -> Floats:
    """What to take from each feature. Centring moves only the intercept, and saves most steps.

    Rare features stay sparse, and those that are nearly always 1 become so.
    """
    return np.where((means > 0.1) & (means < 0.9), means, np.rint(means))


def _frame(batches: Partitions[pa.RecordBatch], categories: int) -> "DataFrame":
    from pyspark.ml.linalg import VectorUDT
    from pyspark.sql.types import DoubleType, StructType

    labels = {"ml_attr": {"type": "nominal", "num_vals": categories}}  # a fold may lack the last
    schema = StructType().add("label", DoubleType(), metadata=labels).add("features", VectorUDT())
    return to_frame(batches, _EXAMPLES, schema)


def _batch(examples: Examples, shifts: list[Floats], starts: NDArray[np.int64]) -> pa.RecordBatch:
    """The records as sparse vectors, shifted, and moved into their regression's range."""
    number, features, category = examples
    rows, shift = len(category), sparse.csr_array(shifts[number][None])
    widened = sparse.csr_array(
        (features.data, features.indices, features.indptr), shape=(rows, shift.shape[1])
    )
    shifted = (widened + shift[np.zeros(rows, np.intp)]).sorted_indices()
    offsets, indices = shifted.indptr, shifted.indices + starts[number]
    lists = [pa.ListArray.from_arrays(offsets, each) for each in (indices, shifted.data)]
    heads = [np.zeros(rows, np.int8), np.full(rows, starts[-1], np.int32)]
    vectors = pa.StructArray.from_arrays([*heads, *lists], _VECTOR.names)
    return pa.record_batch([category.astype(np.float64), vectors], _EXAMPLES.names)
