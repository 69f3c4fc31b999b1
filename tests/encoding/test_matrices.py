"""Matrices change only the speed: any table must read as it does one column at a time."""

import numpy as np
import pyarrow as pa
import pytest

import fourfold

MAKERS = [
    lambda rng, n: rng.normal(0, 50, n).round(rng.integers(4)),
    lambda rng, n: rng.normal(5, 1, n).astype(np.float32),
    lambda rng, n: rng.integers(0, rng.choice([2, 3, 9, 90, 10**6]), n),
    lambda rng, n: rng.permutation(n) + rng.choice([0, 2**60]),
    lambda rng, n: rng.random(n) < 0.3,
    lambda rng, n: rng.random(n) * (rng.random(n) < 0.2),
    lambda rng, n: rng.choice(["AA", "AG", "GG", "aa "], n),
    lambda rng, n: rng.choice([["no", "yes"], ["N", "Y"], ["nein", "ja"]][rng.integers(3)], n),
    lambda rng, n: [f"{x:.3f}" for x in rng.uniform(1, 900, n)],
    lambda rng, n: [f"{x:.{rng.choice([2, 3])}f}".replace(".", ",") for x in rng.uniform(1, 9, n)],
    lambda rng, n: [f"{x:,}" for x in rng.integers(0, 9000, n)],
    lambda rng, n: [f"{x:05}" for x in rng.integers(0, 40, n)],
    lambda rng, n: [f"2020-01-{x:02}" for x in rng.integers(1, 29, n)],
]
ODD_CELLS = [
    "",
    None,
    "NA",
    ".",
    " ",
    "-",
    "999",
    "-9",
    "ND",
    "<1",
    " 5",
    "1e2",
    "inf",
    "5.",
    "1-2",
]


def column(rng, rows):
    values = pa.array(MAKERS[rng.integers(len(MAKERS))](rng, rows))
    if rng.random() < 0.3:
        return pa.compute.if_else(rng.random(rows) < 0.1, None, values)
    cells = np.array(values.cast(pa.string()).to_pylist(), object)
    for odd in rng.choice(len(ODD_CELLS), rng.integers(3)):
        cells[rng.integers(rows, size=4)] = ODD_CELLS[odd]
    if rng.random() < 0.1:
        return pa.array(cells, pa.string()).dictionary_encode()
    return pa.array(cells, pa.large_string() if rng.random() < 0.2 else pa.string())


@pytest.mark.parametrize("seed", range(8))
def test_matrices_read_as_single_columns_do(loaded, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    rows = int(rng.choice([12, 90, 300]))
    monkeypatch.setattr("fourfold.io.table.BLOCK_ROWS", int(rng.choice([70, 1000])))
    data = {"y": np.arange(rows) % 2, "w": rng.integers(3, size=rows)}
    data |= {f"x{i}": column(rng, rows) for i in range(40)}
    options = [{}, {"missing": "absent"}, {"na": ["-9", "NA"], "bins": 3}, {"weight": "w"}][
        seed % 4
    ]

    def reading():
        described = fourfold.describe(data, **options).to_arrow().to_pylist()
        troubled = [row["column"] for row in described if row["trouble"]]
        found = loaded(data, ignore=troubled, **options)
        return described, found.values, found.numbers, found.notes, found.dataset.encoding

    together = reading()
    monkeypatch.setattr("fourfold.encoding.cells._MATRIX_TYPES", set())
    for found, expected in zip(together, reading()):
        assert found == expected
