"""The meaning of single values: blanks, words for yes and no, numbers and dates."""

import re
import string
import unicodedata
from contextlib import suppress
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fourfold.io.strings import Bytes

DASHES = ("-", "--", "---", "\u2013", "\u2014", "\u2212")

BLANKS = (
    *("NA", "N/A", "n/a", "N/a", "n.a.", "N.A.", "<NA>", "NaN", "nan", "NAN", "NaT", "?"),
    *("null", "Null", "NULL", "(null)", "(blank)", "\\N", "k.A.", "k. A.", "K.A.", "n.v.t.", "s/d"),
    *(".", "..", "...", "./.", "._", *(f".{letter}" for letter in string.ascii_letters)),
    *("#N/A", "#NULL!", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#SPILL!", "#CALC!"),
    *("#NV", "#WERT!", "#BEZUG!", "#ZAHL!", "#VALEUR!", "#NOMBRE!", "#NUL!", "#NOM?", "#N/D"),
    *("#¡VALOR!", "#¡DIV/0!", "#¡NULO!", "#VALOR!", "#VALORE!", "#N/B", "#WAARDE!", "#DEEL/0!"),
    *DASHES,
)
"""What databases, statistics packages and spreadsheets write for a blank."""

TICKS = ("x", "X", *"✓✔☑☒✗✘√")

_PLAIN = (("0", "1"), ("false", "true"), ("no", "yes"))

PAIRS = (
    *_PLAIN,
    ("f", "t"),
    ("n", "y"),
    ("inactive", "active"),
    ("negative", "positive"),
    ("absent", "present"),
)
"""The usual spellings of (0, 1), which are all that the rules of format 1 know."""

_FURTHER = """
    unchecked/checked neg/pos nein/ja nee/ja nej/ja nei/ja non/oui no/sí no/si no/sì não/sim nao/sim
    nie/tak ei/kyllä hayır/evet нет/да 否/是 いいえ/はい falsch/wahr faux/vrai falso/verdadero
    falso/vero falso/verdadeiro onwaar/waar negativ/positiv négatif/positif negativo/positivo
"""
FURTHER_PAIRS = tuple((x.partition("/")[0], x.partition("/")[2]) for x in _FURTHER.split())

PLAIN_PAIRS = (*_PLAIN, *FURTHER_PAIRS)
"""Spellings of (0, 1) that mean nothing else, so that a binary column may mix them."""

_MEANING = {
    word: (pair, bit) for pair in (*PAIRS, *FURTHER_PAIRS)[::-1] for bit, word in enumerate(pair)
}
_ZERO_OR_ONE = re.compile(r"[01](\.0*|,00?)")

INVISIBLE = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\0\u200b\ufeff"
_GROUPING = " '\u2019\u00a0\u202f"  # what may separate thousands, besides the other mark
_CURRENCY, _MINUS = "$€£¥", "\u2212"
_MONTH = (
    r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|ene|gen|f[eé]v|mär|mrz|mrt|maa|a[bv]r|ma[gij]"
    r"|mei|jui|giu|lug|ago|ao[uû]|set|o[ktu]t|d[ié]c|de[sz])\pL*\.?"
)
_TIME = r"\d{1,2}:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)? ?(z|utc|[+-]\d\d(:?\d\d)?)?"
_DAY = r"\d{4}[-/.](0?[1-9]|1[0-2])[-/.][0-3]?\d|[0-3]?\d[-/.][0-3]?\d[-/.](\d\d|\d{4})"
_DAY_WITH_NAME = (
    rf"[0-3]?\d(\.|st|nd|rd|th| de)?[ /-]?{_MONTH}( de)?[ /-]?(\d\d|\d{{4}})"
    rf"|{_MONTH} [0-3]?\d,? \d{{4}}"
)
_DATE = rf"(?i)^(({_DAY})(,?[ T:]{_TIME})?|{_TIME})$"
_DATE_WITH_NAME = rf"(?i)^({_DAY_WITH_NAME})(,?[ T:]{_TIME})?$"


def trimmed(strings: pa.Array) -> pa.Array:
    return pc.utf8_trim(strings, INVISIBLE)


def tidy(strings: pa.Array) -> pa.Array:
    """Strings without surrounding white space, in Unicode normal form C."""
    if pa.types.is_string(strings.type) and Bytes.of(strings).is_visible_ascii():
        return strings
    bare = trimmed(strings)
    is_ascii = pc.all(pc.string_is_ascii(bare), min_count=0).as_py()
    if is_ascii:
        return bare
    # Not pc.utf8_normalize: before pyarrow 26 it leaves accents decomposed.
    distinct = pc.drop_null(pc.unique(bare))
    composed = [unicodedata.normalize("NFC", text) for text in distinct.to_pylist()]
    return pa.array(composed, bare.type).take(pc.index_in(bare, distinct))


@lru_cache(2**12)
def binary_word(label: str) -> tuple[tuple[str, str], int] | None:
    """The pair that a word belongs to, and its bit: (("no", "yes"), 1) for "Yes"."""
    return _MEANING.get(label[0] if _ZERO_OR_ONE.fullmatch(label) else label.lower())


def number_label(number: float) -> str:
    """The shortest spelling that reads back as the same number: 54, not 54.0."""
    return repr(float(number) + 0.0).removesuffix(".0")


def labels_of(values: pa.Array) -> pa.Array:
    """Strings, integers or floats as strings, with whole floats spelt as integers."""
    if pa.types.is_floating(values.type):
        try:
            values = values.cast(pa.int64())
        except pa.ArrowInvalid:
            return pa.array(map(number_label, values.to_numpy()), pa.string())
    return values.cast(pa.string())


def numbers_of(values: pa.Array, decimal: str = ".") -> NDArray[np.float64]:
    """Each value as a number, or NaN. `decimal` is the mark before the fraction.

    Thousands may be grouped, and a number may carry a per cent or currency sign.
    """
    if not pa.types.is_string(values.type):
        return values.to_numpy().astype(np.float64, copy=False)
    if decimal == ".":
        with suppress(pa.ArrowInvalid):
            values[:8].cast(pa.float64())  # a cast goes on after a failure, and slowly
            return values.cast(pa.float64()).to_numpy()
    numbers = np.full(len(values), np.nan)
    if not pc.any(pc.match_substring_regex(values, r"(?i)\d|inf")).as_py():
        return numbers
    grouping = ("," if decimal == "." else ".") + _GROUPING
    grouped = "|".join(rf"[1-9]\d{{0,2}}([{mark}]\d{{3}})+" for mark in grouping)
    whole = rf"(\d+|{grouped})"
    size = rf"({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[+-]?\d+)?|inf|infinity"
    number = rf"(?i)^[+\-{_MINUS}]?([{_CURRENCY}] ?)?({size})([{_GROUPING}]?[%{_CURRENCY}])?$"
    readable = pc.match_substring_regex(values, number)
    plain = pc.replace_substring_regex(values.filter(readable), f"[{grouping}%{_CURRENCY}]", "")
    plain = pc.replace_substring(pc.replace_substring(plain, ",", "."), _MINUS, "-")
    numbers[mask_of(readable)] = plain.cast(pa.float64()).to_numpy()
    return numbers


def number_labels(values: pa.Array, decimal: str) -> list[str]:
    """Each number in its shortest spelling. One that a float would round stays as it is written."""
    return [
        label if abs(number) >= 2**53 and label.lstrip("-").isdigit() else number_label(number)
        for label, number in zip(labels_of(values).to_pylist(), numbers_of(values, decimal))
    ]


@lru_cache(2**12)
def number_levels(labels: tuple[str, ...], decimal: str) -> tuple[str, ...]:
    """The distinct numbers among a few labels, sorted as text, each in its shortest spelling."""
    return tuple(sorted(set(number_labels(pa.array(labels, pa.string()), decimal))))


def dates_among(labels: pa.Array) -> NDArray[np.bool_]:
    """Which of the strings are dates or times of day."""
    found = matches(labels, _DATE)
    # The months' names take milliseconds to compile, so their pattern is used only if need be.
    if not found.all() and (matches(labels, r"^\d.*[A-Za-z].*\d\d| \d{4}") & ~found).any():
        found |= matches(labels, _DATE_WITH_NAME)
    return found


def matches(strings: pa.Array, pattern: str) -> NDArray[np.bool_]:
    """Which of the strings, of which none is null, hold a match of a regular expression."""
    return mask_of(pc.match_substring_regex(strings, pattern))


def mask_of(flags: pa.Array) -> NDArray[np.bool_]:
    """An Arrow array of booleans without nulls, for NumPy."""
    return bits_of(flags, flags.buffers()[1])


def bits_of(array: pa.Array, bitmap: pa.Buffer | None) -> NDArray[np.bool_]:
    """One of an array's bitmaps as booleans. An absent one is all set, as Arrow defines it."""
    if bitmap is None:
        return np.ones(len(array), np.bool_)
    first, skip = divmod(array.offset, 8)
    octets = np.frombuffer(bitmap, np.uint8)[first:]
    return np.unpackbits(octets, count=skip + len(array), bitorder="little")[skip:].view(np.bool_)
