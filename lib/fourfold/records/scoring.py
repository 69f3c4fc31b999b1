"""`score`: a model's verdict on new records, made where they lie."""

from collections import Counter
from dataclasses import dataclass, replace
from operator import add
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fourfold import progress
from fourfold.config import Settings
from fourfold.encoding.cells import Cells
from fourfold.encoding.column import Column
from fourfold.errors import InputError
from fourfold.execution import Partitions
from fourfold.io.reading import read
from fourfold.io.table import Table
from fourfold.records.model import Model
from fourfold.records.schemas import SCORE_COLUMNS, schema_of
from fourfold.report import record_summary
from fourfold.results.contents import opened

_SHOWN = 3  # records in the summary


@dataclass(frozen=True)
class Scored:
    """The scores in the order of the input. Those of distributed records are not made yet."""

    settings: Settings
    scores: Partitions[pa.RecordBatch]
    schema: pa.Schema
    facts: dict[str, Any]
    notes: tuple[str, ...]
    first: list[dict[str, Any]]

    @property
    def rows(self) -> int:
        return self.facts["rows"]

    def summary(self) -> str:
        key = next((name for name in self.schema.names if name not in SCORE_COLUMNS), "row")
        return record_summary.of_scores(self.facts, self.notes, self.first, key)


class _Batch(NamedTuple):
    cells: Cells
    ids: pa.Array | None


@dataclass(frozen=True)
class _Totals:
    predictions: np.ndarray
    probability: float
    unseen: Counter[str]
    first: list[dict[str, Any]]

    def __add__(self, other: "_Totals") -> "_Totals":
        return _Totals(*map(add, vars(self).values(), vars(other).values()))


def score(data: Any, settings: Settings) -> Scored:
    model = _model(settings)
    with progress.stage("read", "reading the records"):
        table = read(data, settings)
        table.require(model.columns, "the model")
        key = _key(table, model, settings)
        columns = list(dict.fromkeys([*model.columns, *filter(None, [key])])) or table.names[:1]
        id_field = _id_field(table, key) if key else None
        batches = table.batches(columns).map(
            lambda batch: _Batch(model.parse(batch), _ids(batch[key], id_field) if key else None)
        )
        batches = batches.cache()
        model.refuse_unreadable(table, batches.map(lambda batch: batch.cells))
        numbered = batches.with_offsets(lambda batch: batch.cells.rows)
        table.check()
    with progress.stage("score", "scoring the records"):
        totals = numbered.reduce_or_none(lambda piece: _totals(model, id_field, *piece), add)
        if totals is None:
            raise table.no_rows()
        scores = numbered.map(lambda piece: _scores(model, id_field, *piece))
    schema = schema_of(SCORE_COLUMNS)
    schema = schema.insert(1, id_field) if id_field else schema
    facts = _facts(model, totals)
    return Scored(replace(settings, id=key), scores, schema, facts, (*table.notes,), totals.first)


def _model(settings: Settings) -> Model:
    stored = opened(settings.model, "fit").read_json("model.json")
    try:
        model = Model.of_json(stored)
    except (KeyError, TypeError, ValueError) as fault:
        raise InputError(f"model.json of --model is damaged ({fault!r}). Run fit again.") from None
    return replace(model, na=(*model.na, *settings.na)).with_prior(settings.prior)


def _key(table: Table, model: Model, settings: Settings) -> str | None:
    """The column to keep: --id, or else that of the fit. Long form has no such column left."""
    if settings.id and not settings.item:
        table.require([settings.id], "--id")
    key = settings.id or model.id
    return key if key in table.names else None


def _id_field(table: Table, key: str) -> pa.Field:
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
    logs = model.log_probabilities(model.present(batch.cells))
    unseen: Counter[str] = Counter()
    for field in model.fields:
        if not field.has_many:
            column = batch.cells.column(field.name)
            unseen[field.name] = int(np.sum(field.rule.codes(column) < 0) - column.blank.sum())
    return _Totals(
        np.bincount(logs.argmax(axis=1), minlength=len(model.categories)),
        float(np.exp(logs.max(axis=1)).sum()),
        +unseen,
        [] if before else _scores(model, id_field, 0, batch)[:_SHOWN].to_pylist(),
    )


def _facts(model: Model, totals: _Totals) -> dict[str, Any]:
    rows = int(totals.predictions.sum())
    return {
        "rows": rows,
        "response": model.response,
        "model_kind": model.kind,
        "prior": model.prior,
        "predictions": dict(zip(model.categories, totals.predictions.tolist())),
        "mean_probability": totals.probability / rows,
        "unseen": dict(sorted(totals.unseen.items())),
    }
