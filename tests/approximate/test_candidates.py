import numpy as np
import pytest

import approximate_oracle as oracle
from fourfold.approximate.candidates import ClosedSides, count_unions, unions
from fourfold.approximate.dominance import undominated
from fourfold.data.patterns import Patterns
from tables import pairs_of


def random_sides(rng, number, variables, density, responses=2):
    flags = rng.random((number, variables)) < density
    pairs = {((rng.integers(responses),), tuple(np.flatnonzero(row))) for row in flags if row.any()}
    return sorted(sorted(pairs), key=lambda _: rng.random())


def sides_of(pairs, tolerance):
    patterns = Patterns.of(pairs)
    sizes = range(2 * patterns.explanatory.sizes.max() + 1)
    allowed = np.array([oracle.allowed(tolerance, size) for size in sizes], np.int32)
    return patterns.responses, ClosedSides.of(patterns.explanatory, patterns.side, allowed)


def grown(pairs, tolerance, batches=1):
    responses, sides = sides_of(pairs, tolerance)
    found = []
    for owners in np.array_split(np.arange(len(pairs), dtype=np.int32), batches):
        sets, side = unions(sides, owners, count_unions(sides, owners, 10**9))
        found += pairs_of(Patterns(responses, side, sets))
    return sorted((tuple(r), tuple(e)) for r, e in found)


@pytest.mark.parametrize("tolerance", [0, 0.15, 0.25, 0.34, 0.4, 0.49])
def test_each_candidate_of_the_definition_comes_once(tolerance):
    for seed in range(25):
        rng = np.random.default_rng(seed)
        pairs = random_sides(rng, rng.integers(2, 90), 10, rng.uniform(0.3, 0.8))
        assert grown(pairs, tolerance, 1 + seed % 3) == sorted(oracle.candidates(pairs, tolerance))


def test_a_union_may_need_three_members():
    pairs = [((9,), (0, 1, 2, 3, x)) for x in (4, 5, 6)]
    assert ((9,), tuple(range(7))) in grown(pairs, 0.3)
    assert ((9,), tuple(range(7))) not in grown(pairs, 0.28)


def test_long_sides_are_joined_without_listing_their_subsets():
    one, other = tuple(range(300)), tuple(range(100, 400))
    assert [e for _, e in grown([((0,), one), ((0,), other)], 0.25)] == [one, (*range(400),), other]
    assert [e for _, e in grown([((0,), one), ((0,), other)], 0.249)] == [one, other]


def test_counting_stops_at_the_limit_within_one_owner():
    # The first owner has every choice of up to 29 of the other 199 last variables.
    _, sides = sides_of([((0,), (*range(70), 70 + x)) for x in range(200)], 0.29)
    assert count_unions(sides, np.arange(200, dtype=np.int32), 1000).sum() == 1001


@pytest.mark.parametrize("distinct", [1, 4, 10**10])
def test_a_set_is_kept_unless_a_superset_is_worth_as_much(distinct):
    for seed, (number, variables) in enumerate([(1, 30), (60, 6), (400, 9), (4000, 13)]):
        rng = np.random.default_rng(seed)
        patterns = Patterns.of(random_sides(rng, number, variables, 0.5))
        sets, side = patterns.explanatory, patterns.side
        values = rng.integers(distinct, size=len(side)) + (30 - sets.sizes) * (distinct // 3)
        masks = np.add.reduceat(1 << sets.items.astype(int), sets.starts[:-1])
        inside = (masks[:, None] & masks == masks[:, None]) & (masks[:, None] != masks)
        beaten = inside & (side[:, None] == side) & (values[:, None] <= values)
        kept = undominated(sets, side, values)
        assert kept.tolist() == np.flatnonzero(~beaten.any(axis=1)).tolist()
