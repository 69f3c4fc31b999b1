"""The kernels for many strings must agree with Python's own dictionaries."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from fourfold.io import strings

# Around the 8 bytes of a word: prefixes of each other, and long ones that differ in one place.
WORDS = [
    *("a" * size for size in range(26)),
    *("\0" * size for size in range(1, 10)),
    *("a" * i + "b" + "a" * (size - i) for size in (6, 7, 8, 23) for i in range(size + 1)),
    *("é", "日本語のことば", *map(str, range(300))),
]


@pytest.fixture(autouse=True)
def by_kernels(monkeypatch):
    monkeypatch.setattr(strings, "KERNELS_FROM", 1)
    monkeypatch.setattr(strings, "LONG_VOCABULARY", 1)


@pytest.mark.parametrize("last", ["", "z", "1234567", "12345678"])
def test_strings_are_numbered_as_they_first_occur(last):
    drawn = [WORDS[i] for i in np.random.default_rng(0).integers(len(WORDS), size=3000)] + [last]
    coded = strings.dictionary_encoded(pa.array(["skipped", *drawn])[1:])
    assert coded.dictionary.to_pylist() == list(dict.fromkeys(drawn))
    assert coded.to_pylist() == drawn
    counts = strings.counts_of(np.append(coded.indices, -1), len(coded.dictionary))
    assert counts.tolist() == list(Counter(drawn).values())


@pytest.mark.parametrize("values", [WORDS, [*WORDS, None], ["1"], []])
def test_positions_are_those_of_the_first_equal_string(values):
    known = WORDS[::3] + WORDS[::2]
    found = strings.positions_in(pa.array(values, pa.string()), pa.array(known))
    assert found.tolist() == [known.index(each) if each in known else -1 for each in values]
