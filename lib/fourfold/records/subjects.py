"""Tests of terms and fields where a subject has several records.

The score of a term in a category is its observed count less its expected one, and is a sum over
subjects. Its design effect is its variance as a multiple of the variance that independent records
would give (Rao and Scott 1981). Two estimates are made, and the larger is used: one assumes that
all of a subject's records are equally correlated, and the other sums the subjects' squared scores.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from operator import add
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from fourfold.config import Settings
from fourfold.data.types import Floats
from fourfold.execution import Partitions
from fourfold.execution.partitions import Key
from fourfold.records.counts import TermCounts
from fourfold.records.study import Records, Study

_BUCKET_CELLS = 2**22  # records × fields of the subjects that one task works on
_FEWEST, _SIGNED_SUMS = 96, 2**23  # permutations; and terms × categories × permutations


class Tally(NamedTuple):
    """Some subjects' records, counted for each category as [subjects, terms + fields]."""

    subject: Floats  # ascending
    counts: list[sparse.csr_array]

    @classmethod
    def of(cls, subject: Floats, counts: list[sparse.csr_array]) -> "Tally":
        """Add up the rows that belong to one subject."""
        distinct, place = np.unique(subject, return_inverse=True)
        member = sparse.csr_array((np.ones(len(place)), (place, np.arange(len(place)))))
        return cls(distinct, [member @ each for each in counts])


@dataclass(frozen=True)
class Clustering:
    """The score of each term in each category, and its variances, all as [terms, categories]."""

    counts: TermCounts
    tallies: Partitions[Tally]  # each subject is in one, whatever the partitioning of the input
    score: Floats
    independent: Floats  # the variance if the records were independent
    squared: Floats  # the sum of the subjects' squared scores
    design_effect: Floats  # at least 1

    @classmethod
    @np.errstate(divide="ignore", invalid="ignore")
    def of(cls, study: Study, counts: TermCounts) -> "Clustering":
        """Bring each subject's counts together, and sum their squares."""
        tallies, owner = _tallies(study, counts), counts.owner
        squared, between, residuals, sizes = tallies.reduce(
            lambda tally: _squares(tally, counts), lambda x, y: list(map(np.add, x, y))
        )
        p, q = _shares(counts)
        records, spread = counts.of_field.sum(axis=1, keepdims=True), q * (1 - q)
        correlation = np.nan_to_num((residuals / spread - records) / (sizes[:, None] - records))
        within = records[owner] * p * (1 - p)
        exchangeable = 1 + correlation.clip(0, 1)[owner] * (between[:, None] / within - 1)

        a, q = counts.of_term, q[owner]
        b, c = counts.of_field[owner] - a, a.sum(axis=1, keepdims=True) - a
        d = records[owner] - a - b - c
        by_record = (a * (1 - p) ** 2 + b * p**2) * (1 - q) ** 2
        by_record += (c * (1 - p) ** 2 + d * p**2) * q**2
        effect = np.fmax(1, np.fmax(exchangeable, squared / by_record))
        effect[by_record == 0] = 1
        return cls(counts, tallies, a - (a + c) * q, within * spread[owner], squared, effect)

    def field_effect(self, field: int) -> float:
        """What a field's chi-squared must be divided by."""
        own = np.flatnonzero(self.counts.owner == field)
        plain = np.sum(self.score[own] ** 2 / np.maximum(self.independent[own], 1e-9))
        return max(1.0, float(plain / (self._statistic(own) or 1)))

    def permuted(
        self, field: int, terms: NDArray[np.intp], settings: Settings
    ) -> tuple[float, Floats]:
        """Some terms' sum of squared standard scores, and the same under each permutation.

        A permutation gives each subject's scores one random sign (Hemerik, Goeman and Finos 2020).
        """
        counts, seed, terms = self.counts, settings.seed, self.counts.starts[field] + terms
        number = min(settings.permutations, max(_FEWEST, _SIGNED_SUMS // self.score[terms].size))
        p, q = _shares(counts)
        columns = np.append(terms, counts.starts[-1] + field)

        def signed(tally: Tally) -> Floats:
            rng = np.random.default_rng([seed, int(abs(tally.subject[0]))])
            signs = rng.integers(2, size=(len(tally.subject), number), dtype=np.int8) * 2 - 1
            sums = np.array([each[:, columns].T @ signs for each in tally.counts])
            sums -= q[field][:, None, None] * sums.sum(axis=0)
            return sums[:, :-1] - p[terms] * sums[:, -1:]

        variance = np.maximum(self.squared[terms].T[..., None], 1e-9)
        squares = self.tallies.reduce(signed, add) ** 2 / variance
        return self._statistic(terms), squares.sum(axis=(0, 1))

    def _statistic(self, terms: NDArray[np.intp]) -> float:
        """The sum of the squared scores, each over the largest estimate of its variance."""
        modelled = self.independent[terms] * self.design_effect[terms]
        variance = np.maximum(modelled, self.squared[terms])
        return float(np.sum(self.score[terms] ** 2 / np.maximum(variance, 1e-9)))


def _tallies(study: Study, counts: TermCounts) -> Partitions[Tally]:
    """Count each subject's records, and shuffle the counts into buckets of subjects."""
    fields, categories = counts.fields, range(len(study.categories))
    buckets = -(-study.used * max(64, len(fields)) // _BUCKET_CELLS)

    def scatter(records: Records) -> Iterator[tuple[Key, Tally]]:
        assert records.subject is not None
        known = sparse.csr_array(records.batch.known(fields))
        every = sparse.hstack([records.batch.presence(fields), known], format="csr")
        bucket = np.where(records.category < 0, -1, records.subject % buckets).astype(np.int64)
        for at in np.unique(bucket[bucket >= 0]).tolist():
            own = np.flatnonzero(bucket == at)
            split = [every[own].multiply(records.category[own, None] == k) for k in categories]
            yield (at % tasks, at), Tally.of(records.subject[own], split)

    def merge(parts: list[Tally]) -> Tally:
        subject, each = zip(*parts)
        return Tally.of(np.concatenate(subject), [*map(sparse.vstack, zip(*each))])

    tasks = min(buckets, study.records.count)
    return study.records.flat_map(scatter).regroup(tasks).map(merge).cache()


def _shares(counts: TermCounts) -> tuple[Floats, Floats]:
    """Among a field's records, the share with each term [terms, 1] and in each category."""
    records = np.maximum(counts.of_field.sum(axis=1, keepdims=True), 1)
    with_term = counts.of_term.sum(axis=1, keepdims=True)
    return with_term / records[counts.owner], counts.of_field / records


def _squares(tally: Tally, counts: TermCounts) -> list[Floats]:
    """Four sums of squares over the subjects.

    They are of the scores [terms, categories], of the records with each term less those expected,
    of the same for each category [fields, categories], and of the records of each field.
    """
    owner, terms, (p, q) = counts.owner, len(counts.owner), _shares(counts)

    def about_shares(sums: sparse.csr_array) -> tuple[Floats, Floats]:
        """Σ (a term's sum − p × its field's sum)² for each term, and Σ (a field's sum)²."""
        of_term, of_field = sums[:, :terms].tocoo(), sums[:, terms:].toarray()
        whole = p[of_term.col, 0] * of_field[of_term.row, owner[of_term.col]]
        where_present = np.bincount(of_term.col, of_term.data * (of_term.data - 2 * whole), terms)
        squares = np.sum(of_field**2, axis=0)
        return where_present + p[:, 0] ** 2 * squares[owner], squares

    total = sum(tally.counts[1:], tally.counts[0])
    expected = (total @ sparse.diags_array(share) for share in np.vstack([q[owner], q]).T)
    by_category = [about_shares(x - mean) for x, mean in zip(tally.counts, expected)]
    squared, residuals = (np.transpose(each) for each in zip(*by_category))
    between, sizes = about_shares(total)
    return [squared, between, residuals, sizes]
