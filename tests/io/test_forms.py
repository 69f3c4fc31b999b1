"""One table gives one result, in every form and whoever reads it."""

import csv
import io
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fourfold.config import Settings
from fourfold.encoding.loading import load
from fourfold.errors import InputError
from fourfold.execution import files
from fourfold.io import remote
from fourfold.io.reading import read

OPTIONS = {"text": "note"}


@pytest.fixture(params=["threads", "spark"])
def on_driver(request):
    """Run a test on each engine, and say whether the rows should stay on the driver."""
    if request.param == "spark":
        request.getfixturevalue("on_spark")
    return request.param == "threads"


def example(seed, rows=40):
    """Records, and their variables as worked out by hand."""
    rng = np.random.default_rng(seed)

    def draw(values):
        return [values[i] for i in rng.permutation(np.arange(rows) % len(values))]

    columns = {
        "id": list(range(rows)),
        "y": draw([0, 1]),
        "icd.10`": draw([True, False, None]),
        "grade": draw([2, 3, 4, None]),
        "city": draw(["Köln", 'a "b", c', None]),
        "dose": draw([*(rng.integers(1, 9999, 12) / 100).tolist(), None]),
        "note": draw(["Ringing ears", "ear pain", "rings"]),
        "day": draw(["2024-01-05", "2024-02-06"]),
    }

    def variable(column, test):
        return [-1 if value is None else int(test(value)) for value in columns[column]]

    cut = np.quantile([d for d in columns["dose"] if d], 0.5, method="inverted_cdf")
    expected = {name: variable(name, bool) for name in ("y", "icd.10`")}
    expected |= {
        f"dose<={cut:g}": variable("dose", cut.__ge__),
        f"dose>{cut:g}": variable("dose", cut.__lt__),
    }
    for name in ("grade", "city"):
        expected |= {f"{name}={v}": variable(name, v.__eq__) for v in set(columns[name]) - {None}}
    for stem in ("ring", "ear", "pain"):
        expected[f"note:{stem}"] = variable("note", lambda note, s=stem: s in note.lower())
    return pa.table(columns), expected


def as_csv(table, delimiter=","):
    def cell(value):
        return str(value).replace(".", ",") if delimiter == ";" and type(value) is float else value

    rows = [[cell(value) for value in row.values()] for row in table.to_pylist()]
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows([table.column_names, *rows])
    return text.getvalue()


def as_jsonl(table):
    return "".join(json.dumps(row) + "\n" for row in table.to_pylist())


def as_arff(table):
    lines = [
        "@relation r",
        *(
            f"@attribute '{f.name}' {'string' if f.type == pa.string() else 'real'}"
            for f in table.schema
        ),
        "@data",
    ]
    for row in table.to_pylist():
        lines.append(",".join("?" if value is None else f"'{value}'" for value in row.values()))
    return "\n".join(lines)


def as_parquet(table):
    pq.write_table(table, sink := io.BytesIO(), row_group_size=9)
    return sink.getvalue()


def as_excel(table):
    table.to_pandas().to_excel(sink := io.BytesIO(), index=False)
    return sink.getvalue()


WRITERS = {
    "csv": as_csv,
    "txt": lambda table: as_csv(table, ";"),
    "pandas.csv": lambda table: table.to_pandas().to_csv(index=False),
    "jsonl": as_jsonl,
    "arff": as_arff,
    "parquet": as_parquet,
    "xlsx": as_excel,
}


def assert_same(result, expected):
    assert result.values == expected
    assert result.left_out == {"id": "identifier", "day": "date"}


def in_parts(table, write, suffix):
    for i, (start, rows) in enumerate([(0, 1), (1, 0), (1, 25), (26, 14)]):
        folder = write(WRITERS[suffix](table.slice(start, rows)), f"parts/{i}.{suffix}").parent
    write("", "parts/_SUCCESS")
    return folder


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("suffix", WRITERS)
def test_files_on_the_driver(loaded, write, small_blocks, seed, suffix):
    table, expected = example(seed)
    assert_same(loaded(write(WRITERS[suffix](table), f"t.{suffix}"), **OPTIONS), expected)


@pytest.mark.parametrize("convert", [pa.table, pa.Table.to_pandas, pa.Table.to_pylist])
def test_tables_in_memory(loaded, convert):
    table, expected = example(0)
    assert_same(loaded(convert(table), **OPTIONS), expected)


@pytest.mark.parametrize("suffix", ["txt", "jsonl", "parquet"])
def test_folders(on_driver, loaded, write, suffix):
    table, expected = example(1)
    result = loaded(in_parts(table, write, suffix), **OPTIONS)
    assert result.dataset.blocks.is_on_driver == on_driver
    assert_same(result, expected)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_files_through_hadoop(on_spark, loaded, write, monkeypatch, suffix):
    table, expected = example(2)
    monkeypatch.setattr(remote, "WHOLE_BYTES", 1000)  # so that one of them is streamed
    if suffix == "csv":
        uri = files.at(in_parts(table, write, suffix)).uri + "/*.csv"
    else:
        uri = files.at(write(as_parquet(table), "t.parquet")).uri
    assert_same(loaded(uri, **OPTIONS), expected)


def test_a_catalog_table(on_spark, spark, loaded):
    table, expected = example(3)
    spark.createDataFrame(table).createOrReplaceTempView("forms")
    assert_same(loaded("forms", format="table", **OPTIONS), expected)
    with pytest.raises(InputError, match="Spark cannot read absent"):
        loaded("absent", format="table")


def test_the_types_of_a_dataframe(on_spark, spark, loaded):
    frame = spark.range(0, 4, 1, 2).selectExpr(
        "id % 2 = 1 as y",
        "if(id = 3, null, array(id % 2, 7)) as basket",
        "cast(id % 2 * 2.5 as decimal(5, 2)) as price",
        "timestamp_seconds(id) as at",
        "map(1, 2) as pairs",
        "null as nothing",
    )
    result = loaded(frame)
    assert result.values == {
        "y": [0, 1, 0, 1], "0": [1, 0, 1, 0], "1": [0, 1, 0, 0], "7": [1, 1, 1, 0],
        "price=0": [1, 0, 1, 0], "price=2.5": [0, 1, 0, 1],
    }  # fmt: skip
    assert result.left_out == {"at": "date", "pairs": "nested", "nothing": "empty"}


def test_partition_folders_are_a_column(on_driver, loaded, tmp_path):
    pd.DataFrame({"y": [1, 0, 0], "site": ["a b", "a b", "c"]}).to_parquet(
        tmp_path, partition_cols="site"
    )
    assert loaded(tmp_path).values == {"y": [1, 0, 0], "site=a b": [1, 1, 0], "site=c": [0, 0, 1]}


def test_long_form_and_a_join_on_the_executors(on_spark, spark, loaded):
    lines = spark.range(0, 60, 1, 2).selectExpr("19 - id % 20 as who", "id % 7 as what")
    outcomes = {"who": range(5, 30), "y": [i % 2 for i in range(5, 30)]}
    result = loaded(lines, id="who", item="what", join=outcomes, on="who")
    expected = {
        str(k): [int(k in (i % 7, (i + 20) % 7, (i + 40) % 7)) for i in range(15)] for k in range(7)
    }
    assert result.values == expected | {"y": [(19 - i) % 2 for i in range(15)]}


def test_distinct_counts_and_cuts_across_partitions(on_spark, spark):
    columns = ["id", "id % 2 as y", "id % 39999 as again", "concat('k', id % 15000) as level"]
    dataset = load(
        spark.range(0, 40_000, 1, 3).selectExpr(*columns), Settings.of("mine", response="y")
    )
    assert [each.column for each in dataset.left_out] == ["id"]
    assert dataset.variables.name[:2] == ["again<=19998", "again>19998"]
    assert len(dataset.variables) == 15_003


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("y,x\n1,0\n1\n", r"Line 3 of .*b\.csv"),
        ("y,z\n1,0\n", r"b\.csv differs .* 'x' and 'z'"),
        ("x,y\n1,0\noops,1\n", "'oops' in row 4"),
    ],
)
def test_errors_in_tasks_are_raised_on_the_driver(on_driver, loaded, write, second, message):
    write("y,x\n1,0\n0,1\n", "parts/a.csv")
    with pytest.raises(InputError, match=message):
        loaded(write(second, "parts/b.csv").parent)


def test_an_empty_dataframe(on_spark, spark, loaded):
    with pytest.raises(InputError, match="no rows"):
        loaded(spark.range(0).selectExpr("id as y", "id as x"))


def test_a_large_file_is_read_in_a_task(on_driver, loaded, write, monkeypatch):
    monkeypatch.setattr("fourfold.io.reading.DRIVER_BYTES", 10)
    monkeypatch.setattr("fourfold.encoding.parsed._ROWS_PER_TASK", 10)
    monkeypatch.setattr("fourfold.execution.threads.driver_cores", lambda: 2)
    y, x = np.random.default_rng(0).integers(0, 2, (2, 70_000)).tolist()
    result = loaded(write("y,x\n" + "".join(map("{},{}\n".format, y, x))))
    assert result.dataset.blocks.is_on_driver == on_driver
    assert on_driver or result.dataset.blocks.count == 2
    assert result.values == {"y": y, "x": x}


def rows_of(data, **options):
    table = read(data, Settings.of("mine", response="y", **options))
    return [tuple(row.values()) for batch in table.batches().gather() for row in batch.to_pylist()]


def test_a_cell_reads_the_same_in_any_file_of_a_folder(on_driver, write):
    """The files are in different dialects, by their last cells."""
    written = {'"a ""b"""': 'a "b"', '5" disk': '5" disk', "007": "007", '""': "", " é ": " é "}
    ends = {"plain": "plain", '"1\n2"': "1\n2", '"open': '"open', '"a \\"b\\""': 'a "b"'}
    rng, expected = np.random.default_rng(0), []
    for i, end in enumerate(ends):
        cells = [*rng.choice(list(written), 300), end]
        path = write("y,x\n" + "".join(f"{i},{cell}\n" for cell in cells), f"parts/{i}.csv")
        expected += [(str(i), (written | ends)[cell]) for cell in cells]
    assert rows_of(path.parent) == expected


def test_long_form_and_a_join_of_folders_agree_with_pandas(on_driver, write):
    rng = np.random.default_rng(0)
    lines = pd.DataFrame({"who": rng.integers(0, 50_000, 160_000)}).astype(str)
    lines["what"] = rng.choice(list("abcdef"), len(lines))
    outcomes = pd.DataFrame({"who": rng.permutation(60_000)[:40_000].astype(str), "y": "1"})
    for i in range(2):
        path = write(lines[80_000 * i :][:80_000].to_csv(index=False), f"lines/{i}.csv")
    expected = lines.groupby("who", sort=False).agg(list).reset_index().merge(outcomes)
    found = rows_of(path.parent, id="who", item="what", join=outcomes, on="who")
    assert found == list(expected.itertuples(index=False, name=None))
