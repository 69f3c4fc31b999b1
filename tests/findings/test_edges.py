"""Awkward tables and any mix of options get a sensible answer or one clear error."""

import json
import math
import re

import numpy as np
import pandas as pd
import pytest

import fourfold
from fourfold import InputError

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

_OPTIONS = [
    (0.3, "adjust", [["z"], ["site"], ["z", "twin"], ["same", "site"], ["void"], ["spike"]]),
    (0.2, "time", ["days"]),
    (0.25, "treatment", ["arm"]),
    (0.25, "subject", ["person"]),
    (0.15, "weight", ["copies"]),
    (0.2, "strata", ["centre", "@known", "pair", "height"]),
    (0.2, "holdout", [0.01, 0.3, 0.5, 0.99]),
    (0.15, "alternative", ["greater", "less"]),
    (0.2, "missing", ["absent", "flag"]),
    (0.1, "max_explanatory", [1, 2]),
    (0.1, "max_findings", [0, 1]),
    (0.1, "alpha", [0.9]),
]


def awkward_table(rng, rows, outcome, strength):
    """Explanatory columns of every kind, columns for every role, and a response `y`."""
    table = pd.DataFrame(
        {
            "flag": rng.integers(0, 2, rows),
            "rare": (rng.random(rows) < 0.1).astype(int),
            "colour": rng.choice(["red", "green", "blue"], rows),
            "stage": rng.integers(1, 5, rows),
            "level": rng.normal(size=rows).round(2),
            "oxygen": np.minimum(100, rng.normal(101, 4, rows)).round(),
            "wild": np.where(rng.random(rows) < 0.2, np.inf, rng.normal(size=rows)),
            "nothing": np.nan,
            "z": rng.normal(size=rows),
            "site": rng.choice(["n", "s", "w"], rows),
            "same": 1,
            "void": np.nan,
            "spike": np.where(rng.random(rows) < 0.9, 0, rng.choice([1.5, 1e9, -np.inf], rows)),
            "days": rng.integers(0, rng.choice([2, 5, 500]), rows),
            "arm": rng.integers(0, 2, rows),
            "person": rng.integers(0, rng.choice([2, 6, 1 + rows // 2]), rows),
            "copies": rng.integers(0, rng.choice([2, 4, 30]), rows),
            "centre": rng.choice(["a", "b", "c"], rows),
            "pair": [f"p{i // 2}" for i in range(rows)],
            "height": rng.normal(size=rows),
        }
    )
    table["twin"] = 2 * table["z"]
    t = table.astype({"flag": bool, "rare": bool, "arm": bool})
    causes = [t.flag, t.rare, t.colour != "red", t.stage, t.level, t.oxygen, t.wild > 0, t.z]
    causes += [t.flag & (t.level > 0), t.flag & t.arm, t.level * t.arm, t.arm]
    signal = sum(s * causes[i].astype(float) for i, s in strength.items())
    y = signal - signal.mean() + rng.logistic(size=rows)
    exact = signal.to_numpy()
    outcomes = [y > 0, y > 3, exact > exact.mean(), y, np.maximum(y, 0).round(1), y * 1e-9]
    outcomes += [exact + 0.5, np.where(y > 2, np.inf, y), np.where(y > 0, "high", "low")]
    table["y"] = outcomes[outcome]
    for name in table.columns.difference(["copies", "pair"]):
        if rng.random() < 0.15:
            table[name] = table[name].mask(rng.random(rows) < rng.choice([0.1, 0.5]))
    return table


def awkward_case(seed):
    """Two tables from one population, and the options for `mine`."""
    rng = np.random.default_rng(seed)
    options = {
        name: values[rng.integers(len(values))]
        for chance, name, values in _OPTIONS
        if rng.random() < chance
    }
    outcome = rng.integers(3 if "time" in options else 9)
    strength = {int(i): rng.choice([-40, -3, 3, 40]) for i in rng.choice(12, rng.integers(1, 4))}
    sizes = rng.choice([2, 3, 5, 10, 30, 100, 300, 300, 300], 2)
    tables = [awkward_table(rng, rows, outcome, strength) for rows in sizes]
    chosen = [c for c in tables[0].columns[:8] if rng.random() < 0.7]
    if "level" in chosen and rng.random() < 0.2:
        options["cut"] = {"level": "-0.5,0,9"}
    if "rare" in chosen and rng.random() < 0.2:
        options["negate"] = ["rare", "colour"] if "colour" in chosen else "rare"
    named = [options.get(role) for role in ("time", "treatment", "subject", "weight", "strata")]
    kept = ["y", *chosen, *options.get("adjust", ()), *(c for c in named if c in tables[0])]
    return tables[0][kept], tables[1][kept], options | {"response": "y", "auto_patterns": 200}


def assert_sensible(row):
    """No figure is missing, and the direction, the two figures and the effect agree."""
    figures = [
        row[name] for name in ("observed", "expected", "effect_low", "effect", "effect_high")
    ]
    assert all(each is not None and math.isfinite(each) for each in figures), row
    assert row["effect_low"] <= row["effect"] <= row["effect_high"], row
    assert 0 <= row["p_value"] <= 1 and row["rows"] > 0, row
    neutral = 0 if row["effect_kind"] == "difference" else 1
    against = neutral if row["effect_elsewhere"] is None else row["effect_elsewhere"]
    sign = 1 if row["direction"] == "more" else -1
    agree = sign * (row["effect"] - against), sign * (row["observed"] - row["expected"])
    assert min(agree) > 0 if row["significant"] else min(agree) > -1e-6, row


def run_case(seed):
    first, second, options = awkward_case(seed)
    try:
        result = fourfold.mine(first, quiet=True, **options)
    except InputError as error:
        return str(error)
    json.dumps(result.run, allow_nan=False)
    assert not re.search(r"\bnan\b", result.summary())
    assert np.isfinite(result.to_arrow("patterns")["log10_p"].to_numpy()).all()
    for row in result.to_arrow("findings").to_pylist():
        assert_sensible(row)
        assert row["q_value"] <= options.get("alpha", 0.05)
        assert row["direction"] != {"greater": "less", "less": "more"}.get(
            options.get("alternative")
        )
    for recheck in ("findings", "patterns"):
        try:
            checks = fourfold.check(result, second, recheck=recheck, quiet=True).to_arrow()
        except InputError as error:
            return str(error)
        for row in checks.to_pylist():
            assert 0 <= row["q_value"] <= 1
            if recheck == "findings" and row["verdict"] != "untestable":
                assert_sensible(row)
    return len(result.to_arrow("findings"))


@pytest.mark.parametrize("seed", [*range(50), 88, 115, 121, 173, 303, 474])
def test_random_tables_and_options(seed):
    run_case(seed)


@pytest.mark.parametrize("rows", range(2, 11))
@pytest.mark.parametrize("options", [{}, {"adjust": "z"}, {"time": "z"}, {"treatment": "arm"}])
def test_a_table_of_a_few_rows(rows, options):
    at = np.arange(rows)
    table = {"y": at % 2, "x": at % 2, "level": at**2 / 3, "z": at + 0.5, "arm": at >= rows // 2}
    result = fourfold.mine(table, response="y", quiet=True, **options)
    json.dumps(result.run, allow_nan=False)
    assert not re.search(r"\bnan\b", result.summary())
    for row in result.to_arrow("findings").to_pylist():
        assert_sensible(row)


@pytest.mark.parametrize(("shift", "is_found"), [(2.2, True), (0.0, False)])
def test_a_code_is_compared_with_all_the_rows_that_have_a_number(shift, is_found):
    rng = np.random.default_rng(5)
    crp, refused = rng.gamma(2, 4, 4000).round(1), rng.random(4000) < 0.1
    y = rng.random(4000) < 1 / (1 + np.exp(2 - 2 * (crp > 8) - shift * refused))
    table = pd.DataFrame({"y": y, "crp": np.where(refused, "refused", crp.astype(str))})
    found = fourfold.mine(table, response="y").findings
    effects = {" + ".join(rule): effect for rule, effect in zip(found.explanatory, found.effect)}
    assert ("crp=refused" in effects) == is_found
    assert sum(name.startswith("crp>") for name in effects) == 1
    if is_found:
        odds = [y[rows].mean() / (1 - y[rows].mean()) for rows in (refused, ~refused)]
        assert effects["crp=refused"] == pytest.approx(odds[0] / odds[1], rel=1e-4)


@pytest.mark.parametrize("cases", [3, 4])
def test_a_few_cases_suffice_for_a_pair_that_predicts_every_row(cases):
    # Its exact p is 1 / C(300, cases), about 2e-7 or less, and there are 760 such pairs.
    flags = np.random.default_rng(cases).random((20, 300)) < 0.3
    flags[1] &= ~flags[0]
    flags[:2, :cases] = True
    table = {f"x{i}": each for i, each in enumerate(flags)} | {"y": np.arange(300) < cases}
    findings = fourfold.mine(table, response="y", min_support=100).findings
    assert list(map(list, findings["explanatory"])) == [["x0", "x1"]]
