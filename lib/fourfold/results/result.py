"""The result of a command, the same whether it was just made or is read from its folder."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import pyarrow as pa

from fourfold import text
from fourfold.errors import InputError, nearest
from fourfold.results import folder, store
from fourfold.results.contents import REPORT, SUMMARY, Contents
from fourfold.results.tables import head, plain_schema

if TYPE_CHECKING:
    import pandas as pd
    from pyspark.sql import DataFrame

    from fourfold.records.model import Model


class Result:
    """Tables, a summary and a report, each made or read when it is first asked for.

    A method that takes a `table` takes one of `tables`, and by default the command's main one.
    """

    command: ClassVar[str]
    main_table: ClassVar[str]
    _headline: ClassVar[tuple[str, ...]]  # the counts in run.json that the repr shows

    def __init__(self, contents: Contents, inputs: Sequence[Any] = ()) -> None:
        self.contents = contents
        self._inputs = inputs  # that `write` must not replace
        self._written: list[str] = []

    @property
    def run(self) -> dict[str, Any]:
        """What run.json holds: counts, the resolved `settings`, and `seconds` by stage."""
        return self.contents.run

    @property
    def tables(self) -> list[str]:
        """The names of the result's tables."""
        files = self.run["files"]
        return [name.removesuffix(".parquet") for name in files if name.endswith(".parquet")]

    def to_arrow(self, table: str | None = None) -> pa.Table:
        """A whole table, in the driver's memory."""
        return self.contents.read_parquet(self._file(table))

    def to_pandas(self, table: str | None = None) -> "pd.DataFrame":
        """A whole table, in the driver's memory. A list of names is an array of strings."""
        return self._plain(table).to_pandas()

    def to_spark(self, table: str | None = None) -> "DataFrame":
        """A table of any size, as a Spark DataFrame."""
        return self.contents.frame(self._file(table))

    def head(self, rows: int = 10, table: str | None = None) -> "pd.DataFrame":
        """The first rows of a table, without making or reading the rest."""
        if rows < 0:
            raise InputError(f"head takes a number of rows, 0 or more, not {rows}.")
        return self._plain(table, rows).to_pandas()

    def read_json(self, name: str) -> Any:
        """The value of one of the result's JSON files, such as "encoding.json"."""
        return self.contents.read_json(name)

    def summary(self) -> str:
        """The text that the command prints."""
        return "\n".join([self.contents.read_text(SUMMARY).rstrip("\n"), *self._written])

    def write(
        self, out: str | os.PathLike[str], *, overwrite: bool = False, csv: bool = False
    ) -> None:
        """Write the result's folder. `overwrite` replaces an earlier result, and nothing else."""
        store.check_target(out, overwrite, self._inputs)
        run = folder.write(self.contents, out, overwrite, csv)
        self._written = ["", *map(text.plain, folder.written_lines(out, run))]

    def __repr__(self) -> str:
        counts = (f"{name}={self.run[name]:,}" for name in self._headline)
        return f"<fourfold.{type(self).__name__}: {', '.join(counts)}>"

    def _repr_html_(self) -> str:
        from fourfold.report.page import notebook_view

        return notebook_view(self.summary())

    def _file(self, table: str | None) -> str:
        table = table or self.main_table
        if table not in self.tables:
            raise InputError(
                f"This result of {self.command} has no table {table!r}; "
                f"it has {', '.join(self.tables)}.{nearest(table, self.tables)}"
            )
        return f"{table}.parquet"

    def _plain(self, table: str | None, rows: int | None = None) -> pa.Table:
        name = self._file(table)
        schema, batches = plain_schema(self.contents.schema(name)), self.contents.batches(name)
        wanted = batches if rows is None else head(batches, rows)
        return pa.Table.from_batches((batch.cast(schema) for batch in wanted), schema)


class _Reported(Result):
    def report(self) -> str:
        """The self-contained page that `write` stores as report.html."""
        return self.contents.read_text(REPORT)


class MineResult(_Reported):
    """Closed patterns with their tests, and the findings that they come down to."""

    command, main_table, _headline = "mine", "patterns", ("rows", "patterns", "significant")

    @cached_property
    def patterns(self) -> "DataFrame":
        """Every pattern, best first, as a Spark DataFrame."""
        return self.to_spark("patterns")

    @property
    def findings(self) -> "pd.DataFrame":
        """The few distinct things that the patterns say, best first."""
        return self.to_pandas("findings")

    @property
    def variables(self) -> "pd.DataFrame":
        """Each variable with its counts, and what was left out."""
        return self.to_pandas("variables")


class FieldsResult(_Reported):
    """One column against each of the others."""

    command, main_table, _headline = "fields", "fields", ("rows",)

    @property
    def fields(self) -> "pd.DataFrame":
        """The overall test of each field, strongest first."""
        return self.to_pandas("fields")

    @property
    def terms(self) -> "pd.DataFrame":
        """Each term against each category of the response."""
        return self.to_pandas("terms")


class FitResult(_Reported):
    """A model, with how well it did on records that it had not seen."""

    command, main_table, _headline = "fit", "weights", ("rows",)

    @property
    def weights(self) -> "pd.DataFrame":
        """The factor by which each term moves a category's odds, strongest first."""
        return self.to_pandas("weights")

    @property
    def validation(self) -> "pd.DataFrame":
        """The cross-validated quality of both kinds of model."""
        return self.to_pandas("validation")

    def score_one(self, record: Mapping[str, Any]) -> dict[str, Any]:
        """The verdict on one record, given as {column: value}. It starts no Spark."""
        return self._model.score_one(record)

    @cached_property
    def _model(self) -> "Model":
        from fourfold.records.model import Model

        return Model.of_json(self.contents.read_json("model.json"))


class ScoreResult(Result):
    """A model's verdict on new records."""

    command, main_table, _headline = "score", "scores", ("rows",)

    @cached_property
    def scores(self) -> "DataFrame":
        """Each record's prediction, probability and reasons, as a Spark DataFrame."""
        return self.to_spark("scores")


class CheckResult(Result):
    """An earlier result's findings, tested on new data."""

    command, main_table, _headline = "check", "checks", ("rows", "checked", "replicated")

    @property
    def checks(self) -> "pd.DataFrame":
        """Each finding's table on the new data, and whether it replicates."""
        return self.to_pandas("checks")


def result_of(contents: Contents, inputs: Sequence[Any] = ()) -> Result:
    """The result class of the command that made `contents`."""
    command = contents.run.get("command")
    for kind in (MineResult, FieldsResult, FitResult, ScoreResult, CheckResult):
        if kind.command == command:
            return kind(contents, inputs)
    raise InputError(f"This fourfold knows no result of the command {command!r}. Upgrade fourfold.")
