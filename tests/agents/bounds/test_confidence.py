"""Each step of the proof in docs/proof.md, held against a direct computation."""

import itertools
import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from scipy import special, stats

from hf_agents._bounds.betting import MeanBounds
from hf_agents._bounds.sets.balls import moves_regret, rate_interval, rate_regret, reward_levels
from hf_agents._bounds.union_bound import UnionBound
from hf_agents._core.split import Split
from tests.agents.bounds.problems import balls_of, problem_with, tally_of
from tests.support import rngs


def regrets(problem):
    return moves_regret(tally_of(problem), problem.num_states + 1)


@pytest.mark.parametrize("length", [1, 2, 4])
def test_the_mixture_is_at_most_a_probability(length):
    """Summed over every sequence, the M that the radius charges for is at most 1, and not far less."""
    outcomes, total = list(itertools.product([0, 0.5, 1], [-1, 0, 1])), 0
    outcomes.remove((0, 0))  # It is a self-loop.
    for sample in itertools.combinations_with_replacement(outcomes, length):
        counts = Counter(sample)
        orders = math.factorial(length) / math.prod(map(math.factorial, counts.values()))
        best_fit = sum(n * math.log(n / length) for n in counts.values())
        problem = problem_with([(0, *outcome, n) for outcome, n in counts.items()])
        total += orders * math.exp(best_fit - regrets(problem)[0])
    assert 0.05 < total <= 1


@pytest.mark.parametrize("declared", [7000, 10**12])
def test_the_shares_of_delta_sum_to_no_more_than_delta(declared):
    problem = problem_with(
        [(pair, 0, -1, 5) for pair in range(7000)], 7000, declared, starts=[0] * 5
    )
    shares = 2 * np.exp(regrets(problem) - 5 * balls_of(problem).radii)  # Half is for self-loops.
    assert 0.5 * problem.declared.delta < shares.sum() <= problem.declared.delta * (1 + 1e-9)


def divergence(rate, other):
    return special.rel_entr(rate, other) + special.rel_entr(1 - rate, 1 - other)


def test_both_bounds_of_a_pair_with_self_loops_match_sequential_forecasters():
    """One self-loop and two moves, against the products of the mixtures' own predictions."""
    loops, moves, a = 4000, [700, 300], 1 / 16
    sets = balls_of(problem_with([(0, 0, 0, loops), (0, 1, -1, 700), (0, 0, 1, 300)]))
    where = math.log(1 / 4 * 2 * (1 / 3 * 1 / 4) * (1 / 3 * 1 / 2))
    whether = sum(math.log((1 + i) / (1 + a + i)) for i in range(loops))
    for made, own in enumerate([*range(700), *range(300)]):
        where += math.log((own + 0.5) / (made + 1))
        whether += math.log((a + made) / (1 + a + loops + made))

    def budget(counts, log_m, share):
        best_fit = sum(n * math.log(n / sum(counts)) for n in counts)
        return math.log(3 / 0.05 / share) + best_fit - log_m

    assert 1000 * sets.radii[0] == pytest.approx(budget(moves, where, 3 / 8))
    ends = rate_interval(0.2, budget([loops, 1000], whether, 1 / 8) / 5000)
    assert (sets.least_rates[0], sets.most_rates[0]) == pytest.approx(ends)


@given(rngs)
def test_the_interval_on_a_rate_holds_its_whole_ball(rng):
    rate = rng.choice([0, rng.random(), 10 ** rng.uniform(-9, 0), 1 - 10 ** rng.uniform(-6, 0)])
    radius = max(min(rate, 1 - rate), 1e-6) * 10 ** rng.uniform(-4, 2)
    low, high = rate_interval(rate, radius)
    assert 0 <= low <= rate <= high <= 1
    for end in {low, high} - {0, 1}:
        assert divergence(rate, end) >= radius * (1 - 1e-6)
        assert divergence(rate, end) <= 1.2 * radius or radius > 0.01 * min(rate, 1 - rate)


def test_self_loops_leave_the_ball_on_moves_as_it_is():
    def radius(loops):
        rows = [(0, 0, 0, loops), (0, 1, -1, 500), (0, 0, 1, 500)]
        return balls_of(problem_with(rows)).radii[0]

    assert radius(10**17) == radius(1)


def test_huge_counts_keep_their_digits():
    few, many = rate_regret(np.full(2, 1000.0), np.array([1e9, 1e17]))
    # Only the prior's density on the chance of a move changes, by 1/16 of its logarithm.
    assert many - few == pytest.approx(math.log(1e8) / 16, abs=1e-4)


@given(rngs)
def test_rewards_are_split_one_by_one_between_levels(rng):
    low, high = np.sort(rng.normal(size=2) * 10 ** rng.uniform(-2, 2))
    rewards, levels = rng.uniform(low, high, 50), reward_levels((low, high))
    sets = balls_of(problem_with([(0, r, 1, 1) for r in rewards], reward_range=(low, high)))
    expected = np.array([np.interp(rewards, levels, unit).mean() for unit in np.eye(len(levels))])
    assert sets.rewards == pytest.approx(levels[expected > 0])
    assert sets.probabilities == pytest.approx(expected[expected > 0])
    assert sets.probabilities @ sets.rewards == pytest.approx(rewards.mean())


@pytest.mark.parametrize("mean", [0.02, 0.5])
def test_bounds_on_returns_cover_the_mean(mean):
    """The chance of a miss, summed exactly over the binomial, is within delta."""
    log_inv_delta, missed = UnionBound.of(problem_with([], split=Split(returns=1))).returns(), 0
    for wins in range(61):
        bounds = MeanBounds((0, 1), log_inv_delta)
        bounds.add(*2 * [1.0 * (np.arange(60) < wins)])
        low, high = bounds.interval
        missed += stats.binom.pmf(wins, 60, mean) * (not low <= mean <= high)
    assert 0 < missed <= 0.05
