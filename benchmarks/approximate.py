"""Approximate patterns on about 100,000 closed ones, beside the plain command."""

import json
import tempfile
from pathlib import Path

import pyarrow.parquet

from cases import DATA, generated, toxcast
from commands import FOURFOLD, command
from measure import header, row

CASES = {  # the table, its response and its minimum support
    "generated": (lambda: generated(5000, 60, (0.3, 0.3)), "y0", 12),
    "toxcast": (lambda: toxcast("chr_liver"), "chr_liver", 78),
}
TOLERANCES = (0, 0.1, 0.2, 0.25)


def section(names: list[str]) -> None:
    header("case", "tolerance", "patterns", "significant", "seconds", "× plain")
    for name in names or [name for name in CASES if name == "generated" or DATA.is_dir()]:
        load, response, support = CASES[name]
        with tempfile.TemporaryDirectory() as scratch:
            table, out = Path(scratch, "table.parquet"), Path(scratch, "out")
            pyarrow.parquet.write_table(load(), table)
            mine = [*FOURFOLD, table, "--response", response, "--min-support", support]
            mine += ["--out", out, "--overwrite", "--row-tolerance"]
            command(*mine, 0.2)  # so that no timed run compiles a kernel
            seconds = []
            for tolerance in TOLERANCES:
                seconds += command(*mine, tolerance)
                run = json.loads((out / "run.json").read_text())
                counts = run["patterns"], run["significant"]
                row(name, str(tolerance), *counts, seconds[-1], seconds[-1] / seconds[0])
