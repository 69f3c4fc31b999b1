"""Findings as features in a Spark ML pipeline."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.ml import Estimator, Model
from pyspark.ml.functions import array_to_vector
from pyspark.ml.param import Param
from pyspark.ml.param.shared import HasOutputCol
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_schema

from fourfold import pipeline
from fourfold.config import Settings, options_of
from fourfold.encoding.encoder import Encoder
from fourfold.errors import InputError
from fourfold.findings.conditions import Condition, Evaluator
from fourfold.io.frames import spark_table
from fourfold.io.table import in_blocks
from fourfold.manual import with_keywords
from fourfold.version import FORMAT_VERSION

# A stage gets a DataFrame and gives one, with the same rows: it reads and writes no files.
_OF_FILES = (
    "format columns header sheet delimiter encoding item join on expected out overwrite csv master"
)
_OPTIONS = {
    name: each for name, each in options_of("mine").items() if name not in _OF_FILES.split()
}


class _Stage(HasOutputCol, DefaultParamsReadable, DefaultParamsWritable):
    """What the estimator and its model share: the output column, saving and loading."""

    def __init__(self) -> None:
        super().__init__()
        self.setOutputCol("findings")

    def setOutputCol(self, value: str) -> Self:
        """Name the vector column that the model adds."""
        self.set(self.outputCol, value)
        return self

    def _refuse_taken_column(self, frame: DataFrame) -> None:
        if self.getOutputCol().casefold() in map(str.casefold, frame.columns):
            raise InputError(
                f"The DataFrame already has a column {self.getOutputCol()!r}. "
                "Give another outputCol."
            )


class FindingFeaturesModel(Model, _Stage):
    """Adds a vector column with a feature for each finding, best first.

    A feature is 1 where all of the finding's conditions hold, and otherwise 0, also where one is
    blank or unreadable. A trend counts by its best single cut. Only the conditions' columns are
    needed, and nothing is collected.
    """

    def __init__(self) -> None:
        super().__init__()
        self.definition: Param[dict[str, Any]] = Param(
            self, "definition", "the findings, and how to encode their columns"
        )

    @property
    def findings(self) -> list[dict[str, Any]]:
        """The `response`, `explanatory` conditions and `direction` behind each feature."""
        return self._definition()["findings"]

    @property
    def featureNames(self) -> list[str]:
        """As in "liver: assay_03 + assay_07". They are also the vector's ML attributes."""
        return [f"{each['response']}: {' + '.join(each['explanatory'])}" for each in self.findings]

    def _definition(self) -> dict[str, Any]:
        definition = self.getOrDefault(self.definition)
        if definition["format_version"] > FORMAT_VERSION:
            raise InputError("This model was saved by a newer fourfold. Upgrade to use it.")
        return definition

    def _transform(self, dataset: DataFrame) -> DataFrame:
        self._refuse_taken_column(dataset)
        rules = [_conditions_of(each) for each in self.findings]
        encoder = _encoder(self._definition()["encoding"], rules)
        spark_table(dataset, "the DataFrame").require(encoder.columns, "the model's findings")
        # Spark would parse the dots and backticks in a name.
        alias = {name: f"c{i}" for i, name in enumerate(dataset.columns)}
        plain = dataset.toDF(*alias.values())
        features = F.array().cast("array<double>")
        if rules:
            features = _features(plain, [alias[name] for name in encoder.columns], encoder, rules)
        vector = array_to_vector(features).alias("features", metadata=self._attributes())
        return plain.select("*", vector).toDF(*dataset.columns, self.getOutputCol())

    def _attributes(self) -> dict[str, Any]:
        """The column metadata from which later stages take the names of the features."""
        named = [{"idx": i, "name": name} for i, name in enumerate(self.featureNames)]
        listed = {"attrs": {"binary": named}} if named else {}  # Spark misreads an empty list
        return {"ml_attr": listed | {"num_attrs": len(named)}}


def _conditions_of(finding: dict[str, Any]) -> list[Condition]:
    """A finding of format 1 has only variables, each named in `explanatory`."""
    if "conditions" not in finding:
        return [Condition(name, "", name) for name in finding["explanatory"]]
    return [Condition.of_json(each) for each in finding["conditions"]]


def _variables(rules: Sequence[list[Condition]]) -> list[str]:
    return sorted({each.variable for rule in rules for each in rule if each.variable})


def _encoder(encoding: dict[str, Any], rules: Sequence[list[Condition]]) -> Encoder:
    """The encoder of only the variables and numbers that the rules need."""
    numbers = {each.column for rule in rules for each in rule if not each.variable}
    return Encoder.of_json(encoding, _variables(rules), numbers)


def _features(
    frame: DataFrame, columns: list[str], encoder: Encoder, rules: Sequence[list[Condition]]
) -> Column:
    """An array column that says, for each finding, whether all of its conditions hold.

    `columns` are the frame's names for the encoder's columns.
    """
    # Among nulls, pandas would turn long integers into floats and round them.
    as_text = {"bigint": "string", "array<bigint>": "array<string>"}
    kinds = dict(frame.dtypes)
    exact = [F.col(c).cast(as_text[kinds[c]]) if kinds[c] in as_text else F.col(c) for c in columns]
    types = to_arrow_schema(frame.select(exact).schema).types
    conditions, starts = [x for rule in rules for x in rule], np.cumsum([0, *map(len, rules[:-1])])
    variables = {name: i for i, name in enumerate(_variables(rules))}
    numbers = {each.column: row for row, each in enumerate(encoder.measured)}
    evaluator = Evaluator.at(conditions, variables, numbers, blank_is_unknown=True)

    def evaluate(records: pd.DataFrame) -> pd.Series:
        arrays = [pa.array(series, kind) for (_, series), kind in zip(records.items(), types)]
        blocks = map(encoder, in_blocks(pa.table(arrays, encoder.columns).to_batches()))
        holds = np.concatenate([evaluator(block) for block in blocks]) == 1
        on = np.logical_and.reduceat(holds, starts, axis=1)
        return pd.Series(list(on.astype(np.float64)))

    return F.pandas_udf(evaluate, "array<double>")(F.struct(*exact))  # type: ignore[call-overload]


class FindingFeatures(Estimator[FindingFeaturesModel], _Stage):
    """A Spark ML estimator that mines a DataFrame, and turns each finding into a 0/1 feature.

    Its `fit` returns a `FindingFeaturesModel`. Inside a cross-validation it chooses the findings
    anew in each fold. Each option is also a Param, for a grid search.

    References
    ----------
    Cheng, Yan, Han and Hsu (2007). Discriminative frequent pattern analysis for effective
    classification. ICDE. See `fourfold.mine` for the search.

    Examples
    --------
    >>> import pandas as pd
    >>> from fourfold import example
    >>> frame = spark.createDataFrame(pd.DataFrame(example.subjects()))
    >>> model = FindingFeatures(response="liver", explanatory="assay_*", min_support=40).fit(frame)
    >>> model.featureNames[0]
    'liver: assay_03 + assay_07 + assay_12'
    >>> model.transform(frame).columns[-1]
    'findings'
    """

    @with_keywords(_OPTIONS)
    def __init__(self, *, outputCol: str = "findings", **options: Any) -> None:
        """Set the options, which are checked at once.

        Parameters
        ----------
        outputCol : str, default 'findings'
            the name of the vector column that the model adds
        **options
            the options of `fourfold.mine`, less those about files
        """
        super().__init__()
        for name, option in _OPTIONS.items():
            setattr(self, name, Param(self, name, option.help))
        self.setParams(outputCol=outputCol, **options)

    @with_keywords(_OPTIONS)
    def setParams(self, *, outputCol: str | None = None, **options: Any) -> Self:
        """Change some options, and leave the others as they are."""
        if options:
            parsed = Settings.of("mine", **self._options() | options).as_json()
            if unfit := sorted(options.keys() - _OPTIONS.keys()):
                raise InputError(f"FindingFeatures works on a DataFrame; leave out {unfit[0]!r}.")
            for name in options:
                self.set(self.getParam(name), parsed[name])
        return self if outputCol is None else self.setOutputCol(outputCol)

    def _options(self) -> dict[str, Any]:
        return {name: self.getOrDefault(name) for name in _OPTIONS if self.isSet(name)}

    def _fit(self, dataset: DataFrame) -> FindingFeaturesModel:
        """Mine, and keep the findings with only the part of the encoding that they need."""
        self._refuse_taken_column(dataset)
        result = pipeline.run(Settings.of("mine", **self._options()), dataset)
        rows = result.to_arrow("findings").to_pylist()
        findings = [
            {
                "response": row["response"][0],
                "explanatory": row["explanatory"],
                "direction": row["direction"],
                "conditions": stored["conditions"],
            }
            for row, stored in zip(rows, result.read_json("rules.json")["findings"])
        ]
        encoding = result.read_json("encoding.json")
        needed = _encoder(encoding, [_conditions_of(each) for each in findings])
        definition = {
            "format_version": FORMAT_VERSION,
            "findings": findings,
            "encoding": encoding | {"columns": [rule.as_json() for rule in needed.rules.values()]},
        }
        model = FindingFeaturesModel().setOutputCol(self.getOutputCol())
        model.set(model.definition, definition)
        return model
