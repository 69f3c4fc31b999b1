import json
import pickle

import numpy as np
import pyarrow as pa
import pytest

from fourfold.config import Settings
from fourfold.encoding.encoder import Encoder
from fourfold.encoding.loading import load, load_like
from fourfold.encoding.profiling import profile_table
from fourfold.errors import InputError
from tables import arrow_table, random_matrix

EARLIER = {
    "y": [1, 0, 1, 0, 1, 0, 1],
    "flag": ["yes", "no", None, "no", "no", "yes", "no"],
    "colour": ["red", "blue", "red", "red", "blue", "red", "red"],
    "age": [1.5, 2, 3, 4, 5, 6, 7],
    "note": ["ringing", "rings", "ringing", "pain", "", "pain", "pain"],
}
NEW = {
    "y": [0, 1],
    "flag": [None, True],
    "colour": ["green", "red"],
    "age": [100, None],
    "note": ["it rang, rings", "new words"],
}
NEW_VALUES = {
    "age>4": [1, -1],
    "colour=red": [0, 1],
    "flag is blank": [1, 0],
    "not flag": [-1, 0],
    "note:ring": [1, 0],
    "y": [0, 1],
}


@pytest.fixture
def encoding(loaded):
    dataset = loaded(EARLIER, text="note", negate="flag", missing="flag").dataset
    return json.loads(json.dumps(dataset.encoding, allow_nan=False))


@pytest.mark.parametrize("rows", [2, 63, 64, 65, 513, 33_000])
def test_a_matrix_comes_back(loaded, rows):
    matrix = random_matrix(
        rows, rows, 6, density=np.array([0.5, 0.5, 0.001, 0.9, 0, 1]), unknown=0.1
    )
    matrix[:2] = [[0], [1]]
    result = loaded(arrow_table(matrix), response="r000")
    assert np.array_equal(np.array(list(result.values.values())).T, matrix)


def test_small_batches_are_coalesced():
    whole = arrow_table(random_matrix(0, 40_000, 2))
    chunked = pa.Table.from_batches(whole.to_batches(max_chunksize=300))
    blocks = load(chunked, Settings.of("mine", response="r000")).blocks.gather()
    assert [block.rows for block in blocks] == [32_768, 7_232]


def test_new_records_keep_the_earlier_cuts_and_roles(unpacked, encoding):
    result = unpacked(load_like(NEW, Settings.of("check"), encoding, list(NEW_VALUES)))
    assert (result.values, result.of_role("response")) == (NEW_VALUES, ["y"])


def test_an_encoder_needs_only_its_own_columns(encoding):
    encoder = pickle.loads(pickle.dumps(Encoder.of_json(encoding, ["not flag", "age>4"])))
    assert encoder.columns == ["flag", "age"]
    block = encoder(pa.record_batch({"age": NEW["age"], "flag": NEW["flag"]}))
    assert block.to_matrix([0, 1]).tolist() == [[-1, 1], [0, -1]]


@pytest.mark.parametrize(
    ("data", "message"),
    [({"y": [1], "Age": [3]}, "Did you mean 'Age'"), ({"age": ["3", "old"]}, "'old' in row 2")],
)
def test_faults_in_new_records(encoding, data, message):
    with pytest.raises(InputError, match=message):
        load_like(data, Settings.of("check"), encoding, ["age>4"])


def test_a_stem_s_commonest_spelling(small_blocks):
    rule = profile_table(EARLIER, Settings.of("fields", response="y", text="note")).rules["note"]
    assert (rule.levels, rule.spellings) == (("pain", "ring"), ("pain", "ringing"))


def test_blanks_that_would_fill_the_memory_are_refused(loaded, monkeypatch):
    monkeypatch.setattr("fourfold.encoding.refusals._MOST_UNKNOWN_BYTES", 100)
    data = {"y": [0, 1] * 40, "note": [f"w{i}" if i % 2 else None for i in range(80)]}
    with pytest.raises(InputError, match="40 variables, each unknown in 40 rows"):
        loaded(data, text="note")
    assert len(loaded(data, text="note", missing="absent").names) == 41
