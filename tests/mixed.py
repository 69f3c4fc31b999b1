"""Mixed records for tests, and their terms worked out in plain Python."""

import re

import numpy as np
import pandas as pd
import Stemmer

_WORDS = ["wax", "Moulds", "mould", "tubing", "vented", "reshelled", "né", "be34", "review", "ear"]
_STEMMER = Stemmer.Stemmer("porter")


def mixed_records(seed, rows, categories=("BTE", "ITE")):
    """A response, `aid`, that goes with every other column. Each column has a few blanks."""
    rng = np.random.default_rng(seed)
    aid = rng.integers(len(categories), size=rows)
    words = [*_WORDS, *(f"rare{i}" for i in range(60))]
    tastes = rng.gamma(2, size=(len(categories), len(words))) / np.arange(1, len(words) + 1)
    tastes /= tastes.sum(axis=1, keepdims=True)
    frame = pd.DataFrame(
        {
            "aid": np.array(categories)[aid],
            "age": rng.normal(60 + 6 * aid, 10).round(1),
            "clinic": np.array([*"uvwxyz"])[rng.binomial(5, 0.25 + 0.15 * aid)],
            "smoker": np.where(rng.random(rows) < 0.3 + 0.2 * aid, "yes", "no"),
            "notes": [", ".join(rng.choice(words, rng.integers(1, 9), p=tastes[k])) for k in aid],
        }
    )
    return frame.mask(rng.random(frame.shape) < 0.06)


def terms_of(column, learnt_from):
    """Each cell's set of terms, or None for a blank. A number is cut as in `learnt_from`."""
    if column.name == "age":
        cut = np.quantile(learnt_from["age"].dropna(), 0.5, method="inverted_cdf")

    def terms(cell):
        if column.name == "notes":
            return set(_STEMMER.stemWords(re.findall(r"[^\W_]+", cell.lower())))
        return {f"age{'<=' if cell <= cut else '>'}{cut:g}" if column.name == "age" else cell}

    return [None if pd.isna(cell) else terms(cell) for cell in column]


def cells_of(frame, response="aid", whole=None):
    """{(field, term, category): (a, b, c, d)}. Numbers are cut as in `whole`, if it is given."""
    frame, found = frame.dropna(subset=response), {}
    for field in frame.columns.drop(response):
        pairs = zip(terms_of(frame[field], frame if whole is None else whole), frame[response])
        pairs = [(terms, label) for terms, label in pairs if terms is not None]
        for term in set().union(*(terms for terms, _ in pairs)):
            for category in {label for _, label in pairs}:
                places = [2 * (label != category) + (term not in terms) for terms, label in pairs]
                found[field, term, category] = tuple(np.bincount(places, minlength=4).tolist())
    return found
