"""The sentences that say how a table was read, for the summaries and for `describe`."""

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from fourfold.config import KINDS
from fourfold.encoding import kinds, notation
from fourfold.encoding.rules import Rule
from fourfold.encoding.untidy import Untidy, limit_value
from fourfold.io.table import Table, quoted
from fourfold.io.values import BLANKS, number_label
from fourfold.text import count, listing, shorten

if TYPE_CHECKING:
    from fourfold.encoding.parsed import ParsedTable

Counts = Mapping[str, int]

_MANY_LEVELS = 20
_MOST_COLUMNS = 10  # that get a sentence each about one matter


def reading_notes(
    parsed: "ParsedTable", rules: Mapping[str, Rule], blanks: Mapping[str, Counts]
) -> list[str]:
    """The kinds in one sentence, then the blanks, the codes, and whatever a user may not expect."""
    by_kind = Counter(rule.kind for rule in rules.values())
    listed = listing([f"{by_kind[kind]:,} {kind}" for kind in KINDS if by_kind[kind]])
    columns: dict[str, list[str]] = {}
    for name, rule in rules.items():
        for remark in remarks(parsed, rule):
            columns.setdefault(remark, []).append(name)
    said = [f"In {quoted(names, 3)}, {remark}." for remark, names in columns.items()]
    if len(said) > 2 * _MOST_COLUMNS:
        said[2 * _MOST_COLUMNS :] = ["`fourfold describe` has such remarks on more columns."]
    codes = {name: found for name, rule in rules.items() if (found := codes_of(parsed, rule))}
    return [f"Columns by kind: {listed}.", *blank_notes(blanks), *_code_notes(codes, blanks), *said]


def with_blanked(table: Table, blanks: Mapping[str, Counts]) -> dict[str, Counts]:
    """Each column's blanks by spelling, with those that the file's reader blanked."""
    spelt = (name for name in table.names if blanks.get(name) or table.blanked.get(name))
    return {name: Counter(blanks.get(name)) + Counter(table.blanked.get(name)) for name in spelt}


def blank_notes(blanks: Mapping[str, Counts]) -> list[str]:
    """The cells that held something and were read as blank, by column and spelling."""
    if len(blanks) <= _MOST_COLUMNS:
        return [f"Read as blank in {name!r}: {counted(own)}." for name, own in blanks.items()]
    return [
        f"Read as blank in {quoted(list(blanks), 3)}: {counted(_total(blanks.values()))}. "
        "`fourfold describe` counts them by column."
    ]


def codes_of(parsed: "ParsedTable", rule: Rule) -> Counts:
    """The cells of each code of a number."""
    if rule.kind != "number" or not rule.levels:
        return {}
    untidy = parsed.untidy[rule.column]
    return {code: (untidy.words | untidy.sentinels)[code] for code in rule.levels}


def remarks(parsed: "ParsedTable", rule: Rule) -> Iterator[str]:
    """What a user may not expect about the way in which a column was read."""
    profile, rows, untidy = (
        parsed.profiles[rule.column],
        parsed.rows,
        parsed.untidy.get(rule.column),
    )
    if rule.ticks:
        yield "a tick is 1 and an empty cell is 0"
    if rule.literal:
        yield f"{quoted(rule.literal)} is a value, not a blank"
    if rule.kind == "binary":
        if profile.filled < rows and not kinds.has_zero(profile):
            yield "there are only 1s and blanks; --missing absent reads the blanks as 0"
        return
    if rule.decimal and parsed.decimals.is_guess(profile):
        yield f"a comma is taken to separate {'decimals' if rule.decimal == ',' else 'thousands'}"
    if rule.kind == "items" and rule.qualified:
        yield "each cell is taken as a list of choices"
    if rule.kind == "items" and profile.filled < rows:
        yield f"a blank is taken as no items ({count(rows - profile.filled, 'row')})"
    if rule.kind == "number" and untidy:
        yield from _on_notation(untidy, rule)
    if rule.kind == "category" and not rule.stratum:
        yield from _on_levels(parsed, rule)


def per_column(sentence: str, clauses: Mapping[str, str]) -> list[str]:
    """A sentence with two gaps for each of the first few columns, and the names of the others."""
    said = [sentence.format(repr(name), clause) for name, clause in clauses.items()]
    rest = list(clauses)[_MOST_COLUMNS:]
    return [*said[:_MOST_COLUMNS], f"Likewise {quoted(rest)}."] if rest else said


def counted(counts: Counts, most: int = 8) -> str:
    """As in "'ND' (12) and 'refused' (3)", the commonest first."""
    ordered = sorted(counts, key=lambda label: (-counts[label], label))
    return listing([f"{shorten(label, 40)!r} ({counts[label]:,})" for label in ordered], most)


def na_option(value: str) -> str:
    return f"--na{'=' if value.startswith('-') else ' '}{shlex.quote(value)}"


def _total(counts: Iterable[Counts]) -> Counter[str]:
    total: Counter[str] = Counter()
    for each in counts:
        total.update(each)
    return total


def _code_notes(codes: Mapping[str, Counts], blanks: Mapping[str, Counts]) -> list[str]:
    """The codes, and the --na that blanks them. As it replaces the usual list, that is repeated."""
    if not codes:
        return []
    commonest = [code for code, _ in _total(codes.values()).most_common(_MOST_COLUMNS)]
    usual = sorted(_total(blanks.values()).keys() & BLANKS)
    return [
        *per_column("Codes in {}: {}.", {name: counted(own) for name, own in codes.items()}),
        "Each code is a variable of its own, and the number is unknown there. To read them as "
        f"blank, give `{' '.join(map(na_option, [*commonest, *usual]))}`.",
    ]


def _on_notation(untidy: Untidy, rule: Rule) -> Iterator[str]:
    if untidy.limits:
        shown = [
            f"{label!r} as {number_label(limit_value(label, untidy))} ({cells:,})"
            for label, cells in untidy.limits.items()
        ]
        yield f"results past a limit keep their order: {listing(shown, 4)}"
    if rule.declared and untidy.conflicts:
        yield "each number is taken as it stands, whatever its unit or decimal mark"
    elif untidy.unit == notation.DURATION:
        yield "times are durations, counted in their smallest unit"
    elif untidy.unit:
        yield f"the unit {untidy.unit!r} is set aside ({count(untidy.with_unit, 'cell')})"
    if untidy.flagged:
        yield f"flags such as H and L are set aside ({count(untidy.flagged, 'cell')})"
    if untidy.bracketed:
        yield "a number in brackets or before a minus is negative"


def _on_levels(parsed: "ParsedTable", rule: Rule) -> Iterator[str]:
    profile, numbers = parsed.profiles[rule.column], max(parsed.profiles[rule.column].cells[:2])
    if rule.decimal and len(rule.levels) == 3 and kinds.has_rare_third_level(profile, rule.decimal):
        yield "a rare 2 among 0s and 1s is taken as a third level"
    if codes := parsed.level_codes(rule.column):
        yield f"the levels have no order, as {quoted(codes)} may stand for a blank"
    if kinds.is_postcode(rule.column, profile):
        yield "the digits are labels, not amounts"
    elif profile.filled / 2 < numbers < profile.filled:
        words = getattr(parsed.untidy.get(rule.column), "words", None)
        text = counted(words, 3) if words and len(rule.levels) <= _MANY_LEVELS else "text"
        yield f"the numbers are categories, as there is {text} too; --na makes such text blank"
    if not rule.decimal and len({x.casefold().rstrip(".") for x in rule.levels}) < len(rule.levels):
        yield "values that differ only in case or by a full stop are kept apart"
