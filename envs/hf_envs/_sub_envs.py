"""Reaches the copies, or *lanes*, of a vector environment, even in other processes."""

import copy
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from hf_envs._hooks import MethodHook
from hf_envs._masks import BY_METHOD, MASKS_IN_INFO, mask_method
from hf_envs._spaces import Codec

_ERRAND = "_hf_errand"


def is_a(env: Any, *names: str) -> bool:
    """By class name, so that Stable-Baselines3 need not be imported."""
    return any(cls.__name__ in names for cls in type(env).__mro__)


def is_local(vector: Any) -> bool:
    return is_a(vector.unwrapped, "DummyVecEnv", "SyncVectorEnv")


def ask_sub_envs(vector: Any, question: Callable[[gym.Env], Any]) -> list[Any]:
    """`question(lane)` for each lane. There are none if the vector is not made of environments."""
    core = vector.unwrapped
    if is_local(vector):
        return [question(lane) for lane in core.envs]
    if not is_a(core, "SubprocVecEnv", "AsyncVectorEnv"):
        return []
    core.set_attr(_ERRAND, partial(_in_worker, question))
    answers = (core.env_method if is_a(core, "VecEnv") else core.call)(_ERRAND)
    for answer in answers:
        if isinstance(answer, Exception):
            raise answer
    return list(answers)


def _in_worker(question: Callable[[gym.Env], Any]) -> Any:
    """Neither library passes a worker's environment to a function, but both call it `env`."""
    try:
        return question(inspect.currentframe().f_back.f_locals["env"])  # type: ignore[union-attr]
    except Exception as error:  # Raised here, it would kill the worker.
        return error


class Witness:
    """Keeps what a vector would lose of a lane's steps.

    A vector casts observations into its buffer. And it may reset a lane before it reports the last
    step, when the lane has overwritten that step's arrays and forgotten its mask.
    """

    def __init__(self, lane: gym.Env, cast_into: gym.Space | None) -> None:
        self._ask_mask = mask_method(lane)
        self._codec = Codec(lane.observation_space) if lane.observation_space == cast_into else None
        self.hooks = [MethodHook(lane, name, self._report) for name in ("step", "reset")]

    def _report(self, method: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        observation, *outcome, info = method(*arguments, **options)
        terminated, truncated = outcome[1:] or (False, False)
        if not terminated:
            if self._codec:
                self._codec.key(observation)
            if self._ask_mask:
                info = {**info, BY_METHOD: copy.deepcopy(self._ask_mask())}
        if terminated or truncated:
            observation = copy.deepcopy(observation)
            masks = {name: info[name] for name in MASKS_IN_INFO.intersection(info)}
            info = {**info, **copy.deepcopy(masks)}
        return observation, *outcome, info


def station_witness(cast_into: gym.Space | None, lane: gym.Env) -> None:
    """For good, since a message to another process before and after each step would be slow."""
    if not isinstance(vars(lane).get("step"), MethodHook):
        for hook in Witness(lane, cast_into).hooks:
            hook.install()


def separate_global_streams(vector: Any) -> None:
    """Forked workers inherit NumPy's global stream, and lanes that use it would repeat each other."""
    states = ask_sub_envs(vector, _global_state)
    if len(set(states)) < len(states):
        ask_sub_envs(vector, _reseed_global)


def _global_state(_: gym.Env) -> str:
    return repr(np.random.get_state())  # noqa: NPY002


def _reseed_global(_: gym.Env) -> None:
    np.random.seed()  # noqa: NPY002


class LastingOptions(dict):
    """Gymnasium's vectors pop `reset_mask`, after which their wrappers take the reset for a full one."""

    def pop(self, key: Any, default: Any = None) -> Any:
        return self.get(key, default)
