"""Tables that a program already holds: Arrow, pandas and Spark."""

import datetime
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from fourfold.errors import InputError
from fourfold.execution import Partitions, session
from fourfold.execution.frames import to_batches
from fourfold.io.table import Table, in_blocks, unnamed_index
from fourfold.io.values import number_label

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession
    from pyspark.sql.types import DataType

_BLOCK_BYTES = 2**26
_FEW_ROWS = 10_000  # up to here, copying columns into a matrix beats taking them one by one
_LISTS = (list, tuple, set, frozenset)
_UNFIT = (pa.ArrowException, OverflowError, TypeError)


def library_of(data: Any) -> set[str]:
    """The packages that define an object's class and its bases, without importing any."""
    return {each.__module__.partition(".")[0] for each in type(data).__mro__}


def arrow_of(data: Any) -> pa.Table:
    """From Arrow or pandas, a dict of columns, a list of dicts or of baskets, or one record."""
    if isinstance(data, pa.Table):
        index = unnamed_index(data.schema.names)
        return data.drop_columns(index) if index else data
    if "pandas" in library_of(data) and hasattr(data, "columns"):
        return _of_pandas(data)
    if hasattr(data, "__arrow_c_stream__") and not hasattr(data, "dtype"):
        return pa.table(data)
    if isinstance(data, Mapping):
        if not all(_is_sequence(value) for value in data.values()):
            return arrow_of([data])
        if len({len(value) for value in data.values()}) > 1:
            raise InputError("The table's columns differ in length. Give each one value a row.")
        return pa.table([array_of(each) for each in data.values()], names=list(map(str, data)))
    if isinstance(data, Sequence) and all(isinstance(record, Mapping) for record in data):
        keys = dict.fromkeys(key for record in data for key in record)
        columns = [array_of([record.get(key) for record in data]) for key in keys]
        return pa.table(columns, names=list(map(str, keys)))
    if isinstance(data, Sequence) and all(map(_is_sequence, data)):
        baskets = [list(map(text_of, basket)) for basket in data]
        return pa.table({"items": pa.array(baskets, pa.list_(pa.string()))})
    raise InputError(
        f"The data is a {type(data).__name__}. Give a path, or a Spark, pandas or Arrow table."
    )


def array_of(values: Any) -> pa.Array:
    """Python values as a column. If their types differ, they are written as a file would have."""
    try:
        return pa.array(values, from_pandas=True)
    except _UNFIT:
        if not any(_is_sequence(value) for value in values):
            return pa.array(map(text_of, values), pa.string())
        lists = [value if _is_sequence(value) else [value] for value in values]
        return pa.array([list(map(text_of, each)) for each in lists], pa.list_(pa.string()))


def text_of(value: Any) -> str:
    """A cell as a text file would hold it."""
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        return "" if value != value else number_label(value)
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return ""
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    return str(value).lower() if isinstance(value, bool) else str(value)


def spark_table(frame: "DataFrame", source: str) -> Table:
    """A DataFrame, whose rows stay on the executors."""
    session.get()  # so that the executors have this package
    schema = pa.schema([(each.name, _arrow_type(each.dataType)) for each in frame.schema])
    # Spark would parse the dots and backticks in a name.
    alias = {name: f"c{i}" for i, name in enumerate(schema.names)}

    def scan(columns: list[str]) -> Partitions[pa.RecordBatch]:
        def named(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            return (batch.rename_columns(columns) for batch in _in_sized_blocks(batches))

        plain = frame.toDF(*alias.values())
        return to_batches(plain.selectExpr(*(alias[name] for name in columns)), named)

    return Table(source, schema, scan)


def _in_sized_blocks(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """`in_blocks`, with fewer rows where they are so wide that a block would strain the JVM."""
    waiting: list[pa.RecordBatch] = []
    total = 0.0
    for batch in filter(len, batches):
        row_bytes = max(1, batch.nbytes / len(batch))
        rows = max(1, int(_BLOCK_BYTES / row_bytes))
        for start in range(0, len(batch), rows):
            piece = batch.slice(start, rows)
            if total + len(piece) * row_bytes > _BLOCK_BYTES:
                yield from in_blocks(waiting)
                waiting, total = [], 0
            waiting.append(piece)
            total += len(piece) * row_bytes
    yield from in_blocks(waiting)


def spark_read(read: "Callable[[SparkSession], DataFrame]", source: str) -> Table:
    """What one of Spark's own readers finds."""
    from pyspark.errors import AnalysisException

    try:
        return spark_table(read(session.get()), source)
    except AnalysisException as error:
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        raise InputError(f"Spark cannot read {source}: {reason}. Check the name.") from None


def _arrow_type(kind: "DataType") -> pa.DataType:
    """A Spark type for Arrow. Whatever is neither a value nor a list is just some struct."""
    from pyspark.sql import types
    from pyspark.sql.pandas.types import to_arrow_type

    if isinstance(kind, types.ArrayType):
        return pa.list_(_arrow_type(kind.elementType))
    if isinstance(kind, types.TimestampType):  # Spark's versions ask for the zone differently
        return pa.timestamp("us", "UTC")
    if isinstance(kind, types.AtomicType | types.NullType):
        with suppress(TypeError):
            return to_arrow_type(kind)
    return pa.struct([("value", pa.null())])


def _of_pandas(frame: Any) -> pa.Table:
    """The columns of a DataFrame, and the levels of its index that have a name of their own."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    names = [*levels, *frame.columns]
    columns = [array_of(frame.index.get_level_values(name)) for name in levels]
    by_type = defaultdict[Any, list[int]](list)
    for i, dtype in enumerate(frame.dtypes if len(frame) <= _FEW_ROWS else ()):
        if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
            by_type[dtype].append(i)
    arrays: dict[int, pa.Array] = {}
    for places in by_type.values():
        arrays.update(zip(places, map(_of_series, frame.iloc[:, places].to_numpy().T)))
    others = [i for i in range(frame.shape[1]) if i not in arrays]
    rest = frame.iloc[:, others] if arrays else frame
    arrays.update(zip(others, (_of_series(_plain(series)) for _, series in rest.items())))
    columns += [arrays[i] for i in range(frame.shape[1])]
    return pa.table(columns, names=list(map(str, names)))


def _of_series(values: Any) -> pa.Array:
    """NumPy's floats are not copied: NaN is blank as it is, without being turned into null."""
    return pa.array(np.asarray(values)) if values.dtype == np.float64 else array_of(values)


def _plain(series: Any) -> Any:
    """A Series without the types that only pandas knows, such as the intervals of `cut`."""
    categories = getattr(series.dtype, "categories", None)
    kind = type((series if categories is None else categories).dtype).__name__
    if kind in ("IntervalDtype", "PeriodDtype"):
        if categories is not None:  # as values, whole bounds would gain ".0" beside a blank
            series = series.cat.rename_categories(categories.astype(str))
        return series.astype(str).where(series.notna())
    return series.sparse.to_dense() if kind == "SparseDtype" else series


def _is_sequence(value: Any) -> bool:
    is_array = isinstance(value, pa.Array | pa.ChunkedArray | range)
    return is_array or isinstance(value, _LISTS) or getattr(value, "ndim", 0) == 1
