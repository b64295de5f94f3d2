"""From an environment and a user's arguments to a problem with no data."""

from dataclasses import replace
from typing import Any

import numpy as np

from hf_agents._boundary.port import Port
from hf_agents._certificates.shares import split_for
from hf_agents._core.experience import Experience
from hf_agents._core.problem import Problem
from hf_agents._core.states import StateIndex
from hf_agents._core.terms import Declarations, Objective
from hf_envs._environments import model_of, plays_own_model
from hf_envs._inputs import as_count, as_horizon
from hf_envs._models import TabularGame, TabularMDP, model_table, with_horizon

MAX_STATES = 1_000_000


def random_stream(seed: Any, purpose: str) -> np.random.Generator:
    """Each purpose has its own stream: a sample replayed from another would be counted twice."""
    if seed is None:
        return np.random.default_rng()
    return np.random.default_rng([as_count(seed, "seed", 0), *purpose.encode()])


def horizon_of(port: Port, horizon: Any) -> int | None:
    limit = port.time_limit
    if horizon is None:
        return None if limit is None else as_horizon(limit)
    horizon = as_horizon(horizon)
    if limit is not None and horizon > limit:
        raise ValueError(
            f"horizon={horizon} is longer than the environment's time limit of {limit} steps. "
            "Lower it, or make the environment with a longer limit (its max_episode_steps, "
            "max_cycles or horizon option)."
        )
    return horizon


def require_horizon(horizon: int | None) -> int:
    if horizon is None:
        raise ValueError(
            "The environment has no time limit, so the length of an episode is unknown. "
            "Pass horizon=N (--horizon N)."
        )
    return horizon


def new_problem(
    port: Port,
    horizon: int | None,
    declared: Declarations,
    max_states: Any = MAX_STATES,
    split: str | None = None,
) -> Problem:
    index = StateIndex(port.observations, port.actions, as_count(max_states, "max_states"))
    kind = "game" if port.players else "mdp" if horizon else "endless"
    objective, declared = Objective(kind, horizon), completed(declared, port.env, horizon)
    split = split or split_for(objective)
    return Problem(
        objective, declared, Experience(index, horizon), split, plays_own_model(port.env)
    )


def completed(declared: Declarations, env: Any, horizon: int | None) -> Declarations:
    """What is left out is the environment's own, if its model is known and no wrapper changes it."""
    if (model := model_of(env)) is None:
        return declared
    own, table = getattr(env.unwrapped, "reward_range", None), model_table(model).outcomes
    rewards = own if own is not None and np.isfinite(own).all() else None
    noisy, least = (
        table.spreads.any(),
        np.append(table.probabilities, model.initial[model.initial > 0]).min(),
    )
    # A model tells what cannot happen. Its exact least chance could tell what the chances are.
    rarest = None if noisy else least * (1 if least == 1 else 1 - 1e-6)
    return replace(
        declared,
        reward_range=declared.reward_range or rewards,
        value_range=declared.value_range or with_horizon(model, horizon).value_range,
        deterministic_steps=declared.deterministic_steps
        or (not noisy and table.probabilities.min() == 1),
        min_probability=declared.min_probability or rarest,
    )


def known_model(env: Any, horizon: int | None) -> TabularMDP | TabularGame | None:
    model = model_of(env)
    return None if model is None else with_horizon(model, horizon)
