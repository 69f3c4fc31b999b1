"""Conditions and rules as integers.

A predictor gives each row a small code: 0 for a blank, 1 for none of its levels, and from 2 its
levels or its bins in ascending order. A condition compares that code with a given one, and is
stored as one integer. A rule is a sorted tuple of conditions.

Kernels compile these constants in, and are compiled anew when this module or any that it imports
changes. So it imports nothing.
"""

from collections.abc import Sequence

Rule = tuple[int, ...]

OPERATORS = 5
AT_MOST, ABOVE, EQUAL, UNEQUAL, TREND = range(OPERATORS)
"""What a condition asks of the code. Opposites differ in their last bit."""

BLANK, NO_LEVEL, FIRST = range(3)


def is_trend(rule: Rule) -> bool:
    return len(rule) == 1 and rule[0] % OPERATORS == TREND


def opposite(condition: int) -> int:
    """The condition that holds in the other rows where its predictor is known."""
    return condition + (-1 if condition % OPERATORS % 2 else 1)


def without(rule: Rule, condition: int) -> Rule:
    return tuple(each for each in rule if each != condition)


def replaced(rule: Rule, old: int, new: int) -> Rule:
    return tuple(sorted({*without(rule, old), new}))


def others(rules: Sequence[Rule], rule: Rule) -> list[Rule]:
    return [each for each in rules if each != rule]
