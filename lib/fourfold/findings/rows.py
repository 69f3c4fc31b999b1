"""Bringing binned rows to one machine, whole or as a seeded sample.

Equal rows are stored once, with their count, and sorted by a hash of their content. So nothing that
follows depends on the order or the partitioning of the input.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fourfold.data.sets import Sets
from fourfold.data.types import Floats, Integers, Octets, Words
from fourfold.execution import Partitions, engine
from fourfold.execution.partitions import Key
from fourfold.findings.cohort_kernels import add_hashes

_BUCKETS = np.arange(256, dtype=np.uint64) << np.uint64(56)  # the least key of each, in a shuffle


@dataclass(frozen=True)
class Rows:
    """Some rows. Every array but `items` has them along its last axis."""

    items: Sets  # of each row, as predictors
    codes: Octets  # of the other predictors, and then of further binary variables
    values: Floats  # of the numbers and factors that have a role
    count: Floats  # how many equal rows each stands for
    key: Words  # a hash of all the above but the count

    @classmethod
    def of(cls, items: Sets, codes: Octets, values: Floats) -> "Rows":
        key = np.zeros(codes.shape[1], np.uint64)
        add_hashes(codes, values.view(np.uint64), items, key)
        return cls(items, codes, values, np.ones(len(key)), key)

    @classmethod
    def merged(cls, parts: Sequence["Rows"]) -> "Rows":
        """The distinct rows of all the parts, in the order of their keys."""
        rows = cls(
            Sets.concatenate([part.items for part in parts]),
            np.hstack([part.codes for part in parts]),
            np.hstack([part.values for part in parts]),
            np.hstack([part.count for part in parts]),
            np.hstack([part.key for part in parts]),
        )
        first, count = _distinct(rows.key, rows.count)
        return replace(rows.take(first), count=count)

    def take(self, at: Integers) -> "Rows":
        codes, values = self.codes.take(at, axis=1), self.values.take(at, axis=1)
        return Rows(self.items.take(at), codes, values, self.count[at], self.key[at])


def gather_rows(batches: Partitions[Rows], most: float) -> Rows | None:
    """The distinct rows of a table, or None as soon as it is plain that there are over `most`."""

    def merge(_: int, parts: Iterable[Rows | None]) -> Iterator[Rows | None]:
        """Merge whenever the waiting rows have doubled, so each is sorted only a few times."""
        waiting: list[Rows] = []
        for part in parts:
            if part is not None:
                waiting.append(part)
                if sum(len(each.key) for each in waiting) <= 2 * len(waiting[0].key) + 2**17:
                    continue
                waiting = [Rows.merged(waiting)]
            if part is None or len(waiting[0].key) > most:
                yield None
                return
        if waiting:
            rows = Rows.merged(waiting)
            yield rows if len(rows.key) <= most else None

    return next(merge(0, batches.map_partitions(merge).stream()))


class _Keys(NamedTuple):
    """The distinct keys of some rows that have the same chance to be drawn."""

    keys: Words
    rows: np.ndarray  # with each key
    chance: float


def sample_rows(batches: Partitions[Rows], chances: Callable[[Rows], Floats], seed: int) -> Rows:
    """A sample in which each row is kept with its own chance, independently of the others.

    Equal rows can be told apart only by their number, so a shuffle of the keys first counts them.
    """
    tasks = min(batches.count, len(_BUCKETS))

    def scatter(_: int, parts: Iterable[Rows]) -> Iterator[tuple[Key, _Keys]]:
        """The distinct keys of each chance, by bucket."""
        by_chance = defaultdict[float, list[Words]](list)
        for part in parts:
            own = chances(part).astype(np.float32)
            for chance in np.unique(own).tolist():
                by_chance[chance].append(part.key[own == chance])
        for chance, listed in by_chance.items():
            keys, count = np.unique(np.concatenate(listed), return_counts=True)
            count = count.astype(np.min_scalar_type(count.max()))
            ends = [*np.searchsorted(keys, _BUCKETS).tolist(), len(keys)]
            for at, (start, stop) in enumerate(pairwise(ends)):
                if start < stop:
                    yield (at % tasks, at), _Keys(keys[start:stop], count[start:stop], chance)

    def draw(parts: list[_Keys]) -> tuple[Words, Integers]:
        """The keys of one bucket that are in the sample, and how many rows of each."""
        chance = np.repeat([x.chance for x in parts], [len(x.keys) for x in parts])
        keys = np.concatenate([x.keys for x in parts])
        first, count = _distinct(keys, np.concatenate([x.rows for x in parts], dtype=np.int64))
        drawn = np.random.default_rng([seed, int(keys.min())]).binomial(count, chance[first])
        return keys[first[drawn > 0]], drawn[drawn > 0]

    drawn = batches.map_partitions(scatter).regroup(tasks).map(draw).gather()
    keys, count = map(np.concatenate, zip(*drawn))
    order = np.argsort(keys)
    with engine().broadcast(keys[order]) as chosen:
        rows = gather_rows(batches.map_partitions(lambda _, x: _among(chosen.value, x)), np.inf)
    assert rows is not None
    return replace(rows, count=count[order].astype(np.float64))


def _among(keys: Words, parts: Iterable[Rows]) -> Iterator[Rows]:
    """The rows that have one of some sorted keys. Their leading bits spare most rows the search."""
    bits = (8 * len(keys)).bit_length()
    shift, is_prefix = np.uint64(64 - bits), np.zeros(1 << bits, np.bool_)
    is_prefix[keys >> shift] = True
    for part in parts:
        at = np.flatnonzero(is_prefix.take((part.key >> shift).view(np.int64)))
        found = keys.take(np.searchsorted(keys, part.key[at]), mode="clip")
        yield part.take(at[found == part.key[at]])


def _distinct(keys: Words, count: np.ndarray) -> tuple[Integers, np.ndarray]:
    """A position of each distinct key, in ascending order of the keys, and its summed count."""
    order = np.argsort(keys)
    ordered = keys[order]
    first = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1])[: len(keys)])
    return order[first], np.add.reduceat(count[order], first) if len(keys) else count
