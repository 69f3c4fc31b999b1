"""`fit` beside scikit-learn's splines and cross-validated logistic regression."""

import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, SplineTransformer

import fourfold
from cases import DATA
from designs import PUBLIC
from measure import header, peak_gb, row, timed

HALVES = 20


def table(path: str, column: str, outcome: object, *unused: str, sep: str = ",") -> pd.DataFrame:
    """A public table, with its outcome as the column `y` of 0 and 1."""
    frame = pd.read_csv(DATA / path, sep=sep)
    y = (frame[column] == outcome).astype(int)
    return frame.drop(columns=[column, *unused]).assign(y=y)


def messages() -> pd.DataFrame:
    lines = (DATA / "tables/sms-spam.tsv").read_text("utf-8").splitlines()
    labels, texts = zip(*(line.split("\t", 1) for line in lines))
    return pd.DataFrame({"text": texts, "y": np.equal(labels, "spam").astype(int)})


def generated(rows: int, columns: int) -> pd.DataFrame:
    """Three quarters are numbers and the rest flags. Some act in a line, and one in a curve."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, columns)) + 0.5 * rng.normal(size=(rows, 1))
    x[:, -columns // 4 :] = x[:, -columns // 4 :] > 0.5
    logit = 0.4 * x[:, 1::4].sum(axis=1) + 0.3 * x[:, 0] ** 2 - 2
    frame = pd.DataFrame(x.round(3)).add_prefix("x")
    return frame.assign(y=(rng.random(rows) < expit(logit)).astype(int))


TABLES = {
    "pima": partial(table, "clinical/pima.csv", "type", "Yes"),
    "framingham": partial(table, "clinical/framingham.csv", "target", 1),
    "whickham": partial(table, "clinical/whickham.csv", "outcome", "Dead"),
    "bank": partial(table, "tables/bank.csv", "y", "yes", sep=";"),
    "titanic": partial(
        table, "tables/titanic.csv", "Survived", 1, "PassengerId", "Name", "Ticket", "Cabin"
    ),
    "birthwt": partial(table, "clinical/birthwt.csv", "low", 1, "bwt"),
    "colon": partial(table, "clinical/colon.csv", "status", 1, "id", "time"),
    "rotterdam": partial(
        table, "clinical/rotterdam.csv", "death", 1, "pid", "rtime", "recur", "dtime"
    ),
    "actg175": partial(
        table, "clinical/actg175.txt", "offtrt", 1, "pidnum", "cd496", "r", "zprior", sep=" "
    ),
    "thresholds": None,  # a new table for each half
    "sms": messages,
}


def peer(frame: pd.DataFrame) -> Pipeline:
    """Splines of the numbers, blanks at the median, and an indicator of each level or word."""
    x = frame.drop(columns="y")
    numbers = [name for name in x.select_dtypes("number") if x[name].nunique() > 2]
    splines = make_pipeline(SimpleImputer(strategy="median"), SplineTransformer(n_knots=4))
    levels = OneHotEncoder(handle_unknown="ignore"), x.columns.difference(numbers)
    words = CountVectorizer(binary=True), "text"
    parts = [words] if "text" in x else [(splines, numbers), levels]
    model = LogisticRegressionCV(cv=5, scoring="neg_log_loss", max_iter=1000)
    with warnings.catch_warnings(action="ignore"):
        return make_pipeline(make_column_transformer(*parts), model).fit(x, frame["y"])


def ours(frame: pd.DataFrame) -> fourfold.FitResult:
    text = "text" if "text" in frame else None
    return fourfold.fit(frame, response="y", text=text, quiet=True)


def halves(name: str, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    load = TABLES[name]
    frame = (load() if load else PUBLIC[name](seed, 1).table).sample(frac=1, random_state=seed)
    frame = frame.sort_values("y", kind="stable", ignore_index=True)
    return frame[::2].sample(frac=1, random_state=seed), frame[1::2]


def figures(y: pd.Series, risk: np.ndarray) -> list[float]:
    return [metrics.roc_auc_score(y, risk), metrics.log_loss(y, risk), np.mean(y == (risk > 0.5))]


def accuracy(names: list[str]) -> None:
    """Learn from a seeded half of each table, and predict the other."""
    header("table", *(f"{x}{by}" for x in ("AUC", "log loss", "accuracy") for by in ("", ", peer")))
    for name in names or TABLES:
        runs = []
        for seed in range(HALVES):
            training, new = halves(name, seed)
            risk = fourfold.score(new, model=ours(training), quiet=True).to_arrow()["risk"]
            both = risk.to_numpy(), peer(training).predict_proba(new)[:, 1]
            runs.append([figures(new["y"], each) for each in both])
        row(name, *(f"{x:.4f}" for x in np.mean(runs, axis=0).T.ravel()))


def speed(names: list[str]) -> None:
    """The whole call on a table in memory, and the memory of the command on a file."""
    cases = {name: TABLES[name] for name in ("pima", "framingham", "bank", "sms")}
    cases["thresholds"] = lambda: PUBLIC["thresholds"](0, 1).table
    cases |= {f"{n}x40": partial(generated, n, 40) for n in (10_000, 100_000)}
    header("table", "fit (s)", "scikit-learn (s)", "×")
    for name in names or cases:
        frame = cases[name]()
        seconds = [min(timed(partial(f, frame))[0] for _ in range(2)) for f in (ours, peer)]
        row(name, *seconds, seconds[1] / seconds[0])
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder, "table.csv"), index=False)
        words = [sys.executable, "-m", "fourfold", "fit", path, "--response", "y", "--quiet"]
        words += ["--out", Path(folder, "out")]
        before = peak_gb(partial(time.sleep, 0.2))
        peak = peak_gb(partial(subprocess.run, words, check=True, stdout=subprocess.DEVNULL))
    print(f"\nThe command takes {peak - before:.2f} GB on the last table.")
