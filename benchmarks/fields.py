"""`fields` on a million records with text, beside pandas, scikit-learn and SciPy."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import Stemmer
from scipy import sparse, stats
from sklearn.feature_extraction.text import CountVectorizer

import fourfold
from measure import best_of, header, row, seed, timed

RESPONSE, TEXT = "aid", "notes"


def records(rows: int, seed: int) -> pa.Table:
    """Two numbers, two categories, and notes of 3 to 21 words out of 20,000, by Zipf's law."""
    rng = np.random.default_rng(seed)
    is_ite = rng.random(rows) < 0.35
    letters = np.array(list("bcdfghklmnprstvaeiou"))
    roots = ["".join(rng.choice(letters, rng.integers(3, 8))) for _ in range(5_000)]
    vocabulary = [root + ending for root in roots for ending in ("", "s", "ed", "ing")]
    shares = 1 / np.arange(1, len(vocabulary) + 1)
    lengths = rng.integers(3, 22, rows)
    words = rng.choice(len(vocabulary), lengths.sum(), p=shares / shares.sum())
    telling = np.repeat(is_ite, lengths) & (rng.random(len(words)) < 0.02)
    words[telling] = rng.integers(400, 440, telling.sum())
    lists = pa.ListArray.from_arrays(
        np.append(0, lengths.cumsum()), pa.array(vocabulary).take(words)
    )
    notes = pc.binary_join_element_wise(pc.utf8_capitalize(pc.binary_join(lists, " ")), ".", "")
    return pa.table(
        {
            RESPONSE: np.where(is_ite, "ITE", "BTE"),
            "age": np.rint(rng.normal(68 - 4 * is_ite, 12)).astype(np.int64),
            "loss": rng.gamma(9, 5, rows).round(1),
            "sex": np.where(rng.random(rows) < 0.45 + 0.1 * is_ite, "male", "female"),
            "clinic": pa.array([f"clinic {i}" for i in range(30)]).take(rng.integers(0, 30, rows)),
            TEXT: notes,
        }
    )


def ours(table: pa.Table) -> pd.DataFrame:
    return fourfold.fields(table, response=RESPONSE, text=TEXT, quiet=True).to_pandas("terms")


def peer(frame: pd.DataFrame) -> pd.DataFrame:
    """The same counts, with chi-squared for each field and term: no exact or permutation test."""
    labels = pd.get_dummies(frame[RESPONSE], dtype=np.int64)
    tables = []
    for name in frame.columns.drop(RESPONSE):
        table = _counts(frame[name], frame[RESPONSE], labels)
        _field_test(table)
        a = table.to_numpy()
        b, c = labels.sum().to_numpy() - a, a.sum(axis=1, keepdims=True) - a
        d = len(frame) - a - b - c
        chi2 = (
            len(frame) * (1.0 * a * d - b * c) ** 2 / (1.0 * (a + b) * (c + d) * (a + c) * (b + d))
        )
        long = table.rename_axis(index="term", columns="category").stack().reset_index(name="a")
        cells = {"b": b.ravel(), "c": c.ravel(), "d": d.ravel()}
        tables.append(long.assign(field=name, **cells, chi2_p=stats.chi2.sf(chi2, 1).ravel()))
    return pd.concat(tables)


def check(found: pd.DataFrame, wanted: pd.DataFrame) -> None:
    """Raise unless both have the same terms, with the same cells."""
    keys = ["field", "term", "category"]
    pd.testing.assert_frame_equal(
        *(each.set_index(keys)[list("abcd")].sort_index() for each in (found, wanted))
    )


def _counts(column: pd.Series, response: pd.Series, labels: pd.DataFrame) -> pd.DataFrame:
    if column.name == TEXT:
        return _stem_counts(column, labels)
    if not pd.api.types.is_numeric_dtype(column):
        return pd.crosstab(column, response)
    median = np.quantile(column, 0.5, method="inverted_cdf")
    halves = {False: f"{column.name}<={median:g}", True: f"{column.name}>{median:g}"}
    return pd.crosstab(column > median, response).rename(index=halves)


def _stem_counts(texts: pd.Series, labels: pd.DataFrame) -> pd.DataFrame:
    """Each distinct word is stemmed once, which is quicker than stemming inside the vectoriser."""
    vectoriser = CountVectorizer(token_pattern=r"[^\W_]+", binary=True)
    words = vectoriser.fit_transform(texts)
    stemmed = Stemmer.Stemmer("porter").stemWords(vectoriser.get_feature_names_out())
    stems, stem_of = np.unique(stemmed, return_inverse=True)
    merge = sparse.csr_array((np.ones_like(stem_of), (np.arange(len(stem_of)), stem_of)))
    counts = (words @ merge).astype(bool).T @ labels.to_numpy()
    return pd.DataFrame(counts, stems.tolist(), labels.columns)


def _field_test(table: pd.DataFrame) -> float:
    rare = stats.contingency.expected_freq(table).min(axis=1) < 5
    pooled = np.vstack([table[~rare], table[rare].sum()]) if rare.any() else table
    return stats.chi2_contingency(pooled, correction=False).pvalue


def section(_: list[str]) -> None:
    table = records(1_000_000, seed())
    frame = table.to_pandas()
    peers, wanted = timed(lambda: peer(frame))
    check(ours(table), wanted)
    seconds = best_of(2, lambda: ours(table)), min(peers, timed(lambda: peer(frame))[0])
    header("records with text", "fields (s)", "pandas, scikit-learn and SciPy (s)", "×")
    row(len(table), *seconds, seconds[1] / seconds[0])
