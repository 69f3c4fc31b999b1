import numpy as np
import pandas as pd
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.feature import VectorAssembler

from cohorts import KINDS, findings, holds, planted, toss
from fourfold.errors import InputError
from fourfold.ml import FindingFeatures, FindingFeaturesModel

SCHEMA = "row int, `icd.10` string, `a``b` int, age double, label int"


def records(seed, age=50):
    rng = np.random.default_rng(seed)
    code, flag = rng.choice(["x", "y", "z"], 900), rng.integers(0, 2, 900)
    ages = rng.normal(age, 10, 900).round()
    label = toss(rng, 4 * (code == "x") * flag + 4 * (ages > 50) - 3)
    return pd.DataFrame(
        {"row": range(900), "code": code, "flag": flag, "age": ages, "label": label}
    )


def frame_of(spark, table):
    return spark.createDataFrame(table.astype(object).to_numpy().tolist(), SCHEMA)


def test_a_saved_pipeline_applies_the_findings_to_records_without_a_response(spark, tmp_path):
    stages = [
        FindingFeatures(response="label", ignore="row", min_support=0.02, outputCol="found"),
        VectorAssembler(inputCols=["found"], outputCol="features"),
        LogisticRegression(maxIter=3),
    ]
    Pipeline(stages=stages).fit(frame_of(spark, records(0))).save(str(tmp_path / "model"))
    model = PipelineModel.load(str(tmp_path / "model"))

    assert model.stages[0].featureNames == ["label: age>50", "label: a`b + icd.10=x"]
    new = records(1, age=60).astype(object)
    new.loc[:9, "flag"], new.loc[10:19, "code"], new.loc[20:29, "age"] = None, "unseen", None
    scored = model.transform(frame_of(spark, new).drop("label"))
    rows = scored.collect()
    expected = np.column_stack([new["age"] > 50, (new["code"] == "x") & (new["flag"] == 1)])
    assert [row["found"].toArray().tolist() for row in rows] == expected.astype(float).tolist()
    assert {row["prediction"] for row, on in zip(rows, expected) if on.all()} == {1}
    attributes = scored.schema["features"].metadata["ml_attr"]["attrs"]["binary"]
    assert attributes[0]["name"] == "found_label: age>50"

    with pytest.raises(InputError, match="no column 'age'"):
        model.transform(frame_of(spark, new).drop("age"))
    with pytest.raises(InputError, match="already has a column 'found'"):
        model.transform(scored)


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_finding_becomes_a_feature(spark, kind):
    table, options = planted(kind)
    stage = FindingFeatures(auto_patterns=2000, **options)
    model = stage.fit(spark.createDataFrame(table).coalesce(1))
    [finding] = model.findings
    assert finding["explanatory"] == findings(table, **options)[0]["explanatory"]
    new = planted(kind, seed=1, rows=200)[0][sorted(KINDS[kind][2])].astype(object)
    on = holds(new.infer_objects(), finding["explanatory"])
    new.iloc[:20, 0], on[:20] = None, False
    frame = spark.createDataFrame(new.to_numpy().tolist(), list(new)).coalesce(1)
    assert [row["findings"][0] for row in model.transform(frame).collect()] == on.tolist()


def test_every_type_of_column_is_read_as_in_training(spark):
    big = 2**60
    rules = [
        {"column": "items", "kind": "items", "levels": ["7", "8"]},
        {"column": "flag", "kind": "binary", "levels": ["false", "true"]},
        {"column": "notes", "kind": "text", "levels": ["run"]},
        {"column": "key", "kind": "category", "levels": [str(big + 1), str(big + 2)]},
        {"column": "dose", "kind": "number", "cuts": ["0.7"], "decimal": "."},
    ]
    names = ["7", "flag", "notes:run", f"key={big + 2}", "dose>0.7"]
    definition = {
        "format_version": 1,
        "findings": [{"response": "y", "explanatory": [name]} for name in names],
        "encoding": {"na": [], "missing": "unknown", "columns": rules},
    }
    rows = [([8, 7], True, "Running late", big + 2, 0.8), ([8], False, "sat", big + 1, 0.7)]
    schema = "items array<long>, flag boolean, notes string, key long, dose float"
    frame = spark.createDataFrame([*rows, (None,) * 5], schema).coalesce(1)
    model = FindingFeaturesModel()
    found = model.transform(frame, {model.definition: definition}).collect()
    assert [row["findings"].toArray().tolist() for row in found] == [[1] * 5, [0] * 5, [0] * 5]


def test_no_findings_give_an_empty_vector_that_can_be_assembled(spark):
    frame = frame_of(spark, records(0))
    stage = FindingFeatures(response="label", ignore="row")
    model = stage.fit(frame, {stage.max_findings: 0})
    assert isinstance(model, FindingFeaturesModel)
    assembler = VectorAssembler(inputCols=["findings", "age"], outputCol="features")
    first = assembler.transform(model.transform(frame)).first()
    assert first["features"].toArray().tolist() == [first["age"]]


def test_the_estimator_is_saved_with_its_options(spark, tmp_path):
    stage = FindingFeatures(response="y", min_support="7%", type={"dose": "binary"})
    stage.save(str(tmp_path / "stage"))
    loaded = FindingFeatures.load(str(tmp_path / "stage"))
    given = {param.name: value for param, value in loaded.extractParamMap().items()}
    assert given == {
        "response": ["y"],
        "min_support": 0.07,
        "type": ["dose=binary"],
        "outputCol": "findings",
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [({"min_suport": 5}, "Did you mean 'min_support'"), ({"out": "x"}, "leave out 'out'")],
)
def test_bad_options_are_refused_at_once(options, message):
    with pytest.raises(InputError, match=message):
        FindingFeatures(response="y", **options)
