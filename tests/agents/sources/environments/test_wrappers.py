"""What holds inside a wrapper holds outside it, and others' policies play as they were trained."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv
from gymnasium.wrappers import ClipReward, NormalizeReward, RepeatAction, TimeLimit

from hf_agents import Agent, NotMarkovWarning, certify, estimate, evaluate
from hf_envs import Reachability, TabularEnv, TabularMDP

STEADY = [[[(1, 0, 20, False)]]]


def test_a_vector_environment_keeps_a_models_dependence_on_the_step():
    assert Agent(gym.make_vec("hf/SeasonalInventory-v0", 2)).step_dependent


def test_repeated_actions_divide_the_time_limit_inside_them():
    def env(limit):
        return RepeatAction(TabularEnv(TabularMDP.from_outcomes(STEADY, limit)), 3)

    assert Agent(TimeLimit(env(30), 7)).horizon == 7
    assert (Agent(env(30)).horizon, estimate(env(30), [0], episodes=2).value) == (10, 600)
    with pytest.warns(NotMarkovWarning, match="last repeated action"):
        agent = Agent(env(10), reward_range=(0, 60)).learn(episodes=3)
    assert (agent.horizon, agent.estimate().value) == (4, 200) and agent.certificate().refuted
    with pytest.raises(ValueError, match="discount for one decision"):
        Agent(RepeatAction(TabularEnv(TabularMDP.from_outcomes(STEADY, gamma=0.9)), 3))


def test_rewards_are_taken_from_beneath_a_normaliser():
    def normalised():
        return NormalizeReward(TabularEnv(TabularMDP.from_outcomes(STEADY, 5)))

    assert estimate(ClipReward(normalised(), -1, 1), [0], episodes=2).value == 100
    assert (
        certify(normalised(), lambda _: 0, reward_range=(0, 20), episodes=9).estimate.value == 100
    )
    assert estimate(Reachability(normalised(), lambda *_: True), [0], episodes=2).value == 1
    with pytest.raises(ValueError, match=r"NormalizeReward.*outside RepeatAction"):
        estimate(RepeatAction(normalised(), 5), [0])


class Doors(gym.Env):
    """One door of three is open, and only the mask says which."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.MultiDiscrete([3, 2])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.open = self.np_random.integers(3)
        return 0, {}

    def action_masks(self):
        return np.append(np.arange(3) == self.open, [False, True])

    def step(self, action):
        return 0, float(tuple(action) == (self.open, 1)), True, False, {}


class Maskable:
    def __init__(self, *sizes):
        self._edges = np.cumsum(sizes)[:-1]

    def predict(self, observation, state, episode_start, deterministic, action_masks=None):
        parts = np.split(action_masks, self._edges, axis=-1)
        return np.squeeze(np.stack([part.argmax(axis=-1) for part in parts], axis=-1)), None


def test_a_predict_that_takes_masks_gets_them():
    for env in (Doors(), SyncVectorEnv([Doors] * 3)):
        assert estimate(env, Maskable(3, 2), episodes=30).value == 1
    for ranges in ({"return_range": (0, 1)}, {"reward_range": (0, 1), "horizon": 1}):
        assert certify(Doors(), Maskable(3, 2), episodes=100, seed=0, **ranges).lower > 0.8
    mdp = TabularMDP.from_rules(0, lambda s: [[0], [1], []][s], lambda s, a: [(1, s + 1, 1 + a)])
    assert evaluate(mdp, Maskable(2)) == pytest.approx(3)
    with pytest.raises(ValueError, match="a log does not hold"):
        estimate({"state": [0], "action": [0], "reward": [1], "terminated": [1]}, Maskable(2))


def test_a_subclass_of_a_normaliser_gives_the_raw_rewards_too():
    class Scaled(NormalizeReward):
        pass

    assert estimate(Scaled(TabularEnv(TabularMDP([[[1]]], [[1]], 5))), [0], episodes=5).value == 5
