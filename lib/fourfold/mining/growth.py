"""The default miner: closed pattern growth in compiled code, on every core of the executors."""

import copy
import math
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fourfold import progress
from fourfold.config import Settings
from fourfold.data.dataset import Dataset
from fourfold.data.patterns import Counted, Patterns
from fourfold.errors import InputError
from fourfold.execution import in_threads
from fourfold.execution.jvm import memory_bytes
from fourfold.mining.counting import count_pieces, cut
from fourfold.mining.counting_kernels import Columns
from fourfold.mining.search_kernels import Branch, Scope
from fourfold.mining.sites import Site, Sites, sites_of
from fourfold.mining.thresholds import least_support, lowest_supports

_ITEMS_ON_TRUST = 2**26  # that a task keeps before it is known that the whole result is in bounds
_BYTES_PER_ITEM = 8  # on the driver, as sent and as joined


@dataclass(frozen=True)
class _Spent:
    """The last thing that a task sends: its seconds, and whether it had to give up."""

    mining: float
    counting: float = 0.0
    gave_up: bool = False


def grow(dataset: Dataset, scope: Scope, settings: Settings) -> tuple[Counted, NDArray[np.int64]]:
    """Every closed frequent pattern, counted, and the minimum support of each response item."""
    least = least_support(settings, dataset.rows)
    with sites_of(dataset, scope, settings) as sites:
        thresholds = np.full(scope.responses, least)
        if settings.auto_support:
            with progress.stage("support", "choosing each response's minimum support"):
                alone = [[Branch(seed, np.empty(0, int), least)] for seed in range(scope.responses)]
                thresholds[:] = lowest_supports(sites, alone, settings.auto_patterns // len(alone))
        # A pattern belongs to the first of its responses, which must have its lowest threshold.
        order = np.argsort(thresholds, kind="stable")
        branches = [Branch(seed, order[:i], thresholds[seed]) for i, seed in enumerate(order)]
        pieces = _harvest(sites, branches, settings)
    if not sites.have_all_rows:
        with progress.stage("count", "counting the cells"):
            columns, pure = Columns(scope.variables), settings.contrast == "pure"
            pieces = cut(Patterns.concatenate(pieces))
            pieces = count_pieces(dataset, columns, pieces, pure, settings.broadcast_limit)
    return Counted.concatenate(pieces, in_threads), thresholds


def _harvest(sites: Sites, branches: Sequence[Branch], settings: Settings) -> list:
    """The pieces of the result: counted where the sites have all the rows, else bare patterns.

    Most searches are far below `max_patterns`, so each task first goes ahead with a quota. Only if
    one passes it are the patterns counted, without being kept, before a search with none.
    """
    counts, quota = sites.have_all_rows, settings.max_patterns / sites.number
    started = time.perf_counter()
    sent = sites.run(lambda site: _on_trust(site, branches, quota, counts))
    if any(isinstance(each, _Spent) and each.gave_up for each in sent):
        sent.clear()
        with progress.stage("support", "checking the number of patterns"):
            _refuse_too_many(sites, branches, settings)
        started = time.perf_counter()
        room = memory_bytes() / _BYTES_PER_ITEM / sites.number
        sent = sites.run(lambda site: _in_full(site, branches, room, counts))
    spent = [each for each in sent if isinstance(each, _Spent)]
    counting, mining = sum(each.counting for each in spent), sum(each.mining for each in spent)
    elapsed = time.perf_counter() - started
    progress.clock().move(elapsed * counting / (counting + mining or math.inf), "mine", "count")
    return [each for each in sent if not isinstance(each, _Spent)]


def _found(site: Site, branches: Sequence[Branch]) -> Iterator[Patterns]:
    for branch in branches:
        for found in site.search.batches(branch, site.share):
            yield copy.deepcopy(site.within_limit(found).patterns)


def _on_trust(site: Site, branches: Sequence[Branch], quota: float, counts: bool) -> Iterable:
    started, kept, patterns, items = time.perf_counter(), [], 0, 0
    for piece in _found(site, branches):
        kept.append(piece)
        patterns, items = patterns + len(piece), items + len(piece.explanatory.items)
        if patterns > quota or items > _ITEMS_ON_TRUST:
            return [_Spent(time.perf_counter() - started, gave_up=True)]
    kept.reverse()
    return _deliver(site, (kept.pop() for _ in range(len(kept))), counts, started)


def _in_full(site: Site, branches: Sequence[Branch], room: float, counts: bool) -> Iterator:
    """Few enough patterns can still be so long that the driver would run out of memory."""

    def within_room() -> Iterator[Patterns]:
        items = 0
        for piece in _found(site, branches):
            if (items := items + len(piece.explanatory.items)) > room:
                raise InputError(
                    "The patterns have too many variables to fit the driver's memory. Give a "
                    "higher --min-support, or leave out columns that repeat each other."
                )
            yield piece

    return _deliver(site, within_room(), counts, time.perf_counter())


def _deliver(site: Site, pieces: Iterable[Patterns], counts: bool, started: float) -> Iterator:
    counting = 0.0
    for piece in pieces:
        before = time.perf_counter()
        result = site.count(piece).narrowed() if counts else piece
        counting += time.perf_counter() - before if counts else 0.0
        yield result
    yield _Spent(time.perf_counter() - started - counting, counting)


def _refuse_too_many(sites: Sites, branches: Sequence[Branch], settings: Settings) -> None:
    [fitting] = lowest_supports(sites, [branches], settings.max_patterns)
    if fitting > branches[0].threshold:
        higher = f"--min-support {fitting} or more"
        raise too_many(settings, "a lower --auto-patterns" if settings.auto_support else higher)


def too_many(settings: Settings, remedy: str) -> InputError:
    # Approximate patterns are unions of all the closed ones, so no limit shortens that search.
    shorter = "" if settings.approximate else ", or shorten the patterns with --max-explanatory"
    return InputError(
        f"The search would give more than {settings.max_patterns:,} patterns (--max-patterns). "
        f"Give {remedy}{shorter}."
    )
