"""A port turns what one environment says into checked transitions. All play goes through one."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym

from hf_agents._data.states import StateIndex
from hf_agents._sources.environments.locator import IDLE, Locator, Scene
from hf_envs._masks import BY_METHOD, MASKS_IN_INFO, MaskReader, action_shuffler, mask_method
from hf_envs._spaces import Codec
from hf_envs._wrapping import time_limit, wrappers_with_memory

MAX_ACTIONS = 100_000

# Where a step led, or None if it terminated; its reward; and whether it was truncated instead.
Transition = tuple[Scene | None, float, bool]


class Adapter:
    """An environment's spaces, and what its resets, ends and masks mean."""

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
        self._ask_mask = None if self.players else mask_method(env)
        shuffler = None if self._ask_mask else action_shuffler(env)
        self.masks = [MaskReader(codec, shuffler) for codec in self.actions]
        self.seed: int | None = None  # For the next reset alone.
        self.steps = 0  # Of the running episode.
        # For callbacks: the latest action with what `step` returned, and the latest start.
        self.last: tuple[Any, ...] = ()
        self.opening: Any = None

    @property
    def time_limit(self) -> int | None:
        return time_limit(self.env)

    def attach(self, index: StateIndex, horizon: int | None) -> None:
        """Prepare to learn from the environment, whose states go into `index`."""
        self.index, self.horizon, self.locator = index, horizon, Locator(index)
        if any(codec.has_floats for codec in self.observations):  # Only a value can tell.
            observation, view, _ = self.reset()
            self.observations[view].check(observation)

    def wrappers_with_memory(self) -> list[str]:
        return wrappers_with_memory(self.env)

    def reset(self) -> Scene:
        """Start an episode."""
        raise NotImplementedError

    def step(self, action: int) -> Transition:
        """Play the joint action of this rank."""
        raise NotImplementedError

    def shown(self, observation: Any) -> Any:
        """A scene's observation as a policy expects it."""
        return observation

    def _first_seed(self) -> int | None:
        """Seeding every reset would replay the same episode."""
        seed, self.seed = self.seed, None
        return seed


class GymAdapter(Adapter):
    """A Gymnasium environment."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env, [env.observation_space], [env.action_space])
        codec = self.actions[0]
        self._unrank = None if codec.is_scalar and codec.unrank(0) == 0 else codec.unrank
        self._unmasked = self.masks[0].everything, IDLE
        in_observation = isinstance(env.observation_space, gym.spaces.Dict)
        self._masks_by_info_alone = not (self._ask_mask or in_observation)

    def _scene(self, observation: Any, info: dict[str, Any]) -> Scene:
        if self._ask_mask:
            info = {**info, BY_METHOD: self._ask_mask()}
        return observation, 0, (self.masks[0].legal(observation, info), IDLE)

    def reset(self) -> Scene:
        (self.opening, info), self.steps = self.env.reset(seed=self._first_seed()), 0
        return self._scene(self.opening, info)

    def step(self, action: int) -> Transition:
        if self._unrank:
            action = self._unrank(action)
        observation, reward, terminated, truncated, info = result = self.env.step(action)
        self.last = action, result
        self.steps += 1
        if terminated:
            return None, float(reward), False
        if self._masks_by_info_alone and MASKS_IN_INFO.isdisjoint(info):  # Spares two calls.
            return (observation, 0, self._unmasked), float(reward), truncated
        return self._scene(observation, info), float(reward), truncated
