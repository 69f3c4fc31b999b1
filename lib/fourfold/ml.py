"""Findings as features in a Spark ML pipeline.

stage = FindingFeatures(response="liver", ignore="subject")
Pipeline(stages=[stage, LogisticRegression(featuresCol="findings", labelCol="liver")])
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.ml import Estimator, Model
from pyspark.ml.functions import array_to_vector
from pyspark.ml.param import Param, Params
from pyspark.ml.param.shared import HasOutputCol
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_schema

from fourfold import api
from fourfold.config import Settings, options_of
from fourfold.encoding.encoder import Encoder
from fourfold.errors import InputError
from fourfold.io.frames import spark_table
from fourfold.io.table import in_blocks
from fourfold.report import wording
from fourfold.version import FORMAT_VERSION

# A stage gets a DataFrame and gives one, with the same rows: it reads and writes no files.
_OF_FILES = "format columns sheet delimiter encoding item join on expected out overwrite csv master"
_OPTIONS = {
    name: each for name, each in options_of("mine").items() if name not in _OF_FILES.split()
}


class _Stage(HasOutputCol, DefaultParamsReadable, DefaultParamsWritable):
    def __init__(self) -> None:
        super().__init__()
        self._setDefault(outputCol="findings")

    def setOutputCol(self, value: str) -> Any:
        return self._set(outputCol=value)

    def _refuse_taken_column(self, frame: DataFrame) -> None:
        if self.getOutputCol().casefold() in map(str.casefold, frame.columns):
            raise InputError(
                f"The DataFrame already has a column {self.getOutputCol()!r}. "
                "Give another outputCol."
            )


class FindingFeaturesModel(Model, _Stage):
    """Adds a vector column with a feature for each finding, best first.

    A feature is 1 where all of the finding's variables are 1, and otherwise 0, also where one is
    blank or unreadable. Only their columns are needed, and nothing is collected.
    """

    definition: Param[dict[str, Any]] = Param(
        Params._dummy(), "definition", "the findings, and how to encode their variables"
    )

    @property
    def findings(self) -> list[dict[str, Any]]:
        """The `response`, `explanatory` variables and `direction` behind each feature."""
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
        sides = [each["explanatory"] for each in self.findings]
        names = sorted({name for side in sides for name in side})
        encoder = Encoder.of_json(self._definition()["encoding"], names)
        spark_table(dataset, "the DataFrame").require(encoder.columns, "the model's findings")
        # Spark would parse the dots and backticks in a name.
        alias = {name: f"c{i}" for i, name in enumerate(dataset.columns)}
        plain = dataset.toDF(*alias.values())
        features = F.array().cast("array<double>")
        if sides:
            members = [[names.index(name) for name in side] for side in sides]
            features = _features(plain, [alias[name] for name in encoder.columns], encoder, members)
        vector = array_to_vector(features).alias("features", metadata=self._attributes())
        return plain.select("*", vector).toDF(*dataset.columns, self.getOutputCol())

    def _attributes(self) -> dict[str, Any]:
        named = [{"idx": i, "name": name} for i, name in enumerate(self.featureNames)]
        listed = {"attrs": {"binary": named}} if named else {}  # Spark misreads an empty list
        return {"ml_attr": listed | {"num_attrs": len(named)}}


def _features(
    frame: DataFrame, columns: list[str], encoder: Encoder, members: Sequence[list[int]]
) -> Column:
    """For each side, whether all its `members` are 1. `columns` stand for the encoder's."""
    # Among nulls, pandas would turn long integers into floats and round them.
    as_text = {"bigint": "string", "array<bigint>": "array<string>"}
    kinds = dict(frame.dtypes)
    exact = [F.col(c).cast(as_text[kinds[c]]) if kinds[c] in as_text else F.col(c) for c in columns]
    types = to_arrow_schema(frame.select(exact).schema).types

    def evaluate(records: pd.DataFrame) -> pd.Series:
        arrays = [pa.array(series, kind) for (_, series), kind in zip(records.items(), types)]
        blocks = map(encoder, in_blocks(pa.table(arrays, encoder.columns).to_batches()))
        ones = np.concatenate([each.to_matrix(range(encoder.variables)) for each in blocks]) == 1
        on = np.column_stack([ones[:, side].all(axis=1) for side in members])
        return pd.Series(list(on.astype(np.float64)))

    return F.pandas_udf(evaluate, "array<double>")(F.struct(*exact))  # type: ignore[call-overload]


class FindingFeatures(Estimator[FindingFeaturesModel], _Stage):
    """Mines a DataFrame for findings, and gives the model that turns them into features.

    The keywords are those of `fourfold.mine`, less the ones about files. Each is also a Param, for
    a grid search. Fitted inside a cross-validation, it chooses its findings inside each fold.
    """

    def __init__(self, *, outputCol: str = "findings", **options: Any) -> None:
        super().__init__()
        self.setParams(outputCol=outputCol, **options)

    def setParams(self, *, outputCol: str | None = None, **options: Any) -> "FindingFeatures":
        """Set options, which are checked at once."""
        if options:
            parsed = Settings.of("mine", **self._options() | options).as_json()
            if unfit := sorted(options.keys() - _OPTIONS.keys()):
                raise InputError(f"FindingFeatures works on a DataFrame; leave out {unfit[0]!r}.")
            self._set(**{name: parsed[name] for name in options})
        return self if outputCol is None else self.setOutputCol(outputCol)

    def _options(self) -> dict[str, Any]:
        return {name: self.getOrDefault(name) for name in _OPTIONS if self.isSet(name)}

    def _fit(self, dataset: DataFrame) -> FindingFeaturesModel:
        self._refuse_taken_column(dataset)
        contents = api.run(Settings.of("mine", **self._options()), dataset).contents
        findings = [
            {
                "response": row["response"][0],
                "explanatory": row["explanatory"],
                "direction": wording.direction(row),
            }
            for row in contents.read_parquet("findings.parquet").to_pylist()
        ]
        encoding = contents.read_json("encoding.json")
        needed = Encoder.of_json(encoding, sorted({n for f in findings for n in f["explanatory"]}))
        definition = {
            "format_version": FORMAT_VERSION,
            "findings": findings,
            "encoding": encoding | {"columns": [rule.as_json() for rule in needed.rules.values()]},
        }
        return FindingFeaturesModel()._set(definition=definition, outputCol=self.getOutputCol())


for _name, _option in _OPTIONS.items():
    setattr(FindingFeatures, _name, Param(Params._dummy(), _name, _option.help))
