"""The findings do not depend on the order, the counting or the place of the rows."""

import numpy as np
import pytest

import fourfold
from cohorts import KINDS, findings, holds, mined, planted, rows_of
from fourfold.findings import binning, study


def with_blanks(kind, **more):
    table, options = planted(kind, **more)
    gaps = np.random.default_rng(1).random((2, len(table))) < 0.05
    return table.assign(age=table.age.mask(gaps[0]), smoker=table.smoker.mask(gaps[1])), options


@pytest.fixture
def sampled(monkeypatch):
    monkeypatch.setattr(study, "SEARCHED_ROWS", 1000)


@pytest.mark.parametrize("kind", KINDS)
def test_any_order_of_rows_and_columns(kind):
    table, options = with_blanks(kind, rows=1000)
    shuffled = table.sample(frac=1, random_state=0).sample(frac=1, axis=1, random_state=0)
    first, second = (mined(each, holdout=0.2, **options) for each in (table, shuffled))
    assert rows_of(first) == rows_of(second) != []
    assert first.to_arrow("patterns").to_pylist() == second.to_arrow("patterns").to_pylist()


@pytest.mark.parametrize("kind", ["cut", "trend", "number", "survival", "treatment", "subject"])
@pytest.mark.parametrize("holdout", [None, 0.25])
def test_a_weight_gives_what_repeated_rows_give(kind, holdout):
    table, options = with_blanks(kind, rows=500)
    copies = np.random.default_rng(0).integers(0, 4, len(table))
    weighted = findings(table.assign(copies=copies), weight="copies", holdout=holdout, **options)
    assert weighted == findings(table.loc[table.index.repeat(copies)], holdout=holdout, **options)
    assert weighted


@pytest.mark.parametrize("kind", KINDS)
def test_what_a_sample_proposes_is_tested_and_counted_on_all_rows(kind, sampled):
    table, options = with_blanks(kind, rows=4000)
    result = mined(table, **options)
    rows = rows_of(result)
    assert rows and "seeded sample" in result.summary()
    assert result.run["responses"][0]["rows"] == len(table)
    assert rows_of(mined(table[::-1], **options)) == rows
    for row, again in zip(rows, fourfold.check(result, table).to_arrow().to_pylist()):
        assert row["rows"] == row["a"] + row["c"] == holds(table, row["explanatory"]).sum()
        for name in ("observed", "effect", "log10_p"):
            assert row[name] == pytest.approx(again[name], rel=0.03)


def test_a_sample_keeps_the_rarer_outcome(sampled):
    table, options = planted("cut", rows=30_000)
    table["y"] &= np.random.default_rng(0).random(30_000) < 0.02  # about 150 cases
    [row] = findings(table, **options)
    assert len(row["explanatory"]) == 2 and row["a"] + row["b"] == table.y.sum()


def test_a_few_large_subjects_are_all_in_the_sample(sampled):
    table, options = planted("cut", rows=20_000)
    result = mined(table.assign(ward=np.arange(20_000) % 4), subject="ward", **options)
    assert result.run["responses"][0]["subjects"] == 4


def test_even_the_test_may_be_on_a_sample_and_says_so(sampled, monkeypatch):
    monkeypatch.setattr(study, "TESTED_ROWS", 2000)
    monkeypatch.setattr(binning, "_SORTED_CELLS", 0)
    table, options = planted("adjusted", rows=6000)
    result = mined(table, **options)
    [row] = rows_of(result)
    assert row["a"] + row["c"] == table.smoker.sum()
    assert "tested on a sample of" in " ".join(result.summary().split())


def test_an_expectation_is_tested_on_all_rows(monkeypatch, tmp_path):
    table, options = planted("cut", rows=3000)
    (tmp_path / "expected.csv").write_text("response,variables,direction\ny,smoker,more")
    options["expected"] = tmp_path / "expected.csv"
    [whole] = mined(table, **options).to_arrow("expectations").to_pylist()
    monkeypatch.setattr(study, "SEARCHED_ROWS", 1000)
    [row] = mined(table, **options).to_arrow("expectations").to_pylist()
    assert np.log(row["p_value"]) == pytest.approx(np.log(whole["p_value"]))


@pytest.mark.parametrize(("kind", "most"), [("treatment", 10_000), ("word", 600), ("subject", 600)])
def test_spark_gives_what_threads_give(spark, monkeypatch, kind, most):
    monkeypatch.setattr(study, "SEARCHED_ROWS", most)
    table, options = planted(kind)
    table["other"] = np.roll(table.y, 1)
    options["response"] = ["y", "other"]
    here = mined(table, **options)
    there = mined(spark.createDataFrame(table).repartition(3), broadcast_limit=0, **options)
    assert rows_of(there) == rows_of(here) != []
    assert there.run["responses"] == here.run["responses"]
    assert there.to_arrow("patterns").to_pylist() == here.to_arrow("patterns").to_pylist()
