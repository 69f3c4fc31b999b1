import numpy as np
import pytest

from fourfold.config import Settings
from fourfold.encoding.loading import load


class Loaded:
    """A dataset, unpacked for comparison."""

    def __init__(self, dataset):
        self.dataset, variables = dataset, dataset.variables
        blocks = dataset.blocks.gather()
        matrix = np.concatenate([block.to_matrix(range(len(variables))) for block in blocks])
        self.values = {name: matrix[:, i].tolist() for i, name in enumerate(variables.name)}
        self.names = variables.name
        self.roles = dict(zip(variables.name, variables.role))
        self.kinds = dict(zip(variables.column, variables.kind))
        self.left_out = {each.column: each.why for each in dataset.left_out}
        self.notes = " ".join(dataset.notes)
        self.design = dataset.design
        numbers = np.concatenate([block.values for block in blocks], axis=1)
        self.measured = {each.column: each for each in dataset.measured}
        self.numbers = {
            name: [None if np.isnan(value) else value for value in row.tolist()]
            for name, row in zip(self.measured, numbers, strict=True)
        }
        assert list(self.measured) == sorted(self.measured)
        assert variables.name == sorted(set(variables.name))
        assert dataset.rows == len(matrix)
        for value, counts in [(1, variables.ones), (0, variables.zeros), (-1, variables.unknown)]:
            assert counts.tolist() == (matrix == value).sum(axis=0).tolist()

    def of_role(self, role):
        return [name for name in self.names if self.roles[name] == role]


@pytest.fixture
def unpacked():
    return Loaded


@pytest.fixture
def loaded():
    """Load with `y` as the response, unless another is given."""
    return lambda data, **options: Loaded(
        load(data, Settings.of("mine", **{"response": "y"} | options))
    )


@pytest.fixture
def write(tmp_path):
    def written(content, name="table.csv", encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return written


@pytest.fixture
def small_blocks(monkeypatch):
    """Blocks of 7 rows, so that a small table on the driver has many pieces."""
    monkeypatch.setattr("fourfold.io.table.BLOCK_ROWS", 7)
