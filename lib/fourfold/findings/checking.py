"""Checking an earlier result on a second cohort: nothing is searched, so little is corrected."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fourfold import progress
from fourfold.config import Settings, options_of
from fourfold.data.dataset import EXPLANATORY, STRATUM, Dataset
from fourfold.data.patterns import Counted, Patterns
from fourfold.data.schema import schema_of
from fourfold.data.sets import Sets
from fourfold.encoding.loading import load_like
from fourfold.findings.conditions import Condition
from fourfold.findings.patterns import tested_by_model
from fourfold.findings.replication import (
    REPLICATES,
    VERDICT_COLUMNS,
    StoredRules,
    replicate,
    verdicts,
)
from fourfold.mining.counting import count
from fourfold.mining.schema import NAMES, PATTERN_COLUMNS
from fourfold.mining.strata import KNOWN, Strata, retest
from fourfold.mining.table import is_significant, pattern_table
from fourfold.stats import corrections, tests

_INHERITED = ("contrast", "test", "alternative", "strata")
_MODELLED = ("adjust", "time", "treatment", "subject")
_TOLERANCES = ("row_tolerance", "column_tolerance")

CHECK_COLUMNS = {
    **PATTERN_COLUMNS,
    "core": (PATTERN_COLUMNS["core"][0], "as it was in the earlier result"),
    **VERDICT_COLUMNS,
}

CHECKS = schema_of(CHECK_COLUMNS)


class Earlier(Protocol):
    """The contents of a result of `mine`, new or stored."""

    @property
    def run(self) -> dict[str, Any]: ...

    def table(self, name: str) -> Any: ...

    def read_json(self, name: str) -> Any: ...


@dataclass(frozen=True)
class Checked:
    """The earlier findings or patterns, in their order, with what the new rows say of them."""

    settings: Settings
    rows: int
    notes: Sequence[str]
    checks: pa.Table

    @property
    def facts(self) -> dict[str, Any]:
        """For run.json."""
        told = {name: getattr(self.settings, name) for name in (*_INHERITED, "correction", "alpha")}
        return told | {
            "rows": self.rows,
            "recheck": self.settings.recheck,
            "checked": len(self.checks),
            "significant": pc.sum(self.checks["significant"], min_count=0).as_py(),
            "replicated": pc.sum(self.checks["replicates"], min_count=0).as_py(),
        }


@dataclass(frozen=True)
class _Claims:
    """What is to be checked. The sets hold positions in the earlier list of variables."""

    response: Sets
    explanatory: Sets
    core: Sets
    odds_ratio: NDArray[np.float64]
    q_value: NDArray[np.float64]

    @classmethod
    def of(cls, batches: Iterator[pa.RecordBatch], names: pa.Array) -> "_Claims":
        sets: dict[str, list[Sets]] = {"response": [], "explanatory": [], "core": []}
        numbers = {"odds_ratio": [np.empty(0)], "q_value": [np.empty(0)]}
        for batch in batches:
            for name, parts in sets.items():
                members = pc.index_in(batch[name].flatten(), names)
                parts.append(Sets.of_sizes(batch[name].value_lengths().to_numpy(), members))
            for name, values in numbers.items():
                values.append(batch[name].to_numpy(zero_copy_only=False))
        response, explanatory, core = map(Sets.concatenate, sets.values())
        return cls(response, explanatory, core, *map(np.concatenate, numbers.values()))


def recheck(stored: Earlier, data: Any, settings: Settings) -> Checked:
    """Recount and retest a result of `mine` on new data, encoded and tested as the old was."""
    settings = _resolved(stored, settings)
    # The findings of format 1 were patterns, and are checked as such.
    if settings.recheck == "patterns" or stored.run["format_version"] == 1:
        return _recheck_patterns(stored, data, settings)
    rows = stored.table("findings").to_arrow().to_pylist()
    rules = StoredRules.of(stored.read_json("rules.json"), rows, {x["response"][0] for x in rows})
    dataset = _load(stored, data, settings, [], rules.conditions)
    study = rules.study(dataset, settings)
    notes = list(dataset.notes)
    if study.is_sample:
        sampled = study.whole.count.sum()
        notes.append(f"The table is large, so the tests use a sample of {sampled:,.0f} rows.")
    return Checked(settings, dataset.rows, notes, replicate(rules, study))


def _recheck_patterns(stored: Earlier, data: Any, settings: Settings) -> Checked:
    """Check the significant patterns, or the findings of format 1, by their 2×2 tables."""
    with progress.stage("read", "reading the earlier result"):
        names = stored.table("variables").to_arrow()["name"].combine_chunks()
        claims = _Claims.of(_batches(stored, settings), names)
        used = names.take(np.union1d(claims.response.items, claims.explanatory.items)).to_pylist()
        rules = None
        if any(stored.run.get("design", {}).get(role) for role in _MODELLED):
            responses = stored.read_json("rules.json")
            rules = StoredRules.of(responses, [], set(responses["responses"]))
    dataset = _load(stored, data, settings, used, rules.conditions if rules else [])
    with progress.stage("count", "counting in the new rows"):
        number = np.array([dataset.variables.number.get(name, -1) for name in names.to_pylist()])
        response, explanatory, core = (
            Sets(sets.starts, number[sets.items].astype(np.int32))
            for sets in (claims.response, claims.explanatory, claims.core)
        )
        patterns = Patterns(response, np.arange(response.number, dtype=np.int32), explanatory)
        counted = _recount(patterns, dataset, settings)
    if rules and len(counted):
        counted = tested_by_model(counted, rules.study(dataset, settings), is_search=False)
    with progress.stage("test", "testing"):
        checks = _checks(counted, core, claims, dataset, settings)
    return Checked(settings, dataset.rows, dataset.notes, checks)


def _load(
    stored: Earlier, data: Any, settings: Settings, names: list[str], conditions: list[Condition]
) -> Dataset:
    """The new rows, of the variables `names`, of some conditions, and of the strata.

    Under `@known` that is every explanatory variable, as all of them were counted.
    """
    encoding, variables = stored.read_json("encoding.json"), stored.table("variables").to_arrow()
    role = variables["role"].to_numpy()
    wanted = role == STRATUM
    if KNOWN in settings.strata:
        wanted |= (role == EXPLANATORY) & pc.is_null(variables["left_out"]).to_numpy()
    names = [*names, *variables["name"].filter(wanted).to_pylist()]
    names += [each.variable for each in conditions if each.variable]
    numbers = {each.column for each in conditions if not each.variable}
    return load_like(data, settings, encoding, names or encoding["responses"][:1], numbers)


def _resolved(stored: Earlier, settings: Settings) -> Settings:
    """The settings with the earlier result's test, and with what to check decided."""
    recheck, given, options = settings.recheck, stored.run["settings"], options_of("mine")
    if recheck == "auto":
        recheck = "findings" if len(stored.table("findings").to_arrow()) else "patterns"
    # Findings are exact, even where the patterns are not.
    names = _INHERITED + (_TOLERANCES if recheck == "patterns" else ())
    earlier = {name: options[name].parse(given[name]) for name in names if given[name] is not None}
    return replace(settings, **earlier, recheck=recheck)


def _recount(patterns: Patterns, dataset: Dataset, settings: Settings) -> Counted:
    """The cells and p-values of patterns in the new rows."""
    if settings.approximate:
        from fourfold.approximate.patterns import recount

        return recount(dataset, patterns, settings)
    counted = count(dataset, patterns, settings.contrast, settings.broadcast_limit)
    if settings.strata:
        return retest(counted, dataset, Strata.of(dataset, settings.strata), settings)
    return replace(counted, log_p=tests.log_p(counted.cells, settings.test, settings.alternative))


def _batches(stored: Earlier, settings: Settings) -> Iterator[pa.RecordBatch]:
    """The rows of the earlier result that are to be checked."""
    if settings.recheck == "findings":
        return stored.table("findings").batches()
    return stored.table("patterns").head(stored.run["significant"])


def _checks(
    counted: Counted, core: Sets, claims: _Claims, dataset: Dataset, settings: Settings
) -> pa.Table:
    """checks.parquet, for patterns."""
    log_p = np.empty(0) if counted.log_p is None else counted.log_p
    log_q = corrections.log_q_of_all(log_p, settings.correction)
    table = pattern_table(counted, dataset.variables, dataset.rows, log_p, log_q, settings.alpha)
    ratio = table["odds_ratio"].to_numpy()
    significant = is_significant(log_q, settings.alpha)
    verdict = verdicts(~np.isnan(ratio), significant, (ratio > 1) == (claims.odds_ratio > 1))
    names = pa.DictionaryArray.from_arrays(
        core.items, pa.array(dataset.variables.name, pa.string())
    )
    columns = dict(zip(table.column_names, table.columns)) | {
        "core": pa.ListArray.from_arrays(core.starts.astype(np.int32), names, NAMES),
        "earlier_odds_ratio": claims.odds_ratio,
        "earlier_q_value": claims.q_value,
        "replicates": verdict == REPLICATES,
        "verdict": pa.array(verdict, pa.string()),
    }
    return pa.table(columns, CHECKS)
