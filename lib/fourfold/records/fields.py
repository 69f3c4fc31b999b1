"""`fields`: relate one response to each of the other columns, as a whole and term by term."""

import math
from dataclasses import dataclass
from operator import add
from typing import Any

import numpy as np
import pyarrow as pa

from fourfold import progress
from fourfold.config import Settings
from fourfold.data.dataset import LeftOut
from fourfold.records.permutation import shuffled_chi2
from fourfold.records.schemas import FIELD_COLUMNS, TERM_COLUMNS, table_of, table_of_rows
from fourfold.records.study import Study, recut, study
from fourfold.records.tally import Tally, count
from fourfold.report import record_summary
from fourfold.stats import measures, tests, verbal
from fourfold.stats.contingency import pool


@dataclass(frozen=True)
class Related:
    """The fields from the strongest down, and their terms in that order, best p first."""

    settings: Settings
    rows: int
    response: str
    categories: dict[str, int]  # the records of each
    fields: pa.Table
    terms: pa.Table
    notes: tuple[str, ...]
    left_out: tuple[LeftOut, ...]

    @property
    def facts(self) -> dict[str, Any]:
        return {
            "rows": self.rows,
            "response": self.response,
            "categories": self.categories,
            "fields": len(self.fields),
            "terms": len(self.terms),
            "significant": len(self.terms) - self.terms["verdict"].null_count,
        }

    def summary(self) -> str:
        opening = record_summary.opening(self.facts, self.notes, self.left_out)
        return record_summary.of_fields(
            opening, self.fields, self.terms, self.categories, self.settings.alpha
        )


def fields(data: Any, settings: Settings) -> Related:
    seen = study(data, settings)
    with progress.stage("count", "counting the terms"):
        tally = _tally(seen, settings)
    with progress.stage("test", "testing the fields"):
        tested = [_test_field(seen, tally, i, settings) for i in range(len(tally.fields))]
        seen.records.release()
        order = sorted(range(len(tested)), key=lambda i: _strength(tested[i], settings.alpha))
        terms = _term_table(tally, list(seen.categories), np.argsort(order), settings)
    by_field = table_of_rows(FIELD_COLUMNS, [tested[i] for i in order])
    return Related(
        settings, seen.rows, seen.response, seen.categories, by_field, terms, seen.notes,
        seen.left_out,
    )  # fmt: skip


def _tally(seen: Study, settings: Settings) -> Tally:
    cut, categories = seen.fields, len(seen.categories)
    if seen.used < seen.rows:  # a median is that of the records which have a category
        [cut] = recut(cut, seen.records, lambda some: [some], 1, settings.bins)
    return Tally(cut, seen.records.reduce(lambda some: count(some, cut, categories), add))


def _test_field(seen: Study, tally: Tally, i: int, settings: Settings) -> dict[str, Any]:
    """A row of the fields table. A field with too little to test has p = 1."""
    field, table, sizes = tally.fields[i], tally.table(i), tally.of_field[i]
    if not field.has_many:  # the records with none of the chosen values are one more row
        table = np.vstack([table, sizes - table.sum(axis=0)])
    row = dict.fromkeys(FIELD_COLUMNS) | {"df": 0, "p_value": 1.0, "log10_p": 0.0}
    row |= {"field": field.name, "kind": field.rule.kind, "records": int(sizes.sum())}
    if (pooled := pool(table, sizes)) is None:
        return row
    if field.has_many:
        shuffled = shuffled_chi2(seen.records, field, pooled, sizes, settings)
        log_p, row["shuffles"] = tests.permutation_log_p(pooled.chi2, shuffled), len(shuffled)
    else:
        log_p = tests.chi2_log_p(pooled.chi2, pooled.df)
    row |= {"chi2": pooled.chi2, "df": pooled.df, "cramers_v": pooled.cramers_v}
    return row | {"p_value": math.exp(log_p), "log10_p": log_p / math.log(10)}


def _strength(row: dict[str, Any], alpha: float) -> tuple:
    """Significant fields come first, as V is large by chance where a field has many terms."""
    return not record_summary.passes(row, alpha), not row["df"], -(row["cramers_v"] or 0)


def _term_table(
    tally: Tally, categories: list[str], place_of_field: np.ndarray, settings: Settings
) -> pa.Table:
    tested = tally.test(settings)
    order = np.lexsort((tested.log_p, place_of_field[tally.owner[tested.term]]))
    term, category, cells, log_p, log_q, significant = tested.take(order)
    floats = measures.columns(cells)
    columns: dict[str, Any] = measures.measures(cells, cells.sum(axis=1))
    expected, ratio = measures.expected(*floats), columns["likelihood_ratio"]
    is_typical = pa.array((floats[0] > expected).astype(np.int8), mask=~significant)
    q_value = np.exp(log_q)
    columns |= tally.labels(term) | dict(zip("abcd", cells.T))
    columns |= {
        "category": pa.array(categories).take(category),
        "expected": expected,
        "contribution": measures.contribution(*floats),
        "p_value": np.exp(log_p),
        "log10_p": log_p / math.log(10),
        "q_value": np.where(significant, np.minimum(q_value, settings.alpha), q_value),
        "log10_q": log_q / math.log(10),
        "verdict": pa.array(["atypical", "typical"]).take(is_typical),
        "evidence": pa.array(verbal.SCALE).take(
            pa.array(verbal.grades(ratio), mask=np.isnan(ratio))
        ),
    }
    return table_of(TERM_COLUMNS, columns)
