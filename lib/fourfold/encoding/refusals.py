"""Refuse a table whose variables cannot give an answer, with the reason and the remedy."""

import shlex
from collections import Counter
from functools import partial
from operator import add

import numpy as np
from numpy.typing import NDArray

from fourfold.data.blocks import Block, unpack
from fourfold.data.dataset import (
    EXPLANATORY,
    RESPONSE,
    SUBJECT,
    TIME,
    TREATMENT,
    Dataset,
    Variables,
)
from fourfold.encoding.catalogue import Catalogue
from fourfold.encoding.column_profile import count_distinct
from fourfold.encoding.profiling import ProfiledTable
from fourfold.errors import InputError
from fourfold.io.table import quoted

_MOST_UNKNOWN_BYTES = 2**32


def refuse_too_many_unknowns(catalogue: Catalogue) -> None:
    """Refuse a column whose blanks, stored for each variable, would fill the driver's memory."""
    profiled = catalogue.profiled
    most = len(catalogue.role) * profiled.rows // 8
    if most <= _MOST_UNKNOWN_BYTES or not profiled.cells.is_on_driver:
        return
    if all(each.filled == profiled.rows for each in profiled.profiles.values()):
        return
    sizes = Counter(map(catalogue.column.__getitem__, catalogue.role))
    for name, variables in sizes.most_common(1):
        rule, blanks = profiled.rules[name], profiled.rows - profiled.profiles[name].filled
        nbytes = variables * min(profiled.rows // 8, 4 * blanks)
        if nbytes > _MOST_UNKNOWN_BYTES and rule.kind != "items" and not rule.stratum:
            raise InputError(
                f"Column {name!r} gives {variables:,} variables, each unknown in {blanks:,} rows, "
                f"which would take {nbytes / 2**30:.0f} GB. Give --missing absent, or remove the "
                "rows where it is blank."
            )


def refuse_useless(dataset: Dataset, profiled: ProfiledTable) -> None:
    """Refuse a table in which nothing could be found, whatever its rows say."""
    variables, source = dataset.variables, profiled.table.source
    has_events = dataset.design.time and (variables.role == RESPONSE).any()  # none need be censored
    if not (has_events or len(variables.usable(RESPONSE))):
        raise InputError(
            f"There is no usable response in {source}: {_why_unusable(variables, profiled)}"
        )
    identifiers = [each.column for each in profiled.left_out if each.why != "constant"]
    has_question = dataset.design.treatment or (variables.role == EXPLANATORY).any()
    if not has_question and len(identifiers) == len(profiled.left_out):
        why = f" It has only {quoted(identifiers)}, left out: give --text for free text, or --type."
        raise InputError(
            f"There is nothing in {source} to relate the response to."
            + (why if identifiers else " Check --response, --explanatory and --ignore.")
        )


def refuse_non_events(catalogue: Catalogue) -> None:
    """Under a time, refuse a response that is neither binary nor one named level."""
    roles = catalogue.profiled.roles
    for name in (catalogue.column[v] for v, role in catalogue.role.items() if role == RESPONSE):
        rule = catalogue.rules[name]
        if rule.kind == "number" or (rule.kind != "binary" and roles.of_column[name] == RESPONSE):
            is_category = rule.kind == "category"
            kind = "numbers" if rule.kind == "number" else rule.kind
            holds = f"the levels {quoted(rule.levels)}" if is_category else kind
            example = shlex.quote(f"{name}={rule.levels[-1] if is_category else 'VALUE'}")
            raise InputError(
                f"With --time, the response is the event, but {name!r} holds {holds}. Give a "
                f"binary column, or name the level that is the event, as in --response {example}."
            )


def refuse_unfit_for_design(dataset: Dataset, source: str) -> None:
    """Refuse a trial of one arm, follow-up without events, and follow-up that is repeated."""
    design, variables = dataset.design, dataset.variables
    place = {each.role: i for i, each in enumerate(dataset.measured)}
    if design.treatment:
        row = place[TREATMENT]
        treated = dataset.blocks.reduce(lambda block: int(block.numbers[row].sum()), add)
        if treated in (0, dataset.rows):
            arm = dataset.measured[row].levels[1]
            raise InputError(
                f"--treatment {design.treatment!r} has one arm in {source}: it is {arm!r} in "
                f"{'every' if treated else 'no'} row. Give the rows of two arms or more."
            )
    events = np.flatnonzero(variables.role == RESPONSE)
    if design.time and len(events) and not variables.ones[events].any():
        raise InputError(
            f"There are no events in {source}: {variables.name[events[0]]!r} is never 1. "
            "With --time, give a --response that is 1 where the event was seen."
        )
    if design.time and design.subject:
        keys = partial(_follow_up_keys, place[SUBJECT], place[TIME], events)
        distinct = count_distinct(dataset.blocks, keys)
        if distinct["follow-up"] == distinct["subject"]:
            raise InputError(
                f"In {source}, the rows of each {design.subject!r} repeat its {design.time!r} and "
                "its event, which would be counted several times. Keep one row for each, such as "
                "the first visit, or give --subject none if the rows are different subjects."
            )


def _follow_up_keys(
    subject: int, time: int, events: NDArray[np.intp], block: Block
) -> dict[str, NDArray[np.uint64]]:
    """For the rows that have a subject: a hash of it, and one of it with its time and event."""
    from pandas.util import hash_array

    values = block.numbers
    known = ~np.isnan(values[subject])
    subjects = hash_array(values[subject, known])
    had_event = unpack(block.ones.union(events), block.rows)[known]
    times = hash_array(subjects + hash_array(values[time, known] + 0.0))
    return {"subject": subjects, "follow-up": times + had_event}


def _why_unusable(variables: Variables, profiled: ProfiledTable) -> str:
    """Why there is no response with both outcomes, and the remedy."""
    for i in np.flatnonzero(variables.role == RESPONSE)[:1]:
        lacks = 0 if variables.ones[i] else 1
        return f"{variables.name[i]!r} is never {lacks}. Give a --response that has both outcomes."
    for out in profiled.left_out:
        if out.column in profiled.roles.response:
            return (
                f"{out.column!r} is left out ({out.why}). "
                "Give another --response, or set its kind with --type."
            )
    return "--ignore or --strata takes all that --response picks. Narrow them."
