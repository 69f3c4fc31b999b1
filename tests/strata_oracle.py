"""Stratified tests by enumeration in exact integers, and small tables that have strata."""

import math
from dataclasses import replace

import numpy as np

from tables import dataset_of


def stratified_dataset(matrix, responses, columns, **layout):
    """`dataset_of`, with the stratum columns s0, s1, ... after it. A negative value is a blank."""
    values = [(i, value) for i, each in enumerate(columns) for value in np.unique(each[each >= 0])]
    flags = [columns[i] == value for i, value in values]
    dataset = dataset_of(np.column_stack([matrix, *flags]), responses, **layout)
    width = matrix.shape[1]
    variables = replace(
        dataset.variables,
        column=dataset.variables.column[:width] + [f"s{i}" for i, _ in values],
        role=np.array([*dataset.variables.role[:width], *["stratum"] * len(values)]),
    )
    return replace(dataset, variables=variables)


def exact_log_p(strata, alternative="two-sided"):
    """ln p of the summed a, from the number of ways in which each sum can come about."""
    ways, lowest, observed = [1], 0, 0
    for a, b, c, d in ([int(cell) for cell in cells] for cells in strata):
        values = range(max(0, a - d), a + min(b, c) + 1)
        own = [math.comb(a + b, x) * math.comb(c + d, a + c - x) for x in values]
        summed = [0] * (len(ways) + len(own) - 1)
        for i, earlier in enumerate(ways):
            for j, more in enumerate(own):
                summed[i + j] += earlier * more
        ways, lowest, observed = summed, lowest + values[0], observed + a
    at = observed - lowest
    tail = {
        "greater": ways[at:],
        "less": ways[: at + 1],
        "two-sided": [each for each in ways if each * 10**7 <= ways[at] * (10**7 + 1)],
    }[alternative]
    return math.log(sum(tail)) - math.log(sum(ways))


def mantel_haenszel(strata):
    above = sum(a * d / (a + b + c + d) for a, b, c, d in strata if a and d)
    below = sum(b * c / (a + b + c + d) for a, b, c, d in strata if b and c)
    return above / below if below else math.inf if above else math.nan
