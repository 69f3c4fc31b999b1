import pytest

from fourfold.errors import InputError

TABLE = {
    "chr_a": [1, 0, 1, 0, 1, 0, 1, 0],
    "chr_b": ["no", "yes", "yes", "no", "no", "no", "yes", None],
    "type": list("peppeeqq"),
    "age": [20, 30, 40, 50, 60, 70, 70, None],
    "basket": [["whole milk", "39"], ["39"], [], ["tea"], ["tea"], [], ["whole milk"], []],
}
ITEMS = ["39", "tea", "whole milk"]


def test_explanatory_is_everything_else(loaded):
    result = loaded(TABLE, response="chr_*", ignore="basket")
    assert result.of_role("response") == ["chr_a", "chr_b"]
    assert result.of_role("explanatory") == ["age<=50", "age>50", "type=e", "type=p", "type=q"]


def test_an_exact_name_beats_a_glob(loaded):
    result = loaded(TABLE, response="chr_*", explanatory="chr_b")
    assert result.roles == {"chr_a": "response", "chr_b": "explanatory"}
    result = loaded(TABLE, response="chr_a", ignore=["chr_*", "b*", "t*"])
    assert result.names == ["age<=50", "age>50", "chr_a"]


@pytest.mark.parametrize("more", [{}, {"explanatory": "*"}])
def test_the_other_values_of_a_response_explain_nothing(loaded, more):
    result = loaded(TABLE, response="type=p", **more)
    assert [name for name in result.names if "type" in name] == result.of_role("response")
    assert result.values["type=p"] == [1, 0, 1, 1, 0, 0, 0, 0]


@pytest.mark.parametrize(
    ("pattern", "name", "values"),
    [
        (39, "39", [1, 1, 0, 0, 0, 0, 0, 0]),
        ("whole milk", "whole milk", [1, 0, 0, 0, 0, 0, 1, 0]),
        ("whole*", "whole milk", [1, 0, 0, 0, 0, 0, 1, 0]),
        ("basket=tea", "tea", [0, 0, 0, 1, 1, 0, 0, 0]),
        ("chr_b=yes", "chr_b", [0, 1, 1, 0, 0, 0, 1, -1]),
        ("chr_b=no", "not chr_b", [1, 0, 0, 1, 1, 1, 0, -1]),
        ("age>50", "age>50", [0, 0, 0, 0, 1, 1, 1, -1]),
        ("age=70.0", "age=70", [0, 0, 0, 0, 0, 1, 1, -1]),
    ],
)
def test_one_variable_as_the_response(loaded, pattern, name, values):
    result = loaded(TABLE, response=pattern)
    assert (result.of_role("response"), result.values[name]) == ([name], values)
    assert set(ITEMS) - {name} <= set(result.of_role("explanatory"))
    assert not {"chr_b", "not chr_b"} <= set(result.names)


def test_single_variables_are_ignored_or_chosen(loaded):
    assert not {"tea", "type=q"} & {
        *loaded(TABLE, response="chr_a", ignore=["tea", "type=q"]).names
    }
    result = loaded(TABLE, response="chr_a", explanatory=["tea", "type=q"])
    assert result.of_role("explanatory") == ["tea", "type=q"]


def test_odd_names_are_selectable_and_unchanged(loaded):
    names = ["icd.10", "a`b", "zymbal's gland", "dev_[clinical]", "Größe", "a=b", "x*"]
    data = dict.fromkeys([*names, "dev_c", "xy"], (0, 1))
    for name in names:
        assert loaded(data, response=name).of_role("response") == [name]
    assert "dev_[clinical]" in loaded(data, response="dev_[clinical]*").of_role("response")


def test_negation(loaded):
    result = loaded(TABLE, response="chr_a", negate=["chr_b", "tea"])
    assert result.values["not chr_b"] == [1, 0, 0, 1, 1, 1, 0, -1]
    assert result.values["not tea"] == [1, 1, 1, 0, 0, 1, 1, 1]
    assert result.roles["not tea"] == "explanatory"
    for response in ("chr_a", "not chr_a"):
        result = loaded(TABLE, response=response, negate="chr_*")
        assert not {"chr_a", "not chr_a"} & set(result.of_role("explanatory"))


def test_strata_are_disjoint_and_cover_every_row(loaded):
    result = loaded(TABLE, response="chr_a", strata=["age", "chr_b", "@known"])
    assert {name: result.values[name] for name in result.of_role("stratum")} == {
        "age<=30": [1, 1, 0, 0, 0, 0, 0, 0],
        "30<age<=50": [0, 0, 1, 1, 0, 0, 0, 0],
        "50<age<=70": [0, 0, 0, 0, 1, 1, 1, 0],
        "age>70": [0] * 8,
        "age is blank": [0, 0, 0, 0, 0, 0, 0, 1],
        "chr_b=no": [1, 0, 0, 1, 1, 1, 0, 0],
        "chr_b=yes": [0, 1, 1, 0, 0, 0, 1, 0],
        "chr_b is blank": [0, 0, 0, 0, 0, 0, 0, 1],
    }


@pytest.mark.parametrize("name", ["pair", "set_id"])
def test_matched_sets_as_strata(loaded, name):
    sets = [f"s{i // 2}" if name == "pair" else i // 2 for i in range(39)]
    result = loaded({"y": [0, 1] * 19 + [0], "x": [0, 1, 1] * 13, name: sets}, strata=name)
    assert len(result.of_role("stratum")) == 20


def test_items_that_clash_take_their_column_s_name(loaded):
    data = {"y": [0, 1], "had": [["flu"], []], "has": [[], ["flu"]]}
    assert loaded(data).names == ["had=flu", "has=flu", "y"]


def test_variables_without_a_zero_stay_but_are_not_usable(loaded):
    variables = loaded({"y": [0, 1], "always": [1, 1], "x": [1, 0]}).dataset.variables
    assert variables.name == ["always", "x", "y"]
    assert variables.usable("explanatory").tolist() == [1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"response": "chr_aa"}, "Did you mean 'chr_a'"),
        ({"response": "whole mlk"}, "Did you mean 'whole milk'"),
        ({"response": "type=z"}, "no variable 'type=z'"),
        ({"response": "chr_a", "ignore": "agee"}, "--ignore. Did you mean 'age'"),
        ({"response": "chr_a", "ignore": "chr_a"}, "'chr_a' is both"),
        ({"response": "chr_a", "strata": "chr_a"}, "'chr_a' is both"),
        ({"response": "tea", "explanatory": "basket=tea"}, "'tea' is both"),
        ({"response": "chr_a", "strata": "basket"}, "several strata"),
        ({"response": "chr_a", "text": "note"}, "no column 'note'.*--text"),
        ({"response": "chr_a", "negate": "zz*"}, "--negate"),
        ({"response": "chr_a", "type": "basket=number"}, "holds lists"),
        ({"response": "chr_*", "ignore": "ch*"}, "no usable response"),
        ({"response": "*"}, "nothing in the table to relate"),
    ],
)
def test_faults_in_the_choice(loaded, options, message):
    with pytest.raises(InputError, match=message):
        loaded(TABLE, **options)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"y": [1, 1], "x": [0, 1]}, "'y' is never 0"),
        ({"y": ["a", "a"], "x": [0, 1]}, r"'y' is left out \(constant\)"),
        ({"y": [0, 1] * 4, "x": list("abcdefgh")}, "--text"),
        ({"y": [0, 1], "x": ["a", "b"], "x=a": [0, 1]}, "both give a variable 'x=a'"),
        ({"y": [], "x": []}, "no rows"),
        (42, "Give a path"),
        ("", "Give a file or a folder"),
    ],
)
def test_faults_in_the_table(loaded, data, message):
    with pytest.raises(InputError, match=message):
        loaded(data)
