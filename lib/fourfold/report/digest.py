"""What the summary and the report both say of a mining run, each part worked out once."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from fourfold import text
from fourfold.data.dataset import EXPLANATORY, RESPONSE, LeftOut
from fourfold.mining.table import is_significant
from fourfold.pipeline import Mined
from fourfold.report.wording import Row
from fourfold.results.variables import NOT_SEARCHED, variable_table

if TYPE_CHECKING:
    from fourfold.findings.selection import Findings

_MANY = 10  # near misses, below which shuffling is not worth its time


@dataclass(frozen=True)
class Digest:
    """The parts of a result of `mine` that cost nothing until they are asked for."""

    mined: Mined

    @cached_property
    def findings(self) -> "Findings":
        from fourfold.findings.selection import find

        return find(self.mined)

    @cached_property
    def finding_rows(self) -> list[Row]:
        return self.findings.table.to_pylist()

    @cached_property
    def variables(self) -> pa.Table:
        return variable_table(self.mined.dataset, self.mined.min_support)

    @property
    def left_out(self) -> list[LeftOut]:
        """The columns and the variables that cannot be in a pattern."""
        return [each for each in self._unused if each.why != NOT_SEARCHED]

    @property
    def not_searched(self) -> list[str]:
        return [each.column for each in self._unused if each.why == NOT_SEARCHED]

    @cached_property
    def responses(self) -> list[str]:
        variables = self.mined.dataset.variables
        return [variables.name[each] for each in variables.usable(RESPONSE)]

    @property
    def searched(self) -> int:
        return int(np.count_nonzero(self.mined.min_support))

    @property
    def shape(self) -> str:
        """As in "891 rows, 1 response and 24 explanatory variables"."""
        dataset = self.mined.dataset
        responses, others = (len(dataset.variables.usable(x)) for x in (RESPONSE, EXPLANATORY))
        parts = [(dataset.rows, "row"), (responses, "response"), (others, "explanatory variable")]
        return text.listing([text.count(*part) for part in parts])

    @property
    def support(self) -> str | None:
        """The minimum support in words, or None if no response was searched."""
        used = self.mined.min_support[self.mined.min_support > 0]
        if not len(used):
            return None
        least, most = int(used.min()), int(used.max())
        return text.count(least, "row") if least == most else f"{least:,} to {most:,} rows"

    @property
    def missed_expectations(self) -> list[Row]:
        """The lines of --expected that no finding bears out or contradicts."""
        table = self.findings.expectations
        rows = [] if table is None else table.to_pylist()
        return [row for row in rows if row["outcome"] == "not found"]

    @cached_property
    def advice(self) -> str | None:
        """What to try next, if the result calls for it."""
        if not self.searched:
            return "No response has enough 1s to be searched. Lower --min-support, or add rows."
        if not len(self.mined.ranked):
            return "No pattern reaches the minimum support. A lower --min-support may find some."
        near = self._near_misses()
        if near < max(_MANY, self.mined.ranked.significant):
            return None
        needs = ["a fixed --min-support"] if self.mined.settings.auto_support else []
        if self.searched > 1:
            needs.append("few responses")
        return (
            f"{near:,} patterns have a small p and fall short only by the charge for the search. "
            "If the variables are correlated, --correction permutation may find more"
            + (f"; give it {text.listing(needs)}." if needs else ".")
        )

    @cached_property
    def _unused(self) -> list[LeftOut]:
        table = self.variables.select(["name", "left_out"]).drop_null()
        return list(map(LeftOut, *table.to_pydict().values()))

    def _near_misses(self) -> int:
        """Patterns that are not significant, but would pass Bonferroni over the mined ones."""
        ranked, settings = self.mined.ranked, self.mined.settings
        if settings.correction == "permutation" or settings.approximate:
            return 0
        small = ranked.log_p <= math.log(settings.alpha / len(ranked))
        missed = small & ~is_significant(ranked.log_q, settings.alpha)
        return int(np.count_nonzero(missed[ranked.group]))
