"""Results that earlier releases wrote still open. tests/stored/make.py wrote them."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import fourfold
from fourfold import InputError, example

STORED = Path(__file__).parents[1] / "stored" / "format-1"


@pytest.mark.parametrize("command", ["mine", "check", "fields", "fit", "score"])
def test_each_kind_opens_whole(command):
    result = fourfold.load(STORED / command)
    assert type(result).__name__ == f"{command.title()}Result"
    assert result.run["format_version"] == 1
    assert result.main_table in result.tables
    assert all(len(result.to_pandas(table)) for table in result.tables)
    assert result.summary() in (STORED / command / "summary.txt").read_text("utf-8")
    assert f"rows={result.run['rows']}" in repr(result)


def test_a_stored_result_can_be_checked():
    cohort = pd.DataFrame(example.subjects(600, seed=9))
    checks = fourfold.check(STORED / "mine", cohort).checks
    assert checks["replicates"].all()
    [kidney] = checks[[list(each) == ["kidney"] for each in checks["response"]]].itertuples()
    assert kidney.a == cohort[["kidney", "assay_21", "assay_30"]].all(axis=1).sum()


def test_a_stored_model_scores_as_it_did():
    model, then = fourfold.load(STORED / "fit"), fourfold.load(STORED / "score").to_pandas()
    records = pd.DataFrame(example.records(5, seed=3)).to_dict("records")
    now = pd.DataFrame([model.score_one(record) for record in records])
    assert now["prediction"].tolist() == then["prediction"].tolist()
    assert now["probability"].tolist() == pytest.approx(then["probability"].tolist())


@pytest.mark.parametrize("lost", ["run.json", "findings.parquet"])
def test_an_incomplete_folder_is_refused(lost, tmp_path):
    folder = shutil.copytree(STORED / "mine", tmp_path / "mine")
    (folder / lost).unlink()
    with pytest.raises(InputError, match=f"not a whole fourfold result.*{lost}"):
        fourfold.load(folder)


def test_a_newer_format_is_refused(tmp_path):
    run = shutil.copytree(STORED / "fit", tmp_path / "fit") / "run.json"
    run.write_text(json.dumps(json.loads(run.read_text()) | {"format_version": 99}))
    with pytest.raises(InputError, match=r"format 99.*Upgrade"):
        fourfold.load(run.parent)
