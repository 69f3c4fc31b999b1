"""What the report says of each finding beyond its own table: does it hold up, seen otherwise?"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fourfold.config import Settings
from fourfold.data.dataset import Dataset
from fourfold.data.patterns import Counted
from fourfold.mining.counting import count
from fourfold.mining.strata import KNOWN, Strata, retest
from fourfold.stats.measures import measures

_MOSTLY = 0.5  # an effect mostly goes away if less than this share of its log odds ratio is left


class OddsRatio(NamedTuple):
    """An estimate, which is NaN for 0/0, and its 95% interval."""

    estimate: float
    low: float
    high: float

    @property
    def bounded(self) -> bool:
        return 0 < self.estimate < np.inf

    @property
    def finite(self) -> float:
        """The estimate, or the middle of the interval if an empty cell makes it 0 or infinite."""
        return self.estimate if self.bounded else (self.low * self.high) ** 0.5

    @np.errstate(divide="ignore", invalid="ignore")
    def fades_to(self, other: "OddsRatio") -> bool:
        """Whether `other` is mostly gone, reversed, or cannot be estimated at all."""
        if np.isnan(other.estimate):
            return True
        left = np.log(other.estimate) / np.log(self.finite)
        return bool(left < _MOSTLY)


@dataclass(frozen=True)
class Evidence:
    """One finding, seen in other ways. With --strata, every odds ratio is within them."""

    blank: int  # rows in no cell, as one of its variables is unknown there
    mixed: int  # rows in no cell, as the contrast is pure and only some of its variables are 1
    reported: OddsRatio
    rest: OddsRatio  # under contrast rest
    known: OddsRatio | None  # also within strata of @known; None if those tell no rows apart

    @property
    def fades_under_rest(self) -> bool:
        return self.reported.fades_to(self.rest)

    @property
    def fades_with_known(self) -> bool:
        return self.known is not None and self.reported.fades_to(self.known)


def evidence(findings: Counted, dataset: Dataset, settings: Settings) -> list[Evidence]:
    """The evidence for each finding. `settings.contrast` is resolved."""
    if not len(findings):
        return []
    reported = rest = _odds_ratios(findings)
    complete = in_cells = findings.cells.sum(axis=1)
    strata = Strata.of(dataset, settings.strata)
    if settings.contrast == "pure":
        recounted = count(dataset, findings.patterns, "rest", settings.broadcast_limit)
        if settings.strata:
            recounted = retest(recounted, dataset, strata, replace(settings, contrast="rest"))
        rest, complete = _odds_ratios(recounted), recounted.cells.sum(axis=1)

    known: Sequence[OddsRatio | None] = reported if KNOWN in settings.strata else [None] * len(rest)
    if KNOWN not in settings.strata and dataset.variables.unknown.any():
        finer = Strata.of(dataset, [*settings.strata, KNOWN])
        if finer.number > strata.number:
            known = _odds_ratios(retest(findings, dataset, finer, settings))
    blank, mixed = (dataset.rows - complete).tolist(), (complete - in_cells).tolist()
    return list(map(Evidence, blank, mixed, reported, rest, known))


def _odds_ratios(counted: Counted) -> list[OddsRatio]:
    ratios = counted.odds_ratio
    if ratios is None:
        crude = measures(counted.cells, 1)
        ratios = np.column_stack([crude[f"odds_ratio{end}"] for end in ("", "_low", "_high")])
    return [OddsRatio(*each) for each in ratios.tolist()]
