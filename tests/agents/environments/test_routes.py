"""One random model through every route: the samples recorded are the transitions that happened."""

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
from hf_agents._learners.task import problem_of
from hf_envs import TabularEnv, TabularMDP
from tests.worlds import LIMIT, Native, Rounds, Turns, Walk, World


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


def walk(world):
    return gym.wrappers.TimeLimit(Walk(world), LIMIT)


def lanes(world):
    return [lambda: walk(world)] * 3


def sync(mode, wrap=lambda env: env):
    return lambda world: wrap(SyncVectorEnv(lanes(world), copy=False, autoreset_mode=mode))


def watched(env):
    return DictInfoToList(RecordEpisodeStatistics(env))


ROUTES = {
    "plain": walk,
    "wrapped": lambda world: Monitor(gym.Wrapper(walk(world))),
    "DummyVecEnv": lambda world: DummyVecEnv(lanes(world)),
    "VecEnvWrapper": lambda world: VecMonitor(DummyVecEnv(lanes(world))),
    **{f"sync {mode.name}": sync(mode) for mode in AutoresetMode},
    **{f"wrapped sync {mode.name}": sync(mode, watched) for mode in AutoresetMode},
    "native": Native,
    "Parallel": Rounds,
    "parallelizable AEC": lambda world: parallel_to_aec(Rounds(world)),
    "AEC": Turns,
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(("seed", "horizon"), [(0, LIMIT), (1, LIMIT), (2, 4), (3, 3)])
def test_the_samples_are_the_transitions_that_happened(route, seed, horizon, tmp_path):
    world, cls = World(seed), SelfPlay if route.endswith(("Parallel", "AEC")) else Agent
    cls(ROUTES[route](world), "uniform", horizon=horizon, seed=seed).learn(200).save(tmp_path / "a")
    agent = cls.load(tmp_path / "a", ROUTES[route](world)).learn(100, lambda *_: True)
    samples, starts = recorded(agent)
    assert samples == world.log and samples.total() == agent.num_timesteps >= 300
    assert starts == set(world.starts)


REMOTE = {
    "SubprocVecEnv": lambda makers: SubprocVecEnv(makers, "fork"),
    **{m.name: lambda makers, m=m: AsyncVectorEnv(makers, autoreset_mode=m) for m in AutoresetMode},
}


@pytest.mark.parametrize("route", [*REMOTE, "simulated"])
def test_where_no_log_reaches_the_samples_are_the_models_outcomes(route):
    world = World(4)
    if route == "simulated":
        initial = np.isin(range(len(world.table)), world.starts) / len(world.starts)
        env = TabularEnv(TabularMDP.from_outcomes(world.table, LIMIT, initial=initial))
    else:  # A longer limit hides the true one.
        env = REMOTE[route]([lambda: gym.wrappers.TimeLimit(walk(world), 50)] * 2)
    agent = Agent(env, "uniform", seed=0).learn(1500)
    env.close()
    samples, starts = recorded(agent)
    assert agent.horizon == LIMIT and starts == set(world.starts)
    assert len(samples) > 10
    for state, action, reward, successor in samples:
        outcomes = world.table[state][action]
        assert (reward, successor) in [(r, None if ends else to) for _, to, r, ends in outcomes]
