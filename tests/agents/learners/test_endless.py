import math

import gymnasium as gym
import numpy as np
import pytest
from scipy import optimize, special

from hf_agents import Agent, average_reward, compare
from hf_agents._data.counts import Batch
from hf_agents._learners.endless.ebf import Trips, confidence_region, tightened
from hf_agents._learners.endless.epochs import Estimates
from hf_agents._planning.robust.extended import (
    Region,
    extended_value_iteration,
)
from hf_envs import TabularEnv, TabularMDP
from tests.support import model, ring

RIVER = model("hf/EndlessRiverSwim-v0", size=3)


def test_projection():
    """From u = 0, the first iterate is Proj(0, 5, 1) = (0, 2, 1), whose top is reported as the gain."""
    region = Region.ball(np.arange(4), np.array([0.0, 5, 1]), np.eye(3), np.zeros(3))
    assert extended_value_iteration(region._replace(gaps=2 - 2 * np.eye(3)), 9)[1] == 2
    assert tightened(np.array([[0, 1, 9], [9, 0, 1], [9, 9, 0.0]]), 9)[0, 2] == 2
    assert tightened(np.array([[0, 1], [-2, 0.0]]), 7).tolist() == [[0, 7], [7, 0]]


def test_trips_do_not_overlap():
    states, trips = np.array([0, 0, 2, 1, 1, 0, 1]), Trips()
    columns = states, states, np.arange(7.0), states, np.ones(7, int), np.arange(7), states
    trips.add(Batch(*columns, np.zeros(0), 0), 3)
    counts, differences = trips.differences(3)
    # The mean reward is 3. Trips 0→1 hold steps 0-2 and 5; the trip 1→0 holds steps 3-4.
    assert (counts[0, 1], differences[0, 1]) == (3, pytest.approx(((6 - 2) - (-1)) / 3))


def test_trips_measure_the_bias():
    rng, states, trips = np.random.default_rng(0), [0], Trips()
    upstream = np.cumsum([[0.6, 0.4, 0], [0.05, 0.6, 0.35], [0, 0.05, 0.95]], axis=1).tolist()
    for uniform in rng.random(1_000_000).tolist():
        states.append((uniform > upstream[states[-1]][0]) + (uniform > upstream[states[-1]][1]))
    states, ones = np.array(states), np.ones(len(states), int)
    trips.add(Batch(states, ones, (states == 2) * 1.0, states, ones, ones, ones, ones, 0), 3)
    assert trips.differences(3)[1][0] == pytest.approx([0, 28 / 13, 64 / 13], abs=0.25)


@pytest.mark.parametrize("seed", range(6))
def test_projection_is_a_near_relaxation_of_the_papers_search(seed):
    """On two states: a grid over h, with one linear program for each pair's range of p·h."""
    rng, span, L, n = np.random.default_rng(seed), 1.0, math.log(40), 10.0 ** (4 + seed % 3)
    p, rewards = rng.dirichlet([6, 6], 4), rng.uniform(0.2, 0.6, 4)
    rate, best = L / n, -np.inf
    box = np.minimum(
        2 * np.sqrt(p * rate) + 3 * rate + 4 * rate**0.75, math.sqrt(14 * 2 * rate) / 2
    )

    def extreme(pair, h, sign):
        slack = (
            2 * math.sqrt(p[pair] @ (h - p[pair] @ h) ** 2 * rate)
            + 12 * span * rate
            + 10 * span * rate**0.75
        )
        limits = {
            "A_ub": [h, -h],
            "b_ub": [p[pair] @ h + slack, slack - p[pair] @ h],
            "A_eq": [[1, 1]],
            "b_eq": [1],
        }
        bounds = np.clip([p[pair] - box[pair], p[pair] + box[pair]], 0, 1).T
        return rewards[pair] - sign * optimize.linprog(-sign * h, bounds=bounds, **limits).fun

    for difference in np.linspace(-0.5, 0.5, 41):
        h = np.array([0, difference])
        highest = np.reshape([extreme(pair, h, 1) for pair in range(4)], (2, 2)).max(axis=1) - h
        best = max(best, highest.min())

    estimates = Estimates(np.array([0, 2, 4]), np.full(4, n), p, rewards, np.zeros(4), 2)
    region = confidence_region(estimates, span * (1 - np.eye(2)), span, L)
    assert best - 1e-6 <= extended_value_iteration(region, 1e-9)[1] <= best + 0.015


def test_ebf_has_less_regret_than_ucrl2_and_both_find_the_optimum():
    ebf, ucrl2 = compare(
        ["hf/EndlessRiverSwim-v0"], ["ucrl2", "ebf"], total_timesteps=1e6, seeds=2
    ).ranking
    assert (ebf.learner, ebf.suboptimality, ucrl2.suboptimality) == (
        "ebf",
        pytest.approx(0),
        pytest.approx(0),
    )
    assert 0 < ebf.regret < ucrl2.regret / 2


def test_the_diameter_is_learned():
    assert average_reward.learn_diameter(RIVER, 3e6, seed=0) == pytest.approx(40 / 7, abs=1)
    assert average_reward.learn_diameter(ring().unwrapped, 600, seed=0) == 3
    assert (
        average_reward.learn_diameter(TabularMDP(np.eye(2)[:, None], [[0], [0]], None), 100)
        == math.inf
    )


def test_an_unknown_environment_is_learned_by_stepping():
    env = gym.wrappers.TransformReward(TabularEnv(RIVER), lambda reward: 10 * reward - 5)
    assert Agent(env, "ebf", seed=0).learn(20_000).predict([0, 1, 2])[0].tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: average_reward.solve(model("FrozenLake-v1")), "never terminates"),
        (lambda: average_reward.learn_diameter("FrozenLake-v1", 1000), "no time limit"),
        (lambda: Agent("hf/Queue-v0"), "gamma.*horizon.*ebf or ucrl2"),
        (lambda: Agent("FrozenLake-v1", "ebf"), "learners that fit are: horizon-free"),
        (lambda: Agent("hf/Queue-v0", "ebf").learn(episodes=5), "no meaning"),
        (lambda: Agent("hf/Queue-v0", "ucrl2").certificate(), "no certificate"),
        (
            lambda: Agent(model("hf/StayAlive-v0", horizon=None), "ebf").learn(99),
            "ended an episode",
        ),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_agrawal_and_jias_concentration_bounds_fail():
    """Zhang & Ji's two counter-examples: the L1 distance from a uniform p on 1000 outcomes."""
    rng, S, n = np.random.default_rng(0), 1000, 100
    a, b = n / S, n - n / S
    dirichlet_mean = (
        2
        * S
        * math.exp(a * math.log(a) + b * math.log(b) - special.betaln(a, b) - (n + 1) * math.log(n))
    )
    cases = [
        (rng.multinomial(n, np.full(S, 1 / S), 400) / n, 2 * (1 - 1 / S) ** n, 1.8095842942, 20),
        (rng.dirichlet(np.full(S, a), 400), dirichlet_mean, 1.5102270869, 40),
    ]
    for samples, mean, published, odds in cases:
        distances = np.abs(samples - 1 / S).sum(axis=1)
        assert mean == pytest.approx(published)
        assert distances.mean() == pytest.approx(mean, abs=0.005)
        assert distances.min() > 2 * math.sqrt(2 * math.log(odds) / n)
