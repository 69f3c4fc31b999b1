import os

import numpy as np
import pyarrow as pa
import pytest

from fourfold.cluster import handover


@pytest.mark.parametrize("size", [0, 3, 400_000])
def test_values_come_back_equal_aligned_and_writable(tmp_path, size):
    rng = np.random.default_rng(size)
    arrays = [
        rng.integers(0, 9, size).astype(np.int8),
        rng.random((size, 2)),
        np.asfortranarray(rng.random((size, 2))),
        np.arange(2 * size)[::2],
    ]
    batch = pa.record_batch({"x": ["a", None]})
    path = handover.write([{"arrays": arrays}, None, batch], str(tmp_path))
    first, second, third = handover.read(path)
    os.unlink(path)

    assert (second, third) == (None, batch)
    for read, written in zip(first["arrays"], arrays, strict=True):
        np.testing.assert_array_equal(read, written, strict=True)
        assert read.flags.aligned and read.flags.writeable


def test_a_reader_cannot_change_what_others_read(tmp_path):
    path = handover.write([np.zeros(1_000_000)], str(tmp_path))
    handover.read(path)[0][:] = 1
    assert not handover.read(path)[0].any()


def test_no_values(tmp_path):
    assert handover.read(handover.write([], str(tmp_path))) == []
