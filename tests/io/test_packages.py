"""SPSS, Stata and SAS files."""

import datetime
import gzip
import random

import pandas as pd
import pyreadstat
import pytest

from fourfold.config import Settings
from fourfold.errors import InputError
from fourfold.io.reading import read

WRITERS = {
    "sav": pyreadstat.write_sav,
    "zsav": lambda *given, **more: pyreadstat.write_sav(*given, compress=True, **more),
    "por": pyreadstat.write_por,
    "dta": pyreadstat.write_dta,
    "xpt": pyreadstat.write_xport,
}


def saved(path, columns, **about):
    WRITERS[path.suffix[1:]](pd.DataFrame(columns), str(path), **about)
    return path


def opened(path, **options):
    table = read(path, Settings.of("mine", **{"response": "y"} | options))
    batches = table.batches().gather()
    return table, {n: [v for batch in batches for v in batch[n].to_pylist()] for n in table.names}


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("seed", range(4))
def test_any_table_is_read_back(tmp_path, suffix, seed):
    rng = random.Random(seed)
    columns = {
        "X": [1.5, *rng.choices([None, -2.25, 7, 1000.5], k=30)],
        "C": rng.choices(["a", "b c", "007"], k=31),
        "D": [datetime.date(2020, 1, rng.randint(1, 31)) for _ in range(31)],
    }
    path = saved(tmp_path / f"t.{suffix}", columns, column_labels={"X": "Dose in mg"})
    if seed == 1:
        (path := tmp_path / f"t.{suffix}.gz").write_bytes(
            gzip.compress(path.with_suffix("").read_bytes())
        )
    table, found = opened(path)
    assert (found, table.labels) == (columns, {"X": "Dose in mg"})


@pytest.mark.parametrize("suffix", ["sav", "dta"])
@pytest.mark.parametrize(
    ("values", "labels", "expected"),
    [
        ([2, 1, 2], {1: "male", 2: "female"}, ["female", "male", "female"]),
        ([1, 5], {1: "1. Yes", 5: "5. No"}, ["Yes", "No"]),
        ([1, 2, 3, 4], {1: "a", 2: "b", 3: "c"}, ["a", "b", "c", "4"]),
        ([1, 2, 3], {1: "other", 2: "other", 3: "c"}, ["other (1)", "other (2)", "c"]),
        ([0, 1], {1: "ticked"}, [0, 1]),
        ([0, 3, 7, 10], {0: "no pain", 10: "worst pain"}, [0, 3, 7, 10]),
        ([1, 2, 3, 4, 5], {1: "never", 3: "sometimes", 5: "always"}, [1, 2, 3, 4, 5]),
        ([30, 41, 89], {89: "89 or older"}, [30, 41, 89]),
        ([30, 41, 99, -1], {99: "refused", -1: "not asked"}, ["30", "41", "refused", "not asked"]),
    ],
)
def test_value_labels(tmp_path, suffix, values, labels, expected):
    path = saved(tmp_path / f"t.{suffix}", {"x": values}, variable_value_labels={"x": labels})
    assert opened(path)[1]["x"] == expected


@pytest.mark.parametrize("options", [{"type": "x=number"}, {"cut": "x=2"}, {"response": "x>2"}])
def test_a_labelled_scale_may_be_used_as_a_number(tmp_path, options):
    labels = dict(zip([1, 2, 3, 4, 5, 6, 7, 9], [*"abcdefg", "refused"]))
    path = saved(tmp_path / "t.sav", {"x": [1, 7, 9]}, variable_value_labels={"x": labels})
    assert opened(path, **options)[1]["x"] == ["1", "7", "refused"]


def test_yes_and_no_are_1_and_0_whatever_their_codes(loaded, tmp_path):
    labels = {"y": {1: "Yes", 2: "No"}, "x": {0: "No", 1: "Yes"}}
    path = saved(tmp_path / "t.sav", {"y": [1, 2, 2], "x": [0, 1, 0]}, variable_value_labels=labels)
    assert loaded(path).values == {"y": [1, 0, 0], "x": [0, 1, 0]}


def test_declared_missing_values_are_blank_and_counted(tmp_path):
    path = saved(
        tmp_path / "t.sav",
        {"x": [5.0, 999, 999, -2, None], "c": ["a", "Z", "a", "b", "b"]},
        missing_ranges={"x": [{"lo": -9, "hi": -1}, 999], "c": ["Z"]},
        variable_value_labels={"x": {999: "refused"}},
    )
    table, found = opened(path)
    assert found == {"x": [5, None, None, None, None], "c": ["a", None, "a", "b", "b"]}
    assert table.blanked == {"x": {"999 (refused)": 2, "-2": 1}, "c": {"Z": 1}}
    path = saved(tmp_path / "t.dta", {"x": [1.5, "a", "a"]}, missing_user_values={"x": ["a"]})
    table, found = opened(path)
    assert (found, table.blanked) == ({"x": [1.5, None, None]}, {"x": {".a": 2}})


def test_a_folder_of_files(tmp_path):
    for name, values in ("a", [1, 1]), ("b", [2]):
        labels = {"x": {1: "low", 2: "high"}}
        saved(
            tmp_path / f"{name}.sav",
            {"x": values},
            variable_value_labels=labels,
            column_labels=["L"],
        )
    table, found = opened(tmp_path)
    assert (found, table.labels) == ({"x": ["low", "low", "high"]}, {"x": "L"})


@pytest.mark.parametrize("format", ["spss", "stata", "sas"])
def test_another_file_is_refused(write, format):
    with pytest.raises(InputError, match="file that can be opened"):
        opened(write("y,x\n1,0\n" * 99), format=format)


@pytest.mark.parametrize("by_uri", [False, True])
def test_the_files_of_a_folder_agree(request, tmp_path, by_uri):
    if by_uri:
        request.getfixturevalue("on_spark")
    about = {
        "variable_value_labels": {"x": {0: "none", 10: "worst"}},
        "missing_ranges": {"x": [99]},
    }
    saved(tmp_path / "a.sav", {"x": [0.0, 10, 99]}, **about)
    saved(tmp_path / "b.sav", {"x": [3.0, 4, 99]}, **about)
    table, found = opened(tmp_path.as_uri() if by_uri else tmp_path)
    assert (found["x"], table.blanked) == ([0, 10, None, 3, 4, None], {"x": {"99": 2}})


def test_new_rows_keep_the_codes_of_an_earlier_number(tmp_path):
    path = saved(tmp_path / "t.sav", {"x": [1, 2]}, variable_value_labels={"x": {1: "a", 2: "b"}})
    table = read(path, Settings.of("score", model="model"), ["x"])
    assert table.batches().gather()[0]["x"].to_pylist() == [1, 2]
