import datetime
import decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from fourfold.errors import InputError


def table(values, **more):
    """The column `x` beside a response and an explanatory variable that are always usable."""
    rows = len(values)
    return {
        "y": [i % 2 for i in range(rows)],
        "z": [i < 1 for i in range(rows)],
        "x": values,
    } | more


def of_x(result):
    return {name: values for name, values in result.values.items() if name not in ("y", "z")}


@pytest.mark.parametrize(
    ("no", "yes"),
    [
        (0, 1), (0.0, 1.0), (False, True), ("0", "1"), ("0.0", "1.00"), ("0,0", "1,0"),
        ("FALSE", "true"), ("f", "T"), ("No", "yEs"), (" n ", "y\u00a0"), ("Inactive", "Active"),
        ("negative", "POSITIVE"), ("absent", "present"), ("no", "1"),
        (decimal.Decimal("0.00"), decimal.Decimal("1.00")),
    ],
)  # fmt: skip
def test_binary_spellings(loaded, no, yes):
    assert of_x(loaded(table([yes, no, None, yes]))) == {"x": [1, 0, -1, 1]}


@pytest.mark.parametrize(
    "kind", ["int8", "uint16", "int64", "uint64", "halffloat", "float", "large_string", "bool"]
)
def test_arrow_types_and_slices(loaded, kind):
    values = pa.array([1] * 11 + [1, 0, None, 1], pa.int8()).cast(kind)[11:]
    assert of_x(loaded(table(values))) == {"x": [1, 0, -1, 1]}


@pytest.mark.parametrize("blank", ["", " ", "NA", "N/A", "NaN", "null", "?", None])
def test_blanks_are_unknown(loaded, blank):
    assert of_x(loaded(table(["a", blank, "b"]))) == {"x=a": [1, -1, 0], "x=b": [0, -1, 1]}


def test_missing_modes(loaded):
    data = table([1, 0, None, 1], c=["a", "b", "b", None])
    assert of_x(loaded(data, missing="absent")) == {
        "x": [1, 0, 0, 1], "c=a": [1, 0, 0, 0], "c=b": [0, 1, 1, 0],
    }  # fmt: skip
    assert of_x(loaded(data, missing="flag")) == {
        "x": [1, 0, -1, 1], "x is blank": [0, 0, 1, 0],
        "c=a": [1, 0, 0, -1], "c=b": [0, 1, 1, -1], "c is blank": [0, 0, 0, 1],
    }  # fmt: skip


def test_complete_data_has_no_plane_of_unknowns(loaded):
    (block,) = loaded(table([1, 0, 0, 1])).dataset.blocks.gather()
    assert len(block.unknown.dense) == len(block.unknown.sparse) == 0


def test_na_replaces_the_usual_blanks(loaded):
    result = loaded(table(["NA", "-", "ZA", "NA"]), na="-")
    assert of_x(result) == {"x=NA": [1, -1, 0, 1], "x=ZA": [0, -1, 1, 0]}


@pytest.mark.parametrize("values", [[1, -999, 0], [1.0, -999.0, 0.0], ["1", "-999.0", "0"]])
def test_a_numeric_code_for_blank(loaded, values):
    assert of_x(loaded(table(values), na="-999")) == {"x": [1, -1, 0]}


def test_letters_of_different_pairs_are_categories(loaded):
    assert list(of_x(loaded(table(list("ffnntt"))))) == ["x=f", "x=n", "x=t"]


def test_few_numbers_are_categories_by_value(loaded):
    result = loaded(table(["2", "2.0", "3.50", "02", "3.5", "7"]))
    assert of_x(result) == {
        "x=2": [1, 1, 0, 1, 0, 0], "x=3.5": [0, 0, 1, 0, 1, 0], "x=7": [0, 0, 0, 0, 0, 1],
    }  # fmt: skip


def test_six_numbers_are_cut_and_five_are_not(loaded):
    assert loaded(table([2, 3, 4, 5, 6, 6])).kinds["x"] == "category"
    assert list(of_x(loaded(table([2, 3, 4, 5, 6, 7, 7])))) == ["x<=5", "x>5"]


def test_long_integers_stay_apart(loaded):
    values = [2**60, 2**60 + 1] * 2
    assert list(of_x(loaded(table(values)))) == [f"x={2**60}", f"x={2**60 + 1}"]


def test_codes_keep_their_zeros_as_categories(loaded):
    result = loaded(table(["007", "7", "250.0", "250.00"]), type="x=category")
    assert list(of_x(result)) == ["x=007", "x=250.0", "x=250.00", "x=7"]


@pytest.mark.parametrize("bins", [2, 3, 4, 10])
def test_cuts_are_inverted_cdf_quantiles(loaded, small_blocks, bins):
    values = np.random.default_rng(bins).normal(size=60).round(2) + 0.0
    expected = {}
    for cut in np.sort(values)[[-(-60 * i // bins) - 1 for i in range(1, bins)]]:
        expected |= {f"x<={cut:g}": list(values <= cut), f"x>{cut:g}": list(values > cut)}
    assert of_x(loaded(table(values), bins=bins)) == expected


def test_single_precision_keeps_its_digits(loaded):
    values = np.array([0.1, 0.2, 0.3, 0.4, 0.6, 0.7, 0.8], np.float32)
    assert list(of_x(loaded(table(values)))) == ["x<=0.4", "x>0.4"]


@pytest.mark.parametrize(
    "spell",
    [
        lambda v: f"{v}",
        lambda v: f"{v:,}",
        lambda v: f"${v:,.2f}",
        lambda v: f"{v:.6e}",
        lambda v: f"{v}".replace(".", ","),
        lambda v: f"{v:_}".replace(".", ",").replace("_", "."),
        lambda v: f"{v:_} €".replace(".", ",").replace("_", "\u00a0"),
    ],
)
def test_spellings_of_numbers(loaded, spell):
    values = [2.5, 999.0, 1000.5, 1234.5, 5000.0, 20000.0, 1250000.0]
    assert of_x(loaded(table([spell(v) for v in values])))["x>1234.5"] == [0, 0, 0, 0, 1, 1, 1]


def test_an_ambiguous_comma_follows_the_other_columns_or_is_reported(loaded):
    values = ["1,100", "1,200", "1,300", "1,400", "1,500", "1,600", "1,600"]
    assert "x>1.4" in loaded(table(values, w=["0,5", "2,25"] * 3 + ["1"])).names
    alone = loaded(table(values))
    assert "x>1400" in alone.names
    assert "separate thousands" in alone.notes


@pytest.mark.parametrize(
    ("values", "why"),
    [
        (["a"] * 10, "constant"),
        ([7] * 10, "constant"),
        ([None] * 10, "empty"),
        ([[]] * 10, "empty"),
        ([f"p{i}" for i in range(8)] + ["p1"] * 2, "identifier"),
        (list(range(10, 20)), "identifier"),
        ([float(i) for i in range(10)], "identifier"),
        ([str(10**18 + i) for i in range(10)], "identifier"),
        (["2024-01-05", "2024-01-06"] * 5, "date"),
        (["5/1/2024 13:10", "6 Jan 2024"] * 5, "date"),
        ([datetime.date(2024, 1, 1 + i % 2) for i in range(10)], "date"),
        (pd.Series(pd.date_range("2024", periods=10, tz="UTC")), "date"),
        ([{"a": 1}] * 10, "nested"),
    ],
)
def test_columns_left_out(loaded, small_blocks, values, why):
    result = loaded(table(values))
    assert (result.left_out, of_x(result)) == ({"x": why}, {})


def test_nearly_distinct_integers_are_an_identifier_only_by_name(loaded):
    values = [*range(10, 29), 10]
    result = loaded(
        table(values, patient_id=values, PatientID=values, valid=values), subject="none"
    )
    assert result.left_out == {"patient_id": "identifier", "PatientID": "identifier"}


def test_distinct_values_are_counted_across_batches(loaded):
    rows = 70_000
    result = loaded(table(np.arange(rows), again=np.r_[0 : rows - 1, 5]))
    assert (result.left_out, result.kinds["again"]) == ({"x": "identifier"}, "number")


def test_a_category_may_have_thousands_of_levels(loaded):
    result = loaded(table([f"v{i % 1500}" for i in range(3000)]))
    assert len(of_x(result)) == 1500
    assert np.flatnonzero(result.values["x=v7"]).tolist() == [7, 1507]


def test_declared_levels_are_categories(loaded):
    values = pd.Series(pd.Categorical([*range(2, 9), 2], categories=range(20)))
    assert list(of_x(loaded(table(values)))) == [f"x={i}" for i in range(2, 9)]


def test_the_intervals_of_pandas_are_categories(loaded):
    frame = pd.DataFrame(table(pd.cut([1, 5, np.nan, 2], [0, 3, 9])))
    assert of_x(loaded(frame)) == {"x=(0, 3]": [1, 0, -1, 1], "x=(3, 9]": [0, 1, -1, 0]}


def test_accents_are_one_value_and_case_is_reported(loaded):
    result = loaded(table(["caf\u00e9", "cafe\u0301", "Aa", "AA", "AA"]))
    assert list(of_x(result)) == ["x=AA", "x=Aa", "x=caf\u00e9"]
    assert "differ only in case" in result.notes


@pytest.mark.parametrize(
    ("values", "invalid"),
    [
        (["0", "1"] * 10, "maybe"),
        (["0", "1"] * 10, "9"),
        (["yes", "no"] * 10, "yse"),
        (["y", "n"] * 10, "f"),
    ],
)
def test_an_invalid_cell_names_column_row_value_and_remedy(loaded, small_blocks, values, invalid):
    data = table([*values[:15], invalid, *values[15:]])
    with pytest.raises(InputError, match=rf"'x'.*'{invalid}' in row 16.*--na.*--type x=category"):
        loaded(data)
    assert f"x={invalid}" in loaded(data, type="x=category").names
    assert all(column[15] == -1 for column in of_x(loaded(data, na=invalid)).values())


def test_invalid_cells_are_under_one_per_cent(loaded):
    with pytest.raises(InputError, match="row 200"):
        loaded(table(["0", "1"] * 99 + ["1", "x", "x"]))
    assert loaded(table(["0", "1"] * 99 + ["x", "x"])).kinds["x"] == "category"


@pytest.mark.parametrize("spell", [int, str, float])
def test_a_rare_third_genotype_is_a_level(loaded, spell):
    result = loaded(table([spell(v) for v in [0, 1] * 100 + [2]]))
    assert list(of_x(result)) == ["x=0", "x=1", "x=2"]
    assert "third level" in result.notes


@pytest.mark.parametrize("bins", [2, 3])
def test_a_number_whose_median_is_its_maximum_is_cut_below_it(loaded, small_blocks, bins):
    result = loaded(table([100] * 20 + [40, 50, 60, 70, 80.5]), bins=bins)
    assert of_x(result) == {"x<=80.5": [0] * 20 + [1] * 5, "x>80.5": [1] * 20 + [0] * 5}


def test_doses_as_binary(loaded):
    result = loaded(table([0, 12.5, None, 0.001]), type="x*=binary")
    assert of_x(result) == {"x": [0, 1, -1, 1]}
    with pytest.raises(InputError, match=r"'-3' in row 2.*from 0 up"):
        loaded(table([0, -3, 5, 7]), type="x=binary")
    with pytest.raises(InputError, match=r"'high' in row 1.*--type number"):
        loaded(table(["high", "low", "3"]), type="x=number")


def test_only_ones_and_blanks(loaded):
    data = {"y": [1, None, 1, None], "x": [1, 1, None, None]}
    with pytest.raises(InputError, match="--missing absent"):
        loaded(data)
    with pytest.raises(InputError, match="--missing absent"):
        loaded(data | {"y": [1, 0, 1, 0]})
    assert loaded(data, missing="absent").values == {"y": [1, 0, 1, 0], "x": [1, 1, 0, 0]}


def test_text_gives_stems_once_a_row(loaded):
    texts = ["Running, runs; RUN!", "ponies' 2nd_try", None, "Größe—it's"]
    assert of_x(loaded(table(texts), text="x")) == {
        "x:run": [1, 0, -1, 0], "x:poni": [0, 1, -1, 0], "x:2nd": [0, 1, -1, 0],
        "x:try": [0, 1, -1, 0], "x:größe": [0, 0, -1, 1], "x:it": [0, 0, -1, 1],
        "x:s": [0, 0, -1, 1],
    }  # fmt: skip


def test_items_count_once_and_unlisted_is_zero(loaded):
    result = loaded(table([["a", "a", " b"], [], None, ["b", None, ""]]))
    assert of_x(result) == {"a": [1, 0, 0, 0], "b": [1, 0, 0, 1]}
    assert "no items" in result.notes


def test_text_cut_into_items(loaded):
    result = loaded(table(["a b, c", "['c', 'd']", "d|c", "[]"]), type="x=items")
    assert of_x(result) == {"a b": [1, 0, 0, 0], "c": [1, 1, 1, 0], "d": [0, 1, 1, 0]}


def test_common_and_rare_items_agree_with_sets(loaded):
    rng = np.random.default_rng(0)
    baskets = [(rng.random(rng.integers(8)) ** 4 * 900).astype(int).tolist() for _ in range(3000)]
    expected = {str(i): [int(i in b) for b in baskets] for i in {i for b in baskets for i in b}}
    assert of_x(loaded(table(baskets))) == expected


def test_pandas_columns_of_every_sort(loaded):
    frame = pd.DataFrame(
        {
            "y": pd.array([True, False, None, True], "boolean"),
            "mixed": [1, "no", np.nan, 1.0],
            "sparse": pd.arrays.SparseArray([0, 0, 1, 0]),
            7: [{"a"}, ("a", "b"), np.array(["b"]), []],
        },
        index=pd.Index(list("uuvv"), name="site"),
    )
    assert loaded(frame).values == {
        "y": [1, 0, -1, 1], "mixed": [1, 0, -1, 1], "sparse": [0, 0, 1, 0], "a": [1, 1, 0, 0],
        "b": [0, 1, 1, 0], "site=u": [1, 1, 0, 0], "site=v": [0, 0, 1, 1],
    }  # fmt: skip


@pytest.mark.parametrize(
    ("spelling", "kind"),
    [
        ("P{:07}".format, "identifier"),
        (lambda i: f"20{i % 23:02}-{1 + i % 12:02}-{1 + i % 28:02} 09:{i % 59:02}", "date"),
        (lambda i: f"{1 + i % 28} März {1900 + i % 97}", "date"),
        (lambda i: f"{i / 8} x10^9/L", "number"),
        (lambda i: f"{i * 1111:,} €", "number"),
    ],
)
def test_kinds_of_many_values_of_one_shape(loaded, spelling, kind):
    found = loaded({"y": [0, 1] * 700, "z": [0, 1] * 700, "x": list(map(spelling, range(1400)))})
    assert (found.kinds | found.left_out)["x"] == kind
