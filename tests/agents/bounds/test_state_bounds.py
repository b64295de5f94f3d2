"""The bounds on each state's value, against exact truth."""

import numpy as np
import pytest
from stable_baselines3.common.vec_env import DummyVecEnv

from hf_agents import Agent, Learner, Plan, Policy, solve
from hf_envs import TabularMDP
from hf_envs._environments import TabularEnv
from tests.support import UNIT, model


def corridor(rewards, horizon, value_range):
    """Each state leads to the next, and the last to itself. The agent is told only the ranges."""
    size = len(rewards)
    onward = np.eye(size)[np.minimum(np.arange(size) + 1, size - 1)]
    mdp = TabularMDP(onward[:, None], np.reshape(rewards, (size, 1)), horizon)
    agent = Agent(mdp, value_range=value_range, seed=0)
    agent.deterministic_steps, agent.min_probability = False, None
    return agent, solve(mdp)


@pytest.mark.parametrize("episodes", [1, 3000])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("rewards", "value_range"),
    [([0, 0, 0, 0, 0, 1], [0, 1]), ([1, 1, 1, -1, -1, -1], [-3, 0])],
    ids=["too early", "too late"],
)
def test_value_range_binds_only_where_a_state_can_occur(rewards, value_range, sign, episodes):
    agent, truth = corridor(sign * np.array(rewards), 6, sorted(sign * np.array(value_range)))
    agent.learn(episodes=episodes)
    exact = np.array([truth.values(step) for step in range(7)])
    assert (sign * exact).max() > value_range[1]
    for step in range(7):
        lower, _, upper = agent.values(np.arange(6), step)
        assert (lower <= exact[step]).all() and (exact[step] <= upper).all()
        assert episodes == 1 or (upper - lower).max() < 1


def test_an_unseen_observation_is_bounded_by_the_rewards_alone():
    agent, truth = corridor([0, 0, 0, 1], 2, (0, 0))
    assert truth.values()[3] == 2
    assert agent.learn(episodes=50).values(3) == (0, 0, 2)
    cliff = Agent("CliffWalking-v1", horizon=20, reward_range=(-100, -1), seed=0).learn(500)
    assert cliff.values(47, step=10) == (-1000, 0, 0)  # The goal, where episodes end.


def test_the_lower_bound_follows_the_policy_from_that_step():
    class Tiring(Learner):
        def plan(self, now):
            return Plan(Policy([[0.5, 0.5]]))

        def recommend(self):
            return Policy([[[0, 1]], [[0, 1]], [[1, 0]], [[1, 0]]])

    agent = Agent(TabularMDP([[[1], [1]]], [[0, 1]], 4), Tiring, seed=0).learn(episodes=50)
    found = [agent.values(0, step) for step in range(4)]
    assert np.allclose(found, [(2, 2, 4), (1, 1, 3), (0, 0, 2), (0, 0, 1)])


def test_a_sure_start_has_the_certificates_own_bounds():
    agent = Agent(model("FrozenLake-v1"), seed=0, **UNIT).learn(episodes=20_000)
    (lower, _, upper), certificate = agent.values(0), agent.certificate()
    assert (lower, upper) == pytest.approx((certificate.lower, certificate.upper), abs=2e-3)
    assert upper - lower < 0.5


def test_returns_bound_no_state():
    agent = Agent("FrozenLake-v1", return_range=(0, 1), seed=0).learn(episodes=100)
    agent.reward_range = None
    assert agent.certificate().upper == 1
    assert agent.values(0)[::2] == (-np.inf, np.inf)


def test_a_states_bounds_allow_for_rewards_that_were_rounded_to_float32():
    coin = TabularMDP.from_outcomes({0: {0: [(1.0, 0, 0.1, True)]}}, 1)
    env = DummyVecEnv([lambda: TabularEnv(coin)])
    values = Agent(env, reward_range=(0, 1), min_probability=1).learn(episodes=20).values(0)
    assert values.lower <= 0.1 <= values.upper < values.lower + 1e-6
