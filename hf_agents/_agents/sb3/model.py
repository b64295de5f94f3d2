"""What Stable-Baselines3's tools expect of a model. That library is imported only when needed."""

import sys
from abc import ABC, abstractmethod
from collections import deque
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np

from hf_envs._wrapping import time_limit


class SB3Model(ABC):
    env: Any
    verbose: int
    ep_info_buffer: deque[dict[str, Any]]  # Filled while there is a callback.
    _sb3_env: Any

    @property
    @abstractmethod
    def horizon(self) -> int | None: ...

    @property
    @abstractmethod
    def num_episodes(self) -> int: ...

    @property
    @abstractmethod
    def num_timesteps(self) -> int: ...

    def get_env(self) -> Any:
        """The environment. A program that has imported Stable-Baselines3 gets it as a `VecEnv`."""
        if self.env is not None and self._sb3_env in (None, self.env):
            self._sb3_env = _as_sb3_would(self.env, self.horizon)
        return None if self.env is None else self._sb3_env

    @cached_property
    def logger(self) -> Any:
        """A Stable-Baselines3 logger, which prints if `verbose`."""
        from stable_baselines3.common.logger import HumanOutputFormat, Logger

        return Logger(None, [HumanOutputFormat(sys.stdout)] if self.verbose else [])

    def set_logger(self, logger: Any) -> None:
        """Use this Stable-Baselines3 logger from now on."""
        self.logger = logger

    def dump_logs(self) -> None:
        """Write the progress to the logger."""
        self.logger.record("time/episodes", self.num_episodes)
        self.logger.record("time/total_timesteps", self.num_timesteps)
        if self.ep_info_buffer:
            for name, key in (("rew", "r"), ("len", "l")):
                mean = np.mean([episode[key] for episode in self.ep_info_buffer])
                self.logger.record(f"rollout/ep_{name}_mean", mean)
        self.logger.dump(self.num_timesteps)

    def get_vec_normalize_env(self) -> None:
        """None, since a table's observations are never normalised."""
        return None


def _as_sb3_would(env: Any, horizon: int | None) -> Any:
    """`env` as a monitored `VecEnv`, if the program uses Stable-Baselines3."""
    if "stable_baselines3" not in sys.modules or not isinstance(env, gym.Env):
        return env
    from stable_baselines3.common.env_util import is_wrapped
    from stable_baselines3.common.monitor import Monitor
    from stable_baselines3.common.vec_env import DummyVecEnv

    if horizon is not None and horizon != time_limit(env):
        env = gym.wrappers.TimeLimit(env, horizon)
    return DummyVecEnv([lambda: env if is_wrapped(env, Monitor) else Monitor(env)])
