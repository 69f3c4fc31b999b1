"""A fitted model: its weights, the rules that find its terms, and its predictions."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse, special

from fourfold import options
from fourfold.data.schema import schema_of
from fourfold.data.types import Floats
from fourfold.encoding.cells import Cells, Parsing, cells_of
from fourfold.encoding.invalid import refuse_unreadable
from fourfold.encoding.rules import Rule
from fourfold.errors import InputError, nearest
from fourfold.execution import Partitions
from fourfold.io.frames import arrow_of
from fourfold.io.table import Table, quoted
from fourfold.records.batch import Batch
from fourfold.records.reasons import Reasons
from fourfold.records.schemas import SCORE_COLUMNS
from fourfold.records.terms import Field, Finding, term_starts
from fourfold.version import FORMAT_VERSION

_PLAIN = ("kind", "response", "is_flag", "prior", "id")  # attributes that are JSON values already
_SLACK = 0.011  # shares such as three times 0.33 count as summing to 1


@dataclass(frozen=True)
class Model:
    """A record's score for a category is the intercept plus the weights of the terms that it has.

    The scores of a logistic model of three or more categories are multinomial. All others are each
    category's log odds against the rest, and the probabilities are then scaled to sum to 1.
    """

    kind: str  # logistic or evidence
    response: str
    categories: dict[str, int]  # the records of each that it learnt from
    fields: Sequence[Field | Finding]  # the findings last
    weights: Floats  # [terms, categories]; 0 for a term that it does not use
    intercept: Floats  # for the sample's shares
    is_flag: bool = False
    prior: dict[str, float] | None = None
    na: tuple[str, ...] = ()
    id: str | None = None  # the column that identified its records

    @classmethod
    def of_json(cls, stored: Mapping[str, Any]) -> "Model":
        """The inverse of `as_json`."""
        try:
            fields, findings = stored["fields"], stored.get("findings", [])
            categories = stored["categories"]
            weights = [line for each in (*fields, *findings) for line in each["weights"]]
            return cls(
                **{name: stored[name] for name in _PLAIN},
                categories={each["name"]: each["records"] for each in categories},
                fields=[*map(Field.of_json, fields), *map(Finding.of_json, findings)],
                weights=np.array(weights, np.float64).reshape(-1, len(categories)),
                intercept=np.array([each["intercept"] for each in categories]),
                na=tuple(stored["na"]),
            )
        except (KeyError, TypeError, ValueError) as fault:
            raise InputError(f"model.json is damaged ({fault!r}). Run fit again.") from None

    def as_json(self) -> dict[str, Any]:
        """The value of model.json."""
        parts = [field.as_json() | {"weights": own.tolist()} for field, own in self._by_field()]
        return {
            "format_version": FORMAT_VERSION,
            **{name: getattr(self, name) for name in _PLAIN},
            "na": list(self.na),
            "categories": [
                {"name": name, "records": records, "intercept": intercept}
                for (name, records), intercept in zip(
                    self.categories.items(), self.intercept.tolist()
                )
            ],
            "fields": [each for each in parts if "rule" in each],
            "findings": [each for each in parts if "conditions" in each],
        }

    @property
    def is_multinomial(self) -> bool:
        return self.kind == "logistic" and len(self.categories) > 2

    @cached_property
    def rules(self) -> dict[str, Rule]:
        """A rule for each column that it reads."""
        return {rule.column: rule for field in self.fields for rule in field.rules}

    @property
    def columns(self) -> list[str]:
        return list(self.rules)

    def with_prior(self, given: Sequence[str]) -> "Model":
        """The model for a population with the shares of --prior, if any are given."""
        return replace(self, prior=prior_of(given, self.categories, self.is_flag) or self.prior)

    def pruned(self) -> "Model":
        """Without the fields, stems and items that have no weight."""
        fields, lines = [], [self.weights[:0]]
        for field, weights in self._by_field():
            if not weights.any():
                continue
            if isinstance(field, Field) and field.has_many:
                keep = np.count_nonzero(weights, axis=1) > 0
                keep[len(field.rule.levels) :] = True
                field, weights = field.only(keep.tolist()), weights[keep]
            fields.append(field)
            lines.append(weights)
        return replace(self, fields=fields, weights=np.concatenate(lines))

    def log_probabilities(self, present: sparse.csr_array) -> Floats:
        """[records, categories], from the `presence` of the model's terms."""
        scores = present @ self.weights + self._base
        return special.log_softmax(scores if self.is_multinomial else special.log_expit(scores), 1)

    def parse(self, batch: pa.RecordBatch) -> Cells:
        """The model's columns of a batch, read as they were in the fit."""
        parsing = Parsing.of_rules(self.rules.values(), self.na)
        return cells_of(batch.select(self.columns), parsing)

    def refuse_unreadable(self, table: Table, cells: Partitions[Cells]) -> None:
        """A word among numbers is a fault. In any other field it is a value not seen before."""
        refuse_unreadable(table, cells, [x for x in self.rules.values() if x.kind == "number"])

    def scores(self, cells: Cells, first_row: int = 1) -> pa.RecordBatch:
        """The columns of SCORE_COLUMNS for one batch."""
        present = Batch(cells).presence(self.fields)
        names = pa.array(list(self.categories), pa.string())
        probabilities = np.exp(logs := self.log_probabilities(present))
        best, second = np.argsort(-logs, axis=1, kind="stable")[:, :2].T
        rival = second if self.is_multinomial else None
        every = pa.MapArray.from_arrays(
            np.arange(cells.rows + 1, dtype=np.int32) * len(names),
            names.take(np.tile(np.arange(len(names)), cells.rows)),
            probabilities.ravel(),
        )
        return pa.record_batch(
            [
                np.arange(first_row, first_row + cells.rows),
                names.take(best),
                probabilities.max(axis=1),
                names.take(second),
                *self._reasons.of(cells, present, best, rival),
                every,
                probabilities[:, 1] if self.is_flag else pa.nulls(cells.rows, pa.float64()),
            ],
            schema=schema_of(SCORE_COLUMNS),
        )

    def score_one(self, record: Mapping[str, Any]) -> dict[str, Any]:
        """One record's prediction, probability and reasons. None is a blank."""
        table = Table.of_arrow(arrow_of([dict(record) or {"": None}]), "the record")
        table.require(self.columns, "the model")
        cells = table.batches().map(self.parse)
        self.refuse_unreadable(table, cells)
        [row] = self.scores(cells.gather()[0]).drop_columns("row").to_pylist()
        return row | {"probabilities": dict(row["probabilities"])}

    def _by_field(self) -> Iterable[tuple[Field | Finding, Floats]]:
        return zip(self.fields, np.split(self.weights, term_starts(self.fields)[1:-1]))

    @cached_property
    def _base(self) -> Floats:
        """The intercept, moved from the sample's shares to the prior's."""
        if self.prior is None:
            return self.intercept
        sample = np.array(list(self.categories.values())) / sum(self.categories.values())
        link = np.log if self.is_multinomial else special.logit
        return self.intercept + link([self.prior[name] for name in self.categories]) - link(sample)

    @cached_property
    def _reasons(self) -> Reasons:
        return Reasons(self.fields, self.weights)


def prior_of(
    given: Sequence[str], sample: Mapping[str, int], is_flag: bool
) -> dict[str, float] | None:
    """Every category's share under --prior, or None without it.

    Those not given divide the rest as they do in the sample. A share with no category is that of
    the "yes" of a yes/no response.
    """
    if not given:
        return None
    shares = dict(_share(each, list(sample), is_flag) for each in given)
    total, others = sum(shares.values()), {n: size for n, size in sample.items() if n not in shares}
    if total >= 1 if others else abs(total - 1) > _SLACK:
        wanted = f"leave some for {quoted([*others])}" if others else "sum to 1"
        raise InputError(f"The shares of --prior sum to {total:g}; they must {wanted}.")
    if not others:
        return {name: shares[name] / total for name in sample}
    unit = (1 - total) / sum(others.values())
    return {name: shares.get(name, unit * size) for name, size in sample.items()}


def _share(given: str, categories: list[str], is_flag: bool) -> tuple[str, float]:
    """The category and the share in one CATEGORY=SHARE."""
    name, equals, share = given.rpartition("=")
    name = name.strip() if equals or not is_flag else categories[1]
    if name not in categories:
        hint = nearest(name, categories) or f" The categories are {quoted(categories)}."
        raise InputError(f"--prior is {given!r}; give CATEGORY=SHARE.{hint}")
    try:
        return name, options.probability(share)
    except ValueError as expected:
        raise InputError(f"The share in --prior {given!r} must be {expected}.") from None
