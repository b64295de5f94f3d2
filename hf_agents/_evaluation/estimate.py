"""An approximate value of any policy, from fresh episodes or by off-policy evaluation on a log."""

from typing import Any

from hf_agents._core.randomness import random_stream
from hf_agents._core.terms import Declarations
from hf_agents._estimates.estimate import Estimate
from hf_agents._evaluation.measuring import Measurer
from hf_agents._evaluation.off_policy import estimate_on_log, is_behaviour
from hf_agents._sources.environments.connect import adapter_for, make_env
from hf_agents._sources.environments.terms import objective_of, with_model_defaults
from hf_agents._sources.logs.log import as_log, is_log
from hf_envs._inputs import Range, as_count


def estimate(
    env: Any,
    policy: Any,
    *,
    against: Any = None,
    episodes: int = 1000,
    horizon: int | None = None,
    gamma: float | None = None,
    step_dependent: bool = False,
    reward_range: Range | None = None,
    value_range: Range | None = None,
    return_range: Range | None = None,
    seed: int | None = None,
) -> Estimate:
    """Estimate the value of `policy`, from fresh episodes or from a `Log`.

    In a game, that is the first player's return.

    Args:
        policy: In any form that `certify` takes.
        against: Another policy, whose value is subtracted. On a log it may be "behaviour".
        episodes, seed: For an environment. With `against`, each policy plays this many episodes,
            from the same seeds.
        horizon, gamma, step_dependent: As for `Agent`.
        reward_range, value_range, return_range: As for `Agent`. They are optional, and bound what
            the samples do not show: the rest of a cut episode, or an action that a log lacks.
    """
    declared = Declarations(reward_range, value_range, return_range=return_range)
    if is_log(env):
        return estimate_on_log(
            as_log(env), policy, against, horizon, gamma, step_dependent, declared
        )
    if is_behaviour(against):
        raise ValueError("Only a log has a behaviour policy. Pass the policy to compare with.")
    adapter, rng = adapter_for(make_env(env)), random_stream(seed, "estimate")
    objective = objective_of(adapter, horizon, gamma, step_dependent)
    declared = with_model_defaults(declared, adapter.env, objective)
    measurer = Measurer(adapter, objective, declared, rng, as_count(episodes, "episodes", 2))
    return measurer.measure(policy, against).reward
