import math
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fourfold
from fourfold.encoding.rules import Rule
from fourfold.errors import InputError
from fourfold.records.model import Model
from fourfold.records.terms import Field

NOTES = Rule(
    "notes",
    "text",
    ("lacquer", "progress", "reshel", "wax"),
    spellings=("lacquer", "progress", "reshell", "wax"),
)
FIELDS = [
    Field(NOTES),
    Field(Rule("sex", "category", ("F", "M"))),
    Field(Rule("age", "number", cuts=(70.0,), decimal=".")),
]
FOR_BTE = np.log([0.03, 0.09, 0.04, 1, 2, 0.5, 0.8, 1.25])
MODEL = Model(
    "evidence",
    "aid",
    {"BTE": 300, "ITE": 100},
    FIELDS,
    np.outer(FOR_BTE, [1, -1]),
    np.log([3, 1 / 3]),
)
BLANK = dict.fromkeys(["notes", "sex", "age"])


def scored(data, model=MODEL, **options):
    fitted = fourfold.FitResult(SimpleNamespace(read_json=lambda name: model.as_json()))
    return fourfold.score(data, model=fitted, quiet=True, **options)


def test_the_papers_chain_of_likelihood_ratios():
    verdict = MODEL.score_one(BLANK | {"notes": "Lacquer, reshelled; progress. Lacquer wax"})
    odds = 3 * 0.03 * 0.04 * 0.09
    assert (verdict["prediction"], verdict["runner_up"]) == ("ITE", "BTE")
    assert verdict["probabilities"] == pytest.approx(
        {"BTE": odds / (1 + odds), "ITE": 1 / (1 + odds)}
    )
    assert verdict["probability"] == verdict["probabilities"]["ITE"]
    assert verdict["factors"] == pytest.approx([1 / 0.03, 1 / 0.04, 1 / 0.09])
    assert verdict["reasons"] == [
        "notes:lacquer ×33.3 (moderate evidence for)",
        "notes:reshell ×25 (moderate evidence for)",
        "notes:progress ×11.1 (moderate evidence for)",
    ]


@pytest.mark.parametrize("record", [{}, {"notes": "unheard of", "sex": "X", "age": "NA"}])
def test_blanks_and_unseen_values_add_no_evidence(record):
    verdict = MODEL.score_one(BLANK | record)
    assert (verdict["probability"], verdict["reasons"]) == (pytest.approx(0.75), [])


def test_a_number_at_the_cut_and_evidence_against():
    verdict = MODEL.score_one(BLANK | {"age": 70, "sex": " F "})
    assert verdict["reasons"] == [
        "sex=F ×2 (limited evidence for)",
        "age<=70 ×0.8 (limited evidence against)",
    ]


def test_a_multinomial_reason_is_against_the_runner_up_and_the_weak_ones_are_combined():
    words = tuple(f"w{i:02}" for i in range(14))
    weights = np.outer(np.arange(14, 0, -1), [0.01, 0.03, -0.04])
    fields = [Field(Rule("notes", "text", words, spellings=words))]
    model = Model("logistic", "y", dict.fromkeys("abc", 5), fields, weights, np.zeros(3))
    verdict = model.score_one({"notes": " ".join(words)})
    p = verdict["probabilities"]
    assert list(p.values()) == pytest.approx(np.exp(weights.sum(0)) / np.exp(weights.sum(0)).sum())
    assert math.prod(verdict["factors"]) == pytest.approx(p["b"] / p["a"])
    assert verdict["reasons"][8:] == [
        "notes:w08 ×1.13 (limited evidence for)",
        "5 weaker terms ×1.35 (limited evidence for)",
    ]


@pytest.mark.parametrize("kind", ["logistic", "evidence"])
def test_a_prior_replaces_the_samples_shares(kind):
    shares = np.array([0.1, 0.3, 0.6])
    intercept = np.log(shares if kind == "logistic" else shares / (1 - shares))
    model = Model(kind, "y", {"a": 10, "b": 30, "c": 60}, [], np.empty((0, 3)), intercept)
    found = model.with_prior(["a=70%"]).score_one({})["probabilities"]
    assert found == pytest.approx({"a": 0.7, "b": 0.1, "c": 0.2})


def test_a_bare_prior_is_the_share_of_yes():
    model = replace(MODEL, is_flag=True).with_prior(["0.9"])
    assert model.score_one(BLANK | {"sex": "M"})["probability"] == pytest.approx(18 / 19)


@pytest.mark.parametrize(
    ("record", "options", "message"),
    [
        ({"notes": "wax", "Sex": "F", "age": 1}, {}, "no column 'sex'.*Did you mean 'Sex'"),
        (BLANK | {"age": "old"}, {}, "'old'"),
        (BLANK, {"id": "key"}, "no column 'key'"),
        (BLANK, {"prior": "0.5"}, "give CATEGORY=SHARE"),
        (BLANK, {"prior": "ITE=1"}, "above 0 and below 1"),
        (BLANK, {"prior": {"ITE": 0.5, "BTE": 0.6}}, "must sum to 1"),
    ],
)
def test_refusals(record, options, message):
    with pytest.raises(InputError, match=message):
        scored([record], **options)


def test_pruning_keeps_the_verdict_and_the_flag_of_blanks():
    fields = [Field(NOTES, "flag"), *FIELDS[1:]]
    weights = np.outer(np.log([1, 0.09, 1, 1, 5, 1, 1, 1, 2]), [1, -1])
    whole = replace(MODEL, fields=fields, weights=weights)
    assert [field.terms for field in whole.pruned().fields] == [
        ["progress", "notes is blank"],
        ["age<=70", "age>70"],
    ]
    for record in (BLANK, {"notes": "wax progress", "sex": "F", "age": 80}):
        assert whole.pruned().score_one(record) == whole.score_one(record)


def records(rows):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "key": [f"{i:05}" for i in range(rows, 0, -1)],
            "notes": rng.choice(["wax", "lacquer progress", "reshell", ""], rows),
            "sex": np.resize(["F", "M", "X", ""], rows),
            "age": rng.integers(20, 99, rows),
        }
    )


def test_a_file_keeps_its_ids_and_agrees_with_single_records(tmp_path):
    frame = records(20)
    frame.to_csv(tmp_path / "new.csv", index=False)
    result = scored(tmp_path / "new.csv", replace(MODEL, id="key"))
    assert "has not seen add no evidence: sex (5 records)" in result.summary()
    for i, (row, record) in enumerate(zip(result.to_arrow().to_pylist(), frame.to_dict("records"))):
        wanted = MODEL.score_one(record) | {"row": i + 1, "key": record["key"]}
        assert row | {"probabilities": dict(row["probabilities"])} == wanted


@pytest.mark.parametrize(
    ("ids", "wanted"), [([7, None], [7, None]), ([1e15, None], ["1000000000000000", None])]
)
def test_ids_keep_their_digits_under_a_name_that_does_not_clash(ids, wanted):
    table = pa.table(records(2)).append_column("Row", pa.array(ids))
    assert scored(table, id="Row").to_arrow()["id"].to_pylist() == wanted


def test_executors_write_the_scores_in_the_order_of_the_input(spark, tmp_path):
    frame = records(300)
    scored(spark.createDataFrame(pa.table(frame)), id="key", out=tmp_path / "out")
    written = tmp_path / "out" / "scores.parquet"
    assert written.is_dir()
    assert pq.read_table(written).to_pylist() == scored(frame, id="key").to_arrow().to_pylist()


def test_one_record_is_scored_without_spark():
    script = f"""
import sys
from fourfold.records.model import Model
model = Model.of_json({MODEL.as_json()!r})
print(model.score_one({BLANK!r})["prediction"], "pyspark" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "BTE False\n"
