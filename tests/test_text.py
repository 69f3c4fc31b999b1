import math
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fourfold import text
from fourfold.report import wording

seeded = settings(derandomize=True, deadline=None, database=None)


@seeded
@given(st.text(st.characters(codec=None)))
def test_plain_text_is_one_harmless_line(name):
    shown = text.plain(name)
    assert len(shown.splitlines()) <= 1
    assert not {unicodedata.category(char) for char in shown} & {"Cc", "Cs"}


def test_plain_text_spells_out_controls_and_keeps_the_rest():
    assert text.plain("\x1b[2Ja\nb\u202e") == r"\x1b[2Ja\nb\u202e"
    assert text.plain("Größe 肝 a`b") == "Größe 肝 a`b"


@pytest.mark.parametrize(
    ("share", "shown"),
    [
        (0, "0%"),
        (1, "100%"),
        (0.742, "74%"),
        (0.05, "5%"),
        (0.0312, "3.1%"),
        (0.00004, "0.004%"),
        (0.9961, "99.6%"),
        (1 - 1e-12, ">99.9%"),
        (1e-12, "<0.001%"),
        (None, "n/a"),
        (math.nan, "n/a"),
    ],
)
def test_percent(share, shown):
    assert text.percent(share) == shown


@seeded
@given(st.integers(0, 10**3), st.integers(0, 10**3))
def test_rates_that_differ_never_read_alike(one, other):
    shown = text.rates(one / 10**3, other / 10**3)
    assert (shown[0] == shown[1]) == (one == other)
    assert (float(shown[0][:-1]) in (0, 100)) == (one in (0, 10**3))


@pytest.mark.parametrize(
    ("log10", "shown"),
    [
        (0, "1"),
        (math.log10(0.0123), "0.012"),
        (-359.2972, "5.0e-360"),
        (math.log10(9.99e-8), "1.0e-7"),
        (None, "n/a"),
    ],
)
def test_probability(log10, shown):
    assert text.probability(log10) == shown


def test_number():
    values = [0.04123, 12.34, 999.7, 1204.4, math.inf, None]
    assert [*map(text.number, values)] == ["0.0412", "12.3", "1,000", "1,204", "inf", "n/a"]


def test_no_figure_is_absurd():
    assert text.rates(1 - 1e-13, 1 - 1e-12) == (">99.9%", ">99.9%")
    ratios = [0, 1e-9, 5.75e-5, 0.0412, 2, 12.34, 4067.2, 1e12, math.inf]
    spelt = [
        "0",
        "<0.000001",
        "0.000058",
        "0.041",
        "2.00",
        "12.3",
        "4,067",
        ">1,000,000",
        "infinite",
    ]
    assert [*map(text.ratio, ratios)] == spelt
    assert [*map(text.measure, [0.6451, 1985, 12500.2, -0.0])] == ["0.645", "1985", "12,500", "0"]
    assert text.alike([-10.23, -16.9, -4.78]) == ["-10.2", "-16.9", "-4.8"]


def test_listing_says_how_many_it_leaves_out():
    assert [text.listing(list("abcde")[:n], 2) for n in range(5)] == [
        "",
        "a",
        "a and b",
        "a, b and c",
        "a, b and 2 more",
    ]


def test_table_aligns_wide_characters():
    assert text.table([("肝臓", 1), ("liver", 100)], "<>", 0) == ["肝臓     1", "liver  100"]


def test_a_pattern_in_words():
    row = {"explanatory": ["a", "b", "c"], "core": ["b"], "confidence": 0.74, "baseline": 0.19}
    assert wording.companions(row) == "(always with 2 more)"
    assert wording.two_rates(row, "rest") == "74% with, 19% without"
    assert wording.two_rates(row, "pure") == "74% with, 19% with none of them"
