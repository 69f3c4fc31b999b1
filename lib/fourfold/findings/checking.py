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
from fourfold.data.sets import Sets
from fourfold.encoding.loading import load_like
from fourfold.findings.trial import Trial, is_positive, log_p_in
from fourfold.mining.schema import NAMES, PATTERN_COLUMNS
from fourfold.mining.strata import KNOWN, Strata
from fourfold.mining.table import is_significant, pattern_table
from fourfold.stats import corrections

_INHERITED = ("contrast", "test", "alternative", "strata")
_TOLERANCES = ("row_tolerance", "column_tolerance")

REPLICATES, NOT_SIGNIFICANT, REVERSED, UNTESTABLE = (
    "replicates",
    "not significant",
    "reversed",
    "untestable",
)

CHECK_COLUMNS = PATTERN_COLUMNS | {
    "rank": (pa.int64(), "in the earlier result"),
    "core": (PATTERN_COLUMNS["core"][0], "as it was in the earlier result"),
    "q_value": (pa.float64(), "p after the correction for only those that were checked"),
    "earlier_odds_ratio": (pa.float64(), "in the earlier result"),
    "earlier_q_value": (pa.float64(), "in the earlier result"),
    "replicates": (pa.bool_(), "whether it is significant again, in the same direction"),
    "verdict": (pa.string(), "replicates, not significant, reversed or untestable"),
}

CHECKS = pa.schema([(name, kind) for name, (kind, _) in CHECK_COLUMNS.items()])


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
    with progress.stage("read", "reading the earlier result"):
        settings = _resolved(stored, settings)
        variables = stored.table("variables").to_arrow()
        variables = variables.filter(pc.is_valid(variables["role"]))
        names = variables["name"].combine_chunks()
        claims = _Claims.of(_batches(stored, settings), names)
    encoding = stored.read_json("encoding.json")
    needed = _needed(claims, variables, settings) or encoding["responses"][:1]
    dataset = load_like(data, settings, encoding, needed)
    with progress.stage("count", "counting in the new rows"):
        number = np.array([dataset.variables.number.get(name, -1) for name in names.to_pylist()])
        response, explanatory, core = (
            Sets(sets.starts, number[sets.items].astype(np.int32))
            for sets in (claims.response, claims.explanatory, claims.core)
        )
        patterns = Patterns(response, np.arange(response.number, dtype=np.int32), explanatory)
        counted = _recount(patterns, dataset, settings)
    with progress.stage("test", "testing"):
        checks = _checks(counted, core, claims, dataset, settings)
    return Checked(settings, dataset.rows, dataset.notes, checks)


def _resolved(stored: Earlier, settings: Settings) -> Settings:
    recheck, given, options = settings.recheck, stored.run["settings"], options_of("mine")
    if recheck == "auto":
        recheck = "findings" if len(stored.table("findings").to_arrow()) else "patterns"
    # Findings are exact, even where the patterns are not.
    names = _INHERITED + (_TOLERANCES if recheck == "patterns" else ())
    earlier = {name: options[name].parse(given[name]) for name in names if given[name] is not None}
    return replace(settings, **earlier, recheck=recheck)


def _recount(patterns: Patterns, dataset: Dataset, settings: Settings) -> Counted:
    if settings.approximate:
        from fourfold.approximate.patterns import recount

        return recount(dataset, patterns, settings)
    return Trial(dataset, Strata.of(dataset, settings.strata), settings).tested(patterns)


def _batches(stored: Earlier, settings: Settings) -> Iterator[pa.RecordBatch]:
    if settings.recheck == "findings":
        return stored.table("findings").batches()
    return stored.table("patterns").head(stored.run["significant"])


def _needed(claims: _Claims, variables: pa.Table, settings: Settings) -> list[str]:
    """The variables of the claims and of the strata; for `@known`, all that it counted."""
    role = variables["role"].to_numpy()
    wanted = role == STRATUM
    if KNOWN in settings.strata:
        wanted |= (role == EXPLANATORY) & pc.is_null(variables["left_out"]).to_numpy()
    wanted[claims.response.items] = wanted[claims.explanatory.items] = True
    return variables["name"].filter(wanted).to_pylist()


def _checks(
    counted: Counted, core: Sets, claims: _Claims, dataset: Dataset, settings: Settings
) -> pa.Table:
    size, log_p = len(counted), log_p_in(counted)
    log_m, once = np.log([max(1, size)]), np.ones(size, np.int64)
    log_q = corrections.log_q(log_p, once, 0 * once, log_m, log_m, settings.correction)
    table = pattern_table(counted, dataset.variables, dataset.rows, log_p, log_q, settings.alpha)
    significant = is_significant(log_q, settings.alpha)
    replicates = significant & (is_positive(counted) == (claims.odds_ratio > 1))
    untestable = pc.is_null(table["odds_ratio"]).to_numpy()
    verdicts = {
        UNTESTABLE: untestable,
        REPLICATES: replicates,
        REVERSED: significant,
    }
    verdict = np.select(list(verdicts.values()), range(len(verdicts)), len(verdicts))
    names = pa.DictionaryArray.from_arrays(
        core.items, pa.array(dataset.variables.name, pa.string())
    )
    columns = dict(zip(table.column_names, table.columns)) | {
        "core": pa.ListArray.from_arrays(core.starts.astype(np.int32), names, NAMES),
        "earlier_odds_ratio": claims.odds_ratio,
        "earlier_q_value": claims.q_value,
        "replicates": replicates,
        "verdict": pa.array([*verdicts, NOT_SIGNIFICANT]).take(verdict),
    }
    return pa.table(columns, CHECKS)
