"""Mirror images: two variables of one column, each of which is 1 exactly where the other is 0."""

from collections.abc import Iterable

from fourfold.config import Settings
from fourfold.data.dataset import Dataset
from fourfold.data.patterns import Patterns
from fourfold.mining.counting import count


def mirrors(dataset: Dataset, wanted: Iterable[int], settings: Settings) -> dict[int, int]:
    """The first mirror image of each wanted variable that has one with the same role."""
    variables, pairs = dataset.variables, []
    for i in sorted(set(wanted)):
        swapped = (variables.ones == variables.zeros[i]) & (variables.zeros == variables.ones[i])
        pairs += [
            (i, j)
            for j in swapped.nonzero()[0].tolist()
            if (variables.column[j], variables.role[j]) == (variables.column[i], variables.role[i])
            and j != i
        ]
    if not pairs:
        return {}
    patterns = Patterns.of(([i], [j]) for i, j in pairs)
    cells = count(dataset, patterns, "rest", settings.broadcast_limit).cells.tolist()
    return {
        i: j
        for (i, j), table in reversed(list(zip(pairs, cells)))
        if table == [0, variables.ones[i], variables.zeros[i], 0]
    }
