from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import stats

import fourfold
from fourfold.errors import InputError
from fourfold.records import permutation as shuffles
from mixed import cells_of, mixed_records

PUBLISHED = Path(__file__).parents[2] / "conf" / "published-fields.toml"


def related(data, response="aid", **options):
    if "notes" in getattr(data, "columns", ()):
        options["text"] = "notes"
    return fourfold.fields(data, response=response, **options)


def by_key(table, *columns):
    keys = [name for name in ("field", "term", "category") if name in table.column_names]
    return {
        tuple(row[k] for k in keys): tuple(row[c] for c in columns) for row in table.to_pylist()
    }


@pytest.fixture
def table_1():
    """The paper's table of diagnosis by age, whose median is 54."""
    ages = np.concatenate([np.resize(np.arange(54, 20, -1), 702), np.resize(range(55, 90), 662)])
    ages[:40] = 54
    return {"age": ages, "diagnosis": np.repeat(["other", "tinnitus"] * 2, [167, 535, 70, 592])}


def test_the_papers_table(table_1):
    found = related(table_1, "age")
    [field] = found.to_arrow("fields").to_pylist()
    assert (field["records"], field["df"]) == (1364, 1)
    assert field["chi2"] == pytest.approx(41.4459, abs=5e-5)
    assert field["p_value"] == pytest.approx(1.2118e-10, rel=5e-5, abs=0)
    assert field["cramers_v"] == pytest.approx(0.174315, abs=5e-7)
    terms = {(row["term"], row["category"]): row for row in found.to_arrow("terms").to_pylist()}
    assert [round(terms[k]["expected"], 2) for k in sorted(terms)] == [
        121.98,
        115.02,
        580.02,
        546.98,
    ]
    young = terms["other", "age<=54"]
    assert [young[cell] for cell in "abcd"] == [167, 535, 70, 592]
    assert (young["phi"], young["yule_q"]) == pytest.approx((0.174315, 0.450533), abs=5e-7)
    assert young["p_value"] == pytest.approx(8.4361e-11, rel=5e-5, abs=0)
    assert young["q_value"] == pytest.approx(4 * young["p_value"], abs=0, rel=1e-12)
    assert [terms[k]["verdict"] for k in sorted(terms)] == ["typical", *["atypical"] * 2, "typical"]


def test_the_papers_settings_pass_two_of_its_four_cells(table_1):
    terms = related(table_1, "age", config=PUBLISHED).to_arrow("terms").to_pylist()
    assert [row["term"] for row in terms if row["verdict"]] == ["other", "other"]
    assert all(bool(row["verdict"]) == (row["contribution"] > 13.412) for row in terms)


@pytest.mark.parametrize("categories", [("BTE", "ITE"), ("BTE", "CIC", "ITE")])
def test_terms_against_plain_python_and_scipy(categories):
    frame = mixed_records(1, 300, categories)
    found, wanted = related(frame), cells_of(frame)
    assert by_key(found.to_arrow("terms"), *"abcd") == wanted
    tests = Counter(field for field, _, _ in wanted)
    for row in found.to_arrow("terms").to_pylist():
        table = [[row["a"], row["b"]], [row["c"], row["d"]]]
        q = min(1, stats.fisher_exact(table).pvalue * tests[row["field"]] * len(tests))
        expected = stats.contingency.expected_freq(table)[0, 0]
        assert np.log(row["q_value"]) == pytest.approx(np.log(q), abs=1e-7)
        assert row["contribution"] == pytest.approx((row["a"] - expected) ** 2 / expected)
        assert row["support"] == row["a"] / np.sum(table)
        verdict = "typical" if row["a"] > expected else "atypical"
        assert row["verdict"] == (verdict if q <= 0.05 else None)
    for (field,), (records, chi2, df) in by_key(
        found.to_arrow("fields"), "records", "chi2", "df"
    ).items():
        table = pd.Series({k[1:]: v[0] for k, v in wanted.items() if k[0] == field}).unstack()
        rare = stats.contingency.expected_freq(table).min(axis=1) < 5
        table = np.vstack([table[~rare], table[rare].sum()])
        table = table[stats.contingency.expected_freq(table).min(axis=1) >= 5]
        test = stats.chi2_contingency(table, correction=False)
        assert (chi2, df) == pytest.approx((test.statistic, test.dof))
        assert records == len(frame[["aid", field]].dropna())


def test_on_shuffled_labels_each_kind_is_significant_in_about_5_percent():
    rng = np.random.default_rng(2)
    frame = mixed_records(2, 400)
    # Words that always come together, which the chi-squared distribution would count many times.
    phrases = ["".join(f" {letter}{i}" for i in range(8)) for letter in "abcdefgh"]
    frame["notes"] += rng.choice([*phrases, *[""] * 12], 400)
    table, hits, naive = pa.table(frame), Counter(), 0
    for seed in range(200):
        shuffled = table.set_column(0, "aid", table["aid"].take(rng.permutation(400)))
        for row in (
            related(shuffled, text="notes", seed=seed, permutations=99)
            .to_arrow("fields")
            .to_pylist()
        ):
            hits[row["kind"]] += row["p_value"] <= 0.05
            naive += row["kind"] == "text" and stats.chi2.sf(row["chi2"], row["df"]) <= 0.05
    assert len(hits) == 4
    assert all(3 <= runs <= 18 for runs in hits.values()), hits
    assert naive > 18


def test_executors_and_passes_of_shuffles_give_the_same_tables(spark, monkeypatch):
    frame = mixed_records(3, 500, ("BTE", "CIC", "ITE")).sort_values("aid")
    held = related(frame, permutations=64)
    monkeypatch.setattr(shuffles, "_AT_ONCE", 2000)
    table = pa.Table.from_pandas(frame, preserve_index=False)
    spread = related(spark.createDataFrame(table), permutations=64)
    assert spread.to_arrow("terms") == held.to_arrow("terms")
    pd.testing.assert_frame_equal(
        spread.to_arrow("fields").to_pandas(), held.to_arrow("fields").to_pandas(), atol=0
    )


def test_values_of_the_response_against_the_rest():
    frame = mixed_records(4, 200, ("BTE", "CIC", "ITE"))
    recoded = frame.replace({"aid": {"BTE": "not ITE", "CIC": "not ITE"}})
    assert by_key(related(frame, "aid=ITE").to_arrow("terms"), *"abcd") == cells_of(recoded)
    assert list(related(frame, ["aid=ITE", "aid=CIC"]).run["categories"]) == [
        "not CIC or ITE",
        "CIC",
        "ITE",
    ]
    assert list(related(frame, ignore="aid=CIC").run["categories"]) == ["BTE", "ITE"]


def test_an_item_as_the_response():
    baskets = pa.table({"cart": [["milk", "tea", "tea"], ["milk"], ["tea"], ["jam"], []]})
    cells = by_key(related(baskets, "milk").to_arrow("terms"), *"abcd")
    assert {term for _, term, _ in cells} == {"jam", "tea"}
    assert cells["cart", "tea", "milk"] == (1, 1, 1, 2)


def test_more_bins_are_disjoint_ranges():
    table = {"aid": ["a", "b"] * 6, "x": np.arange(12) + 0.5}
    found = by_key(related(table, bins=3).to_arrow("terms"), "a")
    assert {t: a for (_, t, k), (a,) in found.items() if k == "a"} == dict.fromkeys(
        ["x<=3.5", "3.5<x<=7.5"], 2
    ) | {"x>7.5": 2}


@pytest.mark.parametrize(
    ("missing", "wanted"),
    [
        ("unknown", {"1": (1, 1, 1, 1), "0": (1, 1, 1, 1)}),
        ("absent", {"1": (1, 2, 1, 1), "0": (2, 1, 1, 1)}),
        ("flag", {"1": (1, 2, 1, 1), "0": (1, 2, 1, 1), "x is blank": (1, 2, 0, 2)}),
    ],
)
def test_blanks(missing, wanted):
    found = related({"x": [1, 1, 0, 0, None], "aid": [1, 0, 1, 0, 1]}, missing=missing)
    assert {
        t: v for (_, t, k), v in by_key(found.to_arrow("terms"), *"abcd").items() if k == "1"
    } == wanted
    assert by_key(found.to_arrow("fields"), "chi2", "df", "p_value") == {("x",): (None, 0, 1)}
    assert "Too sparse to test as a whole, so only by term: x." in found.summary()


def test_stems_are_shown_by_their_commonest_spelling_and_can_be_ignored():
    notes = ["Reshelled the aid"] * 30 + ["reshelling"] * 5 + ["the wax"] * 35
    found = related(
        pd.DataFrame({"aid": ["ITE"] * 35 + ["BTE"] * 35, "notes": notes}), ignore="notes:the"
    )
    assert {row["term"] for row in found.to_arrow("terms").to_pylist()} == {"reshel", "aid", "wax"}
    assert "typical  notes:reshelled" in found.summary()


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ({"a": [0, 1], "b": [0, 1], "x": [0, 1]}, {"response": ["a", "b"]}, "picks 2 columns"),
        ({"aid": [1, 1], "x": [0, 1]}, {}, "only the category '1'"),
        ({"aid": ["u", "u"], "x": [0, 1]}, {}, r"left out \(constant\)"),
        ({"aid": ["u v", "w"], "x": [0, 1]}, {"text": "aid"}, "Name one, such as 'aid:u'"),
        ({"aid": [0, 1] * 4, "name": [*"abcdefgh"]}, {}, "'name' left out: give --text"),
    ],
)
def test_refusals(table, options, message):
    with pytest.raises(InputError, match=message):
        related(table, **options)


def test_audiology_gives_useful_fields_despite_its_one_record_classes(data):
    found = related(data / "tables" / "audiology.arff", "class")
    assert min(found.run["categories"].values()) == 1
    assert found.to_arrow("fields")["field"].to_pylist()[:2] == ["age_gt_60", "history_noise"]
    assert by_key(found.to_arrow("terms"), "verdict")["air", "normal", "normal_ear"] == ("typical",)


@pytest.mark.parametrize(
    ("response", "categories"),
    [("x<=3", {"x>3": 8, "x<=3": 4}), ("x>=9", {"x<9": 9, "x>=9": 3}), ("f=0", {"1": 4, "0": 8})],
)
def test_the_named_side_is_the_outcome(response, categories):
    table = {"x": np.arange(12), "f": [0, 0, 1] * 4, "z": np.arange(12) + 0.5}
    found = related(table, response, cut="z=2,7")
    assert list(found.run["categories"].items()) == list(categories.items())
    assert found.run["outcome"] == list(categories)[1]
    assert set(found.terms.query("field == 'z'")["term"]) == {"z<=2", "2<z<=7", "z>7"}


def test_a_fields_q_is_bonferronis_of_the_more_cautious_test():
    frame = mixed_records(5, 300)[["aid", "clinic", "smoker"]].replace([*"yz"], "x")
    for row in related(frame).fields.itertuples():
        table = pd.crosstab(frame["aid"], frame[row.field])
        both = [stats.chi2_contingency(table, False, power).pvalue for power in (0, 1)]
        assert np.log(row.q_value) == pytest.approx(np.log(2 * max(both)))


def test_a_thousand_columns_of_noise():
    runs = 0
    for seed in range(20):
        noise = np.random.default_rng(seed).random((1001, 1000)) < 0.12
        found = related({"aid": noise[0]} | {f"x{i}": x for i, x in enumerate(noise[1:])})
        passed = (found.fields["q_value"] <= 0.05).sum()
        assert f"{passed} of 1,000 fields at q <= 0.05" in found.summary()
        runs += passed + found.run["significant"] > 0
    assert runs <= 1
