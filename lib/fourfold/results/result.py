"""The result classes. A result has the same members whether it is new or was loaded."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, overload

import pyarrow as pa

from fourfold import text
from fourfold.errors import InputError, nearest
from fourfold.results import notebook, store
from fourfold.results.computed import CHARTS, Computed
from fourfold.results.stored import REPORT, SUMMARY, Stored
from fourfold.results.tables import Table

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure
    from pyspark.sql import DataFrame

    from fourfold.records.model import Model

_EFFECT = "rows observed expected effect_kind effect effect_low effect_high effect_elsewhere"


class Result:
    """What a command returns: its tables, its summary, and its counts and settings.

    Examples
    --------
    >>> import fourfold
    >>> data = {"ill": [1] * 20 + [0] * 20, "smokes": [1] * 18 + [0] * 22}
    >>> result = fourfold.mine(data, response="ill")
    >>> result.tables
    ['cohort', 'comparisons', 'curves', 'findings', 'patterns', 'variables']
    >>> result.run["significant"]
    1
    """

    command: ClassVar[str]
    main_table: ClassVar[str]
    _headline: ClassVar[tuple[str, ...]] = ("rows",)  # the counts that the repr shows
    _notebook: ClassVar[tuple[str, str]] = "", ""  # its table and columns, if not all the main one

    def __init__(self, contents: Computed | Stored) -> None:
        self.contents = contents
        self.inputs: Sequence[Any] = ()  # what the run read, which `write` must not replace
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
        """A whole table in the driver's memory. This is the quickest way to all the patterns.

        Parameters
        ----------
        table : str, optional
            One of `tables`. By default the main one, such as "patterns".

        Examples
        --------
        >>> result.to_arrow("variables")["name"].to_pylist()
        ['ill', 'smokes']
        """
        return self._table(table).to_arrow()

    def to_pandas(self, table: str | None = None) -> "pd.DataFrame":
        """A whole table in pandas, where a list of names is an array of strings.

        Parameters
        ----------
        table : str, optional
            One of `tables`. By default the main one.

        Examples
        --------
        >>> result.to_pandas()[["a", "b", "c", "d"]]
            a  b  c   d
        0  18  2  0  20
        """
        return self._table(table).to_pandas()

    def to_spark(self, table: str | None = None) -> "DataFrame":
        """A table of any size as a Spark DataFrame. Spark starts now, if it is not running.

        Parameters
        ----------
        table : str, optional
            One of `tables`. By default the main one.

        Examples
        --------
        >>> result.to_spark().where("significant").count()
        1
        """
        return self._table(table).to_spark()

    def head(self, rows: int = 10, table: str | None = None) -> "pd.DataFrame":
        """The first rows of a table in pandas, without making or reading the rest.

        Parameters
        ----------
        rows : int
            The most rows to give.
        table : str, optional
            One of `tables`. By default the main one.

        Examples
        --------
        >>> result.head(1, "variables")["name"].tolist()
        ['ill']
        """
        if rows < 0:
            raise InputError(f"head takes a number of rows, 0 or more, not {rows}.")
        return self._table(table).to_pandas(rows)

    def read_json(self, name: str) -> Any:
        """The value of one of the result's JSON files, "encoding.json" or "model.json"."""
        return self.contents.read_json(name)

    def summary(self) -> str:
        """The text that the command prints."""
        return "\n".join([self.contents.read_text(SUMMARY).rstrip("\n"), *self._written])

    def write(
        self, out: str | os.PathLike[str], *, overwrite: bool = False, csv: bool = False
    ) -> None:
        """Write the result's folder, which `fourfold.load` reopens.

        If the report cannot be made, the tables are still written, and a RuntimeError says so.

        Parameters
        ----------
        out : str or path
            A folder that is new or empty, as a path or a URI.
        overwrite : bool
            Replace an earlier result of fourfold's, and nothing else.
        csv : bool
            Also write the main tables as CSV, for spreadsheets.

        Examples
        --------
        >>> result.write("smoking", csv=True)
        >>> fourfold.load("smoking")
        <fourfold.MineResult: rows=40, patterns=1, significant=1>
        """
        from fourfold.results import writing

        store.check_target(out, overwrite, self.inputs)
        self._written = ["", *map(text.plain, writing.write(self.contents, out, overwrite, csv))]

    def __repr__(self) -> str:
        counts = (f"{name}={self.run[name]:,}" for name in self._headline)
        return f"<fourfold.{type(self).__name__}: {', '.join(counts)}>"

    def _repr_html_(self) -> str:
        """For a notebook: the first rows of the table that matters most, above the summary."""
        name, columns = self._notebook
        name = name or self.main_table
        return notebook.to_html(name, self._table(name), columns.split(), self.summary())

    def _table(self, name: str | None) -> Table:
        name = name or self.main_table
        if name not in self.tables:
            raise InputError(
                f"This result of {self.command} has no table {name!r}; "
                f"it has {', '.join(self.tables)}.{nearest(name, self.tables)}"
            )
        return self.contents.table(name)


class _WithReport(Result):
    def report(self) -> str:
        """The HTML of the self-contained page that `write` stores as report.html."""
        return self.contents.read_text(REPORT)

    @overload
    def plot(self) -> dict[str, "Figure"]: ...

    @overload
    def plot(self, name: str) -> "Figure": ...

    def plot(self, name: str | None = None) -> "Figure | dict[str, Figure]":
        """The report's charts as matplotlib figures, which you can change and save.

        Parameters
        ----------
        name : str, optional
            The one chart to draw. By default all of them are drawn, and returned by name.

        Examples
        --------
        >>> figure = result.plot("patterns")
        >>> _ = figure.axes[0].set_title("Smoking and illness")
        >>> figure.savefig("smoking.pdf")
        """
        from fourfold.charts import figures, from_json

        if CHARTS not in self.run["files"]:
            raise InputError(
                f"This result of fourfold {self.run['version']} has no {CHARTS}, so none of its "
                f"charts can be plotted. Its tables still open. Run {self.command} again to plot."
            )
        charts = from_json(self.contents.read_text(CHARTS))
        if name is None:
            return {each: figures.draw(chart) for each, chart in charts.items()}
        if name not in charts:
            has = text.listing(list(charts), 8) or "none"
            raise InputError(f"This result has no chart {name!r}; it has {has}.")
        return figures.draw(charts[name])


class MineResult(_WithReport):
    """The result of `mine`: the findings, and the closed patterns with their tests."""

    command, main_table, _headline = "mine", "patterns", ("rows", "patterns", "significant")
    _notebook = (
        "findings",
        f"rank response explanatory direction shape {_EFFECT} q_value replicates",
    )

    @cached_property
    def patterns(self) -> "DataFrame":
        """Every pattern, best first, as a Spark DataFrame. Spark starts if it is not running."""
        return self.to_spark("patterns")

    @property
    def findings(self) -> "pd.DataFrame":
        """The few distinct things that go with each response, best first."""
        return self.to_pandas("findings")

    @property
    def variables(self) -> "pd.DataFrame":
        """Each variable with its counts, and the columns that were left out."""
        return self.to_pandas("variables")


class FieldsResult(_WithReport):
    """The result of `fields`: one column tested against each of the others."""

    command, main_table = "fields", "fields"

    @property
    def fields(self) -> "pd.DataFrame":
        """The overall test of each field, strongest first."""
        return self.to_pandas("fields")

    @property
    def terms(self) -> "pd.DataFrame":
        """The test of each term against each category of the response."""
        return self.to_pandas("terms")


class FitResult(_WithReport):
    """The result of `fit`: a model, with its cross-validated performance."""

    command, main_table = "fit", "weights"

    @property
    def weights(self) -> "pd.DataFrame":
        """The factor by which each term multiplies a category's odds, strongest first."""
        return self.to_pandas("weights")

    @property
    def validation(self) -> "pd.DataFrame":
        """The cross-validated performance of both kinds of model."""
        return self.to_pandas("validation")

    def score_one(self, record: Mapping[str, Any]) -> dict[str, Any]:
        """One record's prediction, probability and reasons, as in a row of the scores.

        Parameters
        ----------
        record : mapping
            The value of each column that the model uses. None is a blank.

        Examples
        --------
        >>> fourfold.fit(data, response="ill").score_one({"smokes": 1})["prediction"]
        '1'
        """
        return self._model.score_one(record)

    @cached_property
    def _model(self) -> "Model":
        from fourfold.records.model import Model

        return Model.of_json(self.read_json("model.json"))


class ScoreResult(Result):
    """The result of `score`: a model's predictions for new records."""

    command, main_table = "score", "scores"

    @cached_property
    def scores(self) -> "DataFrame":
        """Each record's prediction, probability and reasons, as a Spark DataFrame."""
        return self.to_spark("scores")


class CheckResult(_WithReport):
    """The result of `check`: an earlier result's findings, tested on new data."""

    command, main_table, _headline = "check", "checks", ("rows", "checked", "replicated")
    _notebook = "checks", f"response explanatory a b c d {_EFFECT} earlier_effect q_value verdict"

    @property
    def checks(self) -> "pd.DataFrame":
        """Each finding's table on the new data, and whether it replicates."""
        return self.to_pandas("checks")


class DescribeResult(Result):
    """The result of `describe`: how each column of a table is read. Printing it shows that."""

    command, main_table, _headline = "describe", "columns", ("rows", "columns", "troubles")

    @property
    def columns(self) -> "pd.DataFrame":
        """Each column's kind, blanks, codes, levels or range, and why any is left out."""
        return self.to_pandas("columns")

    def __str__(self) -> str:
        return self.summary()


def open_result(source: Any, command: str | None = None) -> Result:
    """A result that is given as an object or as its folder. It must be one of `command`."""
    called = "This"
    if isinstance(source, str | os.PathLike):
        source, called = result_of(Stored.open(source)), os.fsdecode(source)
    if not isinstance(source, Result):
        raise InputError(
            f"A {type(source).__name__} is not a fourfold result. Give the folder that --out "
            f"named, or what fourfold.{command or 'mine'}() returned."
        )
    if command and source.command != command:
        raise InputError(f"{called} is a result of {source.command}; give one that {command} made.")
    return source


def result_of(contents: Computed | Stored) -> Result:
    """The contents in the result class of their command."""
    command = contents.run.get("command")
    for kind in (MineResult, FieldsResult, FitResult, ScoreResult, CheckResult, DescribeResult):
        if kind.command == command:
            return kind(contents)
    raise InputError(f"This fourfold knows no result of the command {command!r}. Upgrade fourfold.")
