"""Columns of lists give the same bits whether kernels or NumPy place them."""

import numpy as np
import pytest


@pytest.mark.parametrize("kernels_from", [1, 10**9])
def test_each_item_is_set_in_the_rows_that_list_it(loaded, monkeypatch, kernels_from):
    monkeypatch.setattr("fourfold.encoding.encoder.KERNELS_FROM", kernels_from)
    monkeypatch.setattr("fourfold.io.table.BLOCK_ROWS", 600)
    rng = np.random.default_rng(0)
    items = ["y", "NA", "unwanted", None, *(f"i{i}" for i in range(400))]
    baskets = [
        [items[i] for i in rng.zipf(1.3, rng.integers(9)) % len(items) - 1] for _ in range(1700)
    ]
    found = loaded({"items": [*baskets, None]}, ignore="unwanted")
    wanted = {item for basket in baskets for item in basket} - {"NA", "unwanted", None}
    assert found.values == {x: [int(x in basket) for basket in [*baskets, []]] for x in wanted}
    assert all(len(b.ones.dense) and len(b.ones.sparse) for b in found.dataset.blocks.gather())
