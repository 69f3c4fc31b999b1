"""Variables and conditions in the data's own values, as in `smoker = Yes` and `"wax" in notes`."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from fourfold import text
from fourfold.encoding.encoder import IS_BLANK, NOT

_JOINT = re.compile(r"!=|<=|>=|[=<>:]")
_TYPESET = {"!=": "≠", "<=": "≤", ">=": "≥"}
_WHOLE = ("binary", "category")  # the kinds of column that have one value in a row
_WORDS = {"has": "", "lacks": "no "}
_LONGEST_LABEL = 60  # a longer one is a questionnaire's wording, and no name for a sentence
_MOST_CONDITIONS = 12  # an approximate pattern can have hundreds


class Names:
    """Spells the names of a result's tables for people to read.

    With `labels`, which the report gives even if there are none, a column goes by its label and
    operators are typeset. Without, the spelling is for a terminal, and a column keeps its name.
    """

    def __init__(self, encoding: Mapping[str, Any], labels: Mapping[str, str] | None = None):
        measured = {each["column"]: {"kind": "number"} for each in encoding.get("measured", ())}
        self._rules = measured | {each["column"]: each for each in encoding["columns"]}
        self._operators = {} if labels is None else _TYPESET
        uses = Counter((labels or {}).values())
        self._labels = {
            column: label
            for column, label in (labels or {}).items()
            if uses[label] == 1 and len(label) <= _LONGEST_LABEL
        }

    def is_column(self, name: str) -> bool:
        return name in self._rules

    def is_number(self, column: str) -> bool:
        return self._rules.get(column, {}).get("kind") == "number"

    def split(self, name: str) -> str:
        """How a condition divides the rows: by its column, if that has two values, or as itself."""
        column = self.parts(name)[0]
        rule = self._rules.get(column, {})
        return column if len(rule.get("levels", ())) == 2 and rule["kind"] in _WHOLE else name

    def column(self, name: str) -> str:
        return self._labels.get(name, name)

    def columns(self, names: Sequence[str], most: int = 5) -> str:
        """Columns in a sentence. The stratum `@known` is put in words."""
        spelt = ["how widely a row was tested" if x == "@known" else self.column(x) for x in names]
        return text.listing(spelt, most)

    def column_of(self, name: str) -> str:
        """The column of a condition, as it is shown."""
        return self.column(self.parts(name)[0])

    def condition(self, name: str) -> str:
        """A variable, a condition or a response. A whole number is just its column."""
        column, operator, value = self.parts(name)
        if operator in _WORDS:
            return f'{_WORDS[operator]}"{value}" in {self.column(column)}'
        words = self.column(column), self._operators.get(operator, operator), value
        return " ".join(filter(None, words))

    def rule(self, names: Sequence[str]) -> str:
        """As in "crp > 8 and smoker = Yes"."""
        return text.listing([*map(self.condition, names)], _MOST_CONDITIONS)

    def parts(self, name: str) -> tuple[str, str, str]:
        """A condition's column, operator and value. A bare item has no column."""
        if parts := self._parts(name, is_negated=False):
            return parts
        if not name.startswith(NOT):
            return "", "", name
        plain = name.removeprefix(NOT)
        return self._parts(plain, is_negated=True) or ("", "no", plain)

    def _parts(self, name: str, is_negated: bool) -> tuple[str, str, str] | None:
        if rule := self._rules.get(name):
            if rule["kind"] != "binary":
                return (name, "", "") if rule["kind"] == "number" else None
            if rule.get("decimal"):  # any number above 0 counts as a 1
                return name, "=" if is_negated else ">", "0"
            return name, "=", rule.get("levels", "01")[not is_negated]
        if name.endswith(IS_BLANK) and (column := name.removesuffix(IS_BLANK)) in self._rules:
            return column, "is not" if is_negated else "is", "blank"
        splits = [(name[: x.start()], x[0], name[x.end() :]) for x in _JOINT.finditer(name)]
        for column, operator, value in reversed(splits):
            if rule := self._rules.get(column):
                return column, *_comparison(rule, operator, value, is_negated)
        return None


def _comparison(
    rule: Mapping[str, Any], operator: str, value: str, is_negated: bool
) -> tuple[str, str]:
    """The operator and the value to show. Of two levels, "not the one" is the other."""
    levels = rule.get("levels", [])
    if rule["kind"] == "text" and value in levels:
        value = rule.get("spellings", levels)[levels.index(value)]
    if rule["kind"] in ("text", "items"):
        return "lacks" if is_negated else "has", value
    if operator == "=" and is_negated:
        operator = "!="
    if operator == "!=" and len(levels) == 2 and value in levels:
        return "=", levels[levels[0] == value]
    return operator, value
