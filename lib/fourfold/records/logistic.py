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

from fourfold.cluster.frames import to_frame
from fourfold.cluster.pieces import Pieces
from fourfold.kernels.sets import Sets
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
    """Records of one regression: the features that are 1 in each, ascending, and its category."""

    regression: int
    features: Sets
    category: NDArray[np.integer]


def regressions(
    examples: Pieces[Examples], widths: Sequence[int], categories: int, records: int
) -> list[tuple[Floats, Floats]]:
    """The weights [features, categories] and intercepts of each regression, with `records` in all.

    They minimise the summed log loss plus half the squared weights. Two categories share one set of
    weights, given as the log odds of each; more have a multinomial model.
    """
    from pyspark.ml.classification import LogisticRegression

    starts = np.cumsum([0, *widths]) + np.arange(len(widths) + 1)  # the constant ends each range
    frame = _frame(examples, starts, categories)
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
    return [(own[:-1], intercept + _CONSTANT * own[-1]) for own in np.split(weights, starts[1:-1])]


def _frame(examples: Pieces[Examples], starts: NDArray[np.int64], categories: int) -> "DataFrame":
    from pyspark.ml.linalg import VectorUDT
    from pyspark.sql.types import DoubleType, StructType

    labels = {"ml_attr": {"type": "nominal", "num_vals": categories}}  # a fold may lack the last
    schema = StructType().add("label", DoubleType(), metadata=labels).add("features", VectorUDT())
    return to_frame(examples.map(lambda some: _batch(some, starts)), _EXAMPLES, schema)


def _batch(examples: Examples, starts: NDArray[np.int64]) -> pa.RecordBatch:
    """The records as sparse vectors, with their features moved into their regression's range."""
    first, end = starts[examples.regression : examples.regression + 2]
    features, rows = examples.features, len(examples.category)
    indices = np.insert(features.items + np.int32(first), features.starts[1:], end - 1)
    offsets = (features.starts + np.arange(rows + 1)).astype(np.int32)
    values = np.ones(len(indices))
    values[offsets[1:] - 1] = _CONSTANT
    lists = [pa.ListArray.from_arrays(offsets, each) for each in (indices, values)]
    heads = [np.zeros(rows, np.int8), np.full(rows, starts[-1], np.int32)]
    vectors = pa.StructArray.from_arrays([*heads, *lists], _VECTOR.names)
    return pa.record_batch([examples.category.astype(np.float64), vectors], _EXAMPLES.names)
