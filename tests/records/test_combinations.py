import math

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn import metrics

import fourfold
from fourfold.records import combinations


def planted(seed, rows=3000):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": rng.integers(20, 90, rows),
            "dose": rng.random(rows).round(3),
            "smoker": rng.choice(["no", "yes"], rows),
            "stage": rng.integers(1, 5, rows),
            "site": rng.choice([*"ABCD"], rows),
        }
    )
    holds = (frame["age"] > 65) & (frame["smoker"] == "yes")
    risk = expit(-2.5 + 4 * holds + 3 * ((frame["stage"] > 2) & (frame["site"] == "B")))
    return frame.assign(y=rng.random(rows) < risk), risk


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    out = tmp_path_factory.mktemp("fit") / "model"
    fourfold.fit(planted(0)[0], response="y", out=out, quiet=True)
    return fourfold.load(out)


def test_findings_become_terms_and_help(model):
    assert sorted(model.run["findings"]) == ["age>65 + smoker=yes", "site=B + stage>2"]
    new, risk = planted(1)
    plain = fourfold.fit(planted(0)[0], response="y", max_findings=0, quiet=True)
    with_them, without = (fourfold.score(new, model=x).to_pandas()["risk"] for x in (model, plain))
    assert np.abs(with_them - risk).mean() < 0.02
    assert np.abs(without - risk).mean() > 0.05
    held_out = model.run["validation"]["logistic"]["log_loss"]
    assert held_out == pytest.approx(metrics.log_loss(new["y"], with_them), abs=0.03)


def test_a_finding_is_a_reason_unless_a_blank_leaves_it_open(model):
    blank = dict.fromkeys(["age", "dose", "smoker", "stage", "site"])

    def reasons(**record):
        verdict = model.score_one(blank | record)
        sign = 1 if verdict["prediction"] == "true" else -1
        moved = logit(verdict["risk"]) - logit(model.score_one(blank)["risk"])
        assert sign * math.log(math.prod(verdict["factors"])) == pytest.approx(moved)
        return [reason.partition(" ×")[0] for reason in verdict["reasons"] if " + " in reason]

    assert reasons(age=66, smoker="yes") == ["age>65 + smoker=yes"]
    assert reasons(age=65, smoker="yes") == reasons(smoker="no") == ["not (age>65 + smoker=yes)"]
    assert reasons(smoker="yes") == []


def test_each_fold_searches_without_its_own_records(monkeypatch):
    searched, search = [], combinations._narrow_search

    def counted(model, *rest):
        searched.append(model.cohort.count.sum())
        return search(model, *rest)

    monkeypatch.setattr(combinations, "_narrow_search", counted)
    fourfold.fit(planted(2, 1200)[0], response="y", folds=3, quiet=True)
    assert sorted(searched) == [800, 800, 800, 1200, 1200]


def test_three_categories_with_subjects_and_blanks():
    frame, _ = planted(3, 1500)
    frame["y"] = np.where(frame["y"], "ill", np.where(frame.index % 2, "well", "lost"))
    frame = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.03)
    model = fourfold.fit(frame.assign(id=frame.index // 2), response="y", missing="flag")
    assert "site=B + stage>2" in model.run["findings"]
