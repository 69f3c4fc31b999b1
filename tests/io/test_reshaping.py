import pytest

from fourfold.errors import InputError

LONG = {
    "who": ["b", "a", "b", "c", "a", "b", "d", "e", "a"],
    "what": ["y", "x", "x", None, "x", "z", "y", "z", "w"],
    "sex": ["f", "m", None, "m", "m", "f", "f", None, "m"],
    "price": [1, 2, 3, 4, 5, 6, 7, 8, 9],
}
FIRST = {"key": [3, 1, None, 2, 9, 4, 5, 6, 7], "x": [1, 0, 1, 1, 0, 0, 0, 1, 1]}
SECOND = {"key": ["1.0", "2", " 3", "", "8", "7"], "y": [1, 0, 0, 1, 1, 1]}


def test_long_form_in_order_of_first_lines(loaded, small_blocks):
    result = loaded(LONG, id="who", item="what")
    assert result.values == {
        "y": [1, 0, 0, 1, 0], "x": [1, 1, 0, 0, 0], "z": [1, 0, 0, 0, 1], "w": [0, 1, 0, 0, 0],
        "sex=f": [1, 0, 0, 1, -1], "sex=m": [0, 1, 1, 0, -1],
    }  # fmt: skip
    assert "9 lines into 5 rows" in result.notes
    assert "'price'" in result.notes


def test_long_form_with_responses_in_a_second_table(loaded):
    outcomes = {"who": ["a", "b"], "ill": [1, 0]}
    result = loaded(LONG, id="who", item="what", join=outcomes, on="who", response="ill")
    assert (result.values["ill"], result.values["w"]) == ([0, 1], [0, 1])


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"response": "price"}, "'price' .* differs between the lines of who"),
        ({"who": [None, *LONG["who"][1:]]}, {}, "blank in 1 line"),
        ({}, {"item": "wat"}, "--item. Did you mean 'what'"),
    ],
)
def test_faults_in_long_form(loaded, change, options, message):
    with pytest.raises(InputError, match=message):
        loaded(LONG | change, **{"id": "who", "item": "what"} | options)


def test_a_join_keeps_matched_rows_in_order_and_counts_the_rest(loaded, small_blocks):
    result = loaded(FIRST, join=SECOND, on="key")
    assert result.values == {"x": [1, 0, 1, 1], "y": [0, 1, 0, 1]}
    assert "4 rows matched" in result.notes
    assert "5 in the table and 2 in the --join table" in result.notes


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (FIRST, {"key": [1, 2, 2], "y": [0, 1, 1]}, "'2' more than once in the --join table"),
        ({"key": [1, 1], "x": [0, 1]}, SECOND, "'1' more than once in the table"),
        (FIRST, {"key": ["q"], "y": [1]}, "No value of --on"),
        (FIRST, {"Key": [1], "y": [1]}, "Did you mean 'Key'"),
        (FIRST, SECOND | {"x": SECOND["y"]}, "Both .* have 'x'"),
    ],
)
def test_faults_in_a_join(loaded, first, second, message):
    with pytest.raises(InputError, match=message):
        loaded(first, join=second, on="key")


def test_long_form_keeps_a_quoted_na(loaded, write):
    path = write('"id","item","at"\n"NA","y","NA"\n"DE","x","EU"\n"FR","y",NA\n')
    assert loaded(path, id="id", item="item").values["at=NA"] == [1, 0, -1]
