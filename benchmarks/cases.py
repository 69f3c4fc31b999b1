"""The tables that are timed: public data where it is at hand, and generated shapes."""

import gzip
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

DATA = Path(os.environ.get("FOURFOLD_DATA", Path(__file__).resolve().parents[2] / "shared/data"))
ENDPOINTS = ("acu_", "chr_", "dev_", "dnt_", "mgr_")


@dataclass(frozen=True)
class Case:
    """A table of 0/1 columns, or of one list column. `responses` are prefixes, or one item."""

    load: Callable[[], pa.Table]
    responses: tuple[str, ...]
    support: int | str
    headline: bool = False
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


def sparse(rows: int = 1_000_000, items: int = 100_000, length: int = 10) -> pa.Table:
    """Baskets whose items follow Zipf's law. A fifth of them have the item y."""
    rng = np.random.default_rng(0)
    sizes = 1 + rng.poisson(length - 1, rows)
    drawn = (np.exp(rng.random(sizes.sum()) * np.log(items / 10 + 1)) * 10 - 9).astype(np.int32)
    starts = np.append(0, np.cumsum(sizes))
    drawn[starts[:-1][rng.random(rows) < 0.2]] = 0
    names = pa.array(["y", *(f"i{j}" for j in range(1, items + 2))])
    return pa.table({"items": pa.ListArray.from_arrays(starts.astype(np.int32), names.take(drawn))})


def shape(load: Callable[[], pa.Table], support: int | str, **options: Any) -> Case:
    return Case(load, ("y",), support, options=options, needs_data=False)


CASES = {
    "toxcast": Case(toxcast, ENDPOINTS, 70, True, 85),
    "liver": Case(lambda: toxcast("chr_liver"), ("chr_liver",), 60, True, 65),
    "chess": Case(lambda: baskets("chess"), ("1",), 400, True, 600),
    "connect": Case(lambda: baskets("connect"), ("127",), 12_000, True, 40_000),
    "retail": Case(lambda: baskets("retail"), ("39",), 3, True, 3),
    "tall": Case(lambda: generated(1_000_000, 120), ("y",), 800, True, needs_data=False),
    "wide": shape(lambda: generated(1000, 20_000, (0.005, 0.12)), 6),
    "sparse": shape(sparse, 3),
    "responses": shape(lambda: generated(20_000, 100, responses=50), 45),
    "unknowns": shape(lambda: generated(200_000, 120, (0.05, 0.45), unknown=0.3), 130),
    "rest": shape(lambda: generated(200_000, 120), 100, contrast="rest"),
    "auto": Case(toxcast, ENDPOINTS, "auto"),
}


def keywords(case: Case, table: pa.Table) -> dict[str, Any]:
    """The case's options for `fourfold.mine`. The job stops at the ranked patterns."""
    is_prefix = table.num_columns > 1
    response = [name + "*" * is_prefix for name in case.responses]
    job = {"response": response, "min_support": case.support, "max_findings": 0, "quiet": True}
    return job | case.options
