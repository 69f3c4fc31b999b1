"""The study design: find the weight and subject columns, and apply them to the rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fourfold.config import Settings
from fourfold.data.dataset import EXPLANATORY, RESPONSE, STRATUM, SUBJECT, TIME, TREATMENT, WEIGHT
from fourfold.encoding.cells import Cells
from fourfold.encoding.kinds import is_id_name
from fourfold.encoding.parsed import ParsedTable, counted_rows, is_count
from fourfold.encoding.roles import IGNORED, Roles
from fourfold.errors import InputError
from fourfold.io.strings import positions_in
from fourfold.io.table import Table
from fourfold.text import count

_WEIGHT_NAMES = ("freq", "frequency", "count", "n")
_MOST_FACTORS = 40  # a table of counts with more columns could not fill half of its combinations

_SUBJECTS = "patient|subject|subj|participant|respondent|person|individual|animal|mouse|rat|chick"
_ALSO_VARIABLES = "pat|pt|sub|child|infant|donor|volunteer|student|member|user|customer|dog|cow|pig"
_NUMBER = "[ ._-]?(id|no|nr|nbr|num|number|code)"
_SUBJECT_NAME = re.compile(
    rf"(?i)(id|pid|mrn|usubjid|{_SUBJECTS})({_NUMBER})?|({_ALSO_VARIABLES}){_NUMBER}"
    rf"|id[ ._-]?({_SUBJECTS}|{_ALSO_VARIABLES})"
)


@dataclass(frozen=True)
class Candidates:
    """The columns that the header suggests as weight or subject, where no option names one."""

    weights: list[str]
    subjects: list[str]

    @classmethod
    def of(cls, table: Table, roles: Roles, settings: Settings) -> "Candidates":
        """A column that an option uses in another way is no candidate. An ignored id still is."""
        taken = {c for c, role in roles.of_column.items() if role in (RESPONSE, STRATUM)}
        taken |= roles.named | roles.lists | roles.cuts.keys()
        taken |= {c for c, kind in roles.forced.items() if kind == "text"}
        taken |= {c for each in roles.choices if each.role != IGNORED for c in each.parents}
        named = {*settings.ignore, settings.id, settings.on, *roles.forced}
        named |= {c for each in roles.choices if each.role != EXPLANATORY for c in each.columns}
        weights, subjects = [], []
        if not settings.weight and len(table.names) <= _MOST_FACTORS:
            weights = [c for c in table.names if c.lower() in _WEIGHT_NAMES and c not in named]
        if not settings.subject:
            subjects = list(filter(_SUBJECT_NAME.fullmatch, table.names))
            subjects += [settings.id] if settings.id and settings.id not in subjects else []
        if settings.item:  # there the id has become the row
            taken.add(settings.id or "")
        return cls(
            *(
                [c for c in columns if c not in taken and c not in table.nested]
                for columns in (weights, subjects)
            )
        )


def apply_design(
    parsed: ParsedTable, roles: Roles, candidates: Candidates, settings: Settings
) -> tuple[ParsedTable, Roles, list[str]]:
    """The rows as they count, the roles with the weight and the subject settled, and notes.

    The subject is sought in the weighted rows, so that a row of weight w acts as w equal rows do.
    """
    detected = next((c for c in candidates.weights if _counts_rows(parsed, roles, c)), None)
    weight, rows = roles.column_of(WEIGHT) or detected, parsed.rows
    required = [c for role in (TIME, TREATMENT) if (c := roles.column_of(role))]
    parsed, notes = counted_rows(parsed, weight, required)
    if weight:
        roles = roles.with_role(weight, WEIGHT)
        remedy = (
            " It looks like a table of counts; --weight none turns this off." if detected else ""
        )
        notes.append(weight_note(weight, rows, parsed.rows) + remedy)
    given = roles.column_of(SUBJECT)
    ids = [c for c in candidates.subjects if _could_identify(parsed, c, settings)]
    parsed, subject = repeating(parsed, [given] if given else ids)
    if given and not subject:
        roles = roles.with_role(given, IGNORED)
        notes.append(f"No value of {given!r} repeats, so each row is a subject of its own.")
    if subject:
        roles = roles.with_role(subject, SUBJECT)
        remedy = "" if given else " --subject none turns this off."
        notes.append(subject_note(parsed, subject) + remedy)
    if subject and (option := settings.needs_independent_rows):
        raise InputError(
            f"The values of {subject!r} repeat in {parsed.table.source}, so its rows belong to "
            f"subjects, which {option} cannot take into account. Leave that out, or give "
            "--subject none if the rows are independent."
        )
    return parsed, roles, notes


def repeating(parsed: ParsedTable, columns: Sequence[str]) -> tuple[ParsedTable, str | None]:
    """Of the columns whose values repeat, the one with most; after the table, with those counts."""
    parsed = parsed.with_distinct_counts(columns)
    distinct = {name: parsed.profiles[name].distinct_bounds[0] for name in sorted(columns)}
    repeat = [name for name, values in distinct.items() if values < parsed.profiles[name].filled]
    subject = max(repeat, key=distinct.__getitem__, default=None)
    if subject and distinct[subject] == 1 and parsed.profiles[subject].filled == parsed.rows:
        raise InputError(
            f"{subject!r} has one value in {parsed.table.source}, so all the rows are of one "
            "subject. Give the rows of several, or --subject none."
        )
    return parsed, subject


def weight_note(weight: str, rows: int, counted: int) -> str:
    return f"Each row is counted {weight!r} times: {count(rows, 'row')} stand for {counted:,}."


def subject_note(parsed: ParsedTable, subject: str) -> str:
    subjects = count(parsed.profiles[subject].distinct_bounds[0], "subject")
    return f"Rows with the same {subject!r} are taken as one subject's ({subjects})."


def _could_identify(parsed: ParsedTable, column: str, settings: Settings) -> bool:
    """Whether a column has several values, and is not a flag such as `patient`: yes or no."""
    is_id = column == settings.id or is_id_name(column)
    has_several = parsed.profiles[column].distinct_bounds[0] > 1
    return has_several and (is_id or parsed.guess(column).kind != "binary")


def _counts_rows(parsed: ParsedTable, roles: Roles, weight: str) -> bool:
    """Whether the table is a contingency table, with its counts in the column `weight`.

    The other columns must all be categories, no two rows may agree on them, and the rows must fill
    at least half of the combinations of their levels.
    """
    levels: dict[str, pa.Array] = {}
    combinations = 1
    for name in parsed.table.names:
        if name == weight:
            continue
        profile = parsed.profiles.get(name)
        if not profile or not profile.complete or profile.vocabulary:
            return False
        is_declared = name in roles.categories
        if not is_declared and parsed.guess(name).kind in ("number", "identifier", "date"):
            return False
        levels[name] = pa.array(list(profile.counts), pa.string())
        combinations *= len(profile.counts) + (profile.filled < parsed.rows)
    if not parsed.rows <= combinations <= 2 * parsed.rows or not parsed.is_whole(weight):
        return False
    decimal = parsed.decimal(weight)

    def combinations_in(batch: Cells) -> NDArray[np.int64]:
        """The distinct combinations, as numbers, of the rows whose weight is a count or blank."""
        code = np.zeros(batch.rows, np.int64)
        for name, known in levels.items():
            column = batch.column(name)
            level = column.lookup(positions_in(column.labels, known), -1) + 1
            code = code * (len(known) + 1) + level
        counts = batch.column(weight)
        return np.unique(code[counts.blank | is_count(counts.numbers(decimal))])

    return len(parsed.cells.reduce(combinations_in, np.union1d)) == parsed.rows
