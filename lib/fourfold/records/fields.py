"""The tests of `fields`: the response against each field as a whole, and against each term."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy import special

from fourfold import progress
from fourfold.config import Settings
from fourfold.data.schema import probability_fields, table_of, table_of_rows
from fourfold.data.types import Integers
from fourfold.records.counts import TermCounts
from fourfold.records.permutation import permuted_chi2
from fourfold.records.schemas import FIELD_COLUMNS, TERM_COLUMNS
from fourfold.records.study import Study
from fourfold.records.subjects import Clustering
from fourfold.records.terms import labels
from fourfold.stats import measures, tests, verbal
from fourfold.stats.contingency import Pooled, pool


def field_table(
    study: Study, counts: TermCounts, clustering: Clustering | None, settings: Settings
) -> pa.Table:
    """Pearson's chi-squared test of each field, strongest first by Cramér's V.

    Significant fields come before the others, as V is large by chance where there are many terms.
    """

    def strength(row: dict[str, Any]) -> tuple[bool, bool, float]:
        return not passes(row, settings.alpha), not row["df"], -row.get("cramers_v", 0)

    numbers = progress.each(range(len(counts.fields)), "fields")
    rows = [_test_field(study, counts, clustering, i, settings) for i in numbers]
    return table_of_rows(FIELD_COLUMNS, sorted(rows, key=strength))


def passes(field: Mapping[str, Any], alpha: float) -> bool:
    """Whether a row of the fields table has q ≤ alpha."""
    return field["log10_q"] <= math.log10(alpha) + 1e-12


def _test_field(
    study: Study, counts: TermCounts, clustering: Clustering | None, i: int, settings: Settings
) -> dict[str, Any]:
    """A row of the fields table. A field with too little to test has p = 1."""
    field, table, sizes = counts.fields[i], counts.table(i), counts.of_field[i]
    if not field.has_many:  # the records with none of the chosen values are one more row
        table = np.vstack([table, sizes - table.sum(axis=0)])
    row = {"field": field.name, "kind": field.kind, "records": int(sizes.sum()), "df": 0}
    if (pooled := pool(table, sizes)) is None:
        return row | probability_fields("p", 0.0) | probability_fields("q", 0.0)
    if not field.has_many:
        design_effect = clustering.field_effect(i) if clustering else 1
        log_p = tests.chi2_log_p(pooled.chi2 / design_effect, pooled.df)
        # As far out as the correction looks, Pearson's tail is too lenient with rare values.
        log_q = max(log_p, tests.chi2_log_p(_deviance(pooled.table) / design_effect, pooled.df))
    else:
        if clustering:
            observed, permuted = clustering.permuted(i, _unpooled(pooled), settings)
        else:
            observed = pooled.chi2
            permuted = permuted_chi2(study.records, field, pooled, sizes, settings)
        log_p = log_q = tests.permutation_log_p(observed, permuted)
        row["shuffles"] = len(permuted)
    row |= {"chi2": pooled.chi2, "df": pooled.df, "cramers_v": pooled.cramers_v}
    log_q += math.log(len(counts.fields))
    return row | probability_fields("p", log_p) | probability_fields("q", log_q)


def _deviance(table: Integers) -> float:
    """The likelihood-ratio statistic G of independence."""
    expected = np.outer(table.sum(axis=1) / table.sum(), table.sum(axis=0))
    return 2 * float(special.rel_entr(table, expected).sum())


def _unpooled(pooled: Pooled) -> NDArray[np.intp]:
    """The terms that have a row of the pooled table to themselves."""
    return np.flatnonzero((pooled.row >= 0) & (np.bincount(pooled.row + 1)[pooled.row + 1] == 1))


def term_table(
    study: Study,
    counts: TermCounts,
    clustering: Clustering | None,
    fields: pa.Table,
    settings: Settings,
) -> pa.Table:
    """Each term against each category: in the order of the `fields` table, and then by p."""
    place = {name: i for i, name in enumerate(fields["field"].to_pylist())}
    place_of_term = np.array([place[field.name] for field in counts.fields])[counts.owner]
    is_published = settings.test == "contribution"  # the paper corrects within each field only
    design_effect = clustering.design_effect if clustering else None
    tested = counts.test(settings, 1 if is_published else len(fields), design_effect)
    order = np.lexsort((tested.log_p, place_of_term[tested.term]))
    term, category, cells, log_p, log_q, significant = tested.take(order)
    floats = measures.columns(cells)
    columns: dict[str, Any] = measures.measures(cells, cells.sum(axis=1))
    expected, ratio = measures.expected(*floats), columns["likelihood_ratio"]
    is_typical = pa.array((floats[0] > expected).astype(np.int8), mask=~significant)
    q_value = np.exp(log_q)
    columns |= labels(counts.fields, term) | dict(zip("abcd", cells.T))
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
