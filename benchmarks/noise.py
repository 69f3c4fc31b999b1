"""How often each recipe makes a discovery where there is none to make."""

import numpy as np
import pyarrow as pa

import fourfold
from cases import generated
from measure import header, row

RUNS = 200
PUBLISHED = {"test": "chi2", "family": "mined"}  # its miner gives the same patterns as the default


def false_discoveries(_: list[str]) -> None:
    header("rows × variables", "density", "support", "published", "default", "permutation")
    for rows, columns, density, support in [
        (200, 30, 0.3, 5),
        (500, 100, 0.1, 5),
        (2000, 60, 0.2, 20),
    ]:
        tables = [generated(rows, columns, (density, density), seed=seed) for seed in range(RUNS)]
        recipes = [PUBLISHED, {}, {"correction": "permutation", "permutations": 199}]
        rates = [
            np.mean([_finds(table, support, recipe) for table in tables]) for recipe in recipes
        ]
        row(f"{rows:,} × {columns}", str(density), support, *(f"{rate:.1%}" for rate in rates))


def _finds(table: pa.Table, support: int, recipe: dict) -> bool:
    job = {"response": "y0", "min_support": support, "max_findings": 0, "quiet": True}
    return fourfold.mine(table, **job, **recipe).run["significant"] > 0
