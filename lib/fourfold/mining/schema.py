"""The columns of the pattern tables, declared once with their meanings."""

import pyarrow as pa

from fourfold.data.schema import schema_of
from fourfold.stats.measures import MEASURES

NAMES = pa.list_(pa.dictionary(pa.int32(), pa.string()))
"""Lists of variable names. In memory each name is stored once; Parquet holds plain strings."""

PATTERN_COLUMNS = {
    "rank": (pa.int64(), "from 1: by q, then p × multiplicity, then larger a, then names"),
    "response": (NAMES, "the responses, sorted"),
    "explanatory": (NAMES, "the explanatory variables, sorted"),
    "core": (NAMES, "those of them that imply the rest"),
    "a": (pa.int64(), "rows with the responses on and the explanatory side on"),
    "b": (pa.int64(), "responses on, explanatory side off"),
    "c": (pa.int64(), "responses off, explanatory side on"),
    "d": (pa.int64(), "both off"),
    **{name: (pa.float64(), meaning) for name, meaning in MEASURES.items()},
    "p_value": (pa.float64(), "of the chosen test, before any correction"),
    "log10_p": (pa.float64(), "its logarithm, which stays right where p_value underflows to 0"),
    "q_value": (pa.float64(), "p after the correction for all that was searched"),
    "log10_q": (pa.float64(), "its logarithm"),
    "significant": (pa.bool_(), "whether q is at most alpha"),
    "approximate": (pa.bool_(), "whether a tolerance changed a cell"),
}

PATTERNS = schema_of(PATTERN_COLUMNS)
