# Made from ml.py and config.py by `make docs`. Do not edit.

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

from pyspark.ml import Estimator, Model
from pyspark.ml.param import Param
from pyspark.ml.param.shared import HasOutputCol
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable
from pyspark.sql import DataFrame

class _Stage(HasOutputCol, DefaultParamsReadable, DefaultParamsWritable):
    def __init__(self) -> None: ...
    def setOutputCol(self, value: str) -> Self: ...

class FindingFeaturesModel(Model, _Stage):
    def __init__(self) -> None: ...
    @property
    def findings(self) -> list[dict[str, Any]]: ...
    @property
    def featureNames(self) -> list[str]: ...
    def _transform(self, dataset: DataFrame) -> DataFrame: ...

class FindingFeatures(Estimator[FindingFeaturesModel], _Stage):
    response: Param[Any]
    explanatory: Param[Any]
    ignore: Param[Any]
    adjust: Param[Any]
    time: Param[Any]
    treatment: Param[Any]
    subject: Param[Any]
    weight: Param[Any]
    id: Param[Any]
    text: Param[Any]
    type: Param[Any]
    negate: Param[Any]
    bins: Param[Any]
    cut: Param[Any]
    missing: Param[Any]
    na: Param[Any]
    min_support: Param[Any]
    auto_patterns: Param[Any]
    max_explanatory: Param[Any]
    max_responses: Param[Any]
    max_patterns: Param[Any]
    miner: Param[Any]
    row_tolerance: Param[Any]
    column_tolerance: Param[Any]
    contrast: Param[Any]
    test: Param[Any]
    alternative: Param[Any]
    family: Param[Any]
    correction: Param[Any]
    alpha: Param[Any]
    permutations: Param[Any]
    strata: Param[Any]
    seed: Param[Any]
    max_findings: Param[Any]
    holdout: Param[Any]
    broadcast_limit: Param[Any]
    quiet: Param[Any]

    def __init__(
        self,
        *,
        outputCol: str = "findings",
        response: str | Sequence[str] = (),
        explanatory: str | Sequence[str] = (),
        ignore: str | Sequence[str] = (),
        adjust: str | Sequence[str] = (),
        time: str | None = None,
        treatment: str | None = None,
        subject: str | None = None,
        weight: str | None = None,
        id: str | None = None,
        text: str | Sequence[str] = (),
        type: str | Sequence[str] | Mapping[str, Any] = (),
        negate: str | Sequence[str] = (),
        bins: int = 2,
        cut: str | Sequence[str] | Mapping[str, Any] = (),
        missing: Literal["unknown", "absent", "flag"] = "unknown",
        na: str | Sequence[str] = (),
        min_support: int | float | str = "auto",
        auto_patterns: int = 1000000,
        max_explanatory: int | None = None,
        max_responses: int | None = None,
        max_patterns: int = 20000000,
        miner: Literal["growth", "fpgrowth"] = "growth",
        row_tolerance: float | str | None = None,
        column_tolerance: float | str | None = None,
        contrast: Literal["auto", "pure", "rest"] = "auto",
        test: Literal["fisher", "chi2", "contribution"] = "fisher",
        alternative: Literal["two-sided", "greater", "less"] = "two-sided",
        family: Literal["searched", "mined"] = "searched",
        correction: Literal["bh", "by", "bonferroni", "permutation"] = "bh",
        alpha: float | str = 0.05,
        permutations: int = 999,
        strata: str | Sequence[str] = (),
        seed: int = 0,
        max_findings: int = 10,
        holdout: float | str | None = None,
        broadcast_limit: int = 268435456,
        quiet: bool = False,
    ) -> None: ...
    def setParams(
        self,
        *,
        outputCol: str | None = None,
        response: str | Sequence[str] = (),
        explanatory: str | Sequence[str] = (),
        ignore: str | Sequence[str] = (),
        adjust: str | Sequence[str] = (),
        time: str | None = None,
        treatment: str | None = None,
        subject: str | None = None,
        weight: str | None = None,
        id: str | None = None,
        text: str | Sequence[str] = (),
        type: str | Sequence[str] | Mapping[str, Any] = (),
        negate: str | Sequence[str] = (),
        bins: int = 2,
        cut: str | Sequence[str] | Mapping[str, Any] = (),
        missing: Literal["unknown", "absent", "flag"] = "unknown",
        na: str | Sequence[str] = (),
        min_support: int | float | str = "auto",
        auto_patterns: int = 1000000,
        max_explanatory: int | None = None,
        max_responses: int | None = None,
        max_patterns: int = 20000000,
        miner: Literal["growth", "fpgrowth"] = "growth",
        row_tolerance: float | str | None = None,
        column_tolerance: float | str | None = None,
        contrast: Literal["auto", "pure", "rest"] = "auto",
        test: Literal["fisher", "chi2", "contribution"] = "fisher",
        alternative: Literal["two-sided", "greater", "less"] = "two-sided",
        family: Literal["searched", "mined"] = "searched",
        correction: Literal["bh", "by", "bonferroni", "permutation"] = "bh",
        alpha: float | str = 0.05,
        permutations: int = 999,
        strata: str | Sequence[str] = (),
        seed: int = 0,
        max_findings: int = 10,
        holdout: float | str | None = None,
        broadcast_limit: int = 268435456,
        quiet: bool = False,
    ) -> Self: ...
    def _fit(self, dataset: DataFrame) -> FindingFeaturesModel: ...
