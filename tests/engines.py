"""Each command on the example tables, for the tests that compare one engine with another."""

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

import fourfold
from fourfold import example
from processes import ROOT, sandbox_in

MINE = {"response": ["liver", "kidney"], "min_support": 10}
RECORDS = {"response": "aid", "text": "notes"}
# A command's table, and a call with the data, the folder of the earlier results, and `out`.
COMMANDS = {
    "describe": (example.records, lambda data, _, out: fourfold.describe(data, out=out)),
    "mine": (example.subjects, lambda data, _, out: fourfold.mine(data, **MINE, out=out)),
    "check": (example.subjects, lambda data, at, out: fourfold.check(at / "mine", data, out=out)),
    "fields": (example.records, lambda data, _, out: fourfold.fields(data, **RECORDS, out=out)),
    "fit": (example.records, lambda data, _, out: fourfold.fit(data, **RECORDS, out=out)),
    "score": (example.records, lambda data, at, out: fourfold.score(data, at / "fit", out=out)),
}


def run_all(folder, table_of=pa.table):
    for command, (make, run) in COMMANDS.items():
        run(table_of(make()), folder, folder / command)
    return folder


def run_on_threads(folder):
    """In a process of its own, as this one may have a Spark session."""
    code = "import engines, pathlib, sys; engines.run_all(pathlib.Path()); print(*sys.modules)"
    with sandbox_in(folder) as sandbox:
        out, _ = sandbox.python(code, PYTHONPATH=f"{ROOT / 'lib'}:{ROOT / 'tests'}")
    assert "pyspark" not in out.split()
    return folder


def assert_same_tables(one, other):
    names = sorted(path.name for path in one.glob("*.parquet"))
    assert names and names == sorted(path.name for path in other.glob("*.parquet"))
    for name in names:
        tables = [pq.read_table(folder / name).to_pandas() for folder in (one, other)]
        pd.testing.assert_frame_equal(*tables, rtol=1e-6, atol=1e-300, obj=name)
