"""Adjusted columns, times, treatments, subjects and named cuts."""

import json
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fourfold
from fourfold.config import Settings
from fourfold.data.dataset import Design, Measured
from fourfold.encoding.encoder import Encoder
from fourfold.encoding.loading import load_like
from fourfold.encoding.profiling import profile_table
from fourfold.errors import InputError

TRIAL = {
    "y": [1, 0, 1, 0, 1, 0, 1, 0],
    "status": [0, 1, 2, 2, 0, 1, 2, 0],
    "age": [20.5, 30, 40, 50, 60, 70, 70, None],
    "days": [0, 5, 8, 13, 21, 34, 55, 89],
    "arm": ["Placebo", "drug"] * 4,
    "site": ["a", "b", "c", None, "a", "b", "c", "a"],
    "who": list("ppqqrrss"),
}
MODEL = {"time": "days", "treatment": "arm", "subject": "who", "adjust": ["a?e", "site"]}


def test_the_columns_of_a_design_are_measured_and_explain_nothing(loaded, small_blocks):
    result = loaded(TRIAL, **MODEL, missing="flag", negate="*")
    assert result.design == Design(("age", "site"), "days", "arm", "who", None)
    assert result.dataset.measured == (
        Measured("age", "adjusted"),
        Measured("arm", "treatment", levels=("Placebo", "drug")),
        Measured("days", "time"),
        Measured("who", "subject"),
    )
    assert [result.numbers[name] for name in ("age", "days", "arm")] == [
        TRIAL["age"], TRIAL["days"], [0, 1] * 4,
    ]  # fmt: skip
    (block, _) = result.dataset.with_numbers(["status", "site"]).blocks.gather()
    assert block.values[4:].tolist() == [TRIAL["status"][:7]]
    assert result.of_role("adjusted") == ["site=a", "site=b", "site=c"]
    assert result.values["site=a"] == [1, 0, 0, -1, 1, 0, 0, 1]
    assert set(result.kinds) == {"y", "status", "site"}


@pytest.mark.parametrize(
    ("options", "roles"),
    [
        ({}, {"age": "explanatory"}),
        ({"max_findings": 0}, {}),
        ({"max_findings": 0, "adjust": "site"}, {"age": "explanatory"}),
        ({"type": "status=category", "strata": "age"}, {"age": "stratum"}),
        ({"explanatory": ["age>54", "status=1"]}, {}),
        ({"ignore": ["age>50", "status"]}, {}),
        ({"response": ["age", "status"]}, {"age": "response"}),
        ({"response": "age>30", "adjust": "status"}, {}),
    ],
)
def test_which_columns_are_measured(loaded, options, roles):
    measured = loaded({c: x for c, x in TRIAL.items() if c != "days"}, **options).measured
    assert {name: each.role for name, each in measured.items()} == roles


def test_values_are_not_part_of_the_packed_rows(loaded):
    (block,) = loaded(TRIAL).dataset.blocks.gather()
    assert block.nbytes == block.ones.nbytes + block.unknown.nbytes
    assert block.only([0]).values is None
    assert block.take(np.arange(2)).values is None


def test_a_constant_is_not_adjusted_for_unless_it_has_blanks(loaded):
    result = loaded(TRIAL | {"k": [7] * 8, "m": [7] * 7 + [None]}, adjust=["k", "m"])
    assert (result.design.adjust, result.left_out["k"]) == (("m",), "constant")


@pytest.mark.parametrize(
    ("pattern", "name", "values"),
    [
        ("age<=40", "age<=40", [1, 1, 1, 0, 0, 0, 0, -1]),
        ("age<40", "age<40", [1, 1, 0, 0, 0, 0, 0, -1]),
        ("age >= 40.0", "age>=40", [0, 0, 1, 1, 1, 1, 1, -1]),
        ("age>2.5e1", "age>25", [0, 1, 1, 1, 1, 1, 1, -1]),
        ("status>=1", "status>=1", [0, 1, 1, 1, 0, 1, 1, 0]),
        ("days>0", "days>0", [0, 1, 1, 1, 1, 1, 1, 1]),
    ],
)
def test_any_cut_as_the_response(loaded, unpacked, pattern, name, values):
    result = loaded(TRIAL, response=pattern)
    assert (result.of_role("response"), result.values[name]) == ([name], values)
    columns = result.dataset.variables.column
    assert columns.count(columns[result.names.index(name)]) == 1
    encoding = json.loads(json.dumps(result.dataset.encoding))
    assert unpacked(load_like(TRIAL, Settings.of("check"), encoding, [name])).values[name] == values


def test_a_level_may_look_like_a_cut(loaded):
    result = loaded(TRIAL | {"size": ["<=20", ">50"] * 4}, response="size=>50")
    assert result.of_role("response") == ["size=>50"]


@pytest.mark.parametrize("cut", [["status=1,0"], ["status=0", "st*=1"], {"status": [0, 1.0]}])
def test_given_cuts(loaded, cut):
    result = loaded(TRIAL, cut=cut, explanatory="status", bins=7)
    assert result.names == ["status<=0", "status<=1", "status>0", "status>1", "y"]
    assert result.dataset.measured == (Measured("status", "explanatory", (0, 1)),)


def test_rows_with_a_blank_time_or_treatment_are_left_out(loaded, small_blocks):
    extra = {"y": [1] * 3, "status": ["x"] * 3, "age": [1, 2, 3], "site": ["z"] * 3}
    extra |= {"days": [None, None, 3], "arm": ["third", None, None], "who": ["z"] * 3}
    longer = {name: [*extra[name][:2], *TRIAL[name], extra[name][2]] for name in TRIAL}
    longer["status"] = list(map(str, longer["status"]))
    result, expected = loaded(longer, **MODEL), loaded(TRIAL, **MODEL)
    assert (result.values, result.numbers) == (expected.values, expected.numbers)
    assert "3 rows with a blank in 'days' and 'arm': left out" in result.notes
    assert result.dataset.blank_rows == 3


def test_one_level_as_the_event(loaded):
    assert "cause-specific" in loaded(TRIAL, response="status=2", time="days").notes
    assert "cause-specific" not in loaded(TRIAL, time="days").notes
    assert loaded(TRIAL | {"y": [1] * 8}, time="days").values["y"] == [1] * 8


@pytest.mark.parametrize(
    ("arms", "option", "levels"),
    [
        ([0, 1], "t", ("0", "1")),
        (["No", "Yes"], "t", ("No", "Yes")),
        (["yes", "no"], "t=0", ("yes", "no")),
        (["usual care", "stent"], "t", ("usual care", "stent")),
        ([0, 2.5], "t", ("0", "2.5")),
        ([2, 1], "t=1.0", ("2", "1")),
        (["Obs", "a=b", "Lev", "a=b"], "t=a=b", ("Lev or Obs", "a=b")),
    ],
)
def test_arms(loaded, arms, option, levels):
    result = loaded(TRIAL | {"t": (arms * 4)[:8]}, treatment=option)
    assert (result.measured["t"].levels, result.numbers["t"]) == (levels, [0, 1] * 4)


@pytest.mark.parametrize("name", ["id", "pid", "patient_id", "PatientID", "Subject", "MRN", "rat"])
def test_a_repeated_id_is_the_subject(loaded, name):
    data = TRIAL | {name: [5] * 4 + [9] * 4, "drug_id": [1, 2, 3, 3] * 2}
    result = loaded(data)
    assert (result.design.subject, result.design.has_model) == (name, True)
    assert "--subject none" in result.notes
    assert name not in result.kinds
    assert "drug_id" in result.kinds
    assert loaded(data, ignore=name).design.subject == name
    for options in ({"subject": "none"}, {"explanatory": name}, {"strata": name}):
        assert loaded(data, **options).design == Design()


def test_which_column_is_the_subject(loaded):
    assert loaded(TRIAL, id="who").design.subject == "who"
    both = TRIAL | {"id": range(8), "mouse": list("aabbccdd"), "patient": list("aaaabbbb")}
    assert loaded(both).design.subject == "mouse"
    assert loaded(TRIAL | {"patient": ["yes", "no"] * 4, "id": [3] * 8}).design.subject is None
    result = loaded(TRIAL, subject="days")
    assert (result.design.subject, "days" in result.kinds) == (None, False)


@pytest.mark.parametrize("ids", [np.arange(40_000), np.arange(40_000) / 8])
def test_one_repeat_in_another_batch_is_seen(loaded, ids):
    data = {"y": np.arange(40_000) % 2, "x": np.arange(40_000) % 3}
    assert loaded(data | {"id": ids}).design.subject is None
    assert loaded(data | {"id": np.r_[ids[:-1], ids[0]]}).design.subject == "id"


def test_subject_codes_depend_only_on_the_id(loaded, small_blocks):
    data = TRIAL | {"id": [7, 8, None, 9, 8, 9, 9, 7]}
    codes = loaded(data).numbers["id"]
    assert [codes.index(code) for code in codes] == [0, 1, 2, 3, 1, 3, 3, 0]
    assert codes[2] is None
    assert all(code == int(code) < 2**53 for code in filter(None, codes))
    assert loaded(TRIAL | {"id": list("97") * 4}).numbers["id"][:2] == [codes[3], codes[0]]
    profiled = profile_table(data, Settings.of("fit", response="y"))
    subjects = pickle.loads(pickle.dumps(profiled.subjects))
    found = np.concatenate(profiled.cells.map(subjects).gather())
    assert np.array_equal(found, np.array(codes, float), equal_nan=True)


def test_a_subject_may_have_two_eyes_censored_together(loaded):
    data = TRIAL | {"y": [0, 0, 1, 0, 1, 1, 0, 0], "days": [9, 9, 4, 4, 2, 2, 7, 7]}
    assert loaded(data, time="days", subject="who").design.subject == "who"


FAULTS = [
    ({"days": [1, 2, -3, 4] * 2}, r"'days'.*'-3' in row 3.*from 0 up"),
    ({"days": [None, "1", "soon", "2"] * 2}, r"'soon' in row 3"),
    ({"days": ["2024-01-05"] * 8}, "not a date"),
    ({"days": [None] * 8}, "Every row.*blank in 'days'"),
    ({"y": [0] * 8}, "no events"),
    ({"arm": ["drug"] * 8}, "one arm.*every row"),
    ({"arm": ["drug", "Placebo"] * 4, "days": [1, None] * 4}, "one arm"),
    ({"y": [1, 1, 0, 0] * 2, "days": [3, 3, 5, 5, 7, 7, 7, 7]}, "each 'who' repeat its 'days'"),
    ({"who": ["p"] * 8}, "one subject"),
]


@pytest.mark.parametrize(("change", "message"), FAULTS)
def test_faults_in_the_rows_old_or_new(loaded, change, message):
    with pytest.raises(InputError, match=message):
        loaded(TRIAL | change, **MODEL)
    encoding = loaded(TRIAL, **MODEL).dataset.encoding
    with pytest.raises(InputError, match=message):
        load_like(TRIAL | change, Settings.of("check"), encoding, ["y"])


PERMUTED = {"correction": "permutation", "min_support": 2}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": "days", "response": "status"}, "levels '0', '1' and '2'.*--response status=2"),
        ({"time": "days", "response": "age>40"}, "'age' holds numbers"),
        ({"time": "dayz"}, "--time. Did you mean 'days'"),
        ({"treatment": "site"}, "--treatment site=c"),
        ({"treatment": "site=d"}, "no arm 'd'"),
        ({"treatment": "y=maybe", "response": "status"}, "no arm 'maybe'"),
        ({"time": "days", "weight": "days"}, "both --time and --weight"),
        ({"adjust": "y"}, "both --response and --adjust"),
        ({"adjust": "age", "strata": "age"}, "both --strata and --adjust"),
        ({"treatment": "site=a", "response": "site=b"}, "both --response and --treatment"),
        ({"adjust": "z*"}, "for --adjust"),
        ({"adjust": "when"}, r"neither numbers nor categories \(date\)"),
        ({"cut": "age"}, "--cut is 'age'"),
        ({"cut": "age=1,x"}, "--cut is"),
        ({"cut": "site=1"}, "'a' in row 1.*--cut takes only numbers"),
        ({"cut": "age=1", "type": "age=category"}, "read as category"),
        ({"cut": "days=1", "time": "days"}, "takes no --cut"),
        ({"response": "site>3"}, "no variable 'site>3'"),
        ({"holdout": 1}, "--holdout is 1"),
        ({"holdout": 0.3, "max_findings": 0}, "--holdout checks the findings"),
        ({"adjust": "age", **PERMUTED}, "--adjust.*--correction permutation"),
        ({"time": "days", "row_tolerance": 0.1}, "--time.*--row-tolerance"),
        ({"id": "who", **PERMUTED}, "--correction permutation.*--subject none"),
    ],
)
def test_faults_in_the_options(loaded, options, message):
    with pytest.raises(InputError, match=message):
        loaded(TRIAL | {"when": ["2024-01-05", "2024-02-01"] * 4}, **options)


def test_new_records_are_measured_alike(loaded, unpacked):
    earlier = loaded(TRIAL, **MODEL)
    encoding = json.loads(json.dumps(earlier.dataset.encoding, allow_nan=False))
    assert encoding == earlier.dataset.encoding

    def again(data, measured=()):
        return unpacked(load_like(data, Settings.of("check"), encoding, ["y"], measured))

    assert again(TRIAL, ["status"]).numbers["status"] == TRIAL["status"]
    new = again(TRIAL)
    assert (new.numbers, new.measured) == (earlier.numbers, earlier.measured)
    assert (new.design, new.of_role("adjusted")) == (earlier.design, earlier.of_role("adjusted"))
    for data in (TRIAL | {"who": range(8)}, {k: v for k, v in TRIAL.items() if k != "who"}):
        new = again(data)
        assert (new.design.subject, list(new.measured)) == (None, ["age", "arm", "days"])
    encoder = Encoder.of_json(encoding, [], ["status"])
    assert encoder.columns == ["status"]
    values = encoder(pa.record_batch({"status": ["7", "high", None]})).values
    assert np.array_equal(values, [[7, np.nan, np.nan]], equal_nan=True)


@pytest.mark.parametrize("command", [fourfold.fields, fourfold.fit])
def test_cuts_in_fields_and_fit(command, tmp_path):
    score = [100, 100, 100, 100, 100, 100, 100, 50, 60, 70, 80, 90] * 5
    data = {"size": np.arange(60) / 2, "score": score, "age": np.arange(60) % 20}
    command(data, response="size<10", cut="age=3,17", out=tmp_path / "out")
    name = "terms" if command is fourfold.fields else "weights"
    table = pq.read_table(tmp_path / "out" / f"{name}.parquet")
    assert set(table["category"].to_pylist()) <= {"size<10", "size>=10"}
    ranges = {"age<=3", "3<age<=17", "age>17"}
    ranges |= {"score<=90", "score>90"} if command is fourfold.fields else set()  # fit has a curve
    assert set(table["term"].to_pylist()) >= ranges
