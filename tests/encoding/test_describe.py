import numpy as np
import pyarrow as pa

import fourfold
from fourfold import cli

TABLE = """\
id,crp,sex,smoker,seen,ward,dose
1,<0.5,f,ja,01JAN2020,3,yes
2,0.8,m,nein,02JAN2020,3,no
3,1.9,f,JA,03JAN2020,3,yes
4,ND,.,nein,04JAN2020,3,no
5,3.2,m,,05JAN2020,3,yse
6,5.2 H,f,nein,06JAN2020,3,no
7,12,f,nein,07JAN2020,3,no
8,n/a,m,ja,08JAN2020,3,no
"""


def test_each_column_is_described(write):
    rows = {row["column"]: row for row in fourfold.describe(write(TABLE)).to_arrow().to_pylist()}
    assert [row["kind"] or row["left_out"] for row in rows.values()] == [
        "identifier", "number", "category", "binary", "date", "constant", "binary",
    ]  # fmt: skip
    crp = rows["crp"]
    assert (crp["blanks"], crp["blank_spellings"], crp["codes"]) == (1, [("n/a", 1)], [("ND", 1)])
    assert (crp["minimum"], crp["maximum"], crp["cuts"]) == (0.49, 12, [1.9])
    assert rows["sex"]["levels"] == [("f", 4), ("m", 3)]
    assert rows["smoker"]["levels"] == [("nein", 4), ("ja", 3)]
    assert "'yse' in row 5 (line 6)" in rows["dose"]["trouble"]


def test_the_command_needs_no_folder_and_can_write_one(write, tmp_path, capsys):
    assert cli.execute(["describe", str(write(TABLE))]) == 0
    shown = capsys.readouterr().out
    assert all(part in shown for part in ("8 rows and 7 columns", "'ND' (1)", "--na yse"))
    assert cli.execute(["describe", str(write(TABLE)), "--out", str(tmp_path / "d"), "--csv"]) == 0
    assert str(fourfold.load(tmp_path / "d")) == shown.rstrip("\n")
    assert len((tmp_path / "d" / "columns.csv").read_text().splitlines()) == 8


def test_a_wide_table_is_summarised_with_its_odd_columns():
    columns = {f"v{i}": np.arange(20) / 2 for i in range(500)}
    result = fourfold.describe(columns | {"odd": [*"123456789", "ND"] * 2, "flat": [7] * 20})
    assert len(result.columns) == 502
    assert len(str(result).splitlines()) < 40
    assert "'ND' (2)" in str(result)


def test_labels_and_literal_spellings_come_from_the_reader(loaded):
    metadata = {b"label": b"Where do you live?", b"literal": b'["NA"]'}
    schema = pa.schema([("y", pa.int8()), pa.field("region", pa.string(), metadata=metadata)])
    table = pa.table([[0, 1, 0, 1], ["NA", "EU", None, "NA"]], schema=schema)
    assert "Where do you live?" in str(fourfold.describe(table))
    found = loaded(table)
    assert found.values["region=NA"] == [1, 0, -1, 1]
    assert found.dataset.labels == {"region": "Where do you live?"}
