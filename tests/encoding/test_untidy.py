"""Untidy cells: each spelling of a generated table must read as the table that it was made from."""

import json

import numpy as np
import pandas as pd
import pytest

import fourfold
from fourfold.config import Settings
from fourfold.encoding.loading import load_like
from fourfold.errors import InputError

ROWS = 120


def study(seed):
    rng = np.random.default_rng(seed)
    x = np.exp(rng.normal(1, 1.3, ROWS)).round(1) + 0.1
    table = {"y": rng.binomial(1, 0.2 + 0.6 * (x > 3)), "z": rng.binomial(1, 0.4, ROWS)}
    return pd.DataFrame(table | {"x": x.round(1), "g": rng.choice(["EU", "AS", "SA"], ROWS)}), rng


def comma(number):
    return f"{number}".replace(".", ",")


def clock(seconds):
    return f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}"


# How a number is written, and the number that it then stands for.
SPELLINGS = {
    "limits": lambda v: ("<1.0", 0.9) if v < 1 else ("> 12", 12.1) if v > 12 else (v, v),
    "commas": lambda v: ("< 0,5", 0.49) if v < 0.5 else (comma(v), v),
    "inclusive": lambda v: ("≤1", 1) if v < 1 else (">=9", 9) if v > 9 else (v, v),
    "top code": lambda v: ("9+", 9) if v > 9 else (v, v),
    "flags": lambda v: (f"{v} H" if v > 5 else f"{v}(L)" if v < 1 else f"{v}*", v),
    "unit": lambda v: (f"{v} mg/L", v),
    "attached unit": lambda v: (f"{v}kg" if v > 3 else v, v),
    "all at once": lambda v: ("<1 µg/l L", 0.9) if v < 1 else (f"{comma(v)}\u00a0µg/L", v),
    "about": lambda v: (f"ca. {v}" if v > 3 else f"{v}".replace(".", "\uff0e"), v),
    "years": lambda v: (f"{v} Jahre", v),
    "accounting": lambda v: (f"(${v:,.2f})", -v) if v < 3 else (f"${v:,.2f}", v),
    "trailing minus": lambda v: (f"{comma(v)}-", -v) if v < 3 else (comma(v), v),
    "durations": lambda v: (clock(min(int(v * 100), 9000)), min(int(v * 100), 9000)),
}


def spelt(table, spelling):
    written, meant = zip(*map(SPELLINGS[spelling], table.x))
    return table.assign(x=list(map(str, written))), table.assign(x=np.array(meant, float))


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_spelling_reads_as_its_clean_twin(loaded, write, spelling, seed):
    messy, clean = spelt(study(seed)[0], spelling)
    found, expected = loaded(write(messy.to_csv(index=False)), bins=4), loaded(clean, bins=4)
    assert (found.values, found.numbers) == (expected.values, expected.numbers)
    assert "In 'x'" in found.notes or spelling == "about"


def test_batches_and_executors_read_alike(loaded, small_blocks, spark):
    table, rng = study(3)
    spellings = {f"x{i}": spelt(table, each) for i, each in enumerate(SPELLINGS)}
    messy, clean = (table.assign(**{c: x[i].x for c, x in spellings.items()}) for i in (0, 1))
    gone = rng.random(ROWS) < 0.2
    for each in (messy, clean):
        each["coded"] = np.where(gone, "ND", table.x.astype(str))
        each["age"] = np.where(gone, 999, np.arange(ROWS) % 50)
    messy["z"], messy["g"] = np.where(table.z, "X", ""), np.where(gone, "k.A.", table.g)
    clean["g"] = np.where(gone, "", table.g)
    expected = loaded(clean)
    here, there = loaded(messy), loaded(spark.createDataFrame(messy).repartition(3))
    assert (here.values, here.numbers) == (expected.values, expected.numbers)
    assert (there.dataset.encoding, there.notes) == (here.dataset.encoding, here.notes)


@pytest.mark.parametrize(
    "blank", [".", ".a", ".z", "-", "\u2014", "k.A.", "#NULL!", "#WERT!", "<NA>"]
)
def test_spellings_of_a_blank_are_counted(loaded, small_blocks, blank):
    table, rng = study(0)
    gone = {name: rng.random(ROWS) < 0.15 for name in table}
    messy, clean = (table.astype(str).mask(pd.DataFrame(gone), word) for word in (blank, ""))
    found = loaded(messy)
    assert found.values == loaded(clean).values
    assert all(f"in {c!r}: {blank!r} ({gone[c].sum()})" in found.notes for c in table)


def test_a_dash_is_a_value_beside_a_plus(loaded):
    data = {"y": [0, 1] * 3, "x": ["-", "+", "++", "-", "NA", "+"]}
    assert loaded(data).values["x=-"] == [1, 0, 0, 1, -1, 0]
    assert again(loaded(data), {"x": ["-", "-"]}, ["x=-"]).variables.ones.tolist() == [2]


def again(earlier, data, names, measured=()):
    encoding = json.loads(json.dumps(earlier.dataset.encoding, allow_nan=False))
    return load_like(data, Settings.of("check"), encoding, names, measured)


def with_cells(*cells, numbers=range(20, 40)):
    x = [*map(str, [*numbers, *numbers]), *cells]
    return {"y": [i % 2 for i in range(len(x))], "x": x}


@pytest.mark.parametrize("code", ["ND", "hemolysed", "refusé", "999", "9999", "-99", "-1", "999.9"])
@pytest.mark.parametrize("missing", ["unknown", "absent"])
def test_a_code_has_a_variable_and_no_number(loaded, small_blocks, code, missing):
    found = loaded(with_cells(code, code, code, ""), missing=missing)
    blank = -1 if missing == "unknown" else 0
    assert found.values[f"x={code}"] == [0] * 40 + [1, 1, 1, blank]
    assert found.values["x>29"][-5:] == [1, -1, -1, -1, blank]
    assert (found.numbers["x"][-5:], found.kinds["x"]) == ([39, *[None] * 4], "number")
    assert f"{code!r} (3)" in found.notes
    assert "--na" in found.notes


@pytest.mark.parametrize(
    ("cells", "numbers", "options", "codes"),
    [
        (["999"] * 2, range(20, 40), {}, []),
        (["999"] * 3, range(600, 620), {}, []),
        (["999"] * 3, range(20, 40), {"type": "x=number"}, []),
        (["999"] * 3, range(20, 40), {"cut": "x=30"}, ["x=999"]),
        (["999", "998"] * 3, range(80, 100), {}, ["x=998", "x=999"]),
        (["-9"] * 3, range(-5, 15), {}, []),
        (["-999"] * 3, range(-5, 15), {}, ["x=-999"]),
        (["500"] * 3, range(20, 40), {}, []),
        (["ND"] * 90, range(20, 40), {}, ["x=ND"]),
    ],
)
def test_which_values_are_codes(loaded, cells, numbers, options, codes):
    found = loaded(with_cells(*cells, numbers=numbers), **options)
    assert [name for name in found.names if name.startswith("x=")] == codes


def test_a_code_among_a_few_numbers_takes_away_their_order(loaded):
    found = loaded(with_cells("99", "99", "99", numbers=range(1, 6)))
    assert (found.kinds["x"], "no order" in found.notes) == ("category", True)
    assert found.dataset.ordered == set()
    assert loaded(with_cells(numbers=range(1, 6))).dataset.ordered == {"x"}


@pytest.mark.parametrize("word", ["<LOD", "BLQ", "< LLOQ", "below detection limit"])
def test_a_limit_without_a_number_lies_beyond_the_others(loaded, word):
    assert loaded(with_cells(word, ">ULOQ")).numbers["x"][-2:] == [19.9, 39.1]


def test_a_cut_at_a_limit_reads_sensibly(loaded):
    found = loaded(with_cells(*["<0.1"] * 50, numbers=np.arange(1, 21) / 10))
    assert found.values["x<=0.09"] == [0] * 40 + [1] * 50


@pytest.mark.parametrize("code", ["ND", "999"])
def test_a_code_in_a_response_is_refused(loaded, code):
    with pytest.raises(InputError, match=f"'{code}' in row 41.*--na {code}"):
        loaded(with_cells(code, code, code), response="x")


def test_one_message_names_every_ambiguous_column(loaded):
    data = with_cells("3 months") | {
        "mass": [f"{i} kg" for i in range(50, 90)] + ["160 lb"],
        "mark": [f"{i}.5" for i in range(40)] + ["7,5"],
        "flag": ["yes", "no"] * 20 + ["yse"],
    }
    with pytest.raises(InputError, match="4 columns") as refusal:
        loaded(data)
    for name, line in zip(list(data)[1:], str(refusal.value).splitlines()[1:], strict=True):
        assert f"{name!r}" in line
        assert f"--type {name}=" in line
    described = fourfold.describe(data).columns
    assert described["trouble"].notna().tolist() == [False, True, True, True, True]
    assert loaded(data, type="m*=number", ignore=["x", "flag"]).numbers["mark"][-1] == 7.5


@pytest.mark.parametrize(
    ("no", "yes"),
    [("nein", "Ja"), ("Non", "Oui"), ("No", "Sí"), ("nee", "ja"), ("Unchecked", "Checked"),
     ("FALSCH", "WAHR"), ("", "X"), (None, "✓"), ("-", "x")],
)  # fmt: skip
def test_further_binary_spellings(loaded, no, yes):
    found = loaded({"y": [0, 1, 0, 1], "x": [yes, no, no, yes]})
    assert found.values["x"] == [1, 0, 0, 1]
    assert again(found, {"x": [no, no]}, ["x"]).variables.zeros.tolist() == [2]


def test_a_rare_refusal_to_answer_is_a_level(loaded):
    assert (
        "x=refused" in loaded({"y": [0, 1, 1] * 67, "x": ["yes", "no"] * 100 + ["refused"]}).names
    )


@pytest.mark.parametrize(
    ("values", "kind", "name"),
    [
        (["1,3", "2,4,5", "1", "3,5"] * 3, "items", "x=4"),
        (["1,2", "1,3", "2,3", "3,4", "2,4", "1"] * 2, "items", "x=4"),
        (["a", "b", "c", "a;b", "a;c", "b;c"] * 2, "items", "x=a"),
        (["1,3", "2,4", "3,1", "4,5", "2,2", "1"] * 2, "number", "x<=2.2"),
        (["Bonn, DE", "Kiel, DE", "Graz, AT"] * 4, "category", "x=Graz, AT"),
        (["01234", "04109", "10115", "20095", "80331", "50667"] * 2, "category", "x=01234"),
        (["<18", "18-65", ">65"] * 4, "category", "x=<18"),
        (["1:40", "1:80", "1:160", "<1:40"] * 3, "category", "x=1:80"),
        ([1999, 25050, 120, 78000, 4312, 990, 15, 61007, 333, 5120, 808, 7], "number", "x<=990"),
    ],
)
def test_what_only_looks_like_a_number(loaded, values, kind, name):
    found = loaded({"y": [0, 1] * 6, "x": values})
    assert (found.kinds["x"], name in found.names) == (kind, True)


@pytest.mark.parametrize(
    "spelling", ["{:02}JAN2020", "{:02}feb21:10:30:00", "{}. März 2020", "{}:30"]
)
def test_further_dates(loaded, spelling):
    data = {
        "y": [0, 1] * 10,
        "z": [0, 0, 1, 1] * 5,
        "x": [spelling.format(i + 1) for i in range(20)],
    }
    assert loaded(data).left_out == {"x": "date"}


def test_new_rows_are_read_by_the_earlier_rule(loaded, unpacked):
    earlier = loaded(with_cells("ND", "999", "999", "999", "<20"))
    new = {"x": ["999.0", "ND", "lost", "<5", "BLQ", "35 H"]}
    found = unpacked(again(earlier, new, ["x=999", "x=ND"], ["x"]))
    assert found.values == {"x=999": [1, 0, 0, 0, 0, 0], "x=ND": [0, 1, 0, 0, 0, 0]}
    assert found.numbers == {"x": [None, None, None, 4.9, 19.8, 35]}
    assert "'lost' (1)" in found.notes
    with pytest.raises(InputError, match="'3,5' in row 2"):
        again(earlier, {"x": ["lost", "3,5", "1", "2", "3"]}, ["x=ND"])


@pytest.mark.parametrize(
    ("name", "cell"), [("x>3", "<0.5"), ("x>3", "ND"), ("x>3", "."), ("b", "ja")]
)
def test_a_rule_of_format_1_reads_only_what_it_did(name, cell):
    rules = [
        {"column": "x", "kind": "number", "cuts": ["3"], "decimal": "."},
        {"column": "b", "kind": "binary", "levels": ["0", "1"]},
    ]
    encoding = {"na": ["NA"], "missing": "unknown", "columns": rules, "responses": []}
    with pytest.raises(InputError, match="in row 4"):
        load_like({name[0]: ["1", "0", "1", cell]}, Settings.of("check"), encoding, [name])


def test_check_shows_both_spellings_of_an_outcome():
    table = study(0)[0].assign(y=lambda t: np.where(t.y, ">50K", "<=50K"))
    result = fourfold.mine(table, response="y=>50K")
    with pytest.raises(InputError, match=r"'>50K\.'.*'>50K'"):
        fourfold.check(result, table.assign(y=table.y + "."))


def test_fit_and_score_read_as_mine_does():
    table = study(1)[0]
    messy, clean = spelt(table.assign(y=table.y & table.z), "limits")
    messy["z"] = np.where(table.z, "X", "")
    for each in (messy, clean):
        each["x"] = np.where(np.arange(ROWS) % 9, each.x.astype(str), "ND")
    found, expected = (
        fourfold.score(each, fourfold.fit(each, response="y")).to_pandas()
        for each in (messy, clean)
    )
    assert found["probability"].tolist() == expected["probability"].tolist()
    assert "x=ND" in fourfold.fields(messy, response="y").terms["term"].tolist()
