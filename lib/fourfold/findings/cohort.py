"""The rows that findings are sought in, binned and on one machine, and where rules hold."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fourfold.data.blocks import count_bits, pack
from fourfold.data.set_kernels import grouped
from fourfold.data.sets import Sets
from fourfold.data.types import Floats, Integers, Mask, Octets, Words
from fourfold.findings.cohort_kernels import find_skipped
from fourfold.findings.predictors import ITEM, NUMBER, Predictors
from fourfold.findings.rows import Rows
from fourfold.findings.rules import ABOVE, AT_MOST, BLANK, EQUAL, FIRST, NO_LEVEL, Rule
from fourfold.stats.transforms import normal_scores

_SMALLEST_SKIPPING_LEVEL = 20  # rows


@dataclass(frozen=True)
class Cohort:
    """Rows, and where in them each predictor, variable and role lies."""

    predictors: Predictors
    rows: Rows
    place: dict[int, int]  # in `rows.codes`, of each predictor but the items
    variables: dict[str, dict[int, int]]  # by role, the places there of further variables
    values: dict[str, dict[str, int]]  # by role and column, the places in `rows.values`

    def __len__(self) -> int:
        return len(self.count)

    @property
    def count(self) -> Floats:
        return self.rows.count

    def take(self, at: Integers) -> "Cohort":
        return replace(self, rows=self.rows.take(at))

    def with_counts(self, count: Floats) -> "Cohort":
        """The rows that have a count left, with that count."""
        return replace(self, rows=replace(self.rows, count=count)).take(np.flatnonzero(count))

    def with_values(self, role: str, values: Floats) -> "Cohort":
        """With one more column, the only one in its role."""
        rows = replace(self.rows, values=np.vstack([self.rows.values, values]))
        return replace(self, rows=rows, values=self.values | {role: {"": len(rows.values) - 1}})

    def columns(self, role: str) -> dict[str, Floats]:
        """The values of each column in a role."""
        return {column: self.rows.values[at] for column, at in self.values.get(role, {}).items()}

    def column(self, role: str) -> Floats | None:
        """The values of the one column in a role."""
        return next(iter(self.columns(role).values()), None)

    def codes(self, predictor: int) -> Octets:
        """Each row's code for a predictor. An item's are made from its list of rows."""
        if predictor in self.place:
            return self.rows.codes[self.place[predictor]]
        codes = np.full(len(self), NO_LEVEL, np.uint8)
        source = self._blanks_of_items.get(self.predictors.each[predictor].column)
        if source is not None:
            codes[self.codes(source) == BLANK] = BLANK
        codes[self._rows_of_items.at(predictor)] = FIRST
        return codes

    def holds(self, rule: Rule) -> Mask:
        """Where all of a rule's conditions hold."""
        on = np.ones(len(self), np.bool_)
        for condition in rule:
            predictor, operator, code = self.predictors.parts(condition)
            codes = self.codes(predictor)
            if operator in (ABOVE, EQUAL):
                on &= codes > code if operator == ABOVE else codes == code
            else:
                on &= (codes <= code if operator == AT_MOST else codes != code) & (codes != BLANK)
        return on

    def blank(self, rule: Rule) -> Mask:
        """Where any of a rule's columns is blank."""
        blank = np.zeros(len(self), np.bool_)
        for condition in rule:
            blank |= self.codes(self.predictors.parts(condition)[0]) == BLANK
        return blank

    def bin_scores(self, predictor: int) -> Floats:
        """The normal score of each code of a number, and 0 for a blank."""
        size = len(self.predictors.each[predictor].shares)
        rows = np.bincount(self.codes(predictor), self.count, size)
        return np.append(0.0, normal_scores(rows[1:]))

    def blank_counter(self) -> Callable[[Octets], Floats]:
        """What counts each row's blank columns, but for those that one level of another skips."""
        each, codes = self.predictors.each, self.rows.codes
        first = {each[j].column: j for j in reversed(self.place) if not each[j].is_marker}
        gapped = np.array([j for j in first.values() if not codes[j].all()], np.int64)
        skipped = np.zeros(len(gapped), np.uint8)
        if len(gapped):
            levels = self._levels()
            order = np.argsort(sizes := count_bits(levels))
            order = order[sizes[order] >= _SMALLEST_SKIPPING_LEVEL]
            blanks = pack(codes[gapped] == BLANK)
            find_skipped(blanks, count_bits(blanks), levels[order], sizes[order], skipped)
        counted = gapped[skipped == 0] if self.predictors.blank_is_unknown else gapped[:0]
        return lambda codes: np.count_nonzero(codes[counted] == BLANK, axis=0).astype(np.float64)

    def _levels(self) -> Words:
        """A bitset for each level of each flag and category, which say who is asked what."""
        each = self.predictors.each
        usable = [j for j in self.place if each[j].kind != NUMBER and not each[j].is_marker]
        usable = [j for j in usable if each[j].shares.any()]
        sizes = np.array([len(each[j].shares) for j in usable], np.int64)
        places = np.array(usable, np.int64)
        codes = range(NO_LEVEL, sizes.max(initial=FIRST))
        return np.concatenate([pack(self.rows.codes[places[sizes > k]] == k) for k in codes])

    @cached_property
    def _rows_of_items(self) -> Sets:
        items = self.rows.items
        return grouped(items.items, items.owners.astype(np.int32), len(self.predictors.each))

    @cached_property
    def _blanks_of_items(self) -> dict[str, int]:
        """For each column of items that has blanks, the predictor that holds those."""
        each = self.predictors.each
        columns = {one.column for one in each if one.kind == ITEM}
        own = (j for j in self.place if each[j].column in columns and not each[j].is_marker)
        return {each[j].column: j for j in own}
