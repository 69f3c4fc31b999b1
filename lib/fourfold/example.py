"""Simulated data with planted associations: `python -m fourfold.example DIR`.

example.csv  1,000 subjects, 40 assays and two outcomes. `liver` goes with assay_03, assay_07 and
             assay_12 together, and `kidney` with assay_21 and assay_30. The rest is noise.
records.csv  1,200 patients of a hearing clinic. The `aid` goes with age and with some words of the
             notes, and not with sex.
"""

import argparse
import csv
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

PLANTED = {"liver": (3, 7, 12), "kidney": (21, 30)}

_REMARKS = {  # how often each is made of a patient with (BTE, ITE)
    "severe loss": (0.40, 0.08),
    "needs new earmould": (0.35, 0.02),
    "poor dexterity": (0.20, 0.05),
    "mild loss": (0.10, 0.40),
    "wears glasses": (0.15, 0.35),
    "prefers a discreet device": (0.03, 0.30),
    "reports tinnitus": (0.25, 0.25),
    "wax removed": (0.20, 0.20),
    "batteries supplied": (0.30, 0.30),
    "review in six months": (0.35, 0.35),
}


def write(folder: str | Path) -> None:
    """Write example.csv and records.csv in a folder."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    _write_csv(Path(folder, "example.csv"), subjects())
    _write_csv(Path(folder, "records.csv"), records())


def subjects(rows: int = 1000, seed: int = 1) -> dict[str, Any]:
    """The columns of example.csv."""
    rng = np.random.default_rng(seed)
    assays = rng.random((40, rows)) < 0.15
    columns: dict[str, Any] = {"subject": [f"S{i + 1:04}" for i in range(rows)]}
    for outcome, numbers in PLANTED.items():
        together = np.array(numbers) - 1
        assays[together] = (rng.random((len(numbers), rows)) < 0.3) | (rng.random(rows) < 0.1)
        risk = np.where(assays[together].all(axis=0), 0.85, 0.08)
        columns[outcome] = (rng.random(rows) < risk).astype(int)
    return columns | {f"assay_{i + 1:02}": assay.astype(int) for i, assay in enumerate(assays)}


def records(rows: int = 1200, seed: int = 2) -> dict[str, Any]:
    """The columns of records.csv."""
    rng = np.random.default_rng(seed)
    in_ear = (rng.random(rows) < 0.45).astype(int)
    made = rng.random((len(_REMARKS), rows)) < np.array(list(_REMARKS.values()))[:, in_ear]
    remarks = np.array(list(_REMARKS))
    return {
        "id": [f"P{i + 1:04}" for i in range(rows)],
        "age": rng.normal(74 - 9 * in_ear, 11).clip(18, 99).astype(int),
        "sex": rng.choice(["female", "male"], rows),
        "notes": [", ".join(rng.permutation(remarks[some])).capitalize() for some in made.T],
        "aid": np.array(["BTE", "ITE"])[in_ear],
    }


def _write_csv(path: Path, columns: Mapping[str, Any]) -> None:
    with path.open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([columns, *zip(*columns.values())])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        prog="python -m fourfold.example",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("folder", metavar="DIR", help="where to write the two files")
    write(parser.parse_args().folder)
