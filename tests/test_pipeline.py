import fim
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fourfold
from tables import arrow_table, random_matrix


def discoveries(matrix, **options):
    return fourfold.mine(arrow_table(matrix), response="r*", **options).run["significant"]


def test_pure_noise_rarely_gives_a_discovery_unless_the_search_is_left_out():
    noise = [random_matrix(seed, 200, 61, 0.15) for seed in range(60)]
    assert sum(discoveries(matrix) > 0 for matrix in noise) <= 3
    lenient = {"min_support": 5, "test": "chi2", "family": "mined"}
    assert sum(discoveries(matrix, **lenient) > 0 for matrix in noise[:15]) >= 5


def test_a_planted_rule_comes_first():
    matrix = random_matrix(0, 1500, 41, 0.3)
    on, off = (matrix[:, [4, 17, 29]] == 1).all(axis=1), random_matrix(1, 1500, 1, 0.1)[:, 0]
    matrix[:, 0] = on | off
    [best] = fourfold.mine(arrow_table(matrix), response="r*").to_arrow().slice(0, 1).to_pylist()
    assert best["explanatory"] == ["x004", "x017", "x029"]
    assert best["significant"]


def test_auto_contrast_is_rest_for_categories():
    table = pd.DataFrame({"y": [1, 0, 1, 0, 1, 0], "x": [1, 0, 1, 1, 0, 0], "c": list("aabbcc")})
    assert fourfold.mine(table, response="y").run["settings"]["contrast"] == "rest"
    assert fourfold.mine(table, response="y", ignore="c").run["settings"]["contrast"] == "pure"
    with pytest.raises(fourfold.InputError, match="'c' is a category column"):
        fourfold.mine(table, response="y", min_support=1, row_tolerance=0.2)


def test_toxcast_agrees_with_pyfim_and_scipy(data):
    endpoints = ("acu_", "chr_", "dev_", "dnt_", "mgr_")
    found = fourfold.mine(
        data / "toxcast/joined.csv.gz",
        ignore=["ID", "chemical_*"],
        response=[f"{prefix}*" for prefix in endpoints],
        min_support=100,
    ).to_pandas()
    table = pd.read_csv(data / "toxcast/joined.csv.gz").iloc[:, 3:]
    table = table.loc[:, table.nunique() == 2]
    baskets = [table.columns[row].tolist() for row in (table == 1).to_numpy()]
    expected = {
        frozenset(names): support
        for names, support in fim.fpgrowth(baskets, target="c", supp=-100, report="a")
        if 0 < sum(name.startswith(endpoints) for name in names) < len(names)
    }
    assert len(found) == 61_860
    assert {
        frozenset([*r, *e]): a for r, e, a in zip(found.response, found.explanatory, found.a)
    } == expected
    for row in found.iloc[::1500].itertuples():
        off = [(table[side] == 0).all(axis=1) for side in (row.response, row.explanatory)]
        assert row.d == (off[0] & off[1]).sum()
        p = stats.fisher_exact([[row.a, row.b], [row.c, row.d]]).pvalue
        assert row.log10_p == pytest.approx(np.log10(p), abs=1e-9)
