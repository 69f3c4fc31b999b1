"""Table 1, against pandas."""

import numpy as np
import pandas as pd
import pytest

import fourfold
from fourfold.descriptive import cohort


def assert_described(described, table):
    for row in described.itertuples():
        column = table[row.column]
        assert (row.rows, row.known) == (len(table), column.count())
        if pd.isna(row.variable):
            expected = [column.mean(), column.std(), *column.quantile([0.25, 0.5, 0.75])]
            assert [row.mean, row.sd, row.q1, row.median, row.q3] == pytest.approx(expected)
        else:
            assert row.count == (column == (row.variable.partition("=")[2] or "Yes")).sum()


@pytest.mark.parametrize(
    ("kind", "groups"),
    [
        ("binary", {"died": "died == 'Yes'", "not died": "died == 'No'"}),
        ("survival", {"died": "died == 'Yes'", "not died": "died == 'No'"}),
        ("trial", {"arm=drug": "arm == 'drug'", "arm=placebo": "arm == 'placebo'"}),
        ("levels", {f"stage={x}": f"stage == '{x}'" for x in ("I", "II", "III")}),
    ],
)
def test_each_group_is_described(studied, kind, groups):
    table, result = studied(kind)
    described = result.to_pandas("cohort")
    assert set(described["group"].fillna("everyone")) == {"everyone", *groups}
    assert set(described["column"]) == set(table) - {"patient", "relapse", described["by"][0]}
    assert_described(described[described["group"].isna()], table)
    for name, query in groups.items():
        assert_described(described[described["group"] == name], table.query(query))


def test_a_number_divides_the_rows_at_its_median(studied):
    table, result = studied("number")
    upper = result.to_pandas("cohort").loc[lambda x: x["group"].str.contains(">", na=False)]
    assert_described(upper, table[table["score"] > table["score"].median()])


def test_rounding_in_a_large_table_moves_no_quartile_far(studied, monkeypatch):
    table, exact = studied("binary")
    monkeypatch.setattr(cohort, "_EXACT_ROWS", 0)
    rounded = fourfold.mine(table, response="died", adjust="sex", min_support=200)
    one, other = (each.to_pandas("cohort") for each in (rounded, exact))
    pd.testing.assert_frame_equal(one, other, rtol=1e-3)


def test_no_single_row_is_spelt_out():
    rows = np.arange(60)
    table = pd.DataFrame({"y": rows < 2, "x": rows * 1.5, "town": ["a", "b"] * 29 + ["b", "Lone"]})
    result = fourfold.mine(table, response="y")
    described = result.to_pandas("cohort")
    assert described["group"].isna().all()
    assert described.query("column == 'town'")["count"].tolist() == [29, 30, 1]
    assert "Lone" not in result.report()
    assert "a group is too small to be shown" in result.report()


def test_a_wide_table_keeps_the_columns_of_its_findings(studied, monkeypatch):
    monkeypatch.setattr(cohort, "MOST_COLUMNS", 4)
    result = fourfold.mine(studied("flags")[0], response="toxic", min_support=200)
    shown = result.to_pandas("cohort")["column"].unique().tolist()
    assert shown == ["assay_01", "assay_04", "assay_09", "assay_17"]
    assert "26 further columns not shown" in result.report()
