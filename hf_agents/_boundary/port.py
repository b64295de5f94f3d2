"""Ports translate one environment's observations and actions to states and pairs."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from hf_agents._core.layout import END
from hf_agents._core.states import StateIndex
from hf_envs._spaces import Codec, action_mask, legal_ranks
from hf_envs._wrapping import time_limit

MAX_ACTIONS = 100_000
NO_CHOICE = [0]  # The action set of a side that is not to move.


class Port:
    """The spaces of an environment and, once attached to an index, the states behind them."""

    players: tuple[str, ...] = ()

    def __init__(
        self, env: Any, observations: Sequence[gym.Space], actions: Sequence[gym.Space]
    ) -> None:
        self.env = env
        self.observations = [Codec(space) for space in observations]
        self.actions = [Codec(space, "action") for space in actions]
        for codec in self.actions:
            if codec.size > MAX_ACTIONS:
                raise ValueError(
                    f"The action space {codec.space} has more than {MAX_ACTIONS:,} actions, too "
                    "many to try one by one. Wrap the environment to offer fewer."
                )
        self.last: tuple[Any, ...] = ()  # The latest action, and what the environment returned.
        self.seed: int | None = None
        self._masks: dict[int, int] = {}  # Hashes of the masks that each state is known to match.

    @property
    def time_limit(self) -> int | None:
        return time_limit(self.env)

    def attach(self, index: StateIndex, horizon: int | None) -> None:
        self.index, self.horizon = index, horizon

    def reset(self) -> int:
        """Start an episode, and return its state."""
        raise NotImplementedError

    def step(self, action: int) -> tuple[int, float, bool]:
        """Play a joint action; return the next state or END, the reward, and any truncation."""
        raise NotImplementedError

    def _first_seed(self) -> int | None:
        """Seeding every reset would replay the same episode."""
        seed, self.seed = self.seed, None
        return seed

    def _state(self, view: int, observation: Any, masks: tuple[Any, ...], mover: int | None) -> int:
        """The state of an observation, or END if it leaves a side without a legal action.

        `masks` has one for each side, or one for `mover` alone.
        """
        codec = self.observations[view]
        try:
            key = codec.key(observation)
        except (TypeError, ValueError, LookupError):
            codec.check(observation)
            raise
        state = self.index.tables[view].get(key)
        signature = hash(tuple(map(_hashable, masks)))
        if state is not None and self._masks.get(state) == signature:
            return state

        legal = [NO_CHOICE, NO_CHOICE]
        for side, mask in enumerate(masks, mover or 0):
            legal[side] = legal_ranks(mask, self.actions[side]).tolist()
        if not all(legal):
            return END
        if state is None:
            codec.check(observation)
            state = self.index.add(view, key, *legal)
        elif legal != [self.index.layout.legal(state, side) for side in (0, 1)]:
            raise ValueError(
                f"The observation {observation!r} came with two different action masks, so it is "
                "not a Markov state. Put what decides the mask into the observation."
            )
        self._masks[state] = signature
        return state

    def opening(self, state: int) -> int:
        if state == END:
            raise ValueError("An episode began with no legal action. Check the action mask.")
        return state


def _hashable(mask: Any) -> Any:
    if isinstance(mask, np.ndarray):
        return mask.tobytes()
    return tuple(map(_hashable, mask)) if isinstance(mask, list | tuple) else mask


class GymPort(Port):
    """A Gymnasium environment."""

    def __init__(self, env: Any, spaces: tuple[gym.Space, gym.Space] | None = None) -> None:
        observations, actions = spaces or (env.observation_space, env.action_space)
        super().__init__(env, [observations], [actions])
        self.find_mask: Callable[[Any, dict[str, Any]], Any] = action_mask
        codec = self.actions[0]
        self._unrank = None if codec.is_scalar and codec.unrank(0) == 0 else codec.unrank
        self._unmasked: dict[Any, int] = {}  # A short cut for plain integer observations.

    def state_of(self, observation: Any, info: dict[str, Any]) -> int:
        mask = self.find_mask(observation, info)
        state = self._state(0, observation, (mask,), None)
        if mask is None and self.observations[0].is_scalar:
            self._unmasked[int(observation)] = state
        return state

    def reset(self) -> int:
        return self.opening(self.state_of(*self.env.reset(seed=self._first_seed())))

    def step(self, action: int) -> tuple[int, float, bool]:
        if self._unrank:
            action = self._unrank(action)
        observation, reward, terminated, truncated, info = result = self.env.step(action)
        self.last = action, result
        if terminated:
            return END, reward, False
        if self._unmasked and "action_mask" not in info and "admissible_actions" not in info:
            state = self._unmasked.get(int(observation))
            if state is not None:
                return state, reward, truncated
        return self.state_of(observation, info), reward, truncated
