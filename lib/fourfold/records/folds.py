"""Stratified folds, and the sample of the records that a regression learns from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from fourfold import text
from fourfold.config import Settings
from fourfold.data.types import Floats
from fourfold.errors import InputError
from fourfold.execution import Partitions, in_threads
from fourfold.records.study import Records, Study
from fourfold.records.terms import Field, Finding, Places

_BALANCED = 2**14  # subjects
_PERIOD = 2**14  # groups of records after which the same orders of the folds come again


class Folded(NamedTuple):
    """A batch of records, and the fold of each: −1 for a record with no category."""

    records: Records
    fold: NDArray[np.int32]


@dataclass(frozen=True)
class Sample:
    """Records that have a category, on the driver. Its arrays run over all the batches."""

    batches: list[Folded]
    rates: Floats  # the share of each category's records that was drawn
    folds: int

    @classmethod
    def of(cls, folds: Partitions[Folded], study: Study, most: int, settings: Settings) -> "Sample":
        """All the records or else about `most`, drawn from the largest categories first."""
        sizes = np.array([*study.categories.values()])
        caps = np.sort(np.append(0, sizes))
        cap = np.interp(most, np.minimum(caps[:, None], sizes).sum(axis=1), caps)
        rates, seed = np.minimum(1, cap / sizes), settings.seed

        def drawn(batch: tuple[int, Folded]) -> list[Folded]:
            before, (records, fold) = batch
            numbers = before + np.arange(len(fold), dtype=np.float64)
            kept = (fold >= 0) & (draws(numbers, seed) < rates[records.category])
            return [Folded(records.take(kept), fold[kept])] if kept.any() else []

        numbered = folds.with_offsets(lambda batch: len(batch.fold))
        return cls(numbered.flat_map(drawn).gather(), rates, settings.folds)

    @property
    def categories(self) -> int:
        return len(self.rates)

    @cached_property
    def category(self) -> NDArray[np.int32]:
        return np.concatenate([records.category for records, _ in self.batches])

    @cached_property
    def fold(self) -> NDArray[np.int32]:
        return np.concatenate([fold for _, fold in self.batches])

    @cached_property
    def mass(self) -> Floats:
        """Weights that undo the unequal rates, and average 1."""
        inverse = 1 / self.rates[self.category]
        return inverse / inverse.mean()

    @property
    def subject(self) -> Floats | None:
        subjects = [x.subject for x, _ in self.batches if x.subject is not None]
        return np.concatenate(subjects) if subjects else None

    def numbers(self, fields: Sequence[Field]) -> Iterator[Floats]:
        """For each field, each record's number or NaN."""
        return map(np.concatenate, zip(*(x.batch.numbers(fields) for x, _ in self.batches)))

    def places(self, field: Field) -> Places:
        """Each record's term of a field that is binary or a category."""
        return np.concatenate([x.batch.single[field.name] for x, _ in self.batches])

    def presence(self, fields: Sequence[Field | Finding]) -> sparse.csr_array:
        """[records, terms], in single precision to save memory."""
        parts = in_threads(lambda x: x.records.batch.presence(fields, np.float32), self.batches)
        return parts[0] if len(parts) == 1 else sparse.vstack(parts, format="csr")


def assign_folds(study: Study, settings: Settings) -> Partitions[Folded]:
    """Divide each category evenly among the folds, the same way under any partitioning.

    The records are sorted by category, and each group of `folds` gets the folds in a random order.
    """
    if study.subject:
        return _folds_of_subjects(study, settings)
    folds, seed, sizes = settings.folds, settings.seed, np.array(list(study.categories.values()))
    _refuse_too_few(study.used, "record", folds)
    groups = min(_PERIOD, -(-study.used // folds))

    def by_category(records: Records) -> NDArray[np.int64]:
        return records.sizes(len(sizes))

    def assign(batch: tuple[NDArray[np.int64], Records]) -> Folded:
        earlier, records = batch
        here = by_category(records)
        in_order = np.argsort(records.category, kind="stable")[len(records.category) - here.sum() :]
        firsts = np.cumsum(sizes) - sizes + earlier - (np.cumsum(here) - here)
        places = np.repeat(firsts, here) + np.arange(len(in_order))
        orders = np.random.default_rng(seed).random((groups, folds)).argsort(axis=1)
        fold = np.full(len(records.category), -1, np.int32)
        fold[in_order] = orders.take(places % orders.size)
        return Folded(records, fold)

    return study.records.with_offsets(by_category).map(assign).cache()


def draws(keys: Floats, seed: int) -> Floats:
    """For each whole number, a uniform one below 1 that depends only on it and the seed."""
    mixed = keys.astype(np.int64).view(np.uint64)
    for odd in np.random.default_rng(seed).integers(2**64, size=3, dtype=np.uint64) | np.uint64(1):
        mixed = (mixed ^ mixed >> np.uint64(31)) * odd
    return (mixed >> np.uint64(11)) * 2.0**-53


def _folds_of_subjects(study: Study, settings: Settings) -> Partitions[Folded]:
    """Each subject goes whole to a fold: in turn, sorted by their last category and then at random.

    Beyond `_BALANCED` subjects, the driver sees no more, and chance balances the rest.
    """
    folds, seed = settings.folds, settings.seed

    def least(*pairs: Floats) -> Floats:
        """Of some [draws, categories], the least distinct draws with their last categories."""
        draw, category = both = np.hstack(pairs)
        order = np.lexsort((-category, draw))
        return both[:, order[np.unique(draw[order], return_index=True)[1][:_BALANCED]]]

    def drawn(records: Records) -> Floats:
        assert records.subject is not None
        return np.array([draws(records.subject, seed), records.category])

    known, last = study.records.reduce(lambda x: least(drawn(x)[:, x.category >= 0]), least)
    _refuse_too_few(len(known), "subject", folds)
    in_turn = np.argsort(np.argsort(last, kind="stable")) % folds

    def assign(records: Records) -> Folded:
        draw = drawn(records)[0]
        balanced = in_turn.take(np.searchsorted(known, draw), mode="clip")
        fold = np.where(draw <= known[-1], balanced, draw * 2**24 % folds)
        return Folded(records, np.where(records.category < 0, -1, fold).astype(np.int32))

    return study.records.map(assign).cache()


def _refuse_too_few(number: int, noun: str, folds: int) -> None:
    if number < folds:
        raise InputError(
            f"{text.count(number, noun)} cannot fill {folds:,} folds. "
            f"Give more {noun}s, or fewer --folds."
        )
