"""A call to `learn` goes on with the episode, unless the environment was used meanwhile."""

import pickle
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecMonitor

from hf_agents import Agent, NotMarkovWarning, SelfPlay
from hf_agents._sources.environments.connect import make_env
from hf_agents._sources.environments.game_adapters import UnsuitableGameError
from hf_envs import TabularMDP
from tests.support import Ring, follows_the_ring, ring


class Movable(Ring):
    def move(self):
        self.state = (self.state + 1) % 4


class Sealed(gym.Env):
    """A ring whose state no attribute shows."""

    observation_space, action_space = Ring.observation_space, Ring.action_space

    def __init__(self):
        self.inside = {"ring": Ring()}

    def reset(self, *, seed=None, options=None):
        return self.inside["ring"].reset()

    def step(self, action):
        return self.inside["ring"].step(action)


FORKED = partial(SubprocVecEnv, start_method="fork")
ROUTES = {
    "single": Movable,
    "sb3": lambda: DummyVecEnv([Movable] * 2),
    "wrapped sb3": lambda: VecMonitor(DummyVecEnv([Movable] * 2)),
    "sync": lambda: SyncVectorEnv([Movable] * 2),
    "async": lambda: AsyncVectorEnv([Movable] * 2),
    "subprocess": lambda: FORKED([Movable] * 2),
}


@pytest.mark.parametrize("make", ROUTES.values(), ids=ROUTES)
def test_short_calls_finish_as_many_episodes_as_one_long_call(make):
    agent = Agent(env := make(), horizon=10, seed=0)
    for _ in range(20):
        agent.learn(6)
    assert agent.num_episodes == 12 and follows_the_ring(agent)
    env.close()


@pytest.mark.parametrize("terms", [{}, {"epsilon": 0.01}])
def test_short_calls_learn_what_only_a_whole_episode_shows(terms):
    class Corridor(gym.Env):
        observation_space, action_space = gym.spaces.Discrete(13), gym.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            self.cell = 0
            return 0, {}

        def step(self, action):
            self.cell = max(0, self.cell + 2 * int(action) - 1)
            return self.cell, float(self.cell == 12), self.cell == 12, False, {}

    agent = Agent(Corridor(), horizon=40, reward_range=(0, 1), value_range=(0, 1), seed=0)
    for _ in range(120):
        agent.learn(5, **terms)
    assert sum(reward for _, _, reward in agent.play()) == 1


USES = {
    "a step": (Sealed, lambda env, agent: env.step(0)),
    "a reset": (Sealed, lambda env, agent: env.reset()),
    "an estimate": (Sealed, lambda env, agent: agent.estimate(episodes=2)),
    "a report": (Sealed, lambda env, agent: agent.report(2)),
    "play": (Sealed, lambda env, agent: list(agent.play(steps=1))),
    "another agent": (Sealed, lambda env, agent: Agent(env, horizon=7).learn(1)),
    "an assignment": (Ring, lambda env, agent: setattr(env, "state", (env.state + 1) % 4)),
    "a method": (Movable, lambda env, agent: env.move()),
    "a sub-environment": (lambda: DummyVecEnv([Sealed] * 2), lambda env, _: env.envs[1].step(0)),
    "another agent's vector": (
        lambda: DummyVecEnv([Sealed] * 2),
        lambda env, agent: Agent(env, horizon=7).learn(2),
    ),
    "workers' steps": (lambda: AsyncVectorEnv([Sealed] * 2), lambda env, _: env.step([0, 0])),
    "a worker's step": (lambda: FORKED([Sealed] * 2), lambda env, _: env.env_method("step", 0)),
    "a worker's method": (ROUTES["async"], lambda env, agent: env.call("move")),
    "a worker's attribute": (ROUTES["subprocess"], lambda env, _: env.set_attr("state", 0)),
}


@pytest.mark.parametrize(("make", "use"), USES.values(), ids=USES)
def test_use_between_calls_starts_a_new_episode(make, use):
    agent = Agent(env := make(), horizon=7, seed=0)
    for _ in range(4):
        use(env, agent.learn(6))
    assert follows_the_ring(agent) and agent.num_episodes == 0
    env.close()


@pytest.mark.parametrize("moment", ["_on_training_start", "_on_training_end"])
def test_a_callback_may_play_at_either_end_of_a_call(moment):
    class Playing(BaseCallback):
        def _on_step(self):
            return True

    env, callback = Sealed(), Playing()
    agent = Agent(env, horizon=7, seed=0).learn(3)
    setattr(callback, moment, lambda: env.step(0))
    assert follows_the_ring(agent.learn(3, callback).learn(3, callback))


def test_resetting_the_counter_starts_a_new_episode():
    agent = Agent(ring(), seed=0).learn(4).learn(4, reset_num_timesteps=True)
    assert agent.num_episodes == 0 and agent.learn(2).num_episodes == 1


def test_an_episodes_statistics_span_calls():
    agent = Agent(ring(reward=lambda *_: 1.0), seed=0).learn(4).learn(2, lambda *_: True)
    assert [(each["r"], each["l"]) for each in agent.ep_info_buffer] == [(6, 6)]


def test_a_paused_environment_can_be_pickled():
    agent = Agent(env := Sealed(), horizon=7, seed=0)
    env.inside["ring"].reward = max
    agent.learn(3)
    assert pickle.loads(pickle.dumps(env)).step(np.int64(0))[0] == 0
    assert agent.learn(4).num_episodes == 1


def test_a_game_that_is_refused_at_a_callbacks_reset_is_refuted():
    def spoil(variables, _):
        env.reset = refuse
        return True

    def refuse(**_):
        raise UnsuitableGameError("This game has hidden information.")

    agent = SelfPlay(env := make_env("hf/RandomGame-v0"), seed=0).learn(episodes=1)
    with pytest.raises(UnsuitableGameError):
        agent.learn(100, spoil)
    with pytest.warns(NotMarkovWarning):
        assert "hidden information" in agent.certificate().refuted


def test_resetting_the_count_starts_a_new_episode_in_a_simulated_model_too():
    agent = Agent(TabularMDP([[[1]]], [[1]], 10), seed=0)
    for _ in range(5):
        agent.learn(7, reset_num_timesteps=True)
    assert agent.num_episodes == 0
