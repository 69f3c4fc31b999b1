"""Write the stored examples of the current format: `python tests/stored/make.py`.

The tests open the examples of every format, so a new format gets a new folder and old ones stay.
"""

import json
import os
import shutil
import tempfile
from pathlib import Path

import pandas as pd

import fourfold
from fourfold import example
from fourfold.version import FORMAT_VERSION

COMMANDS = ("mine", "check", "fields", "fit", "score")


def run_commands():
    """In the current folder and by relative paths, so that the results name no other."""
    pd.DataFrame(example.subjects(600, seed=1)).to_csv("first.csv", index=False)
    pd.DataFrame(example.subjects(600, seed=5)).to_csv("second.csv", index=False)
    pd.DataFrame(example.records(300)).to_csv("records.csv", index=False)
    pd.DataFrame(example.records(5, seed=3)).to_csv("new.csv", index=False)
    fourfold.mine("first.csv", response=["liver", "kidney"], min_support=30, out="mine")
    fourfold.check("mine", "second.csv", out="check")
    fourfold.fields("records.csv", response="aid", text="notes", out="fields")
    fourfold.fit("records.csv", response="aid", text="notes", folds=2, out="fit")
    fourfold.score("new.csv", "fit", id="id", out="score")


def drop_report(folder):
    """The page is nearly all chart library, which does not belong in the repository."""
    run = json.loads((folder / "run.json").read_text())
    run["files"] = [name for name in run["files"] if name != "report.html"]
    (folder / "run.json").write_text(json.dumps(run, indent=2) + "\n")
    (folder / "report.html").unlink(missing_ok=True)


if __name__ == "__main__":
    target = Path(__file__).resolve().parent / f"format-{FORMAT_VERSION}"
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        run_commands()
        shutil.rmtree(target, ignore_errors=True)
        for command in COMMANDS:
            drop_report(Path(command))
            shutil.copytree(command, target / command)
