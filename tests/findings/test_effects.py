"""The figures of findings, against statsmodels and plain counts."""

import math

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from statsmodels.discrete.conditional_models import ConditionalLogit
from statsmodels.duration.hazard_regression import PHReg

from cohorts import KINDS, findings, holds, mined, patients, planted, rows_of, toss

BINOMIAL = sm.families.Binomial()


def design(*columns):
    return sm.add_constant(np.column_stack(columns).astype(float))


def interval(row, name="effect"):
    return [row[name], row[f"{name}_low"], row[f"{name}_high"]]


def of_fit(fit, at=-1):
    return np.array([np.asarray(fit.params)[at], *np.asarray(fit.conf_int())[at]])


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_is_found_alone_and_its_figures_agree(kind):
    table, options = planted(kind)
    result = mined(table, **options)
    [row], [stored] = rows_of(result), result.read_json("rules.json")["findings"]
    assert {each["column"] for each in stored["conditions"]} == KINDS[kind][2]
    assert row["shape"] == ("trend" if "trend" in kind else "step")
    assert row["direction"] == "more" and row["observed"] > row["expected"]
    assert row["effect_high"] > row["effect"] > row["effect_low"] > 1
    on = holds(table, row["explanatory"])
    y = (table["y"] > (table["y"].quantile(0.5, "lower") if kind == "number" else 0)).to_numpy()
    assert row["rows"] == on.sum()
    assert [row[c] for c in "abcd"] == [(r & e).sum() for r in (y, ~y) for e in (on, ~on)]


def test_odds_ratios_are_given_the_other_findings_the_blanks_and_the_adjusted_columns():
    rng = np.random.default_rng(0)
    t = patients(rng, 2500)
    t["y"] = toss(rng, 0.7 * t.smoker - 0.8 * t.insured + (t.site == "a"))
    t["smoker"] = t["smoker"].mask(rng.random(2500) < 0.1)
    rows = {row["explanatory"][0]: row for row in findings(t, response="y", adjust="site")}
    assert rows.keys() == {"smoker", "insured"}
    for name, other in (("smoker", "insured"), ("insured", "smoker")):
        x = design(*(t.site == s for s in "bcd"), t.smoker.isna(), t[other] == 1, t[name] == 1)
        fit, on = sm.GLM(t.y, x, BINOMIAL).fit(), x[:, -1] == 1
        assert interval(rows[name]) == pytest.approx(np.exp(of_fit(fit)), rel=1e-4)
        assert rows[name]["observed"] == pytest.approx(t.y[on].mean())
        without = fit.predict(np.column_stack([x[:, :-1], 0 * on]))
        assert rows[name]["expected"] == pytest.approx(without[on].mean(), rel=1e-4)
        gain = 2 * (fit.llf - sm.GLM(t.y, x[:, :-1], BINOMIAL).fit().llf)
        assert math.log(rows[name]["p_value"]) == pytest.approx(stats.chi2.logsf(gain, 1), rel=0.03)


def test_q_is_p_times_the_responses_over_the_weight():
    table, _ = planted("adjusted")
    flags = table[["y", "smoker", "insured"]].assign(other=np.arange(len(table)) % 2)
    [row] = findings(flags, response=["y", "other"])
    # One of two columns, at half the weight for a rule of one condition, and two responses.
    assert row["log10_q"] - row["log10_p"] == pytest.approx(math.log10(2 * 2 * 2))


def test_a_trend_compares_its_quartiles():
    table, options = planted("trend")
    [row] = findings(table, **options)
    quartiles = np.quantile(table.age, [0.25, 0.75], method="inverted_cdf")
    assert [row["trend_from"], row["trend_to"]] == quartiles.tolist()
    fit = sm.GLM(table.y, design(table.age), BINOMIAL).fit()
    assert np.log(interval(row)) == pytest.approx(of_fit(fit) * np.ptp(quartiles), rel=0.06)


def test_an_upper_quartile_that_is_the_largest_value_is_shown_as_that():
    rng = np.random.default_rng(0)
    t = patients(rng, 4000).assign(oxygen=np.minimum(rng.normal(98, 4, 4000).round(), 100))
    [row] = findings(t.assign(y=toss(rng, (97 - t.oxygen) / 4)), response="y")
    assert (row["shape"], row["direction"], row["trend_to"]) == ("trend", "less", 100)


def test_a_number_shifts_in_its_own_units():
    table, options = planted("number")
    [row] = findings(table, **options)
    on = holds(table, row["explanatory"])
    fit = sm.OLS(table.y, design(on)).fit(cov_type="HC1")
    assert row["effect_kind"] == "difference"
    assert interval(row) == pytest.approx(of_fit(fit), rel=0.1)
    assert row["observed"] == pytest.approx(table.y[on].median(), abs=0.01)
    assert row["observed"] - row["expected"] == pytest.approx(row["effect"])
    [cuts] = row["cut_ranges"]
    assert cuts["column"] == "age" and 63 < cuts["low"] <= cuts["high"] < 67


@pytest.mark.parametrize("strata", [None, "site"])
def test_hazard_ratios_come_from_the_partial_likelihood(strata):
    table, options = planted("survival", size=0.4)
    [row] = findings(table, strata=strata, **options)
    levels = table[strata].to_numpy() if strata else None
    model = PHReg(table.days, table[["smoker"]] * 1.0, table.y, strata=levels, ties="breslow")
    fit = model.fit()
    assert interval(row) == pytest.approx(np.exp(of_fit(fit)), rel=1e-4)
    assert row["observed"] == table.y[table.smoker == 1].sum()
    gain = 2 * (model.loglike(fit.params) - model.loglike(np.zeros(1)))
    assert math.log(row["p_value"]) == pytest.approx(stats.chi2.logsf(gain, 1), rel=0.1)


def test_recurrent_events_have_intervals_that_are_robust_to_the_subject():
    rng = np.random.default_rng(0)
    person = np.repeat(np.arange(300), 4)
    t = patients(rng, 300).iloc[person].assign(person=person, y=(rng.random(1200) < 0.8) * 1)
    t["days"] = rng.exponential(np.exp(rng.normal(size=300)[person] - t.smoker))
    [row] = findings(t, response="y", time="days", subject="person")
    fit = PHReg(t.days, t[["smoker"]] * 1.0, t.y, ties="breslow").fit(groups=person)
    assert interval(row) == pytest.approx(np.exp(of_fit(fit)), rel=0.02)


def test_subjects_have_the_interval_of_a_gee():
    table, options = planted("subject")
    [row] = findings(table, **options)
    structure = sm.cov_struct.Exchangeable()
    gee = sm.GEE(table.y, design(table.site == "b"), table.person, None, BINOMIAL, structure)
    assert interval(row) == pytest.approx(np.exp(of_fit(gee.fit())), rel=0.02)


def test_matched_pairs_stay_conditional():
    rng = np.random.default_rng(0)
    t = patients(rng, 600).assign(pair=[f"p{i // 2}" for i in range(600)])
    liability = (1.2 * t.smoker + rng.gumbel(size=600)).to_numpy().reshape(-1, 2)
    t["y"] = liability.argsort().ravel()
    [row] = findings(t, response="y", strata="pair")
    fit = ConditionalLogit(t.y, t[["smoker"]], groups=t.pair).fit(method="newton", disp=0)
    assert interval(row) == pytest.approx(np.exp(of_fit(fit)), rel=1e-3)


@pytest.mark.parametrize("unit", [1, 1e-9])
def test_a_treatments_effect_in_a_subgroup_elsewhere_and_overall(unit):
    rng = np.random.default_rng(0)
    t = patients(rng, 1200).assign(arm=rng.integers(0, 2, 1200))
    y = t.arm * (1 + 4 * t.smoker) + rng.normal(0, 3, 1200)
    result = mined(t.assign(y=y * unit), response="y", treatment="arm")
    [row], overall = rows_of(result), result.run["treatment"]
    assert (row["explanatory"], row["direction"]) == (["smoker"], "more")
    fit = sm.OLS(y, design(t.smoker, t.arm * (1 - t.smoker), t.arm * t.smoker)).fit(cov_type="HC1")
    assert np.divide(interval(row), unit) == pytest.approx(of_fit(fit), rel=1e-3)
    assert np.divide(interval(row, "effect_elsewhere"), unit) == pytest.approx(
        of_fit(fit, -2), rel=1e-3
    )
    plain = sm.OLS(y, design(t.arm)).fit(cov_type="HC1")
    assert np.divide(interval(overall), unit) == pytest.approx(of_fit(plain))
    assert math.log(overall["p_value"]) == pytest.approx(math.log(plain.pvalues.iloc[-1]))


def test_the_overall_effect_uses_the_held_out_rows_too():
    table, options = planted("treatment")
    overall = mined(table, holdout=0.4, **options).run["treatment"]
    fit = sm.GLM(table.y, design(table.arm), BINOMIAL).fit()
    assert interval(overall) == pytest.approx(np.exp(of_fit(fit)), rel=1e-4)


def test_perfect_separation_gives_a_finite_interval():
    table = patients(np.random.default_rng(0), 60)
    [row] = findings(table.assign(y=table.smoker), response="y")
    assert (row["explanatory"], row["observed"]) == (["smoker"], 1)
    assert 1 < row["effect_low"] < row["effect"] < row["effect_high"] < 1e9
