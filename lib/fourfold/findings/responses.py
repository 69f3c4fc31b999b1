"""The responses that findings are sought for, and the regression that each one calls for."""

from dataclasses import dataclass

import numpy as np

from fourfold.data.dataset import ADJUSTED, RESPONSE, STRATUM, SUBJECT, TIME, Dataset
from fourfold.data.types import Floats, Integers
from fourfold.encoding.encoder import NOT
from fourfold.findings.cohort import Cohort
from fourfold.findings.layout import ADJUSTED_LEVEL, BLANKS, STRATUM_LEVEL
from fourfold.findings.rules import BLANK, FIRST
from fourfold.stats import transforms
from fourfold.stats.regression import Cox, Linear, Logistic, Regression

_MOST_INDICATORS = 30  # an adjusted category with more levels is treated as strata


@dataclass(frozen=True)
class Response:
    """A binary variable, or a number. Two variables that are each other's opposite are one."""

    name: str
    variable: int | None  # None for a number, whose column is `name`
    signs: dict[int, int]  # each response variable that it stands for: 1 if it means more, else −1

    def values(self, cohort: Cohort) -> Floats:
        """In each row, NaN where it is blank."""
        if self.variable is None:
            return cohort.columns(RESPONSE)[self.name]
        codes = cohort.rows.codes[cohort.variables[RESPONSE][self.variable]]
        return np.where(codes == BLANK, np.nan, codes == FIRST)


def responses_of(dataset: Dataset) -> list[Response]:
    """In the order of their names. Of two opposites `x` stands for `not x`, or else the rarer."""
    variables = dataset.variables
    numbers = {each.column for each in dataset.measured if each.role == RESPONSE and not each.cuts}
    varies = (variables.zeros > 0) | bool(dataset.design.time)  # all may have the event, in time
    wanted = np.flatnonzero((variables.role == RESPONSE) & (variables.ones > 0) & varies)
    usable = {variables.name[i]: i for i in wanted.tolist()}
    found = {name: Response(name, None, {}) for name in numbers}
    taken = set()
    for name in sorted(usable, key=lambda x: (x.startswith(NOT), variables.ones[usable[x]], x)):
        i = usable[name]
        if (column := variables.column[i]) in numbers:
            found[column].signs[i] = 1 if name.startswith(f"{column}>") else -1
        elif i not in taken:
            opposites = [j for j in usable.values() if _are_opposites(dataset, i, j)]
            found[name] = Response(name, i, {i: 1} | dict.fromkeys(opposites, -1))
            taken.update(opposites)
    return [found[name] for name in sorted(found)]


def _are_opposites(dataset: Dataset, i: int, j: int) -> bool:
    """Whether one variable is 1 just where the other is 0."""
    variables = dataset.variables
    column, one, other = variables.column[i], variables.name[i], variables.name[j]
    if i == j or column != variables.column[j]:
        return False
    if variables.kind[i] == "number":
        return one[len(column) :].lstrip("<=>") == other[len(column) :].lstrip("<=>")
    is_pair = variables.kind[i] == "category" and variables.ones[i] == variables.zeros[j]
    return bool(is_pair) or other == NOT + one


@dataclass(frozen=True)
class Sample:
    """The rows where a response is known, sorted by stratum and time, with what is adjusted for."""

    cohort: Cohort
    y: Floats
    is_number: bool
    strata: Integers  # the first row of each, and then the end
    adjusted: list[Floats]

    @classmethod
    def of(cls, cohort: Cohort, response: Response, within_known: bool) -> "Sample":
        """With `within_known`, the quarters of the count of known columns are strata too."""
        y, time = response.values(cohort), cohort.column(TIME)
        factors = cohort.columns(ADJUSTED_LEVEL)
        many = {c for c, levels in factors.items() if len(np.unique(levels)) > _MOST_INDICATORS}
        keys = [*cohort.columns(STRATUM_LEVEL).values(), *(factors[c] for c in sorted(many))]
        if within_known and len(cohort):
            known = -cohort.columns(BLANKS)[""]
            cuts = transforms.quantiles(known, cohort.count, [0.25, 0.5, 0.75])
            keys.append(np.searchsorted(cuts, known).astype(np.float64))
        order = np.lexsort([*([] if time is None else [time]), *keys, np.isnan(y)])
        order = order[: np.count_nonzero(~np.isnan(y))]
        changes = np.any([key[order][1:] != key[order][:-1] for key in keys], axis=0)
        strata = np.concatenate([[0], np.flatnonzero(changes) + 1, [len(order)]])
        own = cohort if np.array_equal(order, np.arange(len(y))) else cohort.take(order)
        adjusted = _adjusted(own, many, within_known) if len(order) else []
        return cls(own, y[order], response.variable is None, strata, adjusted)

    @property
    def varies(self) -> bool:
        """Whether there is anything to explain. Under a time, every row may have the event."""
        is_timed = self.cohort.column(TIME) is not None
        return bool(
            len(self.y) > 1 and (self.y.min() < self.y.max() or (is_timed and self.y.any()))
        )

    def regression(self) -> Regression:
        """Logistic, Cox, or linear on the normal scores of the ranks."""
        if self.is_number:
            _, scores, place = self.ranks()
            return Linear(scores[place], *self._relations())
        time = self.cohort.column(TIME)
        if time is None:
            return self.logistic(self.y)
        return Cox(self.y, *self._relations(), time=time)

    def logistic(self, y: Floats) -> Regression:
        """Of any 0/1 column of these rows."""
        return Logistic(y, *self._relations())

    def in_own_units(self) -> Regression:
        """The same, but linear on a number itself and not on its ranks."""
        if not self.is_number:
            return self.regression()
        return Linear(transforms.clipped(self.y), *self._relations())

    def ranks(self) -> tuple[Floats, Floats, Integers]:
        """The distinct values, their normal scores, and which of them each row has."""
        values, place = np.unique(self.y, return_inverse=True)
        return values, transforms.normal_scores(np.bincount(place, self.cohort.count)), place

    def _relations(self) -> tuple[Floats, Integers, Integers | None]:
        """The counts, the strata and the subjects, as a `Regression` takes them."""
        ids = self.cohort.column(SUBJECT)
        # A row with a blank id is a subject of its own.
        subject = None if ids is None else np.unique(ids, return_inverse=True, equal_nan=False)[1]
        return self.cohort.count, self.strata, subject


def _adjusted(cohort: Cohort, as_strata: set[str], within_known: bool) -> list[Floats]:
    """Splines of the adjusted numbers, and indicators of the adjusted levels and items."""
    numbers = [*cohort.columns(ADJUSTED).values(), *cohort.columns(STRATUM).values()]
    if within_known:
        numbers += cohort.columns(BLANKS).values()
    columns = [each for values in numbers for each in transforms.spline(values, cohort.count)]
    for column, levels in cohort.columns(ADJUSTED_LEVEL).items():
        if column not in as_strata:
            columns += transforms.indicators(levels)
    for place in cohort.variables[ADJUSTED].values():
        columns += transforms.indicators(cohort.rows.codes[place].astype(np.float64))
    return columns
