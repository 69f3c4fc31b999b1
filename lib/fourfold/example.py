"""Simulated data with planted associations: `python -m fourfold.example DIR`.

example.csv  1,000 subjects, 40 assays and two outcomes. `liver` goes with assay_03, assay_07 and
             assay_12 together, and `kidney` with assay_21 and assay_30. The rest is noise.
records.csv  1,200 patients of a hearing clinic. The `aid` goes with age and with some words of the
             notes, and not with sex.
panel.csv    1,500 chemicals and 30 assays. `toxic` goes with assay_04 and assay_09 together, and
             with assay_17. Those under suspicion were tested more widely, and have fewer blanks.
cohort.csv   1,200 patients, followed for up to 8 years. The hazard of death rises with age, and is
             higher in stage III and in smokers whose crp is above 8.
trial.csv    1,600 patients, randomised to a drug or to placebo. The drug prevents relapse only
             where the marker is above 40. Relapse also goes with age and with diabetes.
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
    """Write the files in a folder."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    _write_csv(Path(folder, "example.csv"), subjects())
    for table in (records, panel, cohort, trial):
        _write_csv(Path(folder, f"{table.__name__}.csv"), table())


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


def panel(rows: int = 1500, seed: int = 3) -> dict[str, Any]:
    """The columns of panel.csv. None is a blank."""
    rng = np.random.default_rng(seed)
    suspected, hits = rng.random(rows) < 0.4, rng.random((30, rows)) < 0.3
    log_odds = -2.6 + suspected + 2.4 * (hits[3] & hits[8]) + 1.2 * hits[16]
    tested = rng.random(hits.shape) < np.where(suspected, 0.95, 0.7)
    assays = np.where(tested, hits.astype(int).astype(object), None)  # type: ignore[call-overload]
    return {
        "chemical": [f"C{i + 1:04}" for i in range(rows)],
        "toxic": _yes_or_no(rng.logistic(size=rows) < log_odds),
        **{f"assay_{i + 1:02}": assay.tolist() for i, assay in enumerate(assays)},
    }


def cohort(rows: int = 1200, seed: int = 4) -> dict[str, Any]:
    """The columns of cohort.csv."""
    rng = np.random.default_rng(seed)
    age, crp = rng.normal(64, 10, rows).round(), rng.lognormal(1.8, 0.8, rows).round(1)
    smoker, stage = (
        rng.random(rows) < 0.35,
        rng.choice(["I", "II", "III"], rows, p=[0.4, 0.35, 0.25]),
    )
    log_hazard = -2.7 + 0.04 * (age - 64) + 0.8 * (stage == "III") + 1.1 * (smoker & (crp > 8))
    death, follow_up = rng.exponential(np.exp(-log_hazard)), rng.uniform(3, 8, rows)
    return {
        "patient": [f"P{i + 1:04}" for i in range(rows)],
        "age": age.astype(int),
        "sex": rng.choice(["female", "male"], rows),
        "smoker": _yes_or_no(smoker),
        "stage": stage,
        "crp": crp,
        "bmi": [x if rng.random() > 0.05 else None for x in rng.normal(27, 4, rows).round(1)],
        "years": np.minimum(death, follow_up).round(2),
        "died": _yes_or_no(death <= follow_up),
    }


def trial(rows: int = 1600, seed: int = 5) -> dict[str, Any]:
    """The columns of trial.csv."""
    rng = np.random.default_rng(seed)
    age, marker = rng.normal(58, 11, rows).round(), rng.gamma(4, 10, rows).round()
    treated, diabetes = rng.random(rows) < 0.5, rng.random(rows) < 0.2
    log_odds = -0.5 + 0.03 * (age - 58) + 0.7 * diabetes - 1.6 * (treated & (marker > 40))
    return {
        "patient": [f"P{i + 1:04}" for i in range(rows)],
        "arm": np.where(treated, "drug", "placebo"),
        "age": age.astype(int),
        "sex": rng.choice(["female", "male"], rows),
        "diabetes": _yes_or_no(diabetes),
        "marker": marker.astype(int),
        "relapse": _yes_or_no(rng.logistic(size=rows) < log_odds),
    }


def _yes_or_no(flags: np.ndarray) -> np.ndarray:
    return np.where(flags, "Yes", "No")


def _write_csv(path: Path, columns: Mapping[str, Any]) -> None:
    with path.open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([columns, *zip(*columns.values())])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        prog="python -m fourfold.example",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("folder", metavar="DIR", help="where to write the files")
    write(parser.parse_args().folder)
