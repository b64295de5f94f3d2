"""Plays in an environment, to check that it is the one that an agent's samples came from."""

import copy
import math
from functools import partial
from typing import Any

import numpy as np

from hf_agents._bounds.checks.change import ChangeTest
from hf_agents._bounds.union_bound import UnionBound
from hf_agents._core.randomness import detached_stream, fresh_seed
from hf_agents._data.problem import Problem
from hf_agents._learners.learner import Plan
from hf_agents._policies.strategy import Strategy
from hf_agents._sources.drivers.assignment import UNLIMITED, Assignment
from hf_agents._sources.environments.adapter import Adapter
from hf_agents._sources.environments.connect import adapter_for
from hf_agents._sources.environments.identity import MISMATCH, is_on_screen
from hf_agents._sources.environments.observations import ChangedMaskError
from hf_agents._sources.environments.replay import require_replayed, script_of, without_loggers
from hf_agents._sources.environments.vector_adapters import VectorAdapter
from hf_agents._training.collector import driver_for
from hf_agents._training.state import AgentState
from hf_envs._sub_envs import ask_first_sub_env
from hf_envs._wrapping import is_unaltered

_MOST_SAMPLES = 5000


def require_unchanged(state: AgentState, adapter: Adapter) -> None:
    """Replay the recording, and then test fresh samples against the old ones. Nothing is learned.

    This is skipped if the environment is on screen, or if there are no samples yet.
    """
    problem, env = state.problem, adapter.env
    if is_on_screen(env) or not problem.counts.visits.any():
        return
    script, delta = script_of(problem), math.exp(-UnionBound.of(problem).change())
    if not isinstance(adapter, VectorAdapter):
        require_replayed(script, delta, MISMATCH, env)
    elif is_unaltered(env):  # `require_alike` compares the others with the first.
        ask_first_sub_env(env, partial(require_replayed, script, delta, MISMATCH))
    try:
        test = _play_change_test(problem, env, detached_stream(state.rng))
    except ChangedMaskError as error:
        raise ValueError(
            MISMATCH.format(f"the observation {error.args[0]!r} has another mask")
        ) from None
    if difference := state.monitor.change_found_by(test):
        raise ValueError(MISMATCH.format(difference))


def _play_change_test(problem: Problem, env: Any, rng: np.random.Generator) -> ChangeTest:
    """Play each action as often as before, which leads to where the old samples are."""
    steps = min(int(problem.counts.visits.sum()), _MOST_SAMPLES)
    index, adapter = copy.deepcopy(problem.index), adapter_for(without_loggers(env))
    index.max_states = UNLIMITED
    adapter.attach(index, problem.horizon)
    adapter.seed = fresh_seed(rng)
    driver = driver_for(adapter, problem.objective, int(rng.integers(2**63)))
    visits, owners = problem.counts.visits + 1e-9, problem.layout.owners()
    shares = visits / np.bincount(owners, visits)[owners]
    policy = problem.policy(Strategy.mixed(shares[None], problem.arena.joint))
    assignment = Assignment(Plan(policy, steps=steps), problem, frozen=True)
    test = ChangeTest(problem, index)
    while not assignment.finished:
        driver.play(assignment, steps, UNLIMITED)
        test.add(driver.take())
    return test
