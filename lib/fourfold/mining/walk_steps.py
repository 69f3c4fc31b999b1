"""What every step of a walk settles, whatever holds the rows: whose it is, and what it may do."""

import numpy as np

from fourfold.data.ordering import GOLDEN
from fourfold.execution.jit import inline
from fourfold.mining.walk import Record, Walk, has_room


@inline
def fits_a_child(walk: Walk, level: Record, extra_ints: int) -> bool:
    items = len(walk.place)
    words, ints = level.words_top + 2 * level.width, level.ints_top + items + extra_ints
    return has_room(walk, words, ints, level.end + 2 * items + 1)


@inline
def take_entry(walk: Walk, level: Record, child: Record) -> int:
    """Move past the level's next entry. Returns it, or −1 if this walk is not to go down it."""
    rules, taken = walk.rules[0], level.cursor
    level.cursor += 1
    entry = walk.entries[np.uint64(taken)]
    barred = entry.item < rules.responses and level.response_steps >= rules.max_responses
    if barred or entry.support < rules.threshold or not _is_ours(walk, level, entry, child):
        return -1
    return taken


@inline
def _is_ours(walk: Walk, level: Record, entry: Record, child: Record) -> bool:
    """Whether this task goes down an entry.

    Every task walks the top of the tree, where subtrees are large and unequal. Below it, the many
    small subtrees are dealt out by a hash of their paths. Neither depends on the threshold, so
    tasks with different thresholds still agree.
    """
    rules = walk.rules[0]
    child.budget, child.path = 0, level.path
    if level.budget <= 0:
        return True
    # Neighbouring items have subtrees of like sizes, so siblings take turns from a random start.
    mixed = np.uint64(level.path) * GOLDEN
    child.path = np.int64((mixed ^ mixed >> np.uint64(32)) * GOLDEN >> np.uint64(16)) + entry.item
    if rules.depth == 0:
        child.budget = level.budget
    elif 3 * entry.support >= walk.levels[1].support:
        is_response = entry.item < rules.responses
        child.budget = level.budget - (
            rules.response_cost if is_response else rules.explanatory_cost
        )
    return child.budget > 0 or child.path % rules.parts == rules.part


@inline
def apply_limits(walk: Walk, level: Record, taken: int, child: Record) -> None:
    """Set the child's side and steps, and which of its entries the limits allow it to take.

    Items are in core order, so every entry taken but the seed is in a core: steps bound its size.
    """
    rules, entry = walk.rules[0], walk.entries[np.uint64(taken)]
    is_response = entry.item < rules.responses
    child.support, child.ints_top = entry.support, child.pattern + child.size
    child.response_steps = level.response_steps + (is_response and rules.depth > 0)
    child.explanatory_steps = level.explanatory_steps + (not is_response)
    child.side = level.side
    if is_response:
        rules.sides += 1
        fits = core_fits(walk, child.pattern, child.responses, rules.max_responses)
        child.side = rules.sides if fits else 0
    child.stop = child.end
    if not child.side or child.explanatory_steps >= rules.max_explanatory:
        child.stop = _first_entry_from(walk, child, rules.responses)
    elif not _starts_early(walk, child):
        child.stop = _first_entry_from(walk, child, rules.first_below)


@inline
def _first_entry_from(walk: Walk, child: Record, item: int) -> int:
    i = child.cursor
    while i < child.end and walk.entries[np.uint64(i)].item < item:
        i += 1
    return i


@inline
def _starts_early(walk: Walk, child: Record) -> bool:
    """Whether the pattern has an explanatory item below `first_below`."""
    if child.size == child.responses:
        return False
    return walk.ints[np.uint64(child.pattern + child.responses)] < walk.rules[0].first_below


@inline
def core_fits(walk: Walk, start: int, items: int, limit: int) -> bool:
    """Whether the side at `ints[start:]` has a core of at most `limit`, by the witnesses."""
    if items <= limit:
        return True
    on, size = walk.witnesses[-1], 0
    for w in range(len(on)):
        on[w] = ~np.uint64(0)
    for item in walk.ints[start : start + items]:
        lost = np.uint64(0)
        for w in range(len(on)):
            lost |= on[w] & ~walk.witnesses[item, w]
            on[w] &= walk.witnesses[item, w]
        size += lost != 0
    return size <= limit


@inline
def is_reported(walk: Walk, child: Record) -> bool:
    rules = walk.rules[0]
    ours = child.budget <= 0 or child.path % rules.parts == rules.part
    return ours and child.side != 0 and _starts_early(walk, child)
