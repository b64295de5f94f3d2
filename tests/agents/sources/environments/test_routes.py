"""One random model in every kind of environment: what is recorded is what happened."""

from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.wrappers.vector import DictInfoToList, RecordEpisodeStatistics
from pettingzoo.utils import parallel_to_aec
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecMonitor

from hf_agents import Agent, SelfPlay
from hf_agents._learners.learner import problem_of
from hf_envs import TabularEnv, TabularMDP
from tests.random_envs import LIMIT, Native, RandomModel, Rounds, Turns, Walk


def recorded(agent):
    """A count for each (state, action, reward, successor), where None is the end; and the starts."""
    problem = problem_of(agent.learner.task)
    seen = [o["a"] if isinstance(o, dict) else o for o in problem.index.observations()]
    states, layout = [*(int(np.ravel(o)[0]) for o in seen), None], problem.layout
    samples, starts = Counter(), set()
    columns = problem.counts.entries[["pair", "successor", "reward", "count"]]
    for pair, successor, reward, count in columns.tolist():
        if pair < 0:
            starts.add(states[successor])
        else:
            action = max(divmod(layout.joint_actions[pair], layout.action_shape[1]))
            samples[states[layout.owners()[pair]], action, round(reward, 6), states[successor]] += (
                count
            )
    return samples, starts


def walk(model):
    return gym.wrappers.TimeLimit(Walk(model), LIMIT)


def sub_envs(model):
    return [lambda: walk(model)] * 3


def sync(mode, wrap=lambda env: env):
    return lambda model: wrap(SyncVectorEnv(sub_envs(model), copy=False, autoreset_mode=mode))


def watched(env):
    return DictInfoToList(RecordEpisodeStatistics(env))


ROUTES = {
    "plain": walk,
    "wrapped": lambda model: Monitor(gym.Wrapper(walk(model))),
    "DummyVecEnv": lambda model: DummyVecEnv(sub_envs(model)),
    "VecEnvWrapper": lambda model: VecMonitor(DummyVecEnv(sub_envs(model))),
    **{f"sync {mode.name}": sync(mode) for mode in AutoresetMode},
    **{f"wrapped sync {mode.name}": sync(mode, watched) for mode in AutoresetMode},
    "native": Native,
    "Parallel": Rounds,
    "parallelizable AEC": lambda model: parallel_to_aec(Rounds(model)),
    "AEC": Turns,
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(("seed", "horizon"), [(0, LIMIT), (1, LIMIT), (2, 4), (3, 3)])
def test_the_samples_are_the_transitions_that_happened(route, seed, horizon, tmp_path):
    model, cls = RandomModel(seed), SelfPlay if route.endswith(("Parallel", "AEC")) else Agent
    agent = cls(ROUTES[route](model), "uniform", horizon=horizon, seed=seed)
    model.log.clear()  # The checks of an environment play in it, and learn nothing.
    agent.learn(200).save(tmp_path / "a")
    learned, agent = model.log.copy(), cls.load(tmp_path / "a", ROUTES[route](model))
    model.log.clear()
    model.log.update(learned)
    agent.learn(100, lambda *_: True)
    samples, starts = recorded(agent)
    assert samples == model.log and samples.total() == agent.num_timesteps >= 300
    assert starts == set(model.starts)


REMOTE = {
    "SubprocVecEnv": lambda makers: SubprocVecEnv(makers, "fork"),
    **{m.name: lambda makers, m=m: AsyncVectorEnv(makers, autoreset_mode=m) for m in AutoresetMode},
}


@pytest.mark.parametrize("route", [*REMOTE, "simulated"])
def test_where_no_log_reaches_the_samples_are_the_models_outcomes(route):
    model = RandomModel(4)
    if route == "simulated":
        initial = np.isin(range(len(model.table)), model.starts) / len(model.starts)
        env = TabularEnv(TabularMDP.from_outcomes(model.table, LIMIT, initial=initial))
    else:  # A longer limit hides the true one.
        env = REMOTE[route]([lambda: gym.wrappers.TimeLimit(walk(model), 50)] * 2)
    agent = Agent(env, "uniform", seed=0).learn(1500)
    env.close()
    samples, starts = recorded(agent)
    assert agent.horizon == LIMIT and starts == set(model.starts)
    assert len(samples) > 10
    for state, action, reward, successor in samples:
        outcomes = model.table[state][action]
        assert (reward, successor) in [(r, None if ends else to) for _, to, r, ends in outcomes]
