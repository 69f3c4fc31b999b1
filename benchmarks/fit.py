"""`fit` beside scikit-learn's splines and cross-validated logistic regression."""

import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import expit
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, SplineTransformer
from threadpoolctl import threadpool_limits

import fourfold
import tables
from cases import DATA
from designs import PUBLIC
from measure import best_of, header, peak_gb, row, seed

HALVES = 20
AUC_SLACK, LOSS_SLACK = 0.005, 1.01  # by which fit may be worse than the peer


def table(path: str, column: str, outcome: object, *unused: str, sep: str = ",") -> pd.DataFrame:
    """A public table, with its outcome as the column `y` of 0 and 1."""
    frame = pd.read_csv(DATA / path, sep=sep)
    y = (frame[column] == outcome).astype(int)
    return frame.drop(columns=[column, *unused]).assign(y=y)


def messages() -> pd.DataFrame:
    lines = (DATA / "tables/sms-spam.tsv").read_text("utf-8").splitlines()
    labels, texts = zip(*(line.split("\t", 1) for line in lines))
    return pd.DataFrame({"text": texts, "y": np.equal(labels, "spam").astype(int)})


def generated(rows: int, columns: int, seed: int) -> pd.DataFrame:
    """Three quarters are numbers and the rest flags. Some act in a line, and one in a curve."""
    rng = np.random.default_rng(seed)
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
    kinds = "ptl=category" if "ptl" in frame else None  # in half of birthwt, a 3 can seem a typo
    return fourfold.fit(frame, response="y", text=text, type=kinds, quiet=True)


def halves(name: str, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    load = TABLES[name]
    frame = (load() if load else PUBLIC[name](seed, 1).table).sample(frac=1, random_state=seed)
    frame = frame.sort_values("y", kind="stable", ignore_index=True)
    return frame[::2].sample(frac=1, random_state=seed), frame[1::2]


def figures(y: pd.Series, risk: np.ndarray) -> list[float]:
    return [metrics.roc_auc_score(y, risk), metrics.log_loss(y, risk), np.mean(y == (risk > 0.5))]


def accuracy(names: list[str]) -> None:
    """Learn from a seeded half of each table, and predict the other."""
    seeds = range(seed(), seed() + HALVES)
    measures = [f"{x}{by}" for x in ("AUC", "log loss", "accuracy") for by in ("", ", peer")]
    header("table", *measures, "as good")
    for name in names or TABLES:
        runs = []
        for training, new in map(partial(halves, name), seeds):
            risk = fourfold.score(new, model=ours(training), quiet=True).to_arrow()["risk"]
            with threadpool_limits(1):  # as idle BLAS threads spin
                both = risk.to_numpy(), peer(training).predict_proba(new)[:, 1]
            runs.append([figures(new["y"], each) for each in both])
        auc, loss, right = np.mean(runs, axis=0).T
        is_as_good = auc[0] >= auc[1] - AUC_SLACK and loss[0] <= loss[1] * LOSS_SLACK
        row(name, *(f"{x:.4f}" for x in (*auc, *loss, *right)), "yes" if is_as_good else "no")


def speed(names: list[str]) -> None:
    """The whole call on a table in memory, and the memory of the command on a tall file."""

    def made(make: Callable[..., pa.Table], *shape: int) -> pd.DataFrame:
        return make(*shape, seed()).to_pandas().rename(columns={"died": "y", "note": "text"})

    tall = partial(generated, 100_000, 40, seed())
    cases = {name: TABLES[name] for name in ("pima", "framingham", "bank", "sms")} | {
        "thresholds": lambda: PUBLIC["thresholds"](seed(), 1).table,
        "10,000 × 30 mixed": partial(made, tables.mixed, 10_000, 30),
        "100,000 × 40": tall,
        "300 × 2,000 numbers": partial(made, tables.numbers, 300, 2000),
        "500 × 2,000 genotypes": partial(made, tables.genotypes, 500, 2000),
        "50,000 notes": lambda: made(tables.notes, 50_000).drop(columns="age"),
    }
    header("table", "fit (s)", "scikit-learn (s)", "×")
    for name, make in cases.items():
        if not names or set(names) & set(name.split()):
            frame = make()
            runs = 1 if frame.size > 200_000 else 3
            seconds = best_of(2 * runs, partial(ours, frame)), _peer_seconds(frame, runs)
            row(name, *seconds, seconds[1] / seconds[0])
    print(f"\nThe command takes {_command_gb(tall()):.2f} GB on 100,000 × 40.")


def _peer_seconds(frame: pd.DataFrame, runs: int) -> float:
    """With BLAS on every core or on one, whichever is faster."""
    with threadpool_limits(1):
        on_one = best_of(runs, partial(peer, frame))
    return min(on_one, best_of(runs, partial(peer, frame)))


def _command_gb(frame: pd.DataFrame) -> float:
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder, "table.csv"), index=False)
        words = [sys.executable, "-m", "fourfold", "fit", path, "--response", "y", "--quiet"]
        words += ["--out", Path(folder, "out")]
        before = peak_gb(partial(time.sleep, 0.2))
        peak = peak_gb(partial(subprocess.run, words, check=True, stdout=subprocess.DEVNULL))
    return peak - before
