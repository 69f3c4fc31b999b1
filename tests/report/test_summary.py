import numpy as np
import pandas as pd
import pytest

import fourfold
from fourfold.report.names import Names


def test_findings_come_first_with_their_rates(mined, subjects):
    lines = mined.summary().splitlines()
    both = subjects[["assay_21", "assay_30"]].all(axis=1)
    on, off = (100 * subjects["kidney"][rows].mean() for rows in (both, ~both))
    at = lines.index(f"kidney = 1 (1,000 rows, {subjects['kidney'].sum()} with it)")
    assert at in (0, 5)
    assert lines[at + 1].endswith("more often with assay_21 = 1 and assay_30 = 1")
    assert lines[at + 2].strip() == f"{both.sum()} rows: {on:.0f}% with, {off:.2g}% without"
    assert len(lines) < 30
    assert sum("closed pattern" in line for line in lines) == 1
    assert "permutation" not in mined.summary()


@pytest.mark.parametrize(
    ("kind", "phrases"),
    [
        ("flags", ["toxic = Yes (1,500 rows", "count of blanks goes with toxic = Yes"]),
        ("binary", ["adjusted for sex)", "risk rises with age", "and smoker = Yes", "overstated"]),
        ("number", ["score (1,200 rows)", "higher with smoker = Yes", "1 response"]),
        (
            "survival",
            ["events; follow-up in years", "higher risk with stage = III", "were expected"],
        ),
        ("subjects", ["rows of 500 subjects"]),
        ("strata", ["within strata of stage"]),
        ("holdout", ["held-out rows: ", "25% of the rows were held out"]),
        ("words", ["aid = ITE (", 'with "severe" in notes', "could as well be said of"]),
        ("trial", ["with it)\n  Overall effect of arm = drug against placebo", "elsewhere"]),
    ],
)
def test_each_kind_of_study_has_its_words(studied, kind, phrases):
    summary = studied(kind)[1].summary()
    assert [phrase for phrase in phrases if phrase not in summary] == []


def test_what_a_trial_without_a_subgroup_says(studied):
    table = studied("trial")[0].drop(columns="marker")
    chosen = table.query("arm == 'drug' or age > 50")
    summary = fourfold.mine(chosen, response="relapse", treatment="arm", min_support=200).summary()
    assert "The arms do not look randomised: the treatment goes with age" in summary
    assert "No subgroup responds differently. The nearest miss is" in summary
    assert "-fold apart would likely have shown." in summary


def test_stopping_is_said(studied):
    result = fourfold.mine(studied("flags")[0], response="toxic", max_findings=1, min_support=200)
    assert "Stopped at --max-findings 1; there are more." in result.summary()


@pytest.mark.parametrize(
    ("name", "spelt"),
    [
        ("smoker", "smoker = Yes"),
        ("not smoker", "smoker = No"),
        ("not dose", "dose = 0"),
        ("dose", "dose > 0"),
        ("size=<=20", "size = <=20"),
        ("size!=<=20", "size != <=20"),
        ("not size=20-50", "size != 20-50"),
        ("sex!=f", "sex = m"),
        ("a=b>1.5", "a=b > 1.5"),
        ("a=b is blank", "a=b is blank"),
        ("notes:sever", '"severe" in notes'),
        ("not notes:sever", 'no "severe" in notes'),
        ("milk", "milk"),
        ("not milk", "no milk"),
    ],
)
def test_names_are_spelt_in_the_values_of_the_data(name, spelt):
    columns = [
        {"column": "smoker", "kind": "binary", "levels": ["No", "Yes"]},
        {"column": "dose", "kind": "binary", "levels": ["0", "1"], "decimal": "."},
        {"column": "size", "kind": "category", "levels": ["20-50", "<=20", ">50"]},
        {"column": "sex", "kind": "category", "levels": ["f", "m"]},
        {"column": "a=b", "kind": "number"},
        {"column": "notes", "kind": "text", "levels": ["sever"], "spellings": ["severe"]},
        {"column": "basket", "kind": "items", "levels": ["milk"]},
    ]
    assert Names({"columns": columns}).condition(name) == spelt


def test_it_says_what_was_not_used(mined):
    assert "Left out (identifier): subject." in mined.summary()
    assert "Left out (constant): site." in mined.summary()
    assert "Too rare for any pattern: rare = true." in mined.summary()


def test_nothing_frequent_is_said_plainly(empty):
    assert "No findings." in empty.summary()
    assert "0 closed patterns" in empty.summary()
    assert "lower --min-support" in empty.summary()


def test_control_characters_do_not_reach_the_terminal(awkward):
    assert "\x1b" not in awkward.summary()
    assert r"\x1b[2Jwiped" in awkward.summary()


def test_a_core_says_how_much_it_implies():
    on = np.arange(40) < 20
    table = pd.DataFrame(dict.fromkeys(["y", "x1", "x2", "x3"], on))
    result = fourfold.mine(table, response="y", max_findings=0)
    assert "y ~ x1 (always with 2 more)" in result.summary()


def test_permutations_are_suggested_for_correlated_variables():
    rng = np.random.default_rng(0)
    hidden = rng.random(400) < 0.5
    table = pd.DataFrame({f"x{i}": hidden ^ (rng.random(400) < 0.02) for i in range(12)})
    table = table.join(pd.DataFrame(rng.random((400, 600)) < 0.26).add_prefix("noise"))
    table["y"] = rng.random(400) < np.where(hidden, 0.7, 0.4)
    summary = fourfold.mine(table, response="y", min_support=60).summary()
    assert "--correction permutation may find more." in summary


def test_expectations_are_marked_and_missed_ones_named(subjects, tmp_path):
    expected = tmp_path / "expected.csv"
    expected.write_text("response,variables,direction\nkidney,assay_01,more\n")
    result = fourfold.mine(subjects, response="kidney", min_support=40, expected=expected)
    assert "assay_21 = 1 and assay_30 = 1 [new]" in result.summary()
    assert "Expected, but not found: more kidney = 1 with assay_01 = 1." in result.summary()
    assert "Expected, but not found" in result.report()
    assert len(result.to_arrow("expectations")) == 1


def test_a_ratio_just_above_1_is_not_shown_as_1():
    counts = {"y": [0, 0, 1, 1], "x": [0, 1, 0, 1], "n": [250_000] * 4}
    summary = fourfold.mine(counts, response="y", weight="n").summary()
    # (0.84 + 2.24) standard errors of sqrt(4 / 250,000) on the log scale
    assert "An odds ratio of about 1.01 would likely have shown." in summary
