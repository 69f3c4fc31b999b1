"""Results that earlier releases wrote still open. tests/stored/make.py wrote them."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import fourfold
from fourfold import InputError, example
from stored.make import patients

FORMATS = {
    version: Path(__file__).parents[1] / "stored" / f"format-{version}" for version in (1, 2)
}
STORED = FORMATS[1]


@pytest.mark.parametrize("command", ["mine", "check", "fields", "fit", "score"])
@pytest.mark.parametrize("version", FORMATS)
def test_each_kind_opens_whole(command, version):
    result = fourfold.load(FORMATS[version] / command)
    assert type(result).__name__ == f"{command.title()}Result"
    assert result.run["format_version"] == version
    assert result.main_table in result.tables
    assert all(len(result.to_pandas(table)) for table in result.tables)
    assert result.summary() in (FORMATS[version] / command / "summary.txt").read_text("utf-8")
    assert f"rows={result.run['rows']:,}" in repr(result)


def test_a_stored_result_can_be_checked():
    cohort = pd.DataFrame(example.subjects(600, seed=9))
    checks = fourfold.check(STORED / "mine", cohort).checks
    assert checks["replicates"].all()
    [kidney] = checks[[list(each) == ["kidney"] for each in checks["response"]]].itertuples()
    assert kidney.a == cohort[["kidney", "assay_21", "assay_30"]].all(axis=1).sum()


@pytest.mark.parametrize(
    ("version", "study", "cohort"),
    [(1, "", example.subjects(600, seed=5)), (2, "", patients(2)), (2, "-trial", patients(2))],
)
def test_a_stored_result_is_checked_as_it_was(version, study, cohort):
    then = fourfold.load(FORMATS[version] / f"check{study}").to_arrow().to_pylist()
    now = fourfold.check(FORMATS[version] / f"mine{study}", cohort).to_arrow().to_pylist()
    assert len(now) == len(then) > 0
    for new, old in zip(now, then):
        for name, value in old.items():
            same = pytest.approx(value, rel=1e-4, abs=0) if isinstance(value, float) else value
            assert new[name] == same, name


def test_format_2_holds_findings_of_several_kinds():
    found = pd.concat(fourfold.load(FORMATS[2] / name).findings for name in ("mine", "mine-trial"))
    assert set(found["effect_kind"]) == {"odds ratio", "difference", "hazard ratio"}
    assert set(found["shape"]) == {"step", "trend"}
    assert {"not insured", "site!=a"} <= set(found["explanatory"].explode())


@pytest.mark.parametrize("stored", FORMATS.values())
def test_a_stored_model_scores_as_it_did(stored):
    model, then = fourfold.load(stored / "fit"), fourfold.load(stored / "score").to_pandas()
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
