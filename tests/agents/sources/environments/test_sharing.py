"""Vector environments, callbacks and hooks: other code that uses the agent's environment."""

import copy
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.wrappers.vector import RecordEpisodeStatistics
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    SubprocVecEnv,
    VecEnvWrapper,
    VecMonitor,
)

from hf_agents import Agent, NotMarkovWarning
from hf_agents._agents.base import agent_state
from hf_agents._data.candidates import Rollouts
from hf_agents._learners.learner import problem_of
from hf_agents._policies.strategy import Strategy
from hf_agents._training.loop import PlayingRollouts
from hf_envs import TabularEnv, TabularMDP
from hf_envs._sub_envs import ask_sub_envs
from tests.random_envs import Native, RandomModel
from tests.support import Ring, follows_the_ring, ring


@pytest.mark.parametrize("argument", ["callback", "after_batch"])
@pytest.mark.parametrize("vector", [None, DummyVecEnv, SyncVectorEnv, AsyncVectorEnv])
def test_play_in_the_training_environment_is_noticed(argument, vector):
    """A ring has neither a step counter of Gymnasium's nor any use for a random state."""
    env, calls = vector([Ring] * 2) if vector else Ring(), []

    def step_sometimes(*_):
        calls.append(None)
        if len(calls) % 3 == 0:
            env.step(np.zeros(2, int) if vector else 0)
        return True

    assert follows_the_ring(Agent(env, horizon=7, seed=0).learn(300, **{argument: step_sometimes}))
    env.reset()  # This also ends the watch that is kept between calls.
    assert len(calls) >= 3 and "step" not in vars(env)
    env.close()


def test_play_in_a_copy_interrupts_nothing():
    def look_ahead(*_):
        return copy.deepcopy(env).step(0)

    env = Ring()
    assert Agent(env, horizon=5).learn(50, look_ahead).num_episodes == 10


@pytest.mark.parametrize("vector", [None, DummyVecEnv, SyncVectorEnv])
@pytest.mark.parametrize("horizon", [6, 3])
def test_an_episodes_end_has_sb3s_locals(vector, horizon):
    def note(variables, _):
        info = variables["infos"][0]
        ending = info["TimeLimit.truncated"], info.get("terminal_observation")
        seen.append((variables["new_obs"][0], variables["dones"][0], *ending))
        return True

    seen = []
    Agent(vector([ring] * 2) if vector else ring(), horizon=horizon).learn(12, note, 1, "name")
    assert seen[0] == (1, False, False, None)
    assert seen[horizon - 1] == (0, True, True, horizon % 4)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_episode_statistics_see_whole_episodes(mode):
    vector = SyncVectorEnv([lambda: gym.make("FrozenLake-v1")] * 3, autoreset_mode=mode)
    agent = Agent(env := RecordEpisodeStatistics(vector, 1000), seed=0).learn(episodes=200)
    assert len(env.length_queue) == agent.num_episodes
    assert agent.num_timesteps - 150 < sum(env.length_queue) <= agent.num_timesteps


def test_sub_envs_that_are_cut_together_give_unbiased_returns():
    """Each step pays 1 and ends half the time. Over three steps the mean return is 1.75."""
    mdp = TabularMDP.from_outcomes({0: {0: [(0.5, 0, 1, False), (0.5, 0, 1, True)]}}, 50)
    env = VecMonitor(DummyVecEnv([lambda: TabularEnv(mdp)] * 8))
    state = agent_state(Agent(env, horizon=3, seed=0).learn(1))
    phase = PlayingRollouts(
        state, rollouts := Rollouts(1, Strategy.trivial(0), np.zeros(1)), 1500, stake=0.1
    )
    for _ in range(2000):  # Several times what it takes, but rollouts that never end must fail.
        if not phase.finished:
            phase.play(100, 100)
    assert rollouts.episodes == 1500
    assert np.mean(rollouts.reward.totals) == pytest.approx(1.75, abs=0.07)


@pytest.mark.parametrize("vector", [DummyVecEnv, partial(SyncVectorEnv, autoreset_mode="SameStep")])
def test_a_reused_array_survives_the_reset(vector):
    def make():
        cell, space = np.zeros((), np.int64), gym.spaces.Box(0, 3, (), np.int64)
        return gym.wrappers.TransformObservation(ring(), lambda s: cell.fill(s) or cell, space)

    problem = problem_of(Agent(vector([make] * 2), seed=0).learn(60).learner.task)
    moves = problem.counts.entries[problem.counts.entries["pair"] >= 0]
    assert (moves["successor"] == (moves["pair"] // 2 + 1) % 4).all()


def declaring(mode):
    (env := Native(RandomModel(0))).metadata = {"autoreset_mode": mode}
    return env


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: SyncVectorEnv([lambda shared=Ring(): gym.Wrapper(shared)] * 2), "same object"),  # noqa: B008
        (
            lambda: DummyVecEnv(
                [lambda s=s: gym.make("FrozenLake-v1", is_slippery=s) for s in (0, 1)]
            ),
            "sub-environments differ",
        ),
        (lambda: declaring(AutoresetMode.DISABLED), "reset_mask"),
        (lambda: AsyncVectorEnv([Ring], shared_memory=False), "shared_memory=True"),
    ],
)
def test_a_vector_that_cannot_be_trusted_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        Agent(env := make(), horizon=6, seed=0).learn(300)
    env.close()


def test_a_wrapper_with_memory_draws_a_warning():
    with pytest.warns(NotMarkovWarning, match="depend on earlier ones"):
        Agent(SyncVectorEnv([lambda: gym.wrappers.StickyAction(ring(), 0.5)]))


def test_a_wrapper_that_forgets_the_last_observation_is_refused():
    class Mirrored(VecEnvWrapper):
        def reset(self):
            return 3 - self.venv.reset()

        def step_wait(self):
            observations, *rest = self.venv.step_wait()
            return 3 - observations, *rest

    with pytest.raises(ValueError, match="terminal_observation"):
        Agent(Mirrored(DummyVecEnv([ring] * 2))).learn(50)


def attributes_of_classes(env):
    return [set(vars(cls)) for cls in (gym.Env, gym.Wrapper, Ring)]


@pytest.mark.parametrize(
    "vector", [partial(SubprocVecEnv, start_method="fork"), AsyncVectorEnv], ids=["sb3", "async"]
)
def test_a_function_reaches_each_workers_outermost_wrapper_and_changes_no_class(vector):
    env, before = vector([Ring, lambda: gym.Wrapper(ring())]), attributes_of_classes(None)
    with pytest.raises(TypeError, match="has no len"):  # This must not kill the workers.
        ask_sub_envs(env, len)
    assert ask_sub_envs(env, type) == [Ring, gym.Wrapper]
    assert ask_sub_envs(env, attributes_of_classes) == [before] * 2
    env.close()


def test_forked_sub_envs_do_not_repeat_each_others_draws():
    def draw(*_):
        return np.random.random()  # noqa: NPY002

    def note(variables, _):
        rewards.extend(variables["rewards"])
        return True

    env, rewards = AsyncVectorEnv([lambda: ring(reward=draw)] * 2, context="fork"), []
    Agent(env).learn(20, note)
    env.close()
    assert len(set(rewards)) == 20
