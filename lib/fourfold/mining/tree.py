"""The search for closed frequent patterns within one task: it sets up and resumes the kernels.

Variables are renumbered as *items*: the responses in core order, then the explanatory variables in
core order.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fourfold import progress
from fourfold.data.blocks import VECTOR, Block, Plane, aligned, count_bits, words_for
from fourfold.data.patterns import Patterns
from fourfold.data.set_kernels import grouped, marks_for
from fourfold.data.sets import Sets
from fourfold.data.types import Indices, Words
from fourfold.execution import in_threads
from fourfold.mining.item_rows import by_word, compressed
from fourfold.mining.row_lists import item_numbers, items_of_rows
from fourfold.mining.tree_kernels import FILL, Output, advance
from fourfold.mining.tree_nodes import BITS_ADVANTAGE
from fourfold.mining.tree_state import DONE, ENTRY, LEVEL, NEEDS_ROOM, RULES, Lists, Walk

BATCH = 2**15
"""The most patterns in a batch. It stays in the cache until it has been counted."""

_NO_LIMIT = 2**31
_MERGE_ROWS = 4096  # with fewer, merging equal rows gains too little to be worth compiling
_SPARE_WORDS = 2**14
_SUBTREES = 128  # for each task, into which the top of the tree is cut


class Scope(NamedTuple):
    """The variables of a search, and its limits."""

    variables: NDArray[np.int32]  # of each item
    responses: int  # how many of the items are responses
    max_explanatory: int | None = None  # prunes the tree; the caller checks the cores
    max_responses: int | None = None
    core_bits: Words | None = None  # bitsets by which a limit on cores is checked
    unclosed: bool = False  # only to count all the frequent sets, with `PatternBatch.frequent_sets`

    def alone(self, response: int) -> "Scope":
        """The same search, with this variable as the only response."""
        variables = np.append(np.int32(response), self.variables[self.responses :])
        return Scope(variables, 1, self.max_explanatory)


class Share(NamedTuple):
    """One task's part of the tree: part i of n, by hash."""

    part: int = 0
    parts: int = 1


class Prefix(NamedTuple):
    """The patterns that have all of `common`, and whose first other item is in `following`.

    They are searched in rows that all have the common items.
    """

    common: NDArray[np.int32]
    following: range
    steps: int  # explanatory items that each such pattern's core has, at least


class Branch(NamedTuple):
    """The patterns that have the response `seed`, none of `without`, and enough support."""

    seed: int
    without: NDArray[np.integer]
    threshold: int
    prefix: Prefix = Prefix(np.empty(0, np.int32), range(_NO_LIMIT), 0)


class PatternBatch(NamedTuple):
    """Some patterns that a search found, with their supports."""

    patterns: Patterns  # in terms of items
    support: NDArray[np.int64]
    steps: NDArray[np.int32]  # how many explanatory items were added, and not implied by closure

    @property
    def frequent_sets(self) -> NDArray[np.float64]:
        """How many frequent sets each pattern of an `unclosed` search stands for.

        They are its added items together with any subset of its implied ones.
        """
        implied = self.patterns.explanatory.sizes - self.steps
        return 2.0 ** np.minimum(implied, 100) - (self.steps == 0)


class Root(NamedTuple):
    """The rows that a search starts from, as bitsets or else as lists. Searches only read them."""

    rows: int
    supports: NDArray[np.int64]  # of each item
    matrix: Words  # the rows with a response, their shifts (all 0), and a bitset for each item
    lists: Sets | None = None  # the items of each row with a response
    response_rows: Sets | None = None

    @classmethod
    def of(cls, blocks: Sequence[Block], scope: Scope, as_bitsets: bool = False) -> "Root":
        """`as_bitsets` rules out lists, and keeps every row in its place."""
        variables, planes = scope.variables, [block.ones for block in blocks]
        kept = [plane.union(variables[: scope.responses]) for plane in planes]
        item_of = item_numbers(blocks, variables)
        supports = reduce(add, (plane.counts(len(item_of)) for plane in planes))[variables]
        ones, rows = float(supports.sum()), max(1, sum(block.rows for block in blocks))
        by_lists = (ones / len(variables)) * (ones / rows)  # the items read for an average child
        by_bits = len(variables) * sum(map(len, kept)) / VECTOR
        if not as_bitsets and by_bits >= BITS_ADVANTAGE * by_lists + 1024:
            lists = items_of_rows(blocks, kept, item_of)
            no_bits = np.zeros((0, 0), np.uint64)
            return cls(rows, supports, no_bits, lists, _rows_of_responses(lists, scope.responses))
        matrix = bit_matrix(planes, variables, None if as_bitsets else kept, spare=2)
        np.bitwise_or.reduce(matrix[2 : 2 + scope.responses], out=matrix[0])
        return cls(rows, supports, matrix)


class TreeSearch:
    """Searches some rows, one branch at a time."""

    def __init__(self, root: Root, scope: Scope) -> None:
        self._scope, items, rows = scope, len(scope.variables), root.rows
        self._supports, self._response_rows = root.supports, root.response_rows
        self._width, self._words_top = root.matrix.shape[1], root.matrix.size
        self._lists, self._merging, listed = None, True if rows > _MERGE_ROWS else None, 0
        if root.lists is not None:
            place, counts, touched = np.zeros((3, items + 1), np.int32)
            self._lists = Lists(root.lists, place, counts, touched, marks_for(items))
            self._merging, listed = True, root.lists.number
        words = aligned(2 * root.matrix.size + _SPARE_WORDS)  # pages that stay unused cost nothing
        words[: root.matrix.size] = root.matrix.ravel()
        core_bits = np.zeros((0, 1), np.uint64) if scope.core_bits is None else scope.core_bits
        self._walk = Walk(
            rules=np.zeros(1, RULES),
            levels=np.zeros(min(items, rows) + 3, LEVEL),
            entries=np.zeros(8 * items + 8, ENTRY),
            words=words,
            ints=np.zeros(listed + 8 * items + 1, np.int32),
            core_bits=np.vstack([core_bits, np.zeros(core_bits.shape[1], np.uint64)]),
        )
        self._batch = _empty_batch(items)

    def support(self, item: int) -> int:
        return int(self._supports[item])

    def raise_threshold(self, threshold: int) -> None:
        """Go on with a higher minimum support, from the next batch of the running branch."""
        self._walk.rules["threshold"] = threshold

    def batches(self, branch: Branch, share: Share, size: int = BATCH) -> Iterator[PatternBatch]:
        """The patterns of a branch that fall to a share. The next batch overwrites this one."""
        self.start(branch, share)
        batch, status = self._batch, -1
        while status != DONE:
            batch.fill[0] = (0, 0, -1, min(size, BATCH))
            status = self.resume(advance, self._lists, self._merging, batch)
            patterns, sides = batch.fill[0].item()[:2]
            if patterns:
                progress.saw(patterns, "patterns")
                responses = _head(batch.responses, sides)
                explanatory = _head(batch.explanatory, patterns)
                found = Patterns(responses, batch.side[:patterns], explanatory)
                yield PatternBatch(found, batch.support[:patterns], batch.steps[:patterns])

    def start(self, branch: Branch, share: Share) -> None:
        """Reset the walk to a root whose only child is the branch's seed."""
        scope, walk, items = self._scope, self._walk, len(self._scope.variables)
        prefix = branch.prefix
        stage = np.full(items, 2, np.int8)  # blocked items, then the seed, then open items
        stage[branch.without] = stage[: prefix.following.start] = 0
        stage[prefix.common] = 2
        stage[branch.seed] = 1
        order = np.argsort(stage, kind="stable")
        seed = np.count_nonzero(stage == 0)
        entries, root, rules = walk.entries[:items], walk.levels[:1], walk.rules
        entries["item"], entries["support"] = order, self._supports[order]
        root[:], rules[:] = 0, 0
        if self._lists is None or self._response_rows is None:
            entries["at"], root["shifts"] = (order + 2) * self._width, self._width
        else:
            self._lists.place[order] = np.arange(items)
            rows = self._response_rows.at(branch.seed)
            entries["at"], walk.ints[1 : 1 + len(rows)] = 1, rows
        root["cursor"], root["stop"], root["end"] = seed, seed + 1, items
        root["width"], root["merged_on"], root["ready"] = self._width, _NO_LIMIT, True
        root["words_top"], root["explanatory_steps"] = self._words_top, prefix.steps
        root["ints_top"] = 1 if self._width else 1 + self.support(branch.seed)
        root["budget"] = _cost(_SUBTREES * share.parts) if share.parts > 1 else 0
        rules["threshold"], rules["responses"] = branch.threshold, scope.responses
        rules["max_responses"] = min(scope.max_responses or _NO_LIMIT, _NO_LIMIT)
        rules["max_explanatory"] = min(scope.max_explanatory or _NO_LIMIT, _NO_LIMIT)
        rules["items"], rules["unclosed"] = items, scope.unclosed
        rules["next_below"] = prefix.following.stop
        rules["common"] = np.count_nonzero(prefix.common < prefix.following.stop)
        rules["part"], rules["parts"] = share.part, share.parts
        # A step among n items leads to n subtrees. The largest holds about 6/n of the work.
        rules["response_cost"] = _cost(max(2, scope.responses / 6))
        rules["explanatory_cost"] = _cost(max(2, (items - scope.responses) / 6))

    def resume(self, kernel: Callable[..., int], *arguments: object) -> int:
        """Run a walking kernel until it is done or its output is full, growing the stacks."""
        while (status := kernel(self._walk, *arguments)) == NEEDS_ROOM:
            self._grow()
        return status

    def _grow(self) -> None:
        """Enlarge the stacks that the kernel found too small."""
        for name in ("words", "ints", "entries"):
            old, needed = getattr(self._walk, name), int(self._walk.rules[f"{name}_needed"][0])
            if needed > len(old):
                size = needed + max(needed // 2, 2**16)
                new: Any = aligned(size) if name == "words" else np.zeros(size, old.dtype)
                new[: len(old)] = old
                self._walk = self._walk._replace(**{name: new})


def _cost(ways: float) -> int:
    """What a split into so many subtrees takes from a level's budget: 100 for each halving."""
    return round(100 * math.log2(ways))


def bit_matrix(
    planes: Sequence[Plane], variables: Indices, kept: Sequence[Words] | None = None, spare: int = 0
) -> Words:
    """A bitset for each variable in the planes' rows or those `kept`, after `spare` empty ones."""
    widths = [x.bits.shape[1] for x in planes]
    if kept is not None:
        widths = [words_for(int(count_bits(each))) for each in kept]
    ends = np.cumsum([0, *widths])
    matrix = aligned((spare + len(variables)) * ends[-1]).reshape(spare + len(variables), -1)

    def fill(i: int) -> None:
        bits = planes[i].bitsets(variables)
        if kept is not None:
            bits = compressed(by_word(bits), kept[i])[:, : len(variables)].T
        matrix[spare:, ends[i] : ends[i + 1]] = bits

    in_threads(fill, range(len(planes)))
    return matrix


def _rows_of_responses(lists: Sets, responses: int) -> Sets:
    """The rows of each response."""
    at = np.flatnonzero(lists.items < responses)
    rows = np.searchsorted(lists.starts, at, side="right") - 1
    return grouped(lists.items[at], rows.astype(np.int32), responses)


def _empty_batch(items: int) -> Output:
    """Output buffers for `BATCH` patterns of up to `items` items."""
    responses, explanatory = (
        Sets(np.zeros(BATCH + 1, np.int64), np.empty(32 * BATCH + 2 * items, np.int32))
        for _ in range(2)
    )
    side, support = np.empty(BATCH, np.int32), np.empty(BATCH, np.int64)
    return Output(np.zeros(1, FILL), responses, side, explanatory, support, side.copy())


def _head(sets: Sets, number: int) -> Sets:
    return Sets(sets.starts[: number + 1], sets.items[: sets.starts[number]])
