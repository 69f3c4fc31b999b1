"""The stages of `score`: read new records, and predict each where it lies."""

from collections import Counter
from dataclasses import dataclass
from operator import add
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fourfold.config import Settings
from fourfold.data.schema import schema_of
from fourfold.encoding.cells import Cells
from fourfold.execution import Partitions
from fourfold.io.column import Column
from fourfold.io.reading import read
from fourfold.io.table import Table
from fourfold.records.batch import Batch
from fourfold.records.model import Model
from fourfold.records.schemas import SCORE_COLUMNS

_SHOWN = 3  # records in the summary


class _Batch(NamedTuple):
    cells: Cells
    ids: pa.Array | None


@dataclass(frozen=True)
class NewRecords:
    """The columns of a table that a model needs, and the column that identifies its records."""

    table: Table
    id_column: str | None
    id_field: pa.Field | None  # its name and type among the scores
    batches: Partitions[tuple[int, _Batch]]  # each after the number of records before it

    @property
    def score_schema(self) -> pa.Schema:
        schema = schema_of(SCORE_COLUMNS)
        return schema.insert(1, self.id_field) if self.id_field else schema


class _Totals(NamedTuple):
    """Sums over records, which add up attribute by attribute."""

    predictions: np.ndarray
    probability: float
    unseen: Counter[str]
    first: list[dict[str, Any]]


def read_records(data: Any, model: Model, settings: Settings) -> NewRecords:
    """Read the model's columns, and refuse a table that lacks one or has words among numbers."""
    table = read(data, settings, [name for name, x in model.rules.items() if x.kind == "number"])
    table.require(model.columns, "the model")
    key = _id_column(table, model, settings)
    columns = list(dict.fromkeys([*model.columns, *filter(None, [key])])) or table.names[:1]
    id_field = _id_field(table, key) if key else None

    def parse(batch: pa.RecordBatch) -> _Batch:
        return _Batch(model.parse(batch), _ids(batch[key], id_field) if key else None)

    batches = table.batches(columns).map(parse).cache()
    model.refuse_unreadable(table, batches.map(lambda batch: batch.cells))
    return NewRecords(table, key, id_field, batches.with_offsets(lambda batch: batch.cells.rows))


def predict(records: NewRecords, model: Model, settings: Settings) -> Partitions[pa.RecordBatch]:
    """The scores, in the order of the input.

    They are many times the size of the records, so those that are written, or that lie on the
    executors, are made only when they are asked for.
    """
    id_field = records.id_field
    scores = records.batches.map(lambda each: _scores(model, id_field, *each))
    return scores.cache() if scores.is_on_driver and settings.out is None else scores


def summarise(records: NewRecords, model: Model) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """What run.json says of the predictions, and the first few of them."""
    id_field = records.id_field
    totals = records.batches.reduce_or_none(
        lambda each: _totals(model, id_field, *each),
        lambda left, right: _Totals(*map(add, left, right)),
    )
    if totals is None:
        raise records.table.no_rows()
    rows = int(totals.predictions.sum())
    facts = {
        "rows": rows,
        "response": model.response,
        "model_kind": model.kind,
        "prior": model.prior,
        "predictions": dict(zip(model.categories, totals.predictions.tolist())),
        "mean_probability": totals.probability / rows,
        "unseen": dict(sorted(totals.unseen.items())),
    }
    return facts, totals.first


def _id_column(table: Table, model: Model, settings: Settings) -> str | None:
    """The column to keep: --id, or else that of the fit. Long form has no such column left."""
    if settings.id and not settings.item:
        table.require([settings.id], "--id")
    key = settings.id or model.id
    return key if key in table.names else None


def _id_field(table: Table, key: str) -> pa.Field:
    """Identifiers are integers or strings, under a name that no column of the scores has."""
    kind = table.schema.field(key).type
    is_whole = pa.types.is_integer(kind) and kind != pa.uint64()
    name = "id" if key.lower() in SCORE_COLUMNS else key
    return pa.field(name, pa.int64() if is_whole else pa.string())


def _ids(ids: pa.Array, field: pa.Field) -> pa.Array:
    """As they were given. Whole floats, as a workbook has them, are spelt as integers."""
    return (Column.of(ids, ()).texts() if pa.types.is_floating(ids.type) else ids).cast(field.type)


def _scores(model: Model, id_field: pa.Field | None, before: int, batch: _Batch) -> pa.RecordBatch:
    scores = model.scores(batch.cells, before + 1)
    return scores.add_column(1, id_field, batch.ids) if id_field else scores


def _totals(model: Model, id_field: pa.Field | None, before: int, batch: _Batch) -> _Totals:
    cells, ids = batch
    logs = model.log_probabilities(Batch(cells).presence(model.fields))
    unseen: Counter[str] = Counter()
    for name, rule in model.rules.items():
        if rule.kind in ("binary", "category"):
            column = cells.column(name)
            unseen[name] = int(np.sum(rule.codes(column) < 0) - column.blank.sum())
    first = []
    if not before:
        rows = np.arange(min(_SHOWN, cells.rows))
        shown = _Batch(cells.take(rows, 0), None if ids is None else ids.take(rows))
        first = _scores(model, id_field, 0, shown).to_pylist()
    return _Totals(
        np.bincount(logs.argmax(axis=1), minlength=len(model.categories)),
        float(np.exp(logs.max(axis=1)).sum()),
        +unseen,
        first,
    )
