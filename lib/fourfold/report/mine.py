"""What the report of `mine` shows. Its size has a bound, however many patterns there are."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fourfold.data.patterns import Patterns
from fourfold.findings.evidence import Evidence, OddsRatio, evidence
from fourfold.findings.picture import LEAST_ROWS, View, pictures
from fourfold.pipeline import Mined
from fourfold.report import mine_charts, wording
from fourfold.report.charts import Figure
from fourfold.report.digest import Digest
from fourfold.report.wording import Row

FINDINGS, PICTURES, PATTERNS = 500, 100, 500  # the most that are shown

_FOREST_LINES = 24  # findings in one forest plot, which then fits a sheet of paper
_PICTURE_LINES = 10  # variables in a picture, unless the finding itself has more
_CONTEXT_PATTERNS = 2000  # the best ones, from which a picture takes further variables


def context(digest: Digest) -> dict[str, Any]:
    mined, ranked = digest.mined, digest.mined.ranked
    findings = _findings(digest)
    starts = range(0, len(findings), _FOREST_LINES)
    return {
        "digest": digest,
        "settings": mined.settings,
        "dataset": mined.dataset,
        "ranked": ranked,
        "findings": findings,
        "least_rows": LEAST_ROWS,
        "most_pictures": PICTURES,
        "forests": [mine_charts.forest(findings[at : at + _FOREST_LINES]) for at in starts],
        "volcano": mine_charts.volcano(ranked, findings) if len(ranked) else None,
        "patterns": ranked.head(PATTERNS).to_pylist(),
    }


def _findings(digest: Digest) -> list[Row]:
    """The best findings with their evidence, grouped by response and numbered in that order."""
    mined, rows = digest.mined, digest.finding_rows[:FINDINGS]
    counted = digest.findings.counted.take(np.arange(len(rows)))
    seen = evidence(counted, mined.dataset, mined.settings)
    matrices = _matrices(counted.patterns, mined)
    weighed = [
        {**row, "evidence": each, "fading": _fading(each), "matrix": matrices.get(i)}
        for i, (row, each) in enumerate(zip(rows, seen))
    ]
    in_order = [row for group in wording.by_response(weighed).values() for row in group]
    return [{**row, "number": number} for number, row in enumerate(in_order, 1)]


def _fading(seen: Evidence) -> dict[str, OddsRatio]:
    """The ways of looking under which an effect mostly goes away, with the odds ratio of each."""
    fading = {"against all other rows": seen.rest} if seen.fades_under_rest else {}
    if seen.known and seen.fades_with_known:
        fading["among rows that were tested alike"] = seen.known
    return fading


def _matrices(findings: Patterns, mined: Mined) -> dict[int, Figure]:
    """The pictures of the best findings, by their place."""
    pairs, ranked = findings.to_pairs(), mined.ranked
    best = ranked.counted.take(ranked.order[: min(_CONTEXT_PATTERNS, ranked.significant)])
    cores = Patterns(best.patterns.responses, best.patterns.side, best.core).to_pairs()
    views = [_view(response, side, [*pairs, *cores]) for [response], side in pairs[:PICTURES]]
    names = mined.dataset.variables.name
    return {
        i: mine_charts.matrix(bands, [names[v] for v in view.variables], len(view.explanatory))
        for i, (view, bands) in enumerate(
            zip(views, pictures(views, mined.dataset, mined.settings.contrast))
        )
    }


def _view(response: int, side: list[int], others: Sequence[tuple[list[int], list[int]]]) -> View:
    """A finding's variables, and the first that come with its response in `others`."""
    beside = dict.fromkeys(v for r, e in others if response in r for v in e if v not in side)
    return View(response, side, list(beside)[: max(0, _PICTURE_LINES - 1 - len(side))])
