"""The tables that are timed: public data where it is at hand, and generated shapes."""

import gzip
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

import fourfold

DATA = Path(os.environ.get("FOURFOLD_DATA", Path(__file__).resolve().parents[2] / "shared/data"))
ENDPOINTS = ("acu_", "chr_", "dev_", "dnt_", "mgr_")


@dataclass(frozen=True)
class Case:
    """A table of 0/1 columns, or of one list column. `responses` are prefixes, or one item."""

    load: Callable[[], pa.Table]
    responses: tuple[str, ...]
    support: int | str
    fpgrowth_support: int | None = None  # where Spark ML finishes in minutes, not hours
    options: dict[str, Any] = field(default_factory=dict)
    needs_data: bool = True


def toxcast(only: str | None = None) -> pa.Table:
    table = pyarrow.csv.read_csv(DATA / "toxcast/joined.csv.gz")
    names = table.column_names[3:]
    return table.select([n for n in names if not only or n == only or not n.startswith(ENDPOINTS)])


def baskets(name: str) -> pa.Table:
    with gzip.open(DATA / f"baskets/{name}.dat.gz", "rt") as lines:
        return pa.table({"items": [line.split() for line in lines]})


def generated(
    rows: int,
    columns: int,
    densities: tuple[float, float] = (0.02, 0.3),
    responses: int = 1,
    unknown: float = 0.0,
    seed: int = 0,
) -> pa.Table:
    """Independent columns of evenly spaced densities. A response is 1 in a fifth of the rows."""
    rng = np.random.default_rng(seed)

    def column(density: float) -> pa.Array:
        values = (rng.random(rows, np.float32) < density).view(np.int8)
        return pa.array(values, mask=rng.random(rows, np.float32) < unknown if unknown else None)

    ys = {f"y{j}": column(0.2) for j in range(responses)}
    return pa.table(
        ys | {f"x{j}": column(p) for j, p in enumerate(np.linspace(*densities, columns))}
    )


def sparse(
    rows: int = 1_000_000, items: int = 100_000, length: int = 10, seed: int = 0
) -> pa.Table:
    """Baskets whose items follow Zipf's law. A fifth of them have the item y."""
    rng = np.random.default_rng(seed)
    sizes = 1 + rng.poisson(length - 1, rows)
    drawn = (np.exp(rng.random(sizes.sum()) * np.log(items / 10 + 1)) * 10 - 9).astype(np.int32)
    starts = np.append(0, np.cumsum(sizes))
    drawn[starts[:-1][rng.random(rows) < 0.2]] = 0
    names = pa.array(["y", *(f"i{j}" for j in range(1, items + 2))])
    return pa.table({"items": pa.ListArray.from_arrays(starts.astype(np.int32), names.take(drawn))})


def shape(load: Callable[[], pa.Table], support: int | str, **options: Any) -> Case:
    return Case(load, ("y",), support, options=options, needs_data=False)


CASES = {
    "toxcast": Case(toxcast, ENDPOINTS, 70, 85),
    "liver": Case(lambda: toxcast("chr_liver"), ("chr_liver",), 60, 65),
    "chess": Case(lambda: baskets("chess"), ("1",), 400, 600),
    "connect": Case(lambda: baskets("connect"), ("127",), 12_000, 40_000),
    "retail": Case(lambda: baskets("retail"), ("39",), 3, 3),
    "tall": Case(lambda: generated(1_000_000, 120), ("y",), 800, needs_data=False),
    "wide": shape(lambda: generated(1000, 20_000, (0.005, 0.12)), 6),
    "sparse": shape(sparse, 3),
    "responses": shape(lambda: generated(20_000, 100, responses=50), 45),
    "unknowns": shape(lambda: generated(200_000, 120, (0.05, 0.45), unknown=0.3), 130),
    "rest": shape(lambda: generated(200_000, 120), 100, contrast="rest"),
    "square": shape(lambda: generated(10_000, 400), 40),
    "auto": Case(toxcast, ENDPOINTS, "auto"),
}


DRAWN = ["toxcast", "endpoint", "chess", "connect", "mushroom", "retail", "T10I4D100K"]
DRAWN_SHAPES = ["tall", "wide", "sparse", "responses", "unknowns", "rest"]


def drawn(name: str, rng: np.random.Generator) -> Case:
    """A case with a random response or seed. A random limit on patterns sets its support."""
    table, responses = _drawn_table(name, rng)
    options = {"contrast": "rest"} if name == "rest" else {}
    case = Case(lambda: table, responses, 2, options=options)
    try:
        fourfold.mine(table, **keywords(case, table), max_patterns=int(2e5 * 10 ** rng.random()))
    except fourfold.InputError as refusal:  # which names the lowest support that fits
        return replace(case, support=int(re.search(r"--min-support (\d+)", str(refusal))[1]))
    return case


def _drawn_table(name: str, rng: np.random.Generator) -> tuple[pa.Table, tuple[str, ...]]:
    seed, scale = int(rng.integers(2**31)), rng.uniform(0.7, 1.4)
    shapes = {
        "tall": lambda: generated(int(500_000 * scale), 120, seed=seed),
        "wide": lambda: generated(1000, int(20_000 * scale), (0.005, 0.12), seed=seed),
        "sparse": lambda: sparse(int(1_000_000 * scale), seed=seed),
        "responses": lambda: generated(20_000, 100, responses=int(40 * scale), seed=seed),
        "unknowns": lambda: generated(200_000, 120, (0.05, 0.45), unknown=0.3 * scale, seed=seed),
        "rest": lambda: generated(200_000, 120, (0.02, 0.3 * scale), seed=seed),
    }
    if name in shapes:
        return shapes[name](), ("y",)
    if name == "toxcast":
        return toxcast(), tuple(rng.choice(ENDPOINTS, rng.integers(2, 6), replace=False).tolist())
    if name == "endpoint":
        table = toxcast()
        names = [each for each in table.column_names if each.startswith(ENDPOINTS)]
        chosen = str(rng.choice([x for x in names if table[x].to_pylist().count(1) >= 100]))
        return toxcast(chosen), (chosen,)
    table = baskets(name)
    counts = table["items"].combine_chunks().flatten().value_counts().to_pylist()
    shares = {each["values"]: each["counts"] / len(table) for each in counts}
    items = sorted((item for item in shares if shares[item] < 0.75), key=shares.get)
    return table, (str(rng.choice([x for x in items if shares[x] > shares[items[-1]] / 4])),)


def keywords(case: Case, table: pa.Table) -> dict[str, Any]:
    """The case's options for `fourfold.mine`. The job stops at the ranked patterns."""
    is_prefix = table.num_columns > 1
    response = [name + "*" * is_prefix for name in case.responses]
    job = {"response": response, "min_support": case.support, "max_findings": 0, "quiet": True}
    return job | case.options
