"""Reads every form in which an environment says which actions are legal."""

import itertools
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from hf_envs._spaces import Codec
from hf_envs._wrapping import ACTION_WRAPPERS, wrappers

Legal = tuple[int, ...]  # The ranks (indices from 0) of the legal actions, in increasing order.

BY_METHOD = "action_masks()"  # The key in `info` under which adapters put that method's result.
MASKS_IN_INFO = frozenset({"action_mask", "admissible_actions", BY_METHOD})
_CACHE_SIZE = 100_000


def observed_mask(observation: Any) -> Any:
    return observation.get("action_mask") if isinstance(observation, dict) else None


def mask_method(env: Any) -> Callable[[], Any] | None:
    """Return the outermost `action_masks` method, which is how Stable-Baselines3 asks for a mask."""
    translator = None
    for layer in (*wrappers(env), env.unwrapped):
        if "action_masks" in dir(layer) and callable(layer.action_masks):
            if translator is not None:
                raise ValueError(
                    f"{type(layer).__name__}.action_masks() is about the actions inside the wrapper "
                    f"{type(translator).__name__}, which changes them. Give that wrapper an "
                    "action_masks() method of its own."
                )
            return layer.action_masks
        if isinstance(layer, ACTION_WRAPPERS) or (
            isinstance(layer, gym.Wrapper) and layer.action_space != layer.env.action_space
        ):
            translator = translator or layer
    return None


def action_shuffler(env: Any) -> str | None:
    """Name a wrapper that changes the actions but cannot have changed their mask, if there is one."""
    for layer in wrappers(env):
        if isinstance(layer, gym.ActionWrapper) and type(layer).step is gym.ActionWrapper.step:
            if layer.action_space == layer.env.action_space and not _keeps_actions(layer):
                return type(layer).__name__
        elif isinstance(layer, gym.vector.VectorActionWrapper):
            return type(layer).__name__
    return None


def _keeps_actions(wrapper: gym.ActionWrapper) -> bool:
    if not isinstance(space := wrapper.action_space, gym.spaces.Discrete):
        return False
    actions = range(int(space.start), int(space.start + space.n))
    try:
        return all(wrapper.action(action) == action for action in actions)
    except Exception:  # It needs a running episode.
        return False


class MaskReader:
    """Finds the legal actions of one player: those that none of its masks forbids."""

    def __init__(self, actions: Codec, shuffler: str | None = None) -> None:
        self._actions, self.everything = actions, tuple(range(actions.size))
        self._shuffler = shuffler
        self.heeds_info = self.heeds_observation = True
        self._cache: dict[Any, Legal] = {}  # Reading a mask takes longer than a step.

    def legal(self, observation: Any, info: Mapping[str, Any]) -> Legal:
        legal = self.everything
        if self._shuffler and BY_METHOD in info:  # Any other mask is about the inner actions.
            observation, info = None, {BY_METHOD: info[BY_METHOD]}
        if isinstance(observation, dict) and self.heeds_observation:
            legal = self._restricted(legal, "action_mask", observation.get("action_mask"))
        if info and self.heeds_info:
            for source in MASKS_IN_INFO.intersection(info):
                legal = self._restricted(legal, source, info[source])
        return legal

    def _restricted(self, legal: Legal, source: str, mask: Any) -> Legal:
        if mask is None:
            return legal
        if (allowed := self._cache.get(key := (source, _cache_key(mask)))) is None:
            if len(self._cache) >= _CACHE_SIZE:
                self._cache.clear()
            if source == "admissible_actions":
                allowed = _listed_ranks(mask, self._actions)
            else:
                allowed = legal_ranks(mask, self._actions, flat_components=source == BY_METHOD)
            if self._shuffler and source != BY_METHOD and allowed != self.everything:
                raise ValueError(
                    f"{self._shuffler} changes the actions, but not their mask. Give that wrapper an "
                    "action_masks() method for its own actions."
                )
            self._cache[key] = allowed
        return allowed if legal is self.everything else tuple(sorted({*legal} & {*allowed}))


def _cache_key(mask: Any) -> Any:
    if isinstance(mask, np.ndarray):
        return _cache_key(list(mask)) if mask.dtype == object else (mask.dtype, mask.tobytes())
    if isinstance(mask, list | tuple | set | frozenset):
        nested = any(map(hasattr, mask, itertools.repeat("__len__")))
        return type(mask), *(map(_cache_key, mask) if nested else mask)
    return _cache_key(tuple(mask.items())) if isinstance(mask, Mapping) else mask


def _listed_ranks(listed: Any, actions: Codec) -> Legal:
    """Return the ranks of a list of actions. Where actions have components, a number is a rank."""
    numbers = actions if actions.is_scalar else Codec(gym.spaces.Discrete(actions.size), "action")
    try:
        if any(isinstance(each, bool | np.bool_) for each in listed):
            raise ValueError('It holds flags, which belong in info["action_mask"].')
        ranks = {(numbers if np.isscalar(each) else actions).rank(each) for each in listed}
    except (TypeError, ValueError) as error:
        raise ValueError(f'info["admissible_actions"] must list actions. {error}') from None
    return tuple(sorted(ranks))


def legal_ranks(mask: Any, actions: Codec, flat_components: bool = False) -> Legal:
    """Return the actions that a mask allows. A flag stands for an action or a component's value.

    With `flat_components`, an array that fits both is read by component, as in Stable-Baselines3.
    """
    if mask is None:
        return tuple(range(actions.size))
    flags, readings = _flat(mask), []
    if not ((flags == 0) | (flags == 1)).all():
        raise ValueError(
            f"The action mask {mask!r} holds more than 0 and 1. Give one flag for each action, or "
            'list the legal ones in info["admissible_actions"].'
        )
    if flags.size == sum(actions.radices) and not actions.is_scalar:
        allowed = np.ones(1, bool)
        for component in np.split(flags != 0, np.cumsum(actions.radices)[:-1]):
            allowed = np.outer(allowed, component).ravel()
        readings.append(tuple(allowed.nonzero()[0].tolist()))
    settled = readings and (flat_components or isinstance(mask, tuple | Mapping))
    if flags.size == actions.size and not settled:
        readings.append(tuple(flags.nonzero()[0].tolist()))
    if not readings:
        raise ValueError(
            f"The action mask has {flags.size} flags, but {actions.space} has {actions.size} "
            "actions. Give one flag for each action."
        )
    if readings[0] != readings[-1]:
        raise ValueError(
            f"In {actions.space} the action mask {flags.tolist()} could flag each action, or each "
            "value of each component. Give a tuple with a mask for each component, or list the "
            'legal actions in info["admissible_actions"].'
        )
    return readings[0]


def flags_of(legal: Legal, actions: Codec) -> np.ndarray:
    """Return the mask as Stable-Baselines3 takes it, with a flag for each value of each component."""
    allowed = np.isin(np.arange(actions.size), legal).reshape(actions.radices)
    rows = (
        np.moveaxis(allowed, axis, 0).reshape(size, -1) for axis, size in enumerate(allowed.shape)
    )
    return np.concatenate([each.any(axis=1) for each in rows])


def _flat(mask: Any) -> np.ndarray:
    if isinstance(mask, Mapping):
        mask = [mask[name] for name in sorted(mask)]
    if isinstance(mask, list | tuple) and mask:
        return np.concatenate([_flat(part) for part in mask])
    return np.ravel(mask)
