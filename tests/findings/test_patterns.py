"""Patterns' p-values under a model, and without one."""

import math

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from statsmodels.duration.hazard_regression import PHReg

import fourfold
from cohorts import holds, mined, patients, planted, study_of, toss
from fourfold.data.sets import Sets
from fourfold.findings import patterns
from fourfold.findings.rules import OPERATORS, TREND

BINOMIAL = sm.families.Binomial()


def by_likelihood_ratio(y, given, tested):
    x = sm.add_constant(np.column_stack([*given, tested]).astype(float))
    gain = sm.GLM(y, x, BINOMIAL).fit().llf - sm.GLM(y, x[:, :-1], BINOMIAL).fit().llf
    return math.sqrt(2 * gain)


def adjusted(table, on):
    return by_likelihood_ratio(table.y, [table.site == each for each in "bcd"], on)


def timed(table, on):
    model = PHReg(table.days, on[:, None] * 1.0, table.y, ties="breslow")
    return math.sqrt(2 * (model.loglike(model.fit().params) - model.loglike(np.zeros(1))))


def clustered(table, on):
    structure = sm.cov_struct.Exchangeable()
    gee = sm.GEE(table.y, sm.add_constant(on * 1.0), table.person, None, BINOMIAL, structure)
    return abs(gee.fit().tvalues.iloc[-1])


def treated(table, on):
    return by_likelihood_ratio(table.y, [table.arm, on], on * table.arm)


@pytest.mark.parametrize(
    ("kind", "size", "more", "oracle"),
    [
        ("not x", 0.3, {"adjust": "site"}, adjusted),
        ("survival", 0.3, {}, timed),
        ("subject", 0.35, {}, clustered),
        ("treatment", 0.3, {}, treated),
    ],
)
def test_p_is_the_models_and_the_cells_are_plain(kind, size, more, oracle):
    table, options = planted(kind, size=size)
    result = mined(table, min_support=100, max_explanatory=2, **options | more)
    rows = result.to_arrow("patterns").to_pylist()
    for rank, row in enumerate(rows[:3] + rows[5::20]):
        on = holds(table, row["explanatory"])
        assert (row["a"], row["c"]) == (table.y[on].sum(), (1 - table.y[on]).sum())
        z, expected = stats.norm.isf(row["p_value"] / 2), oracle(table, on)
        assert z < 1.05 * expected + 0.1
        assert rank > 2 or z > 0.85 * expected


def test_each_response_is_mined_alone_and_the_halves_of_a_number_have_opposite_signs():
    table, options = planted("number")
    table["twin"] = (table.y > 55).astype(int)
    options |= {"response": ["y", "twin"], "adjust": "site", "alternative": "greater"}
    rows = mined(table, max_explanatory=1, **options).to_arrow("patterns").to_pylist()
    assert {len(row["response"]) for row in rows} == {1}
    significant = {
        (x["response"][0][:2], x["explanatory"][0][:4]) for x in rows if x["significant"]
    }
    assert significant == {("y>", "age>"), ("y<", "age<"), ("tw", "age>")}


def random_study(seed):
    """Any model, with blanks that may go with the response, strata, and a skewed number."""
    rng = np.random.default_rng(seed)
    kind = ["adjusted", "number", "survival", "treatment", "subject"][seed % 5]
    table, options = planted(kind, seed, rng.choice([40, 150, 400]), rng.choice([0, 0.5, 2]))
    if kind == "number":
        options |= {"adjust": "insured"}
        table["y"] = np.exp(table.y / rng.choice([5, 50]))
        if rng.random() < 0.5:
            table["arm"], options["treatment"] = rng.random(len(table)) < 0.3, "arm"
    high = table.y > table.y.mean()
    for name in rng.choice(["age", "crp", "smoker"], rng.integers(3), replace=False):
        table[name] = table[name].mask(toss(rng, rng.choice([0, 3]) * high - 2) == 1)
    if rng.random() < 0.5:
        table["set"] = [f"s{i}" for i in rng.permutation(len(table)) // rng.choice([4, 50])]
        options["strata"] = "set"
    side = rng.choice(["two-sided", "two-sided", "greater", "less"])
    return table, options | {"min_support": 4, "max_explanatory": 2, "alternative": str(side)}


def bounded_and_exact(seed, monkeypatch):
    table, options = random_study(seed)
    inner, found = patterns._log_p, []

    def both(context, model, rules, sign, size, reach):
        bound = inner(context, model, rules, sign, size + 1, reach - np.inf)
        exact = inner(context, model, rules, sign, size, reach + np.inf)
        found.append((bound, exact))
        return exact

    with monkeypatch.context() as patch:
        patch.setattr(patterns, "_log_p", both)
        patch.setattr(patterns, "_EXACT_WORK", np.inf)
        mined(table, max_findings=0, **options)
    return np.hstack([np.empty((2, 0)), *found])


@pytest.mark.parametrize("seed", range(25))
def test_the_quick_bound_is_never_below_the_exact_p(seed, monkeypatch):
    bound, exact = bounded_and_exact(seed, monkeypatch)
    assert (bound >= exact - 1e-9).all()


def test_sums_over_the_rows_and_the_blanks_of_thousands_of_rules():
    rng = np.random.default_rng(3)
    table = pd.DataFrame(rng.random((3000, 9))).add_prefix("x")
    table = table.mask(rng.random(table.shape) < [0.2, 0.1, 0.3, *[0] * 6])
    with study_of(table.assign(y=rng.integers(0, 2, 3000)), response="y") as study:
        cohort = study.whole
    able = np.flatnonzero(np.isfinite(cohort.predictors.cost))
    able = able[able % OPERATORS != TREND]
    rules = [tuple(rng.choice(able, rng.integers(1, 4)).tolist()) for _ in range(2500)]
    by_row = rng.normal(size=(len(cohort), 50))
    on, blank = patterns._sums(study.context, cohort, Sets.of(rules), by_row)
    assert np.allclose(on, np.array([cohort.holds(rule) for rule in rules]) @ by_row)
    assert np.allclose(blank, np.array([cohort.blank(rule) for rule in rules]) @ by_row)


def test_auto_support_aims_at_fewer_patterns_where_a_model_has_many_rows():
    rng = np.random.default_rng(4)
    table = pd.DataFrame(rng.random((8000, 21)) < 0.4).add_prefix("x")
    options = {"response": "x0", "auto_patterns": 2000, "max_findings": 0}
    assert 1500 < mined(table, **options).run["patterns"] <= 2000
    table["age"] = rng.random(8000)
    assert 375 < mined(table, **options, adjust="age").run["patterns"] <= 510


def test_without_a_model_p_is_fishers():
    rng = np.random.default_rng(0)
    table = patients(rng, 300).assign(y=rng.integers(0, 2, 300))
    result = mined(table, response="y", min_support=30)
    rows = result.to_arrow("patterns").to_pylist()
    for row in rows[::10]:
        exact = stats.fisher_exact([[row["a"], row["b"]], [row["c"], row["d"]]]).pvalue
        assert row["p_value"] == pytest.approx(exact)
    alone = mined(table, response="y", min_support=30, max_findings=0)
    assert alone.to_arrow("patterns").to_pylist() == rows


@pytest.mark.parametrize("kind", ["adjusted", "survival", "treatment", "subject"])
def test_patterns_are_checked_in_the_same_model(kind):
    table, options = planted(kind)
    result = mined(table, max_explanatory=2, **options)
    before = result.to_arrow("patterns").to_pylist()[: result.run["significant"]]
    again = fourfold.check(result, table[::-1], recheck="patterns").to_arrow().to_pylist()
    assert len(again) == len(before) > 0
    assert [x["log10_p"] for x in again] == pytest.approx([x["log10_p"] for x in before], rel=0.01)
