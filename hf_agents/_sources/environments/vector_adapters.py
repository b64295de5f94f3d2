"""Ports for Stable-Baselines3's and Gymnasium's vector environments. No reset becomes a transition."""

import warnings
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space
from gymnasium.vector import AutoresetMode, VectorEnv

from hf_agents._data.states import StateIndex
from hf_agents._sources.environments.adapter import Adapter, Transition
from hf_agents._sources.environments.final_observations import FinalObservations
from hf_agents._sources.environments.locator import IDLE, Scene
from hf_envs._hooks import MethodHook, installed
from hf_envs._masks import BY_METHOD
from hf_envs._sub_envs import (
    LastingOptions,
    Witness,
    ask_sub_envs,
    is_a,
    is_local,
    separate_global_streams,
    station_witness,
)
from hf_envs._wrapping import cores, is_unaltered, time_limit, wrappers_with_memory

Seen = tuple[Any, Mapping[str, Any]]  # An observation with its info.


class SubEnvStep(NamedTuple):
    """What one step of the vector did to one lane."""

    transition: Transition | None  # None if the lane spent the step on a reset.
    start: Scene | None  # Where its next episode begins, if it has reset itself.


class VectorAdapter(Adapter):
    """Many copies of an environment, called lanes."""

    resets_singly: bool  # Whether one lane can be reset, with every wrapper's knowledge.
    resets_by_stepping = False  # Whether a lane that has ended spends its next step on a reset.

    def __init__(self, env: Any, observations: Space, actions: Space) -> None:
        super().__init__(env, [observations], [actions])
        self.num_envs: int = env.num_envs
        self.standing: list[Any] = [None] * self.num_envs  # Each lane's latest observation.
        self._hooks: list[MethodHook] = []
        self._finals: FinalObservations | None = None
        played = (
            [id(core) for lane in ask_sub_envs(env, cores) for core in lane]
            if is_local(env)
            else []
        )
        if len(set(played)) < len(played):
            raise ValueError(
                "Several copies in the vector environment are one and the same object. Give it "
                "functions that each make a new environment."
            )

    @property
    def time_limit(self) -> int | None:
        return min(filter(None, ask_sub_envs(self.env, time_limit)), default=None)

    def attach(self, index: StateIndex, horizon: int | None) -> None:
        # A worker of Stable-Baselines3 casts nothing, and an error would kill it.
        space = None if is_a(self.env.unwrapped, "SubprocVecEnv") else self.observations[0].space
        if is_local(self.env):
            witnesses = ask_sub_envs(self.env, partial(Witness, cast_into=space))
            self._hooks = [hook for witness in witnesses for hook in witness.hooks]
        else:
            ask_sub_envs(self.env, partial(station_witness, space))
            separate_global_streams(self.env)
        if not is_unaltered(self.env):
            self._finals = FinalObservations(self.env)
            self._hooks.append(self._finals.hook)
        super().attach(index, horizon)

    def wrappers_with_memory(self) -> list[str]:
        lanes = ask_sub_envs(self.env, wrappers_with_memory)
        return wrappers_with_memory(self.env) + (lanes[0] if lanes else [])

    def reset(self) -> Scene:
        return self.reset_sub_envs([*range(self.num_envs)])[0]

    def reset_sub_envs(self, lanes: list[int]) -> list[Scene]:
        """All of them, unless the port `resets_singly`."""
        with installed(self._hooks):
            seen = self._reset(lanes)
        masks = self._own_masks()
        for lane, (observation, _) in zip(lanes, seen, strict=True):
            self.standing[lane] = observation
        return [self._scene(*each, masks[lane]) for lane, each in zip(lanes, seen, strict=True)]

    def step_sub_envs(self, ranks: list[int]) -> list[SubEnvStep]:
        batch = self.actions[0].batch([self.actions[0].unrank(rank) for rank in ranks])
        with installed(self._hooks):
            steps = self._step(batch)
        if self._finals:
            self._finals.check(self.standing, [result[0] for result in self.last[1]])
        return steps

    def _reset(self, lanes: list[int]) -> list[Seen]:
        raise NotImplementedError

    def _step(self, actions: Any) -> list[SubEnvStep]:
        raise NotImplementedError

    def _own_masks(self) -> Any:
        """By lane, if the vector itself has an `action_masks` method."""
        return np.array(self._ask_mask()) if self._ask_mask else [None] * self.num_envs

    def _scene(self, observation: Any, info: Mapping[str, Any], mask: Any) -> Scene:
        info = info if mask is None else {**info, BY_METHOD: mask}
        return observation, 0, (self.masks[0].legal(observation, info), IDLE)

    def _final_scene(self, observation: Any, info: Mapping[str, Any]) -> Scene:
        """Of a lane that was truncated and has reset itself, too early to ask the vector's mask."""
        if observation is None:
            raise ValueError(
                "The vector environment reset a truncated episode without giving its last "
                'observation. Put that in info["final_obs"], or for a VecEnv "terminal_observation".'
            )
        return (
            (observation, 0, (IDLE, IDLE))
            if self._ask_mask
            else self._scene(observation, info, None)
        )

    def _split(self, observations: Any) -> list[Any]:
        lanes = self.observations[0].unbatch(observations)
        if lanes is None or len(lanes) != self.num_envs:
            raise ValueError(
                f"The vector environment returned {observations!r}, which is not {self.num_envs} "
                f"observations of {self.observations[0].space}."
            )
        return lanes


class SB3VectorAdapter(VectorAdapter):
    def __init__(self, env: Any) -> None:
        super().__init__(env, env.observation_space, env.action_space)
        # `env_method` passes by every `VecEnvWrapper`, and by a subclass's own `reset`.
        self.resets_singly = type(env).__name__ in ("DummyVecEnv", "SubprocVecEnv")

    def _reset(self, lanes: list[int]) -> list[Seen]:
        if len(lanes) < self.num_envs:
            return self.env.env_method("reset", indices=lanes)
        if self.seed is not None:
            self.env.seed(self._first_seed())
        return list(zip(self._split(self.env.reset()), self.env.unwrapped.reset_infos, strict=True))

    def _step(self, actions: Any) -> list[SubEnvStep]:
        observations, rewards, dones, infos = self.env.step(actions)
        self.standing, masks, steps = self._split(observations), self._own_masks(), []
        self.last = actions, []
        for lane, (observation, info) in enumerate(zip(self.standing, infos, strict=True)):
            reward, truncated = float(rewards[lane]), bool(info.get("TimeLimit.truncated"))
            if dones[lane]:
                start = self._scene(observation, self.env.unwrapped.reset_infos[lane], masks[lane])
                observation = info.get("terminal_observation")
                scene = self._final_scene(observation, info) if truncated else None
            else:
                scene, start = self._scene(observation, info, masks[lane]), None
            steps.append(SubEnvStep((scene, reward, truncated), start))
            self.last[1].append((observation, reward, scene is None, truncated, info))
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

    def _reset(self, lanes: list[int]) -> list[Seen]:
        chosen, key = np.isin(np.arange(self.num_envs), lanes), self.observations[0].key
        options, others = None, {}
        if not chosen.all():
            wrapped = self.env is not self.env.unwrapped
            options = (LastingOptions if wrapped else dict)(reset_mask=chosen)
            others = {lane: key(self.standing[lane]) for lane in np.flatnonzero(~chosen)}
        observations, infos = self.env.reset(seed=self._first_seed(), options=options)
        split, self._ended[chosen] = self._split(observations), False
        if any(key(split[lane]) != before for lane, before in others.items()):
            raise ValueError(
                'The vector environment changed copies that options["reset_mask"] left out. Make it '
                "honour that mask, or give it another autoreset_mode."
            )
        return [(split[lane], _sub_env_info(infos, lane)) for lane in lanes]

    def _step(self, actions: Any) -> list[SubEnvStep]:
        observations, rewards, terminations, truncations, infos = self.env.step(actions)
        self.standing, masks, steps = self._split(observations), self._own_masks(), []
        resetting, self._ended = self._ended, np.logical_or(terminations, truncations)
        self.last = actions, []
        for lane, observation in enumerate(self.standing):
            reward, terminated = float(rewards[lane]), bool(terminations[lane])
            truncated = bool(truncations[lane]) and not terminated
            info, start = _sub_env_info(infos, lane), None
            if self._mode == AutoresetMode.SAME_STEP and self._ended[lane]:
                start = self._scene(observation, info, masks[lane])
                observation, info = (
                    info.get("final_obs"),
                    {**_statistics(info), **(info.get("final_info") or {})},
                )
                scene = None if terminated else self._final_scene(observation, info)
            else:
                scene = None if terminated else self._scene(observation, info, masks[lane])
            empty = self.resets_by_stepping and resetting[lane]
            if (empty and self._ended[lane]) or (self._ended[lane] and "final_obs" in info):
                raise ValueError(
                    f"The vector environment does not reset as {self._mode} says. Declare the true "
                    'mode in its metadata["autoreset_mode"].'
                )
            steps.append(
                SubEnvStep(None, scene) if empty else SubEnvStep((scene, reward, truncated), start)
            )
            self.last[1].append((observation, reward, terminated, truncated, info))
        return steps


def _autoreset_mode(env: VectorEnv) -> AutoresetMode:
    if "autoreset_mode" not in env.metadata:
        warnings.warn(
            'The vector environment has no metadata["autoreset_mode"], so it is taken to reset on '
            "the step after an episode's end. If it does not, no certificate applies to it.",
            stacklevel=2,
        )
    mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
    if mode == AutoresetMode.NEXT_STEP and not getattr(env.unwrapped, "shared_memory", True):
        raise ValueError(
            "With shared_memory=False, an AsyncVectorEnv resets a copy again after reset() has, "
            "which would pass for a step. Pass shared_memory=True, or autoreset_mode='SameStep'."
        )
    return mode


def _statistics(info: Mapping[str, Any]) -> dict[str, Any]:
    """A vector's `RecordEpisodeStatistics` puts an episode's summary beside the next one's info."""
    return {"episode": info["episode"]} if "episode" in info else {}


def _sub_env_info(infos: Any, lane: int) -> dict[str, Any]:
    """From a list of dicts, or a dict of arrays in which `_name` says which lanes have a `name`."""
    if not isinstance(infos, Mapping):
        return infos[lane]
    return {
        name: _sub_env_info(value, lane) if isinstance(value, Mapping) else value[lane]
        for name, value in infos.items()
        if isinstance(value, Mapping | list | tuple) or np.ndim(value) > 0
        if not str(name).startswith("_") and (f"_{name}" not in infos or infos[f"_{name}"][lane])
    }
