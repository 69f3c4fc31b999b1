import numpy as np
import pytest
from sklearn import metrics

from fourfold.records.validation import Performance


@pytest.mark.parametrize("spread", [0.05, 1, 8])
def test_pieces_add_up_to_scikit_learns_figures(spread):
    rng = np.random.default_rng(0)
    log_odds = spread * rng.normal(size=3000)
    logs = -np.logaddexp(0, np.outer(log_odds, [1, -1]))
    p = np.exp(logs[:, 1])
    truth = (rng.random(3000) < p).astype(int)
    whole = Performance.of(logs[:1000], truth[:1000]) + Performance.of(logs[1000:], truth[1000:])
    figures, auc = whole.figures(), metrics.roc_auc_score(truth, p)
    assert figures["auc"] == pytest.approx(auc, abs=1e-4)
    assert figures["brier"] == pytest.approx(metrics.brier_score_loss(truth, p))
    assert figures["accuracy"] == metrics.accuracy_score(truth, p > 0.5)

    curve = [(x["false_positive_rate"], x["true_positive_rate"]) for x in whole.roc(["no", "yes"])]
    assert (curve[0], curve[-1]) == ((0, 0), (1, 1))
    assert len(curve) <= 200
    assert metrics.auc(*zip(*curve)) == pytest.approx(auc, abs=1e-3)

    stated, right, gaps = np.maximum(p, 1 - p), (p > 0.5) == truth, 0
    for band in whole.calibration():
        inside = (stated >= band["low"]) & ((stated < band["high"]) | (band["high"] == 1))
        wanted = inside.sum(), stated[inside].mean(), right[inside].mean()
        assert (band["records"], band["stated"], band["observed"]) == pytest.approx(wanted)
        gaps += inside.mean() * abs(wanted[1] - wanted[2])
    assert figures["calibration_error"] == pytest.approx(gaps)
