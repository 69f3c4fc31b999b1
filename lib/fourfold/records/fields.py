"""The tests of `fields`: the response against each field as a whole, and against each term."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from fourfold.config import Settings
from fourfold.records.counts import TermCounts
from fourfold.records.permutation import shuffled_chi2
from fourfold.records.schemas import FIELD_COLUMNS, TERM_COLUMNS, table_of, table_of_rows
from fourfold.records.study import Study
from fourfold.stats import measures, tests, verbal
from fourfold.stats.contingency import pool


def field_table(study: Study, counts: TermCounts, settings: Settings) -> pa.Table:
    """Pearson's chi-squared test of each field, strongest first by Cramér's V.

    Significant fields come before the others, as V is large by chance where there are many terms.
    """

    def strength(row: dict[str, Any]) -> tuple[bool, bool, float]:
        return not passes(row, settings.alpha), not row["df"], -(row["cramers_v"] or 0)

    rows = [_test_field(study, counts, i, settings) for i in range(len(counts.fields))]
    return table_of_rows(FIELD_COLUMNS, sorted(rows, key=strength))


def passes(field: Mapping[str, Any], alpha: float) -> bool:
    """Whether a row of the fields table has p ≤ alpha."""
    return field["log10_p"] <= math.log10(alpha) + 1e-12


def _test_field(study: Study, counts: TermCounts, i: int, settings: Settings) -> dict[str, Any]:
    """A row of the fields table. A field with too little to test has p = 1."""
    field, table, sizes = counts.fields[i], counts.table(i), counts.of_field[i]
    if not field.has_many:  # the records with none of the chosen values are one more row
        table = np.vstack([table, sizes - table.sum(axis=0)])
    row = dict.fromkeys(FIELD_COLUMNS) | {"df": 0, "p_value": 1.0, "log10_p": 0.0}
    row |= {"field": field.name, "kind": field.rule.kind, "records": int(sizes.sum())}
    if (pooled := pool(table, sizes)) is None:
        return row
    if field.has_many:
        permuted = shuffled_chi2(study.records, field, pooled, sizes, settings)
        log_p, row["shuffles"] = tests.permutation_log_p(pooled.chi2, permuted), len(permuted)
    else:
        log_p = tests.chi2_log_p(pooled.chi2, pooled.df)
    row |= {"chi2": pooled.chi2, "df": pooled.df, "cramers_v": pooled.cramers_v}
    return row | {"p_value": math.exp(log_p), "log10_p": log_p / math.log(10)}


def term_table(study: Study, counts: TermCounts, fields: pa.Table, settings: Settings) -> pa.Table:
    """Each term against each category: in the order of the `fields` table, and then by p."""
    place = {name: i for i, name in enumerate(fields["field"].to_pylist())}
    place_of_term = np.array([place[field.name] for field in counts.fields])[counts.owner]
    tested = counts.test(settings)
    order = np.lexsort((tested.log_p, place_of_term[tested.term]))
    term, category, cells, log_p, log_q, significant = tested.take(order)
    floats = measures.columns(cells)
    columns: dict[str, Any] = measures.measures(cells, cells.sum(axis=1))
    expected, ratio = measures.expected(*floats), columns["likelihood_ratio"]
    is_typical = pa.array((floats[0] > expected).astype(np.int8), mask=~significant)
    q_value = np.exp(log_q)
    columns |= counts.labels(term) | dict(zip("abcd", cells.T))
    columns |= {
        "category": pa.array(list(study.categories)).take(category),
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
