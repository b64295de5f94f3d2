import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv
from gymnasium.wrappers import ClipReward, TransformReward
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecMonitor

from hf_agents import Agent
from hf_envs import TabularEnv, TabularMDP, model_of
from tests.support import Ring


def lake(**options):
    return gym.make("FrozenLake-v1", **options)


class Scaled(gym.RewardWrapper):
    def __init__(self, env, factor):
        super().__init__(env)
        self.factor = factor

    def reward(self, reward):
        return self.factor * reward


def rare(chance=1e-8, prize=1.0, start=1e-12):
    table = {
        0: {0: [(1 - chance, 0, 0, False), (chance, 1, prize, True)]},
        1: {0: [(1, 1, 0, True)]},
    }
    return TabularEnv(TabularMDP.from_outcomes(table, 9, initial=[1 - start, start]))


CHANGES = {
    "VecEnv": lambda x: VecMonitor(make_vec_env("FrozenLake-v1", 2, env_kwargs={"is_slippery": x})),
    "async": lambda x: gym.make_vec("FrozenLake-v1", 2, "async", is_slippery=x),
    "under a wrapper": lambda x: ClipReward(lake(is_slippery=x), 0, 1),
    "no model": lambda x: gym.Wrapper(gym.make("Blackjack-v1", natural=x)),
    "a wrapper more": lambda x: ClipReward(lake(), 0, 0.5) if x else lake(),
    "recorded argument": lambda x: ClipReward(lake(), 0, 0.5 + x),
    "attribute": lambda x: Scaled(lake(), 1 + x),
    "closure": lambda x: TransformReward(lake(), lambda reward: reward + x),
    "function": lambda x: TransformReward(lake(), (lambda r: r + 1) if x else (lambda r: r - 1)),
    "rare chance": lambda x: rare(1e-9 if x else 1e-8),
    "rare prize": lambda x: rare(1e-15, 1 + x),
    "rare start": lambda x: rare(start=1e-11 if x else 1e-12),
}


@pytest.mark.parametrize("make", CHANGES.values(), ids=CHANGES)
def test_only_the_same_environment_is_resumed(make, tmp_path):
    envs = [make(changed) for changed in (False, False, True)]
    Agent(envs[0], horizon=9, seed=0).learn(3000).save(tmp_path / "agent")
    with warnings.catch_warnings(action="error", category=UserWarning):
        Agent.load(tmp_path / "agent", envs[1])
    with pytest.raises(ValueError, match="does not match"):
        Agent.load(tmp_path / "agent", envs[2])
    for env in envs:
        env.close()


def test_the_number_and_kind_of_sub_envs_may_change():
    agent = Agent(gym.make_vec("Blackjack-v1", 2), horizon=9).learn(12)
    for env in (gym.make_vec("Blackjack-v1", 4), make_vec_env("Blackjack-v1", 3), "Blackjack-v1"):
        agent.set_env(env)
        agent.learn(12)
    assert agent.num_timesteps == 48


def test_a_table_is_trusted_only_with_gymnasiums_own_play():
    class NearGoal(FrozenLakeEnv):
        def reset(self, **options):
            super().reset(**options)
            self.s = 14
            return 14, {}

    patched, listed, dense = FrozenLakeEnv(), Ring(), Ring()
    patched.step = lambda action: (0, 1.0, True, False, {})
    listed.P, dense.P = {s: {a: [(1.0, s, 9, False)] for a in (0, 1)} for s in range(4)}, np.ones(4)
    listed.initial_state_distrib = dense.initial_state_distrib = np.eye(4)[0]
    assert [model_of(env) for env in (NearGoal(), patched, listed, dense)] == [None] * 4
    assert model_of(FrozenLakeEnv()).num_states == 16
    assert TabularMDP.from_gymnasium(listed, 3).num_states == 4  # Then the caller vouches for it.
