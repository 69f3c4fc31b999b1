import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from fourfold.execution import engine
from fourfold.records import logistic


def check_against_scikit_learn(categories):
    rng = np.random.default_rng(0)
    x = (rng.random((300, 5)) < [0.02, 0.3, 0.5, 0.97, 1]).astype(np.int8)
    y = (x[:, 1] + (rng.random(300) < 0.3) * rng.integers(categories, size=300)) % categories
    halves = [logistic.Examples(0, sparse.csr_array(x[i::2]), y[i::2]) for i in range(2)]
    examples = engine().distribute(halves)
    [(weights, intercept)] = logistic.regressions(examples, [x.mean(axis=0)], categories, 300)
    wanted = LogisticRegression(C=1, tol=1e-10, max_iter=2000).fit(x.astype(float), y)
    outputs = len(wanted.coef_)
    assert weights.T[-outputs:] == pytest.approx(wanted.coef_, abs=1e-4)
    assert intercept[-outputs:] == pytest.approx(wanted.intercept_, abs=1e-4)


@pytest.mark.parametrize("categories", [2, 3])
def test_the_weights_are_those_of_scikit_learn(categories):
    check_against_scikit_learn(categories)


def test_examples_too_many_for_the_driver_stay_on_the_executors(on_spark, monkeypatch):
    monkeypatch.setattr(logistic, "_DRIVER_ENTRIES", 0)
    check_against_scikit_learn(2)
