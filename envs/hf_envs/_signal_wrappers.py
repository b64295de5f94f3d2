"""Wrappers that derive a reward or a cost from what each step returns.

A cost is a second signal beside the reward, which an environment gives in `info["cost"]`.
"""

import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from hf_envs._hooks import is_patched
from hf_envs._sub_envs import ask_sub_envs
from hf_envs._wrapping import altering_wrappers, is_unaltered, wrappers

# Takes the observation, the reward, `terminated` and the info, as `step` returned them.
StepFunction = Callable[[Any, float, bool, dict[str, Any]], Any]


class Reachability(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Pays 1 and terminates when `target` first holds, and pays nothing else.

    A policy's value is then its chance of reaching the target. The ranges of rewards, values and
    returns are all (0, 1), and need not be declared. The first observation of an episode is not tested.

    Args:
        target: A function of (observation, reward, terminated, info), as `step` returned them.
        avoid: Another such function. When it holds and `target` does not, the episode terminates.
    """

    def __init__(
        self, env: gym.Env, target: StepFunction, avoid: StepFunction | None = None
    ) -> None:
        gym.utils.RecordConstructorArgs.__init__(
            self, target=target, avoid=avoid, _disable_deepcopy=True
        )
        _require_wrappable(
            "Reachability", env, target=target, avoid=target if avoid is None else avoid
        )
        super().__init__(env)
        self.target, self.avoid = target, avoid

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        result: Any = observation, reward, terminated, info
        reached = _holds(self.target, "target", result)
        is_over = reached or terminated or (self.avoid and _holds(self.avoid, "avoid", result))
        return observation, float(reached), bool(is_over), truncated, info


def _require_wrappable(wrapper: str, env: Any, **functions: Any) -> None:
    if not isinstance(env, gym.Env):
        raise TypeError(
            f"{wrapper} wraps one Gymnasium environment, not {env!r}. Pass gymnasium.make(id), and "
            "in a vector environment wrap each sub-environment."
        )
    for name, function in functions.items():
        try:
            inspect.signature(function).bind(*range(4))
        except TypeError:
            raise TypeError(
                f"{name} must be a function of (observation, reward, terminated, info), "
                f"not {function!r}."
            ) from None


def _holds(condition: StepFunction, name: str, result: tuple[Any, ...]) -> bool:
    answer = condition(*result)
    if answer is None or np.size(answer) != 1:
        raise ValueError(
            f"{name} must return True or False, but at {result[0]!r} it gave {answer!r}."
        )
    return bool(answer)


def pays_for_reaching(env: Any) -> bool:
    """Return whether a `Reachability` pays the rewards of `env`, or of all its sub-environments."""
    if hasattr(env, "num_envs"):
        answers = ask_sub_envs(env, pays_for_reaching) if is_unaltered(env) else []
        return bool(answers) and all(answers)
    keeping_rewards = gym.ObservationWrapper.step, gym.ActionWrapper.step
    steps = (type(each).step for each in altering_wrappers(env))
    outermost = next((step for step in steps if step not in keeping_rewards), None)
    return outermost is Reachability.step and not any(map(is_patched, wrappers(env)))


class AddCost(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Writes `info["cost"]` at every step, and changes nothing else.

    Args:
        cost: A function of (observation, reward, terminated, info), as `step` returned them. It
            returns a number, or True for 1 and False for 0.
    """

    def __init__(self, env: gym.Env, cost: StepFunction) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, cost=cost, _disable_deepcopy=True)
        _require_wrappable("AddCost", env, cost=cost)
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
