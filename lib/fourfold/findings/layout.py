"""From the packed blocks of an encoded table to the rows of a cohort."""

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np

from fourfold.data.blocks import Block
from fourfold.data.dataset import ADJUSTED, EXPLANATORY, RESPONSE, STRATUM, Dataset
from fourfold.data.set_kernels import grouped
from fourfold.data.types import Floats, Integers, Octets
from fourfold.errors import InputError
from fourfold.findings.cohort import Cohort
from fourfold.findings.cohort_kernels import write_bins, write_codes
from fourfold.findings.predictors import FEWEST_ROWS, NUMBER, Predictors
from fourfold.findings.rows import Rows
from fourfold.findings.rules import ABOVE, AT_MOST, BLANK, FIRST, NO_LEVEL

ADJUSTED_LEVEL, STRATUM_LEVEL, BLANKS = "adjusted level", "stratum level", "blanks"
"""Further roles of a cohort's values: factors, and each row's count of blank columns."""

MOST_ADJUSTED_ITEMS = 200


class Layout:
    """Where each variable and number of a table goes in `Rows`. It is sent to the tasks."""

    def __init__(self, dataset: Dataset, predictors: Predictors) -> None:
        self.dense = predictors.dense
        self._place, self._blank_place, self._item = np.full((3, len(dataset.variables)), -1)
        self._code = np.full(len(dataset.variables), FIRST, np.uint8)
        self._place_predictors(dataset, predictors)
        self.width = self.dense
        self.variables = {
            ADJUSTED: self._place_variables(_adjusted_items(dataset)),
            RESPONSE: self._place_variables(np.flatnonzero(dataset.variables.role == RESPONSE)),
        }
        self._place_values(dataset)
        self._rare = _rarer_outcomes(dataset, self.variables[RESPONSE])

    @property
    def row_bytes(self) -> int:
        """Of a row's codes and values."""
        return max(1, self.width + 8 * sum(map(len, self.values.values())))

    def cohort(self, predictors: Predictors, rows: Rows) -> Cohort:
        place = {j: j for j in range(self.dense)}
        return Cohort(predictors, rows, place, self.variables, self.values)

    def rows(self, block: Block) -> Rows:
        """The codes, values and items of a block's rows."""
        codes = np.full((self.width, block.rows), NO_LEVEL, np.uint8)
        write_codes(block.ones, self._place, self._code, codes)
        write_codes(block.unknown, self._blank_place, np.zeros_like(self._code), codes)
        write_bins(block.numbers, *self._bins, codes)
        factors = [_levels(block, variables) for variables in self._factors]
        values = np.vstack([*factors, block.numbers[self._numbers]]) + 0.0  # which turns −0 into 0
        values[np.isnan(values)] = np.nan  # so that all blanks have the same bits
        variable, row = block.ones.only(np.flatnonzero(self._item >= 0)).pairs()
        order = np.argsort(variable, kind="stable")
        items = grouped(row[order], self._item[variable[order]].astype(np.int32), block.rows)
        return Rows.of(items, codes, values)

    def sampler(self, share: float, favour_rare: bool) -> Callable[[Rows], Floats]:
        """What gives each row its chance to be in a sample of about `share` of the table.

        With `favour_rare`, half of the sample is kept for the rarer outcome of each response.
        """
        rare = self._rare if favour_rare else []

        def chances(rows: Rows) -> Floats:
            found = np.full(len(rows.key), min(1.0, share / 2 if rare else share))
            for place, code, rate in rare:
                own = min(1.0, share / (2 * rate * len(rare)))
                np.maximum(found, own, out=found, where=rows.codes[place] == code)
            return found

        return chances

    def _place_predictors(self, dataset: Dataset, predictors: Predictors) -> None:
        """Note the predictor and the code of each variable, and the cuts of each number."""
        for j, each in enumerate(predictors.each):
            for code, variable in enumerate(each.variables, FIRST):
                (self._place if j < self.dense else self._item)[variable] = j
                self._code[variable] = code
            if each.variables and j < self.dense:
                self._blank_place[each.variables[0]] = j
        numbers = [(j, each) for j, each in enumerate(predictors.each) if each.kind == NUMBER]
        longest = max((len(each.cuts) for _, each in numbers), default=1)
        cuts = np.full((len(numbers), 1 << (longest - 1).bit_length()), np.inf)
        for own, (_, each) in zip(cuts, numbers):
            own[: len(each.cuts)] = each.cuts
        rows = np.array([dataset.value_row[each.column] for _, each in numbers], np.int64)
        self._bins = rows, cuts, np.array([j for j, _ in numbers], np.int64)

    def _place_variables(self, variables: Integers) -> dict[int, int]:
        """Give some further variables the next free places among the codes."""
        places = self.width + np.arange(len(variables))
        self._place[variables] = self._blank_place[variables] = places
        self.width += len(variables)
        return dict(zip(variables.tolist(), places.tolist()))

    def _place_values(self, dataset: Dataset) -> None:
        """The factors, then the numbers. Only a treatment's model needs explanatory numbers."""
        variables, factors = dataset.variables, defaultdict[tuple[str, str], list[int]](list)
        single = ~np.isin(variables.kind, ("text", "items"))
        for role, given in ((ADJUSTED_LEVEL, ADJUSTED), (STRATUM_LEVEL, STRATUM)):
            for i in np.flatnonzero((variables.role == given) & single).tolist():
                factors[role, variables.column[i]].append(i)
        numbers = {
            (each.role, each.column): row
            for row, each in enumerate(dataset.measured)
            if each.role != EXPLANATORY or dataset.design.treatment
        }
        self._factors, self._numbers = list(factors.values()), list(numbers.values())
        self.values: dict[str, dict[str, int]] = {}
        for place, (role, column) in enumerate([*factors, *numbers]):
            self.values.setdefault(role, {})[column] = place


@dataclass(frozen=True)
class Narrowing:
    """Keeps of each row only what some conditions need, so that far more rows are equal."""

    template: Cohort  # of no rows, with the narrow places
    codes: list[int]  # the places that are kept,
    merged: list[Octets]  # and for each of them the code that each code becomes
    values: list[int]
    items: Integers
    count_blanks: Callable[[Octets], Floats]

    @classmethod
    def of(cls, layout: Layout, sample: Cohort, conditions: Collection[int]) -> "Narrowing":
        """The `sample` says which columns count towards a row's blanks."""
        predictors, asked = sample.predictors, defaultdict[int, list[tuple[int, int]]](list)
        for predictor, operator, code in map(predictors.parts, conditions):
            asked[predictor].append((operator, code))
        columns = {predictors.each[j].column for j in asked}
        kept = [j for j in sample.place if predictors.each[j].column in columns]
        merged = [_merging(asked[j]) for j in kept]
        codes = [*kept, *range(layout.dense, layout.width)]
        shift = len(kept) - layout.dense
        variables = {r: {i: at + shift for i, at in x.items()} for r, x in layout.variables.items()}
        values, places = dict[str, dict[str, int]](), list[int]()
        for role, own in layout.values.items():
            for column in own if role != EXPLANATORY else sorted(own.keys() & columns):
                values.setdefault(role, {})[column] = len(places)
                places.append(own[column])
        values[BLANKS] = {"": len(places)}
        none = sample.rows.take(np.empty(0, np.int64))
        template = Cohort(predictors, none, {j: i for i, j in enumerate(kept)}, variables, values)
        items = np.array([j for j in asked if j >= layout.dense], np.int64)
        return cls(template, codes, merged, places, items, sample.blank_counter())

    def narrow(self, rows: Rows) -> Rows:
        """The rows with only the kept codes, values and items, and their counts of blanks."""
        codes = rows.codes[self.codes]
        for own, merged in zip(codes, self.merged):
            own[:] = merged[own]
        values = np.vstack([rows.values[self.values], self.count_blanks(rows.codes)])
        items = rows.items.where(np.isin(rows.items.items, self.items))
        return Rows.of(items, codes, values)


def _merging(comparisons: list[tuple[int, int]]) -> Octets:
    """The codes of a number that no cut, or its neighbour below, tells apart become one."""
    if not comparisons or any(operator not in (AT_MOST, ABOVE) for operator, _ in comparisons):
        return np.arange(256, dtype=np.uint8)
    ends = sorted({BLANK, *(code - below for _, code in comparisons for below in (0, 1))})
    return np.append(ends, ends[-1] + 1).astype(np.uint8)[np.searchsorted(ends, np.arange(256))]


def _levels(block: Block, variables: list[int]) -> Floats:
    """Each row's variable among those of a factor; −1 for none, and −2 for a blank."""
    levels = np.full(block.rows, -1.0)
    levels[block.unknown.only(variables[:1]).pairs()[1]] = -2
    variable, row = block.ones.only(variables).pairs()
    levels[row] = variable
    return levels


def _adjusted_items(dataset: Dataset) -> Integers:
    """The words and items that are adjusted for, each with an indicator."""
    variables = dataset.variables
    usable = variables.usable(ADJUSTED, FEWEST_ROWS)
    items = usable[np.isin(variables.kind[usable], ("text", "items"))]
    if len(items) > MOST_ADJUSTED_ITEMS:
        raise InputError(
            f"--adjust {variables.column[items[0]]!r} gives {len(items):,} words or items, and a "
            f"model takes up to {MOST_ADJUSTED_ITEMS}. Adjust for a column that sums them up."
        )
    return items.astype(np.int64)


def _rarer_outcomes(dataset: Dataset, places: dict[int, int]) -> list[tuple[int, int, float]]:
    """The place and code of each response's rarer outcome, and the share of the rows that have it.

    A sample favours those rows, which leaves odds ratios as they are. It would bias other models.
    """
    if dataset.design.has_model or any(each.role == RESPONSE for each in dataset.measured):
        return []
    ones, zeros = dataset.variables.ones, dataset.variables.zeros
    return [
        (place, FIRST if ones[i] < zeros[i] else NO_LEVEL, least / dataset.rows)
        for i, place in places.items()
        if (least := min(ones[i], zeros[i]))
    ]
