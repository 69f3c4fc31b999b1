"""Simulated patients with known rules, and ways to look at their findings."""

from contextlib import contextmanager

import numpy as np
import pandas as pd
from scipy.special import expit

import fourfold
from fourfold import execution
from fourfold.config import Settings
from fourfold.encoding.loading import load
from fourfold.findings.study import prepare

WORDS = ["cough", "fever", "rash", "itch", "pain", "chill", "ache", "faint"]


def patients(rng, rows):
    """Independent columns of every kind but text."""
    return pd.DataFrame(
        {
            "age": rng.normal(60, 10, rows).round(1),
            "crp": rng.lognormal(1.5, 0.8, rows).round(2),
            "smoker": (rng.random(rows) < 0.4).astype(int),
            "insured": (rng.random(rows) < 0.6).astype(int),
            "site": rng.choice(["a", "b", "c", "d"], rows),
            "stage": rng.integers(1, 5, rows),
        }
    )


def toss(rng, logit):
    return (rng.random(len(logit)) < expit(np.asarray(logit, float))).astype(int)


def _number(rng, table, on):
    return table.assign(y=(50 + 12 * on + rng.normal(0, 8, len(table))).round(2)), {}


def _survival(rng, table, on):
    event, end = rng.exponential(30 * np.exp(-1.2 * on)), rng.uniform(0, 60, len(table))
    days = np.ceil(np.minimum(event, end))
    return table.assign(y=(event < end).astype(int), days=days), {"time": "days"}


def _trial(rng, table, on):
    arm = rng.integers(0, 2, len(table))
    return table.assign(arm=arm, y=toss(rng, -1 + 3 * on * arm)), {"treatment": "arm"}


def _visits(rng, table, on):
    person = np.repeat(np.arange(len(table) // 2), rng.integers(1, 5, len(table) // 2))
    logit = 2.5 * on[person] - 1 + rng.normal(size=len(table))[person]
    visits = table.iloc[person].reset_index(drop=True)
    return visits.assign(person=person, y=toss(rng, logit)), {"subject": "person"}


def _adjusted(rng, table, on):
    frailty = rng.normal(size=len(table)) + on
    y = toss(rng, 2 * on + frailty - 2)
    return table.assign(frailty=frailty, y=y), {"adjust": "frailty"}


def _binary(rng, table, on):
    return table.assign(y=toss(rng, 2.5 * on - 1.5)), {}


# For each kind of finding: what drives the response, how it is observed, and the finding's columns.
KINDS = {
    "cut": (lambda t: (t.crp > 6) & (t.smoker == 1), _binary, {"crp", "smoker"}),
    "trend": (lambda t: (t.age - 55) / 25, _binary, {"age"}),
    "ordinal trend": (lambda t: (t.stage - 1) / 3, _binary, {"stage"}),
    "not x": (lambda t: (t.insured == 0) & (t.smoker == 1), _binary, {"insured", "smoker"}),
    "g!=a": (lambda t: (t.site != "a") & (t.smoker == 1), _binary, {"site", "smoker"}),
    "word": (lambda t: t.notes.str.contains("rash"), _binary, {"notes"}),
    "number": (lambda t: t.age > 65, _number, {"age"}),
    "survival": (lambda t: t.smoker, _survival, {"smoker"}),
    "treatment": (lambda t: t.crp > 5, _trial, {"crp"}),
    "subject": (lambda t: t.site == "b", _visits, {"site"}),
    "adjusted": (lambda t: t.smoker, _adjusted, {"smoker"}),
}


def planted(kind, seed=0, rows=1500, size=1.0):
    """A table with one finding of a kind, and the options for `mine`."""
    rng = np.random.default_rng(seed)
    table, (cause, observe, _), options = patients(rng, rows), KINDS[kind], {"response": "y"}
    if kind == "word":
        table["notes"] = [" ".join(rng.choice(WORDS, 2)) for _ in range(rows)]
        options["text"] = "notes"
    table, more = observe(rng, table, size * cause(table).to_numpy(float))
    return table, options | more


def holds(table, conditions):
    """Where conditions hold, read from their names alone."""
    on = np.ones(len(table), bool)
    for name in conditions:
        if name.startswith("notes:"):
            on &= table["notes"].str.contains(name[6:]).to_numpy(bool)
        elif name.removeprefix("not ") in table:
            on &= table[name.removeprefix("not ")].to_numpy() == (name in table)
        else:
            sign = next(each for each in ("<=", ">", "!=", "=") if each in name)
            column, value = name.split(sign)
            x = table[column]
            value = float(value) if x.dtype.kind in "biuf" else value
            compare = {"<=": x.le, ">": x.gt, "!=": x.ne, "=": x.eq}[sign]
            on &= (compare(value) & x.notna()).to_numpy()
    return on


def mined(table, **options):
    """`mine`, with few patterns."""
    few = {} if "min_support" in options else {"auto_patterns": 2000}
    return fourfold.mine(table, quiet=True, **few | options)


def findings(table, **options):
    return rows_of(mined(table, **options))


def rows_of(result):
    return result.to_arrow("findings").to_pylist()


def told(rows):
    return [(*row["explanatory"], row["direction"]) for row in rows]


@contextmanager
def study_of(table, **options):
    settings = Settings.of("mine", **options)
    with execution.running(execution.choose(settings, [table])):
        yield prepare(load(table, settings), settings)
