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
