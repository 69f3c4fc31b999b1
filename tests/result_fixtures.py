import functools

import numpy as np
import pandas as pd
import pytest

import fourfold
from fourfold import example

AWKWARD = {
    "liver": "<b>x",
    "assay_03": "</script><script>document.title='ran'</script>",
    "assay_07": "=1+1",
    "assay_12": '<a href="https://example.invalid">&amp;</a>',
    "assay_21": "\x1b[2Jwiped",
    "assay_30": "Größe {{7*7}}",
}


@pytest.fixture(scope="session")
def subjects():
    """The example's planted rules, with blanks, a constant column and a rare response."""
    table = pd.DataFrame(example.subjects())
    table["rare"] = np.arange(len(table)) < 3
    table["site"] = "A"
    table["assay_07"] = table["assay_07"].where(table.index % 10 > 0)
    return table


@pytest.fixture(scope="session")
def mined(subjects):
    return fourfold.mine(subjects, response=["liver", "kidney", "rare"], min_support=8)


@pytest.fixture(scope="session")
def awkward(subjects):
    """The same rules, under names that mean something to a browser, a terminal or a spreadsheet."""
    table = subjects.drop(columns="rare").rename(columns=AWKWARD)
    return fourfold.mine(table, response=["<b>x", "kidney"], min_support=40)


@pytest.fixture(scope="session")
def empty(subjects):
    """A response that is frequent enough, with nothing frequent beside it."""
    table = subjects[["liver", "assay_01", "assay_02"]]
    return fourfold.mine(table, response="liver", min_support=100)


@pytest.fixture(scope="session")
def patients():
    table = pd.DataFrame(example.records(400)).rename(columns={"notes": "<i>notes"})
    return table.replace({"aid": {"BTE": "<b>BTE", "ITE": "-ITE"}})


@pytest.fixture(scope="session")
def related(patients):
    return fourfold.fields(patients, response="aid", text="<i>notes")


@pytest.fixture(scope="session")
def model(patients):
    return fourfold.fit(patients, response="aid", text="<i>notes", folds=2)


def _studies():
    """A table and the options of `mine`, for each kind of response and of design."""
    cohort, trial = pd.DataFrame(example.cohort()), pd.DataFrame(example.trial())
    rng = np.random.default_rng(0)
    dead = cohort.drop(columns="years").assign(age=cohort["age"].where(cohort.index % 25 > 0))
    score = 10 * (cohort["smoker"] == "Yes") + 0.5 * cohort["age"] + rng.normal(0, 9, len(cohort))
    visits = dead.iloc[:500].loc[lambda table: table.index.repeat(1 + table.index % 3)]
    visits = visits.assign(died=visits["died"].mask(rng.random(len(visits)) < 0.1, "No"))
    helped = (trial["arm"] == "drug") & (trial["marker"] > 40)
    days = rng.exponential(np.where(helped, 900, 300))
    timed = trial.assign(days=np.minimum(days, 700).round(), relapse=days <= 700)
    pain = trial.drop(columns="relapse").assign(pain=rng.normal(5 - 2 * helped, 2))
    return {
        "flags": (pd.DataFrame(example.panel()), {"response": "toxic"}),
        "binary": (dead, {"response": "died", "adjust": "sex"}),
        "number": (dead.drop(columns="died").assign(score=score), {"response": "score"}),
        "survival": (cohort, {"response": "died", "time": "years"}),
        "subjects": (visits, {"response": "died", "subject": "patient"}),
        "strata": (dead, {"response": "died", "strata": "stage"}),
        "holdout": (dead, {"response": "died", "holdout": 0.25}),
        "levels": (cohort, {"response": "stage"}),
        "words": (pd.DataFrame(example.records()), {"response": "aid", "text": "notes"}),
        "trial": (trial, {"response": "relapse", "treatment": "arm"}),
        "timed trial": (timed, {"response": "relapse", "treatment": "arm", "time": "days"}),
        "number trial": (pain, {"response": "pain", "treatment": "arm"}),
    }


@pytest.fixture(scope="session")
def studied():
    """Gives the table and the result of a kind of study."""
    studies = _studies()

    @functools.cache
    def studied(kind):
        table, options = studies[kind]
        return table, fourfold.mine(table, min_support=60, **options)

    return studied
