"""Rules for the column y of CSV files: `rule_peers.py subdisc|beam RULES FILE...`

It runs in an environment with NumPy 1, pysubdisc and pysubgroup, and writes each file's rules and
seconds beside it. Both list many near copies of their best rule, so a rule is passed over if it
shares over half of its rows with a better one.
"""

import json
import sys
import time
from pathlib import Path

import pandas as pd

DEPTH = 3


def subdisc(table):
    import pysubdisc

    flags = [name for name in table if name != "y" and table[name].nunique() == 2]
    nominal = table.astype(dict.fromkeys(flags, bool))
    if table.y.nunique() == 2:
        search = pysubdisc.singleNominalTarget(nominal.astype({"y": str}), "y", "1")
        search.qualityMeasure = "BINOMIAL"
    else:
        search = pysubdisc.singleNumericTarget(nominal, "y")
    search.searchDepth, search.numericStrategy = DEPTH, "NUMERIC_BEST"
    search.qualityMeasureMinimum = 0
    started = time.perf_counter()
    search.run(verbose=False)
    seconds = time.perf_counter() - started
    listed = search.asDataFrame().Conditions
    parts = [[each.replace("'", "").split(" ") for each in x.split(" AND ")] for x in listed]
    return parts, seconds


def beam(table):
    import pysubgroup as ps

    binary = table.y.nunique() == 2
    started = time.perf_counter()
    selectors = ps.create_selectors(table, nbins=8, intervals_only=False, ignore=["y"])
    target = ps.BinaryTarget("y", 1) if binary else ps.NumericTarget("y")
    quality = ps.StandardQF(0.5) if binary else ps.StandardQFNumeric(0.5)
    task = ps.SubgroupDiscoveryTask(table, target, selectors, quality, 60, DEPTH)
    results = ps.BeamSearch(60).execute(task).results
    seconds = time.perf_counter() - started

    def parts(selector):
        if isinstance(selector, ps.EqualitySelector):
            return selector.attribute_name, "=", selector.attribute_value
        if selector.upper_bound == float("inf"):
            return selector.attribute_name, ">=", selector.lower_bound
        return selector.attribute_name, "<=", selector.upper_bound - 1e-9

    return [[parts(each) for each in result[1].selectors] for result in results], seconds


def condition(table, column, operator, value):
    """Its spelling, and its rows."""
    if operator == ">=":
        return f"{column}>{float(value) - 1e-9}", table[column] >= float(value)
    if operator == "<=":
        return f"{column}<={value}", table[column] <= float(value)
    return f"{column}={value}", table[column].astype(str) == str(value)


def distinct(table, rules, most):
    kept = []
    for rule in rules:
        names, masks = zip(*(condition(table, *each) for each in rule))
        rows = pd.concat(masks, axis=1).all(axis=1)
        if all((rows & other).sum() <= min(rows.sum(), other.sum()) / 2 for _, other in kept):
            kept.append((list(names), rows))
        if len(kept) == most:
            break
    return [names for names, _ in kept]


if __name__ == "__main__":
    for path in map(Path, sys.argv[3:]):
        data = pd.read_csv(path)
        found, taken = {"subdisc": subdisc, "beam": beam}[sys.argv[1]](data)
        answer = [distinct(data, found, int(sys.argv[2])), taken]
        path.with_suffix(".json").write_text(json.dumps(answer))
