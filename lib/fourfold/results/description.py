"""The result of `describe`."""

from typing import TYPE_CHECKING

from fourfold.results.result import Result

if TYPE_CHECKING:
    import pandas as pd


class DescribeResult(Result):
    """The result of `describe`: how each column of a table is read. Printing it shows that."""

    command, main_table, _headline = "describe", "columns", ("rows", "columns", "troubles")

    @property
    def columns(self) -> "pd.DataFrame":
        """Each column's kind, blanks, codes, levels or range, and why any is left out."""
        return self.to_pandas("columns")

    def __str__(self) -> str:
        return self.summary()
