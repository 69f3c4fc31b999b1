"""Well-known tables, through the command, and what a right answer holds."""

import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import fourfold
from cohorts import findings, rows_of, told


@pytest.fixture
def run(data, tmp_path):
    def command(name, options):
        arguments = [str(data / name), *options.split(), "--auto-patterns", "2000", "--quiet"]
        arguments += ["--out", str(tmp_path / "out")]
        subprocess.run([sys.executable, "-m", "fourfold", "mine", *arguments], check=True)
        return fourfold.load(tmp_path / "out")

    return command


def columns_of(rows):
    names = (name.removeprefix("not ") for row in rows for name in row["explanatory"])
    return {re.split("[<>=!]", name)[0] for name in names}


@pytest.mark.parametrize(
    ("name", "options", "wanted"),
    [
        ("birthwt", "--response bwt --ignore low", "ui race smoke"),
        ("framingham", "--response target", "sysBP age male cigsPerDay diabetes|glucose"),
        ("colon", "--response status --time time", "nodes|node4 rx extent"),
        ("airquality", "--response Ozone", "Temp Wind Solar.R"),
    ],
)
def test_the_known_factors_are_found(run, name, options, wanted):
    columns = columns_of(rows_of(run(f"clinical/{name}.csv", options)))
    assert all(len(columns & set(each.split("|"))) == 1 for each in wanted.split())
    assert len(columns) == len(wanted.split())


def test_diabetes_has_trends_and_no_combinations(run):
    rows = rows_of(run("clinical/pima.csv", "--response type=Yes"))
    assert {(row["shape"], row["direction"]) for row in rows} == {("trend", "more")}
    assert columns_of(rows) - {"age", "npreg"} == {"glu", "ped", "bmi"} and len(rows) == 4


def test_a_late_year_of_surgery_is_no_large_benefit(run):
    options = "--response death --time dtime --ignore rtime --ignore recur"
    rows = rows_of(run("clinical/rotterdam.csv", options))
    assert columns_of(rows) >= {"nodes", "size", "age"}
    assert all(0.6 < row["effect"] < 1.7 for row in rows if "year" in columns_of([row]))


@pytest.mark.parametrize("weight", ["", "--weight Freq"])
def test_berkeley_favours_no_men(run, weight):
    rows = rows_of(run("clinical/admissions.csv", f"--response Admit=Admitted {weight}"))
    assert told(x for x in rows if "Gender" in columns_of([x])) == [
        ("Dept=A", "Gender=Female", "more")
    ]
    assert len(rows) > 3


def test_smoking_is_no_benefit_given_age(run):
    result = run("clinical/whickham.csv", "--response outcome=Dead --adjust age")
    assert rows_of(result) == [] and not result.run["significant"]


def test_a_coin_for_each_patient_gives_nothing(data):
    visits = pd.read_csv(data / "clinical/pbcseq.csv")
    coins = np.random.default_rng(0).integers(0, 2, (10, visits["id"].max() + 1))
    runs = [findings(visits.assign(coin=each[visits["id"]]), response="coin") for each in coins]
    assert sum(map(bool, runs)) <= 1


def test_a_trial_with_an_overall_benefit_and_no_subgroup(run):
    later = "--ignore offtrt --ignore cd496 --ignore r --ignore cd820"
    result = run("clinical/actg175.txt", f"--response cd420 --treatment treat {later}")
    assert rows_of(result) == [] and result.run["treatment"]["effect_low"] > 0


@pytest.mark.parametrize(
    ("name", "response", "planted"),
    [("gametes", "class", {"P1", "P2"}), ("gametes-blanks", "Class", {"M0P0", "M0P1"})],
)
def test_two_genes_that_matter_only_together(run, name, response, planted):
    assert columns_of(rows_of(run(f"clinical/{name}.tsv.gz", f"--response {response}"))) == planted


def test_assays_say_little_beyond_how_widely_a_chemical_was_tested(run):
    endpoints = " ".join(f"--ignore {each}_*" for each in ("acu", "chr", "dev", "dnt", "mgr"))
    result = run("toxcast/joined.csv.gz", f"--response chr_liver {endpoints}")
    assert len(rows_of(result)) <= 1 and result.run["responses"][0]["follows_blanks"]


def test_odour_comes_first_and_the_two_types_are_one_outcome(run):
    rows = rows_of(run("tables/mushrooms.csv", "--response type"))
    assert "odor" in columns_of(rows[:1]) and len({row["response"][0] for row in rows}) == 1


def test_sex_and_class_come_first_on_the_titanic(run):
    rows = rows_of(run("tables/titanic.csv", "--response Survived"))
    assert told(rows)[0] == ("Sex=female", "more") and "Pclass" in columns_of(rows[:3])
