import math

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

import fourfold
from fourfold.records import batch, reasons


def fitted(frame, **options):
    return fourfold.fit(frame, response="y", quiet=True, **options)


def risks(model, frame):
    return fourfold.score(frame, model=model, quiet=True).to_arrow()["risk"].to_numpy()


def clinic(seed, rows=4000):
    """The table, and each row's true risk: a U in one number, and a line in the log of another."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "sodium": rng.normal(140, 4, rows).round(1),
            "crp": np.exp(rng.normal(1, 1, rows)).round(2),
            "stage": rng.integers(1, 5, rows),
            "site": rng.choice([*"ABC"], rows),
        }
    )
    risk = expit(((frame.sodium - 140) / 6) ** 2 + 0.8 * np.log(frame.crp) + 0.3 * frame.stage - 3)
    return frame.assign(y=rng.random(rows) < risk), risk


@pytest.fixture(scope="module")
def model():
    return fitted(clinic(0)[0])


RECORD = {"sodium": 130.5, "crp": 9.5, "stage": 1, "site": "B"}


def test_curves_recover_the_true_risk(model):
    new, risk = clinic(1)
    assert np.abs(risks(model, new) - risk).mean() < 0.03
    assert (model.run["curves"], model.run["findings"]) == (["sodium", "crp"], [])


def test_reasons_multiply_out_and_name_the_number(model):
    verdict, blank = model.score_one(RECORD), model.score_one(dict.fromkeys(RECORD))
    assert verdict["prediction"] == "true"
    assert verdict["risk"] == verdict["probability"]
    assert blank["reasons"] == []
    moved = logit(verdict["risk"]) - logit(blank["risk"])
    assert math.log(math.prod(verdict["factors"])) == pytest.approx(moved)
    names = ["sodium 130.5:", "crp 9.5:", "stage=1", "site=B"]
    for reason, name, factor in zip(verdict["reasons"], names, verdict["factors"], strict=True):
        assert reason.startswith(f"{name} ×{factor:.3g} (")


def test_a_record_is_scored_alike_in_any_part_of_a_batch(model, monkeypatch):
    monkeypatch.setattr(batch, "_ENTRIES_AT_ONCE", 1)
    monkeypatch.setattr(reasons, "_ENTRIES_AT_ONCE", 20)
    new = clinic(1, 20)[0].drop(columns="y")
    new = new.mask(np.arange(new.size).reshape(new.shape) % 7 == 0)
    found = fourfold.score(new, model=model, quiet=True).to_arrow()["reasons"].to_pylist()
    assert found == [model.score_one(x)["reasons"] for x in new.to_dict("records")]


def test_a_factor_lies_between_those_of_the_stored_points(model):
    points = model.to_pandas("weights").query("field == 'crp' and category == 'true'")
    points = points.sort_values("value")
    wanted = np.interp(9.5, points["value"], np.log(points["factor"]))
    assert math.log(model.score_one(RECORD)["factors"][1]) == pytest.approx(wanted)


@pytest.mark.parametrize("extreme", [1e300, math.inf, -1e300])
def test_a_curve_is_flat_beyond_the_data(model, extreme):
    end = clinic(0)[0]["sodium"].agg("max" if extreme > 0 else "min")
    found, wanted = (model.score_one(RECORD | {"sodium": x})["risk"] for x in (extreme, end))
    assert found == wanted


@pytest.mark.parametrize("column", ["crp", "site"])
def test_a_blank_is_the_average_value_unless_it_is_flagged(column):
    frame, _ = clinic(2)
    frame[column] = frame[column].mask(frame["y"] & (frame.index % 3 == 0))
    model, rows = fitted(frame), pd.DataFrame(RECORD | {column: frame[column].dropna()})
    blank = model.score_one(RECORD | {column: None})
    assert logit(blank["risk"]) == pytest.approx(logit(risks(model, rows)).mean())
    assert not any(column in reason for reason in blank["reasons"])
    flagged = fitted(frame, missing="flag").score_one(RECORD | {column: None})
    assert flagged["reasons"][0].startswith(f"{column} is blank ×")


def test_diabetes_follows_glucose_and_not_a_blank(data):
    frame = pd.read_csv(data / "clinical" / "pima.csv")
    model = fourfold.fit(frame, response="type", quiet=True)
    usual = frame.drop(columns="type").median()
    plain = LogisticRegression(C=1e4, max_iter=5000)
    plain.fit(frame[usual.index].fillna(usual).to_numpy(), frame["type"])
    high = {**usual, "glu": 199}
    wanted = plain.predict_proba([[*high.values()]])[0, 1]
    assert model.score_one(high)["risk"] == pytest.approx(wanted, abs=0.08)
    assert model.score_one(high)["reasons"][0].startswith("glu 199: ×")
    blank = model.score_one({**usual, "bmi": None})["risk"]
    assert blank == pytest.approx(model.score_one({**usual})["risk"], abs=0.1)


def test_a_cut_number_has_ranges_and_no_curve():
    model = fitted(clinic(3)[0], cut="sodium=135,145")
    assert model.run["curves"] == ["crp"]
    assert any(x.startswith("sodium<=135 ×") for x in model.score_one(RECORD)["reasons"])


def test_codes_are_terms_and_limits_are_numbers():
    frame, _ = clinic(4)
    frame["crp"] = frame["crp"].astype(str).mask(frame["crp"] < 1, "<1")
    frame.loc[frame["y"] & (frame.index % 5 == 0), "crp"] = "haemolysed"
    model = fitted(frame)
    code, limit, low = (model.score_one(RECORD | {"crp": x}) for x in ("haemolysed", "<1", 1.5))
    assert code["reasons"][0].startswith("crp=haemolysed ×")
    assert any(reason.startswith("crp <1: ×") for reason in limit["reasons"])
    assert limit["risk"] < low["risk"]
    terms = fourfold.fields(frame, response="y").terms.query("field == 'crp'")
    assert (
        terms.query("verdict == 'typical' and category == 'true'")["term"].iloc[0]
        == "crp=haemolysed"
    )
    assert terms["a"].sum() == len(frame)
    assert len(fourfold.fields(frame, response="crp>5", na="haemolysed").run["categories"]) == 2


def test_noise_is_shrunk_away_and_earns_no_credit():
    rng = np.random.default_rng(5)
    noise = pd.DataFrame(rng.normal(size=(300, 60))).add_prefix("x")
    model = fitted(noise.assign(y=rng.random(300) < 0.3))
    assert model.run["validation"]["logistic"]["auc"] < 0.58
    assert risks(model, noise).std() < 0.08


def test_no_risk_without_an_outcome():
    frame, _ = clinic(6, 200)
    model = fourfold.fit(frame[frame["site"] != "C"], response="site", quiet=True)
    assert model.score_one(RECORD | {"y": True})["risk"] is None


@pytest.mark.parametrize(
    "x",
    [
        [1.5, 2.5, 3.5, 4.5, 5.5, 6.5, 7.5, 8.5, 9.5, math.inf],
        [1e-300, 1e300, -1e300, 0.5, 1.5, 2.5, 3.5, 4.5, 5.5, 6.5],
        [0.5] * 9 + [1.5],
        [None] * 8 + [0.5, 1.5],
        [*"aabbccddee"],
    ],
)
def test_ten_awkward_rows(x):
    frame = pd.DataFrame({"x": x, "y": [0] * 5 + [1] * 5})
    model = fitted(frame, type=None if x[0] == "a" else "x=number")
    assert np.isfinite(risks(model, frame)).all()
    assert "nan" not in model.summary()
