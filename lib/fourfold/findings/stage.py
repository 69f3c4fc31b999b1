"""The findings stage of `mine`. The rest of the package knows only `find` and `Findings`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fourfold import progress, text
from fourfold.config import Settings
from fourfold.data.dataset import Dataset
from fourfold.data.patterns import Counted, Patterns
from fourfold.findings.evidence import Evidence, evidence
from fourfold.findings.expected import Expectation
from fourfold.findings.picture import Band, View, pictures
from fourfold.findings.selection import select
from fourfold.mining.ranking import Ranked
from fourfold.mining.schema import PATTERNS

MOST_DETAILS, MOST_MATRICES = 500, 100  # findings that the report shows, and with a data matrix

_MATRIX_LINES = 10  # variables in a matrix, unless the finding itself has more
_CONTEXT_PATTERNS = 2000  # the best ones, from which a matrix takes further variables


class Detail(NamedTuple):
    """What the report shows of one finding beyond its row of the table."""

    evidence: Evidence
    variables: Sequence[str] = ()  # the lines of its data matrix, if it has one
    bands: Sequence[Band] = ()


@dataclass(frozen=True)
class Findings:
    """The findings of a run, best first."""

    table: pa.Table  # the columns of the patterns and, with --expected, `expectation`
    expectations: pa.Table | None = None  # what became of each line of --expected
    notes: Sequence[str] = ()
    details: Sequence[Detail] = ()  # of the first findings


def find(
    dataset: Dataset, ranked: Ranked, expectations: Sequence[Expectation], settings: Settings
) -> Findings:
    """Choose the findings, and count all that the report says of them."""
    if not settings.max_findings and settings.expected is None:
        return Findings(pa.Table.from_batches([], PATTERNS))
    with progress.stage("findings", "choosing the findings"):
        chosen = select(dataset, ranked, expectations, settings)
        shown = chosen.counted.take(np.arange(min(len(chosen.counted), MOST_DETAILS)))
        details = _details(shown, dataset, ranked, settings)
    note = f"Stopped at --max-findings {settings.max_findings}: {text.listing(chosen.stopped)}."
    return Findings(chosen.table, chosen.expectations, [note] if chosen.stopped else [], details)


def _details(shown: Counted, dataset: Dataset, ranked: Ranked, settings: Settings) -> list[Detail]:
    pairs = shown.patterns.to_pairs()
    best = ranked.counted.take(ranked.order[: min(_CONTEXT_PATTERNS, ranked.significant)])
    others = pairs + Patterns(best.patterns.responses, best.patterns.side, best.core).to_pairs()
    views = [_view(response, side, others) for [response], side in pairs[:MOST_MATRICES]]
    details = [Detail(each) for each in evidence(shown, dataset, settings)]
    for i, bands in enumerate(pictures(views, dataset, settings.contrast)):
        names = [dataset.variables.name[each] for each in views[i].variables]
        details[i] = Detail(details[i].evidence, names, bands)
    return details


def _view(response: int, side: list[int], others: Sequence[tuple[list[int], list[int]]]) -> View:
    """A finding's variables, and the first that come with its response in `others`."""
    beside = dict.fromkeys(v for r, e in others if response in r for v in e if v not in side)
    return View(response, side, list(beside)[: max(0, _MATRIX_LINES - 1 - len(side))])
