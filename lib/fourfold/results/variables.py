"""variables.parquet: every variable, and every column that gave none."""

from dataclasses import astuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fourfold.data.dataset import RESPONSE, STRATUM, Dataset
from fourfold.data.schema import schema_of

NOT_SEARCHED = "not searched: too few 1s"

VARIABLE_COLUMNS = {
    "name": (pa.string(), "as patterns spell it; for a column that gave no variable, its own name"),
    "column": (pa.string(), "the input column that it comes from"),
    "kind": (pa.string(), "of that column: binary, category, number, text or items"),
    "role": (pa.string(), "response, explanatory or stratum"),
    "ones": (pa.int64(), "rows where it is 1"),
    "zeros": (pa.int64(), "rows where it is 0"),
    "unknown": (pa.int64(), "rows where it is blank"),
    "min_support": (pa.int64(), "of a response that was searched"),
    "left_out": (pa.string(), "why it is in no pattern, or null"),
    "label": (pa.string(), "of its column, where the file has variable labels"),
}

VARIABLES = schema_of(VARIABLE_COLUMNS)


def variable_table(dataset: Dataset, min_support: NDArray[np.int64]) -> pa.Table:
    """The variables by name, then the left-out columns. A `min_support` of 0 is none."""
    variables = dataset.variables
    conditions = {
        "never 1": variables.ones == 0,
        "never 0": variables.zeros == 0,
        NOT_SEARCHED: (variables.role == RESPONSE) & (min_support == 0),
    }
    why = np.select(list(conditions.values()), range(len(conditions)), -1)
    is_used = (why < 0) | (variables.role == STRATUM)
    columns = {name: getattr(variables, name) for name in VARIABLES.names[:-3]} | {
        "min_support": pa.array(min_support, pa.int64(), mask=min_support == 0),
        "left_out": pa.array(list(conditions)).take(pa.array(why, mask=is_used)),
        "label": list(map(dataset.labels.get, variables.column)),
    }
    unused = [
        {"name": name, "column": name, "left_out": why, "label": dataset.labels.get(name)}
        for name, why in map(astuple, dataset.left_out)
    ]
    return pa.concat_tables([pa.table(columns, VARIABLES), pa.Table.from_pylist(unused, VARIABLES)])
