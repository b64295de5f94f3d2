"""Ports for Stable-Baselines3's and Gymnasium's vector environments. No reset becomes a transition."""

from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from hf_agents._boundary.port import GymPort
from hf_envs._wrapping import time_limit

Seen = tuple[Any, dict[str, Any]]  # An observation with its info.


class LaneStep(NamedTuple):
    """One step of one lane."""

    reached: Seen
    reward: float
    terminated: bool
    truncated: bool
    restarted: Seen | None  # Where the lane now stands, if it has reset itself.


def is_sb3_vector(env: Any) -> bool:
    return any(cls.__name__ == "VecEnv" for cls in type(env).__mro__)


class VectorPort(GymPort):
    """Many copies of an environment, called lanes."""

    @property
    def time_limit(self) -> int | None:
        if hasattr(self.env.unwrapped, "envs"):
            limits = [time_limit(lane) for lane in self.env.unwrapped.envs]
        else:  # In other processes only the outermost limit shows.
            names = "_max_episode_steps", "_time_limit"
            shown = [name for name in names if all(self._call("has_wrapper_attr", name))]
            limits = [limit for name in shown for limit in self._call("get_wrapper_attr", name)]
        return min((limit for limit in limits if limit is not None), default=None)

    def _call(self, method: str, *arguments: Any) -> Any:
        raise NotImplementedError

    def reset_lanes(self, lanes: list[int]) -> list[Seen]:
        raise NotImplementedError

    def step_lanes(self, actions: list[Any]) -> list[LaneStep]:
        raise NotImplementedError

    def _split(self, observations: Any) -> list[Any]:
        lanes = self.observations[0].unbatch(observations)
        assert lanes is not None
        return lanes


class SB3VectorPort(VectorPort):
    def _call(self, method: str, *arguments: Any) -> Any:
        return self.env.env_method(method, *arguments)

    def reset_lanes(self, lanes: list[int]) -> list[Seen]:
        if len(lanes) < self.env.num_envs:
            return self.env.env_method("reset", indices=lanes)
        if self.seed is not None:
            self.env.seed(self._first_seed())
        return list(zip(self._split(self.env.reset()), self.env.unwrapped.reset_infos, strict=True))

    def step_lanes(self, actions: list[Any]) -> list[LaneStep]:
        batch = self.actions[0].batch(actions)
        observations, rewards, dones, infos = self.env.step(batch)
        self.last = batch, observations, rewards, dones, infos
        outcomes = []
        for lane, (observation, info) in enumerate(
            zip(self._split(observations), infos, strict=True)
        ):
            if dones[lane]:
                truncated = bool(info.get("TimeLimit.truncated"))
                reached = info["terminal_observation"], info
                fresh = observation, self.env.unwrapped.reset_infos[lane]
                outcomes.append(LaneStep(reached, rewards[lane], not truncated, truncated, fresh))
            else:
                outcomes.append(LaneStep((observation, info), rewards[lane], False, False, None))
        return outcomes


class GymVectorPort(VectorPort):
    """Ended lanes are reset at once, so NEXT_STEP mode never takes its empty step."""

    def __init__(self, env: VectorEnv) -> None:
        super().__init__(env, (env.single_observation_space, env.single_action_space))
        mode = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self._resets_itself = AutoresetMode(mode) == AutoresetMode.SAME_STEP

    def _call(self, method: str, *arguments: Any) -> Any:
        call = getattr(self.env.unwrapped, "call", None)
        return call(method, *arguments) if call else [False]

    def reset_lanes(self, lanes: list[int]) -> list[Seen]:
        options = None
        if len(lanes) < self.env.num_envs:
            options = {"reset_mask": np.isin(np.arange(self.env.num_envs), lanes)}
        observations, infos = self.env.reset(seed=self._first_seed(), options=options)
        split = self._split(observations)
        return [(split[lane], _lane_info(infos, lane)) for lane in lanes]

    def step_lanes(self, actions: list[Any]) -> list[LaneStep]:
        batch = self.actions[0].batch(actions)
        observations, rewards, terminations, truncations, infos = self.env.step(batch)
        lane_infos = [_lane_info(infos, lane) for lane in range(len(actions))]
        self.last = batch, observations, rewards, terminations | truncations, lane_infos
        outcomes = []
        for lane, seen in enumerate(zip(self._split(observations), lane_infos, strict=True)):
            ending = rewards[lane], terminations[lane], truncations[lane]
            if self._resets_itself and (terminations[lane] or truncations[lane]):
                reached = infos["final_obs"][lane], _lane_info(infos["final_info"], lane)
                outcomes.append(LaneStep(reached, *ending, seen))
            else:
                outcomes.append(LaneStep(seen, *ending, None))
        return outcomes


def _lane_info(infos: dict[str, Any], lane: int) -> dict[str, Any]:
    return {
        name: _lane_info(value, lane) if isinstance(value, dict) else value[lane]
        for name, value in infos.items()
        if f"_{name}" in infos and infos[f"_{name}"][lane]
    }
