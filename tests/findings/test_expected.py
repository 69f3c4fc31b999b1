import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.special import expit
from scipy.stats import fisher_exact

from cohorts import mined, planted
from fourfold.config import Settings
from fourfold.errors import InputError
from fourfold.pipeline import mine

HEADER = "response,variables,direction\n"
SEX, PAIR = ("sex=man",), ("CD4+", "high dose")


def cohort():
    rng = np.random.default_rng(0)
    sex = rng.choice(["man", "woman"], 3000, p=[0.2, 0.8])
    marker, dose, smokes = (rng.random((3, 3000)) < 0.4).astype(int)
    ill = rng.random(3000) < expit(3 * (sex == "man") + 3 * marker * dose - 2.5)
    columns = {"ill": ill, "sex": sex, "CD4+": marker, "high dose": dose, "smokes": smokes}
    return pa.table(columns | {"name": [f"p{i}" for i in range(3000)]})


def marks_of(result):
    rows = result.to_arrow("findings").to_pylist()
    return {tuple(row["explanatory"]): row["expectation"] for row in rows}


def outcomes_of(result):
    return result.to_arrow("expectations")["outcome"].to_pylist()


def settings_with(folder, text, response="ill"):
    (folder / "expected.csv").write_text(text)
    return Settings.of("mine", response=response, expected=folder / "expected.csv")


@pytest.mark.parametrize(
    ("lines", "marks", "outcomes"),
    [
        ("", ("new", "new"), []),
        ("ill,sex=man,more", ("expected", "new"), ["found"]),
        ("ill,sex=woman,less", ("expected", "new"), ["found"]),
        ("ill,sex=woman,Positive", ("contradicting", "new"), ["contradicted"]),
        ("ill,high dose + CD4+,+\nill,smokes,more", ("new", "expected"), ["found", "not found"]),
        ("ill,CD4+,more", ("new", "new"), ["found"]),
        ("ill,CD4+,more\nill,high dose,up", ("new", "expected"), ["found", "found"]),
        ("ill,CD4+,less", ("new", "contradicting"), ["contradicted"]),
        ("ill,CD4+;high dose;smokes,more", ("new", "expected"), ["found"]),
        ("ill,CD4+ + smokes,more", ("new", "new"), ["not found"]),
    ],
)
def test_marks_and_outcomes(tmp_path, lines, marks, outcomes):
    found = mine(cohort(), settings_with(tmp_path, HEADER + lines))
    assert marks_of(found) == dict(zip([SEX, PAIR], marks))
    assert outcomes_of(found) == outcomes


def test_a_finding_on_one_part_does_not_confirm_what_the_whole_denies(tmp_path):
    rng = np.random.default_rng(1)
    up, down = (rng.random((2, 4000)) < 0.5).astype(int)
    ill = rng.random(4000) < 0.3 + 0.6 * up - 0.2 * down
    path = settings_with(tmp_path, HEADER + "ill,up + down,less").expected
    settings = Settings.of("mine", response="ill", expected=path, max_explanatory=1)
    found = mine(pa.table({"ill": ill, "up": up, "down": down}), settings)
    assert list(marks_of(found)) == [("up",), ("down",)]
    assert outcomes_of(found) == ["contradicted"]


def test_the_mirror_image_of_the_response_counts(tmp_path):
    table = cohort()
    table = table.set_column(0, "state", pa.array(np.where(table["ill"], "ill", "well")))
    lines = "state=well,sex=man,less\nstate=well,CD4+ + high dose,more"
    found = mine(table, settings_with(tmp_path, HEADER + lines, "state"))
    assert outcomes_of(found) == ["found", "contradicted"]
    assert sorted(marks_of(found).values()) == ["contradicting", "expected"]


def test_an_expectation_that_is_no_finding_has_its_own_table(tmp_path):
    table = cohort()
    found = mine(table, settings_with(tmp_path, HEADER + "ill,smokes,less"))
    (row,) = found.to_arrow("expectations").to_pylist()
    ill, smokes = table["ill"].to_numpy(), table["smokes"].to_numpy() == 1
    cells = [[int((r & e).sum()) for e in (smokes, ~smokes)] for r in (ill, ~ill)]
    assert [[row["a"], row["b"]], [row["c"], row["d"]]] == cells
    assert row["p_value"] == pytest.approx(fisher_exact(cells).pvalue, rel=0.02)


def test_a_list_column_and_a_header_in_any_case(tmp_path):
    lines = {
        "Direction": ["less"],
        "Variables": [["smokes", "CD4+"]],
        "Response": ["ill"],
        "why": [""],
    }
    pq.write_table(pa.table(lines), tmp_path / "expected.parquet")
    settings = Settings.of("mine", response="ill", expected=tmp_path / "expected.parquet")
    [row] = mine(cohort(), settings).to_arrow("expectations").to_pylist()
    assert (row["response"], row["variables"], row["direction"]) == (
        "ill",
        ["CD4+", "smokes"],
        "less",
    )


@pytest.mark.parametrize(
    ("kind", "variables"),
    [
        ("cut", "crp>10 + smoker"),
        ("cut", "smoker + crp >= 3"),
        ("cut", "crp + smoker"),
        ("trend", "age"),
        ("trend", "age>75"),
        ("ordinal trend", "stage"),
        ("ordinal trend", "stage>=3"),
        ("not x", "not insured + smoker"),
        ("g!=a", "site!=a + smoker"),
        ("word", "notes:rash"),
        ("number", "age>60"),
        ("number", "age\t>\N{NO-BREAK SPACE}6e+001"),
        ("survival", "smoker"),
        ("treatment", "crp>4"),
        ("subject", "site=b"),
        ("adjusted", "smoker"),
    ],
)
def test_each_kind_of_finding_meets_its_expectation_whatever_the_cut(tmp_path, kind, variables):
    table, options = planted(kind)
    for direction, mark, outcome in (
        ("more", "expected", "found"),
        ("less", "contradicting", "contradicted"),
    ):
        (tmp_path / "expected.csv").write_text(f"{HEADER}y,{variables},{direction}")
        result = mined(table, expected=tmp_path / "expected.csv", **options)
        assert (list(marks_of(result).values()), outcomes_of(result)) == ([mark], [outcome])


def test_the_lower_side_of_a_cut_says_the_opposite_and_has_its_own_table(tmp_path):
    table, _ = planted("number")
    table["never"] = 0
    result = mine(table, settings_with(tmp_path, HEADER + "y,age<50,less\ny,never,more", "y"))
    assert (list(marks_of(result).values()), outcomes_of(result)) == (
        ["expected"],
        ["found", "not found"],
    )
    row = result.to_arrow("expectations").to_pylist()[0]
    assert row["a"] + row["c"] == (table.age < 50).sum()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("response,variables\nill,smokes", "no column 'direction'.*response,variables,direction"),
        (HEADER + "ill,smokes,more\nill,smoke,more", "Row 2 .*'smoke'.*Did you mean 'smokes'"),
        (HEADER + "ill,smokes + high doze,more", "'high doze'.*Did you mean 'high dose'"),
        (HEADER + "il,smokes,more", "'il', which is not a response. Did you mean 'ill'"),
        (HEADER + "smokes,ill,more", "'smokes', which is not a response. Its role is explanatory"),
        (HEADER + "ill,sex,more", "gives 'sex=man' and 'sex=woman'"),
        (HEADER + "ill,name=p1,more", r"left out \(identifier\)"),
        (HEADER + "ill,,more", "blank for an explanatory variable"),
        (HEADER + "ill,smokes,sideways", "direction 'sideways'. Give more or less"),
    ],
)
def test_faults_are_raised_with_a_remedy(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        mine(cohort(), settings_with(tmp_path, text))
