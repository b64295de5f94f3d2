"""Bounds on the value of any policy, from fresh episodes or by off-policy evaluation on a log."""

from dataclasses import replace
from typing import Any

from hf_agents._bounds.certificate import Certificate
from hf_agents._core.randomness import random_stream
from hf_agents._core.split import (
    RETURNS_ALONE,
)
from hf_agents._core.terms import Declarations
from hf_agents._evaluation.actors import actors_for
from hf_agents._evaluation.by_counts import CountedPlay
from hf_agents._evaluation.by_returns import certify_by_returns
from hf_agents._evaluation.off_policy import OffPolicyEvaluation
from hf_agents._sources.environments.connect import adapter_for, make_env
from hf_agents._sources.environments.terms import objective_of, problem_on, require_horizon
from hf_agents._sources.logs.log import as_log, is_log
from hf_agents._training.budget import Budget
from hf_envs._inputs import Range, as_flag


def certify(
    env: Any,
    policy: Any,
    *,
    epsilon: float | None = None,
    episodes: int | None = None,
    delta: float = 0.05,
    horizon: int | None = None,
    gamma: float | None = None,
    step_dependent: bool = False,
    reward_range: Range | None = None,
    value_range: Range | None = None,
    return_range: Range | None = None,
    deterministic_steps: bool = False,
    min_probability: float | None = None,
    fixed_in_advance: bool = False,
    seed: int | None = None,
) -> Certificate:
    """Bound the value of `policy`, or in a game its duality gap, from fresh episodes or a `Log`.

    Args:
        policy: A `Policy`, an agent, or the path of a saved one; an array; a dict from states to
            actions; a table with the columns state and action; a function of the observation; or an
            object with Stable-Baselines3's `predict`. For a game, a dict with one for each player.
        epsilon, episodes: Stop when the bounds are this near, or after this many episodes.
        return_range: A sure bound on an episode's total. With it only the returns are used, which
            takes far fewer episodes and needs no Markov assumption. Not for games or logs.
        fixed_in_advance: Whether the policy was chosen independently of the log, which allows
            narrower bounds.

    The other arguments are those of `Agent`. In a game, and with `deterministic_steps` or
    `min_probability`, a function must answer the same each time.
    """
    declared = Declarations(
        reward_range, value_range, delta, return_range, deterministic_steps, min_probability
    )
    if is_log(env):
        if epsilon is not None or episodes is not None:
            raise ValueError(
                "All of a log is used, so it takes no budget. Leave out epsilon and episodes."
            )
        fixed = as_flag(fixed_in_advance, "fixed_in_advance")
        return OffPolicyEvaluation(
            as_log(env), horizon, gamma, step_dependent, declared, fixed
        ).certify(policy)

    if epsilon is None and episodes is None:
        raise ValueError("certify needs a budget. Give epsilon, episodes, or both.")
    budget, env = Budget.of(None, episodes, epsilon), make_env(env)
    if hasattr(env, "num_envs"):
        raise TypeError("certify plays one episode at a time. Give it a single environment.")
    adapter, rng = adapter_for(env), random_stream(seed, "certify")
    objective = objective_of(adapter, horizon, gamma, step_dependent)
    if not objective.infinite:
        require_horizon(objective.horizon)
    actors = actors_for(policy, adapter, objective)
    if return_range is None:
        return CountedPlay(adapter, objective, declared, actors, rng).certify(budget)
    if adapter.players:
        raise ValueError("Returns cannot bound a duality gap. Declare reward_range instead.")
    if not objective.infinite:  # The other ranges serve only to bound a truncated episode's rest.
        declared = replace(declared, reward_range=None, value_range=None)
    problem = replace(problem_on(adapter, objective, declared, RETURNS_ALONE), declared=declared)
    return certify_by_returns(problem, adapter, actors[0], budget, rng)
