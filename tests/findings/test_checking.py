import math

import numpy as np
import pyarrow as pa
import pytest
import statsmodels.api as sm
from scipy.stats import false_discovery_control

import fourfold
import oracle
from cohorts import KINDS, holds, mined, planted, rows_of
from fourfold.errors import InputError
from strata_oracle import exact_log_p, mantel_haenszel
from tables import arrow_table, random_matrix

EFFECTS = {"holds": 1.5, "fades": 1.5, "turns": 1.5, "vanishes": 1.5, "older": 1.5}


def cohort(seed, effects=EFFECTS, age=50, rows=1500):
    rng = np.random.default_rng(seed)
    columns = {name: rng.integers(0, 2, rows) for name in ("holds", "fades", "turns", "vanishes")}
    ages = rng.normal(age, 10, rows).round()
    score = sum(effects[name] * (on - 0.5) for name, on in (columns | {"older": ages > 50}).items())
    ill = (score + rng.logistic(size=rows) > 0).astype(int)
    return pa.table(columns | {"age": ages, "ill": ill, "site": rng.choice(["n", "s", "w"], rows)})


def second_cohort():
    table = cohort(2, EFFECTS | {"fades": 0, "turns": -1.5}, age=58)
    return table.set_column(3, "vanishes", pa.array([0] * len(table)))


def cells_in(table, name, rows=slice(None)):
    column, _, cut = name.partition(">")
    on, ill = table[column].to_numpy()[rows] > float(cut or 0), table["ill"].to_numpy()[rows] == 1
    return [int((r & e).sum()) for r in (ill, ~ill) for e in (on, ~on)]


@pytest.fixture(scope="module")
def earlier():
    return fourfold.mine(cohort(1), response="ill", max_explanatory=1)


def test_each_verdict_with_the_first_cohorts_cut(earlier, tmp_path):
    earlier.write(tmp_path / "first")
    table = second_cohort()
    checked = fourfold.check(tmp_path / "first", table)
    rows = checked.to_arrow().to_pylist()
    assert {row["explanatory"][0]: row["verdict"] for row in rows} == {
        "holds": "replicates",
        "age>50": "replicates",
        "fades": "not significant",
        "turns": "reversed",
        "vanishes": "untestable",
    }
    cells = [cells_in(table, row["explanatory"][0]) for row in rows]
    assert [[row[cell] for cell in "abcd"] for row in rows] == cells
    frame = table.to_pandas()
    frame["age>50"] = (frame["age"] > 50).astype(int)
    x = sm.add_constant(frame[["holds", "fades", "turns", "age>50"]])
    fit = sm.GLM(frame["ill"], x, sm.families.Binomial()).fit()
    effects = {row["explanatory"][0]: row["effect"] for row in rows if row["effect"]}
    assert effects == pytest.approx(dict(np.exp(fit.params.drop("const"))), rel=1e-4)
    p = [row["p_value"] for row in rows]
    assert np.log([row["q_value"] for row in rows]) == pytest.approx(
        np.log(false_discovery_control(p))
    )
    assert [row["earlier_odds_ratio"] for row in rows] == earlier.findings["odds_ratio"].tolist()
    assert [row["replicates"] for row in rows] == [row["verdict"] == "replicates" for row in rows]
    assert (checked.run["checked"], checked.run["replicated"]) == (5, 2)
    assert "2 of 5 findings replicated" in checked.summary()


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_finding_is_checked_as_it_was_found(kind, tmp_path):
    table, options = planted(kind)
    [found] = rows_of(mined(table, out=tmp_path / "first", **options))

    def checked(data):
        [row] = fourfold.check(tmp_path / "first", data).to_arrow().to_pylist()
        return row

    same = [*"abcd", "rows", "observed", "expected", "effect", "effect_low", "log10_p"]
    again = checked(table[::-1])
    assert [again[k] for k in same] == pytest.approx([found[k] for k in same], rel=0.01)
    fresh, _ = planted(kind, seed=1)
    new = checked(fresh)
    assert (new["verdict"], new["earlier_effect"]) == ("replicates", found["effect"])
    assert new["rows"] == holds(fresh, found["explanatory"]).sum()
    assert checked(planted(kind, seed=2, size=0)[0])["verdict"] == "not significant"
    assert checked(planted(kind, seed=3, size=-1)[0])["verdict"] == "reversed"


def test_a_trend_is_measured_between_the_earlier_quartiles_in_an_older_cohort():
    table, options = planted("trend")
    first = mined(table, **options)
    older = planted("trend", seed=1, rows=6000)[0].query("age > 55")
    [row] = fourfold.check(first, older).to_arrow().to_pylist()
    assert row["trend_from"] == rows_of(first)[0]["trend_from"] < 55
    assert row["verdict"] == "replicates" and row["effect_low"] > 1


def test_the_strata_and_the_alternative_are_the_earlier_ones():
    options = {"strata": "site", "alternative": "greater", "max_explanatory": 1}
    table = cohort(3, rows=150)
    first = fourfold.mine(cohort(1), response="ill", **options)
    checked = fourfold.check(first, table, correction="bonferroni", recheck="patterns")
    rows = checked.to_arrow().to_pylist()
    assert len(rows) == 5
    for row in rows:
        site = np.array(table["site"])
        strata = [cells_in(table, row["explanatory"][0], site == each) for each in "nsw"]
        assert math.log(row["p_value"]) == pytest.approx(exact_log_p(strata, "greater"))
        assert row["q_value"] == pytest.approx(min(1, 5 * row["p_value"]))
        assert row["odds_ratio"] == pytest.approx(mantel_haenszel(strata))


def linked(seed):
    matrix = random_matrix(seed, 400, 7, unknown=0.05)
    matrix[(matrix[:, 2:4] == 1).all(axis=1), :2] = 1
    return matrix


@pytest.mark.parametrize(
    ("mining", "checking"),
    [
        ({"contrast": "rest"}, {"recheck": "patterns"}),
        ({"contrast": "pure", "max_findings": 0, "strata": "@known"}, {}),
    ],
)
def test_significant_patterns_on_request_or_where_there_are_no_findings(mining, checking):
    first = fourfold.mine(arrow_table(linked(1), 2), response="r*", min_support=10, **mining)
    checked = fourfold.check(first, arrow_table(linked(2), 2), **checking)
    rows, before = checked.to_arrow().to_pylist(), first.to_arrow().to_pylist()
    kept = ("rank", "response", "explanatory", "core")
    assert [[row[k] for k in kept] for row in rows] == [
        [row[k] for k in kept] for row in before if row["significant"]
    ]
    assert len(rows) > 10
    for row in rows:
        r, e = ([int(name[1:]) for name in row[side]] for side in ("response", "explanatory"))
        assert tuple(row[c] for c in "abcd") == oracle.cells(linked(2), r, e, mining["contrast"])
    assert "significant patterns replicated" in checked.summary()


def test_approximate_patterns_are_recounted_with_their_tolerances():
    matrix = random_matrix(0, 200, 8, 0.1)
    matrix[:70] = random_matrix(1, 70, 8, 0.92)
    options = {"response": "r000", "min_support": 30, "row_tolerance": 0.2}
    first = fourfold.mine(arrow_table(matrix), **options)
    before = first.to_arrow().slice(0, first.run["significant"])
    again = fourfold.check(first, arrow_table(matrix[::-1]), recheck="patterns").to_arrow()
    assert any(before["approximate"].to_pylist())
    columns = ["explanatory", *"abcd", "p_value", "approximate"]
    assert again.select(columns).to_pylist() == before.select(columns).to_pylist()


def test_nothing_to_check_is_a_success():
    noise = arrow_table(random_matrix(0, 60, 4))
    checked = fourfold.check(fourfold.mine(noise, response="r000"), noise)
    assert len(checked.to_arrow()) == 0
    assert "no significant pattern to check on the 60 new rows" in checked.summary()


def test_a_missing_column_is_named_and_a_blank_one_is_untestable(earlier):
    table = second_cohort().drop_columns(["holds", "site"])
    with pytest.raises(InputError, match="no column 'holds'"):
        fourfold.check(earlier, table)
    blank = fourfold.check(earlier, table.append_column("holds", pa.nulls(len(table))))
    verdicts = {row["explanatory"][0]: row["verdict"] for row in blank.to_arrow().to_pylist()}
    assert verdicts["holds"] == "untestable"
