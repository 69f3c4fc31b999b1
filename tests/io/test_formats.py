import json
import random

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from fourfold.config import Settings
from fourfold.errors import InputError
from fourfold.io.reading import read

ARFF = "@relation r\n@attribute y {0,1}\n@attribute x numeric\n@data\n"


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_repeated_item_counts_once(loaded, write):
    result = loaded(write("x x y\n\nz  x \n", "b.dat"))
    assert result.values == {"x": [1, 1], "y": [1, 0], "z": [0, 1]}
    assert "Skipped 1 empty line" in result.notes


@pytest.mark.parametrize("seed", range(100))
def test_any_baskets_are_read_back(loaded, write, seed):
    rng = random.Random(seed)
    delimiter = rng.choice([" ", ",", ", ", "\t", ";"])
    items = ["1", "22", "é", "#x", "it's"] + ["whole milk", "a/b c"] * (delimiter != " ")
    baskets = [["y", "1"], ["22"]] + [rng.choices(items, k=rng.randint(1, 5)) for _ in range(9)]
    quote = rng.choice(["", '"'])
    ends = [rng.choice(["", delimiter]) + rng.choice(["\n", "\r\n", "\n\n"]) for _ in baskets]
    lines = [delimiter.join(quote + item + quote for item in basket) for basket in baskets]
    result = loaded(write("".join(map(str.__add__, lines, ends)), "b.dat"))
    assert result.values == {i: [int(i in b) for b in baskets] for each in baskets for i in each}


def test_arff_dense_and_sparse(loaded, write):
    text = """% a comment
        @RELATION 'a b'
        @ATTRIBUTE y {no, yes}  % the outcome
        @attribute 'it\\'s, x' NUMERIC
        @attribute c {'a, b', "5%", z}
        @DATA
        yes, 1, 'a, b'
        no, ?, "5%"
        {0 yes, 2 z}
        {}
        {1 1, 2 ?}
    """
    assert loaded(write(text, "t.arff")).values == {
        "y": [1, 0, 1, 0, 0], "it's, x": [1, -1, 0, 0, 1], "c=a, b": [1, 0, 0, 1, -1],
        "c=5%": [0, 1, 0, 0, -1], "c=z": [0, 0, 1, 0, -1],
    }  # fmt: skip


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ARFF + "1,0\n1\n", "Line 6 .* 1 value for 2 attributes"),
        (ARFF + "2,0\n", "Line 5 .* '2', which 'y' does not declare"),
        (ARFF + "{2 1}\n", "above 1"),
        (ARFF + "{0 1, 0 0}\n", "repeats an index"),
        (ARFF + "1,'0\n", "cannot be read"),
        (ARFF + "1,0,{3}\n", "weight"),
        (ARFF.replace("numeric", "relational"), "the type 'relational'"),
        (ARFF.replace("@data", ""), "no @data"),
        ("y,x\n1,0\n", "Line 1"),
    ],
)
def test_arff_faults(loaded, write, text, message):
    with pytest.raises(InputError, match=message):
        loaded(write(text, "t.arff"))


@pytest.mark.parametrize("seed", range(200))
def test_damaged_arff_is_refused_or_keeps_its_other_rows(loaded, write, seed):
    rng = random.Random(seed)
    line = list(rng.choice(["1,0", "{0 1, 1 1}", "'1', \"0\""]))
    for _ in range(rng.randint(1, 3)):
        line.insert(rng.randint(0, len(line)), rng.choice("{},'\" ?\\1x\t"))
    try:
        result = loaded(write(ARFF + "1,1\n0,0\n" + "".join(line) + "\n0,1\n", "t.arff"))
    except InputError:
        return
    assert result.dataset.rows == 4
    assert [result.values["y"][i] for i in (0, 1, 3)] == [1, 0, 0]


def test_a_workbook_s_sheet_is_found_by_its_columns(loaded, tmp_path):
    rows = [["Trial 7"], [], [None, "y", 2024], [None, True, 2], [], [None, False, "late text"]]
    path = workbook(
        tmp_path / "b.xlsx", notes=[["Read me"]], data=rows, other=[["y", "z"], [1, 0], [0, 1]]
    )
    result = loaded(path)
    assert result.values == {"y": [1, 0], "2024=2": [1, 0], "2024=late text": [0, 1]}
    assert "sheet 'data'" in result.notes
    assert loaded(path, sheet="other").names == ["y", "z"]
    with pytest.raises(InputError, match="Did you mean 'other'"):
        loaded(path, sheet="othre")


def test_a_stray_cell_s_row_in_the_sheet(loaded, tmp_path):
    path = workbook(tmp_path / "b.xlsx", data=[[], ["y", "x"], [1, 0], [], [0, 1], [1, "tbd"]])
    with pytest.raises(InputError, match=r"row 3 \(row 6 of the sheet\)"):
        loaded(path)


@pytest.mark.parametrize("as_array", [False, True])
@pytest.mark.parametrize("second", [0, "no"])
def test_json_keys_may_come_late_and_nest(loaded, write, as_array, second):
    objects = [{"y": 1, "at": {"home": True}}] * 2 + [{"y": second, "tags": ["a"]}] * 20_000
    objects += [{"y": 1, "late": "u", "at": {"home": False}}, {"late": "v", "tags": None}]
    text = json.dumps(objects, indent=1) if as_array else "\n".join(map(json.dumps, objects))
    values = loaded(write(text, "t.jsonl")).values
    assert {name: column[1:3] + column[-2:] for name, column in values.items()} == {
        "y": [1, 0, 1, -1], "at.home": [1, -1, 0, -1], "a": [0, 1, 0, 0],
        "late=u": [-1, -1, 1, 0], "late=v": [-1, -1, 0, 1],
    }  # fmt: skip


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"y": 1,', "Line 2 .* not valid"),
        ("7", "Line 2 .* no object"),
        ('{"y":1,"y":0}', "repeats"),
    ],
)
def test_json_faults(loaded, write, line, message):
    with pytest.raises(InputError, match=message):
        loaded(write('{"y": 0}\n' + line + "\n", "t.jsonl"))


def test_arff_strings_dates_and_quoted_question_marks(write):
    text = """@relation r
        @attribute s string
        @attribute c {'?', NA, a}
        @attribute d date "yyyyMMdd"
        @data
        007, '?', 20240131
        '?', ?, ?
    """
    table = read(write(text, "t.arff"), Settings.of("mine", response="c"))
    assert table.literals == {"s": ["?"], "c": ["?", "NA"]}
    assert pa.types.is_dictionary(table.schema.field("s").type)
    assert table.batches().gather()[0].to_pydict() == {
        "s": ["007", "?"], "c": ["?", ""], "d": ["2024-01-31T00:00:00", ""],
    }  # fmt: skip


def test_an_index_that_pandas_stored_is_no_column(loaded, tmp_path):
    frame = pd.DataFrame({"y": [1, 0, 1], "z": [0, 0, 1]}, index=[7, 7, 2])
    frame.to_parquet(tmp_path / "t.parquet")
    assert loaded(tmp_path / "t.parquet").names == loaded(pa.table(frame)).names == ["y", "z"]


def test_a_list_of_baskets(loaded):
    assert loaded([["y", "b"], ("b",), {"y"}]).values == {"y": [1, 0, 1], "b": [1, 1, 0]}


def test_wide_parquet_is_read_a_few_columns_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr("fourfold.io.parquet._OPEN_COLUMNS", 2)
    frame = pd.DataFrame({name: range(i, i + 5) for i, name in enumerate("yabcd")})
    frame.to_parquet(tmp_path / "t.parquet", row_group_size=3)
    table = read(tmp_path / "t.parquet", Settings.of("mine", response="y"))
    found = pa.Table.from_batches(table.batches(list("dyb")).gather())
    assert found.to_pandas().equals(frame[list("dyb")])
