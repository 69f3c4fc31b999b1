import json
import math
import re
from collections import Counter
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

import fourfold
from fourfold.config import Settings
from fourfold.errors import InputError
from fourfold.pipeline import fit
from fourfold.records import fitting
from fourfold.records.folds import assign_folds
from fourfold.records.model import Model
from fourfold.records.study import read_study
from mixed import cells_of, mixed_records, terms_of

FIELDS = ["age", "clinic", "smoker", "notes"]


def settings_of(**options):
    return Settings.of("fit", **{"response": "aid", "text": "notes", "folds": 3} | options)


def folds_of(data, settings):
    pieces = assign_folds(read_study(data, settings), settings).gather()
    return np.concatenate([piece.fold for piece in pieces])


def sets_of(frame, whole):
    by_field = [
        [{(f, t) for t in terms or ()} for terms in terms_of(frame[f], whole)] for f in FIELDS
    ]
    return [set().union(*each) for each in zip(*by_field)]


def by_scikit_learn(training, frame, whole, penalty):
    """For tables with no curve. A blank has the mean indicators of the `whole` table's values."""

    def indicators(frame):
        parts = []
        for field in FIELDS:
            learnt, own = terms_of(whole[field], whole), terms_of(frame[field], whole)
            counts = Counter(term for terms in learnt for term in terms or ())
            used = pd.Series({term: n for term, n in counts.items() if n >= 3})
            blank = used / used.sum() * (field != "notes")
            is_known = [bool(terms and terms & set(used.index)) for terms in own]
            rows = [[t in x for t in used.index] if k else blank for x, k in zip(own, is_known)]
            parts.append(np.array(rows, float))
        return np.hstack(parts)

    model = LogisticRegression(C=1 / penalty, tol=1e-9, max_iter=2000)
    model.fit(indicators(training), training["aid"])
    return pd.DataFrame(model.predict_proba(indicators(frame)), frame.index, model.classes_)


def by_likelihood_ratios(training, frame, whole):
    """Numbers are cut at the median of the `whole` table."""
    cells, ratios = cells_of(training, whole=whole), {}
    tests = Counter(field for field, _, _ in cells)
    for (field, term, category), table in cells.items():
        if stats.fisher_exact(np.reshape(table, (2, 2))).pvalue * tests[field] <= 0.05:
            a, b, c, d = np.add(table, 0.5 * (0 in table))
            ratios[(field, term), category] = a / (a + b) / (c / (c + d))
    shares = training["aid"].value_counts(normalize=True)
    odds = pd.DataFrame(
        [
            {
                k: p / (1 - p) * math.prod(ratios.get((t, k), 1) for t in terms)
                for k, p in shares.items()
            }
            for terms in sets_of(frame, whole)
        ],
        frame.index,
    )
    return (odds / (1 + odds)).apply(lambda row: row / row.sum(), axis=1)


def probabilities(fitted, frame):
    stored = Model.of_json(json.loads(json.dumps(fitted.read_json("model.json"), allow_nan=False)))
    [batch] = pa.table(frame[FIELDS]).to_batches()
    scores = stored.scores(stored.parse(batch))
    return pd.DataFrame(map(dict, scores["probabilities"].to_pylist()), frame.index)


def check_validation(fitted, frame, folds, **oracles):
    """Models, learnt afresh in each fold by the oracles, against scikit-learn's metrics."""
    known, labels = frame[folds >= 0], list(fitted.run["categories"])
    for kind, oracle in oracles.items():
        parts = [oracle(frame[(folds >= 0) & (folds != i)], frame[folds == i]) for i in range(3)]
        p = pd.concat(parts).reindex(known.index, columns=labels).fillna(0)
        truth = pd.get_dummies(known["aid"])[labels]
        wanted = {
            "auc": metrics.roc_auc_score(truth, p, average="weighted"),
            "accuracy": (p.idxmax(axis=1) == known["aid"]).mean(),
            "brier": metrics.brier_score_loss(
                known["aid"], p if len(labels) > 2 else p[labels[1]], pos_label=labels[1]
            ),
            "mean_probability": p.max(axis=1).mean(),
            "log_loss": -np.log((p * truth).sum(axis=1).clip(math.exp(-36))).mean(),
        }
        found = fitted.run["validation"][kind]
        assert {name: found[name] for name in wanted} == pytest.approx(wanted, abs=0.004)


@pytest.mark.parametrize("categories", [("BTE", "ITE"), ("BTE", "CIC", "ITE")])
def test_the_regression_on_the_executors_against_scikit_learn(spark, categories):
    frame, new = mixed_records(1, 400, categories), mixed_records(2, 50)
    known = frame.dropna(subset="aid")
    median = np.quantile(known["age"].dropna(), 0.5, method="inverted_cdf")
    settings = settings_of(cut=f"age={median}", max_findings=0)
    fitted = fit(spark.createDataFrame(pa.table(frame)), settings)
    oracle = partial(by_scikit_learn, whole=known, penalty=fitted.run["penalty"]["terms"])
    pd.testing.assert_frame_equal(probabilities(fitted, new), oracle(known, new), atol=0.002)
    check_validation(fitted, frame, folds_of(frame, settings), logistic=oracle)
    strongest = next(x for x in fitted.to_arrow("weights").to_pylist() if x["factor"] > 1)
    assert f"{strongest['spelling']} ×{strongest['factor']:.3g}" in fitted.summary()


def test_many_categories_and_one_of_a_single_record():
    frame, new = mixed_records(3, 240, ("BTE", "CIC", "ITE")), mixed_records(4, 50)
    frame.loc[7, "aid"] = "RIC"
    fitted = fit(frame, settings_of(model_kind="evidence"))
    known = frame.dropna(subset="aid")
    oracle = partial(by_likelihood_ratios, whole=known)
    wanted = oracle(known, new)
    pd.testing.assert_frame_equal(probabilities(fitted, new), wanted, check_like=True)
    check_validation(fitted, frame, folds_of(frame, settings_of()), evidence=oracle)
    assert "too few to learn much from: RIC." in fitted.summary()


def test_a_large_table_is_sampled_alike_everywhere_with_no_job_for_each_step(spark, monkeypatch):
    monkeypatch.setattr(fitting, "_MOST_ENTRIES", 0)
    monkeypatch.setattr(fitting, "_FEWEST_RECORDS", 600)
    frame = mixed_records(7, 3000)
    frame = frame[(frame["aid"] == "BTE") | (frame.index % 7 == 0)].reset_index(drop=True)
    context = spark.sparkContext
    context.setLocalProperty("spark.jobGroup.id", "sampled fit")
    try:
        there = fit(spark.createDataFrame(pa.table(frame)), settings_of())
    finally:
        context.setLocalProperty("spark.jobGroup.id", None)
    assert 0 < len(context.statusTracker().getJobIdsForGroup("sampled fit")) < 30
    here = fit(frame, settings_of())
    pd.testing.assert_frame_equal(here.to_pandas("weights"), there.to_pandas("weights"))
    assert re.search(r"seeded sample of [56]\d\d records", here.summary())
    rate = (frame["aid"].dropna() == "ITE").mean()
    assert probabilities(here, frame)["ITE"].mean() == pytest.approx(rate, abs=0.02)


def test_a_model_that_is_worse_than_guessing_is_called_so():
    rng = np.random.default_rng(0)
    sign = rng.random(2000) < 0.3
    copies = {f"x{i}": sign ^ (rng.random(2000) < 0.02) for i in range(8)}
    fitted = fourfold.fit(copies | {"y": rng.random(2000) < 0.1 + 0.2 * sign}, response="y")
    assert "The evidence model is worse than always guessing: it is right less" in fitted.summary()
    assert "logistic model is worse" not in fitted.summary()


def test_folds_are_stratified_and_seeded():
    frame = mixed_records(5, 200, ("BTE", "CIC", "ITE"))
    folds = folds_of(frame, settings_of(folds=7))
    assert ((folds < 0) == frame["aid"].isna()).all()
    assert np.ptp(np.bincount(folds[folds >= 0])) <= 1
    assert np.ptp(pd.crosstab(folds, frame["aid"]), axis=0).max() <= 2
    assert (folds == folds_of(frame, settings_of(folds=7))).all()
    assert (folds != folds_of(frame, settings_of(folds=7, seed=1))).mean() > 0.5


@pytest.mark.parametrize(
    ("options", "message"),
    [({"folds": 50}, "cannot fill 50 folds"), ({"prior": "ITF=0.2"}, "Did you mean 'ITE'")],
)
def test_refusals(options, message):
    with pytest.raises(InputError, match=message):
        fit(mixed_records(6, 30), settings_of(**options))


def test_sms_spam_is_predicted_as_well_as_stated(data):
    lines = (data / "tables" / "sms-spam.tsv").read_text("utf-8").splitlines()
    frame = pd.DataFrame([line.split("\t", 1) for line in lines], columns=["label", "text"])
    model = fourfold.fit(frame[:4000], response="label", text="text", folds=2, quiet=True)
    scores = fourfold.score(frame[4000:], model=model, quiet=True).to_pandas()
    accuracy = np.mean(scores["prediction"].to_numpy() == frame["label"][4000:])
    assert accuracy > 0.97
    assert scores["probability"].mean() == pytest.approx(accuracy, abs=0.01)
