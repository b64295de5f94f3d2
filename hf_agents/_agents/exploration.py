"""Reward-free exploration on its own, and its result."""

import itertools
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from hf_agents._core.declarations import Declarations
from hf_agents._core.randomness import random_stream
from hf_agents._data.problem import Problem
from hf_agents._learners.learner import Task
from hf_agents._learners.paper.staged import RewardFree
from hf_agents._sources.environments.connect import adapter_for, make_env
from hf_agents._sources.environments.defaults import (
    horizon_of,
    objective_of,
    problem_on,
    require_horizon,
)
from hf_agents._sources.environments.identity import Identity, identify, require_alike, require_same
from hf_agents._training.budget import Budget, require_reachable
from hf_agents._training.loop import train
from hf_agents._training.state import AgentState
from hf_envs._encoders import ContinuousSpaceError
from hf_envs._inputs import as_positive


class Exploration:
    """What `explore` found. Start an agent from it with `exploration=`.

    A pair is (observation, action), where a game's action is one for each player. Only discovered
    observations are listed; the paper's learners treat any other as omitted.
    """

    episodes: int

    def __init__(self, problem: Problem, environment: Identity) -> None:
        self._problem, self._environment = problem, environment
        self.episodes = problem.data.episodes

    @cached_property
    def omitted(self) -> frozenset[tuple[Any, Any]]:
        """The pairs that were too hard to reach to be sampled well."""
        return frozenset(itertools.compress(self.counts, np.asarray(self._problem.omitted)))

    @cached_property
    def counts(self) -> dict[tuple[Any, Any], int]:
        """The samples of each pair."""
        visits = self._problem.counts.visits.tolist()
        return dict(zip(self._problem.index.pair_names(), visits, strict=True))

    def __repr__(self) -> str:
        return f"<Exploration: {self.episodes} episodes, {len(self.omitted)} pairs omitted>"


def origin_of(exploration: Exploration) -> Identity:
    """The environment that was explored, as `identify` describes it."""
    return exploration._environment  # noqa: SLF001


def with_exploration(exploration: Exploration, problem: Problem, environment: Identity) -> Problem:
    """A new problem, filled with an exploration's states and counts."""
    if not isinstance(exploration, Exploration):
        raise TypeError(f"exploration must be a result of explore(), not {exploration!r}.")
    if problem.objective.has_cost_limit:
        raise ValueError("An exploration records no costs. Leave it out under a cost_limit.")
    explored = exploration._problem  # noqa: SLF001
    require_same(origin_of(exploration), environment)
    if explored.index.steps != problem.index.steps:
        raise ValueError("An exploration's states have no steps. Leave step_dependent out.")
    problem.index.load_state_dict(explored.index.state_dict())
    problem.counts.load_state_dict(explored.counts.state_dict())
    problem.data.recording.load_state_dict(explored.data.recording.state_dict(), problem.layout)
    return replace(problem, omitted=explored.omitted)


def explore(
    env: Any,
    *,
    epsilon: float,
    generative: bool = False,
    seed: int | None = None,
    horizon: int | None = None,
    delta: float = 0.05,
    episodes: int | None = None,
    preset: str = "practical",
    **constants: Any,
) -> Exploration:
    """Sample an environment or a game without regard to rewards: Li & Yang's Algorithms 4 to 6.

    The aim is that no policy meets an omitted pair with probability above `epsilon`.

    Args:
        generative: Sample each pair directly, which a `TabularEnv` allows.
        episodes: A cap on the episodes.
        preset: "practical" or "paper". Further keywords override its constants.
    """
    adapter = adapter_for(make_env(env))
    if not adapter.players and adapter.shows_fractions():
        raise ContinuousSpaceError(adapter.observations[0].space, "observation")
    problem = problem_on(
        adapter,
        objective_of(adapter, require_horizon(horizon_of(adapter, horizon)), 1),
        Declarations(delta=delta),
    )
    require_alike(adapter, problem.declared.delta)
    learning, playing = random_stream(seed, "explore").spawn(2)
    task = Task(problem)
    learner = RewardFree(task, learning, preset, generative, **constants)
    budget = Budget.of(None, episodes, as_positive(epsilon, "epsilon"))
    state = AgentState(learner, playing)
    state.connect(adapter)
    require_reachable(learner, "explore", budget)
    train(state, budget)
    return Exploration(replace(problem, omitted=learner.omitted), identify(adapter))
