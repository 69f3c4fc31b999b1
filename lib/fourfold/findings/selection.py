"""Findings: the few distinct things that thousands of patterns say.

Candidates are taken best first, and one is kept only if it still passes within the combinations of
those already kept for its response. Each pass over the rows serves every response at once.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fourfold.config import Settings
from fourfold.data.blocks import unpack
from fourfold.data.dataset import Dataset
from fourfold.data.ordering import Integers
from fourfold.data.patterns import Counted
from fourfold.data.sets import Sets
from fourfold.findings.candidates import candidates_of, passing
from fourfold.findings.expected import Expectation
from fourfold.findings.kernels import Candidates, own_tables
from fourfold.findings.mirrors import mirrors
from fourfold.findings.surprise import compare
from fourfold.findings.trial import TABLES_AT_ONCE, Trial, log_p_in
from fourfold.mining.ranking import Ranked
from fourfold.mining.strata import Leveled, log_p_of
from fourfold.mining.table import pattern_table
from fourfold.stats.strata import Tables

_WINDOW = 32  # candidates of a response that are tried in one pass,
_GROWTH = 8  # and how many times more after a pass in which none was kept


@dataclass(frozen=True)
class Selected:
    """The findings, best first. Each has one response, and its explanatory side is its own core."""

    counted: Counted
    table: pa.Table  # the columns of the patterns and, with --expected, `expectation`
    stopped: tuple[str, ...] = ()  # the responses that had more than max_findings
    expectations: pa.Table | None = None  # what became of each line of --expected


def select(
    dataset: Dataset, ranked: Ranked, expectations: Sequence[Expectation], settings: Settings
) -> Selected:
    """The findings of a search. They do not depend on how the rows are partitioned."""
    variables = dataset.variables
    trial = Trial.of(dataset, settings)
    candidates = passing(ranked, trial) if settings.max_findings else None
    counted, stopped = Counted.concatenate([]), list[int]()
    log_p = log_q = np.empty(0)
    if candidates:
        kept, stopped = _distinct(candidates_of(candidates), trial)
        counted = candidates.take(kept)
        log_p = log_p_in(counted)
        log_q = trial.log_charged(log_p, counted.core_size)
    table = pattern_table(counted, variables, dataset.rows, log_p, log_q, settings.alpha)
    outcomes = None
    if settings.expected is not None:
        marks, outcomes = compare(counted, expectations, trial)
        table = table.append_column("expectation", marks)
    return Selected(counted, table, tuple(variables.name[i] for i in stopped), outcomes)


class _Split(NamedTuple):
    """A kept finding: where all its variables are 1, a row of stratum s moves to `moved[s]`."""

    variables: NDArray[np.int32]
    moved: Integers


class _Question(NamedTuple):
    """Candidates to be counted in `number` strata: the user's, and then split by findings."""

    candidates: Candidates
    splits: tuple[_Split, ...]
    number: int


@dataclass
class _Selection:
    """How far the choice has come for one response, or for two that are mirror images."""

    waiting: Integers  # candidates, best first
    number: int  # of strata
    splits: tuple[_Split, ...] = ()
    kept: list[int] = field(default_factory=list)
    window: int = _WINDOW
    stopped: bool = False

    def question(self, candidates: Candidates, room: int) -> _Question:
        size = min(self.window, max(1, room // self.number))
        return _Question(candidates.take(self.waiting[:size]), self.splits, self.number)

    def decide(self, asked: Candidates, tables: Tables, trial: Trial) -> None:
        """Keep the first of the asked candidates that passes, and forget those before it."""
        passed = trial.passes(log_p_of(tables, trial.settings), asked.explanatory.sizes)
        first = int(passed.argmax())
        if not passed[first]:
            self.waiting, self.window = self.waiting[len(passed) :], len(passed) * _GROWTH
        elif len(self.kept) == trial.settings.max_findings:
            self.waiting, self.stopped = self.waiting[:0], True
        else:
            self.kept.append(self.waiting[first])
            self.waiting, self.window = self.waiting[first + 1 :], _WINDOW
            self._split(asked.explanatory.at(first), tables[first])

    def _split(self, variables: NDArray[np.int32], table: Tables) -> None:
        """Only the strata that have a row with the finding on are split, so that they stay few."""
        reached, moved = np.flatnonzero(table[:, 0] + table[:, 2]), np.arange(self.number)
        moved[reached] = self.number + np.arange(len(reached))
        self.splits += (_Split(variables, moved),)
        self.number += len(reached)


def _distinct(candidates: Candidates, trial: Trial) -> tuple[Integers, list[int]]:
    """The candidates that are kept, in their order, and the responses that had too many."""
    outcome = _outcomes(candidates.response, trial)
    by_outcome = np.argsort(outcome, kind="stable")
    queues = np.split(by_outcome, np.flatnonzero(np.diff(outcome[by_outcome])) + 1)
    selections = [_Selection(queue, trial.strata.number) for queue in queues]
    while active := [each for each in selections if len(each.waiting)]:
        questions = [each.question(candidates, TABLES_AT_ONCE // len(active)) for each in active]
        for each, question, tables in zip(active, questions, _answer(questions, trial)):
            each.decide(question.candidates, tables, trial)
    kept = np.sort([i for each in selections for i in each.kept])
    stopped = {int(candidates.response[i]) for s in selections if s.stopped for i in s.kept}
    return kept, sorted(stopped)


def _outcomes(response: NDArray[np.int32], trial: Trial) -> Integers:
    """For each response, the first of itself and its mirror image."""
    outcome = np.arange(len(trial.dataset.variables))
    for i, j in mirrors(trial.dataset, np.unique(response).tolist(), trial.settings).items():
        outcome[i] = min(i, j)
    return outcome[outcome[response]]


def _answer(questions: Sequence[_Question], trial: Trial) -> list[Tables]:
    pure = trial.settings.contrast == "pure"
    return trial.leveled.reduce(
        lambda leveled: [_tables(leveled, question, pure) for question in questions],
        lambda left, right: list(map(np.add, left, right)),
    )


def _tables(leveled: Leveled, question: _Question, pure: bool) -> Tables:
    block, levels = leveled[0], leveled[1].copy()
    sides = Sets.of(split.variables.tolist() for split in question.splits)
    ones = block.ones.bitsets(sides.items)
    for split, first, last in zip(question.splits, sides.starts, sides.starts[1:]):
        on = np.flatnonzero(unpack(np.bitwise_and.reduce(ones[first:last]), block.rows))
        levels[on] = split.moved[levels[on]]
    return own_tables(block, levels, question.number, question.candidates, pure)
