import numpy as np
import pandas as pd

import fourfold


def test_findings_come_first_with_their_rates(mined, subjects):
    summary = mined.summary()
    pair = subjects[["assay_21", "assay_30"]].sum(axis=1)
    on, off = (100 * subjects["kidney"][pair == ones].mean() for ones in (2, 0))
    [line] = [each for each in summary.splitlines() if "with assay_21 + assay_30" in each]
    assert line.split()[:2] == ["more", "often"]
    assert f"{on:.0f}% with, {off:.2g}% with none of them" in line
    assert summary.index("\n  kidney\n") < summary.index(line) < summary.index("Top patterns")
    assert len(summary.splitlines()) < 30
    assert "permutation" not in summary


def test_it_says_what_was_not_used(mined):
    assert "Left out (identifier): subject." in mined.summary()
    assert "Left out (constant): site." in mined.summary()
    assert "Not searched (1 response with too few 1s): rare." in mined.summary()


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
    assert "y ~ x1 (+2 implied)" in fourfold.mine(table, response="y").summary()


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
    assert "assay_21 + assay_30 [new]" in result.summary()
    assert "Expected, but not found: kidney more often with assay_01." in result.summary()
    assert "Expected, but not found" in result.report()
    assert len(result.to_arrow("expectations")) == 1
