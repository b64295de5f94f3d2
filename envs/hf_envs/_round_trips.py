"""An environment that also shows which of two states the agent is heading for.

Round trips between the two states are used to estimate the diameter.
"""

from typing import Any

import gymnasium as gym
import numpy as np

from hf_envs._environments import TabularEnv, plays_own_model
from hf_envs._models import TabularMDP, model_table
from hf_envs._spaces import Codec
from hf_envs._table import ModelTable


def with_heading(env: Any, ends: tuple[int, int]) -> gym.Env:
    """The observation becomes heading × S + state. Reaching `ends[heading]` flips the heading."""
    if not plays_own_model(env):
        return _Heading(env, ends)
    model, copies = env.unwrapped.model, []
    listed = model_table(model)
    table, size, width = listed.outcomes, listed.num_states, listed.width
    for heading in (0, 1):
        successors = _observed(table.successors, heading, ends, size)
        copies.append(
            table._replace(pairs=table.pairs + heading * size * width, successors=successors)
        )
    initial = np.bincount(_observed(np.arange(size), 0, ends, size), model.initial, 2 * size)
    legal = listed.legal and (np.tile(listed.legal[0], (2, 1)),)
    doubled = ModelTable(copies[0].joined(copies[1]), 2 * size, (width,), legal=legal)
    return TabularEnv(TabularMDP(doubled, None, initial=initial))


def _observed(state: Any, heading: int, ends: tuple[int, int], size: int) -> Any:
    return (heading ^ (state == ends[heading])) * size + state


class _Heading(gym.Wrapper):
    def __init__(self, env: gym.Env, ends: tuple[int, int]) -> None:
        super().__init__(env)
        self._codec, self._ends, self._heading = Codec(env.observation_space), ends, 0
        self.observation_space = gym.spaces.Discrete(2 * self._codec.size)

    def _see(self, observation: Any, heading: int) -> int:
        seen = _observed(self._codec.rank(observation), heading, self._ends, self._codec.size)
        self._heading = seen // self._codec.size
        return seen

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**options)
        return self._see(observation, 0), info

    def step(self, action: Any) -> Any:
        observation, *rest = self.env.step(action)
        return self._see(observation, self._heading), *rest
