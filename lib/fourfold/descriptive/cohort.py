"""cohort.parquet, a paper's "Table 1": the columns by outcome or by arm, in all the rows."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fourfold.data.blocks import Block, count_bits, pack
from fourfold.data.dataset import RESPONSE, SUBJECT, TREATMENT, Dataset
from fourfold.data.schema import Columns, Row, table_of_rows
from fourfold.data.types import Floats
from fourfold.descriptive.estimators import FEWEST_ROWS, quantiles
from fourfold.encoding.encoder import IS_BLANK, NOT
from fourfold.findings.conditions import Condition, Evaluator, of_variable
from fourfold.findings.table import Findings

MOST_COLUMNS, MOST_OUTCOMES = 60, 3

_MOST_GROUPS, _MOST_LEVELS, _MOST_ITEMS = 6, 12, 6
_RARE = 3  # a level or a word in fewer rows could identify them
_EXACT_ROWS = 500_000  # in a larger table, numbers are rounded to 11 bits so that few are distinct

COHORT_COLUMNS: Columns = {
    "by": (pa.string(), "the response's column, or the treatment's, that divides the rows"),
    "group": (pa.string(), "the condition that picks the group; null for all the groups together"),
    "rows": (pa.int64(), "in the group"),
    "column": (pa.string(), "the column that is described"),
    "variable": (pa.string(), "its value, word or item; null for a number, and for other levels"),
    "known": (pa.int64(), "the group's rows where the column is not blank"),
    "count": (pa.int64(), "those that have the value; null for a number"),
    **{name: (pa.float64(), "of a number") for name in ("mean", "sd", "q1", "median", "q3")},
}

Frequencies = tuple[Floats, NDArray]
"""The distinct values of a number, and how many rows have each."""


class _Column(NamedTuple):
    """A column to describe: as a number, or by some of its variables."""

    name: str
    variables: Sequence[int] = ()
    has_rest: bool = False  # it is a category with further levels


@dataclass(frozen=True)
class _Tally:
    """Sums over rows, with a place for each group."""

    rows: NDArray[np.int64]
    counts: NDArray[np.int64]  # [1s and blanks, groups, variables]
    numbers: list[list[Frequencies]]  # [groups][numbers]

    def __add__(self, other: "_Tally") -> "_Tally":
        numbers = [[*map(_merged, zip(*pair))] for pair in zip(self.numbers, other.numbers)]
        return _Tally(self.rows + other.rows, self.counts + other.counts, numbers)


def cohort_table(dataset: Dataset, findings: Findings) -> pa.Table:
    """Describe up to `MOST_COLUMNS` columns, by the arm or by the first few responses."""
    groupings = _groupings(dataset, findings)
    columns = _columns(dataset, findings)
    groups = [group for own in groupings.values() for group in own]
    if not groups:
        return table_of_rows(COHORT_COLUMNS, [])
    tally, rows, start = _tally(dataset, groups, columns), [], 0
    for by, own in groupings.items():
        places = [*range(start, start + len(own))]
        sizes, start = tally.rows[places], start + len(own)
        parts: dict[str | None, list[int]] = {None: places} if sizes.sum() >= FEWEST_ROWS else {}
        if sizes.min() >= FEWEST_ROWS:  # the column of a smaller group would spell out its records
            parts |= {each.name: [at] for each, at in zip(own, places)}
        for group, at in parts.items():
            head = {"by": by, "group": group, "rows": int(tally.rows[at].sum())}
            described = _described(dataset, columns, tally, at)
            rows += [head | row for row in described if row["column"] != by]
    return table_of_rows(COHORT_COLUMNS, rows)


def _groupings(dataset: Dataset, findings: Findings) -> dict[str, list[Condition]]:
    """The disjoint groups of each column that divides the rows."""
    for arm in (each for each in dataset.measured if each.role == TREATMENT):
        sides = enumerate(f"{arm.column}={level}" for level in arm.levels)
        return {arm.column: [Condition(name, arm.column, None, 0.5, bool(i)) for i, name in sides]}
    variables, stored, by_column = dataset.variables, findings.rules["responses"], defaultdict(list)
    # Those with findings come first, and then those whose rarer outcome has the most rows.
    varying = [each for each in findings.responses if each["rows"]]
    varying.sort(key=lambda x: -min(cases := x["cases"] or x["rows"] / 2, x["rows"] - cases))
    found = [each["response"] for each in findings.rules["findings"]]
    for name in dict.fromkeys([*found, *(each["name"] for each in varying)]):
        upper = Condition.of_json(stored[name]["upper"])
        is_single = (
            upper.variable and variables.kind[variables.number[upper.variable]] != "category"
        )
        by_column[name if is_single and upper.column != name else upper.column].append(upper)
    groupings = {}
    for by, own in list(by_column.items())[:MOST_OUTCOMES]:
        first = own[0]
        if first.variable is None:
            groupings[by] = [Condition.of_cut(first.column, first.cut or 0, False), first]
        elif 2 < len(own) <= _MOST_GROUPS and _fewest_ones(dataset, own) >= FEWEST_ROWS:
            groupings[by] = sorted(own, key=lambda each: each.name)
        else:
            groupings[by] = [of_variable(variables.number[first.variable], dataset, False), first]
    return groupings


def _fewest_ones(dataset: Dataset, levels: Sequence[Condition]) -> int:
    return min(dataset.variables.ones[dataset.variables.number[each.name]] for each in levels)


def _columns(dataset: Dataset, findings: Findings) -> list[_Column]:
    """In the table's order. If they are too many, those of the design and the findings stay."""
    variables, design = dataset.variables, dataset.design
    conditions = [each for found in findings.rules["findings"] for each in found["conditions"]]
    numbers = [each for each in dataset.measured if each.role not in (SUBJECT, TREATMENT, RESPONSE)]
    own = defaultdict[str, list[int]](list)
    for i in np.flatnonzero((variables.role != RESPONSE) & (variables.ones > 0)).tolist():
        own[variables.column[i]].append(i)
    present = {*own, *(each.column for each in numbers)}
    in_order = [*(x["column"] for x in dataset.encoding["columns"]), *(x.column for x in numbers)]
    in_order = [name for name in dict.fromkeys(in_order) if name in present]
    first = [*filter(None, [design.time]), *design.adjust, *(x["column"] for x in conditions)]
    kept = [name for name in dict.fromkeys([*first, *in_order]) if name in present][:MOST_COLUMNS]
    named = {each["variable"] for each in conditions}
    return [_column(dataset, name, own[name], named) for name in in_order if name in kept]


def _column(dataset: Dataset, name: str, own: list[int], named: set[str]) -> _Column:
    """A number, or the commonest values of a column together with those that findings name."""
    variables = dataset.variables
    kind = variables.kind[own[0]] if own else "number"
    if kind == "number" and name in dataset.value_row:
        return _Column(name)
    spelt = {variables.name[i] for i in own}
    derived = {name + IS_BLANK, *(NOT + each for each in spelt)}
    plain = [i for i in own if variables.name[i] not in derived] or own
    most = _MOST_ITEMS if kind in ("text", "items") else _MOST_LEVELS
    common = sorted(plain, key=lambda i: -variables.ones[i])[:most]
    common = [i for i in common if variables.ones[i] >= _RARE] or common[:1]
    shown = sorted({*common, *(i for i in plain if variables.name[i] in named)})
    return _Column(name, shown, kind == "category" and len(shown) < len(plain))


def _tally(dataset: Dataset, groups: Sequence[Condition], columns: Sequence[_Column]) -> _Tally:
    is_exact = dataset.rows <= _EXACT_ROWS
    variables = [i for each in columns for i in each.variables]
    numbers = [dataset.value_row[each.name] for each in columns if not each.variables]
    # Even where the search takes a blank as 0, a blank number is in no group.
    evaluator = replace(Evaluator.of(groups, dataset), blank_is_unknown=True)

    def frequencies(values: Floats) -> Frequencies:
        values = values[~np.isnan(values)]
        if not is_exact:
            values = ((values.view(np.int64) + (1 << 41)) >> 42 << 42).view(np.float64)
        distinct, count = np.unique(values, return_counts=True)
        return distinct, count * 1.0

    def tally(block: Block) -> _Tally:
        masks = evaluator(block).T == 1
        bits = np.array([plane.bitsets(variables) for plane in (block.ones, block.unknown)])
        counts = np.stack([count_bits(bits & group) for group in pack(masks)], axis=1)
        values = [[frequencies(block.numbers[row][mask]) for row in numbers] for mask in masks]
        return _Tally(masks.sum(axis=1), counts, values)

    return dataset.blocks.reduce(tally, _Tally.__add__)


def _described(
    dataset: Dataset, columns: Sequence[_Column], tally: _Tally, groups: list[int]
) -> Iterator[Row]:
    """The rows of the table for some groups taken together."""
    rows, counts = int(tally.rows[groups].sum()), iter(tally.counts[:, groups].sum(1).T.tolist())
    numbers = map(_merged, zip(*(tally.numbers[group] for group in groups)))
    for column in columns:
        head: Row = {"column": column.name}
        if not column.variables:
            yield head | _number(*next(numbers))
            continue
        own = [next(counts) for _ in column.variables]
        head["known"] = known = rows - own[0][1]
        for i, (ones, _) in zip(column.variables, own):
            yield head | {"variable": dataset.variables.name[i], "count": ones}
        if column.has_rest:
            yield head | {"count": known - sum(ones for ones, _ in own)}


@np.errstate(invalid="ignore", over="ignore")
def _number(values: Floats, count: Floats) -> Row:
    known = int(count.sum())
    if known < FEWEST_ROWS:
        return {"known": known}
    mean = count @ values / known
    spread = np.sqrt(count @ (values - mean) ** 2 / (known - 1))
    quartiles = zip(("q1", "median", "q3"), quantiles(values, count, [0.25, 0.5, 0.75]).tolist())
    return {"known": known, "mean": float(mean), "sd": float(spread), **dict(quartiles)}


def _merged(parts: Sequence[Frequencies]) -> Frequencies:
    values, count = map(np.concatenate, zip(*parts))
    distinct, place = np.unique(values, return_inverse=True)
    return distinct, np.bincount(place, count)
