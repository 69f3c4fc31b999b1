"""What the search finds, and what it leaves alone, under each option."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from cohorts import findings, holds, mined, patients, planted, rows_of, told, toss
from fourfold import InputError
from fourfold.findings.binning import roundest
from tables import arrow_table, random_matrix

RULES = [[1, 2], [3, 4], [5, 6, 7], [8, 9, 10], [11, 12, 13, 14]]
TOLD = {(*(f"x{j:03}" for j in rule), "more") for rule in RULES}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_five_planted_rules_come_back(rng):
    matrix, hit = random_matrix(1000, 5000, 115, 0.2), np.zeros(5000, bool)
    for rule in RULES:
        matrix[np.ix_(rng.random(5000) < 0.04, rule)] = 1
    for rule in RULES:
        hit |= matrix[:, rule].all(axis=1)
    matrix[:, 0] = rng.random(5000) < np.where(hit, 0.85, 0.05)
    found = told(findings(arrow_table(matrix), response="r000"))
    assert set(found) >= TOLD and len(found) <= 7


def test_a_rare_rule_is_not_crowded_out_by_the_copies_of_strong_ones():
    matrix = random_matrix(0, 5000, 115, 0.3)
    hit = np.any([matrix[:, rule].all(axis=1) for rule in RULES], axis=0)
    matrix[:, 0] = np.random.default_rng(1).random(5000) < np.where(hit, 0.9, 0.05)
    assert set(told(findings(arrow_table(matrix), response="r000", min_support=28))) >= TOLD


def test_a_pair_in_30_of_20000_rows(rng):
    matrix = random_matrix(1, 20_000, 30, 0.3)
    matrix[:, 1:3] = np.eye(20)[rng.integers(0, 20, 20_000), :2]  # never both
    matrix[:30, :3] = 1
    [row] = findings(arrow_table(matrix), response="r000")
    assert (row["explanatory"], row["rows"], row["observed"]) == (["x001", "x002"], 30, 1)


@pytest.mark.parametrize(("usual", "within"), [(0.3, 0), (0.95, 0.6)])
def test_a_pair_that_rules_the_response_out_or_lowers_a_very_common_one(rng, usual, within):
    matrix = random_matrix(1, 3000, 20, 0.25)
    matrix[:, 0] = rng.random(3000) < np.where(matrix[:, 1:3].all(axis=1), within, usual)
    assert told(findings(arrow_table(matrix), response="r000")) == [("x001", "x002", "less")]


def test_effects_that_add_up_are_no_combination_and_a_drug_that_helps_all_has_no_subgroup(rng):
    t = patients(rng, 4000).assign(frail=rng.integers(0, 2, 4000), treated=rng.integers(0, 2, 4000))
    t["death"] = toss(rng, 1.5 * t.frail - 0.8 * t.treated - 1)
    assert told(findings(t, response="death")) == [("frail", "more"), ("treated", "less")]
    result = mined(t, response="death", treatment="treated")
    overall = result.run["treatment"]
    assert rows_of(result) == [] and overall["effect_high"] < 1
    assert (overall["sets_the_risk"], overall["goes_with_treatment"]) == ([["frail"]], [])


def test_arms_that_are_not_randomised_are_noticed(rng):
    t = patients(rng, 2000)
    t = t.assign(arm=toss(rng, 2 * t.smoker - 1), y=toss(rng, t.smoker))
    result = mined(t, response="y", treatment="arm")
    assert result.run["treatment"]["goes_with_treatment"] == [["smoker"]]


def test_a_trial_with_nothing_to_search_still_has_its_overall_effect():
    table, options = planted("treatment")
    result = mined(table[["y", "arm"]], **options)
    assert rows_of(result) == [] and result.run["treatment"]["effect_low"] > 1


def test_a_finding_within_another_names_its_parent_and_a_twin_is_an_alternative(rng):
    t = patients(rng, 4000)
    t["y"] = toss(rng, t.smoker * (1.2 + 2 * (t.site == "a")) - 1.5)
    rows = {tuple(row["explanatory"]): row for row in findings(t, response="y")}
    assert rows["site=a", "smoker"]["parent"] == rows["smoker",]["rank"]
    assert rows["smoker",]["parent"] is None
    [row] = findings(t[["y", "smoker", "age"]].assign(tobacco=t.smoker), response="y")
    assert {*row["explanatory"], *row["alternatives"]} == {"smoker", "tobacco"}


def two_valued():
    rng = np.random.default_rng(0)
    sex, smokes = rng.choice(["man", "woman"], 900, p=[0.4, 0.6]), rng.random(900) < 0.2
    ill = toss(rng, 2 * (sex == "man") + 2 * smokes - 2)
    state = pd.Series(np.where(ill, "ill", "well")).mask(rng.random(900) < 0.05)
    return pd.DataFrame({"state": state, "sex": sex, "smokes": smokes})


@pytest.mark.parametrize("alternative", ["two-sided", "greater"])
def test_two_levels_are_one_response_and_read_as_more(alternative):
    rows = findings(two_valued(), response="state", alternative=alternative)
    assert told(rows) == [("sex=man", "more"), ("smokes", "more")]
    assert {row["response"][0] for row in rows} == {"state=ill"}


def test_stopping_is_reported_only_where_more_would_have_followed():
    runs = [mined(two_valued(), response="state=ill", max_findings=k) for k in (1, 2)]
    facts = [(x["findings"], x["stopped"]) for run in runs for x in run.run["responses"]]
    assert facts == [(1, True), (2, False)]


def test_a_full_list_does_not_turn_the_effects_that_it_lost_into_combinations(rng):
    flags = rng.random((8, 20_000)) < 0.5
    y = rng.logistic(size=20_000) < np.linspace(1.2, 0.7, 8) @ (flags - 0.5)
    table = pd.DataFrame({"y": y} | {f"x{j}": flag for j, flag in enumerate(flags)})
    for most in (2, 3, 5):
        found = findings(table, response="y", max_findings=most)
        assert [len(row["explanatory"]) for row in found] == [1] * most


@pytest.mark.parametrize("cut", [0.02, 0.305, 0.508, 0.977])
@pytest.mark.parametrize("share", [0.5, 1])
def test_the_rows_between_a_true_cut_and_the_nearest_quantile_are_no_finding(rng, cut, share):
    x, flag = rng.permutation(60_000) / 60_000, rng.random(60_000) < share
    y = rng.random(60_000) < np.where((x > cut) & flag, 0.7, 0.1)
    [row] = findings(pd.DataFrame({"y": y, "x": x, "flag": flag}), response="y")
    assert row["explanatory"][:-1] == ["flag"] * (share < 1)
    assert float(row["explanatory"][-1].removeprefix("x>")) == pytest.approx(cut, abs=1 / 64)


def test_cuts_of_the_first_and_last_of_many_numbers_that_each_hold_in_most_rows(rng):
    table = pd.DataFrame(rng.random((1500, 150)), columns=[f"x{j:03}" for j in range(150)])
    truth = (table["x000"] > 0.25) & (table["x149"] <= 0.75)
    table["y"] = rng.random(1500) < np.where(truth, 0.9, 0.05)
    [row] = findings(table, response="y")
    assert (holds(table, row["explanatory"]) == truth).mean() > 0.97


def test_the_summary_says_when_there_are_too_many_pairs_to_try():
    narrow, wide = (arrow_table(random_matrix(2, 200, columns, 0.3)) for columns in (50, 3000))
    options = {"response": "r000", "min_support": 50}
    assert "every pair" in mined(wide, **options).summary()
    assert "every pair" not in mined(wide, **options, max_explanatory=1).summary()
    assert "every pair" not in mined(narrow, **options).summary()


def test_a_rule_that_passes_is_a_finding_and_never_the_nearest_miss():
    litter, found = np.repeat(np.arange(24), 12), 0
    for rng in map(np.random.default_rng, range(25)):
        table = pd.DataFrame(rng.integers(0, 2, (24, 5))[litter]).add_prefix("dam")
        table = table.assign(litter=litter, male=rng.integers(0, 2, 288))
        table["y"] = rng.normal(size=24)[litter] + rng.normal(size=288) + 0.7 * table["male"]
        [response] = mined(table, response="y", subject="litter").run["responses"]
        assert response.get("nearest_miss", {"q_value": 1})["q_value"] > 0.05
        found += response["findings"]
    assert found > 12


def test_findings_need_no_frequent_pattern():
    result = mined(two_valued(), response="state=ill", min_support=899)
    assert result.run["patterns"] == 0
    assert told(rows_of(result))[0] == ("sex=man", "more")


def test_a_run_without_findings_loads_no_regression():
    code = (
        "import sys, fourfold\n"
        "fourfold.mine({'y': [0, 1] * 9, 'x': [0, 1, 1] * 6}, response='y', max_findings=0)\n"
        "print(sorted(m for m in sys.modules if 'fourfold.findings.' in m or '.regression' in m))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.strip() == "['fourfold.findings.table']"


def test_with_no_finding_there_is_a_nearest_miss_and_a_detectable_effect():
    table, options = planted("adjusted", size=0.12, rows=400)
    [facts] = mined(table, **options).run["responses"]
    assert facts["findings"] == 0 and facts["nearest_miss"]["q_value"] > 0.05
    assert 2 < facts["detectable_effect"] < 6


@pytest.mark.parametrize(
    ("alternative", "expected"), [("greater", ("smoker", "more")), ("less", ("insured", "less"))]
)
def test_a_one_sided_search_halves_p_and_looks_one_way(rng, alternative, expected):
    t = patients(rng, 1500)
    t = t.assign(y=toss(rng, 0.7 * (t.smoker - t.insured)))
    assert told(findings(t, response="y", alternative=alternative)) == [expected]
    one, two = (
        findings(t[["y", expected[0]]], response="y", alternative=side)[0]["p_value"]
        for side in (alternative, "two-sided")
    )
    assert one / two == pytest.approx(0.5)


def test_a_given_cut_is_the_only_one():
    table, options = planted("trend")
    rows = findings(table, cut="age=55,70", **options)
    assert sorted(told(rows)) == [("age>55", "more"), ("age>70", "more")]
    assert all(row["shape"] == "step" and not row["cut_ranges"] for row in rows)
    with pytest.raises(InputError, match="300 cuts; give up to 250"):
        findings(table, cut="age=" + ",".join(map(str, np.linspace(40, 80, 300))), **options)


def test_any_cut_of_a_response_is_binary():
    table, _ = planted("number")
    [row] = findings(table, response="y>66")
    assert (row["response"], row["effect_kind"]) == (["y>66"], "odds ratio")
    assert row["observed"] == pytest.approx((table.y[holds(table, row["explanatory"])] > 66).mean())


@pytest.mark.parametrize(
    ("low", "high", "cut"),
    [(7.96, 8.02, 8), (0.31, 0.39, 0.35), (54, 55, 54), (-0.2, 3, 0), (-130, -90, -100)],
)
def test_a_cut_is_the_roundest_number_with_the_same_rows(low, high, cut):
    assert roundest(low, high) == cut


def test_negate_offers_the_opposite_of_a_rare_flag(rng):
    t = patients(rng, 4000).assign(immune=(rng.random(4000) < 0.17).astype(int))
    t["y"] = toss(rng, 4 * t.smoker * (1 - t.immune) - 2)
    assert told(findings(t, response="y", negate="immune")) == [("not immune", "smoker", "more")]
    assert "not immune" not in str(told(findings(t, response="y")))


@pytest.mark.parametrize(
    ("missing", "expected"),
    [("unknown", set()), ("flag", {("smoker is blank", "more")}), ("absent", {("smoker", "less")})],
)
def test_a_blank_is_no_evidence_unless_asked(rng, missing, expected):
    t, blank = patients(rng, 2000), rng.random(2000) < 0.3
    t = t.assign(y=toss(rng, 2 * blank - 1), smoker=t.smoker.mask(blank))
    assert set(told(findings(t, response="y", missing=missing))) == expected


@pytest.mark.parametrize("role", ["strata", "adjust"])
def test_a_named_confounder_leaves_nothing(rng, role):
    site = rng.integers(0, 2, 1500)
    matrix = (rng.random((1500, 7)) < np.where(site, 0.8, 0.2)[:, None]).astype(np.int8)
    table = arrow_table(matrix).to_pandas().assign(site=np.where(site, "north", "south"))
    crude = mined(table, response="r000", min_support=50, ignore="site")
    adjusted = mined(table, response="r000", min_support=50, **{role: "site"})
    assert crude.run["significant"] == crude.run["patterns"] == adjusted.run["patterns"] > 0
    assert rows_of(crude) and not rows_of(adjusted) and not adjusted.run["significant"]


@pytest.mark.parametrize("role", ["strata", "adjust"])
def test_a_number_is_adjusted_for_as_a_curve(rng, role):
    t = patients(rng, 8000)
    t = t.assign(y=toss(rng, (t.age - 60) / 4), grey=t.age + rng.normal(0, 3, 8000))
    assert findings(t, response="y", **{role: "age"}) == []


def test_how_widely_a_row_was_tested_is_a_confounder(rng):
    wide = rng.random(2000) < 0.5
    matrix = (rng.random((2000, 12)) < np.where(wide, 0.7, 0.2)[:, None]).astype(np.int8)
    matrix[~wide[:, None] & (np.arange(12) >= 5) & (rng.random((2000, 12)) < 0.9)] = -1
    result = mined(arrow_table(matrix), response="r000")
    [facts] = result.run["responses"]
    assert rows_of(result) == [] and facts["follows_blanks"] and facts["only_without_blanks"]
    [within] = mined(arrow_table(matrix), response="r000", strata="@known").run["responses"]
    assert not (within["findings"] or within["only_without_blanks"])


def test_questions_that_one_level_skips_are_not_uneven_testing(rng):
    t = patients(rng, 2000).assign(sex=rng.choice(["f", "m"], 2000))
    t = t.assign(y=toss(rng, t.sex == "m"), births=t.stage.where(t.sex == "f"))
    result = mined(t, response="y")
    assert told(rows_of(result)) == [("sex=m", "more")]
    assert not result.run["responses"][0]["follows_blanks"]


@pytest.mark.parametrize("kind", ["cut", "trend", "number", "survival", "treatment", "subject"])
def test_held_out_rows_are_not_searched_and_confirm_the_finding(kind):
    table, options = planted(kind, rows=2000)
    result = mined(table, holdout=0.3, **options)
    [row], [facts] = rows_of(result), result.run["responses"]
    assert row["replicates"] and row["holdout_effect_low"] > 1
    assert row["holdout_effect"] != row["effect"]
    assert sum(row[c] for c in "abcd") == facts["rows"] and row["a"] + row["c"] == row["rows"]
    assert facts["subjects"] == 700 if kind == "subject" else facts["rows"] == 1400
    assert rows_of(mined(table, holdout=0.3, **options)) == [row]
    assert rows_of(mined(table, holdout=0.3, seed=1, **options)) != [row]


def test_a_holdout_too_small_to_test_does_not_replicate():
    table, options = planted("cut")
    for share in (0.0001, 0.001):
        [row] = findings(table, holdout=share, **options)
        assert (row["replicates"], row["holdout_effect"]) == (False, None)
