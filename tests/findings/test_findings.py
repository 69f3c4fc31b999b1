import numpy as np
import pyarrow as pa
import pytest
from fourfold.findings.mirrors import mirrors

from fourfold.config import Settings
from fourfold.encoding.loading import load
from fourfold.pipeline import mine
from tables import arrow_table, random_matrix

RULES = [[1, 2], [3, 4], [5, 6, 7], [8, 9, 10], [11, 12, 13, 14]]
TOLD = {("r000", *(f"x{j:03}" for j in rule), "more") for rule in RULES}


def find(result):
    return result.contents.details["findings"]


def findings_of(data, **options):
    return find(mine(data, Settings.of("mine", **options)))


def told(found):
    return [
        (row["response"][0], *row["explanatory"], "more" if row["odds_ratio"] > 1 else "less")
        for row in found.table.to_pylist()
    ]


def planted(seed, rules, rows=5000, noise=100):
    """The response is likely where a rule's variables are all 1, and unlikely elsewhere."""
    rng = np.random.default_rng(seed)
    matrix = random_matrix(seed + 1000, rows, 1 + max(map(max, rules)) + noise, 0.2)
    hit = np.zeros(rows, bool)
    for rule in rules:
        matrix[np.ix_(rng.random(rows) < 0.04, rule)] = 1
        hit |= matrix[:, rule].all(axis=1)
    matrix[:, 0] = rng.random(rows) < np.where(hit, 0.85, 0.05)
    return arrow_table(matrix)


@pytest.mark.parametrize(("seed", "contrast"), [(0, "pure"), (2, "rest")])
def test_five_planted_rules_come_back(seed, contrast):
    found = told(
        findings_of(planted(seed, RULES), response="r000", min_support=25, contrast=contrast)
    )
    assert set(found) >= TOLD
    assert len(found) <= 7


def test_a_rare_rule_is_not_crowded_out_by_the_copies_of_strong_ones():
    matrix = random_matrix(0, 5000, 115, 0.3)
    hit = np.any([matrix[:, rule].all(axis=1) for rule in RULES], axis=0)
    matrix[:, 0] = np.random.default_rng(1).random(5000) < np.where(hit, 0.9, 0.05)
    found = told(findings_of(arrow_table(matrix), response="r000", min_support=28))
    assert set(found) == TOLD


def test_odour_comes_first_and_the_two_types_are_one_outcome(data):
    found = findings_of(data / "tables/mushrooms.csv", response="type", auto_patterns=20_000)
    assert told(found)[0] == ("type=e", "odor=n", "more")
    sides = [each[1:-1] for each in told(found)]
    assert len(set(sides)) == len(sides) <= 10


def test_sex_and_class_come_first_on_the_titanic(data):
    found = told(findings_of(data / "tables/titanic.csv", response="Survived"))
    assert found[0] == ("Survived", "Sex=female", "more")
    assert any(name.startswith("Pclass=") for each in found[:3] for name in each)
    assert ("Survived", "Sex=male", "less") not in found


def two_valued():
    rng = np.random.default_rng(0)
    sex, smokes = rng.choice(["man", "woman"], 900, p=[0.4, 0.6]), rng.random(900) < 0.2
    ill = rng.random(900) < np.where((sex == "man") | smokes, 0.85, 0.1)
    state = pa.array(np.where(ill, "ill", "well"), mask=rng.random(900) < 0.05)
    return pa.table({"state": state, "sex": sex, "smokes": smokes})


@pytest.mark.parametrize("alternative", ["two-sided", "greater"])
def test_mirror_images_are_one_finding_and_read_as_more(alternative):
    found = told(findings_of(two_valued(), response="state", alternative=alternative))
    assert found == [("state=well", "sex=woman", "more"), ("state=ill", "smokes", "more")]


def test_equal_counts_do_not_make_mirror_images():
    table = pa.table({"y": [0, 1] * 20, "x": np.arange(40) + 0.5})
    settings = Settings.of("mine", response="y", bins=4)
    dataset = load(table, settings)
    name = dataset.variables.name
    found = mirrors(dataset, range(len(name)), settings)
    pairs = [(f"x<={cut}", f"x>{cut}") for cut in (9.5, 19.5, 29.5)]
    assert {name[i]: name[j] for i, j in found.items()} == dict(pairs) | {j: i for i, j in pairs}


def test_stopping_is_reported_only_where_more_would_have_followed():
    stopped = [findings_of(two_valued(), response="state=ill", max_findings=k) for k in (0, 1, 2)]
    assert [len(each.table) for each in stopped] == [0, 1, 2]
    assert [[*each.notes] for each in stopped] == [
        [],
        ["Stopped at --max-findings 1: state=ill."],
        [],
    ]


def test_single_variables_are_candidates_where_nothing_is_frequent():
    mined = mine(two_valued(), Settings.of("mine", response="state=ill", min_support=899))
    assert mined.run["patterns"] == 0
    assert told(find(mined))[0] == ("state=ill", "sex=man", "more")


def test_a_named_confounder_leaves_nothing():
    rng = np.random.default_rng(3)
    site = rng.integers(0, 2, 1500)
    matrix = (rng.random((1500, 7)) < np.where(site, 0.8, 0.2)[:, None]).astype(np.int8)
    table = arrow_table(matrix).append_column("site", pa.array(np.where(site, "north", "south")))
    options = {"response": "r000", "min_support": 50}
    crude = mine(table, Settings.of("mine", ignore="site", **options))
    adjusted = mine(table, Settings.of("mine", strata="site", **options))
    assert crude.run["significant"] == crude.run["patterns"] == adjusted.run["patterns"] > 0
    assert len(find(crude).table) > 0
    assert adjusted.run["significant"] == len(find(adjusted).table) == 0


def test_how_widely_a_row_was_tested_is_a_confounder():
    rng = np.random.default_rng(4)
    wide = rng.random(2000) < 0.5
    matrix = (rng.random((2000, 12)) < np.where(wide, 0.7, 0.2)[:, None]).astype(np.int8)
    matrix[~wide, 5:] = -1
    options = {"response": "r000", "min_support": 200}
    assert len(findings_of(arrow_table(matrix), **options).table) > 0
    assert len(findings_of(arrow_table(matrix), strata="@known", **options).table) == 0
