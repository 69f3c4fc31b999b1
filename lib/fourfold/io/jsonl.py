"""JSON Lines, or one JSON array of objects. A nested object's keys become `outer.inner`."""

import json
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import pyarrow as pa
from pyarrow.types import is_list

from fourfold.config import Settings
from fourfold.errors import InputError
from fourfold.io.file import File, Opened, Text, batch_rows, string_schema
from fourfold.io.frames import arrow_of

_KEPT_BYTES = 2**29  # a larger file is parsed a second time


def open_jsonl(file: File, settings: Settings) -> Opened:
    """Any line may bring a new key, so the whole file is parsed for its columns."""
    text = Text.of(file, settings.encoding)
    is_array = "".join(text.sample()).lstrip().startswith("[")

    def parsed() -> Iterator[pa.RecordBatch]:
        for table in [_array(text)] if is_array else _lines(text):
            while any(map(pa.types.is_struct, table.schema.types)):
                table = table.flatten()
            if len(set(table.column_names)) < table.num_columns:
                raise InputError(
                    f"In {file.name}, a key with a dot is also a nested one. Rename it."
                )
            yield from table.to_batches()

    schemas, kept, size = [], [], 0
    for batch in parsed():
        schemas.append(batch.schema)
        kept.append(batch)
        if (size := size + batch.get_total_buffer_size()) > _KEPT_BYTES:
            kept.clear()
    return Opened(union(schemas), lambda _: kept or parsed(), f"JSON, in {text.encoding}")


def union(schemas: Iterable[pa.Schema]) -> pa.Schema:
    """Every column of some schemas, as a list if it is one anywhere."""
    types: dict[str, pa.DataType] = {}
    for schema in schemas:
        for name, kind in zip(schema.names, schema.types):
            known = types.get(name, pa.null())
            if known in (pa.null(), pa.list_(pa.null())) or (is_list(kind) and not is_list(known)):
                types[name] = kind if kind != pa.null() else known
    return pa.schema(types.items())


def _lines(text: Text) -> Iterator[pa.Table]:
    """A table for each batch of lines."""
    lines, first, columns = text.lines(), 1, 1024
    while chunk := list(islice(lines, batch_rows(columns))):
        filled = [(number, line) for number, line in enumerate(chunk, first) if line.strip()]
        table = _by_arrow("\n".join(line for _, line in filled).encode())
        if table is None or table.num_rows != len(filled):
            table = _table([_parse(line, text, number) for number, line in filled], text, filled)
        yield table
        first, columns = first + len(chunk), table.num_columns


def _by_arrow(content: bytes) -> pa.Table | None:
    """Parse with Arrow, which is fast. None if the JSON is invalid or a key's type varies."""
    from pyarrow.json import ParseOptions, read_json

    try:
        table = read_json(pa.BufferReader(content))
        if times := [field.name for field in table.schema if pa.types.is_timestamp(field.type)]:
            as_written = ParseOptions(explicit_schema=string_schema(times))
            table = read_json(pa.BufferReader(content), None, as_written).select(table.column_names)
    except pa.ArrowException:
        return None
    return None if "timestamp[" in str(table.schema.types) else table


def _array(text: Text) -> pa.Table:
    return _table(_parse("".join(text.lines()), text, 1), text, None)


def _parse(source: str, text: Text, first_line: int) -> Any:
    try:
        return json.loads(source.rstrip(), object_pairs_hook=_object)
    except (ValueError, RecursionError) as error:
        line = first_line + getattr(error, "lineno", 1) - 1
        raise InputError(
            f"Line {line} of {text.file.name} is not valid JSON: {getattr(error, 'msg', error)}. "
            "Give one object on each line."
        ) from None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A JSON object with its nested objects flattened. A repeated key is an error."""
    flat = []
    for key, value in pairs:
        is_object = isinstance(value, dict)
        flat += [(f"{key}.{k}", v) for k, v in value.items()] if is_object else [(key, value)]
    if len(found := dict(flat)) < len(flat):
        raise ValueError("an object repeats a key")
    return found


def _table(objects: list[Any], text: Text, lines: list[tuple[int, str]] | None) -> pa.Table:
    for i, each in enumerate(objects):
        if not isinstance(each, dict):
            where = f"Line {lines[i][0]}" if lines else f"Element {i + 1}"
            raise InputError(f"{where} of {text.file.name} is no object. Give one for each row.")
    return arrow_of(objects)
