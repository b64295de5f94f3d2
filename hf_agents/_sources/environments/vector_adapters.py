"""Adapters for Stable-Baselines3's and Gymnasium's vector environments.

They make sure that an automatic reset is never recorded as a transition.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space, iterate

from hf_agents._data.states import StateIndex
from hf_agents._sources.environments.adapter import Adapter, Transition
from hf_agents._sources.environments.observations import NO_ACTIONS, MaskedObservation
from hf_envs._hooks import MethodHook, installed, step_hook
from hf_envs._labels import hashable
from hf_envs._masks import BY_METHOD
from hf_envs._signal_wrappers import cost_in
from hf_envs._sub_envs import (
    RAW_REWARD,
    StepGuard,
    ask_sub_envs,
    install_guard,
    is_a,
    is_local,
    separate_global_rngs,
)
from hf_envs._wrapping import (
    is_unaltered,
    time_limit,
    unwrapped_envs,
)

ResetResult = tuple[Any, Mapping[str, Any]]  # An observation with its info.

_REMEMBERED = 10_000  # The observations whose transformation is kept, to check final ones.


class SubEnvStep(NamedTuple):
    """What one step of the vector environment did to one sub-environment."""

    transition: Transition | None  # None if the sub-environment spent the step on a reset.
    start: MaskedObservation | None  # The start of its next episode, if it has reset itself.


class VectorAdapter(Adapter):
    """What the adapters of both libraries share."""

    # Whether one sub-environment can be reset alone, without bypassing any wrapper.
    resets_singly: bool
    # Whether a sub-environment spends the step after an episode's end on a reset.
    resets_by_stepping = False

    def __init__(self, env: Any, observations: Space, actions: Space) -> None:
        super().__init__(env, [observations], [actions])
        self.num_envs: int = env.num_envs
        self.current_observations: list[Any] = [None] * self.num_envs
        self._hooks: list[MethodHook] = []
        self._finals: FinalObservations | None = None
        held = ask_sub_envs(env, unwrapped_envs) if is_local(env) else []
        identities = [id(core) for found in held for core in found]
        if len(set(identities)) < len(identities):
            raise ValueError(
                "Several sub-environments are one and the same object. Give the vector environment "
                "functions that each make a new environment."
            )

    @property
    def time_limit(self) -> int | None:
        # A natively vectorised environment has no sub-environments to ask.
        native = getattr(self.env.unwrapped, "max_episode_steps", None)
        return min(filter(None, ask_sub_envs(self.env, time_limit) or [native]), default=None)

    def ask_layers(self, question: Callable[[Any], Any]) -> list[Any]:
        return [question(self.env), *ask_sub_envs(self.env, question)]

    def attach(self, index: StateIndex, horizon: int | None) -> None:
        # A `SubprocVecEnv` casts no observation, and an error in its worker would kill it.
        casts = not (is_a(self.env.unwrapped, "SubprocVecEnv") or index.is_continuous)
        self.guard(self.observations[0].space if casts else None)
        if not is_unaltered(self.env):
            self._finals = FinalObservations(self.env)
            self._hooks.append(self._finals.hook)
        super().attach(index, horizon)

    def guard(self, cast_into: Space | None = None) -> None:
        """Give each sub-environment a `StepGuard`, and random numbers of its own."""
        if is_local(self.env):
            guards = ask_sub_envs(self.env, partial(StepGuard, cast_into=cast_into))
            self._hooks = [hook for guard in guards for hook in guard.hooks]
        else:
            ask_sub_envs(self.env, partial(install_guard, cast_into))
            separate_global_rngs(self.env)

    def reset(self) -> MaskedObservation:
        return self.reset_sub_envs([*range(self.num_envs)])[0]

    def reset_sub_envs(self, indices: list[int]) -> list[MaskedObservation]:
        """Reset these sub-environments, which must be all of them unless `resets_singly`."""
        with installed(self._hooks):
            results = self._reset(indices)
        masks = self._own_masks()
        for i, (observation, _) in zip(indices, results, strict=True):
            self.current_observations[i] = observation
        return [self._observe(*each, masks[i]) for i, each in zip(indices, results, strict=True)]

    def step_sub_envs(self, ranks: list[int]) -> list[SubEnvStep]:
        batch = self.actions[0].batch([self.actions[0].unrank(rank) for rank in ranks])
        with installed(self._raw.hooks), installed(self._hooks):
            steps = self._step(batch)
        if self._finals:
            finals = [result[0] for result in self.last_result[1]]
            self._finals.check(self.current_observations, finals)
        return steps

    def last_cost(self, sub_env: int = 0) -> float:
        return cost_in(self.last_result[1][sub_env][4])

    def _reset(self, indices: list[int]) -> list[ResetResult]:
        raise NotImplementedError

    def _step(self, actions: Any) -> list[SubEnvStep]:
        raise NotImplementedError

    def _reward(self, rewards: Any, sub_env: int, info: Mapping[str, Any]) -> float:
        """Return a sub-environment's reward, from beneath any wrapper that normalises it."""
        rewards = self._raw.latest if self._raw.hooks else rewards
        return float(info.get(RAW_REWARD, rewards[sub_env]))

    def _own_masks(self) -> Any:
        """Return each sub-environment's mask from the vector's own `action_masks`, if it has one."""
        return np.array(self._ask_mask()) if self._ask_mask else [None] * self.num_envs

    def _observe(self, observation: Any, info: Mapping[str, Any], mask: Any) -> MaskedObservation:
        info = info if mask is None else {**info, BY_METHOD: mask}
        return observation, 0, (self.masks[0].legal(observation, info), NO_ACTIONS)

    def _observe_final(self, observation: Any, info: Mapping[str, Any]) -> MaskedObservation:
        """Observe the end of an episode that was truncated, in a sub-environment that has since reset.

        The vector environment's `action_masks` now describes the next episode, so it is not used.
        """
        if observation is None:
            raise ValueError(
                "The vector environment reset a truncated episode without giving its last "
                'observation. Put that in info["final_obs"], or for a VecEnv "terminal_observation".'
            )
        if self._ask_mask:
            return observation, 0, (NO_ACTIONS, NO_ACTIONS)
        return self._observe(observation, info, None)

    def _split(self, observations: Any) -> list[Any]:
        split = self.observations[0].unbatch(observations)
        if split is None or len(split) != self.num_envs:
            raise ValueError(
                f"The vector environment returned {observations!r}, which is not {self.num_envs} "
                f"observations of {self.observations[0].space}."
            )
        return split


class SB3VectorAdapter(VectorAdapter):
    def __init__(self, env: Any) -> None:
        super().__init__(env, env.observation_space, env.action_space)
        # `env_method` bypasses every `VecEnvWrapper`, and a subclass's own `reset`.
        self.resets_singly = type(env).__name__ in ("DummyVecEnv", "SubprocVecEnv")

    def _reset(self, indices: list[int]) -> list[ResetResult]:
        if len(indices) < self.num_envs:
            return self.env.env_method("reset", indices=indices)
        if self.seed is not None:
            self.env.seed(self._take_seed())
        return list(zip(self._split(self.env.reset()), self.env.unwrapped.reset_infos, strict=True))

    def _step(self, actions: Any) -> list[SubEnvStep]:
        observations, rewards, dones, infos = self.env.step(actions)
        self.current_observations, masks, steps = self._split(observations), self._own_masks(), []
        self.last_result = actions, []
        for i, (observation, info) in enumerate(zip(self.current_observations, infos, strict=True)):
            reward = self._reward(rewards, i, info)
            truncated = bool(info.get("TimeLimit.truncated"))
            if dones[i]:
                start = self._observe(observation, self.env.unwrapped.reset_infos[i], masks[i])
                observation = info.get("terminal_observation")
                observed = self._observe_final(observation, info) if truncated else None
            else:
                observed, start = self._observe(observation, info, masks[i]), None
            steps.append(SubEnvStep((observed, reward, truncated), start))
            self.last_result[1].append((observation, reward, observed is None, truncated, info))
        return steps


class GymVectorAdapter(VectorAdapter):
    def __init__(self, env: VectorEnv) -> None:
        super().__init__(env, env.single_observation_space, env.single_action_space)
        self._mode = _autoreset_mode(env)
        # Natively vectorised environments ignore `reset_mask`, and wrappers may misread it.
        plain = type(env).__name__ in ("SyncVectorEnv", "AsyncVectorEnv")
        self.resets_singly = plain or self._mode == AutoresetMode.DISABLED
        self.resets_by_stepping = not plain and self._mode == AutoresetMode.NEXT_STEP
        self._ended = np.zeros(self.num_envs, bool)

    def _reset(self, indices: list[int]) -> list[ResetResult]:
        chosen, key = np.isin(np.arange(self.num_envs), indices), self.observations[0].key
        options, others = None, {}
        if not chosen.all():
            wrapped = self.env is not self.env.unwrapped
            options = (_UnpoppableOptions if wrapped else dict)(reset_mask=chosen)
            others = {i: key(self.current_observations[i]) for i in np.flatnonzero(~chosen)}
        observations, infos = self.env.reset(seed=self._take_seed(), options=options)
        split, self._ended[chosen] = self._split(observations), False
        if any(key(split[i]) != before for i, before in others.items()):
            raise ValueError(
                'The vector environment changed sub-environments that options["reset_mask"] left '
                "out. Make it honour that mask, or give it another autoreset_mode."
            )
        return [(split[i], _sub_env_info(infos, i)) for i in indices]

    def _step(self, actions: Any) -> list[SubEnvStep]:
        observations, rewards, terminations, truncations, infos = self.env.step(actions)
        self.current_observations, masks, steps = self._split(observations), self._own_masks(), []
        resetting, self._ended = self._ended, np.logical_or(terminations, truncations)
        self.last_result = actions, []
        for i, observation in enumerate(self.current_observations):
            terminated = bool(terminations[i])
            truncated = bool(truncations[i]) and not terminated
            info, start = _sub_env_info(infos, i), None
            if self._mode == AutoresetMode.SAME_STEP and self._ended[i]:
                start = self._observe(observation, info, masks[i])
                observation, info = info.get("final_obs"), _final_info(info)
                observed = None if terminated else self._observe_final(observation, info)
            else:
                observed = None if terminated else self._observe(observation, info, masks[i])
            reward = self._reward(rewards, i, info)
            only_reset = self.resets_by_stepping and resetting[i]
            if (only_reset and self._ended[i]) or (self._ended[i] and "final_obs" in info):
                raise ValueError(
                    f"The vector environment does not reset as {self._mode} says. Declare the true "
                    'mode in its metadata["autoreset_mode"].'
                )
            if only_reset:
                steps.append(SubEnvStep(None, observed))
            else:
                steps.append(SubEnvStep((observed, reward, truncated), start))
            self.last_result[1].append((observation, reward, terminated, truncated, info))
        return steps


class _UnpoppableOptions(dict):
    """Reset options from which `pop` removes nothing.

    Gymnasium's vector environments pop `reset_mask`, after which their wrappers would take a
    partial reset for a full one.
    """

    def pop(self, key: Any, default: Any = None) -> Any:
        return self.get(key, default)


def _autoreset_mode(env: VectorEnv) -> AutoresetMode:
    if "autoreset_mode" not in env.metadata:
        raise ValueError(
            'The vector environment does not say when it resets. Set its metadata["autoreset_mode"] '
            "to a gymnasium.vector.AutoresetMode: NEXT_STEP, SAME_STEP or DISABLED."
        )
    mode = AutoresetMode(env.metadata["autoreset_mode"])
    if mode == AutoresetMode.NEXT_STEP and not getattr(env.unwrapped, "shared_memory", True):
        raise ValueError(
            "With shared_memory=False, an AsyncVectorEnv resets a sub-environment again after "
            "reset() has, which would pass for a step. Pass shared_memory=True, or "
            "autoreset_mode='SameStep'."
        )
    return mode


def _final_info(info: Mapping[str, Any]) -> dict[str, Any]:
    """Return the info of an episode's last step, with what `RecordEpisodeStatistics` put beside it."""
    statistics = {"episode": info["episode"]} if "episode" in info else {}
    return {**statistics, **(info.get("final_info") or {})}


def _sub_env_info(infos: Any, i: int) -> dict[str, Any]:
    """Return one sub-environment's info, from a list of dicts or from a dict of arrays.

    In a dict of arrays, the key "_name" flags the sub-environments that have a "name".
    """
    if not isinstance(infos, Mapping):
        return infos[i]
    return {
        name: _sub_env_info(value, i) if isinstance(value, Mapping) else value[i]
        for name, value in infos.items()
        if isinstance(value, Mapping | list | tuple) or np.ndim(value) > 0
        if not str(name).startswith("_") and (f"_{name}" not in infos or infos[f"_{name}"][i])
    }


class FinalObservations:
    """Checks that a vector wrapper which transforms observations transforms the final ones too.

    It hooks the unwrapped environment, and so learns what becomes of each observation.
    """

    def __init__(self, env: Any) -> None:
        core = env.unwrapped
        self._sb3 = is_a(core, "VecEnv")
        single = core.observation_space if self._sb3 else core.single_observation_space
        self._space = batch_space(single, env.num_envs)
        self._rewritten: dict[Any, Any] = {}
        self._raw: list[Any] = []
        self._raw_finals: list[Any] = []
        self.hook = step_hook(core, self._record)

    def _record(self, step: Callable[..., Any], *arguments: Any) -> Any:
        observations, *_, infos = result = step(*arguments)
        if self._sb3:
            finals = [info.get("terminal_observation") for info in infos]
        else:
            finals = list(infos.get("final_obs", ())) if isinstance(infos, dict) else []
        self._raw = [hashable(each) for each in iterate(self._space, observations)]
        self._raw_finals = [hashable(each) for each in finals]
        return result

    def check(self, observations: list[Any], finals: list[Any]) -> None:
        """Check the latest step's observations, as the outermost wrapper returned them."""
        if len(self._rewritten) < _REMEMBERED:
            self._rewritten.update(zip(self._raw, map(hashable, observations), strict=False))
        for raw, final in zip(self._raw_finals, finals, strict=False):
            if raw is not None and hashable(final) == raw != self._rewritten.get(raw, raw):
                raise ValueError(
                    "A wrapper of the vector environment rewrites observations, but not an episode's "
                    f'last one in info["{"terminal_observation" if self._sb3 else "final_obs"}"]. '
                    "Rewrite that too, or wrap each sub-environment instead."
                )
