"""Costs: a second signal beside the reward, which an environment gives in `info["cost"]`."""

import math
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from hf_envs._reachability import StepFunction, require_wrappable


class AddCost(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Writes `info["cost"]` at every step, and changes nothing else.

    Args:
        cost: A function of (observation, reward, terminated, info), as `step` returned them. It
            returns a number, or True for 1 and False for 0.
    """

    def __init__(self, env: gym.Env, cost: StepFunction) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, cost=cost, _disable_deepcopy=True)
        require_wrappable("AddCost", env, cost=cost)
        super().__init__(env)
        self.cost = cost

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        cost = as_cost(self.cost(observation, reward, terminated, info))  # type: ignore[arg-type]
        return observation, reward, terminated, truncated, {**info, "cost": cost}


def cost_in(info: Mapping[str, Any]) -> float:
    if "cost" not in info:
        raise ValueError(
            'With a cost_limit, every step must give info["cost"], and this one has only '
            f"{list(info)!r:.200}. Wrap the environment in hf_envs.AddCost, or give a model costs."
        )
    return as_cost(info["cost"])


def as_cost(value: Any) -> float:
    try:
        cost = float(value.item() if isinstance(value, np.ndarray) else value)
    except (TypeError, ValueError):
        cost = math.nan
    if not math.isfinite(cost):
        raise ValueError(f"A step's cost is {value!r}. Make it one finite number, and 0 for none.")
    return cost
