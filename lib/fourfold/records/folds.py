"""Deal the records of each category evenly into folds, the same under any partitioning."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fourfold.config import Settings
from fourfold.execution import Partitions
from fourfold.records.study import Records, Study

_PERIOD = 2**14  # rounds of dealing after which the same orders come again


class Folded(NamedTuple):
    records: Records
    fold: NDArray[np.int32]

    def training(self, held_out: int) -> Records:
        """The records of the other folds: all of them, if `held_out` is past the last."""
        return self.records.only(self.fold != held_out)


def folded(seen: Study, settings: Settings) -> Partitions[Folded]:
    """The records are lined up by category. Each run of `folds` is dealt out in a seeded order."""
    folds, seed, sizes = settings.folds, settings.seed, np.array(list(seen.categories.values()))
    rounds = min(_PERIOD, -(-seen.used // folds))

    def by_category(records: Records) -> NDArray[np.int64]:
        return records.sizes(len(sizes))

    def deal(piece: tuple[NDArray[np.int64], Records]) -> Folded:
        earlier, records = piece
        here = by_category(records)
        lined_up = np.argsort(records.category, kind="stable")[len(records.category) - here.sum() :]
        firsts = np.cumsum(sizes) - sizes + earlier - (np.cumsum(here) - here)
        places = np.repeat(firsts, here) + np.arange(len(lined_up))
        orders = np.random.default_rng(seed).random((rounds, folds)).argsort(axis=1)
        fold = np.full(len(records.category), -1, np.int32)
        fold[lined_up] = orders.take(places % orders.size)
        return Folded(records, fold)

    return seen.records.with_offsets(by_category).map(deal)
