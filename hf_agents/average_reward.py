"""Tasks that never end, after Zhang & Ji (2019). To learn one, use `Agent(env, "ebf")`."""

import itertools
from typing import Any

import gymnasium as gym

from hf_agents._agents.budget import Budget
from hf_agents._agents.collector import Collector
from hf_agents._agents.opening import new_problem, random_stream
from hf_agents._agents.training import train
from hf_agents._boundary.connect import make_env, open_port
from hf_agents._core.task import Task
from hf_agents._core.terms import Declarations, Objective
from hf_agents._learners.endless.diameter import Shuttle
from hf_agents._planning.gains import Solution, evaluate, solve
from hf_envs._inputs import as_count
from hf_envs._shuttle import with_heading

__all__ = ["Solution", "evaluate", "learn_diameter", "solve"]


def learn_diameter(env: Any, total_timesteps: int, seed: int | None = None) -> float:
    """Estimate the diameter by shuttling between every two states: the paper's Algorithm 3.

    The steps are shared evenly between the pairs of states. The estimate tends to be too high, and
    is infinite if some trip was never completed.
    """
    env, total = make_env(env), as_count(total_timesteps, "total_timesteps")
    port, rng = open_port(env), random_stream(seed, "diameter")
    if not isinstance(env, gym.Env) or port.time_limit is not None:
        raise ValueError("learn_diameter needs one Gymnasium environment with no time limit.")
    size = port.observations[0].size
    pairs = size * (size - 1) // 2
    if total < pairs:
        raise ValueError(f"{size} states make {pairs} pairs. Give many more steps than that.")
    diameter = 0.0
    for ends in itertools.combinations(range(size), 2):
        port = open_port(with_heading(env, ends))
        problem = new_problem(port, Objective("endless", None), Declarations())
        shuttle = Shuttle(Task(problem), rng, ends, total // pairs)
        collector = Collector(problem, shuttle, rng)
        collector.connect(port)
        train(collector, Budget(total // pairs, None, None))
        diameter = max(diameter, shuttle.longer_trip())
    return diameter
