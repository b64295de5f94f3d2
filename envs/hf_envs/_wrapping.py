"""Finds out what the wrappers around an environment do to its steps, rewards and time limit."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import gymnasium as gym
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv

from hf_envs._hooks import MethodHook, step_hook, unhooked

_ENVS = gym.Env, gym.vector.VectorEnv, AECEnv, ParallelEnv

# Wrappers are recognised by class name, so that Stable-Baselines3 need not be imported.
_LIBRARIES = ("gymnasium.", "pettingzoo.", "stable_baselines3.", "hf_envs.")
# These alter nothing, and need not see the calls to `step`.
_TRANSPARENT = {
    "TimeLimit",
    "OrderEnforcing",
    "PassiveEnvChecker",
    "OrderEnforcingWrapper",
    "AssertOutOfBoundsWrapper",
    "parallel_to_aec_wrapper",
    "aec_to_parallel_wrapper",
}
# These alter no reward, observation or action, but must see every step.
_MONITORING = {
    "AddCost",
    "Monitor",
    "RecordEpisodeStatistics",
    "RecordVideo",
    "DictInfoToList",
    "VecMonitor",
    "VecCheckNan",
    "VecVideoRecorder",
    "RenderCollection",
    "HumanRendering",
}
# These make a step depend on earlier ones.
_STATEFUL = {"StickyAction", "StickyActionEnv", "DelayObservation"}
OBSERVATION_WRAPPERS = gym.ObservationWrapper, gym.vector.VectorObservationWrapper
ACTION_WRAPPERS = gym.ActionWrapper, gym.vector.VectorActionWrapper
_RELABELLING = *OBSERVATION_WRAPPERS, *ACTION_WRAPPERS
# These only forward the attributes of a game.
_FORWARDING = {"OrderEnforcingWrapper", "AssertOutOfBoundsWrapper", "TerminateIllegalWrapper"}

# Outside a wrapper that normalises rewards, these leave each step's raw reward valid.
_KEEPING_REWARDS = {
    "NormalizeReward",
    "VecNormalize",
    "FrameStackObservation",
    "VecFrameStack",
    "VecTransposeImage",
}
# So do the subclasses of these, which transform one step at a time.
_STEPWISE = (
    *_RELABELLING,
    gym.RewardWrapper,  # Whatever it does to a normalised reward belongs to the normalising.
    gym.vector.VectorRewardWrapper,
)


def wrappers(env: Any) -> Iterator[Any]:
    """Yield each wrapper of an environment, a vector environment or a game, outermost first."""
    while env is not None and env is not env.unwrapped:
        yield env
        env = wrapped_by(env)


def wrapped_by(wrapper: Any) -> Any:
    held = vars(wrapper)
    return next((held[name] for name in ("venv", "env", "aec_env") if name in held), None)


def _is_one_of(wrapper: Any, names: set[str]) -> bool:
    return type(wrapper).__name__ in names and type(wrapper).__module__.startswith(_LIBRARIES)


def _derives_from(wrapper: Any, names: set[str]) -> bool:
    """A subclass may do more than its base, but is taken to do that too."""
    bases = type(wrapper).__mro__
    return any(base.__name__ in names and base.__module__.startswith(_LIBRARIES) for base in bases)


def altering_wrappers(env: Any) -> list[Any]:
    """Return the wrappers that are not known to leave rewards, observations and actions alone."""
    return [
        wrapper for wrapper in wrappers(env) if not _is_one_of(wrapper, _TRANSPARENT | _MONITORING)
    ]


def wrappers_with_memory(env: Any) -> list[str]:
    """Name the wrappers that are known to make a step depend on what no observation shows."""
    return [
        type(wrapper).__name__ for wrapper in wrappers(env) if _derives_from(wrapper, _STATEFUL)
    ]


def normalises(wrapper: Any, signal: str) -> bool:
    """Return whether the wrapper scales the "reward" or the "observation" by running statistics."""
    name, option = {
        "reward": ("NormalizeReward", "norm_reward"),
        "observation": ("NormalizeObservation", "norm_obs"),
    }[signal]
    return _derives_from(wrapper, {name, "VecNormalize"}) and vars(wrapper).get(option, True)


def steps_per_decision(wrapper: Any) -> int:
    """Return how many times the wrapper plays each action."""
    if _derives_from(wrapper, {"RepeatAction"}):
        return int(wrapper.num_repeats)
    return int(vars(wrapper)["_skip"]) if _derives_from(wrapper, {"MaxAndSkipObservation"}) else 1


def adapting_wrappers(env: Any) -> list[str]:
    """Name the wrappers whose running statistics make an episode depend on earlier ones."""
    return [
        type(wrapper).__name__
        for wrapper in wrappers(env)
        if normalises(wrapper, "observation")
        and getattr(wrapper, "update_running_mean", True)
        and getattr(wrapper, "training", True)
    ]


def attribute_holder(env: Any) -> Any:
    """Strip an AEC environment of the outer wrappers that only forward its attributes, slowly."""
    while _is_one_of(env, _FORWARDING):
        env = env.env
    return env


def is_unaltered(env: Any) -> bool:
    """Return whether every wrapper is known to leave rewards, observations and actions alone."""
    return not altering_wrappers(env)


def is_relabelled(env: Any) -> bool:
    """Return whether a wrapper is sure to change the observations or the actions."""
    return any(isinstance(wrapper, _RELABELLING) for wrapper in wrappers(env))


def is_unmonitored(env: Any) -> bool:
    """Return whether nothing would miss the calls to `step` if they were simulated instead."""
    is_rendered = getattr(env.unwrapped, "render_mode", None) == "human"
    return not is_rendered and all(_is_one_of(each, _TRANSPARENT) for each in wrappers(env))


def time_limit(env: Any) -> int | None:
    """Return the step at which `env` truncates. Its `spec` shows only the outermost limit."""
    limit = _exact_time_limit(env)
    return None if math.isinf(limit) else math.ceil(limit)


def shortens_last_step(env: Any) -> bool:
    """Return whether a time limit falls within the repeats of one action."""
    return _exact_time_limit(env) % 1 > 0


def _exact_time_limit(env: Any) -> float:
    """Return the time limit in steps of the outermost wrapper, which may be a fraction."""
    core = env.unwrapped
    limit = getattr(core, "_time_limit", None) or math.inf
    if (cycles := getattr(core, "max_cycles", None)) is not None:  # Each player moves in a cycle.
        in_turns = isinstance(core, AECEnv) and not env.metadata.get("is_parallelizable")
        limit = min(limit, cycles * (len(core.possible_agents) if in_turns else 1))
    for wrapper in reversed([*wrappers(env)]):
        own = vars(wrapper).get("_max_episode_steps") or math.inf
        limit = min(limit / steps_per_decision(wrapper), own)
    return limit


def unwrapped_envs(env: Any) -> list[Any]:
    """Return the unwrapped environment and any that it holds, such as sub-environments."""
    found = [env.unwrapped]
    for core in found:
        sub_envs = vars(core).get("envs")
        for held in (*vars(core).values(), *(sub_envs if isinstance(sub_envs, list) else ())):
            if isinstance(held, _ENVS) and all(held.unwrapped is not known for known in found):
                found.append(held.unwrapped)
    return found


def exposes_outcomes(env: Any) -> bool:
    """Return whether `env` has a toy-text table `P`, from which `step` does not seem to depart."""
    core = env.unwrapped
    return (
        isinstance(getattr(core, "P", None), Mapping | Sequence)
        and hasattr(core, "initial_state_distrib")
        and is_unaltered(env)
        and all(
            isinstance(space, spaces.Discrete) and space.start == 0
            for space in (core.observation_space, core.action_space)
        )
        and (_plays_as_toy_text(core) or not any(map(_is_toy_text, type(core).__mro__)))
        and not getattr(core, "fickle_passenger", False)
    )


def follows_outcomes(env: Any) -> bool:
    """Return whether `P` is sure to be what `env` does: its `step` and `reset` are Gymnasium's own."""
    return exposes_outcomes(env) and _plays_as_toy_text(env.unwrapped)


def masks_are_advice(env: Any) -> bool:
    """Return whether an action is known to be playable even where a mask rules it out, as in Taxi."""
    return isinstance(env, gym.Env) and _plays_as_toy_text(env.unwrapped)


def _plays_as_toy_text(core: Any) -> bool:
    return all(_is_toy_text(unhooked(getattr(core, name))) for name in ("step", "reset"))


def _is_toy_text(definition: Any) -> bool:
    return ".toy_text." in str(getattr(definition, "__module__", ""))


class RawRewards:
    """Records the rewards beneath a wrapper that normalises them.

    A normalised reward depends on running statistics, so its sum is no property of a policy. While
    the `hooks` are installed, `latest` is the reward that the normaliser was last given. There are
    no hooks if nothing normalises, or if `Reachability` pays in its place.
    """

    def __init__(self, env: Any) -> None:
        self.latest: Any = None
        self.hooks: list[MethodHook] = []
        layers = altering_wrappers(env)
        if not (normalisers := [each for each in layers if normalises(each, "reward")]):
            return
        innermost = normalisers[-1]
        for outer in layers[: layers.index(innermost)]:
            if _is_one_of(outer, {"Reachability"}):
                return
            if not (isinstance(outer, _STEPWISE) or _is_one_of(outer, _KEEPING_REWARDS)):
                raise ValueError(
                    f"{type(innermost).__name__} normalises the rewards, and the raw ones are "
                    f"unknown outside {type(outer).__name__}. Leave the normalising of rewards out."
                )
        self.hooks = [step_hook(wrapped_by(innermost), self._record)]

    def _record(self, step: Callable[..., Any], *arguments: Any) -> Any:
        result = step(*arguments)
        self.latest = result[1]
        return result
