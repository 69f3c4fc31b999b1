from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import stats

import fourfold
from fourfold.config import Settings
from fourfold.errors import InputError
from fourfold.records import folds, subjects
from fourfold.records.study import read_study
from mixed import mixed_records


def visits(seed, people=60, rate=0.3, steady=1.0):
    """Unequal numbers of visits. No column goes with y, and each follows the person."""
    rng = np.random.default_rng(seed)
    person = np.repeat(np.arange(people), rng.geometric(0.15, people))

    def level():
        return rng.normal(size=people)[person] + rng.normal(size=len(person)) * (1 - steady)

    habits = rng.integers(12, size=(people, 3))[person]
    return pd.DataFrame(
        {
            "id": person,
            "y": level() > stats.norm.isf(rate),
            "flag": level() > 0.8,
            "site": np.array([*"abcde"])[np.digitize(level(), [-1, -0.3, 0.3, 1])],
            "dose": level() + rng.normal(0, 0.5, len(person)),
            "notes": [f"w{a} w{b} w{c} v{rng.integers(5)}" for a, b, c in habits],
        }
    )


def related(frame, **options):
    return fourfold.fields(frame, response="y", text="notes", permutations=99, **options)


def test_a_subjects_records_do_not_count_as_independent():
    hits, terms, naive = Counter(), 0, 0
    for seed in range(60):
        frame = visits(seed, steady=[1, 0.5][seed % 2])
        found = related(frame, seed=seed)
        hits.update(found.fields.query("p_value <= 0.05")["field"])
        terms += found.run["significant"] > 0
        naive += seed < 10 and related(frame, subject="none", ignore="id").run["significant"] > 0
    assert max(hits.values()) <= 7, hits
    assert terms <= 5
    assert naive >= 9


def test_a_real_association_is_still_found():
    frame = visits(1, people=200)
    frame["flag"] |= frame["y"] & (frame["id"] % 4 > 0)
    frame["notes"] += np.where(frame["flag"], " sore", "")
    found = fourfold.fields(frame, response="y", text="notes")
    assert set(found.fields.query("p_value <= 0.05")["field"]) == {"flag", "notes"}
    assert set(found.terms.dropna(subset="verdict")["term"]) == {"false", "true", "sore"}


def test_copies_of_a_record_count_once():
    once = visits(2, people=300).drop_duplicates("id")
    options = {"response": "y", "explanatory": "flag", "test": "chi2"}
    found = fourfold.fields(pd.concat([once] * 4), **options)
    wanted = stats.chi2_contingency(pd.crosstab(once["y"], once["flag"]), correction=False)
    assert found.terms["p_value"].tolist() == pytest.approx([wanted.pvalue] * 4)
    assert found.fields["p_value"][0] == pytest.approx(wanted.pvalue, rel=0.15)


def test_executors_give_the_same_tests(spark, monkeypatch):
    monkeypatch.setattr(subjects, "_BUCKET_CELLS", 2**13)
    frame = visits(3).astype({"id": "Int64"})
    table = pa.table(frame.assign(id=frame["id"].mask(frame.index % 9 == 0)))
    here, there = related(table), related(spark.createDataFrame(table))
    pd.testing.assert_frame_equal(here.fields, there.fields)
    assert np.sort(here.terms["p_value"]) == pytest.approx(np.sort(there.terms["p_value"]))


@pytest.mark.parametrize("balanced", [20, 1000])
def test_folds_keep_a_subject_whole(balanced, monkeypatch):
    monkeypatch.setattr(folds, "_BALANCED", balanced)
    frame, settings = visits(4), Settings.of("fit", response="y", text="notes")
    batches = folds.assign_folds(read_study(frame, settings), settings).gather()
    frame["fold"] = np.concatenate([batch.fold for batch in batches])
    assert (frame.groupby("id")["fold"].nunique() == 1).all()
    people = frame.drop_duplicates("id")
    spread = np.ptp(pd.crosstab(people["fold"], people["y"]), axis=0)
    assert people["fold"].nunique() == 5
    assert spread.max() <= (1 if balanced > 60 else 9)


def test_a_model_cannot_profit_from_recognising_a_subject():
    frame = visits(5, people=100)
    frame["notes"] += " p" + frame["id"].astype(str)
    options = {"response": "y", "text": "notes"}
    naive = fourfold.fit(frame, subject="none", ignore="id", **options)
    assert fourfold.fit(frame, **options).run["validation"]["logistic"]["auc"] < 0.65
    assert naive.run["validation"]["logistic"]["auc"] > 0.9
    with pytest.raises(InputError, match="3 subjects cannot fill 5 folds"):
        fourfold.fit(frame.assign(id=frame["id"] % 3), **options)


@pytest.mark.parametrize(("command", "table"), [("fields", "terms"), ("fit", "weights")])
def test_a_weight_acts_as_equal_rows(command, table):
    frame, run = mixed_records(1, 80), getattr(fourfold, command)
    times, options = np.arange(80) % 4, {"response": "aid", "text": "notes"}
    weighted = run(frame.assign(w=times), weight="w", **options)
    repeated = run(frame.loc[frame.index.repeat(times)].reset_index(drop=True), **options)
    assert weighted.to_arrow(table) == repeated.to_arrow(table)
