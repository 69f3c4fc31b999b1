"""Generated tables of the kinds that analysts have, each with a few planted effects."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

OUTCOMES = {
    "binary": {"response": "died"},
    "numeric": {"response": "score"},
    "survival": {"response": "event", "time": "years"},
    "trial": {"response": "relapse", "treatment": "arm"},
}


def write(table: pa.Table, folder: Path) -> Path:
    """As a CSV file with no quotes or, if its one column is a list, as a file of baskets."""
    if table.num_columns > 1:
        options = pyarrow.csv.WriteOptions(quoting_style="none")
        pyarrow.csv.write_csv(table, folder / "table.csv", options)
        return folder / "table.csv"
    (folder / "table.dat").write_text("\n".join(pc.binary_join(table[0], " ").to_pylist()))
    return folder / "table.dat"


def mixed(rows: int, columns: int, seed: int, outcome: str = "binary") -> pa.Table:
    """Numbers, flags and categories in equal parts, a fifth of them with blanks, and an outcome.

    The outcome goes with a trend, a level, a flag with a cut, and two flags.
    """
    rng = np.random.default_rng(seed)
    levels = pa.array(["north", "south", "east", "west", "centre", "coast"])
    table = {}
    for j in range(columns):
        blank = rng.random(rows) < 0.08 if j >= 12 and j % 5 == 0 else None
        if j % 3 == 0:
            values = rng.lognormal(2, 0.7, rows) if j % 2 else rng.normal(60, 12, rows)
            table[f"lab{j}"] = pa.array(values.round(1), mask=blank)
        elif j % 3 == 1:
            flags = rng.random(rows) < rng.uniform(0.3 if j < 12 else 0.03, 0.5)
            table[f"flag{j}"] = pa.array(flags.view(np.int8), mask=blank)
        else:
            table[f"group{j}"] = levels.take(pa.array(rng.integers(0, 3 + j % 4, rows), mask=blank))
    x = {name: np.asarray(table[name]) for name in list(table)[:12]}
    marked = (x["lab3"] > rng.uniform(6, 11)) & (x["flag1"] == 1)
    effect = 0.03 * (x["lab0"] - 60) + 0.6 * (x["group2"] == "east") + 1.1 * marked
    effect += 0.8 * (x["flag4"] & x["flag7"])
    outcomes = _outcomes(effect, marked, rng)
    return pa.table({name: outcomes[name] for name in OUTCOMES[outcome].values()} | table)


def numbers(rows: int, columns: int, seed: int) -> pa.Table:
    """Expression of genes. `died` goes with one of them."""
    rng = np.random.default_rng(seed)
    values = rng.normal(8, 2, (columns, rows)).round(3)
    died = rng.logistic(size=rows) < 0.9 * (values[rng.integers(columns)] - 8)
    return pa.table({"died": died.view(np.int8)} | {f"gene{j}": x for j, x in enumerate(values)})


def genotypes(rows: int, columns: int, seed: int) -> pa.Table:
    """Counts of the minor allele. `died` goes with one locus."""
    rng = np.random.default_rng(seed)
    frequency = np.append(0.3, rng.uniform(0.05, 0.5, columns - 1))[:, None].astype(np.float32)
    alleles = (rng.random((columns, rows), np.float32) < frequency for _ in range(2))
    counts = sum(each.view(np.int8) for each in alleles)
    died = rng.logistic(size=rows) < 0.8 * counts[0] - 1.2
    return pa.table({"died": died.view(np.int8)} | {f"rs{j}": x for j, x in enumerate(counts)})


def notes(rows: int, seed: int, words: int = 20_000) -> pa.Table:
    """An age and a note of about 15 words, which follow Zipf's law. `died` goes with three."""
    rng = np.random.default_rng(seed)
    starts = np.append(0, np.cumsum(1 + rng.poisson(14, rows)))
    drawn = (np.exp(rng.random(starts[-1]) * np.log(words / 10 + 1)) * 10 - 10).astype(np.int32)
    letters = rng.choice(list("abcdefghijklmnopqrstuvwxyz"), (words + 1, 7))
    vocabulary = pa.array(map("".join, letters))
    lists = pa.ListArray.from_arrays(starts.astype(np.int32), vocabulary.take(drawn))
    age, planted = rng.normal(60, 12, rows).round(), np.isin(drawn, rng.choice(40, 3))
    effect = 0.03 * (age - 60) + np.add.reduceat(planted, starts[:-1], dtype=float) - 1.5
    died = (rng.logistic(size=rows) < effect).view(np.int8)
    return pa.table({"died": died, "age": age, "note": pc.binary_join(lists, " ")})


def _outcomes(effect: np.ndarray, marked: np.ndarray, rng: np.random.Generator) -> dict:
    """One outcome of each kind. The treatment helps only the `marked` rows."""
    rows = len(effect)
    death, follow_up = rng.exponential(np.exp(3 - effect)), rng.uniform(3, 8, rows)
    treated = rng.random(rows) < 0.5
    return {
        "died": (rng.logistic(size=rows) < effect - 2).view(np.int8),
        "score": (50 + 5 * effect + rng.normal(0, 10, rows)).round(1),
        "event": (death <= follow_up).view(np.int8),
        "years": np.minimum(death, follow_up).round(2),
        "arm": np.where(treated, "drug", "placebo"),
        "relapse": (rng.logistic(size=rows) < effect - 1 - 1.2 * (treated & marked)).view(np.int8),
    }
