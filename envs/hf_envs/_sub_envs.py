"""Reaches the sub-environments of a vector environment, even in other processes."""

import contextlib
import copy
import gc
import weakref
from collections.abc import Callable
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate

from hf_envs._encoders import ContinuousSpaceError
from hf_envs._hooks import MethodHook
from hf_envs._masks import BY_METHOD, MASKS_IN_INFO, mask_method
from hf_envs._spaces import Codec
from hf_envs._wrapping import RawRewards

RAW_REWARD = "raw reward"  # The key in `info` for a reward before it was normalised.
_MESSENGER, _GUARD = "_hf_messenger", "_hf_guard"  # Attributes of a worker's environment.
_WITH_MESSENGERS = weakref.WeakSet[Any]()  # The vector environments whose workers have one.


def is_a(env: Any, *names: str) -> bool:
    """Test `isinstance` by class name, so that Stable-Baselines3 need not be imported."""
    return any(cls.__name__ in names for cls in type(env).__mro__)


def is_local(vector: Any) -> bool:
    """Return whether the sub-environments are in this process."""
    return is_a(vector.unwrapped, "DummyVecEnv", "SyncVectorEnv")


def ask_sub_envs(vector: Any, function: Callable[[gym.Env], Any]) -> list[Any]:
    """Call the function on each sub-environment with its wrappers, in its own process.

    A natively vectorised environment has no sub-environment objects, and so gives no answers.
    """
    core = vector.unwrapped
    if is_local(vector):
        return [function(sub_env) for sub_env in core.envs]
    if not is_a(core, "SubprocVecEnv", "AsyncVectorEnv"):
        return []
    call = core.env_method if is_a(core, "VecEnv") else core.call
    if core not in _WITH_MESSENGERS:
        core.set_attr(_MESSENGER, _Messenger())
        _WITH_MESSENGERS.add(core)
    answers = call(_MESSENGER, function)
    for answer in answers:
        if isinstance(answer, Exception):
            raise answer
    return list(answers)


def ask_first_sub_env(vector: Any, function: Callable[[gym.Env], Any]) -> Any:
    """Return the first answer of `ask_sub_envs`, or None, without asking the others in turn."""
    if is_local(vector):
        return function(vector.unwrapped.envs[0])
    return next(iter(ask_sub_envs(vector, function)), None)


class _Messenger:
    """An attribute of a worker's environment, which applies any function to that environment.

    Both libraries can set an attribute on a worker's outermost wrapper and call it, but neither
    passes it the wrapper. So the messenger looks, once, for the object that holds it.
    """

    @cached_property
    def _holder(self) -> gym.Env:
        envs = (each for each in gc.get_objects() if issubclass(type(each), gym.Env))
        return next(env for env in envs if vars(env).get(_MESSENGER) is self)

    def __call__(self, function: Callable[[gym.Env], Any]) -> Any:
        try:
            return function(self._holder)
        except Exception as error:  # Raised here, it would kill the worker.
            return error


class StepGuard:
    """Hooks a sub-environment's `step` and `reset`, to keep what the vector environment would lose.

    The vector environment casts observations into its buffer, which could hide an invalid one. It
    may also reset a sub-environment before it reports the last step, by which time that step's
    arrays may be overwritten and its mask is gone.
    """

    def __init__(self, sub_env: gym.Env, cast_into: gym.Space | None) -> None:
        self._ask_mask = mask_method(sub_env)
        self._codec = (
            Codec(sub_env.observation_space) if sub_env.observation_space == cast_into else None
        )
        self._raw_rewards = RawRewards(sub_env)
        self.hooks = [MethodHook(sub_env, name, self._guarded_call) for name in ("step", "reset")]
        self.hooks += self._raw_rewards.hooks

    def _require_exact_cast(self, codec: Codec, observation: Any) -> None:
        """A fraction that survives the cast reaches the agent, which then has no table to guard."""
        try:
            codec.key(observation)
        except ContinuousSpaceError:
            space = codec.space
            batch: Any = create_empty_array(space, 1)
            batch = concatenate(space, [observation], batch)
            if not (codec.vector(next(iterate(batch_space(space), batch))) % 1).any():
                raise
            self._codec = None

    def _guarded_call(self, method: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        observation, *outcome, info = method(*arguments, **options)
        terminated, truncated = outcome[1:] or (False, False)  # A reset has no outcome.
        if self._raw_rewards.hooks and outcome:
            info = {**info, RAW_REWARD: float(self._raw_rewards.latest)}
        if "cost" in info:  # The first sub-environment's type would serve them all.
            with contextlib.suppress(TypeError, ValueError):
                info = {**info, "cost": float(np.asarray(info["cost"]).item())}
        if not terminated:
            if self._codec:
                self._require_exact_cast(self._codec, observation)
            if self._ask_mask:
                info = {**info, BY_METHOD: copy.deepcopy(self._ask_mask())}
        if terminated or truncated:
            observation = copy.deepcopy(observation)
            masks = {name: info[name] for name in MASKS_IN_INFO.intersection(info)}
            info = {**info, **copy.deepcopy(masks)}
        return observation, *outcome, info


def install_guard(cast_into: gym.Space | None, sub_env: gym.Env) -> None:
    """Install a `StepGuard` for good, since messaging a worker around every step would be slow."""
    if _GUARD not in vars(sub_env):
        guard = vars(sub_env)[_GUARD] = StepGuard(sub_env, cast_into)
        for hook in guard.hooks:
            hook.install()


def separate_global_rngs(vector: Any) -> None:
    """Reseed NumPy's global generator in workers that share its state.

    Forked workers inherit it, so sub-environments that use it would repeat each other's draws.
    """
    states = ask_sub_envs(vector, _global_state)
    if len(set(states)) < len(states):
        ask_sub_envs(vector, _reseed_global)


def _global_state(_: gym.Env) -> str:
    return repr(np.random.get_state())  # noqa: NPY002


def _reseed_global(_: gym.Env) -> None:
    np.random.seed()  # noqa: NPY002
