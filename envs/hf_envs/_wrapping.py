"""What the wrappers around an environment do to it."""

from collections.abc import Iterator
from typing import Any

from gymnasium import spaces

# By class name, so that Stable-Baselines3 need not be imported.
_LIBRARIES = ("gymnasium.", "pettingzoo.", "stable_baselines3.")
_SILENT = {
    "TimeLimit",
    "OrderEnforcing",
    "PassiveEnvChecker",
    "OrderEnforcingWrapper",
    "AssertOutOfBoundsWrapper",
    "parallel_to_aec_wrapper",
    "aec_to_parallel_wrapper",
}
_WATCHING = {
    "Monitor",
    "RecordEpisodeStatistics",
    "RecordVideo",
    "RenderCollection",
    "HumanRendering",
}
_FORWARDING = {"OrderEnforcingWrapper", "AssertOutOfBoundsWrapper", "TerminateIllegalWrapper"}


def wrappers(env: Any) -> Iterator[Any]:
    """Each wrapper of a Gymnasium or PettingZoo environment, outermost first."""
    while env is not None and env is not env.unwrapped:
        yield env
        env = vars(env).get("env", vars(env).get("aec_env"))


def _is_one_of(wrapper: Any, names: set[str]) -> bool:
    return type(wrapper).__name__ in names and type(wrapper).__module__.startswith(_LIBRARIES)


def _wrapped_only_in(env: Any, names: set[str]) -> bool:
    return all(_is_one_of(wrapper, names) for wrapper in wrappers(env))


def attribute_holder(env: Any) -> Any:
    """An AEC environment less the outer wrappers that only forward its attributes, slowly."""
    while _is_one_of(env, _FORWARDING):
        env = env.env
    return env


def is_unaltered(env: Any) -> bool:
    """Whether every wrapper is known to leave rewards, observations and actions alone."""
    return _wrapped_only_in(env, _SILENT | _WATCHING)


def is_unwatched(env: Any) -> bool:
    """Whether nothing would miss the calls to `step` if they were simulated instead."""
    return _wrapped_only_in(env, _SILENT) and getattr(env.unwrapped, "render_mode", None) != "human"


def time_limit(env: Any) -> int | None:
    """The step at which `env` truncates. Its `spec` shows only the outermost limit."""
    core = env.unwrapped
    limits = [vars(wrapper).get("_max_episode_steps") for wrapper in wrappers(env)]
    limits += [getattr(core, "max_cycles", None), getattr(core, "_time_limit", None)]
    return min((int(limit) for limit in limits if limit is not None), default=None)


def exposes_outcomes(env: Any) -> bool:
    """Whether `env` has a toy-text table `P` that describes what `step` does."""
    core = env.unwrapped
    from_toy_text: list[Any] = [cls for cls in type(core).__mro__ if ".toy_text." in cls.__module__]
    return (
        hasattr(core, "P")
        and hasattr(core, "initial_state_distrib")
        and is_unaltered(env)
        and all(
            isinstance(space, spaces.Discrete) and space.start == 0
            for space in (core.observation_space, core.action_space)
        )
        and all(type(core).step is cls.step for cls in from_toy_text)
        and not getattr(core, "fickle_passenger", False)
    )
