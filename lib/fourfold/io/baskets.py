"""Basket files: each line lists one row's items."""

import re
from collections.abc import Iterator
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from fourfold.config import Settings
from fourfold.data.blocks import BLOCK_ROWS
from fourfold.errors import InputError
from fourfold.io.dialect import DELIMITERS, Dialect, delimiter_name, given_delimiter
from fourfold.io.file import File, Opened, Text
from fourfold.text import count

_ITEMS = pa.list_(pa.string())


def open_baskets(file: File, settings: Settings) -> Opened:
    """A table with one column, which holds a list of items for each line."""
    if len(settings.columns) > 1:
        raise InputError(
            f"A basket file has one column, but --columns names {len(settings.columns)}."
        )
    text = Text.of(file, settings.encoding)
    sample = text.sample(characters=2**18)
    delimiter = given_delimiter(settings.delimiter) or _guess_delimiter(sample, file.suffix)
    schema = pa.schema([(settings.columns[0] if settings.columns else "items", _ITEMS)])
    notes: list[str] = []

    def batches(_: list[str]) -> Iterator[pa.RecordBatch]:
        lines, skipped = text.lines(), 0
        while chunk := list(islice(lines, BLOCK_ROWS)):
            baskets = _baskets(chunk, delimiter)
            skipped += len(chunk) - len(baskets)
            yield pa.record_batch([baskets], schema)
        notes[:] = [f"Skipped {count(skipped, 'empty line')}."] if skipped else []

    described = f"baskets of items separated by {delimiter_name(delimiter)}, in {text.encoding}"
    return Opened(schema, batches, described, notes, delimiter=delimiter)


def _guess_delimiter(lines: list[str], suffix: str) -> str:
    """The commonest delimiter. Names may hold spaces, so those come last unless between numbers."""
    if sum(bool(re.fullmatch(r"\s*\d+(\s+\d+)+\s*", line)) for line in lines) > len(lines) / 2:
        return " "
    bare = [re.sub(r'"[^"]*"', "_", line).strip() for line in lines]
    uses = {mark: sum(mark in line for line in bare) for mark in DELIMITERS}
    mark = max(uses, key=uses.__getitem__)
    return mark if uses[mark] else {".csv": ",", ".tsv": "\t"}.get(suffix, " ")


def _baskets(lines: list[str], delimiter: str) -> pa.Array:
    """The items of each line that has any. They are trimmed later, once for each distinct one."""
    trimmed = pc.utf8_trim(pa.array(lines, pa.string()), " \t\r\n\x1a" + delimiter)
    filled = trimmed.filter(pc.not_equal(trimmed, ""))
    if any('"' in line for line in lines):
        dialect = Dialect(delimiter)
        return pa.array([_items(line, dialect) for line in filled.to_pylist()], _ITEMS)
    if delimiter == " ":
        return pc.utf8_split_whitespace(filled)
    return pc.split_pattern(filled, delimiter)


def _items(line: str, dialect: Dialect) -> list[str]:
    """The items of one line. It is read alone, so that no quote mark can join two baskets."""
    if '"' not in line:
        return line.split(None if dialect.delimiter == " " else dialect.delimiter)
    return dialect.split(line)[0]
