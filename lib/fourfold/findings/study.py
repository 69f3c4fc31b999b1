"""An encoded table made ready for regression: its cohort, its responses, and any held-out rows."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from fourfold import progress
from fourfold.config import Settings
from fourfold.data.dataset import SUBJECT, TREATMENT, Dataset
from fourfold.execution import Engine, Partitions, engine
from fourfold.execution.threads import Threads
from fourfold.findings.cohort import Cohort
from fourfold.findings.layout import BLANKS, Layout, Narrowing
from fourfold.findings.model import Model
from fourfold.findings.predictors import Predictors
from fourfold.findings.responses import Response, Sample, responses_of
from fourfold.findings.rows import Rows, gather_rows, sample_rows
from fourfold.findings.rules import Rule
from fourfold.findings.search import Search
from fourfold.findings.selection import select
from fourfold.mining.strata import KNOWN

T = TypeVar("T")

SEARCHED_ROWS = 300_000
"""The most distinct rows that are searched. A wide table has fewer, and at least 20,000."""

TESTED_ROWS = 4_000_000
"""The most distinct rows, of only the findings' columns, that are tested on one machine."""

_SEARCHED_BYTES, _FEWEST_ROWS = 2**26, 20_000
_WORK = 6e8  # cells that one beam may visit, where there is one response
_MOST_COVARIATES = 10  # rules for the risk, and as many for the treatment


@dataclass(frozen=True)
class Context:
    """All that a task needs to work on any of the responses."""

    cohort: Cohort
    settings: Settings
    responses: int
    in_parallel: bool = False  # whether a task may use further threads
    covariates: dict[str, list[Rule]] = field(default_factory=dict)  # under a treatment

    def sample(self, response: Response) -> Sample | None:
        """None if the response does not vary there."""
        sample = Sample.of(self.cohort, response, KNOWN in self.settings.strata)
        arms = sample.cohort.column(TREATMENT)
        return sample if sample.varies and (arms is None or np.ptp(arms)) else None

    def model(self, response: Response) -> Model | None:
        """None if the response, or the treatment, does not vary there."""
        sample, covariates = self.sample(response), self.covariates.get(response.name, ())
        return Model.of(sample, self.settings, self.responses, covariates) if sample else None

    def search(self, sample: Sample) -> Search:
        """The responses share the work, so each of many has a narrower beam."""
        work = _WORK / math.sqrt(self.responses)
        return Search(sample.cohort, self.settings.max_explanatory, work, self.in_parallel)


@dataclass(frozen=True)
class Study:
    """What the tests of patterns and the search for findings share."""

    dataset: Dataset
    layout: Layout
    responses: list[Response]
    context: Context
    whole: Cohort  # the searched rows and the held-out ones
    held: Cohort | None = None
    is_sample: bool = False
    allocation: dict[str, list[Rule]] = field(default_factory=dict)  # what goes with the treatment

    @property
    def predictors(self) -> Predictors:
        return self.whole.predictors

    @property
    def is_proposal(self) -> bool:
        """Whether what the search finds has yet to be tested on all the rows."""
        return self.is_sample and self.held is None

    @property
    def covariate_conditions(self) -> set[int]:
        """Those of the rules that a treatment is adjusted for."""
        return {c for rules in self.context.covariates.values() for rule in rules for c in rule}

    @property
    def engine(self) -> Engine:
        """Where the models are fitted. One response would be one task, so it stays on threads."""
        return engine() if len(self.responses) > 1 else Threads()

    def by_response(
        self,
        work: Callable[[Context, Response], T],
        context: Context | None = None,
        is_light: bool = False,
    ) -> list[T]:
        """Do some work for each response, on the engine. If they are few, each may use threads.

        Work that `is_light`, such as a few fits, is not worth a Spark job.
        """
        running, responses = Threads() if is_light else self.engine, self.responses
        tasks = min(len(responses), 4 * running.cores)
        shares = [responses[first::tasks] for first in range(tasks)]
        in_parallel = running.distribute([]).is_on_driver and len(responses) < running.cores
        with (
            running.broadcast(replace(context or self.context, in_parallel=in_parallel)) as sent,
            threadpool_limits(1, "blas"),  # whose idle threads would spin, and slow ours
        ):
            done = running.run(lambda share: [work(sent.value, each) for each in share], shares)
        return [done[i % tasks][i // tasks] for i in range(len(responses))]

    def on_all_rows(self, conditions: Collection[int]) -> tuple[Context, bool]:
        """A context in which to test some conditions; and whether even that is a sample."""
        if not self.is_sample:
            return replace(self.context, cohort=self.whole), False
        layout = self.layout
        narrowing = Narrowing.of(layout, self.whole, {*conditions, *self.covariate_conditions})
        batches = self.dataset.blocks.map(lambda block: narrowing.narrow(layout.rows(block)))
        chances = layout.sampler(TESTED_ROWS / self.dataset.rows, favour_rare=False)
        rows, is_sample = _rows_of(batches, TESTED_ROWS, chances, self.context.settings.seed)
        return replace(self.context, cohort=replace(narrowing.template, rows=rows)), is_sample


def prepare(dataset: Dataset, settings: Settings) -> Study:
    """Bin the columns and gather the rows. Under a treatment, find what to adjust it for."""
    with progress.stage("findings", "binning the columns"):
        predictors = Predictors.of(dataset, settings)
        layout, whole, is_sample = _gathered(
            dataset, predictors, settings, SEARCHED_ROWS, _SEARCHED_BYTES, not settings.holdout
        )
        searched, held = _split(whole, settings) if settings.holdout else (whole, None)
        responses = responses_of(dataset)
        context = Context(searched, replace(settings, join=None), len(responses))
        study = Study(dataset, layout, responses, context, whole, held, is_sample)
    if not dataset.design.treatment:
        return study
    with progress.stage("findings", "finding what sets the risk and the treatment"):
        found = dict(zip((each.name for each in responses), study.by_response(_covariates)))
    context = replace(context, covariates={name: [*x, *y] for name, (x, y) in found.items()})
    return replace(study, context=context, allocation={name: y for name, (_, y) in found.items()})


def prepare_check(
    dataset: Dataset, settings: Settings, cuts: Mapping[str, set[float]], names: Sequence[str]
) -> Study:
    """The same for new rows, in which earlier findings of the named responses are to be tested."""
    predictors = Predictors.of(dataset, settings, cuts)
    layout, whole, is_sample = _gathered(
        dataset, predictors, settings, TESTED_ROWS, 8 * _SEARCHED_BYTES, favour_rare=False
    )
    if KNOWN not in settings.strata:  # only some columns were read, so their blanks say little
        whole = whole.with_values(BLANKS, np.zeros(len(whole)))
    number, known = dataset.variables.number, {y.name: y for y in responses_of(dataset)}
    responses = [
        known.get(name) or Response(name, number[name], {number[name]: 1}) for name in names
    ]
    context = Context(whole, replace(settings, join=None), max(1, len(responses)))
    return Study(dataset, layout, responses, context, whole, None, is_sample)


def _gathered(
    dataset: Dataset,
    predictors: Predictors,
    settings: Settings,
    most_rows: int,
    most_bytes: int,
    favour_rare: bool,
) -> tuple[Layout, Cohort, bool]:
    """The layout; the distinct rows or a sample, with their counts of blanks; and if a sample."""
    layout = Layout(dataset, predictors)
    most = min(most_rows, max(_FEWEST_ROWS, most_bytes // layout.row_bytes))
    chances = layout.sampler(most / dataset.rows, favour_rare)
    rows, is_sample = _rows_of(dataset.blocks.map(layout.rows), most, chances, settings.seed)
    cohort = layout.cohort(predictors, rows)
    return layout, cohort.with_values(BLANKS, cohort.blank_counter()(rows.codes)), is_sample


def _rows_of(
    batches: Partitions[Rows], most: int, chances: Callable, seed: int
) -> tuple[Rows, bool]:
    """The distinct rows or, if there are over `most`, a sample; and whether it is one."""
    rows = gather_rows(batches, most)
    return (sample_rows(batches, chances, seed), True) if rows is None else (rows, False)


def _covariates(context: Context, response: Response) -> tuple[list[Rule], list[Rule]]:
    """The rules that set the risk, given the treatment, and those that go with the treatment."""
    sample = context.sample(response)
    if sample is None or (arm := sample.cohort.column(TREATMENT)) is None:
        return [], []
    search, alpha = context.search(sample), context.settings.alpha
    risk = Model.plain(sample, sample.regression(), alpha, arm=arm)
    allocation = Model.plain(sample, sample.logistic(arm), alpha)
    of_risk, of_arm = (select(each, search, _MOST_COVARIATES) for each in (risk, allocation))
    return of_risk.rules, of_arm.rules


def _split(cohort: Cohort, settings: Settings) -> tuple[Cohort, Cohort]:
    """Hold out a seeded share of the subjects or, where there are none, of the counted rows."""
    rng, ids, count = np.random.default_rng(settings.seed), cohort.column(SUBJECT), cohort.count
    share = float(settings.holdout or 0)
    if ids is None:
        drawn = rng.multivariate_hypergeometric(count.astype(np.int64), round(share * count.sum()))
        held = drawn.astype(np.float64)
    else:
        distinct, subject = np.unique(ids, return_inverse=True, equal_nan=False)
        held = count * (rng.permutation(len(distinct)) < round(share * len(distinct)))[subject]
    return cohort.with_counts(count - held), cohort.with_counts(held)
