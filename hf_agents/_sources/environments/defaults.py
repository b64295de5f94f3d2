"""Fills in the arguments that the user left out, from the time limit and from any known model."""

from dataclasses import replace
from typing import Any

import numpy as np

from hf_agents._core.declarations import Declarations
from hf_agents._core.objectives import NeverEndsError, Objective, objective_with
from hf_agents._core.split import Split, split_for
from hf_agents._data.dataset import Dataset
from hf_agents._data.problem import Problem
from hf_agents._data.states import MAX_STATES
from hf_agents._sources.environments.adapter import Adapter
from hf_agents._sources.environments.observations import require_tabular
from hf_envs._environments import is_tabular_env, model_of
from hf_envs._inputs import Range, as_discount, as_flag, as_horizon, is_no_horizon
from hf_envs._models import TabularGame, TabularMDP, TabularModel, model_table, with_horizon
from hf_envs._ranges import Ranges, possible_ranges
from hf_envs._signal_wrappers import pays_for_reaching


def horizon_of(adapter: Adapter, horizon: Any) -> int | None:
    limit = adapter.time_limit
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


def objective_of(
    adapter: Adapter,
    horizon: Any,
    gamma: Any = None,
    step_dependent: Any = False,
    endless: bool = False,
) -> Objective:
    """The objective. Missing arguments come from the environment's model, or its time limit.

    With no horizon and no discount it is the total reward, or for an `endless` learner the gain.
    """
    own = adapter.facts
    if gamma is None and own.gamma is None:
        raise ValueError(
            "The model discounts each step, but a wrapper repeats each action for several. Pass gamma "
            "(--gamma), the discount for one decision."
        )
    by_step = as_flag(step_dependent, "step_dependent") or own.step_dependent
    bounded = own.has_horizon and (gamma is None or own.step_dependent)
    discount = as_discount(own.gamma if gamma is None else gamma)
    infinite = is_no_horizon(horizon) or (horizon is None and discount < 1 and not bounded)
    steps = None if infinite else horizon_of(adapter, horizon)
    kind = "game" if adapter.players else "mdp" if steps or infinite or not endless else "endless"
    return objective_with(steps, discount, by_step, kind=kind)


def problem_on(
    adapter: Adapter,
    objective: Objective,
    declared: Declarations,
    split: Split | None = None,
    max_states: Any = MAX_STATES,
) -> Problem:
    """A new problem for this environment, with no samples yet."""
    require_tabular(*adapter.observations, *adapter.actions)
    data = Dataset.empty(adapter.observations, adapter.actions, objective, max_states)
    declared = with_model_defaults(declared, adapter.env, objective)
    facts = is_tabular_env(adapter.env), adapter.time_limit
    return Problem(data, objective, declared, split or split_for(objective), *facts)


def with_model_defaults(declared: Declarations, env: Any, objective: Objective) -> Declarations:
    """Fill in missing declarations from the environment's model, if no wrapper may change it.

    The model may reveal what cannot happen, but not how likely anything is.
    """
    if pays_for_reaching(env):
        unit = (name for name in Ranges._fields if getattr(declared, name) is None)
        return replace(declared, **dict.fromkeys(unit, (0, 1)))  # type: ignore[arg-type]
    if (model := known_model(env, objective)) is None:
        return declared
    table = model_table(model).outcomes
    noisy, least = table.spreads.any(), table.probabilities.min()
    deterministic = not noisy and least == 1
    # With the exact least probability of a step, the others could be worked out.
    rarest = min(least * (1 if deterministic else 1 - 1e-6), model.initial[model.initial > 0].min())
    rewards, values, returns = _ranges_of(model, env.unwrapped, objective)
    return replace(
        declared,
        reward_range=declared.reward_range or rewards,
        value_range=declared.value_range or values,
        return_range=declared.return_range or returns,
        deterministic_steps=declared.deterministic_steps or deterministic,
        min_probability=declared.min_probability or (None if noisy else rarest),
    )


def _ranges_of(model: TabularModel, core: Any, objective: Objective) -> tuple[Range | None, ...]:
    """An environment's own `reward_range` comes first. A `TabularEnv` with None there offers none."""
    own = getattr(core, "reward_range", None)
    if own is None and is_tabular_env(core):
        return None, model.value_range, None
    rewards, values, returns = possible_ranges(model)
    rewards = own if own is not None and np.isfinite(own).all() else rewards
    if not objective.is_episodic:
        return rewards, model.value_range, None
    if values and model.value_range:
        values = max(values[0], model.value_range[0]), min(values[1], model.value_range[1])
    return rewards, values or model.value_range, returns


def require_ends(env: Any, objective: Objective) -> None:
    """Refuse a total at once if a known model never terminates."""
    model = known_model(env, objective) if objective.is_total else None
    if model is not None and not model_table(model).endings().any():
        raise NeverEndsError("No episode of this environment ever ends.")


def known_model(env: Any, objective: Objective) -> TabularMDP | TabularGame | None:
    if (model := model_of(env)) is None:
        return None
    if model_table(model).endless and objective.is_total:
        raise ValueError(
            "This model's total is infinite for a policy that may never end, which no samples can show. "
            "Pass horizon=N or gamma, or use solve."
        )
    return with_horizon(model, objective.horizon, objective.gamma)
