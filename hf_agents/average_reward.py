"""Average-reward (continuing) tasks, after Zhang & Ji (2019). To learn one, use `Agent(env, "ebf")`."""

import itertools
from typing import Any

import gymnasium as gym

from hf_agents._core.declarations import Declarations
from hf_agents._core.objectives import AverageReward
from hf_agents._core.randomness import random_stream
from hf_agents._evaluation.gains import Solution, evaluate, solve
from hf_agents._learners.endless.ucrl2 import RoundTrips
from hf_agents._learners.learner import Task
from hf_agents._sources.environments.connect import adapter_for, make_env
from hf_agents._sources.environments.defaults import problem_on
from hf_agents._training.budget import Budget
from hf_agents._training.loop import train
from hf_agents._training.state import AgentState
from hf_envs._auxiliary import with_heading
from hf_envs._inputs import as_count

__all__ = ["Solution", "evaluate", "learn_diameter", "solve"]


def learn_diameter(env: Any, total_timesteps: int, seed: int | None = None) -> float:
    """Estimate the diameter from round trips between every two states: the paper's Algorithm 3.

    The steps are shared evenly between the pairs of states. The estimate tends to be too high, and
    is infinite if some trip was never completed.
    """
    env, total = make_env(env), as_count(total_timesteps, "total_timesteps")
    adapter, rng = adapter_for(env), random_stream(seed, "diameter")
    if not isinstance(env, gym.Env) or adapter.time_limit is not None:
        raise ValueError("learn_diameter needs one Gymnasium environment with no time limit.")
    size = adapter.observations[0].size
    pairs = size * (size - 1) // 2
    if total < pairs:
        raise ValueError(f"{size} states make {pairs} pairs. Give many more steps than that.")
    diameter = 0.0
    for ends in itertools.combinations(range(size), 2):
        adapter = adapter_for(with_heading(env, ends))
        task = Task(problem_on(adapter, AverageReward(), Declarations()))
        round_trips = RoundTrips(task, rng, ends, total // pairs)
        state = AgentState(round_trips, rng)
        state.connect(adapter)
        train(state, Budget(total // pairs, None, None))
        diameter = max(diameter, round_trips.longer_trip())
    return diameter
