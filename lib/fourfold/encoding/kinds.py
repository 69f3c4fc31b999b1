"""Infer a column's kind, and its decimal mark, from its profile."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from fourfold.encoding.column_profile import FEW_VALUES, Profile
from fourfold.encoding.untidy import Untidy
from fourfold.io.values import PAIRS, PLAIN_PAIRS, binary_word, number_levels

_NEARLY_ALL = 0.9
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|key|no|nr|num|number|index|row)\.?$|^id[\W_])|[a-z]I[Dd]$")
_RECORD_NAME = re.compile(
    r"(?i)(patient|subject|participant|respondent|person|sample|record|case|visit|encounter|seq)"
    r"(id|no|nr|nbr|num|number|n)?|u?(p|subj|u)id|.*[\W_]nbr|(.*[\W_])?(mrn|ssn|accession|serial"
    r"|(bar)?code|(tele)?phone|ticket|account|identifier)|unnamed: \d+"
)
_POSTCODE_NAME = re.compile(r"(?i)(^|[\W_])(zip[ _]?(code|\d)?|post(al)?[ _]?code|plz|fips)$")
_NO_ANSWER = re.compile(
    r"(?i)unk(nown)?|missing|refused|declined|(do not|don.?t) know|dk|unsure|not \w+|n[./]?[dtr]\.?"
    r"|pending|equivocal|indeterminate|inconclusive|no answer|prefer not.*"
)


class Guess(NamedTuple):
    """A column's kind, or why the column is left out: empty, constant, date or identifier."""

    kind: str
    numeric: bool = False  # whether all its cells are plain numbers
    has_invalid: bool = False  # whether some cells may not fit the kind


def guess(
    name: str,
    profile: Profile,
    decimal: str,
    distinct: int,
    untidy: Untidy | None = None,
    is_response: bool = False,
) -> Guess:
    """The kind of a column of single values, of which `distinct` are different."""
    filled, numbers = profile.filled, profile.numbers(decimal)
    if not filled:
        return Guess("empty")
    if binary := _as_binary(profile, decimal, untidy, is_response):
        return binary
    is_label = is_postcode(name, profile)
    has_codes = is_response and bool(untidy and (untidy.words or untidy.sentinels))
    if numbers == filled and not is_label:
        codes = len(untidy.sentinels) if untidy else 0
        kind = _kind_of_numbers(name, profile, decimal, distinct, codes)
        return Guess(kind, numeric=True, has_invalid=has_codes and kind == "number")
    if untidy and untidy.is_number and not is_label:
        is_plain = untidy.numbers == numbers and not untidy.conflicts
        if is_plain and _is_identifier(name, profile, decimal, distinct - len(untidy.words)):
            return Guess("identifier")
        return Guess("number", has_invalid=has_codes or untidy.conflicts > 0)
    if is_response and not is_label and _few(filled - numbers, filled):
        return Guess("number", has_invalid=True)
    if distinct == 1:
        return Guess("constant")
    if profile.cells.dates >= _NEARLY_ALL * filled:
        return Guess("date")
    mostly_distinct = distinct > max(FEW_VALUES, filled / 2) or distinct == filled > 3
    return Guess("identifier" if mostly_distinct else "category")


def is_postcode(name: str, profile: Profile) -> bool:
    """Whether whole numbers are labels: by their leading zeros, or by a name such as `zip`."""
    cells = profile.cells
    if not cells.point or cells.point_fractions or profile.span(".")[0] < 0:
        return False
    is_padded = cells.padded > 0 and not _few(cells.padded, profile.filled)
    return is_padded or _POSTCODE_NAME.search(name) is not None


def is_multiple_choice(profile: Profile) -> bool:
    """Whether cells such as `1,3` and `2,4,5`, or `fever;cough`, list some of a few options."""
    cells, filled = profile.cells, profile.filled
    is_digits = cells.choices == filled > cells.point
    if not profile.complete:
        return is_digits and not _few(filled - cells.comma, filled)
    if cells.point == filled or not (is_digits or 2 * max(cells[:2]) < filled):
        return False
    answers = [re.split(" *[,;|] *", label.rstrip(",;")) for label in profile.counts]
    lists = [each for each in answers if len(each) > 1]
    options = {option for each in answers for option in each}
    if not is_digits:
        alone = len(answers) - len(lists)
        return len(lists) >= max(3, len(options)) and 2 * alone > len(options)
    if cells.comma < filled:
        return 10 * sum(len(each) > 2 for each in lists) > len(lists) or cells.comma == cells.point
    # Pairs could be numbers with a decimal comma, but those would not all ascend.
    firsts = {each[0] for each in lists}
    ascend = all(0 < int(first) < int(second) < 10 for first, second in lists)
    return ascend and len(firsts) >= 3 and len(lists) >= len(options)


def has_rare_third_level(profile: Profile, decimal: str) -> bool:
    """Whether a column of 0s and 1s has so few 2s that any other value would have been refused."""
    return _is_nearly_binary(profile) and _is_genotype(profile, decimal)


def has_zero(profile: Profile) -> bool:
    """Whether a binary column is 0 anywhere."""
    return "0" in profile.counts or _binary_cells(profile)[0] > 0


def is_id_name(name: str) -> bool:
    """Whether a name is like `id`, `set_id`, `PatientID` or `row`."""
    return _ID_NAME.search(name) is not None


def binary_levels(profile: Profile) -> tuple[str, str]:
    """How a binary column spells 0 and 1, most of the time."""
    pair = _binary_cells(profile)[2]
    words = [(meaning, label) for label in profile.counts if (meaning := binary_word(label))]

    def commonest(bit: int) -> str:
        own = [x for (_, its), x in words if its == bit and x.lower() == pair[bit]]
        own = own or [x for (_, its), x in words if its == bit and pair not in PAIRS]
        return max(own, key=lambda label: (profile.counts[label], label), default=pair[bit])

    return commonest(0), commonest(1)


class Decimals:
    """Chooses each column's decimal mark: the one under which more of its cells are numbers.

    "1,234" is a number under both. Then the other columns decide, and failing them the format.
    """

    def __init__(self, profiles: Iterable[Profile], suggested: str) -> None:
        self.suggested = suggested
        self.certain = {
            "." if p.cells.point > p.cells.comma else ","
            for p in profiles
            if p.cells.point != p.cells.comma and p.filled in p.cells[:2]
        }

    def of(self, profile: Profile) -> str:
        """A column's decimal mark."""
        cells = profile.cells
        if cells.point != cells.comma:
            return "." if cells.point > cells.comma else ","
        if len(self.certain) == 1:
            return next(iter(self.certain))
        return self.suggested if cells.with_comma else "."

    def is_guess(self, profile: Profile) -> bool:
        """Whether a column holds commas whose meaning no cell of the table settles."""
        cells = profile.cells
        return cells.with_comma > 0 and cells.point == cells.comma and len(self.certain) != 1


def _as_binary(
    profile: Profile, decimal: str, untidy: Untidy | None, is_response: bool
) -> Guess | None:
    """Binary if all the cells are, or all but a few that are more likely errors than a level."""
    if not _is_nearly_binary(profile):
        return None
    zeros, ones, pair = _binary_cells(profile)
    invalid = profile.filled - zeros - ones
    if not invalid:
        return Guess("binary")
    # Without both bits, a lone 2 among 1s or "t" among "n"s is more likely a rare category.
    has_errors = _few(invalid, profile.filled) and ((zeros and ones) or len(pair[1]) > 1)
    if not has_errors or pair not in PAIRS or _is_genotype(profile, decimal):
        return None
    codes = untidy.sentinels if untidy else {}
    others = (label for label in profile.counts if not binary_word(label))
    are_answers = profile.complete and all(x in codes or _NO_ANSWER.fullmatch(x) for x in others)
    are_answers &= sum(n for x, n in profile.counts.items() if not binary_word(x)) == invalid
    return None if are_answers and not is_response else Guess("binary", has_invalid=True)


def _is_nearly_binary(profile: Profile) -> bool:
    words = sum(cells for label, cells in profile.counts.items() if binary_word(label))
    return _few(profile.filled - words, profile.filled)


def _is_genotype(profile: Profile, decimal: str) -> bool:
    """Whether a column's values are 0, 1 and 2: three levels, however rare the 2 is."""
    is_short = profile.complete and len(profile.counts) <= 4 * FEW_VALUES
    return is_short and number_levels(tuple(profile.counts), decimal) == ("0", "1", "2")


def _few(invalid: int, filled: int) -> bool:
    """Whether so few cells misfit a kind that they are more likely errors: one, or under 1%."""
    return (invalid == 1 and filled > 2) or invalid * 100 < filled


def _binary_cells(profile: Profile) -> tuple[int, int, tuple[str, str]]:
    """The numbers of 0s and 1s, and their commonest pair of words.

    Plain pairs may be mixed. Of the other pairs, only the commonest counts.
    """
    by_pair: Counter[tuple[str, str]] = Counter()
    meanings = []
    for label, count in profile.counts.items():
        if meaning := binary_word(label):
            by_pair[meaning[0]] += count
            meanings.append((*meaning, count))
    ranked = sorted(by_pair, key=lambda pair: (-by_pair[pair], pair))
    allowed = [*PLAIN_PAIRS, *[pair for pair in ranked if pair not in PLAIN_PAIRS][:1]]
    zeros, ones = (
        sum(count for pair, bit, count in meanings if bit == wanted and pair in allowed)
        for wanted in (0, 1)
    )
    return zeros, ones, ranked[0] if ranked else PLAIN_PAIRS[0]


def _kind_of_numbers(name: str, profile: Profile, decimal: str, distinct: int, codes: int) -> str:
    """Whether a column of numbers is constant, a category, an identifier or a number."""
    if profile.complete and distinct <= 4 * FEW_VALUES:
        distinct = len(number_levels(tuple(profile.counts), decimal))  # 2 and 2.0 are one value
    if distinct - codes <= FEW_VALUES:
        return "category" if distinct > 1 else "constant"
    return "identifier" if _is_identifier(name, profile, decimal, distinct) else "number"


def _is_identifier(name: str, profile: Profile, decimal: str, distinct: int) -> bool:
    """Whether distinct whole numbers have an identifier's name, or its shape.

    The shape is that of serial numbers, which leave few gaps, or of long ones of a fixed length.
    """
    numbers = profile.numbers(decimal)
    if profile.fractions(decimal) or distinct < _NEARLY_ALL * numbers:
        return False
    if is_id_name(name) or _RECORD_NAME.fullmatch(name):
        return True
    low, high = profile.span(decimal)
    is_long = low >= 10**7 and len(f"{low:.0f}") == len(f"{high:.0f}")
    return distinct >= numbers and (is_long or (low >= 0 and high - low < 3 * numbers))
