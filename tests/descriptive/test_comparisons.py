"""Crude effects, differences and curves, against pandas, SciPy and statsmodels."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

import fourfold
from fourfold.descriptive.estimators import Outcome
from fourfold.findings import study

Z = stats.norm.ppf(0.975)


def holds(table, conditions):
    """Where a rule holds, and where it is known not to."""
    inside, known = True, True
    for condition in conditions:
        name, operator, value = re.match(r"(?:not )?(\w+)([<>=!]*)(.*)", condition).groups()
        if not operator:
            inside &= table[name].isin([1, "Yes"]) != condition.startswith("not ")
        elif operator in ("=", "!="):
            inside &= (table[name] == value) == (operator == "=")
        else:
            inside &= table.eval(condition)
        known &= table[name].notna()
    return inside & known, ~inside & known


def compared(table, result):
    """Each row of `comparisons` with its finding, and the rows of its two groups."""
    findings = result.findings.set_index("rank")
    assert len(findings)
    for _, row in result.to_pandas("comparisons").iterrows():
        finding = None if pd.isna(row["rank"]) else findings.loc[row["rank"]]
        inside, outside = holds(table, [] if finding is None else finding["explanatory"])
        if pd.notna(row["within"]):
            rows = outside if row["within"] == "outside" else inside
            inside, outside = (rows & (table["arm"] == arm) for arm in ("drug", "placebo"))
        assert (row["rows_with"], row["rows_without"]) == (inside.sum(), outside.sum())
        yield row, finding, table[inside], table[outside]


def interval(row, name):
    return pytest.approx([row[name + end] for end in ("", "_low", "_high")], rel=1e-4)


def is_step(row, finding):
    return pd.notna(row["within"]) or finding["shape"] == "step"


@pytest.mark.parametrize("kind", ["flags", "binary", "strata", "trial"])
def test_risks_and_odds_ratios(studied, kind):
    for row, finding, *groups in compared(*studied(kind)):
        (a, n), (b, m) = (((x[row["response"]] == "Yes").sum(), len(x)) for x in groups)
        assert (row["events_with"], row["events_without"]) == (a, b)
        assert [a / n, *proportion_confint(a, n, method="wilson")] == interval(row, "level_with")
        ends = confint_proportions_2indep(a, n, b, m, method="newcomb")
        assert [a / n - b / m, *ends] == interval(row, "difference")
        if is_step(row, finding):
            plain = sm.stats.Table2x2([[a, n - a], [b, m - b]])
            assert [plain.oddsratio, *plain.oddsratio_confint()] == interval(row, "crude_effect")


@pytest.mark.parametrize("kind", ["number", "number trial"])
def test_differences_of_means(studied, kind):
    for row, _, *groups in compared(*studied(kind)):
        x, y = (each[row["response"]] for each in groups)
        ends = stats.ttest_ind(x, y, equal_var=False).confidence_interval()
        assert [x.mean() - y.mean(), *ends] == interval(row, "difference")
        ends = stats.ttest_1samp(x, 0).confidence_interval()
        assert [x.mean(), *ends] == interval(row, "level_with")
        assert row["median_without"] == pytest.approx(y.median())


def test_the_only_finding_is_its_own_crude_effect(studied):
    table = studied("survival")[0][["age", "years", "died"]]
    result = fourfold.mine(table, response="died", time="years", max_findings=1)
    [finding], [row] = (
        result.findings.to_dict("records"),
        result.to_arrow("comparisons").to_pylist(),
    )
    assert finding["shape"] == "trend"
    assert [row[f"crude_effect{end}"] for end in ("", "_low", "_high")] == interval(
        finding, "effect"
    )


def test_a_risk_difference_allows_for_subjects(studied):
    for row, _, one, other in compared(*studied("subjects")):
        both = pd.concat([one.assign(x=1.0), other.assign(x=0.0)], ignore_index=True)
        clusters = {"groups": both["patient"].factorize()[0], "use_correction": False}
        fit = sm.OLS((both["died"] == "Yes") * 1.0, sm.add_constant(both["x"]))
        fit, n = fit.fit(cov_type="cluster", cov_kwds=clusters), both["patient"].nunique()
        margin = stats.t.ppf(0.975, n - 1) * fit.bse["x"] * np.sqrt(n / (n - 1))
        assert [*fit.params["x"] + np.array([0, -margin, margin])] == interval(row, "difference")
        assert pd.isna(row["level_with_low"])


def kaplan_meier(time, event, at):
    """The survival at a time, and Greenwood's standard error."""
    curve = sm.SurvfuncRight(time, event)
    last = np.searchsorted(curve.surv_times, at, side="right")
    return np.append(1, curve.surv_prob)[last], np.append(0, curve.surv_prob_se)[last]


@pytest.mark.parametrize(("kind", "time"), [("survival", "years"), ("timed trial", "days")])
def test_survival(studied, kind, time):
    table, result = studied(kind)
    table = table.assign(event=table[result.run["responses"][0]["name"]].isin([True, "Yes"]) * 1)
    curves = result.to_pandas("curves").fillna({"rank": 0, "within": ""})
    for row, finding, *groups in compared(table, result):
        (x, of_x), (y, of_y) = (kaplan_meier(g[time], g["event"], row["horizon"]) for g in groups)
        margin = Z * np.hypot(of_x, of_y)
        assert [y - x, y - x - margin, y - x + margin] == interval(row, "difference")
        if is_step(row, finding):
            both, first = pd.concat(groups), np.repeat([1.0, 0.0], [*map(len, groups)])
            fit = sm.PHReg(both[time].to_numpy(), first[:, None], both["event"].to_numpy()).fit()
            assert [*np.exp([*fit.params, *fit.conf_int()[0]])] == interval(row, "crude_effect")
        own = curves[(curves["rank"] == np.nan_to_num(row["rank"]))]
        own = own[own["within"] == (row["within"] if pd.notna(row["within"]) else "")]
        for name, rows in zip(("with", "without"), groups):
            curve = own[own["group"] == name]
            assert np.diff(curve["x"]) == pytest.approx(np.diff(curve["x"])[0])
            assert curve["rows"].tolist() == [(rows[time] >= at).sum() for at in curve["x"]]
            curve = curve[curve["value"] < 1]
            free, error = kaplan_meier(rows[time], rows["event"], curve["x"])
            low = np.exp(-np.exp(np.log(-np.log(free)) + Z * error / (free * -np.log(free))))
            assert np.allclose(curve[["value", "low"]].T, [free, low])


def test_a_counted_row_is_that_many_rows():
    rng = np.random.default_rng(0)
    y, time, count = rng.random(50) < 0.6, rng.integers(0, 9, 50) * 1.0, rng.integers(1, 4, 50)
    group, copies = np.arange(50) < 20, np.repeat(np.arange(50), count)
    counted = Outcome(y * 1.0, count * 1.0, False, time, None).difference(group, ~group, 5)
    plain = Outcome(y[copies] * 1.0, np.ones(len(copies)), False, time[copies], None)
    assert counted == pytest.approx(plain.difference(group[copies], ~group[copies], 5))


def test_the_risk_along_a_number(studied):
    table, result = studied("binary")
    curves = result.to_pandas("curves").query("kind == 'along'")
    assert {"with", "without"} == set(curves["group"])
    for (rank, group), curve in curves.groupby(["rank", "group"]):
        rule, column = result.findings["explanatory"][rank - 1], curve["column"].iloc[0]
        others = [x for x in rule if not x.startswith(column)]
        rows = table[holds(table, others)[group == "without"]] if others else table
        bins = pd.cut(rows[column], [-np.inf, *curve["x"]])
        died = (rows["died"] == "Yes").groupby(bins, observed=False)
        assert np.allclose(curve[["rows", "value"]].T, [died.size(), died.mean()])


def test_distributions_hide_the_extremes(studied):
    table, result = studied("number")
    curve = result.to_pandas("curves").query("kind == 'distribution' and group == 'with'")
    scores = table["score"][
        holds(table, result.findings["explanatory"][curve["rank"].min() - 1])[0]
    ]
    counts = pd.cut(scores, [-np.inf, *curve["x"]]).value_counts(sort=False)
    assert curve["rows"].tolist() == counts.tolist()
    assert table["score"].min() < curve["x"].iloc[0] < curve["x"].iloc[-2] < table["score"].max()


def test_held_out_rows_are_left_out(studied):
    table, result = studied("holdout")
    rows = result.to_pandas("comparisons").sort_values("rank")
    assert rows["rows_with"].tolist() == result.findings["rows"].tolist()
    assert (rows["rows_with"] + rows["rows_without"]).max() == 0.75 * len(table)


def test_a_table_that_was_searched_in_a_sample_is_described_whole(studied, monkeypatch):
    monkeypatch.setattr(study, "SEARCHED_ROWS", 800)
    monkeypatch.setattr(study, "_FEWEST_ROWS", 800)
    table = studied("binary")[0]
    result = fourfold.mine(table, response="died", min_support=200)
    assert "seeded sample" in result.summary()
    test_risks_and_odds_ratios(lambda _: (table, result), None)
    curves = result.to_pandas("curves").query("column == 'age'")
    assert set(curves.groupby("rank")["rows"].sum()) == {table["age"].count()}
