import re

import numpy as np
import pytest

from fourfold import InputError
from fourfold.config import Settings
from fourfold.options import support_rows


def settings(**options):
    return Settings.of("mine", **{"response": "y"} | options)


@pytest.mark.parametrize(
    ("given", "rows"),
    [(0.07, 7), ("0.07", 7), ("7%", 7), (0.071, 8), (1, 1), ("1", 1), ("1%", 1), ("100%", 100),
     (20.0, 20), (np.int64(20), 20), (np.float64(0.07), 7), ("1e3", 1000), (1e-9, 1)],
)  # fmt: skip
def test_a_support_is_rows_or_an_exact_share(given, rows):
    assert support_rows(settings(min_support=given).min_support, 100) == rows


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *[
            ({"min_support": bad}, "--min-support is")
            for bad in (0, -1, 2.5, "x", "120%", True, "nan")
        ],
        ({"min_support": 1.0}, "1 for one row, or 100% for every row"),
        ({"alpha": 5}, "above 0 and below 1"),
        ({"max_explanatory": 0}, "1 or more"),
        ({"contrast": "all"}, "one of auto, pure, rest"),
        ({"min_suport": 5}, "Did you mean 'min_support'?"),
        ({"model_kind": "evidence"}, "It belongs to fit"),
        ({"response": []}, "Name the outcome"),
        ({"type": "x=colour"}, "GLOB=KIND"),
        ({"join": "b.csv"}, "go together"),
        ({"miner": "fpgrowth"}, "Give --min-support"),
        ({"row_tolerance": 0.5, "min_support": 5}, "not including, 0.5"),
        ({"row_tolerance": 0.1}, "not auto"),
        ({"row_tolerance": 0.1, "min_support": 5, "contrast": "rest"}, "need --contrast pure"),
        ({"correction": "permutation"}, "Give --min-support"),
        ({"correction": "permutation", "min_support": 5, "permutations": 18}, "at least 19"),
        ({"config": "absent.toml"}, "Cannot read --config absent.toml"),
    ],
)
def test_a_bad_option_is_named_with_its_remedy(options, message):
    with pytest.raises(InputError, match=re.escape(message)):
        settings(**options)


def test_keywords_beat_the_file_and_unknown_keys_are_errors(tmp_path):
    config = tmp_path / "run.toml"
    config.write_text('response = ["a", "b"]\nmin-support = "7%"\nalpha = 0.01\n')
    merged = Settings.of("mine", config=config, alpha=0.1)
    assert (merged.response, merged.alpha) == (("a", "b"), 0.1)
    config.write_text("alfa = 0.01\n")
    with pytest.raises(InputError, match=r"no option 'alfa' in .*run\.toml"):
        settings(config=config)


def test_one_tolerance_sets_the_other():
    assert str(settings(row_tolerance=0.1, min_support=5).column_tolerance) == "0.1"
    assert settings(row_tolerance=0.1, column_tolerance=0, min_support=5).column_tolerance == 0


@pytest.mark.parametrize("support", ["auto", 1, "100%", 0.07])
def test_stored_settings_read_back(support):
    stored = settings(min_support=support, type={"x*": "binary"}, columns="a,b")
    again = Settings.of("mine", **stored.as_json())
    assert again == stored
    assert type(again.min_support) is type(stored.min_support)
