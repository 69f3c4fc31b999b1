import numpy as np
import pytest
from scipy import sparse
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

from fourfold.stats import ridge
from fourfold.stats.ridge import Basis, Ridge


def plain(columns):
    features = len(columns)
    return Basis(sparse.csr_array(columns), sparse.csr_array((features, 1)), np.zeros(features))


@pytest.mark.parametrize("categories", [2, 3])
@pytest.mark.parametrize("is_large", [False, True])
def test_each_fold_is_scikit_learns(categories, is_large, monkeypatch):
    for name in ("_MOST_COEFFICIENTS", "_DENSE_WIDTH", "_LEAST_WORK") * is_large:
        monkeypatch.setattr(ridge, name, 1)
    monkeypatch.setattr(ridge, "_WIDE", 0 if is_large else 8)
    rng = np.random.default_rng(0)
    x = 1.0 * (rng.random((300, 5)) < [0.02, 0.3, 0.5, 0.97, 1])
    y = (x[:, 1].astype(int) + (rng.random(300) < 0.3) * rng.integers(3, size=300)) % categories
    fold, mass, basis = np.arange(300) % 3, rng.uniform(0.5, 2, 300), rng.normal(size=(5, 4))
    model = Ridge(sparse.csr_array(x), plain(basis), y, fold, mass, (3, categories))
    penalties, loss = [0.5, 1, 2, 4], 0
    found = model.fit(np.outer(penalties, np.ones(4)), [model.at(model.intercepts_only())], 1e-9)
    for i, penalty in enumerate(penalties):
        wanted = LogisticRegression(C=1 / penalty, tol=1e-10, max_iter=2000)
        wanted.fit(x[fold != i] @ basis, y[fold != i], mass[fold != i])
        weights, intercept = model.weights(found.coefficients[i, None])
        assert weights == pytest.approx(basis @ wanted.coef_.T, abs=1e-3)
        assert intercept == pytest.approx(wanted.intercept_, abs=1e-3)
        if i < 3:
            p = wanted.predict_proba(x[fold == i] @ basis)
            loss += metrics.log_loss(
                y[fold == i], p, normalize=False, sample_weight=mass[fold == i]
            )
    assert found.held_out_loss == pytest.approx(loss, abs=0.01)


def test_no_covariate_and_an_absent_category():
    y, fold = np.array([0, 1, 1, 1]), np.zeros(4)
    model = Ridge(sparse.csr_array((4, 1)), plain(np.empty((1, 0))), y, fold, np.ones(4), (1, 3))
    found = model.fit(np.empty((2, 0)), [model.at(model.intercepts_only())], 1e-9)
    odds = np.exp(found.coefficients[-1, :, 0])
    assert odds / odds.sum() == pytest.approx([0.25, 0.75, 0], abs=0.003)


def test_a_start_from_which_whole_steps_overshoot():
    rng = np.random.default_rng(1)
    x = 1.0 * (rng.random((200, 3)) < 0.4)
    y = (rng.random(200) < 0.2 + 0.6 * x[:, 0]).astype(int)
    model = Ridge(sparse.csr_array(x), plain(np.eye(3)), y, np.zeros(200), np.ones(200), (1, 2))
    found = model.fit(np.full((2, 3), 0.01), [model.at(np.full((2, 1, 4), 40.0))], 1e-9)
    wanted = LogisticRegression(C=100, tol=1e-10).fit(x, y)
    assert found.coefficients[-1, 0, :-1] == pytest.approx(wanted.coef_[0], abs=1e-3)
