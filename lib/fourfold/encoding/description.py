"""The table that `describe` gives: one row for each column of the input."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from fourfold.data.schema import schema_of
from fourfold.encoding.notes import codes_of, remarks
from fourfold.encoding.profiling import ProfiledTable
from fourfold.encoding.roles import IGNORED
from fourfold.encoding.rules import Rule
from fourfold.io.column import Column

_MOST_LEVELS = 100
_COUNTS = pa.map_(pa.string(), pa.int64())

DESCRIPTION_COLUMNS = {
    "column": (pa.string(), "its name in the input"),
    "label": (pa.string(), "its variable label, where the file has them"),
    "kind": (pa.string(), "binary, category, number, text or items; null if it gives no variables"),
    "role": (pa.string(), "response, explanatory, subject, weight or ignored"),
    "left_out": (pa.string(), "why it gives no variables, or null"),
    "variables": (pa.int64(), "how many it gives"),
    "blanks": (pa.int64(), "the rows where it is blank"),
    "blank_spellings": (_COUNTS, "the cells that spelt a blank, such as NA"),
    "codes": (_COUNTS, "the cells of each code among its numbers, such as ND or 999"),
    "levels": (_COUNTS, f"the cells of its {_MOST_LEVELS} commonest values, items or words"),
    "minimum": (pa.float64(), "of a number"),
    "maximum": (pa.float64(), "of a number"),
    "cuts": (pa.list_(pa.float64()), "where a number is cut for patterns"),
    "remarks": (pa.list_(pa.string()), "whatever else was decided in reading it"),
    "trouble": (pa.string(), "why other commands would refuse it, and the remedies; or null"),
}

DESCRIPTION = schema_of(DESCRIPTION_COLUMNS)


def description(profiled: ProfiledTable) -> pa.Table:
    """Every column, in the order of the input."""
    left_out = {each.column: each.why for each in profiled.left_out}
    responses, rows = set(profiled.roles.response), []
    for name in profiled.table.names:
        role = "response" if name in responses else profiled.roles.of_column.get(name, IGNORED)
        rule, profile = profiled.rules.get(name), profiled.profiles.get(name)
        row = {
            "column": name,
            "label": profiled.labels.get(name),
            "role": role,
            "left_out": None if rule else left_out.get(name, role),
            "variables": 0,
            "blanks": profiled.rows - profile.filled if profile else None,
            "blank_spellings": _commonest(profiled.blanks.get(name, {})),
            "trouble": profiled.troubles.get(name),
        }
        if rule:
            row |= _of_rule(profiled, rule)
        elif profile and left_out.get(name) == "constant":
            row["levels"] = _commonest(profile.counts)
        rows.append(row)
    return pa.Table.from_pylist(rows, DESCRIPTION)


def _of_rule(profiled: ProfiledTable, rule: Rule) -> dict[str, Any]:
    row = {
        "kind": rule.kind,
        "variables": len(rule.names),
        "codes": _commonest(codes_of(profiled.parsed, rule)),
        "remarks": list(remarks(profiled.parsed, rule)),
    }
    if rule.kind == "number":
        return row | dict(zip(("minimum", "maximum"), rule.span), cuts=rule.cuts)
    return row | {"levels": _commonest(_level_counts(profiled, rule))}


def _level_counts(profiled: ProfiledTable, rule: Rule) -> Mapping[str, int]:
    """The cells of each level, with the spellings of one level added up."""
    profile = profiled.profiles[rule.column]
    if profile.complete and not profile.vocabulary and profile.counts.keys() <= set(rule.levels):
        return profile.counts
    labels, counts = profiled.parsed.listed([rule.column])[rule.column]
    if profile.vocabulary:
        return dict(zip(labels.to_pylist(), counts.tolist()))
    sums = np.bincount(rule.codes(Column.of(labels, ())) + 1, counts, len(rule.levels) + 1)
    return dict(zip(rule.levels, sums[1:].astype(np.int64).tolist()))


def _commonest(counts: Mapping[str, int]) -> list[tuple[str, int]]:
    return sorted(counts.items(), key=lambda each: (-each[1], each[0]))[:_MOST_LEVELS]
