"""Each step of the proof in docs/certificate.md, held against a direct computation."""

import itertools
import math
from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from scipy import stats

from hf_agents._agents.session import new_task
from hf_agents._core.counts import ROW, Batch
from hf_agents._drivers.port import GymPort
from hf_agents._estimation.confidence import confidence_sets, mixture_regret, reward_levels, tally
from hf_agents._estimation.returns import mean_bounds
from tests.support import Ring, rngs


def task_with(rows, states=2, declared=None, reward_range=(0, 1), starts=()):
    """Rows are (pair, reward, successor, count), with one action in each state."""
    port = GymPort(Ring(), (gym.spaces.Discrete(declared or states), gym.spaces.Discrete(1)))
    task = new_task(port, 10, reward_range)
    task._index.add_unmasked(list(range(states)))
    table = np.array([(*row, 1) for row in rows], ROW)
    task._counts.add(Batch._of(table, np.array(starts, np.int64), 0, task._index.layout))
    return task


def regrets(task):
    entries = task._counts.entries
    seen = tally(task, entries["count"], entries["reward"], task.reward_range)
    return mixture_regret(seen, task.num_states + 1)


@pytest.mark.parametrize("length", [1, 2, 4])
def test_the_mixture_is_at_most_a_probability(length):
    """Summed over every sequence, the M that the radius charges for is at most 1, and not far less."""
    outcomes, total = list(itertools.product([0, 0.5, 1], [-1, 0, 1])), 0
    for sample in itertools.combinations_with_replacement(outcomes, length):
        counts = Counter(sample)
        orders = math.factorial(length) / math.prod(map(math.factorial, counts.values()))
        best_fit = sum(n * math.log(n / length) for n in counts.values())
        task = task_with([(0, *outcome, n) for outcome, n in counts.items()])
        total += orders * math.exp(best_fit - regrets(task)[0])
    assert 0.05 < total <= 1


@pytest.mark.parametrize("declared", [7000, 10**12])
def test_the_shares_of_delta_sum_to_no_more_than_delta(declared):
    task = task_with([(pair, 0, -1, 5) for pair in range(7000)], 7000, declared, starts=[0] * 5)
    shares = np.exp(regrets(task) - 5 * confidence_sets(task).radii)
    assert 0.5 * task.delta < shares.sum() <= task.delta * (1 + 1e-9)


def test_the_radius_matches_a_sequential_forecaster():
    """One idle outcome and two moves, against the product of the mixture's own predictions."""
    idles, moves, a = 40, [7, 3], 1 / 16
    log_m = math.log(1 / 4 * 1 / 4 * 2 * (1 / 3 * 1 / 4) * (1 / 3 * 1 / 2))
    log_m += sum(math.log((1 + i) / (1 + a + i)) for i in range(idles))
    for made, own in enumerate([*range(7), *range(3)]):
        log_m += math.log((a + made) / (1 + a + idles + made) * (own + 0.5) / (made + 1))
    best_fit = sum(n * math.log(n / 50) for n in [idles, *moves])
    task = task_with([(0, 0, 0, idles), (0, 1, -1, 7), (0, 0, 1, 3)])
    assert 50 * confidence_sets(task).radii[0] == pytest.approx(
        math.log(3 / 0.05) + best_fit - log_m
    )


def test_idling_costs_little_and_huge_counts_keep_their_digits():
    def budget(idles):
        return regrets(task_with([(0, 0, 0, idles), (0, 1, -1, 500), (0, 0, 1, 500)]))[0]

    # Only the prior's density on the chance of a move changes, by 1/16 of its logarithm.
    assert budget(10**17) - budget(10**9) == pytest.approx(math.log(1e8) / 16, abs=1e-4)


@given(rngs)
def test_rewards_are_split_one_by_one_between_levels(rng):
    low, high = np.sort(rng.normal(size=2) * 10 ** rng.uniform(-2, 2))
    rewards, levels = rng.uniform(low, high, 50), reward_levels((low, high))
    sets = confidence_sets(task_with([(0, r, 1, 1) for r in rewards], reward_range=(low, high)))
    expected = np.array([np.interp(rewards, levels, unit).mean() for unit in np.eye(len(levels))])
    assert sets.rewards == pytest.approx(levels[expected > 0])
    assert sets.probabilities == pytest.approx(expected[expected > 0])
    assert sets.probabilities @ sets.rewards == pytest.approx(rewards.mean())


@pytest.mark.parametrize("mean", [0.02, 0.5])
def test_bounds_on_returns_cover_the_mean(mean):
    """The chance of a miss, summed exactly over the binomial, is within delta."""
    wins = np.arange(61)
    bounds = np.array([mean_bounds(np.arange(60) < k, (0, 1), 0.05) for k in wins])
    missed = (bounds[:, 0] > mean) | (bounds[:, 1] < mean)
    assert 0 < stats.binom.pmf(wins, 60, mean)[missed].sum() <= 0.05
