"""The Python function of each command.

Their keywords come from `fourfold.config`. Editors read api.pyi, which `make docs` writes.
"""

import os
from typing import Any

from fourfold.config import Settings
from fourfold.manual import keywords_of, with_keywords
from fourfold.results.result import (
    CheckResult,
    DescribeResult,
    FieldsResult,
    FitResult,
    MineResult,
    ScoreResult,
    open_result,
)


@with_keywords(keywords_of("mine"))
def mine(data: Any, **options: Any) -> MineResult:
    """Find the closed patterns that link responses to other columns, and test each 2×2 table.

    The q-values allow for every pattern that the search could have returned.

    Parameters
    ----------
    data : path, Spark or pandas DataFrame, or Arrow table
        the observations; local data is analysed on threads, without Spark or Java
    **options
        the options of `fourfold mine --help`; `response` is required

    Returns
    -------
    MineResult
        all the `patterns`, and the few distinct `findings` that summarise them

    References
    ----------
    Pasquier, Bastide, Taouil and Lakhal (1999). Discovering frequent closed itemsets for
    association rules. ICDT.

    Webb (2008). Layered critical values: a powerful direct-adjustment approach to discovering
    significant patterns. Machine Learning 71.

    Genovese, Roeder and Wasserman (2006). False discovery control with p-value weighting.
    Biometrika 93.

    Examples
    --------
    After `python -m fourfold.example .` has written the data:

    >>> result = fourfold.mine("example.csv", response="liver", min_support=40)
    >>> list(result.findings["explanatory"][0])
    ['assay_03', 'assay_07', 'assay_12']
    """
    return _run("mine", options, data)


@with_keywords(keywords_of("fields"))
def fields(data: Any, **options: Any) -> FieldsResult:
    """Test one column for association with each other column, and with its values or words.

    Parameters
    ----------
    data : path, Spark or pandas DataFrame, or Arrow table
        the records
    **options
        the options of `fourfold fields --help`; `response` is required

    Returns
    -------
    FieldsResult
        a test of each column in `fields`, and of each value, bin or word stem in `terms`

    References
    ----------
    Anwar, Oakes and McGarry. Chi squared, Yule's Q and likelihood ratios in tabular audiology data.

    Examples
    --------
    After `python -m fourfold.example .` has written the data:

    >>> tests = fourfold.fields("records.csv", response="aid", text="notes").fields
    >>> sorted(tests.query("p_value < 0.01")["field"])
    ['age', 'notes']
    """
    return _run("fields", options, data)


@with_keywords(keywords_of("fit"))
def fit(data: Any, **options: Any) -> FitResult:
    """Fit and cross-validate a classifier that predicts one column and explains its predictions.

    Parameters
    ----------
    data : path, Spark or pandas DataFrame, or Arrow table
        the training records
    **options
        the options of `fourfold fit --help`; `response` is required

    Returns
    -------
    FitResult
        the model, with its `weights` and its cross-validated performance in `validation`

    References
    ----------
    Hastie, Tibshirani and Friedman (2009). The Elements of Statistical Learning, 2nd edition:
    logistic regression, naive Bayes and cross-validation.

    Examples
    --------
    After `python -m fourfold.example .` has written the data:

    >>> model = fourfold.fit("records.csv", response="aid", text="notes")
    >>> model.score_one({"age": 81, "sex": "female", "notes": "severe loss"})["prediction"]
    'BTE'
    """
    return _run("fit", options, data)


@with_keywords(keywords_of("score"))
def score(data: Any, model: Any = None, **options: Any) -> ScoreResult:
    """Apply a fitted model to new records.

    Parameters
    ----------
    data : path, Spark or pandas DataFrame, or Arrow table
        the records, which need not have the response
    model : FitResult or path
        what `fit` returned, or the folder that it wrote
    **options
        the options of `fourfold score --help`

    Returns
    -------
    ScoreResult
        each record's prediction, probability and reasons, in `scores`

    References
    ----------
    Saerens, Latinne and Decaestecker (2002). Adjusting the outputs of a classifier to new a priori
    probabilities: a simple procedure. Neural Computation 14. (For `prior`.)

    Examples
    --------
    After `python -m fourfold.example .` has written the data:

    >>> model = fourfold.fit("records.csv", response="aid", text="notes")
    >>> fourfold.score("records.csv", model, id="id")
    <fourfold.ScoreResult: rows=1,200>
    """
    return _run("score", options | {"model": model}, data)


@with_keywords(keywords_of("check"))
def check(result: Any, data: Any, **options: Any) -> CheckResult:
    """Retest the findings of `mine` on independent data, and say which replicate.

    Parameters
    ----------
    result : MineResult or path
        what `mine` returned, or the folder that it wrote
    data : path, Spark or pandas DataFrame, or Arrow table
        observations that `mine` has not seen
    **options
        the options of `fourfold check --help`

    Returns
    -------
    CheckResult
        each finding's new 2×2 table and verdict, in `checks`

    References
    ----------
    Webb (2007). Discovering significant patterns. Machine Learning 68. (Holdout evaluation.)

    Examples
    --------
    >>> import pandas as pd
    >>> from fourfold.example import subjects
    >>> found = fourfold.mine(pd.DataFrame(subjects(seed=1)), response="liver", min_support=40)
    >>> fourfold.check(found, pd.DataFrame(subjects(seed=2))).checks["verdict"][0]
    'replicates'
    """
    return _run("check", options, result, data)


@with_keywords(keywords_of("describe"))
def describe(data: Any, **options: Any) -> DescribeResult:
    """Show how a table would be read, and search nothing.

    A column that the other commands would refuse is shown with its trouble and the remedies.

    Parameters
    ----------
    data : path, Spark or pandas DataFrame, or Arrow table
        the table
    **options
        the options of `fourfold describe --help`

    Returns
    -------
    DescribeResult
        each column's kind, blanks, codes, levels or range, in `columns`; print it to read them

    Examples
    --------
    >>> crp = ["<0.5", "0.8", "1.9", "ND", "3.2", "5.2 H", "12.0 H", "n/a"]
    >>> columns = fourfold.describe({"crp": crp}).columns
    >>> columns[["column", "kind", "blanks", "codes", "maximum"]]
      column    kind  blanks      codes  maximum
    0    crp  number       1  [(ND, 1)]     12.0
    """
    return _run("describe", options, data)


def load(path: str | os.PathLike[str]) -> Any:
    """Reopen a stored result or model.

    Parameters
    ----------
    path : path or URI
        the folder that a command wrote; its files are read on demand, so keep it in place

    Returns
    -------
    Result
        of the class that the command's function returns

    Examples
    --------
    After `python -m fourfold.example .` has written the data:

    >>> fourfold.fields("records.csv", response="aid", text="notes").write("aid")
    >>> fourfold.load("aid")
    <fourfold.FieldsResult: rows=1,200>
    """
    return open_result(path)


def _run(command: str, options: dict[str, Any], *inputs: Any) -> Any:
    from fourfold import pipeline  # only now, so that help() and load need not import numba

    return pipeline.run(Settings.of(command, **options), *inputs)
