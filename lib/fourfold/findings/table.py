"""The findings of a run: the columns of findings.parquet, and the fields that fill them."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fourfold.data.dataset import Design
from fourfold.data.schema import Columns, Row, interval_fields, table_of_rows, with_interval
from fourfold.mining.schema import PATTERN_COLUMNS
from fourfold.stats.measures import measures

if TYPE_CHECKING:  # a run without findings loads no regression
    from fourfold.findings.effects import Estimate


_TEXT, _REAL, _NAMES = pa.string(), pa.float64(), pa.list_(pa.string())
_RANGE = pa.struct([("column", _TEXT), ("low", _REAL), ("high", _REAL)])


RULE_COLUMNS: Columns = {
    **PATTERN_COLUMNS,
    "rank": (pa.int64(), "from 1, by q"),
    "response": (_NAMES, "the one response: a variable, or a number's column"),
    "explanatory": (_NAMES, "the rule's conditions, sorted; for a trend, its best single cut"),
    "core": (_NAMES, "the same"),
    "p_value": (_REAL, "of the score test, given the other findings and the adjusted columns"),
    "q_value": (_REAL, "p after the correction for every rule that could have been found"),
    "direction": (
        _TEXT,
        "more or less: of the response, its size, its hazard or the treatment's effect",
    ),
    "shape": (_TEXT, "step or trend"),
    "rows": (pa.int64(), "where the rule holds, and the response is known"),
    "observed": (_REAL, "those rows' rate, median or count of events"),
    "expected": (_REAL, "the model's figure for them without this finding"),
    **with_interval("effect", "given the other findings and the adjusted columns"),
    "effect_kind": (_TEXT, "odds ratio, hazard ratio or difference"),
    **with_interval("effect_elsewhere", "under a treatment, its effect in the other rows"),
    "trend_from": (_REAL, "the lower quartile of a trend's number"),
    "trend_to": (_REAL, "the upper quartile, which its effect compares with the lower"),
}
"""The columns that a finding has in a result of `mine` and of `check` alike."""

FINDING_COLUMNS: Columns = {
    **RULE_COLUMNS,
    "cut_ranges": (pa.list_(_RANGE), "for each learnt cut, the cuts that fit almost as well"),
    "alternatives": (_NAMES, "columns that could stand in for one of its conditions"),
    "parent": (pa.int64(), "the rank of a finding whose conditions this one holds too"),
}

HOLDOUT_COLUMNS: Columns = {
    **with_interval("holdout_effect", "the effect in the held-out rows"),
    "replicates": (pa.bool_(), "whether it is significant there, in the same direction"),
}

EXPECTATION_COLUMN: Columns = {"expectation": (_TEXT, "expected, contradicting or new")}


@dataclass(frozen=True)
class Findings:
    """The findings of a run, best first."""

    table: pa.Table = field(default_factory=lambda: table_of_rows(FINDING_COLUMNS, []))
    responses: Sequence[Row] = ()  # what run.json says of each
    rules: Mapping[str, Any] = field(default_factory=lambda: {"responses": {}, "findings": []})
    expectations: pa.Table | None = None  # what became of each line of --expected
    notes: Sequence[str] = ()

    def facts(self, design: Design) -> dict[str, Any]:
        """For run.json. Its `treatment` is the overall effect on the first response."""
        overall = next((each["treatment"] for each in self.responses if "treatment" in each), None)
        roles = asdict(design) | {"adjust": list(design.adjust)}
        return {"design": roles, "responses": list(self.responses), "treatment": overall}


def cell_fields(cells: NDArray[np.int64], rows: int) -> list[Row]:
    """The cells of each 2×2 table, and its measures."""
    columns = dict(zip("abcd", cells.T)) | measures(cells, rows)
    return [dict(zip(columns, each)) for each in zip(*(x.tolist() for x in columns.values()))]


def estimate_fields(estimate: "Estimate") -> Row:
    """A finding's direction, figures and effects."""
    return {
        "direction": "more" if estimate.is_more else "less",
        "rows": estimate.rows,
        "observed": estimate.observed,
        "expected": estimate.expected,
        **interval_fields("effect", estimate.effect),
        **interval_fields("effect_elsewhere", estimate.elsewhere),
    }
