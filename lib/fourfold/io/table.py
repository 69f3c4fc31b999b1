"""`Table`, the form that every input takes: named columns, and partitions of Arrow batches."""

import fnmatch
import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

import pyarrow as pa

from fourfold.data.blocks import BLOCK_ROWS
from fourfold.errors import InputError, nearest
from fourfold.execution import Partitions, on_driver, pipelined
from fourfold.text import listing, shorten

T = TypeVar("T")

Run = list[pa.RecordBatch]
"""Consecutive batches of one schema that make one block."""

_RUN_BYTES = 3 * 2**28  # a block of very wide rows ends here, as all of it is in memory at once
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")
_LISTS = (
    pa.ListType,
    pa.LargeListType,
    pa.ListViewType,
    pa.LargeListViewType,
    pa.FixedSizeListType,
)


@dataclass(frozen=True)
class Table:
    """An input whose columns are known. Rows are read later, so a wrong option fails early.

    A field of the schema may carry a label and literal spellings: see `described`.
    """

    source: str  # what messages call it: a path, or "the table"
    schema: pa.Schema  # batches agree with it on which columns are lists, but not on every type
    scan: Callable[[list[str]], Partitions[pa.RecordBatch]]  # reads the named columns, in order
    notes: list[str] = field(default_factory=list)  # how it was read; scanning may add to them
    decimal: str = "."  # the decimal mark that the format suggests, if the cells are ambiguous
    advice: str = ""  # what to try if a column is not found
    locate: Callable[[int], str] | None = None  # where a row is in its file, such as "line 18"
    # The cells that the reader itself made null, counted by column and then by spelling.
    blanked: dict[str, dict[str, int]] = field(default_factory=dict)
    stream: Callable[[list[str]], Iterator[pa.RecordBatch]] | None = None  # if the driver reads it

    def __post_init__(self) -> None:
        if not self.names:
            raise InputError(f"There are no columns in {self.source}. Give a table that has some.")
        if len(set(self.names)) < len(self.names):
            name = Counter(self.names).most_common(1)[0][0]
            places = " and ".join([str(i + 1) for i, n in enumerate(self.names) if n == name][:2])
            raise InputError(
                f"The header of {self.source} repeats the name {name!r}, in columns {places}. "
                f"Give each column a name of its own.{self.advice}"
            )

    @classmethod
    def of_arrow(cls, table: pa.Table, source: str) -> "Table":
        """A table that is already in the driver's memory."""
        names = table.schema.names

        def scan(columns: list[str]) -> Partitions[pa.RecordBatch]:
            chosen = table if columns == names else table.select(columns)
            return on_driver(in_blocks(chosen.to_batches()))

        return cls(source, table.schema, scan)

    @cached_property
    def names(self) -> list[str]:
        return self.schema.names

    @cached_property
    def lists(self) -> set[str]:
        """The columns that hold lists."""
        return {name for name, kind in self._compound.items() if is_list(kind)}

    @cached_property
    def nested(self) -> set[str]:
        """The columns that hold more than values or plain lists of them, as structs or maps do."""
        return {name for name, kind in self._compound.items() if _is_nested(kind)}

    @cached_property
    def categorical(self) -> set[str]:
        """The columns whose type says that their values are levels."""
        return {name for name, kind in self._compound.items() if pa.types.is_dictionary(kind)}

    @cached_property
    def labels(self) -> dict[str, str]:
        """The variable label, question or unit of each column that has one."""
        return self._metadata(b"label")

    @cached_property
    def literals(self) -> dict[str, list[str]]:
        """For some columns, the spellings such as "NA" that are values there and not blanks."""
        return {name: json.loads(text) for name, text in self._metadata(b"literal").items()}

    @cached_property
    def _compound(self) -> dict[str, pa.DataType]:
        """The types that have parameters, which few columns of a wide table do."""
        types = zip(self.names, self.schema.types)
        return {name: kind for name, kind in types if type(kind) is not pa.DataType}

    @cached_property
    def _described(self) -> dict[str, dict[bytes, bytes]]:
        return {each.name: metadata for each in self.schema if (metadata := each.metadata)}

    def _metadata(self, key: bytes) -> dict[str, str]:
        return {name: own[key].decode() for name, own in self._described.items() if key in own}

    def batches(self, columns: Sequence[str] | None = None) -> Partitions[pa.RecordBatch]:
        """The rows in order, in batches of 1 to `BLOCK_ROWS`."""
        return self.scan(self.names if columns is None else list(columns))

    def converted(self, columns: Sequence[str], convert: Callable[[Run], T]) -> Partitions[T]:
        """A function of each block, cached. A file's batches are dropped as soon as it is done."""
        if self.stream:
            return on_driver(pipelined(convert, _runs(self.stream(list(columns)), _RUN_BYTES)))
        return self.batches(columns).map(lambda batch: convert([batch])).cache()

    def require(self, columns: Iterable[str], asker: str) -> None:
        """Refuse the table if it lacks a column that `asker`, such as "--on", needs."""
        present = set(self.names)
        for name in columns:
            if name not in present:
                raise self.no_column(name, asker)

    def where(self, row: int) -> str:
        """A row of the data, counted from 1, for a message."""
        return f"row {row} ({self.locate(row)})" if self.locate else f"row {row}"

    def no_column(self, name: str, asker: str) -> InputError:
        hint = nearest(name, self.names) or f" It has {quoted(self.names)}.{self.advice}"
        return InputError(f"There is no column {name!r} in {self.source}, for {asker}.{hint}")

    def no_rows(self) -> InputError:
        return InputError(f"There are no rows in {self.source}. Give a table that has some.")


def is_list(kind: pa.DataType) -> bool:
    return type(kind) in _LISTS  # not isinstance, for which a map is a list


def _is_nested(kind: pa.DataType) -> bool:
    if is_list(kind) or isinstance(kind, pa.DictionaryType):
        return _is_nested(kind.value_type) or is_list(kind.value_type)
    return kind.num_fields > 0 or isinstance(kind, pa.BaseExtensionType)


def described(
    name: str, kind: pa.DataType, label: str | None = None, literal: Collection[str] = ()
) -> pa.Field:
    """A column with its metadata.

    `label` is a variable label, a question or a unit. `literal` lists spellings that are values in
    this column although they usually mean blank; its true blanks must then be null or empty.
    """
    if not (label or literal):
        return pa.field(name, kind)
    metadata = {"label": label, "literal": literal and json.dumps(sorted(literal))}
    return pa.field(name, kind, metadata={k: v for k, v in metadata.items() if v})


def unnamed_index(names: Iterable[str]) -> list[str]:
    """The columns in which pandas stores an index that has no name. They are not data."""
    return list(filter(_UNNAMED_INDEX.fullmatch, names))


def matching(pattern: str, names: Collection[str]) -> list[str]:
    """The name that is `pattern` or, failing that, those that match it as a glob."""
    if pattern in names:
        return [pattern]
    if not re.search(r"[*?\[]", pattern):
        return []
    literal = pattern.replace("[", "[[]")  # so that 'dev_[clinical]*' works too
    glob = re.compile("|".join(map(fnmatch.translate, {pattern, literal})))
    return list(filter(glob.match, names))


def quoted(values: Sequence[str], most: int = 8) -> str:
    """The first few names or values, for a message."""
    return listing([repr(shorten(value, 60)) for value in values], most)


def in_blocks(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """The same rows in batches of `BLOCK_ROWS`, or fewer where they end or their types change."""
    for run in _runs(batches):
        yield from pa.Table.from_batches(run).combine_chunks().to_batches() if run[1:] else run


def _runs(batches: Iterable[pa.RecordBatch], most_bytes: int | None = None) -> Iterator[Run]:
    """The batches, sliced and grouped by the block that their rows go into."""
    run, rows, nbytes = Run(), 0, 0
    for batch in batches:
        if run and (
            (most_bytes and nbytes >= most_bytes) or not batch.schema.equals(run[0].schema)
        ):
            yield run
            run, rows, nbytes = [], 0, 0
        start = 0
        while start < batch.num_rows:
            taken = min(BLOCK_ROWS - rows, batch.num_rows - start)
            run.append(batch if taken == batch.num_rows else batch.slice(start, taken))
            start, rows = start + taken, rows + taken
            if rows == BLOCK_ROWS:
                yield run
                run, rows, nbytes = [], 0, 0
        nbytes += batch.get_total_buffer_size() if run and most_bytes else 0
    if run:
        yield run
