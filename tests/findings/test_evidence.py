import math
from dataclasses import replace

import numpy as np
import pytest
from fourfold.findings.evidence import OddsRatio, evidence
from fourfold.findings.picture import LEAST_ROWS, View, pictures

import oracle
from fourfold.config import Settings
from fourfold.data.patterns import Patterns
from fourfold.mining.counting import count
from tables import dataset_of, random_matrix

SIDES = [[1], [2, 3], [1, 4, 5]]


def evidence_of(matrix, sides, contrast, **layout):
    dataset = dataset_of(matrix, **layout)
    counted = count(dataset, Patterns.of(([0], side) for side in sides), contrast)
    return evidence(counted, dataset, replace(Settings(), contrast=contrast))


def mantel_haenszel(matrix, side, contrast):
    known = (matrix[:, 1:] >= 0).sum(axis=1)
    quartiles = np.quantile(known, [0.25, 0.5, 0.75], method="inverted_cdf")
    level = (known[:, None] > quartiles).sum(axis=1)
    tables = [oracle.cells(matrix[level == each], [0], side, contrast) for each in range(4)]
    a, b, c, d = np.array([table for table in tables if sum(table)]).T
    return (a * d / (a + b + c + d)).sum() / (b * c / (a + b + c + d)).sum()


@pytest.mark.parametrize("contrast", ["pure", "rest"])
@pytest.mark.parametrize("seed", range(3))
def test_exclusions_and_odds_ratios_equal_brute_force(seed, contrast):
    matrix = random_matrix(seed, 700, 14, unknown=0.15)
    for side, seen in zip(SIDES, evidence_of(matrix, SIDES, contrast, block_rows=129), strict=True):
        blank = (matrix[:, [0, *side]] < 0).any(axis=1).sum()
        assert seen.blank == blank
        assert seen.mixed == 700 - blank - sum(oracle.cells(matrix, [0], side, contrast))
        a, b, c, d = oracle.cells(matrix, [0], side, "rest")
        assert seen.rest.estimate == pytest.approx(a * d / (b * c))
        assert seen.known.estimate == pytest.approx(mantel_haenszel(matrix, side, contrast))


def test_an_effect_of_how_widely_rows_were_tested_is_flagged():
    rng = np.random.default_rng(0)
    wide = rng.random(4000) < 0.5
    matrix = (rng.random((4000, 12)) < np.where(wide, 0.8, 0.15)[:, None]).astype(np.int8)
    matrix[~wide, 4:] = -1
    matrix[:, 2] = matrix[:, 0] ^ (rng.random(4000) < 0.1)
    confounded, real = evidence_of(matrix, [[1], [2]], "pure")
    assert confounded.reported.low > 3
    assert confounded.fades_with_known
    assert not real.fades_with_known
    assert not confounded.fades_under_rest


def test_an_effect_of_the_contrast_is_flagged():
    rng = np.random.default_rng(0)
    matrix = (rng.random((4000, 3)) < 0.7).astype(np.int8)
    matrix[:, 0] = rng.random(4000) < np.where(matrix[:, 1:].any(axis=1), 0.5, 0.02)
    [seen] = evidence_of(matrix, [[1, 2]], "pure")
    assert seen.fades_under_rest
    assert seen.known is None
    assert seen.blank == 0


@pytest.mark.parametrize(
    ("reported", "other", "fades"),
    [
        (9, 3.1, False),
        (9, 2.9, True),
        (9, 0.2, True),
        (1 / 9, 0, False),
        (1 / 9, 0.5, True),
        (math.inf, math.inf, False),
        (math.inf, 2, True),
        (9, math.nan, True),
    ],
)
def test_fading(reported, other, fades):
    assert OddsRatio(reported, 10, 1000).fades_to(OddsRatio(other, 1, 1)) == fades


VIEWS = [View(0, [1], []), View(0, [3, 2], [6, 4]), View(0, [1, 4, 5], [2, 3, 6, 7])]


@pytest.mark.parametrize("contrast", ["pure", "rest"])
@pytest.mark.parametrize("rows", [9, 40, 65, 1000])
def test_a_picture_holds_the_cells_and_no_single_row(rows, contrast):
    matrix = random_matrix(rows, rows, 8, unknown=0.05)
    drawn = pictures(VIEWS, dataset_of(matrix), contrast)
    for view, bands in zip(VIEWS, drawn, strict=True):
        cells = [sum(band.rows for band in bands if band.cell == cell) for cell in "abcd"]
        assert tuple(cells) == oracle.cells(matrix, [0], view.explanatory, contrast)
        assert all((band.shares is None) == (band.rows < LEAST_ROWS) for band in bands)
        in_a = matrix[(matrix[:, [0, *view.explanatory]] == 1).all(axis=1)]
        if len(in_a) >= LEAST_ROWS:
            ones = sum(band.rows * np.array(band.shares) for band in bands if band.cell == "a")
            expected = (in_a[:, view.variables] == 1).mean(axis=0)
            assert ones / len(in_a) == pytest.approx(expected, abs=0.0501)
    assert pictures(VIEWS, dataset_of(matrix[::-1], block_rows=7), contrast) == drawn


def test_rows_on_the_executors_give_the_same(spark):
    matrix = random_matrix(1, 300, 8, unknown=0.1)
    layout = {"block_rows": 64, "partitions": 2}
    assert evidence_of(matrix, SIDES, "pure", **layout) == evidence_of(matrix, SIDES, "pure")
    spread, held = dataset_of(matrix, **layout), dataset_of(matrix)
    assert pictures(VIEWS, spread, "rest") == pictures(VIEWS, held, "rest")
