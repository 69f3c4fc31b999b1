"""The files of statistics packages: SPSS, Stata and SAS."""

import io
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fourfold.config import Settings
from fourfold.io.file import File, Opened
from fourfold.io.frames import text_of
from fourfold.io.table import described, matching
from fourfold.io.values import BLANKS

_CODE = re.compile(r"9*[6-9]|7{2,}|8{2,}")  # such as 8, 99 and 997, for "refused" and the like


def open_spss(file: File, settings: Settings) -> Opened:
    """A system file, compressed or not, or a portable file."""
    if file.head(3) == b"$FL":
        return _open(file, settings, "SPSS", "read_sav", user_missing=True)
    return _open(file, settings, "SPSS", "read_por")


def open_stata(file: File, settings: Settings) -> Opened:
    return _open(file, settings, "Stata", "read_dta", user_missing=True)


def open_sas(file: File, settings: Settings) -> Opened:
    """A data set or a transport file. Their value labels lie in a catalog, which is not read."""
    if file.head(13) == b"HEADER RECORD":
        return _open(file, settings, "SAS", "read_xport")
    return _open(file, settings, "SAS", "read_sas7bdat", user_missing=True)


def _open(file: File, settings: Settings, package: str, function: str, **options: Any) -> Opened:
    """Read the whole file, as the values decide what their labels mean."""
    import pyreadstat

    if settings.encoding and function != "read_por":
        options["encoding"] = settings.encoding
    try:
        with file.open() as stream:
            content = io.BytesIO(stream.read())
        data, about = getattr(pyreadstat, function)(content, output_format="dict", **options)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, OverflowError) as error:
        raise OSError(f"it is no {package} file that can be opened ({error})") from None
    as_numbers = _asked_as_numbers(list(data), settings)
    declared = {each.name: each.type for each in file.declared.schema} if file.declared else {}
    fields, arrays, blanked = [], [], dict[str, dict[str, int]]()
    for name in list(data):
        variable = _Variable.of(name, data.pop(name), about)
        if name in declared:
            has_levels = pa.types.is_dictionary(declared[name])
        else:
            has_levels = name not in as_numbers and variable.has_levels()
        array = variable.as_levels() if has_levels else variable.as_values()
        literal = set(BLANKS) & set(variable.labels.values()) if has_levels else ()
        fields.append(described(name, array.type, about.column_names_to_labels.get(name), literal))
        arrays.append(array)
        blanked |= {name: variable.blanked} if variable.blanked else {}
    table = pa.table(arrays, schema=pa.schema(fields))
    return Opened(table.schema, lambda _: table.to_batches(), package, blanked=blanked, varies=True)


def _asked_as_numbers(names: list[str], settings: Settings) -> set[str]:
    """The columns that the options treat as numbers, so that their codes count, not the labels."""
    patterns = [each.removesuffix("=number") for each in settings.type if each.endswith("=number")]
    patterns += [each.rpartition("=")[0] for each in settings.cut]
    patterns += [cut[1] for each in settings.response if (cut := re.match("(.+?) *[<>]", each))]
    patterns += filter(None, [settings.time, settings.weight])
    return {name for pattern in patterns for name in matching(pattern, names)}


@dataclass(frozen=True)
class _Variable:
    """A column without its declared missing values."""

    values: pa.Array
    labels: dict[Any, str]  # of the values that are not missing
    blanked: dict[str, int]
    is_ordinal: bool

    @classmethod
    def of(cls, name: str, cells: Any, about: Any) -> "_Variable":
        """From pyreadstat's cells, among which Stata's `.a` and SAS's `.A` are bare letters."""
        labels = about.variable_value_labels.get(name, {})
        letters, ranges = (
            about.missing_user_values.get(name, []),
            about.missing_ranges.get(name, []),
        )

        def is_missing(value: Any) -> bool:
            alike = (r for r in ranges if type(r["lo"]) is type(value))
            return value in letters or any(r["lo"] <= value <= r["hi"] for r in alike)

        counts = Counter(cells) if letters or ranges else {}
        missing = {value: n for value, n in counts.items() if is_missing(value)}
        blanked = {
            ("." if value in letters else "")
            + text_of(value)
            + (f" ({labels[value]})" if value in labels else ""): n
            for value, n in missing.items()
        }
        values = pa.array(
            [None if c in missing else c for c in cells] if missing else cells, from_pandas=True
        )
        if about.readstat_variable_types[name] == "float" and pa.types.is_floating(values.type):
            values = values.cast(pa.float32())  # so that 0.1 is spelt 0.1
        is_text = about.readstat_variable_types[name] == "string"
        kept = {
            value: _without_code(label, value)
            for value, label in labels.items()
            if isinstance(value, str) == is_text and label.strip() and not is_missing(value)
        }
        return cls(values, kept, blanked, about.variable_measure.get(name) == "ordinal")

    def has_levels(self) -> bool:
        """Whether the labels name the values, and not only a number's codes or a scale's ends."""
        if not self.labels or pa.types.is_temporal(self.values.type):
            return False
        found = self._distinct()
        unnamed = [value for value in found if value not in self.labels]
        if not unnamed or pa.types.is_string(self.values.type):
            return bool(found) or len(self.labels) > 1
        named = sorted(set(self.labels) - self._codes(unnamed))
        is_scale = len(named) <= 3 and any(named[0] < v < named[-1] for v in unnamed if named)
        return len(named) > len(unnamed) and not is_scale

    def as_levels(self) -> pa.Array:
        """Each value as its label, in the order of the values. No two values get the same name."""
        found, uses = self._distinct(), Counter(self.labels.values())
        names = {v: f"{t} ({text_of(v)})" if uses[t] > 1 else t for v, t in self.labels.items()}
        return self._spelt(found, names)

    def as_values(self) -> pa.Array:
        """The values. A labelled code among numbers, as 99 for "refused", becomes its label."""
        if not self.labels or pa.types.is_temporal(self.values.type):
            return self.values
        found = self._distinct()
        codes = self._codes([value for value in found if value not in self.labels])
        if codes.isdisjoint(found):
            return self.values
        return self._spelt(found, {code: self.labels[code] for code in codes}).dictionary_decode()

    def _codes(self, unnamed: list[Any]) -> set[float]:
        """The labelled numbers that lie apart from the others, as codes for no answer do."""
        numbers = [value for value in self.labels if not isinstance(value, str)]
        if not numbers:
            return set()
        most = max(unnamed, default=max(0, min(numbers)))
        while most + 1 in numbers:
            most += 1
        is_signed = min(unnamed, default=0) < 0 or min(numbers) == -most < -1  # as in -2 to 2
        return {
            value
            for value in numbers
            if not re.search(r"\d", self.labels[value])  # as in "89 or older"
            and (not is_signed if value < 0 else value > most and _CODE.fullmatch(text_of(value)))
        }

    def _distinct(self) -> list[Any]:
        return sorted(
            value for value in self.values.unique().to_pylist() if value not in (None, "")
        )

    def _spelt(self, found: list[Any], names: Mapping[Any, str]) -> pa.DictionaryArray:
        known = pa.array(found, self.values.type)
        is_single = pa.types.is_float32(known.type)
        plain = (str(np.float32(v)).removesuffix(".0") if is_single else text_of(v) for v in found)
        texts = pa.array(map(names.get, found, plain), pa.string())
        positions = pc.index_in(self.values, known, skip_nulls=True)
        return pa.DictionaryArray.from_arrays(positions, texts, ordered=self.is_ordinal)


def _without_code(label: str, value: Any) -> str:
    """A label without the value that some archives put before it: "1. Yes", "[1] Yes", "1=Yes"."""
    code = re.escape(text_of(value))
    return re.sub(
        rf"^(\[{code}\]|\({code}\)|{code} ?[.:=)](?= ?[^\W\d]))\s*(?=\S)", "", label.strip()
    )
