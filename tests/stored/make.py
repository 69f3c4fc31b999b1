"""Write the stored examples of the current format: `python tests/stored/make.py`.

The tests open the examples of every format, so a new format gets a new folder and old ones stay.
"""

import json
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import fourfold
from fourfold import example
from fourfold.version import FORMAT_VERSION

FOLDERS = ("mine", "check", "mine-trial", "check-trial", "fields", "fit", "score")


def patients(seed, rows=1500):
    """A cohort whose findings are of several kinds. Stored checks rely on it staying as it is."""
    rng = np.random.default_rng(seed)
    age, crp = rng.normal(60, 10, rows).round(), rng.lognormal(1.5, 0.8, rows).round(1)
    smoker, insured, arm = rng.integers(0, 2, (3, rows))
    site, bmi = rng.choice(["a", "b", "c", "d"], rows), rng.normal(26, 4, rows).round(1)
    logit = (age - 60) / 12 + 2.5 * (crp > 6) * smoker + (bmi - 26) / 8 - 1
    stay = 9 + 4 * (site != "a") * (1 - insured) + rng.normal(0, 2, rows)
    event, end = rng.exponential(40 * np.exp(1.5 * arm * smoker - (age - 60) / 20)), 60
    columns = {"age": age, "crp": crp, "smoker": smoker, "insured": insured, "site": site}
    columns |= {"bmi": bmi, "relapse": logit + rng.logistic(size=rows) > 0, "stay": stay.round(1)}
    columns |= {"arm": arm, "died": event < end, "months": np.ceil(np.minimum(event, end))}
    return pd.DataFrame(columns)


def run_commands():
    """In the current folder and by relative paths, so that the results name no other."""
    patients(1).to_csv("first.csv", index=False)
    patients(2).to_csv("second.csv", index=False)
    pd.DataFrame(example.records(300)).to_csv("records.csv", index=False)
    pd.DataFrame(example.records(5, seed=3)).to_csv("new.csv", index=False)
    options = {"explanatory": ["age", "crp", "smoker", "insured", "site"], "min_support": 200}
    fourfold.mine("first.csv", response=["relapse", "stay"], adjust="bmi", out="mine", **options)
    options |= {"time": "months", "treatment": "arm"}
    fourfold.mine("first.csv", response="died", out="mine-trial", **options)
    fourfold.check("mine", "second.csv", out="check")
    fourfold.check("mine-trial", "second.csv", out="check-trial")
    fourfold.fields("records.csv", response="aid", text="notes", out="fields")
    fourfold.fit("records.csv", response="aid", text="notes", folds=2, out="fit")
    fourfold.score("new.csv", "fit", id="id", out="score")


def drop_report(folder):
    """The page is large, and no later release reads it."""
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
        for folder in FOLDERS:
            drop_report(Path(folder))
            shutil.copytree(folder, target / folder)
